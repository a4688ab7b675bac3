package oracle

import (
	"bufio"
	"crypto/tls"
	"net"
	"strconv"
	"testing"
	"time"

	"flotilla/localcluster"
	"flotilla/resp"
)

// patience is how long a server may take to start or to reply.
const patience = 30 * time.Second

// StartRedis runs a peer, such as "redis72", until
// the test ends, and returns its address. flags are further directives.
func StartRedis(t testing.TB, peer string, flags ...string) (addr string) {
	t.Helper()
	program, err := localcluster.Peer(peer).Program("redis-server")
	if err != nil {
		t.Fatal(err)
	}
	// SORT ALPHA follows the locale.
	flags = append([]string{"--save", "", "--enable-debug-command", "yes", "--locale-collate", "C"}, flags...)
	server, err := localcluster.StartRedis(t.Context(), localcluster.RedisOptions{Program: program, Flags: flags})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server.Nodes[0].Addr
}

// Conn is a Server reached over TCP.
type Conn struct {
	conn    net.Conn
	replies *bufio.Reader
}

// Dial waits for the server at addr, and connects with protocol version proto
// until the test ends.
func Dial(t testing.TB, addr string, proto int) *Conn {
	t.Helper()
	c := Connect(t, "tcp", addr)
	Must(t, c, "HELLO", strconv.Itoa(proto))
	return c
}

// Connect is Dial without sending anything.
func Connect(t testing.TB, network, addr string) *Conn {
	t.Helper()
	conn, err := net.Dial(network, addr)
	for deadline := time.Now().Add(patience); err != nil; conn, err = net.Dial(network, addr) {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Millisecond)
	}
	t.Cleanup(func() { conn.Close() })
	return &Conn{conn, bufio.NewReader(conn)}
}

// Secure has a connection that has sent nothing speak TLS.
func (c *Conn) Secure(config *tls.Config) {
	conn := tls.Client(c.conn, config)
	*c = Conn{conn, bufio.NewReader(conn)}
}

// Do sends a command and reads one reply.
func (c *Conn) Do(args ...string) (Reply, error) {
	if err := c.Send(args...); err != nil {
		return Reply{}, err
	}
	return c.Receive()
}

// Send sends a command without waiting for its reply.
func (c *Conn) Send(args ...string) error { return c.SendAll(args) }

// Encode returns commands as a client sends them.
func Encode(commands ...[]string) []byte {
	var request resp.Writer
	for _, args := range commands {
		request.Array(len(args))
		for _, arg := range args {
			request.BulkString(arg)
		}
	}
	return request.Buf
}

// SendAll sends commands in one write.
func (c *Conn) SendAll(commands ...[]string) error {
	if err := c.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := c.conn.Write(Encode(commands...))
	return err
}

// Close hangs up before it returns. Closing the descriptor would not: a process
// that another test is starting has a copy of it until it has loaded its program.
func (c *Conn) Close() {
	if socket, ok := c.conn.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite() // fails if the server has hung up first
	}
	c.conn.Close()
}

// Receive reads one more reply, such as a message to a subscriber.
func (c *Conn) Receive() (Reply, error) {
	if err := c.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return Reply{}, err
	}
	return ReadReply(c.replies)
}

// Must runs a command that has to succeed.
func Must(t testing.TB, server Server, args ...string) Reply {
	t.Helper()
	reply, err := server.Do(args...)
	if err != nil || reply.IsError() {
		t.Fatalf("%.60q: %v %v", args, reply, err)
	}
	return reply
}
