package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/slots"
)

// node is both ends of a link. Its back echoes a frame's requests, after waiting for release if they are "wait".
type node struct {
	back             Back
	links            *Links
	began, release   chan struct{}
	inbound          chan *Inbound
	heard, backHeard chan Note
	isDown           bool
}

func newNode(t *testing.T) *node {
	n := &node{began: make(chan struct{}, 1), release: make(chan struct{}), inbound: make(chan *Inbound, 8), heard: make(chan Note, 8), backHeard: make(chan Note, 8)}
	n.links = NewLinks(n)
	t.Cleanup(n.links.Close)
	return n
}

func (n *node) Dial(_ context.Context, _ string, generation uint64) (net.Conn, error) {
	if n.isDown {
		return nil, errors.New("down")
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		n.back.Serve(far, Caller{Node: "front", Generation: generation}, func(in *Inbound) Host {
			n.inbound <- in
			return host{n}
		})
	}()
	return near, nil
}

func (n *node) Hear(note Note) { n.heard <- note }
func (*node) Lose(*Link)       {}

type host struct{ *node }

func (h host) Hear(note Note) { h.backHeard <- note }
func (host) Close()           {}

func (h host) NewExecutor() func(*Frame) []byte {
	return func(f *Frame) []byte {
		if len(f.Entries) == 0 {
			return nil
		}
		if string(f.Entries[0].Requests) == "wait" {
			h.began <- struct{}{}
			<-h.release
		}
		return f.Entries[0].Requests
	}
}

// send returns a function that waits for the outcome.
func send(l *Link, requests string) func() (Outcome, string) {
	var e Exchange
	var round Round
	round.Begin()
	l.Send((&Frame{Entries: []Entry{{Requests: []byte(requests)}}}).Append(nil), &e, &round)
	round.End()
	return func() (Outcome, string) {
		for !round.Wait() {
		}
		return e.Outcome(), string(e.Answer)
	}
}

func ends(t *testing.T, await func() (Outcome, string), want Outcome, wantAnswer string) {
	t.Helper()
	if outcome, answer := await(); outcome != want || answer != wantAnswer {
		t.Fatalf("outcome %d and %.40q, want %d and %.40q", outcome, answer, want, wantAnswer)
	}
}

func TestASlowFrameHoldsUpNoOther(t *testing.T) {
	n := newNode(t)
	slow, large := send(n.links.To("b"), "wait"), strings.Repeat("x", 3*keptBytes)
	<-n.began
	ends(t, send(n.links.To("b"), large), Answered, large)
	ends(t, send(n.links.To("b"), "quick"), Answered, "quick")
	close(n.release)
	ends(t, slow, Answered, "wait")
}

func TestOnlyAFrameThatMayHaveArrivedIsUnknown(t *testing.T) {
	n := newNode(t)
	defer close(n.release)
	link := n.links.To("b")
	sent := send(link, "wait")
	<-n.began
	(<-n.inbound).close()
	ends(t, sent, Unknown, "")
	ends(t, send(link, "late"), Undelivered, "")
	n.isDown = true
	ends(t, send(n.links.To("b"), "never"), Undelivered, "")
}

func TestANodeThatStopsSaysWhatItHasNotRun(t *testing.T) {
	n := newNode(t)
	link := n.links.To("b")
	begun := send(link, "wait")
	<-n.began
	in := <-n.inbound
	go n.back.Close(time.Minute)
	for isLeaving := false; !isLeaving; time.Sleep(time.Millisecond) {
		in.mu.Lock()
		isLeaving = in.isLeaving
		in.mu.Unlock()
	}
	late := send(link, "late")
	close(n.release)
	ends(t, begun, Answered, "wait")
	ends(t, late, Undelivered, "")
}

