package rdb

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"flotilla/store"
)

// Reader yields the records of an RDB file of any version. It needs memory for the largest value only.
type Reader struct {
	decoder
	// keyspace receives the keys: all of them for a loader, and otherwise only the latest.
	keyspace *store.Keyspace
	isLoader bool
	db       *store.DB

	record       Record
	entry        store.Entry
	end          error // what Next returns from now on
	prefetchedTo int64 // offset in the file
}

// NewReader returns a Reader, which must be closed. It may read past the file's end: see Rest.
func NewReader(file io.Reader) *Reader {
	r := NewLoader(file, store.New(1))
	r.isLoader = false
	return r
}

// NewLoader returns a Reader that puts the keys in a keyspace, which has none of
// them, and yields only the other records.
func NewLoader(file io.Reader, into *store.Keyspace) *Reader {
	return &Reader{decoder: decoder{file: file}, keyspace: into, isLoader: true, db: into.DB(0)}
}

// Close frees the Reader's memory. It leaves the file open.
func (r *Reader) Close() {
	if !r.isLoader {
		r.keyspace.Close()
	}
}

// Offset returns how much of the file has been decoded.
func (r *Reader) Offset() int64 { return r.offset() }

// Rest returns what follows the RDB, once Next has returned io.EOF.
func (r *Reader) Rest() io.Reader { return io.MultiReader(bytes.NewReader(r.buf[r.next:]), r.file) }

// Next returns the next record, or io.EOF once the checksum has proved right.
// Until then, any record may be a product of damage.
func (r *Reader) Next() (*Record, error) {
	if r.version == 0 && r.end == nil {
		r.header()
	}
	for r.err == nil && r.end == nil {
		if r.step() && r.err == nil {
			return &r.record, nil
		}
	}
	if r.err != nil {
		r.end = fmt.Errorf("bad RDB file: %w", r.err)
	}
	return nil, r.end
}

func (r *Reader) header() {
	header := string(r.raw(len("REDIS0011")))
	digits, ok := strings.CutPrefix(header, "REDIS")
	if !ok {
		digits, ok = strings.CutPrefix(header, "VALKEY")
	}
	version, err := strconv.ParseUint(digits, 10, 16)
	if r.version = Version(version); !ok || err != nil {
		r.fail("it starts with %q, not REDIS and a version", header)
	} else if !r.version.isKnown() {
		r.fail("unknown version %d", version)
	}
}

// step reads up to the end of a record, and reports whether that is one to yield.
func (r *Reader) step() bool {
	record := &r.record
	if r.omitted != "" {
		record.Kind, record.Value, r.omitted = Omission, []byte(r.omitted), ""
		return true
	}
	if r.isLoader {
		r.prefetch()
	}
	record.Offset, record.ExpiresAtUnixMs = r.offset(), store.NoExpiry
	switch op := r.opcode(); op {
	case opEnd:
		r.finish()
	case opSelectDB:
		r.selectDB(r.length())
	case opAux:
		record.Kind, record.Name = Aux, append(record.Name[:0], r.string()...)
		record.Value = r.string()
		return true
	case opFunction:
		record.Kind, record.Name, record.Value = Function, record.Name[:0], r.string()
		return true
	case opResizeDB:
		r.skipLengths(2)
	case opSlotInfo:
		r.skipLengths(3)
	case opModuleAux:
		r.fail("it holds data of the module type %s which is not supported", moduleName(r.length()))
	case opEarlyFunction:
		r.fail("it holds a function from a preview of Redis 7.0")
	case opVendor:
		if r.version == Valkey9 {
			r.fail("it was saved during an import of slots; save it again when that has ended")
		}
		r.fail("it holds a module's metadata on a key, which is not supported")
	default:
		return r.key(kind(op))
	}
	return false
}

// opcode reads past those that only describe the next key.
func (r *Reader) opcode() byte {
	for {
		// A time at or before the epoch must not come to mean store.NoExpiry.
		switch op := r.byte(); op {
		case opExpiryMs:
			r.record.ExpiresAtUnixMs = max(int64(r.uint64()), 1)
		case opExpirySeconds:
			r.record.ExpiresAtUnixMs = max(1000*int64(int32(binary.LittleEndian.Uint32(r.fixed(4)))), 1)
		case opFrequency:
			r.byte()
		case opIdle:
			r.length()
		default:
			return op
		}
	}
}

func (r *Reader) skipLengths(count int) {
	for range count {
		r.length()
	}
}

func (r *Reader) selectDB(index uint64) {
	switch {
	case index > math.MaxInt32:
		r.fail("it uses database %d", index)
	case !r.isLoader:
	case index < uint64(r.keyspace.Databases()):
		r.db = r.keyspace.DB(int(index))
	default:
		r.fail("it uses database %d, but there are only %d", index, r.keyspace.Databases())
	}
	r.record.DB = int(index)
}

func (r *Reader) key(k kind) bool {
	record := &r.record
	if !r.isLoader {
		r.entry.Delete()
	}
	record.Name = append(record.Name[:0], r.string()...)
	var key store.Key
	key.Set(record.Name)
	if r.db.FindInto(&r.entry, &key); r.entry.Exists() {
		r.fail("key %.100q appears twice", record.Name)
	}
	if r.err != nil {
		return false
	}
	switch r.value(k, &r.entry); {
	case r.err != nil:
		r.err = fmt.Errorf("key %.100q: %w", record.Name, r.err)
		return false
	case !r.entry.Exists():
		r.omitted = "an empty collection"
		return false
	case record.ExpiresAtUnixMs != store.NoExpiry:
		r.entry.SetExpiry(record.ExpiresAtUnixMs)
	}
	if r.isLoader {
		return false
	}
	record.Kind, record.Value, record.Entry = Key, nil, &r.entry
	return true
}

func (r *Reader) finish() {
	if r.end = io.EOF; r.version >= checksumVersion {
		// Redis writes zero when its checksums are turned off.
		if computed, stored := r.checksum(), r.uint64(); stored != computed && stored != 0 {
			r.fail("wrong checksum")
		}
	}
}
