package shard

import (
	"flotilla/command"
	"flotilla/raft"
	"flotilla/store"
)

// machine is the shard as its Raft group sees it.
type machine struct{ *Shard }

func (m machine) Apply(entry raft.Entry) error {
	c, err := decodeChunk(entry.Data)
	if err != nil {
		return err
	}
	s := m.Shard
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.kind == epochEntry:
		err = s.applyEpoch(entry, c.nonce())
	case c.kind == useReport:
		if s.own == nil {
			s.prepare(&s.replay, s.options.Now())
			err = s.replay.LearnUses(c.payload)
		}
	case c.at == position{s.committed.epoch, s.committed.offset + s.heldBytes}:
		err = s.applyChunk(entry.Index, c)
	case s.own != nil && c.at.epoch == s.committed.epoch:
		s.endEpoch() // Raft dropped an earlier chunk of this copy's
	}
	if err != nil {
		s.unload() // so that the keyspace is neither read nor saved
	} else if s.heldBytes == 0 {
		s.wholeIndex = entry.Index
		s.publish()
	}
	return err
}

// applyEpoch ends the previous epoch: no chunk of it counts from here on.
func (s *Shard) applyEpoch(entry raft.Entry, nonce uint64) error {
	diverged := s.isAhead()
	s.resolveOwn(ErrLost)
	if diverged {
		s.logger.Info("reloading, to drop writes that were executed here but never committed")
		return raft.ErrDiverged
	}
	s.committed.epoch, s.held, s.heldBytes = entry.Index, nil, 0
	s.ownership.Lineage.enterEpoch(entry.Term, nonce)
	if nonce == s.claim {
		s.beginEpoch(entry.Term)
	}
	return nil
}

func (s *Shard) applyChunk(index raft.Index, c chunk) (err error) {
	s.heldBytes += int64(len(c.effects()))
	effects := c.effects()
	if s.own != nil {
		s.own.stalledTicks = 0
	} else if c.kind == partialChunk || s.held != nil {
		s.held = append(s.held, c.effects()...)
		effects = s.held
	}
	if c.kind == partialChunk {
		return nil
	}
	s.committed.offset += s.heldBytes
	s.held, s.heldBytes = nil, 0
	if s.own != nil {
		s.commitFlying(index)
		return nil
	}
	s.prepare(&s.replay, s.options.Now())
	if err := s.replay.Replay(effects); err != nil || c.kind != ownershipChunk {
		return err
	}
	next, err := decodeOwnership(c.payload)
	if err == nil {
		s.setOwnership(next)
		s.upstream.Store(new(next.Lineage.Upstream))
	}
	return err
}

// replayObserver passes on the changes that a follower applies.
type replayObserver struct{ shard *Shard }

func (o replayObserver) Changed(db int, key store.Key) {
	o.shard.spoilWatches(db, key.Name)
	o.shard.options.Witness.Changed(Replayed, key.Name)
}

func (o replayObserver) Replaced(db int) {
	o.shard.replaceWatched(db)
	o.shard.options.Witness.ChangedAll()
}

func (replayObserver) Read(int, store.Key)                           {}
func (replayObserver) Event(command.EventClass, string, int, []byte) {}
