package load

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"flotilla/drill/history"
)

var testAccess = Access{Timeout: 30 * time.Second}

// fakeNode answers every command with the same bytes, or hangs up if there are none.
type fakeNode struct {
	addr     string
	listener net.Listener
	commands atomic.Int64
}

func startFakeNode(t *testing.T, reply string) *fakeNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	n := &fakeNode{addr: listener.Addr().String(), listener: listener}
	go func() {
		_ = redcon.Serve(listener, func(c redcon.Conn, _ redcon.Command) {
			if n.commands.Add(1); reply == "" {
				c.Close()
			} else {
				c.WriteRaw([]byte(reply))
			}
		}, nil, nil)
	}()
	return n
}

// send performs one operation, beginning at the first node.
func send(t *testing.T, access Access, o operation, addrs ...string) *history.Op {
	l, c, op := New(access, addrs, 1), newClient(access), &history.Op{Action: o.action}
	defer c.close()
	last, err := l.route(t.Context(), c, addrs[0], func(c *conn) error { return o.perform(c, []string{"a", "b", "c"}, op) })
	l.conclude(op, last, err)
	return op
}

var appendOne = operation{history.Append, push}

func TestWriteIsSentOnce(t *testing.T) {
	for reply, want := range map[string]history.Outcome{
		":1\r\n":                               history.Done,
		"":                                     history.Unknown,
		"-UNCERTAIN perhaps\r\n":               history.Unknown,
		"-CLUSTERDOWN The cluster is down\r\n": history.Refused,
		"-LOADING\r\n":                         history.Refused,
		"-MOVED\r\n":                           history.Refused,
		"-READONLY You can't write against a read only replica.\r\n": history.Refused,
	} {
		node, other := startFakeNode(t, reply), startFakeNode(t, ":1\r\n")
		op := send(t, testAccess, appendOne, node.addr, other.addr)
		if sent := node.commands.Load() + other.commands.Load(); op.Outcome != want || sent != 1 {
			t.Errorf("%q: sent %d times, and recorded as %v", reply, sent, op)
		}
	}
}

func TestWriteWithoutAReplyIsUnknown(t *testing.T) {
	node := startFakeNode(t, ":1")
	if op := send(t, Access{Timeout: 200 * time.Millisecond}, appendOne, node.addr); op.Outcome != history.Unknown {
		t.Errorf("recorded as %v", op)
	}
}

func TestWriteFollowsRedirectsPastADeadNode(t *testing.T) {
	leader := startFakeNode(t, ":1\r\n")
	follower := startFakeNode(t, "-MOVED 1 "+leader.addr+"\r\n")
	_, port, _ := net.SplitHostPort(follower.addr)
	other, dead := startFakeNode(t, "-MOVED 1 :"+port+"\r\n"), startFakeNode(t, "")
	dead.listener.Close()
	if op := send(t, testAccess, appendOne, dead.addr, other.addr); !op.Wrote() || op.Node != leader.addr || leader.commands.Load() != 1 {
		t.Errorf("recorded as %v", op)
	}
}

func TestRedirectionToIPv6(t *testing.T) {
	if to, _ := redirection(ReplyError("MOVED 1 ::1:7001"), "[::1]:7000"); to != "[::1]:7001" {
		t.Errorf("redirected to %q", to)
	}
	if to, found := redirection(errors.New("MOVED 1 ::1:7001"), "[::1]:7000"); found {
		t.Errorf("an error that is no reply redirected to %q", to)
	}
}

func TestRepliesBecomeIDs(t *testing.T) {
	const garbled = history.IDs("garbled")
	for _, c := range []struct {
		perform func(*conn, []string, *history.Op) error
		reply   string
		want    history.IDs
	}{
		{get, "$-1\r\n", ""},
		{get, "$1\r\n7\r\n", history.Of(7)},
		{get, "$1\r\nx\r\n", garbled},
		{getSum, "$2\r\n33\r\n", history.Of(0, 2, 2)},
		{getSum, "$2\r\n-1\r\n", garbled},
		{getList, "*2\r\n$1\r\n3\r\n$1\r\n0\r\n", history.Of(3, 0)},
		{getAccounts, "*2\r\n$-1\r\n$-1\r\n", ""},
		{getAccounts, "*2\r\n$2\r\n-5\r\n$1\r\n5\r\n", history.Of(0, 1)},
		{getAccounts, "*2\r\n$2\r\n-5\r\n$1\r\n1\r\n", garbled},
		{getBothLists, "*2\r\n*1\r\n$1\r\n3\r\n*1\r\n$1\r\n3\r\n", history.Of(3)},
		{getBothLists, "*2\r\n*1\r\n$1\r\n3\r\n*0\r\n", garbled},
		{pop, "*2\r\n$1\r\na\r\n$1\r\n4\r\n", history.Of(4)},
	} {
		op := send(t, testAccess, operation{history.Read, c.perform}, startFakeNode(t, c.reply).addr)
		if op.Garbled != "" {
			op.Seen = garbled
		}
		if op.Outcome != history.Done || op.Seen != c.want {
			t.Errorf("%q was recorded as %v", c.reply, op)
		}
	}
}
