package server

import (
	"maps"
	"slices"
	"strings"
	"time"

	"flotilla/command"
	"flotilla/config"
	"flotilla/gateway"
	"flotilla/resp"
	"flotilla/shard"
)

// safety is what is known of a connection's writes.
type safety struct {
	isPending bool // one is not committed yet
	mayBeLost bool
	// isFinal says that one went to a former leader, who will learn of no more followers that have it.
	isFinal bool
	// followers is the fewest followers and replicas that have them in any shard, or -1 if there is no shard to count.
	followers int64
}

func (s safety) and(other safety) safety {
	followers := min(s.followers, other.followers)
	if followers < 0 {
		followers = max(s.followers, other.followers)
	}
	return safety{s.isPending || other.isPending, s.mayBeLost || other.mayBeLost, s.isFinal || other.isFinal, followers}
}

// waitForCopies is WAIT and WAITAOF. A follower acknowledges only what is on its disk, so they count the same.
func (c *conn) waitForCopies(r *command.Request) {
	out, withLocal := c.session.Reply, r.Spec.Name == "waitaof"
	local, isLocalInt := resp.ParseInt(r.Args[1])
	wanted, isWantedInt := resp.ParseInt(r.Args[len(r.Args)-2])
	timeout, refusal := parseTimeout(r.Args[len(r.Args)-1])
	switch {
	case !isLocalInt || !isWantedInt:
		refusal = errInteger
	case withLocal && (local < 0 || local > 1):
		refusal = "ERR value is out of range, value must between 0 and 1"
	case withLocal && wanted < 0:
		refusal = "ERR value is out of range, must be positive"
	}
	if refusal != "" {
		out.Error(refusal)
		return
	}

	if c.settle(); !c.inAtomic {
		for local, written := range c.lastWrites {
			local.Hurry(written)
		}
	}
	deadline := time.Now().Add(timeout)
	s := c.safety(withLocal, false)
	isDone := func() bool { return s.mayBeLost || !s.isPending && (max(s.followers, 0) >= wanted || s.isFinal) }
	if !isDone() && !c.inAtomic {
		c.woken.Store(false)
		c.beginBlocking()
		hasAsked := false
		for pause := time.Millisecond / 4; !isDone() && !c.closed && !c.woken.Load() && (timeout == 0 || time.Now().Before(deadline)); {
			c.sleep(time.Now().Add(pause))
			asks := !s.isPending && !hasAsked
			s, hasAsked = c.safety(withLocal, asks), hasAsked || asks
			pause = min(2*pause, 10*time.Millisecond)
		}
		if c.endBlocking() == unblockedByError {
			out.Error(errUnblocked)
			return
		}
	}
	if s.mayBeLost || s.isFinal && !s.isPending {
		c.forgetWrites(s.mayBeLost)
	}
	switch {
	case s.mayBeLost:
		out.Error("UNCERTAIN Earlier writes on this connection may have been lost in a failover")
	case withLocal:
		out.Array(2)
		out.Flag(!s.isPending)
		fallthrough
	default:
		out.Int(max(s.followers, 0) * int64(bit(!s.isPending)))
	}
}

// forgetWrites keeps a later WAIT from being about the writes to a former leader or, if some were lost, about any so far.
func (c *conn) forgetWrites(all bool) {
	maps.DeleteFunc(c.lastWrites, func(local *shard.Shard, _ *shard.Ticket) bool { return all || !local.Serving() })
	for i := range c.forwarding.contacts {
		known := &c.forwarding.contacts[i]
		known.hasWrite = false
		c.notify(known.link, gateway.ForgetWrites)
	}
}

// safety asks the nodes that the connection has written to. Without any writes, it counts the live followers of
// the shards that this node leads or, on a follower, of the only shard. With asksReplicas, replicas are told to report.
func (c *conn) safety(isOnDisk, asksReplicas bool) safety {
	var asked []contact
	var links []*gateway.Link
	for _, known := range c.forwarding.contacts {
		if known.hasWrite && !c.inAtomic {
			asked, links = append(asked, known), append(links, known.link)
		}
	}
	s := safety{followers: -1}
	if len(c.lastWrites) > 0 || len(links) == 0 {
		s = c.localSafety(isOnDisk, asksReplicas)
	}
	if routes := c.server.node.Routes(); s.followers < 0 && len(links) == 0 && !c.inAtomic && c.server.isFollower() && routes.Layout != nil {
		if link := c.server.linkTo(routes.Shards[0], routes); link != nil {
			links = append(links, link)
		}
	}
	if len(links) == 0 {
		return s
	}
	options := strings.Join(namesOf([]named{{"disk", isOnDisk}, {"ask", asksReplicas}}), " ")
	for i, reply := range c.askLinks(links, gateway.Entry{Kind: gateway.Copies, Requests: gateway.AppendRequest(nil, []byte(options))}, 0) {
		if n := slices.Collect(gateway.Elements(reply)); len(n) == 4 {
			s = s.and(safety{gateway.Int(n[0]) != 0, gateway.Int(n[1]) != 0, gateway.Int(n[2]) != 0, gateway.Int(n[3])})
		} else if i < len(asked) { // the node has gone; a write that it acknowledged after the commit is on a majority
			s = s.and(safety{mayBeLost: c.settings.Durability == config.Async, isFinal: true, followers: int64(asked[i].copies / 2)})
		}
	}
	return s
}

// answerCopies is the other end of safety.
func (c *conn) answerCopies(e *gateway.Entry) {
	c.lastWrites = c.visit.guests.writesOf(c.visit.frame.Client)
	options := string(e.Requests)
	s := c.localSafety(strings.Contains(options, "disk"), strings.Contains(options, "ask"))
	clear(c.lastWrites)
	c.reply.Array(4)
	c.reply.Flag(s.isPending)
	c.reply.Flag(s.mayBeLost)
	c.reply.Flag(s.isFinal)
	c.reply.Int(s.followers)
}

func (c *conn) localSafety(isOnDisk, asksReplicas bool) safety {
	if asksReplicas {
		c.askForAcks()
	}
	writes := c.lastWrites
	if len(writes) == 0 {
		writes = map[*shard.Shard]*shard.Ticket{}
		for _, route := range c.ledShards() {
			if route.Local != nil {
				writes[route.Local] = nil
			}
		}
	}
	s := safety{followers: -1}
	for local, ticket := range writes {
		own := safety{isPending: ticket != nil && !ticket.IsSettled(), isFinal: ticket != nil && !local.Serving()}
		if own.mayBeLost = hasFailed(ticket); !own.isPending && !own.mayBeLost {
			own.followers = int64(local.FollowersWith(ticket) + c.server.replicas.countWith(local, ticket, isOnDisk))
		}
		s = s.and(own)
	}
	return s
}
