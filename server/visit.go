package server

import (
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"flotilla/command"
	"flotilla/config"
	"flotilla/gateway"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

// visit is the frame that a connection without a socket executes for a guest. The guest's own node has made
// the checks on each command, and will wait for a leader if this node does not serve it.
type visit struct {
	guests  *guests
	frame   *gateway.Frame
	entry   *gateway.Entry
	isOver  bool // an entry has not run, so no later one may
	waiter  *guestWaiter
	earlier *guestWaiter
}

func (gs *guests) NewExecutor() func(*gateway.Frame) []byte {
	s := gs.server
	c := &conn{server: s, socket: newSocket(gs.conn), face: gatewayFace, created: time.Now(), visit: &visit{guests: gs}}
	c.reply.Bounded, c.session.Reply, c.meter.tally = true, &c.reply, s.commands.NewTally(rand.Uint64())
	return c.executeFrame
}

func (c *conn) executeFrame(f *gateway.Frame) (answer []byte) {
	v, s := c.visit, c.server
	v.frame, v.isOver = f, false
	c.settings, c.reply.Buf, c.reply.Proto, c.state.noTouch = s.settings.Load(), c.reply.Buf[:0], f.Proto, f.NoTouch
	c.session.Client, c.meter.tally.Tracking = v.guests.idOf(f.Client), c.settings.LatencyTracking
	if isSame := c.access.users == s.users.Load() && c.user.Name() == string(f.User); !isSame && !c.actAs(string(f.User)) {
		return nil // this node has yet to hear of the user
	}
	for _, source := range f.Scripts {
		s.scripts.cache.Add(source)
	}
	for entries := range slices.Chunk(f.Entries, maxBatch) {
		c.prepareEntries(entries)
		// A long answer is cut short, so that the replies wait on the client's own node.
		for c.position = 0; c.position < len(entries) && !v.isOver && len(c.reply.Buf) < flushBytes; c.position++ {
			c.executeEntry(&entries[c.position], &c.batch[c.position].Request)
		}
		if c.endRun(); c.position < len(entries) {
			break
		}
	}
	c.flush(true)
	if len(c.lastWrites) > 0 {
		v.guests.keepWrites(f.Client, c.lastWrites, c.settings.Durability == config.Async)
		clear(c.lastWrites)
	}
	return c.reply.Buf
}

// prepareEntries fills the batch with each entry's first request.
func (c *conn) prepareEntries(entries []gateway.Entry) {
	c.batch, c.prefetched = slices.Grow(c.batch[:0], len(entries))[:len(entries)], 0
	for i := range entries {
		r := &c.batch[i].Request
		args, raw, _ := gateway.CutRequest(entries[i].Requests, r.Args)
		if len(args) == 0 || r.Prepare(args, raw) != "" {
			r.Spec, r.Keys = nil, 0
		}
	}
}

func (c *conn) executeEntry(e *gateway.Entry, r *command.Request) {
	v := c.visit
	v.entry, c.replyStart, c.session.DB, c.tracking.on = e, len(c.reply.Buf), e.DB, e.Flags&gateway.Tracked != 0
	if e.Slots != nil {
		c.endRun() // so that they are checked
	}
	if e.Flags&gateway.Watched != 0 {
		v.guests.edit(v.frame.Client, func(g *guest) { c.transaction.watches, g.watches = g.watches, nil })
		defer v.guests.edit(v.frame.Client, func(g *guest) { g.watches, c.transaction.watches = c.transaction.watches, nil })
	}
	switch {
	case e.Kind == gateway.Copies:
		c.answerCopies(e)
	case r.Spec == nil || e.DB >= c.server.node.Databases():
		c.reply.Error("ERR The shard's leader does not know this command, or this database")
	case !v.frame.IsRetry && (e.Kind == gateway.Transaction || r.Spec.Flags&command.NoMandatoryKeys != 0) && c.lacksScripts(e.Requests):
		c.turnAway(errStalled)
	case e.Kind != gateway.Command:
		c.executeTogether(e, r)
	case (r.Keys > 0 || r.Spec.Flags&command.Write != 0) && !c.permits(r): // the guest's node may have missed a revocation
	case (usesShard(r.Spec) || r.Keys > 0) && !c.takesTurn(r):
	case e.Flags&gateway.MayBlock != 0:
		c.executeBlocking(r)
	default:
		c.commands++
		c.call(r)
		c.offerLease(r)
	}
}

// takesTurn waits out slow scripts and CLIENT PAUSE, or replies with a refusal.
func (c *conn) takesTurn(r *command.Request) bool {
	refusal := c.awaitTurn(r)
	if refusal != "" {
		c.reply.Error(refusal)
	}
	return refusal == ""
}

// namedScripts yields the SHA-1s by which some requests call scripts.
func namedScripts(requests []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var args [][]byte
		for len(requests) > 0 {
			args, _, requests = gateway.CutRequest(requests, args)
			if len(args) > 1 && (is(args[0], "evalsha") || is(args[0], "evalsha_ro")) && !yield(args[1]) {
				return
			}
		}
	}
}

