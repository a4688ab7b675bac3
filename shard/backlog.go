package shard

import (
	"encoding/json"
	"slices"
	"sort"
	"sync"

	"flotilla/raft"
)

// markBytes is how much of the stream lies between two marks.
const markBytes = 32 << 10

// mark is where the stream stood after an entry that left no batch half applied.
// Whether a chunk counts depends on all before it, so the log can be read only from a mark.
type mark struct {
	Index  raft.Index `json:"i"`
	Epoch  raft.Index `json:"e"`
	Offset int64      `json:"o"`
}

// backlog is the committed part of the log, as Feeds see it. It has its own lock, so they never wait for a command.
type backlog struct {
	mu      sync.Mutex
	end     mark // never goes back, not even while the copy reloads
	history string
	marks   []mark
	grown   chan struct{} // nil unless somebody waits
	feeds   map[*Feed]struct{}
}

// publish shows the Feeds all that has been applied. It is called under the shard's lock.
// A leader's history may be one that is not committed yet, which only ends them sooner.
func (s *Shard) publish() {
	b, end := &s.backlog, mark{s.wholeIndex, s.committed.epoch, s.committed.offset}
	b.mu.Lock()
	defer b.mu.Unlock()
	if end.Index < b.end.Index {
		return
	}
	b.end, b.history = end, s.ownership.Lineage.History
	if last := len(b.marks) - 1; last < 0 || end.Offset-b.marks[last].Offset >= markBytes {
		b.marks = append(b.marksFrom(s.group.FirstIndex()), end)
	}
	if b.grown != nil {
		close(b.grown)
		b.grown = nil
	}
}

// marksFrom returns the marks that can be read from, in a log that starts at first.
func (b *backlog) marksFrom(first raft.Index) []mark {
	return b.marks[sort.Search(len(b.marks), func(i int) bool { return b.marks[i].Index+1 >= first }):]
}

// watch returns the present, and a channel that is closed when the end is no longer at index.
func (b *backlog) watch(index raft.Index) (end mark, history string, grown <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.grown == nil && b.end.Index == index {
		b.grown = make(chan struct{})
	}
	return b.end, b.history, b.grown
}

// markSnapshot adds the mark of a snapshot, and encodes those that it keeps for
// the backlog behind it: after a restart, nothing else could tell them.
func (b *backlog) markSnapshot(at mark, backlogBytes int64) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	to := sort.Search(len(b.marks), func(i int) bool { return b.marks[i].Index >= at.Index })
	from := sort.Search(to, func(i int) bool { return at.Offset-b.marks[i].Offset <= backlogBytes })
	b.marks = slices.Insert(b.marks, to, at)
	encoded, _ := json.Marshal(b.marks[from : to+1]) // plain data
	return string(encoded)
}

// restore takes the marks of a snapshot, unless the copy has been further.
func (b *backlog) restore(index raft.Index, encoded string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if encoded == "" || index <= b.end.Index {
		return nil
	}
	return json.Unmarshal([]byte(encoded), &b.marks)
}

// retain adds what the Feeds have yet to read to the part of the log that is kept.
func (b *backlog) retain(kept raft.Retention) raft.Retention {
	b.mu.Lock()
	defer b.mu.Unlock()
	for f := range b.feeds {
		if next := raft.Index(f.nextIndex.Load()); kept.FirstNeeded == 0 || next < kept.FirstNeeded {
			kept.FirstNeeded = next
		}
	}
	return kept
}

// Backlog returns the replication id, and the offsets between which this copy can resume a replica.
func (s *Shard) Backlog() (history string, from, to int64) {
	b := &s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if marks := b.marksFrom(s.group.FirstIndex()); len(marks) > 0 {
		return b.history, marks[0].Offset, b.end.Offset
	}
	return b.history, b.end.Offset, b.end.Offset
}
