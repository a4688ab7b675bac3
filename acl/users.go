package acl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"flotilla/config"
)

// Users is a set of users, which always has the default one.
type Users struct{ byName map[string]*User }

// Initial returns the users of a new server: a default user who needs no password and may do everything.
func Initial() *Users {
	open := &User{name: DefaultName, credentials: credentials{noPassword: true}}
	open.rights = rights{enabled: true, selectors: []*Selector{{allKeys: true, allChannels: true, allCommands: true}}}
	return &Users{map[string]*User{DefaultName: open.finish()}}
}

// Find returns the user with a name, or nil.
func (us *Users) Find(name string) *User { return us.byName[name] }

// Default returns the user as whom a connection starts.
func (us *Users) Default() *User { return us.byName[DefaultName] }

// All returns the users in the order of their names.
func (us *Users) All() []*User {
	return slices.SortedFunc(maps.Values(us.byName), func(a, b *User) int { return strings.Compare(a.name, b.name) })
}

// Authenticate returns the user if the password logs in, and otherwise nil.
func (us *Users) Authenticate(name string, password Password) *User {
	if u := us.byName[name]; u != nil && u.Accepts(password) {
		return u
	}
	return nil
}

// IsPassword reports whether text is any user's password.
func (us *Users) IsPassword(text []byte) bool {
	hash := Hash(text)
	for _, u := range us.byName {
		if u.has(hash) {
			return true
		}
	}
	return false
}

// Agrees reports whether both sets have a user of that name, with the same rules.
func (us *Users) Agrees(other *Users, name string) bool {
	a, b := us.byName[name], other.byName[name]
	return a != nil && b != nil && a.rules == b.rules
}

// With returns the set with a user added or replaced.
func (us *Users) With(u *User) *Users {
	next := &Users{maps.Clone(us.byName)}
	next.byName[u.name] = u
	return next
}

// Set answers ACL SETUSER.
func (us *Users) Set(name string, rules []string, allChannels bool) (_ *Users, err error) {
	u := us.byName[name]
	if u == nil {
		if u, err = NewUser(name, allChannels); err != nil {
			return nil, err
		}
	}
	if u.isForeign {
		return nil, errForeign
	}
	if u, err = u.With(rules, allChannels); err != nil {
		return nil, err
	}
	return us.With(u), nil
}

// Without answers ACL DELUSER, and counts the users that there were.
func (us *Users) Without(names []string) (_ *Users, removed int, _ error) {
	if slices.Contains(names, DefaultName) {
		return nil, 0, errors.New("The 'default' user cannot be removed") //nolint:staticcheck // Redis's text
	}
	next := &Users{maps.Clone(us.byName)}
	for _, name := range names {
		delete(next.byName, name)
	}
	return next, len(us.byName) - len(next.byName), nil
}

// Encode returns the set as an ACL file.
func (us *Users) Encode() (text []byte) {
	for _, u := range us.All() {
		text = append(append(text, u.String()...), '\n')
	}
	return text
}

// Decode is the inverse of Encode, and gives Initial for no text. It shares the users that are the same in us, so that
// comparing pointers tells which have changed. A user whose rules this build does not know can do nothing, and keeps them.
func (us *Users) Decode(text []byte) (_ *Users, err error) {
	next := Initial()
	for line := range strings.Lines(string(text)) {
		name, rules, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(line, "user "), "\n"), " ")
		u := us.byName[name]
		if u == nil || u.rules != rules {
			var cause error
			if u, cause = parseUser(name, config.RuleWords(rules), false); cause != nil {
				u, err = blankUser(name, false).finish(), errors.Join(err, fmt.Errorf("user %q: %w", name, cause))
				u.rules, u.isForeign = rules, true
			}
		}
		next.byName[name] = u
	}
	return next, err
}

// parseUser makes a user from a file's rules. Its errors show none of them, since any word may be a piece of a password.
func parseUser(name string, rules []string, allChannels bool) (*User, error) {
	u, err := NewUser(name, allChannels)
	if err != nil {
		return nil, err
	}
	u, err = u.With(rules, allChannels)
	if bad, ok := errors.AsType[*ruleError](err); ok {
		return nil, fmt.Errorf("rule %d: %w", bad.index+1, bad.cause)
	}
	return u, err
}
