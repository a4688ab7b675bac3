package cluster

import (
	"slices"

	"flotilla/raft"
)

// The functions in this file decide a group leader's next step. They do no I/O.

// wantedCopy is a copy that the layout asks for, as its node's card describes it.
type wantedCopy struct {
	node  NodeID
	id    raft.CopyID // empty until the node has made it
	alive bool
	aside bool // it would rather not lead
}

type membershipStep uint8

const (
	noStep membershipStep = iota
	addLearner
	promote
	remove
)

// isObsolete reports whether a member's node should hold no copy, or has rebuilt it since.
func isObsolete(member raft.CopyID, wanted []wantedCopy) bool {
	node, rebuilds := parseCopyID(member)
	at := slices.IndexFunc(wanted, func(w wantedCopy) bool { return w.node == node })
	if at < 0 {
		return true
	}
	_, latest := parseCopyID(wanted[at].id)
	return rebuilds < latest
}

// nextMembershipStep adds a copy as a learner, promotes it once it has caught up, and
// only then removes the one that it replaces. No step leaves the group without a live majority.
func nextMembershipStep(members []raft.Member, wanted []wantedCopy, self raft.CopyID) (membershipStep, raft.CopyID) {
	voters, live := countVoters(members)
	allVote := true
	for _, w := range wanted {
		at := slices.IndexFunc(members, func(m raft.Member) bool { return NodeOf(m.ID) == w.node && !isObsolete(m.ID, wanted) })
		switch {
		case at < 0 && w.id != "" && w.alive:
			return addLearner, w.id
		case at >= 0 && !members[at].Voter && members[at].CaughtUp && live+1 > (voters+1)/2:
			return promote, members[at].ID
		}
		allVote = allVote && at >= 0 && members[at].Voter
	}
	for _, m := range members {
		if m.ID != self && isObsolete(m.ID, wanted) && (!m.Voter || allVote) && canSpare(members, m) {
			return remove, m.ID
		}
	}
	return noStep, ""
}

func countVoters(members []raft.Member) (voters, live int) {
	for _, m := range members {
		voters, live = voters+count(m.Voter), live+count(m.Voter && m.Live)
	}
	return voters, live
}

// canSpare reports whether removing a member leaves a live majority, or makes no difference to it.
func canSpare(members []raft.Member, m raft.Member) bool {
	voters, live := countVoters(members)
	return !m.Voter || live-count(m.Live) > (voters-1)/2
}

// isAsWanted reports whether the members are the wanted copies, and all vote.
func isAsWanted(members []raft.Member, wanted []wantedCopy) bool {
	return len(members) == len(wanted) && !slices.ContainsFunc(members, func(m raft.Member) bool { return !m.Voter || isObsolete(m.ID, wanted) })
}

// chooseSuccessor names the copy that should lead instead of self, if any. That is
// urgent when self is unwilling or still loading; otherwise it is the preferred copy.
func chooseSuccessor(members []raft.Member, wanted []wantedCopy, self raft.CopyID) (to raft.CopyID, isUrgent bool) {
	isReady := func(w wantedCopy) bool {
		return slices.ContainsFunc(members, func(m raft.Member) bool { return m.ID == w.id && m.Voter && m.CaughtUp })
	}
	isFit := func(w wantedCopy) bool { return isReady(w) && !w.aside }
	if isUrgent = !slices.ContainsFunc(wanted, func(w wantedCopy) bool { return w.id == self && isFit(w) }); !isUrgent {
		wanted = wanted[:1]
	}
	if at := slices.IndexFunc(wanted, isFit); at >= 0 && wanted[at].id != self {
		return wanted[at].id, isUrgent
	}
	return "", false
}

// hasSuccessor reports whether a leader that stands aside has anybody to wait for: a willing voter that is up.
// Gossip's word counts too, because a leader that has only just been elected has had no answer from anyone.
func hasSuccessor(members []raft.Member, wanted []wantedCopy) bool {
	return slices.ContainsFunc(wanted, func(w wantedCopy) bool {
		return !w.aside && slices.ContainsFunc(members, func(m raft.Member) bool { return m.ID == w.id && m.Voter && (m.Live || w.alive) })
	})
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
