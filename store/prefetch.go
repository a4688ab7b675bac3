package store

import (
	"hash/maphash"
	"slices"
	"unsafe"
)

// PrefetchWindow is how many lookups overlap, and so how far ahead it pays to look.
const PrefetchWindow = 32

// mostPrefetchedBytes is how much of one value is fetched ahead.
const mostPrefetchedBytes = 1 << 10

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
			const stepBytes = 2 * cacheLineBytes
			for offset, end := stepBytes, min(it.header().itemBytes(), mostPrefetchedBytes); offset < end; offset += stepBytes {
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

// HasLargeObjects reports whether PrefetchMembers and PrefetchStreams may be of use.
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

// PrefetchStreams is like PrefetchMembers, for the last node of the stream under each key.
func (d *DB) PrefetchStreams(keys []*Key, forReading bool) {
	var objects [PrefetchWindow]*heldObject
	var streams [PrefetchWindow]*Stream
	var lastNodes [PrefetchWindow]*streamNode
	for batch := range slices.Chunk(keys, PrefetchWindow) {
		held, nodes := objects[:0], lastNodes[:0]
		for _, key := range batch {
			if _, it := d.lookup(key); it != nil && it.header().valueType() == TypeStream {
				held = append(held, d.objects.at(readHandle(it.value())))
				prefetch(unsafe.Pointer(held[len(held)-1]))
			}
		}
		for i, object := range held {
			streams[i] = object.Object.(*Stream)
			prefetchWhole(streams[i])
		}
		for _, s := range streams[:len(held)] {
			if n := s.lastNode(); n != nil {
				nodes = append(nodes, n)
				prefetchWhole(n)
			}
		}
		for _, n := range nodes {
			n.prefetch(forReading)
		}
	}
}

func prefetchWhole[T Stream | streamNode](value *T) {
	for offset := uintptr(0); offset < unsafe.Sizeof(*value); offset += cacheLineBytes {
		prefetch(unsafe.Add(unsafe.Pointer(value), offset))
	}
	prefetch(unsafe.Add(unsafe.Pointer(value), unsafe.Sizeof(*value)-1))
}

// prefetch covers the node's counts, and its first entries or the place for the next.
func (n *streamNode) prefetch(forReading bool) {
	if prefetch(unsafe.Pointer(&n.pack[0])); !forReading {
		prefetch(unsafe.Pointer(&n.live[len(n.live)-1]))
		prefetch(unsafe.Pointer(&n.pack[len(n.pack)-1]))
		return
	}
	prefetch(unsafe.Pointer(&n.live[0]))
	for offset := cacheLineBytes; offset < min(len(n.pack), mostPrefetchedBytes); offset += cacheLineBytes {
		prefetch(unsafe.Pointer(&n.pack[offset]))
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
