package cluster

import (
	"cmp"
	"math"
	"os"
	"regexp"
	"runtime/metrics"
	"slices"
	"strconv"
	"sync"

	"flotilla/command"
	"flotilla/config"
	"flotilla/raft"
)

// MemoryLimit returns how much the node's copies may hold together: maxmemory
// or, without that, what is safe in its container. 0 means no limit.
func (n *Node) MemoryLimit() (sizeBytes int64) {
	if sizeBytes = n.Config().MaxMemoryBytes; sizeBytes > 0 || containerBytes() == 0 {
		return sizeBytes
	}
	return limitWithin(containerBytes(), strandedBytes())
}

// limitWithin leaves room for free cells, garbage, buffers and the program. What is stranded comes off in steps,
// since every change of the limit is news for all nodes. The first are free, so that deleting always makes some room.
func limitWithin(containerBytes, strandedBytes int64) int64 {
	const fixedBytes, steps, freeSteps = 64 << 20, 32, 2
	stepBytes := max(containerBytes/steps, 16<<20)
	return max(containerBytes/4*3-fixedBytes-max(strandedBytes/stepBytes-freeSteps, 0)*stepBytes, containerBytes/4)
}

// strandedBytes is the room that deleted values have left between others on Go's heap. Only values of their size can use it.
func strandedBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/unused:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// machineBytes is 0 where it is not known.
var machineBytes = sync.OnceValue(func() int64 { return numberIn("/proc/meminfo", `MemTotal:\s*(\d+) kB`) << 10 })

// containerBytes is the cgroup's limit, or 0 if that is no less than the machine has.
var containerBytes = sync.OnceValue(func() int64 {
	limit := cmp.Or(numberIn("/sys/fs/cgroup/memory.max", `^(\d+)`), numberIn("/sys/fs/cgroup/memory/memory.limit_in_bytes", `^(\d+)`))
	if limit >= machineBytes() {
		return 0
	}
	return limit
})

// MemoryBytes returns the memory of the container or else of the machine. It is 0 where neither is known.
func MemoryBytes() int64 { return cmp.Or(containerBytes(), machineBytes()) }

// numberIn returns what the pattern's group matches in a file, or 0.
func numberIn(path, pattern string) (number int64) {
	content, _ := os.ReadFile(path)
	if match := regexp.MustCompile(pattern).FindSubmatch(content); match != nil {
		number, _ = strconv.ParseInt(string(match[1]), 10, 64)
	}
	return number
}

// budgets divides each node's limit among the shards that it holds, in
// proportion to their slots. A shard's budget is the smallest of its shares, so
// no node passes its limit whichever of them leads. One with no limit has none.
func (l *Layout) budgets(cards map[NodeID]card) map[ShardID]int64 {
	weights, budgets := map[ShardID]int64{}, map[ShardID]int64{}
	for _, placed := range l.Shards {
		weights[placed.ID] = int64(max(placed.Slots.Len(), 1))
	}
	for _, m := range l.Moves {
		if m.ID != 0 { // both ends hold the keys for a while
			weights[m.To] += int64(m.Slots.Len())
		}
	}
	for _, node := range l.Members {
		limitBytes := cards[node].MemoryLimit
		if limitBytes == 0 {
			continue
		}
		var held []ShardID
		var total int64
		for _, placed := range l.Shards {
			if _, hasCopy := cards[node].Copies[placed.ID.Group()]; hasCopy || slices.Contains(placed.Nodes, node) {
				held, total = append(held, placed.ID), total+weights[placed.ID]
			}
		}
		for _, id := range held {
			share := max(limitBytes/total*weights[id]+limitBytes%total*weights[id]/total, 1)
			budgets[id] = min(cmp.Or(budgets[id], math.MaxInt64), share)
		}
	}
	return budgets
}

// budgetLocked gives the routes, and the local copies, their budgets.
func (n *Node) budgetLocked(r *Routes) {
	// Not r.placed: a move that has landed may have yet to release its keys, and the source would evict others to pay for them.
	budgets := r.Layout.budgets(n.cards)
	for _, route := range r.Shards {
		if route.BudgetBytes = budgets[route.ID]; route.Local != nil {
			route.Local.SetBudget(route.BudgetBytes)
		}
	}
}

// CapacityBytes returns how much data the cluster can hold, counting one copy of it. 0 means no limit.
func (r *Routes) CapacityBytes() (sum int64) {
	for _, route := range r.Shards {
		if route.BudgetBytes == 0 {
			return 0
		}
		sum += min(route.BudgetBytes, math.MaxInt64-sum)
	}
	return sum
}

func evictionOf(c *config.Config) command.Eviction {
	policy := command.PolicyNamed(c.MaxMemoryPolicy)
	return command.Eviction{
		Policy: policy, LogFactor: c.LFULogFactor, DecayTime: c.LFUDecayTime,
		TracksUse: policy.Order != command.NoEviction || c.MaxMemoryBytes > 0,
	}
}

// retention keeps a shard's files within four times its budget, if maxmemory is
// set: two snapshots, the log between them, and what is written during the second.
func (n *Node) retention(id GroupID) raft.Retention {
	const leastBytes = 16 << 20
	c := n.Config()
	kept := raft.Retention{MinBytes: c.SnapshotMinBytes, GrowthPercent: c.SnapshotGrowthPercent, BacklogBytes: c.BacklogBytes}
	if route := n.Routes().route(id.shard()); c.MaxMemoryBytes > 0 && route != nil && route.BudgetBytes > 0 {
		kept.MaxBytes = max(route.BudgetBytes/4*3, leastBytes)
		kept.BacklogBytes = min(kept.BacklogBytes, max(route.BudgetBytes/8, leastBytes))
	}
	return kept
}
