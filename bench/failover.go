package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"flotilla/localcluster"
)

// failover is the longest time, in seconds, between two acknowledged writes to a shard whose leader is killed.
type failover struct {
	kills         int
	median, worst time.Duration
}

const (
	writeInterval   = 2 * time.Millisecond
	steadyWriting   = 300 * time.Millisecond // before the kill, and after the recovery in case it does not last
	recoveryTimeout = time.Minute
)

// The peers take over twenty seconds a kill.
func (failover) rounds(o *options, sys *system) int {
	if sys == flotilla || o.peerFailover {
		return 1
	}
	return 0
}

func (f failover) measure(ctx context.Context, _ *options, bed *testbed) (pauses samples, err error) {
	for i := range f.kills {
		pause, err := killLeader(ctx, bed.Cluster, fmt.Sprint("failover:", i))
		if err != nil {
			return nil, err
		}
		progress("    kill %d: %v", i+1, pause.Round(time.Millisecond))
		pauses = append(pauses, pause.Seconds())
	}
	return pauses, nil
}

// killLeader returns the pause that killing the leader of a key's shard causes, and restores the cluster.
func killLeader(ctx context.Context, cluster *localcluster.Cluster, key string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	w := writer{nodes: cluster.Nodes, key: key}
	// The random part keeps the kill from falling at one phase of the heartbeats.
	if _, err := w.write(ctx, steadyWriting+rand.N(steadyWriting)); err != nil {
		return 0, err
	}
	w.nodes[w.current].Kill()
	pause, err := w.write(ctx, steadyWriting)
	if err != nil {
		return 0, err
	}
	if err := cluster.Start(); err != nil {
		return 0, err
	}
	return pause, cluster.WaitHealthy(ctx)
}

// A writer sets one key again and again, and turns to the next node after any failure.
type writer struct {
	nodes        []*localcluster.Node
	key          string
	current      int
	acknowledged time.Time
}

// write goes on until a write succeeds and for the given time after that. It returns the longest pause.
func (w *writer) write(ctx context.Context, length time.Duration) (longest time.Duration, err error) {
	var first time.Time
	for ; ctx.Err() == nil; time.Sleep(writeInterval) {
		if err = w.nodes[w.current].Do(ctx, "SET", w.key, rand.Int()).Err(); err != nil {
			w.current = (w.current + 1) % len(w.nodes)
			continue
		}
		now := time.Now()
		longest, w.acknowledged = max(longest, now.Sub(w.acknowledged)), now
		if first.IsZero() {
			first = now
		} else if now.Sub(first) >= length {
			return longest, nil
		}
	}
	return 0, errors.Join(ctx.Err(), err)
}

func (failover) format(s samples) string {
	return fmt.Sprintf("median %.0f ms, worst %.0f ms", s.median()*1000, slices.Max(s)*1000)
}

func (f failover) target() string {
	return fmt.Sprintf("median of %d ≤ %d ms, worst ≤ %d ms", f.kills, f.median.Milliseconds(), f.worst.Milliseconds())
}

func (f failover) judge(r results) (string, verdict) {
	pauses := r[flotilla]
	if len(pauses) == 0 {
		return "", ""
	}
	return "", verdictOf(pauses.median() <= f.median.Seconds() && slices.Max(pauses) <= f.worst.Seconds())
}
