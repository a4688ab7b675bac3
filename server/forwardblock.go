package server

import (
	"slices"
	"time"

	"flotilla/command"
	"flotilla/gateway"
)

// mayBlock reports whether a request could wait for a key.
func mayBlock(r *command.Request) bool {
	return r.Spec.Flags&command.Blocking != 0 &&
		(r.Spec.Group != command.GroupStream || slices.ContainsFunc(r.Args, func(arg []byte) bool { return is(arg, "block") }))
}

// forwardBlocking sends a blocking command, and again each time that its shard calls for it or may have forgotten it.
// The deadline is zero unless the command has already waited here. See guestWaiter.
func (c *conn) forwardBlocking(r *command.Request, deadline time.Time) {
	var waitsAt *gateway.Link
	defer func() {
		if waitsAt != nil {
			c.notify(waitsAt, gateway.Withdraw)
		}
	}()
	for {
		e := c.errandFor(r, r.Key.Slot, c.accessFor(r.Spec.Flags))
		if deadline.IsZero() || time.Now().Before(deadline) { // as in execute, a timeout is a read like any other
			e.Flags |= gateway.MayBlock
		} else if waitsAt != nil {
			c.notify(waitsAt, gateway.Withdraw)
		}
		c.setAwaited(anyLink)
		reply := c.ask(e)[0]
		timeout, retry, isBlocked := gateway.CutBlocked(reply)
		if !isBlocked {
			c.setAwaited(nil)
			c.reply.Buf = append(c.reply.Buf, reply...)
			return
		}
		if waitsAt != nil && waitsAt != c.forwarding.lastVia {
			c.notify(waitsAt, gateway.Withdraw)
		}
		if waitsAt = c.forwarding.lastVia; deadline.IsZero() && timeout > 0 {
			deadline = time.Now().Add(timeout)
		}
		args, _, _ := gateway.CutRequest(retry, nil)
		r = new(command.Request)
		r.Prepare(args, retry)

		if !c.awaitCall(waitsAt, deadline) || !c.permits(r) {
			return
		}
	}
}

// anyLink is awaited while a command is on its way, since the call for it can overtake the news that it waits.
var anyLink = new(gateway.Link)

func (c *conn) setAwaited(link *gateway.Link) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	if c.forwarding.awaited = link; link == anyLink {
		c.woken.Store(false)
	}
}

// awaitCall sleeps while a command waits at the other end of a link, and reports whether to send it again.
func (c *conn) awaitCall(link *gateway.Link, deadline time.Time) bool {
	c.setAwaited(link)
	if c.beginBlocking(); !link.IsLost() && c.access.users == c.server.users.Load() {
		c.sleep(deadline)
	}
	c.setAwaited(nil)
	switch c.endBlocking() {
	case unblockedByError:
		c.reply.Error(errUnblocked)
	case unblockedByTimeout:
		c.reply.NullArray()
	default:
		c.closed = c.closed || c.socket.HasHungUp()
		return !c.closed
	}
	return false
}

// endForwardedWait wakes the connection if it waits at the other end of a link or, given nil, of any. Any goroutine may call it.
func (c *conn) endForwardedWait(link *gateway.Link) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	if awaited := c.forwarding.awaited; awaited != nil && (link == nil || link == awaited) {
		c.interrupt()
	}
}

// hasGoneWhileBlocked reports whether a command that is held would take an element for a client that has hung up.
func (c *conn) hasGoneWhileBlocked() bool {
	errands := c.forwarding.errands
	return errands[len(errands)-1].Flags&gateway.MayBlock != 0 && c.socket.HasHungUp()
}
