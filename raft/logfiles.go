package raft

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"flotilla/disk"
	"flotilla/observe"
)

const (
	segmentPrefix = "log-"
	sparePrefix   = "spare-"
	// An empty file is named after the newest segment, whose loss would otherwise
	// leave a log that looks whole. It may lag, but is never ahead.
	markerPrefix = "newest-"
	// maxSpares bounds the compacted segments kept for reuse. Overwriting a
	// file syncs faster than filling a new one.
	maxSpares = 16
	// A write that takes longer than this means that the disk has hung.
	hungDiskAfter = time.Second
)

var errDiskHung = errors.New("a write to the log has taken more than a second")

func newLog(fsys disk.FS, dir string) *segmentLog {
	return &segmentLog{
		fs: fsys, dir: dir, first: 1, configurations: map[Index][]byte{},
		minBytes: minSegmentBytes, maxBytes: maxSegmentBytes,
	}
}

// openLog reads and checks every segment in dir, and returns a log that continues the snapshot.
func openLog(fsys disk.FS, dir string, snapshot snapshotLabel) (_ *segmentLog, err error) {
	l := newLog(fsys, dir)
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	names, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	for _, name := range names {
		path := filepath.Join(dir, name)
		if strings.HasPrefix(name, sparePrefix) {
			err = fsys.Remove(path)
		} else if number, ok := numberedName(name, segmentPrefix); ok {
			err = l.adopt(&segment{path: path, number: number}, snapshot.Index, &buffer)
		} else if number, ok := numberedName(name, markerPrefix); ok { // it sorts after the segments
			if l.marker = path; number >= l.nextNumber {
				err = disk.Damage(numberedPath(dir, segmentPrefix, number), "it is missing")
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if len(l.segments) == 0 || l.first > snapshot.Index+1 {
		return nil, disk.Damage(dir, "the log from entry %d on is missing", snapshot.Index+1)
	}
	// A killed process may have left a name or a write that a power loss would still take.
	if err := errors.Join(l.segments[len(l.segments)-1].file.Sync(), fsys.SyncDir(dir)); err != nil {
		return nil, err
	}
	l.durable = l.lastLocked()
	if l.first <= snapshot.Index && l.termOf(snapshot.Index) != snapshot.Term {
		err = l.reset(snapshot.Index + 1) // a crash came between a snapshot's arrival and this
	}
	return l, err
}

func numberedName(name, prefix string) (uint64, bool) {
	digits, found := strings.CutPrefix(name, prefix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, found && err == nil
}

func numberedPath(dir, prefix string, number uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%s%016d", prefix, number))
}

func (l *segmentLog) adopt(s *segment, snapshotIndex Index, buffer *bytes.Buffer) (err error) {
	if len(l.segments) > 0 && s.number != l.nextNumber {
		return disk.Damage(numberedPath(l.dir, segmentPrefix, l.nextNumber), "it is missing")
	}
	if s.file, err = l.fs.Open(s.path); err != nil {
		return err
	}
	l.segments = append(l.segments, s)
	l.nextNumber = s.number + 1
	content, err := s.load(buffer)
	if err != nil {
		return err
	}
	if count := len(l.segments); count > 1 && s.first > l.lastLocked()+1 {
		if s.first > snapshotIndex+1 {
			return disk.Damage(l.segments[count-2].path, "entries %d to %d should follow it", l.lastLocked()+1, s.first-1)
		}
		l.truncateLocked(l.first) // the snapshot covers the gap
	}
	l.truncateLocked(s.first)
	return s.scan(content, func(r record, offset int) {
		info := l.pushLocked(r)
		info.segment, info.offset = s.number, uint32(offset)
	})
}

// health says why the log cannot be written at present, if it cannot.
func (l *segmentLog) health() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	if since := l.writingSince.Load(); since != 0 && now()-instant(since) > hungDiskAfter {
		return errDiskHung
	}
	return nil
}

func (l *segmentLog) isDurable(index Index) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.durable >= min(index, l.lastLocked())
}

// flush makes the entries up to index durable. After a failure it may be called
// again: it then writes them anew from memory, to a new segment.
func (l *segmentLog) flush(index Index) error {
	if l.isDurable(index) {
		return nil
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	for !l.isDurable(index) {
		if err := l.watchWrite(l.writePending); err != nil {
			return err
		}
	}
	return nil
}

// watchWrite runs one write to the tail, and records its outcome for health.
func (l *segmentLog) watchWrite(write func() error) error {
	if l.closed {
		return fs.ErrClosed
	}
	l.writingSince.Store(int64(now()))
	defer func() {
		took := now() - instant(l.writingSince.Swap(0))
		l.latency.Record(observe.LogSync, took)
		l.syncTimes.Record(took)
	}()
	if err := write(); err != nil {
		l.abandonTail()
		l.failure.Store(new(err))
		return err
	}
	l.failure.Store(nil)
	return nil
}

// writePending writes as many pending entries as one write takes, or starts a segment for them.
func (l *segmentLog) writePending() error {
	l.mu.Lock()
	next, last := l.durable+1, l.lastLocked()
	l.mu.Unlock()

	index := next
	for ; index <= last; index++ {
		r, err := l.read(index)
		if err != nil {
			return err
		}
		offset, added := uint32(0), false
		if l.tail != nil {
			offset, added = l.tail.add(r.Entry, r.kind)
		}
		if !added && index == next {
			return l.startSegment(next, len(r.Data))
		}
		if !added {
			break
		}
		l.mu.Lock()
		info := l.infoLocked(index)
		info.segment, info.offset = l.tail.number, offset
		l.mu.Unlock()
	}
	if err := l.tail.write(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = index - 1
	l.evictLocked(cacheBytes)
	return nil
}

func (l *segmentLog) startSegment(first Index, dataBytes int) (err error) {
	l.abandonTail()
	s := &segment{path: numberedPath(l.dir, segmentPrefix, l.nextNumber), number: l.nextNumber, first: first}
	s.sizeBytes = max(l.nextBytes, l.minBytes, int64(roundToBlock(segmentHeaderBytes+recordBytes(dataBytes))))

	source := filepath.Join(l.dir, sparePrefix+"new")
	recycled := len(l.spares) > 0 && s.sizeBytes <= l.maxBytes
	if recycled {
		source, l.spares, s.sizeBytes = l.spares[0], l.spares[1:], l.maxBytes
	}
	if l.tail, err = newAppender(l.fs, s, source, recycled); err != nil {
		// The next try takes the same name, and little room in case the disk is full.
		l.nextBytes = 0
		_, _ = l.fs.Remove(source), l.fs.Remove(s.path)
		return err
	}
	l.nextNumber, l.nextBytes = s.number+1, min(2*s.sizeBytes, l.maxBytes)
	l.moveMarker(s.number)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, s)
	return nil
}

// moveMarker neither syncs nor reports a failure, since the marker may lag.
func (l *segmentLog) moveMarker(number uint64) {
	path := numberedPath(l.dir, markerPrefix, number)
	if l.marker != "" && l.fs.Rename(l.marker, path) == nil {
		l.marker = path
	} else if file, err := l.fs.Create(path, 0); err == nil {
		l.marker, _ = path, file.Close()
	}
}

func (l *segmentLog) abandonTail() {
	if l.tail != nil {
		_ = l.tail.out.Close() // its writes were synchronous
		l.tail = nil
	}
}

// seal marks the last write as complete, so that later damage to it is not
// taken for a torn tail. It also retries after a failure.
func (l *segmentLog) seal() error {
	if err := l.flush(l.last()); err != nil {
		return err
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.failure.Load() == nil && (l.tail == nil || l.tail.sealed) {
		return nil
	}
	return l.watchWrite(func() error {
		if l.tail != nil {
			if _, added := l.tail.add(Entry{}, kindSeal); added {
				return l.tail.write()
			}
		}
		l.mu.Lock()
		next := l.durable + 1
		l.mu.Unlock()
		return l.startSegment(next, 0)
	})
}

// rest gives up the memory that only a busy log needs.
func (l *segmentLog) rest() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.tail != nil {
		l.tail.buffer = slices.Clip(bytes.Clone(l.tail.buffer))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.evictLocked(0)
}

// compact removes whole segments that hold nothing from keepFrom on. The oldest
// goes first, and is forgotten only once it has gone for good, so neither a
// crash nor a failure leaves a gap. Calls must not overlap.
func (l *segmentLog) compact(keepFrom Index) error {
	for {
		s, neededFrom, recycle := l.oldest()
		if s == nil || neededFrom > keepFrom {
			return nil
		}
		spare := numberedPath(l.dir, sparePrefix, s.number)
		if recycle = recycle && l.fs.Rename(s.path, spare) == nil; !recycle {
			if err := l.fs.Remove(s.path); err != nil {
				return err
			}
		}
		if err := l.fs.SyncDir(l.dir); err != nil {
			return err
		}
		l.forgetOldest(neededFrom)
		_ = s.file.Close() // only read
		if recycle {
			l.writeMu.Lock()
			l.spares = append(l.spares, spare)
			l.writeMu.Unlock()
		}
	}
}

// oldest returns the oldest segment, unless it is the only one, and the entry from which the others hold the log.
func (l *segmentLog) oldest() (s *segment, neededFrom Index, recycle bool) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) < 2 {
		return nil, 0, false
	}
	s, neededFrom = l.segments[0], l.segments[1].first
	for _, later := range l.segments[2:] {
		neededFrom = min(neededFrom, later.first)
	}
	if neededFrom > l.durable+1 {
		return nil, 0, false // a truncation has yet to reach the files
	}
	return s, neededFrom, s.sizeBytes == l.maxBytes && len(l.spares) < maxSpares
}

func (l *segmentLog) forgetOldest(neededFrom Index) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = l.segments[1:]
	if neededFrom > l.first {
		l.entries, l.first = l.entries[neededFrom-l.first:], neededFrom
		maps.DeleteFunc(l.configurations, func(index Index, _ []byte) bool { return index < neededFrom })
		l.evictLocked(cacheBytes)
	}
}

// reset empties the log, to continue at next.
func (l *segmentLog) reset(next Index) error {
	l.writeMu.Lock()
	l.mu.Lock()
	l.truncateLocked(l.first)
	l.first, l.durable = next, next-1
	l.mu.Unlock()
	err := l.watchWrite(func() error { return l.startSegment(next, 0) })
	l.writeMu.Unlock()
	if err != nil {
		return err
	}
	return l.compact(next)
}

func (l *segmentLog) close() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.closed = true
	l.abandonTail()
	for _, s := range l.segments {
		_ = s.file.Close() // only read
	}
}
