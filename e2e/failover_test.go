package e2e

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
)

func TestKillsLoseAndDoubleNothing(t *testing.T) {
	inShapes(t, allShapes, func(t *testing.T, s shape) {
		f := start(t, s, "--auto-aof-rewrite-min-size", "4kb", "--auto-aof-rewrite-percentage", "1")
		load := f.startAppending()
		for range 2 {
			leader := f.leader(0)
			if leader.Kill(); s != alone {
				load.advances()
			}
			must(t, leader.Start())
			load.advances()
			f.Kill()
			must(t, f.Start())
			load.advances()
		}
		load.verify()
	})
}

func TestPartitionsLoseAndDoubleNothing(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s.withProxy(), smallLog...)
		load := f.startAppending()
		for range 2 {
			f.Network.Isolate(f.leader(0))
			load.advances()
			f.Network.Heal()
			load.advances()
		}
		load.verify()
	})
}

func TestNoEarlyReadShowsOldData(t *testing.T) {
	skipIfShort(t)
	inShapes(t, allShapes, func(t *testing.T, s shape) {
		f := start(t, s)
		key := f.key(0, "k")
		f.churn(2)
		f.do("SET", key, "latest")
		f.Kill()
		must(t, f.Start())
		eventually(t, "a read", func(ctx context.Context) error {
			served := false
			for _, node := range f.Nodes {
				if value, err := node.Do(ctx, "GET", key).Text(); value == "latest" {
					served = true
				} else if err == nil || errors.Is(err, redis.Nil) {
					t.Fatalf("%s answered %q", node.Addr, value)
				}
			}
			return expect(served, "no node has served it")
		})
	})
}

// sendRaw opens a connection and writes to it. The system takes both even while the node is paused.
func sendRaw(t *testing.T, addr, request string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, request)
	must(t, err)
	return conn
}

func readToEnd(t *testing.T, conn net.Conn) string {
	t.Helper()
	replies, err := io.ReadAll(conn)
	must(t, err)
	return string(replies)
}

// writeElsewhere sets a key of shard 0 through the successor of a leader that is out of touch.
func (f *fleet) writeElsewhere(old *localcluster.Node, key, value string) {
	f.t.Helper()
	eventually(f.t, "a write through the successor", func(ctx context.Context) error {
		return f.leader(0, f.others(old)...).Do(ctx, "SET", key, value).Err()
	})
}

func TestALeaderThatIsOutOfTouchServesNoStaleRead(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s.withProxy())
		key := f.key(0, "k")
		for _, fault := range []struct{ isPaused, isCutOff bool }{{true, false}, {true, true}, {false, true}} {
			f.do("SET", key, "stale")
			old := f.leader(0)
			if fault.isPaused {
				old.Pause()
			}
			if fault.isCutOff {
				f.Network.Isolate(old)
			}
			f.writeElsewhere(old, key, "fresh")
			waiting := sendRaw(t, old.Addr, "GET "+key+"\r\nQUIT\r\n")
			old.Resume()
			if reply := readToEnd(t, waiting); !strings.HasPrefix(reply, "-") && !strings.Contains(reply, "fresh") {
				t.Fatalf("%+v: the old leader answered %q", fault, reply)
			}
			f.Network.Heal()
			f.healthy()
		}
	})
}

func TestADeposedLeaderForgetsWhatItCouldNotCommit(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s.withProxy(), smallLog...)
		key := f.key(0, "uncommitted")
		var old *localcluster.Node
		// On a slow machine, the leader may step down before the write reaches it.
		eventually(t, "a write in flight", func(ctx context.Context) error {
			f.Network.Heal()
			f.healthy()
			old = f.leader(0)
			f.Network.Isolate(old)
			err := old.Do(ctx, "SET", key, 1).Err()
			if err == nil {
				t.Fatal("a leader acknowledged a write by itself")
			}
			return expect(redis.HasErrorPrefix(err, "UNCERTAIN"), "%v", err)
		})
		mentions(t, old.Do(patiently(t), "GET", key).Err(), "CLUSTERDOWN")
		// The others compact their logs past the entry that conflicts.
		for range 8 {
			f.writeElsewhere(old, f.key(0, "ballast"), strings.Repeat("x", 256<<10))
		}
		f.Network.Heal()
		f.converged()
		if reply := readToEnd(t, sendRaw(t, old.Addr, "READONLY\r\nGET "+key+"\r\nQUIT\r\n")); strings.Contains(reply, "$1") {
			t.Errorf("the old leader still has the write: %q", reply)
		}
		f.healthy()
		if count := f.do("EXISTS", key).Val(); count != int64(0) {
			t.Error("the write came back")
		}
		if sent := infoTotal(t, "sync_full", f.Nodes...); sent > 5 {
			t.Errorf("catching up took %d snapshots", sent)
		}
	})
}

