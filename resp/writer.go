// Package resp speaks Redis's wire protocol from the server's side: it frames
// client requests, encodes replies in RESP2 or RESP3, and reads and writes
// numbers exactly as Redis does.
//
// A Reader accepts any bytes at all. Nothing here is safe for concurrent use.
package resp

import (
	"strconv"

	"github.com/tidwall/redcon"
)

// Writer appends replies to Buf. Types that RESP2 lacks are written as Redis
// writes them to a RESP2 client.
type Writer struct {
	Buf   []byte
	Proto int // 2 or 3
	// Bounded drops the strings and arrays that find more than MaxReplyBytes in
	// Buf, since a short request can name a large value a million times. Whoever
	// began the reply must then replace it: see Retract.
	Bounded    bool
	overflowed bool
}

// MaxReplyBytes is where a Bounded Writer stops.
const MaxReplyBytes = 1 << 30

const largeReplyBytes = 4 << 20

func (w *Writer) hasRoom() bool { return len(w.Buf) < largeReplyBytes || w.makeRoom() }

// makeRoom triples a large buffer that is filling up. Left to append, which adds a quarter, it would be copied five times over.
func (w *Writer) makeRoom() bool {
	switch length := len(w.Buf); {
	case !w.Bounded:
	case length > MaxReplyBytes:
		w.overflowed = true
		return false
	case cap(w.Buf)-length < length/4 && cap(w.Buf) < MaxReplyBytes:
		w.Buf = append(make([]byte, 0, min(3*length, MaxReplyBytes+largeReplyBytes)), w.Buf...)
	}
	return true
}

// Overflowed reports whether part of a reply has been dropped.
func (w *Writer) Overflowed() bool { return w.overflowed }

// Retract replaces the reply that began at start, and overflowed, with an error.
func (w *Writer) Retract(start int, hadEffects bool) {
	if w.Buf, w.overflowed = w.Buf[:start], false; hadEffects {
		w.Error("UNCERTAIN The command was executed, but its reply would be larger than 1 GB")
	} else {
		w.Error("ERR The reply would be larger than 1 GB")
	}
}

// OK writes the status OK.
func (w *Writer) OK() { w.Buf = append(w.Buf, "+OK\r\n"...) }

// Simple writes a status. Line breaks become spaces.
func (w *Writer) Simple(status string) { w.Buf = redcon.AppendString(w.Buf, status) }

// Error writes an error, given with its code: "ERR syntax error". Line breaks
// become spaces.
func (w *Writer) Error(text string) { w.Buf = redcon.AppendError(w.Buf, text) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.line(':', n) }

// Bulk writes a binary-safe string.
func (w *Writer) Bulk(b []byte) {
	if w.hasRoom() {
		w.header('$', len(b))
		w.Buf = append(Grow(w.Buf, len(b)+2), b...)
		w.Buf = append(w.Buf, '\r', '\n')
	}
}

// BulkString is Bulk for a string.
func (w *Writer) BulkString(s string) { copy(w.BulkSpace(len(s)), s) }

// BulkInt writes n's decimal digits as a string.
func (w *Writer) BulkInt(n int64) {
	var digits [20]byte
	w.Bulk(strconv.AppendInt(digits[:0], n, 10))
}

// BulkSpace writes a string of n bytes, and returns them for the caller to fill.
// After an overflow there are none.
func (w *Writer) BulkSpace(n int) []byte {
	if !w.hasRoom() {
		return nil
	}
	w.header('$', n)
	from := len(w.Buf)
	w.Buf = append(Grow(w.Buf, n+2)[:from+n], '\r', '\n')
	return w.Buf[from : from+n]
}

// Null writes the absence of a string.
func (w *Writer) Null() { w.null("$-1\r\n") }

// NullArray writes the absence of an array.
func (w *Writer) NullArray() { w.null("*-1\r\n") }

func (w *Writer) null(resp2 string) {
	if w.Proto == 3 {
		w.Buf = append(w.Buf, "_\r\n"...)
	} else {
		w.Buf = append(w.Buf, resp2...)
	}
}

