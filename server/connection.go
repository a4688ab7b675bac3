package server

import (
	"fmt"
	"math"
	"time"

	"flotilla/command"
	"flotilla/resp"
)

const errNoCluster = "ERR This instance has cluster support disabled"

func connectionHandlers() map[string]handler {
	return map[string]handler{
		"ping":      (*conn).ping,
		"echo":      func(c *conn, r *command.Request) { c.session.Reply.Bulk(r.Args[1]) },
		"hello":     (*conn).hello,
		"auth":      (*conn).auth,
		"select":    (*conn).selectDB,
		"reset":     (*conn).resetCommand,
		"readonly":  func(c *conn, _ *command.Request) { c.setReadOnly(true) },
		"readwrite": func(c *conn, _ *command.Request) { c.setReadOnly(false) },
		"wait":      (*conn).waitForCopies,
		"waitaof":   (*conn).waitForCopies,
		"quit": func(c *conn, _ *command.Request) {
			c.reply.OK()
			c.closed = true
		},
		"time": func(c *conn, _ *command.Request) {
			now, out := time.Now(), c.session.Reply
			if c.inScript {
				now = c.scriptTime
			}
			out.Array(2)
			out.BulkInt(now.Unix())
			out.BulkInt(int64(now.Nanosecond() / 1000))
		},
	}
}

func (c *conn) ping(r *command.Request) {
	out := c.session.Reply
	switch {
	case len(r.Args) > 2:
		out.Error(r.Spec.ArityError())
	case c.state.isSubscriber() && c.reply.Proto == 2:
		out.Array(2)
		out.BulkString("pong")
		if len(r.Args) == 2 {
			out.Bulk(r.Args[1])
		} else {
			out.Bulk(nil)
		}
	case len(r.Args) == 2:
		out.Bulk(r.Args[1])
	default:
		out.Simple("PONG")
	}
}

func (c *conn) hello(r *command.Request) {
	proto, refusal := c.applyHello(r.Args[1:])
	if refusal != "" {
		c.reply.Error(refusal)
		return
	}
	c.setProto(proto)
	out, role := &c.reply, "master"
	if c.isReplica() {
		role = "replica"
	}
	out.Map(6 + bit(c.face != sentinelFace))
	writeTextField(out, "server", "redis")
	writeTextField(out, "version", RedisVersion)
	writeIntField(out, "proto", int64(proto))
	writeIntField(out, "id", int64(c.session.Client))
	if c.face == sentinelFace {
		writeTextField(out, "mode", "sentinel")
	} else {
		writeTextField(out, "mode", c.mode())
		writeTextField(out, "role", role)
	}
	out.BulkString("modules")
	out.Array(0)
}

func (c *conn) applyHello(args [][]byte) (proto int, refusal string) {
	if proto = c.reply.Proto; len(args) > 0 {
		version, ok := resp.ParseInt(args[0])
		if !ok {
			return 0, "ERR Protocol version is not an integer or out of range"
		}
		if version != 2 && version != 3 {
			return 0, "NOPROTO unsupported protocol version"
		}
		proto, args = int(version), args[1:]
	}
	var login [][]byte
	name := c.state.name
	for len(args) > 0 {
		switch {
		case is(args[0], "auth") && len(args) >= 3:
			login, args = args[1:3], args[3:]
		case is(args[0], "setname") && len(args) >= 2:
			if name, args = string(args[1]), args[2:]; !isPlainWord(name) {
				return 0, errClientName
			}
		default:
			return 0, fmt.Sprintf("ERR Syntax error in HELLO option '%.128s'", args[0])
		}
	}
	if login != nil {
		if refusal := c.logIn(login[0], login[1]); refusal != "" {
			return 0, refusal
		}
	}
	if c.needsAuth() && !c.access.isInquirer {
		return 0, "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time"
	}
	c.state.name = name
	return proto, ""
}

// setProto changes the protocol, also for those who push to the connection.
func (c *conn) setProto(proto int) {
	c.reply.Proto = proto
	for kind, names := range c.subscriptions {
		for name := range names {
			c.join(subscriptionKind(kind), name)
		}
	}
	c.publishProfile()
	c.releasePushes()
}

// showsCluster reports whether the node is a member of a Redis cluster to this connection.
func (c *conn) showsCluster() bool { return c.settings.ClusterEnabled && c.face != gatewayFace }

// isReplica reports whether it is a replica to this connection. A gateway is one only after REPLICAOF.
func (c *conn) isReplica() bool {
	return c.server.isReplica() && (c.face != gatewayFace || c.server.upstream().Addr != "")
}

func (c *conn) mode() string {
	if c.showsCluster() {
		return "cluster"
	}
	return "standalone"
}

func (c *conn) selectDB(r *command.Request) {
	index, ok := resp.ParseInt(r.Args[1])
	refusal := ""
	switch {
	case !ok || index < math.MinInt32 || index > math.MaxInt32:
		refusal = errInteger
	case c.settings.ClusterEnabled && index != 0:
		refusal = "ERR SELECT is not allowed in cluster mode"
	case index < 0 || index >= int64(c.server.node.Databases()):
		refusal = "ERR DB index is out of range"
	default:
		c.session.DB = int(index)
	}
	okOr(c.session.Reply, refusal)
}

func (c *conn) setReadOnly(readOnly bool) {
	c.state.readOnly = readOnly
	c.session.Reply.OK()
}

func (c *conn) resetCommand(*command.Request) {
	c.reset()
	c.session.DB, c.replies = 0, repliesOn
	c.state = profile{libraryName: c.state.libraryName, libraryVersion: c.state.libraryVersion, lastCommand: c.state.lastCommand}
	users := c.server.users.Load()
	c.become(users, openLogin(users))
	c.setProto(2)
	c.reply.Simple("RESET")
}
