package gateway

import (
	"strconv"

	"flotilla/resp"
	"flotilla/slots"
	"flotilla/store"
)

// Scan is one SCAN command over many shards. It goes through the slots in order, which is the same wherever they are.
type Scan struct {
	cursor uint64
	wanted int // COUNT
	keys   []byte
	listed int
	isOver bool
}

// NewScan starts at a client's cursor.
func NewScan(cursor uint64, count int) *Scan { return &Scan{cursor: cursor, wanted: count} }

// Slot returns the slot that the scan has reached.
func (s *Scan) Slot() slots.Slot { return store.CursorSlot(s.cursor) }

// Step returns the cursor for the shard that has span, the next slots to scan.
func (s *Scan) Step(span slots.Range) uint64 { return max(s.cursor, store.SlotCursor(span.First)) }

// Take takes that shard's reply, and reports whether another step should follow.
func (s *Scan) Take(span slots.Range, reply []byte) (goesOn bool) {
	next, names := CutReply(Body(reply))
	for name := range Elements(names) {
		if slots.Of(Text(name)) <= span.Last { // other shards' slots come before the rest
			s.keys, s.listed = append(s.keys, name...), s.listed+1
		}
	}
	s.cursor, _ = strconv.ParseUint(string(Text(next)), 10, 64) // the shard wrote it
	if s.cursor != 0 && s.Slot() <= span.Last {
		return false
	}
	s.cursor, s.isOver = store.SlotCursor(span.Last+1), span.Last+1 == slots.Count
	return !s.isOver && s.listed < s.wanted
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
