//go:build peers

package e2e

import (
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

// contentsOf describes all that a file must keep, by key.
func contentsOf(t *testing.T, c *oracle.Conn) map[string]string {
	t.Helper()
	contents, err := describeKeys(c, func(ask asker, key string) []string {
		return streamFacts(ask("XINFO", "STREAM", key, "FULL", "COUNT", "0"))
	})
	must(t, err)
	return contents
}

// streamFacts picks from XINFO STREAM FULL what neither the server's version nor the time of loading changes.
func streamFacts(info oracle.Reply) (facts []string) {
	for field := range slices.Chunk(info.Elements, 2) {
		switch name, value := field[0].Text, field[1]; name {
		case "groups", "consumers":
			for _, member := range value.Elements {
				facts = append(facts, streamFacts(member)...)
			}
		case "entries", "last-generated-id", "max-deleted-entry-id", "name", "last-delivered-id", "pending":
			facts = append(append(facts, name), value.Texts()...)
		}
	}
	return facts
}

func mustHaveContents(t *testing.T, who string, c *oracle.Conn, want map[string]string) {
	t.Helper()
	got := contentsOf(t, c)
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if got[key] != want[key] {
			t.Errorf("%s: %.60s is\n%.900s, not\n%.900s", who, key, got[key], want[key])
		}
	}
	if len(got) != len(want) {
		t.Errorf("%s has %d keys, not %d", who, len(got)-1, len(want)-1)
	}
}

// inheriting starts a node beside a copy of a directory's files.
func inheriting(t *testing.T, dir string, flags ...string) (*localcluster.Node, *oracle.Conn) {
	f := prepare(t, alone, flags...)
	must(t, os.CopyFS(f.Nodes[0].Dir, os.DirFS(dir)))
	must(t, f.Start())
	f.healthy()
	return f.Nodes[0], oracle.Dial(t, f.Nodes[0].Addr, 2)
}

// peerLoading starts a real server on a copy of an RDB file, which it first rewrites at a version, unless that is 0.
func peerLoading(t *testing.T, peer, path string, version rdb.Version) *oracle.Conn {
	dir := t.TempDir()
	out, err := os.Create(filepath.Join(dir, "dump.rdb"))
	must(t, err)
	w := rdb.NewWriter(out, version)
	if version == 0 {
		content, err := os.ReadFile(path)
		must(t, errors.Join(err, os.WriteFile(out.Name(), content, 0o600)))
	} else {
		eachRecord(t, path, func(record *rdb.Record) { must(t, w.Write(record)) })
		must(t, w.Close())
	}
	must(t, out.Close())
	return oracle.Dial(t, oracle.StartRedis(t, peer, "--dir", dir), 2)
}

func eachRecord(t *testing.T, path string, visit func(*rdb.Record)) {
	file, err := aof.Open(path)
	must(t, err)
	defer file.Close()
	for record, err := file.Next(); !errors.Is(err, io.EOF); record, err = file.Next() {
		must(t, err)
		visit(record.RDB)
	}
}

func lowestVersion(t *testing.T, path string) rdb.Version {
	version := rdb.Redis50
	eachRecord(t, path, func(record *rdb.Record) { version = max(version, record.Version()) })
	return version
}

// savesFor has a node save, and checks what a peer makes of that file, as it is and at its lowest version.
func savesFor(t *testing.T, peer string, node *localcluster.Node, want map[string]string) {
	t.Helper()
	must(t, node.Do(patiently(t), "SAVE").Err())
	versions := []rdb.Version{0, lowestVersion(t, dumpOf(node))}
	if peer == "valkey91" && versions[1] == rdb.Redis74 {
		versions = []rdb.Version{rdb.Valkey9}
	}
	for _, version := range versions {
		mustHaveContents(t, fmt.Sprintf("%s, given version %d,", peer, version), peerLoading(t, peer, dumpOf(node), version), want)
	}
}

// Writes of each type. Together they cause all the kinds of effect that these servers log.
var (
	commonWrites = []string{
		"SET @s v EX 5000", "INCRBYFLOAT @f 1.5", "GETEX @f PX 9000000", "SETBIT @bits 70000 1", "PFADD @hll a b", "PFCOUNT @hll", "GEOADD @geo 1 1 a",
		"RPUSH @l a 1 b", "BLMOVE @l @l2 LEFT LEFT 0", "RPUSH @long MANY", "SADD @ints 1 2", "SADD @set a b c", "SPOP @set", "SADD @bigset MANY",
		"ZADD @z 1.5 a inf b", "BZPOPMIN @z 0", "ZADD @bigz MANY", "HSET @h a 1 b 2 c 3", "HINCRBYFLOAT @h a 0.5", "HSET @bigh MANY", "EXPIRE @bigh 5000",
		"XADD @x 1 a 1", "XADD @x 2 a 2", "XADD @x 3 b 3", "XADD @x MAXLEN ~ 9 * b 4", "XGROUP CREATE @x g 0", "XREADGROUP GROUP g ann COUNT 3 STREAMS @x >",
		"XDEL @x 2", "XAUTOCLAIM @x g bob 0 0 COUNT 2", "XGROUP CREATE @empty g $ MKSTREAM", "COPY @z @z DB 3", "MULTI", "INCR @n", "MOVE @n 5", "EXEC",
	}
	newerWrites = []string{
		"HEXPIRE @h 5000 NX FIELDS 1 a", "HSETEX @h FXX EX 6000 FIELDS 1 b 7", "HINCRBYFLOAT @h b 1", "HGETEX @h PERSIST FIELDS 1 a", "HGETDEL @h FIELDS 1 c",
		"HPEXPIRE @bigh 7000000 FIELDS 2 2 4", "SET @s w IFEQ v KEEPTTL", "MSETEX 2 @a 1 @b 2 NX EX 5000",
	}
	redis8Writes = []string{
		"XADD @r 1 a 1", "XADD @r 2 a 1", "XADD @r 3 a 1", "XADD @r 4 a 1", "XGROUP CREATE @r g 0", "XREADGROUP GROUP g ann STREAMS @r >", "XACK @r g 1",
		"XADD @r ACKED MAXLEN 1 5 a 1", "XTRIM @r MAXLEN 3 DELREF", "XDELEX @r DELREF IDS 1 3", "XACKDEL @r g ACKED IDS 1 4", "DELEX @a IFEQ 1", "INCREX @i BYINT 2 EX 5000",
	}
)

