package store

import (
	"iter"
	"slices"
	"unsafe"

	"flotilla/listpack"
	"flotilla/store/internal/ranked"
)

const (
	// MaxStreamEntryBytes limits the fields and values of one entry, which keeps
	// its node within a listpack's 32-bit size.
	MaxStreamEntryBytes = 1 << 30
	// maxStreamNodeBytes is Redis's default. A larger entry has a node to itself.
	maxStreamNodeBytes = 4096
)

// Stream is a log of entries in order of id, with its consumer groups. It is
// always an Object, and may be empty. The zero value is ready.
type Stream struct {
	LastID       StreamID // at least the id of every entry; new ones must be above it
	MaxDeletedID StreamID // the greatest id given to Delete; trimming does not count
	EntriesAdded int64    // over the stream's whole life

	firstID StreamID
	length  int
	nodes   ranked.Tree[streamNode]  // by base id
	groups  ranked.Tree[streamGroup] // by name
	owner   ranked.Owner
}

// emptyStream is what a missing key reads as.
var emptyStream Stream

// Stream returns, for reading, the value of a key that is a stream. Any other reads as empty.
func (e *Entry) Stream() *Stream {
	if s, ok := e.Object().(*Stream); ok {
		return s
	}
	return &emptyStream
}

// MutableStream returns a stream as MutableObject does, creating the key if it is missing.
func (e *Entry) MutableStream() *Stream {
	s, ok := e.MutableObject().(*Stream)
	if !ok {
		s = new(Stream)
		e.SetObject(s)
	}
	return s
}

// Type implements Object.
func (s *Stream) Type() Type { return TypeStream }

// UsedBytes implements Object.
func (s *Stream) UsedBytes() int64 { return int64(unsafe.Sizeof(*s)) + s.owner.UsedBytes }

// Clone implements Object, in O(1).
func (s *Stream) Clone() Object {
	clone := *s
	clone.owner = s.owner.Fork()
	return &clone
}

// Len returns the number of entries.
func (s *Stream) Len() int { return s.length }

// FirstID returns the id of the first entry, or zero if there is none.
func (s *Stream) FirstID() StreamID { return s.firstID }

// TopID returns the id of the last entry, or zero if there is none.
func (s *Stream) TopID() StreamID {
	n := s.lastNode()
	if n == nil {
		return StreamID{}
	}
	return n.id(len(n.live) - 1)
}

func (s *Stream) lastNode() *streamNode {
	if s.length == 0 {
		return nil
	}
	return s.nodes.Value(s.nodes.Len() - 1)
}

// Add appends an entry of fields and values in turn. Its id must be above LastID.
// It starts a new node if the last has had maxNodeEntries.
func (s *Stream) Add(id StreamID, pairs [][]byte, maxNodeEntries int) {
	if last := s.lastNode(); last == nil || !last.hasRoom(pairs, maxNodeEntries) {
		next := newStreamNode(id, pairs, last)
		if last != nil {
			s.editNode(s.nodes.Len()-1, (*streamNode).seal)
		}
		s.pushNode(next)
	}
	s.editNode(s.nodes.Len()-1, func(n *streamNode) { n.add(id, pairs) })
	if s.length++; s.length == 1 {
		s.firstID = id
	}
	s.LastID = id
	s.EntriesAdded++
}

func (s *Stream) pushNode(n streamNode) {
	n.generation = s.owner.Generation
	s.owner.UsedBytes += n.usedBytes()
	s.nodes.Insert(&s.owner, n.baseID.key(new([8]byte)), n)
}

// editNode applies change to a node, first copying it if it is shared.
func (s *Stream) editNode(rank int, change func(*streamNode)) {
	n := s.nodes.Edit(&s.owner, rank)
	before := n.usedBytes()
	if n.generation != s.owner.Generation {
		n.pack, n.live, n.generation = slices.Clone(n.pack), slices.Clone(n.live), s.owner.Generation
	}
	change(n)
	s.owner.UsedBytes += n.usedBytes() - before
}

// streamPlace is a node's rank, and an index among its live entries.
type streamPlace struct{ node, index int }

// place returns where id is or would be, which may be just past a node's entries.
func (s *Stream) place(id StreamID) (at streamPlace, found bool) {
	if s.length == 0 || !s.firstID.Before(id) {
		return at, s.length > 0 && id == s.firstID
	}
	rank, n := s.nodes.Find(id.key(new([8]byte)))
	if n == nil {
		rank = max(rank-1, 0)
		n = s.nodes.Value(rank)
	}
	index := n.countBefore(id)
	return streamPlace{rank, index}, index < len(n.live) && n.id(index) == id
}

