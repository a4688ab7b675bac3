package shard

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"flotilla/command"
	"flotilla/disk"
	"flotilla/disk/disktest"
	"flotilla/internal/testseed"
	"flotilla/raft"
	"flotilla/raft/rafttest"
	"flotilla/resp"
	"flotilla/slots"
)

func TestMain(m *testing.M) { rafttest.Main(m) }

var eventually = rafttest.Eventually

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testCopy is one life of a copy, and its Witness.
type testCopy struct {
	*Shard
	id   raft.CopyID
	fs   *disktest.FS
	dir  string
	skew atomic.Int64 // of its wall clock, as a time.Duration

	eventsMu sync.Mutex
	events   []string
}

func (*testCopy) Read(ClientID, []byte)    {}
func (*testCopy) Changed(ClientID, []byte) {}
func (*testCopy) ChangedAll()              {}

func (m *testCopy) Event(_ command.EventClass, name string, _ int, key []byte) func() {
	if name != "set" {
		return nil
	}
	event := name + " " + string(key)
	return func() {
		m.eventsMu.Lock()
		defer m.eventsMu.Unlock()
		m.events = append(m.events, event)
	}
}

func (m *testCopy) published(event string) bool {
	m.eventsMu.Lock()
	defer m.eventsMu.Unlock()
	return slices.Contains(m.events, event)
}

func (m *testCopy) lastIndex() raft.Index {
	members := m.group.Members()
	return members[slices.IndexFunc(members, func(member raft.Member) bool { return member.ID == m.id })].Match
}

// cluster is a shard on simulated disks and links.
type cluster struct {
	t         *testing.T
	owned     slots.Ranges // at first
	random    *rand.Rand   // for the test's goroutine
	network   *rafttest.Network[raft.CopyID]
	settings  atomic.Pointer[Settings]
	retention atomic.Pointer[raft.Retention]

	mu      sync.Mutex
	running []*testCopy
}

func newCluster(t *testing.T, founders ...raft.CopyID) *cluster {
	t.Parallel()
	return newClusterWith(t, nil, founders...)
}

func newClusterWith(t *testing.T, owned slots.Ranges, founders ...raft.CopyID) *cluster {
	c := &cluster{t: t, owned: owned, random: testseed.Random(t)}
	c.network = rafttest.NewNetwork[raft.CopyID](c.random.Uint64())
	c.setAsync(false)
	c.retention.Store(&raft.Retention{MinBytes: 1 << 40})
	dirs := make([]string, len(founders))
	for i := range dirs {
		dirs[i] = t.TempDir() // the vote store is a real file
	}
	t.Cleanup(func() {
		for _, m := range c.others(nil) {
			c.stop(m)
		}
	})
	for i, id := range founders {
		fsys := disktest.New()
		must(t, raft.Create(fsys, dirs[i], id, founders))
		c.start(id, fsys, dirs[i])
	}
	return c
}

func (c *cluster) setAsync(async bool) {
	c.settings.Store(&Settings{Async: async, Commands: command.DefaultSettings()})
}

func (c *cluster) start(id raft.CopyID, fsys disk.FS, dir string) *testCopy {
	c.t.Helper()
	m := &testCopy{id: id, dir: dir}
	m.fs, _ = fsys.(*disktest.FS)
	var err error
	m.Shard, err = Open(Options{
		Databases: 4, Slots: c.owned, Settings: &c.settings, Witness: m,
		Now: func() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) },
		Raft: raft.Options{
			ID: id, FS: fsys, Dir: dir, Preferred: id == "a", Logger: zap.NewNop(),
			Dial:      func(_ context.Context, to raft.CopyID) (net.Conn, error) { return c.network.Dial(id, to) },
			Retention: func() raft.Retention { return *c.retention.Load() },
			Failed:    func(err error) { c.t.Errorf("%s failed: %v", id, err) },
		},
	})
	must(c.t, err)
	c.network.Join(id, m.group.Serve)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = append(c.running, m)
	return m
}

func (c *cluster) stop(m *testCopy) {
	c.network.Leave(m.id)
	_ = m.Close() // its disk may be broken
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = slices.DeleteFunc(c.running, func(other *testCopy) bool { return other == m })
}

