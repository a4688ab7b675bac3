package drill

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"flotilla/cluster"
	"flotilla/drill/load"
	"flotilla/localcluster"
)

// A Fault is something that a drill can do to a local cluster.
type Fault struct {
	Name, Summary string
	minNodes      int
	// inject causes the fault and ends it. It leaves every node of the cluster running and connected.
	inject func(context.Context, target) error
	// pick is set instead by a fault that stands for several.
	pick func(l *local, round int) Fault
	// needsHealth marks a fault that an operator causes, and only in a healthy cluster. Any other may be
	// isHasty, and strike while the cluster is still recovering.
	needsHealth, isHasty bool
	// isMixed has a node killed or cut off while the cluster changes its size.
	isMixed bool
}

var partitions = []Fault{
	{Name: "partition-leader", Summary: "cut a leader off from the other nodes", minNodes: 3, inject: isolateLeader},
	{Name: "partition-minority", Summary: "cut a minority of the nodes off from the rest", minNodes: 3, inject: isolateMinority},
	{Name: "partition-one-way", Summary: "drop all that a leader sends, or all that it is sent", minNodes: 3, inject: cutOneWay},
	{Name: "partition-bridge", Summary: "cut the link between a leader and one other node", minNodes: 3, inject: cutOneLink},
	{Name: "partition-flapping", Summary: "cut a leader off and reconnect it, several times", minNodes: 3, inject: flap},
}

// simpleFaults returns the faults of the tour that a cluster of the given size allows.
func simpleFaults(nodes int) []Fault {
	return slices.DeleteFunc(slices.Concat([]Fault{
		{Name: "kill-leader", Summary: "kill -9 a leader, and restart it", minNodes: 1, inject: killLeader},
		{Name: "pause-leader", Summary: "freeze a leader with SIGSTOP, and resume it", minNodes: 1, inject: pauseLeader},
	}, partitions, []Fault{
		{Name: "failover", Summary: "hand a leader's shards over, and take them back", minNodes: 2, inject: failOver, needsHealth: true},
		{Name: "rolling-restart", Summary: "stop and restart each node in turn", minNodes: 1, inject: rollingRestart, needsHealth: true},
		{Name: "kill-all", Summary: "kill -9 every node at once, and restart them", minNodes: 1, inject: killAll},
		{Name: "wipe-disk", Summary: "kill a leader, and restart it with an empty disk", minNodes: 3, inject: wipeDisk, needsHealth: true},
		{Name: "scale-out", Summary: "add a node, and wait until it has its share", minNodes: 3, inject: scaleOut, needsHealth: true},
		{Name: "scale-in", Summary: "drain a node that was added, and stop it", minNodes: 3, inject: scaleIn, needsHealth: true},
	}), func(f Fault) bool { return f.minNodes > nodes })
}

// Faults lists every fault.
func Faults() []Fault {
	return append(simpleFaults(MaxNodes),
		Fault{Name: "partition", Summary: "each kind of partition in turn", minNodes: 3, pick: nextPartition},
		Fault{Name: "random", Summary: "a seeded mix, in which a fault may strike before the last has healed", minNodes: 1, pick: randomFault})
}

func findFault(name string, nodes int) (Fault, error) {
	var names []string
	for _, fault := range Faults() {
		if names = append(names, fault.Name); fault.Name != name {
			continue
		}
		if nodes < fault.minNodes {
			return fault, fmt.Errorf("%s needs %d nodes or more", name, fault.minNodes)
		}
		return fault, nil
	}
	return Fault{}, fmt.Errorf("there is no fault called %q; there are %s", name, strings.Join(names, ", "))
}

func nextPartition(_ *local, round int) Fault { return partitions[round%len(partitions)] }

func randomFault(l *local, _ int) Fault {
	fault := choose(l.random, simpleFaults(len(l.cluster.Nodes)))
	fault.isHasty = l.random.IntN(2) == 0 && !fault.needsHealth
	fault.isMixed = true
	return fault
}

// target is what one fault is aimed at.
type target struct {
	*local
	fault   string
	shard   cluster.ShardID
	leader  *localcluster.Node
	others  []*localcluster.Node // in random order
	length  time.Duration
	isMixed bool
}

const (
	// A fault outlasts an election, and often the time after which a write in doubt is answered -UNCERTAIN.
	shortestFault = time.Second
	longestFault  = 2500 * time.Millisecond
	// successorTimeout is how much longer a fault lasts if its shard has no new leader yet.
	successorTimeout = 15 * time.Second
)

func (l *local) aim(ctx context.Context, fault string) (t target, err error) {
	t = target{local: l, fault: fault, shard: choose(l.random, l.status.Shards).ID, length: l.between(shortestFault, longestFault)}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if t.leader, err = l.cluster.WaitLeader(ctx, int(t.shard)); err != nil {
		return t, fmt.Errorf("%w\n%s", err, l.cluster.Logs(logLines))
	}
	t.others = slices.DeleteFunc(slices.Clone(l.cluster.Nodes), func(node *localcluster.Node) bool { return node == t.leader })
	l.random.Shuffle(len(t.others), func(i, j int) { t.others[i], t.others[j] = t.others[j], t.others[i] })
	return t, nil
}

