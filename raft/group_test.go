package raft

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"flotilla/disk"
	"flotilla/disk/disktest"
	"flotilla/raft/rafttest"
)

func TestCommitsSurviveLosingAllPower(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	var committed []string
	for range 3 {
		for range 10 {
			committed = append(committed, c.commit(c.random.IntN(3000)))
		}
		var restarts []func() *testCopy
		for _, m := range c.others(nil) {
			restarts = append(restarts, c.crash(m))
		}
		// Any majority must have them all.
		absent := c.random.IntN(3)
		restarts[(absent+1)%3]()
		restarts[(absent+2)%3]()
		c.converge(committed...)
		restarts[absent]()
	}
	c.converge(committed...)
}

func TestNothingCommitsUntilAMajorityHasSynced(t *testing.T) {
	for name, leaderHangs := range map[string]bool{"the leader and a follower hang": true, "both followers hang": false} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "a", "b", "c")
			c.converge()
			leader := c.leader()
			hung := c.others(leader)
			if leaderHangs {
				hung[0] = leader
			}
			resumeOne, resumeOther := hung[0].fs.Hang(), hung[1].fs.Hang()
			defer resumeOne()
			defer resumeOther()
			_ = leader.Propose(leader.Status().Term, []byte("unsynced"))
			time.Sleep(electionTimeout)
			for id, m := range c.running {
				if m.has("unsynced") {
					t.Errorf("%s applied an entry that one disk has", id)
				}
			}
			resumeOne()
			resumeOther()
			c.converge()
		})
	}
}

func TestSoleVoterSyncsBeforeItCommits(t *testing.T) {
	c := newCluster(t, "a")
	c.commit(1)
	c.create("b", nil)
	c.onLeader("a learner", func(ctx context.Context, leader *testCopy) error { return leader.AddLearner(ctx, "b") })
	leader := c.leader()
	resume := leader.fs.Hang()
	defer resume()
	must(t, leader.Propose(leader.Status().Term, []byte("unsynced")))
	time.Sleep(electionTimeout)
	if leader.has("unsynced") {
		t.Error("it applied an entry that is not on its disk")
	}
	resume()
	c.converge("unsynced")
}

// watchLeases fails the test if a copy holds a lease after another has begun to lead in a later term.
func watchLeases(t *testing.T, copies []*testCopy) (stop func()) {
	var stopped atomic.Bool
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for newest := Term(0); !stopped.Load(); time.Sleep(500 * time.Microsecond) {
			for _, m := range copies {
				if status := m.instance.Load().status(); status.Leading {
					newest = max(newest, status.Term)
				}
				if term := Term(m.lease.term.Load()); term < newest && m.HoldsLease(term) {
					t.Errorf("%s holds a lease for term %d, and term %d has had a leader", m.ID(), term, newest)
					return
				}
			}
		}
	})
	return func() {
		stopped.Store(true)
		watcher.Wait()
	}
}

func TestLeaseEndsBeforeASuccessorLeads(t *testing.T) {
	for name, cut := range map[string]func(c *cluster, leader, follower CopyID){
		"both ways": func(c *cluster, leader, _ CopyID) { c.network.Isolate(leader) },
		"calls":     func(c *cluster, leader, follower CopyID) { c.network.SetLink(leader, follower, rafttest.Cut) },
		"answers":   func(c *cluster, leader, follower CopyID) { c.network.SetLink(follower, leader, rafttest.Cut) },
		"after a delay": func(c *cluster, leader, follower CopyID) {
			c.network.SetLink(follower, leader, rafttest.Link{Delay: electionTimeout * 2 / 3})
			time.Sleep(electionTimeout / 3)
			c.network.SetLink(leader, follower, rafttest.Cut)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "a", "b", "c")
			defer watchLeases(t, c.others(nil))()
			before, old := c.commit(1), c.leader()
			for _, follower := range c.others(old) {
				cut(c, old.ID(), follower.ID())
			}
			after := c.commit(1, old)
			c.network.Heal()
			c.converge(before, after)
		})
	}
}

func TestAnswerThatArrivesAfterSteppingDownGivesNoLease(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	old := c.leader()
	term, in := old.Status().Term, old.instance.Load()
	c.network.Isolate(old.ID())
	eventually(t, "it to step down", func() bool { return !old.Leads(term) && !old.HoldsLease(term) })
	// It is free to vote from here on.
	old.lease.update(c.others(old)[0].ID(), term, func(f *follower) { f.acceptedAt = now() })
	old.lease.renew(in, term)
	if old.HoldsLease(term) {
		t.Error("it holds a lease")
	}
}

