// Package rdb reads and writes Redis's snapshot files and DUMP payloads.
//
// A Reader yields a file's records one at a time, and Load puts them all in a
// keyspace. What they read may be damaged or hostile: that gives an error with
// the offset and the key, and memory is allocated only as bytes arrive.
//
// What a Writer writes, the real server of that Version loads. Save and Dump use
// Redis72, or Redis74 if some hash field expires.
//
// Each type of value has a file here that registers one saver, and a loader
// for each of its encodings.
package rdb

import (
	"fmt"

	"flotilla/store"
)

// Version is that of the format. A server reads its own and all below it, but
// Redis reads none of Valkey's, and Valkey none of Redis's above Redis72.
type Version int

// The versions that can be written, named for the first server that reads them.
const (
	Redis50 Version = 9  // streams, Bloom filters and all the older types
	Redis70 Version = 10 // functions; what a consumer group's lag is computed from
	Redis72 Version = 11 // when each consumer was last given an entry
	Redis74 Version = 12 // hash fields that expire
	Valkey9 Version = 80 // the same, encoded in another way
)

const (
	// checksumVersion is the first whose files end with a checksum.
	checksumVersion Version = 5
	// newestVersion is that of Redis 8.8.
	newestVersion Version = 14
)

func (v Version) isKnown() bool { return v >= 1 && v <= newestVersion || v == Valkey9 }

// String returns the header of a file.
func (v Version) String() string {
	if v == Valkey9 {
		return fmt.Sprintf("VALKEY%03d", int(v))
	}
	return fmt.Sprintf("REDIS%04d", int(v))
}

// versionFor returns the lowest version that holds all of a key's value.
func versionFor(entry *store.Entry) Version {
	switch entry.Type() {
	case store.TypeHash:
		if (&store.Hash{Entry: *entry}).NextFieldExpiry() != store.NoExpiry {
			return Redis74
		}
	case store.TypeStream:
		return streamVersion(entry.Object().(*store.Stream))
	}
	return Redis50
}

// A record of a file starts with an opcode, or with the kind of a key's value.
const (
	opVendor        = 0xf3 // Redis's metadata of a module on a key; Valkey's unfinished slot import
	opSlotInfo      = 0xf4
	opFunction      = 0xf5
	opEarlyFunction = 0xf6
	opModuleAux     = 0xf7
	opIdle          = 0xf8
	opFrequency     = 0xf9
	opAux           = 0xfa
	opResizeDB      = 0xfb
	opExpiryMs      = 0xfc
	opExpirySeconds = 0xfd
	opSelectDB      = 0xfe
	opEnd           = 0xff
)

// The first byte of a length or string. The first two carry six bits of the length.
const (
	length6      = 0x00
	length14     = 0x40
	length32     = 0x80
	length64     = 0x81
	stringInt8   = 0xc0
	stringInt16  = 0xc1
	stringInt32  = 0xc2
	stringPacked = 0xc3 // by LZF
)

// kind is the byte that gives a value's type and encoding.
type kind byte

// A saver calls encoder.begin and then writes the value of a key, in an encoding of the encoder's version.
type saver func(e *encoder, entry *store.Entry)

// A loader reads a value into a missing entry, and leaves that missing if the
// value is an empty collection. It reports bad input with decoder.fail, after
// which whatever it has stored is deleted.
type loader func(d *decoder, entry *store.Entry)

// The files of the types fill these in when the program starts.
var (
	savers  [1 << 8]saver  // by store.Type
	loaders [1 << 8]loader // by kind
)
