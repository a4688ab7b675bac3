//go:build peers

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"flotilla/localcluster"
)

func runPeerProgram(t *testing.T, peer localcluster.Peer, name string, args ...string) string {
	t.Helper()
	path, err := peer.Program(name)
	must(t, err)
	output, err := exec.CommandContext(patiently(t), path, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s %v: %v\n%s", peer, name, args, err, output)
	}
	return string(output)
}

func TestRedisToolsWorkUnchanged(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded)
	for i, peer := range []localcluster.Peer{localcluster.Redis72, localcluster.Redis88, localcluster.Valkey91} {
		f.healthy()
		port := fmt.Sprint(f.Nodes[i].Port)
		for shard := range f.shards() {
			mentions(t, runPeerProgram(t, peer, "redis-cli", "-c", "-p", port, "INCR", f.key(shard, "n")), fmt.Sprintln(i+1))
		}
		mentions(t, runPeerProgram(t, peer, "redis-cli", "--cluster", "check", f.Nodes[i].Addr), "All nodes agree", "All 16384 slots covered")
		mentions(t, runPeerProgram(t, peer, "redis-benchmark", "--cluster", "-p", port, "-t", "set,get", "-n", "600", "-c", "6", "--csv"), `"SET"`, `"GET"`)
	}
	f.converged()
}

func TestTheStockRedisConfStartsANode(t *testing.T) {
	t.Parallel()
	for _, peer := range []localcluster.Peer{localcluster.Redis72, localcluster.Redis88} {
		f := prepare(t, alone)
		node, conf := f.Nodes[0], filepath.Join(os.Getenv("FLOTILLA_TEST_PEERS"), string(peer), "etc", "redis.conf")
		node.Args = slices.Concat([]string{"serve", conf}, node.Args[1:], []string{"--pidfile", filepath.Join(node.Dir, "pid")})
		must(t, f.Start())
		f.do("SET", "k", "v")
	}
}
