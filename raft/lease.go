package raft

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"
)

const (
	// electionTimeout is how long a follower stays loyal to a silent leader.
	electionTimeout = 300 * time.Millisecond
	// leaseDuration leaves a tenth of that for clocks that run at different rates.
	leaseDuration = electionTimeout * 9 / 10
)

// follower is what a leader knows of another copy, in one term.
type follower struct {
	term       Term
	acceptedAt instant // when the last request that it accepted was sent
	match      Index
	applied    Index
	receiving  Index // the snapshot being sent to it
	absent     bool  // a request with entries failed, and it has not caught up since
}

// lease tracks the followers' acknowledgements, and from them the time until
// which no other copy can be elected. voting keeps the other half of the promise.
type lease struct {
	term  atomic.Uint64
	until atomic.Int64

	mu          sync.Mutex
	followers   map[CopyID]*follower
	surrendered Term    // no lease in this term or before
	lentUntil   instant // see Lend
}

// HoldsLease reports whether this copy is certain to be the only leader since term began.
func (g *Group) HoldsLease(term Term) bool {
	return now() < instant(g.lease.until.Load()) && Term(g.lease.term.Load()) == term
}

// dropUnlessLeading comes before any part in an election. A copy that leads must
// take none, even without a lease: an answer that is on its way may give it one.
// One that has lent its lease counts as leading until that has run out.
func (l *lease) dropUnlessLeading(in *instance) (leads bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if leads = in.library().State() == hraft.Leader; !leads {
		l.until.Store(0)
	}
	return leads || now() < l.lentUntil
}

// update changes what is known of a follower, unless a later term has begun.
func (l *lease) update(id CopyID, term Term, change func(*follower)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.followers[id]
	if f == nil || f.term < term {
		f = &follower{term: term}
		l.followers[id] = f
	}
	if f.term == term {
		change(f)
	}
}

// renew sets the lease from the time at which a majority last heard this copy.
func (l *lease) renew(in *instance, term Term) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if term <= l.surrendered || !in.leads(term) {
		return
	}
	const always = math.MaxInt64 - leaseDuration
	heardAt := majorityLocked(l, in, term, always, func(f *follower) instant { return f.acceptedAt })
	if Term(l.term.Load()) != term {
		l.until.Store(0)
		l.term.Store(uint64(term))
	}
	l.until.Store(int64(heardAt + leaseDuration))
}

// surrender gives the lease up for the rest of term.
func (l *lease) surrender(term Term) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.surrendered = max(l.surrendered, term)
	l.until.Store(0)
}

// majorityMatch returns the last entry that a majority has, counting this copy.
func (l *lease) majorityMatch(in *instance, term Term) Index {
	l.mu.Lock()
	defer l.mu.Unlock()
	return majorityLocked(l, in, term, math.MaxUint64, func(f *follower) Index { return f.match })
}

// majorityLocked returns the highest value that a majority of the voters has reached.
func majorityLocked[T Index | instant](l *lease, in *instance, term Term, own T, value func(*follower) T) T {
	values := make([]T, 0, 8)
	for _, server := range in.servers() {
		f := l.followers[CopyID(server.ID)]
		switch {
		case server.Suffrage != hraft.Voter:
		case CopyID(server.ID) == in.g.options.ID:
			values = append(values, own)
		case f != nil && f.term == term:
			values = append(values, value(f))
		default:
			values = append(values, 0)
		}
	}
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}
