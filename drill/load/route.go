package load

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	codeUncertain = "UNCERTAIN"
	// maxHopPause spaces the tries of a request that keeps being sent on.
	maxHopPause = 10 * time.Millisecond
)

// directory is the set of nodes. A redirect may add to it.
type directory struct {
	mu    sync.Mutex
	addrs []string // replaced, never changed
}

func (d *directory) all() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.addrs
}

func (d *directory) set(addrs []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.addrs = slices.Clone(addrs)
}

func (d *directory) add(addr string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.addrs, addr) {
		d.addrs = append(slices.Clip(d.addrs), addr)
	}
}

func (d *directory) after(addr string) string {
	addrs := d.all()
	return addrs[(slices.Index(addrs, addr)+1)%len(addrs)]
}

// redirection returns the node that a MOVED from the node at from names.
func redirection(err error, from string) (to string, found bool) {
	var reply ReplyError
	if !errors.As(err, &reply) || reply.Code() != "MOVED" {
		return "", false
	}
	words := strings.Fields(string(reply))
	return Resolve(words[len(words)-1], from)
}

// Resolve turns an endpoint, as the node at from wrote it, into an address to dial. An IPv6 host has no brackets
// there, and an empty host stands for that node's own.
func Resolve(endpoint, from string) (addr string, ok bool) {
	colon := strings.LastIndexByte(endpoint, ':')
	if colon < 0 {
		return "", false
	}
	fromHost, _, _ := net.SplitHostPort(from)
	return net.JoinHostPort(cmp.Or(strings.Trim(endpoint[:colon], "[]"), fromHost), endpoint[colon+1:]), true
}

// route runs request at addr, and again elsewhere for as long as it is redirected or cannot be sent. A request that
// may have run is never repeated. It returns the node that was asked last.
func (l *Load) route(ctx context.Context, c *client, addr string, request func(*conn) error) (string, error) {
	deadline := time.Now().Add(c.Timeout)
	for hops := 0; ; hops++ {
		err := c.use(ctx, addr, request)
		next, isRedirect := redirection(err, addr)
		switch {
		case isRedirect:
			l.nodes.add(next)
			l.redirects.Add(1)
		case errors.Is(err, errUnsent):
			next = l.nodes.after(addr)
		default:
			return addr, err
		}
		if time.Now().After(deadline) || !Sleep(ctx, min(time.Duration(hops/2)*time.Millisecond, maxHopPause)) {
			return addr, err
		}
		addr = next
	}
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
