package observe

import (
	"encoding/json"
	"math"
	"math/bits"
	"sync"
	"time"
)

// Each doubling of a time is split into 1<<stepBits buckets, up to some 18 minutes.
const (
	stepBits    = 4
	maxTimeBits = 40
)

// Histogram is a distribution of times, to within a sixteenth.
type Histogram struct {
	total  int64
	counts [(maxTimeBits - stepBits + 1) << stepBits]int64
}

func bucketOf(took time.Duration) int {
	nanos := uint64(min(max(took, 0), 1<<maxTimeBits-1))
	shift := max(bits.Len64(nanos)-stepBits-1, 0)
	return shift<<stepBits + int(nanos>>shift)
}

// longestIn returns the longest time that falls in a bucket.
func longestIn(bucket int) time.Duration {
	shift := max(bucket>>stepBits-1, 0)
	return time.Duration(bucket-shift<<stepBits+1)<<shift - 1
}

func (h *Histogram) add(took time.Duration, weight int64) {
	h.total += weight
	h.counts[bucketOf(took)] += weight
}

// Merge adds the times of other.
func (h *Histogram) Merge(other *Histogram) {
	h.total += other.total
	for i, count := range &other.counts {
		h.counts[i] += count
	}
}

// MergeGrowth adds the times that later has gained since earlier. A count that has shrunk was reset, and adds none.
func (h *Histogram) MergeGrowth(earlier, later *Histogram) {
	for bucket, count := range &later.counts {
		h.add(longestIn(bucket), max(count-earlier.counts[bucket], 0))
	}
}

// Count returns how many times it holds.
func (h *Histogram) Count() int64 { return h.total }

// CountWithin returns how many are known not to exceed limit.
func (h *Histogram) CountWithin(limit time.Duration) (count int64) {
	for _, n := range h.counts[:bucketOf(limit+1)] {
		count += n
	}
	return count
}

// SumSeconds estimates the sum of the times from the middles of their buckets.
func (h *Histogram) SumSeconds() (sum float64) {
	var shortest time.Duration
	for bucket, count := range &h.counts {
		sum += float64(count) * (shortest + longestIn(bucket)).Seconds() / 2
		shortest = longestIn(bucket) + 1
	}
	return sum
}

// MarshalJSON writes the buckets that are in use, each under its longest time in nanoseconds.
func (h *Histogram) MarshalJSON() ([]byte, error) {
	counts := map[time.Duration]int64{}
	for bucket, count := range &h.counts {
		if count > 0 {
			counts[longestIn(bucket)] = count
		}
	}
	return json.Marshal(counts)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (h *Histogram) UnmarshalJSON(encoded []byte) error {
	var counts map[time.Duration]int64
	err := json.Unmarshal(encoded, &counts)
	*h = Histogram{}
	for took, count := range counts {
		h.add(took, count)
	}
	return err
}

// IsEmpty reports whether it holds no time.
func (h *Histogram) IsEmpty() bool { return h.total == 0 }

// Percentile returns a time that percent of all do not exceed.
func (h *Histogram) Percentile(percent float64) time.Duration {
	left := min(max(int64(math.Ceil(percent/100*float64(h.total))), 1), h.total)
	for bucket, count := range &h.counts {
		if left -= count; left <= 0 {
			return longestIn(bucket)
		}
	}
	return 0
}

// Step says how many calls took no longer than a time.
type Step struct{ Micros, Calls int64 }

// Doublings spreads calls over times that double from 1024 ns, as Redis's do. It leaves out those that add none.
func (h *Histogram) Doublings(calls int64) (steps []Step) {
	var seen, listed int64
	for bucket, count := range &h.counts {
		seen += count
		if end := longestIn(bucket) + 1; seen > 0 && end >= 1024 && end&(end-1) == 0 {
			if share := int64(math.Round(float64(calls) * float64(seen) / float64(h.total))); share > listed {
				steps, listed = append(steps, Step{end.Microseconds(), share}), share
			}
		}
	}
	return steps
}

// Timer gathers the times of some background work. The zero value is empty.
type Timer struct {
	mu    sync.Mutex
	times Histogram
}

// Record adds one time.
func (t *Timer) Record(took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.times.add(took, 1)
}

// Times returns all that have been recorded.
func (t *Timer) Times() Histogram {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.times
}
