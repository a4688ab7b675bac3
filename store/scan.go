package store

import (
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"math/rand/v2"
	"unsafe"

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

// A cursor takes 53 bits, for clients that keep it in a double:
//
//	slot (14) | depth (5) | stamp (26 - depth) | segment (depth) | the tag's high bits (8)
//
// The order within a slot comes from the process's seed, for which the stamp stands.
const (
	cursorSegmentShift = 8
	cursorDepthShift   = 34
	cursorSlotShift    = 39
	// A scan rests only at tags that are multiples of this.
	tagsPerStep = 1 << (16 - cursorSegmentShift)
)

// stampOf tells seeds apart, and gives none away.
func stampOf(seed maphash.Seed) uint64 { return maphash.String(seed, "cursor") }

var cursorStamp = stampOf(hashSeed)

// positionOf takes another process's cursor for the start of its slot.
func positionOf(cursor uint64) position {
	p := position{slot: int(CursorSlot(cursor)), depth: int(cursor % (1 << cursorSlotShift) >> cursorDepthShift)}
	p.segment, p.tag = int(cursor%(1<<cursorDepthShift)>>cursorSegmentShift%(1<<p.depth)), int(cursor%(1<<cursorSegmentShift))*tagsPerStep
	if p.cursor() != cursor {
		return position{slot: p.slot}
	}
	return p
}

func (p position) cursor() uint64 {
	stamped := (cursorStamp<<p.depth | uint64(p.segment)) << cursorSegmentShift % (1 << cursorDepthShift)
	return SlotCursor(slots.Slot(p.slot)) | uint64(p.depth)<<cursorDepthShift | stamped | uint64(p.tag/tagsPerStep)
}

// CursorSlot returns the slot that a scan has reached, or slots.Count if it is past the last.
func CursorSlot(cursor uint64) slots.Slot {
	return slots.Slot(min(cursor>>cursorSlotShift, slots.Count))
}

// SlotCursor returns the cursor at the start of a slot.
func SlotCursor(slot slots.Slot) uint64 { return uint64(slot) << cursorSlotShift }

// Scan visits about count keys from cursor on, and returns the cursor to go on
// from. A scan starts and ends at 0. It meets every key that is there
// throughout, and meets one twice only if its table is split or merged
// meanwhile, or another process takes the scan over. The visitor must not change the database.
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

// scanBucket visits the keys from p to the end of the step in which their bucket ends.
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
		end = (end + tagsPerStep - 1) / tagsPerStep * tagsPerStep
		homes := bs.home(tag(end-1)) - home + 1
		for at, n, full := home, 0, false; n < homes || full && n < len(bs); at, n = bs.after(at), n+1 {
			for i := range int(bs[at].count) {
				prefetch(unsafe.Pointer(d.item(bs[at].address(i))))
			}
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
