package e2e

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
)

// keepCounting increments a key of each shard through go-redis. The function that it returns
// stops that, and fails the test if the client saw an error or a count that was not the next.
func (f *fleet) keepCounting() (stop func()) {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Addrs(), MaxRedirects: 8})
	ctx, cancel := context.WithCancel(f.t.Context())
	outcomes := make(chan error, f.shards())
	for shard := range f.shards() {
		key := f.key(shard, "count")
		go func() {
			count := int64(0)
			for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
				got, err := client.Incr(context.WithoutCancel(ctx), key).Result()
				if count++; err != nil || got != count {
					outcomes <- fmt.Errorf("increment %d of %s: got %d, %v", count, key, got, err) //nolint:errorlint // It may be nil.
					return
				}
			}
			outcomes <- nil
		}()
	}
	return func() {
		f.t.Helper()
		defer client.Close()
		cancel()
		var err error
		for range f.shards() {
			err = errors.Join(err, <-outcomes)
		}
		must(f.t, err)
	}
}

// restartWith stops a node gracefully, changes it, and starts it.
func (f *fleet) restartWith(node *localcluster.Node, change func(*localcluster.Node)) {
	f.t.Helper()
	must(f.t, node.Terminate(patiently(f.t)))
	change(node)
	must(f.t, node.Start())
}

// roll restarts the nodes as an operator would: each once the cluster is healthy again.
func (f *fleet) roll(change func(*localcluster.Node)) {
	f.t.Helper()
	for _, node := range f.Nodes {
		f.restartWith(node, change)
		f.healthy()
	}
}
