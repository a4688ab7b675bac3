package e2e

import (
	"context"
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

// startGateways is start with a gateway-port on every node.
func startGateways(t *testing.T, s shape, flags ...string) *fleet {
	t.Helper()
	f := prepareWith(t, s, localcluster.Options{Ports: []string{"gateway-port"}, Flags: slices.Concat([]string{"--enable-debug-command", "yes"}, flags)})
	must(t, f.Start())
	f.healthy()
	return f
}

func gatewayOf(node *localcluster.Node) string { return node.AddrOf("gateway-port") }

func (s *scene) dialGateway(node *localcluster.Node, proto int) *session {
	s.sessions = append(s.sessions, &session{Conn: oracle.Dial(s.t, gatewayOf(node), proto), scene: s})
	return s.sessions[len(s.sessions)-1]
}

// dialForwarder connects to where a node forwards commands: with one shard, that is its main port too.
func (s *scene) dialForwarder(node *localcluster.Node, proto int) *session {
	if s.shape.sharded {
		return s.dialGateway(node, proto)
	}
	return s.dial(node, proto)
}

// pipelines sends lines of the form "command => reply" in one write, and checks the replies.
func (c *session) pipelines(lines ...string) {
	var commands [][]string
	for _, line := range lines {
		command, _, _ := strings.Cut(line, " => ")
		commands = append(commands, strings.Fields(command))
	}
	c.scene.check(c.SendAll(commands...))
	for _, line := range lines {
		var want string
		c.last, want, _ = strings.Cut(line, " => ")
		c.gets(want)
	}
}

// spread returns count keys, in as many slots.
func spread(count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprint("key", i))
	}
	return keys
}

// elsewhere returns a node that does not lead shard 0.
func (s *scene) elsewhere() *localcluster.Node { return s.Others(s.leader(0))[0] }

// The scenes share a cluster, and each starts from empty databases.
func TestTheGatewayIsOnePlainRedis(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, sh shape) {
		f := startGateways(t, sh)
		for _, script := range []func(*scene){
			pipelinesKeepTheirOrder, gatewayLooksStandalone, keysCrossSlots, keyspaceIsListedWhole, slotsAreNotCrossedByLuck, transactionsAreForwarded,
			scriptsAreForwarded, usersKeepTheirLimits, waitersAreServedInOrder, nothingIsPoppedForAForwardedClientThatHasGone,
			waitersTimeOutAndAreUnblocked, messagesComeFromAllShards, forwardedReadsAreTracked, aScriptHoldsUpOnlyItsShard, plainClientsWork,
		} {
			f.play(func(s *scene) {
				s.dialGateway(s.Nodes[0], 2).send("FLUSHALL").gets("+OK")
				script(s)
			})
		}
		f.converged()
	})
}

func pipelinesKeepTheirOrder(s *scene) {
	for i, node := range s.Nodes {
		lines := []string{"FLUSHALL => +OK"}
		for n := range 1500 {
			lines = append(lines, fmt.Sprintf("INCR k%d => :%d", n%100, n/100+1), fmt.Sprintf(`GET k%d => "%d"`, n%100, n/100+1))
			if n%7 == 0 {
				lines = append(lines, "PING => +PONG", "LPOP k0 => -WRONGTYPE ...")
			}
		}
		s.dialForwarder(node, 2+i%2).pipelines(append(lines, "DBSIZE => :100")...)
	}
}

