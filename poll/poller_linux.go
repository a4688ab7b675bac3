package poll

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// eventsAtOnce bounds a round, and so the wait of a coroutine that is woken by something other than its socket.
const eventsAtOnce = 256

// poller is an epoll set of sockets. Its loop sleeps in Go's poller, like any goroutine, on a second set: the gate.
// That passes the first one's events on only during a sleep. Otherwise each would wake an idle thread for nothing.
type poller struct {
	sockets, gate int
	gateFile      *os.File
	rawGate       syscall.RawConn
	openGate      func(uintptr) (isOver bool) // bound once
	isOpen        bool

	events [eventsAtOnce]unix.EpollEvent
	ready  []readiness
}

func newPoller() (*poller, error) {
	sockets, socketsErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	gate, gateErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	err := errors.Join(socketsErr, gateErr, unix.SetNonblock(gate, true), edit(gate, unix.EPOLL_CTL_ADD, sockets, 0))
	p := &poller{sockets: sockets, gate: gate, gateFile: os.NewFile(uintptr(gate), "epoll")}
	// Only a file that Go's poller has taken accepts a deadline.
	if err = errors.Join(err, p.gateFile.SetReadDeadline(time.Time{})); err != nil {
		return nil, errors.Join(err, unix.Close(sockets), p.gateFile.Close())
	}
	p.rawGate, _ = p.gateFile.SyscallConn() // fails only for a nil file
	p.openGate = func(uintptr) bool {
		wasOpen := p.isOpen
		if p.isOpen = true; !wasOpen {
			_ = edit(gate, unix.EPOLL_CTL_MOD, sockets, unix.EPOLLIN|unix.EPOLLONESHOT) // fails only on a bad argument
		}
		return wasOpen
	}
	return p, nil
}

func edit(set, operation, fd int, events uint32) error {
	event := unix.EpollEvent{Events: events, Fd: int32(fd)}
	_, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(set), uintptr(operation), uintptr(fd), uintptr(unsafe.Pointer(&event)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

const irregular = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR | unix.EPOLLPRI

// addCopy watches a copy of a socket.
func (p *poller) addCopy(socket uintptr) (fd int, err error) {
	if fd, err = unix.FcntlInt(socket, unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return -1, err
	}
	if err = edit(p.sockets, unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN|unix.EPOLLOUT|irregular|unix.EPOLLET); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func (p *poller) remove(fd int) { _ = edit(p.sockets, unix.EPOLL_CTL_DEL, fd, 0) }

// take returns the events that there are, which last until the next call.
func (p *poller) take() []readiness {
	p.ready = p.ready[:0]
	for _, e := range p.collect(p.sockets) {
		p.ready = append(p.ready, readiness{
			fd: int(e.Fd), mayRead: e.Events&unix.EPOLLIN != 0, mayWrite: e.Events&(unix.EPOLLOUT|irregular) != 0, isIrregular: e.Events&irregular != 0,
		})
	}
	return p.ready
}

func (p *poller) collect(set int) []unix.EpollEvent {
	count, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(set), uintptr(unsafe.Pointer(&p.events)), eventsAtOnce, 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return p.events[:count]
}

// sleep waits for an event or an interrupt, either of which may have come already.
func (p *poller) sleep() {
	if p.rawGate.Read(p.openGate) != nil {
		_ = p.gateFile.SetReadDeadline(time.Time{})
	}
	// Collecting its event shuts the gate. None may be left in it, or opening it again would wake nobody.
	if p.isOpen && len(p.collect(p.gate)) == 0 {
		_ = edit(p.gate, unix.EPOLL_CTL_MOD, p.sockets, 0)
		p.collect(p.gate)
	}
	p.isOpen = false
}

func (p *poller) interrupt() { _ = p.gateFile.SetReadDeadline(time.Unix(0, 1)) }

// giveWay lets other threads have the processor, if any want it.
func giveWay() { _, _, _ = syscall.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
