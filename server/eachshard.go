package server

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/gateway"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

// To a cluster client a node is one master, so a command without keys covers the shards that it leads. Through the gateway it covers all.

const (
	errMisplaced = "CLUSTERDOWN Slots are moving between shards"
	// maxScanSteps bounds the questions to shards in one SCAN.
	maxScanSteps = 64
)

// ledShards returns the routes, with slots, that name this node.
func (c *conn) ledShards() []*cluster.Route {
	routes := c.server.node.Routes()
	return slices.DeleteFunc(slices.Clone(routes.Shards), func(r *cluster.Route) bool { return r.Leader != routes.Self || len(r.Slots) == 0 })
}

func (c *conn) coveredShards() []*cluster.Route {
	if !c.forwards() {
		return c.ledShards()
	}
	return slices.DeleteFunc(slices.Clone(c.server.node.Routes().Shards), func(r *cluster.Route) bool { return len(r.Slots) == 0 })
}

// homeSlot returns a slot for a transaction or script that names no key.
func (c *conn) homeSlot() slots.Slot {
	if c.visit != nil {
		return c.visit.entry.Slot
	}
	if c.settings.ClusterEnabled {
		if led := c.ledShards(); len(led) > 0 {
			return led[0].Home
		}
	}
	return 0
}

// coversKeyspace reports whether a command is about all keys, unlike one that has none only for want of good arguments.
func coversKeyspace(spec *command.Spec) bool {
	return spec.Run != nil && spec.Flags&command.NoKeyspace == 0 && len(spec.Keys) == 0
}

// executeKeyless runs a keyspace command that names no key.
func (c *conn) executeKeyless(r *command.Request) {
	routes := c.server.node.Routes()
	// A listing takes many runs, and must outlast a change of leader.
	mayChangeHands := c.forwards() && !c.inAtomic && len(routes.Members) > 1 && c.accessFor(command.ReadOnly) != shard.StaleRead
	switch isSharded := c.settings.ClusterEnabled && c.visit == nil; {
	case c.inAtomic && c.spansShards() && coversKeyspace(r.Spec):
		c.session.Reply.Error("CROSSSLOT A transaction or script covers one slot, and this command needs them all")
	case c.inAtomic && isSharded && c.face == directFace && len(c.ledShards()) > 1:
		c.session.Reply.Error("CROSSSLOT This node leads several shards, and a transaction or script covers only one")
	case c.inAtomic && c.run != nil:
		r.Key.Slot = c.runSlot
		c.execute(r)
	case isSharded && routes.Layout == nil:
		c.session.Reply.Error(errNoLeader)
	case isSharded && len(c.coveredShards()) == 0:
		gateway.RunOn(nil, nil, r, c.session.Reply)
	case r.Spec == scanCommand && isSharded:
		c.scanShards(r)
	case r.Spec == keysCommand && !mayChangeHands:
		c.listKeys(r)
	case r.Spec == keysCommand || isSharded && coversKeyspace(r.Spec):
		c.combineShards(r)
	default:
		r.Key.Slot = c.homeSlot()
		c.execute(r)
	}
}

// askShards runs a command on some shards, and returns the replies instead of sending them.
// That of a shard whose slots are not those of its route is Misplaced.
func (c *conn) askShards(routes []*cluster.Route, r *command.Request) (replies [][]byte) {
	if c.settle(); !c.forwards() || len(routes) == 0 {
		for _, route := range routes {
			replies = append(replies, c.askOwnShard(route, r))
		}
		return replies
	}
	errands := make([]errand, len(routes))
	for i, route := range routes {
		if errands[i] = c.errandFor(r, route.Home, c.accessFor(r.Spec.Flags)); c.settings.ClusterEnabled {
			errands[i].Slots = route.Slots
		}
	}
	return c.ask(errands...)
}

func (c *conn) askOwnShard(route *cluster.Route, r *command.Request) (reply []byte) {
	switch isIn, isOutdated := c.enterRoute(route, c.accessFor(r.Spec.Flags)); {
	case isOutdated:
		return []byte(gateway.Misplaced)
	case isIn:
		r.Key.Slot = route.Home
		c.execute(r)
	}
	start := c.replyStart
	c.settle()
	reply = bytes.Clone(c.reply.Buf[start:])
	c.reply.Buf, c.replyStart = c.reply.Buf[:start], start
	return reply
}

