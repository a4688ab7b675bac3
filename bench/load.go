package main

// The load generator shares the cores with the servers, so whatever it spends hides the differences between
// them. It is one thread, outside Go's network poller, and allocates nothing per request.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	connectionCount = 48
	inputBytes      = 64 << 10 // at first
	pollTimeoutMs   = 100
	stallTimeout    = 30 * time.Second
	forever         = time.Duration(math.MaxInt64)
)

// A master is a node that takes commands, and the keys that belong to it.
type master struct {
	addr netip.AddrPort
	keys []key // in random order, so that reading them is sequential here and scattered in the server
	next int
}

// take returns the next keys, at most limit of them, and none once all have been taken.
func (m *master) take(limit int) []key {
	taken := m.keys[m.next:min(m.next+limit, len(m.keys))]
	m.next += len(taken)
	return taken
}

// cycle is take, starting again when the keys run out.
func (m *master) cycle(limit int) []key {
	if m.next+limit > len(m.keys) {
		m.next = 0
	}
	return m.take(limit)
}

// A connection has one pipeline in flight, or is finished.
type connection struct {
	fd       int
	master   *master
	commands int // in flight
	owed     int // values still to arrive
	input    []byte
	skipsOOM bool // such a refusal does not fail the run
}

// A generator drives connections that are spread evenly over the masters.
type generator struct {
	masters     []*master
	connections []*connection
}

func newGenerator(masters []*master, connections int) (*generator, error) {
	g := &generator{masters: masters}
	for i := range connections {
		m := masters[i%len(masters)]
		fd, err := dial(m.addr)
		if err != nil {
			g.close()
			return nil, fmt.Errorf("%s: %w", m.addr, err)
		}
		g.connections = append(g.connections, &connection{fd: fd, master: m, input: make([]byte, 0, inputBytes)})
	}
	return g, nil
}

// dial returns a blocking socket. Servers buffer their replies, so a write cannot wait on a read.
func dial(addr netip.AddrPort) (fd int, err error) {
	if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); err != nil {
		return 0, err
	}
	unix.CloseOnExec(fd)
	timeout := unix.NsecToTimeval(int64(stallTimeout))
	err = errors.Join(
		unix.Connect(fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout))
	if err != nil {
		unix.Close(fd)
	}
	return fd, err
}

// variant returns a generator for the same masters with another number of connections. If it is skewed, its keys
// follow Zipf's law.
func (g *generator) variant(connections int, skewed bool) (*generator, error) {
	var masters []*master
	for _, m := range g.masters {
		own := &master{addr: m.addr, keys: slices.Clone(m.keys)}
		if skewed {
			popular := zipf(len(m.keys))
			for i := range own.keys {
				own.keys[i] = m.keys[popular()]
			}
		}
		masters = append(masters, own)
	}
	return newGenerator(masters, connections)
}

func (g *generator) close() {
	for _, c := range g.connections {
		unix.Close(c.fd)
	}
}

// once sends the pipeline's command once for every key.
func (g *generator) once(ctx context.Context, p *pipeline) error {
	g.shuffle()
	_, err := g.drive(ctx, p, forever, (*master).take)
	return err
}

// during keeps every connection busy for the given time, and returns the successful commands per second.
func (g *generator) during(ctx context.Context, p *pipeline, length time.Duration) (rate float64, err error) {
	g.shuffle()
	done, err := g.drive(ctx, p, length, (*master).cycle)
	return float64(done) / length.Seconds(), err
}

// shuffle keeps keys from being read in the order in which they were written, and so laid out in memory.
func (g *generator) shuffle() {
	for _, m := range g.masters {
		rand.Shuffle(len(m.keys), func(i, j int) { m.keys[i], m.keys[j] = m.keys[j], m.keys[i] })
		m.next = 0
	}
}

// drive gives each connection a new pipeline whenever its last one is answered, until the time is up or nextKeys
// has none for it. It counts the commands that were answered in time. The rest are awaited, but one straggler
// must not stretch the measurement while all other connections are idle.
func (g *generator) drive(ctx context.Context, p *pipeline, length time.Duration, nextKeys func(*master, int) []key) (done int, err error) {
	input, err := newArrivals(g.connections)
	defer input.close()
	if err != nil {
		return 0, err
	}
	busy, now := len(g.connections), time.Now()
	start := now
	advance := func(i int) error {
		c, inTime := g.connections[i], now.Sub(start) < length
		if c.owed > 0 {
			if err := c.receive(); err != nil || c.owed > 0 {
				return err
			}
			if inTime {
				done += c.commands
			}
		}
		var keys []key
		if inTime {
			keys = nextKeys(c.master, p.depth*p.keysEach())
		}
		if len(keys) == 0 {
			busy--
			return nil
		}
		return c.send(p, keys)
	}

	for i := range g.connections {
		if err := advance(i); err != nil {
			return 0, err
		}
	}
	for busy > 0 {
		ready, err := input.await()
		switch {
		case ctx.Err() != nil || err != nil && !errors.Is(err, unix.EINTR):
			return done, cmp.Or(ctx.Err(), err)
		case len(ready) > 0:
			now = time.Now()
		case time.Since(now) > stallTimeout:
			return done, fmt.Errorf("no reply for %v", stallTimeout)
		}
		for _, i := range ready {
			if g.connections[i].owed == 0 {
				return done, fmt.Errorf("%s hung up, or sent what was not asked for", g.connections[i].master.addr)
			}
			if err := advance(i); err != nil {
				return done, fmt.Errorf("%s: %w", g.connections[i].master.addr, err)
			}
		}
	}
	return done, nil
}

func (c *connection) send(p *pipeline, keys []key) error {
	requests, replies := p.patch(keys)
	c.commands, c.owed = len(keys)/p.keysEach(), replies
	for len(requests) > 0 {
		written, err := unix.Write(c.fd, requests)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		requests = requests[max(written, 0):]
	}
	return nil
}

func (c *connection) receive() error {
	if len(c.input) == cap(c.input) {
		c.input = slices.Grow(c.input, len(c.input))
	}
	size, err := unix.Read(c.fd, c.input[len(c.input):cap(c.input)])
	if err != nil {
		return err
	}
	if size == 0 {
		return errors.New("the server closed the connection")
	}
	input := c.input[:len(c.input)+size]
	used, owed, err := skipReplies(input, c.owed)
	for err != nil && c.skipsOOM && bytes.HasPrefix(input[used:], []byte("-OOM ")) {
		_, input, _ = bytes.Cut(input[used:], []byte("\n"))
		used, owed, err = skipReplies(input, owed-1)
	}
	if rest := input[used:]; len(rest) < len(c.input)+size {
		c.input = c.input[:copy(c.input[:cap(c.input)], rest)]
	} else {
		c.input = rest // the start of a large value stays where it is
	}
	c.owed = owed
	return err
}
