package oracle

import (
	"slices"
	"strconv"
)

func init() {
	register(Streams)
	register(&Family{
		Name:  "stream-references",
		Newer: true,
		Words: map[string]Word{
			"group": OneOf("g", "h"), "id": OneOf("1-0", "1-1", "1-2", "1-3", "1-4", "1-5", "1-6", "1-7"), "policy": OneOf("KEEPREF", "DELREF", "ACKED", "ACKED"),
			"trim": Form("MAXLEN (0|2|4)|MINID id"),
		},
		Commands: []Command{
			{Template: "XADD key 1-* F V", Intact: true, Weight: 60},
			{Template: "XADD key policy trim 1-* F V", Intact: true, Weight: 5},
			{Template: "XTRIM key (trim policy|policy trim)", Weight: 5},
			{Template: "(XDELEX key|XACKDEL key group) [policy] IDS (1 id|2 id id) [policy]", Weight: 30},
			{Template: "XGROUP CREATE key group 0", Intact: true},
			{Template: "XREADGROUP GROUP group ANN COUNT 3 STREAMS key >", Intact: true, Weight: 30},
			{Template: "(XACK key group id id|XPENDING key group|XRANGE key - +)", Intact: true, Weight: 40},
			{Template: "DEL key", Weight: 5},
		},
	})
}

// Streams is the family of stream commands.
var Streams = &Family{
	Name: "stream",
	Words: map[string]Word{
		"group":    Mostly(OneOf("g", "h"), OneOf("streams", "")),
		"consumer": OneOf("ann", "bob", "cy", ""),
		"fields":   Mostly(Form("F value"), Form("(value value)...")),
		"ms":       Between(0, 12),
		"id": Mostly(func(g *Generator) []string {
			return []string{g.Expand("ms")[0] + g.Pick("", "-0", "-1", "-2", "-3")}
		}, OneOf("0", "0-0", "-", "+3", "03-01", "1-", "-1", "1-*", "2-18446744073709551615", "18446744073709551616")),
		"newid": Mostly(func(g *Generator) []string { return []string{g.Expand("ms")[0] + "-*"} }, Form("id")),
		"bound": func(g *Generator) []string { return []string{g.Pick("", "", "(") + g.Expand("id")[0]} },
		"range": Form("(-|bound) (+|bound)"),
		"trim":  Form("(MAXLEN [=|~] (count|ms)|MINID [=|~] id) [LIMIT count]|MAXLEN ms"),
		// Every entry has been idle for the first of these, and none for the second.
		"idle":    OneOf("0", "0", "-5", "900000000000000"),
		"timeout": Mostly(OneOf("1"), OneOf("-1", "soon", "1.5")),

		// One stream grows to many nodes.
		"longkey": OneOf(keyPrefix + "long"),
		"longid":  func(g *Generator) []string { return []string{"1-" + strconv.Itoa(g.IntN(2000))} },
		"longlen": Between(100, 900),
	},
	Commands: []Command{
		{Template: "XADD key newid fields", Weight: 120},
		{Template: "XADD key [NOMKSTREAM] [trim] newid fields", Weight: 20},
		{Template: "XADD key (MAXLEN 9|MINID ~ 0|LIMIT 0|NOMKSTREAM)... newid fields", Weight: 2},
		{Template: "XTRIM key trim", Weight: 5},
		{Template: "XDEL key id...", Weight: 15},
		{Template: "DEL key", Weight: 5},
		{Template: "XLEN key"},
		{Template: "XRANGE key range [COUNT count]"},
		{Template: "XREVRANGE key (+|bound) (-|bound) [COUNT count]"},
		{Template: "XSETID key id [ENTRIESADDED count] [MAXDELETEDID id]", Weight: 4},
		{Template: "XREAD [COUNT count] STREAMS (key id|key key (id|$|>) id)"},
		{Template: "XREAD [COUNT count] BLOCK timeout STREAMS key (id|$)", Intact: true, Weight: 2},
		{Template: "XADD longkey 1-* fields", Intact: true, Weight: 100},
		{Template: "XADD longkey MAXLEN [~] longlen 1-* fields", Intact: true, Weight: 3},
		{Template: "XTRIM longkey (MAXLEN ~ longlen|MINID ~ longid) [LIMIT longlen]", Intact: true, Weight: 1},
		{Template: "XDEL longkey longid...", Intact: true},
		{Template: "(XRANGE|XREVRANGE) longkey longid longid [COUNT count]", Intact: true, Weight: 5},

		{Template: "XGROUP CREATE key group (id|0|$) [MKSTREAM] [ENTRIESREAD count]", Weight: 25},
		{Template: "XGROUP SETID key group (id|$) [ENTRIESREAD count]", Weight: 5},
		{Template: "XGROUP DESTROY key group", Weight: 2},
		{Template: "XGROUP (CREATECONSUMER|DELCONSUMER) key group consumer", Weight: 5},
		{Template: "XREADGROUP GROUP group consumer [COUNT count] [NOACK] STREAMS key >", Weight: 30},
		{Template: "XREADGROUP GROUP group consumer [COUNT count] STREAMS (key (>|>|0|id|$)|key key (>|id) (>|id))", Weight: 40},
		{Template: "XREADGROUP GROUP group consumer BLOCK timeout STREAMS key >", Intact: true, Weight: 2},
		{Template: "XACK key group id...", Weight: 15},
		{Template: "XPENDING key group"},
		{Template: "XPENDING key group [IDLE idle] range count [consumer]", Compare: withoutTimes, Weight: 20},
		{Template: "XCLAIM key group consumer idle id id... [IDLE 5000|TIME 5000] [RETRYCOUNT int] [FORCE] [JUSTID] [LASTID id]", Intact: true, Weight: 25},
		{Template: "XCLAIM key group consumer 900000000000000 id [IDLE 0] [TIME 0] [RETRYCOUNT 0] [LASTID 0]", Weight: 5},
		{Template: "XAUTOCLAIM key group consumer idle (-|bound) [COUNT count] [JUSTID]", Intact: true, Weight: 15},
		{Template: "XAUTOCLAIM key group consumer 900000000000000 - COUNT 1 JUSTID", Weight: 5},
		{Template: "XINFO GROUPS key", Weight: 30},
		{Template: "XINFO CONSUMERS key group", Compare: withoutTimes},
		{Template: "XINFO STREAM key [FULL [COUNT count]]", Compare: withoutTimes, Weight: 20},
	},
}

// withoutTimes compares replies about streams, but for what depends on the clock or on
// Redis's radix tree. Whether a time is -1, for never, still counts.
func withoutTimes(got, want Reply) bool { return Equal(maskTimes(got), maskTimes(want)) }

func maskTimes(r Reply) Reply {
	r.Elements = slices.Clone(r.Elements)
	for i, element := range r.Elements {
		r.Elements[i] = maskTimes(element)
		named := i > 0 && slices.Contains([]string{"idle", "inactive", "seen-time", "active-time", "radix-tree-keys", "radix-tree-nodes"}, r.Elements[i-1].Text)
		// A pending entry ends with a time and a count.
		pending := i == len(r.Elements)-2 && i > 0 && r.Elements[i+1].Kind == ':'
		if element.Kind == ':' && (named || pending) {
			r.Elements[i].Text = strconv.FormatBool(element.Text == "-1")
		}
	}
	return r
}