// enterRoute is enter for a command that covers a route's slots. If the shard has others, as it
// does from a move's freeze until the routes have the outcome, it neither enters nor replies.
func (c *conn) enterRoute(route *cluster.Route, access shard.Access) (isIn, isOutdated bool) {
	if start := len(c.reply.Buf); !c.enter(route.Home, access) {
		// The redirect may be for a slot that was the shard's last, and not for its leadership.
		if now := c.server.node.Routes().For(route.Home); now != nil && now.ID != route.ID {
			c.reply.Buf, isOutdated = c.reply.Buf[:start], true
		}
		return false, isOutdated
	}
	if isOutdated = !slices.Equal(route.Slots, c.run.Owned()); isOutdated {
		c.endRun()
	}
	return !isOutdated, isOutdated
}

func isMisplaced(reply []byte) bool { return string(reply) == gateway.Misplaced }

// combineShards misses no key and counts none twice while slots move. A read starts again for that. A write goes on
// with the slots that it has yet to reach, since a second flush would undo what clients wrote after seeing the first.
func (c *conn) combineShards(r *command.Request) {
	var reached slots.Ranges
	var kept [][]byte
	for pause := time.Duration(0); ; {
		changed, routes := c.server.node.Routes().Changed, c.coveredShards()
		isUnknown := len(routes) == 0 && c.forwards()
		if reached != nil {
			routes = slices.DeleteFunc(routes, func(route *cluster.Route) bool { return len(route.Slots.Without(reached...)) == 0 })
		}
		replies := c.askShards(routes, r)
		if !isUnknown && !slices.ContainsFunc(replies, isMisplaced) {
			kept = append(kept, replies...)
			break
		}
		for i, reply := range replies {
			if r.Spec.Flags&command.Write != 0 && !isMisplaced(reply) {
				kept, reached = append(kept, reply), reached.With(routes[i].Slots...)
			}
		}
		if !c.hold(changed, &pause) {
			kept = append(kept, errorReply(c.wordRefusal(errMisplaced, false)))
			break
		}
	}
	if len(kept) == 0 { // the node's last slots have left meanwhile
		gateway.RunOn(nil, nil, r, &c.reply)
		return
	}
	gateway.Combine(r.Spec, kept, &c.reply)
}

// scanShards is SCAN in the order of the slots.
func (c *conn) scanShards(r *command.Request) {
	cursor, err := strconv.ParseUint(string(r.Args[1]), 10, 64)
	if err != nil {
		c.reply.Error("ERR invalid cursor")
		return
	}
	scan, pause := gateway.NewScan(cursor, scanCount(r.Args[2:])), time.Duration(0)
	for steps, goesOn := 0, true; goesOn && steps < maxScanSteps; {
		changed := c.server.node.Routes().Changed
		route, span := nextSpan(c.coveredShards(), scan.Slot())
		if route == nil {
			scan.Finish()
			break
		}
		var step command.Request
		step.Prepare(slices.Concat([][]byte{r.Args[0], strconv.AppendUint(nil, scan.Step(span), 10)}, r.Args[2:]), nil)
		switch reply := c.askShards([]*cluster.Route{route}, &step)[0]; {
		case gateway.IsError(reply):
			c.reply.Buf = append(c.reply.Buf, reply...)
			return
		case !isMisplaced(reply):
			goesOn = scan.Take(span, reply)
			steps++
		case !c.hold(changed, &pause):
			c.reply.Error(c.wordRefusal(errMisplaced, false))
			return
		}
	}
	scan.Reply(&c.reply)
}

// scanCount finds COUNT among SCAN's options, and leaves it to the shard to refuse bad ones.
func scanCount(options [][]byte) int {
	count := int64(10)
	for ; len(options) >= 2; options = options[2:] {
		if is(options[0], "count") {
			count, _ = resp.ParseInt(options[1])
		}
	}
	return int(min(count, 1<<30))
}

// nextSpan returns the first range of the shards' slots that does not end before from.
func nextSpan(routes []*cluster.Route, from slots.Slot) (owner *cluster.Route, span slots.Range) {
	for _, route := range routes {
		if at := slices.IndexFunc(route.Slots, func(r slots.Range) bool { return r.Last >= from }); at >= 0 && (owner == nil || route.Slots[at].First < span.First) {
			owner, span = route, route.Slots[at]
		}
	}
	return owner, span
}
