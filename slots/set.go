package slots

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/bits"
	"strconv"
)

// Range is the slots from First to Last.
type Range struct {
	First Slot `json:"first"`
	Last  Slot `json:"last"`
}

// Every is all the slots.
var Every = Range{0, Count - 1}

func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Ranges is a set of slots in its compact form: sorted, with no two ranges touching.
type Ranges []Range

// Len returns the number of slots.
func (ranges Ranges) Len() (count int) {
	for _, r := range ranges {
		count += int(r.Last-r.First) + 1
	}
	return count
}

// All yields the slots in order.
func (ranges Ranges) All() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for _, r := range ranges {
			for slot := r.First; slot <= r.Last; slot++ {
				if !yield(slot) {
					return
				}
			}
		}
	}
}

// With returns the union. The other ranges may be in any order.
func (ranges Ranges) With(other ...Range) Ranges {
	set := ranges.Set()
	set.Add(other)
	return set.Ranges()
}

// Without returns the difference.
func (ranges Ranges) Without(other ...Range) Ranges {
	set := ranges.Set()
	set.Remove(other)
	return set.Ranges()
}

// Set returns the form that answers Has at once.
func (ranges Ranges) Set() (s Set) {
	s.Add(ranges)
	return s
}

// Collect returns the ranges of slots in any order.
func Collect(list []Slot) Ranges {
	var s Set
	for _, slot := range list {
		s.Put(slot)
	}
	return s.Ranges()
}

// Set is a set of slots. The zero Set is empty.
type Set [Count / 64]uint64

// Has reports whether slot is in the set.
func (s *Set) Has(slot Slot) bool { return s[slot/64]&(1<<(slot%64)) != 0 }

// Put adds one slot.
func (s *Set) Put(slot Slot) { s[slot/64] |= 1 << (slot % 64) }

// Add adds ranges, in any order.
func (s *Set) Add(ranges []Range) {
	for slot := range Ranges(ranges).All() {
		s.Put(slot)
	}
}

// Remove removes ranges, in any order.
func (s *Set) Remove(ranges []Range) {
	for slot := range Ranges(ranges).All() {
		s[slot/64] &^= 1 << (slot % 64)
	}
}

// Ranges returns the compact form, which is never nil.
func (s *Set) Ranges() Ranges {
	ranges := Ranges{}
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			slot := Slot(i*64 + bits.TrailingZeros64(word))
			if last := len(ranges) - 1; last >= 0 && ranges[last].Last+1 == slot {
				ranges[last].Last = slot
			} else {
				ranges = append(ranges, Range{slot, slot})
			}
		}
	}
	return ranges
}

// UnmarshalJSON refuses a range that is none.
func (r *Range) UnmarshalJSON(encoded []byte) error {
	type plain Range
	if err := json.Unmarshal(encoded, (*plain)(r)); err != nil {
		return err
	}
	if r.First > r.Last || r.Last >= Count {
		return fmt.Errorf("%v is not a range of slots", *r)
	}
	return nil
}
