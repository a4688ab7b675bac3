package store

import (
	"errors"
	"iter"
	"slices"
)

// ErrSnapshotClosed is returned by a snapshot that was closed, or whose keyspace was.
var ErrSnapshotClosed = errors.New("store: the snapshot is closed")

// Snapshot yields every key as it was at BeginSnapshot, once each and in no
// order, while the keyspace goes on changing. It walks the slabs, and a write
// that reaches an item first hands over the old state. So its extra memory is
// what has been overwritten since the last call of Next.
//
// Its methods need the keyspace's lock, except Sizes.
type Snapshot struct {
	keyspace *Keyspace // nil once closed
	number   uint64
	sizes    []Size
	walks    []*databaseWalk // those not finished
	queue    []*Batch        // the last is being filled
	lent     *Batch          // what Next last returned
	spare    *Batch
}

// Size is the number of keys in a database, of those that expire, and of those with fields that do.
type Size struct{ Keys, Expiring, FieldExpiring int }

// databaseWalk is a snapshot's progress through one database.
type databaseWalk struct {
	snapshot *Snapshot
	db       *database
	index    int // which the database had when the snapshot began
	// slabsLeft bounds the slabs with items to hand over: the walk goes down db.slabs.
	slabsLeft int
	// dropsLeft counts the segments of dropped slots, to be freed before the walk starts.
	dropsLeft int
}

// slabWalk is a snapshot's progress through one slab.
type slabWalk struct {
	snapshot uint64 // the rest is void unless this is the running one's number
	claimed  bitset // cells that were handed over, or filled after the snapshot began
}

// BeginSnapshot starts a snapshot. The previous one must have been closed.
func (k *Keyspace) BeginSnapshot() *Snapshot {
	if k.snapshot != nil {
		panic("store: a snapshot is already running")
	}
	k.snapshots++
	s := &Snapshot{keyspace: k, number: k.snapshots, sizes: make([]Size, len(k.dbs))}
	for i, d := range k.dbs {
		if d.keys > 0 {
			d.walk = &databaseWalk{snapshot: s, db: d.database, index: i, slabsLeft: len(d.slabs)}
			for _, segments := range d.dropped {
				d.walk.dropsLeft += len(segments)
			}
			s.walks = append(s.walks, d.walk)
			s.sizes[i] = Size{d.keys, min(d.expiring, d.keys), d.FieldExpiring()}
		}
	}
	k.snapshot = s
	return s
}

// Sizes returns the size that each database had.
func (s *Snapshot) Sizes() []Size { return s.sizes }

// Close ends the snapshot, finished or not. Closing it again does nothing.
func (s *Snapshot) Close() {
	if s.keyspace == nil {
		return
	}
	for _, w := range s.walks {
		w.db.walk = nil
	}
	s.keyspace.snapshot = nil
	s.keyspace, s.walks, s.queue, s.lent, s.spare = nil, nil, nil, nil, nil
}

// Next takes one short step and returns the keys that it yielded, possibly
// none, or nil at the end. It invalidates the previous batch.
func (s *Snapshot) Next() (*Batch, error) {
	if s.keyspace == nil {
		return nil, ErrSnapshotClosed
	}
	if s.lent != nil {
		s.spare, s.lent = s.lent, nil
	}
	if len(s.queue) <= 1 && len(s.walks) > 0 {
		if w := s.walks[0]; !w.advance(s.filling()) {
			w.db.walk, s.walks = nil, s.walks[1:]
		}
	}
	if len(s.queue) > 0 {
		s.lent = s.queue[0]
		s.queue = slices.Delete(s.queue, 0, 1)
	}
	return s.lent, nil
}

// filling returns the batch to add to.
func (s *Snapshot) filling() *Batch {
	if len(s.queue) == 0 || s.queue[len(s.queue)-1].IsFull() {
		b := new(Batch)
		if s.spare != nil {
			b, s.spare = s.spare, nil
			*b = Batch{items: b.items[:0], runs: b.runs[:0]}
		}
		s.queue = append(s.queue, b)
	}
	return s.queue[len(s.queue)-1]
}

