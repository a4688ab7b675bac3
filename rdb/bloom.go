package rdb

import (
	"bytes"
	"fmt"
	"math"

	"flotilla/store"
)

// A Bloom filter is saved as a value of the RedisBloom module. That is the
// module's id, and then a series of tagged fields:
//
//	items | layers | options | expansion | layer ... | end
//	layer: capacity | error rate | hashes | bits per item | bits | log2 of bits, or 0 | the bits | items
const kindModule kind = 7

// The tags of a module value's fields.
const (
	moduleEnd    = 0
	moduleUint   = 2
	moduleDouble = 4
	moduleString = 5
)

// moduleAlphabet spells a module type's name: nine characters of six bits, above
// the ten bits of its version.
const moduleAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

// bloomModuleID is "MBbloom--", version 4.
const bloomModuleID = 0x3016e5a289bef804

// RedisBloom's options.
const (
	bloomUnrounded  = 1
	bloomHash64     = 4
	bloomNonScaling = 8
)

func init() {
	savers[store.TypeBloom] = saveBloom
	loaders[kindModule] = loadBloom
}

func saveBloom(e *encoder, entry *store.Entry) {
	filter := entry.Object().(*store.Bloom)
	options := int64(bloomUnrounded | bloomHash64)
	if filter.Expansion() == 0 {
		options |= bloomNonScaling
	}
	e.begin(kindModule)
	e.length(bloomModuleID)
	e.moduleInts(filter.Total().Items, int64(filter.Layers()), options, filter.Expansion())
	for index := range filter.Layers() {
		layer := filter.Layer(index)
		e.moduleInts(layer.Capacity)
		e.moduleDouble(layer.ErrorRate)
		e.moduleInts(int64(layer.Hashes))
		e.moduleDouble(layer.BitsPerItem())
		e.moduleInts(8*layer.Bytes, 0)
		e.length(moduleString)
		e.length(uint64(layer.Bytes))
		for bits := range filter.Bits(index) {
			e.raw(bits)
		}
		e.moduleInts(layer.Items)
	}
	e.length(moduleEnd)
}

func moduleName(id uint64) string {
	var name [9]byte
	for i := range name {
		name[i] = moduleAlphabet[id>>(58-6*i)%64]
	}
	return fmt.Sprintf("%s, version %d,", name[:], id%1024)
}

func loadBloom(d *decoder, entry *store.Entry) {
	if id := d.length(); id != bloomModuleID {
		d.fail("values of the module type %s are not supported", moduleName(id))
	}
	items, layers, options, expansion := d.moduleInt(), d.moduleInt(), d.moduleInt(), d.moduleInt()
	if options&bloomNonScaling != 0 {
		expansion = 0
	}
	if layers == 0 || options&bloomHash64 == 0 || expansion > store.MaxBloomExpansion {
		d.fail("unsupported Bloom filter")
	}
	filter := store.NewLayerlessBloom(expansion)
	for ; layers > 0 && d.err == nil; layers-- {
		d.bloomLayer(filter)
	}
	if d.moduleTag(moduleEnd); items != filter.Total().Items {
		d.fail("a Bloom filter's counts disagree")
	}
	entry.SetObject(filter)
}

func (d *decoder) bloomLayer(into *store.Bloom) {
	layer := store.BloomLayer{Capacity: d.moduleInt(), ErrorRate: d.moduleDouble(), Hashes: int(d.moduleInt())}
	d.moduleDouble()
	size, log2 := d.moduleInt(), d.moduleInt()
	d.moduleTag(moduleString)
	bits := bytes.Clone(d.string())
	layer.Bytes, layer.Items = size/8, d.moduleInt()
	if size%8 != 0 || log2 != 0 && size != 1<<log2 {
		d.fail("%w", store.ErrBloomLayer)
	} else if err := into.RestoreLayer(layer, bits); err != nil {
		d.fail("%w", err)
	}
}

func (e *encoder) moduleInts(numbers ...int64) {
	for _, n := range numbers {
		e.length(moduleUint)
		e.length(uint64(n))
	}
}

func (e *encoder) moduleDouble(f float64) {
	e.length(moduleDouble)
	e.uint64(math.Float64bits(f))
}

func (d *decoder) moduleTag(want uint64) {
	if tag := d.length(); tag != want {
		d.fail("a module value has a field of type %d, not %d", tag, want)
	}
}

// moduleInt never returns a negative number.
func (d *decoder) moduleInt() int64 {
	d.moduleTag(moduleUint)
	return int64(min(d.length(), math.MaxInt64))
}

func (d *decoder) moduleDouble() float64 {
	d.moduleTag(moduleDouble)
	return math.Float64frombits(d.uint64())
}
