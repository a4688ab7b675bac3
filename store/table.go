package store

import (
	"bytes"
	"math/bits"

	"flotilla/slots"
)

// A table gains or loses a segment when its segments' average leaves these
// bounds. No segment then has much more than twice the upper one, which bounds
// the work of any one step.
const (
	minSegmentKeys = 128
	maxSegmentKeys = 512
)

// table finds the keys of one slot. It is a single segment until the slot is
// crowded, and from then on grows and shrinks by linear hashing.
type table struct {
	single [1]segment
	split  *splitTable
}

type splitTable struct {
	segments []segment
	keys     int
}

func (t *table) segments() []segment {
	if t.split != nil {
		return t.split.segments
	}
	return t.single[:]
}

func (t *table) keys() int {
	if t.split != nil {
		return t.split.keys
	}
	return t.single[0].keys()
}

func (t *table) segmentFor(hash uint64) *segment {
	if t.split == nil {
		return &t.single[0]
	}
	return &t.split.segments[segmentIndex(hash, len(t.split.segments))]
}

// segmentIndex returns which of count segments holds a hash.
func segmentIndex(hash uint64, count int) int {
	mask := 1<<bits.Len(uint(count-1)) - 1
	if index := int(hash) & mask; index < count {
		return index
	}
	return int(hash) & (mask >> 1)
}

const slotsPerGroup = 64

// group holds the tables of adjacent slots, once one of them has had a key.
type group struct {
	tables *[slotsPerGroup]table
	keys   int
}

// tableOf returns nil for some slots that have no keys.
func (d *database) tableOf(slot slots.Slot) *table {
	if index := int(slot / slotsPerGroup); index < len(d.groups) && d.groups[index].tables != nil {
		return &d.groups[index].tables[slot%slotsPerGroup]
	}
	return nil
}

// bucketsFor returns the buckets in which key would be.
func (d *database) bucketsFor(key *Key) buckets {
	t := d.tableOf(key.Slot)
	if t == nil {
		return nil
	}
	return d.bucketsOf(*t.segmentFor(key.Hash))
}

// lookup returns a nil item if the key is missing.
func (d *database) lookup(key *Key) (address, *item) {
	bs := d.bucketsFor(key)
	for b, i := range bs.matches(tagOf(key.Hash)) {
		at := bs[b].address(i)
		if it := d.item(at); bytes.Equal(d.nameOf(it), key.Name) {
			return at, it
		}
	}
	return 0, nil
}

// link adds a missing key to its table.
func (d *database) link(key *Key, at address) {
	if d.groups == nil {
		d.groups = make([]group, slots.Count/slotsPerGroup)
	}
	g := &d.groups[key.Slot/slotsPerGroup]
	if g.tables == nil {
		g.tables = new([slotsPerGroup]table)
	}
	t := &g.tables[key.Slot%slotsPerGroup]
	d.addToSegment(t.segmentFor(key.Hash), tagOf(key.Hash), at)
	d.countKeys(key.Slot, t, 1)
	if t.keys() > maxSegmentKeys*len(t.segments()) {
		d.splitSegment(t)
	}
}

// unlink takes a key out of its table.
func (d *database) unlink(key *Key, at address) {
	t := d.tableOf(key.Slot)
	d.removeFromSegment(t.segmentFor(key.Hash), tagOf(key.Hash), at)
	d.countKeys(key.Slot, t, -1)
	if t.split != nil && t.keys() < minSegmentKeys*len(t.segments()) {
		d.mergeSegment(t)
	}
}

// relink points a key's table at its new item.
func (d *database) relink(key *Key, from, to address) {
	bs, t := d.bucketsFor(key), tagOf(key.Hash)
	b, i := bs.locate(t, from)
	bs[b].set(i, t, to)
}

func (d *database) countKeys(slot slots.Slot, t *table, change int) {
	d.keys += change
	d.groups[slot/slotsPerGroup].keys += change
	if t.split != nil {
		t.split.keys += change
	}
}

// splitSegment adds a segment, which takes about half the keys of one other.
func (d *database) splitSegment(t *table) {
	if t.split == nil {
		*t = table{split: &splitTable{segments: []segment{t.single[0]}, keys: t.keys()}}
	}
	last := len(t.split.segments)
	source := &t.split.segments[segmentIndex(uint64(last), last)]
	old := *source
	d.prefetchItems(old)
	*source = 0
	t.split.segments = append(t.split.segments, 0)
	for tag, at := range d.bucketsOf(old).all() {
		d.addToSegment(t.segmentFor(d.keyOf(d.item(at)).Hash), tag, at)
	}
	d.freeSegment(old)
}

// mergeSegment undoes the last split.
func (d *database) mergeSegment(t *table) {
	last := pop(&t.split.segments)
	target := t.segmentFor(uint64(len(t.split.segments)))
	*target = d.rebuild(0, *target, last)
	if len(t.split.segments) == 1 {
		*t = table{single: [1]segment{*target}}
	}
}
