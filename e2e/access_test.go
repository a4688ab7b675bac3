package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

const defaultPassword = "default-hunter2"

// startGuarded is start with requirepass, and with a cluster-secret so that requirepass can change.
func startGuarded(t *testing.T, s shape, flags ...string) *fleet {
	t.Helper()
	f := prepareWith(t, s, localcluster.Options{
		Password: defaultPassword, Ports: []string{"gateway-port"}, Flags: append(flags, "--cluster-secret", "peer-hunter2"),
	})
	must(t, f.Start())
	f.healthy()
	return f
}

// knock connects without logging in.
func (s *scene) knock(node *localcluster.Node) *session {
	s.sessions = append(s.sessions, &session{Conn: oracle.Connect(s.t, "tcp", node.Addr), scene: s})
	return s.sessions[len(s.sessions)-1]
}

// logIn connects in RESP3, given a name and a password.
func (s *scene) logIn(node *localcluster.Node, login string) *session {
	c := s.knock(node)
	c.send("HELLO 3 AUTH " + login).gets("%[...")
	return c
}

// isClosed reads on until the server hangs up.
func (c *session) isClosed() {
	for {
		if _, err := c.Receive(); errors.Is(err, os.ErrDeadlineExceeded) {
			c.scene.failf("after %.80s: the connection is still open", c.last)
		} else if err != nil {
			return
		}
	}
}

func TestChangeOfUsersHoldsOnEveryNodeAtOnce(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, shape shape) {
		startGuarded(t, shape).play(func(s *scene) {
			leader, key := s.leader(0), s.key(0, "list")
			admin := s.logIn(s.others(leader)[0], "default "+defaultPassword)
			admin.send("ACL SETUSER app reset on >pw ~* &news &sport +@all").gets("+OK")
			var idle, news, sport []*session
			for _, node := range s.Nodes {
				idle, news, sport = append(idle, s.logIn(node, "app pw")), append(news, s.logIn(node, "app pw")), append(sport, s.logIn(node, "app pw"))
			}
			for i := range s.Nodes {
				news[i].send("SUBSCRIBE news").gets(">[...")
				sport[i].send("SUBSCRIBE sport").gets(">[...")
			}
			blocked, spared, queued := s.logIn(leader, "app pw"), s.logIn(leader, "app pw"), s.logIn(leader, "app pw")
			blocked.send("BLPOP " + key + " 0")
			spared.send("BRPOP " + key + " 0")
			s.awaitInfo(leader, "blocked_clients", 2)
			queued.send("MULTI").gets("+OK")
			queued.send("LLEN " + key).gets("+QUEUED")
			queued.send("INCR " + s.key(0, "n")).gets("+QUEUED")

			admin.send("ACL SETUSER app resetchannels &news -blpop -incr -echo").gets("+OK")
			for i := range s.Nodes {
				idle[i].send("ECHO a").gets("-NOPERM ...")
				news[i].send("PING").gets("+PONG")
				sport[i].isClosed()
			}
			queued.send("EXEC").gets("[:0 -NOPERM ACLs rules changed ...")
			idle[slices.Index(s.Nodes, leader)].send("RPUSH " + key + " a").gets(":1")
			blocked.gets("-NOPERM User app has no permissions to run the 'blpop' command")
			spared.gets(`["` + key + `" "a"]`)

			// As in Redis, a new password ends no connection.
			for _, c := range idle { // as tools for Redis do
				c.send("ACL SETUSER app <pw >other").gets("+OK")
			}
			idle[0].send("ACL SETUSER app <pw").gets("-ERR ...")
			replica := s.logIn(leader, "app other")
			replica.send("REPLCONF shard 0").gets("+OK")
			replica.send("PSYNC ? -1")
			s.awaitInfo(leader, "connected_slaves", len(s.Nodes)) // with the followers
			for i, node := range s.Nodes {
				idle[i].send("PING").gets("+PONG")
				s.knock(node).send("AUTH app pw").gets("-WRONGPASS ...")
			}
			idle[0].send("ACL DELUSER app").gets(":1")
			for _, c := range slices.Concat(idle, news) {
				c.isClosed()
			}
			s.awaitInfo(leader, "connected_slaves", len(s.Nodes)-1)
		})
	})
}

