package shard

import (
	"runtime"
	"time"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/store"
)

// maxUncommittedBytes pauses writes when the open batch has grown this large.
const maxUncommittedBytes = 8 << 20

// Access is what a Run may do.
type Access uint8

// The kinds of access, from least to most.
const (
	// StaleRead may be served by a follower.
	StaleRead Access = iota
	Read
	Write
	// ownWrite is the shard's own, which goes on when a replica turns clients away.
	ownWrite
)

// Session is the connection on whose behalf a command executes.
type Session struct {
	Client ClientID
	DB     int
	Reply  *resp.Writer
	// Tracking has the keys that are read reported to the Witness.
	Tracking bool
	NoTouch  bool // CLIENT NO-TOUCH
}

// Run is the right to execute commands: it holds the shard's lock until End.
type Run struct {
	shard   *Shard
	context command.Context
	effects command.Effects
	ahead   command.Prefetcher

	began      time.Time
	session    *Session
	leading    bool
	isReadOnly bool // the shard follows a source
	atomic     bool // inside Atomically
	changed    bool // the present command has reported a changed key
	start      int  // where in effects the run began
	needsOpen  bool // a reply depends on the open batch,
	needsFlew  bool // or on the flying one
}

// Begin starts a Run. With ErrNotServing comes a channel that is closed when another try may succeed.
func (s *Shard) Begin(access Access) (_ *Run, retry <-chan struct{}, _ error) {
	for {
		s.mu.Lock()
		e := s.own
		var err error
		switch {
		case s.follows() && access != ownWrite && s.refusalAsReplica() != nil:
			err = s.refusalAsReplica()
		case e == nil || e.over || e.draining:
			if access == StaleRead && s.keys != nil && !s.isAhead() && s.group.HasRecovered() {
				return s.beginRun(false), nil, nil
			}
			retry, err = s.changed, ErrNotServing
		case access < Write:
			return s.beginRun(true), nil, nil
		case s.group.DiskError() != nil:
			err = DiskError{s.group.DiskError()}
		case e.open.settled:
			err = ErrStalled
		case len(s.run.effects.Buf) >= maxUncommittedBytes:
		case s.isOutrun():
			s.evictSlice()
			runtime.Gosched()
			continue
		default:
			return s.beginRun(true), nil, nil
		}
		if err != nil {
			s.mu.Unlock()
			return nil, retry, err
		}
		full := e.open
		s.mu.Unlock()
		_ = full.Wait() // whatever became of it, look again
	}
}

func (s *Shard) beginRun(leading bool) *Run {
	r := &s.run
	r.leading, r.start, r.needsOpen, r.needsFlew, r.session = leading, len(r.effects.Buf), false, false, &nobody
	r.context.Mode, r.isReadOnly = command.Stale, s.follows()
	if leading && !r.isReadOnly {
		r.context.Mode = command.Leading
	}
	r.began = s.options.Now()
	r.context.Settings = s.prepare(&r.context, r.began).Commands
	return r
}

var nobody Session

// Leads reports whether the Run is on the leader. If not, it must not execute a write.
func (r *Run) Leads() bool { return r.leading }

// Expect notes a request that the Run is about to execute.
func (r *Run) Expect(request *command.Request) { r.ahead.Add(request) }

// Prefetch prepares for the requests that have been noted.
func (r *Run) Prefetch(db int) { r.ahead.Run(r.shard.keys.DB(db)) }

// Execute runs one command, and reports whether it had effects. If it would
// block, it returns what it waits for instead of replying.
func (r *Run) Execute(session *Session, request *command.Request) (wrote bool, blocked *command.Wait) {
	wrote, blocked = r.execute(session, request)
	if !r.atomic && len(r.shard.blocked.ready) > 0 {
		r.serveBlocked()
	}
	return wrote, blocked
}

func (r *Run) execute(session *Session, request *command.Request) (wrote bool, blocked *command.Wait) {
	if r.isReadOnly && request.Spec.Flags&command.Write != 0 {
		session.Reply.Error(ReadOnlyError)
		return false, nil
	}
	c, before := &r.context, len(r.effects.Buf)
	r.session, r.changed, c.NoTouch = session, false, session.NoTouch
	c.DB, c.Reply, c.MayBlock, c.Blocked = session.DB, session.Reply, r.leading && !r.atomic, nil
	mode := c.Mode
	if r.shard.holdsExpiry(c.NowUnixMs) && request.Spec.Flags&command.Write == 0 && !c.Importing {
		c.Mode = command.Stale // an expired key looks absent, and stays
	}
	c.Execute(request)
	if c.Mode = mode; request.Keys == 0 {
		r.dependOnAll()
	}
	// Some writes, such as a consumer group's, are not changes for WATCH. Reads must wait for them all the same.
	if wrote = len(r.effects.Buf) > before; wrote && !r.changed {
		if e := r.shard.own; request.Keys == 1 {
			*e.stampOf(request.Key) = e.open.stamp
		} else {
			e.open.wide = true
		}
		for _, index := range request.KeyIndexes() {
			r.shard.recallWritten(session.Client, session.DB, request.Args[index])
		}
	}
	return wrote, c.Blocked
}

