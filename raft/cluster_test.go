package raft

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"flotilla/disk/disktest"
	"flotilla/internal/testseed"
	"flotilla/raft/rafttest"
)

func TestMain(m *testing.M) { rafttest.Main(m) }

var eventually = rafttest.Eventually

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// journal is a Machine that lists what it has been given.
type journal struct {
	mu     sync.Mutex
	index  Index
	values []string
	// onRestore, if set, runs once, at the end of the next Restore.
	onRestore func()
}

func (j *journal) Apply(entry Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if entry.Index <= j.index {
		return fmt.Errorf("given entry %d after entry %d", entry.Index, j.index)
	}
	j.index, j.values = entry.Index, append(j.values, string(entry.Data))
	return nil
}

func (j *journal) Restore(index Index, state io.Reader) (err error) {
	j.mu.Lock()
	if j.index, j.values = index, nil; index > 0 {
		err = json.NewDecoder(state).Decode(&j.values)
	}
	hook := j.onRestore
	j.onRestore = nil
	j.mu.Unlock()
	if hook != nil {
		hook()
	}
	return err
}

func (j *journal) Snapshot(_ context.Context, state io.Writer) (Index, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.index, json.NewEncoder(state).Encode(j.values)
}

func (j *journal) list() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.values)
}

func (j *journal) has(value string) bool { return slices.Contains(j.list(), value) }

// testCopy is one life of a copy.
type testCopy struct {
	*Group
	*journal
	fs      *disktest.FS
	dir     string
	failure atomic.Pointer[error]
}

// cluster is a group on simulated disks and links. Only the test's goroutine may use it.
type cluster struct {
	t       *testing.T
	random  *rand.Rand
	network *rafttest.Network[CopyID]
	running map[CopyID]*testCopy
	count   int // of the values made
}

func newCluster(t *testing.T, founders ...CopyID) *cluster {
	t.Parallel()
	c := &cluster{t: t, random: testseed.Random(t), running: map[CopyID]*testCopy{}}
	c.network = rafttest.NewNetwork[CopyID](c.random.Uint64())
	for _, id := range founders {
		c.create(id, founders)
	}
	return c
}

func (c *cluster) create(id CopyID, founders []CopyID) *testCopy {
	fsys, dir := disktest.New(), c.t.TempDir() // the vote store is a real file
	must(c.t, Create(fsys, dir, id, founders))
	c.t.Cleanup(func() {
		if m := c.running[id]; m != nil {
			c.stop(m)
		}
	})
	return c.start(id, fsys, dir)
}

func (c *cluster) start(id CopyID, fsys *disktest.FS, dir string) *testCopy {
	c.t.Helper()
	m := &testCopy{journal: &journal{}, fs: fsys, dir: dir}
	var err error
	m.Group, err = Open(Options{
		ID: id, FS: fsys, Dir: dir, Preferred: id == "a", Logger: zap.NewNop(),
		Dial:      func(_ context.Context, to CopyID) (net.Conn, error) { return c.network.Dial(id, to) },
		Retention: func() Retention { return Retention{MinBytes: 1 << 40} },
		Failed:    func(err error) { m.failure.Store(&err) },
	})
	must(c.t, err)
	m.log.minBytes, m.log.maxBytes = smallMinBytes, smallMaxBytes
	must(c.t, m.Start(m.journal))
	c.network.Join(id, m.Serve)
	c.running[id] = m
	return m
}

func (c *cluster) stop(m *testCopy) {
	c.network.Leave(m.ID())
	delete(c.running, m.ID())
	_ = m.Close() // its disk may be broken
	if err := m.failure.Load(); err != nil {
		c.t.Errorf("%s failed: %v", m.ID(), *err)
	}
}

// crash cuts a copy's power, and returns the function that starts it again.
func (c *cluster) crash(m *testCopy) (restart func() *testCopy) {
	c.network.Leave(m.ID())
	found := m.fs.PowerOff(c.random)
	c.stop(m)
	return func() *testCopy { return c.start(m.ID(), found, m.dir) }
}

func (m *testCopy) isLeased() bool {
	status := m.Status()
	return status.Leading && m.HoldsLease(status.Term)
}

// leader waits for a copy, other than those given, to hold the lease.
func (c *cluster) leader(except ...*testCopy) (leader *testCopy) {
	c.t.Helper()
	eventually(c.t, "a leader", func() bool {
		for _, leader = range c.running {
			if leader.isLeased() && !slices.Contains(except, leader) {
				return true
			}
		}
		return false
	})
	return leader
}

// others returns the running copies but one, in order.
func (c *cluster) others(except *testCopy) (others []*testCopy) {
	for _, m := range c.running {
		if m != except {
			others = append(others, m)
		}
	}
	slices.SortFunc(others, func(a, b *testCopy) int { return slices.Compare([]CopyID{a.ID()}, []CopyID{b.ID()}) })
	return others
}

// value returns a new value of at least sizeBytes.
func (c *cluster) value(sizeBytes int) string {
	c.count++
	return fmt.Sprintf("%0*d", sizeBytes, c.count)
}

// commit commits a new value through whichever copy leads, and returns it.
func (c *cluster) commit(sizeBytes int, except ...*testCopy) string {
	c.t.Helper()
	for {
		leader, value := c.leader(except...), c.value(sizeBytes)
		term := leader.Status().Term
		if leader.Propose(term, []byte(value)) == nil {
			eventually(c.t, "a commit", func() bool { return leader.has(value) || !leader.Leads(term) })
			if leader.has(value) {
				return value
			}
		}
	}
}

// onLeader repeats a change, which an unplanned election may interrupt, until it succeeds.
func (c *cluster) onLeader(what string, change func(ctx context.Context, leader *testCopy) error) {
	c.t.Helper()
	eventually(c.t, what, func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
		defer cancel()
		return change(ctx, c.leader()) == nil
	})
}

// converge checks that all running copies end with the same values, among them those wanted.
func (c *cluster) converge(wanted ...string) []string {
	c.t.Helper()
	last := c.commit(1)
	var first []string
	for id, m := range c.running {
		eventually(c.t, string(id)+" to catch up", func() bool { return m.has(last) })
		values := m.list()
		if values = values[:slices.Index(values, last)+1]; first == nil {
			first = values
		} else if !slices.Equal(values, first) {
			c.t.Fatalf("%s has %.12q, and another copy has %.12q", id, values, first)
		}
	}
	for _, value := range wanted {
		if !slices.Contains(first, value) {
			c.t.Fatalf("the committed value %.20q is lost", value)
		}
	}
	return first
}

// compactAll commits enough to fill several segments, and has every copy but one compact its log.
func (c *cluster) compactAll(absent *testCopy) (committed []string) {
	c.t.Helper()
	behind := absent.log.last()
	for _, m := range c.others(absent) {
		eventually(c.t, "compaction", func() bool {
			for range 4 {
				committed = append(committed, c.commit(smallMaxBytes/3, absent))
			}
			_ = m.Group.Snapshot() // refused while it loads
			first, _ := m.log.FirstIndex()
			return Index(first) > behind+1
		})
	}
	return committed
}
