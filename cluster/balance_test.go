package cluster

import (
	"slices"
	"testing"

	"flotilla/internal/testseed"
	"flotilla/slots"
)

func TestSharingEvensOutWeight(t *testing.T) {
	random := testseed.Random(t)
	for range 40 {
		w := evenWorld(t, 2+random.IntN(10))
		var weights [slots.Count]int64
		var total, heaviest int64
		crowded := random.IntN(slots.Count)
		for slot := range weights {
			if weights[slot] = 1; slot < crowded {
				weights[slot] += random.Int64N(1000)
			}
			if random.IntN(2000) == 0 {
				weights[slot] *= 100
			}
			total, heaviest = total+weights[slot], max(heaviest, weights[slot])
		}
		weightOf, slack := func(slot slots.Slot) int64 { return weights[slot] }, total/1000

		moves := w.layout.share(weightOf, slack)
		for _, m := range moves {
			if m.Slots.Len() > maxMoveSlots || slices.ContainsFunc(moves, func(other Move) bool { return other.To == m.From }) {
				t.Fatalf("%+v is too large, or its source also takes", m)
			}
			m.ID = 1
			w.layout.Moves = []Move{m}
			w.check()
			w.layout.finishMove(m.ID, true)
		}
		var sums []int
		for _, s := range w.layout.Shards {
			var sum int64
			for slot := range s.Slots.All() {
				sum += weights[slot]
			}
			sums = append(sums, int(sum))
		}
		// Each shard may miss its share by half a slot, and the last one to take bears all of that.
		if int64(spread(sums)) > slack+heaviest+int64(len(sums))*heaviest/2 {
			t.Fatalf("the shards weigh %v, and the heaviest slot %d", sums, heaviest)
		}
	}
}

func TestPinnedSlotsMoveOnlyWhenTheirNodeLeaves(t *testing.T) {
	w := evenWorld(t, 4)
	pinned := w.layout.Shards[0].Slots
	w.layout.Pinned = pinned
	for w.join(); w.advance(); {
	}
	if got := w.layout.Shards[0].Slots; !slices.Equal(got, pinned) || w.movedSlots == 0 {
		t.Errorf("after %d slots moved, shard 0 has %v", w.movedSlots, got)
	}
	w.layout.leave("n0")
	w.rest()
}
