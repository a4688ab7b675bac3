package cluster

import (
	"slices"

	"flotilla/raft"
)

// A leaving node keeps its votes until its copies have been rebuilt. If two such nodes were switched off before
// that, a group of three could be left without a majority for good. So one that knows that its time is running out
// withdraws: its groups go on at once with the copies that remain, as they would have to anyway.
// It says all this on its card, which takes no quorum and outlives it.

// departure is how far a member is on its way out.
type departure uint8

const (
	staying     departure = iota
	evacuating            // the planner is to have it leave
	vanished              // it is leaving, and gossip no longer sees it; never on a card
	withdrawing           // it is about to be switched off
)

func (n *Node) announceDeparture(d departure) {
	n.askedToLeave.Store(true)
	n.mu.Lock()
	n.departure = d
	n.mu.Unlock()
	n.refreshCard()
	n.nudge()
}

// Evacuate is Leave for a node that is going to be switched off in any case, until only so many
// remain. It accepts fewer copies and absent nodes, but not that the data will not fit.
func (n *Node) Evacuate(remaining int) error {
	status := n.Status()
	err := checkMemory(status, status.Nodes, remaining, min(n.Layout().Copies, remaining))
	if err == nil {
		n.announceDeparture(evacuating)
	}
	return err
}

// Withdraw follows Evacuate. It asks the leaders of the node's groups to remove it now, and reports whether they all have.
func (n *Node) Withdraw() bool {
	n.announceDeparture(withdrawing)
	j := n.survey()
	return !slices.ContainsFunc(n.localCopies(), func(c *localCopy) bool {
		leader, lead := j.leader(c.id)
		return leader == "" || slices.ContainsFunc(lead.Members, func(m raft.Member) bool { return m.ID == c.group.ID() })
	})
}

func (n *Node) departures(l *Layout) map[NodeID]departure {
	n.mu.Lock()
	defer n.mu.Unlock()
	departures := map[NodeID]departure{}
	for _, node := range l.Members {
		if departures[node] = n.cards[node].Departure; !n.alive[node] && slices.Contains(l.Leaving, node) {
			departures[node] = max(departures[node], vanished)
		}
	}
	return departures
}

// nextWithdrawal names a member to remove without waiting for its replacement, if there is one. No step
// leaves the group without a live majority, so those that have vanished may have to go first.
func nextWithdrawal(members []raft.Member, departures map[NodeID]departure, self raft.CopyID) raft.CopyID {
	isWithdrawing := func(m raft.Member) bool { return departures[NodeOf(m.ID)] == withdrawing }
	if departures[NodeOf(self)] == withdrawing || !slices.ContainsFunc(members, isWithdrawing) {
		return ""
	}
	for _, m := range members {
		if departures[NodeOf(m.ID)] >= vanished && canSpare(members, m) {
			return m.ID
		}
	}
	return ""
}

// letGo has the nodes that ask for it leave, short of the last.
func (p *planner) letGo() {
	for _, node := range p.Members {
		if p.seen[node].isGoing && !slices.Contains(p.Leaving, node) && len(without(p.activeMembers(), node)) > 0 {
			p.leave(node)
			p.step("node %s is about to be switched off, and leaves", node.Short())
		}
	}
}
