package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const userDirective = "user"

// Line is a user's line, from the word "user" on. Package acl reads its rules.
type Line struct {
	Origin string // where it was given
	Words  []string
}

func addUser(c *Config, words []string) error {
	if len(words) == 0 {
		return errors.New("needs a name")
	}
	c.users = append(c.users, Line{Words: slices.Concat([]string{userDirective}, words)})
	return nil
}

// UserLines returns the user directives or, if there is an aclfile, the lines that it has now.
func (c *Config) UserLines() (lines []Line, _ error) {
	if c.ACLFile == "" {
		return c.users, nil
	}
	text, err := ReadText(c.ACLFile)
	if err != nil {
		return nil, fmt.Errorf("aclfile: %w", err)
	}
	for i, line := range strings.Split(lineEndings.Replace(text), "\n") {
		if words := RuleWords(line); len(words) > 0 && !isComment(words[0]) {
			lines = append(lines, Line{fmt.Sprintf("%s:%d", c.ACLFile, i+1), words})
		}
	}
	return lines, nil
}

// RuleWords splits a line of an aclfile. As in Redis, quotes have no meaning there, and only ASCII spaces separate words.
func RuleWords(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' })
}
