package command

import (
	"math"

	"flotilla/store"
)

func init() {
	updates := Keys{keyAt(1, KeyRW|KeyUpdate)}
	register(GroupStream, []*Spec{
		{Name: "xack", Arity: -4, Flags: Write | Fast, Keys: updates, Run: runXAck,
			Since: "5.0.0", Syntax: "key group id...", Summary: "Marks entries as done, so that they are no longer pending."},
		{Name: "xautoclaim", Arity: -6, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyDelete)}, Run: runXAutoClaim, Tips: tipRandom,
			Since: "6.2.0", Syntax: "key group consumer min-idle-time:int start [COUNT count:int] [JUSTID]",
			Summary: "Finds pending entries that have been idle, and gives them to a consumer."},
		{Name: "xclaim", Arity: -6, Flags: Write | Fast, Keys: updates, Run: runXClaim, Tips: tipRandom,
			Since: "5.0.0", Syntax: "key group consumer min-idle-time:int id... [IDLE ms:int] [TIME unix-time-milliseconds:time] " +
				"[RETRYCOUNT count:int] [FORCE] [JUSTID] [LASTID lastid]",
			Summary: "Gives certain pending entries to a consumer, if they have been idle."},
		{Name: "xpending", Arity: -3, Flags: ReadOnly, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runXPending, Tips: tipRandom,
			Since: "5.0.0", Syntax: "key group [[IDLE min-idle-time:int] start end count:int [consumer]]",
			Summary: "Sums up or lists the entries that were delivered and not acknowledged."},
	})
}

func runXAck(c *Context, args [][]byte) {
	e, ok := c.read(args[1], store.TypeStream)
	if !ok {
		return
	}
	g, found := openGroup(e, args[2])
	if !found {
		c.Reply.Int(0)
		return
	}
	ids, ok := c.parseStreamIDs(make([]store.StreamID, 0, 128), args[3:])
	if !ok {
		return
	}
	acknowledged := 0
	for _, id := range ids {
		if g.Acknowledge(id) {
			acknowledged++
		}
	}
	if c.replyLen(acknowledged); acknowledged > 0 {
		c.touch(&e)
	}
}

// pendingQuery is the arguments of XPENDING's long form.
type pendingQuery struct {
	minIdleMs, limit int64
	low, high        store.StreamID
	consumer         [][]byte // empty for all
}

func (c *Context) parsePendingQuery(args [][]byte) (q pendingQuery, ok bool) {
	if len(args) < 3 || len(args) > 6 {
		return q, c.fail(errSyntax)
	}
	if is(args[0], "idle") {
		if q.minIdleMs, ok = c.parseInt(args[1]); !ok {
			return q, false
		}
		if args = args[2:]; len(args) < 3 {
			return q, c.fail(errSyntax)
		}
	}
	if q.limit, ok = c.parseInt(args[2]); ok {
		q.low, q.high, ok = c.parseStreamRange(args[0], args[1])
	}
	q.consumer = args[3:]
	return q, ok
}

// isIdle reports whether a delivery is at least that old. With 0, so is one that
// another clock has put in the future.
func isIdle(delivery store.Delivery, nowUnixMs, minIdleMs int64) bool {
	return minIdleMs == 0 || nowUnixMs-delivery.AtUnixMs >= minIdleMs
}

func runXPending(c *Context, args [][]byte) {
	var q pendingQuery
	var ok bool
	summary := len(args) == 3
	if !summary {
		if q, ok = c.parsePendingQuery(args[3:]); !ok {
			return
		}
	}
	e, ok := c.read(args[1], store.TypeStream)
	if !ok {
		return
	}
	switch group, found := e.Stream().Group(args[2]); {
	case !found:
		c.fail(noKeyOrGroup(args[1], args[2]))
	case summary:
		c.replyPendingSummary(group)
	default:
		c.replyPending(group, q)
	}
}

