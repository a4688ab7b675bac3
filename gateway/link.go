package gateway

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// dialTimeout is below the time for which commands are held.
const dialTimeout = time.Second

// Front is the node whose clients' commands Links carry.
type Front interface {
	// Dial calls a node, which gives generation to Back.Serve.
	Dial(ctx context.Context, node string, generation uint64) (net.Conn, error)
	// Hear takes a note from the other end. It holds up the link while it runs.
	Hear(Note)
	// Lose reports the end of a link that had been open, before any exchange learns of it.
	Lose(*Link)
}

// Links are a front's links.
type Links struct {
	Leases Leases
	front  Front

	mu         sync.RWMutex
	byNode     map[string]*Link
	generation uint64
	tracked    map[uint64]Note // by client
	isClosed   bool
}

// NewLinks returns links that are dialled as they are needed.
func NewLinks(front Front) *Links {
	return &Links{front: front, byNode: map[string]*Link{}, tracked: map[uint64]Note{}}
}

// To returns the link to a node at once. If there is none, it is dialled in the background.
func (ls *Links) To(node string) *Link {
	ls.mu.RLock()
	l := ls.byNode[node]
	ls.mu.RUnlock()
	if l != nil && !l.IsLost() {
		return l
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l = ls.byNode[node]; l != nil && !l.IsLost() {
		return l
	}
	l = &Link{Node: node, wire: newWire(), unanswered: map[uint64]*Exchange{}}
	if ls.isClosed {
		l.close()
		return l
	}
	for _, note := range ls.tracked {
		l.Notify(note)
	}
	ls.generation++
	ls.byNode[node] = l
	go ls.run(l, ls.generation)
	return l
}

// Track sends a Track or Untrack note on every link. A later link starts with those that are in force.
func (ls *Links) Track(note Note) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.tracked[note.Client] = note; note.Kind == Untrack {
		delete(ls.tracked, note.Client)
	}
	for _, l := range ls.byNode {
		l.Notify(note)
	}
}

// Close ends all links, for good.
func (ls *Links) Close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.isClosed = true
	for _, l := range ls.byNode {
		l.close()
	}
}

func (ls *Links) run(l *Link, generation uint64) {
	go l.nudge()
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	conn, err := ls.front.Dial(ctx, l.Node, generation)
	cancel()
	outcome := Undelivered
	if err == nil {
		l.start(conn)
		outcome = l.receive(ls)
	}
	if l.close(); err == nil {
		ls.front.Lose(l)
	}
	l.mu.Lock()
	for _, e := range l.unanswered {
		e.finish(outcome)
	}
	clear(l.unanswered)
	l.mu.Unlock()
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byNode[l.Node] == l {
		delete(ls.byNode, l.Node)
	}
}

// Link is the front's end of one connection to a node. What that node remembers of clients ends with it.
type Link struct {
	Node string
	*wire
	// Under wire.mu.
	lastID     uint64
	unanswered map[uint64]*Exchange
}

// Send sends an encoded frame, which the caller may reuse at once, as part of a round.
func (l *Link) Send(frame []byte, e *Exchange, round *Round) {
	e.round = round
	e.outcome.Store(uint32(Pending))
	round.pending.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed {
		e.finish(Undelivered)
		return
	}
	l.lastID++
	l.unanswered[l.lastID] = e
	l.sendLocked(frameMessage, l.lastID, frame)
}

// Probe sends an empty frame. An answer shows that the other end has heard all the notes so far.
func (l *Link) Probe() Outcome {
	var e Exchange
	var round Round
	round.Begin()
	l.Send(new(Frame).Append(nil), &e, &round)
	for round.End(); !round.Wait(); {
	}
	return e.Outcome()
}

// nudge wakes those who wait for the link at every tick, which spares each round a timer.
func (l *Link) nudge() {
	for ticks := time.Tick(tick); !l.IsLost(); <-ticks {
		l.mu.Lock()
		for _, e := range l.unanswered {
			e.round.wake()
		}
		l.mu.Unlock()
	}
}

// receive returns, when the link ends, what became of the frames that have no answer.
func (l *Link) receive(ls *Links) Outcome {
	for {
		h, err := l.readHeader()
		switch {
		case err != nil:
		case h.kind == goodbyeMessage:
			return Undelivered
		case h.kind == answerMessage:
			err = l.readAnswer(h)
		case h.kind == noteMessage:
			var note Note
			if note, err = l.readNote(h); err == nil && note.Lease != nil {
				ls.Leases.hear(l, note.Kind, note.Lease)
			} else if err == nil {
				ls.front.Hear(note)
			}
		case h.kind != pulseMessage:
			err = errMalformed
		}
		if err != nil {
			return Unknown
		}
	}
}

func (l *Link) readAnswer(h header) (err error) {
	l.mu.Lock()
	e := l.unanswered[h.id]
	delete(l.unanswered, h.id)
	l.mu.Unlock()
	if e == nil {
		return errMalformed
	}
	if e.Answer, err = l.readPayload(h, e.Answer); err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unanswered[h.id] = e
		return err
	}
	e.finish(Answered)
	return nil
}

// Outcome is what has become of a frame.
type Outcome uint32

// The outcomes.
const (
	Pending Outcome = iota
	Answered
	Undelivered // none of it has run, or ever will
	Unknown     // any of it may have run
)

// Exchange is a frame's passage. It may be used again once its round is over.
type Exchange struct {
	// Answer is valid if the outcome is Answered. Its memory is reused.
	Answer  []byte
	outcome atomic.Uint32
	round   *Round
}

// Outcome returns what is known so far.
func (e *Exchange) Outcome() Outcome { return Outcome(e.outcome.Load()) }

func (e *Exchange) finish(outcome Outcome) {
	round := e.round
	e.outcome.Store(uint32(outcome))
	round.leave()
}

// Round is the frames that one goroutine sends together, so that it is woken once for all of them. The zero Round is ready to Begin.
type Round struct {
	pending atomic.Int32
	woken   chan struct{}
}

// Begin comes before a round's first Send.
func (r *Round) Begin() {
	if r.woken == nil {
		r.woken = make(chan struct{}, 1)
	}
	select {
	case <-r.woken: // left by the last round
	default:
	}
	r.pending.Store(1)
}

// End comes after its last.
func (r *Round) End() { r.pending.Add(-1) }

// Wait returns true when no frame is Pending any more, and false now and then before that. A round
// is over soon after a node has fallen silent, but a node that is merely slow is waited for.
func (r *Round) Wait() (isOver bool) {
	if r.pending.Load() > 0 {
		<-r.woken
	}
	return r.pending.Load() == 0
}

func (r *Round) leave() {
	if r.pending.Add(-1) == 0 {
		r.wake()
	}
}

func (r *Round) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}
