// Package raft runs one copy of a Raft group. hashicorp/raft elects, replicates
// and commits; this package gives it a log, a transport and a vote store, and
// adds read leases, handovers and snapshots. It knows nothing of Redis.
//
// It guarantees that a Machine is given only committed entries, in order; that
// a committed entry is on the disks of a majority of the voters; and that while
// HoldsLease(term) is true, no other copy has led since that term began.
//
// A caller learns the fate of a proposal only through its Machine. One that has
// not been applied when the leadership ends may still be, even in a later term.
//
// One goroutine calls Machine.Apply and Machine.Restore, apart from the
// library's, so a slow machine never delays a vote or an acknowledgement.
// Machine.Snapshot runs beside Apply, but never beside Restore.
package raft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"
	"go.uber.org/zap"

	"flotilla/disk"
	"flotilla/observe"
)

// CopyID names one incarnation of one copy. A copy that has lost its files must take a new one.
type CopyID string

// Term is a Raft term.
type Term uint64

// Index is a position in the log.
type Index uint64

// Entry is a committed proposal. Its Data may be kept, but not changed.
type Entry struct {
	Index Index
	Term  Term
	Data  []byte
}

// Machine is the replicated state.
type Machine interface {
	// Apply takes the next entry. Any error but ErrDiverged stops the copy.
	Apply(Entry) error
	// Restore replaces the state by a snapshot's, or by the empty state if index is 0.
	Restore(index Index, state io.Reader) error
	// Snapshot writes the state as of some committed entry, and returns that entry's index.
	Snapshot(ctx context.Context, state io.Writer) (Index, error)
}

var (
	// ErrDiverged, from Machine.Apply, asks to be restored and given the log again.
	ErrDiverged = errors.New("the state holds changes that were not committed")
	// ErrNotLeader says that this copy does not lead in the given term.
	ErrNotLeader = errors.New("this copy is not the leader")
)

// Retention says when to take a snapshot, and how much of the log to keep behind it.
type Retention struct {
	MinBytes      int64 // no snapshot until the log has grown by this much,
	GrowthPercent int   // and by this share of the last snapshot's size
	BacklogBytes  int64
	// MaxBytes of growth, unless 0, bring the snapshot forward.
	MaxBytes int64
	// FirstNeeded, unless 0, is kept with all that follows it.
	FirstNeeded Index
}

// Options describe one copy.
type Options struct {
	ID  CopyID
	FS  disk.FS
	Dir string
	// Dial connects to another copy, whose Group.Serve gets the other end.
	Dial      func(ctx context.Context, to CopyID) (net.Conn, error)
	Retention func() Retention
	// Preferred gives this copy a head start in the first election.
	Preferred bool
	// Failed is called once if the copy cannot go on. The caller must then Close it, from another goroutine.
	Failed func(error)
	Logger *zap.Logger
	// Latency, unless nil, hears of slow writes to the log.
	Latency *observe.Latency
}

// Status is a copy's view of who leads.
type Status struct {
	Term    Term
	Leader  CopyID // empty if none is known
	Leading bool
}

// Group is one copy of a Raft group.
type Group struct {
	options Options
	machine Machine
	log     *segmentLog
	votes   *voteStore

	ctx      context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup
	failOnce sync.Once

	instance atomic.Pointer[instance]
	observed chan hraft.Observation
	voting   voting
	lease    lease
	applier  applier

	// filesMu is held while the snapshot changes, with the log and the instance that depend on it.
	filesMu  sync.Mutex
	snapshot atomic.Pointer[snapshotLabel]
	// savingMu is held while the machine writes a snapshot.
	savingMu sync.Mutex
	saving   atomic.Int32

	fullSyncs, partialSyncs atomic.Int64
	// answering counts the calls from other copies that are in progress.
	answering atomic.Int32

	mu      sync.Mutex
	status  Status
	changed chan struct{}
}

