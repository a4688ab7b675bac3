package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
	"flotilla/rdb"
	"flotilla/resp"
)

const answerLibrary = "#!lua name=lib\nredis.register_function{function_name='answer', callback=function() return 42 end, flags={'no-writes'}}"

// awaitReply waits until a command has a reply at some node.
func (f *fleet) awaitReply(want string, args ...any) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(args, " to give ", want), func(context.Context) error {
		got := fmt.Sprint(f.do(args...).Val())
		return expect(got == want, "it gives %.200s", got)
	})
}

func TestAShardFollowsAnotherUntilTheCutover(t *testing.T) {
	t.Parallel()
	source := prepareWith(t, alone, localcluster.Options{Password: "secret"})
	must(t, source.Start())
	from := source.Nodes[0]
	source.do("SET", "early", "1")
	source.do("FUNCTION", "LOAD", "REPLACE", answerLibrary)
	f := start(t, singleShard, "--replicaof", "127.0.0.1", fmt.Sprint(from.Port))
	awaitField(t, f.Nodes[0], "source_problem", "NOAUTH")
	f.do("CONFIG", "SET", "masterauth", "secret")
	f.awaitReply("1", "GET", "early")
	f.awaitReply("42", "FCALL_RO", "answer", 0)

	f.play(func(s *scene) {
		leader := s.leader(0)
		c, listener := s.dial(leader, 2), s.dial(s.others(leader)[0], 2)
		s.awaitInfo(leader, "master_link_status", "up")
		s.awaitInfo(leader, "master_port", from.Port)
		for _, write := range []string{"SET k v", "BLPOP k 0", "FLUSHALL", "FUNCTION FLUSH", "EVAL return(redis.call('del','early')) 0"} {
			c.send(write).gets("-READONLY...")
		}
		c.send("MULTI").send("DEL early").send("EXEC").gets("+OK", "-READONLY...", "-EXECABORT...")
		c.send("EVAL return(redis.call('strlen','early')) 0").gets(":1")
		c.send(fmt.Sprint("REPLICAOF 127.0.0.1 ", from.Port)).gets("+OK Already connected...")
		listener.send("SUBSCRIBE news").next()
		source.do("PUBLISH", "news", "hello")
		mentions(t, listener.next(), "hello")
	})

	// Counters show a command that is lost or doubled, whichever copy leads when it comes.
	writing, stop := context.WithCancel(t.Context())
	counted := make(chan int)
	go func() {
		count := 0
		for ; writing.Err() == nil; count++ {
			if err := from.Do(t.Context(), "EVAL", "redis.call('incr', 'a') redis.call('select', 3) return redis.call('incr', 'b')", 0).Err(); err != nil {
				t.Error(err)
				break
			}
		}
		counted <- count
	}()
	for _, disturb := range []func(){
		func() { must(t, f.leader(0).Restart()) },
		func() { f.Kill(); must(t, f.Start()) },
		func() { f.leader(0).Do(patiently(t), "CLIENT", "KILL", "TYPE", "master") },
	} {
		disturb()
		mark := source.do("INCR", "mark").Val()
		f.awaitReply(fmt.Sprint(mark), "GET", "mark")
	}
	stop()
	count := fmt.Sprint(<-counted)
	source.do("FUNCTION", "FLUSH")
	f.awaitReply(count, "GET", "a")
	f.awaitReply(count, "EVAL", "redis.call('select', 3) return redis.call('get', 'b')", 0)
	f.awaitReply("[]", "FUNCTION", "LIST")
	awaitField(t, from, "sync_full", "1")

	f.do("REPLICAOF", "NO", "ONE")
	f.do("SET", "after", "the cutover")
	f.Kill()
	must(t, f.Start())
	f.do("SET", "and", "a restart with the directive")
	f.awaitReply("the cutover", "GET", "after")
	awaitField(t, from, "connected_slaves", "0")
}