func gatewayLooksStandalone(s *scene) {
	follower := s.elsewhere()
	c := s.dialGateway(follower, 2)
	c.pipelines("CLUSTER SLOTS => -ERR This instance has cluster support disabled", `ROLE => ["master" ...`, "SELECT 0 => +OK")
	if info := c.send("INFO").next().Text + c.send("HELLO").next().String(); !strings.Contains(info, "redis_mode:standalone") ||
		!strings.Contains(info, "cluster_enabled:0") || !strings.Contains(info, "role:master") || !strings.Contains(info, `"standalone" "role" "master"`) {
		s.failf("it says of itself: %s", info)
	}
	key := s.key(0, "k")
	c.send("CLIENT REPLY SKIP").send("MSET a 1 b 2", key, "3").send("CLIENT REPLY OFF").send("INCR", key).send("CLIENT REPLY ON").send("GET", key).gets("+OK", `"4"`)
	c.pipelines("INCR "+key+" => :5", "HELLO 3 => ...", "GET "+key+"2 => _", "RESET => +RESET", "GET "+key+"2 => $nil")
	c.pipelines("INCR "+key+" => :6", "WAIT 2 0 => :2", "WAITAOF 1 2 0 => [:1 :2]", "WAIT 3 10 => :2")
	if !s.shape.sharded {
		s.dial(follower, 2).pipelines(`ROLE => ["slave" ...`, "SELECT 3 => +OK", "SET a 3 => +OK", "RENAME a b => +OK", "SELECT 0 => +OK", `GET b => "2"`,
			"SWAPDB 0 3 => +OK", `GET b => "3"`)
	}
}

func keysCrossSlots(s *scene) {
	for _, node := range s.Nodes {
		s.dialGateway(node, 2).pipelines(
			"MSET a 1 b 2 c 3 a 4 {a}x 5 => +OK", "INCR b => :3", `MGET c none a b {a}x c => ["3" $nil "4" "3" "5" "3"]`,
			"MSET a 1 b => -ERR wrong number of arguments for 'mset' command", "EXISTS a a b none => :3", "TOUCH a b none => :2",
			"DEL a a b none => :2", "UNLINK c {a}x => :2",
			"SADD a 1 2 3 => :3", "SADD b 2 3 4 => :3", "ZADD c 10 3 20 5 => :2",
			`SINTER a b => ["2" "3"]`, `SDIFF a b none => ["1"]`, "SINTERCARD 2 a b LIMIT 1 => :1", `SUNION a none => ["1" "2" "3"]`,
			`ZINTER 3 a b c WEIGHTS 1 1 2 WITHSCORES => ["3" "22"]`, `ZDIFF 2 c a => ["5"]`, "ZINTERCARD 2 c b => :1", `ZUNION 2 c none => ["3" "5"]`,
			"SINTER a c => -WRONGTYPE ...", "ZUNION 2 a c NONSENSE => -ERR syntax error",
			"PFADD d x y => :1", "PFADD e y z => :1", "PFCOUNT d e none => :3", "DEL a b c d e => :5",
		)
	}
	c := s.dialGateway(s.elsewhere(), 3)
	c.pipelines("ZADD a 1.5 x => :1", `ZUNION 2 a b WITHSCORES => [["x" ,1.5]]`, "MGET b c => [_ _]")
}

// scanAll returns how often a whole SCAN meets each key.
func (c *session) scanAll(options string) map[string]int {
	seen := map[string]int{}
	for cursor := "0"; ; {
		reply := c.send("SCAN " + cursor + " " + options).next()
		if reply.IsError() {
			c.scene.failf("SCAN gave %s", reply)
		}
		for _, name := range reply.Elements[1].Elements {
			seen[name.Text]++
		}
		if cursor = reply.Elements[0].Text; cursor == "0" {
			return seen
		}
	}
}

func (c *session) sets(keys []string) {
	var pairs []string
	for _, key := range keys {
		pairs = append(pairs, key, "v")
	}
	c.send("MSET", pairs...).gets("+OK")
}

