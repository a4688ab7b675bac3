package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/cluster"
	"flotilla/shard"
	"flotilla/slots"
)

// rebalance starts the moves that even out memory, and returns them.
func (f *fleet) rebalance() (moves []cluster.PlannedMove) {
	f.t.Helper()
	plan, err := f.do("FLOTILLA", "REBALANCE").Text()
	must(f.t, err)
	must(f.t, json.Unmarshal([]byte(plan), &moves))
	return moves
}

// awaitStep returns as soon as any node logs that a move has reached a phase once more than it had.
func (f *fleet) awaitStep(phase shard.Phase, before int) {
	f.t.Helper()
	for ctx := patiently(f.t); f.countSteps(phase) == before; time.Sleep(time.Millisecond) {
		must(f.t, ctx.Err())
	}
}

func (f *fleet) countSteps(phase shard.Phase) (count int) {
	for _, node := range f.Nodes {
		count += strings.Count(logOf(node), "a move of slots is "+string(phase))
	}
	return count
}

// A step is logged when its leader executes it. The links are slow, so the kill falls before the next step.
func TestAMoveSurvivesTheDeathOfEachPartyAtEachStep(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, party := range []string{"source", "target", "coordinator"} {
		t.Run(party, func(t *testing.T) {
			t.Parallel()
			f := start(t, sharded.withProxy())
			load := f.startLedger(2)
			var burden []string
			for _, phase := range []shard.Phase{shard.Arriving, shard.Frozen, shard.Owned, shard.Released} {
				// The first node leads the metadata group, and each node the shard with its number.
				source := slices.MaxFunc(statusOf(t, f.Nodes[0]).Shards[1:], func(a, b cluster.ShardStatus) int { return a.Slots.Len() - b.Slots.Len() })
				burden = f.burden(source.Slots, burden)
				for _, from := range f.Nodes {
					for _, to := range f.Others(from) {
						f.Network.Delay(from, to, 20*time.Millisecond)
					}
				}
				before, first := f.countSteps(phase), f.rebalance()[0]
				victim := f.Nodes[map[string]cluster.ShardID{"source": first.From, "target": first.To, "coordinator": 0}[party]]
				f.awaitStep(phase, before)
				victim.Kill()
				f.Network.Heal()

				eventually(t, "the moves to finish without the "+party, func(ctx context.Context) error {
					var status cluster.Status
					text, _ := f.Others(victim)[0].Do(ctx, "FLOTILLA", "STATUS").Text()
					return expect(json.Unmarshal([]byte(text), &status) == nil && len(status.Moves) == 0, "%s", text)
				})
				must(t, victim.Start())
				f.healthy()
				for _, key := range burden {
					must(t, expect(f.do("GET", key).Val() == burdenValue, "%s is gone after the step %s", key, phase))
				}
			}
			load.balance()
			keys := 0
			for _, s := range f.hasCopies(3).Shards {
				keys += s.Keys
			}
			must(t, expect(keys <= len(burden)+ledgerLists, "%d keys are more than were written", keys))
		})
	}
}

func TestBusySlotsMoveAndApplyEachWriteOnce(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := startWithSpares(t, sharded, 1)
	load := f.startLedger(300)
	f.grow(1)
	load.balance()
	load.sawOnlyRedirects()
	f.isEven(3)
}

// With one copy of each shard, a node hears nothing more of a slot that has left it.
func TestClientsOfAMovedSlotAreRedirected(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, sharded, "--copies", "1")
	node, key, ctx := f.Nodes[1], f.key(1, "key"), patiently(t)
	f.play(func(s *scene) {
		waiter, watcher, tracker, subscriber := s.dial(node, 2), s.dial(node, 2), s.dial(node, 3), s.dial(node, 2)
		waiter.send("BLPOP " + key + " 0")
		watcher.send("WATCH " + key).gets("+OK")
		watcher.send("MULTI").send("SET "+key+"other 1").gets("+OK", "+QUEUED")
		tracker.send("CLIENT TRACKING ON").send("EXISTS "+key).gets("+OK", ":0")
		subscriber.send("SSUBSCRIBE " + key).next()
		s.awaitInfo(node, "blocked_clients", 1)

		f.drain(node)
		waiter.gets("-MOVED ...")
		if reply := watcher.send("EXEC").next().String(); strings.Contains(reply, "OK") {
			s.failf("the transaction ran: %s", reply)
		}
		mentions(t, tracker.next(), "invalidate")
		mentions(t, subscriber.next(), "sunsubscribe", key)
		subscriber.send("SSUBSCRIBE " + key).gets("-MOVED ...")
	})

	client := f.client().(*redis.ClusterClient)
	channel := client.SSubscribe(ctx, key)
	defer channel.Close()
	_, err := channel.Receive(ctx)
	must(t, err)
	must(t, client.SPublish(ctx, key, "again").Err())
	message, err := channel.ReceiveMessage(ctx)
	must(t, err)
	must(t, client.RPush(ctx, key, "job").Err())
	mentions(t, fmt.Sprint(message.Payload, client.BLPop(ctx, 0, key).Val()), "again", "job")
}

func TestOnlyTheMovedSlotsOfAPipelineAreRedirected(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := startWithSpares(t, sharded, 1)
	node := f.Nodes[0]
	var keys []string
	for n, had := 0, statusOf(t, node).Shards[0].Slots.Set(); len(keys) < 100; n++ {
		if key := fmt.Sprint("key", n); had.Has(slots.Of([]byte(key))) {
			keys = append(keys, key)
		}
	}
	f.grow(1)
	kept := statusOf(t, node).Shards[0].Slots.Set()
	f.play(func(s *scene) {
		client := s.dial(node, 2)
		for _, key := range keys {
			client.send("INCR " + key)
		}
		for _, key := range keys {
			if kept.Has(slots.Of([]byte(key))) {
				client.gets(":1")
			} else if client.gets(fmt.Sprintf("-MOVED %d %s", slots.Of([]byte(key)), f.Nodes[3].Addr)); f.do("EXISTS", key).Val() != int64(0) {
				s.failf("%s was redirected, and yet written", key)
			}
		}
	})
}
