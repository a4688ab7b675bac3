package shard

import (
	"iter"
	"runtime"
	"time"

	"flotilla/command"
	"flotilla/observe"
	"flotilla/raft"
)

const (
	upkeepTick = 100 * time.Millisecond
	// After this many ticks without a commit, waiting clients are told that the
	// outcome is unknown: some give up after two seconds, and send the write again.
	// Ticks are counted, not timed, so a long script or a paused process uses up none.
	stallTicks = 14
	// expirySlice is how many keys expire in one hold of the lock.
	expirySlice = 256
)

// Summary describes a copy's content.
type Summary struct {
	Offset      int64 // committed
	UsedBytes   int64
	Unfreed     int // flushed databases and dropped slots
	Databases   []DatabaseSummary
	FrozenKeys  int // kept until a move is decided, and not among those of Databases
	BlockedKeys int
	WatchedKeys int
	Stats       command.Stats
	Changes     Changes
}

// Changes counts the commands that have changed a copy since it was opened, executed or replayed, and the FLUSHALLs.
type Changes struct{ Writes, Flushes int64 }

func (s *Shard) changes() Changes {
	own, replayed := &s.run.context.Stats, &s.replay.Stats
	return Changes{own.Writes + replayed.Writes, own.Flushes + replayed.Flushes}
}

// DatabaseSummary describes one database that has keys.
type DatabaseSummary struct {
	Index, Keys, Expiring int
	TotalTTLMs            float64 // of the expiring keys
}

// Plus adds another shard's part of the same database.
func (d DatabaseSummary) Plus(other DatabaseSummary) DatabaseSummary {
	return DatabaseSummary{d.Index, d.Keys + other.Keys, d.Expiring + other.Expiring, d.TotalTTLMs + other.TotalTTLMs}
}

// Keys returns the number of keys in all databases, and the frozen ones.
func (s *Summary) Keys() int {
	keys := s.FrozenKeys
	for _, db := range s.Databases {
		keys += db.Keys
	}
	return keys
}

// Summary describes the copy now or, if a long command has the lock, as it was a moment before.
func (s *Shard) Summary() *Summary {
	for start := time.Now(); time.Since(start) < 20*time.Millisecond; runtime.Gosched() {
		if s.mu.TryLock() {
			s.summarize()
			s.mu.Unlock()
			break
		}
	}
	return s.summary.Load()
}

// Summary describes the copy that the Run has locked.
func (r *Run) Summary() *Summary {
	r.shard.summarize()
	return r.shard.summary.Load()
}

func (s *Shard) summarize() {
	if s.keys == nil {
		return
	}
	summary := &Summary{
		Offset: s.committed.offset, UsedBytes: s.usedBytes(), Unfreed: s.keys.Unfreed(), Stats: s.run.context.Stats,
		BlockedKeys: len(s.blocked.queues), WatchedKeys: len(s.watches), Changes: s.changes(),
	}
	for index := range s.keys.Databases() {
		if db := s.keys.DB(index); db.Len() > 0 {
			summary.Databases = append(summary.Databases, DatabaseSummary{index, db.Len(), db.Expiring(), db.TotalTTL(s.options.Now().UnixMilli())})
		}
	}
	if db := s.keys.DB(0); s.ownership.Phase == Frozen {
		summary.FrozenKeys = db.StoredLen() - db.Len()
	}
	s.summary.Store(summary)
}

// upkeepLoop does the background work, in slices between which clients get the lock.
func (s *Shard) upkeepLoop() {
	ticker := time.NewTicker(upkeepTick)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.checkProgress()
		s.reportUses()
		s.tidy(time.Now().Add(upkeepTick * 9 / 10))
	}
}

func (s *Shard) tidy(until time.Time) {
	// Compacting amid a mass expiry would mostly move keys that are about to go.
	const expiriesPerCompaction = 16
	for more := true; more && time.Now().Before(until); runtime.Gosched() {
		for range expiriesPerCompaction {
			if more = s.expire(); !more {
				break
			}
			runtime.Gosched()
		}
		moreToEvict, moreToFree := s.evict(), s.maintain()
		more = more || moreToEvict || moreToFree
	}
}

func (s *Shard) checkProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.own; e != nil && s.committed.offset == s.offsetAtTick && !s.isAhead() {
		e.spare, s.run.effects.Buf = nil, nil // an idle shard keeps no buffers
	}
	s.offsetAtTick = s.committed.offset
	s.leases.sweep()
	if s.keys != nil {
		s.prepare(&s.run.context, s.options.Now())
		s.prepare(&s.replay, s.options.Now())
	}
	s.summarize()
	if e := s.own; e != nil && e.flying != nil {
		if e.stalledTicks++; e.stalledTicks >= stallTicks {
			e.flying.settle(0, ErrUncertain)
			e.open.settle(0, ErrUncertain)
		}
	}
	// A follower that is cut off no longer learns of changes to the keys that its clients cache.
	if hears := s.group.Status().Leader != ""; hears != s.hearsLeader {
		if s.hearsLeader = hears; !hears {
			s.options.Witness.ChangedAll()
		}
	}
}

// mayTidy reports whether the copy leads, and its log is keeping up well enough for work that no client asked for.
func (s *Shard) mayTidy() bool {
	return s.Serving() && !s.own.open.settled && len(s.run.effects.Buf) < maxUncommittedBytes/2 && s.group.HoldsLease(s.own.term)
}

func (s *Shard) expire() (more bool) {
	s.mu.Lock()
	if !s.mayTidy() || s.PauseExpiry.Load() || s.holdsExpiry(s.options.Now().UnixMilli()) {
		s.mu.Unlock()
		return false
	}
	r := s.beginRun(true)
	more = r.context.ExpireDue(expirySlice)
	r.serveBlocked()
	s.options.Raft.Latency.Record(observe.ExpireCycle, s.options.Now().Sub(r.began))
	r.End()
	return more
}

func (s *Shard) maintain() (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys != nil && s.keys.Maintain()
}

// FollowerOffsets yields, on a leader, each live follower and the offset up to which it has the stream on disk.
func (s *Shard) FollowerOffsets() iter.Seq2[raft.CopyID, int64] {
	return func(yield func(raft.CopyID, int64) bool) {
		for _, m := range s.group.Members() {
			if m.Live && m.ID != s.group.ID() && !yield(m.ID, s.offsetThrough(m.Match)) {
				return
			}
		}
	}
}

// offsetThrough reads the stream's offset at an entry from the last chunk up to it.
func (s *Shard) offsetThrough(index raft.Index) int64 {
	for entry := range s.group.Backward(index) {
		if c, err := decodeChunk(entry.Data); err == nil && c.kind != epochEntry && c.kind != useReport {
			return c.at.offset + int64(len(c.effects()))
		}
	}
	return 0
}
