package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flotilla/cluster"
	"flotilla/config"
	"flotilla/localcluster"
)

// exits runs flotilla to its end, checks the exit code and returns all its output.
func exits(t *testing.T, code int, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(patiently(t), program, args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code || bytes.Contains(output, []byte("DATA RACE")) {
		t.Fatalf("flotilla %v: %v, want exit code %d\n%s", args, err, code, output)
	}
	return string(output)
}

func statusOf(t *testing.T, node *localcluster.Node) (status cluster.Status) {
	t.Helper()
	must(t, json.Unmarshal([]byte(exits(t, 0, "cluster", "status", "--addr", node.Addr, "--json", "--wait", patience.String())), &status))
	return status
}

func TestBadUsageExitsWithTwo(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "redis.conf")
	must(t, os.WriteFile(file, []byte("# first\nprot 7000\n"), 0o600))
	for want, args := range map[string][]string{
		"unknown command": {"sail"},
		"subcommand":      {"cluster"},
		"unknown flag":    {"cluster", "status", "--quickly"},
		"HOST:PORT":       {"cluster", "status", "--addr", "nowhere"},
		"prot":            {"serve", file},
		"durability":      {"serve", "--durability", "maybe"},
		"cluster-secret":  {"serve", "--join", "node.invalid:7001"},
	} {
		mentions(t, exits(t, 2, args...), want)
	}
	mentions(t, exits(t, 0, "version"), "Redis 7.4")
}

func TestAnUnusablePortOrDirectoryIsNamed(t *testing.T) {
	t.Parallel()
	f, other := start(t, singleShard), prepare(t, alone).Nodes[0]
	node := f.Nodes[2]
	with := func(n *localcluster.Node, flags ...string) []string { return slices.Concat(n.Args, flags) }
	mentions(t, exits(t, 1, with(node, "--dir", t.TempDir())...), "client port", node.Addr)
	mentions(t, exits(t, 1, with(other, "--cluster-port", fmt.Sprint(node.Port+config.PeerPortOffset))...), "peer port")
	mentions(t, exits(t, 1, with(other, "--dir", node.Dir)...), node.Dir, "locked")
	mentions(t, exits(t, 1, "cluster", "status", "--addr", other.Addr), other.Addr)

	must(t, other.Start())
	f.do("SET", "k", "v")
	statusOf(t, other)
	other.Kill()
	node.Kill()
	mentions(t, exits(t, 1, with(node, "--dir", other.Dir)...), "cannot join", other.Dir)
	mentions(t, exits(t, 1, with(node, "--cluster-enabled", "yes")...), node.Dir, "cluster-enabled no")
	mentions(t, exits(t, 1, with(node, "--cluster-enabled", "yes", "--dir", t.TempDir())...), "cluster-enabled no")
	must(t, node.Start())
	f.healthy()
	f.converged()
}

func TestClusterStatus(t *testing.T) {
	t.Parallel()
	f := start(t, sharded)
	node, wait := f.Nodes[0], patience.String()
	f.do("SET", f.key(1, "k"), "v")
	mentions(t, exits(t, 0, "cluster", "status", "--addr", node.Addr, "--wait", wait), append(f.Addrs(), "0-5460", "3 of 3", "The cluster is healthy.")...)
	eventually(t, "the key to be counted", func(context.Context) error {
		s := statusOf(t, node)
		return expect(s.Healthy && len(s.Shards) == 3 && s.Shards[1].Keys == 1 && s.Shards[1].Leader == f.Nodes[1].Addr, "%+v", s)
	})
	f.Nodes[1].Kill()
	mentions(t, exits(t, 1, "cluster", "status", "--addr", node.Addr, "--wait", "200ms"), "not healthy", f.Nodes[1].Addr+" is unreachable")
	must(t, f.Start())
	exits(t, 0, "cluster", "status", "--addr", f.Nodes[1].Addr, "--wait", wait)
}

func TestARefusedFailoverChangesNothing(t *testing.T) {
	t.Parallel()
	node := start(t, alone).Nodes[0]
	mentions(t, exits(t, 1, "cluster", "failover", "--addr", node.Addr), "no other copy")
	if statusOf(t, node).Nodes[0].Aside {
		t.Error("the node stands aside")
	}
}

func TestAWrongSecretIsRefusedWithTheCause(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const secret = "a secret of a good length"
	f := start(t, singleShard, "--cluster-secret", secret)
	node := f.Nodes[2]
	for _, try := range [][2]string{{"another secret, as long", "different secrets"}, {"", "only one of the two nodes has a secret"}} {
		node.Args[len(node.Args)-1] = try[0]
		must(t, node.Restart())
		awaitLog(t, node, try[1])
		awaitLog(t, f.Nodes[0], try[1])
	}
	node.Args[len(node.Args)-1] = secret
	must(t, node.Restart())
	f.healthy()
}

func TestDataFilesArePrivate(t *testing.T) {
	t.Parallel()
	f := prepare(t, alone)
	dir := filepath.Join(t.TempDir(), "made", "data")
	f.Nodes[0].Args = append(f.Nodes[0].Args, "--dir", dir)
	must(t, f.Start())
	f.fillFiles()
	must(t, f.Terminate(patiently(t)))
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		return expect(info.Mode().Perm()&0o077 == 0, "%s has mode %v", path, info.Mode())
	}))
}

func TestMalformedFramesGetAnErrorAndCostNoMemory(t *testing.T) {
	t.Parallel()
	f := start(t, alone)
	node := f.Nodes[0]
	for _, frame := range []string{"*x\r\n", "*1\r\n+PING\r\n", "*1\r\n$-2\r\n", "*1\r\n$536870913\r\n", "*99999999999\r\n", "GET \"k\r\n"} {
		if reply := readToEnd(t, sendRaw(t, node.Addr, "PING\r\n"+frame)); !strings.HasPrefix(reply, "+PONG\r\n-ERR Protocol error") {
			t.Errorf("%q got %q", frame, reply)
		}
	}
	for range 8 {
		for _, frame := range []string{"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\nabc", "*2000000000\r\n$3\r\nDEL\r\n"} {
			_, err := sendRaw(t, node.Addr, "PING\r\n"+frame).Read(make([]byte, 1))
			must(t, err)
		}
	}
	if heapBytes := infoTotal(t, "go_heap_bytes", node); heapBytes > 100<<20 {
		t.Errorf("announcements alone took %d MB", heapBytes>>20)
	}
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	t.Parallel()
	f := start(t, alone, "--client-output-buffer-limit", "normal", "8mb", "0", "0")
	f.churn(1)
	sendRaw(t, f.Nodes[0].Addr, strings.Repeat("GET "+f.key(0, "ballast")+"\r\n", 400))
	awaitLog(t, f.Nodes[0], "client-output-buffer-limit")
	f.do("SET", "k", "v")
}
