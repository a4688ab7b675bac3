package shard

import (
	"testing"
	"time"
)

func TestOnlyClientsThatWaitForRepliesAreLingeredFor(t *testing.T) {
	var p probe
	lingered := func(batches int, committed Ticket, arrivedRuns int) (count int) {
		for range batches {
			if p.shouldLinger(&committed, arrivedRuns) {
				count++
			}
		}
		return count
	}
	if count := lingered(1000, Ticket{runs: 48}, 1); count != 1000 {
		t.Errorf("%d batches in 1000 lingered for clients that were all in each", count)
	}
	if count := lingered(10_000, Ticket{runs: 10}, 5); count > 50 {
		t.Errorf("%d batches in 10,000 lingered for independent clients", count)
	}
	if count := lingered(1000, Ticket{runs: 48}, 0); count < 1000-maxHastyInterval/2 {
		t.Errorf("only %d batches in 1000 lingered once the first kind was back", count)
	}
	for _, heavy := range []Ticket{{runs: heavyRuns}, {runs: 4, sizeBytes: ampleBatchBytes}} {
		if lingered(1000, Ticket{runs: 10}, 5); lingered(10, heavy, heavy.runs) != 10 {
			t.Errorf("batches of %d runs and %d bytes did not linger", heavy.runs, heavy.sizeBytes)
		}
	}
}

func TestAQuickRoundIsWorthASmallerBatch(t *testing.T) {
	for round, ampleBytes := range map[time.Duration]int{0: 32 << 10, 500 * time.Microsecond: 64 << 10, time.Hour: 128 << 10} {
		e := &epoch{open: newTicket(2)}
		if e.expectAfter(&Ticket{runs: 48}, round); e.isFilled(ampleBytes-1) || !e.isFilled(ampleBytes) {
			t.Errorf("after a round of %v, %d bytes are ample, and not %d", round, e.ampleBytes, ampleBytes)
		}
	}
}
