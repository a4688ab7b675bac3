package rdb

import (
	"flotilla/listpack"
	"flotilla/store"
)

const (
	kindSet         kind = 2
	kindSetIntset   kind = 11
	kindSetListpack kind = 20
)

func init() {
	savers[store.TypeSet] = saveSet
	loaders[kindSet] = loadSet
	loaders[kindSetIntset] = loadSetIntset
	loaders[kindSetListpack] = loadSetListpack
}

func saveSet(e *encoder, entry *store.Entry) {
	switch set := (store.Set{Entry: *entry}); {
	case set.Intset() != nil:
		e.begin(kindSetIntset)
		e.string(set.Intset())
	case set.Packed() != nil && e.version >= Redis72:
		e.begin(kindSetListpack)
		e.string(set.Packed())
	default:
		e.begin(kindSet)
		e.length(uint64(set.Len()))
		var buf listpack.IntBuffer
		for member := range set.All() {
			e.string(member.Text(&buf))
		}
	}
}

func loadSet(d *decoder, entry *store.Entry) {
	set := store.Set{Entry: *entry}
	for range d.elements() {
		d.addSetMember(&set, listpack.String(d.string()))
	}
}

func loadSetIntset(d *decoder, entry *store.Entry) {
	set := store.Set{Entry: *entry}
	if ints, ok := store.ParseIntset(d.string()); !ok {
		d.fail("malformed integer set")
	} else if !set.AdoptIntset(ints) {
		for index := range ints.Len() {
			set.Add(listpack.Int(ints.At(index)))
		}
	}
}

func loadSetListpack(d *decoder, entry *store.Entry) {
	set := store.Set{Entry: *entry}
	if pack := d.listpack(); !set.AdoptPack(pack) {
		for member := range pack.All() {
			d.addSetMember(&set, member)
		}
	}
}

func (d *decoder) addSetMember(set *store.Set, member listpack.Value) {
	if !set.Add(member) {
		d.fail("a member appears twice")
	}
}
