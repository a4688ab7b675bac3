package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

// A sequence is one connection that pushes rising numbers onto lists all over the slots, in
// pipelines that also read each list's end, so that it sees any command that runs out of its turn.
type sequence struct {
	conn     *oracle.Conn
	keys     []string
	outcomes []writeOutcome // by number; number n goes to key n modulo their count
	rounds   atomic.Int64
	failure  error

	mu      sync.Mutex
	refusal string // the first error reply
}

type sequences struct {
	f    *fleet
	all  []*sequence
	stop func()
}

func (f *fleet) startSequences(addrs ...string) *sequences {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	load := &sequences{f: f, stop: func() { cancel(); running.Wait() }}
	for i, addr := range addrs {
		q := &sequence{conn: oracle.Dial(f.t, addr, 2)}
		for _, key := range spread(12) {
			q.keys = append(q.keys, fmt.Sprint("sequence", i, key))
		}
		load.all = append(load.all, q)
		running.Go(func() {
			for ; ctx.Err() == nil && q.failure == nil; time.Sleep(time.Millisecond) {
				q.failure = q.round()
			}
			q.rounds.Add(1 << 40)
		})
	}
	f.t.Cleanup(load.stop)
	load.advance()
	return load
}

func (q *sequence) round() error {
	var commands [][]string
	first := len(q.outcomes)
	for n := first; n < first+3*len(q.keys); n++ {
		key := q.keys[n%len(q.keys)]
		commands = append(commands, []string{"RPUSH", key, strconv.Itoa(n)}, []string{"LINDEX", key, "-1"})
	}
	if err := q.conn.SendAll(commands...); err != nil {
		return err
	}
	isClean := true
	for n := first; n < first+3*len(q.keys); n++ {
		write, err := q.conn.Receive()
		read, laterErr := q.conn.Receive()
		if err := cmp.Or(err, laterErr); err != nil {
			return err
		}
		outcome := writeAcknowledged
		if fits(write, "-UNCERTAIN ...") {
			outcome = writeUnknown
		} else if write.IsError() {
			outcome = writeRefused
		}
		q.outcomes = append(q.outcomes, outcome)
		for _, reply := range []oracle.Reply{write, read} {
			if reply.IsError() {
				q.mu.Lock()
				q.refusal, isClean = cmp.Or(q.refusal, reply.Text), false
				q.mu.Unlock()
			}
		}
		if last, _ := strconv.Atoi(read.Text); !read.IsError() && (last > n || last < n && outcome == writeAcknowledged) {
			return fmt.Errorf("write %d gave %s, and the read behind it %s", n, write, read)
		}
	}
	if isClean {
		q.rounds.Add(1)
	}
	return nil
}

// advance waits until each connection has had some more pipelines without an error.
func (l *sequences) advance() {
	l.f.t.Helper()
	for _, q := range l.all {
		goal := min(q.rounds.Load()+3, 1<<40)
		eventually(l.f.t, "pipelines without errors", func(context.Context) error { return expect(q.rounds.Load() >= goal, "%s", l.refusal()) })
	}
}

func (l *sequences) refusal() (first string) {
	for _, q := range l.all {
		q.mu.Lock()
		first = cmp.Or(first, q.refusal)
		q.mu.Unlock()
	}
	return first
}

// verify stops the load. Each list must rise, and hold all that was acknowledged and nothing that was refused.
func (l *sequences) verify() {
	t := l.f.t
	t.Helper()
	l.stop()
	for _, q := range l.all {
		must(t, q.failure)
		isThere := map[int64]bool{}
		for _, key := range q.keys {
			list, err := l.f.do("LRANGE", key, 0, -1).Int64Slice()
			must(t, err)
			for i, n := range list {
				if isThere[n] = true; i > 0 && list[i-1] >= n {
					t.Fatalf("%s has %d before %d", key, list[i-1], n)
				}
			}
		}
		for n, outcome := range q.outcomes {
			if outcome != writeUnknown && isThere[int64(n)] != (outcome == writeAcknowledged) {
				t.Fatalf("write %d is there: %v, but its outcome was %d", n, isThere[int64(n)], outcome)
			}
		}
	}
}

func (f *fleet) forwarderOf(node *localcluster.Node) string {
	if f.shape.sharded {
		return gatewayOf(node)
	}
	return node.Addr
}

