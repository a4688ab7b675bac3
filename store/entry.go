package store

import (
	"bytes"

	"flotilla/listpack"
)

// KeepExpiry, as the time given to SetString, leaves the key's expiry time as it is.
const KeepExpiry int64 = -1

// Entry is a handle on one key, which may be missing. It follows the key
// through changes made by other entries, and may be copied, but does not
// outlast the lock or a flush. The zero Entry is missing and cannot be written.
type Entry struct {
	db  *database
	key Key

	// What a lookup found when the database had that version.
	at      address
	item    *item
	version uint64
}

// find is kept out of line so that current is not.
//
//go:noinline
func (e *Entry) find() {
	e.at, e.item = e.db.lookup(&e.key)
	e.version = e.db.version
}

// current returns the key's item, or nil.
func (e *Entry) current() *item {
	if e.db != nil && e.version != e.db.version {
		e.find()
	}
	return e.item
}

// edit is like current, for an item that is about to change.
func (e *Entry) edit() *item {
	it := e.current()
	if it != nil && e.db.walk != nil {
		e.db.walk.preserve(e.at)
	}
	return it
}

// Key returns the entry's key.
func (e *Entry) Key() Key { return e.key }

// Exists reports whether the key has a value, even one whose time has passed.
func (e *Entry) Exists() bool { return e.current() != nil }

// Type returns the type of the value, or TypeNone.
func (e *Entry) Type() Type {
	if it := e.current(); it != nil {
		return it.header().valueType()
	}
	return TypeNone
}

// ExpiresAt returns the key's expiry time, or NoExpiry.
func (e *Entry) ExpiresAt() (unixMs int64) {
	if it := e.current(); it != nil {
		return it.expiresAtUnixMs()
	}
	return NoExpiry
}

// UsedBytes returns the memory that the key and its value take.
func (e *Entry) UsedBytes() (size int64) {
	it := e.current()
	if it == nil {
		return 0
	}
	if object := e.Object(); object != nil {
		size += object.UsedBytes()
	}
	if it.has(flagLongName) {
		size += int64(len(e.key.Name))
	}
	return size + int64(e.db.cellBytes(e.at))
}

// Packed returns the value for reading, or nil if it is missing or an Object.
func (e *Entry) Packed() []byte {
	if it := e.current(); it != nil && !it.has(flagObject) {
		return it.value()
	}
	return nil
}

// Object returns the value for reading, or nil if it is missing or packed.
func (e *Entry) Object() Object {
	if it := e.current(); it != nil {
		return e.db.objectOf(it)
	}
	return nil
}

// MutableObject is like Object, but the result may be changed: until the lock
// is released, or three other objects have been obtained or set.
func (e *Entry) MutableObject() Object {
	object := e.Object()
	if object != nil {
		e.db.keyspace.lend(loan{e.db, readHandle(e.edit().value())})
	}
	return object
}

// SetExpiry sets or, with NoExpiry, removes the expiry time of a key that exists.
func (e *Entry) SetExpiry(unixMs int64) {
	if e.ExpiresAt() == unixMs {
		return
	}
	if it := e.edit(); !it.has(flagTimed) {
		e.write(it.header()&typeMask|flagTimed, len(it.value()), it.value(), leeway{})
	}
	e.db.setExpiry(e.at, e.item, unixMs)
}

// SetPacked replaces the value, of any type, or creates the key. It keeps the
// expiry time. The value has at most MaxPackedBytes.
func (e *Entry) SetPacked(t Type, value []byte) { e.setPacked(t, value, KeepExpiry) }

func (e *Entry) setPacked(t Type, value []byte, expiresAtUnixMs int64) {
	kind := headerOf(t)
	if it := e.edit(); it != nil && it.has(flagTimed) {
		if expiresAtUnixMs == KeepExpiry {
			expiresAtUnixMs = it.expiresAtUnixMs()
		}
		e.db.releaseObject(it)
		if expiresAtUnixMs == NoExpiry {
			e.db.setExpiry(e.at, it, NoExpiry)
			e.db.unschedule(it)
		}
	}
	if expiresAtUnixMs <= NoExpiry {
		e.write(kind, len(value), value, leeway{})
		return
	}
	e.write(kind|flagTimed, len(value), value, leeway{})
	e.db.setExpiry(e.at, e.item, expiresAtUnixMs)
}

// ResizePacked gives a packed value a new size, of at most MaxPackedBytes, and
// returns it for writing. Bytes past the old size are arbitrary.
func (e *Entry) ResizePacked(size int) []byte {
	it := e.edit()
	if value := it.value(); size != len(value) {
		e.write(it.header()&(typeMask|flagTimed), size, value, leewayFor(size, size-len(value)))
	}
	return e.item.value()
}

