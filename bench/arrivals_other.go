//go:build !linux

package main

import "golang.org/x/sys/unix"

// arrivals tells which connections have input.
type arrivals struct {
	polls []unix.PollFd
	ready []int
}

func newArrivals(connections []*connection) (*arrivals, error) {
	a := new(arrivals)
	for _, c := range connections {
		a.polls = append(a.polls, unix.PollFd{Fd: int32(c.fd), Events: unix.POLLIN})
	}
	return a, nil
}

// await returns indexes of connections, or none after pollTimeoutMs.
func (a *arrivals) await() ([]int, error) {
	_, err := unix.Poll(a.polls, pollTimeoutMs)
	a.ready = a.ready[:0]
	for i, p := range a.polls {
		if err == nil && p.Revents != 0 {
			a.ready = append(a.ready, i)
		}
	}
	return a.ready, err
}

func (*arrivals) close() {}
