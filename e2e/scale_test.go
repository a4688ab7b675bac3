package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"flotilla/cluster"
	"flotilla/localcluster"
	"flotilla/slots"
)

func startWithSpares(t *testing.T, s shape, spares int, flags ...string) *fleet {
	t.Helper()
	f := prepareWith(t, s, localcluster.Options{Spares: spares, Flags: append([]string{"--enable-debug-command", "yes"}, flags...)})
	must(t, f.Start())
	f.healthy()
	return f
}

func (f *fleet) grow(count int) []*localcluster.Node {
	f.t.Helper()
	added, err := f.Grow(count)
	must(f.t, err)
	f.healthy()
	return added
}

// drain has nodes leave all at once. They stay running, but are no longer among f.Nodes.
func (f *fleet) drain(nodes ...*localcluster.Node) {
	f.t.Helper()
	for _, node := range nodes {
		eventually(f.t, "a leave to begin", func(ctx context.Context) error { return node.Do(ctx, "FLOTILLA", "LEAVE").Err() })
	}
	for _, node := range nodes {
		mentions(f.t, exits(f.t, 0, "cluster", "leave", "--addr", node.Addr), "can be switched off")
		f.Nodes, f.Spares = f.Others(node), append(f.Spares, node)
		f.t.Cleanup(node.Kill)
	}
	f.healthy()
}

const stockKeys = 3000

// stock writes keys to all the shards, and hasStock checks them.
func (f *fleet) stock() {
	f.t.Helper()
	eventually(f.t, "the keys to be written", func(ctx context.Context) error {
		writes := f.client().Pipeline()
		for i := range stockKeys {
			writes.Set(ctx, fmt.Sprint("stock", i), i, 0)
		}
		_, err := writes.Exec(ctx)
		return err
	})
}

func (f *fleet) hasStock() {
	f.t.Helper()
	eventually(f.t, "every key", func(ctx context.Context) error {
		reads := f.client().Pipeline()
		for i := range stockKeys {
			reads.Get(ctx, fmt.Sprint("stock", i))
		}
		replies, err := reads.Exec(ctx)
		for i, reply := range replies {
			if want := fmt.Sprintf("get stock%d: %[1]d", i); reply.String() != want {
				return fmt.Errorf("got %s", reply)
			}
		}
		return err
	})
}

// hasCopies checks that each shard has so many equal copies, on the fleet's nodes alone.
func (f *fleet) hasCopies(copies int) (status cluster.Status) {
	f.t.Helper()
	status = statusOf(f.t, f.Nodes[0])
	must(f.t, expect(len(status.Nodes) == len(f.Nodes), "the members are %+v", status.Nodes))
	for _, shard := range status.Shards {
		eventually(f.t, fmt.Sprint(copies, " equal copies of shard ", shard.ID), func(ctx context.Context) error {
			var digests []string
			for _, node := range f.Nodes {
				if digest, err := node.Do(ctx, "DEBUG", "DIGEST-SHARD", int(shard.ID)).Text(); err == nil {
					digests = append(digests, digest)
				}
			}
			return expect(len(digests) == copies && slices.Min(digests) == slices.Max(digests), "%v", digests)
		})
	}
	return status
}

// isEven checks that each node leads its share of the slots, and holds its share of the copies.
func (f *fleet) isEven(copies int) {
	f.t.Helper()
	status := statusOf(f.t, f.Nodes[0])
	for _, shard := range status.Shards {
		excess := shard.Slots.Len() - slots.Count/len(f.Nodes)
		must(f.t, expect(excess == 0 || excess == 1, "shard %d has %d slots", shard.ID, shard.Slots.Len()))
	}
	for _, node := range status.Nodes {
		must(f.t, expect(len(node.Leads) == 1 && len(node.Holds) == copies, "%+v", node))
	}
}

func TestThreeNodesBecomeSixAndThenThreeOthersUnderLoad(t *testing.T) {
	t.Parallel()
	f := startWithSpares(t, sharded, 3)
	founders := slices.Clone(f.Nodes)
	f.stock()
	load := f.startLedger(20)
	f.grow(3)
	f.isEven(3)
	f.drain(founders...)
	load.balance()
	load.sawOnlyRedirects()
	f.isEven(3)
	f.hasCopies(3)
	f.hasStock()
}

func TestLeaveRefusesUnlessForcedAndTheNodeComesBackNew(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s)
		f.stock()
		leaver := f.Nodes[0]
		formerID := nodeID(t, leaver)
		mentions(t, exits(t, 1, "cluster", "leave", "--addr", leaver.Addr), "2 nodes would be left for 3 copies", "--force")
		exits(t, 0, "cluster", "leave", "--addr", leaver.Addr, "--force")
		awaitLog(t, leaver, "can be switched off")
		if err := leaver.Do(patiently(t), "SET", "key", 1).Err(); s.sharded && !isRedirect(err) || !s.sharded && err != nil {
			t.Errorf("a node that has left answers a write with %v", err)
		}
		must(t, f.Dismiss(patiently(t), leaver))
		f.hasCopies(2)

		f.grow(1)
		if nodeID(t, leaver) == formerID {
			t.Error("the node has its former id")
		}
		f.hasCopies(3)
		f.hasStock()
	})
}

