package command

import (
	"bytes"
	"slices"
	"strings"

	"flotilla/glob"
	"flotilla/resp"
)

func init() {
	const flags = Loading | AllowStale | NoKeyspace
	register(GroupServer, []*Spec{
		{Name: "command", Arity: -1, Flags: flags, Run: runCommandInfo, Categories: CategoryConnection, Tips: tipRandomOrder,
			Since: "2.8.13", Summary: "Describes every command.", Subcommands: []*Spec{
				{Name: "command|count", Arity: 2, Flags: flags, Run: runCommandCount,
					Since: "2.8.13", Summary: "Counts the commands."},
				{Name: "command|docs", Arity: -2, Flags: flags, Run: runCommandDocs, Tips: tipRandomOrder,
					Since: "7.0.0", Syntax: "[command-name]...", Summary: "Gives the summaries and arguments of commands."},
				{Name: "command|getkeys", Arity: -3, Flags: flags, Run: runCommandGetKeys,
					Since: "2.8.13", Syntax: "command [arg]...", Summary: "Picks out the keys of a command line."},
				{Name: "command|getkeysandflags", Arity: -3, Flags: flags, Run: runCommandGetKeys,
					Since: "7.0.0", Syntax: "command [arg]...", Summary: "Picks out the keys of a command line, with how each is used."},
				{Name: "command|info", Arity: -2, Flags: flags, Run: runCommandInfo, Tips: tipRandomOrder,
					Since: "2.8.13", Syntax: "[command-name]...", Summary: "Gives the arity, flags and key positions of commands."},
				{Name: "command|list", Arity: -2, Flags: flags, Run: runCommandList, Tips: tipRandomOrder,
					Since: "7.0.0", Syntax: "[FILTERBY (MODULE module-name|ACLCAT category|PATTERN pattern)]",
					Summary: "Names the commands and subcommands."},
			}},
	})
}

