package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
	"flotilla/rdb"
)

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

func TestAnEarlierSaveThatIsPutBackIsNeitherIgnoredNorOverwritten(t *testing.T) {
	t.Parallel()
	f := start(t, alone)
	node := f.Nodes[0]
	f.do("SET", "precious", 1)
	f.do("SAVE")
	backup, err := os.ReadFile(dumpOf(node))
	must(t, err)
	f.do("FLUSHALL")
	f.do("SAVE")
	redisData{"dump.rdb": string(backup)}.putIn(t, node.Dir)
	f.do("SAVE")
	must(t, holds(dumpOf(node)+".original", "precious"))

	node.Kill()
	redisData{"dump.rdb": string(backup)}.putIn(t, node.Dir)
	mentions(t, startRefusal(t, node), "dump.rdb is not loaded")
}

func TestAKillAtAnyStepOfLoadingLosesNothing(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const keys = 50_000
	var log strings.Builder
	for i := range keys {
		log.Write(oracle.Encode([]string{"INCR", fmt.Sprint(i)}))
	}
	data := redisData{"appendonly.aof": dumpWith(t, "dump") + log.String()}
	for _, step := range []string{"node.json", "shard-0", "shard-0/draft-*", "shard-0/snapshot-*", "shard-0/votes.db", "metadata"} {
		f := prepare(t, alone)
		node := f.Nodes[0]
		data.putIn(t, node.Dir)
		must(t, node.Start())
		for ctx := patiently(t); ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
			reached, _ := filepath.Glob(filepath.Join(node.Dir, step))
			if _, err := os.Stat(filepath.Join(node.Dir, "metadata")); len(reached) > 0 || err == nil { // a draft may be missed
				break
			}
		}
		must(t, node.Restart())
		if got := fmt.Sprint(f.do("DBSIZE").Val(), f.do("MGET", 0, keys-1, "from").Val(), f.do("FCALL", "seven", 0).Val()); got != fmt.Sprint(keys+1, " [1 1 dump] 7") {
			t.Errorf("after a kill at %s: %s", step, got)
		}
		data.mustBeIn(t, node.Dir)
		node.Kill()
	}
}
