package observe

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestHistogramSumsCountsAndTravels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		aTime := rapid.Map(rapid.Int64Range(0, int64(time.Minute)), func(nanos int64) time.Duration { return time.Duration(nanos) })
		var timer Timer
		for _, took := range rapid.SliceOf(aTime).Draw(t, "earlier") {
			timer.Record(took)
		}
		earlier, limit := timer.Times(), aTime.Draw(t, "limit")
		var sum time.Duration
		var within, wellWithin int64
		for _, took := range rapid.SliceOf(aTime).Draw(t, "later") {
			timer.Record(took)
			if sum += took; took <= limit {
				within++
			}
			if took <= limit-limit/16 {
				wellWithin++
			}
		}

		var later, growth Histogram
		encoded, err := json.Marshal(new(timer.Times()))
		if err != nil || json.Unmarshal(encoded, &later) != nil || later != timer.Times() {
			t.Fatalf("it does not survive JSON: %s, %v", encoded, err)
		}
		growth.MergeGrowth(&earlier, &later)
		growth.MergeGrowth(&later, &Histogram{}) // a reset
		if got := growth.CountWithin(limit); got > within || got < wellWithin {
			t.Errorf("%d are within the limit, want %d to %d", got, wellWithin, within)
		}
		if got := growth.SumSeconds(); math.Abs(got-sum.Seconds()) > sum.Seconds()/32+1e-12 {
			t.Errorf("the sum is %v s, want %v", got, sum)
		}
	})
}