func TestPlannedChangesOfLeaderFailNoForwardedCommand(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, sh shape) {
		f := startGateways(t, sh)
		f.play(func(s *scene) {
			first := s.leader(0)
			key, list := s.key(0, "k"), s.key(0, "list")
			var addrs []string
			var waiters, watchers []*session
			for _, node := range s.Nodes {
				addrs, waiters = append(addrs, s.forwarderOf(node)), append(waiters, s.dialForwarder(node, 2).send("BLPOP", list, "0"))
				watchers = append(watchers, s.dialForwarder(node, 2))
				watchers[len(watchers)-1].send("WATCH", key).gets("+OK")
				s.awaitInfo(node, "blocked_clients", 1)
			}
			load := s.startSequences(addrs...)
			defer load.stop()
			second := s.handOver(0)
			load.advance()
			s.dial(second, 2).send("RPUSH", list, "a", "a", "a").gets(":3")
			for i := range s.Nodes {
				waiters[i].gets(`["` + list + `" "a"]`)
				watchers[i].pipelines("MULTI => +OK", "INCR "+key+" => +QUEUED", "EXEC => *nil")
			}
			if load.verify(); load.refusal() != "" {
				s.failf("a handover caused %s", load.refusal())
			}

			s.dialGateway(first, 2).send("FLUSHALL").send("CLUSTER FAILOVER").gets("+OK", "+OK")
			leaving := s.leader(0)
			s.terms = s.fleet.terms()
			load = s.startSequences(s.forwarderOf(s.Others(leaving)[0]), s.forwarderOf(s.Others(leaving)[1]))
			defer load.stop()
			s.check(leaving.Terminate(patiently(t)))
			s.successor(0, leaving)
			load.advance()
			if load.verify(); load.refusal() != "" {
				s.failf("a shutdown caused %s", load.refusal())
			}
		})
	})
}

func TestForwardedCommandsKeepTheirOrderThroughFailures(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, sh shape) {
		f := startGateways(t, sh.withProxy())
		old := f.leader(0)
		load := f.startSequences(f.forwarderOf(f.Nodes[0]), f.forwarderOf(f.Nodes[1]), f.forwarderOf(f.Nodes[2]))

		// The frames that were on their way arrive late, at a node that may lead again.
		f.Network.Isolate(old)
		f.leader(0, f.Others(old)...)
		eventually(t, "an error", func(context.Context) error { return expect(load.refusal() != "", "none") })
		f.Network.Heal()
		load.advance()

		old = f.leader(0)
		old.Pause()
		f.leader(0, f.Others(old)...)
		old.Resume()
		load.advance()
		load.verify()
		f.healthy()
		f.converged()
	})
}

func TestWhatOutlastsTheDeathOfALeader(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, sh shape) {
		startGateways(t, sh).play(func(s *scene) {
			const script = "return(redis.call('incr',KEYS[1]))"
			old, front := s.leader(0), s.elsewhere()
			counter, list, cached := s.key(0, "n"), s.key(0, "list"), s.key(0, "cached")
			writer, reader, cacher := s.dialForwarder(front, 2), s.dialForwarder(front, 2), s.dialForwarder(front, 3)
			writer.send("EVAL", script, "1", counter).gets(":1")
			cacher.send("CLIENT TRACKING ON").send("GET", cached).gets("+OK", "_")
			waiter := s.dialForwarder(front, 2).send("BLPOP", list, "0")
			s.awaitInfo(front, "blocked_clients", 1)

			writer.spins(old, counter, []string{"GET", counter}, []string{"INCR", counter}, []string{"EXISTS", counter})
			reader.send("EXISTS", counter)
			old.Kill()
			next := s.successor(0, old)
			// The first read cannot be repeated, since it might see the write behind it. Neither write is.
			writer.gets("-ERR The command did not happen...", "-UNCERTAIN ...", "-ERR The command did not happen...", "-UNCERTAIN ...")
			reader.gets(":1")
			writer.send("EVALSHA", sha1Of(script), "1", counter).send("WAIT 1 0").gets(":2", ":1")
			cacher.gets(`>["invalidate" _]`)
			s.dial(next, 2).send("RPUSH", list, "job").gets(":1")
			waiter.gets(`["` + list + `" "job"]`)
		})
	})
}

func TestBroadcastTrackingResumesAfterAPartition(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	startGateways(t, sharded.withProxy(), "--copies", "1").play(func(s *scene) {
		front, leader, key := s.Nodes[0], s.Nodes[1], s.key(1, "k")
		listener := s.dialGateway(front, 3)
		listener.send("CLIENT TRACKING ON BCAST").gets("+OK")
		s.dialGateway(front, 2).send("EXISTS", key).gets(":0")
		s.Network.Cut(front, leader)
		listener.gets(`>["invalidate" _]`)

		// The client may now cache the key through another node, and this write cannot reach it.
		writer := s.dial(leader, 2)
		writer.send("SET", key, "1").gets("+OK")
		s.Network.Heal()
		listener.gets(`>["invalidate" _]`)
		writer.send("SET", key, "2").gets("+OK")
		for len(listener.next().Elements[1].Elements) == 0 { // a crowded machine may cost another flush
			writer.send("SET", key, "2").gets("+OK")
		}
	})
}

