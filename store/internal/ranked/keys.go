package ranked

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// keyBlock is the sorted keys of one node. Names are appended to text, each
// after its length, and never overwritten: clones share text, and space comes
// back by copying the live names to a new array.
type keyBlock struct {
	slots     []keySlot
	text      []byte
	deadBytes int // of text, taken by removed names
}

// churnBytes is the room that a small block gets once its keys come and go.
const churnBytes = 256

type keySlot struct {
	number uint64
	nameAt int
}

// ordering is a mask over the Number of each stored key in a search.
type ordering uint64

const (
	byKey  = ^ordering(0)
	byName = ordering(0)
)

func (k *keyBlock) len() int { return len(k.slots) }

func (k *keyBlock) usedBytes() int64 { return capBytes(k.slots) + capBytes(k.text) }

func (k *keyBlock) at(i int) Key {
	start, end := k.nameSpan(k.slots[i])
	return Key{k.slots[i].number, k.text[start:end:end]}
}

func (k *keyBlock) nameSpan(slot keySlot) (start, end int) {
	length, width := binary.Uvarint(k.text[slot.nameAt:])
	start = slot.nameAt + width
	return start, start + int(length)
}

// search returns the first index, from low on, whose key is not below key.
func (k *keyBlock) search(low int, key Key, by ordering) (index int, found bool) {
	high := len(k.slots)
	if by == byKey && low < high {
		if k.slots[high-1].number < key.Number { // many trees grow at their end
			return high, false
		}
		// One number in each cache line narrows the range. These loads do not depend on one another, so their misses overlap.
		const slotsPerLine = 4
		below, notAbove := 0, 0
		for i := low; i < high; i += slotsPerLine {
			_, isBelow := bits.Sub64(k.slots[i].number, key.Number, 0)
			_, isAbove := bits.Sub64(key.Number, k.slots[i].number, 0)
			below, notAbove = below+int(isBelow), notAbove+1-int(isAbove)
		}
		low, high = low+max((below-1)*slotsPerLine+1, 0), min(high, low+notAbove*slotsPerLine)
	}
	for middle := high - 1; low < high; middle = int(uint(low+high) / 2) {
		number := k.slots[middle].number & uint64(by)
		below := number < key.Number
		if number == key.Number {
			start, end := k.nameSpan(k.slots[middle])
			order := bytes.Compare(k.text[start:end], key.Name)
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
	var buffer [binary.MaxVarintLen64]byte
	length := binary.AppendUvarint(buffer[:0], uint64(len(key.Name)))
	if need := len(length) + len(key.Name); cap(k.text)-len(k.text) < need {
		k.repack(need)
	}
	k.slots = slices.Insert(k.slots, i, keySlot{key.Number, len(k.text)})
	k.text = append(append(k.text, length...), key.Name...)
}

func (k *keyBlock) remove(from, to int) {
	k.deadBytes += k.textBytes(k.slots[from:to])
	k.slots = slices.Delete(k.slots, from, to)
	if k.deadBytes > max(len(k.text)-len(k.text)/4, 2*churnBytes) {
		k.repack(0)
	}
}

// textBytes returns how much of text the given slots take.
func (k *keyBlock) textBytes(slots []keySlot) (total int) {
	for _, slot := range slots {
		_, end := k.nameSpan(slot)
		total += end - slot.nameAt
	}
	return total
}

// repack copies the live names, in order, to an array with room to grow.
func (k *keyBlock) repack(extraBytes int) {
	liveBytes := len(k.text) - k.deadBytes
	roomBytes := max(liveBytes/2, min(2*k.deadBytes, churnBytes))
	text := slices.Grow([]byte(nil), liveBytes+roomBytes+extraBytes)
	for i, slot := range k.slots {
		_, end := k.nameSpan(slot)
		k.slots[i].nameAt = len(text)
		text = append(text, k.text[slot.nameAt:end]...)
	}
	k.text, k.deadBytes = text, 0
}

// cut moves the keys from index at onwards to a new block.
func (k *keyBlock) cut(at int) keyBlock {
	movedBytes := k.textBytes(k.slots[at:])
	right := keyBlock{text: k.text, deadBytes: len(k.text) - movedBytes}
	k.slots, right.slots = cut(k.slots, at)
	k.deadBytes += movedBytes
	right.repack(0)
	return right
}

func (k *keyBlock) clone() keyBlock {
	return keyBlock{slices.Clone(k.slots), slices.Clip(k.text), k.deadBytes}
}
