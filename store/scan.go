package store

import (
	"iter"
	"math"
	"math/bits"
	"math/rand/v2"

	"flotilla/slots"
)

// position is a place in the order of a scan: by slot, then by segment in the
// order of their reversed bits, then by tag. No resizing, split or merge moves
// a key from after a position to before it.
type position struct {
	slot    int
	segment int // the low bits of the hashes in the segment
	depth   int // how many bits those are
	tag     int
}

// CursorBits is the size of a cursor.
const CursorBits = 53

// A cursor packs a position into CursorBits, for clients that keep it in a
// double. A one above the segment's bits marks their number.
const (
	cursorSegmentShift = 16
	cursorSlotShift    = 39
)

func positionOf(cursor uint64) position {
	marked := uint(cursor % (1 << cursorSlotShift) >> cursorSegmentShift)
	depth := max(bits.Len(marked)-1, 0)
	return position{int(cursor >> cursorSlotShift), int(marked &^ (1 << depth)), depth, int(tag(cursor))}
}

// CursorSlot returns the slot that a scan has reached.
func CursorSlot(cursor uint64) slots.Slot { return slots.Slot(cursor >> cursorSlotShift) }

// SlotCursor returns the cursor at the start of a slot.
func SlotCursor(slot slots.Slot) uint64 { return uint64(slot) << cursorSlotShift }

func (p position) cursor() uint64 {
	return uint64(p.slot<<cursorSlotShift | (1<<p.depth|p.segment)<<cursorSegmentShift | p.tag)
}

// Scan visits about count keys from cursor on, and returns the cursor to go on
// from. A scan starts and ends at 0. It meets every key that is there
// throughout, and meets one twice only if its table is split or merged
// meanwhile. The visitor must not change the database.
func (d *DB) Scan(cursor uint64, count int, visit func(Entry)) (next uint64) {
	p := d.skipEmptySlots(positionOf(cursor))
	for count > 0 && p.slot < slots.Count {
		p = d.skipEmptySlots(d.scanBucket(p, func(at address) {
			visit(d.entryAt(at))
			count--
		}))
	}
	if p.slot >= slots.Count {
		return 0
	}
	return p.cursor()
}

func (d *database) skipEmptySlots(p position) position {
	for p.slot < slots.Count {
		switch {
		case d.keys == 0:
			p = position{slot: slots.Count}
		case d.groups[p.slot/slotsPerGroup].keys == 0:
			p = position{slot: (p.slot/slotsPerGroup + 1) * slotsPerGroup}
		case d.tableOf(slots.Slot(p.slot)).keys() == 0, d.keyspace.hiddenSet.Has(slots.Slot(p.slot)):
			p = position{slot: p.slot + 1}
		default:
			return p
		}
	}
	return p
}

// scanBucket visits the keys from p to the last whose home is the same bucket.
func (d *database) scanBucket(p position, visit func(address)) (next position) {
	segments := d.tableOf(slots.Slot(p.slot)).segments()
	index := segmentIndex(uint64(p.segment), len(segments))
	depth := bits.Len(uint(len(segments) - 1))
	if index|1<<depth>>1 >= len(segments) {
		depth-- // not yet split in this round
	}
	if depth < p.depth {
		p.tag = 0 // merged with a segment that may not have been visited
	}
	p.segment, p.depth = index, depth

	if bs := d.bucketsOf(segments[index]); bs != nil {
		home := bs.home(tag(p.tag))
		end := ((home+1)<<16 + len(bs) - 1) / len(bs)
		for at, full := home, true; full; at = bs.after(at) {
			for i := range int(bs[at].count) {
				if t := int(bs[at].tag(i)); p.tag <= t && t < end {
					visit(bs[at].address(i))
				}
			}
			full = bs[at].count == bucketLen
		}
		if p.tag = end; end <= math.MaxUint16 {
			return p
		}
	}
	following := bits.Reverse(bits.Reverse(uint(index)|math.MaxUint<<depth) + 1)
	if following == 0 {
		return position{slot: p.slot + 1}
	}
	return position{slot: p.slot, segment: int(following), depth: depth}
}

// All yields every key once. The database must not change meanwhile.
func (d *DB) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for p := d.skipEmptySlots(position{}); p.slot < slots.Count; p = d.skipEmptySlots(position{slot: p.slot + 1}) {
			for at := range d.itemsOf(slots.Slot(p.slot)) {
				if !yield(d.entryAt(at)) {
					return
				}
			}
		}
	}
}

// SlotKeys yields the names in a slot. The database must not change meanwhile.
func (d *DB) SlotKeys(slot slots.Slot) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := range d.itemsOf(slot) {
			if !yield(d.nameOf(d.item(at))) {
				return
			}
		}
	}
}

func (d *database) itemsOf(slot slots.Slot) iter.Seq[address] {
	return func(yield func(address) bool) {
		t := d.tableOf(slot)
		if t == nil {
			return
		}
		for _, s := range t.segments() {
			d.prefetchItems(s)
			for _, at := range d.bucketsOf(s).all() {
				if !yield(at) {
					return
				}
			}
		}
	}
}

func (d *database) prefetchItems(s segment) {
	for _, at := range d.bucketsOf(s).all() {
		prefetch(d.memory.at(at))
	}
}

// Random returns a random key, or a missing one if the database is empty. The
// entry's name is valid until the next call of Random or NextDue.
func (d *DB) Random() Entry {
	if d.Len() == 0 {
		return d.Find(MakeKey(nil))
	}
	// Segments are never sparse, so few tries are needed.
	for segments := d.randomTable(d.Len()).segments(); ; {
		if bs := d.bucketsOf(segments[rand.IntN(len(segments))]); bs != nil {
			if b, i := &bs[rand.IntN(len(bs))], rand.IntN(bucketLen); i < int(b.count) {
				return d.changeableEntryAt(b.address(i))
			}
		}
	}
}
