package poll

import (
	"fmt"
	"iter"
	"runtime/debug"
	"sync/atomic"
)

// pause is why a turn ends.
type pause uint8

const (
	forNews    pause = iota // input, a deadline or Close
	forChannel              // coroutine.awaited
	toStepAside
)

// A coroutine is resumed by whoever takes it out of parked. News that comes in any other state keeps it from parking.
const (
	running int32 = iota
	parked
	notified
)

// coroutine is a connection's code, and its place in a loop.
type coroutine struct {
	loop  *loop
	state atomic.Int32

	// These belong to the coroutine while it runs, and otherwise to whoever is to resume it.
	next     func() (pause, bool)
	yield    func(pause) bool
	isOnLoop bool
	awaited  <-chan struct{}
}

func newCoroutine(l *loop, serve func()) *coroutine {
	c := &coroutine{loop: l}
	c.next, _ = iter.Pull(func(yield func(pause) bool) {
		defer func() { // iter.Pull raises a panic again in the resumer, where its stack is gone
			if cause := recover(); cause != nil {
				panic(fmt.Sprintf("%v\n\n%s", cause, debug.Stack()))
			}
		}()
		c.yield = yield
		serve()
	})
	return c
}

// resume runs a turn.
func (c *coroutine) resume(isOnLoop bool) {
	for c.isOnLoop = isOnLoop; ; {
		why, isAlive := c.next()
		switch {
		case !isAlive:
		case why == toStepAside:
			go c.resume(false)
		case why == forChannel:
			c.loop.addOnClose(c, c.awaited)
		case !c.state.CompareAndSwap(running, parked):
			continue
		}
		return
	}
}

// notify reports whether the caller must have the coroutine resumed.
func (c *coroutine) notify() bool { return c.state.Swap(notified) == parked }

func (c *coroutine) wake() {
	if c.notify() {
		c.loop.add(c)
	}
}

// expectNews comes before a look at what there is to do, and awaitNews after one that found nothing.
func (c *coroutine) expectNews() { c.state.Store(running) }

func (c *coroutine) awaitNews() { c.yield(forNews) }

func (c *coroutine) stepAside() {
	if c.isOnLoop {
		c.yield(toStepAside)
	}
}

// await returns when done is closed, or at once if no loop would be kept waiting.
func (c *coroutine) await(done <-chan struct{}) {
	select {
	case <-done:
	default:
		if c.awaited = done; c.isOnLoop {
			c.yield(forChannel)
		}
	}
}
