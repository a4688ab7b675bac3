package gateway

import "flotilla/slots"

// Footprint is what a command may touch.
type Footprint struct {
	Slot   slots.Slot
	IsWide bool // any slot
	Writes bool
}

// Successors are the commands of a pipeline, after a given one, that have run or may have. The zero value is none.
type Successors struct{ touched, written footprints }

type footprints struct {
	slots          slots.Set
	hasAny, isWide bool
}

// Add adds a command.
func (s *Successors) Add(f Footprint) {
	if s.touched.add(f); f.Writes {
		s.written.add(f)
	}
}

// Forbid reports whether it is too late to run a command, because it would see one of its successors' writes or they have missed its own.
func (s *Successors) Forbid(f Footprint) bool {
	return s.written.meet(f) || f.Writes && s.touched.meet(f)
}

// HaveWritten reports whether any of them is a write.
func (s *Successors) HaveWritten() bool { return s.written.hasAny }

func (all *footprints) add(f Footprint) {
	all.slots.Put(f.Slot)
	all.hasAny, all.isWide = true, all.isWide || f.IsWide
}

func (all *footprints) meet(f Footprint) bool {
	return all.isWide || f.IsWide && all.hasAny || all.slots.Has(f.Slot)
}
