package command

import (
	"math"
	"strconv"

	"flotilla/listpack"
	"flotilla/resp"
	"flotilla/store"
)

func init() {
	reads := Keys{keyAt(1, KeyRO|KeyAccess)}
	register(GroupSortedSet, []*Spec{
		{Name: "zadd", Arity: -4, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyUpdate)}, Run: addOptions{}.runZAdd,
			Since: "1.2.0", Syntax: "key [NX|XX] [GT|LT] [CH] [INCR] (score:float member)...",
			Summary: "Gives members their scores, adding those that are new."},
		{Name: "zcard", Arity: 2, Flags: ReadOnly | Fast, Keys: Keys{keyAt(1, KeyRO)}, Run: runZCard,
			Since: "1.2.0", Syntax: "key", Summary: "Counts the members."},
		{Name: "zincrby", Arity: 4, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: addOptions{increment: true}.runZAdd,
			Since: "1.2.0", Syntax: "key increment:float member", Summary: "Adds to a member's score, which starts at 0."},
		{Name: "zmscore", Arity: -3, Flags: ReadOnly | Fast, Keys: reads, Run: runZMScore,
			Since: "6.2.0", Syntax: "key member...", Summary: "Gives the scores of several members."},
		{Name: "zrandmember", Arity: -2, Flags: ReadOnly, Keys: reads, Run: runZRandMember, Tips: tipRandom,
			Since: "6.2.0", Syntax: "key [count:int [WITHSCORES]]", Summary: "Picks members at random; a negative count allows repeats."},
		{Name: "zrank", Arity: -3, Flags: ReadOnly | Fast, Keys: reads, Run: ascending.runZRank,
			Since: "2.0.0", Syntax: "key member [WITHSCORE]", Summary: "Gives a member's position, counting from the lowest score."},
		{Name: "zrem", Arity: -3, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyDelete)}, Run: runZRem,
			Since: "1.2.0", Syntax: "key member...", Summary: "Removes members."},
		{Name: "zrevrank", Arity: -3, Flags: ReadOnly | Fast, Keys: reads, Run: descending.runZRank,
			Since: "2.0.0", Syntax: "key member [WITHSCORE]", Summary: "Gives a member's position, counting from the highest score."},
		{Name: "zscan", Arity: -3, Flags: ReadOnly, Keys: reads, Run: runZScan, Tips: tipRandom,
			Since: "2.8.0", Syntax: "key cursor:int [MATCH pattern] [COUNT count:int] [NOSCORES]", Summary: "Lists members and scores, some at a time."},
		{Name: "zscore", Arity: 3, Flags: ReadOnly | Fast, Keys: reads, Run: runZScore,
			Since: "1.2.0", Syntax: "key member", Summary: "Gives a member's score."},
	})
}

// direction is the way that a command goes through an ordered collection.
type direction bool

const (
	ascending  direction = false
	descending direction = true
)

type scoredMember struct {
	member []byte
	score  float64
}

func (c *Context) readSortedSet(name []byte) (z store.SortedSet, ok bool) {
	z.Entry, ok = c.read(name, store.TypeSortedSet)
	return z, ok
}

func (c *Context) writeSortedSet(name []byte) (z store.SortedSet, ok bool) {
	z.Entry, ok = c.write(name, store.TypeSortedSet)
	return z, ok
}

// scoreLayout is how a reply lists members.
type scoreLayout uint8

const (
	noScores     scoreLayout = iota
	flatScores               // each score follows its member
	pairedScores             // each member and its score are an array
)

// scoreLayout returns the protocol's usual layout.
func (c *Context) scoreLayout(withScores bool) scoreLayout {
	switch {
	case !withScores:
		return noScores
	case c.Reply.Proto == 3:
		return pairedScores
	}
	return flatScores
}

// startMembers starts an array for count calls of replyMember.
func (c *Context) startMembers(layout scoreLayout, count int) {
	if layout == flatScores {
		count *= 2
	}
	c.Reply.Array(count)
}

func (c *Context) replyMember(layout scoreLayout, member listpack.Value, score float64) {
	if layout == pairedScores {
		c.Reply.Array(2)
	}
	c.replyValue(member)
	if layout != noScores {
		c.Reply.Double(score)
	}
}

// addOptions are ZADD's.
type addOptions struct {
	onlyNew, onlyExisting bool
	onlyHigher, onlyLower bool
	countChanged          bool
	increment             bool
}

// take sets the option that arg names, if any.
func (o *addOptions) take(arg []byte) bool {
	switch {
	case is(arg, "nx"):
		o.onlyNew = true
	case is(arg, "xx"):
		o.onlyExisting = true
	case is(arg, "gt"):
		o.onlyHigher = true
	case is(arg, "lt"):
		o.onlyLower = true
	case is(arg, "ch"):
		o.countChanged = true
	case is(arg, "incr"):
		o.increment = true
	default:
		return false
	}
	return true
}

