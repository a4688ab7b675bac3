package command

import (
	"fmt"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
	"flotilla/store"
)

// groupStates describes what a digest leaves out: every stream's counters and groups.
func groupStates(k *store.Keyspace) map[string]string {
	states := map[string]string{}
	for db := range k.Databases() {
		for e := range k.DB(db).All() {
			s := e.Stream()
			text := fmt.Sprintln(s.LastID, s.MaxDeletedID, s.EntriesAdded)
			for group := range s.Groups() {
				text += fmt.Sprintf("%q at %v\n", group.Name(), group.Position())
				for consumer := range group.Consumers() {
					text += fmt.Sprintf(" %q\n", consumer.Name)
					for id, delivery := range group.Owned(consumer.ID, store.StreamID{}) {
						text += fmt.Sprintln("  ", id, delivery.AtUnixMs, delivery.Count)
					}
				}
			}
			states[fmt.Sprintf("%d %s", db, e.Key().Name)] = text
		}
	}
	return states
}

// The follower's clock is behind, and its nodes are of another size.
func TestGroupsAreTheSameOnEveryCopy(t *testing.T) {
	g := oracle.NewGenerator(testseed.Choose(t), oracle.Streams)
	leader, follower := newTestNode(t, 2), newTestNode(t, 2)
	leader.Settings.StreamNodeEntries, follower.Settings.StreamNodeEntries, follower.NowUnixMs = 3, 5, 0
	compare := func(other *testNode, steps []oracle.Step) {
		got := groupStates(other.Keyspace)
		for key, want := range groupStates(leader.Keyspace) {
			if got[key] != want {
				t.Fatalf("a copy of %s has\n%swant\n%safter:\n%s", key, got[key], want, oracle.History(steps))
			}
		}
	}
	var steps []oracle.Step
	for range *stepsFlag {
		recorded := len(leader.Effects.Buf)
		leader.NowUnixMs += g.Int64N(3)
		steps = append(steps, g.Next())
		if _, err := leader.Do(steps[len(steps)-1].Args...); err != nil {
			t.Fatal(err)
		}
		if err := follower.Replay(leader.Effects.Buf[recorded:]); err != nil {
			t.Fatal(err)
		}
		compare(follower, steps)
	}
	replayed, loaded := leader.copies(t)
	compare(replayed, steps)
	compare(loaded, steps)
	if Digest(follower.Keyspace) != Digest(leader.Keyspace) {
		t.Errorf("the follower differs in %q", differingKeys(leader.Keyspace, follower.Keyspace))
	}
}

// A node or a leaf is allocated now and then, which rounds down to none.
func TestQueueCommandsSeldomAllocate(t *testing.T) {
	const rounds = 1000
	c, r := newUnobservedContext(t), new(Request)
	newWorkload("XGROUP CREATE s g 0 MKSTREAM", "XADD s 1-0 job x", "XREADGROUP GROUP g ann NOACK STREAMS s >").run(c, r)
	var workloads []workload
	for i := 1; i <= rounds+1; i++ {
		lines := fmt.Sprintf("XADD s MAXLEN ~ 500 1-* job x; XREAD STREAMS s +; XREADGROUP GROUP g ann STREAMS s >; "+
			"XRANGE s 1-%d +; XPENDING s g - + 5 ann; XCLAIM s g bob 0 1-%[1]d; XACK s g 1-%[1]d; XLEN s", i)
		workloads = append(workloads, newWorkload(strings.Split(lines, ";")...))
	}
	allocations := testing.AllocsPerRun(rounds, func() {
		workloads[0].run(c, r)
		workloads = workloads[1:]
	})
	if want := ":1\r\n:502\r\n"; allocations != 0 || !strings.HasSuffix(string(c.Reply.Buf), want) {
		t.Errorf("%v allocations, and the replies %q", allocations, c.Reply.Buf)
	}
}
