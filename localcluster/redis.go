package localcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"flotilla/slots"
)

// A Peer is an installation of Redis or Valkey that `make peers` makes.
type Peer string

// The peers, by the names of their directories.
const (
	Redis72  Peer = "redis72"
	Redis88  Peer = "redis88"
	Valkey91 Peer = "valkey91"
)

// Program returns the path of one of the peer's programs, such as redis-server or redis-cli. Valkey has
// those names too.
func (p Peer) Program(name string) (string, error) {
	root := os.Getenv("FLOTILLA_TEST_PEERS")
	if root == "" {
		return "", fmt.Errorf("%s is needed: run `make peers` and set FLOTILLA_TEST_PEERS to the full path of .peers", p)
	}
	return exec.LookPath(filepath.Join(root, string(p), "bin", name))
}

// RedisOptions describe a Redis or Valkey server or cluster.
type RedisOptions struct {
	Program  string   // path of redis-server
	Masters  int      // 0 means one server outside cluster mode
	Slotless int      // how many of the masters, the last ones, get no slots
	Replicas int      // of each master
	Flags    []string // further flags for every node
}

// StartRedis starts the servers, forms their cluster and waits until it is healthy. The masters come first in
// Nodes, with even shares of the slots in order.
func StartRedis(ctx context.Context, options RedisOptions) (*Cluster, error) {
	c, err := newCluster(options.Program, max(1, options.Masters*(1+options.Replicas)), "", 0)
	if err != nil {
		return nil, err
	}
	c.healthy = func(ctx context.Context) error {
		return each(c.Nodes, func(node *Node) error { return node.Do(ctx, "PING").Err() })
	}
	for _, node := range c.Nodes {
		node.Args = []string{"--port", strconv.Itoa(node.Port), "--bind", "127.0.0.1", "--dir", node.Dir}
		if options.Masters > 0 {
			node.Args = append(node.Args, "--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0")
		}
		node.Args = slices.Concat(node.Args, options.Flags)
	}
	if err = c.Start(); err == nil {
		err = c.WaitHealthy(ctx)
	}
	if err == nil && options.Masters > 0 {
		err = c.formRedisCluster(ctx, options.Masters, options.Masters-options.Slotless)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// StartRedisWithDistantReplicas starts a master, which is the first of Nodes, and two replicas that reach it with a delay each way.
func StartRedisWithDistantReplicas(ctx context.Context, program string, delay time.Duration, flags ...string) (*Cluster, error) {
	c, err := newCluster(program, 3, "", 0)
	if err != nil {
		return nil, err
	}
	port, err := c.detour(c.Nodes[0], delay)
	if err == nil {
		err = c.startReplicated(ctx, c.Nodes, port, flags)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// startReplicated makes the first of servers a master, and waits until the others follow it at masterPort.
func (c *Cluster) startReplicated(ctx context.Context, servers []*Node, masterPort int, flags []string) error {
	for i, node := range servers {
		node.Args = slices.Concat([]string{"--port", strconv.Itoa(node.Port), "--bind", "127.0.0.1", "--dir", node.Dir, "--repl-diskless-sync-delay", "0"}, flags)
		if i > 0 {
			node.Args = append(node.Args, "--replicaof", "127.0.0.1", strconv.Itoa(masterPort))
		}
		if err := node.Start(); err != nil {
			return err
		}
	}
	return c.wait(ctx, "the replicas", func(ctx context.Context) error {
		return each(servers[1:], func(node *Node) error { return node.infoHas(ctx, "master_link_status", "up") })
	})
}

func (c *Cluster) formRedisCluster(ctx context.Context, masters, owners int) error {
	for i, node := range c.Nodes {
		commands := [][]any{{"CLUSTER", "SET-CONFIG-EPOCH", i + 1}}
		if i < owners {
			commands = append(commands, []any{"CLUSTER", "ADDSLOTSRANGE", i * slots.Count / owners, (i+1)*slots.Count/owners - 1})
		}
		// Introducing every pair is seconds quicker than leaving that to gossip.
		for _, earlier := range c.Nodes[:i] {
			commands = append(commands, []any{"CLUSTER", "MEET", "127.0.0.1", earlier.Port})
		}
		for _, command := range commands {
			if err := node.Do(ctx, command...).Err(); err != nil {
				return fmt.Errorf("%s: %v: %w", node.Addr, command, err)
			}
		}
	}
	// A node that hears of a replica before it has met the master denies it its vote for seconds, and that costs a failover a minute.
	if err := c.wait(ctx, "the nodes to meet", func(ctx context.Context) error {
		return each(c.Nodes, func(node *Node) error { return node.hasMet(ctx, len(c.Nodes)) })
	}); err != nil {
		return err
	}
	for i, replica := range c.Nodes[masters:] {
		id, err := c.Nodes[i%masters].Do(ctx, "CLUSTER", "MYID").Text()
		if err != nil {
			return err
		}
		if err := replica.Do(ctx, "CLUSTER", "REPLICATE", id).Err(); err != nil {
			return fmt.Errorf("%s: %w", replica.Addr, err)
		}
	}
	c.healthy = func(ctx context.Context) error {
		return each(c.Nodes, func(node *Node) error { return node.redisClusterHealthy(ctx) })
	}
	return c.WaitHealthy(ctx)
}

func (n *Node) hasMet(ctx context.Context, nodes int) error {
	known, err := n.Do(ctx, "CLUSTER", "NODES").Text()
	if err == nil && strings.Count(known, "\n")-strings.Count(known, "handshake") < nodes {
		return fmt.Errorf("%s knows only %q", n.Addr, known)
	}
	return err
}

func (n *Node) redisClusterHealthy(ctx context.Context) error {
	cluster, err := n.fields(ctx, "CLUSTER", "INFO")
	if err != nil {
		return err
	}
	info, err := n.Info(ctx)
	if err != nil {
		return err
	}
	state, link := cluster["cluster_state"], info["master_link_status"]
	if state != "ok" || link == "down" {
		return fmt.Errorf("%s: cluster_state:%s master_link_status:%s", n.Addr, state, link)
	}
	return nil
}
