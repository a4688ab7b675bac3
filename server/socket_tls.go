package server

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"

	"flotilla/poll"
)

const (
	// recordBytes is the most plain text in one TLS record.
	recordBytes = 16 << 10
	// maxHandshakeBytes bounds what a client may send before it is known, a long chain of certificates included.
	maxHandshakeBytes = 64 << 10
	// maxBacklogBytes leaves room beside one record for the answers to a client's key updates.
	maxBacklogBytes = 4 * recordBytes
)

// tlsLayer gives a socket's reads and writes the same properties with TLS as without. The outbox
// keeps plain text, and a record is sealed only when the one before it has gone.
type tlsLayer struct {
	conn *tls.Conn
	wire wire
	// sealedBytes is how much of what tryWrite last returned is in the wire's backlog already.
	sealedBytes int
}

// secure does the server's side of a handshake, before anybody else has the socket.
func (s *socket) secure(ctx context.Context, config *tls.Config) error {
	layer := &tlsLayer{wire: wire{Conn: s.Conn, isHandshaking: true}}
	layer.conn = tls.Server(&layer.wire, config)
	if err := layer.conn.HandshakeContext(ctx); err != nil {
		return err
	}
	s.tls, layer.wire.isHandshaking = layer, false
	return nil
}

func (l *tlsLayer) read(b []byte) (int, error) {
	n, err := l.conn.Read(b)
	if n > 0 {
		return n, nil // the next read meets the error again
	}
	return 0, err
}

func (l *tlsLayer) tryWrite(b []byte) (rest []byte) {
	for len(b) > 0 {
		n, err := l.conn.Write(b[:min(len(b), recordBytes)])
		if err != nil || len(l.wire.unsent()) > 0 {
			l.sealedBytes = n
			break
		}
		b = b[n:]
	}
	return b
}

// write waits until all of b has gone. After a tryWrite, b must begin with what that returned.
func (l *tlsLayer) write(b []byte) error {
	b, l.sealedBytes = b[l.sealedBytes:], 0
	for {
		if err := l.wire.flush(); err != nil || len(b) == 0 {
			return err
		}
		n, err := l.conn.Write(b[:min(len(b), recordBytes)])
		if err != nil {
			return err
		}
		b = b[n:]
	}
}

// wire is the connection as crypto/tls sees it, which cannot resume a write. So once the
// handshake is over, a write never waits: what the socket does not take goes into a backlog.
type wire struct {
	*poll.Conn
	isHandshaking  bool
	handshakeBytes int

	mu      sync.Mutex // a read may write, too
	backlog []byte
}

func (w *wire) Read(b []byte) (int, error) {
	n, err := w.Conn.Read(b)
	if w.isHandshaking {
		if w.handshakeBytes += n; w.handshakeBytes > maxHandshakeBytes {
			return 0, errors.New("the handshake is too long")
		}
	}
	return n, err
}

func (w *wire) Write(b []byte) (int, error) {
	if w.isHandshaking {
		return w.Conn.Write(b)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.backlog) == 0:
		w.backlog = append(w.backlog, w.TryWrite(b)...)
	case len(w.backlog)+len(b) <= maxBacklogBytes:
		w.backlog = append(w.backlog, b...)
	default:
		return 0, errors.New("the client does not read")
	}
	return len(b), nil
}

func (w *wire) unsent() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.backlog
}

// flush waits until the backlog has gone. Bytes stay in it until then, so that no others overtake them.
func (w *wire) flush() error {
	for unsent := w.unsent(); len(unsent) > 0; unsent = w.unsent() {
		if _, err := w.Conn.Write(unsent); err != nil {
			return err
		}
		w.mu.Lock()
		if w.backlog = w.backlog[len(unsent):]; len(w.backlog) == 0 {
			w.backlog = nil
		}
		w.mu.Unlock()
	}
	return nil
}
