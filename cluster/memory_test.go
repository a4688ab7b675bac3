package cluster

import (
	"maps"
	"runtime"
	"testing"

	"flotilla/slots"
)

func TestBudgetsAreTheSmallestShares(t *testing.T) {
	l := &Layout{Members: []NodeID{"a", "b", "c"}, Shards: []ShardLayout{
		{ID: 0, Slots: slots.Ranges{{First: 0, Last: 299}}, Nodes: []NodeID{"a", "b"}},
		{ID: 1, Slots: slots.Ranges{{First: 300, Last: 399}}, Nodes: []NodeID{"b", "c"}},
		{ID: 2, Slots: slots.Ranges{{First: 400, Last: 499}}, Nodes: []NodeID{"c"}},
	}}
	cards := map[NodeID]card{"a": {MemoryLimit: 600}, "b": {MemoryLimit: 4000}}
	if got := l.budgets(cards); !maps.Equal(got, map[ShardID]int64{0: 600, 1: 1000}) {
		t.Errorf("budgets = %v", got)
	}
	l.Moves = []Move{{ID: 1, From: 0, To: 1, Slots: slots.Ranges{{First: 200, Last: 299}}}}
	if got := l.budgets(cards); got[1] != 1600 {
		t.Errorf("the target of a move has %d", got[1])
	}
}

func TestASourceKeepsItsBudgetUntilItHasReleasedTheKeys(t *testing.T) {
	l := &Layout{
		Members: []NodeID{"a"},
		Shards:  []ShardLayout{{ID: 0, Slots: slots.Ranges{{First: 0, Last: 299}}, Nodes: []NodeID{"a"}}, {ID: 1, Slots: slots.Ranges{{First: 300, Last: 399}}, Nodes: []NodeID{"a"}}},
		Moves:   []Move{{ID: 1, From: 0, To: 1, Slots: slots.Ranges{{First: 200, Last: 299}}}},
	}
	n, landed := &Node{cards: map[NodeID]card{"a": {MemoryLimit: 1000}}}, l.withLanded([]uint64{1})
	for layout, want := range map[*Layout]int64{l: 600, landed: 500} {
		source := &Route{ShardLayout: landed.Shards[0]}
		if n.budgetLocked(&Routes{Layout: layout, placed: landed, Shards: []*Route{source}}); source.BudgetBytes != want {
			t.Errorf("with the moves %v, the source has %d bytes, not %d", layout.Moves, source.BudgetBytes, want)
		}
	}
}

func TestALimitLeavesRoomInItsContainer(t *testing.T) {
	for container, want := range map[int64]int64{0: 0, 64 << 20: 16 << 20, 1 << 30: 704 << 20} {
		if got := limitWithin(container, 40<<20); got != want {
			t.Errorf("a container of %d bytes gives %d", container, got)
		}
	}
}

func TestRoomStrandedOnTheHeapComesOffAContainersLimit(t *testing.T) {
	const container, valueBytes, keptOneIn = 512 << 20, 9 << 10, 4
	values := make([][]byte, (128<<20)/valueBytes)
	for i := range values {
		values[i] = make([]byte, valueBytes)
	}
	before := limitWithin(container, strandedBytes())
	for i := range values {
		if i%keptOneIn > 0 {
			values[i] = nil
		}
	}
	runtime.GC()
	if lost := before - limitWithin(container, strandedBytes()); lost < 48<<20 || lost > 80<<20 {
		t.Errorf("96 MB were stranded, and the limit fell by %d MB", lost>>20)
	}
	runtime.KeepAlive(values)
}
