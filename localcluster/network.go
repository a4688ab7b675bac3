package localcluster

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net"
	"sync"
	"time"
)

const (
	// A direction of a connection holds this much in flight; after that the sender blocks.
	segmentBytes     = 64 << 10
	segmentsInFlight = 256
)

// A Network carries the traffic between a cluster's nodes through a proxy in front of each peer port. Clients
// are not affected by it.
//
// A cut link behaves as TCP does over a path that drops every packet: neither end sees an error or a close,
// and what was sent on a connection arrives after the link is healed.
type Network struct {
	listeners map[*Node]net.Listener // fixed
	closed    context.Context
	cancel    context.CancelFunc
	workers   sync.WaitGroup

	mutex    sync.Mutex
	faults   map[link]fault
	messages map[string]int // by service
	changed  chan struct{}  // closed and replaced when faults changes
}

// A link is the direction in which bytes flow, whichever node dialled.
type link struct{ from, to *Node }

type fault struct {
	cut   bool
	delay time.Duration
}

func newNetwork(nodes []*Node) (*Network, error) {
	n := &Network{
		listeners: make(map[*Node]net.Listener), faults: make(map[link]fault), messages: make(map[string]int),
		changed: make(chan struct{}),
	}
	n.closed, n.cancel = context.WithCancel(context.Background())
	for _, node := range nodes {
		listener, err := net.Listen("tcp", loopback(0))
		if err != nil {
			n.close()
			return nil, err
		}
		n.listeners[node] = listener
	}
	for node, listener := range n.listeners {
		n.accept(listener, func(conn net.Conn) { n.serve(conn, node) })
	}
	return n, nil
}

func (n *Network) accept(listener net.Listener, serve func(net.Conn)) {
	n.workers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.workers.Go(func() { serve(conn) })
		}
	})
}

// detour returns a port that leads to a node's client port, with a delay each way.
func (c *Cluster) detour(to *Node, delay time.Duration) (port int, _ error) {
	n, _ := newNetwork(nil) // which opens no port
	c.releases = append(c.releases, n.close)
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return 0, err
	}
	n.listeners[to] = listener
	n.Delay(nil, to, delay)
	n.accept(listener, func(front net.Conn) {
		defer n.own(front)()
		if rear, err := net.Dial("tcp", to.Addr); err == nil {
			defer n.own(rear)()
			n.workers.Go(func() { n.carry(link{nil, to}, "", front, rear) })
			n.carry(link{nil, to}, "", rear, front)
		}
	})
	return n.proxyPort(to), nil
}

func (n *Network) close() {
	n.cancel()
	for _, listener := range n.listeners {
		listener.Close()
	}
	n.workers.Wait()
}

func (n *Network) proxyPort(node *Node) int { return n.listeners[node].Addr().(*net.TCPAddr).Port }

// CutOneWay stops what from sends to to.
func (n *Network) CutOneWay(from, to *Node) {
	n.change(func() { n.faults[link{from, to}] = fault{cut: true} })
}

// Cut stops all traffic between two nodes.
func (n *Network) Cut(a, b *Node) {
	n.CutOneWay(a, b)
	n.CutOneWay(b, a)
}

// Isolate cuts a node off from all the others.
func (n *Network) Isolate(node *Node) {
	for other := range n.listeners {
		if other != node {
			n.Cut(node, other)
		}
	}
}

// Delay makes what from sends to to arrive late, in place of any earlier fault of that link.
func (n *Network) Delay(from, to *Node, delay time.Duration) {
	n.change(func() { n.faults[link{from, to}] = fault{delay: delay} })
}

// Heal ends every cut and delay.
func (n *Network) Heal() { n.change(func() { clear(n.faults) }) }

// Messages counts what has been carried for each service of the peer port. Messages that arrive together count as one.
func (n *Network) Messages() map[string]int {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return maps.Clone(n.messages)
}

func (n *Network) change(edit func()) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	edit()
	close(n.changed)
	n.changed = make(chan struct{})
}

// cross waits until something that was sent at the given time may arrive, or the network is closed.
func (n *Network) cross(l link, sent time.Time) {
	for {
		n.mutex.Lock()
		fault, changed := n.faults[l], n.changed
		n.mutex.Unlock()
		var due <-chan time.Time
		if !fault.cut {
			left := fault.delay - time.Since(sent)
			if left <= 0 {
				return
			}
			due = time.After(left)
		}
		select {
		case <-due:
		case <-changed:
		case <-n.closed.Done():
			return
		}
	}
}

// serve carries one connection to callee.
func (n *Network) serve(front net.Conn, callee *Node) {
	defer n.own(front)()
	input := bufio.NewReader(front)
	greeting, err := input.ReadSlice('\n')
	if err != nil {
		return
	}
	caller, service := n.caller(greeting)
	out, back := link{caller, callee}, link{callee, caller}

	n.cross(out, time.Time{})
	rear, err := net.Dial("tcp", loopback(callee.peerPort()))
	if err != nil {
		n.cross(back, time.Now())
		return
	}
	defer n.own(rear)()
	var directions sync.WaitGroup
	directions.Go(func() { n.carry(out, service, io.MultiReader(bytes.NewReader(bytes.Clone(greeting)), input), rear) })
	directions.Go(func() { n.carry(back, service, rear, front) })
	directions.Wait()
}

// own closes conn when the network is closed or release is called.
func (n *Network) own(conn net.Conn) (release func()) {
	stop := context.AfterFunc(n.closed, func() { conn.Close() })
	return func() {
		stop()
		conn.Close()
	}
}

// caller identifies a node by the line with which it begins a connection. A stranger is nil, and so has no faults.
func (n *Network) caller(greeting []byte) (_ *Node, service string) {
	var hello struct {
		FromAddr string `json:"from_addr"`
		Service  string `json:"service"`
	}
	if json.Unmarshal(greeting, &hello) == nil {
		for node, listener := range n.listeners {
			if listener.Addr().String() == hello.FromAddr {
				return node, hello.Service
			}
		}
	}
	return nil, hello.Service
}

// carry copies one direction of a connection and then closes dst, which ends the other direction too. Reading
// runs ahead of writing, so that a delay does not limit throughput.
func (n *Network) carry(l link, service string, src io.Reader, dst net.Conn) {
	type segment struct {
		data []byte
		sent time.Time
	}
	inFlight := make(chan segment, segmentsInFlight)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, segmentBytes)
		for {
			size, err := src.Read(buffer)
			inFlight <- segment{bytes.Clone(buffer[:size]), time.Now()}
			if err != nil {
				return
			}
		}
	}()
	for s := range inFlight {
		n.mutex.Lock()
		n.messages[service] += min(len(s.data), 1)
		n.mutex.Unlock()
		n.cross(l, s.sent)
		_, _ = dst.Write(s.data) // the other direction notices a broken dst
	}
	dst.Close()
}