// lacksScripts reports whether the guest's node should send the source of a script, if it has that.
func (c *conn) lacksScripts(requests []byte) bool {
	for sha := range namedScripts(requests) {
		if _, isKnown := c.server.scripts.cache.Source(sha); !isKnown {
			return true
		}
	}
	return false
}

// executeTogether runs a transaction, whose requests end with EXEC, or the pieces of a command.
func (c *conn) executeTogether(e *gateway.Entry, first *command.Request) {
	t := &c.transaction
	t.isOpen = true
	defer c.discardTransaction()
	var r command.Request
	for args, raw, rest := gateway.CutRequest(e.Requests, nil); len(args) > 0; args, raw, rest = gateway.CutRequest(rest, nil) {
		if refusal := r.Prepare(args, raw); refusal != "" {
			c.reply.Error(refusal)
			return
		}
		if r.Spec != execCommand {
			t.note(&r, c.accessOf(&r))
			t.queue = append(t.queue, r)
			r = command.Request{}
		}
	}
	switch {
	case e.Kind == gateway.Pieces:
		// Gather's reads are not the user's own commands.
		isDenied := gateway.CanSplit(first.Spec) && slices.ContainsFunc(t.queue, func(r command.Request) bool { return !c.permits(&r) })
		if !isDenied && c.takesTurn(first) {
			c.executePieces()
		}
	case r.Spec != execCommand || !c.takesTurn(&r):
	case e.Flags&gateway.Watched != 0 && len(t.watches) == 0: // they were on another node or link
		c.reply.NullArray()
	default:
		c.commands++
		c.call(&r)
	}
}

func (c *conn) executePieces() {
	t := &c.transaction
	if !c.enter(t.slot, t.access) {
		return
	}
	switch {
	case slices.ContainsFunc(t.queue, func(r command.Request) bool { return !c.run.Owns(r.Key.Slot) }):
		c.turnAway(errStalled)
	case c.queueNeedsMemory() && !c.run.MakeRoom():
		c.reply.Error(errOutOfMemory)
	default:
		c.atomically(t.slot, false, func() {
			c.reply.Array(len(t.queue))
			for i := range t.queue {
				c.call(&t.queue[i])
			}
		})
		c.commands++
	}
}

// executeBlocking runs a command that may have waited before, and may have to wait again.
func (c *conn) executeBlocking(r *command.Request) {
	v := c.visit
	v.guests.edit(v.frame.Client, func(g *guest) { v.earlier, g.waiter = g.waiter, nil })
	c.commands++
	c.call(r)
	c.endRun()
	v.earlier.withdraw()
	if v.waiter != nil && len(c.pending) > 0 && c.pending[len(c.pending)-1].ticket.Wait() != nil {
		v.waiter.withdraw() // the guest will not hear that it waits
	}
	v.guests.edit(v.frame.Client, func(g *guest) { g.waiter, v.waiter, v.earlier = v.waiter, nil, nil })
}

// answerBlocked replies to a guest's command that would block.
func (c *conn) answerBlocked(wait *command.Wait) {
	v := c.visit
	if v.entry.Flags&gateway.MayBlock == 0 {
		c.reply.NullArray()
		return
	}
	v.waiter = v.guests.queue(c, v.frame.Client, wait, v.earlier != nil)
	gateway.WriteBlocked(&c.reply, wait.Timeout, wait.Retry)
}

// enterForGuest is enter without a wait.
func (c *conn) enterForGuest(slot slots.Slot, access shard.Access) (refusal string) {
	v, route := c.visit, c.server.node.Routes().For(slot)
	if route == nil || route.Local == nil {
		return errStalled
	}
	if _, err := c.begin(route, slot, access); errors.As(err, new(shard.DiskError)) {
		return refusalFor(err)
	} else if err != nil {
		return errStalled
	}
	switch {
	// The guest's node may have given the frame up for lost, and gone on to later commands.
	case v.guests.link.IsLost() || uint64(route.Local.Group().Status().Term) > v.frame.Term || c.followsLostWrite():
		refusal = errStalled
	case v.entry.Slots != nil && !slices.Equal(v.entry.Slots, c.run.Owned()):
		refusal = errMisplaced
	default:
		return ""
	}
	c.endRun()
	return refusal
}

// turnAway replies that a shard does not run a command at present.
func (c *conn) turnAway(refusal string) { c.writeRefusal(c.session.Reply, refusal) }

func (c *conn) writeRefusal(out *resp.Writer, refusal string) {
	switch {
	case c.visit != nil && refusal == errMisplaced:
		out.Buf = append(out.Buf, gateway.Misplaced...)
	case c.visit != nil && refusal == errStalled:
		out.Buf, c.visit.isOver = append(out.Buf, gateway.NotRun...), true
	default:
		out.Error(refusal)
	}
}
