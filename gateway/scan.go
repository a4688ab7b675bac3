package gateway

import (
	"strconv"

	"flotilla/resp"
	"flotilla/slots"
	"flotilla/store"
)

const (
	// A slot with up to about this many keys is never left half scanned.
	wholeSlotKeys = 1024
	// stamps is how many leaderships a cursor tells apart. They stay below the sign bit.
	stamps = 1<<(63-store.CursorBits) - 1
)

// Scan is one SCAN command over many shards, or over one whose leader may change.
//
// It goes through the slots in order, which is the same wherever they are. The order within a slot is each process's
// own, so a cursor rests between slots if it can. One that cannot is stamped, above store.CursorBits, with the
// leadership that made it, and any other starts the slot again.
type Scan struct {
	cursor uint64
	wanted int // COUNT
	count  int // for the next step
	keys   []byte
	listed int
	isOver bool
}

// NewScan starts at a client's cursor.
func NewScan(cursor uint64, count int) *Scan {
	return &Scan{cursor: cursor, wanted: count, count: count}
}

// Slot returns the slot that the scan has reached.
func (s *Scan) Slot() slots.Slot { return store.CursorSlot(s.cursor % (1 << store.CursorBits)) }

// Stamp names a shard's leadership.
func Stamp(shard, term uint64) uint64 { return (1 + (shard*97+term)%stamps) << store.CursorBits }

// Step returns the cursor and the count for the shard that has span, the next slots to scan.
func (s *Scan) Step(span slots.Range, stamp uint64) (cursor uint64, count int) {
	if inner := s.cursor % (1 << store.CursorBits); s.Slot() >= span.First && s.cursor-inner == stamp {
		return inner, s.count
	}
	return store.SlotCursor(max(s.Slot(), span.First)), s.count
}

// Take takes that shard's reply, and reports whether another step should follow.
func (s *Scan) Take(span slots.Range, stamp uint64, reply []byte) (goesOn bool) {
	nextText, names := CutReply(Body(reply))
	next, _ := strconv.ParseUint(string(Text(nextText)), 10, 64) // the shard wrote it
	from, reached := max(s.Slot(), span.First), store.CursorSlot(next)
	end := reached // the keys from this slot on are left for later
	switch {
	case next == 0 || reached > span.Last:
		end = span.Last + 1
		s.cursor, s.isOver, goesOn = store.SlotCursor(end), end == slots.Count, true
	case reached > from:
		s.cursor = store.SlotCursor(reached)
	case s.count < wholeSlotKeys && s.cursor < 1<<store.CursorBits:
		s.count *= 4
		return true
	default:
		s.cursor, end = next|stamp, reached+1
	}
	for name := range Elements(names) {
		if slots.Of(Text(name)) < end {
			s.keys, s.listed = append(s.keys, name...), s.listed+1
		}
	}
	return goesOn && !s.isOver && s.listed < s.wanted
}

// Finish ends the scan, when there are no more slots to go through.
func (s *Scan) Finish() { s.isOver = true }

// Reply writes the command's reply.
func (s *Scan) Reply(out *resp.Writer) {
	if s.isOver {
		s.cursor = 0
	}
	out.Array(2)
	out.BulkString(strconv.FormatUint(s.cursor, 10))
	out.Array(s.listed)
	out.Buf = append(out.Buf, s.keys...)
}
