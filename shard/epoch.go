package shard

import (
	"context"
	"time"

	"flotilla/observe"
	"flotilla/raft"
	"flotilla/store"
)

// stampSlots is the size of the table of recent writes. Keys that share a slot only wait for each other's commits.
const stampSlots = 1 << 15

// epoch is one leadership of this copy. At most two batches are uncommitted:
// one is in Raft's hands while the next fills.
type epoch struct {
	nonce uint64
	term  raft.Term
	next  position // where the open batch starts

	open, flying *Ticket
	// spare is the buffer of the last batch cut. It has been proposed by the time of the next cut.
	spare []byte
	// stamps holds, by key hash, the stamp of the last batch that wrote.
	stamps [stampSlots]uint16

	// awaitedRuns is how many runs the pacer expects in the open batch; while lingering, it need not be woken for fewer.
	awaitedRuns int
	ampleBytes  int       // of effects, which are enough however few the runs
	fillUntil   time.Time // after this, any run makes the open batch due
	lingering   bool
	probe       probe

	useReport []byte    // waiting to be proposed
	transfer  *transfer // the move that is being streamed in or out

	inflow *Inflow

	draining bool // a handover admits no commands
	over     bool
	// stalledTicks counts the upkeep ticks for which a batch has been flying with no chunk committed.
	stalledTicks int
}

func (e *epoch) stampOf(key store.Key) *uint16 { return &e.stamps[key.Hash%stampSlots] }

// Ticket is a batch of effects, as those who depend on it see it.
type Ticket struct {
	done chan struct{}
	// Set before done is closed.
	err   error
	index raft.Index

	// Under the shard's lock.
	stamp     uint16
	cutAt     time.Time
	sizeBytes int       // set when it is cut,
	endOffset int64     // as is this
	runs      int       // that wait for it; with none and no effects, it need not be proposed
	urgent    bool      // it is proposed at once, even if it is empty
	ownership []byte    // the shard's after this batch, if that changes it
	upstream  *Upstream // likewise
	wide      bool      // any key may depend on it
	settled   bool
	onCut     func()
	onCommit  []func()
}

func newTicket(stamp uint16) *Ticket { return &Ticket{done: make(chan struct{}), stamp: stamp} }

// Wait returns nil when the replies may be sent, or ErrLost or ErrUncertain. It
// never waits long after the shard has stopped committing. A nil Ticket has nothing to wait for.
func (t *Ticket) Wait() error {
	if t == nil {
		return nil
	}
	<-t.done
	return t.err
}

// Done is closed when Wait would return at once.
func (t *Ticket) Done() <-chan struct{} { return t.done }

func (t *Ticket) waitOrCancel(ctx context.Context) error {
	if t == nil {
		return nil
	}
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// IsSettled reports whether Wait would return at once.
func (t *Ticket) IsSettled() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// settle gives the first verdict on a batch. One that was uncertain may still commit, unannounced.
func (t *Ticket) settle(index raft.Index, err error) {
	if t != nil && !t.settled {
		t.settled, t.index, t.err = true, index, err
		close(t.done)
	}
}

// reopened returns a new ticket for an open batch that a stall has settled, so that it takes writes again.
func (t *Ticket) reopened() *Ticket {
	next := *t
	next.done, next.err, next.settled, next.onCut = make(chan struct{}), nil, false, nil
	return &next
}

// isAhead reports whether the keyspace holds effects that are not committed.
func (s *Shard) isAhead() bool {
	if s.own == nil {
		return false
	}
	flying := s.own.flying
	return s.hasOpenChanges() || flying != nil && (flying.sizeBytes > 0 || flying.ownership != nil)
}

func (s *Shard) hasOpenChanges() bool {
	return len(s.run.effects.Buf) > 0 || s.own != nil && s.own.open.ownership != nil
}

func (s *Shard) beginEpoch(term raft.Term) {
	s.own, s.claim = &epoch{nonce: s.claim, term: term, next: s.committed, open: newTicket(1)}, 0
	s.run.effects.DB, s.ceiling = -1, ceiling{}
	s.obeyDirective()
	s.announce()
}

// endEpoch stops serving. The flying batch may yet be committed, by the next leader too.
func (s *Shard) endEpoch() {
	if s.own == nil || s.own.over {
		return
	}
	s.own.over = true
	s.own.open.settle(0, ErrLost)
	s.own.inflow.end()
	s.recallAll()
	s.releaseBlockedIf(anyKey)
	s.options.Witness.ChangedAll()
	s.announce()
	s.wakeProposer()
}

// resolveOwn forgets this copy's last epoch, and gives its flying batch a verdict.
func (s *Shard) resolveOwn(verdict error) {
	if s.own != nil {
		s.endEpoch()
		s.own.flying.settle(0, verdict)
		s.own, s.run.effects.Buf = nil, nil
	}
}

// commitFlying releases the replies that waited for the flying batch.
func (s *Shard) commitFlying(index raft.Index) {
	batch := s.own.flying
	s.own.flying = nil
	for _, committed := range batch.onCommit {
		committed()
	}
	if batch.onCommit = nil; batch.upstream != nil {
		s.upstream.Store(batch.upstream)
	}
	batch.settle(index, nil)
	took := time.Since(batch.cutAt)
	s.own.expectAfter(batch, took)
	s.options.Raft.Latency.Record(observe.Commit, took)
	s.commitTimes.Record(took)
	if s.own.open.settled && !s.own.over {
		s.own.open = s.own.open.reopened()
	}
	s.wakeProposer()
}

// Hurry has the open batch proposed at once, for a client that waits for a write which it did not wait for at first.
func (s *Shard) Hurry(t *Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own != nil && s.own.open == t {
		t.urgent = true
		s.wakeProposer()
	}
}

// FollowersWith counts the followers that are known to have a committed ticket's batch on disk. Given nil, it counts those that are live.
func (s *Shard) FollowersWith(t *Ticket) (followers int) {
	voters := 0
	for _, m := range s.group.Members() {
		if m.Voter {
			voters++
		}
		if m.ID != s.group.ID() && (t == nil && m.Live || t != nil && m.Match >= t.index) {
			followers++
		}
	}
	if t != nil { // the commit proves this much, even once another copy leads
		followers = max(followers, voters/2)
	}
	return followers
}
