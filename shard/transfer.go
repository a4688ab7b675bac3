package shard

import (
	"bytes"
	"context"
	"errors"
	"runtime"

	"flotilla/slots"
)

const (
	// pieceBytes is about how much of a move is sent at once, and so executes in one hold of the target's lock.
	pieceBytes = 256 << 10
	// maxTappedBytes bounds the effects that wait to be sent. Past it the move is given up, and tried again.
	maxTappedBytes = 128 << 20
)

var (
	errTransferSpoiled = errors.New("a flush, a change of leader or a flood of writes interrupted the move")
	errAlreadyBegun    = errors.New("the move has been tried before")
)

// transfer is one end of a move's stream. It lasts no longer than its epoch.
type transfer struct {
	shard   *Shard
	move    Move
	spoiled bool

	// On the source: the batches cut since they were last taken.
	isSource    bool
	tapped      []tappedBatch
	tappedBytes int

	// On the target: the batch with the last piece.
	written *Ticket
}

type tappedBatch struct {
	offset  int64
	effects []byte
}

// tap is given every batch as it is cut.
func (t *transfer) tap(at position, effects []byte) {
	if t != nil && t.isSource && !t.spoiled && len(effects) > 0 {
		t.tapped, t.tappedBytes = append(t.tapped, tappedBatch{at.offset, bytes.Clone(effects)}), t.tappedBytes+len(effects)
		t.spoiled = t.tappedBytes > maxTappedBytes && len(t.tapped) > 1
	}
}

func (t *transfer) spoil() {
	if t != nil {
		t.spoiled = true
	}
}

// check is called under the lock.
func (t *transfer) check() error {
	if e := t.shard.own; e == nil || e.over || e.transfer != t || t.spoiled {
		return errTransferSpoiled
	}
	return nil
}

func (s *Shard) beginTransfer(ctx context.Context, move Move, first Phase) (*transfer, error) {
	t := &transfer{shard: s, move: move, isSource: first == Unbegun}
	return t, s.commit(ctx, func() error {
		if s.ownership.phaseOf(move) != Unbegun {
			return errAlreadyBegun
		}
		_, err := s.step(move, first)
		if err == nil {
			s.own.transfer = t
		}
		return err
	})
}

func (t *transfer) end() {
	t.shard.mu.Lock()
	defer t.shard.mu.Unlock()
	if e := t.shard.own; e != nil && e.transfer == t {
		e.transfer = nil
	}
}

// stepOn takes a step only if the stream is whole.
func (t *transfer) stepOn(ctx context.Context, next Phase) (phase Phase, err error) {
	err = t.shard.commit(ctx, func() error {
		if err = t.check(); err == nil {
			phase, err = t.shard.step(t.move, next)
		}
		return err
	})
	return phase, err
}

// Import is the target's end of a move.
type Import struct{ transfer *transfer }

// BeginImport logs that a move is arriving. It fails if the move has been begun or decided before.
func (s *Shard) BeginImport(ctx context.Context, move Move) (Import, error) {
	t, err := s.beginTransfer(ctx, move, Arriving)
	return Import{t}, err
}

// Write executes effects from the source. It waits for the commit of the piece before, so
// that the source reads on during this one's, and clients never queue behind more than two.
func (i Import) Write(ctx context.Context, effects []byte) error {
	t, s := i.transfer, i.transfer.shard
	ticket, err := s.submit(func() error {
		if err := t.check(); err != nil || s.ownership.phaseOf(t.move) != Arriving {
			return errTransferSpoiled
		}
		return s.replayOwn(effects)
	})
	if err != nil {
		return err
	}
	if len(effects) > 2*pieceBytes { // the source allows time for a large piece only while it sends it
		t.written = ticket
	}
	err, t.written = t.written.waitOrCancel(ctx), ticket
	return err
}

// replayOwn has the leader execute effects as a follower would, and adds them to the open batch.
func (s *Shard) replayOwn(effects []byte) error {
	s.run.effects.Append(s.replay.DB, nil, effects)
	s.prepare(&s.replay, s.options.Now())
	err := s.replay.Replay(effects)
	if s.run.effects.DB = s.replay.DB; err != nil {
		s.endEpoch() // which discards what was half done
	}
	return err
}

// Own decides the move in the target's favour, unless it has been aborted, and returns the verdict.
func (i Import) Own(ctx context.Context) (Phase, error) {
	defer i.transfer.end()
	return i.transfer.stepOn(ctx, Owned)
}

// Weigh returns the memory that each of some slots takes. It holds the lock for one slot at a time.
func (s *Shard) Weigh(ranges slots.Ranges) (sizesBytes []int64, err error) {
	for slot := range ranges.All() {
		r, _, err := s.Begin(StaleRead)
		if err != nil {
			return nil, err
		}
		sizesBytes = append(sizesBytes, s.keys.DB(0).SlotBytes(slot))
		r.End()
		runtime.Gosched()
	}
	return sizesBytes, nil
}
