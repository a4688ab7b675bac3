package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/rueidis"
)

func TestTrackingInEveryMode(t *testing.T) {
	t.Parallel()
	start(t, singleShard).play(func(s *scene) {
		leader := s.leader(0)
		writer := s.dial(leader, 2)
		for _, c := range []struct {
			options string
			lines   []string
			told    []string // of the keys a, b and c, which are then written
		}{
			{"", []string{"GET a", "MGET c d"}, []string{"a", "c"}},
			{"", []string{"MULTI", "GET b", "EXEC", "EVAL_RO return(redis.call('get','c')) 0"}, []string{"b", "c"}},
			{"OPTIN", []string{"GET a", "CLIENT CACHING YES", "GET b", "GET c"}, []string{"b"}},
			{"OPTOUT", []string{"GET a", "CLIENT CACHING NO", "GET b", "GET c"}, []string{"a", "c"}},
			{"NOLOOP", []string{"GET a", "SET a 0", "GET b"}, []string{"b"}},
			{"BCAST", nil, []string{"a", "b", "c"}},
			{"BCAST PREFIX b PREFIX c NOLOOP", []string{"SET c 0"}, []string{"b", "c"}},
		} {
			reader := s.dial(leader, 3)
			reader.send("CLIENT TRACKING ON " + c.options).gets("+OK")
			for _, line := range c.lines {
				reader.send(line).gets("...")
			}
			for _, key := range []string{"a", "b", "c"} {
				writer.send("SET", key, "1").gets("+OK")
			}
			for _, key := range c.told {
				reader.gets(`>["invalidate" ["` + key + `"]]`)
			}
			reader.send("PING").gets("+PONG")
		}

		listener, reader := s.dial(leader, 2), s.dial(leader, 2)
		id := listener.send("CLIENT ID").next().Text
		listener.send("SUBSCRIBE __redis__:invalidate").gets(`["subscribe" ...`)
		reader.send("CLIENT TRACKING ON REDIRECT", id).send("GET a").gets("+OK", `"1"`)
		writer.send("PEXPIRE a 1").send("FLUSHALL").gets(":1", "+OK")
		listener.gets(`["message" "__redis__:invalidate" ["a"]]`, `["message" "__redis__:invalidate" $nil]`)
	})
}

func TestANodeThatIsCutOffTellsItsClientsToDropTheirCaches(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	start(t, singleShard.withProxy()).play(func(s *scene) {
		leader := s.leader(0)
		follower := s.others(leader)[0]
		stale := s.dial(follower, 3)
		stale.send("READONLY").send("CLIENT TRACKING ON").send("GET k").gets("+OK", "+OK", "_")
		s.dial(leader, 2).send("SET k 1").gets("+OK")
		stale.gets(`>["invalidate" ["k"]]`)
		s.Network.Isolate(follower)
		stale.gets(`>["invalidate" _]`)
		s.Network.Heal()

		fresh := s.dial(leader, 3)
		fresh.send("CLIENT TRACKING ON").send("GET k").gets("+OK", `"1"`)
		s.Network.Isolate(leader)
		fresh.gets(`>["invalidate" _]`)
	})
}

func TestRueidisCachesAndIsInvalidatedAcrossAChangeOfLeader(t *testing.T) {
	t.Parallel()
	f := start(t, sharded)
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: f.Addrs()})
	must(t, err)
	defer client.Close()
	key := f.key(0, "k")
	comesToCache := func(value string) {
		f.do("SET", key, value)
		eventually(t, "a cached "+value, func(ctx context.Context) error {
			reply := client.DoCache(ctx, client.B().Get().Key(key).Cache(), time.Hour)
			if got, err := reply.ToString(); got != value || !reply.IsCacheHit() {
				return fmt.Errorf("got %q, from the cache: %v, error: %w", got, reply.IsCacheHit(), err)
			}
			return nil
		})
	}
	comesToCache("first")
	comesToCache("second")
	f.play(func(s *scene) { s.handOver(0) })
	comesToCache("third")
	comesToCache("fourth")
}