// crash cuts a copy's power, and returns the function that starts it again.
func (c *cluster) crash(m *testCopy) (restart func() *testCopy) {
	c.network.Leave(m.id)
	found := m.fs.PowerOff(c.random)
	c.stop(m)
	return func() *testCopy { return c.start(m.id, found, m.dir) }
}

func (c *cluster) others(except *testCopy) []*testCopy {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.running), func(m *testCopy) bool { return m == except })
}

// leader waits for a copy, other than those given, to serve under a lease.
func (c *cluster) leader(except ...*testCopy) (leader *testCopy) {
	c.t.Helper()
	eventually(c.t, "a leader", func() bool {
		for _, leader = range c.others(nil) {
			if leader.Serving() && leader.group.HoldsLease(leader.group.Status().Term) && !slices.Contains(except, leader) {
				return true
			}
		}
		return false
	})
	return leader
}

// outcome is the result of a Run.
type outcome struct {
	replies         string // with spaces for line ends
	ticket, written *Ticket
	refusal         error
}

func (o outcome) wait() error { return errors.Join(o.refusal, o.ticket.Wait()) }

// client executes commands in a Run. Their words are separated by single spaces.
type client struct {
	*Run
	Session
}

func (c *client) do(lines ...string) (blocked *command.Wait) {
	for _, line := range lines {
		var request command.Request
		if refusal := request.Prepare(bytes.Split([]byte(line), []byte(" ")), nil); refusal != "" {
			panic(refusal)
		}
		_, blocked = c.Execute(&c.Session, &request)
	}
	return blocked
}

func words(reply []byte) string {
	return strings.TrimSpace(strings.ReplaceAll(string(reply), "\r\n", " "))
}

func (m *testCopy) within(access Access, body func(*client)) (o outcome) {
	run, _, err := m.Begin(access)
	if err != nil {
		return outcome{refusal: err}
	}
	c := &client{run, Session{Reply: &resp.Writer{Proto: 2}}}
	body(c)
	o.ticket, o.written = run.End()
	o.replies = words(c.Reply.Buf)
	return o
}

func (m *testCopy) do(access Access, lines ...string) outcome {
	return m.within(access, func(c *client) { c.do(lines...) })
}

// commit runs commands on the leader, again if need be, and returns their replies.
func (c *cluster) commit(lines ...string) (replies string) {
	c.t.Helper()
	eventually(c.t, "a commit", func() bool {
		o := c.leader().do(Write, lines...)
		replies = o.replies
		return o.wait() == nil && o.written.Wait() == nil
	})
	return replies
}

func (c *cluster) expect(line, want string) {
	c.t.Helper()
	if got := c.commit(line); got != want {
		c.t.Errorf("%s gives %.100q, not %q", line, got, want)
	}
}

// converge waits for all running copies to hold the leader's data, at its offset.
func (c *cluster) converge() {
	c.t.Helper()
	type state struct {
		offset int64
		digest [20]byte
	}
	c.commit("SET converged yes")
	eventually(c.t, "equal copies", func() bool {
		states := map[state]bool{}
		for _, m := range c.others(nil) {
			o := m.within(StaleRead, func(c *client) { states[state{c.Summary().Offset, command.Digest(c.Inspect())}] = true })
			if o.refusal != nil {
				return false
			}
		}
		return len(states) == 1
	})
}

// fly executes writes, and returns once their batch is in Raft's hands.
func (m *testCopy) fly(t *testing.T, lines ...string) outcome {
	t.Helper()
	o := m.do(Write, lines...)
	eventually(t, "the cut", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.own == nil || m.own.over || m.own.open != o.written
	})
	return o
}

// undisturbed runs a scenario that needs its leader to keep the lease while it
// sets the scene. A crowded machine can take that away, and then setUp runs again.
func (c *cluster) undisturbed(setUp func(leader *testCopy) (ok bool)) (leader *testCopy) {
	c.t.Helper()
	for range 5 {
		c.converge()
		if leader = c.leader(); setUp(leader) {
			return leader
		}
		c.network.Heal()
	}
	c.t.Fatal("the scene could not be set")
	return nil
}
