package server

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/config"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

const (
	// holdFor is how long commands wait for a leader. It is above a failover, and below the clients' timeouts.
	holdFor = 1200 * time.Millisecond

	errUncertain = "UNCERTAIN The write may or may not have happened: its shard could not confirm it in time"
	errNoLeader  = "CLUSTERDOWN The cluster is down"
	errUnserved  = "CLUSTERDOWN Hash slot not served"
	errStalled   = "CLUSTERDOWN The shard cannot commit at present"
	errPartial   = "UNCERTAIN The transaction's writes to keys were lost in a failover, but its other commands took effect"
	errNotRun    = "ERR The command did not happen, because its shard could not commit; later ones in the pipeline may have"
	errEnded     = "ERR The script was ended because its node is shutting down, and none of its writes were kept"
	errNonLocal  = "ERR Script attempted to access a non local key in a cluster node"
)

// pendingReply is a reply that must not be sent before its ticket says so.
type pendingReply struct {
	start, end int
	ticket     *shard.Ticket
	slot       slots.Slot
	stakes
	// requests, unless nil, let the command be forwarded if it is lost.
	requests      []byte
	isTransaction bool
	db            int
}

// stakes decide what a client is told if a reply's ticket fails.
type stakes struct {
	wrote   bool // it had effects, or has a message waiting for the commit
	watched bool // it is a transaction under WATCH
	// outlastsShard says that it changed something that no shard holds, such as a function library.
	outlastsShard bool
	// wasEnded says that a shutdown cut its script short. Run again, that might hold up the next leader for ever.
	wasEnded bool
}

func (c *conn) accessFor(flags command.Flags) shard.Access {
	switch {
	case flags&command.Write != 0 || flags&(command.MayReplicate|command.ReadOnly) == command.MayReplicate:
		return shard.Write
	case c.state.readOnly && c.face == directFace:
		return shard.StaleRead
	default:
		return shard.Read
	}
}

// execute runs a keyspace command on the shard of its keys.
func (c *conn) execute(r *command.Request) {
	var deadline time.Time
	for {
		access := c.accessFor(r.Spec.Flags)
		if c.isElsewhere(r.Key.Slot, access) {
			if mayBlock(r) {
				c.forwardBlocking(r, deadline)
			} else if !c.readsLeased(r) {
				c.forward(r, r.Key.Slot, access)
			}
			return
		}
		if !c.enter(r.Key.Slot, access) {
			return
		}
		if r.Spec.Flags&command.DenyOOM != 0 && !c.inAtomic && !c.run.MakeRoom() {
			c.session.Reply.Error(errOutOfMemory)
			return
		}
		c.session.Tracking, c.session.NoTouch = c.tracking.covers(r.Spec), c.state.noTouch
		wrote, wait := c.run.Execute(&c.session, r)
		if wait != nil && c.visit != nil {
			c.answerBlocked(wait)
		} else if wait != nil {
			if deadline.IsZero() && wait.Timeout > 0 {
				deadline = time.Now().Add(wait.Timeout)
			}
			// A timeout is a read like any other: it counts only if this run's ticket does.
			if deadline.IsZero() || time.Now().Before(deadline) {
				if r = c.block(r.Key.Slot, wait, deadline); r == nil {
					return
				}
				continue
			}
			c.reply.NullArray()
		}
		if !c.inAtomic {
			c.await(r.Key.Slot, stakes{wrote: wrote && r.Spec.Flags&command.ReadOnly == 0})
			c.keepRequests(r, c.session.DB)
		}
		return
	}
}

// await makes the present command's reply wait for the open run's ticket.
func (c *conn) await(slot slots.Slot, at stakes) {
	// Set in place: copying a struct that was just built would wait for the command's stores to miss the cache.
	c.pending = append(c.pending, pendingReply{})
	p := &c.pending[len(c.pending)-1]
	p.start, p.end, p.slot, p.stakes = c.replyStart, len(c.reply.Buf), slot, at
}

