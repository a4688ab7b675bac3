package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"flotilla/localcluster"
)

// sentinelDownAfter gives the peers' Sentinels Flotilla's election timeout. Their default is 30 s.
const sentinelDownAfter = 300 * time.Millisecond

var sentinelScenarios = []scenario{
	{shape{start: startWatched}, 0, nil, []row{
		{"sentinel-failover", "go-redis's Sentinel client writes again after `kill -9` of the master (the peers' `down-after-milliseconds` is 300)",
			sentinelFailover{failover{worst: time.Second}}},
	}},
}

// startWatched starts one shard of three copies, with Sentinels.
func startWatched(ctx context.Context, o *options, sys *system) (*localcluster.Cluster, error) {
	if sys == flotilla {
		return localcluster.StartFlotilla(ctx, localcluster.Options{Program: o.program, Nodes: 3, Ports: []string{"sentinel-port"}, Flags: o.serverFlags})
	}
	program, err := o.programOf(sys)
	if err != nil {
		return nil, err
	}
	return localcluster.StartRedisSentinel(ctx, program, sentinelDownAfter, slices.Concat(oneVolatileNode.peerFlags, o.peerFlags)...)
}

// sentinelFailover is the time, in seconds, from a kill to the next write of a client with default settings.
// Flotilla loses one of its Sentinels with the master, and the peers do not.
type sentinelFailover struct{ failover }

// Each round kills once, on new servers, since a peer takes long to make a returning master a replica.
func (sentinelFailover) rounds(o *options, _ *system) int { return min(o.rounds, 3) }

func (sentinelFailover) measure(ctx context.Context, _ *options, bed *testbed) (samples, error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	logging.Disable()
	client := redis.NewFailoverClient(bed.SentinelOptions())
	defer client.Close()
	for until := time.Now().Add(steadyWriting + rand.N(steadyWriting)); time.Now().Before(until); time.Sleep(writeInterval) {
		if err := client.Incr(ctx, "sentinel").Err(); err != nil {
			return nil, err
		}
	}
	master := slices.IndexFunc(bed.Nodes, func(node *localcluster.Node) bool {
		info, _ := node.Info(ctx)
		return info["role"] == "master"
	})
	if master < 0 {
		return nil, errors.New("there is no master to kill")
	}
	killed := time.Now()
	bed.Nodes[master].Kill()
	for ; ; time.Sleep(writeInterval) {
		if err := client.Incr(ctx, "sentinel").Err(); err == nil || ctx.Err() != nil {
			return samples{time.Since(killed).Seconds()}, err
		}
	}
}

func (f sentinelFailover) target() string {
	return fmt.Sprintf("worst ≤ %d ms", f.worst.Milliseconds())
}

func (f sentinelFailover) judge(r results) (ratio string, met verdict) {
	if toPeers, isKnown := r.ratio(slices.Min[samples], redis88, valkey); isKnown {
		ratio = fmt.Sprintf("%.2f×", toPeers)
	}
	if len(r[flotilla]) > 0 {
		met = verdictOf(slices.Max(r[flotilla]) <= f.worst.Seconds())
	}
	return ratio, met
}
