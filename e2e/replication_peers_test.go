//go:build peers

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
	"flotilla/localcluster"
)

func startPeer(t *testing.T, peer localcluster.Peer, flags ...string) *localcluster.Node {
	t.Helper()
	program, err := peer.Program("redis-server")
	must(t, err)
	flags = append([]string{"--save", "", "--hz", "500", "--repl-diskless-sync-delay", "0", "--enable-debug-command", "yes"}, flags...)
	server, err := localcluster.StartRedis(t.Context(), localcluster.RedisOptions{Program: program, Flags: flags})
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s at %s logged:\n%s", peer, server.Nodes[0].Addr, server.Logs(12))
		}
		server.Close()
	})
	return server.Nodes[0]
}

// replicatedStream describes all of a stream that replication must keep.
func replicatedStream(ask asker, key string) []string {
	words := ask("XRANGE", key, "-", "+").Texts()
	for _, group := range ask("XINFO", "GROUPS", key).Elements {
		// Its name, pending entries and last id. Redis does not tell replicas of a consumer that was given nothing.
		words = append(words, slices.Delete(group.Texts()[:8], 2, 4)...)
		for _, pending := range ask("XPENDING", key, group.Elements[1].Text, "-", "+", "10000").Elements {
			words = append(words, slices.Delete(pending.Texts(), 2, 3)...) // but for its idle time
		}
	}
	return words
}

// hasCaughtUp waits until a server has the data of another, which takes no writes meanwhile.
func hasCaughtUp(t *testing.T, replica, primary *localcluster.Node) {
	t.Helper()
	behind, ahead := oracle.Dial(t, replica.Addr, 2), oracle.Dial(t, primary.Addr, 2)
	eventually(t, replica.Addr+" to catch up with "+primary.Addr, func(context.Context) error {
		_, _ = behind.Do("READONLY") // Flotilla's followers need it
		_, _ = ahead.Do("READONLY")
		got, gotErr := describeKeys(behind, replicatedStream)
		want, err := describeKeys(ahead, replicatedStream)
		for key := range want {
			if got[key] != want[key] {
				return fmt.Errorf("%s is\n%.2000s, not\n%.2000s", key, got[key], want[key])
			}
		}
		return errors.Join(err, gotErr, expect(len(got) == len(want) && len(want) > 1, "%d keys, not %d", len(got), len(want)))
	})
}

// peersReplicate reports whether the peers can run a command, and pass it on as it ran.
func peersReplicate(args []string) bool {
	switch name := strings.ToUpper(args[0]); {
	case strings.HasPrefix(name, "BF."):
		return false
	case strings.HasPrefix(name, "H") && len(args) > 1: // Valkey may drop a key that is named like an option, or read it as both
		return !slices.Contains([]string{"FNX", "FXX", "FIELDS"}, args[1])
	default: // they do not tell replicas when a BITFIELD that fails has grown its string
		return !slices.Contains(args, "FAIL")
	}
}

// rereadsPending reports whether a command may count deliveries, of which Valkey does not tell its replicas.
func rereadsPending(args []string) bool {
	streams := args[slices.Index(args, "STREAMS")+1:]
	return strings.EqualFold(args[0], "XREADGROUP") && slices.ContainsFunc(streams[len(streams)/2:], func(id string) bool { return id != ">" })
}

// TestAChainThroughFlotillaKeepsEverything keeps a chain under random writes, through both full syncs, a failover and the cutover.
func TestAChainThroughFlotillaKeepsEverything(t *testing.T) {
	t.Parallel()
	for _, peer := range []localcluster.Peer{localcluster.Redis72, localcluster.Redis88, localcluster.Valkey91} {
		t.Run(string(peer), func(t *testing.T) {
			t.Parallel()
			skipIfShort(t)
			isNewer, families := peer != localcluster.Redis72, oracle.Established()
			if isNewer {
				families = oracle.Families()
			}
			first, last, f := startPeer(t, peer, "--repl-backlog-size", "64mb"), startPeer(t, peer), start(t, singleShard)
			g := oracle.NewGenerator(testseed.Choose(t), families...)
			write := func(node *localcluster.Node, marker string) {
				c := oracle.Dial(t, node.Addr, 2)
				for range *stepsFlag / 4 {
					if args := g.Next().Args; peersReplicate(args) && (node != first || !rereadsPending(args)) {
						_, err := c.Do(args...)
						must(t, err)
					}
				}
				if reply, err := c.Do("FUNCTION", "LOAD", strings.NewReplacer("lib", marker, "answer", marker).Replace(answerLibrary)); err != nil {
					t.Fatal(reply, err)
				}
				_, _ = c.Do("ZADD", "hexadecimal", "0x10", marker) // which Valkey would refuse
				if isNewer {
					// Only Valkey takes the last two.
					for _, line := range []string{"HSET @ a 1 b 2 c 3", "HEXPIRE @ 9000 FIELDS 2 a b", "HPERSIST @ misspelt 1 b", "HGETDEL @ misspelt 1 c"} {
						_, _ = c.Do(strings.Fields(strings.ReplaceAll(line, "@", marker))...)
					}
					payload, _ := c.Do("DUMP", marker)
					_, _ = c.Do("RESTORE", marker+"-restored", "9000000", payload.Text)
				}
			}
			agree := func(head *localcluster.Node) {
				t.Helper()
				hasCaughtUp(t, f.leader(0), head)
				hasCaughtUp(t, last, head)
			}

			write(first, "early")
			f.do("REPLICAOF", "127.0.0.1", first.Port)
			write(first, "syncing")
			old := f.leader(0)
			awaitField(t, old, "source_link", "connected")
			must(t, last.Do(patiently(t), "REPLICAOF", "127.0.0.1", old.Port).Err())
			write(first, "chained")
			agree(first)

			old.Kill()
			write(first, "failing")
			successor := f.leader(0, f.others(old)...)
			follower := slices.DeleteFunc(f.others(old), func(node *localcluster.Node) bool { return node == successor })[0]
			must(t, last.Do(patiently(t), "REPLICAOF", "127.0.0.1", follower.Port).Err())
			must(t, old.Start())
			agree(first)
			awaitField(t, first, "sync_full", "1")

			f.do("REPLICAOF", "NO", "ONE")
			f.healthy()
			write(f.leader(0), "independent")
			agree(f.leader(0))
			awaitField(t, last, "unexpected_error_replies", "0")
			if fullSyncs := strings.Count(logOf(last), "Full resync from"); fullSyncs != 1 {
				t.Errorf("the last of the chain took %d full syncs", fullSyncs)
			}
			eventually(t, "equal offsets", func(ctx context.Context) error {
				theirs, _ := last.Info(ctx)
				ours, err := f.leader(0).Info(ctx)
				return errors.Join(err, expect(theirs["slave_repl_offset"] == ours["master_repl_offset"], "%s", theirs["slave_repl_offset"]))
			})
		})
	}
}

