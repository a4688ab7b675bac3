package server

import (
	"net"

	"flotilla/poll"
)

// socket is a client's connection, with or without TLS. One goroutine may read while another tries to write.
type socket struct {
	*poll.Conn
	tls *tlsLayer // nil on a plain port
}

func newSocket(conn net.Conn) *socket { return &socket{Conn: poll.NewConn(conn)} }

func (s *socket) isTLS() bool { return s.tls != nil }

func (s *socket) Read(b []byte) (int, error) {
	if s.isTLS() {
		return s.tls.read(b)
	}
	return s.Conn.Read(b)
}

// TryWrite writes what the socket takes without waiting, and returns the rest, with which the next Write must begin.
func (s *socket) TryWrite(b []byte) (rest []byte) {
	if s.isTLS() {
		return s.tls.tryWrite(b)
	}
	return s.Conn.TryWrite(b)
}

// Write waits until the socket has taken all of b.
func (s *socket) Write(b []byte) (int, error) {
	if !s.isTLS() {
		return s.Conn.Write(b)
	}
	if err := s.tls.write(b); err != nil {
		return 0, err
	}
	return len(b), nil
}

// Close never waits. Any goroutine may call it.
func (s *socket) Close() error {
	if s.isTLS() {
		return s.tls.conn.Close() // says goodbye, if the socket takes that
	}
	return s.Conn.Close()
}
