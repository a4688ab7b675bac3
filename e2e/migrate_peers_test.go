//go:build peers

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
	"flotilla/migrate"
)

var syncsAtOnce = []string{"--repl-diskless-sync-delay", "0", "--enable-debug-command", "yes"}

func startPeers(t *testing.T, peer localcluster.Peer, options localcluster.RedisOptions) *localcluster.Cluster {
	t.Helper()
	var err error
	options.Program, err = peer.Program("redis-server")
	must(t, err)
	options.Flags = slices.Concat(syncsAtOnce, options.Flags)
	c, err := localcluster.StartRedis(patiently(t), options)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func runAll(t *testing.T, client redis.UniversalClient, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if err := client.Do(t.Context(), words(line)...).Err(); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
	}
}

func TestRedisToFlotillaToRedisKeepsEverything(t *testing.T) {
	t.Parallel()
	to := start(t, sharded)
	for _, peer := range []localcluster.Peer{localcluster.Redis72, localcluster.Redis88, localcluster.Valkey91} {
		node := startPeers(t, peer, localcluster.RedisOptions{Flags: []string{"--appendonly", "yes"}}).Nodes[0]
		client, source := connect(t, node), "redis://mover:s%40cret@"+node.Addr
		runAll(t, client, "ACL SETUSER mover on >s@cret ~* +@all", "SET doomed 1")
		stop := keepWriting(t, client)
		importing := to.follow(source, "--verify")
		importing.says("safe to cut over")

		runAll(t, client, "FLUSHALL")
		runAll(t, client, everyType...)
		must(t, client.FunctionLoad(t.Context(), echoLibrary).Err())
		runAll(t, client, "MSET a 1 b 2 c 3", "DEL a b", "SADD pool 1 2 3", "SPOP pool", "INCRBYFLOAT float 1.5", "PUBLISH channel hello",
			"XADD capped MAXLEN ~ 1 LIMIT 10 * f v", "XADD capped MINID 1 * f v", "XTRIM capped MAXLEN 1", "GETEX c EX 1000", "SETEX session 1000 v",
			"XGROUP CREATE capped g 0", "XREADGROUP GROUP g bob STREAMS capped >", "XAUTOCLAIM capped g eve 0 0")
		if peer != localcluster.Redis72 {
			runAll(t, client, "HPEXPIREAT hash "+year2100Ms+" FIELDS 1 n", "HSETEX marks EX 1000 FIELDS 2 a 1 b 2", "HGETEX marks PERSIST FIELDS 1 a",
				"MSETEX 2 x 1 y 2 EX 1000", "HGETDEL marks FIELDS 1 b")
		}
		if peer == localcluster.Redis88 {
			runAll(t, client, "XADD refs 1-1 f v", "XADD refs 2-1 f v", "XADD refs 3-1 f v", "XGROUP CREATE refs g 0", "XREADGROUP GROUP g bob STREAMS refs >",
				"XDELEX refs IDS 1 1-1", "XACKDEL refs g IDS 1 2-1")
		}
		_, err := client.TxPipelined(t.Context(), func(tx redis.Pipeliner) error {
			tx.Incr(t.Context(), "debit")
			return tx.Decr(t.Context(), "credit").Err()
		})
		must(t, err)
		runAll(t, client, "CLIENT KILL TYPE replica")
		importing.says("Resumed")
		stop()
		if output := importing.cutOver(); strings.Contains(output, "cret") {
			t.Errorf("the password is shown: %s", output)
		}
		to.hasEveryType()
		mentions(t, to.tool(0, "import", source, "--verify-only"), "both sides agree")

		exported := filepath.Join(t.TempDir(), "dump.rdb")
		to.tool(0, "export", exported, fmt.Sprint("--valkey=", peer == localcluster.Valkey91))
		back := oracle.Dial(t, oracle.StartRedis(t, string(peer), append([]string{"--dir", filepath.Dir(exported)}, syncsAtOnce...)...), 2)
		eventually(t, "the same digest", func(ctx context.Context) error {
			got, err := back.Do("DEBUG", "DIGEST")
			return expect(err == nil && strings.Contains(got.String(), fmt.Sprint(client.Do(ctx, "DEBUG", "DIGEST").Val())), "%v, %v", got, err)
		})
		mentions(t, oracle.Must(t, back, "XPENDING", "stream", "group"), "ann")
		mentions(t, oracle.Must(t, back, "PEXPIRETIME", "string"), year2100Ms)
		mentions(t, oracle.Must(t, back, "FCALL", "echo1", "0", "hello"), "hello")

		to.flush()
		must(t, node.Do(t.Context(), "CONFIG", "SET", "appendfsync", "always").Err())
		to.tool(0, "import", node.Dir)
		mentions(t, to.tool(0, "import", source, "--verify-only"), "both sides agree")

		to.flush()
		runAll(t, client, "ACL SETUSER mover -psync")
		mentions(t, to.tool(0, "import", source, "--follow", "--verify"), "does not allow PSYNC", "copied once, by SCAN and DUMP", "both sides agree")
		to.hasEveryType()
		to.flush()
	}
}

func (f *fleet) flush() {
	f.healthy()
	for _, node := range f.Nodes {
		must(f.t, node.Do(patiently(f.t), "FLUSHALL").Err())
	}
	f.do("FUNCTION", "FLUSH")
}

