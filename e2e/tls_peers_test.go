//go:build peers

package e2e

import (
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"flotilla/localcluster"
)

func TestRedisToolsWorkOverTLS(t *testing.T) {
	t.Parallel()
	f := startTLSOnly(t)
	at := slices.Concat(f.clientFlags(), []string{"-h", "127.0.0.1", "-p", strconv.Itoa(f.Nodes[0].Port)})
	for _, peer := range []localcluster.Peer{localcluster.Redis72, localcluster.Redis88, localcluster.Valkey91} {
		cli, err := peer.Program("redis-cli")
		must(t, err)
		prints := func(want string, args ...string) {
			eventually(t, want, func(ctx context.Context) error {
				output, err := exec.CommandContext(ctx, cli, slices.Concat(at, args)...).CombinedOutput()
				return expect(strings.Contains(string(output), want), "%s %v: %v\n%s", peer, args, err, output)
			})
		}
		for shard := range f.shards() {
			prints("OK", "-c", "SET", f.key(shard, "tool"), string(peer))
			prints(string(peer), "-c", "-3", "GET", f.key(shard, "tool"))
		}
		prints("All 16384 slots covered", "--cluster", "check", f.Nodes[0].Addr)
	}
}
