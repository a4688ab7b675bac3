package rdb

import "flotilla/store"

const kindString kind = 0

func init() {
	savers[store.TypeString] = saveString
	loaders[kindString] = func(d *decoder, entry *store.Entry) { entry.SetString(d.string(), store.NoExpiry) }
}

func saveString(e *encoder, entry *store.Entry) {
	e.begin(kindString)
	if packed := entry.Packed(); packed != nil {
		e.string(packed)
		return
	}
	long := store.String{Entry: *entry}
	e.length(uint64(long.Len()))
	for chunk := range long.Chunks(0, long.Len()) {
		e.raw(chunk)
	}
}