func TestKeyPatternsHideOtherKeys(t *testing.T) {
	inShapes(t, []shape{alone, sharded}, func(t *testing.T, shape shape) {
		startGuarded(t, shape, "--user", "app on >pw ~*mine +@all").play(func(s *scene) {
			leader, mine, theirs := s.leader(0), s.key(0, "mine"), s.key(0, "theirs")
			admin, app, tracker := s.logIn(leader, "default "+defaultPassword), s.logIn(leader, "app pw"), s.logIn(leader, "app pw")
			tracker.send("CLIENT TRACKING ON BCAST").gets("+OK")
			admin.send("SET " + theirs + " 1").gets("+OK")
			admin.send("SET " + mine + " 1").gets("+OK")
			onlyMine := `["` + mine + `"]`
			tracker.gets(`>["invalidate" ` + onlyMine + `]`)

			s.check(app.SendAll([]string{"INCR", mine}, []string{"SCAN", "0"}, []string{"KEYS", "*"}, []string{"GET", mine}))
			app.gets(":2", `["0" `+onlyMine+`]`, onlyMine, `"2"`)
			app.send("EVAL", "return redis.call('KEYS', '*')", "1", mine).gets(onlyMine)
			app.send("MULTI").gets("+OK")
			app.send("KEYS *").gets("+QUEUED")
			app.send("SCAN 0").gets("+QUEUED")
			app.send("EXEC").gets(`[` + onlyMine + ` ["0" ` + onlyMine + `]]`)
			for _, line := range []string{"RANDOMKEY", "FLUSHALL", "FLUSHDB"} {
				app.send(line).gets("-NOPERM No permissions to access every key...")
			}
			piece := oracle.Encode([]string{"SET", theirs, "2"})
			app.send(fmt.Sprint("FLOTILLA APPLY 0 import 1 0 ", len(piece)), string(piece)).gets("-NOPERM No permissions to access a key")

			admin.send("FUNCTION LOAD REPLACE", "#!lua name=l\nredis.register_function('f', function(_, a) return redis.call(unpack(a)) end)").gets(`"l"`)
			app.send("FCALL f 1 " + mine + " GET " + theirs).gets("-ERR ACL failure in script: No permissions to access a key...")
			app.send("FCALL f 1 " + mine + " SORT " + mine + " GET " + theirs + "*").gets("-ERR ACL failure in script: GET option of SORT denied...")
			app.send("EVAL", "return redis.acl_check_cmd('GET', ARGV[1]) and 1 or 0", "1", mine, theirs).gets(":0")
		})
	})
}

func TestForwardedCommandsKeepTheirUser(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, shape shape) {
		startGuarded(t, shape).play(func(s *scene) {
			leader, mine, theirs := s.leader(0), s.key(0, "mine"), s.key(0, "theirs")
			gateway := &localcluster.Node{Addr: s.others(leader)[0].AddrOf("gateway-port")}
			admin := s.logIn(gateway, "default "+defaultPassword)
			admin.send("ACL SETUSER app reset on >pw ~*mine +@all").gets("+OK")
			app, tracker := s.logIn(gateway, "app pw"), s.logIn(gateway, "app pw")
			tracker.send("CLIENT TRACKING ON BCAST").gets("+OK")
			admin.send("SET " + theirs + " 1").gets("+OK")
			admin.send("SET " + mine + " 1").gets("+OK")
			onlyMine := `["` + mine + `"]`
			tracker.gets(`>["invalidate" ` + onlyMine + `]`)
			app.send("KEYS *").gets(onlyMine)
			app.send("SCAN 0 COUNT 1000").gets(`["0" ` + onlyMine + `]`)
			app.send("MGET " + mine + " " + s.key(s.shards()-1, "theirs")).gets("-NOPERM ...")

			// Each script of a pipeline runs as the user who sent it.
			script := []string{"EVAL", "return redis.call('GET', ARGV[1])", "1", mine, theirs}
			s.check(app.SendAll(script, []string{"AUTH", defaultPassword}, script, []string{"AUTH", "app", "pw"}, script))
			const denied = "-ERR ACL failure in script: No permissions to access a key..."
			app.gets(denied, "+OK", `"1"`, "+OK", denied)

			app.send("MULTI").gets("+OK")
			app.send("GET " + mine).gets("+QUEUED")
			app.send("INCR " + mine).gets("+QUEUED")
			blocked := s.logIn(gateway, "app pw").send("BLPOP " + s.key(0, "also-mine") + " 0")
			s.awaitInfo(s.others(leader)[0], "blocked_clients", 1)
			admin.send("ACL SETUSER app -incr -blpop").gets("+OK")
			app.send("EXEC").gets(`["1" -NOPERM ACLs rules changed ...`)
			blocked.gets("-NOPERM ...")
		})
	})
}

