package server

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/command"
	"flotilla/gateway"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

const (
	// maxBatch is how many requests are prepared together, and so the most that execute in one hold of a shard's lock.
	maxBatch = 64
	// Replies are sent before the end of a pipeline once there are this many bytes of them.
	flushBytes = 1 << 20
	// Sending this many takes as long as several small requests do.
	heavyReplyBytes = 32 << 10
	// keptReplyBytes bounds the reply buffer that a connection keeps between reads. A larger one is pooled, and so stays in the cache.
	keptReplyBytes = 128<<10 - 1
)

// conn is a client's connection. Only its own goroutine touches it, apart from out and woken.
type conn struct {
	server   *Server
	settings *settings // as of the last read
	socket   *socket
	face     face
	created  time.Time
	reader   resp.Reader
	spill    []byte // read while a command was blocked
	out      outbox
	woken    atomic.Bool

	batch    []request
	position int // in batch, of the request being handled
	reply    resp.Writer
	// replyStart is where in reply.Buf the present command's reply begins.
	replyStart int
	// expectedReplyBytes sizes the next buffer, after one has been given up.
	expectedReplyBytes int
	commands           int64
	closed             bool

	session shard.Session
	state   profile
	replies replyMode
	user    *acl.User // the default user for a stranger, who may do nothing with it
	access  access

	// The run that is open, and the replies that wait for a ticket.
	run        *shard.Run
	runShard   *shard.Shard
	runShardID cluster.ShardID
	runSlot    slots.Slot // one of that shard's
	runAccess  shard.Access
	runStart   int  // in pending
	inAtomic   bool // a transaction or a script holds the run open
	inScript   bool
	// isFull says that the shard had no room when the transaction or script began.
	isFull, scriptLacksRoom bool
	stakes                  stakes // of the transaction or script
	scriptSlot              int    // through the gateway, the only one that the script may use; -1 for none
	scriptTime              time.Time
	pending                 []pendingReply
	holdUntil               time.Time // for the commands of this read
	turnedAway              string    // the error that invited a retry of one of them
	prefetched              int       // the requests in batch before this one have been
	lastWrites              map[*shard.Shard]*shard.Ticket

	forwarding forwarding
	visit      *visit // nil unless the connection executes frames for other nodes

	transaction   transaction
	subscriptions [subscriptionKinds]map[string]struct{}
	tracking      tracking
	meter         meter
	syncWishes    syncWishes
	downstream    *downstream // once it has become a replica
	intake        intake
}

// request is a prepared command, or the reason why it is none.
type request struct {
	command.Request
	refusal string
}

func newConn(s *Server, id shard.ClientID, socket *socket) *conn {
	c := &conn{server: s, settings: s.settings.Load(), socket: socket, created: time.Now(), reply: resp.Writer{Proto: 2, Bounded: true}}
	c.session = shard.Session{Client: id, Reply: &c.reply}
	c.meter.tally = s.commands.NewTally(uint64(id))
	c.state = profile{lastActive: c.created, proto: 2, queued: -1}
	users := s.users.Load()
	c.setUser(users, openLogin(users))
	c.out.server, c.out.socket, c.out.profile = s, c.socket, c.state
	return c
}

func (c *conn) serve() {
	defer c.close()
	for !c.closed && !c.server.isClosing() {
		c.reader.MaxBufferBytes, c.reader.Unauthenticated = c.settings.QueryBufferBytes, c.needsAuth()
		if err := c.reader.Fill(c); err != nil {
			if errors.Is(err, resp.ErrBufferLimit) {
				c.dropForInput()
			} else if errors.Is(err, os.ErrDeadlineExceeded) && !c.mustAskElsewhere() { // interrupted
				_ = c.socket.SetReadDeadline(time.Time{})
				c.leaveMovedChannels()
				c.trim()
				continue
			}
			return
		}
		c.settings, c.holdUntil, c.turnedAway, c.forwarding.requests = c.server.settings.Load(), time.Time{}, "", 0
		c.meter.tally.Tracking = c.settings.LatencyTracking
		c.setBusy()
		for more := true; more && !c.closed; {
			more = c.handleBatch()
		}
		if c.meter.wasLong {
			c.meter.wasLong = false
			c.socket.StepAside() // a client with many such turns is moved off the loop
		}
		c.flush(c.downstream != nil)
	}
	if c.downstream != nil {
		c.feedReplica()
	}
}

// Read is the reader's source.
func (c *conn) Read(b []byte) (n int, err error) {
	if len(c.spill) > 0 {
		n = copy(b, c.spill)
		if c.spill = c.spill[n:]; len(c.spill) == 0 {
			c.spill = nil
		}
	} else {
		n, err = c.socket.Read(b)
	}
	c.server.stats.inputBytes.Add(int64(n))
	return n, err
}

