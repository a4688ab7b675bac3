package poll

import "time"

const (
	// A lone client on the same machine is back within a short lull, sooner than a loop can sleep and be woken. After some
	// in a row, the loop waits the next one out. With several clients that would lengthen their waits, and slow Raft down.
	shortLull    = 50 * time.Microsecond
	trustedLulls = 3
	// A thread that gives way to a busy one is away for a whole time slice, where a sleeper would have been woken.
	// The loop then sleeps through its lulls for restFactor times as long, or maxRest.
	longAbsence = time.Millisecond
	restFactor  = 20
	maxRest     = time.Second
)

var clockStart = time.Now()

func now() time.Duration { return time.Since(clockStart) }

// patience decides whether a loop with nothing to do goes to sleep, or gives way to other threads and looks again.
type patience struct {
	lone       *coroutine    // had the whole of the last round
	shortLulls int           // in a row, before its turns
	lullBegan  time.Duration // 0 outside a lull
	restUntil  time.Duration
	isAwake    bool // in this lull
}

// staysAwake is called each time that the loop finds nothing.
func (p *patience) staysAwake(at time.Duration) bool {
	if p.lullBegan == 0 {
		p.lullBegan = at
	}
	p.noteAbsence(at)
	p.isAwake = p.shortLulls >= trustedLulls && at-p.lullBegan < shortLull && at >= p.restUntil
	return p.isAwake
}

func (p *patience) noteRound(round []*coroutine, at time.Duration) {
	p.noteAbsence(at)
	if p.shortLulls++; len(round) > 1 || round[0] != p.lone || p.lullBegan != 0 && at-p.lullBegan > shortLull {
		p.lone, p.shortLulls = round[0], 0
	}
	p.lullBegan, p.isAwake = 0, false
}

func (p *patience) noteAbsence(at time.Duration) {
	if absence := at - p.lullBegan; p.isAwake && absence >= longAbsence {
		p.restUntil = at + min(restFactor*absence, maxRest)
	}
}