// advance adds to a batch until it is full or enough slabs have been looked at.
func (w *databaseWalk) advance(b *Batch) (more bool) {
	if w.dropsLeft > 0 {
		w.dropsLeft--
		return w.db.freeDropped()
	}
	const slabsPerStep = 16
	w.slabsLeft = min(w.slabsLeft, len(w.db.slabs))
	for range min(w.slabsLeft, slabsPerStep) {
		if s := w.db.slabs[w.slabsLeft-1]; s.holds(itemCells) && !w.drain(s, b) {
			break
		}
		w.slabsLeft--
	}
	return w.slabsLeft > 0
}

// drain hands over the unclaimed items of a slab, and reports whether all fitted the batch.
func (w *databaseWalk) drain(s *slab, b *Batch) bool {
	claimed := w.claimedIn(s)
	for i, offset := uint32(0), 0; offset < s.frontier; i, offset = i+1, offset+s.pool.cellBytes {
		if b.IsFull() {
			return false
		}
		if it := w.db.item(s.start + address(offset)); claimed.add(i) && it.header().valueType() != TypeNone {
			b.add(w, it)
		}
	}
	return true
}

func (w *databaseWalk) claimedIn(s *slab) bitset {
	if s.walk.snapshot != w.snapshot.number {
		s.walk = slabWalk{w.snapshot.number, append(s.walk.claimed[:0], make(bitset, (s.pool.cellsPerSlab+63)/64)...)}
	}
	return s.walk.claimed
}

// claim takes a cell out of the walk, and reports whether it was still in it.
func (w *databaseWalk) claim(cell address) bool {
	s := w.db.memory.slabOf(cell)
	return w.claimedIn(s).add(s.cellIndex(cell))
}

// preserve hands over an item that is about to change, unless that is needless.
func (w *databaseWalk) preserve(at address) {
	if w.claim(at) {
		w.snapshot.filling().add(w, w.db.item(at))
	}
}

// Batch is some keys of a snapshot. It shares nothing that changes, so it is
// read without the lock.
type Batch struct {
	items []byte   // copies, end to end
	runs  []run    // which database they are from
	held  database // only the objects and long names that the items refer to
	cost  int64    // of filling it, in bytes copied
}

type run struct{ db, items int }

const batchBytes = 128 << 10

// IsFull reports whether b holds as much as should be copied in one hold of the lock.
func (b *Batch) IsFull() bool { return b.cost >= batchBytes }

func (b *Batch) add(w *databaseWalk, it *item) {
	if len(b.runs) == 0 || b.runs[len(b.runs)-1].db != w.index {
		b.runs = append(b.runs, run{db: w.index})
	}
	b.runs[len(b.runs)-1].items++
	h, start := it.header(), len(b.items)
	b.items = append(b.items, it.field(0, h.itemBytes())...)
	b.cost += int64(h.itemBytes())
	if h.has(flagLongName) {
		b.held.names.add(w.db.keyOf(it)).put(b.items[start+h.nameOffset():])
	}
	if h.has(flagObject) {
		object := w.db.objectOf(it)
		b.held.objects.add(heldObject{Object: object.Clone()}).put(b.items[start+h.valueOffset():])
		// A clone costs an allocation or two, and a few words for each block.
		b.cost += 512 + object.UsedBytes()/64
	}
}

// All yields each key with the index of its database. The entry is read-only,
// and valid for one turn of the loop; of its Key, only Name is set, and it has no UsedBytes or Use.
func (b *Batch) All() iter.Seq2[int, *Entry] {
	return func(yield func(int, *Entry) bool) {
		// The padding keeps every pointer into the last item within the buffer.
		e, rest := Entry{db: &b.held}, append(b.items, 0, 0)
		for _, run := range b.runs {
			for range run.items {
				e.item = (*item)(rest)
				e.key.Name = b.held.nameOf(e.item)
				if !yield(run.db, &e) {
					return
				}
				rest = rest[e.item.header().itemBytes():]
			}
		}
	}
}
