package store

import "slices"

// Maintain does one short slice of background work, and reports whether more
// is waiting: it frees what was flushed or dropped, empties sparse slabs and
// returns memory to the system. It frees nothing that a running snapshot
// needs, and moves nothing while that has fallen behind.
func (k *Keyspace) Maintain() (more bool) {
	k.Draft() // discards an abandoned one
	if k.memory.trim() {
		return true
	}
	for i, d := range k.flushed {
		if d.walk == nil {
			if !d.freeSlabs() {
				k.flushed = slices.Delete(k.flushed, i, i+1)
			}
			return true
		}
	}
	if k.FreeDropped() {
		return true
	}
	for _, d := range k.dbs {
		if len(d.dropped) == 0 && (d.walk == nil || len(k.snapshot.queue) <= 1) && d.compact() {
			return true
		}
	}
	k.memory.demand /= 2
	return false
}

// Unfreed returns how many flushed databases and dropped slots Maintain has yet to free.
func (k *Keyspace) Unfreed() int {
	count := len(k.flushed)
	for _, d := range k.dbs {
		count += len(d.dropped)
	}
	return count
}

// FreeDropped frees some keys of dropped slots, and reports whether it could.
func (k *Keyspace) FreeDropped() bool {
	for i := range k.dbs {
		if d := k.dbs[i]; d.walk == nil && d.freeDropped() {
			return true
		}
	}
	return false
}

// freeSlabs frees some slabs of a flushed database.
func (d *database) freeSlabs() (more bool) {
	const slabsPerStep = 256
	for range min(len(d.slabs), slabsPerStep) {
		d.memory.give(pop(&d.slabs))
	}
	return len(d.slabs) > 0
}

// freeDropped frees one segment of the oldest dropped table, if there is one.
func (d *database) freeDropped() bool {
	if len(d.dropped) == 0 {
		return false
	}
	s := pop(&d.dropped[0])
	if len(d.dropped[0]) == 0 {
		d.dropped = d.dropped[1:]
	}
	d.prefetchItems(s)
	for _, at := range d.bucketsOf(s).all() {
		d.freeItem(at)
	}
	d.freeSegment(s)
	return true
}

// compact empties one slab of a pool that wastes memory, if there is one.
// Every item must be in a table, so no dropped slot may be waiting.
func (d *database) compact() bool {
	for _, pools := range d.pools {
		for _, p := range pools {
			if p != nil && p.isSparse() {
				d.evacuate(p.sparseSlab())
				return true
			}
		}
	}
	return false
}

// isSparse implies that any one slab's cells fit in the others.
func (p *pool) isSparse() bool {
	free := p.slabs*p.cellsPerSlab - p.used
	return free >= 2*p.cellsPerSlab && free > p.used/16
}

// sparseSlab returns the emptiest of a few open slabs.
func (p *pool) sparseSlab() *slab {
	best := p.open
	for s, tries := best, 32; s != nil && tries > 0; s, tries = s.next, tries-1 {
		if s.used < best.used {
			best = s
		}
	}
	return best
}

// evacuate moves all cells out of an open slab, which is thereby freed.
func (d *database) evacuate(s *slab) {
	var words [slabBytes / minCellBytes / 64]uint64
	free := bitset(words[:])
	for offset := s.firstFree; offset != noCell; offset = d.nextFree(s.start + address(offset)) {
		free.add(s.cellIndex(s.start + address(offset)))
	}
	p := s.pool
	for cell := s.start; s.pool == p; cell += address(p.cellBytes) {
		if !free.add(s.cellIndex(cell)) {
			continue
		}
		if p.open == s { // new cells come from the first open slab
			other := s.next
			p.unlink(other)
			p.link(other)
		}
		if p.kind == itemCells {
			d.relocateItem(cell)
		} else {
			d.relocateSegment(cell, p.cellBytes)
		}
	}
}

func (d *database) relocateItem(from address) {
	if d.walk != nil {
		d.walk.preserve(from)
	}
	old := d.item(from)
	key := d.keyOf(old)
	if to, it := d.moveItem(&key, from, old.header(), old.value(), 0); it.has(flagObject) {
		d.objects.at(readHandle(it.value())).item = to
	}
}

// relocateSegment finds the segment's table through one of its keys.
func (d *database) relocateSegment(from address, size int) {
	old := d.bucketsOf(makeSegment(from, size/cacheLineBytes))
	for _, at := range old.all() {
		key := d.keyOf(d.item(at))
		s := d.tableOf(key.Slot).segmentFor(key.Hash)
		*s = makeSegment(d.allocate(segmentCells, size), len(old)) + segment(s.keys())
		copy(d.bucketsOf(*s), old)
		d.free(from)
		return
	}
}
