package acl

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"flotilla/config"
)

// maxItems bounds each of a user's lists: passwords, selectors, and a selector's patterns and command rules.
const maxItems = 4096

//nolint:staticcheck // Redis's texts begin with a capital.
var (
	errSyntax       = errors.New("Syntax error")
	errUnknown      = errors.New("Unknown command or category name in ACL")
	errFirstArg     = errors.New("Allowing first-arg of a subcommand is not supported")
	errNoPassword   = errors.New("The password you are trying to remove from the user does not exist")
	errHash         = errors.New("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
	errName         = errors.New("Usernames can't contain spaces or null characters")
	errEmptyName    = errors.New("Usernames can't be empty")
	errForeign      = errors.New("The user has rules that this node's version does not know; change it on another node")
	errUnmatched    = errors.New("Unmatched parenthesis in acl selector")
	errTooMany      = fmt.Errorf("A user can have at most %d passwords, selectors, patterns or command rules", maxItems)
	errAfterAllKeys = errors.New("Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. " +
		"Try 'resetkeys' to start with an empty list of patterns")
	errAfterAllChannels = errors.New("Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any effect. " +
		"Try 'resetchannels' to start with an empty list of channels")
)

// ruleError is the refusal of one rule. Its text is the reply to ACL SETUSER, without the leading "ERR ".
type ruleError struct {
	index int // of its first word
	rule  string
	cause error
}

func (e *ruleError) Error() string {
	shown := e.rule
	if at := passwordStart.FindStringIndex(shown); at != nil { // all that follows may be part of it
		shown = shown[:at[1]] + "(redacted)"
	}
	if errors.Is(e.cause, errUnmatched) {
		return fmt.Sprintf("%v starting at '%.256s'.", e.cause, shown)
	}
	return fmt.Sprintf("Error in ACL SETUSER modifier '%.256s': %v", shown, e.cause)
}

const secretSigils = "><#!"

var passwordStart = regexp.MustCompile(`(^|[\s(])[` + secretSigils + `]`)

// With returns the user after all the rules, or an error if any is wrong. A selector may be spread over
// several of them. allChannels is acl-pubsub-default, with which new selectors start and to which reset returns.
func (u *User) With(rules []string, allChannels bool) (*User, error) {
	type joined struct {
		index int
		text  string
	}
	var whole []joined
	for i := 0; i < len(rules); i++ {
		first := i
		for strings.HasPrefix(rules[first], "(") && !strings.HasSuffix(rules[i], ")") {
			if i++; i == len(rules) {
				return nil, &ruleError{first, rules[first], errUnmatched}
			}
		}
		whole = append(whole, joined{first, strings.Join(rules[first:i+1], " ")})
	}
	next := u.draft()
	for _, rule := range whole {
		if err := next.apply(rule.text, allChannels); err != nil {
			return nil, &ruleError{rule.index, rule.text, err}
		}
	}
	return next.finish(), nil
}

func (u *User) apply(rule string, allChannels bool) error {
	switch word := lower(rule); {
	case word == "":
	case word == "on" || word == "off":
		u.enabled = word == "on"
	case word == "sanitize-payload" || word == "skip-sanitize-payload":
		u.skipsSanitizing = word != "sanitize-payload"
	case word == "nopass" || word == "resetpass":
		u.credentials = credentials{noPassword: word == "nopass"}
	case word == "clearselectors":
		u.selectors = u.selectors[:1]
	case word == "reset":
		*u = *blankUser(u.name, allChannels)
	case strings.IndexByte(secretSigils, rule[0]) >= 0:
		return u.applyPassword(rule[0], rule[1:])
	case rule[0] == '(':
		return u.addSelector(rule[1:len(rule)-1], allChannels)
	default:
		return u.selectors[0].apply(rule)
	}
	return nil
}

func (c *credentials) applyPassword(sigil byte, text string) (err error) {
	password := Hash([]byte(text))
	if sigil == '#' || sigil == '!' {
		decoded, err := hex.DecodeString(text)
		if err != nil || len(decoded) != len(password) || text != lower(text) {
			return errHash
		}
		password = Password(decoded)
	}
	at := slices.Index(c.passwords, password)
	switch isAdded := sigil == '>' || sigil == '#'; {
	case isAdded && at < 0:
		c.noPassword = false
		c.passwords, err = appendBounded(c.passwords, password)
	case !isAdded && at < 0:
		err = errNoPassword
	case !isAdded:
		c.passwords = slices.Delete(c.passwords, at, at+1)
	}
	return err
}

func (u *User) addSelector(rules string, allChannels bool) (err error) {
	s := &Selector{allChannels: allChannels}
	for _, rule := range config.RuleWords(rules) {
		if strings.HasSuffix(rule, ")") { // written out, it would end the selector
			return errSyntax
		}
		if err := s.apply(rule); err != nil {
			return err
		}
	}
	u.selectors, err = appendBounded(u.selectors, s)
	return err
}

func appendBounded[Item any](items []Item, item Item) ([]Item, error) {
	if len(items) >= maxItems {
		return items, errTooMany
	}
	return append(items, item), nil
}

func isWord(text string) bool { return !strings.ContainsAny(text, " \t\n\v\f\r\x00") }

// lower changes only ASCII letters, since a rule need not be UTF-8.
func lower(text string) string {
	lowered := []byte(text)
	for i, b := range lowered {
		lowered[i] = lowerByte(b)
	}
	return string(lowered)
}

func lowerByte(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}
