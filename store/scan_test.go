package store

import (
	"fmt"
	"testing"
)

const maxExactDouble = 1 << 53

func TestACursorFromAnotherProcessStartsItsSlotAgain(t *testing.T) {
	own := cursorStamp
	defer func() { cursorStamp = own }()
	for depth := range 20 {
		cursorStamp = own
		p := position{slot: 16383, segment: 1<<depth - 1, depth: depth, tag: 255 * tagsPerStep}
		cursor := p.cursor()
		if got := positionOf(cursor); got != p || cursor >= maxExactDouble {
			t.Errorf("%+v became %x, and then %+v", p, cursor, got)
		}
		if cursorStamp++; positionOf(cursor) != (position{slot: p.slot}) {
			t.Errorf("another process goes on from %+v", positionOf(cursor))
		}
	}
}

func TestAScanThatMovesBetweenCopiesOfADictMissesNothing(t *testing.T) {
	const members = 5000
	copies := [2]*dict{newDict(), newDict()}
	for stampOf(copies[0].seed)%dictStamps == stampOf(copies[1].seed)%dictStamps {
		copies[1] = newDict()
	}
	for i := range members {
		for _, d := range copies {
			d.Set(fmt.Append(nil, i), nil)
		}
	}
	for _, callsPerCopy := range []int{1, 200} {
		seen := map[string]bool{}
		for calls, cursor := 0, uint64(0); calls == 0 || cursor != 0; calls++ {
			cursor = copies[calls/callsPerCopy%2].Scan(cursor, 10, func(member, _ []byte) { seen[string(member)] = true })
			if cursor >= maxExactDouble || calls > members {
				t.Fatalf("the cursor is %x after %d calls", cursor, calls)
			}
		}
		if len(seen) != members {
			t.Errorf("moving every %d calls, it met %d of %d members", callsPerCopy, len(seen), members)
		}
	}
}
