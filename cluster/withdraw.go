package cluster

import (
	"slices"

	"flotilla/raft"
)

// A leaving node keeps its votes until its copies have been rebuilt. If two such nodes were switched off before
// that, a group of three could be left without a majority for good. So one that knows that its time is running out
// withdraws: its groups go on at once with the copies that remain, as they would have to anyway.

// Withdraw asks the leaders of a leaving node's groups to remove it now, and reports whether they all have.
func (n *Node) Withdraw() bool {
	n.isWithdrawing.Store(true)
	n.refreshCard()
	j := n.survey()
	return !slices.ContainsFunc(n.localCopies(), func(c *localCopy) bool {
		leader, lead := j.leader(c.id)
		return leader == "" || slices.ContainsFunc(lead.Members, func(m raft.Member) bool { return m.ID == c.group.ID() })
	})
}

// departure is how far a group's member is on its way out.
type departure uint8

const (
	staying     departure = iota // or leaving at leisure
	vanished                     // it is leaving, and gossip no longer sees it
	withdrawing                  // it is about to be switched off
)

func (n *Node) departures(l *Layout) map[NodeID]departure {
	n.mu.Lock()
	defer n.mu.Unlock()
	departures := map[NodeID]departure{}
	for _, node := range l.Leaving {
		if !n.alive[node] {
			departures[node] = vanished
		} else if n.cards[node].Withdrawing {
			departures[node] = withdrawing
		}
	}
	return departures
}

// nextWithdrawal names a member to remove without waiting for its replacement, if there is one. No step
// leaves the group without a live majority, so those that have vanished may have to go first.
func nextWithdrawal(members []raft.Member, departures map[NodeID]departure, self raft.CopyID) raft.CopyID {
	isWithdrawing := func(m raft.Member) bool { return departures[NodeOf(m.ID)] == withdrawing }
	if departures[NodeOf(self)] != staying || !slices.ContainsFunc(members, isWithdrawing) {
		return ""
	}
	for _, m := range members {
		if departures[NodeOf(m.ID)] != staying && canSpare(members, m) {
			return m.ID
		}
	}
	return ""
}
