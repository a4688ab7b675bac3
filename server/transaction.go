package server

import (
	"slices"

	"flotilla/command"
	"flotilla/gateway"
	"flotilla/shard"
	"flotilla/slots"
)

var execCommand = command.Find("exec")

// transaction is a connection's MULTI and WATCH.
type transaction struct {
	isOpen      bool
	isDoomed    bool // a command was refused
	queue       []command.Request
	queuedBytes int64

	mayWrite  bool // for CLIENT PAUSE WRITE
	usesShard bool
	access    shard.Access
	hasSlot   bool
	slot      slots.Slot
	crossSlot bool

	watches     map[*shard.Shard]*watch
	watchedKeys int
	watchedVia  *gateway.Link // has the watches at its other end instead
	isSpoiled   bool          // by a change of that place
}

type watch struct {
	shard.Watch
	slot slots.Slot
}

func transactionHandlers() map[string]handler {
	return map[string]handler{
		"multi": (*conn).multi,
		"exec":  (*conn).exec,
		"watch": (*conn).watch,
		"discard": func(c *conn, _ *command.Request) {
			if !c.transaction.isOpen {
				c.reply.Error("ERR DISCARD without MULTI")
				return
			}
			c.discardTransaction()
			c.reply.OK()
		},
		"unwatch": func(c *conn, _ *command.Request) {
			if !c.inAtomic {
				c.discardTransaction()
			}
			c.reply.OK()
		},
	}
}

func runsInsideMulti(spec *command.Spec) bool {
	switch spec.Name {
	case "multi", "exec", "discard", "watch", "quit", "reset":
		return true
	}
	return false
}

func (c *conn) multi(*command.Request) {
	if c.transaction.isOpen {
		c.reply.Error("ERR MULTI calls can not be nested")
		return
	}
	c.transaction.isOpen = true
	c.reply.OK()
}

func usesShard(spec *command.Spec) bool {
	return spec.Run != nil && spec.Flags&command.NoKeyspace == 0 || spec.Flags&command.NoMandatoryKeys != 0 || spec == debugCommand
}

// note records what a queued command needs.
func (t *transaction) note(r *command.Request, access shard.Access) {
	if t.mayWrite = t.mayWrite || mayWrite(r, access); usesShard(r.Spec) {
		t.usesShard, t.access = true, max(t.access, access)
	}
	if r.Keys > 0 {
		t.crossSlot = t.crossSlot || t.hasSlot && t.slot != r.Key.Slot
		t.hasSlot, t.slot = true, r.Key.Slot
	}
}

func (c *conn) enqueue(r *command.Request) {
	t, usesShard, access := &c.transaction, usesShard(r.Spec), c.accessOf(r)
	// As in Redis, a command for another node is redirected at once. Not so under
	// WATCH: a client that followed the redirect would leave its watch behind.
	if usesShard && !c.watchesShardOf(r.Key.Slot) && r.Keys > 0 && !c.locate(r.Key.Slot, min(access, shard.Read)) {
		t.isDoomed = true
		return
	}
	if usesShard && c.isRefusedRoom(r) {
		t.isDoomed = true
		c.reply.Error(errOutOfMemory)
		return
	}
	t.note(r, access)
	t.crossSlot = t.crossSlot || c.spansShards() && coversKeyspace(r.Spec)

	const overheadBytes = 32 // for each argument
	sizeBytes := 0
	for _, arg := range r.Args {
		sizeBytes += len(arg)
	}
	if t.queuedBytes += int64(sizeBytes + (len(r.Args)+4)*overheadBytes); t.queuedBytes > c.settings.QueryBufferBytes {
		c.dropForInput()
		return
	}
	if !t.isDoomed {
		args, text := make([][]byte, len(r.Args)), make([]byte, 0, sizeBytes)
		for i, arg := range r.Args {
			text = append(text, arg...)
			args[i] = text[len(text)-len(arg) : len(text) : len(text)]
		}
		t.queue = append(t.queue, command.Request{})
		t.queue[len(t.queue)-1].Prepare(args, nil)
	}
	c.reply.Simple("QUEUED")
}

func (c *conn) watchesShardOf(slot slots.Slot) bool {
	for local, w := range c.transaction.watches {
		if route := c.server.node.Routes().For(slot); w.slot == slot || route != nil && route.Local == local { // the slot may have moved
			return true
		}
	}
	return false
}