func keyspaceIsListedWhole(s *scene) {
	keys := spread(300)
	for i := range 3000 { // more than a step takes from one slot
		keys = append(keys, fmt.Sprint("{crowd}", i))
	}
	s.dialGateway(s.Nodes[0], 2).pipelines("RANDOMKEY => $nil", `SCAN 0 => ["0" []]`, "SET only 1 => +OK", `RANDOMKEY => "only"`, "DEL only => :1")
	s.dialGateway(s.Nodes[0], 2).sets(keys)
	for _, node := range s.Nodes {
		c := s.dialForwarder(node, 2)
		seen, listed := c.scanAll("COUNT 50"), c.send("KEYS *").next().Elements
		if slices.ContainsFunc(keys, func(key string) bool { return seen[key] != 1 }) || len(seen) != len(keys) || len(listed) != len(keys) {
			s.failf("of %d keys, SCAN met %d and KEYS %d", len(keys), len(seen), len(listed))
		}
		if matched := c.scanAll("MATCH key1? COUNT 1000"); len(matched) != 10 {
			s.failf("SCAN matched %v", matched)
		}
		c.pipelines("DBSIZE => :3300", "SCAN x => -ERR invalid cursor", "SCAN 0 COUNT 0 => -ERR syntax error", "FLUSHALL NOW => -ERR syntax error")
		c.getsEventually("INFO keyspace", `"# Keyspace\r\ndb0:keys=3300,expires=0...`)
	}
}

func slotsAreNotCrossedByLuck(s *scene) {
	if !s.shape.sharded {
		return
	}
	const hint = "-CROSSSLOT Keys in request don't hash to the same slot. Give them the same hash tag..."
	for _, node := range s.Nodes { // b and f are on one shard
		s.dialGateway(node, 2).pipelines(
			"RENAME b f => "+hint, "MSETNX b 1 f 2 => "+hint, "BLPOP b f 0 => "+hint, "SUNIONSTORE b f => "+hint, "EVAL return(1) 2 b f => "+hint,
			"MULTI => +OK", "SET b 1 => +QUEUED", "SET f 1 => +QUEUED", "EXEC => "+hint,
			"MULTI => +OK", "MGET b f => "+hint, "EXEC => -EXECABORT ...",
			"MULTI => +OK", "SET b 1 => +QUEUED", "DBSIZE => +QUEUED", "EXEC => "+hint,
			"WATCH b => +OK", "MULTI => +OK", "SET f 1 => +QUEUED", "EXEC => "+hint,
			"WATCH b => +OK", "WATCH f => "+hint, "UNWATCH => +OK", "WATCH f => +OK", "UNWATCH => +OK",
			"EVAL return(redis.call('set','f',1)) 1 b => -CROSSSLOT A script can use only...", "EVAL return(redis.call('get','b')) 0 => -CROSSSLOT ...",
			"EVAL return(redis.call('dbsize')) 1 b => -CROSSSLOT ...", "EVAL return(redis.call('exists','{b}2')) 1 b => :0", "DBSIZE => :0",
		)
	}
}

func transactionsAreForwarded(s *scene) {
	key := s.key(0, "k")
	for _, node := range s.Nodes {
		c, rival := s.dialForwarder(node, 2), s.dial(s.leader(0), 2)
		increment := func(reply string) { c.pipelines("MULTI => +OK", "INCR "+key+" => +QUEUED", "EXEC => "+reply) }
		c.pipelines("SET "+key+" 0 => +OK", "MULTI => +OK", "INCR "+key+" => +QUEUED", "LPOP "+key+" => +QUEUED", "BLPOP "+key+"2 0 => +QUEUED",
			"EXEC => [:1 -WRONGTYPE Operation against a key holding the wrong kind of value *nil]", "INCR "+key+" => :2")
		c.pipelines("MULTI => +OK", "CLIENT SETNAME me => +QUEUED", "INCR "+key+" => +QUEUED", "PING => +QUEUED", "CLIENT GETNAME => +QUEUED",
			`EXEC => [+OK :3 +PONG "me"]`)

		c.pipelines("WATCH "+key+" => +OK", "WATCH "+key+"2 => +OK")
		increment("[:4]")
		c.pipelines("WATCH "+key+" => +OK", "WATCH "+key+"2 => +OK")
		rival.send("INCR", key).gets(":5")
		increment("*nil")
		c.pipelines("WATCH "+key+" => +OK", "INCR "+key+" => :6", "MULTI => +OK", "EXEC => *nil")
		c.pipelines("WATCH "+key+" => +OK", "UNWATCH => +OK", "WATCH "+key+"2 => +OK")
		rival.send("INCR", key).gets(":7")
		increment("[:8]")
		if !s.shape.sharded {
			c.pipelines("MULTI => +OK", "SELECT 2 => +QUEUED", "SET there 1 => +QUEUED", "EXEC => [+OK +OK]", "DEL there => :1")
		}
		c.send("WATCH", key).gets("+OK")
		c.Close()
		s.awaitInfo(s.leader(0), "total_watched_keys", 0)
	}
}