// enter has a run open on the shard of slot, or else replies with the reason.
func (c *conn) enter(slot slots.Slot, access shard.Access) bool {
	isOpen := c.run != nil && c.run.Owns(slot)
	if isOpen && c.runAccess >= access && c.turnedAway == "" {
		return true
	}
	var refusal string
	switch {
	case c.inAtomic && !isOpen:
		refusal = errNonLocal
	case c.inAtomic && access == shard.Write && !c.run.Leads(): // a function was replaced after it had been queued
		refusal = "ERR Write commands are not allowed in a transaction that began as a read of a follower"
	case c.inAtomic || isOpen && c.runAccess >= access && access != shard.Write:
		return true
	case c.turnedAway != "" && access == shard.Write:
		refusal = c.turnedAway
	default:
		c.endRun()
		if c.visit != nil {
			refusal = c.enterForGuest(slot, access)
			break
		}
		refusal = c.wordRefusal(c.findLeader(slot, func(route *cluster.Route) (<-chan struct{}, error) { return c.begin(route, slot, access) }), false)
	}
	if refusal != "" {
		c.turnAway(refusal)
		return false
	}
	c.resumeClock(c.run.Began())
	c.prefetch()
	return true
}

// isIn reports whether the open run, if any, will do for a command.
func (c *conn) isIn(slot slots.Slot, access shard.Access) bool {
	return c.run != nil && c.runAccess >= access && c.run.Owns(slot)
}

func (c *conn) begin(route *cluster.Route, slot slots.Slot, access shard.Access) (retry <-chan struct{}, err error) {
	c.run, retry, err = route.Local.BeginFor(slot, access)
	c.runShard, c.runShardID, c.runSlot, c.runAccess, c.runStart = route.Local, route.ID, slot, access, len(c.pending)
	return retry, err
}

// findLeader returns "" once try has succeeded on this node's copy, and otherwise
// a redirect or an error. It holds the command while there is no leader to name.
func (c *conn) findLeader(slot slots.Slot, try func(*cluster.Route) (retry <-chan struct{}, err error)) (refusal string) {
	for {
		routes := c.server.node.Routes()
		route := routes.For(slot)
		if route == nil && routes.Layout != nil {
			return errUnserved
		}
		var retry <-chan struct{}
		if route != nil && route.Local != nil {
			var err error
			if retry, err = try(route); !errors.Is(err, shard.ErrNotServing) {
				return refusalFor(err)
			}
		}
		isElsewhere := route != nil && route.Led && route.Leader != routes.Self
		if isElsewhere && route.LeaderAnswers() {
			return c.redirect(slot, route.Leader)
		}
		if c.holdUntil.IsZero() {
			c.holdUntil = time.Now().Add(holdFor)
		}
		wait := time.Until(c.holdUntil)
		if wait <= 0 {
			return errNoLeader
		}
		if isElsewhere || retry == nil { // nothing announces that a leader has been heard again, or serves again
			wait = min(wait, 25*time.Millisecond)
		}
		c.socket.StepAside()
		select {
		case <-retry:
		case <-routes.Changed:
		case <-c.server.closing:
			return errNoLeader
		case <-time.After(wait):
		}
	}
}

func refusalFor(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, shard.ErrNoLink):
		return "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'."
	case errors.Is(err, shard.ErrLoading):
		return errLoading
	case errors.As(err, new(shard.DiskError)):
		return "MISCONF Errors writing to the log: " + err.Error()
	default:
		return errStalled
	}
}

func (c *conn) redirect(slot slots.Slot, leader *cluster.Member) string {
	if c.face == gatewayFace { // the leadership has moved on since isElsewhere
		return errStalled
	}
	if c.settings.ClusterEnabled {
		return fmt.Sprintf("MOVED %d %s:%d", slot, c.endpoint(leader), c.port(leader))
	}
	return fmt.Sprintf("READONLY You can't write against a read only replica. The leader is %s:%d.", c.endpoint(leader), c.port(leader))
}

// prefetch tells the store of the keys that the coming requests will look up in this shard.
func (c *conn) prefetch() {
	if c.position < c.prefetched || c.position+1 >= len(c.batch) {
		return
	}
	for c.prefetched = c.position; c.prefetched < len(c.batch); c.prefetched++ {
		if next := &c.batch[c.prefetched]; next.Keys > 0 {
			if c.run.Owns(next.Key.Slot) {
				c.run.Expect(&next.Request)
			} else if !c.spansShards() { // there, the run stays open while commands are forwarded
				break
			}
		}
	}
	c.run.Prefetch(c.session.DB)
}

// endRun releases the shard's lock, if the connection has it.
func (c *conn) endRun() {
	if c.run == nil {
		return
	}
	ticket, written := c.run.End()
	c.stopClock()
	c.run = nil
	c.noteTickets(c.runShard, c.runStart, ticket, written)
	c.server.tracker.flushBroadcasts()
}