func (o addOptions) runZAdd(c *Context, args [][]byte) {
	pairs := args[2:]
	for len(pairs) > 0 && o.take(pairs[0]) {
		pairs = pairs[1:]
	}
	switch {
	case len(pairs) == 0 || len(pairs)%2 != 0:
		c.fail(errSyntax)
	case o.onlyNew && o.onlyExisting:
		c.fail("ERR XX and NX options at the same time are not compatible")
	case o.onlyNew && (o.onlyHigher || o.onlyLower) || o.onlyHigher && o.onlyLower:
		c.fail("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.increment && len(pairs) > 2:
		c.fail("ERR INCR option supports a single increment-element pair")
	default:
		members := make([]scoredMember, 0, 16)
		for ; len(pairs) > 0; pairs = pairs[2:] {
			score, ok := c.parseFloat(pairs[0])
			if !ok {
				return
			}
			c.spellInDecimal(&pairs[0], score)
			members = append(members, scoredMember{pairs[1], score})
		}
		c.addMembers(args[1], members, o)
	}
}

// addMembers does ZADD's work.
func (c *Context) addMembers(name []byte, members []scoredMember, o addOptions) {
	z, ok := c.writeSortedSet(name)
	if !ok {
		return
	}
	z.Expect(len(members))
	var added, updated, skipped int
	var score float64
	for _, m := range members {
		old, exists := z.Score(m.member)
		if score = m.score; exists && o.increment {
			score += old
		}
		switch {
		case exists && o.onlyNew, !exists && o.onlyExisting:
			skipped++
		case math.IsNaN(score):
			c.fail("ERR resulting score is not a number (NaN)")
			return
		case !exists:
			z.Add(m.member, score)
			added++
		case o.onlyHigher && score <= old, o.onlyLower && score >= old:
			skipped++
		case score != old:
			z.Rescore(m.member, old, score)
			updated++
		}
	}

	event := "zadd"
	switch {
	case o.increment:
		event = "zincr"
		c.replyScore(score, skipped == 0)
	case o.countChanged:
		c.replyLen(added + updated)
	default:
		c.replyLen(added)
	}
	if added+updated > 0 {
		c.changed(&z.Entry, EventSortedSet, event)
	}
}

func (c *Context) replyScore(score float64, found bool) {
	if found {
		c.Reply.Double(score)
	} else {
		c.Reply.Null()
	}
}

func runZRem(c *Context, args [][]byte) {
	z, ok := c.writeSortedSet(args[1])
	if !ok {
		return
	}
	removed := 0
	for _, member := range args[2:] {
		if z.Remove(member) {
			removed++
		}
	}
	if c.replyLen(removed); removed > 0 {
		c.changed(&z.Entry, EventSortedSet, "zrem")
	}
}

func runZCard(c *Context, args [][]byte) {
	if z, ok := c.readSortedSet(args[1]); ok {
		c.replyLen(z.Len())
	}
}

func runZScore(c *Context, args [][]byte) {
	if z, ok := c.readSortedSet(args[1]); ok {
		c.replyScore(z.Score(args[2]))
	}
}

func runZMScore(c *Context, args [][]byte) {
	if z, ok := c.readSortedSet(args[1]); ok {
		c.Reply.Array(len(args) - 2)
		for _, member := range args[2:] {
			c.replyScore(z.Score(member))
		}
	}
}

func (d direction) runZRank(c *Context, args [][]byte) {
	withScore := len(args) == 4
	if len(args) > 4 {
		c.failArity()
		return
	}
	if withScore && !is(args[3], "withscore") {
		c.fail(errSyntax)
		return
	}
	z, ok := c.readSortedSet(args[1])
	if !ok {
		return
	}
	rank, score, found := z.Rank(args[2])
	if d == descending {
		rank = z.Len() - 1 - rank
	}
	switch {
	case found && withScore:
		c.Reply.Array(2)
		c.replyLen(rank)
		c.Reply.Double(score)
	case found:
		c.replyLen(rank)
	case withScore:
		c.Reply.NullArray()
	default:
		c.Reply.Null()
	}
}

func runZRandMember(c *Context, args [][]byte) {
	draw, ok := c.parseDraw(args[2:], "withscores")
	if !ok {
		return
	}
	z, ok := c.readSortedSet(args[1])
	if !ok || !c.beginDraw(&draw, z.Len()) {
		return
	}
	layout := c.scoreLayout(draw.paired)
	z.Sample(draw.count, draw.kind, func(member listpack.Value, score float64) bool {
		c.replyMember(layout, member, score)
		return c.continueDraw(&draw)
	})
}

func runZScan(c *Context, args [][]byte) {
	cursor, ok := c.parseCursor(args[2])
	if !ok {
		return
	}
	z, ok := c.readSortedSet(args[1])
	if !ok {
		return
	}
	var options scanOptions
	if z.Exists() {
		if options, ok = c.parseScanOptions(args[3:], store.TypeSortedSet); !ok {
			return
		}
	}
	start, listed, packed := c.Reply.Defer(), 0, z.Packed() != nil
	cursor = z.Scan(cursor, options.count, func(member listpack.Value, score float64) {
		var text [32]byte
		if name := member.Text(new(listpack.IntBuffer)); options.matches(name) {
			c.Reply.Bulk(name)
			if listed++; options.noValues {
				return
			}
			// Redis scans a large set with more digits than it shows anywhere else.
			if packed || math.IsInf(score, 0) {
				c.Reply.Bulk(resp.AppendFloat(text[:0], score))
			} else {
				c.Reply.Bulk(strconv.AppendFloat(text[:0], score, 'g', 17, 64))
			}
			listed++
		}
	})
	c.endScan(start, cursor, listed)
}