func sha1Of(text string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(text))) }

func scriptsAreForwarded(s *scene) {
	const loaded, evaluated = "return(redis.call('incr',KEYS[1]))", "return(redis.call('incrby',KEYS[1],10))"
	c, other := s.dialForwarder(s.elsewhere(), 2), s.dialForwarder(s.leader(0), 2)
	c.pipelines("SCRIPT FLUSH => +OK", "SCRIPT LOAD "+loaded+` => "`+sha1Of(loaded)+`"`, "EVAL "+evaluated+" 1 "+s.key(1%s.shards(), "first")+" => :10")
	other.getsEventually("SCRIPT EXISTS "+sha1Of(loaded), "[:1]")
	s.dial(s.leader(0), 2).send("EVAL", "return 7", "1", s.key(0, "k")).gets(":7")
	c.send("EVALSHA", sha1Of("return 7"), "1", s.key(0, "k")).gets(":7")
	for shard := range s.shards() {
		key := s.key(shard, "n")
		other.send("EVALSHA", sha1Of(loaded), "1", key).gets(":1")
		c.pipelines("INCR "+key+" => :2", "EVALSHA "+sha1Of(evaluated)+" 1 "+key+" => :12", "INCR "+key+" => :13",
			"EVALSHA "+sha1Of("unknown")+" 1 "+key+" => -NOSCRIPT ...", "FCALL none 1 "+key+" => -ERR Function not found")
	}
	c.send("FUNCTION LOAD REPLACE", library("l", "f", "return 5")).send("FCALL f 1", s.key(0, "k")).send("FUNCTION FLUSH").gets(`"l"`, ":5", "+OK")
	c.pipelines("SCRIPT FLUSH => +OK")
	c.getsEventually("EVALSHA "+sha1Of(loaded)+" 1 "+s.key(0, "k"), "-NOSCRIPT ...")
}

func usersKeepTheirLimits(s *scene) {
	allowed, secret := s.key(0, "open"), s.key(0, "secret")
	c := s.dialForwarder(s.elsewhere(), 2)
	c.send("ACL SETUSER limited reset on >pass +@all -dump -memory ~*open*").send("SET", secret, "1").gets("+OK", "+OK")
	c.pipelines("EVAL return(redis.call('get','"+secret+"')) 1 "+allowed+` => "1"`, "AUTH limited pass => +OK",
		"SADD "+allowed+" x => :1", "GET "+secret+" => -NOPERM ...", "MGET "+allowed+" "+secret+" => -NOPERM ...",
		"EVAL return(redis.call('get','"+secret+"')) 1 "+allowed+" => -ERR ACL failure in script...",
		`KEYS * => ["`+allowed+`"]`, "SUNION open "+allowed+` => ["x"]`)
}

