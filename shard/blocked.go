package shard

import (
	"bytes"
	"container/list"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/store"
)

// Waiter is a blocked command. The Run that makes one of its keys ready executes
// it again, in order of arrival, before any other command can take the element.
type Waiter struct {
	session  Session
	request  command.Request
	wait     command.Wait
	places   map[keyID]*list.Element // nil once it waits no more
	client   BlockedClient           // nil for one from Queue
	wake     func()
	isCalled bool
	served   Served
}

// BlockedClient is the connection behind a Waiter. Its methods are called under the shard's lock.
type BlockedClient interface {
	// Claim comes just before the command executes again. It reports whether anybody still waits for that.
	Claim() bool
	// Release undoes Claim, for a command that stays blocked.
	Release()
	// Wake is called once, when the command is served or the leadership ends.
	Wake()
}

// Served is what became of a Waiter.
type Served struct {
	// Reply is nil if the command was not served. It may then be tried again, here or on the next leader.
	Reply           []byte
	Wrote           bool
	Ticket, Written *Ticket // as from Run.End
}

type blockedClients struct {
	queues map[keyID]*blockedQueue
	ready  []keyID
	served []*Waiter // by the present Run
}

type blockedQueue struct {
	waiters list.List
	isReady bool
	// wakeOnDelete says that some waiter has cared about the key going. Otherwise serving stops there.
	wakeOnDelete bool
}

// Block queues a command for which Execute returned wait.
func (r *Run) Block(session *Session, wait *command.Wait, client BlockedClient) *Waiter {
	w := &Waiter{session: *session, wait: *wait, client: client, wake: client.Wake}
	w.session.Reply = &resp.Writer{Proto: session.Reply.Proto, Bounded: true}
	retry := make([][]byte, len(wait.Retry))
	for i, arg := range wait.Retry {
		retry[i] = bytes.Clone(arg)
	}
	w.request.Prepare(retry, nil) // it was accepted once
	r.shard.blocked.add(w, session.DB, (*list.List).PushBack)
	return w
}

// Queue is Block for a command that the shard does not execute itself. When it is its turn, or the leadership
// ends, call is called under the lock. Those behind it for a list or a sorted set then wait until Withdraw.
func (r *Run) Queue(db int, wait *command.Wait, isFirst bool, call func()) *Waiter {
	w, push := &Waiter{wait: *wait, wake: call}, (*list.List).PushBack
	if isFirst {
		push = (*list.List).PushFront
	}
	r.shard.blocked.add(w, db, push)
	w.wait.Keys, w.wait.Retry = nil, nil // they are the caller's
	return w
}

// Withdraw ends the wait of a Waiter from Queue, if it has not ended, and gives the next their turn.
func (s *Shard) Withdraw(w *Waiter) {
	s.mu.Lock()
	for id := range w.places {
		if w.holdsUpOthers() {
			s.blocked.signal(id)
		}
	}
	s.blocked.remove(w)
	isAnyReady := len(s.blocked.ready) > 0
	s.mu.Unlock()
	if isAnyReady {
		if r, _, err := s.Begin(Write); err == nil { // otherwise the next Run serves them
			r.serveBlocked()
			r.End()
		}
	}
}

// holdsUpOthers is false for a stream, which may have something for all its waiters, or for none.
func (w *Waiter) holdsUpOthers() bool { return w.isCalled && w.wait.Type != store.TypeStream }

func (b *blockedClients) add(w *Waiter, db int, push func(*list.List, any) *list.Element) {
	if w.places = map[keyID]*list.Element{}; b.queues == nil {
		b.queues = map[keyID]*blockedQueue{}
	}
	for _, key := range w.wait.Keys {
		id := keyID{db, string(key)}
		queue := b.queues[id]
		if queue == nil {
			queue = &blockedQueue{}
			b.queues[id] = queue
		}
		if w.places[id] == nil {
			w.places[id], queue.wakeOnDelete = push(&queue.waiters, w), queue.wakeOnDelete || w.wait.WakeOnDelete
		}
	}
}

// Args returns the command that the Waiter would be served by.
func (w *Waiter) Args() [][]byte { return w.request.Args }

// Unblock ends the wait, if it has not ended, and returns the outcome.
func (s *Shard) Unblock(w *Waiter) Served {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocked.remove(w)
	return w.served
}

func (b *blockedClients) remove(w *Waiter) {
	for id, place := range w.places {
		queue := b.queues[id]
		if queue.waiters.Remove(place); queue.waiters.Len() == 0 {
			delete(b.queues, id)
		}
	}
	w.places = nil
}

func (b *blockedClients) signal(id keyID) {
	if queue := b.queues[id]; queue != nil && !queue.isReady {
		queue.isReady, b.ready = true, append(b.ready, id)
	}
}

func (b *blockedClients) signalAll(db int) {
	for id := range b.queues {
		if id.db == db {
			b.signal(id)
		}
	}
}

// serveBlocked goes on until no key is ready, since serving one client can feed another.
func (r *Run) serveBlocked() {
	b := &r.shard.blocked
	for i := 0; i < len(b.ready); i++ { //nolint:intrange // it grows meanwhile
		id := b.ready[i]
		queue := b.queues[id]
		if queue == nil {
			continue
		}
		queue.isReady = false
		for place := queue.waiters.Front(); place != nil; {
			w := place.Value.(*Waiter)
			place = place.Next()
			found := r.lookUp(id)
			if found == store.TypeNone && !queue.wakeOnDelete {
				break
			}
			if found != w.wait.Type && !w.wait.WakeOnDelete {
				continue
			}
			if w.client == nil && !w.isCalled {
				w.isCalled = true
				w.wake()
			}
			if w.holdsUpOthers() {
				break
			}
			if w.client == nil || !w.client.Claim() {
				continue
			}
			if wrote, stillBlocked := r.execute(&w.session, &w.request); stillBlocked == nil {
				w.served = Served{Reply: w.session.Reply.Buf, Wrote: wrote}
				b.remove(w)
				b.served = append(b.served, w)
			} else {
				w.client.Release()
			}
		}
	}
	b.ready = b.ready[:0]
}

func (b *blockedClients) wakeServed(ticket, written *Ticket) {
	for _, w := range b.served {
		w.served.Ticket, w.served.Written = ticket, written
		w.wake()
	}
	clear(b.served)
	b.served = b.served[:0]
}

// releaseBlockedIf sends the clients that wait for some keys to look for whoever serves those next.
func (s *Shard) releaseBlockedIf(matches func(keyID) bool) {
	for id, queue := range s.blocked.queues {
		for queue.waiters.Len() > 0 && matches(id) {
			w := queue.waiters.Front().Value.(*Waiter)
			s.blocked.remove(w)
			w.wake()
		}
	}
}
