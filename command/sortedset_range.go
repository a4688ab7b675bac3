package command

import (
	"bytes"
	"errors"
	"strconv"

	"flotilla/listpack"
	"flotilla/resp"
	"flotilla/store"
)

func init() {
	reads, removes := Keys{keyAt(1, KeyRO|KeyAccess)}, Keys{keyAt(1, KeyRW|KeyDelete)}
	const limit = " [LIMIT offset:int count:int]"
	register(GroupSortedSet, []*Spec{
		{Name: "zcount", Arity: 4, Flags: ReadOnly | Fast, Keys: reads, Run: byScore.runCount,
			Since: "2.0.0", Syntax: "key min:float max:float", Summary: "Counts the members between two scores."},
		{Name: "zlexcount", Arity: 4, Flags: ReadOnly | Fast, Keys: reads, Run: byMember.runCount,
			Since: "2.8.9", Syntax: "key min max", Summary: "Counts the members between two strings."},
		{Name: "zrange", Arity: -4, Flags: ReadOnly, Keys: reads, Run: rangeQuery{general: true}.run,
			Since: "1.2.0", Syntax: "key start stop [BYSCORE|BYLEX] [REV]" + limit + " [WITHSCORES]",
			Summary: "Lists the members between two positions, scores or strings."},
		{Name: "zrangebylex", Arity: -4, Flags: ReadOnly, Keys: reads, Run: rangeQuery{by: byMember}.run,
			Since: "2.8.9", Syntax: "key min max" + limit, Summary: "Is ZRANGE with BYLEX."},
		{Name: "zrangebyscore", Arity: -4, Flags: ReadOnly, Keys: reads, Run: rangeQuery{by: byScore}.run,
			Since: "1.0.5", Syntax: "key min:float max:float [WITHSCORES]" + limit, Summary: "Is ZRANGE with BYSCORE."},
		{Name: "zrangestore", Arity: -5, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyOW|KeyUpdate), keyAt(2, KeyRO|KeyAccess)}, Run: runZRangeStore,
			Since: "6.2.0", Syntax: "destination source min max [BYSCORE|BYLEX] [REV]" + limit,
			Summary: "Puts the result of ZRANGE under a key."},
		{Name: "zremrangebylex", Arity: 4, Flags: Write, Keys: removes, Run: byMember.runRemove,
			Since: "2.8.9", Syntax: "key min max", Summary: "Removes the members between two strings."},
		{Name: "zremrangebyrank", Arity: 4, Flags: Write, Keys: removes, Run: byRank.runRemove,
			Since: "2.0.0", Syntax: "key start:int stop:int", Summary: "Removes the members between two positions."},
		{Name: "zremrangebyscore", Arity: 4, Flags: Write, Keys: removes, Run: byScore.runRemove,
			Since: "1.2.0", Syntax: "key min:float max:float", Summary: "Removes the members between two scores."},
		{Name: "zrevrange", Arity: -4, Flags: ReadOnly, Keys: reads, Run: rangeQuery{direction: descending}.run,
			Since: "1.2.0", Syntax: "key start:int stop:int [WITHSCORES]", Summary: "Is ZRANGE with REV."},
		{Name: "zrevrangebylex", Arity: -4, Flags: ReadOnly, Keys: reads, Run: rangeQuery{by: byMember, direction: descending}.run,
			Since: "2.8.9", Syntax: "key max min" + limit, Summary: "Is ZRANGE with BYLEX and REV."},
		{Name: "zrevrangebyscore", Arity: -4, Flags: ReadOnly, Keys: reads, Run: rangeQuery{by: byScore, direction: descending}.run,
			Since: "2.2.0", Syntax: "key max:float min:float [WITHSCORES]" + limit, Summary: "Is ZRANGE with BYSCORE and REV."},
	})
}

// rangeKind is what the ends of a range are.
type rangeKind uint8

const (
	byRank rangeKind = iota
	byScore
	byMember
)

