package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
	"flotilla/slots"
)

// patience bounds every wait. It is far above what anything needs on an idle machine.
const patience = 45 * time.Second

// A shape is one of the ways to run Flotilla.
type shape struct {
	name    string
	nodes   int
	sharded bool
	proxied bool
}

var (
	alone       = shape{name: "alone", nodes: 1}
	singleShard = shape{name: "single-shard", nodes: 3}
	sharded     = shape{name: "sharded", nodes: 3, sharded: true}

	replicated = []shape{singleShard, sharded}
	allShapes  = []shape{alone, singleShard, sharded}
)

// withProxy puts the peers' traffic through fleet.Network, which can cut it.
func (s shape) withProxy() shape {
	s.proxied = true
	return s
}

// inShapes runs a test once for each shape, all in parallel. With -short, it runs only the last.
func inShapes(t *testing.T, shapes []shape, test func(*testing.T, shape)) {
	t.Parallel()
	if testing.Short() {
		shapes = shapes[len(shapes)-1:]
	}
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// skipIfShort marks a test that -short leaves out.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("not one of the short tests")
	}
}

// A fleet is a cluster that belongs to a test. Its methods fail the test, so call them from its goroutine.
type fleet struct {
	*localcluster.Cluster
	t     *testing.T
	shape shape
}

// start runs a cluster until the test ends, and waits until it is healthy. Its nodes accept DEBUG.
func start(t *testing.T, s shape, flags ...string) *fleet {
	t.Helper()
	f := prepare(t, s, flags...)
	must(t, f.Start())
	f.healthy()
	return f
}

// prepare is start without starting any node.
func prepare(t *testing.T, s shape, flags ...string) *fleet {
	t.Helper()
	return prepareWith(t, s, localcluster.Options{Flags: slices.Concat([]string{"--enable-debug-command", "yes"}, flags)})
}

// prepareWith gives the nodes only the flags of the shape and of options.
func prepareWith(t *testing.T, s shape, options localcluster.Options) *fleet {
	t.Helper()
	must(t, dependOnSources())
	options.Program, options.Nodes, options.Sharded, options.Proxied = program, s.nodes, s.sharded, s.proxied
	c, err := localcluster.NewFlotilla(options)
	must(t, err)
	f := &fleet{c, t, s}
	t.Cleanup(f.inspectAndClose)
	return f
}

func (f *fleet) inspectAndClose() {
	defer f.Close()
	if err := f.Crashed(); err != nil {
		f.t.Error(err)
	}
	f.Kill()
	for _, node := range f.Nodes {
		if _, report, found := strings.Cut(logOf(node), "WARNING: DATA RACE"); found {
			f.t.Errorf("%s has a data race:%.8000s", node.Addr, report)
		}
	}
	if f.t.Failed() {
		f.t.Logf("the nodes' logs end:\n%s", f.Logs(40))
	}
}

// logOf returns all that a node has logged, in all its runs.
func logOf(node *localcluster.Node) string {
	log, _ := os.ReadFile(node.LogPath) // there is none before its first start
	return string(log)
}

// patiently returns a context that ends with the test, or when patience runs out.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serveLoopback listens on a free port until the test ends. It closes each connection when serve returns.
func serveLoopback(t *testing.T, serve func(net.Conn)) *net.TCPAddr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr)
}

// eventually calls check until it returns nil. If it never does, the test fails with its last error.
func eventually(t *testing.T, what string, check func(context.Context) error) {
	t.Helper()
	must(t, localcluster.Wait(patiently(t), what, check))
}

// healthy waits until every node says that the cluster is.
func (f *fleet) healthy() {
	f.t.Helper()
	must(f.t, f.WaitHealthy(patiently(f.t)))
}

// leader waits for a shard's leader among the given nodes, or among all.
func (f *fleet) leader(shard int, among ...*localcluster.Node) *localcluster.Node {
	f.t.Helper()
	node, err := f.WaitLeader(patiently(f.t), shard, among...)
	must(f.t, err)
	return node
}

// others returns all the nodes but one.
func (f *fleet) others(node *localcluster.Node) []*localcluster.Node {
	return slices.DeleteFunc(slices.Clone(f.Nodes), func(other *localcluster.Node) bool { return other == node })
}

func (f *fleet) shards() int {
	if f.shape.sharded {
		return f.shape.nodes
	}
	return 1
}

// key returns name with a hash tag that puts it on a shard. All of a shard's keys from here share a slot.
func (f *fleet) key(shard int, name string) string {
	for n := 0; ; n++ {
		if tag := strconv.Itoa(n); int(slots.Of([]byte(tag)))*f.shards()/slots.Count == shard {
			return "{" + tag + "}" + name
		}
	}
}

// client returns a go-redis client with its default settings: a cluster client or, with a single shard, a plain
// one for the present leader.
func (f *fleet) client() redis.UniversalClient {
	f.t.Helper()
	if !f.shape.sharded {
		return connect(f.t, f.leader(0))
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Addrs()})
	f.t.Cleanup(func() { client.Close() })
	return client
}

// connect returns a plain go-redis client for one node.
func connect(t *testing.T, node *localcluster.Node) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: node.Addr})
	t.Cleanup(func() { client.Close() })
	return client
}

// do runs a command at whichever node will take it, and returns the reply. It tries until the
// command succeeds, so that must be safe to repeat.
func (f *fleet) do(args ...any) (reply *redis.Cmd) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%.40v to succeed", args), func(ctx context.Context) (refusals error) {
		for _, node := range f.Nodes {
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // a paused node never answers
			reply = node.Do(ctx, args...)
			cancel()
			if err := reply.Err(); err == nil || errors.Is(err, redis.Nil) {
				return nil
			}
			refusals = errors.Join(refusals, reply.Err())
		}
		return refusals
	})
	return reply
}

// converged waits until all the nodes hold the same data, and returns its digest.
func (f *fleet) converged() (digest string) {
	f.t.Helper()
	eventually(f.t, "equal digests", func(ctx context.Context) error {
		var digests []string
		for _, node := range f.Nodes {
			digest, err := node.Do(ctx, "DEBUG", "DIGEST").Text()
			if err != nil {
				return fmt.Errorf("%s: %w", node.Addr, err)
			}
			digests = append(digests, digest)
		}
		if digest = digests[0]; slices.Min(digests) != slices.Max(digests) {
			return fmt.Errorf("%v", digests)
		}
		return nil
	})
	return digest
}