func waitersAreServedInOrder(s *scene) {
	list, sorted, stream := s.key(0, "list"), s.key(0, "sorted"), s.key(0, "stream")
	feeder := s.dial(s.leader(0), 2)
	for _, c := range []struct{ block, feed, reply string }{
		{"BLPOP " + list + "2 " + list + " 0", "RPUSH " + list + " %d", `["` + list + `" "%d"]`},
		{"BZPOPMIN " + sorted + " 0", "ZADD " + sorted + " %d %[1]d", `["` + sorted + `" "%d" "%[1]d"]`},
	} {
		var waiters []*session
		blocked := map[*localcluster.Node]int{}
		for i := range 6 {
			node := s.Nodes[i%len(s.Nodes)]
			waiters = append(waiters, s.dialForwarder(node, 2).send(c.block))
			blocked[node]++
			s.awaitInfo(node, "blocked_clients", blocked[node])
		}
		// A waiter whose node is slow to answer loses its turn, so the elements come one at a time.
		for i, waiter := range waiters {
			feeder.send(fmt.Sprintf(c.feed, i)).gets(":1")
			waiter.gets(fmt.Sprintf(c.reply, i))
		}
	}

	front := s.elsewhere()
	waiters := []*session{s.dialForwarder(front, 2), s.dialForwarder(front, 2), s.dialForwarder(front, 2)}
	for _, waiter := range waiters {
		waiter.send("XREAD BLOCK 0 STREAMS", stream, "$").send("BLPOP", list, "0")
	}
	s.awaitInfo(front, "blocked_clients", len(waiters))
	feeder.send("XADD", stream, "1-1", "f", "v").gets(`"1-1"`)
	for _, waiter := range waiters {
		waiter.gets(`[["` + stream + `" [["1-1" ["f" "v"]]]]]`)
	}
	s.awaitInfo(front, "blocked_clients", len(waiters))
	feeder.send("RPUSH", list, "x", "x", "x").gets(":3")
	for _, waiter := range waiters {
		waiter.gets(`["` + list + `" "x"]`)
	}
}

func nothingIsPoppedForAForwardedClientThatHasGone(s *scene) {
	front, list, feeder := s.elsewhere(), s.key(0, "list"), s.dial(s.leader(0), 2)
	for range 20 {
		gone := s.dialForwarder(front, 2).send("BLPOP", list, "0")
		s.awaitInfo(front, "blocked_clients", 1)
		next := s.dialForwarder(front, 2).send("BLPOP", list, "0")
		s.awaitInfo(front, "blocked_clients", 2)
		gone.Close()
		feeder.send("RPUSH", list, "job").gets(":1")
		next.gets(`["` + list + `" "job"]`)
		s.awaitInfo(front, "blocked_clients", 0)
	}
	s.awaitInfo(s.leader(0), "total_blocking_keys", 0)
}

func waitersTimeOutAndAreUnblocked(s *scene) {
	front, list := s.elsewhere(), s.key(0, "list")
	c := s.dialForwarder(front, 2)
	c.pipelines("BLPOP "+list+" 0.02 => *nil", "RPUSH "+list+" a => :1", "BLPOP "+list+` 0 => ["`+list+`" "a"]`, "BLPOP "+list+" x => -ERR timeout...")
	id := c.send("CLIENT ID").next().Text
	c.send("BLPOP", list, "0")
	s.awaitInfo(front, "blocked_clients", 1)
	s.dial(front, 2).send("CLIENT UNBLOCK", id, "ERROR").gets(":1")
	c.gets("-UNBLOCKED ...")
	s.awaitInfo(s.leader(0), "total_blocking_keys", 0)
}

func messagesComeFromAllShards(s *scene) {
	writer, listener := s.dialGateway(s.Nodes[0], 2), s.dialGateway(s.Nodes[1], 3)
	writer.send("CONFIG SET notify-keyspace-events E$").gets("+OK")
	listener.send("SUBSCRIBE news __keyevent@0__:set").send("SSUBSCRIBE a b").gets(">...", ">...", `>["ssubscribe" "a" :1]`, `>["ssubscribe" "b" :2]`)
	for shard := range s.shards() {
		writer.send("SET", s.key(shard, "k"), "1").gets("+OK")
		listener.gets(`>["message" "__keyevent@0__:set" "` + s.key(shard, "k") + `"]`)
	}
	writer.pipelines("PUBLISH news 1 => :...", "SPUBLISH a 2 => :...", "SPUBLISH b 3 => :...", "CONFIG SET notify-keyspace-events E => +OK")
	listener.gets(`>["message" "news" "1"]`, `>["smessage" "a" "2"]`, `>["smessage" "b" "3"]`)
	listener.send("PING").gets("+PONG")
}

