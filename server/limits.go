package server

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"flotilla/cluster"
	"flotilla/config"
	"flotilla/poll"
	"flotilla/resp"
)

const (
	// reservedFiles are kept from clients, for logs, snapshots and peers.
	reservedFiles = 256
	// trimAfter is how long a connection is idle before it gives up its buffers.
	trimAfter = 2 * time.Second
)

// clientLimit is maxclients, or fewer if the process may not open that many files.
// Go has raised its limit as far as it can.
func clientLimit(c *config.Config) int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return c.MaxClients
	}
	return int(min(uint64(c.MaxClients), files.Cur-min(uint64(reservedFiles+poll.Files()), files.Cur/2)))
}

var defaultOutputBudget = sync.OnceValue(func() int64 {
	return min(cmp.Or(cluster.MemoryBytes()/8, maxOutputBytes), maxOutputBytes)
})

// unreadOutput is what all the clients together have yet to read. Above the budget, those
// that have any wait with their next commands, and those that read nothing are dropped.
type unreadOutput struct{ bytes, clients atomic.Int64 }

// setQueuedLocked keeps the node's total in step with the outbox's.
func (o *outbox) setQueuedLocked(queuedBytes int64) {
	o.server.unread.bytes.Add(queuedBytes - o.queuedBytes)
	o.server.unread.clients.Add(int64(bit(queuedBytes > 0) - bit(o.queuedBytes > 0)))
	o.queuedBytes = queuedBytes
}

func (s *Server) isOverOutputBudget() bool {
	return s.unread.bytes.Load() > s.settings.Load().outputBudget
}

// crowdsOthersLocked is the last resort, for output that comes faster than stuck clients can be told from slow
// ones: with twice the budget taken by others, a client that has fallen behind gets only its share.
func (o *outbox) crowdsOthersLocked(moreBytes int) bool {
	all, budgetBytes := &o.server.unread, o.server.settings.Load().outputBudget
	return (all.bytes.Load()-o.queuedBytes)/2 > budgetBytes && !o.profile.noEvict &&
		o.queuedBytes+int64(moreBytes) > budgetBytes/max(all.clients.Load(), 1)
}

// awaitBudget holds a connection that has unread output for as long as the node has too much.
func (o *outbox) awaitBudget() {
	for o.server.isOverOutputBudget() && !o.server.isClosing() {
		o.mu.Lock()
		progress := o.progress
		o.mu.Unlock()
		if progress == nil {
			return
		}
		o.socket.StepAside()
		select {
		case <-progress:
		case <-time.After(readerPatience):
		}
	}
}

// sweepClients applies the limits that depend on time. It runs every second.
func (s *Server) sweepClients() {
	type laggard struct {
		out         *outbox
		unreadBytes int64
	}
	var stuck []laggard
	now, settings := time.Now(), s.settings.Load()
	for _, c := range s.allConns() {
		o, p := &c.out, &c.out.profile
		o.mu.Lock()
		if o.progress != nil && o.admitLocked(0) && o.progress == o.sweptAt && !p.noEvict {
			stuck = append(stuck, laggard{o, o.queuedBytes})
		}
		isReading := o.progress != nil && o.progress != o.sweptAt
		o.sweptAt = o.progress
		switch idle := now.Sub(p.lastActive); {
		case p.busy || p.blocked || p.paused || isReading:
		case settings.Timeout > 0 && idle > settings.Timeout && !p.monitor && !p.isSubscriber():
			o.abortLocked()
		case idle > trimAfter && o.trimmedAt != p.lastActive:
			o.trimmedAt = p.lastActive
			c.interrupt() // under the lock, so that it cannot end a command's wait
		}
		o.mu.Unlock()
	}

	slices.SortFunc(stuck, func(a, b laggard) int { return cmp.Compare(b.unreadBytes, a.unreadBytes) })
	excessBytes := s.unread.bytes.Load() - settings.outputBudget
	for ; excessBytes > 0 && len(stuck) > 0; stuck = stuck[1:] {
		o := stuck[0].out
		o.mu.Lock()
		o.dropLocked("client-output-total-limit")
		o.mu.Unlock()
		excessBytes -= stuck[0].unreadBytes
	}
}

// trim gives up the buffers that a busy time has left behind.
func (c *conn) trim() {
	if c.reader.Buffered() == 0 {
		c.reader = resp.Reader{}
	}
	if len(c.transaction.queue) == 0 {
		c.transaction.queue = nil
	}
	if len(c.reply.Buf) == 0 {
		c.reply.Buf, c.expectedReplyBytes = nil, 0
	}
	c.out.mu.Lock()
	c.out.heldPushes = slices.Clone(c.out.heldPushes)
	c.out.mu.Unlock()
	c.batch, c.pending = nil, nil
	c.forwarding.errands, c.forwarding.used, c.forwarding.courier = nil, nil, courier{}
	c.intake = intake{staged: c.intake.staged}
}
