// Package peer connects nodes to each other through one TCP port.
//
// A connection starts with one line of JSON each way: the caller's Hello, and
// the answer. After that it belongs to the service that the Hello named. With a
// secret, all of this is inside TLS, and both sides prove that they hold it.
package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	helloTimeout = 5 * time.Second
	// maxGreeting bounds the connections that have not yet said who they are; more are closed.
	maxGreeting  = 256
	maxLineBytes = 4096
)

// Hello says who calls whom, and for what.
type Hello struct {
	Protocols Versions `json:"protocols"`
	Cluster   string   `json:"cluster"`
	From      string   `json:"from"`
	FromAddr  string   `json:"from_addr"`
	Process   string   `json:"process"` // differs at every start of From
	To        string   `json:"to"`      // empty for whoever is at the address
	Service   string   `json:"service"`
	// Sender and Recipient name the two ends within the service.
	Sender    string `json:"sender,omitempty"`
	Recipient string `json:"recipient,omitempty"`
}

type answer struct {
	Refusal string `json:"refusal,omitempty"`
}

// RefusedError is the other side's reason for turning a call down.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return "refused: " + e.Reason }

// Acceptor decides on a call. The connection is closed when serve returns.
type Acceptor func(Hello) (serve func(net.Conn), refusal error)

// Network is one node's peer port.
type Network struct {
	tls         *tls.Config // nil without any secret
	allowsPlain bool
	ctx         context.Context
	cancel      context.CancelFunc
	calls       sync.WaitGroup

	mu       sync.Mutex
	accepted map[net.Conn]Hello
}

// New returns a network whose nodes share secret, which may be empty. It also talks
// to nodes that have one of alsoAccepted, so that a secret can change one node at a time.
func New(secret string, alsoAccepted ...string) (*Network, error) {
	n := &Network{allowsPlain: secret == "", accepted: map[net.Conn]Hello{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	secrets := slices.DeleteFunc(append([]string{secret}, alsoAccepted...), func(s string) bool { return s == "" })
	if len(secrets) == 0 {
		return n, nil
	}
	var err error
	n.tls, err = tlsFromSecrets(secrets)
	return n, err
}

// HangUp closes the calls in progress that were accepted with a matching Hello.
func (n *Network) HangUp(matches func(Hello) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for raw, hello := range n.accepted {
		if matches(hello) {
			_ = raw.Close()
		}
	}
}

func (n *Network) remember(raw net.Conn, hello Hello) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.accepted[raw] = hello
}

func (n *Network) forget(raw net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.accepted, raw)
}

// Close closes the listeners and the calls that they accepted, and waits for their services to return.
func (n *Network) Close() {
	n.cancel()
	n.calls.Wait()
}

// Serve accepts calls on listener, in the background.
func (n *Network) Serve(listener net.Listener, accept Acceptor) {
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	greeting := make(chan struct{}, maxGreeting)
	n.calls.Go(func() {
		for n.ctx.Err() == nil {
			raw, err := listener.Accept()
			if err != nil {
				time.Sleep(10 * time.Millisecond) // closed, or out of descriptors
				continue
			}
			select {
			case greeting <- struct{}{}:
			default:
				_ = raw.Close()
				continue
			}
			n.calls.Go(func() {
				defer raw.Close()
				defer n.forget(raw)
				defer context.AfterFunc(n.ctx, func() { _ = raw.Close() })()
				conn, serve := n.greet(raw, accept)
				<-greeting
				if serve != nil {
					serve(conn)
				}
			})
		}
	})
}

func (n *Network) greet(raw net.Conn, accept Acceptor) (net.Conn, func(net.Conn)) {
	_ = raw.SetDeadline(time.Now().Add(helloTimeout))
	defer func() { _ = raw.SetDeadline(time.Time{}) }()
	conn := buffered(raw)
	first, err := conn.in.Peek(1)
	if err != nil {
		return nil, nil
	}
	isPlain := first[0] == '{'
	if isPlain && !n.allowsPlain || !isPlain && n.tls == nil {
		_ = conn.writeLine(answer{Refusal: errSecretOnOneSide.Error()})
		return nil, nil
	}
	if !isPlain {
		conn = buffered(tls.Server(conn, n.tls))
	}
	var hello Hello
	if conn.readLine(&hello) != nil {
		return nil, nil
	}
	var serve func(net.Conn)
	if err = Spoken().check(hello.Protocols); err == nil {
		n.remember(raw, hello)
		serve, err = accept(hello)
	}
	if err != nil {
		_ = conn.writeLine(answer{Refusal: err.Error()})
		return nil, nil
	}
	if conn.writeLine(answer{}) != nil {
		return nil, nil
	}
	return conn, serve
}

// Dial calls the node at addr, whose name is resolved anew each time.
func (n *Network) Dial(ctx context.Context, addr string, hello Hello) (net.Conn, error) {
	conn, err := dial(ctx, addr, hello, n.tls)
	// A node that has no secret of its own yet talks to both kinds.
	if refused, is := errors.AsType[*RefusedError](err); is && refused.Reason == errSecretOnOneSide.Error() && n.allowsPlain && n.tls != nil {
		return dial(ctx, addr, hello, nil)
	}
	return conn, err
}

func dial(ctx context.Context, addr string, hello Hello, encryption *tls.Config) (net.Conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	interrupted := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn := buffered(raw)
	if encryption != nil {
		conn = buffered(tls.Client(raw, encryption))
	}
	hello.Protocols = Spoken()
	var reply answer
	if err = conn.writeLine(hello); err == nil {
		err = conn.readLine(&reply)
	}
	switch {
	case !interrupted():
		err = ctx.Err()
	case errors.As(err, new(tls.RecordHeaderError)):
		err = &RefusedError{errSecretOnOneSide.Error()}
	case isWrongSecret(err):
		err = &RefusedError{errWrongSecret.Error()}
	case reply.Refusal != "":
		err = &RefusedError{reply.Refusal}
	}
	if err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("calling %s: %w", addr, err)
	}
	return conn, nil
}

// bufferedConn keeps what was read past the first line.
type bufferedConn struct {
	net.Conn
	in *bufio.Reader
}

func buffered(conn net.Conn) *bufferedConn {
	return &bufferedConn{conn, bufio.NewReaderSize(conn, maxLineBytes)}
}

func (c *bufferedConn) Read(b []byte) (int, error) { return c.in.Read(b) }

// Bare returns the TCP connection under a call that has just been made or accepted, if it can be used in the call's place.
func Bare(call net.Conn) (_ *net.TCPConn, ok bool) {
	c, ok := call.(*bufferedConn)
	if !ok || c.in.Buffered() > 0 {
		return nil, false
	}
	tcp, ok := c.Conn.(*net.TCPConn)
	return tcp, ok
}

func (c *bufferedConn) readLine(into any) error {
	line, err := c.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	return json.Unmarshal(line, into)
}

func (c *bufferedConn) writeLine(value any) error { return json.NewEncoder(c).Encode(value) }