func TestSlowAndLossyLinks(t *testing.T) {
	c := newCluster(t, "a", "b", "c", "d", "e")
	defer watchLeases(t, c.others(nil))()
	for from := range c.running {
		for to := range c.running {
			c.network.SetLink(from, to, rafttest.Link{Delay: time.Duration(c.random.IntN(20)) * time.Millisecond, Loss: 0.02})
		}
	}
	var committed []string
	for range 30 {
		committed = append(committed, c.commit(100))
	}
	c.network.Heal()
	c.converge(committed...)
}

func TestHandOver(t *testing.T) {
	for _, founders := range [][]CopyID{{"a", "b"}, {"a", "b", "c"}} {
		t.Run(string(founders[len(founders)-1]), func(t *testing.T) {
			c := newCluster(t, founders...)
			defer watchLeases(t, c.others(nil))()
			var committed []string
			for range 6 {
				committed = append(committed, c.commit(1))
				c.onLeader("a handover", func(ctx context.Context, leader *testCopy) error {
					term := leader.Status().Term
					err := leader.HandOver(ctx, term, c.others(leader)[0].ID())
					if err == nil && (leader.HoldsLease(term) || leader.Status().Term <= term) {
						t.Errorf("after a handover from term %d, the status is %+v", term, leader.Status())
					}
					return err
				})
			}
			c.converge(committed...)
		})
	}
}

func TestInterruptedHandOverEndsInALease(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.converge()
	leader := c.leader()
	term, successor := leader.Status().Term, c.others(leader)[0]
	eventually(t, "the last acknowledgement", func() bool {
		return !leader.Leads(term) || !slices.ContainsFunc(leader.Members(), func(m Member) bool { return m.Match < leader.log.last() })
	})
	c.network.Isolate(successor.ID())
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := leader.HandOver(ctx, term, successor.ID()); err == nil {
		t.Fatal("handed over to a copy that is cut off")
	}
	value := c.commit(1, successor)
	c.network.Heal()
	c.converge(value)
}

func TestHandOverNeedsAnotherVoter(t *testing.T) {
	c := newCluster(t, "a")
	c.create("b", nil)
	c.onLeader("a learner", func(ctx context.Context, leader *testCopy) error { return leader.AddLearner(ctx, "b") })
	leader := c.leader()
	term := leader.Status().Term
	for _, to := range []CopyID{"a", "b", "stranger"} {
		if err := leader.HandOver(t.Context(), term, to); err == nil || !leader.HoldsLease(term) {
			t.Errorf("handing over to %s: error %v, lease %v", to, err, leader.HoldsLease(term))
		}
	}
}

func TestRetiredCopyVotesButDoesNotLead(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.converge()
	old := c.leader()
	retired, other := c.others(old)[0], c.others(old)[1]
	retired.Retire()
	c.crash(old)
	if leader := c.leader(); leader != other {
		t.Errorf("%s leads", leader.ID())
	}
}

func TestGrowFromOneCopyAndRemoveIt(t *testing.T) {
	c := newCluster(t, "a")
	founder := c.leader()
	var committed []string
	for range 8 {
		committed = append(committed, c.commit(smallMaxBytes/3))
	}
	must(t, founder.Group.Snapshot())
	for _, id := range []CopyID{"b", "c"} {
		c.create(id, nil)
		c.onLeader("a learner", func(ctx context.Context, leader *testCopy) error { return leader.AddLearner(ctx, id) })
		eventually(t, "it to catch up", func() bool {
			return slices.ContainsFunc(c.leader().Members(), func(m Member) bool { return m.ID == id && m.CaughtUp && !m.Voter })
		})
		c.onLeader("a promotion", func(ctx context.Context, leader *testCopy) error { return leader.Promote(ctx, id) })
		committed = append(committed, c.commit(1))
	}
	if full, _ := founder.Syncs(); full == 0 {
		t.Error("the first learner caught up without a snapshot")
	}
	c.onLeader("a removal", func(ctx context.Context, leader *testCopy) error { return leader.Remove(ctx, "a") })
	c.stop(founder)
	c.converge(committed...)

	// The configuration must come back from a snapshot too.
	for _, m := range c.others(nil) {
		must(t, m.Group.Snapshot())
		c.crash(m)()
	}
	c.converge(committed...)
	if members := c.leader().Members(); len(members) != 2 || !members[0].Voter || !members[1].Voter {
		t.Errorf("the members are %+v", members)
	}
}

func TestMinorityCannotRemoveTheMajority(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.converge()
	old := c.leader()
	c.network.Isolate(old.ID())
	for _, other := range c.others(old) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if old.Remove(ctx, other.ID()) == nil {
			t.Errorf("it removed %s", other.ID())
		}
		cancel()
	}
	value := c.commit(1, old)
	c.network.Heal()
	c.converge(value)
	if members := old.Members(); len(members) != 3 {
		t.Errorf("its members are %+v", members)
	}
}

