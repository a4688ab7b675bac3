package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"flotilla/slots"
)

// This file has the changes that a person asks for through CLUSTER.

// await calls check on the present routes until it is done or fails. The outcome is uncertain if ctx ends first.
func (n *Node) await(ctx context.Context, check func(*Routes) (isDone bool, err error)) error {
	for {
		routes := n.Routes()
		if isDone, err := check(routes); isDone || err != nil {
			return err
		}
		select {
		case <-routes.Changed:
		case <-time.After(stewardTick):
		case <-ctx.Done():
			return fmt.Errorf("%w, or is still under way; `flotilla cluster status` shows which", ErrUncertain)
		}
	}
}

// PlaceSlot moves a slot, with its keys, to a shard of node's and pins it there. It returns when it is served there.
func (n *Node) PlaceSlot(ctx context.Context, slot slots.Slot, node NodeID) error {
	return n.await(ctx, func(r *Routes) (bool, error) {
		if r.Layout == nil {
			return false, errNotReady
		}
		if pinned, owner := r.Layout.Pinned.Set(), r.For(slot); pinned.Has(slot) && owner != nil && owner.Nodes[0] == node && !r.placed.isMovingSlot(slot) {
			return true, nil
		}
		return false, n.insist(func(l *Layout) error { return l.place(slot, node) })
	})
}

func (l *Layout) isMovingSlot(slot slots.Slot) bool {
	return slices.ContainsFunc(l.Moves, func(m Move) bool { return hasSlot(m.Slots, slot) })
}

func hasSlot(ranges slots.Ranges, slot slots.Slot) bool {
	return slices.ContainsFunc(ranges, func(r slots.Range) bool { return r.First <= slot && slot <= r.Last })
}

// place takes the next step towards having a slot pinned on node. It waits for a move that has the slot, and for a newcomer's shard.
func (l *Layout) place(slot slots.Slot, node NodeID) error {
	to, err := l.homeShard(node)
	switch {
	case l.isMovingSlot(slot), err != nil && slices.Contains(l.Members, node) && !slices.Contains(l.Leaving, node):
		return ErrUnchanged
	case err != nil:
		return err
	}
	only := slots.Ranges{{First: slot, Last: slot}}
	move := Move{From: NoShard, To: to, Slots: only}
	if at := slices.IndexFunc(l.Shards, func(s ShardLayout) bool { return hasSlot(s.Slots, slot) }); at >= 0 {
		move.From = l.Shards[at].ID
	}
	isThere := move.From != NoShard && l.shard(move.From).Nodes[0] == node
	if isThere && hasSlot(l.Pinned, slot) {
		return ErrUnchanged
	}
	if l.Pinned = l.Pinned.With(only...); !isThere {
		// Starting it here saves a round of the metadata group on every slot of a reshard.
		l.Moves = append(l.Moves, move)
		(&planner{Layout: l}).startMoves()
	}
	return nil
}

// assigned returns the slots that a shard has, or is about to claim.
func (l *Layout) assigned() (busy slots.Set) {
	for _, s := range l.Shards {
		busy.Add(s.Slots)
	}
	for _, m := range l.Moves {
		busy.Add(m.Slots)
	}
	return busy
}

// HasKnown reports whether node is a member, or has been one since this node started.
func (n *Node) HasKnown(node NodeID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, isKnown := n.cards[node]
	return isKnown && n.record.Layout != nil
}

// Dismiss has a member leave, and returns when it has.
func (n *Node) Dismiss(ctx context.Context, node NodeID) error {
	if err := n.drain(node, false); err != nil {
		return err
	}
	return n.await(ctx, func(r *Routes) (bool, error) { return !slices.Contains(r.Layout.Members, node), nil })
}

// Suspicions counts the other members whose gossip does not see node.
func (n *Node) Suspicions(node NodeID) (members int) {
	if j := n.survey(); j != nil {
		for id, r := range j.reports {
			members += count(id != n.id && r != nil && slices.Contains(r.Unseen, node))
		}
	}
	return members
}

// Save returns once all that the node knows of its cluster is on disk.
func (n *Node) Save() error { return n.save() }
