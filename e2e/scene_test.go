package e2e

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

// A scene is a test that talks to particular nodes over bare connections, so that an election which it did
// not ask for spoils it. It is then played again, from empty databases.
type scene struct {
	*fleet
	terms    uint64 // the sum over the shards, after the last election that was asked for
	sessions []*session
}

// sceneFailure is the panic that ends a take.
type sceneFailure string

func (f *fleet) play(script func(*scene)) {
	f.t.Helper()
	const takes = 4
	for take := 1; ; take++ {
		s := &scene{fleet: f, terms: f.terms()}
		failure := s.take(script)
		if failure == "" {
			return
		}
		if take == takes || f.terms() == s.terms {
			f.t.Fatal(failure)
		}
		f.t.Logf("again, because of an election: %s", failure)
		if f.Network != nil {
			f.Network.Heal()
		}
		must(f.t, f.Start())
		f.healthy()
		for _, node := range f.Nodes {
			eventually(f.t, "an empty node that is willing to lead", func(ctx context.Context) error {
				return cmp.Or(node.Do(ctx, "CLUSTER", "FAILOVER").Err(), node.Do(ctx, "FLUSHALL").Err())
			})
		}
	}
}

func (s *scene) take(script func(*scene)) (failure sceneFailure) {
	defer func() {
		for _, session := range s.sessions {
			session.Close()
		}
		if raised := recover(); raised != nil {
			var isFailure bool
			if failure, isFailure = raised.(sceneFailure); !isFailure {
				panic(raised)
			}
		}
	}()
	script(s)
	return ""
}

// failf ends the take, and names the line of the script that it had reached.
func (*scene) failf(format string, args ...any) {
	_, own, line, _ := runtime.Caller(0)
	file := own
	for depth := 1; file == own; depth++ {
		_, file, line, _ = runtime.Caller(depth)
	}
	panic(sceneFailure(fmt.Sprintf("%s:%d: %s", filepath.Base(file), line, fmt.Sprintf(format, args...))))
}

func (s *scene) check(err error) {
	if err != nil {
		s.failf("%v", err)
	}
}

func (f *fleet) terms() (sum uint64) {
	latest := map[int]uint64{}
	for _, node := range f.Nodes {
		copies, _ := node.Shards(patiently(f.t)) // a node that is down has none
		for shard, held := range copies {
			latest[shard] = max(latest[shard], held.Term)
		}
	}
	for _, term := range latest {
		sum += term
	}
	return sum
}

// handOver has a shard's leader pass on all that it leads, and returns the shard's next leader.
func (s *scene) handOver(shard int) *localcluster.Node {
	old := s.leader(shard)
	s.check(old.Do(patiently(s.t), "FLOTILLA", "HANDOVER").Err())
	return s.successor(shard, old)
}

// successor waits for the election that the scene has caused.
func (s *scene) successor(shard int, old *localcluster.Node) *localcluster.Node {
	next := s.leader(shard, s.others(old)...)
	s.terms = s.fleet.terms()
	return next
}

// awaitInfo waits until a field of a node's INFO has a value.
func (s *scene) awaitInfo(node *localcluster.Node, field string, want any) {
	s.check(localcluster.Wait(patiently(s.t), fmt.Sprint(field, " to be ", want), func(ctx context.Context) error {
		info, err := node.Info(ctx)
		if err == nil && info[field] != fmt.Sprint(want) {
			return fmt.Errorf("it is %s", info[field])
		}
		return err
	}))
}

// A session is one connection of a scene. A command is a line of words, and then any arguments that have
// spaces. A reply is written as by oracle.Reply, and one that ends in "..." may go on in any way.
type session struct {
	*oracle.Conn
	scene *scene
	last  string
}

func (s *scene) dial(node *localcluster.Node, proto int) *session {
	s.sessions = append(s.sessions, &session{Conn: oracle.Dial(s.t, node.Addr, proto), scene: s})
	return s.sessions[len(s.sessions)-1]
}

func (c *session) send(line string, more ...string) *session {
	c.last = line
	c.scene.check(c.Send(append(strings.Fields(line), more...)...))
	return c
}

func (c *session) next() oracle.Reply {
	reply, err := c.Receive()
	if err != nil {
		c.scene.failf("after %.80s: %v", c.last, err)
	}
	return reply
}

// gets checks the next replies or messages.
func (c *session) gets(wanted ...string) {
	for _, want := range wanted {
		if got := c.next(); !fits(got, want) {
			c.scene.failf("after %.80s: got %.300s, want %s", c.last, got, want)
		}
	}
}

// getsEventually repeats a command until it has the reply that is wanted.
func (c *session) getsEventually(line, want string) {
	c.scene.check(localcluster.Wait(patiently(c.scene.t), line+" to give "+want, func(context.Context) error {
		if got := c.send(line).next(); !fits(got, want) {
			return fmt.Errorf("got %.300s", got)
		}
		return nil
	}))
}

func fits(got oracle.Reply, want string) bool {
	start, isStart := strings.CutSuffix(want, "...")
	return got.String() == want || isStart && strings.HasPrefix(got.String(), start)
}
