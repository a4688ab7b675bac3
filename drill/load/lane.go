package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"flotilla/drill/history"
)

const (
	// maxBurst operations start together, so that they contend.
	maxBurst = 3
	// maxInFlight is per node, so that requests stuck at a frozen leader keep none from its successor.
	maxInFlight = 5
	// maxUnknown retires an object: each unknown outcome can double the checker's work.
	maxUnknown = 4
	// maxOpen does so too, counting the operations in flight. Every node that forwards, as a gateway or
	// as a follower, holds requests through an election, and they may all end unknown.
	maxOpen = 7

	// A lane that has had no answer for stalledAfter looks for another leader, and tries a write every stalledTick.
	stalledAfter = 100 * time.Millisecond
	stalledTick  = 10 * time.Millisecond
	// maxProbeGap is about as long as a fault, so that probes reach a frozen leader after it has been replaced.
	maxProbeGap = 2 * time.Second
	// probesPerNode race the resumed leader's discovery that it was deposed.
	probesPerNode = 4
)

// object is a history in the making.
type object struct {
	history.Object
	workload *workload
	keys     []string
	writes   int
	unknown  int
	inFlight int
	latest   history.ID // of the last acknowledged write
}

// A lane is the traffic to one slot. It uses one short-lived object after another, and starts operations by the
// clock, whether or not the earlier ones have returned.
type lane struct {
	load  *Load
	tag   string
	isHot bool

	mu           sync.Mutex
	random       *rand.Rand
	leader       string
	objects      []*object
	written      *object // the last to have a write acknowledged
	idle         []*client
	inFlight     map[string]int
	probes       map[probeID]*probe
	waitingSince time.Time     // of the first request since the last answer
	ops          []*history.Op // without the probes'
}

// A probe reads from one node, leader or not. It finds a new leader, and catches an old one that still answers.
type probe struct {
	client *client
	due    time.Time
	busy   bool
}

type probeID struct {
	addr  string
	index int
}

// run starts operations until stop is closed, and waits for them.
func (l *lane) run(ctx context.Context, stop <-chan struct{}, meanGap time.Duration) {
	var running sync.WaitGroup
	for {
		l.mu.Lock()
		isStalled := !l.waitingSince.IsZero() && time.Since(l.waitingSince) > stalledAfter
		burst, gap := 1+l.random.IntN(maxBurst), time.Duration(l.random.Float64()*float64(meanGap)*(1+maxBurst))
		if isStalled {
			burst, gap = 1, stalledTick
		}
		if addrs := l.load.nodes.all(); l.load.isBalanced {
			l.leader = addrs[l.random.IntN(len(addrs))]
		}
		for range min(burst, maxInFlight-l.inFlight[l.leader]) {
			running.Go(l.nextOperation(ctx, isStalled))
		}
		for _, addr := range l.load.nodes.all() {
			for i := range l.load.probesPerNode() {
				if read := l.nextProbe(ctx, probeID{addr, i}, isStalled && i == 0 && addr != l.leader); read != nil {
					running.Go(read)
				}
			}
		}
		l.mu.Unlock()

		select {
		case <-time.After(gap):
		case <-stop:
			running.Wait()
			l.close()
			return
		}
	}
}

func (l *lane) close() {
	for _, c := range l.idle {
		c.close()
	}
	for _, p := range l.probes {
		p.client.close()
	}
}

// current returns the object in use. The caller holds the lock, as for nextOperation and nextProbe.
func (l *lane) current() *object {
	if count := len(l.objects); count > 0 && !l.isSpent(l.objects[count-1]) {
		return l.objects[count-1]
	}
	w := workloads[l.random.IntN(len(workloads))]
	for l.isHot && w.keys > 1 {
		w = workloads[l.random.IntN(len(workloads))]
	}
	o := &object{workload: w}
	o.Workload, o.Key = w.name, fmt.Sprintf("%s{%s}:%s:%d", l.load.prefix, l.tag, w.name, len(l.objects))
	o.keys = []string{o.Key, o.Key + ":b", o.Key + ":c"}[:w.keys]
	l.objects = append(l.objects, o)
	return o
}

func (l *lane) isSpent(o *object) bool {
	return o.writes >= maxWrites || o.unknown >= maxUnknown || o.unknown+o.inFlight >= maxOpen
}

func (l *lane) nextOperation(ctx context.Context, mustWrite bool) (run func()) {
	o, op := l.current(), &history.Op{}
	chosen, draw := o.workload.read, l.random.Float64()
	if l.isHot {
		draw *= hotRarity
	}
	switch {
	case draw < 0.5 || mustWrite:
		chosen, op.ID = o.workload.write, history.ID(o.writes)
		o.writes++
	case draw < 0.85 && o.workload.remove.perform != nil:
		chosen, op.ID = o.workload.remove, o.latest
	}
	if len(l.idle) == 0 {
		l.idle = append(l.idle, newClient(l.load.access))
	}
	c, first := l.idle[len(l.idle)-1], l.leader
	l.idle = l.idle[:len(l.idle)-1]
	l.inFlight[first]++
	o.inFlight++
	if l.waitingSince.IsZero() {
		l.waitingSince = time.Now()
	}

	return func() {
		op.Action, op.Call = chosen.action, l.load.Elapsed()
		last, err := l.load.route(ctx, c, first, func(conn *conn) error { return chosen.perform(conn, o.keys, op) })
		l.load.conclude(op, last, err)
		l.load.count(op, err)

		l.mu.Lock()
		defer l.mu.Unlock()
		l.inFlight[first]--
		o.inFlight--
		l.idle, l.ops, o.Ops = append(l.idle, c), append(l.ops, op), append(o.Ops, op)
		switch {
		case err == nil:
			l.leader, l.waitingSince = last, time.Time{}
			if op.Wrote() && op.Action == o.workload.write.action {
				l.written, o.latest = o, op.ID
			}
		case op.Outcome == history.Unknown:
			o.unknown++
		}
	}
}

func (l *lane) nextProbe(ctx context.Context, id probeID, isUrgent bool) (run func()) {
	p, addr := l.probes[id], id.addr
	if p == nil {
		p = &probe{client: newClient(l.load.access), due: time.Now().Add(rand.N(maxProbeGap / 2))}
		l.probes[id] = p
	}
	if p.busy || !isUrgent && time.Now().Before(p.due) {
		return nil
	}
	o := l.written
	if o == nil {
		o = l.current()
	}
	p.busy = true

	return func() {
		op := &history.Op{Call: l.load.Elapsed()}
		err := p.client.use(ctx, addr, func(conn *conn) error { return o.workload.read.perform(conn, o.keys, op) })
		l.load.conclude(op, addr, err)

		l.mu.Lock()
		defer l.mu.Unlock()
		p.busy, p.due = false, time.Now().Add(rand.N(maxProbeGap))
		if err == nil {
			l.leader, o.Ops = addr, append(o.Ops, op)
		}
	}
}

// conclude notes how an operation ended. Every error reply but -UNCERTAIN is a promise that it did not happen.
func (l *Load) conclude(op *history.Op, node string, err error) {
	op.Return, op.Node = l.Elapsed(), node
	if err == nil {
		return
	}
	op.Outcome, op.Error = history.Unknown, err.Error()
	var reply ReplyError
	if op.Action == history.Read || errors.Is(err, errUnsent) || errors.As(err, &reply) && reply.Code() != codeUncertain {
		op.Outcome = history.Refused
	}
}
