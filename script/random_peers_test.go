//go:build peers

package script

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"testing"

	"flotilla/internal/testseed"
)

var programsFlag = flag.Int("programs", 2000, "random programs of each grammar")

// A grammar maps a name to its alternatives, in which <name> is expanded. Only
// the first few alternatives of a name are used once the nesting is deep, so they must not recurse.
type grammar map[string][]string

var nonterminal = regexp.MustCompile(`<[a-z]+>`)

func (g grammar) expand(random *rand.Rand, text string, depth int) string {
	return nonterminal.ReplaceAllStringFunc(text, func(reference string) string {
		choices := g[reference[1:len(reference)-1]]
		if depth > 3+random.IntN(4) && nonterminal.MatchString(choices[len(choices)-1]) {
			choices = choices[:min(len(choices), 2)]
		}
		return g.expand(random, choices[random.IntN(len(choices))], depth+1)
	})
}

// statements exercises the compiler: registers, jumps, upvalues and lists of values.
var statements = grammar{
	"program": {`
		local out, fuel, kept = {}, 40, {}
		local function show(...)
			for i = 1, select('#', ...) do
				local v = select(i, ...)
				out[#out + 1] = (type(v) == 'table' or type(v) == 'function') and type(v) or tostring(v)
			end
			return ...
		end
		local function spend() fuel = fuel - 1 return fuel > 0 end
		local function two(x) return x, 2 end
		local function num(x) return tonumber(x) or 3 end
		local t, u = {}, 5
		local function main(a, b, ...) local c = 'c' <statement> <statement> <statement> show(a, b, c) return <list> end
		show(main(1, false, 7, nil, 9))
		for _, f in ipairs(kept) do show(f()) end
		show(u, t.x, t[1])
		return out`},
	"variable": {"a", "b", "c", "u"},
	"target":   {"a", "b", "c", "u", "t.x", "t[1]"},
	"literal":  {"nil", "true", "false", "1", "2.5", "'s'", "'4'"},
	"number":   {"2", "num(<variable>)", "num(<value>)", "(<number> + <number>)", "(<number> % 3)", "(- <number> + 9)", "#(<number> .. '')"},
	"value": {"<variable>", "<literal>", "<target>", "<number>", "two(<value>)", "show(<list>)", "...", "(...)", "(two(<value>))",
		"<value> and <value>", "<value> or <value>", "(<value> and <value>)", "(<value> or <value>)", "not <value>", "not (<value>)",
		"(<value>) == (<value>)", "(<value>) ~= (<value>)", "(<number> <= <number>)", "(<number> > <number>)",
		"(<number> .. 'x' .. <number>)", "({<list>})[2]", "({1, x = <value>})[2]", "({[1] = <value>, y = <value>}).y",
		"select('#', <list>)", "('s'):rep(1, <list>)", "(function(...) return <list> end)(<list>)"},
	"list": {"<value>", "<value>, <value>", "<value>, <value>, <value>"},
	"statement": {"show(<list>);", "<target> = <value>;", "<target>, <target> = <list>;", "<target> = <list>;",
		"local <variable> = <list>;", "local a, b, c = <list>;", "local <variable>;", "do <block> end",
		"kept[#kept + 1] = function() <variable> = <literal> return a, b, c end;",
		"if <value> then <block> end", "if <value> then <block> elseif <value> then <block> else <block> end",
		"while (<value>) and spend() do <body> end", "repeat <body> until not spend() or <value>",
		"for <variable> = 1, 2 do <body> end", "for <variable> in next, {1, 2} do <body> end", "for a, c in ipairs({4, 5}) do <body> end",
		"show(pcall(function(...) <statement> error('e', 0) end, <list>));", "if <value> then return <list> end"},
	"block": {"", "<statement>", "<statement> <statement>"},
	"body":  {"<statement>", "break", "<block> if <value> then <block> break end <block>", "<statement> <statement>"},
}

// libraries exercises patterns, formats and the decoders, with input that is often malformed.
var libraries = grammar{
	"program": {`local r = {pcall(<call>)} for i = 1, 9 do r[i] = type(r[i]) == 'table' and 'table' or r[i] ~= cjson.null and tostring(r[i]) end return r`},
	"call": {`string.find, '<subject>', '<pattern>', <index>`, `string.match, '<subject>', '<pattern>'`,
		`string.gsub, '<subject>', '<pattern>', '<replacement>'`, `string.gmatch('<subject>', '<pattern>')`,
		`string.sub, '<subject>', <index>, <index>`, `string.byte, '<subject>', <index>, <index>`,
		`string.format, '%<flag><flag><width><precision><verb>', <number>`, `tonumber, '<digit><digit><digit><digit>'`,
		`cjson.decode, [==[ <json><json><json><json><json> ]==]`, `cjson.encode, {<number>}`, `cmsgpack.pack, <number>`,
		`cmsgpack.unpack, '<tag><tag><tag><tag><tag>'`, `bit.tobit, <number>`, `tostring, <number> % <number>`,
		`struct.pack, '<field><field><field>', <number>, <number>, <number>`, `struct.unpack, '<field><field>', '<tag><tag><tag><tag><subject>'`},
	"subject":     {"", "aab", "a(b)c 12", "x-]^a%", "abab AB"},
	"pattern":     {"<item>", "<item><item><item>", "^<item><item>", "<item>(<item><item>)<item>", "<item><item>$"},
	"item":        {"<class>", "<class><class>", "<class>*", "<class>+", "<class>-", "<class>?"},
	"class":       {"a", "b", ".", "%a", "%D", "%s", "[a-c]", "[^a]", "[]a]", "[%d-]", "[^]]", "[a-%]]", "()", "%1", "%b()", "%f[%w]", "%", "[", ")", "^", "$"},
	"replacement": {"x", "%0%0", "%1", "%2", "%%", "%"},
	"index":       {"1", "0", "-1", "3", "-4", "99", "-99", "'2'"},
	"flag":        {"", "", "", "-", "+", " ", "0", "#"},
	"width":       {"", "", "1", "12"},
	"precision":   {"", "", ".1", ".5", ".20"},
	"verb":        {"d", "u", "o", "x", "X", "e", "f", "g", "G", "s"},
	"number":      {"0", "1", "-1", "0.5", "-2.75", "255", "100000", "1e-7", "123456789.125", "2^31", "-2^40", "1e15", "1e21"},
	"digit":       {"", "0", "1", "9", ".", "e", "x", "-", "+", " ", "f"},
	"json":        {"", "[", "]", "{", "}", ",", ":", `"a"`, `"`, `\`, `\u00e9`, "1", "-", "0", ".", "e", "true", "null", "x"},
	"tag":         {`\0`, `\1`, `\255`, `\129`, `\146`, `\161`, `\192`, `\195`, `\202`, `\204`, `\205`, `\209`, `\217`, `\220`, `\222`},
	"field":       {"", "> ", "!", "!2", "b", "B", "h", "I3", "i", "L", "f", "d", "s", "c2", "Bc0", "x"},
}

func TestRandomProgramsAgainstRedis(t *testing.T) {
	random, redis, n := testseed.Random(t), startRedis(t, 2), newNode(t, 2)
	for _, g := range []grammar{statements, libraries} {
		for i, failures := 0, 0; i < *programsFlag && failures < 5; i++ {
			c := corpusCase{source: g.expand(random, "<program>", 0), isScript: true}
			if got, want := c.run(t, n), c.run(t, redis); got != want {
				t.Errorf("%s\n got %s\nwant %s", c.source, got, want)
				failures++
			}
		}
	}
}
