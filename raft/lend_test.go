package raft

import (
	"testing"
	"time"
)

func TestACopyThatHasLentItsLeaseTakesNoPartInElections(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	leader := c.leader()
	if granted := leader.Lend(leader.Status().Term, time.Hour); granted > leaseDuration {
		t.Errorf("lent for %v, which is beyond the lease", granted)
	}
	follower := c.others(leader)[0]
	if granted := follower.Lend(follower.Status().Term+1, time.Hour); granted != 0 {
		t.Errorf("lent for %v without a lease", granted)
	}

	// As if it had lent, and then stepped down.
	follower.lease.mu.Lock()
	follower.lease.lentUntil = now() + time.Hour
	follower.lease.mu.Unlock()
	if !follower.lease.dropUnlessLeading(follower.instance.Load()) {
		t.Error("it is free to vote")
	}
	if follower.Reclaim(); follower.lease.lentFor() > 0 {
		t.Error("the lease is still lent")
	}
}
