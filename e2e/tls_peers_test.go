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

func TestReplicationOverTLSInBothDirections(t *testing.T) {
	t.Parallel()
	f := startSecured(t, alone, localcluster.Options{Ports: []string{"tls-port"}, Flags: []string{"--tls-replication", "yes"}})
	port, release, err := localcluster.ReservePort()
	must(t, err)
	defer release()
	flags := append(f.authority.ServerFlags(f.server), "--repl-diskless-sync-delay", "0")
	source := startPeers(t, localcluster.Redis72, localcluster.RedisOptions{Flags: append(slices.Clip(flags), "--tls-port", strconv.Itoa(port))}).Nodes[0]
	sink := startPeers(t, localcluster.Redis72, localcluster.RedisOptions{Flags: append(flags, "--tls-replication", "yes")}).Nodes[0]

	ctx, value := patiently(t), strings.Repeat("0123456789", 100_000)
	arrives := func(at *localcluster.Node, key string) {
		must(t, source.Do(ctx, "SET", key, value).Err())
		eventually(t, key+" to arrive", func(ctx context.Context) error {
			got, err := at.Do(ctx, "GET", key).Text()
			return expect(got == value, "%d bytes: %v", len(got), err)
		})
	}
	f.do("REPLICAOF", "127.0.0.1", port)
	arrives(f.Nodes[0], "early")
	must(t, sink.Do(ctx, "REPLICAOF", "127.0.0.1", portOf(f.Nodes[0].AddrOf("tls-port"))).Err())
	arrives(sink, "synced")
	arrives(sink, "streamed")
}
