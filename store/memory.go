package store

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	cacheLineBytes = 64
	slabBytes      = 64 << 10
	hugePageBytes  = 2 << 20
	arenaBytes     = 32 << 20
	slabsPerArena  = arenaBytes / slabBytes

	// addressBits limits a keyspace to 1 TB of slabs.
	addressBits = 40
	// smallPageBytes of a keyspace do without huge pages, so that a small one stays small.
	smallPageBytes = 4 << 20
)

// address locates a byte of a keyspace's memory.
type address uint64

// memory hands out slabs from arenas that it maps from the system.
type memory struct {
	arenas    []arena
	starts    []unsafe.Pointer // of the arenas, side by side for the sake of lookups
	firstOpen int              // no arena before this one has blank slabs
	spare     []*slab          // unused but still resident
	inUse     int
	demand    int // slabs taken lately
	warming   sync.WaitGroup
}

type arena struct {
	bytes []byte // nil while unmapped
	slabs []slab
	blank []*slab // unused and not resident
	holed bool    // some slabs were given back to the system
}

func (m *memory) at(a address) unsafe.Pointer {
	return unsafe.Add(m.starts[a/arenaBytes], a%arenaBytes)
}

func (m *memory) slabOf(a address) *slab {
	return &m.arenas[a/arenaBytes].slabs[a%arenaBytes/slabBytes]
}

// take returns a slab with arbitrary contents.
func (m *memory) take() *slab {
	m.inUse++
	m.demand++
	if len(m.spare) > 0 {
		return pop(&m.spare)
	}
	for len(m.mapped(m.firstOpen).blank) == 0 {
		m.firstOpen++
	}
	a := &m.arenas[m.firstOpen]
	s := pop(&a.blank)
	switch {
	case a.holed && len(a.blank) == 0:
		a.holed = false
		adviseHugePages(a.bytes, true)
	case !a.holed && s.start%hugePageBytes == 0 && s.start >= smallPageBytes:
		m.warm(s.start + hugePageBytes)
	}
	return s
}

// mapped returns an arena, at most one past the last, mapping it if need be.
func (m *memory) mapped(index int) *arena {
	if index == len(m.arenas) {
		m.arenas, m.starts = append(m.arenas, arena{}), append(m.starts, nil)
	}
	a := &m.arenas[index]
	if a.bytes == nil {
		a.open(address(index) * arenaBytes)
		m.starts[index] = unsafe.Pointer(&a.bytes[0])
	}
	return a
}

// warm has another goroutine fault in the huge page that is needed next. In a
// virtual machine that can take many milliseconds, too long to hold the lock.
func (m *memory) warm(start address) {
	if a := m.mapped(int(start / arenaBytes)); !a.holed {
		page := a.bytes[start%arenaBytes:][:hugePageBytes]
		m.warming.Go(func() { populate(page) })
	}
}

func (m *memory) give(s *slab) {
	*s = slab{start: s.start}
	m.spare = append(m.spare, s)
	m.inUse--
}

// trim returns a few spare slabs to the system. It keeps some for the next writes, and
// more while those are in demand: a slab that comes back costs sixteen page faults under the lock.
func (m *memory) trim() (more bool) {
	const slabsPerStep = 16
	reserve := min(m.inUse, 8) + m.inUse/1024 + min(m.demand, m.inUse/16)
	for range min(len(m.spare)-reserve, slabsPerStep) {
		s := pop(&m.spare)
		index := int(s.start / arenaBytes)
		m.firstOpen = min(m.firstOpen, index)
		m.arenas[index].release(s)
		// The next arena may have been mapped only to be warmed.
		for ; index < len(m.arenas) && len(m.arenas[index].blank) == slabsPerArena; index++ {
			m.unmap(index)
		}
	}
	return len(m.spare) > reserve
}

func (m *memory) unmap(index int) {
	m.warming.Wait()
	if bytes := m.arenas[index].bytes; bytes != nil {
		_ = unix.Munmap(bytes) // fails only for what Mmap did not return
	}
	m.arenas[index], m.starts[index] = arena{}, nil
}

func (m *memory) close() {
	for i := range m.arenas {
		m.unmap(i)
	}
	m.firstOpen, m.spare, m.inUse, m.demand = 0, nil, 0, 0
}

// open maps the arena. Like Go's own allocator, it cannot go on without memory.
func (a *arena) open(start address) {
	if start>>addressBits != 0 {
		panic("store: out of memory: a shard holds at most 1 TB")
	}
	bytes, err := unix.Mmap(-1, 0, arenaBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		panic(fmt.Sprintf("store: out of memory: %v", err))
	}
	adviseHugePages(bytes, true)
	if start == 0 {
		adviseHugePages(bytes[:smallPageBytes], false)
	}
	*a = arena{bytes: bytes, slabs: make([]slab, slabsPerArena), blank: make([]*slab, 0, slabsPerArena)}
	for i := range slices.Backward(a.slabs) {
		a.slabs[i].start = start + address(i)*slabBytes
		a.blank = append(a.blank, &a.slabs[i])
	}
}

func (a *arena) release(s *slab) {
	a.blank = append(a.blank, s)
	if !a.holed {
		a.holed = true
		adviseHugePages(a.bytes, false) // or the kernel would fill the holes again
	}
	_ = unix.Madvise(a.bytes[s.start%arenaBytes:][:slabBytes], adviceRelease) // at worst it stays resident
}

// pop removes and returns the last element of a stack.
func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = slices.Delete(*stack, last, last+1)
	return top
}
