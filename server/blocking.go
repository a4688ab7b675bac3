package server

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"flotilla/command"
	"flotilla/shard"
	"flotilla/slots"
)

// unblocking is what CLIENT UNBLOCK has asked of a connection.
type unblocking uint8

const (
	notUnblocked unblocking = iota
	unblockedByTimeout
	unblockedByError
	unblockedToRecheck // its user has changed
)

const errUnblocked = "UNBLOCKED client unblocked via CLIENT UNBLOCK"

// block waits for the shard to serve a command. It returns the request to execute
// again, after a timeout or a change of leader, or nil if the client has its answer.
func (c *conn) block(slot slots.Slot, wait *command.Wait, deadline time.Time) *command.Request {
	local := c.runShard
	c.woken.Store(false)
	waiter := c.run.Block(&c.session, wait, (*blockedClient)(c))
	if c.beginBlocking(); c.access.users != c.server.users.Load() {
		c.recheckIfBlocked()
	}
	c.sleep(deadline)
	served := local.Unblock(waiter)
	unblocked := c.endBlocking()
	if c.forwards() && errors.Is(c.waitFor(served.Ticket), shard.ErrLost) {
		served.Reply = nil // the next leader still has the element
	}

	switch {
	case served.Reply != nil:
		c.reply.Buf = append(c.reply.Buf, served.Reply...)
		c.await(slot, stakes{wrote: served.Wrote})
		c.noteTickets(local, len(c.pending)-1, served.Ticket, served.Written)
	case unblocked == unblockedByError:
		c.reply.Error(errUnblocked)
	case unblocked == unblockedByTimeout:
		c.reply.NullArray()
	case !c.closed:
		var retry command.Request
		if retry.Prepare(waiter.Args(), nil); c.permits(&retry) {
			return &retry
		}
	}
	return nil
}

// blockedClient is a connection as the shard for which it waits sees it.
type blockedClient conn

func (b *blockedClient) Wake() { (*conn)(b).interrupt() }

// Claim asks the socket itself, since the connection's goroutine may not have run since the client hung up.
func (b *blockedClient) Claim() bool {
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	b.out.claimed = b.out.unblocked == notUnblocked && !b.socket.HasHungUp()
	return b.out.claimed
}

func (b *blockedClient) Release() {
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	b.out.claimed = false
	b.out.sendHeldIfIdleLocked()
}

// beginBlocking sends the replies so far, and lets pushes through.
func (c *conn) beginBlocking() {
	c.state.blocked = true
	c.flush(false)
}

func (c *conn) endBlocking() unblocking {
	c.out.mu.Lock()
	unblocked := c.out.unblocked
	c.state.blocked, c.out.unblocked, c.out.claimed = false, notUnblocked, false
	c.publishProfileLocked(true)
	c.out.mu.Unlock()
	_ = c.socket.SetReadDeadline(time.Time{})
	c.holdUntil = time.Time{}
	c.resumeClock(time.Now())
	return unblocked
}

// sleep waits for interrupt or the deadline, if there is one. It reads on
// meanwhile, since that is how a client that has gone is noticed.
func (c *conn) sleep(deadline time.Time) {
	_ = c.socket.SetReadDeadline(deadline)
	for !c.woken.Load() && !c.closed && !c.server.isClosing() {
		c.spill = slices.Grow(c.spill, 512)
		n, err := c.socket.Read(c.spill[len(c.spill):cap(c.spill)])
		c.spill = c.spill[:len(c.spill)+n]
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if c.closed = err != nil; int64(len(c.spill)) > c.settings.QueryBufferBytes {
			c.dropForInput()
		}
	}
	c.closed = c.closed || c.server.isClosing()
}

// pause is a CLIENT PAUSE.
type pause struct {
	until      time.Time
	writesOnly bool
	over       chan struct{}
	end        func()
}

func (s *Server) startPause(until time.Time, writesOnly bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &pause{until: until, writesOnly: writesOnly, over: make(chan struct{})}
	p.end = sync.OnceFunc(func() {
		s.pause.CompareAndSwap(p, nil)
		close(p.over)
	})
	previous := s.pause.Load()
	if previous != nil {
		if p.writesOnly = writesOnly && previous.writesOnly; previous.until.After(until) {
			p.until = previous.until
		}
		defer previous.end()
	}
	s.pause.Store(p)
	time.AfterFunc(time.Until(p.until), p.end)
}

// mayWrite reports whether CLIENT PAUSE WRITE holds a request that needs access. As in Redis, it holds PFCOUNT.
func mayWrite(r *command.Request, access shard.Access) bool {
	return access == shard.Write || r.Spec.Flags&(command.MayReplicate|command.NoMandatoryKeys) == command.MayReplicate
}

func (c *conn) awaitUnpause(r *command.Request) {
	writes := mayWrite(r, c.accessOf(r)) || r.Spec == execCommand && c.transaction.mayWrite
	for p := c.server.pause.Load(); p != nil && (writes || !p.writesOnly) && !c.server.isClosing(); p = c.server.pause.Load() {
		c.state.paused = true
		c.flush(false)
		c.socket.StepAside()
		select {
		case <-p.over:
		case <-c.server.closing:
		}
		c.state.paused = false
		c.flush(true)
	}
}
