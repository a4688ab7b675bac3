package ranked

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

const (
	// A name of this length or more has an allocation of its own. With fanout, that keeps live text far below 64 KB.
	longName = math.MaxUint8
	// churnBytes is the room that a small block gets once its keys come and go.
	churnBytes = 256
	// An array that is full grows by this part. Most of a large tree's memory is these arrays.
	growthPart = 8
)

// keyBlock is the sorted keys of one node. Names are appended to text, each after a byte with its length, or as
// longName and an index into long. They are never overwritten: clones share them, and space comes back by copying
// the live names to a new array.
type keyBlock struct {
	slots     []keySlot
	text      []byte
	long      *longNames // nil without any
	deadBytes int        // of text, taken by removed names
}

// longNames never changes. A removed name leaves nil in a new one.
type longNames struct {
	names     [][]byte
	usedBytes int64
}

// keySlot has no padding.
type keySlot struct {
	encoded [8]byte
	nameAt  uint16
}

func (s *keySlot) number() uint64 { return binary.LittleEndian.Uint64(s.encoded[:]) }

// ordering is a mask over the Number of each stored key in a search.
type ordering uint64

const (
	byKey  = ^ordering(0)
	byName = ordering(0)
)

func (k *keyBlock) len() int { return len(k.slots) }

func (k *keyBlock) usedBytes() int64 {
	total := capBytes(k.slots) + capBytes(k.text)
	if k.long != nil {
		total += k.long.usedBytes
	}
	return total
}

func (k *keyBlock) at(i int) Key { return Key{k.slots[i].number(), k.name(i)} }

func (k *keyBlock) name(i int) []byte {
	record := k.record(k.slots[i])
	if record[0] == longName {
		return k.long.names[record[1]]
	}
	return record[1:]
}

// record returns a slot's part of text.
func (k *keyBlock) record(slot keySlot) []byte {
	start, length := int(slot.nameAt), int(k.text[slot.nameAt])
	if length == longName {
		length = 1
	}
	return k.text[start : start+1+length : start+1+length]
}

// search returns the first index, from low on, whose key is not below key.
func (k *keyBlock) search(low int, key Key, by ordering) (index int, found bool) {
	high := len(k.slots)
	if by == byKey && low < high {
		if k.slots[high-1].number() < key.Number { // many trees grow at their end
			return high, false
		}
		// One number in each cache line narrows the range. These loads do not depend on one another, so their misses overlap.
		const slotsPerLine = 6
		below, notAbove := 0, 0
		for i := low; i < high; i += slotsPerLine {
			_, isBelow := bits.Sub64(k.slots[i].number(), key.Number, 0)
			_, isAbove := bits.Sub64(key.Number, k.slots[i].number(), 0)
			below, notAbove = below+int(isBelow), notAbove+1-int(isAbove)
		}
		low, high = low+max((below-1)*slotsPerLine+1, 0), min(high, low+notAbove*slotsPerLine)
	}
	for middle := high - 1; low < high; middle = int(uint(low+high) / 2) {
		number := k.slots[middle].number() & uint64(by)
		below := number < key.Number
		if number == key.Number {
			order := bytes.Compare(k.name(middle), key.Name)
			if order == 0 {
				return middle, true
			}
			below = order < 0
		}
		if below {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, false
}

func (k *keyBlock) insert(i int, key Key) {
	length, inline := min(len(key.Name), longName), key.Name
	if length == longName {
		inline = []byte{k.addLong(slices.Clip(bytes.Clone(key.Name)))}
	}
	if need := 1 + len(inline); min(cap(k.text), math.MaxUint16)-len(k.text) < need {
		k.repack(need)
	}
	slot := keySlot{nameAt: uint16(len(k.text))}
	binary.LittleEndian.PutUint64(slot.encoded[:], key.Number)
	k.slots = insert(k.slots, i, slot)
	k.text = append(append(k.text, byte(length)), inline...)
}

func (k *keyBlock) addLong(name []byte) (index byte) {
	k.editLong(func(names [][]byte) [][]byte {
		free := slices.IndexFunc(names, func(other []byte) bool { return other == nil })
		if free < 0 {
			free, names = len(names), append(names, nil)
		}
		names[free], index = name, byte(free)
		return names
	})
	return index
}

// dropLong lets go of the long names of some slots.
func (k *keyBlock) dropLong(slots []keySlot) {
	if k.long == nil {
		return
	}
	k.editLong(func(names [][]byte) [][]byte {
		for _, slot := range slots {
			if record := k.record(slot); record[0] == longName {
				names[record[1]] = nil
			}
		}
		return names
	})
}

func (k *keyBlock) editLong(edit func(copied [][]byte) [][]byte) {
	var names [][]byte
	if k.long != nil {
		names = slices.Clone(k.long.names)
	}
	names, k.long = edit(names), nil
	var nameBytes int64
	for _, name := range names {
		nameBytes += int64(len(name))
	}
	if nameBytes > 0 {
		k.long = &longNames{names, nameBytes + capBytes(names)}
	}
}

func (k *keyBlock) remove(from, to int) {
	k.forget(k.slots[from:to])
	k.slots = slices.Delete(k.slots, from, to)
	if k.deadBytes > max(len(k.text)-len(k.text)/4, 2*churnBytes) {
		k.repack(0)
	}
}

// forget writes off the names of slots that are leaving.
func (k *keyBlock) forget(slots []keySlot) {
	for _, slot := range slots {
		k.deadBytes += len(k.record(slot))
	}
	k.dropLong(slots)
}

// repack copies the live names, in order, to an array with room to grow.
func (k *keyBlock) repack(extraBytes int) {
	liveBytes := len(k.text) - k.deadBytes
	roomBytes := liveBytes / growthPart
	if extraBytes > 0 {
		roomBytes = max(roomBytes, min(2*k.deadBytes, churnBytes))
	}
	text := slices.Grow([]byte(nil), liveBytes+max(roomBytes, extraBytes))
	for i, slot := range k.slots {
		k.slots[i].nameAt = uint16(len(text))
		text = append(text, k.record(slot)...)
	}
	k.text, k.deadBytes = text, 0
}

// cut moves the keys from index at onwards to a new block.
func (k *keyBlock) cut(at int) (right keyBlock) {
	right = *k
	k.slots, right.slots = cut(k.slots, at)
	k.forget(right.slots)
	right.forget(k.slots)
	k.repack(0)
	right.repack(0)
	return right
}

func (k *keyBlock) clone() keyBlock {
	return keyBlock{slices.Clone(k.slots), slices.Clip(k.text), k.long, k.deadBytes}
}

// roomy returns a copy of s with room for a few more elements.
func roomy[T any](s []T) []T {
	return append(slices.Grow([]T(nil), min(len(s)+len(s)/growthPart+1, fanout)), s...)
}

// insert is slices.Insert for an array that should not double.
func insert[T any](s []T, i int, element T) []T {
	if len(s) == cap(s) {
		s = roomy(s)
	}
	return slices.Insert(s, i, element)
}

// cut divides s into two new arrays.
func cut[T any](s []T, at int) (left, right []T) { return roomy(s[:at]), roomy(s[at:]) }