// Entry returns the entry with the given id.
func (s *Stream) Entry(id StreamID) (entry StreamEntry, found bool) {
	at, found := s.place(id)
	if !found {
		return entry, false
	}
	n := s.nodes.Value(at.node)
	return n.entry(at.index), true
}

// Range yields the entries from low to high inclusive, or the other way if
// reverse. The entries must not change meanwhile; the groups may.
func (s *Stream) Range(low, high StreamID, reverse bool) iter.Seq[StreamEntry] {
	return func(yield func(StreamEntry) bool) {
		if reverse {
			s.walkBack(low, high, yield)
		} else {
			s.walk(low, high, yield)
		}
	}
}

func (s *Stream) walk(low, high StreamID, yield func(StreamEntry) bool) {
	at, _ := s.place(low)
	for ; at.node < s.nodes.Len(); at = (streamPlace{node: at.node + 1}) {
		for n := s.nodes.Value(at.node); at.index < len(n.live); at.index++ {
			if entry := n.entry(at.index); high.Before(entry.ID) || !yield(entry) {
				return
			}
		}
	}
}

func (s *Stream) walkBack(low, high StreamID, yield func(StreamEntry) bool) {
	at, found := s.place(high)
	if found {
		at.index++
	}
	for _, n := range s.nodes.Range(0, min(at.node+1, s.nodes.Len()), true) {
		for i := min(at.index, len(n.live)) - 1; i >= 0; i-- {
			if entry := n.entry(i); entry.ID.Before(low) || !yield(entry) {
				return
			}
		}
		at.index = s.length
	}
}

// Delete removes an entry, and reports whether it was there.
func (s *Stream) Delete(id StreamID) bool {
	at, found := s.place(id)
	if !found {
		return false
	}
	s.removeEntries(at.node, at.index, at.index+1)
	if s.MaxDeletedID.Before(id) {
		s.MaxDeletedID = id
	}
	return true
}

// removeEntries deletes live entries [from, to) of one node.
func (s *Stream) removeEntries(rank, from, to int) {
	if n := s.nodes.Value(rank); to-from == len(n.live) {
		s.owner.UsedBytes -= n.usedBytes()
		s.nodes.RemoveRange(&s.owner, rank, rank+1)
	} else {
		s.editNode(rank, func(n *streamNode) { n.remove(from, to) })
	}
	s.length -= to - from
	s.firstID = StreamID{}
	if s.length > 0 {
		first := s.nodes.Value(0)
		s.firstID = first.id(0)
	}
}

// StreamTrim says which of the oldest entries to remove.
type StreamTrim struct {
	ByID       bool
	MinID      StreamID // if ByID, the least id to keep
	MaxLen     int64    // otherwise, how many to keep
	WholeNodes bool     // keep a node unless all of it can go
	Limit      int64    // if not 0, stop before a node that would take the total above it
}

// Trim removes entries from the start, and returns how many.
func (s *Stream) Trim(trim StreamTrim) (removed int) {
	for s.length > 0 {
		n := s.nodes.Value(0)
		count := int(min(int64(s.length)-trim.MaxLen, int64(len(n.live))))
		whole := count == len(n.live)
		if trim.ByID {
			count = n.countBefore(trim.MinID)
			whole = count == len(n.live) && n.lastID.Before(trim.MinID)
		}
		if count <= 0 || trim.WholeNodes && !whole || trim.Limit > 0 && int64(removed+count) > trim.Limit {
			break
		}
		s.removeEntries(0, 0, count)
		removed += count
	}
	return removed
}

// NodeCount returns the number of nodes.
func (s *Stream) NodeCount() int { return s.nodes.Len() }

// Nodes yields each node's base id and contents, as an RDB file holds them.
func (s *Stream) Nodes() iter.Seq2[StreamID, listpack.Pack] {
	return func(yield func(StreamID, listpack.Pack) bool) {
		for _, n := range s.nodes.Range(0, s.nodes.Len(), false) {
			if !yield(n.baseID, n.pack) {
				return
			}
		}
	}
}

// AddNode appends a node from outside, and keeps pack. It leaves the stream's
// exported fields to the caller.
func (s *Stream) AddNode(baseID StreamID, pack listpack.Pack) error {
	n, err := parseStreamNode(baseID, pack)
	if err != nil || len(n.live) == 0 {
		return err
	}
	if s.length == 0 {
		s.firstID = n.id(0)
	} else if !s.TopID().Before(baseID) {
		return ErrStreamNode
	}
	s.pushNode(n)
	s.length += len(n.live)
	return nil
}