// strand leaves a leader cut off, with entries that will never commit.
func (c *cluster) strand(entries int) *testCopy {
	c.converge()
	old := c.leader()
	c.network.Isolate(old.ID())
	for range entries {
		_ = old.Propose(old.Status().Term, []byte("stranded"))
	}
	return old
}

func TestConflictingLogIsTruncated(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	old := c.strand(20)
	value := c.commit(1, old)
	c.network.Heal()
	c.converge(value)
	c.crash(old)()
	if slices.Contains(c.converge(value), "stranded") {
		t.Error("an entry that no follower had was committed")
	}
}

func TestConflictingLogIsReplacedByOneSnapshot(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	old := c.strand(0)
	shared := old.log.last()
	for range 300 { // past the snapshot's index
		_ = old.Propose(old.Status().Term, []byte("stranded"))
	}
	var committed []string
	for _, m := range c.others(old) {
		eventually(t, "compaction", func() bool {
			committed = append(committed, c.commit(smallMaxBytes/3, old))
			must(t, m.Group.Snapshot())
			first, _ := m.log.FirstIndex()
			return Index(first) > shared+2
		})
	}
	c.network.Heal()
	c.converge(committed...)
	var snapshots int64
	for _, m := range c.running {
		full, _ := m.Syncs()
		snapshots += full
	}
	if snapshots < 1 || snapshots > 2 { // an unplanned election may add one
		t.Errorf("it was sent %d snapshots", snapshots)
	}
	c.crash(old)()
	if slices.Contains(c.converge(committed...), "stranded") {
		t.Error("an entry that no follower had was committed")
	}
}

func TestInstallSurvivesPowerLossAtEveryStep(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	committed, victim := []string{c.commit(1)}, c.others(c.leader())[0]
	for step := int64(1); ; step++ {
		restart := c.crash(victim)
		committed = append(committed, c.compactAll(victim)...)
		c.network.Isolate(victim.ID())
		victim = restart()
		var steps atomic.Int64
		fsys, random, found := victim.fs, rand.New(rand.NewPCG(c.random.Uint64(), 0)), make(chan *disktest.FS, 1)
		fsys.Intercept(func(disktest.Op, string) error {
			if steps.Add(1) == step {
				found <- fsys.PowerOff(random)
			}
			return nil
		})
		c.network.Heal()
		eventually(t, "the install or the power loss", func() bool { return len(found) > 0 || victim.has(committed[len(committed)-1]) })
		if steps.Swap(step) < step {
			t.Logf("the power failed at each of %d steps", step-1)
			return
		}
		c.stop(victim)
		victim = c.start(victim.ID(), <-found, victim.dir)
		c.converge(committed...)
	}
}

func TestInstallOutlastsFailedSyncs(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	old := c.strand(0)
	committed := c.compactAll(old)
	var steps atomic.Int64
	old.fs.Intercept(func(op disktest.Op, _ string) error {
		if op == disktest.SyncDir && slices.Contains([]int64{1, 3, 5}, steps.Add(1)) {
			return syscall.EIO
		}
		return nil
	})
	c.network.Heal()
	c.converge(committed...)
	old.fs.Intercept(nil)
	c.crash(old)()
	c.converge(committed...)
}

func TestDamagedSnapshotIsNotSpread(t *testing.T) {
	c := newCluster(t, "a")
	for range 8 {
		c.commit(smallMaxBytes / 3)
	}
	leader := c.leader()
	must(t, leader.Group.Snapshot())
	leader.fs.FlipBit(numberedPath(leader.dir, snapshotPrefix, uint64(leader.snapshot.Load().Index)), 800)
	learner := c.create("b", nil)
	must(t, leader.AddLearner(t.Context(), "b"))
	eventually(t, "the leader to fail", func() bool { return leader.failure.Load() != nil })
	if err := *leader.failure.Swap(nil); !disk.IsDamage(err) || len(learner.list()) > 0 {
		t.Errorf("the leader failed with %v, and the learner has %d values", err, len(learner.list()))
	}
}

