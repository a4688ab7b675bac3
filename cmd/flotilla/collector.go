package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"flotilla/store"
)

const (
	collectorTick = 200 * time.Millisecond
	// A collection costs in proportion to the heap's pointers, and large values have few. So garbage may grow to the
	// size of what has to be scanned, within these parts of the live heap, or to minGarbageBytes if that is more.
	leastGarbagePart, mostGarbagePart = 16, 4
	minGarbageBytes                   = 32 << 20
	// Under a memory limit, garbage may grow to this part of it, and so may pages that the heap no longer uses.
	partsOfLimit = 24
	// A node that allocates and works less than this in a tick is quiet. After quietTicks of that, it returns
	// its garbage, which would hold up a busy node's replies for some milliseconds.
	quietBytes = 512 << 10
	quietWork  = collectorTick / 4
	quietTicks = 2
)

// paceCollector fits Go's collector to a server whose data is mostly outside
// the heap. By default a small heap is collected many times a second, a large one
// may double, and either keeps a burst's garbage for minutes. GOGC turns this off.
func paceCollector(ctx context.Context, memoryLimit func() int64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/gc/scan/total:bytes"}}
	var percent, quietFor int
	var allocatedAtTick, allocatedAtRelease, discardedAtRelease uint64
	var workedAtTick time.Duration
	for ticks := time.Tick(collectorTick); ctx.Err() == nil; <-ticks {
		metrics.Read(samples)
		live, allocated := max(samples[0].Value.Uint64(), 4<<20), samples[1].Value.Uint64()
		garbageBytes := max(minGarbageBytes, live/leastGarbagePart, min(samples[3].Value.Uint64(), live/mostGarbagePart))
		limitBytes := uint64(memoryLimit())
		if limitBytes > 0 {
			garbageBytes = min(garbageBytes, max(limitBytes/partsOfLimit, minGarbageBytes/2))
		}
		// Setting it stops the world, so small changes are left.
		if wanted := max(int(100*garbageBytes/live), 1); 4*wanted < 3*percent || 3*wanted > 4*percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		worked := processorTime()
		if quietFor++; allocated-allocatedAtTick > quietBytes || worked-workedAtTick > quietWork {
			quietFor = 0
		}
		workedAtTick = worked
		// Deleting a large key allocates nothing, so it starts no collection.
		discarded := uint64(store.DiscardedBytes())
		isDue := quietFor >= quietTicks && allocated-allocatedAtRelease+discarded-discardedAtRelease > max(minGarbageBytes/2, live/4)
		if isDue {
			runtime.GC() // pools give their buffers up in the second cycle
		}
		if allocatedAtTick = allocated; isDue || discarded-discardedAtRelease > max(2*minGarbageBytes, live/2) ||
			limitBytes > 0 && samples[2].Value.Uint64() > 2*garbageBytes {
			allocatedAtRelease, discardedAtRelease = allocated, discarded
			debug.FreeOSMemory()
		}
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
