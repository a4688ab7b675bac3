package store

import (
	"hash/maphash"
	"slices"
	"unsafe"
)

// PrefetchWindow is how many lookups overlap, and so how far ahead it pays to look.
const PrefetchWindow = 32

// Prefetch overlaps the cache misses that looking up keys would otherwise take
// one after another. It works best with a few dozen keys.
func (d *DB) Prefetch(keys []Key) {
	// Each pass starts the loads that the next one needs.
	var segments [PrefetchWindow]segment
	var tables [len(segments)]buckets
	var items [len(segments)]*item
	for len(keys) > 0 {
		batch := keys[:min(len(keys), len(segments))]
		keys = keys[len(batch):]
		for i := range batch {
			if segments[i] = 0; d.tableOf(batch[i].Slot) != nil {
				segments[i] = *d.tableOf(batch[i].Slot).segmentFor(batch[i].Hash)
			}
		}
		for i := range batch {
			bs := d.bucketsOf(segments[i])
			if tables[i] = bs; bs != nil {
				prefetch(unsafe.Pointer(&bs[bs.home(tagOf(batch[i].Hash))]))
			}
		}
		found := items[:0]
		for i := range batch {
			for b, place := range tables[i].matches(tagOf(batch[i].Hash)) {
				found = append(found, d.item(tables[i][b].address(place)))
				prefetch(unsafe.Pointer(found[len(found)-1]))
				break
			}
		}
		for _, it := range found {
			const stepBytes, mostBytes = 2 * cacheLineBytes, 1 << 10
			for offset, end := stepBytes, min(it.header().itemBytes(), mostBytes); offset < end; offset += stepBytes {
				prefetch(unsafe.Add(unsafe.Pointer(it), offset))
			}
		}
	}
}

// Member names a field or a member of the hash, set or sorted set under a key.
type Member struct {
	Key  *Key
	Name []byte
}

// HasLargeObjects reports whether PrefetchMembers may be of use.
func (d *DB) HasLargeObjects() bool {
	const cachedBytes = 1 << 20
	return d.objectBytes > cachedBytes
}

// PrefetchMembers is Prefetch for the lookups inside large collections, and comes after that of their keys.
func (d *DB) PrefetchMembers(members []Member) {
	type probe struct {
		page *dictPage
		tag  dictSlot
	}
	var window [PrefetchWindow]probe
	for batch := range slices.Chunk(members, PrefetchWindow) {
		probes := window[:0]
		for _, m := range batch {
			if table := d.dictOf(m.Key); table != nil {
				hash := maphash.Bytes(table.seed, m.Name)
				page := table.pages[table.pageIndex(hash>>32)]
				probes = append(probes, probe{page, dictTag(hash)})
				prefetch(unsafe.Pointer(page))
			}
		}
		for _, p := range probes {
			prefetch(unsafe.Pointer(&p.page.slots[p.page.home(p.tag)]))
		}
		for _, p := range probes {
			at := p.page.home(p.tag)
			for p.page.slots[at] != 0 && p.page.slots[at].tag() != p.tag {
				at = p.page.after(at)
			}
			if slot := p.page.slots[at]; slot != 0 && !slot.isLong() {
				prefetch(unsafe.Pointer(&p.page.records[slot.index()]))
			}
		}
	}
}

// dictOf returns nil unless a key holds a collection with a dict.
func (d *database) dictOf(key *Key) *dict {
	if _, it := d.lookup(key); it != nil {
		switch object := d.objectOf(it).(type) {
		case *hashTable:
			return object.values
		case setTable:
			return object.members
		case *scoreTree:
			return object.scores
		}
	}
	return nil
}