func TestFilesCarryEverythingFromRedisAndBack(t *testing.T) {
	t.Parallel()
	var many []string
	for n := range 1200 {
		many = append(many, fmt.Sprint(n))
	}
	for peer, writes := range map[string][]string{
		"redis72":  commonWrites,
		"redis88":  slices.Concat(commonWrites, newerWrites, redis8Writes),
		"valkey91": slices.Concat(commonWrites, newerWrites),
	} {
		for _, preamble := range []string{"yes", "no"} {
			t.Run(peer+", preamble "+preamble, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				addr := oracle.StartRedis(t, peer, "--dir", dir, "--aof-use-rdb-preamble", preamble, "--aof-timestamp-enabled", "yes", "--appendfsync", "always", "--hz", "100")
				source := oracle.Dial(t, addr, 2)
				write := func(prefix string) {
					oracle.Must(t, source, "FUNCTION", "LOAD", fmt.Sprintf("#!lua name=%s\nredis.register_function('%[1]s', function() end)", prefix))
					for _, line := range writes {
						oracle.Must(t, source, strings.Fields(strings.NewReplacer("@", prefix, "MANY", strings.Join(many, " ")).Replace(line))...)
					}
				}
				write("base")
				oracle.Must(t, source, "CONFIG", "SET", "appendonly", "yes")
				eventually(t, "the base file", func(context.Context) error {
					info := oracle.Must(t, source, "INFO", "persistence").Text
					if !strings.Contains(info, "aof_rewrite_in_progress:0") || !strings.Contains(info, "aof_rewrite_scheduled:0") {
						return errors.New("it is being written")
					}
					return nil
				})
				write("increment")
				oracle.Must(t, source, "SAVE")
				want := contentsOf(t, source)

				// With a preamble, both of Redis's forms are tried, and the way back.
				node, c := inheriting(t, dir, "--appendonly", "yes")
				if mustHaveContents(t, "from the AOF, Flotilla", c, want); preamble == "yes" {
					savesFor(t, peer, node, want)
					_, c = inheriting(t, dir, "--appendonly", "no")
					mustHaveContents(t, "from the RDB, Flotilla", c, want)
				}
			})
		}
	}
}

func TestEverySampleFileLoadsAsInRedis(t *testing.T) {
	t.Parallel()
	if os.Getenv("FLOTILLA_TEST_DATA") == "" {
		t.Skip("FLOTILLA_TEST_DATA is not set")
	}
	root := filepath.Join(os.Getenv("FLOTILLA_TEST_DATA"), "rdb")
	dumps, _ := filepath.Glob(filepath.Join(root, "*", "*.rdb"))
	logs, _ := filepath.Glob(filepath.Join(root, "*", "*aof"))
	paths := slices.Concat(dumps, logs)
	if len(paths) == 0 {
		t.Fatalf("%s has no samples", root)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			dir, name, peer, appendOnly := t.TempDir(), "dump.rdb", "redis72", "no"
			content, err := os.ReadFile(path)
			switch header := string(content[:min(len(content), 9)]); {
			case header == "VALKEY080":
				peer = "valkey91"
			case header > "REDIS0011" || err != nil:
				peer = "redis88"
			}
			if strings.HasSuffix(path, "aof") {
				name, appendOnly = "appendonly.aof", "yes"
			}
			if err != nil { // a directory
				must(t, os.CopyFS(dir, os.DirFS(path)))
			} else {
				must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
			}
			if filepath.Base(path) == "zipmap_big_len.rdb" { // no server loads it
				node := prepare(t, alone).Nodes[0]
				must(t, os.CopyFS(node.Dir, os.DirFS(dir)))
				if got := startRefusal(t, node); !strings.Contains(got, "malformed zipmap") {
					t.Errorf("it is refused with %s", got)
				}
				return
			}
			node, c := inheriting(t, dir)
			want := contentsOf(t, oracle.Dial(t, oracle.StartRedis(t, peer, "--dir", dir, "--appendonly", appendOnly), 2))
			mustHaveContents(t, "Flotilla", c, want)
			savesFor(t, peer, node, want)
		})
	}
}
