package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"

	"flotilla/listpack"
	"flotilla/store"
)

// maxStringBytes is above any value that a client can send.
const maxStringBytes = math.MaxUint32

// decoder reads the format's primitives. Its first error is kept, and from
// then on it returns zeros and empty results. A slice that it returns is
// read-only and valid until the next read.
type decoder struct {
	buf     []byte
	next    int       // in buf
	file    io.Reader // nil for a payload, which is all in buf
	passed  int64     // bytes of the file before buf
	crc     uint64    // of those
	version Version
	scratch []byte // for strings that are not stored as they are
	err     error

	// omitted says what the last value had that Flotilla does not keep.
	omitted string
}

// fail records bad input, unless there already is an error.
func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("at byte %d: %w", d.offset(), fmt.Errorf(format, args...))
		d.buf = d.buf[:d.next]
	}
}

func (d *decoder) offset() int64 { return d.passed + int64(d.next) }

// fill reads until size bytes are buffered. The buffer grows only when it is full.
func (d *decoder) fill(size int) bool {
	if d.err != nil || d.file == nil {
		d.fail("%w", io.ErrUnexpectedEOF)
		return false
	}
	d.crc, d.passed = d.checksum(), d.offset()
	d.buf, d.next = d.buf[:copy(d.buf, d.buf[d.next:])], 0
	for len(d.buf) < size {
		if len(d.buf) == cap(d.buf) {
			d.buf = slices.Grow(d.buf, max(min(len(d.buf), size-len(d.buf)), bufferBytes))
		}
		read, err := io.ReadAtLeast(d.file, d.buf[len(d.buf):cap(d.buf)], 1)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			d.fail("%w", err)
			return false
		}
		d.buf = d.buf[:len(d.buf)+read]
	}
	return true
}

// checksum returns that of everything read so far.
func (d *decoder) checksum() uint64 { return checksum(d.crc, d.buf[:d.next]) }

// raw reads size bytes, or returns nil.
func (d *decoder) raw(size int) []byte {
	if len(d.buf)-d.next < size && !d.fill(size) {
		return nil
	}
	d.next += size
	return d.buf[d.next-size : d.next : d.next]
}

var zeros [8]byte

// fixed reads up to eight bytes, or returns as many zeros.
func (d *decoder) fixed(size int) []byte {
	if p := d.raw(size); p != nil {
		return p
	}
	return zeros[:size]
}

func (d *decoder) byte() byte { return d.fixed(1)[0] }

// uint64 reads eight bytes, least significant first, as for times and doubles.
func (d *decoder) uint64() uint64 { return binary.LittleEndian.Uint64(d.fixed(8)) }

// length reads a number. Never allocate by it: see elements.
func (d *decoder) length() uint64 { return d.lengthAfter(d.byte()) }

func (d *decoder) lengthAfter(first byte) uint64 {
	switch {
	case first < length14:
		return uint64(first)
	case first < length32:
		return uint64(first-length14)<<8 | uint64(d.byte())
	case first == length32:
		return uint64(binary.BigEndian.Uint32(d.fixed(4)))
	case first == length64:
		return binary.BigEndian.Uint64(d.fixed(8))
	}
	d.fail("unknown length encoding %#x", first)
	return 0
}

// elements reads a count and yields that many times, or until an error.
func (d *decoder) elements() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i, count := uint64(0), d.length(); i < count && d.err == nil && yield(i); i++ {
		}
	}
}

// string reads a string in any of its encodings.
func (d *decoder) string() []byte {
	var n int64
	switch first := d.byte(); first {
	case stringInt8:
		n = int64(int8(d.byte()))
	case stringInt16:
		n = int64(int16(binary.LittleEndian.Uint16(d.fixed(2))))
	case stringInt32:
		n = int64(int32(binary.LittleEndian.Uint32(d.fixed(4))))
	case stringPacked:
		return d.compressedString()
	default:
		return d.raw(d.stringSize(d.lengthAfter(first)))
	}
	d.scratch = strconv.AppendInt(d.scratch[:0], n, 10)
	return d.scratch
}

func (d *decoder) stringSize(length uint64) int {
	if length > maxStringBytes {
		d.fail("a string of %d bytes is too long", length)
		return 0
	}
	return int(length)
}

func (d *decoder) compressedString() []byte {
	compressedSize, size := d.stringSize(d.length()), d.stringSize(d.length())
	var ok bool
	if d.scratch, ok = decompress(d.scratch, d.raw(compressedSize), size); !ok {
		d.fail("malformed compressed string")
	}
	return d.scratch
}

// listpack reads a string that must be a valid listpack.
func (d *decoder) listpack() listpack.Pack {
	pack, err := listpack.Validate(d.string())
	if err != nil {
		d.fail("%w", err)
		return listpack.New(nil)
	}
	return pack
}

// value reads a value of that kind into a missing entry, which stays missing on an error.
func (d *decoder) value(k kind, entry *store.Entry) {
	if loaders[k] == nil {
		d.fail("unknown value type or opcode %d", k)
		return
	}
	if loaders[k](d, entry); d.err != nil {
		entry.Delete()
	}
}
