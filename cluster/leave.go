package cluster

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"flotilla/disk"
)

// Leave has the other nodes take over this one's slots and copies. It returns
// once that has begun. With force, it does so even if they are too few or too small.
func (n *Node) Leave(force bool) error { return n.drain(n.id, force) }

// IsMember reports whether the node has joined a cluster, and not left it.
func (n *Node) IsMember() bool {
	l := n.Layout()
	return l != nil && !l.hasEnded(n.id)
}

// HasLeft reports whether the node's drain is over, and its directory says so.
func (n *Node) HasLeft() bool {
	l := n.enacted.Load()
	return l != nil && l.hasEnded(n.id)
}

func (n *Node) drain(node NodeID, force bool) error {
	status := n.Status()
	return n.insist(func(l *Layout) error {
		if !slices.Contains(l.Members, node) || slices.Contains(l.Leaving, node) {
			return ErrUnchanged
		}
		rest := without(l.activeMembers(), node)
		if len(rest) == 0 {
			return errors.New("this is the last node, and the data would have nowhere to go")
		}
		if err := checkRoom(status, rest, l.Copies); err != nil && !force {
			return fmt.Errorf("%w; `flotilla cluster leave --force` leaves all the same", err)
		}
		if l.leave(node); node == n.id {
			n.askedToLeave.Store(true)
		}
		return nil
	})
}

// checkRoom says why the data should not be left to the rest, if it should not.
func checkRoom(status Status, rest []NodeID, copies int) error {
	if len(rest) < copies {
		return fmt.Errorf("%d nodes would be left for %d copies", len(rest), copies)
	}
	nodes := slices.DeleteFunc(slices.Clone(status.Nodes), func(node NodeStatus) bool { return !slices.Contains(rest, node.ID) })
	if at := slices.IndexFunc(nodes, func(node NodeStatus) bool { return !node.Reachable }); at >= 0 {
		return fmt.Errorf("%s is unreachable", nodes[at].Address)
	}
	return checkMemory(status, nodes, len(rest), copies)
}

// checkMemory says which of the nodes is too small for its share, if the data is left to so many.
func checkMemory(status Status, nodes []NodeStatus, remaining, copies int) error {
	var dataBytes, largestBytes int64
	for _, s := range status.Shards {
		dataBytes, largestBytes = dataBytes+s.UsedBytes, max(largestBytes, s.UsedBytes)
	}
	neededBytes := max(dataBytes*int64(copies)/int64(remaining), largestBytes)
	const usablePercent = 80
	for _, node := range nodes {
		if node.MemoryBytes > 0 && neededBytes > node.MemoryBytes/100*usablePercent {
			return fmt.Errorf("each node would hold about %s, which is over %d%% of the %s that %s has",
				humanize.IBytes(uint64(neededBytes)), usablePercent, humanize.IBytes(uint64(node.MemoryBytes)), node.Address)
		}
	}
	return nil
}

// depart is enact for a layout in which the node is no member. One that saw itself
// leave stays, idle, to redirect its clients. The caller holds copiesMu.
func (n *Node) depart(l *Layout) error {
	previous := n.enacted.Load()
	sawItComing := previous != nil && !slices.Contains(l.Expelled, n.id) &&
		(n.askedToLeave.Load() || slices.Contains(previous.Leaving, n.id) || !slices.Contains(previous.Members, n.id))
	if sawItComing {
		if slices.Contains(previous.Members, n.id) {
			n.logger.Info("this node has left the cluster, and can be switched off")
		}
		return errors.Join(n.save(), n.dropCopies(l))
	}
	err := errors.Join(errors.New("the cluster has gone on without this node; started again, it joins as a new one"), n.save())
	n.fail(err)
	return err
}

// hasEnded reports whether a node that was a member is none any more.
func (l *Layout) hasEnded(node NodeID) bool {
	return !slices.Contains(l.Members, node) || slices.Contains(l.Expelled, node)
}

// forget makes a departed node's directory blank. Copies that it had not given up are kept under other names.
func (r *record) forget(fsys disk.FS, dir string) error {
	for _, id := range slices.Sorted(maps.Keys(r.Copies)) {
		if err := keepAs(fsys, filepath.Join(dir, string(id)), ".former"); err != nil {
			return err
		}
	}
	return errors.Join(fsys.Remove(filepath.Join(dir, recordFile)), fsys.SyncDir(dir))
}