// noteTickets makes the pending replies from first on wait for ticket.
func (c *conn) noteTickets(local *shard.Shard, first int, ticket, written *shard.Ticket) {
	if ticket == nil {
		c.pending = c.pending[:first]
	}
	for i := first; i < len(c.pending); i++ {
		c.pending[i].ticket = ticket
	}
	if written == nil {
		return
	}
	if c.lastWrites == nil {
		c.lastWrites = map[*shard.Shard]*shard.Ticket{}
	}
	// With durability async, WAIT is how the client learns that an earlier write was lost.
	if ticket != nil || !hasFailed(c.lastWrites[local]) {
		c.lastWrites[local] = written
	}
}

// waitFor is Ticket.Wait, without holding up the other connections of a loop.
func (c *conn) waitFor(t *shard.Ticket) error {
	if t != nil {
		c.socket.Await(t.Done())
	}
	return t.Wait()
}

func hasFailed(t *shard.Ticket) bool { return t != nil && t.IsSettled() && t.Wait() != nil }

// settle waits until the replies so far may be sent, and replaces those that may not.
// A handler calls it before it writes its own reply.
func (c *conn) settle() {
	if c.inAtomic {
		return
	}
	c.endRun()
	f := &c.forwarding
	if len(f.errands) > 0 {
		c.stopClock()
		c.sendErrands()
	}
	var waited *shard.Ticket
	for i := range c.pending {
		if ticket := c.pending[i].ticket; ticket == waited {
			continue
		} else if waited = ticket; c.waitFor(ticket) == nil {
			continue
		}
		if c.forwards() {
			c.recall(c.pending[i:])
		} else {
			c.mend(c.pending[i:])
		}
		break
	}
	c.pending = c.pending[:0]
	hasErrands := len(f.errands) > 0
	if hasErrands {
		c.finishErrands()
	}
	if f.used != nil {
		*f.used = usedSlots{}
	}
	if (waited != nil || hasErrands) && c.meter.timing > 0 {
		c.resumeClock(time.Now())
	}
	c.replyStart = len(c.reply.Buf)
}

// mend replaces the replies whose tickets have failed.
func (c *conn) mend(pending []pendingReply) {
	mended, copied := resp.Writer{Proto: c.reply.Proto}, 0
	for _, p := range pending {
		err := c.waitFor(p.ticket)
		if err == nil || p.end == p.start {
			continue
		}
		mended.Buf, copied = append(mended.Buf, c.reply.Buf[copied:p.start]...), p.end
		start := len(mended.Buf)
		if !c.writeVerdict(&mended, p, err) {
			c.writeRefusal(&mended, c.refusalAfter(p.slot, err))
		}
		c.countError(mended.Buf[start:])
	}
	c.reply.Buf = append(mended.Buf, c.reply.Buf[copied:]...)
}

// writeVerdict words a failed ticket, unless its command certainly had no effect and may be sent again.
func (c *conn) writeVerdict(out *resp.Writer, p pendingReply, err error) (isFinal bool) {
	// The client is told now, so a later WAIT is not about this write.
	maps.DeleteFunc(c.lastWrites, func(_ *shard.Shard, t *shard.Ticket) bool {
		return t == p.ticket && c.settings.Durability != config.Async
	})
	switch {
	case p.wrote && !errors.Is(err, shard.ErrLost):
		c.server.stats.uncertainWrites.Add(1)
		out.Error(errUncertain)
	case p.outlastsShard:
		out.Error(errPartial)
	case p.wasEnded:
		out.Error(errEnded)
	case p.watched: // sent again as it is, it would run without its watch
		out.NullArray()
	default:
		return false
	}
	return true
}

// refusalAfter redirects a command whose ticket has failed, if there is a new leader to name.
func (c *conn) refusalAfter(slot slots.Slot, err error) string {
	if c.visit != nil || !errors.Is(err, shard.ErrLost) {
		return errStalled
	}
	return c.findLeader(slot, func(route *cluster.Route) (<-chan struct{}, error) {
		if route.Local.Serving() {
			return nil, shard.ErrStalled // a redirect must not name this node
		}
		return nil, shard.ErrNotServing
	})
}

// locate replies with a redirect unless this node would serve slot, or forward to it.
func (c *conn) locate(slot slots.Slot, access shard.Access) bool {
	if c.forwards() || c.visit != nil {
		return true
	}
	if c.run != nil {
		return c.enter(slot, access)
	}
	refusal := c.findLeader(slot, func(route *cluster.Route) (<-chan struct{}, error) {
		if route.Local.Serving() {
			return nil, nil
		}
		run, retry, err := route.Local.BeginFor(slot, access)
		if err == nil {
			run.End()
		}
		return retry, err
	})
	if refusal != "" {
		c.reply.Error(refusal)
	}
	return refusal == ""
}
