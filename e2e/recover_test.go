package e2e

import (
	"context"
	"testing"
)

func TestRecoverAsksFirstAndBringsBackEveryGroup(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s)
		survivor, lost := f.Nodes[2], f.Nodes[:2]
		mentions(t, exits(t, 0, "cluster", "recover", "--addr", survivor.Addr), "nothing to recover")
		f.stock()
		f.converged()
		for _, node := range lost {
			node.Kill()
		}

		mentions(t, exits(t, 1, "cluster", "recover", "--addr", survivor.Addr),
			"The metadata group restarts on "+survivor.Addr, "shard-0 restarts from the copy on "+survivor.Addr, "may be lost", lost[0].Addr, "--yes")
		if err := survivor.Do(patiently(t), "SET", "key", 1).Err(); err == nil {
			t.Fatal("a minority took a write without a recovery")
		}
		mentions(t, survivor.Do(patiently(t), "FLOTILLA", "RECOVER", "another-plan").Err(), "nothing was done")

		exits(t, 0, "cluster", "recover", "--yes", "--addr", survivor.Addr)
		f.Nodes, f.Spares = f.Nodes[2:], lost
		f.healthy()
		f.hasStock()
		f.do("CONFIG", "SET", "timeout", 100)

		for _, node := range lost {
			must(t, node.Wipe())
		}
		f.grow(2)
		f.hasCopies(3)
		f.hasStock()
	})
}

func TestRecoverOfOneShardKeepsOutTheNodeThatWasGivenUp(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded, "--copies", "2")
	f.stock()
	f.hasCopies(2)
	lost := f.Nodes[2]
	lost.Kill()
	must(t, f.Dismiss(patiently(t), lost))
	mentions(t, exits(t, 0, "cluster", "recover", "--yes", "--addr", f.Nodes[0].Addr), "shard-1 restarts", "shard-2 restarts")
	f.healthy()
	f.isEven(2)

	must(t, lost.Start())
	eventually(t, "the node to stop", func(context.Context) error { return expect(!lost.Running(), "%s", lost.LogTail(3)) })
	f.hasCopies(2)
	f.hasStock()
}

func TestBlankFoundersOfALargerClusterFoundNoSecondOne(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := startWithSpares(t, sharded, 1)
	survivor := f.grow(1)[0]
	before, founders := statusOf(t, survivor), f.Others(survivor)
	for _, node := range founders {
		must(t, node.Wipe())
	}
	must(t, f.Start())
	for _, node := range founders {
		awaitLog(t, node, "not admitted to the cluster yet")
	}

	mentions(t, exits(t, 0, "cluster", "recover", "--yes", "--addr", survivor.Addr), "The metadata group restarts", "ALL its keys are lost")
	f.healthy()
	f.isEven(3)
	if after := statusOf(t, founders[0]); after.Cluster != before.Cluster {
		t.Errorf("the cluster was %s, and is %s", before.Cluster, after.Cluster)
	}
	f.stock()
	f.hasCopies(3)
}
