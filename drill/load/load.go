// Package load runs a drill's clients against Flotilla or Redis, and records what they see.
//
// It touches only keys under a prefix of its own. It follows redirects, and never sends a write again that may have
// run. The caller owes Start a Stop, and calls ReadBack, Lanes, Objects and Remove only after that.
package load

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	mathrand "math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"flotilla/drill/history"
	"flotilla/slots"
)

// LaneCount slots, evenly spaced, get the traffic. That reaches every shard of up to as many equal ones.
const LaneCount = 12

// NoReply counts among Tally.Errors the requests whose connection could not be made, broke or timed out.
const NoReply = "no reply"

// Tally counts operations by how they ended.
type Tally struct {
	Operations int `json:"operations"`
	// Acknowledged and Uncertain count writes.
	Acknowledged int `json:"acknowledged"`
	Uncertain    int `json:"uncertain"`
	// Redirects counts those that were followed.
	Redirects int `json:"redirects"`
	// Errors counts the failed operations by the first word of the error.
	Errors map[string]int `json:"errors"`
}

// Load is the clients of one drill.
type Load struct {
	access     Access
	prefix     string
	nodes      directory
	lanes      []*lane
	preloaded  int // keys
	isBalanced bool

	started   time.Time
	stop      chan struct{}
	running   sync.WaitGroup
	redirects atomic.Int64

	mu    sync.Mutex
	tally Tally
}

// New prepares clients for the nodes at addrs, of which there must be one at least.
func New(access Access, addrs []string, seed uint64) *Load {
	l := &Load{access: access, prefix: "flotilla-drill:" + rand.Text()[:8] + ":", stop: make(chan struct{})}
	l.tally.Errors = map[string]int{}
	l.nodes.set(addrs)
	for i := range LaneCount {
		l.lanes = append(l.lanes, &lane{
			load: l, tag: tagOf(slots.Slot((2*i + 1) * slots.Count / (2 * LaneCount))), leader: addrs[0],
			random: mathrand.New(mathrand.NewPCG(seed, uint64(i))), inFlight: map[string]int{}, probes: map[probeID]*probe{},
		})
	}
	return l
}

// tagOf finds a hash tag for a slot.
func tagOf(slot slots.Slot) string {
	for n := int64(0); ; n++ {
		if tag := strconv.AppendInt(nil, n, 36); slots.Of(tag) == slot {
			return string(tag)
		}
	}
}

// Prefix returns what every key of the load begins with.
func (l *Load) Prefix() string { return l.prefix }

// SetNodes replaces the set of nodes, at any time.
func (l *Load) SetNodes(addrs []string) { l.nodes.set(addrs) }

// Start begins about perSecond operations each second. Ending ctx cuts short those in flight.
func (l *Load) Start(ctx context.Context, perSecond int) {
	l.started = time.Now()
	l.redirects.Store(0)
	for _, lane := range l.lanes {
		l.running.Go(func() { lane.run(ctx, l.stop, LaneCount*time.Second/time.Duration(perSecond)) })
	}
}

// Stop waits for the operations in flight.
func (l *Load) Stop() {
	close(l.stop)
	l.running.Wait()
}

// Elapsed returns the time since Start, which is the clock of the histories.
func (l *Load) Elapsed() time.Duration { return time.Since(l.started) }

func (l *Load) count(op *history.Op, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.Operations++
	if op.Wrote() {
		l.tally.Acknowledged++
	} else if op.Outcome == history.Unknown {
		l.tally.Uncertain++
	}
	var reply ReplyError
	if errors.As(err, &reply) {
		l.tally.Errors[reply.Code()]++
	} else if err != nil {
		l.tally.Errors[NoReply]++
	}
}

// Tally returns the counts so far.
func (l *Load) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	tally := l.tally
	tally.Redirects, tally.Errors = int(l.redirects.Load()), maps.Clone(tally.Errors)
	return tally
}

// Lanes returns the operations on each of the slots, without the reads that went to a node on purpose.
func (l *Load) Lanes() (lanes [][]*history.Op) {
	for _, lane := range l.lanes {
		lanes = append(lanes, lane.ops)
	}
	return lanes
}

// Objects returns the histories.
func (l *Load) Objects() (objects []*history.Object) {
	for _, o := range l.objects() {
		objects = append(objects, &o.Object)
	}
	return objects
}

func (l *Load) objects() (objects []*object) {
	for _, lane := range l.lanes {
		objects = append(objects, lane.objects...)
	}
	return objects
}
