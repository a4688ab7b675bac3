//go:build peers

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
)

// connectionCommands are those that the server implements itself, among a few whose replies have no order to vary.
var connectionCommands = &oracle.Family{
	Name: "connection",
	Words: map[string]oracle.Word{
		"k": oracle.OneOf("a", "b", "c"),
		"script": oracle.OneOf(
			"return redis.call('incr', 'a')", "return redis.pcall('lpush', 'b', 1)", "redis.call('select', 1) return redis.call('get', 'a')",
			"return {KEYS, ARGV}", "return redis.call('blpop', 'c', 0)", "redis.call('del', 'b') return redis.call('multi')",
			"return redis.call('publish', 'news', 1)", "#!lua flags=no-writes\nreturn redis.call('del', 'a')",
		),
	},
	Commands: []oracle.Command{
		{Template: "(MULTI|EXEC)", Weight: 40},
		{Template: "(DISCARD|UNWATCH|WATCH k...)", Weight: 20},
		{Template: "(SET k 1|GET k|INCR k|DEL k|RPUSH k 1|LPOP k|DBSIZE)", Weight: 60},
		{Template: "(BLPOP k 0.001|BLMOVE k k LEFT RIGHT 0.001)", Intact: true},
		{Template: "(SELECT (0|1|16)|SWAPDB 0 1|FLUSHDB)"},
		{Template: "(EVAL|EVAL_RO) script (0|1) [k...]", Weight: 20, Intact: true},
		{Template: "(SCRIPT LOAD script|SCRIPT (KILL|EXISTS k|FLUSH [SYNC])|EVALSHA k 0|FCALL k 0)", Intact: true},
		{Template: "(PING [k]|ECHO k|(PUBLISH|SPUBLISH) k k|PUBSUB (CHANNELS [k]|NUMSUB k...|NUMPAT))"},
		{Template: "CLIENT (SETNAME k|GETNAME|GETREDIR|TRACKINGINFO|CACHING (YES|NO)|NO-EVICT (ON|OFF)|UNBLOCK 999999 [ERROR]|KILL ID 999999)"},
	},
}

// TestAgainstRedis sends the same random commands to a shard of three copies and to Redis. Then every copy must
// have Redis's data, also after a restart from its log and from a snapshot.
func TestAgainstRedis(t *testing.T) {
	t.Parallel()
	newer := slices.DeleteFunc(slices.Clone(oracle.Families()), func(f *oracle.Family) bool { return !f.Newer })
	for _, run := range []struct {
		name, peer string
		families   []*oracle.Family
	}{
		{"established", "redis72", oracle.Established()},
		{"newer", "redis88", append(newer, oracle.Keys)},
		{"connection", "redis72", []*oracle.Family{connectionCommands}},
	} {
		t.Run(run.name, func(t *testing.T) {
			t.Parallel()
			skipIfShort(t)
			seed, redisAddr := testseed.Choose(t), oracle.StartRedis(t, run.peer, "--hz", "500") // its timeouts end on a tick
			f := start(t, singleShard)
			for _, proto := range []int{2, 3} {
				f.play(func(s *scene) {
					node := s.leader(0)
					if proto == int(2+seed%2) { // a follower forwards
						node = s.Others(node)[0]
					}
					compareWithRedis(s, s.dial(node, proto), redisAddr, proto, oracle.NewGenerator(seed+uint64(proto), run.families...))
				})
			}

			digest := f.converged()
			restartsWithDigest := func(from string) {
				node := f.others(f.leader(0))[0]
				if from == "a snapshot" {
					must(t, node.Do(patiently(t), "DEBUG", "RELOAD").Err())
				}
				must(t, node.Restart())
				if f.healthy(); f.converged() != digest {
					t.Errorf("the digest has changed with a restart from %s", from)
				}
			}
			restartsWithDigest("the log")
			restartsWithDigest("a snapshot")
		})
	}
}

func compareWithRedis(s *scene, flotilla *session, redisAddr string, proto int, g *oracle.Generator) {
	redis := oracle.Dial(s.t, redisAddr, proto)
	var steps []oracle.Step
	compare := func(step oracle.Step) {
		steps = append(steps, step)
		if err := step.Check(flotilla, redis); err != nil {
			s.failf("RESP%d: %v\nafter:\n%s\nand lately: %v", proto, err, oracle.History(steps), steps[max(len(steps)-8, 0):])
		}
	}
	plain := func(compare oracle.Comparison, args ...string) oracle.Step {
		return oracle.Step{Args: args, Command: &oracle.Command{Compare: compare}}
	}
	compare(plain(nil, "FLUSHALL"))
	compare(plain(nil, "SCRIPT", "FLUSH"))
	for range *stepsFlag {
		compare(g.Next())
	}
	compare(plain(nil, "RESET"))
	for db := range 16 {
		compare(plain(nil, "SELECT", fmt.Sprint(db)))
		compare(plain(oracle.Anything, "SCAN", "0", "COUNT", "100000")) // expires what is due
	}
	flotilla = s.dial(s.leader(0), proto) // a follower's digest is of its own copy, which may lag
	compare(plain(nil, "DEBUG", "DIGEST"))
}