func TestReloadOvertakenByASnapshot(t *testing.T) {
	c := newCluster(t, "a")
	var committed []string
	for range 8 {
		committed = append(committed, c.commit(smallMaxBytes/3))
	}
	// The machine has been saved. It is restored from the old files before the new one has its name.
	m, restored, compacted := c.leader(), make(chan struct{}), make(chan struct{})
	m.journal.mu.Lock()
	m.onRestore = func() {
		close(restored)
		<-compacted
	}
	m.journal.mu.Unlock()
	m.fs.Intercept(func(op disktest.Op, path string) error {
		if op == disktest.Rename && strings.Contains(path, draftPrefix) {
			m.Reload()
			<-restored
		}
		return nil
	})
	err := m.Group.Snapshot()
	close(compacted)
	must(t, err)
	eventually(t, "the reload", func() bool { return !m.Loading() || m.failure.Load() != nil })
	if values := m.list(); !slices.Equal(values, committed) {
		t.Errorf("it has %d of %d values", len(values), len(committed))
	}
}

func TestLeaderWithABadDiskGivesWayAndRejoins(t *testing.T) {
	for name, breakDisk := range map[string]func(*disktest.FS) (mend func()){
		"hung": (*disktest.FS).Hang,
		"full": (*disktest.FS).Fill,
		"failing syncs": func(fsys *disktest.FS) func() {
			fsys.Intercept(func(op disktest.Op, _ string) error { return map[disktest.Op]error{disktest.Sync: syscall.EIO}[op] })
			return func() { fsys.Intercept(nil) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "a", "b", "c")
			defer watchLeases(t, c.others(nil))()
			before, old := c.commit(1), c.leader()
			term, mend := old.Status().Term, breakDisk(old.fs)
			defer mend()
			_ = old.Propose(term, []byte(c.value(2*smallMaxBytes)))
			during := c.commit(1, old)
			eventually(t, "it to give up", func() bool { return !old.Status().Leading && old.DiskError() != nil })
			mend()
			c.converge(before, during)
			c.crash(old)()
			c.converge(before, during)
		})
	}
}

func TestSoleVoterOutlastsAFullDisk(t *testing.T) {
	c := newCluster(t, "a")
	c.commit(1)
	m, value := c.leader(), c.value(2*smallMaxBytes)
	term, free := m.Status().Term, m.fs.Fill()
	must(t, m.Propose(term, []byte(value)))
	eventually(t, "the error", func() bool { return errors.Is(m.DiskError(), syscall.ENOSPC) })
	time.Sleep(2 * electionTimeout)
	if m.has(value) || !m.HoldsLease(term) {
		t.Errorf("applied %v, lease %v", m.has(value), m.HoldsLease(term))
	}
	free()
	eventually(t, "the commit", func() bool { return m.has(value) && m.DiskError() == nil })
	c.crash(m)()
	c.converge(value)
}

func TestCopyIsLoadingUntilItHasReplayedItsLog(t *testing.T) {
	a := applier{replayTo: 10, wake: make(chan struct{}, 1)}
	a.commit(12)
	if a.applied.Store(9); !a.isLoading() {
		t.Error("it is ready before the end of the log that it started with")
	}
	if a.applied.Store(10); a.isLoading() {
		t.Error("it is loading when merely behind")
	}
}

func TestSoleVoterThatPromotedADeadLearnerIsElectedAgain(t *testing.T) {
	c := newCluster(t, "a")
	learner := c.create("b", nil)
	c.onLeader("a learner", func(ctx context.Context, leader *testCopy) error { return leader.AddLearner(ctx, "b") })
	c.converge()
	leader := c.leader()
	restart := c.crash(learner)
	_ = leader.Promote(t.Context(), "b") // it may step down first
	eventually(t, "it to step down", func() bool { return !leader.Status().Leading })
	// A sole voter's lease has no end, and stepping down can come before its next renewal.
	leader.lease.until.Store(math.MaxInt64)
	restart()
	c.converge()
}

func TestCompactionJustAfterANeedlessInstall(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	for range 8 {
		c.commit(smallMaxBytes / 3)
	}
	committed := c.converge()
	m := c.others(c.leader())[0]
	c.network.Isolate(m.ID())
	must(t, m.install(nil, snapshotLabel{Index: 1, Term: 1})) // it has that entry, so only the library starts again
	must(t, m.Group.Snapshot())
	c.network.Heal()
	c.converge(committed...)
}

func TestCallsBehindAStuckCopyAreBounded(t *testing.T) {
	c := newCluster(t, "a")
	m := c.leader()
	m.voting.order.Lock()
	defer m.voting.order.Unlock()
	call := func() *link {
		conn, err := c.network.Dial("a", "a")
		must(t, err)
		l := newLink(conn)
		must(t, l.sendRequest(&request{kind: appendRequest}))
		return l
	}
	for range maxAnswering {
		call()
	}
	eventually(t, "the calls to wait", func() bool { return m.answering.Load() == maxAnswering })
	if _, err := call().receiveResponse(); err == nil {
		t.Error("one more was answered")
	}
}
