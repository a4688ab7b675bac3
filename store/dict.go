package store

import (
	"hash/maphash"
	"iter"
	"math/rand/v2"
	"slices"
	"unsafe"
)

// A dict maps byte strings to byte strings, by extendible hashing. The top 32
// bits of a member's hash are its position. Each page holds all the members in
// one aligned range of positions; a full page splits in two, and sparse
// neighbours merge, so no change moves more than a page of elements.
//
// Slices that a dict returns are read-only. A member stays intact for ever, a
// value until that member is set again, so either may be passed back in.
type dict struct {
	seed      maphash.Seed
	directory []uint32    // by the top depth bits of a position: an index into pages
	pages     []*dictPage // in no order
	owner     *dictOwner  // pages with another owner are shared with a clone
	depth     uint8
	deepest   int // pages whose depth is the directory's
	widest    int // at least the slot count of every page
	count     int
	pageBytes int64
}

// A dictOwner is only compared. It has a size so that each has its own address.
type dictOwner struct{ _ byte }

const dictPositions = 1 << 32

func newDict() *dict {
	d := &dict{
		seed:      maphash.MakeSeed(),
		directory: []uint32{0},
		pages:     []*dictPage{nil},
		owner:     new(dictOwner),
		deepest:   1,
	}
	d.install(0, d.newPage(0, 0, 0, 0))
	return d
}

// Len returns the number of members.
func (d *dict) Len() int { return d.count }

// UsedBytes returns the memory that the dict refers to, shared pages included.
func (d *dict) UsedBytes() int64 {
	return int64(unsafe.Sizeof(*d)) + int64(cap(d.directory))*4 + int64(cap(d.pages))*8 + d.pageBytes
}

// Clone returns a dict that shares every page until one side changes it.
func (d *dict) Clone() *dict {
	clone := *d
	clone.directory, clone.pages = slices.Clone(d.directory), slices.Clone(d.pages)
	clone.owner, d.owner = new(dictOwner), new(dictOwner)
	return &clone
}

// Get returns a member's value.
func (d *dict) Get(member []byte) (value []byte, found bool) {
	hash := maphash.Bytes(d.seed, member)
	_, value, found = d.pages[d.pageIndex(hash>>32)].find(hash, member)
	return value, found
}

// Set stores copies of member and value, and reports whether the member is new.
func (d *dict) Set(member, value []byte) (added bool) {
	hash := maphash.Bytes(d.seed, member)
	index := d.pageIndex(hash >> 32)
	page := d.pages[index]
	at, old, found := page.find(hash, member)
	if found {
		if len(old) == 0 && len(value) == 0 {
			return false
		}
		if page.owner != d.owner {
			page = d.rebuild(index, 0)
			at, old, _ = page.find(hash, member)
		}
		if len(old) == len(value) && !page.slots[at].isLong() {
			copy(old, value)
			return false
		}
		d.remove(page, at)
	}

	size := dictInlineBytes(member, value)
	for page.count >= dictPageMembers || page.liveBytes+size > dictPageBytes {
		d.split(index)
		index = d.pageIndex(hash >> 32)
		page = d.pages[index]
	}
	if page.owner != d.owner || !page.hasRoom(size) {
		page = d.rebuild(index, size)
	}
	d.pageBytes -= page.usedBytes()
	page.insert(hash, member, value)
	d.pageBytes += page.usedBytes()
	d.count++
	return !found
}

// Delete removes a member, and reports whether it was there.
func (d *dict) Delete(member []byte) bool {
	hash := maphash.Bytes(d.seed, member)
	index := d.pageIndex(hash >> 32)
	page := d.pages[index]
	at, _, found := page.find(hash, member)
	if !found {
		return false
	}
	if page.owner != d.owner {
		page = d.rebuild(index, 0)
		at, _, _ = page.find(hash, member)
	}
	d.remove(page, at)
	if page.isSparse() {
		d.rebuild(index, 0)
	}
	for d.merge(d.pageIndex(hash >> 32)) {
	}
	return true
}

// All yields every member and its value. The dict must not change meanwhile.
func (d *dict) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(member, value []byte) bool) {
		for _, page := range d.pages {
			for _, slot := range page.slots {
				if slot != 0 && !yield(page.element(slot)) {
					return
				}
			}
		}
	}
}

// A dict's cursor takes 53 bits: restarts (4) | the stamp of its seed (17) | position (32).
const (
	dictStamps        = 1 << 17
	dictRestartsShift = 49
	maxDictRestarts   = 15
)

// Scan visits about count members and returns the next cursor; 0 both starts
// and ends a scan. However the dict changes between calls, a member that stays
// in it is visited exactly once.
//
// Another dict, such as the same value's on another copy, has another order and starts
// again. Its steps are then four times as long, so that even a scan that keeps moving ends.
func (d *dict) Scan(cursor uint64, count int, visit func(member, value []byte)) (next uint64) {
	stamp, restarts := stampOf(d.seed)%dictStamps, min(cursor>>dictRestartsShift, maxDictRestarts)
	if cursor != 0 && cursor/dictPositions%dictStamps != stamp {
		cursor, restarts = 0, min(restarts+1, maxDictRestarts)
	}
	position := d.scanFrom(cursor%dictPositions, min(max(count, 1), d.count+1)<<(2*restarts), visit)
	if position >= dictPositions {
		return 0
	}
	return restarts<<dictRestartsShift | stamp*dictPositions | position
}