func (c *conn) exec(r *command.Request) {
	t := &c.transaction
	if !t.isOpen {
		c.reply.Error("ERR EXEC without MULTI")
		return
	}
	defer c.discardTransaction()
	switch {
	case t.isDoomed:
		c.reply.Error("EXECABORT Transaction discarded because of previous errors.")
	case t.crossSlot && c.settings.ClusterEnabled:
		c.reply.Error(c.crossSlotError())
	case t.usesShard || len(t.watches) > 0 || t.watchedVia != nil || t.isSpoiled || c.visit != nil:
		c.execOnShard()
	default:
		c.settle() // it may publish
		c.inAtomic = true
		c.runQueue()
		c.inAtomic = false
	}
	if c.server.monitors.count.Load() > 0 {
		c.server.monitors.feed(c, r)
	}
}

func (c *conn) execOnShard() {
	t := &c.transaction
	slot, access := t.slot, t.access
	if !t.hasSlot {
		slot = c.homeSlot()
	}
	for _, w := range t.watches {
		if access = max(access, shard.Read); !t.hasSlot {
			slot = w.slot
		}
	}
	if c.forwards() && c.forwardsExec(slot, access) {
		return
	}
	isEntered := c.enter(slot, access)
	for local, w := range t.watches {
		// A watch ends with its leadership, and when its slot moves.
		if route := c.server.node.Routes().For(w.slot); !isEntered && !local.Serving() || route == nil || route.Local != local {
			c.reply.Buf = c.reply.Buf[:c.replyStart]
			c.reply.NullArray()
			return
		}
	}
	if !isEntered {
		return
	}
	w := t.watches[c.runShard]
	c.isFull = access == shard.Write && !c.run.MakeRoom()
	switch {
	case c.isFull && c.queueNeedsMemory():
		c.reply.Error("EXECABORT Transaction discarded because of: " + errOutOfMemory)
	case w == nil && len(t.watches) > 0 || len(t.watches) > 1:
		c.reply.Error("CROSSSLOT The watched keys are not all in the transaction's shard")
	case w != nil && !c.run.Intact(&w.Watch):
		c.reply.NullArray()
		c.await(slot, stakes{watched: true})
	default:
		c.unwatch()
		db := c.session.DB
		c.atomically(slot, w != nil, c.runQueue)
		if c.forwards() && len(c.server.node.Routes().Members) > 1 && !slices.ContainsFunc(t.queue, runsOnOwnNode) {
			p := &c.pending[len(c.pending)-1]
			p.requests, p.isTransaction, p.db = t.encodeQueue(), true, db
		}
	}
}

// atomically runs a transaction or a script in the open run, as one reply.
func (c *conn) atomically(slot slots.Slot, watched bool, body func()) {
	if c.inAtomic {
		body()
		return
	}
	start := c.replyStart
	c.inAtomic, c.stakes = true, stakes{watched: watched}
	wrote := c.run.Atomically(body)
	c.inAtomic, c.replyStart = false, start
	c.stakes.wrote = c.stakes.wrote || wrote
	c.await(slot, c.stakes)
}

func (c *conn) runQueue() {
	queue := c.transaction.queue
	c.reply.Array(len(queue))
	for i := range queue {
		if c.permits(&queue[i]) {
			c.commands++
			c.call(&queue[i])
		}
	}
}

func (c *conn) watch(r *command.Request) {
	t := &c.transaction
	if t.isOpen {
		c.reply.Error("ERR WATCH inside MULTI is not allowed")
		return
	}
	if c.forwards() && c.forwardsWatch(r) || !c.enter(r.Key.Slot, shard.Read) {
		return
	}
	if t.watches == nil {
		t.watches = map[*shard.Shard]*watch{}
	}
	w := t.watches[c.runShard]
	if w == nil {
		w = &watch{slot: r.Key.Slot}
		t.watches[c.runShard] = w
	}
	for _, key := range r.Args[1:] {
		t.watchedKeys += bit(c.run.Watch(&w.Watch, c.session.DB, key))
	}
	c.reply.OK()
}

func (c *conn) unwatch() {
	for local, w := range c.transaction.watches {
		if c.run != nil && local == c.runShard {
			c.run.Unwatch(&w.Watch)
		} else {
			c.endRun() // never hold two shards' locks
			local.Unwatch(&w.Watch)
		}
	}
	c.unwatchElsewhere()
	clear(c.transaction.watches)
	c.transaction.watchedKeys = 0
}

func (c *conn) discardTransaction() {
	c.unwatch()
	t := &c.transaction
	clear(t.queue)
	if cap(t.queue) > maxBatch {
		t.queue = nil
	}
	*t = transaction{queue: t.queue[:0], watches: t.watches}
}