// Atomically runs a transaction or a script, and reports whether it had effects.
// Its commands do not block, and blocked clients see only its end result.
func (r *Run) Atomically(body func()) (wrote bool) {
	before, mark, wasAtomic := len(r.effects.Buf), r.effects.Begin(), r.atomic
	r.atomic = true
	body()
	r.atomic = wasAtomic
	r.effects.End(mark)
	wrote = len(r.effects.Buf) > before
	if !r.atomic {
		r.context.NowUnixMs = r.shard.options.Now().UnixMilli() // it stood still, perhaps for long
		r.serveBlocked()
	}
	return wrote
}

// Inspect shows the whole keyspace, for reading.
func (r *Run) Inspect() *store.Keyspace {
	r.dependOnAll()
	return r.shard.keys
}

// OnCommit calls publish, under the lock, once all that the Run has seen and done so far is committed.
func (r *Run) OnCommit(publish func()) {
	if !r.leading {
		publish()
		return
	}
	open := r.shard.own.open
	open.onCommit, r.needsOpen = append(open.onCommit, publish), true
}

// Abandon discards the Run's writes, with all others in the open batch, by ending the epoch.
func (r *Run) Abandon() {
	if r.leading {
		r.shard.endEpoch()
	}
}

func (r *Run) dependOnAll() {
	r.needsFlew = true
	r.needsOpen = r.needsOpen || len(r.effects.Buf) > 0
}

// End releases the lock. The replies must wait for ticket. With durability async
// they may not have to, and then only written says when the writes are safe.
func (r *Run) End() (ticket, written *Ticket) {
	s := r.shard
	defer s.mu.Unlock()
	r.context.Reply, r.session = nil, nil
	if !r.leading {
		return nil, nil
	}
	e := s.own
	if len(r.effects.Buf) > r.start {
		written = e.open
	}
	// The lease is checked after executing: a pause in between must not go unnoticed.
	// Without one, the commit of the open batch, empty or not, proves the leadership.
	// No reply goes ahead of the commit while another node may still show the old value of a key.
	switch async := s.options.Settings.Load().Async && s.leases.recalls == 0; {
	case e.over: // abandoned
		ticket = e.open
		s.releaseBlockedIf(anyKey)
	case written != nil && !async || !s.group.HoldsLease(e.term):
		ticket = e.open
	case async:
	case r.needsOpen || e.open.wide:
		ticket = e.open
	case e.flying != nil && (r.needsFlew || e.flying.wide):
		ticket = e.flying
	}
	if ticket == e.open || written != nil || r.needsOpen {
		if ticket == e.open || r.needsOpen && len(e.open.onCommit) > 0 {
			e.open.runs++
		}
		if e.flying == nil && (!e.lingering || e.isFilled(len(r.effects.Buf))) {
			s.wakeProposer()
		}
	}
	s.blocked.wakeServed(ticket, written)
	return ticket, written
}

// runObserver follows what a Run's commands do to keys.
type runObserver Run

func (o *runObserver) Read(db int, key store.Key) {
	if s := o.shard; !s.hot.Skips() {
		s.hot.Sample(db, key.Name, key.Hash, o.began, s.options.Settings.Load().HotKeyRate)
	}
	// A run that has written waits for the open batch in any case.
	if e := o.shard.own; o.leading && len(o.effects.Buf) == o.start && (e.flying != nil || o.start > 0) {
		stamp := *e.stampOf(key)
		o.needsOpen = o.needsOpen || stamp == e.open.stamp
		o.needsFlew = o.needsFlew || stamp == e.open.stamp-1
	}
	if o.session.Tracking {
		o.shard.options.Witness.Read(o.session.Client, key.Name)
	}
}

func (o *runObserver) Changed(db int, key store.Key) {
	s := o.shard
	o.changed, *s.own.stampOf(key) = true, s.own.open.stamp
	s.spoilWatches(db, key.Name)
	if len(s.leases.keys) > 0 {
		s.recallWritten(o.session.Client, db, key.Name)
	}
	if len(s.blocked.queues) > 0 {
		s.blocked.signal(keyID{db, string(key.Name)})
	}
	s.options.Witness.Changed(o.session.Client, key.Name)
}

func (o *runObserver) Replaced(db int) {
	s := o.shard
	o.changed, s.own.open.wide = true, true
	s.own.transfer.spoil()
	s.replaceWatched(db)
	s.recallAll()
	s.blocked.signalAll(db)
	s.options.Witness.ChangedAll()
}

func (o *runObserver) Event(class command.EventClass, name string, db int, key []byte) {
	if publish := o.shard.options.Witness.Event(class, name, db, key); publish != nil && o.leading {
		(*Run)(o).OnCommit(publish)
	}
}
