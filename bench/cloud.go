package main

// A shard as a cloud runs it, with slow syncs and slow links between its copies.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"flotilla/localcluster"
)

const (
	cloudSyncDelay = 2 * time.Millisecond
	cloudLinkDelay = time.Millisecond // each way
)

var cloudScenarios = []scenario{
	{shape{start: startInCloud, peerTrailer: "WAITAOF 1 1 0"}, 100_000, setString, []row{
		rate("cloud-set-1", "1 shard, 2 ms syncs, 1 ms links, `SET`", writes(setKey, 1).major(1)),
		rate("cloud-set-crowd", "1 shard, 2 ms syncs, 1 ms links, `SET`", writes(setKey, 1).over(2000).major(1)),
		rate("cloud-set-32", "1 shard, 2 ms syncs, 1 ms links, `SET`", writes(setKey, 32).major(1)),
	}},
}

// withSlowSyncs returns a program that runs another under strace, which delays the calls that make data
// durable. Flotilla's log does that with pwrite.
func withSlowSyncs(dir, program string) (string, error) {
	strace, err := exec.LookPath("strace")
	if err != nil {
		return "", err
	}
	const calls = "fsync,fdatasync,pwrite64"
	wrapper := filepath.Join(dir, "slow-"+filepath.Base(program))
	script := fmt.Sprintf("#!/bin/sh\nexec %q -D -f --seccomp-bpf -o /dev/null -e trace=%s -e inject=%[2]s:delay_exit=%d %q \"$@\"\n",
		strace, calls, cloudSyncDelay.Microseconds(), program)
	return wrapper, os.WriteFile(wrapper, []byte(script), 0o700)
}

// startInCloud returns a cluster whose first node is the master.
func startInCloud(ctx context.Context, o *options, sys *system) (cluster *localcluster.Cluster, err error) {
	program, err := o.programOf(sys)
	if err == nil {
		program, err = withSlowSyncs(o.scratchDir, program)
	}
	if err != nil {
		return nil, err
	}
	if sys.isPeer() {
		return localcluster.StartRedisWithDistantReplicas(ctx, program, cloudLinkDelay, slices.Concat(syncAlways, o.peerFlags)...)
	}
	if cluster, err = localcluster.StartFlotilla(ctx, localcluster.Options{Program: program, Nodes: 3, Proxied: true, Flags: o.serverFlags}); err != nil {
		return nil, err
	}
	for _, from := range cluster.Nodes {
		for _, to := range cluster.Others(from) {
			cluster.Network.Delay(from, to, cloudLinkDelay)
		}
	}
	leader, err := cluster.WaitLeader(ctx, 0)
	if err != nil {
		cluster.Close()
		return nil, errors.Join(err, cluster.Crashed())
	}
	cluster.Nodes = slices.Insert(cluster.Others(leader), 0, leader)
	return cluster, nil
}
