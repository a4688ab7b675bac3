package rdb

import (
	"math"
	"strconv"

	"flotilla/listpack"
	"flotilla/store"
)

const (
	kindSortedSetText     kind = 3 // scores in decimal
	kindSortedSet         kind = 5
	kindSortedSetZiplist  kind = 12
	kindSortedSetListpack kind = 17
)

func init() {
	savers[store.TypeSortedSet] = saveSortedSet
	loaders[kindSortedSetText] = sortedSetLoader((*decoder).textScore)
	loaders[kindSortedSet] = sortedSetLoader(func(d *decoder) float64 { return math.Float64frombits(d.uint64()) })
	loaders[kindSortedSetZiplist] = packedSortedSetLoader((*decoder).ziplist)
	loaders[kindSortedSetListpack] = packedSortedSetLoader((*decoder).listpack)
}

func saveSortedSet(e *encoder, entry *store.Entry) {
	if packed := entry.Packed(); packed != nil && e.version >= Redis70 {
		e.begin(kindSortedSetListpack)
		e.string(packed)
		return
	}
	e.begin(kindSortedSet)
	set := store.SortedSet{Entry: *entry}
	e.length(uint64(set.Len()))
	// Redis loads a set fastest from the highest score down.
	var buffer listpack.IntBuffer
	for member, score := range set.Range(0, set.Len(), true) {
		e.string(member.Text(&buffer))
		e.uint64(math.Float64bits(score))
	}
}

func sortedSetLoader(readScore func(*decoder) float64) loader {
	return func(d *decoder, entry *store.Entry) {
		set := store.SortedSet{Entry: *entry}
		var member []byte
		for range d.elements() {
			member = append(member[:0], d.string()...)
			if err := set.Load(member, readScore(d)); err != nil {
				d.fail("%w", err)
			}
		}
	}
}

func packedSortedSetLoader(readPack func(*decoder) listpack.Pack) loader {
	return func(d *decoder, entry *store.Entry) {
		set := store.SortedSet{Entry: *entry}
		if err := set.LoadPack(readPack(d)); err != nil {
			d.fail("%w", err)
		}
	}
}

// textScore reads a score in decimal, after a byte that is its size or names a
// special value. It returns NaN for one that is malformed.
func (d *decoder) textScore() float64 {
	const notANumber, infinity, negativeInfinity = 253, 254, 255
	switch size := d.byte(); size {
	case infinity:
		return math.Inf(1)
	case negativeInfinity:
		return math.Inf(-1)
	case notANumber:
	default:
		if score, err := strconv.ParseFloat(string(d.raw(int(size))), 64); err == nil {
			return score
		}
	}
	return math.NaN()
}
