package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/disk"
	"flotilla/peer"
	"flotilla/raft"
	"flotilla/shard"
)

// localCopy is this node's copy of one Raft group.
type localCopy struct {
	id      GroupID
	group   *raft.Group
	shard   *shard.Shard // nil for the metadata group
	options raft.Options
	logger  *zap.Logger
	closed  chan struct{}

	leadership                    leadership
	movesLanded, movesInterrupted atomic.Int64 // of those that it drove

	// driving is set while a goroutine drives a move of the shard or, for the metadata group, plans.
	driving atomic.Bool

	// tending is set while a goroutine changes the group's members or leader; it owns the rest.
	tending        atomic.Bool
	successor      raft.CopyID // the copy that should lead, once it has been ready for a while
	successorSince time.Time
	lastTended     time.Time
}

func (c *localCopy) handOver(ctx context.Context, to raft.CopyID) error {
	c.leadership.yielded.Store(uint64(c.group.Status().Term))
	if c.shard != nil {
		return c.shard.HandOver(ctx, to)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return c.group.HandOver(ctx, c.group.Status().Term, to)
}

func (n *Node) localCopy(id GroupID) *localCopy {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.copies[id]
}

func (n *Node) localCopies() []*localCopy {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.copies))
}

// keeps reports whether the node should have a copy of a group: it is a holder, or was one and may still be needed.
func (n *Node) keeps(l *Layout, id GroupID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	// A founder votes from the start, even if it hears of the group only after it has been moved off it.
	mayVote := n.record.Copies[id] || n.record.Rebuilds[id] == 0 && slices.Contains(l.Founders[id], n.id)
	return slices.Contains(l.holders(id), n.id) || mayVote && slices.Contains(l.Settling, id)
}

// dropCopies deletes the copies that the node no longer keeps. The caller holds copiesMu.
func (n *Node) dropCopies(l *Layout) error {
	n.mu.Lock()
	made := maps.Clone(n.record.Copies)
	n.mu.Unlock()
	for id, isMade := range made {
		if !isMade || n.keeps(l, id) {
			continue
		}
		if c := n.localCopy(id); c != nil {
			_ = n.closeCopy(c) // its files are about to go
		}
		if err := n.fs.Remove(filepath.Join(n.start.Dir, string(id))); err != nil {
			return err
		}
		if err := n.edit(func(r *record) { r.Copies[id], r.Rebuilds[id] = false, r.Rebuilds[id]+1 }); err != nil {
			return err
		}
	}
	return nil
}

