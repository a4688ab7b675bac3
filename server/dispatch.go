package server

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"strings"

	"flotilla/command"
	"flotilla/shard"
)

const (
	errSyntax    = "ERR syntax error"
	errInteger   = "ERR value is not an integer or out of range"
	errCrossSlot = "CROSSSLOT Keys in request don't hash to the same slot"
)

// handler implements a row of the command table that has no Run.
type handler func(c *conn, r *command.Request)

// handlers is indexed by Spec.ID.
var handlers []handler

func init() {
	byName := map[string]handler{}
	for _, group := range []map[string]handler{
		connectionHandlers(), clientHandlers(), trackingHandlers(), adminHandlers(), clusterHandlers(),
		transactionHandlers(), pubSubHandlers(), scriptHandlers(), observingHandlers(), sentinelHandlers(), saveHandlers(), aclHandlers(),
		replicationHandlers(),
		intakeHandlers(),
	} {
		maps.Copy(byName, group)
	}
	for _, spec := range command.All() {
		handlers = append(handlers, byName[spec.Name])
	}
}

// prepare is Request.Prepare, under rename-command.
func (c *conn) prepare(r *command.Request, args [][]byte, raw []byte) (refusal string) {
	if len(c.settings.RenamedCommands) > 0 {
		name := strings.ToLower(string(args[0]))
		if original, isAlias := c.settings.originalOf[name]; isAlias {
			args[0], raw = []byte(original), nil
		} else if _, isGone := c.settings.RenamedCommands[name]; isGone {
			r.Spec, r.Args, r.Keys = nil, args, 0
			return command.UnknownCommandError(args)
		}
	}
	if refusal = r.Prepare(args, raw); refusal != "" || c.face == sentinelFace || r.Spec.Flags&command.OnlySentinel != 0 {
		return r.KeepTo(c.face == sentinelFace, refusal)
	}
	return ""
}

// handle answers one request from the client.
func (c *conn) handle(r *request) {
	silent := c.replies != repliesOn
	if c.replies == repliesSkipped {
		c.replies = repliesOn
	}
	c.replyStart, c.state.lastCommand = len(c.reply.Buf), r.Spec
	cachingWasSet := c.tracking.caching
	c.forwarding.hasAdded = false

	if refusal := c.check(r); refusal != "" {
		c.refuse(r, refusal)
	} else if c.transaction.isOpen && !runsInsideMulti(r.Spec) {
		c.enqueue(&r.Request)
		c.countRefusal(r.Spec)
	} else {
		c.commands++
		c.call(&r.Request)
	}

	if cachingWasSet && !c.transaction.isOpen && r.Spec != clientCaching {
		c.tracking.caching = false
	}
	if silent {
		c.reply.Buf = c.reply.Buf[:c.replyStart]
		c.resizePending()
		c.silenceErrands()
	}
}

// check makes Redis's checks before a command runs, in Redis's order.
func (c *conn) check(r *request) (refusal string) {
	// A web page can make a browser send HTTP here, with commands in the body.
	if r.Spec == nil && (is(r.Args[0], "post") || is(r.Args[0], "host:")) {
		c.closed = true
	}
	if refusal := c.authorize(r); refusal != "" {
		return refusal
	}
	switch {
	case r.refusal != "":
		return r.refusal
	case c.transaction.isOpen && r.Spec.Flags&command.NoMulti != 0:
		return "ERR Command not allowed inside a transaction"
	case r.CrossSlot && c.settings.ClusterEnabled && !c.mayCrossSlots(r.Spec):
		return c.crossSlotError()
	case c.state.isSubscriber() && c.reply.Proto == 2 && !runsWhileSubscribed(r.Spec):
		return fmt.Sprintf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", r.Spec.Name)
	case c.state.monitor && r.Spec.Flags&(command.Write|command.ReadOnly|command.MayReplicate) != 0:
		return "ERR Replica can't interact with the keyspace"
	case (c.transaction.isOpen || r.Spec.Run == nil) && r.Spec.Flags&command.Write != 0 && c.server.upstream().Addr != "": // the shard refuses the rest
		return shard.ReadOnlyError
	}
	if c.server.scripts.running.Load() == 0 && c.server.pause.Load() == nil || c.face == sentinelFace {
		return ""
	}
	return cmp.Or(c.awaitTurn(&r.Request), c.authorize(r))
}

