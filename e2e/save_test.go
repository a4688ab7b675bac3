package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flotilla/aof"
	"flotilla/internal/oracle"
	"flotilla/localcluster"
	"flotilla/rdb"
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

// redisData is the content of some files, by their paths in a data directory.
type redisData map[string]string

func (d redisData) putIn(t *testing.T, dir string) {
	for _, name := range slices.Sorted(maps.Keys(d)) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(d[name]), 0o600))
	}
}

func (d redisData) mustBeIn(t *testing.T, dir string) {
	t.Helper()
	for name, want := range d {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
			t.Errorf("%s has been touched: %v", name, err)
		}
	}
}

// dumpWith is an RDB file with sevenLibrary, and the key "from" set to text.
func dumpWith(t *testing.T, text string) string {
	var file bytes.Buffer
	w := rdb.NewWriter(&file, rdb.Redis72)
	w.WriteHead(nil, [][]byte{[]byte(sevenLibrary)})
	must(t, w.Close())
	const endBytes = 9 // a checksum of zero is one that was turned off
	return fmt.Sprintf("%s\x00\x04from%c%s\xfc%s\x00\x07expired\x00\xff%[4]s", file.Bytes()[:file.Len()-endBytes], len(text), text, make([]byte, 8))
}

func logged(lines ...string) (text string) {
	for _, line := range lines {
		text += string(oracle.Encode(strings.Fields(line)))
	}
	return text
}

// startRefusal runs a node that must fail to start, and returns what it says.
func startRefusal(t *testing.T, node *localcluster.Node) string {
	t.Helper()
	return exits(t, 1, node.Args...)
}

func TestWhichOfRedissFilesANewNodeLoads(t *testing.T) {
	t.Parallel()
	dump, log := dumpWith(t, "dump"), logged("SET from log")
	both := redisData{"appendonly.aof": log, "dump.rdb": dump}
	for name, c := range map[string]struct {
		data          redisData
		flags         string
		want, refusal string
	}{
		"dump":          {data: redisData{"x.rdb": dump}, flags: "--dbfilename x.rdb --appendonly yes", want: "dump"},
		"preamble":      {data: redisData{"appendonly.aof": dump + logged("APPEND from +log")}, want: "dump+log"},
		"parts":         {data: redisData{"d/a.manifest": "file b seq 1 type b\r\nfile i seq 1 type i\r\n", "d/b": dump, "d/i": log}, flags: "--appenddirname d --appendfilename a", want: "log"},
		"both":          {data: both, want: "dump"},
		"both, yes":     {data: both, flags: "--appendonly yes", want: "log"},
		"cut, allowed":  {data: redisData{"appendonly.aof": log + logged("MULTI", "DEL from")}, flags: "--aof-load-truncated yes", want: "log"},
		"cut":           {data: redisData{"appendonly.aof": log + "*2\r\n"}, refusal: "appendonly.aof: it is truncated: it ends inside a command that begins at byte 32"},
		"damaged":       {data: redisData{"dump.rdb": dump[:len(dump)-3]}, refusal: "dump.rdb: bad RDB file: at byte"},
		"other name":    {data: redisData{"dump.rdb": dump}, flags: "--dbfilename x.rdb", refusal: "dump.rdb is Redis's data"},
		"module":        {data: redisData{"appendonly.aof": log + logged("JSON.SET k $ 1")}, refusal: `at byte 32: ["JSON.SET" "k" "$" "1"] cannot be replayed`},
		"failure":       {data: redisData{"appendonly.aof": log + logged("LPUSH from x")}, refusal: `["LPUSH" "from" "x"] cannot be replayed: "WRONGTYPE`},
		"database":      {data: redisData{"appendonly.aof": logged("SELECT 16", "DEL k")}, refusal: "database 16"},
		"too large":     {data: redisData{"appendonly.aof": logged("SET k " + strings.Repeat("x", 2<<20))}, flags: "--maxmemory 1mb", refusal: "(maxmemory) is 1048576"},
		"sharded":       {data: both, flags: "--cluster-enabled yes", refusal: "`flotilla import`"},
		"not a library": {data: redisData{"dump.rdb": strings.Replace(dump, "return 7", "return )", 1)}, refusal: "Error compiling function"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := prepare(t, alone, strings.Fields(c.flags)...)
			node := f.Nodes[0]
			c.data.putIn(t, node.Dir)
			defer c.data.mustBeIn(t, node.Dir)
			if c.refusal != "" {
				for range 2 { // a failed start does not make the directory the node's own
					if got := startRefusal(t, node); !strings.Contains(got, c.refusal) {
						t.Fatalf("it ends with %s", got)
					}
				}
				return
			}
			must(t, f.Start())
			if got := fmt.Sprint(f.do("GET", "from").Val(), f.do("DBSIZE").Val()); got != c.want+"1" {
				t.Errorf("the value and the count of keys are %s", got)
			}
		})
	}
}

func TestInheritedDataIsTheNodesOwn(t *testing.T) {
	t.Parallel()
	f := prepareWith(t, alone, localcluster.Options{Spares: 1, Flags: []string{"--enable-debug-command", "yes"}})
	node, data := f.Nodes[0], redisData{"dump.rdb": dumpWith(t, "dump")}
	node.Args = append(node.Args, "--cluster-port", fmt.Sprint(node.Port+10000))

	// What a crash in the middle of loading leaves: a record with no layout, and part of a shard.
	redisData{"dump.rdb": "REDIS"}.putIn(t, node.Dir)
	startRefusal(t, node)
	redisData{"shard-0/draft-0000000000000001": "REDIS", "shard-0/snapshot-0000000000000001": ""}.putIn(t, node.Dir)
	data.putIn(t, node.Dir)
	must(t, f.Start())
	f.do("APPEND", "from", "+own")
	must(t, node.Restart())
	if got := fmt.Sprint(f.do("GET", "from").Val(), f.do("FCALL", "seven", 0).Val()); got != "dump+own7" {
		t.Errorf("after a restart: %s", got)
	}
	data.mustBeIn(t, node.Dir)

	// A node that joins is refused beside such files, and without them gets the data.
	spare := f.Spares[0]
	data.putIn(t, spare.Dir)
	if got := startRefusal(t, spare); !strings.Contains(got, "`flotilla import`") {
		t.Errorf("a joining node ends with %s", got)
	}
	must(t, os.Remove(dumpOf(spare)))
	_, err := f.Grow(1)
	must(t, err)
	if f.converged() == strings.Repeat("0", 40) {
		t.Error("the copies are empty")
	}

	f.do("SET", "more", 1)
	for range 2 {
		must(t, f.leader(0).Do(patiently(t), "SAVE").Err())
		must(t, node.Do(patiently(t), "SAVE").Err())
	}
	redisData{"dump.rdb.original": data["dump.rdb"]}.mustBeIn(t, node.Dir)
	if kept, _ := filepath.Glob(filepath.Join(node.Dir, "*dump.rdb*")); len(kept) != 2 {
		t.Errorf("the directory has %v", kept)
	}
}

func TestAnEmptyNodeDoesNotStartBesideAFileThatCameLater(t *testing.T) {
	t.Parallel()
	f := start(t, alone)
	node := f.Nodes[0]
	f.do("SAVE")
	must(t, node.Restart())
	f.healthy()
	node.Kill()
	redisData{"dump.rdb": dumpWith(t, "dump")}.putIn(t, node.Dir)
	if got := startRefusal(t, node); !strings.Contains(got, "dump.rdb is not loaded") {
		t.Errorf("it ends with %s", got)
	}
}
