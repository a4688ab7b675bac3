package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
	"flotilla/slots"
)

// figure is one number from an observation that all the rows of a scenario share.
type figure struct {
	observe func(context.Context, *testbed) (observation, error)
	name    string
	pattern string  // for Sprintf
	atMost  float64 // negative if there is no target
	ofRedis bool    // atMost is a multiple of Redis's figure
}

type observation map[string]float64

// Valkey moves slots by other commands, and neither peer has elections to count.
func (f figure) rounds(_ *options, sys *system) int {
	if sys == flotilla || sys == redis88 && f.ofRedis {
		return 1
	}
	return 0
}

func (f figure) measure(ctx context.Context, _ *options, bed *testbed) (_ samples, err error) {
	if bed.observed == nil {
		bed.observed, err = f.observe(ctx, bed)
	}
	return samples{bed.observed[f.name]}, err
}

func (f figure) format(s samples) string { return fmt.Sprintf(f.pattern, s.median()) }

func (f figure) target() string {
	switch {
	case f.atMost < 0:
		return ""
	case f.ofRedis:
		return fmt.Sprintf("≤ %g× %s", f.atMost, redis88.title)
	}
	return "≤ " + f.format(samples{f.atMost})
}

func (f figure) judge(r results) (string, verdict) {
	if ratio, known := r.ratio(samples.median, redis88); known && f.ofRedis {
		return fmt.Sprintf("%.2f×", ratio), verdictOf(ratio <= f.atMost)
	}
	if f.ofRedis || f.atMost < 0 || len(r[flotilla]) == 0 {
		return "", ""
	}
	return "", verdictOf(r[flotilla].median() <= f.atMost)
}

const (
	growthTimeout = 2 * time.Minute
	// idleAfterGrowth lets the old nodes free what they have given away.
	idleAfterGrowth = 3 * time.Second

	steadyWriters  = 8
	steadyInterval = 2 * time.Millisecond
)

// observeGrowth adds a fourth node under steady writes, and waits until it has its share of the slots, with all copies.
func observeGrowth(ctx context.Context, bed *testbed) (observation, error) {
	ctx, cancel := context.WithTimeout(ctx, growthTimeout)
	defer cancel()
	time.Sleep(idleBeforeReading)
	old := bed.Nodes[:3]
	residentBefore, err := totalResidentBytes(old)
	before, ownersErr := bed.owners(ctx)
	if err = errors.Join(err, ownersErr); err != nil {
		return nil, err
	}

	stopWriting, start := writeSteadily(ctx, before, bed.keys), time.Now()
	if len(bed.Spares) > 0 {
		if _, err = bed.Grow(1); err == nil {
			err = bed.awaitBalance(ctx)
		}
	} else {
		err = bed.migrate(ctx)
	}
	took := time.Since(start)
	longest, failures := stopWriting()
	if err != nil {
		return nil, err
	}

	time.Sleep(idleAfterGrowth)
	residentAfter, err := totalResidentBytes(old)
	after, ownersErr := bed.owners(ctx)
	moved, uneven, held := 0.0, 0.0, map[string]float64{}
	for slot, owner := range after {
		if held[owner]++; owner != before[slot] {
			moved++
		}
	}
	for _, count := range held {
		uneven = max(uneven, math.Abs(count/(slots.Count/4)-1))
	}
	return observation{
		"time": took.Seconds(), "errors": float64(failures), "wait": longest.Seconds() * 1000,
		"moved": 100 * moved / slots.Count, "uneven": 100 * uneven, "memory": 100 * residentAfter / residentBefore,
	}, errors.Join(err, ownersErr)
}

// awaitBalance asks the new node in place of running `flotilla cluster status`, whose starts would compete with the move.
func (b *testbed) awaitBalance(ctx context.Context) error {
	return localcluster.Wait(ctx, "the new node to have its share", func(ctx context.Context) error {
		time.Sleep(50 * time.Millisecond)
		status, err := b.Nodes[3].Do(ctx, "FLOTILLA", "STATUS").Text()
		if err == nil && !strings.Contains(status, `"healthy":true`) {
			return errors.New(status)
		}
		return err
	})
}