func (c *Context) replyPendingSummary(group store.StreamGroup) {
	c.Reply.Array(4)
	if c.replyLen(group.PendingCount()); group.PendingCount() == 0 {
		c.Reply.Null()
		c.Reply.Null()
		c.Reply.NullArray()
		return
	}
	first, last := group.PendingBounds()
	c.replyStreamID(first)
	c.replyStreamID(last)
	start, owners := c.Reply.Defer(), 0
	for consumer := range group.Consumers() {
		if owned := group.OwnedCount(consumer.ID); owned > 0 {
			c.Reply.Array(2)
			c.Reply.Bulk(consumer.Name)
			c.Reply.BulkInt(int64(owned))
			owners++
		}
	}
	c.Reply.EndArray(start, owners)
}

func (c *Context) replyPending(group store.StreamGroup, q pendingQuery) {
	start, count := c.Reply.Defer(), 0
	list := func(id store.StreamID, delivery store.Delivery) (more bool) {
		if int64(count) >= q.limit || q.high.Before(id) {
			return false
		}
		if isIdle(delivery, c.NowUnixMs, q.minIdleMs) {
			c.Reply.Array(4)
			c.replyStreamID(id)
			c.Reply.Bulk(group.ConsumerName(delivery.Consumer))
			c.Reply.Int(max(c.NowUnixMs-delivery.AtUnixMs, 0))
			c.Reply.Int(delivery.Count)
			count++
		}
		return true
	}
	if len(q.consumer) == 0 {
		group.Pending(q.low)(list)
	} else if consumer, found := group.Consumer(q.consumer[0]); found {
		group.Owned(consumer.ID, q.low)(list)
	}
	c.Reply.EndArray(start, count)
}

// claim is the terms on which XCLAIM or XAUTOCLAIM hands entries over.
type claim struct {
	nowUnixMs, minIdleMs int64
	atUnixMs             int64 // the delivery time to set
	count                int64 // the delivery count to set, unless negative
	force, justID        bool
	lastID               store.StreamID // where the group must at least be
}

// parseClaim starts a claim from its least idle time.
func (c *Context) parseClaim(arg []byte, refusal string) (k claim, ok bool) {
	minIdleMs, ok := c.parseIntIn(arg, math.MinInt64, math.MaxInt64, refusal)
	return claim{nowUnixMs: c.NowUnixMs, minIdleMs: max(minIdleMs, 0), atUnixMs: c.NowUnixMs, count: -1}, ok
}

func (k *claim) parseOptions(c *Context, options [][]byte) (ok bool) {
	value := func(refusal string) (n int64) {
		options = options[1:]
		n, ok = c.parseIntIn(options[0], math.MinInt64, math.MaxInt64, refusal)
		return n
	}
	for ok = true; ok && len(options) > 0; options = options[1:] {
		switch option, hasValue := options[0], len(options) > 1; {
		case is(option, "force"):
			k.force = true
		case is(option, "justid"):
			k.justID = true
		case is(option, "idle") && hasValue:
			k.atUnixMs = k.nowUnixMs - value("ERR Invalid IDLE option argument for XCLAIM")
		case is(option, "time") && hasValue:
			k.atUnixMs = value("ERR Invalid TIME option argument for XCLAIM")
		case is(option, "retrycount") && hasValue:
			k.count = value("ERR Invalid RETRYCOUNT option argument for XCLAIM")
		case is(option, "lastid") && hasValue:
			options = options[1:]
			k.lastID, ok = c.parseStreamID(options[0])
		default:
			return c.fail("ERR Unrecognized XCLAIM option '" + string(option) + "'")
		}
	}
	if c.isRepeating() {
		k.nowUnixMs = k.atUnixMs // the leader's time stands, whatever this copy's clock says
	} else if k.atUnixMs < 0 || k.atUnixMs > k.nowUnixMs {
		k.atUnixMs = k.nowUnixMs
	}
	return ok
}

// take gives a consumer an entry that has been delivered count times, and replies with it.
func (k *claim) take(c *Context, g *consumerGroup, consumer store.Consumer, entry store.StreamEntry, count int64) {
	if k.count >= 0 {
		count = k.count
	} else if !k.justID {
		count = oneMore(count)
	}
	g.deliver(c, consumer, k.atUnixMs, count, entry.ID)
	if k.justID {
		c.replyStreamID(entry.ID)
	} else {
		c.replyStreamEntry(entry)
	}
}

