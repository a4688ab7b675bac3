package store

import (
	"errors"
	"iter"
	"slices"
	"sort"

	"flotilla/listpack"
	"flotilla/store/internal/ranked"
)

// A streamNode is a run of entries in Redis's layout, so that saving it is a copy:
//
//	live count | deleted count | field count | field ... | 0 | entry ...
//	entry: flags | ms - base ms | seq - base seq | contents | elements before this one
//	contents: value ... if the fields are the node's, else count | field | value ...
//
// Deleting an entry only flags it; a node goes with its last live entry.
type streamNode struct {
	pack       listpack.Pack
	live       []uint32 // where the live entries start, counted from body
	deleted    int
	body       int      // the offset after the two counts, which vary in size
	baseID     StreamID // not above any live entry of this node, and above those of earlier ones
	lastID     StreamID // of the last entry, live or not
	generation ranked.Generation
}

const (
	streamEntryDeleted = 1 << iota
	streamEntrySameFields
)

// StreamEntry is a view of one entry, valid until its stream changes.
type StreamEntry struct {
	ID         StreamID
	FieldCount int

	pack     listpack.Pack
	contents int
	fields   int // the offset of the node's fields, or 0 if they are among the contents
}

// Fields yields the fields and their values.
func (e StreamEntry) Fields() iter.Seq2[listpack.Value, listpack.Value] {
	return func(yield func(field, value listpack.Value) bool) {
		for range e.FieldCount {
			var field, value listpack.Value
			if e.fields != 0 {
				field, e.fields = e.pack.At(e.fields)
			} else {
				field, e.contents = e.pack.At(e.contents)
			}
			if value, e.contents = e.pack.At(e.contents); !yield(field, value) {
				return
			}
		}
	}
}

// newStreamNode returns a node with no entries, whose fields are those of
// pairs. It is sized like the previous node, which may be nil.
func newStreamNode(baseID StreamID, pairs [][]byte, previous *streamNode) streamNode {
	n := streamNode{baseID: baseID}
	if previous != nil {
		n.pack = slices.Grow(n.pack, min(len(previous.pack)+len(previous.pack)/64, maxStreamNodeBytes))
		n.live = slices.Grow(n.live, len(previous.live))
	}
	n.pack = listpack.New(n.pack, listpack.Int(0), listpack.Int(0))
	n.body = n.pack.End()
	n.pack = n.pack.Append(listpack.Int(int64(len(pairs) / 2)))
	for i := 0; i < len(pairs); i += 2 {
		n.pack = n.pack.Append(listpack.String(pairs[i]))
	}
	n.pack = n.pack.Append(listpack.Int(0))
	return n
}

func (n *streamNode) usedBytes() int64 { return int64(cap(n.pack) + 4*cap(n.live)) }

func (n *streamNode) intAt(offset int) (number int64, next int) {
	value, next := n.pack.At(offset)
	return value.Int, next
}

func (n *streamNode) writeCounts() {
	live, dead := listpack.Int(int64(len(n.live))), listpack.Int(int64(n.deleted))
	n.pack = n.pack.Splice(listpack.First, n.body, live, dead)
	n.body = listpack.First + listpack.Size(live, dead)
}

// head decodes the start of live entry i.
func (n *streamNode) head(i int) (flags int64, id StreamID, next int) {
	flags, next = n.intAt(n.body + int(n.live[i]))
	ms, next := n.intAt(next)
	seq, next := n.intAt(next)
	return flags, StreamID{n.baseID.Ms + uint64(ms), n.baseID.Seq + uint64(seq)}, next
}

func (n *streamNode) id(i int) StreamID {
	_, id, _ := n.head(i)
	return id
}

func (n *streamNode) entry(i int) StreamEntry {
	flags, id, contents := n.head(i)
	e := StreamEntry{ID: id, pack: n.pack, contents: contents}
	var count int64
	if flags&streamEntrySameFields != 0 {
		count, e.fields = n.intAt(n.body)
	} else {
		count, e.contents = n.intAt(contents)
	}
	e.FieldCount = int(count)
	return e
}

// countBefore returns the number of live entries before id.
func (n *streamNode) countBefore(id StreamID) int {
	if !n.baseID.Before(id) {
		return 0
	}
	return sort.Search(len(n.live), func(i int) bool { return !n.id(i).Before(id) })
}

func (n *streamNode) hasRoom(pairs [][]byte, maxEntries int) bool {
	size := len(n.pack)
	for _, text := range pairs {
		size += len(text)
	}
	return size < maxStreamNodeBytes && len(n.live)+n.deleted < maxEntries
}