// rangeEnd is one end of a range, in the field that suits its kind.
type rangeEnd struct {
	rank            int64
	score           float64
	member          []byte
	exclusive       bool
	lowest, highest bool // beyond every member
}

// memberRange is a run of a sorted set's members.
type memberRange struct {
	by        rangeKind
	low, high rangeEnd
}

func (c *Context) parseMemberRange(by rangeKind, low, high []byte) (r memberRange, ok bool) {
	r.by = by
	switch by {
	case byScore:
		ok = r.low.parseScore(low) && r.high.parseScore(high) || c.fail("ERR min or max is not a float")
	case byMember:
		ok = r.low.parseMember(low) && r.high.parseMember(high) || c.fail("ERR min or max not valid string range item")
	default:
		r.low.rank, r.high.rank, ok = c.parseIntPair(low, high)
	}
	return r, ok
}

// parseScore is more lenient than parseFloat, as in Redis: nothing at all is 0, and
// a number may follow spaces, overflow or underflow.
func (end *rangeEnd) parseScore(arg []byte) (ok bool) {
	if arg, end.exclusive = bytes.CutPrefix(arg, []byte("(")); len(arg) == 0 {
		return true
	}
	arg = bytes.TrimLeft(arg, spaces)
	if end.score, ok = resp.ParseFloat(arg); ok {
		return true
	}
	score, err := strconv.ParseFloat(string(arg), 64)
	end.score = score
	return errors.Is(err, strconv.ErrRange) || err == nil && score == 0
}

// spaces is what C's number parsers skip.
const spaces = " \t\n\v\f\r"

func (end *rangeEnd) parseMember(arg []byte) (ok bool) {
	if len(arg) == 0 {
		return false
	}
	*end = rangeEnd{member: arg[1:], exclusive: arg[0] == '(', lowest: is(arg, "-"), highest: is(arg, "+")}
	return arg[0] == '[' || end.exclusive || end.lowest || end.highest
}

// ranks returns the range as ranks [from, to) of z.
func (r *memberRange) ranks(z *store.SortedSet) (from, to int) {
	if r.by == byRank {
		return clampRange(r.low.rank, r.high.rank, z.Len())
	}
	from = r.countBelow(z, &r.low, r.low.exclusive)
	return from, max(from, r.countBelow(z, &r.high, !r.high.exclusive))
}

func (r *memberRange) countBelow(z *store.SortedSet, end *rangeEnd, orEqual bool) int {
	switch {
	case r.by == byScore:
		return z.CountBelowScore(end.score, orEqual)
	case end.lowest:
		return 0
	case end.highest:
		return z.Len()
	}
	return z.CountBelowMember(end.member, orEqual)
}

func (by rangeKind) runCount(c *Context, args [][]byte) {
	r, ok := c.parseMemberRange(by, args[2], args[3])
	if !ok {
		return
	}
	if z, ok := c.readSortedSet(args[1]); ok {
		from, to := r.ranks(&z)
		c.replyLen(to - from)
	}
}

func (by rangeKind) runRemove(c *Context, args [][]byte) {
	r, ok := c.parseMemberRange(by, args[2], args[3])
	if !ok {
		return
	}
	z, ok := c.writeSortedSet(args[1])
	if !ok {
		return
	}
	from, to := r.ranks(&z)
	if c.replyLen(to - from); from == to {
		return
	}
	z.RemoveRange(from, to)
	c.changed(&z.Entry, EventSortedSet, c.request.Spec.Name)
	if by.isReplicatedByRank(args[2], args[3]) {
		c.effect("ZREMRANGEBYRANK").arg(args[1]).int(int64(from)).int(int64(to - 1))
	}
}

// isReplicatedByRank reports whether a replica might make something else of a range. Among unequal scores
// it could find other members, and Valkey refuses a score in hexadecimal or after a space.
func (by rangeKind) isReplicatedByRank(low, high []byte) bool {
	const odd = "xX" + spaces
	return by == byMember || by == byScore && (bytes.ContainsAny(low, odd) || bytes.ContainsAny(high, odd))
}

