package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"slices"
	"strings"
)

// DefaultName names the user as whom a connection starts, and whose password is requirepass.
const DefaultName = "default"

// Password is the hash of a password.
type Password [sha256.Size]byte

// Hash returns the form in which a password is kept and compared.
func Hash(password []byte) Password { return sha256.Sum256(password) }

func (p Password) String() string { return hex.EncodeToString(p[:]) }

// User is a name, the ways to log in under it, and what it may do.
type User struct {
	name string
	credentials
	rights

	// These are derived from the above.
	rules        string
	unrestricted bool
	// isForeign says that rules are from a later version, and the rest is blank.
	isForeign bool
}

type credentials struct {
	noPassword bool
	passwords  []Password
}

type rights struct {
	enabled bool
	// skipsSanitizing is only shown: RESTORE checks every payload.
	skipsSanitizing bool
	selectors       []*Selector // the first holds the rules outside parentheses
}

// NewUser returns a user who is off and may do nothing. allChannels is acl-pubsub-default.
func NewUser(name string, allChannels bool) (*User, error) {
	if name == "" {
		return nil, errEmptyName
	}
	if !isWord(name) {
		return nil, errName
	}
	return blankUser(name, allChannels).finish(), nil
}

func blankUser(name string, allChannels bool) *User {
	return &User{name: name, rights: rights{selectors: []*Selector{{allChannels: allChannels}}}}
}

// finish derives what the checks need, after which the user must not change.
func (u *User) finish() *User {
	words := u.Flags()
	for _, password := range u.passwords {
		words = append(words, "#"+password.String())
	}
	u.unrestricted = false
	for i, s := range u.selectors {
		if s.allowed == nil {
			s.compile()
		}
		if u.unrestricted = u.unrestricted || s.isUnrestricted(); i == 0 {
			words = append(words, s.rules())
		} else {
			words = append(words, "("+s.rules()+")")
		}
	}
	u.rules = strings.Join(words, " ")
	return u
}

// Name returns the user's name.
func (u *User) Name() string { return u.name }

// Rules returns the rules that make a new user into this one.
func (u *User) Rules() string { return u.rules }

// String returns the user's line in ACL LIST and in an ACL file.
func (u *User) String() string { return "user " + u.name + " " + u.rules }

// Flags returns the flags as ACL GETUSER shows them.
func (u *User) Flags() []string {
	flags := []string{"off"}
	if u.enabled {
		flags[0] = "on"
	}
	if u.noPassword {
		flags = append(flags, "nopass")
	}
	if u.skipsSanitizing {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// Passwords returns the user's hashes. Callers must not change them.
func (u *User) Passwords() []Password { return u.passwords }

// Selectors returns the user's own rules, and then each set in parentheses. Callers must not change them.
func (u *User) Selectors() []*Selector { return u.selectors }

// TakesAnyPassword reports whether the user has the flag nopass.
func (u *User) TakesAnyPassword() bool { return u.noPassword }

// IsOpen reports whether anybody can log in as the user.
func (u *User) IsOpen() bool { return u.enabled && u.noPassword }

// IsUnrestricted reports whether Check allows everything.
func (u *User) IsUnrestricted() bool { return u.unrestricted }

// Accepts reports whether a password logs in. Its time does not depend on how much of a hash matches.
func (u *User) Accepts(given Password) bool { return u.has(given) && u.enabled || u.IsOpen() }

func (c credentials) has(given Password) bool {
	matches := 0
	for _, password := range c.passwords {
		matches |= subtle.ConstantTimeCompare(password[:], given[:])
	}
	return matches == 1
}

// WithPassword returns the user with only the given password or, if that is empty, with nopass.
func (u *User) WithPassword(password string) *User {
	if password == "" {
		return u.withCredentials(credentials{noPassword: true})
	}
	return u.withCredentials(credentials{passwords: []Password{Hash([]byte(password))}})
}

func (u *User) withCredentials(c credentials) *User {
	return (&User{name: u.name, credentials: c, rights: u.rights}).finish()
}

// draft returns a copy that rules may change.
func (u *User) draft() *User {
	next := *u
	next.passwords, next.selectors = slices.Clone(u.passwords), slices.Clone(u.selectors)
	next.selectors[0] = u.selectors[0].draft()
	return &next
}
