package cluster

import (
	"context"
	"errors"
	"slices"

	"flotilla/raft"
)

// ErrNoSuccessor says that no other copy could lead a shard.
var ErrNoSuccessor = errors.New("no other copy is ready to lead")

// PassLeadership makes another copy the one that should lead the only shard, and returns when it does.
func (n *Node) PassLeadership(ctx context.Context) error {
	j := n.survey()
	if j == nil {
		return errNotReady
	}
	placed := j.layout.Shards[0]
	group := placed.ID.Group()
	leader, lead, _ := j.group(group, placed.Nodes)
	at := slices.IndexFunc(placed.Nodes, func(node NodeID) bool {
		r := j.reports[node]
		return node != leader && r != nil && !r.Aside && r.Copies[group].DiskError == "" &&
			slices.ContainsFunc(lead.Members, func(m raft.Member) bool { return m.ID == r.Copies[group].ID && m.Voter && m.CaughtUp })
	})
	if at < 0 {
		return ErrNoSuccessor
	}
	if err := n.Update(func(l *Layout) error { return l.Prefer(placed.Nodes[at], placed.ID) }); err != nil {
		return err
	}
	return n.await(ctx, func(r *Routes) (bool, error) {
		return len(r.Shards) > 0 && r.Shards[0].Led && r.Shards[0].Leader.ID != leader, nil
	})
}

// OffsetAt returns how much of the shard's stream a node's copy has, or 0 unless this node is that one or the leader.
func (r *Route) OffsetAt(node NodeID) int64 {
	if r.Local == nil {
		return 0
	}
	if NodeOf(r.Local.Group().ID()) == node {
		return r.Local.Summary().Offset
	}
	for id, offset := range r.Local.FollowerOffsets() {
		if NodeOf(id) == node {
			return offset
		}
	}
	return 0
}
