package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
	"flotilla/migrate"
)

const (
	year2100Ms  = "4102444800000"
	echoLibrary = "#!lua name=lib\nredis.register_function('echo1', function(keys, args) return args[1] end)"
)

// everyType makes a key of each type, in Redis 7.2's commands.
var everyType = []string{
	"SET string text PXAT " + year2100Ms, "SET number 12", "RPUSH list a b 3", "SADD set a b", "SADD intset 1 2", "HSET hash f v n 1",
	"ZADD zset 1.5 a inf b", "PFADD sketch a b", "PFCOUNT sketch", "SETBIT bitmap 70000 1", "GEOADD geo 13.4 52.5 berlin",
	"XADD stream 1-1 f v", "XADD stream 2-1 f w", "XGROUP CREATE stream group 0", "XREADGROUP GROUP group ann COUNT 1 STREAMS stream >",
}

const everyTypeKeys = 11

func words(line string) (args []any) {
	for word := range strings.FieldsSeq(line) {
		args = append(args, word)
	}
	return args
}

func (f *fleet) fillWithEveryType() {
	for _, line := range everyType {
		f.do(words(line)...)
	}
	f.do("FUNCTION", "LOAD", "REPLACE", echoLibrary)
}

func (f *fleet) hasEveryType() {
	f.t.Helper()
	for line, want := range map[string]string{
		"GET string": "text", "PEXPIRETIME string": year2100Ms, "LRANGE list 0 -1": "[a b 3]", "SCARD set": "2", "HGET hash f": "v",
		"ZRANGE zset 0 -1 WITHSCORES": "[a 1.5 b inf]", "PFCOUNT sketch": "2", "BITPOS bitmap 1": "70000",
		"XPENDING stream group": "[1 1-1 1-1 [[ann 1]]]", "FCALL echo1 1 string hello": "hello",
	} {
		if got := fmt.Sprint(f.do(words(line)...).Val()); got != want {
			f.t.Errorf("%s gives %s, want %s", line, got, want)
		}
	}
}

// tool runs a subcommand against the cluster's first node.
func (f *fleet) tool(code int, args ...string) string {
	f.t.Helper()
	return exits(f.t, code, append(args, "--addr", f.Nodes[0].Addr)...)
}