// Double writes a floating-point number; in RESP2, as a string.
func (w *Writer) Double(f float64) {
	var text [32]byte
	w.DoubleText(AppendFloat(text[:0], f))
}

// DoubleText is Double for a number that is already formatted.
func (w *Writer) DoubleText(text []byte) {
	if w.Proto == 3 {
		w.Buf = append(append(append(w.Buf, ','), text...), '\r', '\n')
	} else {
		w.Bulk(text)
	}
}

// BigNumber writes an integer of any size; in RESP2, as a string.
func (w *Writer) BigNumber(digits string) {
	if w.Proto == 3 {
		w.Buf = append(append(append(w.Buf, '('), digits...), '\r', '\n')
	} else {
		w.BulkString(digits)
	}
}

// Bool writes a boolean; in RESP2, as 1 or 0.
func (w *Writer) Bool(b bool) {
	switch {
	case w.Proto != 3:
		w.Flag(b)
	case b:
		w.Buf = append(w.Buf, "#t\r\n"...)
	default:
		w.Buf = append(w.Buf, "#f\r\n"...)
	}
}

// Flag writes the integer 1 or 0 in both protocols, which is how most commands
// answer yes or no.
func (w *Writer) Flag(b bool) {
	if b {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Verbatim writes plain text meant for people; in RESP2, as a string.
func (w *Writer) Verbatim(text string) {
	if w.Proto != 3 || !w.hasRoom() {
		w.BulkString(text)
		return
	}
	const format = "txt:"
	w.header('=', len(format)+len(text))
	w.Buf = append(append(append(w.Buf, format...), text...), '\r', '\n')
}

// Array starts an array of n elements.
func (w *Writer) Array(n int) {
	if w.hasRoom() {
		w.header('*', n)
	}
}

// Map starts a map of n pairs; in RESP2, a flat array.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Set starts a set of n elements; in RESP2, an array.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push starts an out-of-band message of n elements; in RESP2, an array.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

func (w *Writer) aggregate(kind byte, n, resp2Len int) {
	if w.Proto == 3 && w.hasRoom() {
		w.header(kind, n)
	} else {
		w.Array(resp2Len)
	}
}

func (w *Writer) header(kind byte, n int) { w.line(kind, int64(n)) }

// line writes a number after its kind. Most are lengths of one or two digits.
func (w *Writer) line(kind byte, n int64) {
	switch small := uint8(n); {
	case uint64(n) < 10:
		w.Buf = append(w.Buf, kind, '0'+small, '\r', '\n')
	case uint64(n) < 100:
		w.Buf = append(w.Buf, kind, '0'+small/10, '0'+small%10, '\r', '\n')
	default:
		w.Buf = append(strconv.AppendInt(append(w.Buf, kind), n, 10), '\r', '\n')
	}
}

// Deferred is the place of an aggregate whose length is not yet known.
type Deferred int

// Defer starts an aggregate that EndArray, EndMap or EndSet completes once its
// elements are written. Deferred aggregates nest.
func (w *Writer) Defer() Deferred { return Deferred(len(w.Buf)) }

// EndArray makes what was written since d an array of n elements.
func (w *Writer) EndArray(d Deferred, n int) {
	end := len(w.Buf)
	w.Array(n)
	w.moveHeader(d, end)
}

// EndMap makes what was written since d a map of n pairs.
func (w *Writer) EndMap(d Deferred, n int) {
	end := len(w.Buf)
	w.Map(n)
	w.moveHeader(d, end)
}

// EndSet makes what was written since d a set of n elements.
func (w *Writer) EndSet(d Deferred, n int) {
	end := len(w.Buf)
	w.Set(n)
	w.moveHeader(d, end)
}

// moveHeader moves the header at Buf[end:] in front of the elements at Buf[d:end].
func (w *Writer) moveHeader(d Deferred, end int) {
	var header [24]byte
	n := copy(header[:], w.Buf[end:])
	copy(w.Buf[int(d)+n:], w.Buf[d:end])
	copy(w.Buf[d:], header[:n])
}
