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

// task is a socket that a loop has taken from Go's poller. It stands in for the net.Conn and its syscall.RawConn.
type task struct {
	coroutine
	local, remote net.Addr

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

// rawTask is a task as a syscall.RawConn.
type rawTask struct{ *task }

func (t rawTask) Control(f func(fd uintptr)) error {
	_, err := t.try(func(fd uintptr) bool { f(fd); return true })
	return err
}

func (t rawTask) Read(read func(fd uintptr) bool) error {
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

func (t rawTask) Write(write func(fd uintptr) bool) error {
	for {
		if done, err := t.try(write); done {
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

func (t *task) LocalAddr() net.Addr  { return t.local }
func (t *task) RemoteAddr() net.Addr { return t.remote }

func (t *task) SetDeadline(at time.Time) error {
	return errors.Join(t.SetReadDeadline(at), t.SetWriteDeadline(at))
}

// SetWriteDeadline does not affect a write that is already waiting.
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

func (t *task) Close() error {
	t.fdMu.Lock()
	defer t.fdMu.Unlock()
	fd := t.fd
	if fd < 0 {
		return net.ErrClosed
	}
	t.fd = -1
	t.loop.forget(fd)
	t.mustRead.Store(true)
	t.wake()
	t.signalWriter()
	return syscall.Close(fd)
}
