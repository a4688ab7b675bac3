package acl

import (
	"bytes"
	"slices"
	"strings"

	"flotilla/command"
)

// Selector is a set of commands, with the keys and channels on which they may be used.
type Selector struct {
	allKeys     bool
	keys        []keyPattern
	allChannels bool
	channels    [][]byte
	// The command rules apply in order, starting from all commands or from none.
	allCommands bool
	commands    []commandRule

	// These are compiled from the command rules, and indexed by Spec.ID.
	allowed   []bool
	firstArgs map[int][]string
}

// access is what may be done with a key. With neither bit, one may learn whether it exists, and its size.
type access uint8

const (
	read access = 1 << iota
	write
)

type keyPattern struct {
	glob   []byte
	access access
}

// commandRule allows or forbids a category, a command with its subcommands, or a command with one first argument.
type commandRule struct {
	allows   bool
	name     string // as it is shown, without the sign
	category command.Categories
	spec     *command.Spec
	firstArg string
}

func (s *Selector) draft() *Selector {
	return &Selector{
		allKeys: s.allKeys, keys: slices.Clone(s.keys), allChannels: s.allChannels, channels: slices.Clone(s.channels),
		allCommands: s.allCommands, commands: slices.Clone(s.commands),
	}
}

// apply takes a rule that is not empty.
func (s *Selector) apply(rule string) error {
	switch word := lower(rule); {
	case word == "allkeys" || word == "~*" || word == "resetkeys":
		s.allKeys, s.keys = word != "resetkeys", nil
	case word == "allchannels" || word == "&*" || word == "resetchannels":
		s.allChannels, s.channels = word != "resetchannels", nil
	case word == "allcommands" || word == "+@all" || word == "nocommands" || word == "-@all":
		s.allCommands, s.commands = word == "allcommands" || word == "+@all", nil
	case rule[0] == '~' || rule[0] == '%':
		return s.addKeys(rule)
	case rule[0] == '&':
		return s.addChannels([]byte(rule[1:]))
	case rule[0] == '+' || rule[0] == '-':
		return s.addCommands(rule[0] == '+', word[1:])
	default:
		return errSyntax
	}
	return nil
}

var accessByPrefix = map[string]access{"": read | write, "%r": read, "%w": write, "%rw": read | write, "%wr": read | write}

func (s *Selector) addKeys(rule string) (err error) {
	prefix, glob, hasGlob := strings.Cut(rule, "~")
	added := keyPattern{[]byte(glob), accessByPrefix[lower(prefix)]}
	at := slices.IndexFunc(s.keys, func(p keyPattern) bool { return bytes.Equal(p.glob, added.glob) })
	switch {
	case s.allKeys:
		return errAfterAllKeys
	case !hasGlob || added.access == 0 || !isWord(glob):
		return errSyntax
	case at >= 0:
		s.keys[at].access |= added.access
	default:
		s.keys, err = appendBounded(s.keys, added)
	}
	return err
}

func (s *Selector) addChannels(glob []byte) (err error) {
	switch {
	case s.allChannels:
		return errAfterAllChannels
	case !isWord(string(glob)):
		return errSyntax
	case !s.listsChannel(glob):
		s.channels, err = appendBounded(s.channels, glob)
	}
	return err
}

func (s *Selector) listsChannel(glob []byte) bool {
	return slices.ContainsFunc(s.channels, func(other []byte) bool { return bytes.Equal(other, glob) })
}

func (s *Selector) addCommands(allows bool, name string) error {
	rule, err := parseCommandRule(allows, name)
	if err != nil {
		return err
	}
	// The new rule decides all that these did.
	parts := name + "|"
	s.commands = slices.DeleteFunc(s.commands, func(old commandRule) bool { return old.name == name || strings.HasPrefix(old.name, parts) })
	s.commands, err = appendBounded(s.commands, rule)
	return err
}

// absentCommands are Redis's, and may be named so that its ACL files load.
var absentCommands = strings.Fields("failover memory|malloc-stats module|load module|loadex module|unload restore-asking")

func parseCommandRule(allows bool, name string) (commandRule, error) {
	rule := commandRule{allows: allows, name: name, spec: command.Find(name)}
	if category, isCategory := strings.CutPrefix(name, "@"); isCategory {
		rule.category = command.FindCategory(category)
	}
	if rule.spec != nil || rule.category != 0 || slices.Contains(absentCommands, name) {
		return rule, nil
	}
	bar := strings.LastIndexByte(name, '|')
	if bar < 0 || !allows {
		return rule, errUnknown
	}
	switch rule.spec, rule.firstArg = command.Find(name[:bar]), name[bar+1:]; {
	case rule.spec == nil:
		return rule, errUnknown
	case rule.spec.Parent != nil:
		return rule, errFirstArg
	case rule.firstArg == "":
		return rule, errSyntax
	case rule.spec.Subcommands != nil:
		return rule, errUnknown
	case !isWord(rule.firstArg):
		return rule, errSyntax
	}
	return rule, nil
}

func (s *Selector) compile() {
	s.allowed, s.firstArgs = slices.Repeat([]bool{s.allCommands}, len(command.All())), map[int][]string{}
	for _, rule := range s.commands {
		if rule.firstArg != "" {
			s.firstArgs[rule.spec.ID] = append(s.firstArgs[rule.spec.ID], rule.firstArg)
			continue
		}
		for _, spec := range command.All() {
			if spec.Categories&rule.category != 0 || rule.spec != nil && (spec == rule.spec || spec.Parent == rule.spec) {
				s.allowed[spec.ID] = rule.allows
				delete(s.firstArgs, spec.ID)
			}
		}
	}
}

func (s *Selector) isUnrestricted() bool {
	return s.coversAllKeys(read|write) && s.allChannels && !slices.Contains(s.allowed, false)
}

// Commands returns the command rules, as ACL GETUSER shows them.
func (s *Selector) Commands() string {
	sign := map[bool]string{true: "+", false: "-"}
	words := []string{sign[s.allCommands] + "@all"}
	for _, rule := range s.commands {
		words = append(words, sign[rule.allows]+rule.name)
	}
	return strings.Join(words, " ")
}

// Keys returns the key patterns, as ACL GETUSER shows them.
func (s *Selector) Keys() string {
	// Written out beside other patterns, ~* would forbid those that follow it.
	if s.allKeys || slices.ContainsFunc(s.keys, func(p keyPattern) bool { return p.access == read|write && string(p.glob) == "*" }) {
		return "~*"
	}
	var words []string
	for _, p := range s.keys {
		words = append(words, [...]string{read: "%R~", write: "%W~", read | write: "~"}[p.access]+string(p.glob))
	}
	return strings.Join(words, " ")
}

// Channels returns the channel patterns, as ACL GETUSER shows them.
func (s *Selector) Channels() string {
	if s.allChannels {
		return "&*"
	}
	var words []string
	for _, glob := range s.channels {
		words = append(words, "&"+string(glob))
	}
	return strings.Join(words, " ")
}

func (s *Selector) rules() string {
	parts := []string{s.Keys(), "resetchannels", s.Channels(), s.Commands()}
	if s.allChannels {
		parts[1] = ""
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}
