package rdb

import (
	"flotilla/listpack"
	"flotilla/store"
)

const (
	kindList          kind = 1
	kindListZiplist   kind = 10
	kindListZiplists  kind = 14
	kindListListpacks kind = 18
)

// Each node of kindListListpacks is one element, or a listpack of them.
const (
	nodePlain  = 1
	nodePacked = 2
)

func init() {
	savers[store.TypeList] = saveList
	loaders[kindList] = loadList
	loaders[kindListZiplist] = loadListZiplist
	loaders[kindListZiplists] = loadListZiplists
	loaders[kindListListpacks] = loadListListpacks
}

func saveList(e *encoder, entry *store.Entry) {
	list := store.List{Entry: *entry}
	if e.version < Redis70 {
		e.begin(kindList)
		e.length(uint64(list.Len()))
		var buf listpack.IntBuffer
		for element := range list.Forward(0) {
			e.string(element.Text(&buf))
		}
		return
	}
	e.begin(kindListListpacks)
	count, packs := list.Packs()
	e.length(uint64(count))
	for pack := range packs {
		if len(pack) > store.MaxPackedBytes {
			only, _ := pack.At(listpack.First)
			e.length(nodePlain)
			e.string(only.Str)
		} else {
			e.length(nodePacked)
			e.string(pack)
		}
	}
}

func loadList(d *decoder, entry *store.Entry) {
	list := store.List{Entry: *entry}
	for range d.elements() {
		list.Insert(list.Len(), d.string())
	}
}

func loadListZiplist(d *decoder, entry *store.Entry) {
	list := store.List{Entry: *entry}
	list.AppendPack(d.ziplist())
}

func loadListZiplists(d *decoder, entry *store.Entry) {
	for range d.elements() {
		loadListZiplist(d, entry)
	}
}

func loadListListpacks(d *decoder, entry *store.Entry) {
	list := store.List{Entry: *entry}
	for range d.elements() {
		switch node := d.length(); node {
		case nodePlain:
			list.Insert(list.Len(), d.string())
		case nodePacked:
			list.AppendPack(d.listpack())
		default:
			d.fail("unknown list node type %d", node)
		}
	}
}
