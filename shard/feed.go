package shard

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"sort"
	"sync/atomic"

	"flotilla/raft"
)

// Why a replica cannot go on from where it is.
var (
	ErrOtherHistory = errors.New("the shard's replication id is another")
	ErrBehindLog    = errors.New("the log no longer reaches back to that offset")
	ErrAheadOfCopy  = errors.New("this copy has not reached that offset")
)

// Feed reads the committed stream from the log, for one replica, on a leader or a follower.
// It buffers one batch at most. Until it is closed, the log is kept from where it reads.
type Feed struct {
	shard   *Shard
	history string

	read   position // the end of the last whole batch
	held   [][]byte // the chunks of a batch whose last has not come
	heldTo int64    // the offset after those

	nextIndex  atomic.Uint64
	sentOffset atomic.Int64
}

// ResumeFeed returns a Feed of what follows an offset. ErrNotServing says that the copy cannot tell yet.
func (s *Shard) ResumeFeed(history string, offset int64) (*Feed, error) {
	s.mu.Lock()
	// The log of a recovered copy may hold entries that the old history never had.
	isSure := s.keys != nil && s.group.HasRecovered() && s.ownership.Lineage.Seizures >= s.group.Status().Term.Seizures()
	s.mu.Unlock()

	b := &s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	marks := b.marksFrom(s.group.FirstIndex())
	after := sort.Search(len(marks), func(i int) bool { return marks[i].Offset > offset })
	switch {
	case !isSure || b.history == "":
		return nil, ErrNotServing
	case history != b.history:
		return nil, ErrOtherHistory
	case offset > b.end.Offset:
		return nil, ErrAheadOfCopy
	case offset == b.end.Offset:
		return s.addFeed(history, b.end, offset), nil
	case after == 0:
		return nil, ErrBehindLog
	}
	return s.addFeed(history, marks[after-1], offset), nil
}

// History returns the replication id of the stream that the image is from.
func (i *Image) History() string { return i.ownership.Lineage.History }

// LibrariesVersion returns that of the last libraries that the stream had carried. Its Feed carries only later ones.
func (i *Image) LibrariesVersion() uint64 { return i.ownership.Lineage.Libraries }

func (i *Image) mark() mark { return mark{i.index, i.epoch, i.Offset} }

// Feed returns a Feed of what the image lacks.
func (i *Image) Feed() (*Feed, error) {
	if i.ownership.Phase == Arriving { // the stream goes on building keys that the image leaves out
		return nil, fmt.Errorf("%w: slots are moving in", ErrNotServing)
	}
	s := i.shard
	s.mu.Lock() // the entry that committed the image is then published
	defer s.mu.Unlock()
	s.run.effects.DB = -1 // not every reader of the stream looks for its database in the file
	s.backlog.mu.Lock()
	defer s.backlog.mu.Unlock()
	return s.addFeed(i.History(), i.mark(), i.Offset), nil
}

// addFeed is called under the backlog's lock.
func (s *Shard) addFeed(history string, from mark, offset int64) *Feed {
	f := &Feed{shard: s, history: history, read: position{from.Epoch, from.Offset}, heldTo: from.Offset}
	f.nextIndex.Store(uint64(from.Index + 1))
	f.sentOffset.Store(offset)
	s.backlog.feeds[f] = struct{}{}
	return f
}

// Close lets the log go.
func (f *Feed) Close() {
	b := &f.shard.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.feeds, f)
}

// UnsentBytes returns how much of the committed stream the Feed has yet to write. Any goroutine may call it.
func (f *Feed) UnsentBytes() int64 {
	b := &f.shard.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end.Offset - f.sentOffset.Load()
}

// Send writes the stream as it commits, and flushes whenever it has caught up. It returns only an error.
func (f *Feed) Send(ctx context.Context, out *bufio.Writer) error {
	s := f.shard
	for index := raft.Index(f.nextIndex.Load()) - 1; ; {
		end, history, grown := s.backlog.watch(index)
		if history != f.history {
			return ErrOtherHistory
		}
		if end.Index == index {
			if err := out.Flush(); err != nil {
				return err
			}
			select {
			case <-grown:
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-s.ctx.Done():
				return ErrNotServing
			}
		}
		for ; index < end.Index; index++ {
			if err := f.sendEntry(index+1, out); err != nil {
				return err
			}
			f.nextIndex.Store(uint64(index + 2))
		}
	}
}

// sendEntry lets the same chunks count as machine.Apply did.
func (f *Feed) sendEntry(index raft.Index, out *bufio.Writer) error {
	data, err := f.shard.group.ReadApplied(index)
	if err != nil {
		return fmt.Errorf("reading entry %d: %w", index, err)
	} else if data == nil {
		return nil
	}
	c, err := decodeChunk(data)
	switch {
	case err != nil:
		return err
	case c.kind == epochEntry:
		f.read.epoch, f.held, f.heldTo = index, nil, f.read.offset
	case c.kind != useReport && c.at == position{f.read.epoch, f.heldTo}:
		f.held, f.heldTo = append(f.held, c.effects()), f.heldTo+int64(len(c.effects()))
		if c.kind != partialChunk {
			return f.sendHeld(out)
		}
	}
	return nil
}

func (f *Feed) sendHeld(out *bufio.Writer) error {
	for _, effects := range f.held {
		f.read.offset += int64(len(effects))
		if unsent := f.read.offset - f.sentOffset.Load(); unsent > 0 {
			if _, err := out.Write(effects[int64(len(effects))-unsent:]); err != nil {
				return err
			}
			f.sentOffset.Store(f.read.offset)
		}
	}
	clear(f.held)
	f.held = f.held[:0]
	return nil
}

// EndOffset returns where in the stream a committed ticket's batch ends, or 0 given nil.
func (t *Ticket) EndOffset() int64 {
	if t == nil {
		return 0
	}
	return t.endOffset
}
