package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"flotilla/raft"
)

const readinessTick = 100 * time.Millisecond

// The reasons for not being ready. Strangers may read them, so they name nothing.
var (
	errBlank      = errors.New("waiting to form or join a cluster")
	errNewcomer   = errors.New("waiting for a place in the cluster")
	errDeparted   = errors.New("no longer a member of the cluster")
	errLoading    = errors.New("loading data")
	errLeaderless = errors.New("waiting to hear from a leader")
	errBehind     = errors.New("catching up with a leader")
	errDiskFails  = errors.New("the disk takes no writes")
)

// arrival says whether the node's copies have been seen to count towards their majorities.
type arrival struct {
	cluster string // in which they have, if any
	awaited error  // otherwise
}

// Ready says why the cluster cannot rely on this node yet, or returns nil.
//
// A node becomes ready once each of its copies has loaded and votes, and its leader
// finds it caught up. From then on only its own faults count. Elections, absent peers and
// copies that it is given later do not, since they would affect every node at once.
func (n *Node) Ready() error {
	l, arrived := n.Layout(), n.arrival.Load()
	switch {
	case l == nil || arrived == nil:
		return errBlank
	case l.hasEnded(n.id):
		return errDeparted
	case slices.ContainsFunc(n.localCopies(), func(c *localCopy) bool { return c.group.DiskError() != nil }):
		return errDiskFails
	case arrived.cluster != l.Cluster:
		return arrived.awaited
	}
	return nil
}

// forgetArrival makes the node prove itself anew, as it must when it has lost a copy.
func (n *Node) forgetArrival() { n.arrival.Store(&arrival{awaited: errLoading}) }

// arrivalLoop asks the leaders in the background, so that Ready never waits and costs them nothing.
func (n *Node) arrivalLoop() {
	for ; n.ctx.Err() == nil; sleep(n.ctx, readinessTick) {
		l, before := n.Layout(), n.arrival.Load()
		if l == nil || before != nil && before.cluster == l.Cluster {
			continue
		}
		next := &arrival{cluster: l.Cluster, awaited: errNewcomer} // should it move to another cluster
		if err := n.checkArrival(l); err != nil {
			next = &arrival{awaited: err}
		}
		if n.arrival.CompareAndSwap(before, next) && next.cluster != "" {
			n.logger.Info("ready")
		}
	}
}

func (n *Node) checkArrival(l *Layout) error {
	if l.hasEnded(n.id) || slices.Contains(l.Newcomers, n.id) {
		return errNewcomer
	}
	led := map[NodeID][]*localCopy{}
	for id, holders := range l.groups() {
		if !slices.Contains(*holders, n.id) {
			continue
		}
		c := n.localCopy(id)
		if c == nil || c.group.Loading() {
			return errLoading
		}
		leader := NodeOf(c.group.Status().Leader)
		led[leader] = append(led[leader], c)
	}
	if led[""] != nil {
		return errLeaderless
	}
	ctx, cancel := context.WithTimeout(n.ctx, reportTimeout)
	defer cancel()
	for leader, copies := range led {
		r, err := call[Report](ctx, n, leader, reportService, struct{}{})
		if err != nil {
			return errLeaderless
		}
		for _, c := range copies {
			lead, isReplaying := r.Copies[c.id], c.shard != nil && !c.group.HasRecovered()
			if isReplaying || !lead.Serving || !pullsWeight(c.group.ID(), lead.Members, n.wantedCopies(l, c.id)) {
				return errBehind
			}
		}
	}
	return nil
}

// pullsWeight reports whether a copy votes and keeps up, and any lost copy that it replaces
// has been removed. Until then the group needs three votes of four, and can spare no other node.
func pullsWeight(self raft.CopyID, members []raft.Member, wanted []wantedCopy) bool {
	return slices.ContainsFunc(members, func(m raft.Member) bool { return m.ID == self && m.Voter && m.CaughtUp }) &&
		!slices.ContainsFunc(members, func(m raft.Member) bool { return m.Voter && !m.Live && isObsolete(m.ID, wanted) })
}
