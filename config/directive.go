package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"flotilla/resp"
)

// A directive is one row of the table.
type directive struct {
	name    string
	aliases []string
	access  access
	initial string // the default, as text
	help    string
	binding
}

// access says whether CONFIG SET may change a directive.
type access uint8

const (
	startUp access = iota
	live
	protected // as startUp, but Redis words the refusal differently
)

// A binding connects a directive's text to its place in a Config.
type binding struct {
	syntax   string
	list     bool // the value is any number of words, not exactly one
	set      func(c *Config, words []string) error
	get      func(c *Config) string // nil hides the directive from CONFIG GET,
	isHidden bool                   // as does this
}

// A section is a group of directives with one heading in the help and the reference page.
type section struct {
	title      string
	directives []directive
}

var directiveByName, ignoredNames = index()

func index() (byName map[string]*directive, ignoredNames map[string]bool) {
	byName, ignoredNames = make(map[string]*directive), make(map[string]bool)
	for _, s := range slices.Concat(honoured, ignored, refused) {
		for i := range s.directives {
			d := &s.directives[i]
			for _, name := range append([]string{d.name}, d.aliases...) {
				if byName[name] != nil {
					panic("config: two directives are named " + name)
				}
				byName[name] = d
			}
		}
	}
	for _, s := range ignored {
		for _, d := range s.directives {
			ignoredNames[d.name] = true
		}
	}
	return byName, ignoredNames
}

// defaults returns the Config of a server that is given no directives.
func defaults() *Config {
	c := &Config{remembered: make(map[string]string)}
	for _, s := range honoured {
		for _, d := range s.directives {
			if d.initial == "" {
				continue
			}
			if err := d.setText(c, d.initial); err != nil {
				panic(fmt.Sprintf("config: default of %s: %v", d.name, err))
			}
		}
	}
	return c
}

// setText sets a value that arrives as one string, as it does from a variable or CONFIG SET.
func (d *directive) setText(c *Config, text string) error {
	return d.setWords(c, []string{text})
}

// setWords sets a value that arrives as words. As in Redis, a list may also be given as one quoted word.
func (d *directive) setWords(c *Config, words []string) error {
	switch {
	case d.list && len(words) == 1:
		split, err := splitWords(words[0])
		if err != nil {
			return err
		}
		words = split
	case !d.list && len(words) == 0:
		return errors.New("needs a value")
	case !d.list && len(words) > 1:
		return fmt.Errorf("takes one value, not %d; quote a value that contains spaces", len(words))
	}
	return d.set(c, words)
}

func splitWords(line string) ([]string, error) {
	split, ok := resp.SplitLine(line)
	if !ok {
		return nil, errors.New("unbalanced quotes")
	}
	words := make([]string, len(split))
	for i, word := range split {
		words[i] = string(word)
	}
	return words, nil
}

// Usage describes the honoured directives, for --help.
func Usage() string {
	var text strings.Builder
	fmt.Fprintln(&text, "Every directive is a line in the file (port 7001), a variable (FLOTILLA_PORT=7001) or a flag")
	fmt.Fprintln(&text, "(--port 7001). Flags beat variables, which beat the file.")
	for _, s := range honoured {
		fmt.Fprintf(&text, "\n%s:\n", s.title)
		for _, d := range s.directives {
			fmt.Fprintf(&text, "  --%s %s\n      %s", d.name, d.syntax, strings.ReplaceAll(d.help, "`", ""))
			if d.initial != "" {
				fmt.Fprintf(&text, " Default: %s.", d.initial)
			}
			fmt.Fprintln(&text)
		}
	}
	fmt.Fprintln(&text, "\nOther Redis and Valkey directives are ignored or refused; docs/configuration.md lists them.")
	return text.String()
}