func (c *conn) dropForInput() {
	c.closed = true
	c.server.stats.inputLimitDrops.Add(1)
	c.server.logger.Warn("dropping a client that has sent too much (client-query-buffer-limit)", zap.Stringer("client", c.socket.RemoteAddr()))
}

// handleBatch prepares the requests that have arrived before it executes any, so
// that their keys can be prefetched together. It reports whether more may be buffered.
func (c *conn) handleBatch() (more bool) {
	limit := maxBatch
	if c.reader.MaxBulkBytes, c.reader.Unauthenticated = c.settings.MaxBulkBytes, c.needsAuth(); c.reader.Unauthenticated {
		limit = 1 // AUTH lifts the reader's limits for the next
	}
	if c.reply.Buf == nil && c.expectedReplyBytes > 0 {
		c.reply.Buf, c.expectedReplyBytes = resp.NewBuffer(c.expectedReplyBytes), 0
	}
	var malformed error
	for c.batch, c.prefetched = c.batch[:0], 0; len(c.batch) < limit; {
		args, raw, err := c.reader.Next()
		if malformed = err; args == nil {
			break
		}
		if len(c.batch) < cap(c.batch) {
			c.batch = c.batch[:len(c.batch)+1]
		} else {
			c.batch = append(c.batch, request{})
		}
		r := &c.batch[len(c.batch)-1]
		r.refusal = c.prepare(&r.Request, args, raw)
	}
	c.forwarding.requests += len(c.batch)
	for c.position = 0; c.position < len(c.batch) && !c.closed; c.position++ {
		c.handle(&c.batch[c.position])
		if len(c.reply.Buf) >= flushBytes || len(c.forwarding.errands) >= maxErrands {
			c.flush(true)
		}
	}
	c.endRun()
	for i := range c.batch { // or they would keep a large buffer alive
		c.batch[i].Args, c.batch[i].Raw, c.batch[i].Key.Name = nil, nil, nil
	}
	if malformed != nil && !c.closed {
		c.reply.Error("ERR " + malformed.Error())
		c.server.commands.CountError("ERR", false)
		c.closed = true
	}
	return len(c.batch) == limit
}

func (c *conn) setBusy() {
	c.out.mu.Lock()
	c.out.sendHeldIfIdleLocked()
	c.out.profile.busy = true
	c.out.mu.Unlock()
}

// flush sends the replies so far, once they may be sent, and then the pushes that waited behind them.
func (c *conn) flush(staysBusy bool) {
	c.settle()
	c.server.stats.commands.Add(c.commands)
	c.commands = 0
	if f := &c.forwarding; f.leasedReads > 0 {
		c.server.stats.leasedReads.Add(f.leasedReads)
		f.leasedReads = 0
	}
	if c.meter.tally.Publish(); c.visit != nil {
		return // a frame has one answer
	}
	if len(c.reply.Buf) >= heavyReplyBytes {
		c.socket.StepAside()
	}

	o := &c.out
	o.mu.Lock()
	c.publishProfileLocked(staysBusy)
	if replies := c.reply.Buf; cap(replies) > keptReplyBytes {
		// More than that was a few large values, each of which makes its own room at once.
		if c.reply.Buf = nil; len(replies) <= 2*flushBytes {
			c.expectedReplyBytes = len(replies)
		}
		o.giveLocked(replies)
	} else {
		c.reply.Buf = replies[:0]
		o.sendLocked(replies)
	}
	o.sendHeldLocked()
	isBehind := o.queuedBytes > 0
	c.closed = c.closed || o.aborted
	o.mu.Unlock()

	if c.replyStart = 0; isBehind {
		c.awaitReader()
	}
}

// awaitReader slows the connection down to the pace at which the client reads.
func (c *conn) awaitReader() {
	c.out.awaitRoom(pacedOutputBytes, readerPatience)
	c.out.awaitBudget()
}

// interrupt ends the connection's wait for input.
func (c *conn) interrupt() {
	c.woken.Store(true)
	_ = c.socket.SetReadDeadline(time.Unix(0, 1))
}

func (c *conn) close() {
	c.reset()
	for _, known := range c.forwarding.contacts {
		c.notify(known.link, gateway.Forget)
	}
	c.server.forget(c)
	c.setBusy() // which sends the last pushes
	c.out.awaitRoom(0, lingerOnClose)
	c.out.abort()
}

// reset drops all that the connection has asked the node to remember.
func (c *conn) reset() {
	c.discardTransaction()
	for kind := range subscriptionKinds {
		for name := range c.subscriptions[kind] {
			c.leave(kind, name)
		}
	}
	c.server.tracker.disable(c)
	c.server.monitors.remove(c)
}