func (f *fleet) isEmpty() {
	f.t.Helper()
	for _, s := range statusOf(f.t, f.Nodes[0]).Shards {
		if s.Keys > 0 {
			f.t.Fatalf("shard %d has %d keys", s.ID, s.Keys)
		}
	}
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

func writeTemp(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func isPrivate(t *testing.T, pattern string, count int) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) != count {
		t.Errorf("%s matches %v, want %d files", pattern, paths, count)
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestExportAndImportKeepEveryType(t *testing.T) {
	t.Parallel()
	from, to, dir := start(t, alone), start(t, sharded, "--proto-max-bulk-len", "1mb", "--client-query-buffer-limit", "1mb"), t.TempDir()
	export := func(f *fleet, name string, flags ...string) (done migrate.Exported) {
		must(t, json.Unmarshal([]byte(f.tool(0, append(flags, "export", filepath.Join(dir, name), "--json")...)), &done))
		return done
	}
	from.do("SET", "huge", strings.Repeat("h", 3<<20))
	from.do("XADD", "wide", "1-1", "f", strings.Repeat("w", 3<<20))
	from.fillWithEveryType()
	from.do("HPEXPIREAT", "hash", year2100Ms, "FIELDS", 1, "n")
	if done := export(from, "one.rdb"); done.Version != 12 || done.Keys != everyTypeKeys+2 {
		t.Errorf("exported %+v", done)
	}
	mentions(t, from.tool(1, "export", filepath.Join(dir, "one.rdb")), "already exists")
	isPrivate(t, filepath.Join(dir, "*"), 1)

	mentions(t, to.tool(0, "import", dir), "Imported 13 keys and 1 function library")
	to.hasEveryType()
	source := "redis://" + from.Nodes[0].Addr
	mentions(t, to.tool(0, "import", source, "--verify-only"), "13 keys: both sides agree")
	mentions(t, to.tool(1, "import", dir), "already has 13 keys", "--merge")

	to.do("HPERSIST", "hash", "FIELDS", 1, "n")
	to.do("PERSIST", "string")
	to.do("XACK", "stream", "group", "1-1")
	to.do("DEL", "list")
	to.do("SET", "own", "1")
	mentions(t, to.tool(1, "import", source, "--verify-only"), "1 missing, 3 different, 1 only in the cluster", `"string" in database 0 has another expiry time`)
	if done := export(to, "three.rdb"); done.Version > 11 || done.Keys != everyTypeKeys+2 {
		t.Errorf("exported %+v", done)
	}
	mentions(t, to.tool(0, "import", source, "--merge", "--verify"), "both sides agree")
	mentions(t, to.do("GET", "own"), "1")

	from.do("FLUSHALL")
	from.do("FUNCTION", "FLUSH")
	if done := export(from, "empty.rdb"); done.Version != 9 {
		t.Errorf("exported %+v", done)
	}
}

func TestImportWritesNothingUnlessAllOfItIsSound(t *testing.T) {
	t.Parallel()
	f := start(t, sharded, "--maxmemory", "6mb", "--maxmemory-policy", "allkeys-lru")
	good, err := os.ReadFile("testdata/export-1.rdb")
	must(t, err)
	flipped := []byte(string(good))
	flipped[len(flipped)-1]++
	log := func(lines ...string) []byte {
		var commands [][]string
		for _, line := range lines {
			commands = append(commands, strings.Fields(line))
		}
		return oracle.Encode(commands...)
	}
	const module = "REDIS0009\x00\x01a\x01b\x07\x03doc\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03"
	for name, bad := range map[string]struct {
		content []byte
		want    []string
	}{
		"cut.rdb":     {good[:len(good)-20], []string{"at byte", "unexpected EOF"}},
		"flipped.rdb": {flipped, []string{"at byte", "checksum"}},
		"module.rdb":  {[]byte(module), []string{`key "doc"`, "ReJSON-RL"}},
		"empty.rdb":   {nil, []string{"empty"}},
		"cut.aof":     {log("SET a 1", "SET b 2")[:40], []string{"truncated", "byte 27"}},
		"wrong.aof":   {log("SET a 1", "LPUSH a 2"), []string{"byte 27", "WRONGTYPE"}},
		"two.aof":     {log("SET a 1", "SELECT 3", "SET b 2"), []string{`key "b"`, "database 3", "--db"}},
		"large.aof":   {log("SET a 1", "SETRANGE b 5000000 x"), []string{`key "b"`, "will not fit"}},
	} {
		mentions(t, f.tool(1, "import", writeTemp(t, name, bad.content)), append(bad.want, name)...)
	}
	f.isEmpty()

	// A history may cross slots, and renew a key whose first time has long passed.
	history := log("SET other 1", "SELECT 3", "SET a 1 PXAT 5", "INCR a", "PERSIST a", "RENAME a b", "SET gone 1 PXAT 5")
	mentions(t, f.tool(0, "import", writeTemp(t, "history.aof", append(good, history...)), "--db", "3"),
		"Imported 1 key and", "1 key that had already expired", "12 keys in other databases")
	mentions(t, f.do("GET", "b"), "2")

	for _, usage := range [][]string{{"import"}, {"import", "x.rdb", "--follow"}, {"import", "http://:secret@host"}, {"backup", "dir", "--keep", "0"}} {
		if output := f.tool(2, usage...); strings.Contains(output, "secret") {
			t.Error(output)
		}
	}
}

func TestFilesOfEarlierVersionsStillLoad(t *testing.T) {
	t.Parallel()
	f := start(t, alone)
	f.tool(0, "import", absolute(t, "testdata/export-1.rdb"))
	f.hasEveryType()
	f.do("FLUSHALL")
	f.do("FUNCTION", "FLUSH")
	f.tool(0, "restore", absolute(t, "testdata/backup-1"))
	f.hasEveryType()
	mentions(t, f.do("ACL", "LIST"), "user app on", "~app:*")
}

func TestBackupsRotateAndRestoreUsersWithoutLockingOut(t *testing.T) {
	t.Parallel()
	from, series := start(t, alone), t.TempDir()
	from.fillWithEveryType()
	from.do(words("ACL SETUSER admin on >old +ping")...)
	from.do(words("ACL SETUSER zoe on >hers ~* +get (~log:* +set)")...)
	for range 3 {
		from.tool(0, "backup", series, "--keep", "2")
	}
	isPrivate(t, filepath.Join(series, "*"), 2)
	isPrivate(t, filepath.Join(series, "*", "*"), 8)
	mentions(t, from.tool(1, "backup", series), "not empty")
	layout, err := os.ReadFile(filepath.Join(from.Nodes[0].Dir, "node.json"))
	must(t, err)
	mentions(t, string(layout), "last_backup_unix")

	to := prepareWith(t, alone, localcluster.Options{Password: "target"})
	must(t, to.Start())
	to.healthy()
	to.do(words("ACL SETUSER admin on >new ~* +@all")...)
	restore := []string{"restore", "--user", "admin", "--password", "new"}
	backups, _ := filepath.Glob(filepath.Join(series, "*"))
	must(t, os.Truncate(filepath.Join(backups[0], "keys-0.rdb"), 50))
	mentions(t, to.tool(1, append(restore, backups[0])...), "keys-0.rdb", "ends at byte 50")
	mentions(t, to.tool(0, append(restore, series)...), backups[1], "Restored 11 keys, 2 users and 1 function library", "default is left as it is")
	to.hasEveryType()
	if got, want := to.do("ACL", "GETUSER", "zoe").Val(), from.do("ACL", "GETUSER", "zoe").Val(); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("zoe is %v, want %v", got, want)
	}
	mentions(t, to.tool(1, append(restore, series)...), "WRONGPASS")
}

func TestBackupsCoverEachSlotOnceWhileSlotsMove(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const keys = 20_000
	f, to := startWithSpares(t, sharded, 1), start(t, alone)
	var log [][]string
	for n := range keys {
		log = append(log, []string{"SET", fmt.Sprint("key", n), strings.Repeat("v", 100)})
	}
	f.tool(0, "import", writeTemp(t, "keys.aof", oracle.Encode(log...)))
	_, err := f.Grow(1)
	must(t, err)
	var saved migrate.Saved
	eventually(t, "the move to end", func(ctx context.Context) error {
		must(t, json.Unmarshal([]byte(f.tool(0, "backup", t.TempDir(), "--json")), &saved))
		if saved.Keys != keys {
			t.Fatalf("a backup has %d keys", saved.Keys)
		}
		_, err := f.Nodes[3].Status(ctx, 0)
		return err
	})
	to.tool(0, "restore", saved.Dir)
	mentions(t, to.do("DBSIZE"), fmt.Sprint(keys))
}

func TestImportAndBackupWorkOverTLS(t *testing.T) {
	t.Parallel()
	f := startTLSOnly(t)
	f.tool(0, append([]string{"restore", absolute(t, "testdata/backup-1")}, f.clientFlags()...)...)
	mentions(t, f.tool(0, append([]string{"backup", t.TempDir()}, f.clientFlags()...)...), "Saved 11 keys")

	to, args := start(t, alone), []string{"import", "rediss://" + f.Nodes[0].Addr, "--verify"}
	mentions(t, to.tool(1, args...), "certificate")
	for _, flag := range f.clientFlags() {
		args = append(args, strings.Replace(flag, "--", "--source-", 1))
	}
	mentions(t, to.tool(0, args...), "Imported 11 keys", "both sides agree")
}

// A running is a subcommand that goes on until it is interrupted.
type running struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

func (f *fleet) follow(source string, flags ...string) *running {
	r := &running{t: f.t, logPath: filepath.Join(f.t.TempDir(), "output"), exited: make(chan struct{})}
	output, err := os.Create(r.logPath)
	must(f.t, err)
	defer output.Close()
	r.cmd = exec.CommandContext(f.t.Context(), program, append([]string{"import", source, "--follow", "--addr", f.Nodes[0].Addr}, flags...)...)
	r.cmd.Stdout, r.cmd.Stderr = output, output
	must(f.t, r.cmd.Start())
	go func() {
		_ = r.cmd.Wait() // ends looks at the exit code
		close(r.exited)
	}()
	return r
}

func (r *running) output() string {
	output, _ := os.ReadFile(r.logPath)
	return string(output)
}

func (r *running) says(text string) {
	r.t.Helper()
	eventually(r.t, "the import to say "+text, func(context.Context) error {
		select {
		case <-r.exited:
			r.t.Fatalf("the import has exited:\n%s", r.output())
		default:
		}
		return expect(strings.Contains(r.output(), text), "%s", r.output())
	})
}

func (r *running) ends(code int) string {
	r.t.Helper()
	select {
	case <-r.exited:
	case <-time.After(patience):
		r.t.Fatalf("the import goes on:\n%s", r.output())
	}
	if r.cmd.ProcessState.ExitCode() != code {
		r.t.Fatalf("%v, want exit code %d:\n%s", r.cmd.ProcessState, code, r.output())
	}
	return r.output()
}

func (r *running) cutOver() string {
	r.t.Helper()
	must(r.t, r.cmd.Process.Signal(os.Interrupt))
	return r.ends(0)
}

// keepWriting makes writes that must not be repeated, in many slots, until stop is called.
func keepWriting(t *testing.T, client redis.UniversalClient) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 0; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			writes := client.Pipeline()
			for range 10 {
				n++
				writes.Incr(ctx, fmt.Sprint("counter", n%97))
				writes.RPush(ctx, fmt.Sprint("queue", n%89), n)
			}
			_, _ = writes.Exec(ctx) // the source may be failing over
		}
	})
	stop = func() { cancel(); writer.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestFollowingAppliesEachWriteOnceThroughFailoversAndMoves(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	from, to := start(t, alone), startWithSpares(t, sharded, 1)
	source := "redis://" + from.Nodes[0].Addr
	stop := keepWriting(t, from.client())
	importing := to.follow(source)
	importing.says("safe to cut over")
	must(t, to.Nodes[0].Restart())
	to.healthy()
	to.Nodes[1].Pause()
	to.Nodes[2].Pause()
	time.Sleep(2 * time.Second) // so that the pieces on their way get -UNCERTAIN, and may yet commit
	to.Nodes[1].Resume()
	to.Nodes[2].Resume()
	to.healthy()
	to.grow(1)
	to.healthy()
	stop()
	importing.cutOver()
	mentions(t, to.tool(0, "import", source, "--verify-only"), "186 keys: both sides agree")
}

// relay passes connections on to addr, and shows onRequest all that the clients send before it goes on.
func relay(t *testing.T, addr string, onRequest func([]byte)) (relayAddr string) {
	return serveLoopback(t, func(client net.Conn) {
		server, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		for buf := make([]byte, 64<<10); err == nil; {
			var n int
			if n, err = client.Read(buf); err == nil {
				onRequest(buf[:n])
				_, err = server.Write(buf[:n])
			}
		}
	}).String()
}

func TestAComparisonStartsAgainAfterAFailover(t *testing.T) {
	t.Parallel()
	from, to := start(t, alone), start(t, singleShard)
	for _, f := range []*fleet{from, to} {
		f.do("MSET", "a", 1, "b", 2)
	}
	ctx := patiently(t)
	handOver := sync.OnceFunc(func() {
		leader, err := to.WaitLeader(ctx, 0)
		if err == nil {
			err = leader.Do(ctx, "FLOTILLA", "HANDOVER").Err()
		}
		if err != nil {
			t.Error(err)
		}
	})
	source := relay(t, from.Nodes[0].Addr, func(request []byte) {
		if bytes.Contains(request, []byte("EXISTS")) { // which is asked during the scan of the cluster
			handOver()
		}
	})
	mentions(t, to.tool(0, "import", "redis://"+source, "--verify-only"), "Starting again", "Compared 2 keys: both sides agree")
}

func TestAPieceOfAnImportTakesEffectOnce(t *testing.T) {
	t.Parallel()
	f := start(t, singleShard)
	apply := func(number, holdMs int, lines ...[]string) string {
		piece := oracle.Encode(lines...)
		return f.do("FLOTILLA", "APPLY", 0, "import", number, holdMs, len(piece), piece).String()
	}
	incr := []string{"INCR", "n"}
	apply(1, 600_000, []string{"SET", "n", "1", "PXAT", "5"}, incr)
	if got := f.do("EXISTS", "n").Val(); got != int64(0) {
		t.Errorf("an expired key is visible")
	}
	f.leader(0).Kill()
	apply(1, 600_000, incr)
	mentions(t, apply(3, 0, incr), "expected piece 2")
	apply(2, 0, incr, []string{"PERSIST", "n"})
	if got := f.do("GET", "n").Val(); got != "3" {
		t.Errorf("n is %v", got)
	}

	f.do(words("ACL SETUSER narrow on nopass ~own:* +@all")...)
	narrow := oracle.Dial(t, f.leader(0).Addr, 2)
	oracle.Must(t, narrow, "AUTH", "narrow", "any")
	for piece, want := range map[string]string{
		string(oracle.Encode(incr)): "NOPERM", string(oracle.Encode([]string{"SHUTDOWN"})): "not a write", "*1\r\n$-5\r\n": "syntax", "*2\r\n$1\r\na": "syntax",
	} {
		reply, err := narrow.Do("FLOTILLA", "APPLY", "0", "import", "3", "0", fmt.Sprint(len(piece)), piece)
		must(t, err)
		mentions(t, reply, want)
	}
}
