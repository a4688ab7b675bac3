package shard

import (
	"maps"
	"math"
	"sync"
	"time"

	"flotilla/store"
)

// Another node may repeat the replies about a hot key for as long as it has a lease on the key. A write to the key
// recalls the leases, and its batch is not cut until each has been returned or has run out. Nothing shows a write
// before its batch commits, so no leased reply is stale.
const (
	// MaxLease is the longest that a write waits for a node that does not answer.
	MaxLease = 200 * time.Millisecond
	// quietBeforeLease is how long a key that has been leased must go unwritten before it is leased again.
	quietBeforeLease = 100 * time.Millisecond
	maxLeasedKeys    = 1024
	// In one round, a borrower is given a lease for each request only once, and for only so many on each key.
	leaseRound     = MaxLease / 4
	leasesPerRound = 64
)

// Borrower is a node that holds leases.
type Borrower interface {
	// Recall is called under the shard's lock. The Borrower calls returned, without that lock, once the node has dropped the key.
	Recall(db int, key string, returned func())
}

type leases struct {
	keys  map[keyID]*leasedKey
	loans int // in keys
	// recalls counts the keys that are being recalled. While there are any, no batch is cut and nothing is lent.
	recalls int
}

type leasedKey struct {
	loans     map[Borrower]*loan
	writtenAt time.Time
	// isRecalled says that the key has changed here, and that a borrower may still show its old value.
	isRecalled bool
}

// loan is one borrower's leases on one key.
type loan struct {
	until      time.Time
	roundBegan time.Time
	requests   map[uint64]bool // of this round
}

// IsHot reports whether a key is looked up at hotkey-threshold or more.
func (r *Run) IsHot(db int, key store.Key) bool {
	rate := r.shard.hot.Rate(db, key.Hash, r.began)
	return rate > 0 && rate >= r.shard.options.Settings.Load().HotKeyRate
}

// Lease lets a borrower repeat the reply to a read of key that the Run has just executed, and returns for how long,
// which may be not at all. The borrower must hear of it before the Run ends. Equal requests have equal fingerprints.
func (r *Run) Lease(to Borrower, db int, key store.Key, fingerprint uint64) time.Duration {
	s, now := r.shard, time.Now()
	leased := s.leases.keys[keyID{db, string(key.Name)}]
	switch {
	case !r.leading || s.leases.recalls > 0 || r.needsOpen || !s.isCommitted(key):
		return 0
	case leased == nil && len(s.leases.keys) >= maxLeasedKeys, leased != nil && now.Sub(leased.writtenAt) < quietBeforeLease:
		return 0
	case leased == nil:
		leased = &leasedKey{loans: map[Borrower]*loan{}}
		s.leases.keys[keyID{db, string(key.Name)}] = leased
	}
	l := leased.loans[to]
	if l == nil {
		l = &loan{requests: map[uint64]bool{}}
		leased.loans[to] = l
		s.leases.loans++
	}
	if now.Sub(l.roundBegan) >= leaseRound {
		l.roundBegan = now
		clear(l.requests)
	}
	if l.requests[fingerprint] || len(l.requests) >= leasesPerRound {
		return 0
	}
	l.requests[fingerprint] = true

	lifeMs := min(r.context.AgesAt(db, key)-s.options.Now().UnixMilli()-1, math.MaxInt32)
	granted := s.group.Lend(s.own.term, min(MaxLease, time.Duration(lifeMs)*time.Millisecond))
	if until := time.Now().Add(granted); until.After(l.until) {
		l.until = until
	}
	return granted
}

// isCommitted reports whether the leader is sure that a key has no write in either of the uncommitted batches.
func (s *Shard) isCommitted(key store.Key) bool {
	e := s.own
	stamp := *e.stampOf(key)
	isInOpen := e.open.wide || stamp == e.open.stamp && len(s.run.effects.Buf) > 0
	return !e.over && !isInOpen && (e.flying == nil || !e.flying.wide && stamp != e.flying.stamp)
}

// CountLeasedReads adds a borrower's reads of a key to the statistics, to the key's heat and, for some, to its uses.
func (s *Shard) CountLeasedReads(db int, key store.Key, reads, uses int64) {
	if r, _, err := s.BeginFor(key.Slot, Read); err == nil {
		defer s.mu.Unlock()
		s.hot.Add(db, key.Hash, reads, r.began, s.options.Settings.Load().HotKeyRate)
		r.context.CountReads(db, key, reads, uses)
	}
}

// recallWritten comes with each write to a key.
func (s *Shard) recallWritten(by ClientID, db int, name []byte) {
	if leased := s.leases.keys[keyID{db, string(name)}]; leased != nil {
		if leased.writtenAt = time.Now(); len(leased.loans) > 0 {
			s.recall(by, keyID{db, string(name)}, leased)
		}
	}
}

func (s *Shard) recallAll() {
	for id, leased := range s.leases.keys {
		s.recall(0, id, leased)
	}
}

func (s *Shard) recall(by ClientID, id keyID, leased *leasedKey) {
	out := 0
	for borrower, l := range leased.loans {
		left := time.Until(l.until)
		if left <= 0 {
			continue
		}
		out++
		returned := sync.OnceFunc(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if out--; out == 0 {
				leased.isRecalled = false
				// A client that was told of the write at once may since have cached a leased reply.
				s.options.Witness.Changed(by, []byte(id.name))
				s.endRecall()
			}
		})
		time.AfterFunc(left, returned)
		borrower.Recall(id.db, id.name, returned)
	}
	if s.leases.loans -= len(leased.loans); out > 0 {
		s.leases.recalls, leased.isRecalled = s.leases.recalls+1, true
	}
	clear(leased.loans)
}

func (s *Shard) endRecall() {
	if s.leases.recalls--; s.leases.recalls > 0 {
		return
	}
	if s.wakeProposer(); s.leases.loans == 0 {
		s.group.Reclaim()
	}
}

// outwaitEarlierLeases is for a copy that has just been opened. If it is the only voter, it leads again at once.
func (s *Shard) outwaitEarlierLeases() {
	s.leases.recalls++
	time.AfterFunc(MaxLease, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.endRecall()
	})
}

// sweep forgets the leases that have run out, and the keys that may be leased as if for the first time.
func (ls *leases) sweep() {
	now := time.Now()
	for id, leased := range ls.keys {
		before := len(leased.loans)
		maps.DeleteFunc(leased.loans, func(_ Borrower, l *loan) bool { return now.After(l.until) })
		if ls.loans -= before - len(leased.loans); len(leased.loans) == 0 && !leased.isRecalled && now.Sub(leased.writtenAt) >= quietBeforeLease {
			delete(ls.keys, id)
		}
	}
}
