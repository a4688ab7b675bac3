package shard

import "time"

const (
	// maxLinger bounds the wait for a batch to fill.
	maxLinger = time.Millisecond
	// A batch that no reply waits for, as with durability async, lingers this many times over.
	unawaitedLingers = 5
	// A batch of this size has spread the cost of a round thinly enough.
	ampleBatchBytes = 128 << 10
)

// pacer decides when the open batch is cut. A Raft round costs about the same
// however little it carries. Clients that were just answered tend to come
// straight back, so the pacer waits a moment for as many as took part last
// time. A lone client never waits.
type pacer struct {
	timer     *time.Timer
	lingering bool
	lingers   int // that have run out
}

func (p *pacer) timeUp() <-chan time.Time {
	if !p.lingering {
		return nil
	}
	return p.timer.C
}

func (p *pacer) expire() {
	p.lingers++
	p.timer.Reset(maxLinger)
}

// isDue is called, under the lock, whenever no batch is flying and something has changed.
func (p *pacer) isDue(e *epoch, hasWork bool, sizeBytes int) bool {
	if !hasWork {
		return false
	}
	isLate := p.lingers >= unawaitedLingers || p.lingers > 0 && e.open.runs > 0
	if !isLate && !e.open.urgent && e.open.runs < e.awaitedRuns && sizeBytes < ampleBatchBytes {
		if p.timer == nil {
			p.timer = time.NewTimer(maxLinger)
		} else if !p.lingering {
			p.timer.Reset(maxLinger)
		}
		p.lingering, e.lingering = true, true
		return false
	}
	if p.lingering {
		p.timer.Stop()
	}
	p.lingering, p.lingers, e.lingering = false, 0, false
	return true
}
