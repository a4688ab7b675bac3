// Package shard is one copy of one shard: a keyspace, and the stream of effects
// that replicates it.
//
// The leader executes commands first, in a Run, and replicates what they did. A
// Run ends with a Ticket, and its replies may be sent only once that has been
// waited for. A caller that keeps to this gets strict serializability: it never
// acknowledges a write that can be lost, nor shows one, nor shows stale data.
//
// One mutex guards all the state. Connections take it for a Run, one goroutine
// to cut and propose batches, and the Raft applier for each committed chunk.
package shard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/command"
	"flotilla/observe"
	"flotilla/raft"
	"flotilla/resp"
	"flotilla/slots"
	"flotilla/store"
)

var (
	// ErrNotServing says that the copy does not lead, or not yet.
	ErrNotServing = errors.New("this copy is not serving")
	// ErrStalled refuses a write while earlier ones are not being committed.
	ErrStalled = errors.New("the shard is not committing writes")
	// ErrLost says that a Run's commands did not happen, and never will.
	ErrLost = errors.New("the leadership ended before the commit")
	// ErrUncertain says that a Run's writes may or may not have happened.
	ErrUncertain = errors.New("the outcome is unknown")
)

// DiskError refuses a write while the log cannot be written.
type DiskError struct{ error }

// ClientID names a connection to a Witness. Zero is none.
type ClientID uint64

// Replayed stands for the client when a follower applies a write.
const Replayed = ^ClientID(0)

// Witness hears what happens to keys. It is called under the shard's lock.
type Witness interface {
	// Read reports a key that a tracking session has looked up.
	Read(by ClientID, key []byte)
	// Changed reports a write as soon as this copy executes or applies it.
	Changed(by ClientID, key []byte)
	// ChangedAll reports a flush, or that this copy may miss changes from now on.
	ChangedAll()
	// Event reports a keyspace event on the leader. The result, unless nil, is called once the cause has committed.
	Event(class command.EventClass, name string, db int, key []byte) func()
}

// Settings are the directives that can change while a shard runs.
type Settings struct {
	// Async lets replies go before the commit.
	Async    bool
	Commands *command.Settings
	Eviction command.Eviction
	// HotKeyRate is the number of lookups a second that makes a key hot.
	HotKeyRate int64
	// ReplicaOf is the address in that directive, if any.
	ReplicaOf string
	// NeedsLink refuses clients while the link to a source is not up.
	NeedsLink bool
}

// Options describe a copy.
type Options struct {
	Raft      raft.Options
	Databases int
	Clustered bool
	// Slots are those that the shard owned when its log began.
	Slots    slots.Ranges
	Settings *atomic.Pointer[Settings]
	Witness  Witness
	// MayHaveLeased says that other nodes may hold leases from this copy's last process.
	MayHaveLeased bool
	// Now is the wall clock, by which keys expire. Nil means the system's.
	Now func() time.Time
}

// position is a place in the stream. Offsets count the bytes of effects, and are the same on every copy.
type position struct {
	epoch  raft.Index // of the entry that began it
	offset int64
}

// Shard is one copy of a shard.
type Shard struct {
	options Options
	group   *raft.Group
	logger  *zap.Logger

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// work wakes the proposer.
	work chan struct{}
	// imageTurn is full while an Image is open.
	imageTurn chan struct{}

	summary atomic.Pointer[Summary]
	serving atomic.Bool
	// PauseExpiry leaves keys to expire when they are looked up.
	PauseExpiry atomic.Bool
	budgetBytes atomic.Int64
	commitTimes observe.Timer

	mu      sync.Mutex
	keys    *store.Keyspace // nil while loading
	changed chan struct{}   // closed when Begin may give another answer

	ownership ownership
	owned     slots.Set

	// The committed stream.
	committed  position
	wholeIndex raft.Index // the last entry that left no batch half applied
	heldBytes  int64      // in the chunks of a batch whose last has not come
	held       []byte     // those chunks, unless they are this copy's own
	replay     command.Context

	// For replicas, and as one.
	upstream atomic.Pointer[Upstream]
	backlog  backlog
	fedAt    atomic.Pointer[time.Time]
	pingedAt time.Time

	// What upkeep saw at its last tick.
	hearsLeader  bool
	offsetAtTick int64

	// Leading. own outlasts its leadership, until the next epoch says what became of its batches.
	claim uint64 // the nonce of the epoch entry that this copy is waiting for
	own   *epoch
	run   Run

	ceiling          ceiling
	uncompactedBytes int64 // evicted since the last step of compaction
	isStuck          bool  // the last eviction found no key that the policy lets go

	watches map[keyID]map[*Watch]struct{}
	blocked blockedClients
	hot     observe.HotKeys
	leases  leases
}

// Open opens a copy's files and starts it. It loads in the background.
func Open(options Options) (*Shard, error) {
	var s *Shard
	retention := options.Raft.Retention
	options.Raft.Retention = func() raft.Retention { return s.backlog.retain(retention()) } // not called before Start
	group, err := raft.Open(options.Raft)
	if err != nil {
		return nil, err
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	s = &Shard{
		options: options, group: group, logger: options.Raft.Logger,
		work: make(chan struct{}, 1), changed: make(chan struct{}), watches: map[keyID]map[*Watch]struct{}{},
		imageTurn: make(chan struct{}, 1),
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.summary.Store(&Summary{})
	s.upstream.Store(&Upstream{})
	s.backlog.feeds = map[*Feed]struct{}{}
	s.replay = command.Context{
		Mode: command.Replaying, Clustered: options.Clustered, Reply: &resp.Writer{Proto: 2},
		Observer: replayObserver{s}, Settings: command.DefaultSettings(),
	}
	if s.leases.keys = map[keyID]*leasedKey{}; options.MayHaveLeased {
		s.outwaitEarlierLeases()
	}
	s.run.shard = s
	s.run.context = command.Context{Clustered: options.Clustered, Effects: &s.run.effects, Observer: (*runObserver)(&s.run)}
	if err := group.Start(machine{s}); err != nil {
		return nil, errors.Join(err, group.Close())
	}
	s.workers.Go(s.leadLoop)
	s.workers.Go(s.upkeepLoop)
	return s, nil
}

// Close stops the copy and frees its memory.
func (s *Shard) Close() error {
	s.stop()
	err := s.group.Close()
	s.workers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unload()
	return err
}

// Group returns the copy's Raft group.
func (s *Shard) Group() *raft.Group { return s.group }

// Serving reports whether the copy leads and takes commands.
func (s *Shard) Serving() bool { return s.serving.Load() }

// CommitTimes returns how long the batches that this copy has led took from their cut to their commit.
func (s *Shard) CommitTimes() observe.Histogram { return s.commitTimes.Times() }

// unload drops the keyspace, and with it all that this copy executed ahead of the commit.
func (s *Shard) unload() {
	s.resolveOwn(ErrUncertain)
	if s.keys != nil {
		s.keys.Close()
		s.keys = nil
		s.summary.Store(&Summary{Stats: s.run.context.Stats}) // counters never go back
		s.spoilWatchesIf(anyKey)
		s.options.Witness.ChangedAll()
	}
}

// announce wakes those whom Begin turned away.
func (s *Shard) announce() {
	s.serving.Store(s.own != nil && !s.own.over && !s.own.draining)
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Shard) wakeProposer() {
	select {
	case s.work <- struct{}{}:
	default:
	}
}
