package poll

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// transport is a socket, as one poller or the other has it.
type transport interface {
	syscall.RawConn
	control
}

type control interface {
	Close() error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// inGoPoller is the transport of a net.Conn or an os.File.
type inGoPoller struct {
	syscall.RawConn
	control
}

// Conn is a socket whose reads and quick writes allocate nothing. Once Go has been called, only the function that it
// runs may call Read, Await and StepAside. Meanwhile one goroutine at a time may call TryWrite, and any the rest.
type Conn struct {
	local, remote net.Addr

	// Only the reader replaces the transport. Others hold mu for reading while they use it.
	mu        sync.RWMutex
	transport transport
	placement

	deadlineMu                  sync.Mutex
	readDeadline, writeDeadline time.Time

	// The two functions are bound once, and work on the fields beside them.
	readOnce  func(fd uintptr) bool
	into      []byte
	readBytes int
	readErr   error

	writeOnce func(fd uintptr) bool
	unwritten []byte
}

// NewConn wraps a connection. Unless that is a socket, only its addresses are of use.
func NewConn(conn net.Conn) *Conn {
	c := &Conn{local: conn.LocalAddr(), remote: conn.RemoteAddr()}
	if socket, ok := conn.(syscall.Conn); ok {
		raw, _ := socket.SyscallConn() // fails only for a nil connection
		c.transport = inGoPoller{raw, conn}
	}
	c.readOnce = func(fd uintptr) bool {
		c.readBytes, c.readErr = readNow(fd, c.into)
		return c.readErr != syscall.EAGAIN //nolint:errorlint // a bare errno
	}
	c.writeOnce = func(fd uintptr) bool {
		n, _ := writeNow(fd, c.unwritten) // whoever writes the rest meets a lasting error again
		c.unwritten = c.unwritten[max(n, 0):]
		return true
	}
	return c
}

// LocalAddr is as for any net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is as for any net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

func (c *Conn) Read(b []byte) (int, error) {
	c.beforeRead()
	c.into = b
	err := c.transport.Read(c.readOnce)
	c.into = nil
	switch {
	case err != nil:
		return 0, err
	case c.readErr != nil:
		return 0, c.readErr
	case c.readBytes == 0:
		return 0, io.EOF
	}
	c.afterRead(c.readBytes, len(b))
	return c.readBytes, nil
}

// TryWrite writes what the socket takes without waiting, and returns the rest.
func (c *Conn) TryWrite(b []byte) (rest []byte) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.unwritten = b
	_ = c.transport.Write(c.writeOnce)
	rest, c.unwritten = c.unwritten, nil
	return rest
}

// Write waits until the socket has taken all of b.
func (c *Conn) Write(b []byte) (int, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var written int
	var refusal error
	err := c.transport.Write(func(fd uintptr) bool {
		for refusal = nil; written < len(b) && refusal == nil; {
			var n int
			n, refusal = writeNow(fd, b[written:])
			written += max(n, 0)
		}
		return refusal != syscall.EAGAIN //nolint:errorlint // a bare errno
	})
	return written, cmp.Or(err, refusal)
}

// HasHungUp reports whether either side has closed the connection.
func (c *Conn) HasHungUp() (hungUp bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	closed := c.transport.Control(func(fd uintptr) { hungUp = isHungUp(fd) })
	return hungUp || closed != nil
}

// Descriptor returns the socket's present number, for showing, or 0 if it has none.
func (c *Conn) Descriptor() (fd uintptr) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.transport != nil {
		_ = c.transport.Control(func(own uintptr) { fd = own })
	}
	return fd
}

// Close ends any wait in Read or Write.
func (c *Conn) Close() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.transport.Close()
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(at time.Time) error {
	return errors.Join(c.SetReadDeadline(at), c.SetWriteDeadline(at))
}

// SetReadDeadline also applies to a Read that is waiting.
func (c *Conn) SetReadDeadline(at time.Time) error {
	return c.setDeadline(&c.readDeadline, at, transport.SetReadDeadline)
}

// SetWriteDeadline need not apply to a Write that is waiting.
func (c *Conn) SetWriteDeadline(at time.Time) error {
	return c.setDeadline(&c.writeDeadline, at, transport.SetWriteDeadline)
}

func (c *Conn) setDeadline(kept *time.Time, at time.Time, set func(transport, time.Time) error) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.deadlineMu.Lock()
	defer c.deadlineMu.Unlock()
	*kept = at
	return set(c.transport, at)
}