func TestLeaveRefusesToStrandTheData(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	lone := start(t, alone)
	mentions(t, exits(t, 1, "cluster", "leave", "--force", "--addr", lone.Nodes[0].Addr), "the last node")

	f := start(t, sharded, "--copies", "2")
	f.Nodes[2].Kill()
	mentions(t, exits(t, 1, "cluster", "leave", "--addr", f.Nodes[0].Addr), f.Nodes[2].Addr+" is unreachable")
}

func TestALoneNodeGrowsIntoAReplicatedClusterAndLeavesIt(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := startWithSpares(t, alone, 3)
	first := f.Nodes[0]
	f.stock()
	// It opens its peer port only when it has somebody to talk to.
	first.Args = append(first.Args, "--join", first.Addr)
	must(t, first.Restart())
	f.grow(3)
	f.hasCopies(3)
	f.drain(first)
	f.hasCopies(3)
	f.hasStock()
}

func TestADeadNodesCopiesAreRebuiltAfterReplaceAfter(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		s.nodes = 4
		f := start(t, s)
		f.stock()
		dead := f.Nodes[0]
		formerID := nodeID(t, dead)
		f.do("CONFIG", "SET", "replace-after", 3)
		dead.Kill()
		must(t, f.Dismiss(patiently(t), dead))
		f.healthy()
		f.hasCopies(3)
		f.hasStock()

		// It learns that it was given up, and stops. Its supervisor's next start makes it a new member.
		f.do("CONFIG", "SET", "replace-after", 0)
		must(t, dead.Start())
		eventually(t, "the node to stop", func(context.Context) error { return expect(!dead.Running(), "%s", dead.LogTail(3)) })
		mentions(t, logOf(dead), "gone on without this node")
		f.grow(1)
		must(t, expect(nodeID(t, dead) != formerID, "the node has its former id"))
		f.hasCopies(3)
	})
}

func TestCopiesChangeWhileRunning(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded)
	f.stock()
	load := f.startLedger(5)
	for _, copies := range []int{1, 3} {
		f.do("CONFIG", "SET", "copies", copies)
		f.healthy()
		f.isEven(copies)
	}
	load.balance()
	load.sawOnlyRedirects()
	f.hasCopies(3)
	f.hasStock()
}

func TestCopiesAreSpreadOverZones(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := prepare(t, shape{nodes: 4, sharded: true}, "--copies", "2")
	for i, node := range f.Nodes {
		node.Args = append(node.Args, "--zone", fmt.Sprint("zone", i/2))
	}
	must(t, f.Start())
	f.healthy()
	status := f.hasCopies(2)
	for _, shard := range status.Shards {
		var zones []string
		for _, node := range status.Nodes {
			if slices.Contains(node.Holds, shard.ID) {
				zones = append(zones, node.Zone)
			}
		}
		must(t, expect(zones[0] != zones[1], "shard %d is in the zones %v", shard.ID, zones))
	}
}

// burden replaces the previous burden with 60 values, each in a slot of its own among those given.
func (f *fleet) burden(among slots.Ranges, previous []string) (keys []string) {
	f.t.Helper()
	for _, key := range previous {
		f.do("DEL", key)
	}
	for n, free := 0, among.Set(); len(keys) < 60; n++ {
		key := fmt.Sprint("burden", n)
		if slot := slots.Of([]byte(key)); free.Has(slot) {
			free.Remove(slots.Ranges{{First: slot, Last: slot}})
			f.do("SET", key, burdenValue)
			keys = append(keys, key)
		}
	}
	return keys
}

var burdenValue = strings.Repeat("burden", 4<<10)

func TestRebalanceEvensOutMemory(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded)
	before := statusOf(t, f.Nodes[0])
	f.burden(before.Shards[0].Slots, nil)
	mentions(t, exits(t, 0, "cluster", "rebalance", "--dry-run", "--addr", f.Nodes[1].Addr), "Nothing was moved")
	must(t, expect(slices.Equal(statusOf(t, f.Nodes[0]).Shards[0].Slots, before.Shards[0].Slots), "a dry run moved slots"))

	exits(t, 0, "cluster", "rebalance", "--addr", f.Nodes[1].Addr)
	for _, shard := range f.hasCopies(3).Shards {
		must(t, expect(19 <= shard.Keys && shard.Keys <= 21, "shard %d has %d of 60 equal keys", shard.ID, shard.Keys))
	}
}