// Create prepares an empty directory for a copy. A founder's log starts with the
// list of founders; without any, the copy waits for a leader to add it.
func Create(fsys disk.FS, dir string, id CopyID, founders []CopyID) error {
	if err := fsys.MakeDir(dir); err != nil {
		return err
	}
	log := newLog(fsys, dir)
	defer log.close()
	if err := log.reset(1); err != nil {
		return err
	}
	first := ballot{Copy: id}
	if len(founders) > 0 {
		var configuration hraft.Configuration
		for _, founder := range founders {
			configuration.Servers = append(configuration.Servers, hraft.Server{ID: hraft.ServerID(founder), Address: hraft.ServerAddress(founder)})
		}
		first.Term = 1
		entry := &hraft.Log{Index: 1, Term: 1, Type: hraft.LogConfiguration, Data: hraft.EncodeConfiguration(configuration)}
		if err := errors.Join(log.StoreLog(entry), log.seal()); err != nil {
			return err
		}
	}
	if err := createVotes(filepath.Join(dir, votesFile), first); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// IsOwnFile reports whether Create or CreateWithState makes files with such a name.
func IsOwnFile(name string) bool {
	return strings.HasPrefix(name, votesFile) || strings.HasPrefix(name, segmentPrefix) || strings.HasPrefix(name, sparePrefix) ||
		strings.HasPrefix(name, markerPrefix) || strings.HasPrefix(name, snapshotPrefix) || strings.HasPrefix(name, draftPrefix)
}

// Open checks a copy's files. The copy does nothing until Start.
func Open(options Options) (*Group, error) {
	votes, err := openVotes(filepath.Join(options.Dir, votesFile), options.ID)
	if err != nil {
		return nil, err
	}
	g := &Group{options: options, votes: votes, observed: make(chan hraft.Observation, 1), changed: make(chan struct{})}
	snapshot, err := newestSnapshot(options.FS, options.Dir)
	if err == nil {
		g.log, err = openLog(options.FS, options.Dir, snapshot)
	}
	if err != nil {
		return nil, errors.Join(err, votes.bolt.Close())
	}
	g.log.latency, g.log.applied = options.Latency, &g.applier.applied
	g.snapshot.Store(&snapshot)
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.applier.wake, g.applier.replayTo = make(chan struct{}, 1), uint64(g.log.last())
	g.lease.followers = map[CopyID]*follower{}
	if g.voting.start(options.ID, options.Preferred); g.votes.saved.Term <= 1 {
		g.voting.neverHeard()
	}
	votes.persevere = func(write func() error) { _ = g.persevere(g.ctx, write) } // once closed, the copy says nothing more
	return g, nil
}

// Start loads machine in the background, and takes part in the group at once.
func (g *Group) Start(machine Machine) error {
	g.machine = machine
	g.applier.reload()
	if err := g.startInstance(); err != nil {
		return err
	}
	g.workers.Go(g.applyLoop)
	g.workers.Go(g.watchLoop)
	g.workers.Go(g.sealLoop)
	g.workers.Go(g.snapshotLoop)
	return nil
}

// Close stops the copy. The Machine is not called after it returns.
func (g *Group) Close() error {
	g.stop()
	g.lease.surrender(Term(1<<64 - 1))
	g.filesMu.Lock()
	if in := g.instance.Load(); in != nil {
		in.shutdown()
	}
	g.filesMu.Unlock()
	g.workers.Wait()
	g.savingMu.Lock()
	defer g.savingMu.Unlock()
	g.publish(Status{Term: g.Status().Term})
	err := g.log.seal()
	g.log.close()
	return errors.Join(err, g.votes.bolt.Close())
}

// ID returns this copy's id.
func (g *Group) ID() CopyID { return g.options.ID }

// Status returns who leads.
func (g *Group) Status() Status {
	status, _ := g.Watch()
	return status
}

// Watch returns who leads, and a channel that is closed when that changes.
func (g *Group) Watch() (Status, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.status, g.changed
}

func (g *Group) publish(status Status) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if status != g.status {
		g.status = status
		close(g.changed)
		g.changed = make(chan struct{})
	}
}

// Leads reports whether this copy leads in term. Status follows it a moment later.
func (g *Group) Leads(term Term) bool { return g.instance.Load().leads(term) }

// Propose offers data, which the caller gives up, to the log.
func (g *Group) Propose(term Term, data []byte) error {
	if len(data) > MaxEntryBytes {
		return fmt.Errorf("an entry of %d bytes is over the limit of %d", len(data), MaxEntryBytes)
	}
	in := g.instance.Load()
	if !in.leads(term) {
		return ErrNotLeader
	}
	// The future fails only when the leadership ends, which Watch reports, and it can hang.
	in.library().Apply(data, 0)
	return nil
}

// Backward yields the proposals that the log still has, from index down.
func (g *Group) Backward(index Index) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for ; ; index-- {
			if r, err := g.log.read(index); err != nil || r.kind == hraft.LogCommand && !yield(r.Entry) {
				return
			}
		}
	}
}

// Saving reports whether a snapshot is being taken.
func (g *Group) Saving() bool { return g.saving.Load() > 0 }

// DiskError says why the log cannot be written at present, if it cannot.
func (g *Group) DiskError() error { return g.log.health() }

// SyncTimes returns how long the durable writes to the log have taken.
func (g *Group) SyncTimes() observe.Histogram { return g.log.syncTimes.Times() }

// Syncs counts the followers that this copy has caught up with a snapshot, and from its log after an absence.
func (g *Group) Syncs() (full, partial int64) { return g.fullSyncs.Load(), g.partialSyncs.Load() }

func (g *Group) fail(err error) {
	if g.ctx.Err() == nil {
		g.failOnce.Do(func() { g.options.Failed(err) })
	}
}

// persevere repeats a write until it succeeds or ctx ends.
func (g *Group) persevere(ctx context.Context, write func() error) error {
	for attempt := 0; ; attempt++ {
		err := write()
		if err == nil || !sleep(ctx, tick) {
			return err
		}
		if attempt == 0 {
			g.options.Logger.Error("waiting for the disk to take a write", zap.Error(err))
		}
	}
}

// tick paces the background checks.
const tick = 100 * time.Millisecond

// sealLoop seals the log when it falls idle, and retries a failed write.
func (g *Group) sealLoop() {
	var last Index
	var failing bool
	for idleTicks := 0; sleep(g.ctx, tick); idleTicks++ {
		previous := last
		if last = g.log.last(); last != previous && g.log.health() == nil {
			idleTicks = 0
			continue
		}
		if idleTicks == 2 {
			g.log.rest()
		}
		switch err := g.log.seal(); {
		case err != nil && !failing:
			failing = true
			g.options.Logger.Error("the log cannot be written; this copy acknowledges nothing until it can", zap.Error(err))
		case err == nil && failing:
			failing = false
			g.options.Logger.Info("the log can be written again")
		}
	}
}

// instant is a reading of the monotonic clock.
type instant = time.Duration

var clockStart = time.Now().Add(-time.Hour)

func now() instant { return time.Since(clockStart) }

// sleep waits for d, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
