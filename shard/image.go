package shard

import (
	"context"
	"fmt"
	"io"
	"maps"
	"strconv"

	"flotilla/raft"
	"flotilla/rdb"
	"flotilla/slots"
	"flotilla/store"
)

// A snapshot is an RDB file. These fields of it hold its place in the stream; the last two are Redis's.
const (
	auxEpoch     = "flotilla-epoch"
	auxOwnership = "flotilla-ownership"
	auxMarks     = "flotilla-marks"
	auxOffset    = "repl-offset"
	auxDB        = "repl-stream-db"
)

func (m machine) Restore(index raft.Index, state io.Reader) error {
	s := m.Shard
	s.mu.Lock()
	s.unload()
	s.mu.Unlock()

	keys := store.New(s.options.Databases)
	var epoch, offset, db int64
	owned := ownership{Owned: s.options.Slots}
	if index > 0 {
		aux, err := rdb.Load(state, keys)
		for name, into := range map[string]*int64{auxEpoch: &epoch, auxOffset: &offset, auxDB: &db} {
			if err == nil {
				*into, err = strconv.ParseInt(aux[name], 10, 64)
			}
		}
		if err == nil {
			owned, err = decodeOwnership([]byte(aux[auxOwnership]))
		}
		if err == nil {
			err = s.backlog.restore(index, aux[auxMarks])
		}
		if err != nil {
			keys.Close()
			return err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys, s.run.context.Keyspace, s.replay.Keyspace, s.replay.DB = keys, keys, keys, int(db)
	s.committed, s.wholeIndex, s.held, s.heldBytes = position{raft.Index(epoch), offset}, index, nil, 0
	s.ownership = owned
	s.setOwnership(owned)
	s.upstream.Store(new(owned.Lineage.Upstream))
	s.publish()
	return nil
}

// Image is the shard as it was between two batches. All that it holds is committed.
//
// A shard has one at a time. An open Image holds back the others, and so the
// compaction of the log, and keeps the old state of what is overwritten.
type Image struct {
	// Offset is where in the stream the effects that it lacks begin, and DB the database selected there.
	Offset int64
	DB     int
	// Changes is what the Summary had counted.
	Changes Changes
	// IsForValkey may be set, to have expiring hash fields written as Valkey 9 reads them.
	IsForValkey bool

	shard     *Shard
	ctx       context.Context
	keys      *store.Snapshot
	epoch     raft.Index
	ownership ownership
	index     raft.Index
	after     *Ticket // the image counts once this has committed, and at its index
}

// OpenImage waits for the previous Image to be closed, and returns one of the
// present, on a leader or a follower. The caller must close it. ctx bounds its use too.
func (s *Shard) OpenImage(ctx context.Context) (*Image, error) {
	if !s.group.HasRecovered() {
		return nil, ErrNotServing
	}
	i, err := s.openImage(ctx)
	if err == nil && i.ownership.Lineage.Upstream.IsLoading {
		i.Close()
		return nil, ErrLoading
	}
	return i, err
}

func (s *Shard) openImage(ctx context.Context) (*Image, error) {
	select {
	case s.imageTurn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	i := &Image{shard: s, ctx: ctx}
	if err := i.await(); err != nil {
		i.Close()
		return nil, err
	}
	if i.after != nil {
		i.index = i.after.index
	}
	return i, nil
}

// await begins the image at the next boundary between batches, and returns when all that it holds is committed.
func (i *Image) await() error {
	s := i.shard
	s.mu.Lock()
	if s.keys == nil {
		s.mu.Unlock()
		return ErrNotServing
	}
	if !s.hasOpenChanges() {
		i.begin()
		s.mu.Unlock()
		return i.after.waitOrCancel(i.ctx)
	}
	open := s.own.open
	open.onCut = i.begin
	s.mu.Unlock()

	err := open.waitOrCancel(i.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	open.onCut = nil
	return err
}

// begin must be called with no effects in the open batch.
func (i *Image) begin() {
	s := i.shard
	at := s.committed
	i.keys, i.DB, i.index, i.ownership = s.keys.BeginSnapshot(), s.replay.DB, s.wholeIndex, s.ownership
	if s.own != nil {
		at, i.DB, i.after = s.own.next, max(s.run.effects.DB, 0), s.own.flying
	}
	i.epoch, i.Offset, i.Changes = at.epoch, at.offset, s.changes()
}

// Close lets the next Image begin. It must be called once.
func (i *Image) Close() {
	i.shard.mu.Lock()
	defer i.shard.mu.Unlock()
	if i.keys != nil {
		i.keys.Close()
	}
	<-i.shard.imageTurn
}

// Version returns the version of the format that the keys need.
func (i *Image) Version() rdb.Version {
	version := rdb.SnapshotVersion(i.keys)
	if version > rdb.Redis72 && i.IsForValkey {
		return rdb.Valkey9
	}
	return version
}

// SlotsInDoubt reports whether the image has frozen slots, or a move has taken a step since it began.
func (i *Image) SlotsInDoubt() bool {
	i.shard.mu.Lock()
	defer i.shard.mu.Unlock()
	then, now := &i.ownership, &i.shard.ownership
	return then.Phase == Frozen || now.Move.ID != then.Move.ID || now.Phase != then.Phase
}

// fields returns the auxiliary fields that say where the image stands.
func (i *Image) fields() map[string]string {
	return map[string]string{
		auxEpoch: strconv.FormatUint(uint64(i.epoch), 10), auxOffset: strconv.FormatInt(i.Offset, 10), auxDB: strconv.Itoa(i.DB),
		auxOwnership: string(i.ownership.encode()),
	}
}

// FirstFields returns the auxiliary fields that make an RDB file the snapshot with which a shard begins.
func FirstFields(owned slots.Ranges) map[string]string {
	return (&Image{ownership: ownership{Owned: owned}}).fields()
}

// Save writes an RDB file that Redis loads, with aux beside the image's own
// fields, and the code of some function libraries. It can be called once.
func (i *Image) Save(out io.Writer, aux map[string]string, libraries [][]byte) error {
	fields := i.fields()
	maps.Copy(fields, aux)
	w := rdb.NewWriter(cancellable{i.ctx, out}, i.Version())
	w.WriteHead(fields, libraries)
	if err := i.WriteKeys(w); err != nil {
		return err
	}
	return w.Close()
}

// WriteKeys adds the keys to a file, but for those of slots that are still arriving. It can be called once.
func (i *Image) WriteKeys(w *rdb.Writer) error {
	var keep func(*store.Entry) bool
	if i.ownership.Phase == Arriving {
		owned := i.ownership.Owned.Set()
		keep = func(entry *store.Entry) bool { return owned.Has(slots.Of(entry.Key().Name)) }
	}
	defer context.AfterFunc(i.ctx, func() {
		i.shard.mu.Lock()
		defer i.shard.mu.Unlock()
		i.keys.Close()
	})()
	return w.WriteSnapshot(i.keys, &i.shard.mu, keep)
}

func (m machine) Snapshot(ctx context.Context, state io.Writer) (raft.Index, error) {
	i, err := m.openImage(ctx)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", context.Canceled, err)
	}
	defer i.Close()
	fields := i.fields()
	fields[auxMarks] = m.backlog.markSnapshot(i.mark(), m.options.Raft.Retention().BacklogBytes)
	return i.index, rdb.Save(cancellable{ctx, state}, i.keys, &m.mu, fields)
}

type cancellable struct {
	ctx context.Context
	out io.Writer
}

func (w cancellable) Write(b []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.out.Write(b)
}