func TestStrangersAreBounded(t *testing.T) {
	t.Parallel()
	startGuarded(t, alone, "--maxclients", "20", "--rename-command", "KEYS", "").play(func(s *scene) {
		node := s.Nodes[0]
		for _, line := range []string{"KEYS *", "NOSUCH", "GET", "CONFIG NOSUCH"} {
			s.knock(node).send(line).gets("-NOAUTH Authentication required.")
		}

		chatty := s.knock(node)
		s.check(chatty.SendAll(slices.Repeat([][]string{{"RESET"}, {"PING"}}, 128)...))
		chatty.isClosed()

		guesser := s.logIn(node, "default "+defaultPassword)
		s.check(guesser.SendAll(slices.Repeat([][]string{{"AUTH", "guess"}}, 32)...))
		guesser.isClosed()

		client, oldest := s.logIn(node, "default "+defaultPassword), s.knock(node)
		for range 40 {
			s.knock(node).send("PING").gets("-NOAUTH ...")
		}
		oldest.isClosed()
		client.send("PING").gets("+PONG")
		s.logIn(node, "default "+defaultPassword).send("RESET").gets("+RESET")
		s.sessions[len(s.sessions)-1].send("PING").gets("-NOAUTH ...")
	})
}

func TestNoSecretIsShown(t *testing.T) {
	t.Parallel()
	f := startGuarded(t, alone, "--slowlog-log-slower-than", "0", "--loglevel", "debug", "--user", "app on >app-hunter2 +ping")
	f.play(func(s *scene) {
		admin, monitor := s.logIn(s.Nodes[0], "default "+defaultPassword), s.logIn(s.Nodes[0], "default "+defaultPassword)
		monitor.send("MONITOR").gets("+OK")
		var shown []string
		for _, line := range []string{
			"AUTH wrong-hunter2", "AUTH app-hunter2 app", "HELLO 3 AUTH app wrong-hunter2", "AUTH " + defaultPassword,
			"ACL SETUSER other >new-hunter2", "ACL SETUSER other <wrong-hunter2", "ACL SETUSER other (>new-hunter2", "ACL DRYRUN app AUTH app-hunter2",
			"CONFIG SET requirepass " + defaultPassword, "MIGRATE localhost 1 key 0 1 AUTH far-hunter2",
			"ACL LIST", "ACL GETUSER app", "ACL LOG", "SLOWLOG GET -1", "CLIENT LIST", "INFO everything", "FLOTILLA STATUS", "ECHO end",
		} {
			shown = append(shown, admin.send(line).next().String())
		}
		for line := ""; !strings.Contains(line, `"end"`); shown = append(shown, line) {
			line = monitor.next().Text
		}
		for _, text := range append(shown, logOf(s.Nodes[0])) {
			if strings.Contains(text, "hunter2") {
				s.failf("a secret is in %s", text)
			}
		}
	})
}
