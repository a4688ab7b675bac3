package poll

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// watchEvery is how often the watchdog looks at a busy loop. A turn that it sees twice is left behind.
	watchEvery = 2 * time.Millisecond
	// A loop with a longer round than this is behind, and gives half of it to the spare.
	crowdedTurns = 64
	// After this many turns a loop lets Go's scheduler have its processor, or other goroutines would wait to preempt it.
	turnsPerSlice = 512
)

// loops last as long as the process. There is one for each processor, but the last is a spare without sockets, which
// leaves its processor to other work until it is needed. So with only one processor there are none.
var loops = sync.OnceValue(func() (all []*loop) {
	spare, _ := newLoop(nil)
	for range runtime.GOMAXPROCS(0) - 1 {
		if l, err := newLoop(spare); err == nil {
			all = append(all, l)
		}
	}
	return all
})

// Files returns how many descriptors the loops may keep open for themselves.
func Files() int { return 2 * runtime.GOMAXPROCS(0) }

var connections atomic.Uint64

// nextLoop returns nil if there are none.
func nextLoop() *loop {
	all := loops()
	if len(all) == 0 {
		return nil
	}
	return all[connections.Add(1)%uint64(len(all))]
}

// readiness is what has happened to a socket.
type readiness struct {
	fd                int
	mayRead, mayWrite bool
	isIrregular       bool // it has ended, has failed, or has urgent data
}

// loop resumes coroutines. The goroutine that does so is its runner, and may be replaced during a turn.
type loop struct {
	poller *poller
	spare  *loop // may be nil

	mu       sync.Mutex
	tasks    map[int]*task // by descriptor
	woken    []*coroutine
	awaiting map[<-chan struct{}][]*coroutine
	isAsleep bool

	// The runner's.
	round      []*coroutine
	next       int
	patience   patience
	turnsAwake int

	turns      atomic.Uint64 // odd during one
	leftBehind atomic.Int32  // former runners that are still in their turns
	isWatched  atomic.Bool
	watchdog   *time.Timer
	turnsSeen  atomic.Uint64
}

func newLoop(spare *loop) (*loop, error) {
	p, err := newPoller()
	if err != nil {
		return nil, err
	}
	l := &loop{poller: p, spare: spare, tasks: map[int]*task{}, awaiting: map[<-chan struct{}][]*coroutine{}}
	l.watchdog = time.AfterFunc(time.Hour, l.watch)
	l.watchdog.Stop()
	go l.run()
	return l, nil
}

// admit gives a task its copy of a socket.
func (l *loop) admit(t *task, socket uintptr) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.fd, err = l.poller.addCopy(socket); err == nil {
		l.tasks[t.fd] = t
	}
	return err
}

func (l *loop) forget(fd int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.tasks, fd)
	l.poller.remove(fd)
}

// add has coroutines resumed in the next round.
func (l *loop) add(woken ...*coroutine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.woken = append(l.woken, woken...); l.isAsleep {
		l.isAsleep = false
		l.poller.interrupt()
	}
}

func (l *loop) addOnClose(c *coroutine, done <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiting := l.awaiting[done]
	if l.awaiting[done] = append(waiting, c); len(waiting) > 0 {
		return
	}
	go func() {
		<-done
		l.mu.Lock()
		all := l.awaiting[done]
		delete(l.awaiting, done)
		l.mu.Unlock()
		l.add(all...)
	}()
}

func (l *loop) run() {
	for {
		if l.next == len(l.round) {
			l.gather()
		}
		c := l.round[l.next]
		l.round[l.next] = nil
		// Whatever holds one turn up, such as an election or a slow script, tends to hold the next up too.
		if l.next++; l.leftBehind.Load() > 0 {
			go c.resume(false)
			continue
		}
		turn := l.turns.Add(1)
		l.keepWatched()
		if c.resume(true); !l.turns.CompareAndSwap(turn, turn+1) {
			l.leftBehind.Add(-1)
			return
		}
	}
}

// gather waits until there is a round to run.
func (l *loop) gather() {
	if l.turnsAwake += len(l.round); l.turnsAwake >= turnsPerSlice && !l.sleep() {
		runtime.Gosched()
	}
	for !l.fillRound() {
		if l.patience.staysAwake(now()) {
			giveWay()
		} else {
			l.sleep()
		}
	}
	l.patience.noteRound(l.round, now())
	if half := len(l.round) / 2; len(l.round) > crowdedTurns && l.spare != nil && l.spare.keepsUp() {
		l.spare.add(l.round[half:]...)
		l.round = slices.Delete(l.round, half, len(l.round))
	}
}

func (l *loop) fillRound() (hasTurns bool) {
	events := l.poller.take()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.round, l.woken, l.next, l.isAsleep = l.woken, l.round[:0], 0, false
	for _, e := range events {
		if t := l.tasks[e.fd]; t != nil && t.hear(e) {
			l.round = append(l.round, t.coroutine)
		}
	}
	return len(l.round) > 0
}

// sleep ends at once if a socket has input, but only after Go's poller has been asked for its own events.
func (l *loop) sleep() (hasSlept bool) {
	l.turnsAwake = 0
	l.mu.Lock()
	maySleep := len(l.woken) == 0
	l.isAsleep = maySleep
	l.mu.Unlock()
	if maySleep {
		l.poller.sleep()
	}
	return maySleep
}

func (l *loop) keepsUp() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.woken) == 0
}

func (l *loop) keepWatched() {
	if !l.isWatched.Load() && !l.isWatched.Swap(true) {
		l.watchdog.Reset(watchEvery)
	}
}

// watch replaces a runner that is stuck, and rests while the loop does.
func (l *loop) watch() {
	turn := l.turns.Load()
	isStill := l.turnsSeen.Swap(turn) == turn
	if isStill && turn%2 == 1 && l.turns.CompareAndSwap(turn, turn+1) {
		l.leftBehind.Add(1)
		go l.run()
	}
	if l.isWatched.Store(false); !isStill || l.turns.Load() != turn {
		l.keepWatched()
	}
}
