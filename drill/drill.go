// Package drill tests a cluster's promises: it runs clients, injects faults, and checks what the clients saw.
//
// The cluster is either a throwaway one of real processes, or one that is already running, Flotilla or Redis. Run
// leaves no process or file of the first kind behind, and no key in the second, also when its context is cancelled.
package drill

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"flotilla/drill/load"
)

const (
	// calm is the time without a fault before each one, and at the end.
	calm = time.Second
	// patience is how long a cluster may take to recover.
	patience = time.Minute
)

// A subject is the cluster under test.
type subject interface {
	describe() string
	addrs() []string
	// turns is how many calls of disturb give each fault a turn. It is zero if faults are left to the cluster's owner.
	turns() int
	// disturb injects the next fault, ends it, and lets the cluster recover.
	disturb(ctx context.Context, turn int) error
	// settle waits until the cluster has recovered from everything.
	settle(ctx context.Context) error
	// compareCopies reports how many copies it compared, and an error if they differ.
	compareCopies(ctx context.Context) (int, error)
	close(ctx context.Context) error
}

// run is a drill in progress.
type run struct {
	Options
	random *rand.Rand // for the faults alone
	load   *load.Load
	events []Event
	// leasedReads has the last count of each node's process, by its id.
	leasedReads map[int]int

	progressMu sync.Mutex
}

// Run performs a drill. An error means that there is no verdict, or, with a Result, that keys were left behind.
func Run(ctx context.Context, options Options) (result *Result, err error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	r := &run{Options: options, random: rand.New(rand.NewPCG(options.Seed, load.LaneCount)), leasedReads: map[int]int{}}
	open := r.startLocal
	if r.Addr != "" {
		open = r.attach
	}
	s, err := open(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if r.load = load.New(r.Access, s.addrs(), r.Seed); r.Gateway {
		r.load.Balance()
	}
	defer func() { err = cmp.Or(s.close(context.WithoutCancel(ctx)), err) }()
	if r.Preload > 0 {
		r.tell(Progress{News: fmt.Sprintf("loading %d keys", r.Preload)})
		if err := cmp.Or(r.load.Preload(ctx, r.Preload, patience), s.settle(ctx)); err != nil {
			return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("loading keys: %w", err))
		}
	}

	result = &Result{Cluster: s.describe(), Faults: r.title(), Seed: r.Seed, Directives: r.Directives, Preloaded: r.Preload, Started: time.Now()}
	if err := r.exercise(ctx, s); err != nil {
		result.fail("the drill stopped early: %v", err)
	}
	r.examine(ctx, s, result)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return result, nil
}

func (r *run) title() []string {
	switch {
	case r.Failover:
		return []string{"failover"}
	case r.Addr != "":
		return []string{"external"}
	case len(r.Faults) == 0:
		return []string{"tour"}
	default:
		return r.Faults
	}
}

// exercise runs the clients through the faults.
func (r *run) exercise(ctx context.Context, s subject) error {
	r.load.Start(ctx, r.Rate)
	defer r.load.Stop()
	defer r.tickProgress(ctx)()
	r.announce("clients are running against " + s.describe())

	duration := cmp.Or(r.Duration, DefaultDuration)
	if s.turns() == 0 {
		load.Sleep(ctx, duration)
		return nil
	}
	load.Sleep(ctx, calm)
	for turn := 0; ctx.Err() == nil && (r.load.Elapsed() < duration || r.Duration == 0 && turn < s.turns()); turn++ {
		if err := s.disturb(ctx, turn); err != nil {
			return err
		}
	}
	return s.settle(ctx)
}

// examine fills in the result once the clients have stopped.
func (r *run) examine(ctx context.Context, s subject, result *Result) {
	if ctx.Err() != nil {
		return
	}
	r.announce("reading everything back, and checking the histories")
	result.Events = r.events
	result.Examine(ctx, r.load)
	var err error
	if result.CopiesCompared, err = s.compareCopies(ctx); err != nil {
		result.CopiesDiffer = true
		result.fail("the copies were not found equal: %v", err)
	}
	if s.turns() > 0 && len(r.events) == 0 {
		result.fail("the fault never fired")
	}
	for _, reads := range r.leasedReads {
		result.LeasedReads += reads
	}
	if r.Gateway && result.LeasedReads == 0 {
		result.fail("no read was served under a lease")
	}
	result.Passed = len(result.Failures) == 0
}

// during records an Event for as long as inject runs.
func (r *run) during(fault, detail string, inject func() error) error {
	r.announce(fault + ": " + detail)
	start := r.load.Elapsed()
	if err := inject(); err != nil {
		return fmt.Errorf("%s (%s): %w", fault, detail, err)
	}
	r.events = append(r.events, Event{Fault: fault, Detail: detail, Start: Millis(start), End: Millis(r.load.Elapsed())})
	return nil
}

// between draws a time from low to high.
func (r *run) between(low, high time.Duration) time.Duration {
	return low + time.Duration(r.random.Float64()*float64(high-low))
}

// choose draws one number from random however many items there are, so that the later draws stay the same.
func choose[T any](random *rand.Rand, items []T) T {
	return items[int(random.Float64()*float64(len(items)))]
}

func (r *run) tickProgress(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for load.Sleep(ctx, time.Second) {
			r.announce("")
		}
	})
	return func() {
		cancel()
		ticking.Wait()
	}
}

func (r *run) announce(news string) {
	r.tell(Progress{Elapsed: r.load.Elapsed(), Tally: r.load.Tally(), News: news})
}

func (r *run) tell(p Progress) {
	if r.Progress != nil {
		r.progressMu.Lock()
		defer r.progressMu.Unlock()
		r.Progress(p)
	}
}
