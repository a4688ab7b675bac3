package load

import (
	"context"
	"slices"
	"time"
)

const (
	// One lane in hotEvery has hot keys: it uses single keys, and changes them hotRarity times less often.
	hotEvery  = 3
	hotRarity = 10
)

// Balance makes the clients those of a load balancer in front of gateways: each operation goes to any node, and some
// keys are mostly read. It comes before Start.
func (l *Load) Balance() {
	l.isBalanced = true
	for i, lane := range l.lanes {
		lane.isHot = i%hotEvery == 0
	}
}

// probesPerNode is lower in a balanced load, whose operations reach every node anyway.
func (l *Load) probesPerNode() int {
	if l.isBalanced {
		return 1
	}
	return probesPerNode
}

// Withdraw takes a node out of a balanced load until the next SetNodes, and waits for the operations that it has.
func (l *Load) Withdraw(ctx context.Context, addr string) {
	if !l.isBalanced {
		return
	}
	l.nodes.set(slices.DeleteFunc(slices.Clone(l.nodes.all()), func(other string) bool { return other == addr }))
	for _, lane := range l.lanes {
		for lane.isUsing(addr) && Sleep(ctx, time.Millisecond) {
		}
	}
}

func (l *lane) isUsing(addr string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inFlight[addr] > 0
}
