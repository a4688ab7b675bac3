package raft

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"go.uber.org/zap"

	"flotilla/disk"
)

var errLoading = errors.New("the copy is loading")

// openNewestSnapshot takes no lock, since the library calls it while an install waits for the library.
func (g *Group) openNewestSnapshot() (*snapshotFile, error) {
	for {
		label := g.snapshot.Load()
		file, err := openSnapshot(g.options.FS, g.options.Dir, label.Index)
		if !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
		if label == g.snapshot.Load() {
			return nil, disk.Damage(numberedPath(g.options.Dir, snapshotPrefix, uint64(label.Index)), "it is missing")
		}
	}
}

// snapshotLoop keeps the log, and so the time of a restart, in proportion to the state.
func (g *Group) snapshotLoop() {
	for pause := tick; sleep(g.ctx, pause); {
		pause = tick
		retention, last := g.options.Retention(), g.snapshot.Load()
		grownBytes := g.log.weightAfter(last.Index) - g.log.weightAfter(g.Applied())
		dueBytes := max(retention.MinBytes, last.StateBytes/100*int64(retention.GrowthPercent), 1)
		if retention.MaxBytes > 0 { // but never so soon that most of what is written is snapshots
			dueBytes = min(dueBytes, max(retention.MaxBytes, last.StateBytes/2))
		}
		if g.Loading() || grownBytes < dueBytes {
			continue
		}
		err := g.Snapshot()
		if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, errLoading) {
			g.options.Logger.Warn("a snapshot failed, and will be tried again", zap.Error(err))
		}
		if g.snapshot.Load() == last {
			pause = 2 * time.Second
		}
	}
}

// Snapshot saves the machine's state and compacts the log.
func (g *Group) Snapshot() error {
	g.saving.Add(1)
	defer g.saving.Add(-1)
	draft, err := newDraft(g.options.FS, g.options.Dir)
	if err != nil {
		return err
	}
	defer draft.discard()
	index, err := g.saveMachine(draft)
	if err != nil {
		return err
	}

	previous := g.snapshot.Load()
	label := *previous
	label.Index, label.Term = index, g.log.termOf(index)
	if at, configuration := g.log.configurationAt(index); at > label.ConfigurationIndex {
		label.ConfigurationIndex, label.Configuration = at, configuration
	}
	if label, err = draft.finish(label); err != nil {
		return err
	}

	g.filesMu.Lock()
	defer g.filesMu.Unlock()
	if g.ctx.Err() != nil || g.snapshot.Load() != previous || index <= previous.Index {
		return g.ctx.Err()
	}
	if err := g.adoptSnapshot(draft, label); err != nil {
		return err
	}
	g.options.Logger.Debug("took a snapshot", zap.Uint64("index", uint64(index)), zap.Int64("bytes", label.StateBytes))
	return g.log.compact(g.keepFrom(previous.Index, index))
}

func (g *Group) saveMachine(draft *snapshotDraft) (Index, error) {
	g.savingMu.Lock()
	defer g.savingMu.Unlock()
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	g.applier.mu.Lock()
	g.applier.cancelSaving = cancel
	g.applier.mu.Unlock()
	if g.Loading() {
		return 0, errLoading
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return g.machine.Snapshot(ctx, draft)
}

// keepFrom returns the first entry to keep behind a new snapshot: its own, which
// the next one sent is checked against, and the backlog. A follower that is
// catching up holds the log back by one snapshot at most, or it might never finish.
func (g *Group) keepFrom(previous, index Index) Index {
	retention := g.options.Retention()
	keep := min(index, g.log.reachBack(index, retention.BacklogBytes), cmp.Or(retention.FirstNeeded, index))
	// An instance that an install has just started reads the log again from the previous snapshot.
	keep = min(keep, Index(g.instance.Load().library().AppliedIndex()))
	g.lease.mu.Lock()
	defer g.lease.mu.Unlock()
	for _, f := range g.lease.followers {
		if f.receiving > 0 || now()-f.acceptedAt < time.Second {
			keep = min(keep, max(f.match, f.receiving, previous))
		}
	}
	return keep
}

// adoptSnapshot makes a finished draft the snapshot. The caller holds filesMu.
func (g *Group) adoptSnapshot(draft *snapshotDraft, label snapshotLabel) error {
	fsys, dir := g.options.FS, g.options.Dir
	if err := draft.publish(numberedPath(dir, snapshotPrefix, uint64(label.Index))); err != nil {
		return err
	}
	previous := g.snapshot.Swap(&label)
	_ = fsys.Remove(numberedPath(dir, snapshotPrefix, uint64(previous.Index))) // a leftover goes at the next start
	return nil
}

// install replaces the log and the machine's state by a leader's snapshot,
// unless this copy has that entry: it may have acknowledged later ones.
func (g *Group) install(draft *snapshotDraft, label snapshotLabel) error {
	g.filesMu.Lock()
	defer g.filesMu.Unlock()
	if err := g.ctx.Err(); err != nil {
		return err
	}
	g.instance.Load().shutdown()
	var err error
	if g.holds(label.Index, label.Term) {
		err = g.log.flush(label.Index)
	} else {
		err = g.persevere(g.ctx, func() error { return g.adoptSnapshot(draft, label) })
		if err == nil {
			g.applier.reload()
			err = g.persevere(g.ctx, func() error { return g.log.reset(label.Index + 1) })
			g.options.Logger.Info("received a snapshot from the leader", zap.Int64("bytes", label.StateBytes))
		}
	}
	if g.ctx.Err() != nil {
		return g.ctx.Err()
	}
	if err := g.startInstance(); err != nil {
		g.fail(err)
		return err
	}
	return err
}
