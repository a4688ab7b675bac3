package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// StartRedisSentinel starts a master and two replicas, which are the first Nodes, and a Sentinel for each, whose address is
// its AddrOf("sentinel-port"). They call the master mymaster. It waits until every Sentinel knows all the others.
func StartRedisSentinel(ctx context.Context, program string, downAfter time.Duration, flags ...string) (_ *Cluster, err error) {
	const size = 3
	c, err := newCluster(program, 2*size, "", 0)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	servers, sentinels := c.Nodes[:size], c.Nodes[size:]
	for i, node := range servers {
		node.ports = map[string]int{"sentinel-port": sentinels[i].Port}
	}
	// A Sentinel that came first would look for replicas again only after ten seconds.
	err = c.startReplicated(ctx, servers, servers[0].Port, flags)
	for _, node := range sentinels {
		node.Args = []string{node.Dir + ".conf", "--sentinel"}
		err = errors.Join(err, os.WriteFile(node.Args[0], fmt.Appendf(nil,
			"bind 127.0.0.1\nport %d\nsentinel monitor mymaster 127.0.0.1 %d 2\nsentinel down-after-milliseconds mymaster %d\n",
			node.Port, servers[0].Port, downAfter.Milliseconds()), 0o600))
	}
	if err != nil {
		return nil, err
	}
	c.healthy = func(ctx context.Context) error {
		return each(sentinels, func(node *Node) error { return node.infoHas(ctx, "master0", "slaves=2,sentinels=3") })
	}
	if err := c.Start(); err != nil {
		return nil, err
	}
	return c, c.WaitHealthy(ctx)
}

func (n *Node) infoHas(ctx context.Context, field, text string) error {
	info, err := n.Info(ctx)
	if err == nil && !strings.Contains(info[field], text) {
		return fmt.Errorf("%s has %s:%s", n.Addr, field, info[field])
	}
	return err
}

// SentinelOptions are those of a go-redis client that finds the master through the nodes that have a sentinel-port.
func (c *Cluster) SentinelOptions() *redis.FailoverOptions {
	options := &redis.FailoverOptions{MasterName: "mymaster"}
	for _, node := range c.Nodes {
		if node.ports["sentinel-port"] != 0 {
			options.SentinelAddrs = append(options.SentinelAddrs, node.AddrOf("sentinel-port"))
		}
	}
	return options
}