func TestASourceThatComesBackEmptyWipesNothing(t *testing.T) {
	t.Parallel()
	source, f := start(t, alone), start(t, alone)
	from, node := source.Nodes[0], f.Nodes[0]
	for n := range 30 {
		source.do("SET", n, n)
	}
	f.do("SET", "own", "data")
	f.do("REPLICAOF", "127.0.0.1", from.Port)
	f.awaitReply("30", "DBSIZE")

	node.Pause()
	must(t, from.Wipe())
	must(t, source.Start())
	source.do("SET", "first", "write")
	node.Resume()
	for range 2 { // asking again is not consent
		awaitField(t, node, "source_link", "halted")
		awaitField(t, node, "source_problem", "has 1 keys, and this shard keeps its 30")
		f.awaitReply("30", "DBSIZE")
		f.do("REPLICAOF", "127.0.0.1", from.Port)
	}
	f.do("REPLICAOF", "127.0.0.1", from.Port, "FORCE")
	f.awaitReply("[first]", "KEYS", "*")

	f.do("REPLICAOF", "127.0.0.1", node.Port)
	awaitField(t, node, "source_problem", "NOMASTERLINK")
	f.awaitReply("[first]", "KEYS", "*")
	f.do("CONFIG", "SET", "replica-serve-stale-data", "no")
	mentions(t, node.Do(patiently(t), "GET", "first").Err(), "MASTERDOWN")
	for _, bad := range [][]any{{"host", 0}, {"host", "port"}, {"a host", 1}, {"no", "one", "please"}} {
		mentions(t, node.Do(patiently(t), append([]any{"REPLICAOF"}, bad...)...).Err(), "ERR")
	}
}

// scriptedSource is a primary whose file and stream are given. It resumes at any offset.
func scriptedSource(t *testing.T, file []byte, lines ...string) (port int) {
	var stream []byte
	for _, line := range lines {
		stream = append(stream, oracle.Encode(strings.Fields(line))...)
	}
	return serveLoopback(t, func(conn net.Conn) {
		id := fmt.Sprintf("%040d", conn.LocalAddr().(*net.TCPAddr).Port)
		for requests := new(resp.Reader); requests.Fill(conn) == nil; {
			switch args, _, _ := requests.Next(); {
			case args == nil:
				continue
			case string(args[0]) != "PSYNC":
				fmt.Fprint(conn, "+OK\r\n")
				continue
			case string(args[1]) == id:
				next, _ := resp.ParseInt(args[2])
				fmt.Fprintf(conn, "+CONTINUE\r\n%s", stream[next-1:])
			default:
				fmt.Fprintf(conn, "+FULLRESYNC %s 0\r\n$%d\r\n%s%s", id, len(file), file, stream)
			}
			_, _ = io.Copy(io.Discard, conn)
		}
	}).Port
}

func TestWhatCannotBeAppliedHaltsTheLink(t *testing.T) {
	t.Parallel()
	var empty bytes.Buffer
	must(t, rdb.NewWriter(&empty, rdb.Redis72).Close())
	f := start(t, alone)
	node := f.Nodes[0]
	for problem, culprit := range map[string][]string{
		`["JSON.SET" "k"]`:  {"JSON.SET k $ 1"},
		`["EVAL" "return"]`: {"MULTI", "INCR n", "EVAL return 0", "EXEC"},
		"database 99":       {"SELECT 99"},
		"syntax error":      {"SET k v NOVELTY"},
		"WRONGTYPE":         {"MULTI", "INCR n", "LPUSH n 1", "EXEC"},
		"Missing library":   {"FUNCTION LOAD nonsense"},
	} {
		stream := append(append([]string{"INCR n", "MULTI", "INCR n", "INCR n", "EXEC"}, culprit...), "SELECT 0", "INCR n")
		f.do("REPLICAOF", "127.0.0.1", scriptedSource(t, empty.Bytes(), stream...), "FORCE")
		awaitField(t, node, "source_link", "halted")
		awaitField(t, node, "source_problem", problem)
		if got := f.do("GET", "n").Val(); got != "3" {
			t.Errorf("after %q the counter is %v", culprit, got)
		}
	}
	f.do("REPLICAOF", "127.0.0.1", scriptedSource(t, empty.Bytes()[:empty.Len()-3]), "FORCE")
	awaitField(t, node, "source_problem", "cannot be loaded")
	f.awaitReply("3", "GET", "n")

	// Only the source says when a key goes, and it may yet renew one that looks gone.
	f.do("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", "allkeys-random")
	f.do("REPLICAOF", "127.0.0.1", scriptedSource(t, empty.Bytes(), "SET old v PXAT 1", "SET renewed v PXAT 1", "PERSIST renewed"), "FORCE")
	f.awaitReply("v", "GET", "renewed")
	f.awaitReply("0", "EXISTS", "old")
	f.awaitReply("2", "DBSIZE")
	f.do("CONFIG", "SET", "maxmemory", 0)
	f.do("REPLICAOF", "NO", "ONE")
	f.awaitReply("1", "DBSIZE")
}
