package rdb

import (
	"cmp"
	"encoding/binary"

	"flotilla/listpack"
	"flotilla/store"
)

const (
	kindHash         kind = 4
	kindHashZipmap   kind = 9
	kindHashZiplist  kind = 13
	kindHashListpack kind = 16

	// Hashes whose fields may expire. Redis's two kinds start with the earliest time.
	kindHashValkey           kind = 22 // name, value, time or -1
	kindHashExpiring         kind = 24 // 1 + the time since the earliest or 0, name, value
	kindHashExpiringListpack kind = 25 // name, value, time or 0
)

func init() {
	savers[store.TypeHash] = saveHash
	loaders[kindHash] = hashLoader((*hashDecoder).plain)
	loaders[kindHashZipmap] = hashLoader((*hashDecoder).zipmap)
	loaders[kindHashZiplist] = func(d *decoder, entry *store.Entry) { d.hashPairs(entry, d.ziplist()) }
	loaders[kindHashListpack] = func(d *decoder, entry *store.Entry) { d.hashPairs(entry, d.listpack()) }
	loaders[kindHashValkey] = hashLoader((*hashDecoder).valkey)
	loaders[kindHashExpiring] = hashLoader((*hashDecoder).expiring)
	loaders[kindHashExpiringListpack] = hashLoader((*hashDecoder).expiringListpack)
}

func saveHash(e *encoder, entry *store.Entry) {
	hash := store.Hash{Entry: *entry}
	earliestUnixMs := hash.NextFieldExpiry()
	k := kindHashExpiring
	switch {
	case hash.Packed() != nil && e.version >= Redis70:
		e.begin(kindHashListpack)
		e.string(hash.Packed())
		return
	case earliestUnixMs == store.NoExpiry:
		k = kindHash
	case e.version == Valkey9:
		k = kindHashValkey
	}
	if e.begin(k); k == kindHashExpiring {
		e.uint64(uint64(earliestUnixMs))
	}
	e.length(uint64(hash.Len()))
	var buf listpack.IntBuffer
	for field := range hash.All() {
		if k == kindHashExpiring {
			e.length(uint64(max(0, 1+field.ExpiresAtUnixMs-earliestUnixMs)))
		}
		e.string(field.Name.Text(&buf))
		e.string(field.Value.Text(&buf))
		if k == kindHashValkey {
			e.uint64(uint64(cmp.Or(field.ExpiresAtUnixMs, -1)))
		}
	}
}

// hashDecoder builds a hash a field at a time.
type hashDecoder struct {
	*decoder
	hash        store.Hash
	name, value []byte // copies, because the next read overwrites a string
}

func hashLoader(load func(*hashDecoder)) loader {
	return func(d *decoder, entry *store.Entry) { load(&hashDecoder{decoder: d, hash: store.Hash{Entry: *entry}}) }
}

func (d *hashDecoder) readField() {
	d.name = append(d.name[:0], d.string()...)
	d.value = append(d.value[:0], d.string()...)
}

// add stores the field that was read last.
func (d *hashDecoder) add(expiresAtUnixMs int64) {
	switch {
	case d.err != nil:
	case expiresAtUnixMs < 0:
		d.fail("a field's expiry time is out of range")
	case !d.hash.Set(d.name, d.value, min(expiresAtUnixMs, store.MaxFieldExpiryUnixMs)):
		d.fail("a field appears twice")
	}
}

func (d *hashDecoder) plain() {
	for range d.elements() {
		d.readField()
		d.add(store.NoExpiry)
	}
}

func (d *hashDecoder) expiring() {
	earliestUnixMs := d.uint64()
	for range d.elements() {
		at := d.length()
		if max(at, earliestUnixMs) > 1<<62 {
			d.fail("a field's expiry time is out of range")
		} else if at != 0 {
			at = max(earliestUnixMs+at-1, 1)
		}
		d.readField()
		d.add(int64(at))
	}
}

func (d *hashDecoder) valkey() {
	if d.version != Valkey9 {
		d.fail("this kind of hash is from a preview of Redis 7.4")
	}
	for range d.elements() {
		d.readField()
		switch at := int64(d.uint64()); at {
		case -1:
			d.add(store.NoExpiry)
		case 0:
			d.add(1)
		default:
			d.add(at)
		}
	}
}

func (d *hashDecoder) expiringListpack() {
	d.uint64()
	d.rows(d.listpack(), 3)
}

func (d *decoder) hashPairs(entry *store.Entry, pack listpack.Pack) {
	if hash := (store.Hash{Entry: *entry}); !hash.AdoptPack(pack) {
		(&hashDecoder{decoder: d, hash: hash}).rows(pack, 2)
	}
}

// rows adds the fields of a listpack of names, values and, if stride is 3, times.
func (d *hashDecoder) rows(pack listpack.Pack, stride int) {
	if pack.Len()%stride != 0 {
		d.fail("a hash's listpack ends in mid-field")
	}
	for offset := listpack.First; offset < pack.End() && d.err == nil; {
		row := [3]listpack.Value{2: listpack.Int(store.NoExpiry)}
		for i := range stride {
			row[i], offset = pack.At(offset)
		}
		if !row[2].IsInt() {
			d.fail("a field's expiry time is not a number")
		}
		d.name, d.value = row[0].AppendText(d.name[:0]), row[1].AppendText(d.value[:0])
		d.add(row[2].Int)
	}
}

// zipmap reads the format that preceded ziplists:
//
//	count, or 254 for many (1) | field ... | 0xff
//	field: length | name | length | size of the padding (1) | value | padding
//	length: 1 byte below 254, or 254 and 4 bytes
func (d *hashDecoder) zipmap() {
	const long, end = 254, 0xff
	z := decoder{buf: d.string()}
	length := func(first byte) int {
		if first == long {
			return int(binary.LittleEndian.Uint32(z.fixed(4)))
		}
		return int(first)
	}
	count := int(z.byte())
	for first := z.byte(); first != end && z.err == nil && d.err == nil; first = z.byte() {
		d.name = z.raw(length(first))
		size, padding := length(z.byte()), int(z.byte())
		d.value = z.raw(size)
		z.raw(padding)
		d.add(store.NoExpiry)
	}
	if z.err != nil || z.next != len(z.buf) || count != long && count != d.hash.Len() {
		d.fail("malformed zipmap")
	}
}