// strike records an event, in whose detail %s stands for the leader.
func (t target) strike(detail string, inject func() error) error {
	return t.during(t.fault, fmt.Sprintf(detail, fmt.Sprintf("%s (leader of shard %d)", t.leader.Addr, t.shard)), inject)
}

// outlast waits while the leader is away. If the other copies are a majority, one of them must have taken over by then.
func (t target) outlast(ctx context.Context) error {
	if load.Sleep(ctx, t.length); len(t.holders(t.shard)) < 3 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, successorTimeout)
	defer cancel()
	if _, err := t.cluster.WaitLeader(ctx, int(t.shard), t.others...); err != nil {
		return fmt.Errorf("%w\n%s", err, t.cluster.Logs(logLines))
	}
	return nil
}

// restart starts the nodes that were stopped on purpose. One that stopped by itself is a failure.
func (t target) restart() error {
	if err := t.cluster.Crashed(); err != nil {
		return err
	}
	return t.cluster.Start()
}

func killLeader(ctx context.Context, t target) error {
	return t.strike("kill -9 %s", func() error {
		t.leader.Kill()
		if err := t.outlast(ctx); err != nil {
			return err
		}
		return t.restart()
	})
}

func killAll(ctx context.Context, t target) error {
	return t.during(t.fault, "kill -9 every node", func() error {
		t.cluster.Kill()
		load.Sleep(ctx, t.length/10)
		return t.restart()
	})
}

func pauseLeader(ctx context.Context, t target) error {
	return t.strike("freeze %s", func() error {
		t.leader.Pause()
		defer t.leader.Resume()
		return t.outlast(ctx)
	})
}

// wipeDisk lasts until the blank node has replaced the old member, because until then a shard has no copy to spare.
func wipeDisk(ctx context.Context, t target) error {
	if len(t.holders(t.shard)) < 3 {
		return fmt.Errorf("%s needs three copies of each shard", t.fault)
	}
	return t.strike("restart %s with an empty disk", func() error {
		if err := t.leader.Wipe(); err != nil {
			return err
		}
		if err := t.restart(); err != nil {
			return err
		}
		return t.waitHealthy(ctx)
	})
}

func rollingRestart(ctx context.Context, t target) error {
	for _, node := range t.cluster.Nodes {
		err := t.during(t.fault, "stop and restart "+node.Addr, func() error {
			t.load.Withdraw(ctx, t.clientAddr(node))
			defer t.load.SetNodes(t.addrs())
			if err := node.Terminate(ctx); err != nil {
				return err
			}
			if err := t.restart(); err != nil {
				return err
			}
			return t.waitHealthy(ctx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func failOver(ctx context.Context, t target) error {
	return t.strike("hand over from %s, and back", func() error {
		if output, err := exec.CommandContext(ctx, t.Program, "cluster", "failover", "--addr", t.leader.Addr).CombinedOutput(); err != nil {
			return fmt.Errorf("flotilla cluster failover: %w: %s", err, output)
		}
		return t.takeBack(ctx, t.leader.Addr, t.length)
	})
}

// partition records an event for as long as cut runs, and then heals the network.
func (t target) partition(detail string, cut func(*localcluster.Network) error) error {
	defer t.cluster.Network.Heal()
	return t.strike(detail, func() error { return cut(t.cluster.Network) })
}

func isolateLeader(ctx context.Context, t target) error {
	return t.partition("cut off %s", func(network *localcluster.Network) error {
		network.Isolate(t.leader)
		return t.outlast(ctx)
	})
}

func isolateMinority(ctx context.Context, t target) error {
	minority := t.others[:len(t.others)/2]
	var names []string
	for _, node := range minority {
		names = append(names, node.Addr)
	}
	return t.partition("cut "+strings.Join(names, ", ")+" off from %s and the rest", func(network *localcluster.Network) error {
		for _, inside := range minority {
			network.Cut(inside, t.leader)
			for _, outside := range t.others[len(minority):] {
				network.Cut(inside, outside)
			}
		}
		load.Sleep(ctx, t.length)
		return nil
	})
}

func cutOneWay(ctx context.Context, t target) error {
	isMute, detail := t.random.IntN(2) == 0, "drop all that is sent to %s"
	if isMute {
		detail = "drop all that %s sends"
	}
	return t.partition(detail, func(network *localcluster.Network) error {
		for _, other := range t.others {
			if isMute {
				network.CutOneWay(t.leader, other)
			} else {
				network.CutOneWay(other, t.leader)
			}
		}
		return t.outlast(ctx)
	})
}

func cutOneLink(ctx context.Context, t target) error {
	return t.partition("cut the link between %s and "+t.others[0].Addr, func(network *localcluster.Network) error {
		network.Cut(t.leader, t.others[0])
		load.Sleep(ctx, t.length)
		return nil
	})
}

// flap makes cuts on both sides of the election timeout.
func flap(ctx context.Context, t target) error {
	const cuts = 5
	return t.partition("cut off and reconnect %s, five times", func(network *localcluster.Network) error {
		for range cuts {
			network.Isolate(t.leader)
			load.Sleep(ctx, t.between(100*time.Millisecond, 600*time.Millisecond))
			network.Heal()
			load.Sleep(ctx, t.between(20*time.Millisecond, 300*time.Millisecond))
		}
		return nil
	})
}
