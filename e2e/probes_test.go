package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"flotilla/localcluster"
)

// prepareMonitored is prepare with an http-port on each node.
func prepareMonitored(t *testing.T, s shape, options localcluster.Options) *fleet {
	t.Helper()
	options.Ports, options.Flags = append(options.Ports, "http-port"), append(options.Flags, "--enable-debug-command", "yes")
	return prepareWith(t, s, options)
}

// startMonitored also starts the nodes, and waits until they are ready and the cluster is healthy.
func startMonitored(t *testing.T, s shape, options localcluster.Options) *fleet {
	t.Helper()
	f := prepareMonitored(t, s, options)
	must(t, f.Start())
	f.healthy()
	for _, node := range f.Nodes {
		awaitReadiness(t, node, "ready")
	}
	return f
}

// fetch gets a path from a node's HTTP port. login is empty, or a user and a password.
func fetch(ctx context.Context, node *localcluster.Node, path string, login ...string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.AddrOf("http-port")+path, nil)
	if err != nil {
		return 0, "", err
	}
	if request.Close = true; len(login) > 0 {
		request.SetBasicAuth(login[0], login[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// readiness returns "ready", or the reason why the node is not.
func readiness(ctx context.Context, node *localcluster.Node) string {
	status, body, err := fetch(ctx, node, "/readyz")
	reason, isUnready := strings.CutPrefix(strings.TrimSpace(body), "not ready: ")
	if err != nil || isUnready && status != http.StatusServiceUnavailable || !isUnready && status != http.StatusOK {
		return fmt.Sprint(status, body, err)
	}
	return reason
}

func awaitReadiness(t *testing.T, node *localcluster.Node, want string) {
	t.Helper()
	eventually(t, node.Addr+" to say "+want, func(ctx context.Context) error {
		got := readiness(ctx, node)
		return expect(got == want, "it says %s", got)
	})
}

func TestSlowStartIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	f := startMonitored(t, alone, localcluster.Options{Password: "probes need none", Flags: []string{"--auto-aof-rewrite-min-size", "1mb"}})
	node, ctx := f.Nodes[0], patiently(t)
	// The data grows until the probes catch the node loading it.
	for keys, sawLoading := 0, false; !sawLoading; {
		for range 10 {
			pairs := []any{"MSET"}
			for range 20_000 {
				pairs, keys = append(pairs, keys, "value"), keys+1
			}
			f.do(pairs...)
		}
		must(t, node.Restart())
		for isAlive, reason := false, ""; reason != "ready"; {
			must(t, ctx.Err())
			status, _, err := fetch(ctx, node, "/healthz")
			if isAlive && status != http.StatusOK {
				t.Fatalf("liveness failed: %d, %v", status, err)
			}
			isAlive, reason = status == http.StatusOK, readiness(ctx, node)
			sawLoading = sawLoading || isAlive && reason == "loading data"
		}
		info, err := node.Info(ctx) // unlike DBSIZE, it does not wait for the data
		must(t, err)
		mentions(t, info["loading"]+" "+info["db0"], fmt.Sprintf("0 keys=%d,", keys))
	}
}

func TestReadinessFollowsTheNodeAndNotItsPeers(t *testing.T) {
	t.Parallel()
	f := prepareMonitored(t, sharded, localcluster.Options{})
	first, second, third := f.Nodes[0], f.Nodes[1], f.Nodes[2]
	must(t, first.Start())
	awaitReadiness(t, first, "waiting to form or join a cluster")
	must(t, second.Start())
	must(t, third.Start())
	for _, node := range f.Nodes {
		awaitReadiness(t, node, "ready")
	}

	// A rolling update that trusts the probe, even past a lost volume, always leaves a majority.
	f.do("SET", f.key(2, "kept"), "yes")
	must(t, third.Wipe())
	must(t, third.Start())
	awaitReadiness(t, third, "ready")
	second.Kill()
	mentions(t, f.do("GET", f.key(2, "kept")).Val(), "yes")
	for shard := range f.shards() {
		f.do("SET", f.key(shard, "written"), "by two nodes")
	}

	// Alone, with no leader anywhere, a node stays ready. One that starts then cannot tell what it has missed.
	third.Kill()
	eventually(t, "the last leader to step down", func(ctx context.Context) error {
		if reason := readiness(ctx, first); reason != "ready" && reason != "the disk takes no writes" { // a crowded one may stall
			t.Fatalf("the survivor says %s", reason)
		}
		copies, err := first.Shards(ctx)
		return expect(err == nil && !copies[0].Leader && !copies[1].Leader && !copies[2].Leader, "%v %v", copies, err)
	})
	awaitReadiness(t, first, "ready")
	must(t, first.Restart())
	awaitReadiness(t, first, "waiting to hear from a leader")
	must(t, second.Start())
	awaitReadiness(t, first, "ready")
	awaitReadiness(t, second, "ready")
}