func (d *dict) scanFrom(cursor uint64, count int, visit func(member, value []byte)) (next uint64) {
	for cursor < dictPositions && count > 0 {
		page := d.pages[d.pageIndex(cursor)]
		end := uint64(page.first) + page.span()
		if count < page.count {
			end = min(end, cursor+page.span()*uint64(count)/uint64(page.count)+1)
		}
		whole := end-cursor == page.span()
		for _, slot := range page.slots {
			if slot == 0 {
				continue
			}
			if !whole {
				if position := page.position(d.seed, slot); position < cursor || position >= end {
					continue
				}
			}
			visit(page.element(slot))
			count--
		}
		cursor = end
	}
	return cursor
}

// Random returns a member, each with the same probability. The dict must not be empty.
func (d *dict) Random() (member, value []byte) {
	if len(d.pages) == 1 {
		return d.pages[0].random()
	}
	for {
		page := d.pages[rand.IntN(len(d.pages))]
		if at := rand.IntN(d.widest); at < len(page.slots) && page.slots[at] != 0 {
			return page.element(page.slots[at])
		}
	}
}

func (d *dict) pageIndex(position uint64) uint32 {
	return d.directory[position>>(32-d.depth)]
}

func (d *dict) remove(page *dictPage, at int) {
	d.pageBytes -= page.usedBytes()
	page.remove(at)
	d.pageBytes += page.usedBytes()
	d.count--
}

// install puts page, which may be nil, at index and keeps the accounts.
func (d *dict) install(index uint32, page *dictPage) {
	if old := d.pages[index]; old != nil {
		d.pageBytes -= old.usedBytes()
	}
	if d.pages[index] = page; page != nil {
		d.pageBytes += page.usedBytes()
		d.widest = max(d.widest, len(page.slots))
	}
}

// point makes the directory lead to the page at index throughout its range.
func (d *dict) point(index uint32) {
	page := d.pages[index]
	entries := d.directory[uint64(page.first)>>(32-d.depth):][:1<<(d.depth-page.depth)]
	for i := range entries {
		entries[i] = index
	}
}

// rebuild replaces a page by a compact one of our own, with room for one more
// record of extraBytes.
func (d *dict) rebuild(index uint32, extraBytes int) *dictPage {
	old := d.pages[index]
	page := d.newPage(old.first, old.depth, old.count+1, old.liveBytes+extraBytes)
	page.adoptAll(old)
	d.install(index, page)
	return page
}

func (d *dict) split(index uint32) {
	old := d.pages[index]
	if old.depth == d.depth {
		d.resizeDirectory(d.depth + 1)
	}
	middle := uint64(old.first) + old.span()/2
	var sides [dictPageSlots]uint8
	var counts, sizes [2]int
	for at, slot := range old.slots {
		if slot == 0 {
			continue
		}
		if old.position(d.seed, slot) >= middle {
			sides[at] = 1
		}
		counts[sides[at]]++
		sizes[sides[at]] += old.inlineBytes(slot)
	}
	halves := [2]*dictPage{
		d.newPage(old.first, old.depth+1, counts[0], sizes[0]),
		d.newPage(uint32(middle), old.depth+1, counts[1], sizes[1]),
	}
	for at, slot := range old.slots {
		if slot != 0 {
			halves[sides[at]].adopt(old, slot)
		}
	}
	upper := uint32(len(d.pages))
	d.pages = append(d.pages, nil)
	d.install(index, halves[0])
	d.install(upper, halves[1])
	d.point(upper)
	if old.depth+1 == d.depth {
		d.deepest += 2
	}
}

// merge joins a page with the other half of its parent's range, if together
// they fill at most half a page.
func (d *dict) merge(index uint32) bool {
	page := d.pages[index]
	if page.depth == 0 || page.count > dictPageMembers/2 {
		return false
	}
	otherIndex := d.pageIndex(uint64(page.first) ^ page.span())
	other := d.pages[otherIndex]
	count, size := page.count+other.count, page.liveBytes+other.liveBytes
	if other.depth != page.depth || count > dictPageMembers/2 || size > dictPageBytes/2 {
		return false
	}
	merged := d.newPage(min(page.first, other.first), page.depth-1, count, size)
	merged.adoptAll(page)
	merged.adoptAll(other)
	d.install(index, merged)
	d.point(index)
	d.dropPage(otherIndex)
	if page.depth == d.depth {
		if d.deepest -= 2; d.deepest == 0 {
			d.resizeDirectory(d.depth - 1)
		}
	}
	return true
}

func (d *dict) dropPage(index uint32) {
	d.install(index, nil)
	last := uint32(len(d.pages) - 1)
	if index != last {
		d.pages[index], d.pages[last] = d.pages[last], nil
		d.point(index)
	}
	if d.pages = d.pages[:last]; len(d.pages) < cap(d.pages)/4 {
		d.pages = slices.Clone(d.pages)
	}
}

func (d *dict) resizeDirectory(depth uint8) {
	directory := make([]uint32, 1<<depth)
	d.deepest = 0
	for i := range directory {
		directory[i] = d.pageIndex(uint64(i) << (32 - depth))
	}
	if depth < d.depth {
		for _, page := range d.pages {
			if page.depth == depth {
				d.deepest++
			}
		}
	}
	d.directory, d.depth = directory, depth
}
