package shard

import (
	"unsafe"

	"time"

	"flotilla/command"
	"flotilla/observe"
)

const (
	// How many keys are evicted before one command, and in one hold of the lock for nothing else.
	commandEvictions = 32
	evictionSlice    = 256
	// fixedBytes is what a copy needs beside its keyspace in order to lead.
	fixedBytes = int64(unsafe.Sizeof(epoch{}))
	// useReportBytes bounds what the followers are told about reads in one upkeep tick.
	useReportBytes = 96 << 10
)

// ceiling is the memory above which writers wait for eviction. It is the budget,
// except after that has been lowered: then it follows the keyspace down, and
// writers need only make room for themselves.
type ceiling struct{ bytes, budgetBytes int64 }

// SetBudget limits the memory of the keyspace while this copy leads. 0 means no limit.
func (s *Shard) SetBudget(sizeBytes int64) { s.budgetBytes.Store(sizeBytes) }

// MakeRoom evicts a few keys if the keyspace is over its budget. It reports
// false if it is over and the policy lets no key go: commands that need memory
// are then to be refused. It is not called within a transaction or a script.
func (r *Run) MakeRoom() bool {
	return r.shard.budgetBytes.Load() == 0 || r.makeRoom(commandEvictions)
}

// MakeRoom is Run.MakeRoom outside a Run. A copy that is not serving has room.
func (s *Shard) MakeRoom() bool {
	r, _, err := s.Begin(Read)
	if err != nil {
		return true
	}
	defer r.End()
	return r.MakeRoom()
}

func (r *Run) makeRoom(evictions int) bool {
	s := r.shard
	if !r.leading || s.own.open.settled || !s.isOverBudget() {
		return true
	}
	session, before := r.session, s.usedBytes()
	r.session = &nobody
	hasRoom := r.context.Evict(s.ceiling.budgetBytes-fixedBytes, evictions)
	s.compactAfter(before - s.usedBytes())
	r.serveBlocked()
	r.session, s.isStuck = session, !hasRoom
	return hasRoom
}

// compactAfter makes compaction keep pace with eviction. When the sizes of values
// shift, new ones do not fit the cells that victims leave.
func (s *Shard) compactAfter(evictedBytes int64) {
	const bytesPerStep, maxSteps = 64 << 10, 4
	s.uncompactedBytes = min(s.uncompactedBytes+max(evictedBytes, 0), maxSteps*bytesPerStep)
	for ; s.uncompactedBytes >= bytesPerStep; s.uncompactedBytes -= bytesPerStep {
		s.keys.Maintain()
	}
}

func (s *Shard) usedBytes() int64 { return fixedBytes + s.keys.UsedBytes() }

// isOverBudget also brings the ceiling up to date.
func (s *Shard) isOverBudget() bool {
	budgetBytes := s.budgetBytes.Load()
	if budgetBytes == 0 || s.follows() {
		s.ceiling = ceiling{}
		return false
	}
	usedBytes := s.usedBytes()
	if budgetBytes != s.ceiling.budgetBytes || s.isStuck {
		s.ceiling = ceiling{usedBytes, budgetBytes}
	}
	s.ceiling.bytes = max(min(s.ceiling.bytes, usedBytes), budgetBytes)
	return usedBytes > budgetBytes
}

// isOutrun reports whether writes have got ahead of eviction, as large values do when the victims are small.
func (s *Shard) isOutrun() bool {
	return s.isOverBudget() && s.usedBytes() > s.ceiling.bytes+s.ceiling.budgetBytes/128
}

// evictSlice is called with the lock, and releases it.
func (s *Shard) evictSlice() (more bool) {
	r := s.beginRun(true)
	defer r.End()
	more = r.makeRoom(evictionSlice) && s.isOverBudget()
	s.options.Raft.Latency.Record(observe.EvictionCycle, s.options.Now().Sub(r.began))
	return more
}

func (s *Shard) evict() (more bool) {
	s.mu.Lock()
	if !s.mayTidy() || !s.isOverBudget() {
		s.mu.Unlock()
		return false
	}
	return s.evictSlice()
}

// reportUses has the proposer tell the followers which keys are being read, so
// that the next leader does not take them for cold.
func (s *Shard) reportUses() {
	if !s.Serving() || !s.options.Settings.Load().Eviction.TracksUse || len(s.group.Members()) == 1 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mayTidy() && s.own.useReport == nil {
		s.prepare(&s.run.context, s.options.Now())
		if s.own.useReport = s.run.context.ReportUses(useReportBytes); s.own.useReport != nil {
			s.wakeProposer()
		}
	}
}

func (s *Shard) takeUseReport() (report []byte) {
	if s.own != nil {
		report, s.own.useReport = s.own.useReport, nil
	}
	return report
}

// prepare gives one of the shard's contexts the time and the eviction settings.
func (s *Shard) prepare(c *command.Context, now time.Time) *Settings {
	settings := s.options.Settings.Load()
	c.NowUnixMs = now.UnixMilli()
	c.SetEviction(settings.Eviction)
	return settings
}
