package e2e

import "testing"

func TestAWatchAbortsAcrossAChangeOfLeader(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, sh shape) {
		start(t, sh).play(func(s *scene) {
			key, old := s.key(0, "k"), s.leader(0)
			queued, unqueued, returning := s.dial(old, 2), s.dial(old, 2), s.dial(old, 2)
			for _, c := range []*session{queued, unqueued, returning} {
				c.send("WATCH", key).send("MULTI").gets("+OK", "+OK")
			}
			queued.send("INCR", key).gets("+QUEUED")

			next := s.handOver(0)
			// A client that followed a redirect here would run its transaction with no watch.
			queued.send("EXEC").gets("*nil")
			unqueued.send("INCR", key).send("EXEC").gets("+QUEUED", "*nil")
			if sh.sharded {
				unqueued.send("WATCH", key).gets("-MOVED ...")
			}

			s.dial(next, 2).send("GET", key).gets("$nil")
			s.dial(old, 2).getsEventually("CLUSTER FAILOVER", "+OK")
			s.dial(old, 2).getsEventually("GET "+key, "$nil")
			returning.send("INCR", key).send("EXEC").gets("+QUEUED", "*nil")
			returning.send("WATCH", key).send("MULTI").send("INCR", key).send("EXEC").gets("+OK", "+OK", "+QUEUED", "[:1]")
		})
	})
}

func TestServerCommandsInsideATransaction(t *testing.T) {
	inShapes(t, allShapes, func(t *testing.T, sh shape) {
		start(t, sh).play(func(s *scene) {
			key, c := s.key(0, "k"), s.dial(s.leader(0), 3)
			c.send("MULTI").gets("+OK")
			lines := []string{
				"SET " + key + " 1", "CONFIG SET timeout 1000", "INFO", "CLIENT LIST", "ROLE", "WAIT 5 0", "FUNCTION FLUSH",
				"PUBLISH news 1", "UNWATCH", "BLPOP " + key + "2 0", "DBSIZE", "INCR " + key,
			}
			for _, line := range lines {
				c.send(line).gets("+QUEUED")
			}
			replies := c.send("EXEC").next().Elements
			for i, want := range []string{"+OK", "+OK", "=txt:# Server...", "=txt:id=...", `["master" ...`, ":...", "+OK", ":0", "+OK", "_", ":1", ":2"} {
				if len(replies) != len(lines) || !fits(replies[i], want) {
					s.failf("%s, want %s, in %.100v", lines[i], want, replies)
				}
			}
		})
	})
}

func TestAFollowerNeverRunsAFunctionThatCameToWrite(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	start(t, singleShard).play(func(s *scene) {
		c := s.dial(s.others(s.leader(0))[0], 2)
		c.send("FUNCTION LOAD REPLACE", "#!lua name=l\nredis.register_function{function_name='f', callback=function() end, flags={'no-writes'}}").gets(`"l"`)
		c.send("READONLY").send("MULTI").send("FCALL f 0").gets("+OK", "+OK", "+QUEUED")
		s.dial(s.others(s.leader(0))[0], 2).send("FUNCTION LOAD REPLACE", library("l", "f", "redis.call('set', 'k', 1)")).gets(`"l"`)
		c.send("EXEC").gets("[-ERR Write commands are not allowed...")
		c.send("EXISTS k").gets(":0")
	})
}

func TestWaitCountsTheCopiesThatHaveAWrite(t *testing.T) {
	t.Parallel()
	for _, durability := range []string{"quorum", "async"} {
		t.Run(durability, func(t *testing.T) {
			t.Parallel()
			skipIfShort(t)
			start(t, singleShard, "--durability", durability).play(func(s *scene) {
				old := s.leader(0)
				c := s.dial(old, 2)
				c.send("SET k 1").send("WAIT 2 0").send("WAITAOF 1 2 0").send("WAIT 3 20").gets("+OK", ":2", "[:1 :2]", ":2")
				s.dial(s.others(old)[0], 2).send("WAIT 2 0").send("SET k 1").send("WAIT 2 0").send("WAIT 3 20").gets(":2", "+OK", ":2", ":2")

				old.Kill()
				next := s.successor(0, old)
				c = s.dial(next, 2)
				c.send("SET k 2").send("WAIT 1 0").send("WAIT 2 50").send("WAITAOF 1 1 0").gets("+OK", ":1", ":1", "[:1 :1]")
				s.awaitInfo(next, "connected_slaves", 1)

				c.send("WAIT 2 0")
				s.check(old.Start())
				c.gets(":...") // 1 if the returning node has taken the leadership back
			})
		})
	}
}

func TestWaitTellsOfAnAsynchronousWriteThatWasLost(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	start(t, singleShard.withProxy(), "--durability", "async").play(func(s *scene) {
		old := s.leader(0)
		c := s.dial(old, 2)
		c.send("SET k safe").send("WAIT 2 0").gets("+OK", ":2")
		s.Network.Isolate(old)
		c.send("SET k lost").gets("+OK")
		c.send("WAIT 1 0").gets("-UNCERTAIN ...")
		s.dial(s.successor(0, old), 2).send("GET k").gets(`"safe"`)
	})
}

// A standalone client sends a whole pipeline again if its first reply invites a retry.
func TestAPipelineWithAnUncertainWriteInvitesNoRetry(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	start(t, singleShard.withProxy()).play(func(s *scene) {
		old := s.leader(0)
		c := s.dial(old, 2)
		s.Network.Isolate(old)
		s.check(c.SendAll([]string{"DEL", "absent"}, []string{"INCR", "n"}))
		idle, write := c.next(), c.next()
		if !write.IsError() || fits(write, "-UNCERTAIN ...") && !fits(idle, "-ERR ...") {
			s.failf("DEL gave %s, and INCR %s", idle, write)
		}
	})
}
