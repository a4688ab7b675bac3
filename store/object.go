package store

import "sync/atomic"

// Type is the kind of value that a key holds.
type Type uint8

// The types of value. TypeNone is that of a missing key.
const (
	TypeNone Type = iota
	TypeString
	TypeList
	TypeSet
	TypeSortedSet
	TypeHash
	TypeStream
	TypeBloom
)

// String returns the name that the TYPE command gives.
func (t Type) String() string {
	return [...]string{"none", "string", "list", "set", "zset", "hash", "stream", "MBbloom--"}[t]
}

// Object is a value too large to pack into its entry. It lives on Go's heap,
// in pointer-free blocks of a few KB, and grows a little at a time.
type Object interface {
	Type() Type
	// UsedBytes is exact and O(1).
	UsedBytes() int64
	// Clone shares the blocks, copy-on-write, so it costs O(blocks) at most.
	// Afterwards one side may be read by another goroutine, with no lock,
	// while the other side is changed.
	Clone() Object
}

// FieldExpirer is an Object whose parts expire one by one. The expiry index
// tracks it by its earliest deadline; a packed value cannot have any.
type FieldExpirer interface {
	Object
	// NextFieldExpiry returns the earliest deadline in O(1), or NoExpiry.
	NextFieldExpiry() (atUnixMs int64)
}

// NoExpiry is the expiry time of what never expires. Real ones are positive.
const NoExpiry int64 = 0

var discardedBytes atomic.Int64

// DiscardedBytes returns the size of all the objects that the process has let go
// of so far. Go's collector does not notice that until something is allocated.
func DiscardedBytes() int64 { return discardedBytes.Load() }

// heldObject is an Object in its database's registry.
type heldObject struct {
	Object
	countedBytes int64
	item         address
	classes      [rankings]sizeClass // in database.sizes
	fieldsExpire bool                // counted in database.fieldExpiring
}

func (d *database) countFieldExpiry(held *heldObject, fieldsExpire bool) {
	if fieldsExpire && !held.fieldsExpire {
		d.fieldExpiring++
	} else if !fieldsExpire && held.fieldsExpire {
		d.fieldExpiring--
	}
	held.fieldsExpire = fieldsExpire
}

// lentObjects is how many results of MutableObject may be in use at a time.
const lentObjects = 4

type loan struct {
	db     *database
	object handle
}

// objectOf returns nil for a packed value.
func (d *database) objectOf(it *item) Object {
	if !it.has(flagObject) {
		return nil
	}
	return d.objects.at(readHandle(it.value())).Object
}

// releaseObject forgets the item's Object, if any, and leaves it marked as packed.
func (d *database) releaseObject(it *item) {
	if h := it.header(); h.has(flagObject) {
		held := d.objects.remove(readHandle(it.value()))
		d.usage.add(-held.countedBytes)
		d.objectBytes -= held.countedBytes
		discardedBytes.Add(held.countedBytes)
		d.countFieldExpiry(&held, false)
		d.sizes.file(readHandle(it.value()), &held, [rankings]int64{})
		it.setHeader(h &^ flagObject)
	}
}

// lend notes that an object is about to change, and settles the oldest loan.
func (k *Keyspace) lend(l loan) {
	if k.lent[k.nextLoan%lentObjects] != l {
		k.nextLoan++
		oldest := &k.lent[k.nextLoan%lentObjects]
		oldest.settle()
		*oldest = l
	}
}

func (k *Keyspace) settleObjects() {
	for _, l := range k.lent {
		l.settle()
	}
}

// endLoans settles the objects for the last time. It comes before removing keys wholesale.
func (k *Keyspace) endLoans() {
	k.settleObjects()
	k.lent = [lentObjects]loan{}
}

// settle brings the byte count and the expiry index up to date with the
// object. It is harmless if the handle has since been freed or reused.
func (l loan) settle() {
	if l.db == nil {
		return
	}
	held := l.db.objects.at(l.object)
	if held.Object == nil {
		return
	}
	bytes := held.UsedBytes()
	l.db.usage.add(bytes - held.countedBytes)
	l.db.objectBytes += bytes - held.countedBytes
	held.countedBytes = bytes
	l.db.sizes.file(l.object, held, held.measures())
	if object, ok := held.Object.(FieldExpirer); ok {
		l.db.countFieldExpiry(held, object.NextFieldExpiry() != NoExpiry)
		l.db.schedule(held.item, l.db.item(held.item))
	}
}
