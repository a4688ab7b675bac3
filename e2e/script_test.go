package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// library is the source of a library with one function.
func library(name, function, body string) string {
	return fmt.Sprintf("#!lua name=%s\nredis.register_function('%s', function(keys) %s end)", name, function, body)
}

func TestFunctionsAreClusterWideAndSurviveRestarts(t *testing.T) {
	t.Parallel()
	start(t, sharded).play(func(s *scene) {
		loader := s.dial(s.Nodes[0], 2)
		loader.send("FUNCTION LOAD REPLACE", library("counters", "bump", "return redis.call('incr', keys[1])")).gets(`"counters"`)
		allShardsGive := func(want string) {
			for shard := range s.shards() {
				s.dial(s.leader(shard), 2).send("FCALL bump 1", s.key(shard, "n")).gets(want)
			}
		}
		allShardsGive(":1")
		s.Kill()
		s.check(s.Start())
		s.healthy()
		allShardsGive(":2")
		for _, node := range s.Nodes { // as a cluster client does
			s.dial(node, 2).send("FUNCTION DELETE counters").gets("+OK")
		}
		allShardsGive("-ERR Function not found")
	})
}

func TestALongScriptCausesNoElection(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	start(t, singleShard).play(func(s *scene) {
		leader := s.leader(0)
		writer, slow := s.dial(leader, 2), s.dial(leader, 2)
		writer.send("SET other 1")
		slow.send("EVAL", "redis.call('incr', 'n') local from = os.clock() while os.clock() < from + 2.5 do end return redis.call('incr', 'n')", "0")
		slow.send("SET brief 1 PX 2000").send("EXISTS brief").gets(":2", "+OK", ":1")
		writer.gets("+OK")
		slow.send("EXISTS brief").gets(":1") // its time counts from the end of the script
		if terms := s.fleet.terms(); terms != s.terms {
			s.failf("the term went from %d to %d", s.terms, terms)
		}
	})
}

func TestScriptKill(t *testing.T) {
	t.Parallel()
	start(t, singleShard, "--busy-reply-threshold", "20").play(func(s *scene) {
		leader := s.leader(0)
		runner, other := s.dial(leader, 2), s.dial(leader, 2)
		other.send("SCRIPT KILL").gets("-NOTBUSY ...")
		runner.send("EVAL", "while true do pcall(function() while true do end end) end", "0")
		other.getsEventually("FUNCTION KILL", "-BUSY ...")
		other.send("SET k 1").gets("-BUSY ...")
		other.send("SCRIPT KILL").gets("+OK")
		runner.gets("-ERR Script killed by user ...")
		other.getsEventually("EXISTS k", ":0")
	})
}

func TestAShutdownKeepsNothingOfAnEndlessScript(t *testing.T) {
	inShapes(t, []shape{alone, singleShard}, func(t *testing.T, sh shape) {
		start(t, sh).play(func(s *scene) {
			leader := s.leader(0)
			runner := s.dial(s.Nodes[rand.IntN(len(s.Nodes))], 2) // the leader, or one that forwards
			runner.send("SET k before").gets("+OK")
			runner.send("EVAL", "redis.call('set', 'k', 'during') while true do end", "0")
			s.dial(leader, 2).getsEventually("FUNCTION KILL", "-UNKILLABLE ...")
			s.check(leader.Terminate(patiently(t)))
			runner.gets("-ERR The script was ended...")
			s.check(leader.Start())
			s.healthy()
			if got := s.do("GET", "k").Val(); got != "before" {
				s.failf("the key is %q", got)
			}
			s.converged()
		})
	})
}