func TestRedisAsAReplicaAndAsATool(t *testing.T) {
	t.Parallel()
	f := start(t, alone, "--repl-backlog-size", "1kb", "--client-output-buffer-limit", "replica 8mb 0 0", "--auto-aof-rewrite-min-size", "1mb")
	node := f.Nodes[0]
	f.do("SET", "a-key", "v")
	f.do("FUNCTION", "LOAD", "REPLACE", answerLibrary)
	for _, peer := range []localcluster.Peer{localcluster.Redis72, localcluster.Redis88, localcluster.Valkey91} {
		for flag, hasKeys := range map[string]bool{"--rdb": true, "--functions-rdb": false} {
			path := filepath.Join(t.TempDir(), "dump.rdb")
			runPeerProgram(t, peer, "redis-cli", "-p", fmt.Sprint(node.Port), flag, path)
			mentions(t, runPeerProgram(t, peer, "redis-check-rdb", path), "RDB looks OK")
			file, err := os.ReadFile(path)
			must(t, errors.Join(err, expect(strings.Contains(string(file), "a-key") == hasKeys, "%s %s wrote %q", peer, flag, file)))
			mentions(t, string(file), "name=lib")
		}
	}

	replica := startPeer(t, localcluster.Redis72, "--appendonly", "yes", "--appendfsync", "always", "--replicaof", "127.0.0.1", fmt.Sprint(node.Port))
	hasCaughtUp(t, replica, node)
	f.play(func(s *scene) {
		c := s.dial(node, 2)
		c.send("SET k 1").send("WAIT 1 0").gets("+OK", ":1")
		mentions(t, c.send("WAITAOF 1 1 0").next().Texts(), "[1 1]")
		replica.Pause()
		c.send("SET k 2").send("WAIT 1 10").gets("+OK", ":0")
		for range 32 {
			c.send("SET large", strings.Repeat("x", 1<<20)).gets("+OK")
		}
		s.awaitInfo(node, "connected_slaves", 0)
		replica.Resume()
	})
	hasCaughtUp(t, replica, node)
}

func TestAChainOverTLSWithUsers(t *testing.T) {
	t.Parallel()
	login := []string{"--tls-replication", "yes", "--masteruser", "copier", "--masterauth", "secret"}
	f := startSecured(t, alone, localcluster.Options{Flags: login, Ports: []string{"tls-port"}})
	node, copier := f.Nodes[0], []any{"ACL", "SETUSER", "copier", "on", ">secret", "+psync", "+replconf", "+ping"}
	port, release, err := localcluster.ReservePort()
	must(t, err)
	t.Cleanup(release)
	flags := slices.Concat(f.authority.ServerFlags(f.server), login)
	first, last := startPeer(t, localcluster.Redis72, append(flags, "--tls-port", fmt.Sprint(port))...), startPeer(t, localcluster.Valkey91, flags...)
	must(t, errors.Join(first.Do(patiently(t), copier...).Err(), first.Do(patiently(t), "SET", "large", strings.Repeat("x", 1<<20)).Err()))

	f.do("REPLICAOF", "127.0.0.1", port)
	hasCaughtUp(t, node, first)
	f.do(copier[:5]...)
	_, nodePort, _ := strings.Cut(node.AddrOf("tls-port"), ":")
	must(t, last.Do(patiently(t), "REPLICAOF", "127.0.0.1", nodePort).Err())
	eventually(t, "a refusal", func(context.Context) error {
		return expect(strings.Contains(logOf(last), "NOPERM"), "%s", last.LogTail(3))
	})
	f.do(copier...)
	hasCaughtUp(t, last, first)
	must(t, first.Do(patiently(t), "APPEND", "large", strings.Repeat("y", 1<<20)).Err())
	hasCaughtUp(t, last, first)
}
