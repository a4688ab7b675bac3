package server

import (
	"io"
	"net"
	"syscall"
)

// socket is a client's connection, with reads and writes that allocate nothing.
// One goroutine may read while another tries to write.
type socket struct {
	net.Conn
	raw syscall.RawConn
	tls *tlsLayer // nil on a plain port

	// The two functions are bound once, and work on the fields beside them.
	readOnce  func(fd uintptr) bool
	into      []byte
	readBytes int
	readErr   error

	writeOnce func(fd uintptr) bool
	unwritten []byte
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn}
	s.raw, _ = conn.(syscall.Conn).SyscallConn() // fails only for a nil connection
	s.readOnce = func(fd uintptr) bool {
		s.readBytes, s.readErr = readNow(fd, s.into)
		return s.readErr != syscall.EAGAIN //nolint:errorlint // a bare errno
	}
	s.writeOnce = func(fd uintptr) bool {
		n, _ := writeNow(fd, s.unwritten) // whoever writes the rest meets a lasting error again
		s.unwritten = s.unwritten[max(n, 0):]
		return true
	}
	return s
}

func (s *socket) isTLS() bool { return s.tls != nil }

func (s *socket) Read(b []byte) (int, error) {
	if s.isTLS() {
		return s.tls.read(b)
	}
	return s.readPlain(b)
}

func (s *socket) readPlain(b []byte) (int, error) {
	s.into = b
	err := s.raw.Read(s.readOnce)
	s.into = nil
	switch {
	case err != nil:
		return 0, err
	case s.readErr != nil:
		return 0, s.readErr
	case s.readBytes == 0:
		return 0, io.EOF
	}
	return s.readBytes, nil
}

// hasHungUp reports whether the client has closed the connection. Any goroutine may call it.
func (s *socket) hasHungUp() (hungUp bool) {
	closed := s.raw.Control(func(fd uintptr) { hungUp = isHungUp(fd) })
	return hungUp || closed != nil
}

// tryWrite writes what the socket takes without waiting, and returns the rest, with which the next Write must begin.
func (s *socket) tryWrite(b []byte) (rest []byte) {
	if s.isTLS() {
		return s.tls.tryWrite(b)
	}
	return s.tryWritePlain(b)
}

func (s *socket) tryWritePlain(b []byte) (rest []byte) {
	s.unwritten = b
	_ = s.raw.Write(s.writeOnce)
	rest, s.unwritten = s.unwritten, nil
	return rest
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
