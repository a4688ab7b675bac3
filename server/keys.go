package server

import (
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/redcon"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
	"flotilla/store"
)

var keysCommand = command.Find("keys")

// keysPerSlice is how many keys KEYS looks at in one hold of a shard's lock.
const keysPerSlice = "2048"

// keyWalk is a KEYS in progress. Like SCAN, it goes in the order of the slots, wherever they are.
type keyWalk struct {
	pattern []byte
	cursor  uint64
	listed  int
	// A scan repeats a key only within a slot, so these are the names so far from the cursor's.
	seen    map[string]bool
	slice   resp.Writer
	tickets []*shard.Ticket // on which its slices depend
}

// listKeys is KEYS outside a transaction or script. It is a SCAN from start to end, and
// so lists every key that exists throughout and none that is absent throughout, but lists each once.
func (c *conn) listKeys(r *command.Request) {
	c.settle()
	walk, start := keyWalk{pattern: r.Args[1], slice: resp.Writer{Proto: 2}}, c.reply.Defer()
	for ; store.CursorSlot(walk.cursor) < slots.Count; runtime.Gosched() {
		end := len(c.reply.Buf)
		span, ok := c.enterNextSpan(store.CursorSlot(walk.cursor))
		if !ok {
			c.reply.Buf = slices.Delete(c.reply.Buf, c.replyStart, end)
			return
		}
		if c.run == nil {
			break
		}
		c.listSlice(&walk, span)
		c.holdUntil = time.Time{} // a long walk may meet several moves
	}
	c.reply.EndArray(start, walk.listed)
	if slices.ContainsFunc(walk.tickets, func(t *shard.Ticket) bool { return c.waitFor(t) != nil }) {
		c.reply.Buf = c.reply.Buf[:c.replyStart]
		c.turnAway(c.wordRefusal(errStalled, false))
	}
	if c.resumeClock(time.Now()); c.reply.Overflowed() {
		c.reply.Retract(c.replyStart, false)
	}
}

// enterNextSpan opens a run on the shard that a walk comes to next, if there is one, and returns the
// slots before it comes to another. Unless ok, it has replied with the reason.
func (c *conn) enterNextSpan(from slots.Slot) (span slots.Range, ok bool) {
	access := c.accessFor(command.ReadOnly)
	if !c.settings.ClusterEnabled || c.visit != nil {
		return slots.Every, c.enter(c.homeSlot(), access)
	}
	for pause := time.Duration(0); ; {
		changed, routes := c.server.node.Routes().Changed, c.coveredShards()
		route, span := nextSpan(routes, from)
		if route == nil {
			return span, true
		}
		switch isIn, isOutdated := c.enterRoute(route, access); {
		case isIn:
			span.Last = slots.Every.Last
			if other, next := nextSpan(slices.DeleteFunc(routes, func(r *cluster.Route) bool { return r == route }), from); other != nil {
				span.Last = next.First - 1
			}
			return span, true
		case !isOutdated:
			return span, false
		case !c.hold(changed, &pause):
			c.turnAway(c.wordRefusal(errMisplaced, false))
			return span, false
		}
	}
}

// listSlice adds some keys of span to the reply, and ends the open run.
func (c *conn) listSlice(walk *keyWalk, span slots.Range) {
	var scan command.Request
	cursor := strconv.AppendUint(nil, max(walk.cursor, store.SlotCursor(span.First)), 10)
	scan.Prepare([][]byte{[]byte("scan"), cursor, []byte("match"), walk.pattern, []byte("count"), []byte(keysPerSlice)}, nil)
	walk.slice.Buf = walk.slice.Buf[:0]
	c.run.Execute(&shard.Session{Client: c.session.Client, DB: c.session.DB, Reply: &walk.slice}, &scan)
	c.await(c.runSlot, stakes{})
	if c.endRun(); len(c.pending) > 0 {
		walk.tickets, c.pending = append(walk.tickets, c.pending[0].ticket), c.pending[:0]
	}

	_, reply := redcon.ReadNextRESP(walk.slice.Buf)
	length, next := redcon.ReadNextRESP(reply.Data)
	_, names := redcon.ReadNextRESP(reply.Data[length:])
	earlier, from := walk.seen, store.CursorSlot(walk.cursor)
	if walk.cursor = uint64(next.Int()); walk.cursor == 0 || store.CursorSlot(walk.cursor) > span.Last {
		walk.cursor = store.SlotCursor(span.Last + 1)
	}
	reached := store.CursorSlot(walk.cursor)
	if reached != from || walk.seen == nil {
		walk.seen = map[string]bool{}
	}
	names.ForEach(func(name redcon.RESP) bool {
		if slot := slots.Of(name.Data); slot <= span.Last && (slot != from || !earlier[string(name.Data)]) {
			c.reply.Bulk(name.Data)
			if walk.listed++; slot == reached {
				walk.seen[string(name.Data)] = true
			}
		}
		return true
	})
	c.stopClock()
}
