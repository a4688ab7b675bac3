package server

import (
	"slices"

	"flotilla/command"
	"flotilla/gateway"
	"flotilla/shard"
	"flotilla/slots"
)

// runsOnShard reports whether a queued command goes with its transaction to another node.
func runsOnShard(spec *command.Spec) bool {
	switch spec.Name {
	case "ping", "echo", "time", "select", "publish", "spublish", "wait", "waitaof", "unwatch":
		return true
	}
	return spec.Run != nil || spec.Group == command.GroupScripting
}

// runsOnOwnNode reports whether it concerns the connection or its node, and so runs here once that transaction has.
func runsOnOwnNode(r command.Request) bool {
	return !runsOnShard(r.Spec) || r.Spec.Name == "select" || r.Spec.Name == "script|load" || r.Spec.Name == "script|flush"
}

// encodeQueue returns the requests of a gateway.Transaction.
func (t *transaction) encodeQueue() []byte {
	requests := make([]byte, 0, t.queuedBytes+16)
	for i := range t.queue {
		if r := &t.queue[i]; runsOnShard(r.Spec) {
			requests = gateway.AppendRequest(requests, r.Args...)
		}
	}
	return gateway.AppendRequest(requests, []byte("exec"))
}

// forwardsExec answers EXEC, unless it is to run in place.
func (c *conn) forwardsExec(slot slots.Slot, access shard.Access) bool {
	t := &c.transaction
	if len(t.watches) > 0 && len(c.forwarding.errands) > 0 {
		c.settle() // they would keep it from running in place
	}
	switch {
	case t.isSpoiled:
		c.reply.NullArray()
	case t.watchedVia == nil && !c.isElsewhere(slot, access):
		return false
	case len(t.watches) > 0: // a watch ends with its leadership, and when its slot moves
		c.reply.NullArray()
	case access == shard.Write && c.turnedAway != "":
		c.reply.Error(c.turnedAway)
	default:
		c.forwardQueue(slot, access)
	}
	return true
}

func (c *conn) forwardQueue(slot slots.Slot, access shard.Access) {
	t := &c.transaction
	e := errand{
		Entry:  gateway.Entry{Kind: gateway.Transaction, Slot: slot, DB: c.session.DB, Requests: t.encodeQueue()},
		writes: access == shard.Write || t.mayWrite, isWide: !c.settings.ClusterEnabled,
	}
	if c.tracking.coversReads() {
		e.Flags |= gateway.Tracked
	}
	if t.watchedVia != nil {
		e.Flags |= gateway.Watched
	} else if !slices.ContainsFunc(t.queue, runsOnOwnNode) {
		c.addErrands(e)
		return
	}
	reply := c.ask(e)[0]
	if !gateway.IsArray(reply) {
		c.reply.Buf = append(c.reply.Buf, reply...)
		return
	}
	c.reply.Array(len(t.queue))
	c.inAtomic = true
	elements := gateway.Body(reply)
	for i := range t.queue {
		var element []byte
		if runsOnShard(t.queue[i].Spec) {
			element, elements = gateway.CutReply(elements)
		}
		if !runsOnOwnNode(t.queue[i]) {
			c.reply.Buf = append(c.reply.Buf, element...)
		} else if c.permits(&t.queue[i]) {
			c.call(&t.queue[i])
		}
	}
	c.inAtomic = false
}

// forwardsWatch answers WATCH, unless it is to run in place. All of a transaction's watches must be in one place.
func (c *conn) forwardsWatch(r *command.Request) bool {
	t := &c.transaction
	if c.spansShards() {
		if t.crossSlot = t.crossSlot || t.hasSlot && t.slot != r.Key.Slot; t.crossSlot {
			c.reply.Error(c.crossSlotError())
			return true
		}
		t.hasSlot, t.slot = true, r.Key.Slot
	}
	if len(c.forwarding.errands) > 0 && t.watchedVia == nil {
		c.settle()
	}
	if t.watchedVia == nil && !c.isElsewhere(r.Key.Slot, shard.Read) {
		return false
	}
	if len(t.watches) > 0 {
		t.isSpoiled = true
		c.reply.OK()
		return true
	}
	e := c.errandFor(r, r.Key.Slot, shard.Read)
	e.Flags |= gateway.Watched
	reply := c.ask(e)[0]
	if c.reply.Buf = append(c.reply.Buf, reply...); gateway.IsError(reply) {
		return true
	}
	if via := c.forwarding.lastVia; via != t.watchedVia {
		t.isSpoiled = t.isSpoiled || t.watchedVia != nil
		c.unwatchElsewhere()
		t.watchedVia = via
	}
	t.watchedKeys += len(r.Args) - 1
	return true
}

func (c *conn) unwatchElsewhere() {
	if t := &c.transaction; t.watchedVia != nil {
		c.notify(t.watchedVia, gateway.Unwatch)
		t.watchedVia = nil
	}
}