// rangeQuery is ZRANGE or one of its relatives.
type rangeQuery struct {
	general    bool // the options may choose the kind and the direction
	stores     bool
	by         rangeKind
	direction  direction
	withScores bool
	offset     int64
	limit      int64 // negative for none
}

func (q *rangeQuery) parseOptions(c *Context, options [][]byte) (ok bool) {
	q.limit = -1
	for ; len(options) > 0; options = options[1:] {
		switch option := options[0]; {
		case is(option, "withscores") && !q.stores:
			q.withScores = true
		case is(option, "limit") && len(options) > 2:
			if q.offset, q.limit, ok = c.parseIntPair(options[1], options[2]); !ok {
				return false
			}
			options = options[2:]
		case is(option, "rev") && q.general && q.direction == ascending:
			q.direction = descending
		case is(option, "byscore") && q.general && q.by == byRank:
			q.by = byScore
		case is(option, "bylex") && q.general && q.by == byRank:
			q.by = byMember
		default:
			return c.fail(errSyntax)
		}
	}
	switch {
	case q.by == byRank && q.limit != -1:
		return c.fail("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byMember && q.withScores:
		return c.fail("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return true
}

// resolve parses "key start stop option..." and returns the set and the chosen ranks.
func (q *rangeQuery) resolve(c *Context, args [][]byte) (z store.SortedSet, from, to int, ok bool) {
	if !q.parseOptions(c, args[3:]) {
		return z, 0, 0, false
	}
	low, high := args[1], args[2]
	if q.direction == descending && q.by != byRank {
		low, high = high, low
	}
	r, ok := c.parseMemberRange(q.by, low, high)
	if ok {
		z, ok = c.readSortedSet(args[0])
	}
	if !ok {
		return z, 0, 0, false
	}
	from, to = r.ranks(&z)
	if q.by != byRank {
		from, to = q.applyLimit(from, to)
	} else if q.direction == descending {
		from, to = z.Len()-to, z.Len()-from
	}
	return z, from, to, true
}

func (q *rangeQuery) applyLimit(from, to int) (int, int) {
	count := int64(to-from) - q.offset
	if q.offset < 0 || count <= 0 {
		return 0, 0
	}
	if q.limit >= 0 {
		count = min(count, q.limit)
	}
	if q.direction == descending {
		return to - int(q.offset+count), to - int(q.offset)
	}
	return from + int(q.offset), from + int(q.offset+count)
}

func (q rangeQuery) run(c *Context, args [][]byte) {
	if z, from, to, ok := q.resolve(c, args[1:]); ok {
		layout := c.scoreLayout(q.withScores)
		c.startMembers(layout, to-from)
		c.replyRange(&z, from, to, q.direction, layout)
	}
}

func (c *Context) replyRange(z *store.SortedSet, from, to int, d direction, layout scoreLayout) {
	z.Walk(from, to, d == descending, layout != noScores, func(member listpack.Value, score float64) bool {
		c.replyMember(layout, member, score)
		return true
	})
}

func runZRangeStore(c *Context, args [][]byte) {
	q := rangeQuery{general: true, stores: true}
	source, from, to, ok := q.resolve(c, args[2:])
	if !ok {
		return
	}
	result := store.SortedSet{Entry: c.Keyspace.Draft()}
	var buffer listpack.IntBuffer
	for member, score := range source.Range(from, to, false) {
		result.Add(member.Text(&buffer), score)
	}
	c.storeResult(args[1], &result.Entry, EventSortedSet, "zrangestore")
	c.replyLen(to - from)
	switch {
	case !c.dirty || !q.by.isReplicatedByRank(args[3], args[4]):
	case from == to:
		c.effect("DEL").arg(args[1])
	default:
		c.effect("ZRANGESTORE").args(args[1:3]).int(int64(from)).int(int64(to - 1))
	}
}
