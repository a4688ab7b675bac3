package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"flotilla/config"
)

// Options describe a Flotilla cluster.
type Options struct {
	Program   string   // path of the flotilla binary
	Nodes     int      // 0 means 1; more than one are joined
	Spares    int      // further nodes, for Cluster.Grow
	Sharded   bool     // cluster-enabled yes
	Password  string   // requirepass
	Ports     []string // directives, such as gateway-port, for which each node gets a port; see Node.AddrOf
	Flags     []string // further flags for every node
	Proxied   bool     // peers talk through Cluster.Network, which rules out a password or cluster-secret
	Dir       string   // keeps the data and logs; by default they are temporary
	FirstPort int      // the nodes take consecutive ports from here; by default, any free ones
}

// Build compiles the server into dir, without the profile that would slow that down, and returns its path.
// The working directory must be in the module.
func Build(ctx context.Context, dir string, buildFlags ...string) (program string, err error) {
	program = filepath.Join(dir, "flotilla")
	args := slices.Concat([]string{"build", "-pgo=off", "-o", program}, buildFlags, []string{"flotilla/cmd/flotilla"})
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return program, nil
}

// StartFlotilla starts a cluster and waits until it is healthy.
func StartFlotilla(ctx context.Context, options Options) (*Cluster, error) {
	c, err := NewFlotilla(options)
	if err != nil {
		return nil, err
	}
	if err = c.Start(); err == nil {
		err = c.WaitHealthy(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// NewFlotilla sets a cluster up without starting any node.
func NewFlotilla(options Options) (*Cluster, error) {
	if options.Proxied && options.Password != "" {
		return nil, errors.New("a password encrypts the peers' traffic, so a proxy cannot tell who is calling")
	}
	founders := max(1, options.Nodes)
	c, err := newCluster(options.Program, founders+options.Spares, options.Dir, options.FirstPort)
	if err != nil {
		return nil, err
	}
	c.healthy = c.flotillaHealthy
	if options.Proxied {
		if c.Network, err = newNetwork(c.Nodes); err != nil {
			c.Close()
			return nil, err
		}
		c.releases = append(c.releases, c.Network.close)
	}

	seeds := c.Addrs()
	for i, node := range c.Nodes {
		node.password = options.Password
		node.Args = []string{"serve", "--port", strconv.Itoa(node.Port), "--dir", node.Dir}
		if err := c.addPorts(node, options.Ports); err != nil {
			c.Close()
			return nil, err
		}
		if options.Proxied {
			proxyPort := strconv.Itoa(c.Network.proxyPort(node))
			seeds[i] += "@" + proxyPort
			node.Args = append(node.Args, "--cluster-port", strconv.Itoa(node.peerPort()), "--cluster-announce-bus-port", proxyPort)
		}
	}
	var common []string
	if options.Sharded {
		common = append(common, "--cluster-enabled", "yes")
	}
	if options.Password != "" {
		common = append(common, "--requirepass="+options.Password)
	}
	for i, node := range c.Nodes {
		// A sharded node that joins nothing would have no slots.
		if founders > 1 || i >= founders || options.Sharded {
			node.Args = append(node.Args, "--join", strings.Join(seeds[:founders], ","))
		}
		node.Args = slices.Concat(node.Args, common, options.Flags)
	}
	c.Nodes, c.Spares = slices.Clip(c.Nodes[:founders]), c.Nodes[founders:]
	return c, nil
}

func (c *Cluster) addPorts(node *Node, directives []string) error {
	node.ports = map[string]int{}
	for _, directive := range directives {
		port, release, err := ReservePort()
		if err != nil {
			return err
		}
		c.releases, node.ports[directive] = append(c.releases, release), port
		node.Args = append(node.Args, "--"+directive, strconv.Itoa(port))
	}
	return nil
}

// AddrOf returns the address at which the node listens for one of Options.Ports.
func (n *Node) AddrOf(directive string) string { return loopback(n.ports[directive]) }

// Grow starts some of the spares, and returns them. It does not wait for them to join.
func (c *Cluster) Grow(count int) (added []*Node, err error) {
	if count > len(c.Spares) {
		return nil, fmt.Errorf("there are only %d spare nodes", len(c.Spares))
	}
	added, c.Spares = slices.Clip(c.Spares[:count]), c.Spares[count:]
	c.Nodes = slices.Concat(c.Nodes, added)
	return added, each(added, (*Node).Start)
}

// Dismiss stops a node, if it runs, and makes it a spare. It keeps its files.
func (c *Cluster) Dismiss(ctx context.Context, node *Node) error {
	c.Nodes, c.Spares = c.Others(node), append(c.Spares, node)
	return node.Terminate(ctx)
}

func (n *Node) peerPort() int { return n.Port + config.PeerPortOffset }

// Status runs `flotilla cluster status` against the node. The error is nil if the cluster is healthy, or
// becomes so within wait.
func (n *Node) Status(ctx context.Context, wait time.Duration) (output string, err error) {
	return n.Operate(ctx, "status", "--wait", wait.String())
}

// Operate runs a subcommand of `flotilla cluster` against the node.
func (n *Node) Operate(ctx context.Context, subcommand string, flags ...string) (output string, err error) {
	args := append([]string{"cluster", subcommand, "--addr", n.Addr}, flags...)
	if n.password != "" {
		args = append(args, "--password="+n.password)
	}
	text, err := exec.CommandContext(ctx, n.program, args...).CombinedOutput()
	return string(text), err
}

// flotillaHealthy asks every node, since a client may go to any of them next.
func (c *Cluster) flotillaHealthy(ctx context.Context) error {
	return each(c.Nodes, func(node *Node) error {
		// The wait is short so that a crash is noticed and the state in a timeout's report is fresh.
		if output, err := node.Status(ctx, time.Second); err != nil {
			return fmt.Errorf("%s: %w\n%s", node.Addr, err, output)
		}
		return nil
	})
}

// A Copy is a node's copy of one shard, as INFO reports it.
type Copy struct {
	Leader bool
	Term   uint64
	Offset uint64
	Copies int
}

// Shards returns the copies that a Flotilla node holds, by shard number.
func (n *Node) Shards(ctx context.Context) (map[int]Copy, error) {
	info, err := n.Info(ctx)
	if err != nil {
		return nil, err
	}
	return parseShards(info)
}

func parseShards(info map[string]string) (map[int]Copy, error) {
	shards := make(map[int]Copy)
	for name, line := range info {
		var shard int
		if _, err := fmt.Sscanf(name, "shard%d", &shard); err != nil {
			continue
		}
		fields := splitPairs(line, ",", "=")
		term, termErr := strconv.ParseUint(fields["term"], 10, 64)
		offset, offsetErr := strconv.ParseUint(fields["offset"], 10, 64)
		copies, copiesErr := strconv.Atoi(fields["copies"])
		if err := errors.Join(termErr, offsetErr, copiesErr); err != nil {
			return nil, fmt.Errorf("INFO line %s:%s: %w", name, line, err)
		}
		shards[shard] = Copy{Leader: fields["role"] == "leader", Term: term, Offset: offset, Copies: copies}
	}
	return shards, nil
}

// WaitLeader waits until one of the given nodes, or of all if none is given, says that it leads the shard. If
// several do, it returns the one in the latest term. Leave out a node that is cut off: it may not know yet
// that it was deposed.
func (c *Cluster) WaitLeader(ctx context.Context, shard int, among ...*Node) (leader *Node, err error) {
	if len(among) == 0 {
		among = c.Nodes
	}
	err = c.wait(ctx, fmt.Sprintf("a leader of shard %d", shard), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second) // a paused node never answers
		defer cancel()
		var mutex sync.Mutex
		var latestTerm uint64
		others := each(among, func(node *Node) error {
			shards, err := node.Shards(ctx)
			if err != nil {
				return err
			}
			mutex.Lock()
			defer mutex.Unlock()
			if held := shards[shard]; held.Leader && held.Term >= latestTerm {
				leader, latestTerm = node, held.Term
			}
			return fmt.Errorf("%s holds %+v", node.Addr, shards)
		})
		if leader == nil {
			return others
		}
		return nil
	})
	return leader, err
}
