package shard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"flotilla/slots"
)

// Phase is how far a move has got in one shard's log.
//
// The source streams the keys, freezes the slots, and then asks the target to
// own them. Whichever of Owned and Aborted comes first in the target's log
// decides the move for good. Only then does the source release or thaw.
type Phase string

// The phases.
const (
	Unbegun Phase = ""

	Arriving Phase = "arriving" // the keys are hidden
	Owned    Phase = "owned"
	Aborted  Phase = "aborted"

	Frozen   Phase = "frozen" // the keys are kept, but hidden
	Released Phase = "released"
	Thawed   Phase = "thawed"

	// Claimed is a move from nowhere, after which the shard owns exactly its slots.
	Claimed Phase = "claimed"
)

// Move is a change of owner. A shard takes part in one at a time, and their ids only grow.
type Move struct {
	ID    uint64       `json:"id"`
	Slots slots.Ranges `json:"slots"`
}

// ownership is which slots a shard serves, with its latest move. The shard's own log alone decides it.
type ownership struct {
	Owned slots.Ranges `json:"owned"`
	Move  Move         `json:"move"`
	Phase Phase        `json:"phase"`

	Lineage lineage `json:"lineage,omitzero"`
	intake
}

var errStaleMove = errors.New("the shard has begun a later move")

func (o ownership) phaseOf(move Move) Phase {
	if o.Move.ID != move.ID {
		return Unbegun
	}
	return o.Phase
}

// after returns the ownership after a step, which changes nothing if it does not follow from the present phase.
func (o ownership) after(move Move, next Phase) ownership {
	switch from := o.phaseOf(move); {
	case from == Unbegun && next == Claimed:
		o.Owned = move.Slots
	case from == Arriving && next == Owned, from == Frozen && next == Thawed:
		o.Owned = o.Owned.With(move.Slots...)
	case from == Unbegun && (next == Frozen || next == Released):
		o.Owned = o.Owned.Without(move.Slots...)
	case from == Unbegun && (next == Arriving || next == Aborted || next == Thawed),
		from == Arriving && next == Aborted, from == Frozen && next == Released:
	default:
		return o
	}
	o.Move, o.Phase = move, next
	return o
}

// hidden returns the slots whose keys the shard keeps, though they may be another's. It does not count, list, expire or evict them.
func (o ownership) hidden() slots.Ranges {
	if o.Phase == Arriving || o.Phase == Frozen {
		return o.Move.Slots
	}
	return nil
}

// stored returns the slots whose keys the shard keeps.
func (o ownership) stored() slots.Ranges { return o.Owned.With(o.hidden()...) }

func (o ownership) encode() []byte {
	encoded, _ := json.Marshal(o) // plain data
	return encoded
}

func decodeOwnership(encoded []byte) (o ownership, err error) {
	if err := json.Unmarshal(encoded, &o); err != nil {
		return o, fmt.Errorf("reading which slots the shard owns: %w", err)
	}
	return o, nil
}

// setOwnership puts an ownership into effect, on a leader as it executes and on a follower as it applies.
func (s *Shard) setOwnership(next ownership) {
	dropped := s.ownership.stored().Without(next.stored()...)
	for slot := range dropped.All() {
		s.keys.DB(0).DropSlot(slot)
	}
	lost := s.ownership.Owned.Without(next.Owned...).Set()
	s.ownership, s.owned = next, next.Owned.Set()
	s.keys.Hide(next.hidden())
	if lost != (slots.Set{}) {
		isLost := func(id keyID) bool { return lost.Has(slots.Of([]byte(id.name))) }
		s.spoilWatchesIf(isLost)
		s.releaseBlockedIf(isLost)
		s.recallAll()
		s.options.Witness.ChangedAll()
	}
	s.announce()
}

// Owns reports whether the Run may touch the keys of a slot.
func (r *Run) Owns(slot slots.Slot) bool { return r.shard.owned.Has(slot) }

// Owned returns all those slots.
func (r *Run) Owned() slots.Ranges { return r.shard.ownership.Owned }

// BeginFor is Begin for a Run that needs a slot. A copy that does not own it is not serving.
func (s *Shard) BeginFor(slot slots.Slot, access Access) (*Run, <-chan struct{}, error) {
	r, retry, err := s.Begin(access)
	if err == nil && !r.Owns(slot) {
		r, retry, err = nil, s.changed, ErrNotServing
		s.mu.Unlock()
	}
	return r, retry, err
}

// Step takes a move to the next phase, if it can go there, and returns the phase
// that is then committed. A step can be repeated. A step to Unbegun only asks.
func (s *Shard) Step(ctx context.Context, move Move, next Phase) (phase Phase, err error) {
	err = s.commit(ctx, func() error {
		phase, err = s.step(move, next)
		return err
	})
	return phase, err
}

func (s *Shard) step(move Move, next Phase) (Phase, error) {
	if move.ID < s.ownership.Move.ID {
		return Unbegun, errStaleMove
	}
	if after := s.ownership.after(move, next); after.phaseOf(move) != s.ownership.phaseOf(move) {
		s.logger.Info("a move of slots is "+string(next), zap.Uint64("move", move.ID))
		if next == Owned || next == Claimed || after.stored().Len() < s.ownership.stored().Len() {
			after.Lineage.branch(s.own.nonce)
		}
		s.setOwnership(after)
		s.own.open.ownership, s.own.open.wide = after.encode(), true
	}
	return s.ownership.phaseOf(move), nil
}

// commit runs change on the leader, and waits for the commit whatever the durability.
func (s *Shard) commit(ctx context.Context, change func() error) error {
	ticket, err := s.submit(change)
	if err != nil {
		return err
	}
	return ticket.waitOrCancel(ctx)
}

// submit runs change on the leader, and has its batch proposed at once.
func (s *Shard) submit(change func() error) (*Ticket, error) {
	if _, _, err := s.Begin(ownWrite); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	open := s.own.open
	open.urgent = true
	s.wakeProposer()
	return open, change()
}

// SealIfEmpty has a leader without keys serve no slot for as long as it stays open, so that none can arrive before it is closed.
func (s *Shard) SealIfEmpty(ctx context.Context) (isEmpty bool, err error) {
	err = s.commit(ctx, func() error {
		if isEmpty = s.keys.DB(0).StoredLen() == 0; isEmpty {
			s.owned = slots.Set{}
		}
		return nil
	})
	return isEmpty, err
}
