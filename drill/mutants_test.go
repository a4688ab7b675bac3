//go:build mutants

package drill

import "testing"

// These tests take one safeguard at a time out of the server, and expect to be told.

func TestMutantWithoutTheCommitWait(t *testing.T) {
	mutant := overlay(t, edit{"shard/run.go", "case written != nil && !async || ", "case "})
	mustCatch(t, mutantOptions(t, mutant, "partition-leader"), lost)
}

func TestMutantWithoutTheLeaseCheck(t *testing.T) {
	mutant := overlay(t, edit{"shard/run.go", " || !s.group.HoldsLease(e.term):", ":"})
	mustCatch(t, mutantOptions(t, mutant, "pause-leader"), func(r *Result) int { return r.StaleReads })
}

// stalledProposer is a delay that the scheduler may cause by itself, but that no fault from outside a process can:
// a proposer that has checked its term sleeps until its node has lost the leadership and won it again.
var stalledProposer = edit{"raft/group.go", "	in.library().Apply(data, 0)\n", `
	holdsEffects := len(data) > 32 && strings.Contains(g.options.Dir, "shard")
	if sleep(g.ctx, 10*time.Millisecond) && holdsEffects && !g.HoldsLease(term) { // a pause will probably fall in this sleep
		for end := now() + 10*time.Second; now() < end && (g.Status().Term == term || !g.Status().Leading) && sleep(g.ctx, time.Millisecond); {
		}
	}
	g.instance.Load().library().Apply(data, 0)
`}

func TestMutantWithoutTheChunkGuard(t *testing.T) {
	unguarded := edit{"shard/machine.go", "case c.at == position{s.committed.epoch, s.committed.offset + s.heldBytes}:", "case true:"}
	mustCatch(t, mutantOptions(t, overlay(t, stalledProposer, unguarded), "pause-leader"), func(r *Result) int { return len(r.Violations) })
}

// The stall alone does no harm, so what the test above finds is the guard's absence.
func TestMutantWithOnlyAStalledProposerPasses(t *testing.T) {
	o := mutantOptions(t, overlay(t, stalledProposer), "pause-leader")
	if o.Duration = oneFault; !mustRun(t, o).Passed {
		t.Error("the drill failed")
	}
}
