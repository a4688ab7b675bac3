package rdb

import (
	"encoding/binary"
	"io"
	"math"

	"flotilla/listpack"
)

// bufferBytes is how much is read from or written to a file at a time.
const bufferBytes = 256 << 10

// encoder writes the format's primitives. Its first error is kept, and what follows is dropped.
type encoder struct {
	buf     []byte
	file    io.Writer // nil for a payload, which stays in buf and has no key
	crc     uint64    // of what has left buf
	version Version
	name    []byte // of the key being written to a file
	err     error
}

func (e *encoder) flush() {
	if e.err == nil {
		e.crc = checksum(e.crc, e.buf)
		_, e.err = e.file.Write(e.buf)
	}
	e.buf = e.buf[:0]
}

// begin starts a value.
func (e *encoder) begin(k kind) {
	e.byte(byte(k))
	if e.file != nil {
		e.string(e.name)
	}
}

func (e *encoder) byte(b byte) { e.buf = append(e.buf, b) }

// raw writes bytes as they are.
func (e *encoder) raw(p []byte) {
	if e.buf = append(e.buf, p...); len(e.buf) >= bufferBytes && e.file != nil {
		e.flush()
	}
}

// uint64 writes eight bytes, least significant first, as for times and doubles.
func (e *encoder) uint64(n uint64) { e.buf = binary.LittleEndian.AppendUint64(e.buf, n) }

// length writes a number in as few bytes as it needs.
func (e *encoder) length(n uint64) {
	switch {
	case n < 1<<6:
		e.byte(length6 | byte(n))
	case n < 1<<14:
		e.buf = append(e.buf, length14|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		e.buf = binary.BigEndian.AppendUint32(append(e.buf, length32), uint32(n))
	default:
		e.buf = binary.BigEndian.AppendUint64(append(e.buf, length64), n)
	}
}

// string writes text, as an integer if it spells a small one.
func (e *encoder) string(text []byte) {
	const longestInt32 = len("-2147483648")
	if len(text) <= longestInt32 {
		if n, ok := listpack.ParseInt(text); ok && n == int64(int32(n)) {
			e.int32(int32(n))
			return
		}
	}
	e.length(uint64(len(text)))
	e.raw(text)
}

func (e *encoder) int32(n int32) {
	encoded := []byte{stringInt32, byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}
	switch n {
	case int32(int8(n)):
		encoded[0], encoded = stringInt8, encoded[:2]
	case int32(int16(n)):
		encoded[0], encoded = stringInt16, encoded[:3]
	}
	e.raw(encoded)
}
