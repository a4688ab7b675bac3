package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flotilla/aof"
	"flotilla/internal/oracle"
	"flotilla/localcluster"
	"flotilla/rdb"
	"flotilla/shard"
)

const sevenLibrary = "#!lua name=kept\nredis.register_function('seven', function() return 7 end)"

func dumpOf(node *localcluster.Node) string { return filepath.Join(node.Dir, "dump.rdb") }

// savedNames returns the sorted keys in an RDB file, with "()" for each function library.
func savedNames(path string) (names []string, _ error) {
	file, err := aof.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for {
		switch record, err := file.Next(); {
		case errors.Is(err, io.EOF):
			return slices.Sorted(slices.Values(names)), nil
		case err != nil:
			return nil, err
		case record.RDB.Kind == rdb.Key:
			names = append(names, string(record.RDB.Name))
		case record.RDB.Kind == rdb.Function:
			names = append(names, "()")
		}
	}
}

func holds(path, want string) error {
	names, err := savedNames(path)
	if got := strings.Join(names, " "); err == nil && got != want {
		return fmt.Errorf("%s holds %q, not %q", path, got, want)
	}
	return err
}

func awaitDump(t *testing.T, node *localcluster.Node, want string) {
	t.Helper()
	eventually(t, "a save", func(context.Context) error { return holds(dumpOf(node), want) })
}

func TestSaveCommands(t *testing.T) {
	t.Parallel()
	f := start(t, alone, "--repl-backlog-size", "1")
	node := f.Nodes[0]
	f.play(func(s *scene) {
		c := s.dial(node, 2)
		c.send("FUNCTION LOAD", sevenLibrary).send("SET a 1").send("SETNX a 2").send("SET b 1").gets(`"kept"`, "+OK", ":0", "+OK")
		s.awaitInfo(node, "rdb_changes_since_last_save", 2)
		c.send("SAVE").gets("+OK")
		s.check(holds(dumpOf(node), "() a b"))
		s.awaitInfo(node, "rdb_changes_since_last_save", 0)

		s.check(c.SendAll([]string{"SET", "c", "1"}, []string{"BGSAVE", "SCHEDULE"}, []string{"SET", "late", "1"}))
		c.gets("+OK")
		want := map[string]string{"+Background saving started": "() a b c", "+Background saving scheduled": ""}[c.next().String()]
		c.gets("+OK")
		if s.awaitInfo(node, "rdb_bgsave_in_progress", 0); want != "" {
			s.check(holds(dumpOf(node), want))
		}
		s.awaitInfo(node, "rdb_last_save_time", strings.TrimPrefix(c.send("LASTSAVE").next().String(), ":"))

		c.send("MULTI").send("BGSAVE").send("BGSAVE").send("DEL a").send("EXEC").gets("+OK", "+QUEUED", "+QUEUED", "+QUEUED")
		c.gets("[+Background saving scheduled -ERR Background save already in progress :1]")
		awaitDump(t, node, "() b c late")
		c.send("MULTI").send("SAVE").send("DISCARD").gets("+OK", "-ERR Command not allowed inside a transaction", "+OK")
		c.send("BGSAVE NOW").gets("-ERR syntax error")
		c.send("CONFIG SET dir", t.TempDir()).send("CONFIG SET dbfilename x").gets("-ERR CONFIG SET failed...", "-ERR CONFIG SET failed...")

		// A failed save leaves the last file, and stops neither writes nor the node.
		s.awaitInfo(node, "rdb_bgsave_in_progress", 0)
		s.check(os.Mkdir(filepath.Join(node.Dir, "temp-dump.rdb"), 0o700))
		c.send("SAVE").send("SHUTDOWN SAVE").send("SET d 1").gets("-ERR Cannot save...", "-ERR Errors trying to SHUTDOWN. Check logs.", "+OK")
		s.awaitInfo(node, "rdb_last_bgsave_status", "err")
		s.check(holds(dumpOf(node), "() b c late"))

		for range 24 {
			c.send("SET big", strings.Repeat("x", 256<<10)).gets("+OK")
		}
		first := filepath.Join(node.Dir, "shard-0", "log-0000000000000000")
		_, err := os.Stat(first)
		s.check(err)
		c.send("BGREWRITEAOF").gets("+Background append only file rewriting started")
		s.awaitInfo(node, "aof_rewrite_in_progress", 0)
		if _, err := os.Stat(first); err == nil {
			s.failf("the log has not been compacted")
		}
	})
}

func TestSaveRules(t *testing.T) {
	t.Parallel()
	f := start(t, alone, "--save", "3600 1", "--save", "1 2")
	node := f.Nodes[0]
	f.do("SET", "a", 1)
	f.do("SET", "b", 1)
	awaitDump(t, node, "a b")
	f.do("CONFIG", "SET", "save", "3600 1")
	f.do("FLUSHALL")
	awaitDump(t, node, "")

	f.do("SET", "terminated", 1)
	must(t, f.Terminate(patiently(t)))
	must(t, holds(dumpOf(node), "terminated"))
}

func TestShutdownSavesEveryAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	f := start(t, alone, "--save", "3600 1")
	node := f.Nodes[0]
	shutDown := func(options ...any) {
		if err := node.Do(patiently(t), append([]any{"SHUTDOWN"}, options...)...).Err(); !errors.Is(err, io.EOF) {
			t.Fatalf("SHUTDOWN: %v", err)
		}
	}
	restart := func() {
		<-node.Exited()
		must(t, node.Restart())
		f.healthy()
	}
	f.do("SET", "0", 1)
	shutDown("NOSAVE")
	if restart(); !errors.Is(holds(dumpOf(node), ""), os.ErrNotExist) {
		t.Error("SHUTDOWN NOSAVE has saved")
	}

	f.do("CONFIG", "SET", "save", "")
	writer, acknowledged := oracle.Dial(t, node.Addr, 2), make(chan int)
	go func() {
		for count := 1; ; count++ {
			if reply, err := writer.Do("SET", fmt.Sprint(count), "1"); err != nil || reply.IsError() {
				acknowledged <- count
				return
			}
		}
	}()
	shutDown("SAVE")
	names, err := savedNames(dumpOf(node))
	if want := <-acknowledged; err != nil || len(names) < want {
		t.Errorf("%d keys were saved of %d: %v", len(names), want, err)
	}
	restart()
}

func TestTheNodesOfAShardedClusterSaveEachKeyOnce(t *testing.T) {
	t.Parallel()
	f := start(t, sharded, "--shards-per-node", "2")
	var want []string
	for i := range 60 {
		want = append(want, fmt.Sprint("key", i))
		f.do("SET", want[i], i)
	}
	slices.Sort(want)
	eventually(t, "saves with no election between them", func(ctx context.Context) error {
		var got []string
		for _, node := range f.Nodes {
			if err := node.Do(ctx, "SAVE").Err(); err != nil {
				return err
			}
			names, err := savedNames(dumpOf(node))
			must(t, err)
			got = append(got, names...)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the files hold %v", got)
		}
		return nil
	})
}

func TestSavesDuringMovesBetweenANodesShardsHoldEachKeyOnce(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, shape{nodes: 1, sharded: true}, "--shards-per-node", "3")
	node := f.Nodes[0]
	want := f.burden(statusOf(t, node).Shards[0].Slots, nil)
	slices.Sort(want)
	for ctx, moves := patiently(t), len(f.rebalance()); f.countSteps(shard.Released) < max(moves, 1); must(t, ctx.Err()) {
		f.do("SAVE")
		must(t, holds(dumpOf(node), strings.Join(want, " ")))
	}
}
