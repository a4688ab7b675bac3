package raft

import "time"

// Lend lets the caller promise others that no other copy will lead for a while. It returns for how long: at most
// wanted, and within the lease. Until then this copy neither votes nor hands over, even if it stops leading.
func (g *Group) Lend(term Term, wanted time.Duration) (granted time.Duration) {
	l := &g.lease
	l.mu.Lock()
	defer l.mu.Unlock()
	start := now()
	if granted = min(wanted, instant(l.until.Load())-start); granted <= 0 || Term(l.term.Load()) != term {
		return 0
	}
	l.lentUntil = max(l.lentUntil, start+granted)
	return granted
}

// Reclaim says that nobody relies on an earlier Lend any more.
func (g *Group) Reclaim() {
	g.lease.mu.Lock()
	defer g.lease.mu.Unlock()
	g.lease.lentUntil = 0
}

func (l *lease) lentFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lentUntil - now()
}
