package raft

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	hraft "github.com/hashicorp/raft"

	"flotilla/disk"
	"flotilla/observe"
)

const (
	// cacheBytes bounds the durable entries that also stay in memory, for
	// followers and the state machine to read.
	cacheBytes = 4 << 20
	// Up to this size, it also keeps those that have yet to be applied, as the chunks of a large write have.
	unappliedCacheBytes = 64 << 20
	// An entry weighs this much more than its data, so that limits on the
	// log's bytes also limit its count of entries.
	entryWeightBytes = 512
)

// errGone says that an entry was compacted away or replaced.
var errGone = errors.New("the entry is no longer in the log")

// entryInfo is what stays in memory of every entry. It holds no pointers.
type entryInfo struct {
	term      Term
	weightEnd int64 // the weight of all entries up to this one
	segment   uint64
	offset    uint32
	dataBytes uint32
	kind      hraft.LogType
}

// segmentLog is a group's Raft log. Appending only touches memory; flush makes
// entries durable, and the transport calls it before any acknowledgement
// counts. The library sees entries without their data, configurations apart,
// so its main loop never waits for this disk.
type segmentLog struct {
	fs  disk.FS
	dir string
	// Segments start at minBytes, and double up to maxBytes.
	minBytes, maxBytes int64

	// writeMu is held across disk changes, and comes before mu.
	writeMu    sync.Mutex
	tail       *appender // nil when the next write needs a new segment
	nextNumber uint64    // segments are numbered without gaps
	marker     string
	nextBytes  int64
	spares     []string
	closed     bool

	applied      *atomic.Uint64 // the applier's; may be nil
	latency      *observe.Latency
	syncTimes    observe.Timer
	writingSince atomic.Int64 // a clock reading, or 0
	failure      atomic.Pointer[error]

	mu             sync.Mutex
	first          Index
	entries        []entryInfo // from first on
	durable        Index
	cache          [][]byte // the data of the last entries, and of all that are not durable
	cachedBytes    int
	configurations map[Index][]byte
	segments       []*segment
}

func (l *segmentLog) lastLocked() Index { return l.first + Index(len(l.entries)) - 1 }

func (l *segmentLog) infoLocked(index Index) *entryInfo {
	if index < l.first || index > l.lastLocked() {
		return nil
	}
	return &l.entries[index-l.first]
}

// last returns the last index, or the one before the first if there are no entries.
func (l *segmentLog) last() Index {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastLocked()
}

// termOf returns an entry's term, or 0 if the log lacks it.
func (l *segmentLog) termOf(index Index) Term {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info := l.infoLocked(index); info != nil {
		return info.term
	}
	return 0
}

func (l *segmentLog) FirstIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.entries) == 0 {
		return 0, nil
	}
	return uint64(l.first), nil
}

func (l *segmentLog) LastIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.entries) == 0 {
		return 0, nil
	}
	return uint64(l.lastLocked()), nil
}

func (l *segmentLog) GetLog(index uint64, out *hraft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	info := l.infoLocked(Index(index))
	if info == nil {
		return hraft.ErrLogNotFound
	}
	*out = hraft.Log{Index: index, Term: uint64(info.term), Type: info.kind}
	if info.kind == hraft.LogConfiguration {
		out.Data = l.configurations[Index(index)]
	}
	return nil
}

func (l *segmentLog) StoreLog(entry *hraft.Log) error { return l.StoreLogs([]*hraft.Log{entry}) }

func (l *segmentLog) StoreLogs(entries []*hraft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		if Index(e.Index) != l.lastLocked()+1 {
			return fmt.Errorf("entry %d does not follow entry %d", e.Index, l.lastLocked())
		}
		l.pushLocked(record{Entry: Entry{Index(e.Index), Term(e.Term), e.Data}, kind: e.Type})
		l.cache = append(l.cache, e.Data)
		l.cachedBytes += len(e.Data) + entryWeightBytes
	}
	return nil
}

