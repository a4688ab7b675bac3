package gateway

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	tick = 100 * time.Millisecond
	// A link that is silent for this many ticks is given up, within the two seconds after which some clients
	// send a write again. Ticks are counted, not timed, so a pause of this process uses up none.
	silentTicks = 14
	pulseTicks  = 3

	// maxNoteBytes bounds the notes that wait for a link; past it, the link is closed. Frames and answers
	// need no bound of their own, since a client waits for the answer to each frame.
	maxNoteBytes = 64 << 20
	// keptBytes bounds a buffer that is kept for the next message.
	keptBytes       = 256 << 10
	readBufferBytes = 64 << 10
)

// A message is its kind, then an id and the payload's length as uvarints, and then the payload.
type messageKind byte

const (
	pulseMessage messageKind = iota
	frameMessage
	answerMessage // with the id of its frame
	noteMessage
	// goodbyeMessage is the last from a node that stops. It has not run the frames that it has not answered.
	goodbyeMessage
)

// wire is either end of a link. Any goroutine may send, without waiting, and all that has gathered goes out in one write.
type wire struct {
	conn   net.Conn
	in     *bufio.Reader
	heard  atomic.Bool
	wake   chan struct{}
	closed chan struct{}

	mu        sync.Mutex
	queue     []byte
	noteBytes int // in queue
	isClosed  bool
}

func newWire() *wire { return &wire{wake: make(chan struct{}, 1), closed: make(chan struct{})} }

// start gives the wire its connection, which it closes in the end. Messages may have been queued before.
func (w *wire) start(conn net.Conn) {
	w.conn, w.in = conn, bufio.NewReaderSize(w, readBufferBytes)
	go w.writeLoop()
	go w.watch()
}

func (w *wire) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeLocked()
}

func (w *wire) closeLocked() {
	if !w.isClosed {
		w.isClosed, w.queue = true, nil
		close(w.closed)
	}
}

// IsLost reports whether the link has ended.
func (w *wire) IsLost() bool {
	select {
	case <-w.closed:
		return true
	default:
		return false
	}
}

// Notify sends a note, in order with all else on the link.
func (w *wire) Notify(note Note) { w.send(noteMessage, note.Client, note.encode()) }

func (w *wire) send(kind messageKind, id uint64, payload []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sendLocked(kind, id, payload)
}

func (w *wire) sendLocked(kind messageKind, id uint64, payload []byte) {
	if kind == noteMessage {
		if w.noteBytes > maxNoteBytes {
			w.closeLocked()
		}
		w.noteBytes += len(payload)
	}
	if w.isClosed {
		return
	}
	if len(w.queue) == 0 {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	w.queue = binary.AppendUvarint(binary.AppendUvarint(append(w.queue, byte(kind)), id), uint64(len(payload)))
	w.queue = append(w.queue, payload...)
}

func (w *wire) writeLoop() {
	var batch []byte
	for {
		select {
		case <-w.wake:
		case <-w.closed:
			return
		}
		// The other clients that are ready add their messages first.
		w.mu.Lock()
		for gathered := 0; gathered < len(w.queue) && len(w.queue) < readBufferBytes; w.mu.Lock() {
			gathered = len(w.queue)
			w.mu.Unlock()
			runtime.Gosched()
		}
		batch, w.queue, w.noteBytes = w.queue, Emptied(batch), 0
		w.mu.Unlock()
		if _, err := w.conn.Write(batch); err != nil {
			return // the reader first takes what has arrived, and then meets the failure too
		}
	}
}

// watch sends pulses, and ends a link on which none arrive.
func (w *wire) watch() {
	defer w.conn.Close()
	defer w.close()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks, silent := 0, 0; silent < silentTicks; ticks++ {
		select {
		case <-ticker.C:
		case <-w.closed:
			return
		}
		if silent++; w.heard.Swap(false) {
			silent = 0
		}
		if ticks%pulseTicks == 0 {
			w.send(pulseMessage, 0, nil)
		}
	}
}

// Read is the source of in.
func (w *wire) Read(b []byte) (int, error) {
	n, err := w.conn.Read(b)
	w.heard.Store(true)
	return n, err
}

type header struct {
	kind      messageKind
	id        uint64
	sizeBytes uint64
}

func (w *wire) readHeader() (h header, err error) {
	kind, err := w.in.ReadByte()
	if h.kind = messageKind(kind); err == nil {
		h.id, err = binary.ReadUvarint(w.in)
	}
	if err == nil {
		h.sizeBytes, err = binary.ReadUvarint(w.in)
	}
	return h, err
}

// readPayload reuses buf. Memory follows the bytes that arrive, not the length announced.
func (w *wire) readPayload(h header, buf []byte) (_ []byte, err error) {
	for buf = buf[:0]; err == nil && uint64(len(buf)) < h.sizeBytes; {
		start := len(buf)
		more := int(min(h.sizeBytes-uint64(start), uint64(max(start, keptBytes))))
		buf = slices.Grow(buf, more)[:start+more]
		_, err = io.ReadFull(w.in, buf[start:])
	}
	return buf, err
}

func (w *wire) readNote(h header) (Note, error) {
	payload, err := w.readPayload(h, nil)
	if err != nil {
		return Note{}, err
	}
	return decodeNote(h.id, payload)
}

// Emptied returns buf with no content for its next use, or nil if it is too large to keep.
func Emptied(buf []byte) []byte {
	if cap(buf) > keptBytes {
		return nil
	}
	return buf[:0]
}
