package raft

import (
	"sync"
	"time"
)

// yieldFor is how long a copy that has granted a pre-vote holds back its own
// campaign. Two that campaign at once split the vote, and lose a whole timeout.
const yieldFor = 100 * time.Millisecond

// voting decides when this copy may vote or campaign. It never does either
// within electionTimeout of hearing a leader, or of starting, since it may have
// heard one just before: leases rest on that. The exception is a handover, whose
// leader has surrendered its lease.
type voting struct {
	// order is held from the check of a request until the library has taken it,
	// so that the library sees requests in the order of their checks.
	order sync.Mutex
	self  CopyID

	mu           sync.Mutex
	heardAt      instant
	heardTerm    Term
	heardFrom    CopyID // empty once a connection from it has closed
	handoverTerm Term   // its leader asked this copy to succeed it
	quietUntil   instant
	yieldedTo    CopyID
	retired      bool
}

func (v *voting) start(self CopyID, preferred bool) {
	v.self, v.heardAt = self, now()
	if !preferred {
		v.quietUntil = now() + 2*electionTimeout
	}
}

// neverHeard spares a new group the wait. Every leader's term is above the founding one, and is stored before it is answered.
func (v *voting) neverHeard() { v.heardAt -= electionTimeout }

func (v *voting) silence() time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	return now() - v.heardAt
}

func (v *voting) hungUp(id CopyID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.heardFrom == id {
		v.heardFrom = ""
	}
}

// HearsLeader reports whether a follower's leader seems to be running: it has
// neither hung up nor missed a few heartbeats. This turns false well before an election.
func (g *Group) HearsLeader() bool {
	v := &g.voting
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.heardFrom != "" && now()-v.heardAt < electionTimeout/2
}

// admit reports whether the library may see a request, given its present term.
func (v *voting) admit(from CopyID, r *request, current Term, leads bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch r.kind {
	case appendRequest:
		if r.term >= max(current, v.heardTerm) {
			v.heardAt, v.heardTerm, v.heardFrom = now(), r.term, from
		}
		return true
	case timeoutNowRequest:
		// The library checks no term here, so a delayed request could depose a later leader.
		if r.term != current || from != v.self && (v.retired || r.term != v.heardTerm) {
			return false
		}
		v.handoverTerm = r.term
		return true
	default:
		return v.isFreeLocked(leads) || r.kind == transferVoteRequest && r.term > v.heardTerm
	}
}

func (v *voting) isFreeLocked(leads bool) bool {
	return !leads && now()-v.heardAt >= electionTimeout
}

// mayAsk reports whether this copy may send a request for votes.
func (v *voting) mayAsk(r *request, leads bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch r.kind {
	case transferVoteRequest:
		return r.term == v.handoverTerm+1
	case preVoteRequest:
		return v.isFreeLocked(leads) && !v.retired && now() >= v.quietUntil
	default:
		return v.isFreeLocked(leads)
	}
}

// yield notes a pre-vote granted to candidate.
func (v *voting) yield(candidate CopyID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.quietUntil, v.yieldedTo = now()+yieldFor, candidate
}

// givesWay breaks the tie between two copies that granted each other's pre-votes.
func (v *voting) givesWay() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return now() < v.quietUntil && v.yieldedTo < v.self
}

// WasHandedOver reports whether this copy campaigned for term because its leader asked it to.
func (g *Group) WasHandedOver(term Term) bool {
	g.voting.mu.Lock()
	defer g.voting.mu.Unlock()
	return g.voting.handoverTerm+1 == term
}

// Retire keeps this copy from leading again. It still votes and replicates.
func (g *Group) Retire() {
	g.voting.mu.Lock()
	defer g.voting.mu.Unlock()
	g.voting.retired = true
}