func (l *segmentLog) pushLocked(r record) *entryInfo {
	info := entryInfo{term: r.Term, kind: r.kind, dataBytes: uint32(len(r.Data))}
	info.weightEnd = l.weightThroughLocked(r.Index-1) + int64(len(r.Data)) + entryWeightBytes
	if r.kind == hraft.LogConfiguration {
		l.configurations[r.Index] = slices.Clone(r.Data)
	}
	l.entries = append(l.entries, info)
	return &l.entries[len(l.entries)-1]
}

func (l *segmentLog) weightThroughLocked(index Index) int64 {
	if len(l.entries) == 0 {
		return 0
	}
	if index < l.first {
		return l.entries[0].weightEnd - int64(l.entries[0].dataBytes) - entryWeightBytes
	}
	return l.infoLocked(min(index, l.lastLocked())).weightEnd
}

// weightAfter returns the weight of the entries after index.
func (l *segmentLog) weightAfter(index Index) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.weightThroughLocked(l.lastLocked()) - l.weightThroughLocked(index)
}

// reachBack returns the earliest index whose entries, up to index, weigh no more than weightBytes.
func (l *segmentLog) reachBack(index Index, weightBytes int64) Index {
	l.mu.Lock()
	defer l.mu.Unlock()
	floor := l.weightThroughLocked(index) - weightBytes
	return l.first + Index(sort.Search(len(l.entries), func(i int) bool { return l.entries[i].weightEnd > floor }))
}

// DeleteRange drops the entries from one that conflicts with the leader's. The
// files change when the next segment, which starts there, is written.
func (l *segmentLog) DeleteRange(from, _ uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.abandonTail()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.truncateLocked(Index(from))
	return nil
}

// truncateLocked makes from the index of the next entry.
func (l *segmentLog) truncateLocked(from Index) {
	for index := l.lastLocked(); index >= max(from, l.first); index-- {
		delete(l.configurations, index)
		l.entries = l.entries[:len(l.entries)-1]
		if last := len(l.cache) - 1; last >= 0 {
			l.cachedBytes -= len(l.cache[last]) + entryWeightBytes
			l.cache = slices.Delete(l.cache, last, last+1)
		}
	}
	if len(l.entries) == 0 {
		l.first = from
	}
	l.durable = min(l.durable, from-1)
}

// evictLocked drops the cached data of compacted entries, and the oldest beyond keptBytes.
func (l *segmentLog) evictLocked(keptBytes int) {
	for len(l.cache) > len(l.entries) || l.cachedBytes > keptBytes && l.mayEvictLocked(keptBytes) {
		l.cachedBytes -= len(l.cache[0]) + entryWeightBytes
		l.cache[0] = nil
		l.cache = l.cache[1:]
	}
}

func (l *segmentLog) mayEvictLocked(keptBytes int) bool {
	oldest := l.lastLocked() + 1 - Index(len(l.cache))
	isAwaited := keptBytes > 0 && l.applied != nil && uint64(oldest) > l.applied.Load() && l.cachedBytes <= unappliedCacheBytes
	return oldest <= l.durable && !isAwaited
}

// read returns an entry with its data, which nobody may change.
func (l *segmentLog) read(index Index) (record, error) {
	l.mu.Lock()
	found := l.infoLocked(index)
	if found == nil {
		l.mu.Unlock()
		return record{}, errGone
	}
	info := *found
	r := record{Entry: Entry{Index: index, Term: info.term}, kind: info.kind}
	if fromEnd := int(l.lastLocked() - index); fromEnd < len(l.cache) {
		r.Data = l.cache[len(l.cache)-1-fromEnd]
		l.mu.Unlock()
		return r, nil
	}
	holder := l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].number >= info.segment })]
	l.mu.Unlock()

	var err error
	if r.Data, err = holder.read(index, info.offset, info.dataBytes); err != nil && l.termOf(index) != info.term {
		err = errGone // its file was closed meanwhile
	}
	return r, err
}

// configurationAt returns the last configuration entry up to index, if the log has one.
func (l *segmentLog) configurationAt(index Index) (at Index, encoded []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for candidate, data := range l.configurations {
		if candidate <= index && candidate > at {
			at, encoded = candidate, data
		}
	}
	return at, encoded
}
