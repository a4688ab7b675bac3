package server

import (
	"hash/maphash"

	"flotilla/command"
	"flotilla/gateway"
	"flotilla/store"
)

// mayLease reports whether a request can be answered without its leader, which has to remember a tracked read.
func (c *conn) mayLease(r *command.Request) bool {
	return r.IsRepeatable() && !c.tracking.coversReads() && !c.state.noTouch
}

// readsLeased answers a request that would be forwarded, if this node holds a lease on its reply.
func (c *conn) readsLeased(r *command.Request) bool {
	leases := &c.server.links.Leases
	if leases.HeldBytes() == 0 || !c.mayLease(r) || c.mayOvertake(r) {
		return false
	}
	request := r.Raw
	if request == nil {
		request = gateway.AppendRequest(nil, r.Args...)
	}
	reply := leases.Read(c.session.DB, r.Key.Name, c.reply.Proto, c.user.Name(), request, r.Spec.UsesKeys())
	if reply == "" {
		return false
	}
	c.reply.Buf = append(c.reply.Buf, reply...)
	c.forwarding.leasedReads++
	return true
}

// mayOvertake reports whether a command that must come before a request has yet to settle.
func (c *conn) mayOvertake(r *command.Request) bool {
	if used := c.forwarding.used; used != nil {
		return used.onErrand.Has(r.Key.Slot) || used.inPlace.Has(r.Key.Slot)
	}
	return len(c.forwarding.errands) > 0 || len(c.pending) > 0
}

// offerLease lets a guest's node repeat the reply that a request has just got, if its key is hot.
func (c *conn) offerLease(r *command.Request) {
	v, db, reply := c.visit, c.session.DB, c.reply.Buf[c.replyStart:]
	if c.run == nil || r.Keys != 1 || !c.run.IsHot(db, r.Key) || !c.mayLease(r) || v.guests.isOwn {
		return
	}
	if v.isOver || gateway.IsError(reply) || len(r.Raw)+len(reply) > gateway.MaxLeasedBytes {
		return
	}
	fingerprint := maphash.Bytes(fingerprintSeed, r.Raw) + 3*maphash.Bytes(fingerprintSeed, v.frame.User) + uint64(c.reply.Proto)
	if length := c.run.Lease(v.guests, db, r.Key, fingerprint); length > 0 {
		v.guests.link.Notify(gateway.Note{Kind: gateway.Grant, Lease: &gateway.Lease{
			DB: db, Key: string(r.Key.Name), Reply: string(reply), SentAt: v.frame.SentAt, Length: length,
			Question: gateway.Question{Proto: c.reply.Proto, User: c.user.Name(), Request: string(r.Raw)},
		}})
	}
}

var fingerprintSeed = maphash.MakeSeed()

// Recall makes guests a shard.Borrower.
func (gs *guests) Recall(db int, key string, returned func()) {
	gs.mu.Lock()
	gs.lastRecall++
	serial := gs.lastRecall
	gs.recalls[serial] = returned
	gs.mu.Unlock()
	gs.link.Notify(gateway.Note{Kind: gateway.Recall, Lease: &gateway.Lease{DB: db, Key: key, Serial: serial}})
}

// hearOfLease leaves the work to other goroutines, since a shard's lock may be held for long.
func (gs *guests) hearOfLease(kind gateway.NoteKind, lease *gateway.Lease) {
	if kind == gateway.Return {
		gs.mu.Lock()
		defer gs.mu.Unlock()
		if returned := gs.recalls[lease.Serial]; returned != nil {
			delete(gs.recalls, lease.Serial)
			go returned()
		}
		return
	}
	key, node := store.MakeKey([]byte(lease.Key)), gs.server.node
	if route := node.Routes().For(key.Slot); route != nil && route.Local != nil && lease.DB < node.Databases() {
		go route.Local.CountLeasedReads(lease.DB, key, lease.Reads, lease.Uses)
	}
}