// readGroup looks up the group of XCLAIM or XAUTOCLAIM.
func (c *Context) readGroup(args [][]byte) (g consumerGroup, ok bool) {
	e, ok := c.read(args[1], store.TypeStream)
	if !ok {
		return g, false
	}
	g, ok = openGroup(e, args[2])
	return g, ok || c.fail(noKeyOrGroup(args[1], args[2]))
}

func runXClaim(c *Context, args [][]byte) {
	g, ok := c.readGroup(args)
	if !ok {
		return
	}
	k, ok := c.parseClaim(args[4], "ERR Invalid min-idle-time argument for XCLAIM")
	ids := make([]store.StreamID, 0, 128)
	for _, arg := range args[5:] {
		id, isID := decodeStreamID(arg, 0)
		if !isID {
			break
		}
		ids = append(ids, id)
	}
	if !ok || !k.parseOptions(c, args[5+len(ids):]) {
		return
	}
	if position := g.Position(); position.LastID.Before(k.lastID) {
		g.move(c, store.GroupPosition{LastID: k.lastID, EntriesRead: position.EntriesRead})
	}

	consumer := g.see(c, args[3], k.nowUnixMs)
	start, claimed := c.Reply.Defer(), 0
	for _, id := range ids {
		delivery, pending := g.Delivery(id)
		switch entry, found := g.stream.Entry(id); {
		case !found:
			g.forget(c, id)
		case pending && isIdle(delivery, k.nowUnixMs, k.minIdleMs):
			k.take(c, &g, consumer, entry, delivery.Count)
			claimed++
		case !pending && k.force:
			k.take(c, &g, consumer, entry, 1)
			claimed++
		}
	}
	if c.Reply.EndArray(start, claimed); claimed > 0 {
		g.SetActive(consumer, k.nowUnixMs)
	}
}

// parseAutoClaim parses "min-idle-time start option...".
func (c *Context) parseAutoClaim(args [][]byte) (k claim, from store.StreamID, limit int64, ok bool) {
	const defaultLimit, maxLimit = 100, math.MaxInt64 / 16
	if k, ok = c.parseClaim(args[0], "ERR Invalid min-idle-time argument for XAUTOCLAIM"); ok {
		from, ok = c.parseRangeStart(args[1])
	}
	limit = defaultLimit
	for options := args[2:]; ok && len(options) > 0; options = options[1:] {
		switch {
		case is(options[0], "justid"):
			k.justID = true
		case is(options[0], "count") && len(options) > 1:
			options = options[1:]
			limit, ok = c.parseIntIn(options[0], 1, maxLimit, "ERR COUNT must be > 0")
		default:
			ok = c.fail(errSyntax)
		}
	}
	return k, from, limit, ok
}

func runXAutoClaim(c *Context, args [][]byte) {
	k, from, limit, ok := c.parseAutoClaim(args[4:])
	if !ok {
		return
	}
	g, ok := c.readGroup(args)
	if !ok {
		return
	}
	const attemptsPerEntry = 10
	var next store.StreamID
	var idle, deleted []store.StreamID
	attempts := attemptsPerEntry * limit
	for id, delivery := range g.Pending(from) {
		if attempts--; attempts < 0 || int64(len(idle)+len(deleted)) == limit {
			next = id
			break
		}
		if _, found := g.stream.Entry(id); !found {
			deleted = append(deleted, id)
		} else if isIdle(delivery, k.nowUnixMs, k.minIdleMs) {
			idle = append(idle, id)
		}
	}

	consumer := g.see(c, args[3], k.nowUnixMs)
	c.Reply.Array(3)
	c.replyStreamID(next)
	c.Reply.Array(len(idle))
	for _, id := range idle {
		entry, _ := g.stream.Entry(id)
		delivery, _ := g.Delivery(id)
		k.take(c, &g, consumer, entry, delivery.Count)
	}
	if len(idle) > 0 {
		g.SetActive(consumer, k.nowUnixMs)
	}
	c.replyStreamIDs(deleted)
	for _, id := range deleted {
		g.forget(c, id)
	}
}