func TestFollowingStopsAtWhatItCannotRepeat(t *testing.T) {
	t.Parallel()
	to, node := start(t, sharded), startPeers(t, localcluster.Redis72, localcluster.RedisOptions{Flags: []string{"--save", ""}}).Nodes[0]
	client := connect(t, node)
	for want, breakIt := range map[string]func(){
		"common hash tag": func() { runAll(t, client, "RENAME kept other") },
		"database 2": func() {
			must(t, client.Do(t.Context(), "EVAL", "redis.call('SELECT', 2) return redis.call('SET', 'k', 1)", 0).Err())
		},
		"cannot resume": func() { must(t, node.Restart()) },
	} {
		must(t, node.WaitServing(patiently(t)))
		runAll(t, client, "FLUSHALL", "SET kept 1")
		importing := to.follow("redis://"+node.Addr, "--merge")
		importing.says("safe to cut over")
		breakIt()
		mentions(t, importing.ends(1), want)
		mentions(t, to.do("GET", "kept"), "1")
	}
}

func TestFollowingARedisClusterThroughItsFailover(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	from, to := startPeers(t, localcluster.Redis88, localcluster.RedisOptions{Masters: 3, Replicas: 1}), start(t, sharded)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: from.Addrs()})
	t.Cleanup(func() { client.Close() })
	source := "redis://" + from.Nodes[0].Addr
	stop := keepWriting(t, client)
	importing := to.follow(source)
	importing.says("safe to cut over")
	must(t, from.Nodes[3].Do(t.Context(), "CLUSTER", "FAILOVER").Err())
	importing.says("Resumed from " + from.Nodes[3].Addr)
	stop()
	importing.cutOver()
	mentions(t, to.tool(0, "import", source, "--verify-only"), "186 keys: both sides agree")

	importing = to.follow(source, "--merge")
	importing.says("safe to cut over")
	owner := from.Nodes[3]
	ranges, err := connect(t, owner).ClusterSlots(t.Context()).Result() //nolint:staticcheck // clients still route by it
	must(t, err)
	own := slices.IndexFunc(ranges, func(r redis.ClusterSlot) bool { return r.Nodes[0].Addr == owner.Addr })
	must(t, owner.Do(t.Context(), "CLUSTER", "SETSLOT", ranges[own].Start, "MIGRATING", ranges[(own+1)%3].Nodes[0].ID).Err())
	mentions(t, importing.ends(1), "moving slots")
}

func TestFollowingThePrimaryThatSentinelNames(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	to, primary := start(t, alone), startPeers(t, localcluster.Redis72, localcluster.RedisOptions{}).Nodes[0]
	replica := startPeers(t, localcluster.Redis72, localcluster.RedisOptions{}).Nodes[0]
	runAll(t, connect(t, replica), fmt.Sprint("REPLICAOF 127.0.0.1 ", primary.Port))
	runAll(t, connect(t, primary), "SET early 1", "WAIT 1 0")
	port, release, err := localcluster.ReservePort()
	must(t, err)
	defer release()
	settings := fmt.Sprintf("bind 127.0.0.1\nport %d\nrequirepass watcher\nsentinel monitor shop 127.0.0.1 %d 1\nsentinel down-after-milliseconds shop 500\n", port, primary.Port)
	server, err := localcluster.Redis72.Program("redis-server")
	must(t, err)
	sentinel := exec.CommandContext(t.Context(), server, writeTemp(t, "sentinel.conf", []byte(settings)), "--sentinel")
	must(t, sentinel.Start())
	t.Cleanup(func() { _ = sentinel.Wait() })
	asker := redis.NewSentinelClient(&redis.Options{Addr: fmt.Sprint("127.0.0.1:", port), Password: "watcher"})
	defer asker.Close()
	eventually(t, "the Sentinel to know the replica", func(ctx context.Context) error {
		known := asker.Replicas(ctx, "shop")
		return expect(strings.Contains(known.String(), "master-link-status:ok"), "%v", known)
	})

	importing := to.follow(fmt.Sprintf("redis+sentinel://127.0.0.1:%d/shop", port), "--sentinel-password", "watcher")
	importing.says("safe to cut over")
	runAll(t, connect(t, primary), "SET acknowledged 2")
	eventually(t, "the replica to have it", func(ctx context.Context) error { return replica.Do(ctx, "GET", "acknowledged").Err() })
	primary.Kill()
	importing.says("Resumed from " + replica.Addr)
	runAll(t, connect(t, replica), "SET late 3")
	importing.cutOver()
	mentions(t, to.do("MGET", "early", "acknowledged", "late"), "[1 2 3]")
}

func TestEverySampleFileImports(t *testing.T) {
	t.Parallel()
	if os.Getenv("FLOTILLA_TEST_DATA") == "" {
		t.Skip("FLOTILLA_TEST_DATA is not set")
	}
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("FLOTILLA_TEST_DATA"), "rdb", "*", "*[.\\-][ra][do][bf]"))
	if len(paths) == 0 {
		t.Fatal("there are no samples")
	}
	f := start(t, alone)
	for _, path := range paths {
		if name := filepath.Base(path); name == "zipmap_big_len.rdb" || name == "stream_listpacks_1.rdb" { // Redis 8.8 rejects them too
			continue
		}
		var done migrate.Result
		output := f.tool(0, "import", path, "--json")
		must(t, json.Unmarshal([]byte(output[strings.LastIndex("\n"+output, "\n{"):]), &done))
		if keys := statusOf(t, f.Nodes[0]).Shards[0].Keys; int64(keys) != done.Keys {
			t.Errorf("%s: the cluster has %d keys after %+v", path, keys, done)
		}
		f.flush()
	}
}
