package drill

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"flotilla/cluster"
	"flotilla/drill/load"
	"flotilla/localcluster"
)

// local is a throwaway cluster. A fault may add nodes to it, or remove them.
type local struct {
	*run
	cluster *localcluster.Cluster
	plan    []Fault
	// status is from the last time that the cluster was healthy, and isShaken says that a fault has come since.
	status   cluster.Status
	isShaken bool
}

func (r *run) startLocal(ctx context.Context) (subject, error) {
	l := &local{run: r}
	for _, name := range r.Faults {
		fault, err := findFault(name, r.Nodes)
		if err != nil {
			return nil, err
		}
		l.plan = append(l.plan, fault)
	}
	if len(l.plan) == 0 {
		l.plan = simpleFaults(r.Nodes)
	}
	r.tell(Progress{News: "starting " + plural(r.Nodes, "node")})
	starting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	settings := localcluster.Options{
		Program: r.Program, Nodes: r.Nodes, Spares: spareNodes, Sharded: r.Sharded, Proxied: true,
		Flags: slices.Concat([]string{"--enable-debug-command", "local"}, r.Directives),
	}
	if r.Gateway {
		settings = r.withGateways(settings)
	}
	var err error
	if l.cluster, err = localcluster.StartFlotilla(starting, settings); err != nil {
		return nil, err
	}
	if l.status, err = flotillaStatus(ctx, r.Access, l.cluster.Nodes[0].Addr); err != nil {
		l.cluster.Close()
		return nil, err
	}
	return l, nil
}

func (l *local) describe() string {
	text := fmt.Sprintf("a local Flotilla cluster of %s and %s", plural(len(l.cluster.Nodes), "node"), plural(len(l.status.Shards), "shard"))
	if l.Gateway {
		text += ", through its gateways"
	}
	return text
}

func (l *local) addrs() (addrs []string) {
	for _, node := range l.cluster.Nodes {
		addrs = append(addrs, l.clientAddr(node))
	}
	return addrs
}

func (l *local) turns() int { return len(l.plan) }

func (l *local) close(context.Context) error {
	l.cluster.Close()
	return nil
}

func (l *local) disturb(ctx context.Context, turn int) error {
	fault := l.plan[turn%len(l.plan)]
	if fault.pick == nil {
		return l.inject(ctx, fault)
	}
	return l.inject(ctx, fault.pick(l, turn/len(l.plan)))
}

func (l *local) inject(ctx context.Context, fault Fault) error {
	if !fault.isHasty {
		if err := l.settle(ctx); err != nil {
			return err
		}
	}
	l.countLeasedReads(ctx)
	t, err := l.aim(ctx, fault.Name)
	if err != nil {
		return err
	}
	l.isShaken, t.isMixed = true, fault.isMixed
	err = fault.inject(ctx, t)
	l.load.SetNodes(l.addrs())
	return err
}

// settle waits for health and then for some calm, unless nothing has happened since it last did.
func (l *local) settle(ctx context.Context) error {
	if err := l.waitHealthy(ctx); err != nil || !l.isShaken {
		return err
	}
	l.isShaken = false
	load.Sleep(ctx, calm)
	l.countLeasedReads(ctx)
	return l.cluster.Crashed()
}

func (l *local) waitHealthy(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := l.cluster.WaitHealthy(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, l.cluster.Logs(logLines))
	}
	l.status, err = flotillaStatus(ctx, l.Access, l.cluster.Nodes[0].Addr)
	return err
}

const (
	// logLines of each node's log explain a failure.
	logLines = 15
	// convergeTimeout covers the last locks' expiry, and several digests of millions of keys.
	convergeTimeout = 30 * time.Second
)

// compareCopies asks for digests until those of each shard agree.
func (l *local) compareCopies(ctx context.Context) (copies int, err error) {
	ctx, cancel := context.WithTimeout(ctx, convergeTimeout+time.Duration(l.Preload)*10*time.Microsecond)
	defer cancel()
	for _, shard := range l.status.Shards {
		holders := l.holders(shard.ID)
		copies += len(holders)
		err := localcluster.Wait(ctx, fmt.Sprintf("equal digests of shard %d", shard.ID), func(ctx context.Context) error {
			byDigest := map[string][]string{}
			for _, node := range holders {
				digest, err := node.Do(ctx, "DEBUG", "DIGEST-SHARD", int(shard.ID)).Text()
				if err != nil {
					return fmt.Errorf("%s: %w", node.Addr, err)
				}
				byDigest[digest] = append(byDigest[digest], node.Addr)
			}
			if len(byDigest) != 1 {
				return fmt.Errorf("the nodes form the groups %v", slices.Collect(maps.Values(byDigest)))
			}
			return nil
		})
		if err != nil {
			return copies, errors.Join(err, l.cluster.Crashed())
		}
	}
	return copies, l.cluster.Crashed()
}

// holders returns the nodes that have a copy of a shard.
func (l *local) holders(shard cluster.ShardID) []*localcluster.Node {
	return slices.DeleteFunc(slices.Clone(l.cluster.Nodes), func(node *localcluster.Node) bool {
		return !slices.ContainsFunc(l.status.Nodes, func(n cluster.NodeStatus) bool {
			return n.Address == node.Addr && slices.Contains(n.Holds, shard)
		})
	})
}
