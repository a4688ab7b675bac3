package store

import (
	"math/rand/v2"

	"flotilla/slots"
)

// Hide keeps the keys of some slots out of Len, Scan, All, Random and NextDue, until it
// is called again. They can still be found by name, and snapshots include them.
func (k *Keyspace) Hide(hidden slots.Ranges) { k.hidden, k.hiddenSet = hidden, hidden.Set() }

func (d *DB) hiddenLen() (keys int) {
	for slot := range d.keyspace.hidden.All() {
		keys += d.SlotLen(slot)
	}
	return keys
}

// Hides reports whether a slot is hidden.
func (k *Keyspace) Hides(slot slots.Slot) bool { return k.hiddenSet.Has(slot) }

// randomTable picks a table that is not hidden, in proportion to its keys. Len has returned visible, which is not 0.
func (d *DB) randomTable(visible int) *table {
	// Counting past hidden slots is slow, so they are first left to chance.
	const tries = 32
	for range tries {
		if slot := d.slotOfRank(rand.IntN(d.keys), false); !d.keyspace.Hides(slot) {
			return d.tableOf(slot)
		}
	}
	return d.tableOf(d.slotOfRank(rand.IntN(visible), true))
}

// slotOfRank returns the slot of the key that has rank others before it.
func (d *DB) slotOfRank(rank int, skipHidden bool) slots.Slot {
	for g := range d.groups {
		if !skipHidden && rank >= d.groups[g].keys {
			rank -= d.groups[g].keys
			continue
		}
		for slot := slots.Slot(g * slotsPerGroup); int(slot) < (g+1)*slotsPerGroup; slot++ {
			if !skipHidden || !d.keyspace.Hides(slot) {
				if rank -= d.SlotLen(slot); rank < 0 {
					return slot
				}
			}
		}
	}
	panic("store: the counts of keys disagree")
}

// wholeSlotKeys is the most keys that CopySlot takes in one call.
const wholeSlotKeys = 4096

// CopySlot adds keys of a slot to b, and returns the cursor to go on from. It starts and
// ends at 0, and takes a small slot at once. Over several calls, it meets keys as Scan does.
func (d *DB) CopySlot(slot slots.Slot, cursor uint64, b *Batch) (next uint64) {
	from := &databaseWalk{db: d.database}
	add := func(at address) { b.add(from, d.item(at)) }
	if d.SlotLen(slot) <= wholeSlotKeys {
		for at := range d.itemsOf(slot) {
			add(at)
		}
		return 0
	}
	p := positionOf(cursor)
	for p.slot = int(slot); p.slot == int(slot); {
		if p = d.scanBucket(p, add); b.IsFull() && p.slot == int(slot) {
			return p.cursor()
		}
	}
	return 0
}

// CopyKey adds a key to b, and reports whether it exists.
func (d *DB) CopyKey(key Key, b *Batch) (exists bool) {
	entry := d.Find(key)
	if entry.Exists() {
		b.add(&databaseWalk{db: d.database}, entry.item)
	}
	return entry.Exists()
}

// SlotBytes returns the memory that the keys of a slot take.
func (d *DB) SlotBytes(slot slots.Slot) (sizeBytes int64) {
	for at := range d.itemsOf(slot) {
		e := d.entryAt(at)
		sizeBytes += e.UsedBytes()
	}
	return sizeBytes
}
