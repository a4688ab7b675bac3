package shard

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"flotilla/raft"
	"flotilla/resp"
)

// keptBufferBytes bounds the effects buffer that is kept for the next batch.
const keptBufferBytes = 4 << 20

// leadLoop is the only proposer. It opens an epoch whenever Raft makes this copy the leader.
func (s *Shard) leadLoop() {
	for s.ctx.Err() == nil {
		status, changed := s.group.Watch()
		if status.Leading && s.lead(status.Term, changed) {
			continue
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
		}
	}
}

// lead runs one epoch, and reports whether another may follow in the same term.
func (s *Shard) lead(term raft.Term, deposed <-chan struct{}) (again bool) {
	nonce := rand.Uint64() | 1
	s.mu.Lock()
	s.claim = nonce
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.claim = 0
		s.endEpoch()
	}()
	if s.group.Propose(term, epochChunk(nonce).encode()) != nil {
		return false
	}

	var pace pacer
	for {
		select {
		case <-deposed:
			return false
		case <-s.ctx.Done():
			return false
		case <-s.work:
		case <-pace.timeUp():
			pace.tick()
		}
		s.mu.Lock()
		if isOpen := s.own != nil && s.own.nonce == nonce && !s.own.over; !isOpen && s.claim != nonce {
			s.mu.Unlock()
			return true
		}
		var chunks []chunk
		var effects []byte
		if s.isDueToCut(&pace) {
			var at position
			at, effects = s.cut()
			chunks = slices.Collect(chunksOf(at, effects, s.own.flying.ownership))
		}
		if report := s.takeUseReport(); report != nil {
			chunks = append(chunks, chunk{kind: useReport, payload: report})
		}
		s.mu.Unlock()

		for _, c := range chunks {
			if s.group.Propose(term, c.encode()) != nil {
				return false
			}
		}
		if cap(effects) > keptBufferBytes {
			resp.Recycle(effects)
		}
	}
}

func (s *Shard) isDueToCut(pace *pacer) bool {
	e := s.own
	if e == nil || e.over || e.flying != nil || s.leases.recalls > 0 {
		return false
	}
	hasWork := e.open.runs > 0 || e.open.urgent || len(s.run.effects.Buf) > 0
	return pace.isDue(e, hasWork, len(s.run.effects.Buf))
}

// cut closes the open batch and returns its effects. Runs hold the lock throughout, so a batch is whole transactions.
func (s *Shard) cut() (at position, effects []byte) {
	e := s.own
	at, effects, s.run.effects.Buf = e.next, s.run.effects.Buf, e.spare
	if e.spare = effects[:0]; cap(effects) > keptBufferBytes {
		e.spare = nil
	}
	e.flying, e.open = e.open, newTicket(e.open.stamp+1)
	e.flying.sizeBytes, e.flying.cutAt = len(effects), time.Now()
	e.next.offset += int64(len(effects))
	e.flying.endOffset = e.next.offset
	e.transfer.tap(at, effects)
	if e.flying.onCut != nil {
		e.flying.onCut()
	}
	return at, effects
}

// HandOver passes the leadership to another copy and fails no command: it holds
// new ones back, and lets those that have been executed commit first.
func (s *Shard) HandOver(ctx context.Context, to raft.CopyID) error {
	term := s.group.Status().Term
	s.mu.Lock()
	if e := s.own; e != nil && !e.over {
		e.draining, e.open.urgent = true, true
		last := e.open
		s.recallAll()
		s.announce()
		s.wakeProposer()
		s.mu.Unlock()
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			e.draining = false
			if s.own == e && !s.group.Leads(e.term) {
				s.endEpoch()
			}
			s.announce()
		}()
		if err := last.waitOrCancel(ctx); err != nil {
			return err
		}
	} else {
		s.mu.Unlock()
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	return s.group.HandOver(ctx, term, to)
}

// handOverTimeout is well under the time for which commands are held.
const handOverTimeout = 500 * time.Millisecond
