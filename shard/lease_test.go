package shard

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"flotilla/command"
	"flotilla/slots"
	"flotilla/store"
)

// silentBorrower never returns a lease, like a node that is frozen or cut off.
type silentBorrower struct{}

func (silentBorrower) Recall(int, string, func()) {}

var hotKey = store.MakeKey([]byte("hot"))

// tryLease returns how long a lease on hotKey is, and when it ends at the earliest.
func (m *testCopy) tryLease() (length time.Duration, until time.Time) {
	m.within(Read, func(c *client) {
		asked := time.Now()
		length = c.Lease(silentBorrower{}, 0, hotKey, rand.Uint64())
		until = asked.Add(length)
	})
	return length, until
}

func (c *cluster) lease() (leader *testCopy, until time.Time) {
	eventually(c.t, "a lease", func() bool {
		var length time.Duration
		leader = c.leader()
		length, until = leader.tryLease()
		return length > 0
	})
	return leader, until
}

func TestNothingShowsAChangeBeforeItsLeasesEnd(t *testing.T) {
	t.Parallel()
	write := func(line string) func(*cluster, *testCopy) error {
		return func(_ *cluster, leader *testCopy) error { return leader.do(Write, line).wait() }
	}
	readAfterWrite := func(_ *cluster, leader *testCopy) error {
		leader.do(Write, "SET hot 2")
		return leader.do(Read, "GET hot").wait()
	}
	for name, change := range map[string]struct {
		isAsync bool
		show    func(*cluster, *testCopy) error
	}{
		"write":       {false, write("SET hot 2")},
		"async write": {true, write("SET hot 2")},
		"read":        {false, readAfterWrite},
		"async read":  {true, readAfterWrite},
		"flush":       {true, write("FLUSHALL")},
		"swap":        {false, write("SWAPDB 0 1")},
		"eviction": {false, func(c *cluster, leader *testCopy) error {
			c.settings.Store(&Settings{Commands: command.DefaultSettings(), Eviction: command.Eviction{Policy: command.PolicyNamed("allkeys-random")}})
			leader.SetBudget(1)
			return leader.within(Write, func(c *client) { c.MakeRoom() }).wait()
		}},
		"move": {false, func(c *cluster, leader *testCopy) error {
			_, err := leader.Step(c.t.Context(), Move{ID: 1, Slots: slots.Ranges{{First: hotKey.Slot, Last: hotKey.Slot}}}, Frozen)
			return err
		}},
		"handover": {false, func(c *cluster, leader *testCopy) error {
			return leader.HandOver(c.t.Context(), c.others(leader)[0].id)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newClusterWith(t, slots.Ranges{{Last: slots.Count - 1}}, "a", "b", "c")
			c.commit("SET hot 1")
			c.setAsync(change.isAsync)
			eventually(t, "the change", func() bool {
				leader, until := c.lease()
				err := change.show(c, leader)
				if early := time.Until(until); err == nil && early > 0 {
					t.Errorf("it showed %v before the lease ended", early)
				}
				return err == nil
			})
		})
	}
}

func TestAKeyThatIsBeingWrittenIsNotLeased(t *testing.T) {
	c := newCluster(t, "a")
	leader, _ := c.lease()
	for start, last := time.Now(), time.Now(); time.Since(start) < 2*MaxLease; time.Sleep(time.Millisecond) {
		before := time.Now()
		leader.do(Write, "INCR hot")
		eventually(t, "the write to commit, or wait", func() bool {
			leader.mu.Lock()
			defer leader.mu.Unlock()
			return !leader.isAhead() || leader.leases.recalls > 0
		})
		if length, _ := leader.tryLease(); time.Since(last) >= quietBeforeLease {
			break // the test has stalled, so the key may have been quiet
		} else if last = before; length > 0 {
			t.Fatal("a lease was granted just after a write")
		}
	}
	c.lease()
}

func TestALeaseEndsBeforeItsKey(t *testing.T) {
	c := newCluster(t, "a")
	c.commit("SET hot 1 PX 100")
	if length, _ := c.leader().tryLease(); length > 100*time.Millisecond && !strings.HasPrefix(c.commit("PTTL hot"), ":-") {
		t.Errorf("the lease is for %v", length)
	}
}

func TestAWatchIsSpoiledByAWriteThatALeaseStillHides(t *testing.T) {
	c := newCluster(t, "a")
	eventually(t, "a watch within a lease", func() (isInTime bool) {
		leader, until := c.lease()
		leader.do(Write, "INCR hot")
		leader.within(Read, func(c *client) {
			var w Watch
			defer c.Unwatch(&w)
			c.Watch(&w, 0, hotKey.Name)
			if isInTime = time.Now().Before(until); isInTime && c.Intact(&w) {
				t.Error("a client could read the old value now, and its EXEC would pass")
			}
		})
		return isInTime
	})
}
