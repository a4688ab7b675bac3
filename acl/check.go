package acl

import (
	"fmt"
	"slices"

	"flotilla/command"
	"flotilla/glob"
)

// Reason says what was denied.
type Reason uint8

// The reasons. Of two selectors' denials, the one with the later reason is reported.
const (
	Allowed Reason = iota
	DeniedCommand
	DeniedKey
	DeniedChannel
	DeniedLogin
	Reasons // how many there are
)

// String returns the reason as ACL LOG shows it.
func (r Reason) String() string { return [...]string{"", "command", "key", "channel", "auth"}[r] }

// Denial is the outcome of a check. Its zero value allows.
type Denial struct {
	Reason Reason
	// index is that of the argument at fault, or 0 for a command that needs every key.
	index int
	// isPattern says that the argument is a pattern of SORT.
	isPattern bool
}

// Object returns the command, key or channel that was denied.
func (d Denial) Object(r *command.Request) string {
	switch {
	case d.Reason == DeniedCommand:
		return r.Spec.Name
	case d.index == 0:
		return "*"
	}
	return string(r.Args[d.index])
}

// Explain words a denial for ACL DRYRUN.
func (d Denial) Explain(u *User, r *command.Request) string {
	verb := "access"
	if d.Reason == DeniedCommand {
		verb = "run"
	}
	return fmt.Sprintf("User %s has no permissions to %s the '%s' %s", u.name, verb, d.Object(r), d.Reason)
}

// Reply returns the error for the client, and its code apart.
func (d Denial) Reply(u *User, r *command.Request) (code, text string) {
	switch {
	case d.isPattern && isWordIgnoringCase(r.Args[d.index-1], "by"):
		return "ERR", "BY option of SORT denied due to insufficient ACL permissions."
	case d.isPattern:
		return "ERR", "GET option of SORT denied due to insufficient ACL permissions."
	case d.Reason == DeniedCommand:
		return "NOPERM", d.Explain(u, r)
	case d.index == 0:
		return "NOPERM", "No permissions to access every key, which '" + r.Spec.Name + "' needs"
	}
	return "NOPERM", "No permissions to access a " + d.Reason.String()
}

// Check says whether the user may run a prepared request: one selector must allow all of it. It allocates nothing.
func (u *User) Check(r *command.Request) (worst Denial) {
	if u.unrestricted || r.Spec.Flags&command.NoAuth != 0 {
		return Denial{}
	}
	for _, s := range u.selectors {
		d := s.check(r)
		if d.Reason == Allowed {
			return d
		}
		if d.Reason > worst.Reason || d.Reason == worst.Reason && d.index > worst.index {
			worst = d
		}
	}
	return worst
}

// MayRun reports whether the user may run the command with the given words, for callers that have no request.
func (u *User) MayRun(words ...string) bool {
	var args [][]byte
	for _, word := range words {
		args = append(args, []byte(word))
	}
	var r command.Request
	return r.Prepare(args, nil) == "" && u.Check(&r).Reason == Allowed
}

// reach is what a command touches, apart from the keys in its arguments.
type reach struct {
	channels    int  // how many arguments, from the first on, are channels; -1 for all
	arePatterns bool // those are patterns
	everyKey    bool
	access      access // that it needs to every key
}

// reaches is indexed by Spec.ID.
var reaches = func() []reach {
	all := make([]reach, len(command.All()))
	for name, r := range map[string]reach{
		"publish": {channels: 1}, "spublish": {channels: 1},
		"subscribe": {channels: -1}, "ssubscribe": {channels: -1}, "psubscribe": {channels: -1, arePatterns: true},
		"flushall": {everyKey: true, access: write}, "flushdb": {everyKey: true, access: write},
		"swapdb": {everyKey: true, access: write}, "randomkey": {everyKey: true}, "cluster|getkeysinslot": {everyKey: true},
	} {
		all[command.Find(name).ID] = r
	}
	return all
}()

func (s *Selector) check(r *command.Request) Denial {
	if !s.allowsCommand(r) {
		return Denial{Reason: DeniedCommand}
	}
	reach := reaches[r.Spec.ID]
	if !s.allKeys {
		for _, index := range r.KeyIndexes() {
			if flags := r.Spec.KeyFlags(r.Args, index); flags&command.KeyNotKey == 0 && !s.allowsKey(r.Args[index], accessFor(flags)) {
				return Denial{Reason: DeniedKey, index: index}
			}
		}
		if reach.everyKey && !s.coversAllKeys(reach.access) {
			return Denial{Reason: DeniedKey}
		}
		if index := r.KeyPatternIndex(); index > 0 && !s.coversAllKeys(read) {
			return Denial{Reason: DeniedKey, index: index, isPattern: true}
		}
	}
	for index := 1; index < len(r.Args) && (reach.channels < 0 || index <= reach.channels); index++ {
		if !s.allowsChannel(r.Args[index], reach.arePatterns) {
			return Denial{Reason: DeniedChannel, index: index}
		}
	}
	return Denial{}
}

func (s *Selector) allowsCommand(r *command.Request) bool {
	return s.allowed[r.Spec.ID] || len(r.Args) > 1 &&
		slices.ContainsFunc(s.firstArgs[r.Spec.ID], func(word string) bool { return isWordIgnoringCase(r.Args[1], word) })
}

func isWordIgnoringCase(arg []byte, lowerWord string) bool {
	if len(arg) != len(lowerWord) {
		return false
	}
	for i, b := range arg {
		if lowerByte(b) != lowerWord[i] {
			return false
		}
	}
	return true
}

func accessFor(flags command.KeyFlags) (needed access) {
	if flags&command.KeyAccess != 0 {
		needed |= read
	}
	if flags&(command.KeyInsert|command.KeyUpdate|command.KeyDelete) != 0 {
		needed |= write
	}
	return needed
}

func (s *Selector) allowsKey(key []byte, needed access) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(p keyPattern) bool { return p.access&needed == needed && glob.Match(p.glob, key) })
}

func (s *Selector) coversAllKeys(needed access) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(p keyPattern) bool { return p.access&needed == needed && string(p.glob) == "*" })
}

// allowsChannel takes a pattern only if it is one of the selector's own, letter for letter.
func (s *Selector) allowsChannel(name []byte, isPattern bool) bool {
	if s.allChannels || isPattern {
		return s.allChannels || s.listsChannel(name)
	}
	return slices.ContainsFunc(s.channels, func(pattern []byte) bool { return glob.Match(pattern, name) })
}

// Knows reports whether the user may learn that a key exists.
func (u *User) Knows(key []byte) bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool { return s.allowsKey(key, 0) })
}

// KnowsAllKeys reports whether Knows is true of every key.
func (u *User) KnowsAllKeys() bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool { return s.coversAllKeys(0) })
}

// Hears reports whether the user may stay subscribed to a channel or a pattern.
func (u *User) Hears(name string, isPattern bool) bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool { return s.allowsChannel([]byte(name), isPattern) })
}