// openCopies opens the copies that the node keeps. The caller holds copiesMu.
func (n *Node) openCopies(l *Layout) error {
	for id := range l.groups() {
		if !n.keeps(l, id) || n.localCopy(id) != nil {
			continue
		}
		err := n.openCopy(l, id)
		if disk.IsDamage(err) {
			if err = n.setAside(l, id, err); err == nil && n.keeps(l, id) {
				err = n.openCopy(l, id)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) openCopy(l *Layout, id GroupID) (err error) {
	n.mu.Lock()
	isMade, rebuilds := n.record.Copies[id], n.record.Rebuilds[id]
	n.mu.Unlock()
	holders, self := l.holders(id), copyID(n.id, rebuilds)
	c := &localCopy{id: id, logger: n.logger.With(zap.String("group", string(id))), closed: make(chan struct{})}
	options := raft.Options{
		Latency: &n.latency,
		ID:      self, FS: n.fs, Dir: filepath.Join(n.start.Dir, string(id)), Preferred: holders[0] == n.id, Logger: c.logger,
		Dial: func(ctx context.Context, to raft.CopyID) (net.Conn, error) {
			return n.dial(ctx, NodeOf(to), peer.Hello{Service: string(id), Sender: string(self), Recipient: string(to)})
		},
		Retention: func() raft.Retention { return n.retention(id) },
		Failed:    func(cause error) { go n.copyFailed(c, cause) },
	}
	c.options = options

	if !isMade {
		var founders []raft.CopyID
		if rebuilds == 0 && slices.Contains(l.Founders[id], n.id) {
			for _, founder := range l.Founders[id] {
				founders = append(founders, copyID(founder, 0))
			}
		}
		if err := n.makeCopy(id, options, founders); err != nil {
			return fmt.Errorf("making %s: %w", options.Dir, err)
		}
	}
	if id == MetadataGroup {
		options.Retention = func() raft.Retention { return raft.Retention{MinBytes: 4 << 20, GrowthPercent: 400} }
		if c.group, err = raft.Open(options); err == nil {
			if err = c.group.Start(&n.metadata); err != nil {
				err = errors.Join(err, c.group.Close())
			}
		}
	} else if c.shard, err = shard.Open(shard.Options{
		Raft: options, Databases: n.Databases(), Clustered: l.Sharded, Slots: l.shard(id.shard()).FirstSlots,
		Settings: &n.shardSettings, Witness: n.host, MayHaveLeased: len(l.Members) > 1,
	}); err == nil {
		c.group = c.shard.Group()
	}
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.copies[id] = c
	n.mu.Unlock()
	n.workers.Go(func() { n.followLeadership(c) })
	return nil
}

// makeCopy records a copy only once its directory is whole. What a crash left of an earlier try has never run.
func (n *Node) makeCopy(id GroupID, options raft.Options, founders []raft.CopyID) error {
	if err := n.clearCopyDir(options.Dir); err != nil {
		return err
	}
	if err := raft.Create(n.fs, options.Dir, options.ID, founders); err != nil {
		return err
	}
	return n.edit(func(r *record) { r.Copies[id] = true })
}

func (n *Node) clearCopyDir(dir string) error {
	if names, _ := n.fs.List(dir); slices.ContainsFunc(names, func(name string) bool { return !raft.IsOwnFile(name) }) {
		return errors.New("it exists, and holds files that are not Flotilla's")
	}
	return n.fs.Remove(dir)
}

// Databases returns how many databases a shard has.
func (n *Node) Databases() int {
	if n.start.ClusterEnabled {
		return 1
	}
	return n.start.Databases
}

func (n *Node) closeCopy(c *localCopy) error {
	n.mu.Lock()
	delete(n.copies, c.id)
	n.rerouteLocked()
	n.mu.Unlock()
	close(c.closed)
	if c.shard != nil {
		return c.shard.Close()
	}
	return c.group.Close()
}

// setAside gives up a damaged copy, so that the others can rebuild it as a new
// voter. They can only if they are a majority without it. The files are kept.
func (n *Node) setAside(l *Layout, id GroupID, damage error) error {
	if len(l.holders(id)) < 3 {
		return fmt.Errorf("%w; there are too few other copies to rebuild it from", damage)
	}
	dir := filepath.Join(n.start.Dir, string(id))
	n.logger.Error("rebuilding a damaged copy from the others", zap.Error(damage), zap.String("kept_as", dir+".damaged"))
	n.forgetArrival()
	if err := keepAs(n.fs, dir, ".damaged"); err != nil {
		return err
	}
	return n.edit(func(r *record) { r.Copies[id], r.Rebuilds[id] = false, r.Rebuilds[id]+1 })
}

// keepAs adds suffix to the name of a directory, if it exists, in place of any earlier one.
func keepAs(fsys disk.FS, dir, suffix string) error {
	if _, err := fsys.List(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(fsys.Remove(dir+suffix), disk.Publish(fsys, dir, dir+suffix))
}

func (n *Node) copyFailed(c *localCopy, cause error) {
	n.copiesMu.Lock()
	defer n.copiesMu.Unlock()
	if n.ctx.Err() != nil || n.localCopy(c.id) != c {
		return
	}
	_ = n.closeCopy(c) // it has failed already
	if l := n.Layout(); disk.IsDamage(cause) {
		if cause = n.setAside(l, c.id, cause); cause == nil {
			cause = n.openCopies(l)
		}
	}
	if n.refresh(); cause != nil {
		n.fail(cause)
	}
}
