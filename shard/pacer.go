package shard

import "time"

const (
	// A batch fills for this many times as long as the last round took, and for maxLinger at most.
	lingerRounds = 4
	maxLinger    = 3 * time.Millisecond
	// The proposer looks at a filling batch this often, unless a run finds it filled first.
	lingerTick = time.Millisecond
	// A batch that no reply waits for, as with durability async, fills for this many ticks.
	unawaitedTicks = 5
	// A batch of this size has spread the cost of a round thinly enough.
	ampleBatchBytes = 128 << 10
)

// pacer decides when the open batch is cut. A Raft round costs about the same
// however little it carries. Clients that were just answered tend to come
// straight back, so the pacer waits a moment for as many as took part last
// time, and the longer the dearer a round is. A lone client never waits.
type pacer struct {
	timer     *time.Timer
	lingering bool
	ticks     int
}

func (p *pacer) timeUp() <-chan time.Time {
	if !p.lingering {
		return nil
	}
	return p.timer.C
}

func (p *pacer) tick() {
	p.ticks++
	p.timer.Reset(lingerTick)
}

// expectAfter sets what the open batch waits for, when the one before it has committed.
func (e *epoch) expectAfter(committed *Ticket, took time.Duration) {
	e.awaitedRuns = max(committed.runs+e.open.runs, 1)
	e.fillUntil = committed.cutAt.Add(took + min(lingerRounds*took, maxLinger))
}

// isFilled reports whether the open batch has all that is worth waiting for.
func (e *epoch) isFilled(sizeBytes int) bool {
	return e.open.runs >= e.awaitedRuns || sizeBytes >= ampleBatchBytes || e.open.runs > 0 && time.Until(e.fillUntil) <= 0
}

// isDue is called, under the lock, whenever no batch is flying and something has changed.
func (p *pacer) isDue(e *epoch, hasWork bool, sizeBytes int) bool {
	if !hasWork {
		return false
	}
	if p.ticks < unawaitedTicks && !e.open.urgent && !e.isFilled(sizeBytes) {
		if p.timer == nil {
			p.timer = time.NewTimer(lingerTick)
		} else if !p.lingering {
			p.timer.Reset(lingerTick)
		}
		p.lingering, e.lingering = true, true
		return false
	}
	if p.lingering {
		p.timer.Stop()
	}
	p.lingering, p.ticks, e.lingering = false, 0, false
	return true
}
