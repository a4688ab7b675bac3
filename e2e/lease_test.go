package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"flotilla/localcluster"
)

// A holder is a client of a node that does not lead shard 0.
type holder struct {
	*session
	node *localcluster.Node
}

func (s *scene) dialHolder(proto int) holder {
	node := s.elsewhere()
	return holder{s.dialGateway(node, proto), node}
}

func (s *scene) infoCount(node *localcluster.Node, field string) int {
	info, err := node.Info(patiently(s.t))
	s.check(err)
	count, err := strconv.Atoi(info[field])
	s.check(err)
	return count
}

// leases repeats a read until its own node has answered it.
func (h holder) leases(line, want string) {
	before := h.scene.infoCount(h.node, "leased_reads")
	h.scene.check(localcluster.Wait(patiently(h.scene.t), "a lease for "+line, func(context.Context) error {
		for range 5 {
			h.send(line).gets(want)
		}
		return expect(h.scene.infoCount(h.node, "leased_reads") > before, "all reads went to the leader")
	}))
}

func TestHotKeysAreLeased(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, sh shape) {
		f := startGateways(t, sh.withProxy(), "--hotkey-threshold", "2")
		for _, script := range []func(*scene){
			writesRecallLeases, leasesEndWithTheirKeys, leasedReadsKeepTheirTurn, leasesKnowTheirClients, leasedReadsAreCounted,
			writesOutwaitAHolderThatIsCutOff, aHandoverRecallsLeases,
		} {
			f.play(func(s *scene) {
				s.dialGateway(s.Nodes[0], 2).send("FLUSHALL").gets("+OK")
				script(s)
			})
		}
	})
}

func writesRecallLeases(s *scene) {
	h, writer := s.dialHolder(2), s.dial(s.leader(0), 2)
	cases := []struct{ setUp, read, before, write, after string }{
		{"SET $ 1", "GET $", `"1"`, "INCR $", `"2"`},
		{"DEL $", "EXISTS $", ":0", "SADD $ a", ":1"},
		{"HSET $ f 1", "HGET $ f", `"1"`, "EVAL return(redis.call('hincrby',KEYS[1],'f',1)) 1 $", `"2"`},
		{"RPUSH $ a", "LLEN $", ":1", "RENAME $ $2", ":0"},
		{"DEL $", "TYPE $", "+none", "XGROUP CREATE $ group 0 MKSTREAM", "+stream"},
		{"ZADD $ 1 a", "ZCARD $", ":1", "FLUSHALL", ":0"},
		{"SET $ 1", "STRLEN $", ":1", "SWAPDB 0 1", ":0"},
	}
	if s.shape.sharded {
		cases = cases[:len(cases)-1]
	}
	for i, c := range cases {
		named := strings.NewReplacer("$", s.key(0, fmt.Sprint("written", i))).Replace
		writer.send(named(c.setUp)).gets("...")
		h.leases(named(c.read), c.before)
		writer.send(named(c.write)).gets("...")
		h.send(named(c.read)).gets(c.after)
	}
}

func leasesEndWithTheirKeys(s *scene) {
	h, writer, key := s.dialHolder(2), s.dial(s.leader(0), 2), s.key(0, "expiring")
	writer.send("DEBUG SET-ACTIVE-EXPIRE 0").gets("+OK")
	defer func() { writer.send("DEBUG SET-ACTIVE-EXPIRE 1").gets("+OK") }()
	for _, expire := range []string{"PEXPIREAT %s %d", "HPEXPIREAT %s %d FIELDS 1 f"} {
		writer.send("HSET", key, "f", "1").gets(":1")
		h.leases("HLEN "+key, ":1")
		at := time.Now().Add(300 * time.Millisecond)
		writer.send(fmt.Sprintf(expire, key, at.UnixMilli())).gets("...")
		for time.Now().Before(at.Add(2 * time.Millisecond)) {
			h.send("HEXISTS", key, "f").gets("...")
		}
		h.send("HEXISTS", key, "f").gets(":0")
	}
}

func leasedReadsKeepTheirTurn(s *scene) {
	h, key := s.dialHolder(2), s.key(0, "ordered")
	h.send("SET", key, "1").gets("+OK")
	h.leases("GET "+key, `"1"`)
	h.pipelines("GET "+key+` => "1"`, "INCR "+key+" => :2", "GET "+key+` => "2"`, "PING => +PONG")
}

func leasesKnowTheirClients(s *scene) {
	h2, h3, key := s.dialHolder(2), s.dialHolder(3), s.key(0, "scores")
	h2.send("ZADD", key, "1.5", "a").gets(":1")
	h2.leases("ZSCORE "+key+" a", `"1.5"`)
	h3.leases("ZSCORE "+key+" a", ",1.5")
	h2.send("ZSCORE", key, "a").gets(`"1.5"`)

	h2.send("ACL SETUSER barred on nopass +@all ~other").gets("+OK")
	h2.leases("ZCARD "+key, ":1")
	h2.getsEventually("AUTH barred any", "+OK")
	h2.send("ZCARD", key).gets("-NOPERM ...")

	s.converged() // or the flush before the scene could be reported
	h3.leases("ZCARD "+key, ":1")
	h3.send("CLIENT TRACKING ON").gets("+OK")
	h3.send("ZCARD", key).gets(":1")
	s.dial(s.leader(0), 2).send("DEL", key).gets(":1")
	h3.gets(`>["invalidate" ["` + key + `"]]`)
}

func leasedReadsAreCounted(s *scene) {
	const reads = 500
	h, leader, key := s.dialHolder(2), s.leader(0), s.key(0, "counted")
	h.send("SET", key, "1").gets("+OK")
	s.awaitInfo(h.node, "leased_bytes", 0)
	before := s.infoCount(leader, "keyspace_hits")
	for range reads {
		h.send("GET", key).gets(`"1"`)
	}
	s.check(localcluster.Wait(patiently(s.t), "the leader to count every read", func(context.Context) error {
		hits := s.infoCount(leader, "keyspace_hits") - before
		return expect(hits >= reads, "it has counted %d", hits)
	}))
}

func writesOutwaitAHolderThatIsCutOff(s *scene) {
	h, leader, key := s.dialHolder(2), s.leader(0), s.key(0, "cut")
	writer := s.dial(leader, 2)
	writer.send("SET", key, "1").gets("+OK")
	h.leases("GET "+key, `"1"`)
	s.Network.CutOneWay(leader, h.node)
	writer.send("SET", key, "2").gets("+OK")
	h.send("GET", key)
	time.Sleep(20 * time.Millisecond) // so that the read comes before the recall
	s.Network.Heal()
	if reply := h.next(); !reply.IsError() && reply.Text != "2" {
		s.failf("a read after the write gave %s", reply)
	}
	s.healthy()
}

func aHandoverRecallsLeases(s *scene) {
	key := s.key(0, "handed")
	s.dial(s.leader(0), 2).send("SET", key, "1").gets("+OK")
	var holders []holder
	for _, node := range s.Others(s.leader(0)) {
		holders = append(holders, holder{s.dialGateway(node, 2), node})
		holders[len(holders)-1].leases("GET "+key, `"1"`)
	}
	s.dial(s.handOver(0), 2).send("SET", key, "2").gets("+OK")
	for _, h := range holders {
		h.send("GET", key).gets(`"2"`)
	}
}
