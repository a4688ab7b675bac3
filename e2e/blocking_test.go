package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestBlockedClientsAreServedInOrder(t *testing.T) {
	t.Parallel()
	start(t, singleShard).play(func(s *scene) {
		leader := s.leader(0)
		feeder := s.dial(leader, 2)
		feeder.send("XGROUP CREATE stream g $ MKSTREAM").gets("+OK")
		for _, c := range []struct{ block, feed, reply string }{
			{"BLPOP other list 0", "RPUSH list %d", `["list" "%d"]`},
			{"BLMOVE list other LEFT LEFT 0", "RPUSH list %d", `"%d"`},
			{"BZPOPMIN sorted 0", "ZADD sorted %d %[1]d", `["sorted" "%d" "%[1]d"]`},
			{"XREADGROUP GROUP g c COUNT 1 BLOCK 0 STREAMS stream >", "XADD stream 1-%d f v", `[["stream" [["1-%d" ["f" "v"]]]]]`},
		} {
			var waiters []*session
			for i := range 5 {
				waiters = append(waiters, s.dial(leader, 2).send(c.block))
				s.awaitInfo(leader, "blocked_clients", i+1)
			}
			feeder.send("MULTI").gets("+OK")
			for i := range waiters {
				feeder.send(fmt.Sprintf(c.feed, i)).gets("+QUEUED")
			}
			feeder.send("EXEC").gets("[...")
			for i, waiter := range waiters {
				waiter.gets(fmt.Sprintf(c.reply, i))
			}
		}
	})
}

func TestNothingIsPoppedForAClientThatHasGone(t *testing.T) {
	t.Parallel()
	start(t, alone).play(func(s *scene) {
		node := s.Nodes[0]
		feeder := s.dial(node, 2)
		for round := range 60 {
			waiter := s.dial(node, 2)
			id := waiter.send("CLIENT ID").next().Text
			waiter.send("BLPOP list 0")
			s.awaitInfo(node, "blocked_clients", 1)
			leave := [][]string{{"PING"}, {"CLIENT", "KILL", "ID", id}, {"CLIENT", "UNBLOCK", id}}[round%3]
			if leave[0] == "PING" {
				waiter.Close()
			}
			s.check(feeder.SendAll(leave, []string{"RPUSH", "list", "job"}, []string{"LPOP", "list"}))
			feeder.gets("...", ":1", `"job"`)
			s.awaitInfo(node, "blocked_clients", 0)
		}
	})
}

func TestABlockedClientIsRedirectedWhenItsLeaderChanges(t *testing.T) {
	t.Parallel()
	start(t, sharded).play(func(s *scene) {
		key, old := s.key(0, "jobs"), s.leader(0)
		waiter := s.dial(old, 2).send("BLPOP", key, "0")
		s.awaitInfo(old, "blocked_clients", 1)
		next := s.handOver(0)
		if reply := waiter.next(); !fits(reply, "-MOVED ...") || !strings.Contains(reply.Text, next.Addr) {
			s.failf("got %s, want a redirect to %s", reply, next.Addr)
		}
	})
}

func TestNoJobIsHandedOutTwiceThroughElections(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	f := start(t, sharded.withProxy())
	queue := f.key(0, "jobs")
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Addrs(), ReadTimeout: patience}) // so that it never pushes twice
	defer client.Close()

	var mu sync.Mutex
	taken := map[string]int{}
	var everyone sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer everyone.Wait()
	defer stop()
	everyone.Go(func() {
		for job := 0; ctx.Err() == nil; job++ {
			client.RPush(ctx, queue, strconv.Itoa(job))
			time.Sleep(time.Millisecond)
		}
	})
	for range 4 {
		everyone.Go(func() {
			for ctx.Err() == nil {
				if popped, err := client.BLPop(ctx, time.Second, queue).Result(); err == nil {
					mu.Lock()
					taken[popped[1]]++
					mu.Unlock()
				}
			}
		})
	}
	moreAreTaken := func() {
		before := -1
		eventually(t, "the workers to take more jobs", func(context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			if before < 0 {
				before = len(taken)
			}
			if len(taken) < before+50 {
				return fmt.Errorf("%d more", len(taken)-before)
			}
			return nil
		})
	}
	for range 2 {
		moreAreTaken()
		old := f.leader(0)
		f.Network.Isolate(old)
		f.leader(0, f.others(old)...)
		f.Network.Heal()
	}
	moreAreTaken()
	stop()
	everyone.Wait()
	for job, times := range taken {
		if times > 1 {
			t.Errorf("job %s was handed out %d times", job, times)
		}
	}
	f.converged()
}
