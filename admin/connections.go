package admin

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// maxConnections fits in the files that the node keeps from its clients.
const maxConnections = 128

// connections bounds the open connections. A new one displaces the one that has been quiet for longest:
// if it had to wait instead, idle strangers could fail the liveness probe, and have the node killed.
type connections struct {
	mu   sync.Mutex
	open []net.Conn // the quietest first
}

func (c *connections) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.Index(c.open, conn)
	if at >= 0 {
		c.open = slices.Delete(c.open, at, at+1)
	}
	if state == http.StateNew || at >= 0 && state != http.StateClosed {
		c.open = append(c.open, conn)
	}
	if len(c.open) > maxConnections {
		go c.open[0].Close() // under TLS that writes, and may wait
		c.open = slices.Delete(c.open, 0, 1)
	}
}
