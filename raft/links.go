package raft

import (
	"context"
	"net"
	"sync"
	"time"
)

const (
	// dialPatience is how long calls wait for a dial, and how long it keeps another from starting.
	dialPatience = time.Second
	// dialTimeout is how long it goes on, for later calls. On a starved machine, handshakes that
	// were given up and begun again would take the time that any one of them needs to finish.
	dialTimeout = 5 * time.Second
)

// linkPool keeps an instance's connections. A copy has at most a few calls in
// flight to another: entries, a heartbeat and a vote.
type linkPool struct {
	mu       sync.Mutex
	idle     map[CopyID][]*link
	open     map[*link]struct{}
	dialling map[CopyID]*dial // the latest
	closed   bool
}

type dial struct {
	awaitedUntil instant
	done         chan struct{}
	err          error
}

func (in *instance) link(to CopyID) (*link, error) {
	for {
		l, d := in.takeOrDial(to)
		if l != nil {
			return l, nil
		}
		select {
		case <-d.done:
			if d.err != nil {
				return nil, d.err
			}
		case <-time.After(d.awaitedUntil - now()):
			return nil, context.DeadlineExceeded
		}
	}
}

// takeOrDial returns an idle link, or else the dial that may bring one.
func (in *instance) takeOrDial(to CopyID) (*link, *dial) {
	p := &in.links
	p.mu.Lock()
	defer p.mu.Unlock()
	if idle := p.idle[to]; len(idle) > 0 {
		p.idle[to] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	if p.open == nil {
		p.idle, p.open, p.dialling = map[CopyID][]*link{}, map[*link]struct{}{}, map[CopyID]*dial{}
	}
	if d := p.dialling[to]; d == nil || now() >= d.awaitedUntil {
		p.dialling[to] = &dial{awaitedUntil: now() + dialPatience, done: make(chan struct{})}
		go in.dial(to, p.dialling[to])
	}
	return nil, p.dialling[to]
}

func (in *instance) dial(to CopyID, d *dial) {
	defer close(d.done)
	ctx, cancel := context.WithTimeout(in.ctx, dialTimeout)
	defer cancel()
	conn, err := in.g.options.Dial(ctx, to)
	p := &in.links
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dialling[to] == d {
		delete(p.dialling, to)
	}
	switch {
	case err != nil:
		d.err = err
	case p.closed:
		_ = conn.Close()
		d.err = net.ErrClosed
	default:
		l := newLink(conn)
		p.idle[to], p.open[l] = append(p.idle[to], l), struct{}{}
	}
}

// release takes back a link after a call. A failure condemns the idle links to that copy too.
func (p *linkPool) release(to CopyID, l *link, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle[to] = append(p.idle[to], l)
	if failure != nil {
		for _, l := range p.idle[to] {
			_ = l.Close()
			delete(p.open, l)
		}
		delete(p.idle, to)
	}
}

// close also interrupts the calls in flight.
func (p *linkPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for l := range p.open {
		_ = l.Close()
	}
}

// call sends one request. If meanwhile is not nil, it runs while the other side works.
func (in *instance) call(to CopyID, r *request, timeout time.Duration, meanwhile func(*link) error) (answer response, err error) {
	l, err := in.link(to)
	if err != nil {
		return response{}, err
	}
	defer func() { in.links.release(to, l, err) }()
	l.allow(timeout)
	if err := l.sendRequest(r); err != nil {
		return response{}, err
	}
	if meanwhile != nil {
		if err := meanwhile(l); err != nil {
			return response{}, err
		}
	}
	return l.receiveResponse()
}
