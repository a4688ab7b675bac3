package server

import (
	"errors"
	"slices"
	"time"

	"flotilla/command"
	"flotilla/gateway"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

// A connection that forwards runs a command in place if this node serves its slot. Otherwise the command becomes
// an errand, which leaves a gap among the replies. The next settle sends all the errands at once, and fills the gaps.
// Between two settles a slot is used in only one of the two ways, which keeps the order of the commands on a key.

// maxErrands is where a long pipeline settles.
const maxErrands = 1024

// errand is a command that a link carries.
type errand struct {
	gateway.Entry
	writes, isWide bool // see gateway.Footprint
	// start and end are the place in conn.reply that its reply takes.
	start, end int
	isSilent   bool
	keep       *[]byte // if set, the reply goes here instead
	// split is set on each piece of a command for many slots, and isJoined on all but the first.
	split    *gateway.Split
	isJoined bool

	reply     []byte // nil until it is final
	isRefused bool   // the reply says that it has not run
	via       *gateway.Link
}

// forwarding is a connection's errands, and what it has left on other nodes.
type forwarding struct {
	errands     []errand
	used        *usedSlots // nil with one shard, where all slots count as one
	requests    int        // in the present read
	hasAdded    bool       // the last errands are the present command's
	leasedReads int64      // since the last flush
	courier     courier
	contacts    []contact
	lastVia     *gateway.Link // brought the last reply that ask returned
	// awaited is the link at whose other end the connection waits for a key. It is under outbox.mu.
	awaited *gateway.Link
}

// usedSlots are those that have been used in each way since the last settle.
type usedSlots struct{ inPlace, onErrand slots.Set }

// contact is a link whose other end remembers the connection.
type contact struct {
	link     *gateway.Link
	hasWrite bool
	copies   int // of the shard of the last write
}

// forwards reports whether the connection is never redirected.
func (c *conn) forwards() bool {
	return c.face == directFace && !c.settings.ClusterEnabled || c.face == gatewayFace && c.visit == nil
}

// spansShards reports whether the connection shows a sharded cluster as one server.
func (c *conn) spansShards() bool { return c.settings.ClusterEnabled && c.face == gatewayFace }

// isElsewhere reports whether a command for slot must be forwarded. If not, enter will not wait for a leader.
func (c *conn) isElsewhere(slot slots.Slot, access shard.Access) bool {
	if c.inAtomic || !c.forwards() || c.turnedAway != "" && access == shard.Write {
		return false
	}
	f := &c.forwarding
	if !c.settings.ClusterEnabled {
		return len(f.errands) > 0 || !c.isIn(slot, access) && !c.enterAtOnce(slot, access)
	}
	if f.used == nil {
		f.used = new(usedSlots)
	}
	if f.used.onErrand.Has(slot) || !c.isIn(slot, access) && !c.enterAtOnce(slot, access) {
		return true
	}
	f.used.inPlace.Put(slot)
	return false
}

// enterAtOnce reports whether this node serves slot. It opens a run unless the shard has a reason to refuse one.
func (c *conn) enterAtOnce(slot slots.Slot, access shard.Access) bool {
	route := c.server.node.Routes().For(slot)
	if route == nil || route.Local == nil || access != shard.StaleRead && !route.Local.Serving() {
		return false
	}
	c.endRun()
	if _, err := c.begin(route, slot, access); err != nil {
		return !errors.Is(err, shard.ErrNotServing)
	}
	if c.followsLostWrite() {
		c.settle()
		return c.enterAtOnce(slot, access)
	}
	c.resumeClock(c.run.Began())
	c.prefetch()
	return true
}

// followsLostWrite reports whether the run that has just begun would overtake a write that is yet to be run again.
func (c *conn) followsLostWrite() bool {
	return len(c.pending) > 0 && hasFailed(c.lastWrites[c.runShard])
}

// forward makes a command an errand for slot. Every command that neither blocks nor crosses slots leaves the node here.
func (c *conn) forward(r *command.Request, slot slots.Slot, access shard.Access) {
	c.addErrands(c.errandFor(r, slot, access))
}

func (c *conn) errandFor(r *command.Request, slot slots.Slot, access shard.Access) errand {
	e := errand{Entry: gateway.Entry{Slot: slot, DB: c.session.DB, Requests: r.Raw}, writes: access == shard.Write}
	if r.Raw == nil {
		e.Requests = gateway.AppendRequest(nil, r.Args...)
	}
	if c.tracking.coversReads() {
		e.Flags = gateway.Tracked
	}
	// With one shard, a script or SORT may use keys that it does not name.
	e.isWide = !c.settings.ClusterEnabled && (r.Keys == 0 || r.CrossSlot || r.Spec.Flags&command.MovableKeys != 0)
	return e
}

// addErrands adds the errands of one command.
func (c *conn) addErrands(errands ...errand) {
	f := &c.forwarding
	if f.used == nil && c.settings.ClusterEnabled {
		f.used = new(usedSlots)
	}
	for i := range errands {
		if len(c.pending) > 0 && (f.used == nil || f.used.inPlace.Has(errands[i].Slot)) {
			c.settle() // what ran in place may yet be lost, and would have to run again first
		}
	}
	for i := range errands {
		e := &errands[i]
		if e.start, e.end = len(c.reply.Buf), len(c.reply.Buf); f.used != nil {
			f.used.onErrand.Put(e.Slot)
		}
	}
	f.errands, f.hasAdded = append(f.errands, errands...), true
}

// ask sends errands, and returns their replies instead of giving them to the client.
func (c *conn) ask(errands ...errand) (replies [][]byte) {
	replies = make([][]byte, len(errands))
	for i := range errands {
		errands[i].keep = &replies[i]
	}
	c.addErrands(errands...)
	c.settle()
	return replies
}

// silenceErrands drops the reply of the present command, if errands bring that.
func (c *conn) silenceErrands() {
	for errands := c.forwarding.errands; c.forwarding.hasAdded && len(errands) > 0; errands = errands[:len(errands)-1] {
		e := &errands[len(errands)-1]
		if e.isSilent = true; !e.isJoined {
			return
		}
	}
}

// executeAcrossSlots runs a command whose keys are in several slots of a sharded cluster.
func (c *conn) executeAcrossSlots(r *command.Request) {
	c.endRun()
	whole := c.errandFor(r, 0, c.accessFor(r.Spec.Flags))
	errandsFor := func(pieces []gateway.Piece, split *gateway.Split) []errand {
		errands := make([]errand, len(pieces))
		for i, piece := range pieces {
			e := &errands[i]
			*e = whole
			e.Kind, e.Slot, e.Requests, e.split, e.isJoined = gateway.Pieces, piece.Slot, piece.Request, split, i > 0
		}
		return errands
	}
	if !gateway.CanSplit(r.Spec) {
		gateway.Gather(r, func(pieces []gateway.Piece) [][]byte { return c.ask(errandsFor(pieces, nil)...) }, &c.reply)
	} else if split, refusal := gateway.NewSplit(r); refusal != "" {
		c.reply.Error(refusal)
	} else {
		c.addErrands(errandsFor(split.Pieces, split)...)
	}
}

// mayCrossSlots reports whether a command may have keys, or shard channels, in several slots of a sharded cluster.
func (c *conn) mayCrossSlots(spec *command.Spec) bool {
	return c.face == gatewayFace && !c.transaction.isOpen && (gateway.CanSplit(spec) || gateway.CanGather(spec) || spec.Flags&command.PubSub != 0)
}

func (c *conn) crossSlotError() string {
	if c.face == gatewayFace {
		return errCrossSlot + ". Give them the same hash tag, as in {tag}key"
	}
	return errCrossSlot
}

// recall turns the commands that ran in place, from the first whose ticket has failed, into errands.
func (c *conn) recall(pending []pendingReply) {
	f := &c.forwarding
	c.awaitRound(false) // its parcels know the errands by their places
	var recalled []errand
	for _, p := range pending {
		err := c.waitFor(p.ticket)
		if err == nil && !p.wrote || p.start == p.end {
			continue
		}
		e := errand{Entry: gateway.Entry{Slot: p.slot}, writes: true, isWide: !c.settings.ClusterEnabled}
		verdict := &resp.Writer{Proto: c.reply.Proto}
		switch {
		case err == nil:
			e.reply = c.reply.Buf[p.start:p.end]
		case c.writeVerdict(verdict, p, err):
			e.reply = verdict.Buf
		case p.isTransaction:
			e.Kind, e.Requests = gateway.Transaction, p.requests
		case p.requests != nil:
			var r command.Request
			args, _, _ := gateway.CutRequest(p.requests, nil)
			r.Prepare(args, p.requests)
			e = c.errandFor(&r, p.slot, c.accessOf(&r))
		}
		if e.DB, e.start, e.end = p.db, p.start, p.end; c.tracking.on {
			e.Flags = gateway.Tracked
		}
		if recalled = append(recalled, e); errors.Is(err, shard.ErrUncertain) {
			c.holdUntil = time.Now() // it has waited for long enough
		}
	}
	f.errands = append(f.errands, recalled...)
	slices.SortStableFunc(f.errands, func(a, b errand) int { return a.start - b.start })
}

// keepRequests lets the command that has just run in place be run again, should that be lost.
func (c *conn) keepRequests(r *command.Request, db int) {
	if last := len(c.pending) - 1; last >= 0 && !c.inAtomic && r.Spec.Flags&command.Blocking == 0 {
		c.pending[last].requests, c.pending[last].db = r.Raw, db
	}
}

// wordRefusal returns the error for a command that has not run. Standalone clients send a whole pipeline again when its
// first reply invites a retry. So with one shard no write may follow such a reply, and with several no pipeline gets one.
func (c *conn) wordRefusal(refusal string, precedesWrite bool) string {
	switch {
	case refusal == "" || !c.forwards():
	case precedesWrite || c.settings.ClusterEnabled && (c.forwarding.requests > 1 || c.reader.Buffered() > 0):
		return errNotRun
	case !c.settings.ClusterEnabled:
		c.turnedAway = refusal
	}
	return refusal
}

// noteContact records that a link's other end may remember something of the connection.
func (c *conn) noteContact(link *gateway.Link) *contact {
	f := &c.forwarding
	if at := slices.IndexFunc(f.contacts, func(known contact) bool { return known.link == link }); at >= 0 {
		return &f.contacts[at]
	}
	if len(f.contacts) == cap(f.contacts) {
		f.contacts = dropLost(f.contacts)
	}
	f.contacts = append(f.contacts, contact{link: link})
	return &f.contacts[len(f.contacts)-1]
}

// dropLost keeps, of the links that have ended, only one with writes, which stands for them all in WAIT.
func dropLost(contacts []contact) []contact {
	hasKept := false
	return slices.DeleteFunc(contacts, func(known contact) bool {
		isKept := !known.link.IsLost() || known.hasWrite && !hasKept
		hasKept = hasKept || isKept && known.link.IsLost()
		return !isKept
	})
}

// notify tells a link's other end something about the connection.
func (c *conn) notify(link *gateway.Link, kind gateway.NoteKind) {
	link.Notify(gateway.Note{Kind: kind, Client: uint64(c.session.Client)})
}
