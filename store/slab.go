package store

import (
	"math"
	"math/bits"
)

const (
	cellAlignment = 2
	minCellBytes  = 16
	maxCellBytes  = slabBytes / 2

	noCell = math.MaxUint16
)

// classBytes lists the cell sizes, and classBySize gives the smallest class
// that holds a multiple of cellAlignment. Sizes are a few percent apart until
// few cells fit a slab, and a whole number of cache lines is always rounded
// up to another.
var classBytes, classBySize = func() (sizes []int, bySize [maxCellBytes/cellAlignment + 1]uint8) {
	for size, filled := minCellBytes, 0; size <= maxCellBytes; {
		step := min(max(1<<bits.Len(uint(size))/64, cellAlignment), cacheLineBytes)
		if step == cacheLineBytes {
			size = slabBytes / (slabBytes / size) &^ (cacheLineBytes - 1)
		}
		for ; filled <= size/cellAlignment; filled++ {
			bySize[filled] = uint8(len(sizes))
		}
		sizes = append(sizes, size)
		size += step
	}
	return sizes, bySize
}()

func classOf(size int) uint8 { return classBySize[uint(size+cellAlignment-1)/cellAlignment] }

// cellKind is what a slab's cells hold.
type cellKind uint8

const (
	rawMemory cellKind = iota // the slab is used whole
	itemCells
	segmentCells
)

// slab describes slabBytes of memory, cut into equal cells.
type slab struct {
	start      address
	pool       *pool // nil for rawMemory
	prev, next *slab // in pool.open
	index      int   // in allocator.slabs
	used       int   // cells
	frontier   int   // cells from this offset on were never used
	firstFree  uint16
	hasNews    bool // one of uses may be news
	walk       slabWalk
	uses       []packedUse // by cell, or nil
}

// freeCell is the start of a cell that is not in use.
type freeCell struct {
	zero uint16 // as an item's header, this means TypeNone
	next uint16 // offset in the slab, or noCell
}

func (s *slab) holds(kind cellKind) bool { return s.pool != nil && s.pool.kind == kind }

// pool is the slabs of one kind and class.
type pool struct {
	open         *slab // list of those that have a free cell
	kind         cellKind
	cellBytes    int
	cellsPerSlab int
	slabs, used  int
}

func (p *pool) link(s *slab) {
	s.prev, s.next = nil, p.open
	if p.open != nil {
		p.open.prev = s
	}
	p.open = s
}

func (p *pool) unlink(s *slab) {
	if s.prev != nil {
		s.prev.next = s.next
	} else {
		p.open = s.next
	}
	if s.next != nil {
		s.next.prev = s.prev
	}
}

// allocator owns the slabs of one database.
type allocator struct {
	memory *memory
	slabs  []*slab
	pools  [segmentCells + 1][]*pool // by kind and class, made on demand
	usage  usage
}

// usage counts a database's bytes, and adds them to its keyspace's.
type usage struct {
	own   int64
	total *int64
}

func (u *usage) add(bytes int64) {
	u.own += bytes
	*u.total += bytes
}

func (a *allocator) poolFor(kind cellKind, size int) *pool {
	if a.pools[kind] == nil {
		a.pools[kind] = make([]*pool, len(classBytes))
	}
	class := classOf(size)
	if a.pools[kind][class] == nil {
		a.pools[kind][class] = &pool{kind: kind, cellBytes: classBytes[class], cellsPerSlab: slabBytes / classBytes[class]}
	}
	return a.pools[kind][class]
}

// allocate returns a cell of at least size bytes, with arbitrary contents.
func (a *allocator) allocate(kind cellKind, size int) address {
	p := a.poolFor(kind, size)
	if p.open == nil {
		s := a.takeSlab()
		s.pool, s.firstFree = p, noCell
		p.link(s)
		p.slabs++
	}
	s := p.open
	cell := s.start + address(s.frontier)
	if s.firstFree == noCell {
		s.frontier += p.cellBytes
	} else {
		cell = s.start + address(s.firstFree)
		s.firstFree = a.nextFree(cell)
	}
	if s.used++; s.used == p.cellsPerSlab {
		p.unlink(s)
	}
	p.used++
	a.usage.add(int64(p.cellBytes))
	return cell
}

func (a *allocator) cellBytes(cell address) int { return a.memory.slabOf(cell).pool.cellBytes }

// suits reports whether a cell holds size bytes, and is no larger than one with spareBytes more would be.
func (a *allocator) suits(cell address, size, spareBytes int) bool {
	cellBytes := a.cellBytes(cell)
	return size <= cellBytes && cellBytes <= classBytes[classOf(size+spareBytes)]
}

func (a *allocator) nextFree(cell address) uint16 { return (*freeCell)(a.memory.at(cell)).next }

func (a *allocator) free(cell address) {
	s := a.memory.slabOf(cell)
	p := s.pool
	*(*freeCell)(a.memory.at(cell)) = freeCell{zero: 0, next: s.firstFree}
	s.firstFree = uint16(cell - s.start)
	if s.used == p.cellsPerSlab {
		p.link(s)
	}
	p.used--
	a.usage.add(-int64(p.cellBytes))
	if s.used--; s.used == 0 {
		p.unlink(s)
		p.slabs--
		a.giveSlab(s)
	}
}

func (a *allocator) takeSlab() *slab {
	s := a.memory.take()
	s.index = len(a.slabs)
	a.slabs = append(a.slabs, s)
	return s
}

// giveSlab moves the last slab into the place of s. A snapshot relies on slabs never moving up.
func (a *allocator) giveSlab(s *slab) {
	if last := pop(&a.slabs); last != s {
		last.index = s.index
		a.slabs[s.index] = last
	}
	a.memory.give(s)
}

// bitset has a bit for each cell of a slab.
type bitset []uint64

// add sets bit i and reports whether it was clear.
func (b bitset) add(i uint32) bool {
	word, bit := &b[i/64], uint64(1)<<(i%64)
	wasClear := *word&bit == 0
	*word |= bit
	return wasClear
}

func (s *slab) cellIndex(cell address) uint32 { return uint32(cell-s.start) / uint32(s.pool.cellBytes) }
