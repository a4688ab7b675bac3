package poll

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// task is the transport of a socket that a loop has.
type task struct {
	*coroutine

	// fdMu is held for reading during a system call, so that Close cannot free the number for another file.
	fdMu sync.RWMutex
	fd   int // -1 once closed

	// Sockets are edge-triggered. So a read that left room in its buffer need not be followed by one that finds nothing,
	// unless the stream has ended, or has a mark at which reads stop short.
	mayHaveInput bool
	hasNewInput  atomic.Bool
	mustRead     atomic.Bool
	writable     chan struct{}

	deadlineMu    sync.Mutex
	readDeadline  time.Time
	readTimer     *time.Timer
	isReadExpired atomic.Bool
	writeDeadline time.Time
}

// newTask takes a socket from Go's poller. The only way out of that is to be closed, so it makes a copy.
func newTask(c *coroutine, from transport) (t *task, err error) {
	t = &task{coroutine: c, mayHaveInput: true, writable: make(chan struct{}, 1)}
	closed := from.Control(func(fd uintptr) { err = c.loop.admit(t, fd) })
	if err = errors.Join(err, closed); err == nil {
		_ = from.Close()
	}
	return t, err
}

// hear takes an event, and reports whether the caller must have the coroutine resumed.
func (t *task) hear(e readiness) bool {
	if e.mayWrite {
		t.signalWriter()
	}
	if e.isIrregular {
		t.mustRead.Store(true)
	} else if e.mayRead {
		t.hasNewInput.Store(true)
	} else {
		return false
	}
	return t.notify()
}

func (t *task) signalWriter() {
	select {
	case t.writable <- struct{}{}:
	default:
	}
}

// try makes one attempt at a system call, which does not wait.
func (t *task) try(call func(fd uintptr) (done bool)) (done bool, err error) {
	t.fdMu.RLock()
	defer t.fdMu.RUnlock()
	if t.fd < 0 {
		return true, net.ErrClosed
	}
	return call(uintptr(t.fd)), nil
}

func (t *task) Control(f func(fd uintptr)) error {
	_, err := t.try(func(fd uintptr) bool { f(fd); return true })
	return err
}

func (t *task) Read(read func(fd uintptr) bool) error {
	for ; ; t.awaitNews() {
		if t.expectNews(); t.isReadExpired.Load() {
			return os.ErrDeadlineExceeded
		}
		if t.hasNewInput.Swap(false) || t.mayHaveInput || t.mustRead.Load() {
			if done, err := t.try(read); done {
				return err
			}
			t.mayHaveInput = false
		}
	}
}

func (t *task) Write(write func(fd uintptr) bool) error {
	for {
		if done, err := t.try(write); done {
			if err != nil {
				t.signalWriter() // another may be waiting
			}
			return err
		}
		var expired <-chan time.Time
		t.deadlineMu.Lock()
		if !t.writeDeadline.IsZero() {
			expired = time.After(time.Until(t.writeDeadline))
		}
		t.deadlineMu.Unlock()
		select {
		case <-t.writable:
		case <-expired:
			return os.ErrDeadlineExceeded
		}
	}
}

func (t *task) SetWriteDeadline(at time.Time) error {
	t.deadlineMu.Lock()
	defer t.deadlineMu.Unlock()
	t.writeDeadline = at
	return nil
}

func (t *task) SetReadDeadline(at time.Time) error {
	t.deadlineMu.Lock()
	defer t.deadlineMu.Unlock()
	t.readDeadline = at
	t.checkReadDeadlineLocked()
	return nil
}

func (t *task) checkReadDeadlineLocked() {
	var left time.Duration
	if !t.readDeadline.IsZero() {
		left = time.Until(t.readDeadline)
	}
	isExpired := !t.readDeadline.IsZero() && left <= 0
	if t.isReadExpired.Store(isExpired); isExpired {
		t.wake()
	}
	switch {
	case left <= 0 && t.readTimer != nil:
		t.readTimer.Stop()
	case left <= 0:
	case t.readTimer != nil:
		t.readTimer.Reset(left)
	default:
		t.readTimer = time.AfterFunc(left, func() {
			t.deadlineMu.Lock()
			defer t.deadlineMu.Unlock()
			t.checkReadDeadlineLocked()
		})
	}
}

// release gives the socket up, and returns it. If it has been closed, that is -1.
func (t *task) release() (fd int) {
	_ = t.SetReadDeadline(time.Time{}) // which stops the timer
	t.fdMu.Lock()
	defer t.fdMu.Unlock()
	if fd, t.fd = t.fd, -1; fd >= 0 {
		t.loop.forget(fd)
	}
	return fd
}

func (t *task) Close() error {
	fd := t.release()
	if fd < 0 {
		return net.ErrClosed
	}
	t.mustRead.Store(true)
	t.wake()
	t.signalWriter()
	return syscall.Close(fd)
}
