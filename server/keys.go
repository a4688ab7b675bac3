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

// keyWalk is a KEYS in progress.
type keyWalk struct {
	pattern []byte
	listed  int
	tickets []*shard.Ticket // on which its slices depend
}

// listKeys is KEYS outside a transaction or script. It is a SCAN from start to end, and
// so lists every key that exists throughout and none that is absent throughout, but lists each once.
func (c *conn) listKeys(r *command.Request) {
	homes := []slots.Slot{c.homeSlot()}
	if c.settings.ClusterEnabled && c.face == directFace {
		homes = homesOf(c.ledShards())
	}
	c.settle()
	walk, start := keyWalk{pattern: r.Args[1]}, c.reply.Defer()
	for _, home := range homes {
		if !c.walkShard(home, &walk) {
			return
		}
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

func homesOf(routes []*cluster.Route) (homes []slots.Slot) {
	for _, route := range routes {
		homes = append(homes, route.Home)
	}
	return homes
}

// walkShard adds a shard's keys to the reply, or replaces that with an error.
func (c *conn) walkShard(home slots.Slot, walk *keyWalk) bool {
	slice := resp.Writer{Proto: 2}
	session := shard.Session{Client: c.session.Client, DB: c.session.DB, Reply: &slice}
	// A scan repeats a key only within a slot, so these are the names so far from the cursor's.
	seen := map[string]bool{}
	for cursor := uint64(0); ; runtime.Gosched() {
		if end := len(c.reply.Buf); !c.enterUnfrozen(home) {
			c.reply.Buf = slices.Delete(c.reply.Buf, c.replyStart, end)
			return false
		}
		var scan command.Request
		scan.Prepare([][]byte{[]byte("scan"), strconv.AppendUint(nil, cursor, 10), []byte("match"), walk.pattern, []byte("count"), []byte(keysPerSlice)}, nil)
		slice.Buf = slice.Buf[:0]
		c.run.Execute(&session, &scan)
		c.await(home, stakes{})
		if c.endRun(); len(c.pending) > 0 {
			walk.tickets, c.pending = append(walk.tickets, c.pending[0].ticket), c.pending[:0]
		}

		_, reply := redcon.ReadNextRESP(slice.Buf)
		length, next := redcon.ReadNextRESP(reply.Data)
		_, names := redcon.ReadNextRESP(reply.Data[length:])
		earlier, from := seen, store.CursorSlot(cursor)
		if cursor = uint64(next.Int()); store.CursorSlot(cursor) != from {
			seen = map[string]bool{}
		}
		names.ForEach(func(name redcon.RESP) bool {
			if slot := slots.Of(name.Data); slot != from || !earlier[string(name.Data)] {
				c.reply.Bulk(name.Data)
				if walk.listed++; slot == store.CursorSlot(cursor) {
					seen[string(name.Data)] = true
				}
			}
			return true
		})
		if c.stopClock(); cursor == 0 {
			return true
		}
	}
}

// enterUnfrozen is enter for a walk that must not pass over slots which a failed move would give back. A guest's own node sees to that.
func (c *conn) enterUnfrozen(home slots.Slot) bool {
	for pause := time.Duration(0); c.enter(home, c.accessFor(command.ReadOnly)); {
		if c.visit != nil || !c.run.HasFrozenSlots() {
			return true
		}
		if c.endRun(); !c.hold(nil, &pause) {
			c.turnAway(errMisplaced)
			break
		}
	}
	return false
}