func forwardedReadsAreTracked(s *scene) {
	a, b, c := s.key(0, "a"), s.key(0, "b"), s.key(0, "c")
	writer, front := s.dial(s.leader(0), 2), s.elsewhere()
	// Every copy tells its clients of the flush before the scene, when it applies that.
	s.converged()
	for _, mode := range []struct {
		options     string
		lines, told []string
	}{
		{"", []string{"GET " + a, "MGET " + c + " other"}, []string{a, c}},
		{"", []string{"MULTI", "GET " + b, "EXEC", "EVAL_RO return(redis.call('get','" + c + "')) 1 " + b}, []string{b, c}},
		{"OPTIN", []string{"GET " + a, "CLIENT CACHING YES", "MULTI", "PTTL " + b, "EXEC", "GET " + c}, []string{b}},
		{"NOLOOP", []string{"GET " + a, "SET " + a + " 0", "GET " + b}, []string{b}},
		{"BCAST", nil, []string{a, b, c}},
		{"BCAST PREFIX " + b + " PREFIX " + c + " NOLOOP", []string{"SET " + c + " 0"}, []string{b, c}},
	} {
		reader := s.dialForwarder(front, 3)
		reader.send("CLIENT TRACKING ON " + mode.options).gets("+OK")
		for _, line := range mode.lines {
			reader.send(line).gets("...")
		}
		for _, key := range []string{a, b, c} {
			writer.send("SET", key, "1").gets("+OK")
		}
		for _, key := range mode.told {
			reader.gets(`>["invalidate" ["` + key + `"]]`)
		}
		s.converged()
		reader.send("EXISTS", a).gets(":1")
		reader.Close()
	}
	s.awaitInfo(s.leader(0), "tracking_total_prefixes", 0)
}

// spins sends some commands, and behind them a function that holds the shard of key until FUNCTION KILL.
func (c *session) spins(leader *localcluster.Node, key string, before ...[]string) {
	c.send("FUNCTION LOAD REPLACE", library("l", "spin", "while true do end")).gets(`"l"`)
	c.scene.check(c.SendAll(append(before, []string{"FCALL", "spin", "1", key})...))
	c.scene.dial(leader, 2).getsEventually("FUNCTION STATS", `["running_script" [...`)
}

func aScriptHoldsUpOnlyItsShard(s *scene) {
	front := s.elsewhere()
	looping := s.dialForwarder(front, 2)
	looping.spins(s.leader(0), s.key(0, "k"))
	for _, node := range s.Nodes {
		for shard := 1; shard < s.shards(); shard++ {
			s.dialGateway(node, 2).send("INCR", s.key(shard, node.Addr)).gets(":1")
		}
	}
	s.dialForwarder(front, 2).getsEventually("FUNCTION KILL", "+OK")
	looping.gets("-ERR Script killed...")
}

func plainClientsWork(s *scene) {
	ctx, addr := patiently(s.t), gatewayOf(s.elsewhere())
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	s.check(client.MSet(ctx, "a", 1, "b", 2, "c", 3).Err())
	s.check(client.Watch(ctx, func(tx *redis.Tx) error {
		n, _ := tx.Get(ctx, "b").Int()
		_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "b", 10*n, 0).Err() })
		return err
	}, "b"))
	s.check(redis.NewScript("return redis.call('incr', KEYS[1])").Run(ctx, client, []string{"c"}).Err())
	if got := fmt.Sprint(client.MGet(ctx, "a", "b", "c").Val()); got != "[1 20 4]" {
		s.failf("go-redis reads %s", got)
	}

	caching, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	s.check(err)
	defer caching.Close()
	if caching.Mode() != rueidis.ClientModeStandalone {
		s.failf("rueidis is in mode %s", caching.Mode())
	}
	for _, value := range []string{"first", "second"} {
		s.check(client.Set(ctx, "b", value, 0).Err())
		s.check(localcluster.Wait(ctx, "a cached "+value, func(ctx context.Context) error {
			reply := caching.DoCache(ctx, caching.B().Get().Key("b").Cache(), time.Hour)
			got, err := reply.ToString()
			return expect(got == value && reply.IsCacheHit(), "got %q, %v", got, err)
		}))
	}
}
