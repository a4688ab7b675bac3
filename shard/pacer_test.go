package shard

import "testing"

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