func TestALaterLinkEndsTheEarlierAndKeepsItsTrackers(t *testing.T) {
	n := newNode(t)
	tracked := Note{Kind: Track, Client: 7, Names: []string{"", "a\x00"}, NoLoop: true}
	n.links.Track(Note{Kind: Track, Client: 6})
	n.links.Track(tracked)
	n.links.Track(Note{Kind: Untrack, Client: 6})
	ends(t, send(n.links.To("b"), "first"), Answered, "first")
	earlier := <-n.inbound
	ends(t, send(n.links.To("the same node"), "second"), Answered, "second")
	if !earlier.IsLost() {
		t.Error("the earlier link could still run a command")
	}
	for range 2 {
		if note := <-n.backHeard; !reflect.DeepEqual(note, tracked) {
			t.Errorf("a link began with %+v", note)
		}
	}
	(<-n.inbound).Notify(Note{Kind: Ready, Client: 7})
	if note := <-n.heard; note.Kind != Ready || note.Client != 7 {
		t.Errorf("the front heard %+v", note)
	}
}

func TestALeaseEndsWithItsLink(t *testing.T) {
	var leases Leases
	link := &Link{wire: newWire()}
	leases.hear(link, Grant, &Lease{Key: "k", Question: Question{2, "u", "get"}, Reply: "old", SentAt: Now(), Length: time.Hour})
	read := func() string { return leases.Read(0, []byte("k"), 2, "u", []byte("get"), true) }
	if read() != "old" {
		t.Fatal("the lease is not held")
	}
	if link.close(); read() != "" {
		t.Error("a reply was given whose change no tracker would hear of")
	}
}

// deaf is either end's node, for a link that brings nonsense.
type deaf struct{ Front }

func (deaf) NewExecutor() func(*Frame) []byte { return func(*Frame) []byte { return nil } }
func (deaf) Hear(Note)                        {}
func (deaf) Close()                           {}

// recording is a connection that has sent some bytes and hung up.
type recording struct {
	net.Conn
	sent *bytes.Reader
}

func (r recording) Read(b []byte) (int, error) { return r.sent.Read(b) }
func (recording) Write(b []byte) (int, error)  { return len(b), nil }
func (recording) Close() error                 { return nil }

func FuzzWire(f *testing.F) {
	w := newWire()
	w.Notify(Note{Kind: Grant, Lease: &Lease{Key: "k"}})
	w.Notify(Note{Kind: Invalidate, Names: []string{"k"}})
	f.Add(slices.Concat(w.queue, []byte{byte(answerMessage), 1, 1, '+', byte(goodbyeMessage), 0, 0}))
	w.send(frameMessage, 1, (&Frame{Entries: []Entry{{Requests: []byte("x")}}}).Append(nil))
	f.Add(w.queue)
	f.Fuzz(func(t *testing.T, sent []byte) {
		new(Back).Serve(recording{sent: bytes.NewReader(sent)}, Caller{}, func(*Inbound) Host { return deaf{} })

		var e Exchange
		l := &Link{wire: newWire(), unanswered: map[uint64]*Exchange{}}
		defer l.close()
		l.Send(nil, &e, new(Round))
		l.start(recording{sent: bytes.NewReader(sent)})
		if l.receive(NewLinks(deaf{})); (e.Outcome() == Answered) == (len(l.unanswered) == 1) {
			t.Fatalf("a frame has outcome %d, and %d are unanswered", e.Outcome(), len(l.unanswered))
		}
	})
}

func FuzzFrame(f *testing.F) {
	f.Add((&Frame{
		Client: 1 << 50, Term: 3, Proto: 3, User: []byte("u"), IsRetry: true, Scripts: [][]byte{[]byte("return 1")},
		Entries: []Entry{{Kind: Pieces, Flags: Tracked | MayBlock, Slot: 16383, DB: 9, Slots: slots.Ranges{slots.Every}, Requests: []byte("x")}, {}},
	}).Append(nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var frame, again Frame
		if _, _ = decodeNote(0, encoded); frame.Decode(encoded) != nil {
			return
		}
		if err := again.Decode(frame.Append(nil)); err != nil || !reflect.DeepEqual(frame, again) {
			t.Fatalf("%+v became %+v: %v", frame, again, err)
		}
	})
}

