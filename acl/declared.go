package acl

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"flotilla/config"
)

// Declared is what a node's start-up files and flags say about users.
//
// The cluster's users are not made anew from it at each start, which would undo every command. Only a part of it that has
// been edited is applied, once, and so a new password in a file leaves what a command has revoked as it is.
type Declared struct {
	users       map[string]*User
	requirePass string
	marks       Marks
}

// Marks has a digest of each declared part, by the part's key.
type Marks map[string]string

// History has the digests that each part has had in a cluster, the present one last. An empty one is a removal.
type History map[string][]string

const (
	requirePassKey = "requirepass"
	// A History keeps this many digests of a part, and forgets removed parts once it has this many parts.
	keptDigests = 16
	keptParts   = 1 << 14
)

// part is a side of a user that is edited apart from the others.
type part struct {
	name string
	copy func(to, from *User)
}

var (
	passwordsPart = part{"passwords", func(to, from *User) { to.credentials = from.credentials }}
	statePart     = part{"state", func(to, from *User) { to.enabled = from.enabled }}
	rulesPart     = part{"permissions", func(to, from *User) { to.skipsSanitizing, to.selectors = from.skipsSanitizing, from.selectors }}
	parts         = []part{passwordsPart, statePart, rulesPart}
)

// key is in ASCII, since it is stored as JSON and a name need not be UTF-8.
func (p part) key(user string) string { return p.name + " of " + strconv.QuoteToASCII(user) }

// over returns to with this part of from.
func (p part) over(to, from *User) *User {
	next := *to
	p.copy(&next, from)
	return next.finish()
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// Declare reads lines of the form "user NAME RULE...". An error names its line, and shows no rule.
func Declare(lines []config.Line, requirePass string, allChannels bool) (*Declared, error) {
	var users []*User
	seen := map[string]bool{}
	for _, line := range lines {
		if len(line.Words) < 2 || lower(line.Words[0]) != "user" {
			return nil, fmt.Errorf("%s: a line should start with the word user and a name", line.Origin)
		}
		u, err := parseUser(line.Words[1], line.Words[2:], allChannels)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", line.Origin, err)
		}
		if seen[u.name] {
			return nil, fmt.Errorf("%s: Duplicate user '%.128s' found", line.Origin, u.name)
		}
		users, seen[u.name] = append(users, u), true
	}
	return (&Declared{requirePass: requirePass}).Listing(users), nil
}

// Listing returns a declaration of other users, with the same requirepass.
func (d *Declared) Listing(users []*User) *Declared {
	next := &Declared{users: map[string]*User{}, requirePass: d.requirePass, marks: Marks{}}
	if d.requirePass != "" {
		next.marks[requirePassKey] = digest(Hash([]byte(d.requirePass)).String())
	}
	for _, u := range users {
		next.users[u.name] = u
		for _, p := range parts {
			next.marks[p.key(u.name)] = digest(p.over(blankUser(u.name, false), u).rules)
		}
	}
	return next
}

// Marks returns what a node keeps, to tell at its next start what has been edited. Callers must not change it.
func (d *Declared) Marks() Marks { return d.marks }

func (h History) present(key string) string {
	if digests := h[key]; len(digests) > 0 {
		return digests[len(digests)-1]
	}
	return ""
}

// Edits returns the keys of the parts to apply, given the node's Marks as of its last start, or nil if it is new to the cluster.
//
// A part counts as edited if it has changed on this node, and no other node has brought in the same edit. A value
// that the cluster has had before is from an outdated file, unless this node has just gone back to it from the present one.
func (d *Declared) Edits(previous Marks, h History) []string {
	return slices.DeleteFunc(keysOf(d.marks, previous), func(key string) bool {
		now, before, present := d.marks[key], previous[key], h.present(key)
		isOutdated := now != "" && slices.Contains(h[key], now) && (previous == nil || before != present)
		return now == before || now == present || isOutdated
	})
}

func keysOf[A, B any](a map[string]A, b map[string]B) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Note returns the history with the given parts as they are declared.
func (d *Declared) Note(h History, keys []string) History {
	next := History{}
	maps.Copy(next, h)
	for _, key := range keys {
		if digests := h[key]; h.present(key) != d.marks[key] {
			next[key] = append(slices.Clone(digests[max(len(digests)-keptDigests+1, 0):]), d.marks[key])
		}
	}
	if len(next) > keptParts {
		maps.DeleteFunc(next, func(key string, _ []string) bool { return next.present(key) == "" })
	}
	return next
}

// NoteUsers returns the history with every user as declared, and no others.
func (d *Declared) NoteUsers(h History) History {
	return d.Note(h, slices.DeleteFunc(keysOf(d.marks, h), func(key string) bool { return key == requirePassKey }))
}

// Apply returns the users after the edits. Taking a user's line away deletes the user, but the default user stays as it
// is without its line or requirepass: a variable that has gone missing must not open the cluster.
func (d *Declared) Apply(us *Users, edits []string) *Users {
	next := &Users{maps.Clone(us.byName)}
	isEdited := func(key string) bool {
		_, found := slices.BinarySearch(edits, key)
		return found
	}
	if isEdited(requirePassKey) && d.requirePass != "" {
		next.byName[DefaultName] = us.Default().WithPassword(d.requirePass)
	}
	maps.DeleteFunc(next.byName, func(name string, _ *User) bool {
		return name != DefaultName && d.users[name] == nil && isEdited(rulesPart.key(name))
	})
	for name, declared := range d.users {
		u := next.byName[name]
		if u == nil { // new, or else deleted by a command, which a new password does not undo
			if isEdited(rulesPart.key(name)) || isEdited(statePart.key(name)) {
				next.byName[name] = declared
			}
			continue
		}
		declared = d.underRequirePass(declared, u)
		for _, p := range parts {
			if isEdited(p.key(name)) {
				u = p.over(u, declared)
			}
		}
		next.byName[name] = u
	}
	return next
}

// underRequirePass keeps a default user's line that has no password, as Redis writes them, from overruling requirepass.
func (d *Declared) underRequirePass(declared, present *User) *User {
	if declared.name == DefaultName && len(declared.passwords) == 0 && d.requirePass != "" {
		return passwordsPart.over(declared, present)
	}
	return declared
}

// Replace answers ACL LOAD: it returns the declared users and no others. Without a line, the default user stays as it is.
func (d *Declared) Replace(us *Users) *Users {
	next := &Users{map[string]*User{DefaultName: us.Default()}}
	for name, declared := range d.users {
		next.byName[name] = d.underRequirePass(declared, us.Default())
	}
	return next
}

// Omits reports whether one of the edits takes away requirepass or the default user's line, which Apply does not follow.
func (d *Declared) Omits(edits []string) bool {
	return slices.ContainsFunc(edits, func(key string) bool {
		return d.marks[key] == "" && (key == requirePassKey || strings.HasSuffix(key, " of "+strconv.Quote(DefaultName)))
	})
}