func (n *streamNode) hasFieldsOf(pairs [][]byte) bool {
	count, offset := n.intAt(n.body)
	if int(count) != len(pairs)/2 {
		return false
	}
	for i := 0; i < len(pairs); i += 2 {
		var field listpack.Value
		if field, offset = n.pack.At(offset); !field.Equal(listpack.String(pairs[i])) {
			return false
		}
	}
	return true
}

func (n *streamNode) add(id StreamID, pairs [][]byte) {
	n.live, n.lastID = append(n.live, uint32(n.pack.End()-n.body)), id
	ms, seq := listpack.Int(int64(id.Ms-n.baseID.Ms)), listpack.Int(int64(id.Seq-n.baseID.Seq))
	elements, first, stride := make([]listpack.Value, 0, 24), 1, 2
	if n.hasFieldsOf(pairs) {
		elements = append(elements, listpack.Int(streamEntrySameFields), ms, seq)
	} else {
		elements, first, stride = append(elements, listpack.Int(0), ms, seq, listpack.Int(int64(len(pairs)/2))), 0, 1
	}
	for i := first; i < len(pairs); i += stride {
		elements = append(elements, listpack.String(pairs[i]))
	}
	n.pack = n.pack.Append(append(elements, listpack.Int(int64(len(elements))))...)
	n.writeCounts()
}

// remove deletes live entries [from, to). Flags keep their size, so nothing moves.
func (n *streamNode) remove(from, to int) {
	for _, start := range n.live[from:to] {
		offset := n.body + int(start)
		flags, next := n.intAt(offset)
		n.pack = n.pack.Splice(offset, next, listpack.Int(flags|streamEntryDeleted))
	}
	n.live = slices.Delete(n.live, from, to)
	n.deleted += to - from
	n.writeCounts()
}

// seal gives back the spare room of a node that will get no more entries.
func (n *streamNode) seal() {
	if cap(n.pack) > len(n.pack)+len(n.pack)/16 {
		n.pack = slices.Clone(n.pack)
	}
}

// ErrStreamNode is the error for a node that is not in Redis's layout.
var ErrStreamNode = errors.New("malformed stream node")

// parseStreamNode indexes a valid listpack from outside, checking all that the
// methods of streamNode rely on.
func parseStreamNode(baseID StreamID, pack listpack.Pack) (streamNode, error) {
	r := packChecker{pack: pack, offset: listpack.First}
	liveCount, deletedCount := r.int(), r.int()
	n := streamNode{pack: pack, body: r.offset, baseID: baseID}
	fieldCount := r.int()
	r.skip(fieldCount)
	r.require(r.int() == 0)

	for !r.failed && r.offset < pack.End() {
		start := r.offset
		flags := r.int()
		r.require(uint64(flags) <= streamEntryDeleted|streamEntrySameFields && r.offset-start == listpack.Size(listpack.Int(flags)))
		n.lastID = StreamID{baseID.Ms + uint64(r.int()), baseID.Seq + uint64(r.int())}
		elements := 3 + fieldCount
		if flags&streamEntrySameFields != 0 {
			r.skip(fieldCount)
		} else {
			count := r.int()
			r.skip(count)
			r.skip(count)
			elements = 4 + 2*count
		}
		r.require(r.int() == elements)

		if flags&streamEntryDeleted != 0 {
			n.deleted++
			continue
		}
		r.require(!n.lastID.Before(baseID) && (len(n.live) == 0 || n.id(len(n.live)-1).Before(n.lastID)))
		n.live = append(n.live, uint32(start-n.body))
	}
	if r.failed || liveCount != int64(len(n.live)) || deletedCount != int64(n.deleted) {
		return streamNode{}, ErrStreamNode
	}
	return n, nil
}

// packChecker walks a valid listpack whose elements may be anything.
type packChecker struct {
	pack   listpack.Pack
	offset int
	failed bool
}

func (r *packChecker) require(condition bool) bool {
	r.failed = r.failed || !condition
	return !r.failed
}

func (r *packChecker) int() int64 {
	if !r.require(r.offset < r.pack.End()) {
		return 0
	}
	var value listpack.Value
	value, r.offset = r.pack.At(r.offset)
	r.require(value.IsInt())
	return value.Int
}

// skip passes over count elements, of which there must be at least one.
func (r *packChecker) skip(count int64) {
	for r.require(count > 0); count > 0 && r.require(r.offset < r.pack.End()); count-- {
		r.offset = r.pack.Next(r.offset)
	}
}