// Splice does listpack.Pack.Splice on a packed value; values must not alias it.
// If the result would exceed MaxPackedBytes, it changes nothing and reports false.
func (e *Entry) Splice(from, to int, values ...listpack.Value) bool {
	oldSize := len(e.Packed())
	newSize := oldSize - (to - from) + listpack.Size(values...)
	if newSize > MaxPackedBytes {
		return false
	}
	listpack.Pack(e.ResizePacked(max(oldSize, newSize))[:oldSize]).Splice(from, to, values...)
	if newSize < oldSize {
		e.ResizePacked(newSize)
	}
	return true
}

// SetObject replaces the value, of any type, or creates the key. It keeps the
// expiry time. The object may then be changed as if MutableObject had returned it.
func (e *Entry) SetObject(object Object) {
	if it := e.edit(); it != nil {
		e.db.releaseObject(it)
	}
	e.write(headerOf(object.Type())|flagObject|flagTimed, handleBytes, nil, leeway{})
	h := e.db.objects.add(heldObject{Object: object, item: e.at})
	h.put(e.item.value())
	e.db.schedule(e.at, e.item)
	e.db.keyspace.lend(loan{e.db, h})
}

// Delete removes the key, in O(1), and reports whether it existed.
func (e *Entry) Delete() bool {
	if e.edit() == nil {
		return false
	}
	e.db.unlink(&e.key, e.at)
	e.db.freeItem(e.at)
	e.item, e.version = nil, e.db.version
	return true
}

// CopyFrom gives the key the value and expiry time of source, which exists, in any database.
func (e *Entry) CopyFrom(source *Entry) {
	object := source.Object()
	if object != nil {
		object = object.Clone()
	}
	e.adopt(source, object)
}

// MoveFrom is like CopyFrom, and deletes source. A missing source, such as an
// untouched draft, deletes the key. Moving a key onto itself does nothing.
func (e *Entry) MoveFrom(source *Entry) {
	switch {
	case !source.Exists():
		e.Delete()
	case e.db != source.db || !bytes.Equal(e.key.Name, source.key.Name):
		e.adopt(source, source.MutableObject())
		source.Delete()
	}
}

func (e *Entry) adopt(source *Entry, object Object) {
	if object == nil {
		e.setPacked(source.Type(), source.Packed(), source.ExpiresAt())
		return
	}
	e.SetObject(object)
	e.SetExpiry(source.ExpiresAt())
}

// leeway is the room that an item's cell may have to spare: in the one that it has, and in a new one.
type leeway struct{ keptBytes, givenBytes int }

// leewayFor saves a value that changes in small steps from moving at each. Cells are too close in size to do so by themselves.
func leewayFor(size, growth int) leeway {
	const roomPart, leastStepsSaved = 8, 2
	room := size / roomPart
	if growth < 0 || growth*leastStepsSaved > room {
		return leeway{keptBytes: 2 * room}
	}
	return leeway{keptBytes: 2 * room, givenBytes: room}
}

// write gives the key an item of that type and flags, whose value has size
// bytes and starts with prefix. The caller has just called edit.
func (e *Entry) write(kind header, size int, prefix []byte, spare leeway) {
	if size > MaxPackedBytes {
		panic("store: packed value is too large")
	}
	h := kind | header(size)<<valueShift
	if e.item == nil {
		e.create(h, prefix)
		return
	}
	old := e.item.header()
	h = (h | old&nameMask).shortened()
	switch {
	case h == old:
	case h.nameOffset() == old.nameOffset() && e.db.suits(e.at, h.itemBytes(), spare.keptBytes):
		e.item.setHeader(h)
	default:
		e.at, e.item = e.db.moveItem(&e.key, e.at, h, prefix, spare.givenBytes)
		e.version = e.db.version
		return
	}
	copy(e.item.field(h.valueOffset(), size), prefix)
}

func (e *Entry) create(h header, value []byte) {
	d, name := e.db, e.key.Name
	var long [handleBytes]byte
	if len(name) > maxInlineNameBytes {
		d.names.add(Key{bytes.Clone(name), e.key.Hash, e.key.Slot}).put(long[:])
		d.usage.add(int64(len(name)))
		h, name = h|flagLongName, long[:]
	}
	e.at, e.item = d.allocateItem((h | header(len(name))<<nameShift).shortened(), name, value, 0)
	d.link(&e.key, e.at)
	e.version = d.version
}
