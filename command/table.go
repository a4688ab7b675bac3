package command

import (
	"cmp"
	"strings"
)

// The table is filled while the package initializes, by a call to register in
// each file of commands, and never changes afterwards.
var table struct {
	rows []*Spec
	// byWord is open-addressed by wordHash, and sparse enough that a search
	// seldom takes a second step.
	byWord [4096]*Spec
}

// maxWordBytes bounds the work of looking up a word that is no command.
const maxWordBytes = 32

// All returns every command and subcommand, indexed by ID. Callers must not change them.
func All() []*Spec { return table.rows }

// Find returns the row called name, in any letter case, or nil.
func Find(name string) *Spec {
	word, subword, isSubcommand := strings.Cut(name, "|")
	spec := findWord(nil, []byte(word))
	if spec != nil && isSubcommand {
		return findWord(spec, []byte(subword))
	}
	return spec
}

// findWord returns parent's subcommand called word; with no parent, the command.
func findWord(parent *Spec, word []byte) *Spec {
	if len(word) > maxWordBytes {
		return nil
	}
	for i := wordHash(word); ; i++ {
		spec := table.byWord[i%uint(len(table.byWord))]
		if spec == nil || spec.Parent == parent && is(word, spec.word) {
			return spec
		}
	}
}

func wordHash(word []byte) (hash uint) {
	for _, c := range word {
		hash = hash*33 + uint(c|0x20)
	}
	return hash
}

// register adds a group's rows to the table.
func register(group Group, rows []*Spec) {
	for _, spec := range rows {
		spec.Group = group
		categories := cmp.Or(spec.Categories, groupCategories[group])
		if spec.Subcommands == nil {
			addRow(spec, categories)
			continue
		}
		addRow(spec, spec.Categories) // a mere container is in none of its group's
		spec.Subcommands = append(spec.Subcommands, &Spec{
			Name: spec.Name + "|help", Arity: 2, Flags: Loading | AllowStale | NoKeyspace | spec.Flags&OnlySentinel, Run: runHelp,
			Since: spec.Since, Summary: "Lists the subcommands.",
		})
		for _, sub := range spec.Subcommands {
			sub.Group, sub.Parent = group, spec
			addRow(sub, cmp.Or(sub.Categories, categories))
		}
	}
}

func addRow(spec *Spec, categories Categories) {
	if Find(spec.Name) != nil {
		panic("command: two rows are called " + spec.Name)
	}
	spec.ID = len(table.rows)
	spec.Categories = categories.withImplied(spec.Flags)
	spec.word = spec.Name[strings.IndexByte(spec.Name, '|')+1:]
	first, last, _, movable := spec.Keys.keyRange()
	if movable {
		spec.Flags |= MovableKeys
	}
	spec.oneKey = first == 1 && last == 1 && !movable

	table.rows = append(table.rows, spec)
	for i := wordHash([]byte(spec.word)); ; i++ {
		if place := &table.byWord[i%uint(len(table.byWord))]; *place == nil {
			*place = spec
			return
		}
	}
}
