package gateway

import (
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// maxIdleWorkers is how many goroutines a link keeps for its next frames.
const maxIdleWorkers = 256

// Host executes what one link brings.
type Host interface {
	// NewExecutor returns a function that answers one frame at a time. The answer is valid until its next call.
	NewExecutor() func(*Frame) (answer []byte)
	// Hear takes a note, before any frame that was sent after it. It holds up the link while it runs.
	Hear(Note)
	// Close is called when the link has ended, and all its frames have finished.
	Close()
}

// Caller names the front at the other end of a link.
type Caller struct {
	Node, Process string
	Generation    uint64 // grows with each link that the process dials
}

// Back is a node's end of the links from all fronts. The zero Back is ready to use.
type Back struct {
	mu       sync.Mutex
	latest   map[string]*Inbound // by node; kept after it ends, for its generation
	isClosed bool
}

// Inbound is the back's end of one link. A command from it may begin only if, under its shard's lock, the link is not lost.
type Inbound struct {
	*wire
	caller Caller
	host   Host
	busy   sync.WaitGroup

	// Under wire.mu.
	idle      []*worker
	isLeaving bool
}

type worker struct {
	id      uint64
	encoded []byte
	start   chan struct{}
}

// Serve answers a link until it ends. The caller's earlier link ends first, so that no command
// which the front has given up for lost can overtake one that it has sent since.
func (b *Back) Serve(conn net.Conn, caller Caller, newHost func(*Inbound) Host) {
	in := &Inbound{wire: newWire(), caller: caller}
	if !b.admit(in) {
		return
	}
	in.host = newHost(in)
	in.start(conn)
	for in.receive() == nil {
	}
	in.mu.Lock()
	in.closeLocked()
	for _, w := range in.idle {
		close(w.start)
	}
	in.idle = nil
	in.mu.Unlock()
	in.busy.Wait()
	in.host.Close()
}

func (b *Back) admit(in *Inbound) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier := b.latest[in.caller.Node]
	if b.isClosed || earlier != nil && earlier.caller.Process == in.caller.Process && earlier.caller.Generation >= in.caller.Generation {
		return false
	}
	if earlier != nil {
		earlier.close()
	} else if b.latest == nil {
		b.latest = map[string]*Inbound{}
	}
	b.latest[in.caller.Node] = in
	return true
}

// IsClosed reports whether Serve would hang up at once.
func (b *Back) IsClosed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.isClosed
}

// Close answers the frames that have begun, and tells the fronts that no others have run. It waits for at most patience.
func (b *Back) Close(patience time.Duration) {
	b.mu.Lock()
	b.isClosed = true
	links := slices.Collect(maps.Values(b.latest))
	b.mu.Unlock()
	for _, in := range links {
		in.mu.Lock()
		in.isLeaving = true
		in.mu.Unlock()
		go func() {
			in.busy.Wait()
			in.send(goodbyeMessage, 0, nil)
		}()
		defer time.AfterFunc(patience, in.close).Stop()
	}
	for _, in := range links {
		<-in.closed // the front hangs up: if this side did, a reset could overtake the goodbye
	}
}

func (in *Inbound) receive() error {
	h, err := in.readHeader()
	switch {
	case err != nil || h.kind == pulseMessage:
		return err
	case h.kind == frameMessage:
		return in.receiveFrame(h)
	case h.kind == noteMessage:
		note, err := in.readNote(h)
		if err == nil {
			in.host.Hear(note)
		}
		return err
	}
	return errMalformed
}

// receiveFrame gives each frame a goroutine, so that none waits for another's shard or commit.
func (in *Inbound) receiveFrame(h header) (err error) {
	w := in.hire()
	if w == nil {
		_, err = in.in.Discard(int(h.sizeBytes))
		return err
	}
	if w.encoded, err = in.readPayload(h, w.encoded); err != nil {
		close(w.start)
		in.busy.Done()
		return err
	}
	w.id = h.id
	w.start <- struct{}{}
	return nil
}

// hire returns nil if the node takes no more frames.
func (in *Inbound) hire() (w *worker) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.isLeaving {
		return nil
	}
	in.busy.Add(1)
	if last := len(in.idle) - 1; last >= 0 {
		w, in.idle = in.idle[last], in.idle[:last]
		return w
	}
	w = &worker{start: make(chan struct{}, 1)}
	go in.work(w)
	return w
}

func (in *Inbound) work(w *worker) {
	var frame Frame
	execute := in.host.NewExecutor()
	for range w.start {
		var answer []byte
		if frame.Decode(w.encoded) == nil {
			answer = execute(&frame)
		} else {
			in.close()
		}
		w.encoded = Emptied(w.encoded)
		// A large buffer goes with its goroutine, which has references to it in many places.
		isSmall := w.encoded != nil && cap(answer) <= keptBytes

		in.mu.Lock()
		in.sendLocked(answerMessage, w.id, answer)
		stays := isSmall && !in.isClosed && len(in.idle) < maxIdleWorkers
		if stays {
			in.idle = append(in.idle, w)
		}
		in.mu.Unlock()
		if in.busy.Done(); !stays {
			return
		}
	}
}
