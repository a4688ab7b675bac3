package config

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// SaveRule asks for dump.rdb to be saved once it is both this old and this many changes behind.
type SaveRule struct {
	After   time.Duration
	Changes int64
}

const saveDirective = "save"

var redisFiles = section{"Redis's files", []directive{
	{name: saveDirective, access: live,
		help:    "Write `dbfilename` when it is SECONDS old and CHANGES behind, after `FLUSHALL`, and at a shutdown. May be repeated. No write depends on it: see [persistence](operations.md#persistence).",
		binding: saveRules.in(func(c *Config) *[]SaveRule { return &c.SaveRules })},
	{name: "dbfilename", initial: "dump.rdb", access: protected,
		help:    "The RDB file in `dir` that `SAVE` writes, and that a new node loads.",
		binding: fileName.in(func(c *Config) *string { return &c.DumpName })},
	{name: "appendonly", access: live,
		help:    "Whether a new node that finds both loads Redis's append-only files or its RDB file. The node's own log is always on, and `CONFIG GET` says `yes`.",
		binding: appendOnly},
	{name: "appendfilename", initial: "appendonly.aof",
		help:    "The name of Redis's append-only file, or the stem of its parts' names.",
		binding: fileName.in(func(c *Config) *string { return &c.AppendName })},
	{name: "appenddirname", initial: "appendonlydir",
		help:    "The directory in `dir` that holds those parts.",
		binding: fileName.in(func(c *Config) *string { return &c.AppendDirName })},
	{name: "aof-load-truncated", initial: "no", access: live,
		help:    "Load an append-only file that ends inside a command or transaction, without that end.",
		binding: yesNo.in(func(c *Config) *bool { return &c.LoadTruncated })},
}}

var appendOnly = binding{
	syntax: yesNo.syntax,
	get:    func(*Config) string { return "yes" },
	set: func(c *Config, words []string) (err error) {
		c.AppendOnly, err = yesNo.canonical(words)
		return err
	},
}

var fileName = scalar("NAME", func(word string) (string, error) {
	if word == "." || !filepath.IsLocal(word) || strings.ContainsAny(word, `/\`) {
		return "", errors.New("must be a name, not a path")
	}
	return word, nil
}, verbatim)

var saveRules = kind[[]SaveRule]{
	syntax: "[SECONDS CHANGES]...",
	list:   true,
	format: func(rules []SaveRule) string {
		var words []string
		for _, rule := range rules {
			words = append(words, seconds.format(rule.After), count.format(rule.Changes))
		}
		return joinWords(words)
	},
	parse: func(words []string) (rules []SaveRule, _ error) {
		for pair := range slices.Chunk(words, 2) {
			after, afterErr := count.parse(pair[:1])
			changes, changesErr := count.parse(pair[len(pair)-1:])
			if len(pair) < 2 || afterErr != nil || changesErr != nil || after == 0 {
				return nil, errors.New("Invalid save parameters") //nolint:staticcheck // Redis's text begins with a capital.
			}
			rules = append(rules, SaveRule{time.Duration(min(after, math.MaxInt32)) * time.Second, changes})
		}
		return rules, nil
	},
}

// gatherSaveRules adds the rules just given to the earlier ones from the same source. Giving none clears them.
func (l *loader) gatherSaveRules() {
	if len(l.config.SaveRules) > 0 {
		l.config.SaveRules = append(l.saveRules, l.config.SaveRules...)
	}
	l.saveRules = l.config.SaveRules
}
