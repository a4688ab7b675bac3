package command

import (
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
)

// TestCopiesMatchTheLeader runs random commands under a clock that leaps, and checks
// that effects and snapshots both reproduce the outcome.
func TestCopiesMatchTheLeader(t *testing.T) {
	eachMix(t, oracle.Families(), func(t *testing.T, families []*oracle.Family) {
		g := oracle.NewGenerator(testseed.Choose(t), families...)
		leader, follower := newTestNode(t, 2), newTestNode(t, 2)
		var steps []oracle.Step
		for range *stepsFlag {
			recorded := len(leader.Effects.Buf)
			if leader.NowUnixMs += g.Int64N(3); g.IntN(200) == 0 {
				leader.NowUnixMs += g.Int64N(1e11) // some years, so that a share of the keys expires
				leader.ExpireDue(g.IntN(3))
			}
			step := g.Next()
			steps = append(steps, step)
			if _, err := leader.Do(step.Args...); err != nil {
				t.Fatalf("%v\n%s", err, oracle.History(steps))
			}
			if err := follower.Replay(leader.Effects.Buf[recorded:]); err != nil {
				t.Fatalf("%v\n%s", err, oracle.History(steps))
			}
			if len(steps)%50 == 0 && Digest(follower.Keyspace) != Digest(leader.Keyspace) {
				t.Fatalf("after %d steps the follower differs in %q", len(steps), differingKeys(leader.Keyspace, follower.Keyspace))
			}
		}

		// A digest leaves out expiry times and the like, so compare what reads see too.
		replayed, loaded := leader.copies(t)
		replayed.Mode, loaded.Mode = Stale, Stale
		for range *stepsFlag / 3 {
			step := g.Next()
			spec := resolve(toArgs(step.Args...))
			if spec == nil || spec.Flags&ReadOnly == 0 || spec.Name == "object|encoding" {
				continue
			}
			recorded := len(leader.Effects.Buf)
			for _, other := range []*testNode{replayed, loaded} {
				if err := step.Check(other, leader); err != nil {
					t.Fatalf("a copy (shown as Flotilla) and its leader (as Redis) disagree: %v", err)
				}
			}
			// The leader's read may have expired a hash's last field, or cached a count.
			for _, other := range []*testNode{replayed, loaded, follower} {
				if err := other.Replay(leader.Effects.Buf[recorded:]); err != nil {
					t.Fatal(err)
				}
			}
		}
		if len(replayed.Effects.Buf) > 0 || Digest(replayed.Keyspace) != Digest(follower.Keyspace) {
			t.Error("stale reads changed something")
		}
	})
}

func TestReplayRefusesWhatNoLeaderRecords(t *testing.T) {
	for stream, want := range map[string]string{
		"*2\r\n$3\r\nGET\r\n$1\r\n":                             "not a whole command",
		"*1\r\n$4\r\nNOPE\r\n":                                  "unknown command",
		"*1\r\n$4\r\nINFO\r\n":                                  "not an effect",
		"*2\r\n$6\r\nSELECT\r\n$2\r\n16\r\n":                    "out of range",
		"*4\r\n$4\r\nLSET\r\n$1\r\nk\r\n$1\r\n0\r\n$1\r\nv\r\n": "no such key",
	} {
		if err := newTestNode(t, 2).Replay([]byte(stream)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", stream, err, want)
		}
	}
}
