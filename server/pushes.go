package server

import (
	"runtime"
	"sync"
	"time"
)

const (
	// Whoever brings a connection's waiting pushes to this size sends them, so that the pusher cannot be outrun.
	amplePushBytes = 64 << 10
	// keptPushBytes bounds the buffer that a connection keeps for its next pushes.
	keptPushBytes = 2 * amplePushBytes
	// After a round of many writes the pusher rests for as long, and leaves its processor to the publishers.
	dearRound     = 200 * time.Microsecond
	maxPusherRest = time.Millisecond
)

// pusher sends the pushes of idle connections. While its one goroutine goes round them, more gather,
// so a busy channel costs each subscriber one write for many messages.
type pusher struct {
	mu        sync.Mutex
	due       []*outbox
	isRunning bool
}

// push queues a message from any goroutine.
func (o *outbox) push(message []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.admitLocked(len(message)) {
		return
	}
	switch o.heldPushes = append(o.heldPushes, message...); {
	case o.profile.busy:
	case len(o.heldPushes) >= amplePushBytes:
		o.sendHeldLocked()
	case !o.isDue:
		o.isDue = true
		o.server.pusher.add(o)
	}
}

func (o *outbox) sendHeldLocked() {
	if pushes := o.heldPushes; len(pushes) > 0 && !o.claimed {
		o.heldPushes = nil
		if o.sendLocked(pushes); cap(pushes) <= keptPushBytes {
			o.heldPushes = pushes[:0]
		}
	}
}

// sendHeldIfIdleLocked also comes before a connection turns busy, so that no reply overtakes an earlier push.
func (o *outbox) sendHeldIfIdleLocked() {
	if !o.profile.busy {
		o.sendHeldLocked()
	}
}

func (p *pusher) add(o *outbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.due = append(p.due, o); !p.isRunning {
		p.isRunning = true
		go p.run()
	}
}

func (p *pusher) run() {
	var round []*outbox
	for {
		runtime.Gosched() // publishers that are ready go first
		p.mu.Lock()
		round, p.due = p.due, round[:0]
		p.isRunning = len(round) > 0
		p.mu.Unlock()
		if len(round) == 0 {
			return
		}
		began := time.Now()
		for _, o := range round {
			o.mu.Lock()
			o.isDue = false
			o.sendHeldIfIdleLocked()
			o.mu.Unlock()
		}
		clear(round)
		if took := time.Since(began); took >= dearRound {
			time.Sleep(min(took, maxPusherRest))
		}
	}
}
