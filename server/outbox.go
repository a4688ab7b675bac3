package server

import (
	"bytes"
	"cmp"
	"sync"
	"time"

	"go.uber.org/zap"

	"flotilla/config"
	"flotilla/resp"
)

const (
	// maxOutputBytes bounds a client's unread output where client-output-buffer-limit sets no hard limit.
	maxOutputBytes = 1 << 30
	// Above this much unread output, a connection's commands wait for as long as
	// the client keeps reading. One that has stopped may be busy sending, so they go on.
	pacedOutputBytes = 4 << 20
	readerPatience   = 50 * time.Millisecond
	// lingerOnClose bounds the wait for a closing connection's last output to be read.
	lingerOnClose = 10 * time.Second
)

// outbox is a connection's way out. Writing never blocks: what the socket does
// not take at once is queued for a goroutine that lasts until the queue is empty.
type outbox struct {
	server  *Server
	socket  *socket
	stuckAt chan struct{} // the progress that the connection gave up waiting for

	mu          sync.Mutex
	queue       []block
	queuedBytes int64
	progress    chan struct{} // non-nil while the goroutine runs; closed and replaced after each write
	overSince   time.Time     // when the queue passed the soft limit
	aborted     bool
	// While the connection is busy, pushes wait behind its replies. An invalidation
	// that overtook the reply that it invalidates would leave that cached for good.
	heldPushes []byte
	isDue      bool // the pusher will come by
	claimed    bool // a shard is serving its blocked command, which counts as busy
	profile    profile
	unblocked  unblocking
	// For sweepClients: the progress that it last saw, and lastActive as of the last trim.
	sweptAt   chan struct{}
	trimmedAt time.Time
}

// block is unread output. buffer, unless nil, is what it lies in, to be recycled when it has gone.
type block struct{ bytes, buffer []byte }

// sendLocked writes replies, which the caller may reuse afterwards.
func (o *outbox) sendLocked(replies []byte) {
	rest := o.tryWriteLocked(replies)
	if len(rest) == 0 {
		return
	}
	const coalescedBytes = 64 << 10
	if last := len(o.queue) - 1; last >= 0 && o.queue[last].buffer == nil && len(o.queue[last].bytes)+len(rest) <= coalescedBytes {
		o.queue[last].bytes = append(o.queue[last].bytes, rest...)
	} else {
		o.queue = append(o.queue, block{bytes: bytes.Clone(rest)})
	}
	o.noteQueuedLocked(len(rest))
}

// giveLocked is sendLocked for a large buffer, which the caller gives up.
func (o *outbox) giveLocked(replies []byte) {
	if o.progress != nil || len(replies) < cap(replies)/4 { // a client that is behind must not hold more than it is charged for
		o.sendLocked(replies)
	} else if rest := o.tryWriteLocked(replies); len(rest) > 0 {
		o.queue = append(o.queue, block{rest, replies})
		o.noteQueuedLocked(len(rest))
		return
	}
	resp.Recycle(replies)
}

// tryWriteLocked writes what the socket takes at once, and returns what must be queued.
func (o *outbox) tryWriteLocked(replies []byte) (rest []byte) {
	if len(replies) == 0 || o.aborted {
		return nil
	}
	const exemptBytes = 16 << 10 // as in Redis, more counts against the hard limit even if the socket would take it
	if len(replies) > exemptBytes {
		if hardBytes := o.limitLocked().HardBytes; hardBytes > 0 && int64(len(replies)) >= hardBytes {
			o.dropLocked("client-output-buffer-limit")
			return nil
		}
	}
	o.server.stats.outputBytes.Add(int64(len(replies)))
	if o.progress == nil {
		replies = o.socket.TryWrite(replies)
	}
	if len(replies) == 0 || !o.admitLocked(len(replies)) {
		return nil
	}
	return replies
}

func (o *outbox) noteQueuedLocked(moreBytes int) {
	o.setQueuedLocked(o.queuedBytes + int64(moreBytes))
	if o.progress == nil {
		o.progress = make(chan struct{})
		go o.drain()
	}
}

func (o *outbox) limitLocked() config.OutputLimit {
	if o.profile.isSubscriber() || o.profile.monitor {
		return o.server.settings.Load().PubSubOutputLimit
	}
	return o.server.settings.Load().NormalOutputLimit
}

// admitLocked drops a client that has fallen too far behind to take more.
func (o *outbox) admitLocked(moreBytes int) bool {
	limit := o.limitLocked()
	unread := o.queuedBytes + int64(len(o.heldPushes))
	if limit.HardBytes > 0 {
		unread += int64(moreBytes) // without one, a single reply may have any size
	}
	if limit.SoftBytes == 0 || unread < limit.SoftBytes {
		o.overSince = time.Time{}
	} else if o.overSince.IsZero() {
		o.overSince = time.Now()
	}
	if unread >= cmp.Or(limit.HardBytes, maxOutputBytes) || !o.overSince.IsZero() && time.Since(o.overSince) > limit.SoftFor {
		o.dropLocked("client-output-buffer-limit")
	} else if moreBytes > 0 && o.crowdsOthersLocked(moreBytes) {
		o.dropLocked("client-output-total-limit")
	}
	return !o.aborted
}

func (o *outbox) dropLocked(directive string) {
	if !o.aborted {
		o.server.stats.outputLimitDrops.Add(1)
		o.server.logger.Warn("dropping a client that does not read its replies ("+directive+")",
			zap.Stringer("client", o.socket.RemoteAddr()), zap.Int64("unread_bytes", o.queuedBytes+int64(len(o.heldPushes))))
		o.abortLocked()
	}
}

func (o *outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		const stepBytes = pacedOutputBytes / 8
		next := o.queue[0]
		if len(next.bytes) > stepBytes {
			o.queue[0].bytes, next = next.bytes[stepBytes:], block{bytes: next.bytes[:stepBytes]}
		} else {
			o.queue[0], o.queue = block{}, o.queue[1:]
		}
		o.mu.Unlock()
		_, err := o.socket.Write(next.bytes)
		resp.Recycle(next.buffer)
		o.mu.Lock()
		if o.setQueuedLocked(o.queuedBytes - int64(len(next.bytes))); err != nil {
			o.abortLocked()
		}
		close(o.progress)
		o.progress = make(chan struct{})
	}
	close(o.progress)
	o.progress, o.queue = nil, nil
	o.setQueuedLocked(0)
}

// awaitRoom waits until at most limitBytes are queued, unless the client reads nothing for patience.
func (o *outbox) awaitRoom(limitBytes int64, patience time.Duration) {
	for {
		o.mu.Lock()
		progress, queuedBytes, isStuck := o.progress, o.queuedBytes, o.progress == o.stuckAt && patience == readerPatience
		o.mu.Unlock()
		if progress == nil || queuedBytes <= limitBytes || isStuck {
			return
		}
		o.socket.StepAside()
		select {
		case <-progress:
		case <-time.After(patience):
			o.stuckAt = progress
			return
		}
	}
}

// abort closes the connection at once, from any goroutine.
func (o *outbox) abort() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.abortLocked()
}

func (o *outbox) abortLocked() {
	if !o.aborted {
		o.aborted, o.queue, o.heldPushes = true, nil, nil
		_ = o.socket.Close()
	}
}