func TestADeadShardDelaysOnlyItsOwnCommands(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	startGateways(t, sharded, "--copies", "1").play(func(s *scene) {
		front, live, dead := s.Nodes[0], s.key(1, "k"), s.key(2, "k")
		c, other := s.dialGateway(front, 2), s.dialGateway(front, 2)
		c.send("MSET", live, "0", dead, "0").gets("+OK")

		// The shard's lock is held for as long as the test likes, so the replies that come meanwhile have not waited for it.
		looping := s.dial(s.Nodes[2], 2)
		looping.spins(s.Nodes[2], dead)
		s.check(c.SendAll([]string{"INCR", live}, []string{"GET", dead}, []string{"INCR", live}))
		c.gets(":1")
		other.getsEventually("GET "+live, `"2"`)
		s.dial(s.Nodes[2], 2).getsEventually("FUNCTION KILL", "+OK")
		looping.gets("-ERR ...")
		c.gets("...", ":2")

		s.Nodes[2].Kill()
		other.getsEventually("GET "+dead, "-CLUSTERDOWN ...")
		// A standalone client would send all of a pipeline again, if it began with that error.
		c.pipelines("INCR "+dead+" => -ERR The command did not happen...", "INCR "+live+" => :3",
			"MSET "+live+" 9 "+dead+" 9 => -UNCERTAIN ...", "GET "+live+` => "9"`, "MGET "+live+" "+dead+" => -ERR ...", "DBSIZE => -ERR ...")
	})
}

func TestTheGatewayHidesSlotMoves(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	f := prepareWith(t, sharded, localcluster.Options{Spares: 1, Ports: []string{"gateway-port"}})
	must(t, f.Start())
	f.healthy()
	// The scene cannot be played twice, and the new shard has elections of its own.
	foundersTerms := func() (sum uint64) {
		for shard := range f.shards() {
			copies, _ := f.leader(shard).Shards(patiently(t))
			sum += copies[shard].Term
		}
		return sum
	}
	s, terms := &scene{fleet: f}, foundersTerms()
	failure := s.take(func(s *scene) {
		keys, c := spread(2000), s.dialGateway(s.Nodes[0], 2)
		c.sets(keys)
		var waiters []*session
		for i := range 24 {
			waiters = append(waiters, s.dialGateway(s.Nodes[i%3], 2).send("BLPOP", fmt.Sprint("list", i), "0"))
		}
		load := s.startSequences(gatewayOf(s.Nodes[0]), gatewayOf(s.Nodes[1]))
		total := fmt.Sprint(":", len(keys)+24)
		added, err := s.Grow(1)
		s.check(err)
		for isOver := false; !isOver; {
			isOver = strings.Count(logOf(added[0]), "a move of slots is owned") >= 3
			seen := c.scanAll("COUNT 100")
			if at := slices.IndexFunc(keys, func(key string) bool { return seen[key] != 1 }); at >= 0 {
				s.failf("SCAN met %s %d times", keys[at], seen[keys[at]])
			}
			c.send("DBSIZE").send("EXISTS", keys...).gets(total, fmt.Sprint(":", len(keys)))
		}
		s.healthy()
		load.advance()
		if load.verify(); load.refusal() != "" {
			s.failf("a move caused %s", load.refusal())
		}

		// Each node now lacks a copy of some shard.
		for i, waiter := range waiters {
			c.send("RPUSH", fmt.Sprint("list", i), "job").gets(":1")
			waiter.gets(fmt.Sprintf(`["list%d" "job"]`, i))
		}
		listener := s.dialGateway(added[0], 3)
		listener.send("CLIENT TRACKING ON BCAST").gets("+OK")
		for _, key := range keys[:24] {
			listener.send("SSUBSCRIBE", key).gets(`>["ssubscribe" ...`)
			c.send("SPUBLISH", key, "hello").gets(":0")
			listener.gets(`>["smessage" "` + key + `" "hello"]`)
			c.send("DEL", key).gets(":1")
			listener.gets(`>["invalidate" ["` + key + `"]]`)
		}
	})
	if failure != "" && foundersTerms() != terms {
		t.Skipf("spoiled by an election: %s", failure)
	} else if failure != "" {
		t.Fatal(failure)
	}
}

func TestForwardingForAClientThatNeverReadsTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	f := startGateways(t, sharded, "--client-output-total-limit", "16mb")
	const valueBytes, reads = 1 << 20, 2000
	var lines strings.Builder
	for shard := 1; shard < 3; shard++ {
		f.do("SET", f.key(shard, "big"), strings.Repeat("x", valueBytes))
		lines.WriteString(strings.Repeat("GET "+f.key(shard, "big")+"\r\n", reads/2))
	}
	stuckClient(t, gatewayOf(f.Nodes[0]), lines.String())
	eventually(t, "the client to be dropped", func(context.Context) error {
		for _, node := range f.Nodes {
			if heapBytes := infoTotal(t, "go_heap_bytes", node); heapBytes > valueBytes*reads/8 {
				t.Fatalf("%s has a heap of %d bytes", node.Addr, heapBytes)
			}
		}
		return expect(infoTotal(t, "client_output_buffer_limit_disconnections", f.Nodes[0]) == 1, "not yet")
	})

	f.play(func(s *scene) {
		c := s.dialGateway(s.Nodes[0], 2)
		s.check(c.SendAll(slices.Repeat([][]string{{"GET", s.key(1, "big")}, {"GET", s.key(2, "big")}}, 12)...))
		for range 24 {
			if got := len(c.next().Text); got != valueBytes {
				s.failf("a client that reads got %d bytes", got)
			}
		}
	})
}
