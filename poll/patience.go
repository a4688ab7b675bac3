package poll

import "time"

const (
	// A sleep costs the loop and the client that ends it as much as about ten looks for work. Each turn after a
	// round's first earns a few, so staying awake never adds more than a part to the cost of the work itself.
	looksPerTurn = 4
	maxLooks     = 64
	// A lone client on the same machine is back within a short lull. After some in a row, the loop waits the next one
	// out. With several clients that would lengthen the worst waits, by keeping the loop on a processor with them.
	shortLull    = 50 * time.Microsecond
	trustedLulls = 3
	// A thread that gives way to a busy one is away for a whole time slice, where a sleeper would have been woken.
	// Each turn earns some time for such absences, and a loop that has overdrawn that sleeps through its lulls.
	longAbsence      = time.Millisecond
	allowancePerTurn = 3 * time.Microsecond
	maxAllowance     = 20 * time.Millisecond
)

var clockStart = time.Now()

func now() time.Duration { return time.Since(clockStart) }

// patience decides whether a loop with nothing to do goes to sleep, or gives way to other threads and looks again.
type patience struct {
	looks      int
	lone       *coroutine    // had the last turn
	shortLulls int           // in a row, before its turns
	lullBegan  time.Duration // 0 outside a lull
	gaveWayAt  time.Duration // 0 unless that was the loop's last step
	allowance  time.Duration
}

// staysAwake is called each time that the loop finds nothing.
func (p *patience) staysAwake(now func() time.Duration) bool {
	at := now()
	if p.noteReturn(at); p.lullBegan == 0 {
		p.lullBegan = at
	}
	if p.allowance > 0 && (p.looks > 0 || p.shortLulls >= trustedLulls && at-p.lullBegan < shortLull) {
		p.looks, p.gaveWayAt = max(p.looks-1, 0), at
	}
	return p.gaveWayAt != 0
}

func (p *patience) noteRound(round []*coroutine, now func() time.Duration) {
	turns := len(round)
	if turns > 1 || round[0] != p.lone {
		p.lone, p.shortLulls = round[0], 0
	}
	p.allowance = min(p.allowance+time.Duration(turns)*allowancePerTurn, maxAllowance)
	if p.looks = min(p.looks+(turns-1)*looksPerTurn, maxLooks); p.lullBegan == 0 {
		return
	}
	at := now()
	if p.shortLulls++; at-p.lullBegan > shortLull {
		p.shortLulls = 0
	}
	p.noteReturn(at)
	p.lullBegan = 0
}

func (p *patience) noteReturn(at time.Duration) {
	if absence := at - p.gaveWayAt; p.gaveWayAt != 0 && absence >= longAbsence {
		p.allowance -= min(absence, maxAllowance)
	}
	p.gaveWayAt = 0
}