// migrate has Redis's fourth master import a quarter of each other's slots, and waits for its replicas.
func (b *testbed) migrate(ctx context.Context) error {
	const masters = 4
	target := b.Nodes[masters-1]
	for source := range masters - 1 {
		last := (source+1)*slots.Count/(masters-1) - 1
		// It refuses an import while the one before is ending.
		err := localcluster.Wait(ctx, "an import to start", func(ctx context.Context) error {
			return target.Do(ctx, "CLUSTER", "MIGRATION", "IMPORT", last+1-slots.Count/masters/(masters-1), last).Err()
		})
		if err == nil {
			err = localcluster.Wait(ctx, "an import to finish", func(ctx context.Context) error {
				owners, err := b.owners(ctx)
				if err == nil && owners[last] != target.Addr {
					return fmt.Errorf("slot %d is at %s", last, owners[last])
				}
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return target.Do(ctx, "WAIT", 2, 0).Err()
}

func totalResidentBytes(nodes []*localcluster.Node) (total float64, err error) {
	for _, node := range nodes {
		resident, nodeErr := residentBytes(node.Pid())
		total, err = total+float64(resident), errors.Join(err, nodeErr)
	}
	return total, err
}

// owners returns the address of each slot's master.
func (b *testbed) owners(ctx context.Context) (owners [slots.Count]string, err error) {
	ranges, err := b.slotRanges(ctx, threeNodes)
	for _, r := range ranges {
		for slot := r.Start; slot <= r.End; slot++ {
			owners[slot] = r.Nodes[0].Addr
		}
	}
	return owners, err
}

// writeSteadily overwrites random keys, follows MOVED and nothing else, and times each command with its redirects.
func writeSteadily(ctx context.Context, owners [slots.Count]string, keys int) (stop func() (longest time.Duration, failures int)) {
	var writers sync.WaitGroup
	var mutex sync.Mutex
	var longest time.Duration
	var failures int
	running, cancel := context.WithCancel(ctx)
	for range steadyWriters {
		writers.Go(func() {
			owners, clients := owners, map[string]*redis.Client{}
			for ticks := time.Tick(steadyInterval); running.Err() == nil; <-ticks {
				k, start := makeKey(rand.IntN(keys)), time.Now()
				var err error
				for owner, isMoved := &owners[slots.Of(k[:])], true; isMoved; {
					if clients[*owner] == nil {
						clients[*owner] = redis.NewClient(&redis.Options{Addr: *owner, Protocol: 2, MaxRetries: -1, DisableIdentity: true})
						defer clients[*owner].Close()
					}
					err = clients[*owner].Set(ctx, string(k[:]), valueText, 0).Err()
					if isMoved = redis.HasErrorPrefix(err, "MOVED"); isMoved {
						*owner = strings.Fields(err.Error())[2]
					}
				}
				mutex.Lock()
				if longest = max(longest, time.Since(start)); err != nil {
					failures++
				}
				mutex.Unlock()
			}
		})
	}
	return func() (time.Duration, int) {
		cancel()
		writers.Wait()
		return longest, failures
	}
}

// idleFor is long enough for the clock that counts processor time, which may tick only every 10 ms.
const idleFor = 5 * time.Second

// observeIdling starts the spare nodes, and watches the cluster do nothing.
func observeIdling(ctx context.Context, bed *testbed) (observation, error) {
	ctx, cancel := context.WithTimeout(ctx, growthTimeout)
	defer cancel()
	_, err := bed.Grow(len(bed.Spares))
	if err == nil && len(bed.Nodes) > 3 {
		err = bed.awaitBalance(ctx)
	}
	if err != nil {
		return nil, err
	}
	time.Sleep(2 * idleBeforeReading) // the rumours of the growth die down
	before, beforeErr := bed.counters(ctx)
	time.Sleep(idleFor)
	counters, err := bed.counters(ctx)
	for name := range counters {
		if counters[name] -= before[name]; name != "elections" {
			counters[name] /= idleFor.Seconds() * float64(len(bed.Nodes))
		}
	}
	return counters, errors.Join(beforeErr, err)
}

// counters sums, over the cluster, what only grows. Processor time is in hundredths of a second.
func (b *testbed) counters(ctx context.Context) (observation, error) {
	sums := observation{}
	terms, err := b.terms(ctx)
	for term := range maps.Values(terms) {
		sums["elections"] += float64(term)
	}
	for _, node := range b.Nodes {
		info, infoErr := node.Info(ctx)
		for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
			seconds, parseErr := strconv.ParseFloat(info[field], 64)
			sums["cpu"], err = sums["cpu"]+100*seconds, errors.Join(err, infoErr, parseErr)
		}
	}
	if b.Network != nil {
		for service, count := range b.Network.Messages() {
			kind := "raft"
			if strings.HasPrefix(service, "gossip") || service == "contact" {
				kind = "gossip"
			}
			sums[kind] += float64(count)
		}
	}
	return sums, err
}
