package store

// The expiry index is a four-way min-heap with one timer for each item that
// has a deadline. The item knows its timer's place, so none is ever left
// behind. A timer may be early: when a deadline is put off, which is what
// constant rewriting does, the heap is corrected only once the timer fires.
// Only the timer of a key that was due while it was hidden is late.

type timer struct {
	atUnixMs int64
	item     address
}

const (
	timerNodeBytes = 16
	timersPerSlab  = slabBytes / timerNodeBytes

	unscheduled = 0
	// rootPlace makes each family of four children one cache line.
	rootPlace = 3

	// A hidden key is looked at again after as long as it is overdue, within these bounds.
	minPostponementMs, maxPostponementMs = 100, 60_000
)

func parentPlace(place int) int { return place/4 + 2 }
func childPlace(place int) int  { return (place - 2) * 4 }

type timerPage [timersPerSlab]timer

type timerHeap struct {
	pages []*timerPage
	slabs []*slab
	count int
}

func (h *timerHeap) at(place int) *timer {
	return &h.pages[uint(place)/timersPerSlab][uint(place)%timersPerSlab]
}

func (h *timerHeap) end() int { return rootPlace + h.count }

// NextDeadline returns a time before which NextDue finds nothing, or NoExpiry if it never will.
func (d *DB) NextDeadline() (unixMs int64) {
	d.keyspace.settleObjects()
	if d.timers.count == 0 {
		return NoExpiry
	}
	return d.timers.at(rootPlace).atUnixMs
}

// NextDue takes one step, of O(log n), towards the key whose own or field's
// expiry time is earliest, if that is at or before unixMs. It reports false
// when nothing is due. Otherwise the entry is either missing, because the step
// only tidied the index, or a key that stays next until the caller deletes it
// or its due fields. Its name is valid until the next call of Random or NextDue. A hidden key is put off instead.
func (d *DB) NextDue(unixMs int64) (e Entry, more bool) {
	if next := d.NextDeadline(); next == NoExpiry || next > unixMs {
		return Entry{}, false
	}
	first := *d.timers.at(rootPlace)
	it := d.item(first.item)
	deadline := d.deadlineOf(it)
	if deadline > first.atUnixMs {
		d.placeTimer(rootPlace, timer{deadline, first.item})
		return Entry{}, true
	}
	e = d.changeableEntryAt(first.item)
	if len(d.dropped) > 0 {
		if at, live := d.lookup(&e.key); live == nil || at != first.item {
			d.unschedule(it)
			return Entry{}, true
		}
	}
	if d.keyspace.Hides(e.key.Slot) {
		d.keyspace.endLoans() // or settling its object would bring the timer back
		d.placeTimer(rootPlace, timer{unixMs + min(max(unixMs-deadline, minPostponementMs), maxPostponementMs), first.item})
		return Entry{}, true
	}
	return e, true
}

// deadlineOf returns the earliest expiry time of the item and its fields.
func (d *database) deadlineOf(it *item) int64 {
	deadline := it.expiresAtUnixMs()
	if object, ok := d.objectOf(it).(FieldExpirer); ok {
		if field := object.NextFieldExpiry(); field != NoExpiry && (deadline == NoExpiry || field < deadline) {
			return field
		}
	}
	return deadline
}

// timeSum adds up times in two halves, so that it cannot overflow.
type timeSum struct{ high, low int64 }

func (s *timeSum) replace(oldUnixMs, newUnixMs int64) {
	s.high += newUnixMs>>32 - oldUnixMs>>32
	s.low += int64(uint32(newUnixMs)) - int64(uint32(oldUnixMs))
}

// TotalTTL returns the sum of the times that the Expiring keys have left.
func (d *DB) TotalTTL(nowUnixMs int64) (ms float64) {
	keys := int64(d.expiring)
	return float64(d.expirySum.high-keys*(nowUnixMs>>32))*(1<<32) + float64(d.expirySum.low-keys*int64(uint32(nowUnixMs)))
}

// setExpiry changes the time of an item, which must have flagTimed unless it is NoExpiry.
func (d *database) setExpiry(at address, it *item, unixMs int64) {
	old := it.expiresAtUnixMs()
	if old == unixMs {
		return
	}
	it.setExpiresAt(unixMs)
	d.expirySum.replace(old, unixMs)
	switch {
	case old == NoExpiry:
		d.expiring++
	case unixMs == NoExpiry:
		d.expiring--
	case unixMs > old:
		return
	}
	d.schedule(at, it)
}

// schedule gives the item a timer that is not late, or none if it has no deadline.
func (d *database) schedule(at address, it *item) {
	deadline, place, h := d.deadlineOf(it), it.place(), &d.timers
	switch {
	case deadline == NoExpiry:
		d.unschedule(it)
	case place == unscheduled:
		if h.end() >= len(h.pages)*timersPerSlab {
			s := d.takeSlab()
			h.slabs, h.pages = append(h.slabs, s), append(h.pages, (*timerPage)(d.memory.at(s.start)))
		}
		h.count++
		d.usage.add(timerNodeBytes)
		d.placeTimer(h.end()-1, timer{deadline, at})
	case deadline < h.at(place).atUnixMs:
		d.placeTimer(place, timer{deadline, at})
	}
}

func (d *database) unschedule(it *item) {
	place, h := it.place(), &d.timers
	if place == unscheduled {
		return
	}
	it.setPlace(unscheduled)
	h.count--
	d.usage.add(-timerNodeBytes)
	if place != h.end() {
		d.placeTimer(place, *h.at(h.end()))
	}
	if h.count == 0 || h.end()%timersPerSlab == 0 {
		pop(&h.pages)
		d.giveSlab(pop(&h.slabs))
	}
}

// placeTimer fills the hole at place with t, sifting up or down as needed.
func (d *database) placeTimer(place int, t timer) {
	h := &d.timers
	fill := func(with timer) {
		*h.at(place) = with
		d.item(with.item).setPlace(place)
	}
	for ; place > rootPlace && h.at(parentPlace(place)).atUnixMs > t.atUnixMs; place = parentPlace(place) {
		fill(*h.at(parentPlace(place)))
	}
	for first := childPlace(place); first < h.end(); first = childPlace(place) {
		earliest := first
		for child := first + 1; child < min(first+4, h.end()); child++ {
			if h.at(child).atUnixMs < h.at(earliest).atUnixMs {
				earliest = child
			}
		}
		if h.at(earliest).atUnixMs >= t.atUnixMs {
			break
		}
		fill(*h.at(earliest))
		place = earliest
	}
	fill(t)
}
