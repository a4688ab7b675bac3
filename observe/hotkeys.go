package observe

import (
	"math/rand/v2"
	"time"
)

const (
	// A rate covers the present window and the one before.
	hotWindow = 2 * time.Second
	// The sampling halves after this many samples in a window, down to one in maxHotStride.
	samplesPerStride = 2048
	maxHotStride     = 64

	hotCells      = 1 << 14
	maxCandidates = 1024

	// MaxNameBytes is how much of a key's name is reported.
	MaxNameBytes = 4 << 10
)

// HotKeys estimates the rates of a shard's busiest keys from a random sample of its
// lookups. The shard's lock guards it. The zero value is ready, and has no memory until it is used.
//
// A sampled key first has to outvote the others that hash to its cell, which keys that
// are merely numerous never do. Then it is a candidate, and is counted by itself.
type HotKeys struct {
	skip    int  // lookups before the next sample
	shift   uint // a sample stands for 1<<shift lookups
	samples int  // at this shift, in this window

	windowStart time.Time
	cells       *[hotCells]hotCell
	candidates  map[hotID]*candidate
}

type hotCell struct{ fingerprint, votes int32 }

// hotID is one number, since maps are fastest with such keys, and a node that forwards looks one up for each read.
type hotID uint64

func idOf(db int, hash uint64) hotID { return hotID(hash + uint64(db)) }

type candidate struct {
	HotKey
	since             time.Time
	previous, current int64
}

// HotKey is a key with its rate.
type HotKey struct {
	DB        int
	Name      string // at most MaxNameBytes of it
	NameBytes int
	PerSecond int64
}

// Skips counts a lookup. If it returns false, the caller must pass that one to Sample.
func (h *HotKeys) Skips() bool {
	h.skip--
	return h.skip >= 0
}

// Sample counts a key, with an eye for those that have threshold lookups a second.
func (h *HotKeys) Sample(db int, name []byte, hash uint64, now time.Time, threshold int64) {
	weight := int32(1) << h.shift
	h.roll(now, threshold)
	if h.samples++; h.samples >= samplesPerStride && 1<<h.shift < maxHotStride {
		h.shift, h.samples = h.shift+1, 0
	}
	h.skip = rand.IntN(2<<h.shift - 1) // at random, so as not to keep step with a client's pattern

	id := idOf(db, hash)
	if c := h.candidates[id]; c != nil {
		c.current += int64(weight)
		return
	}
	if h.cells == nil {
		h.cells, h.candidates = new([hotCells]hotCell), map[hotID]*candidate{}
	}
	cell, fingerprint := &h.cells[id%hotCells], int32(hash>>32)
	if cell.fingerprint != fingerprint {
		if cell.votes -= weight; cell.votes < 0 {
			*cell = hotCell{fingerprint, weight}
		}
		return
	}
	if cell.votes += weight; int64(cell.votes) >= threshold/8 && h.makeRoom(int64(cell.votes)) {
		*cell = hotCell{}
		h.candidates[id] = &candidate{HotKey: HotKey{DB: db, Name: string(name[:min(len(name), MaxNameBytes)]), NameBytes: len(name)}, since: now}
	}
}

// Add counts lookups that were made elsewhere, of a key that is hot already.
func (h *HotKeys) Add(db int, hash uint64, lookups int64, now time.Time, threshold int64) {
	h.roll(now, threshold)
	if c := h.candidates[idOf(db, hash)]; c != nil {
		c.current += lookups
	}
}

// makeRoom looks at a few candidates, if there are too many, for one that has had fewer lookups than a newcomer.
func (h *HotKeys) makeRoom(lookups int64) bool {
	if len(h.candidates) < maxCandidates {
		return true
	}
	tries := 4
	for id, c := range h.candidates {
		if c.previous+c.current < lookups {
			delete(h.candidates, id)
			return true
		}
		if tries--; tries == 0 {
			break
		}
	}
	return false
}

// roll begins a new window if one is due, and drops the candidates that have cooled.
func (h *HotKeys) roll(now time.Time, threshold int64) {
	age := now.Sub(h.windowStart)
	if age < hotWindow {
		return
	}
	for id, c := range h.candidates {
		if c.since.Before(h.windowStart) {
			c.since = h.windowStart
		}
		if c.previous, c.current = c.current, 0; age >= 2*hotWindow || now.Sub(c.since) >= time.Second && c.rate(now) <= threshold/4 {
			delete(h.candidates, id)
		}
	}
	if h.cells != nil {
		clear(h.cells[:])
	}
	if h.samples < samplesPerStride/2 {
		h.shift /= 2
	}
	h.windowStart, h.samples = now, 0
}

func (c *candidate) rate(now time.Time) int64 {
	return int64(float64(c.previous+c.current) / max(now.Sub(c.since).Seconds(), 1))
}

// Rate returns a key's lookups a second in O(1), or 0 if it is nowhere near hot.
func (h *HotKeys) Rate(db int, hash uint64, now time.Time) int64 {
	if c := h.candidates[idOf(db, hash)]; c != nil && now.Sub(h.windowStart) < 2*hotWindow {
		return c.rate(now)
	}
	return 0
}

// Warm returns the keys that have over a quarter of the threshold, since several copies may share a hot key's reads.
func (h *HotKeys) Warm(now time.Time, threshold int64) (keys []HotKey) {
	h.roll(now, threshold)
	for _, c := range h.candidates {
		if c.PerSecond = c.rate(now); c.PerSecond > threshold/4 {
			keys = append(keys, c.HotKey)
		}
	}
	return keys
}
