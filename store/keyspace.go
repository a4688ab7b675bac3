package store

import "flotilla/slots"

// Keyspace is the databases of one shard.
type Keyspace struct {
	dbs       []DB
	drafts    DB
	flushed   []*database // whose slabs Maintain has yet to free
	memory    memory
	usedBytes int64
	snapshot  *Snapshot
	snapshots uint64 // how many have begun

	// lent lists the latest results of MutableObject, whose sizes and deadlines may have changed.
	lent     [lentObjects]loan
	nextLoan uint

	hidden    slots.Ranges
	hiddenSet slots.Set

	nameBuffer []byte
}

// New returns a keyspace of empty databases.
func New(databases int) *Keyspace {
	k := &Keyspace{dbs: make([]DB, databases)}
	for i := range k.dbs {
		k.dbs[i].database = k.newDatabase()
	}
	k.drafts.database = k.newDatabase()
	return k
}

func (k *Keyspace) newDatabase() *database {
	return &database{keyspace: k, allocator: allocator{memory: &k.memory, usage: usage{total: &k.usedBytes}}}
}

// DB returns the database with that index. The result stays that index's through Flush and Swap.
func (k *Keyspace) DB(index int) *DB { return &k.dbs[index] }

// Databases returns the number of databases.
func (k *Keyspace) Databases() int { return len(k.dbs) }

// Swap exchanges the contents of two databases.
func (k *Keyspace) Swap(a, b int) { k.dbs[a], k.dbs[b] = k.dbs[b], k.dbs[a] }

// UsedBytes returns the size of all items, tables, timers and objects. It
// leaves out free cells, and the slot directory of at most 260 KB a database.
func (k *Keyspace) UsedBytes() int64 {
	k.settleObjects()
	return k.usedBytes
}

// Draft returns a missing entry outside all databases, in which to build a
// value that Entry.MoveFrom then puts in place. It discards the previous draft.
func (k *Keyspace) Draft() Entry {
	e := k.drafts.Find(MakeKey(nil))
	e.Delete()
	return e
}

// Close ends any snapshot, empties the keyspace and returns all its memory to the system.
func (k *Keyspace) Close() {
	if k.snapshot != nil {
		k.snapshot.Close()
	}
	for i := range k.dbs {
		k.dbs[i].Flush()
	}
	k.drafts.Flush()
	k.flushed = nil
	k.memory.close()
}

// DB is one numbered database.
type DB struct{ *database }

// database is the contents of a DB, which Flush and Swap replace whole.
type database struct {
	keyspace *Keyspace
	allocator
	groups        []group
	keys          int
	expiring      int
	expirySum     timeSum
	fieldExpiring int
	sizes         sizeIndex
	timers        timerHeap
	objects       registry[heldObject]
	objectBytes   int64
	names         registry[Key] // those too long for an item
	dropped       [][]segment   // tables whose items Maintain has yet to free, oldest first

	uses     int // the keys whose Use is not zero
	newsHand int // the slab that TakeNews visited last

	// version changes whenever an item is made, moved or freed.
	version uint64
	// walk is set while a snapshot needs the database.
	walk *databaseWalk
}

// Len returns the number of keys.
func (d *DB) Len() int { return d.keys - d.hiddenLen() }

// StoredLen is Len with the hidden keys.
func (d *DB) StoredLen() int { return d.keys }

// Expiring returns the number of keys that have an expiry time. Those of a
// dropped slot count until Maintain has freed them.
func (d *DB) Expiring() int { return d.expiring }

// FieldExpiring is like Expiring, for keys with a field that has an expiry time.
func (d *DB) FieldExpiring() int {
	d.keyspace.settleObjects()
	return d.fieldExpiring
}

// SlotLen returns the number of keys in a slot.
func (d *DB) SlotLen(slot slots.Slot) int {
	if t := d.tableOf(slot); t != nil {
		return t.keys()
	}
	return 0
}

// Find returns the entry of key, which may be missing. It keeps key.Name without copying.
func (d *DB) Find(key Key) (e Entry) {
	d.FindInto(&e, &key)
	return e
}

