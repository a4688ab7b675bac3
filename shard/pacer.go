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
	// A batch of this size has spread the cost of a round thinly enough. So has a part of it, down to a quarter, if the
	// round takes that part of dearRound: it is then better over while the rest of the clients execute.
	ampleBatchBytes = 128 << 10
	dearRound       = time.Millisecond
	// With this many runs in a batch, or half that size, the processor's time counts for more than a wait.
	heavyRuns = 64
	// Up to this part of a batch may miss it, and lingering still counts as having worked.
	stragglerPart = 16
	// Each time that it has not, the batches that do not linger double, up to half this many.
	maxHastyInterval = 511
)

// pacer decides when the open batch is cut. A Raft round costs about the same
// however little it carries. Clients that were just answered tend to come
// straight back, so the pacer waits a moment for as many as took part last
// time, and the longer the dearer a round is. A lone client never waits, and nor do independent ones: see probe.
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
	e.awaitedRuns, e.ampleBytes = max(committed.runs+e.open.runs, 1), ampleBytesFor(took)
	if e.fillUntil = committed.cutAt.Add(took); e.probe.shouldLinger(committed, e.open.runs) {
		e.fillUntil = e.fillUntil.Add(min(lingerRounds*took, maxLinger))
	}
}

func ampleBytesFor(round time.Duration) int {
	return int(ampleBatchBytes * min(max(round, dearRound/4), dearRound) / dearRound)
}

// probe tells clients that wait for their replies from independent ones, whom lingering would only delay.
// The first kind are all in a batch that has lingered, so next to none arrive while it is in flight.
type probe struct {
	isHasty                  bool // the last batch did not linger
	hastyLeft, hastyInterval int  // in batches
}

func (p *probe) shouldLinger(committed *Ticket, arrivedRuns int) bool {
	switch {
	case committed.runs >= heavyRuns || committed.sizeBytes >= ampleBatchBytes/2:
		*p = probe{}
	case p.isHasty:
	case arrivedRuns*stragglerPart <= committed.runs:
		p.hastyInterval = 0
	default:
		p.hastyLeft, p.hastyInterval = p.hastyInterval/2, min(2*p.hastyInterval+1, maxHastyInterval)
	}
	p.isHasty, p.hastyLeft = p.hastyLeft > 0, max(p.hastyLeft-1, 0)
	return !p.isHasty
}

// isFilled reports whether the open batch has all that is worth waiting for.
func (e *epoch) isFilled(sizeBytes int) bool {
	return e.open.runs >= e.awaitedRuns || sizeBytes >= e.ampleBytes || e.open.runs > 0 && time.Until(e.fillUntil) <= 0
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