// awaitTurn waits out slow scripts and CLIENT PAUSE.
func (c *conn) awaitTurn(r *command.Request) (refusal string) {
	if c.server.scripts.running.Load() > 0 && r.Spec.Flags&command.AllowBusy == 0 {
		switch routes := c.server.node.Routes(); {
		case !c.spansShards():
			refusal = c.awaitScripts(nil)
		// Through the gateway, a shard holds up only the commands for it.
		case c.visit != nil:
			refusal = c.awaitScripts(routes.For(c.homeSlot()))
		case r.Keys > 0:
			refusal = c.awaitScripts(routes.For(r.Key.Slot))
		}
	}
	if refusal == "" && c.server.pause.Load() != nil {
		c.awaitUnpause(r)
	}
	return refusal
}

// refuse answers a command that has not run. That dooms an open transaction.
func (c *conn) refuse(r *request, refusal string) {
	if r.Spec == execCommand {
		c.discardTransaction()
		refusal = "EXECABORT Transaction discarded because of: " + strings.TrimPrefix(refusal, "ERR ")
	}
	c.transaction.isDoomed = c.transaction.isOpen
	c.reply.Error(refusal)
	c.countRefusal(r.Spec)
}

// dispatch runs a command where it belongs.
func (c *conn) dispatch(r *command.Request) {
	if c.server.monitors.count.Load() > 0 && r.Spec != execCommand { // EXEC is shown after its commands
		c.server.monitors.feed(c, r)
	}
	switch {
	case c.face == sentinelFace:
		c.dispatchAsSentinel(r)
	case r.Spec.Run == nil:
		c.callHandler(r)
	case r.Spec.Flags&command.NoKeyspace != 0:
		if !c.inAtomic {
			c.endRun()
		}
		(&command.Context{Reply: c.session.Reply, Observer: command.NopObserver{}}).Execute(r)
	case r.Keys == 0:
		c.executeKeyless(r)
	case r.CrossSlot && c.settings.ClusterEnabled:
		c.executeAcrossSlots(r)
	default:
		c.execute(r)
	}
}

func (c *conn) callHandler(r *command.Request) {
	if c.inAtomic {
		c.stakes.outlastsShard = c.stakes.outlastsShard || r.Spec.Flags&(command.Write|command.Admin) != 0
	} else if c.mustFollowErrands(r.Spec) {
		c.settle()
	} else if !staysInRun(r.Spec) {
		c.endRun()
	}
	if r.Spec.Flags&command.Fast == 0 && c.run == nil && !staysInRun(r.Spec) {
		c.socket.StepAside() // it may wait for other nodes, or the disk
	}
	out := c.session.Reply
	start := len(out.Buf)
	if handlers[r.Spec.ID](c, r); out.Overflowed() {
		c.retract(start)
	}
}

// retract refuses a handler's reply for its size. Outside a transaction, the replies before it may have moved.
func (c *conn) retract(start int) {
	if c.inAtomic {
		c.session.Reply.Retract(start, false)
		return
	}
	c.reply.Retract(c.replyStart, false)
	c.resizePending()
}

// resizePending follows a change to the end of the present command's reply.
func (c *conn) resizePending() {
	if last := len(c.pending) - 1; last >= 0 && c.pending[last].start >= c.replyStart {
		c.pending[last].end = len(c.reply.Buf)
	}
}

// staysInRun reports whether a handler is quick, or enters a shard itself, so that an open run may stay open.
func staysInRun(spec *command.Spec) bool {
	return spec.Group == command.GroupTransactions || spec.Flags&command.NoMandatoryKeys != 0
}

// mustFollowErrands reports whether a handler could see what an earlier errand does, or change how one is sent.
func (c *conn) mustFollowErrands(spec *command.Spec) bool {
	if len(c.forwarding.errands) == 0 { // a command that ran in place may yet become one
		return spec.Flags&command.NoAuth != 0 && c.forwards()
	}
	return !staysInRun(spec) && spec != clientCaching && spec.Name != "ping" && spec.Name != "select"
}

// is reports whether an argument is word, in any letter case.
func is(arg []byte, word string) bool { return bytes.EqualFold(arg, []byte(word)) }
