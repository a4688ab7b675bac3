package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flotilla/localcluster"
)

func nodeID(t *testing.T, node *localcluster.Node) string {
	t.Helper()
	must(t, node.WaitServing(patiently(t)))
	record, err := os.ReadFile(filepath.Join(node.Dir, "node.json"))
	must(t, err)
	_, rest, _ := strings.Cut(string(record), `"node":"`)
	return rest[:40]
}

func TestNodesFormAClusterInAnyOrder(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := prepare(t, s)
		for _, node := range []*localcluster.Node{f.Nodes[2], f.Nodes[0]} {
			must(t, node.Start())
			must(t, node.WaitServing(patiently(t)))
		}
		mentions(t, f.Nodes[0].Do(patiently(t), "SET", "k", 1).Err(), "CLUSTERDOWN")
		mentions(t, exits(t, 1, "cluster", "status", "--addr", f.Nodes[2].Addr), "has not formed")
		must(t, f.Nodes[2].Restart())
		must(t, f.Start())
		f.healthy()
		f.do("SET", "k", 1)
		f.converged()
	})
}

func TestABlankNodeReplacesOneThatLostItsVolume(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s)
		load, leader := f.startAppending(), f.leader(0)
		oldID := nodeID(t, leader)
		must(t, leader.Wipe())
		must(t, leader.Start())
		load.advances()
		load.verify()
		if status := statusOf(t, leader); len(status.Nodes) != 3 || nodeID(t, leader) == oldID {
			t.Errorf("the members are %+v, and the one that was lost is %s", status.Nodes, oldID)
		}
		// The new copies must vote, or this would leave no majority.
		f.others(leader)[0].Kill()
		f.do("SET", f.key(0, "k"), 1)
	})
}

func TestTheOnlyCopyIsNotGivenUpForABlankNode(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded, "--copies", "1")
	node, key := f.leader(0), f.key(0, "k")
	f.do("SET", key, "v")
	node.Kill()
	must(t, os.Rename(node.Dir, node.Dir+".real"))
	must(t, node.Start())
	awaitLog(t, node, "joining a cluster")
	for _, other := range f.others(node) {
		awaitLog(t, other, "a node is unreachable")
	}
	mentions(t, exits(t, 1, "cluster", "status", "--addr", node.Addr, "--wait", "2s"), "shard-0 has no leader")
	must(t, node.Wipe())
	must(t, os.Rename(node.Dir+".real", node.Dir))
	must(t, node.Start())
	if got := f.do("GET", key).Val(); got != "v" {
		t.Errorf("the key is %v", got)
	}
}

func TestEveryAddressChanges(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		before := start(t, s)
		before.do("SET", "k", "v")
		digest := before.converged()
		before.Kill()
		after := prepare(t, s)
		for i, node := range after.Nodes {
			must(t, os.Rename(before.Nodes[i].Dir, node.Dir))
		}
		must(t, after.Start())
		after.healthy()
		for _, node := range after.Nodes {
			for _, member := range statusOf(t, node).Nodes {
				if !slices.Contains(after.Addrs(), member.Address) {
					t.Errorf("%s advertises %s", node.Addr, member.Address)
				}
			}
		}
		if got := after.converged(); got != digest {
			t.Errorf("the digest is %s, not %s", got, digest)
		}
	})
}

func TestAMemberAtASlowerMembersAddressDoesNotReplaceIt(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, singleShard)
	f.Kill()
	a, b := f.Nodes[0], f.Nodes[1]
	for _, move := range [][2]string{{a.Dir, a.Dir + ".slow"}, {b.Dir, a.Dir}, {a.Dir + ".slow", b.Dir}} {
		must(t, os.Rename(move[0], move[1]))
	}
	must(t, a.Start())
	must(t, f.Nodes[2].Start())
	mentions(t, exits(t, 1, "cluster", "status", "--addr", a.Addr, "--wait", "5s"), "is unreachable")
	must(t, b.Start())
	f.healthy()
}

func TestAStrangerAtADeadMembersAddressStaysApart(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded)
	f.do("SET", "ours", 1)
	node := f.Nodes[2]
	node.Kill()
	own := node.Args
	node.Args = slices.Concat(own, []string{"--dir", t.TempDir(), "--join", node.Addr})
	must(t, node.Start())
	t.Cleanup(node.Kill)
	eventually(t, "the stranger to serve", func(ctx context.Context) error { return node.Do(ctx, "SET", "theirs", 1).Err() })
	awaitLog(t, f.Nodes[0], "cannot be in one cluster")
	if members, keys := statusOf(t, node).Nodes, node.Do(patiently(t), "DBSIZE").Val(); len(members) != 1 || keys != int64(1) {
		t.Errorf("the stranger has %v keys and the members %+v", keys, members)
	}
	node.Args = own
	must(t, node.Restart())
	f.healthy()
	if f.do("EXISTS", "ours").Val() != int64(1) || f.do("EXISTS", "theirs").Val() != int64(0) {
		t.Error("the clusters exchanged data")
	}
}

func TestConfigSetLastsUntilTheStartUpValueChanges(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded, "--maxclients", "100")
	allHave := func(want string) {
		t.Helper()
		for _, node := range f.Nodes {
			eventually(t, node.Addr+" to have maxclients "+want, func(ctx context.Context) error {
				got, err := node.Do(ctx, "CONFIG", "GET", "maxclients").StringSlice()
				return expect(slices.Contains(got, want), "%v, %v", got, err)
			})
		}
	}
	f.Nodes[2].Kill()
	f.do("CONFIG", "SET", "maxclients", 200)
	must(t, f.Start())
	allHave("200")
	f.healthy()
	f.Kill()
	must(t, f.Start())
	allHave("200")

	f.Kill()
	for _, node := range f.Nodes {
		node.Args = append(node.Args, "--maxclients", "300")
	}
	must(t, f.Nodes[0].Wipe())
	must(t, f.Start())
	f.healthy()
	allHave("300")
}
