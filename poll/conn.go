package poll

import (
	"cmp"
	"io"
	"net"
	"syscall"
	"time"
)

// heavyBytes is the input that makes a turn worth another processor: a pipeline, or a large value.
const heavyBytes = 1 << 10

// control is the part of a net.Conn that moves no bytes.
type control interface {
	Close() error
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
	SetDeadline(time.Time) error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// Conn is a socket whose reads and writes allocate nothing. Once Go has been called, only the function that it
// runs may call Read, Await and StepAside. Meanwhile one goroutine at a time may write, and any may call the rest.
type Conn struct {
	control
	raw  syscall.RawConn
	task *task // nil unless a loop has adopted the socket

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
	c := &Conn{control: conn}
	if socket, ok := conn.(syscall.Conn); ok {
		c.raw, _ = socket.SyscallConn() // fails only for a nil connection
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

// Go runs serve in the background, as the connection's reader.
func (c *Conn) Go(serve func()) {
	if c.task == nil {
		go serve()
	} else {
		c.task.start(serve)
	}
}

func (c *Conn) Read(b []byte) (int, error) {
	c.into = b
	err := c.raw.Read(c.readOnce)
	c.into = nil
	switch {
	case err != nil:
		return 0, err
	case c.readErr != nil:
		return 0, c.readErr
	case c.readBytes == 0:
		return 0, io.EOF
	case c.task != nil:
		c.task.mayHaveInput = c.readBytes == len(b)
	}
	if c.readBytes >= heavyBytes {
		c.StepAside()
	}
	return c.readBytes, nil
}

// StepAside has the rest of this turn, and the whole of the next, run apart from the loop.
func (c *Conn) StepAside() {
	if c.task != nil {
		c.task.stepAside()
	}
}

// Await waits until done is closed. The connections that wait for one channel are resumed together.
func (c *Conn) Await(done <-chan struct{}) {
	if c.task != nil {
		c.task.await(done)
	}
	<-done
}

// TryWrite writes what the socket takes without waiting, and returns the rest.
func (c *Conn) TryWrite(b []byte) (rest []byte) {
	c.unwritten = b
	_ = c.raw.Write(c.writeOnce)
	rest, c.unwritten = c.unwritten, nil
	return rest
}

// Write waits until the socket has taken all of b.
func (c *Conn) Write(b []byte) (int, error) {
	var written int
	var refusal error
	err := c.raw.Write(func(fd uintptr) bool {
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
	closed := c.raw.Control(func(fd uintptr) { hungUp = isHungUp(fd) })
	return hungUp || closed != nil
}

// SetKeepAlive applies to a TCP socket that has not been adopted yet.
func (c *Conn) SetKeepAlive(config net.KeepAliveConfig) {
	if tcp, ok := c.control.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(config) // a socket that refuses has failed, as its reader will find
	}
}

// Descriptor returns the socket's number, for showing, or 0 if it has none.
func (c *Conn) Descriptor() (fd uintptr) {
	if c.raw != nil {
		_ = c.raw.Control(func(own uintptr) { fd = own })
	}
	return fd
}
