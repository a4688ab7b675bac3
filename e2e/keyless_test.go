package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"flotilla/shard"
	"flotilla/slots"
)

func TestKeylessCommandsCoverTheShardsThatANodeLeads(t *testing.T) {
	t.Parallel()
	start(t, sharded).play(func(s *scene) {
		const perShard = 40
		idle := s.leader(0)
		busy := s.handOver(0)
		var led []string
		for shard := range s.shards() {
			leader := s.leader(shard)
			c := s.dial(leader, 2)
			for i := range perShard {
				key := s.key(shard, fmt.Sprint(i))
				if c.send("SET", key, "1").gets("+OK"); leader == busy {
					led = append(led, key)
				}
			}
		}
		slices.Sort(led)
		areLed := func(source string, keys []string) {
			if slices.Sort(keys); len(led) != 2*perShard || !slices.Equal(slices.Compact(keys), led) {
				s.failf("%s gave %q, want %q", source, keys, led)
			}
		}

		none := s.dial(idle, 2)
		none.send("DBSIZE").send("KEYS *").send("SCAN 0").send("RANDOMKEY").send("FLUSHALL").gets(":0", "[]", `["0" []]`, "$nil", "+OK")
		none.send("MULTI").send("PING").send("EXEC").gets("+OK", "+QUEUED", "[+PONG]")
		none.send("EVAL return(1) 0").gets("-MOVED ...")

		two := s.dial(busy, 3)
		two.send("DBSIZE").send("RANDOMKEY").send("EVAL return(1) 0").gets(fmt.Sprint(":", len(led)), `"{...`, ":1")
		areLed("KEYS", two.send("KEYS *").next().Texts())
		var scanned []string
		for cursor := "0"; scanned == nil || cursor != "0"; {
			texts := two.send("SCAN", cursor, "COUNT", "7").next().Texts()
			cursor, scanned = texts[0], append(scanned, texts[1:]...)
		}
		areLed("SCAN", scanned)
		two.send("MULTI").send("FLUSHALL").send("EXEC").gets("+OK", "+QUEUED", "[-CROSSSLOT ...")
		two.send("FLUSHALL").send("DBSIZE").send("RANDOMKEY").gets("+OK", ":0", "_")

		third := s.others(idle)[1-slices.Index(s.others(idle), busy)]
		s.dial(third, 2).send("DBSIZE").gets(fmt.Sprint(":", perShard))
	})
}

// The link between the ends of a move is slow, so its slots stay frozen for long, and a third node hears of their new owner before the source does.
func TestKeylessCommandsMeetEachKeyOnceWhileSlotsAreFrozen(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	listed := func(c *session) []string { return c.send("KEYS *").next().Texts() }
	scanned := func(c *session) []string { return slices.Collect(maps.Keys(c.scanAll("COUNT 1000"))) }
	// The source comes first, so a key that leaves it meanwhile is on a node that is asked later.
	distinct := func(masters []*session, list func(*session) []string) int {
		var keys []string
		for _, c := range masters {
			keys = append(keys, list(c)...)
		}
		return len(slices.Compact(slices.Sorted(slices.Values(keys))))
	}
	for name, count := range map[string]func(front *session, masters []*session) int{
		"DBSIZE through the gateway": func(front *session, _ []*session) int { return front.size() },
		"KEYS through the gateway":   func(front *session, _ []*session) int { return len(listed(front)) },
		"KEYS on each master":        func(_ *session, masters []*session) int { return distinct(masters, listed) },
		"SCAN on each master":        func(_ *session, masters []*session) int { return distinct(masters, scanned) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			startGateways(t, sharded.withProxy(), "--copies", "1").play(func(s *scene) {
				bystander, source, target := s.Nodes[0], s.Nodes[1], s.Nodes[2]
				front, masters := s.dialGateway(bystander, 2), []*session{s.dial(source, 2), s.dial(bystander, 2), s.dial(target, 2)}
				keys := s.burden(statusOf(t, source).Shards[1].Slots, nil)
				s.Network.Delay(source, target, 100*time.Millisecond)
				s.Network.Delay(target, source, 100*time.Millisecond)
				releases := s.countSteps(shard.Released) + len(s.rebalance())
				for ctx := patiently(t); s.countSteps(shard.Released) < releases; time.Sleep(5 * time.Millisecond) {
					if got := count(front, masters); got != len(keys) {
						s.failf("met %d keys of %d", got, len(keys))
					}
					s.check(ctx.Err())
				}
			})
		})
	}
}

