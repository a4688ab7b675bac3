package main

import (
	"errors"

	"golang.org/x/sys/unix"
)

// arrivals tells which connections have input. With thousands of them, poll(2) would cost more than the requests.
type arrivals struct {
	set    int
	events []unix.EpollEvent
	ready  []int
}

func newArrivals(connections []*connection) (*arrivals, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	for i, c := range connections {
		err = errors.Join(err, unix.EpollCtl(set, unix.EPOLL_CTL_ADD, c.fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(i)}))
	}
	return &arrivals{set: set, events: make([]unix.EpollEvent, len(connections))}, err
}

// await returns indexes of connections, or none after pollTimeoutMs.
func (a *arrivals) await() ([]int, error) {
	count, err := unix.EpollWait(a.set, a.events, pollTimeoutMs)
	a.ready = a.ready[:0]
	for _, e := range a.events[:max(count, 0)] {
		a.ready = append(a.ready, int(e.Fd))
	}
	return a.ready, err
}

func (a *arrivals) close() { unix.Close(a.set) }