var replies = []string{
	"+OK\r\n", "$-1\r\n", "*-1\r\n", "_\r\n", "$4\r\n\r\n\r\n\r\n", "*0\r\n", ",1.5\r\n", "=5\r\ntxt:a\r\n", NotRun, Misplaced,
	"%1\r\n+k\r\n~2\r\n#t\r\n*1\r\n(12\r\n", "@2\r\n:5\r\n*1\r\n$1\r\nx\r\n",
}

func TestCutReply(t *testing.T) {
	for _, want := range replies {
		if reply, rest := CutReply([]byte(want + ":1\r\n")); string(reply) != want || string(rest) != ":1\r\n" {
			t.Errorf("%q was cut into %q and %q", want, reply, rest)
		}
		for length := range len(want) {
			if reply, _ := CutReply([]byte(want[:length])); reply != nil {
				t.Errorf("%q passes for a reply", reply)
			}
		}
	}
}

func FuzzCutReply(f *testing.F) {
	for _, reply := range replies {
		f.Add([]byte(reply))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if reply, rest := CutReply(text); reply != nil && !bytes.Equal(slices.Concat(reply, rest), text) {
			t.Fatalf("%q was cut into %q and %q", text, reply, rest)
		}
	})
}

func TestSuccessors(t *testing.T) {
	read, write := Footprint{Slot: 1}, Footprint{Slot: 1, Writes: true}
	for _, c := range []struct {
		earlier, later Footprint
		isForbidden    bool
	}{
		{read, read, false},
		{read, write, true},
		{write, read, true},
		{write, Footprint{Slot: 2, Writes: true}, false},
		{read, Footprint{Slot: 2, Writes: true, IsWide: true}, true},
		{Footprint{Slot: 2, IsWide: true}, write, true},
		{Footprint{Slot: 2, IsWide: true}, read, false},
	} {
		var s Successors
		if s.Add(c.later); s.Forbid(c.earlier) != c.isForbidden {
			t.Errorf("%+v", c)
		}
	}
}

func prepared(line string) *command.Request {
	var r command.Request
	r.Prepare(bytes.Fields([]byte(line)), nil)
	return &r
}

func TestAWriteThatMayBePartlyDoneIsUncertain(t *testing.T) {
	const refused = "-OOM full\r\n"
	for _, c := range [][4]string{
		{"MSET a 1 b 2", "+OK\r\n", "+OK\r\n", "+OK"},
		{"MSET a 1 b 2", refused, refused, "-OOM"},
		{"MSET a 1 b 2", "+OK\r\n", refused, "-UNCERTAIN"},
		{"DEL a b", "-UNCERTAIN perhaps\r\n", refused, "-UNCERTAIN"},
		{"EXISTS a b", ":1\r\n", refused, "-OOM"},
	} {
		var out resp.Writer
		split, _ := NewSplit(prepared(c[0]))
		if split.Merge([][]byte{[]byte(c[1]), []byte(c[2])}, &out); !strings.HasPrefix(string(out.Buf), c[3]) {
			t.Errorf("%q gave %q", c, out.Buf)
		}
	}
}

func TestLargeKeysAreRefusedBeforeTheyAreFetched(t *testing.T) {
	var out resp.Writer
	Gather(prepared("SUNION a b a"), func(pieces []Piece) [][]byte {
		if len(pieces) != 2 || !bytes.Contains(pieces[0].Request, []byte("usage")) {
			t.Fatalf("it asked %v", pieces)
		}
		return [][]byte{fmt.Appendf(nil, ":%d\r\n", MaxGatheredBytes), []byte(":1\r\n")}
	}, &out)
	if !strings.HasPrefix(string(out.Buf), "-CROSSSLOT Keys in different slots can be combined only up to 64 MB") {
		t.Errorf("got %q", out.Buf)
	}
}