// FindInto is Find without the cost of copying its result.
func (d *DB) FindInto(e *Entry, key *Key) {
	// Copying the key whole would stall if its fields have just been stored.
	e.key.Name, e.key.Hash, e.key.Slot = key.Name, key.Hash, key.Slot
	e.db, e.version = d.database, d.version
	e.at, e.item = d.lookup(key)
}

// Flush removes all keys in O(1). Entries found before it must not be used again.
func (d *DB) Flush() {
	old, k := d.database, d.keyspace
	if len(old.slabs) == 0 {
		return
	}
	k.endLoans()
	discardedBytes.Add(old.objectBytes)
	old.usage.add(-old.usage.own)
	old.usage.total = new(int64)
	d.database = k.newDatabase()
	if old.walk != nil || old.freeSlabs() {
		k.flushed = append(k.flushed, old)
	}
}

// DropSlot removes the keys of a slot in O(1). Their bytes count until Maintain has freed them.
func (d *DB) DropSlot(slot slots.Slot) {
	if keys := d.SlotLen(slot); keys > 0 {
		d.keyspace.endLoans()
		t := d.tableOf(slot)
		dropped := *t
		d.dropped = append(d.dropped, dropped.segments())
		d.countKeys(slot, t, -keys)
		*t = table{}
		d.version++
	}
}

func (d *database) item(at address) *item { return (*item)(d.memory.at(at)) }

func (d *database) nameOf(it *item) []byte {
	if it.has(flagLongName) {
		return d.names.at(readHandle(it.name())).Name
	}
	return it.name()
}

func (d *database) keyOf(it *item) Key {
	if it.has(flagLongName) {
		return *d.names.at(readHandle(it.name()))
	}
	return MakeKey(it.name())
}

// entryAt returns an entry whose name aliases the item.
func (d *database) entryAt(at address) Entry {
	it := d.item(at)
	return Entry{db: d, key: d.keyOf(it), at: at, item: it, version: d.version}
}

// changeableEntryAt returns an entry whose name outlives the item.
func (d *database) changeableEntryAt(at address) Entry {
	e, k := d.entryAt(at), d.keyspace
	if !e.item.has(flagLongName) {
		k.nameBuffer = append(k.nameBuffer[:0], e.key.Name...)
		e.key.Name = k.nameBuffer
	}
	return e
}

// allocateItem makes an item with as much of value as fits. No running snapshot will include it.
func (d *database) allocateItem(h header, name, value []byte, spareBytes int) (address, *item) {
	at := d.allocate(itemCells, h.itemBytes()+spareBytes)
	if d.walk != nil {
		d.walk.claim(at)
	}
	it := d.item(at)
	it.setHeader(h)
	if h.has(flagTimed) {
		clear(it.timer())
	}
	copy(it.field(h.nameOffset(), h.nameBytes()), name)
	copy(it.field(h.valueOffset(), h.valueBytes()), value)
	d.version++
	return at, it
}

// moveItem gives an item a new cell and header, and as much of value as fits.
// An item that loses flagTimed must be out of the expiry index.
func (d *database) moveItem(key *Key, from address, h header, value []byte, spareBytes int) (address, *item) {
	old := d.item(from)
	to, it := d.allocateItem(h, old.name(), value, spareBytes)
	if h.has(flagTimed) && old.has(flagTimed) {
		copy(it.timer(), old.timer())
	}
	if place := old.place(); place != unscheduled {
		d.timers.at(place).item = to
	}
	if d.uses > 0 {
		d.setUse(to, d.takeUse(from))
	}
	d.relink(key, from, to)
	d.free(from)
	return to, it
}

// freeItem frees an item that is in no table, with all that it holds.
func (d *database) freeItem(at address) {
	it := d.item(at)
	if it.expiresAtUnixMs() != NoExpiry {
		d.expiring--
		d.expirySum.replace(it.expiresAtUnixMs(), NoExpiry)
	}
	d.unschedule(it)
	d.releaseObject(it)
	if it.has(flagLongName) {
		d.usage.add(-int64(len(d.names.remove(readHandle(it.name())).Name)))
	}
	if d.uses > 0 {
		d.takeUse(at)
	}
	d.free(at)
	d.version++
}