// runHelp is every container's HELP.
func runHelp(c *Context, args [][]byte) {
	container := findWord(nil, args[0])
	c.Reply.Array(1 + 2*len(container.Subcommands))
	c.Reply.Simple(container.title() + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")
	for _, sub := range container.Subcommands {
		c.Reply.Simple(strings.TrimSpace(strings.ToUpper(sub.word) + " " + sub.usage()))
		c.Reply.Simple("    " + sub.Summary)
	}
}

// topLevel returns the rows that exist on the port, and are not subcommands.
func (c *Context) topLevel() []*Spec {
	return slices.DeleteFunc(slices.Clone(All()), func(s *Spec) bool { return s.Parent != nil || !s.Exists(c.OnSentinel) })
}

// namedRows returns the rows that a subcommand's arguments name, with nil for an
// unknown name; with no names, all commands.
func (c *Context) namedRows(args [][]byte) (rows []*Spec) {
	if len(args) <= 2 {
		return c.topLevel()
	}
	for _, name := range args[2:] {
		spec := Find(string(name))
		if spec != nil && !spec.Exists(c.OnSentinel) {
			spec = nil
		}
		rows = append(rows, spec)
	}
	return rows
}

func runCommandCount(c *Context, _ [][]byte) { c.Reply.Int(int64(len(c.topLevel()))) }

func runCommandList(c *Context, args [][]byte) {
	var keep func(*Spec) bool
	filtered := len(args) == 5 && is(args[2], "filterby")
	switch {
	case len(args) == 2:
		keep = func(*Spec) bool { return true }
	case filtered && is(args[3], "module"):
		keep = func(*Spec) bool { return false }
	case filtered && is(args[3], "aclcat"):
		category := strings.ToLower(string(args[4]))
		keep = func(s *Spec) bool { return slices.Contains(s.Categories.Names(), category) }
	case filtered && is(args[3], "pattern"):
		pattern := bytes.ToLower(args[4])
		keep = func(s *Spec) bool { return glob.Match(pattern, []byte(s.Name)) }
	default:
		c.fail(errSyntax)
		return
	}
	names, count := c.Reply.Defer(), 0
	for _, spec := range All() {
		if spec.Exists(c.OnSentinel) && keep(spec) {
			c.Reply.BulkString(spec.Name)
			count++
		}
	}
	c.Reply.EndArray(names, count)
}

func runCommandGetKeys(c *Context, args [][]byte) {
	withFlags, line := is(args[1], "getkeysandflags"), args[2:]
	spec := resolve(line)
	switch {
	case spec == nil:
		c.fail("ERR Invalid command specified")
		return
	case len(spec.Keys) == 0 || spec.Keys[0].Flags&KeyNotKey != 0:
		c.fail("ERR The command has no key arguments")
		return
	case !spec.Accepts(len(line)):
		c.fail("ERR Invalid number of arguments specified for command")
		return
	}
	indexes := spec.KeyIndexes(line, nil)
	if len(indexes) == 0 && spec.Flags&NoMandatoryKeys == 0 {
		c.fail("ERR Invalid arguments specified for command")
		return
	}
	c.Reply.Array(len(indexes))
	for _, index := range indexes {
		if withFlags {
			c.Reply.Array(2)
			c.Reply.Bulk(line[index])
			writeNames(c.Reply, "", spec.KeyFlags(line, index).Names())
		} else {
			c.Reply.Bulk(line[index])
		}
	}
}

func runCommandInfo(c *Context, args [][]byte) { writeInfos(c.Reply, c.namedRows(args)) }

func writeInfos(w *resp.Writer, rows []*Spec) {
	w.Array(len(rows))
	for _, spec := range rows {
		if spec == nil {
			w.Null()
		} else {
			writeInfo(w, spec)
		}
	}
}

func writeInfo(w *resp.Writer, spec *Spec) {
	w.Array(10)
	w.BulkString(spec.Name)
	w.Int(int64(spec.Arity))
	writeNames(w, "", spec.Flags.Names())
	first, last, step, _ := spec.Keys.keyRange()
	w.Int(int64(first))
	w.Int(int64(last))
	w.Int(int64(step))
	writeNames(w, "@", spec.Categories.Names())
	tips := strings.Fields(spec.Tips)
	w.Set(len(tips))
	for _, tip := range tips {
		w.BulkString(tip)
	}
	w.Set(len(spec.Keys))
	for _, k := range spec.Keys {
		writeKeySpec(w, k)
	}
	if spec.Subcommands == nil {
		w.Set(0)
	} else {
		writeInfos(w, spec.Subcommands)
	}
}

func writeKeySpec(w *resp.Writer, k KeySpec) {
	method := func(stage, name string, parameters int) {
		w.BulkString(stage)
		w.Map(2)
		writeTextField(w, "type", name)
		w.BulkString("spec")
		w.Map(parameters)
	}
	w.Map(3)
	w.BulkString("flags")
	writeNames(w, "", k.Flags.Names())
	switch {
	case k.Step == 0:
		method("begin_search", "unknown", 0)
	case k.Keyword != "":
		method("begin_search", "keyword", 2)
		writeTextField(w, "keyword", k.Keyword)
		writeIntField(w, "startfrom", k.Index)
	default:
		method("begin_search", "index", 1)
		writeIntField(w, "index", k.Index)
	}
	switch {
	case k.Step == 0:
		method("find_keys", "unknown", 0)
	case k.Counted:
		method("find_keys", "keynum", 3)
		writeIntField(w, "keynumidx", 0)
		writeIntField(w, "firstkey", 1)
		writeIntField(w, "keystep", k.Step)
	default:
		method("find_keys", "range", 3)
		writeIntField(w, "lastkey", k.Last)
		writeIntField(w, "keystep", k.Step)
		writeIntField(w, "limit", k.Limit)
	}
}

func runCommandDocs(c *Context, args [][]byte) {
	writeDocs(c.Reply, slices.DeleteFunc(c.namedRows(args), func(s *Spec) bool { return s == nil }))
}

func writeDocs(w *resp.Writer, rows []*Spec) {
	w.Map(len(rows))
	for _, spec := range rows {
		w.BulkString(spec.Name)
		doc, fields := w.Defer(), 3
		writeTextField(w, "summary", spec.Summary)
		writeTextField(w, "since", spec.Since)
		writeTextField(w, "group", string(spec.Group))
		if spec.Syntax != "" {
			fields++
			keysSeen := 0
			writeArguments(w, spec.arguments(), func() int {
				keysSeen++
				return min(keysSeen, len(spec.Keys)) - 1
			})
		}
		if spec.Subcommands != nil {
			fields++
			w.BulkString("subcommands")
			writeDocs(w, spec.Subcommands)
		}
		w.EndMap(doc, fields)
	}
}

// writeArguments writes the field "arguments". nextKeySpec numbers the keys among them.
func writeArguments(w *resp.Writer, arguments []argument, nextKeySpec func() int) {
	w.BulkString("arguments")
	w.Array(len(arguments))
	for _, a := range arguments {
		doc, fields := w.Defer(), 3
		writeTextField(w, "name", a.name)
		writeTextField(w, "type", a.kind)
		if a.parts == nil {
			writeTextField(w, "display_text", a.name)
		}
		if a.kind == "key" {
			fields++
			writeIntField(w, "key_spec_index", nextKeySpec())
		}
		if a.token != "" {
			fields++
			writeTextField(w, "token", a.token)
		}
		if a.flags != 0 {
			fields++
			w.BulkString("flags")
			writeNames(w, "", bitNames(a.flags, argumentFlagNames))
		}
		if a.parts != nil {
			writeArguments(w, a.parts, nextKeySpec)
		}
		w.EndMap(doc, fields)
	}
}

func writeNames(w *resp.Writer, prefix string, names []string) {
	w.Set(len(names))
	for _, name := range names {
		w.Simple(prefix + name)
	}
}

func writeTextField(w *resp.Writer, name, value string) {
	w.BulkString(name)
	w.BulkString(value)
}

func writeIntField(w *resp.Writer, name string, value int) {
	w.BulkString(name)
	w.Int(int64(value))
}
