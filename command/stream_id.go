package command

import (
	"bytes"
	"math"
	"strconv"

	"flotilla/store"
)

const errStreamID = "ERR Invalid stream ID specified as stream command argument"

// streamIDBuffer has room for any id as text.
type streamIDBuffer [2*len("18446744073709551615") + 1]byte

// decodeStreamID reads "ms-seq", or "ms" for an id with defaultSeq.
func decodeStreamID(arg []byte, defaultSeq uint64) (id store.StreamID, ok bool) {
	const maxBytes = 127
	if len(arg) > maxBytes {
		return id, false
	}
	ms, seq, hasSeq := bytes.Cut(arg, []byte("-"))
	id.Ms, ok = decodeIDPart(ms)
	if id.Seq = defaultSeq; ok && hasSeq {
		id.Seq, ok = decodeIDPart(seq)
	}
	return id, ok
}

// decodeIDPart allows leading spaces, a plus sign and leading zeros, as Redis does.
func decodeIDPart(text []byte) (n uint64, ok bool) {
	if len(text) > 0 && text[0] < '0' {
		text = bytes.TrimPrefix(bytes.TrimLeft(text, spaces), []byte("+"))
	}
	if len(text) == 0 || text[0]-'0' > 9 {
		return 0, false // without the allocation of an error: XCLAIM tries its options as ids
	}
	n, err := strconv.ParseUint(string(text), 10, 64)
	return n, err == nil
}

// The parsers below reply with an error when they return false.

func (c *Context) parseStreamID(arg []byte) (id store.StreamID, ok bool) {
	id, ok = decodeStreamID(arg, 0)
	return id, ok || c.fail(errStreamID)
}

// parseStreamIDs appends the ids in args to ids.
func (c *Context) parseStreamIDs(ids []store.StreamID, args [][]byte) (_ []store.StreamID, ok bool) {
	for _, arg := range args {
		id, ok := c.parseStreamID(arg)
		if !ok {
			return nil, false
		}
		ids = append(ids, id)
	}
	return ids, true
}

// parseStreamBound also takes "-" and "+", the least and greatest ids.
func (c *Context) parseStreamBound(arg []byte, defaultSeq uint64) (id store.StreamID, ok bool) {
	switch {
	case is(arg, "-"):
		return store.StreamID{}, true
	case is(arg, "+"):
		return store.MaxStreamID, true
	}
	id, ok = decodeStreamID(arg, defaultSeq)
	return id, ok || c.fail(errStreamID)
}

// parseRangeStart returns the least id of a range; "(" leaves the given one out.
func (c *Context) parseRangeStart(arg []byte) (id store.StreamID, ok bool) {
	return c.parseRangeEdge(arg, 0, store.StreamID.Next, "ERR invalid start ID for the interval")
}

// parseRangeEnd is like parseRangeStart, for the greatest id.
func (c *Context) parseRangeEnd(arg []byte) (id store.StreamID, ok bool) {
	return c.parseRangeEdge(arg, math.MaxUint64, store.StreamID.Prev, "ERR invalid end ID for the interval")
}

func (c *Context) parseRangeEdge(arg []byte, defaultSeq uint64, inward func(store.StreamID) (store.StreamID, bool), refusal string) (id store.StreamID, ok bool) {
	arg, exclusive := bytes.CutPrefix(arg, []byte("("))
	if !exclusive {
		return c.parseStreamBound(arg, defaultSeq)
	}
	if id, ok = decodeStreamID(arg, defaultSeq); !ok {
		return id, c.fail(errStreamID)
	}
	id, ok = inward(id)
	return id, ok || c.fail(refusal)
}

func (c *Context) parseStreamRange(start, end []byte) (low, high store.StreamID, ok bool) {
	if low, ok = c.parseRangeStart(start); ok {
		high, ok = c.parseRangeEnd(end)
	}
	return low, high, ok
}

func (c *Context) replyStreamID(id store.StreamID) {
	var buffer streamIDBuffer
	c.Reply.Bulk(id.Append(buffer[:0]))
}

func (c *Context) replyStreamIDs(ids []store.StreamID) {
	c.Reply.Array(len(ids))
	for _, id := range ids {
		c.replyStreamID(id)
	}
}

func (f effect) streamID(id store.StreamID) effect {
	if f.stream == nil {
		return f
	}
	var buffer streamIDBuffer
	return f.arg(id.Append(buffer[:0]))
}
