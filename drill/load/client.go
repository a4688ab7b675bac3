package load

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/redcon"
)

const (
	dialTimeout   = time.Second
	maxReplyBytes = 16 << 20
)

// Access is how to talk to the servers.
type Access struct {
	User, Password string
	TLS            *tls.Config // nil for plain TCP
	// Timeout is how long a reply may take.
	Timeout time.Duration
}

// ReplyError is an error reply.
type ReplyError string

func (e ReplyError) Error() string { return string(e) }

// Code returns the reply's first word.
func (e ReplyError) Code() string {
	code, _, _ := strings.Cut(string(e), " ")
	return code
}

// errUnsent wraps a failure that came before the write was sent.
var errUnsent = errors.New("not sent")

// A client has a connection to each node that it has used, and is for one goroutine at a time. Client libraries
// resend commands and hide whether one was sent, and a history must know both.
type client struct {
	Access
	conns map[string]*conn
}

type conn struct {
	net.Conn
	timeout time.Duration
	ctx     context.Context // of the present request
	broken  bool
}

func newClient(access Access) *client { return &client{Access: access, conns: map[string]*conn{}} }

// Do sends one command over a new connection. It never retries or follows a redirect.
func (a Access) Do(ctx context.Context, addr string, args ...string) (reply redcon.RESP, err error) {
	c := newClient(a)
	defer c.close()
	err = c.use(ctx, addr, func(conn *conn) (err error) {
		reply, err = conn.do(args...)
		return err
	})
	if err != nil {
		return reply, fmt.Errorf("%s at %s: %w", args[0], addr, err)
	}
	return reply, nil
}

// use runs request on a live connection to addr.
func (c *client) use(ctx context.Context, addr string, request func(*conn) error) error {
	conn := c.conns[addr]
	if conn == nil || conn.broken || conn.isHungUp() {
		if conn != nil {
			conn.Close()
			delete(c.conns, addr)
		}
		var err error
		if conn, err = c.dial(ctx, addr); err != nil {
			return fmt.Errorf("%w: %w", errUnsent, err)
		}
		c.conns[addr] = conn
	}
	conn.ctx = ctx
	return request(conn)
}

func (c *client) dial(ctx context.Context, addr string) (*conn, error) {
	dial := (&net.Dialer{Timeout: dialTimeout}).DialContext
	if c.TLS != nil {
		dial = (&tls.Dialer{NetDialer: &net.Dialer{Timeout: c.Timeout}, Config: c.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	conn := &conn{Conn: socket, timeout: c.Timeout, ctx: ctx}
	switch {
	case c.User != "":
		_, err = conn.do("AUTH", c.User, c.Password)
	case c.Password != "":
		_, err = conn.do("AUTH", c.Password)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (c *client) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}

// isHungUp finds a connection that was closed while idle, before a write on it becomes an unknown outcome.
func (c *conn) isHungUp() bool {
	socket := c.Conn
	if secured, isTLS := socket.(*tls.Conn); isTLS {
		socket = secured.NetConn()
	}
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return true
	}
	var readErr error
	err = raw.Control(func(fd uintptr) { _, readErr = syscall.Read(int(fd), make([]byte, 1)) })
	return err != nil || !errors.Is(readErr, syscall.EAGAIN)
}

func (c *conn) do(args ...string) (redcon.RESP, error) { return c.pipeline(args) }

// pipeline sends the commands at once and returns the last reply. Of several error replies it returns the first,
// which is the cause of the others, unless one is -UNCERTAIN.
func (c *conn) pipeline(commands ...[]string) (last redcon.RESP, err error) {
	replies, err := c.exchange(commands)
	if err != nil {
		c.broken = true
		return last, err
	}
	for _, reply := range replies {
		if refusal := ReplyError(reply.Data); reply.Type == redcon.Error && (err == nil || refusal.Code() == codeUncertain) {
			err = refusal
		}
	}
	return replies[len(replies)-1], err
}

func (c *conn) exchange(commands [][]string) (replies []redcon.RESP, err error) {
	var request []byte
	for _, args := range commands {
		request = redcon.AppendArray(request, len(args))
		for _, arg := range args {
			request = redcon.AppendBulkString(request, arg)
		}
	}
	if err := c.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return nil, err
	}
	defer context.AfterFunc(c.ctx, func() { c.Close() })()
	if _, err := c.Write(request); err != nil {
		return nil, err
	}
	var input []byte
	for len(replies) < len(commands) {
		if size, reply := redcon.ReadNextRESP(input); size > 0 {
			replies, input = append(replies, reply), input[size:]
			continue
		}
		if len(input) > maxReplyBytes {
			return nil, fmt.Errorf("no whole reply in %d bytes", len(input))
		}
		input = slices.Grow(input, 512)
		size, err := c.Read(input[len(input):cap(input)])
		if err != nil {
			return nil, err
		}
		input = input[:len(input)+size]
	}
	return replies, nil
}

func elements(array redcon.RESP) (all []redcon.RESP) {
	if array.Type == redcon.Array {
		array.ForEach(func(element redcon.RESP) bool {
			all = append(all, element)
			return true
		})
	}
	return all
}

func isNull(reply redcon.RESP) bool {
	return string(reply.Raw) == "$-1\r\n" || string(reply.Raw) == "*-1\r\n"
}