func (c *session) size() int {
	size, _ := strconv.Atoi(c.send("DBSIZE").next().Text)
	return size
}

func TestKeylessCommandsMeetEachKeyOnceWhenANodeLeadsBothEndsOfAMove(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	startGateways(t, shape{nodes: 1, sharded: true}, "--shards-per-node", "3").play(func(s *scene) {
		direct, front := s.dial(s.Nodes[0], 2), s.dialGateway(s.Nodes[0], 2)
		light := spread(5000) // more than a slice of KEYS
		front.sets(light)
		var heavy []string
		for _, from := range []int{2, 0, 1} {
			heavy = s.burden(statusOf(t, s.Nodes[0]).Shards[from].Slots, heavy)
			releases := s.countSteps(shard.Released) + len(s.rebalance())
			for ctx, isOver := patiently(t), false; !isOver; s.check(ctx.Err()) {
				isOver = s.countSteps(shard.Released) >= releases
				for _, c := range []*session{direct, front} {
					listed := c.send("KEYS *").next().Texts()
					counts := []int{len(listed), len(slices.Compact(slices.Sorted(slices.Values(listed)))), c.size(), len(c.scanAll("COUNT 1000"))}
					if want := len(light) + len(heavy); slices.Min(counts) != want || slices.Max(counts) != want {
						s.failf("KEYS, its distinct names, DBSIZE and SCAN met %v keys of %d", counts, want)
					}
				}
			}
			s.healthy()
		}
	})
}

func TestAFlushThatWaitsForFrozenSlotsEmptiesTheOtherShardsOnce(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	startGateways(t, sharded.withProxy(), "--copies", "1").play(func(s *scene) {
		source, target := s.Nodes[1], s.Nodes[2]
		flusher, writer := s.dialGateway(s.Nodes[0], 2), s.dialGateway(s.Nodes[0], 2)
		moving, staying := s.key(1, "moving"), s.key(0, "staying")
		writer.send("MSET", moving, "old", staying, "old").gets("+OK")
		s.Network.Delay(source, target, 100*time.Millisecond)
		s.Network.Delay(target, source, 100*time.Millisecond)
		freezes, targetID := s.countSteps(shard.Frozen), s.dial(target, 2).send("CLUSTER MYID").next().Text
		s.dial(s.Nodes[0], 2).send(fmt.Sprint("CLUSTER SETSLOT ", slots.Of([]byte(moving)), " NODE ", targetID))
		s.awaitStep(shard.Frozen, freezes)

		flusher.send("FLUSHALL")
		writer.getsEventually("EXISTS "+staying, ":0")
		writer.send("SET", staying, "new").gets("+OK")
		flusher.gets("+OK")
		writer.send("MGET", moving, staying).gets(`[$nil "new"]`)
	})
}

func TestKeylessCommandsAreNotRedirectedWhenANodesLastSlotsLeave(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	start(t, sharded.withProxy(), "--copies", "1").play(func(s *scene) {
		leaver := s.Nodes[1]
		counter, lister, scanner := s.dial(leaver, 2), s.dial(leaver, 2), s.dial(leaver, 2)
		for _, other := range s.Others(leaver) {
			s.Network.Delay(other, leaver, 30*time.Millisecond)
		}
		id := counter.send("CLUSTER MYID").next().Text
		counter.send("FLOTILLA LEAVE").gets("+OK")
		hasSlots := func() bool { return slices.Contains(counter.send("CLUSTER SLOTS").next().Texts(), id) }
		for ctx := patiently(t); hasSlots(); s.check(ctx.Err()) {
			counter.send("DBSIZE")
			lister.send("KEYS *")
			scanner.send("SCAN 0")
			counter.gets(":0")
			lister.gets("[]")
			scanner.gets(`["0" []]`)
		}
	})
}