func TestAnAbsenceIsCaughtUpFromTheLogOrASnapshot(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s)
		absent := f.others(f.leader(0))[0]
		stayers := f.others(absent)
		absent.Kill()
		f.churn(1)
		must(t, absent.Start())
		f.healthy()
		if partial, full := infoTotal(t, "sync_partial_ok", stayers...), infoTotal(t, "sync_full", stayers...); partial == 0 || full > 0 {
			t.Errorf("after a short absence: %d partial and %d full syncs", partial, full)
		}

		absent.Kill()
		f.do("CONFIG", "SET", "auto-aof-rewrite-min-size", "64kb", "repl-backlog-size", "16kb")
		eventually(t, "the log to leave the absent node behind", func(context.Context) error {
			f.churn(1)
			kept, last := numberedFiles(t, f.leader(0, stayers...), "log-*"), numberedFiles(t, absent, "log-*")
			return expect(kept[0] > last[len(last)-1] && len(kept) == 1 && kept[0] >= "log-0000000000000003", "it has %v", kept)
		})
		must(t, absent.Start())
		f.healthy()
		if infoTotal(t, "sync_full", stayers...) == 0 {
			t.Error("no snapshot was sent after a long absence")
		}
		f.converged()
	})
}

// numberedFiles returns the sorted names of a node's files of shard 0.
func numberedFiles(t *testing.T, node *localcluster.Node, pattern string) (names []string) {
	paths, err := filepath.Glob(filepath.Join(node.Dir, "shard-0", pattern))
	must(t, err)
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

func TestSnapshotsBoundTheDisk(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, alone, smallLog...)
	node, usedBytes := f.Nodes[0], int64(0)
	for range 10 {
		f.churn(12)
		eventually(t, "the log to be truncated", func(context.Context) error {
			logs := numberedFiles(t, node, "log-*")
			return expect(len(logs) <= 2, "it has %v", logs)
		})
	}
	for _, name := range numberedFiles(t, node, "*") {
		if info, err := os.Stat(filepath.Join(node.Dir, "shard-0", name)); err == nil {
			usedBytes += info.Size()
		}
	}
	if usedBytes > 70<<20 {
		t.Errorf("after 120 MB of writes to one key, the files take %d MB", usedBytes>>20)
	}
}

func TestSigtermHandsOverAndLeadershipReturns(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s)
		leader := f.leader(0)
		load := f.startAppending()
		must(t, leader.Terminate(patiently(t)))
		mentions(t, logOf(leader), "handing over")
		load.advances()
		must(t, leader.Start())
		eventually(t, "the leadership to return", func(context.Context) error { return expect(f.leader(0) == leader, "it has not") })
		load.advances()
		load.verify()
		for _, a := range load.appenders {
			if len(a.failures) > 0 {
				t.Errorf("%d writes to %s failed, the first with: %v", len(a.failures), a.key, a.failures[0])
			}
		}
	})
}

func TestAStuckFollowerHoldsNobodyUp(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, singleShard, smallLog...)
	load := f.startAppending()
	stuck := f.others(f.leader(0))[1]
	stuck.Pause()
	for range 24 {
		f.writeElsewhere(stuck, "ballast", strings.Repeat("x", 256<<10))
	}
	stuck.Resume()
	load.advances()
	load.verify()
}

func TestOnlyAsyncDurabilityRepliesBeforeTheCommit(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s.withProxy(), "--durability", "async")
		key := f.key(0, "k")
		f.do("SET", key, "kept")
		kept := f.converged()
		var old *localcluster.Node
		eventually(t, "a reply from a leader that is cut off", func(ctx context.Context) error {
			f.Network.Heal()
			f.healthy()
			old = f.leader(0)
			f.Network.Isolate(old)
			return old.Do(ctx, "SET", key, "lost").Err()
		})
		f.writeElsewhere(old, key, "kept")
		f.Network.Heal()
		if digest := f.converged(); digest != kept {
			t.Errorf("the digest is %s, not %s", digest, kept)
		}
	})
}

func TestWithoutAMajorityNothingIsServed(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s)
		leader, key := f.leader(0), f.key(0, "k")
		for _, node := range f.others(leader) {
			node.Kill()
		}
		eventually(t, "reads to stop", func(ctx context.Context) error {
			err := leader.Do(ctx, "GET", key).Err()
			return expect(redis.HasErrorPrefix(err, "CLUSTERDOWN"), "%v", err)
		})
		for _, command := range [][]any{{"SET", key, 1}, {"CONFIG", "SET", "timeout", 1000}} {
			mentions(t, leader.Do(patiently(t), command...).Err(), "CLUSTERDOWN")
		}
		must(t, f.Start())
		f.healthy()
		timeout, _ := f.do("CONFIG", "GET", "timeout").StringSlice()
		if f.do("EXISTS", key).Val() != int64(0) || !slices.Equal(timeout, []string{"timeout", "0"}) {
			t.Error("a command that was refused has happened")
		}
	})
}
