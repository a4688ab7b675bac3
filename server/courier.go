package server

import (
	"bytes"
	"slices"
	"time"

	"flotilla/cluster"
	"flotilla/gateway"
	"flotilla/resp"
)

const (
	// slowNodeAfter bounds the wait for a node that need only be told something.
	slowNodeAfter = 500 * time.Millisecond
	// With this many bytes of replies waiting for an earlier one, only that one's shard is asked for more.
	maxEarlyBytes = 4 << 20
)

// courier takes a connection's errands to their shards, in rounds, until each has its reply.
type courier struct {
	round   gateway.Round
	isOut   bool      // a round is under way
	parcels []*parcel // of that round; those beyond the length are spare
	rounds  int       // so far, for these errands
	frame   gateway.Frame
	encoded []byte

	// The replies are put together in merged. It has those of the errands before next, and conn.reply up to copied.
	merged       []byte
	next, copied int
}

// parcel is the errands that go to one shard in one round.
type parcel struct {
	gateway.Exchange
	route    *cluster.Route
	link     *gateway.Link
	errands  []int // indexes
	isOpened bool  // there is nothing more to learn from it
}

// sendErrands starts a round with the errands that have no reply, and whose shard has a leader.
func (c *conn) sendErrands() {
	k, errands, routes := &c.forwarding.courier, c.forwarding.errands, c.server.node.Routes()
	k.parcels = k.parcels[:0]
	earlyBytes := 0
	for i := k.next; i < len(errands); i++ {
		if e := &errands[i]; e.reply != nil {
			earlyBytes += len(e.reply)
		} else if route := routes.For(e.Slot); route != nil && e.Requests != nil {
			p := k.parcelFor(route)
			p.errands = append(p.errands, i)
		}
	}
	if earlyBytes > maxEarlyBytes {
		k.parcels = k.parcels[:min(len(k.parcels), 1)]
	}
	k.round.Begin()
	for _, p := range k.parcels {
		if p.link = c.server.linkTo(p.route, routes); p.link == nil {
			p.isOpened = true
			continue
		}
		if k.rounds > 0 {
			p.Answer = nil // earlier replies refer to it
		}
		p.link.Send(c.pack(p), &p.Exchange, &k.round)
	}
	k.round.End()
	k.isOut, k.rounds = true, k.rounds+1
}

func (k *courier) parcelFor(route *cluster.Route) *parcel {
	for _, p := range k.parcels {
		if p.route == route {
			return p
		}
	}
	last := len(k.parcels)
	if k.parcels = slices.Grow(k.parcels, 1)[:last+1]; k.parcels[last] == nil {
		k.parcels[last] = new(parcel)
	}
	p := k.parcels[last]
	p.route, p.errands, p.isOpened = route, p.errands[:0], false
	return p
}

// linkTo returns the link to a shard's leader, which may be this node, or nil if there is no leader to be heard.
func (s *Server) linkTo(route *cluster.Route, routes *cluster.Routes) *gateway.Link {
	if !route.Led || route.Leader != routes.Self && !route.LeaderAnswers() {
		return nil
	}
	return s.links.To(string(route.Leader.ID))
}

// newFrame returns the connection's frame, without entries.
func (c *conn) newFrame() *gateway.Frame {
	f := &c.forwarding.courier.frame
	f.Client, f.Proto, f.NoTouch, f.User = uint64(c.session.Client), c.reply.Proto, c.state.noTouch, append(f.User[:0], c.user.Name()...)
	f.SentAt, f.Term, f.IsRetry, f.Scripts, f.Entries = gateway.Now(), 0, false, nil, f.Entries[:0]
	return f
}

func (c *conn) pack(p *parcel) []byte {
	k, errands, f := &c.forwarding.courier, c.forwarding.errands, c.newFrame()
	f.Term, f.IsRetry = uint64(p.route.Term), k.rounds > 0
	for rest := p.errands; len(rest) > 0; {
		entry, count := errands[rest[0]].Entry, c.joined(rest)
		if count > 1 {
			entry.Requests = nil
			for _, i := range rest[:count] {
				entry.Requests = append(entry.Requests, errands[i].Requests...)
			}
		}
		if f.Entries, rest = append(f.Entries, entry), rest[count:]; f.IsRetry {
			for sha := range namedScripts(entry.Requests) {
				source, isKnown := c.server.scripts.cache.Source(sha)
				if isKnown && !slices.ContainsFunc(f.Scripts, func(added []byte) bool { return string(added) == source }) {
					f.Scripts = append(f.Scripts, []byte(source))
				}
			}
		}
	}
	k.encoded = f.Append(k.encoded[:0])
	clear(f.Entries)
	return k.encoded
}

// joined returns how many of a parcel's errands, from the first of these, make one entry.
func (c *conn) joined(indexes []int) (count int) {
	errands := c.forwarding.errands
	for count = 1; count < len(indexes); count++ {
		if e := &errands[indexes[count]]; !e.isJoined || e.split != errands[indexes[0]].split || e.Kind != errands[indexes[0]].Kind {
			break
		}
	}
	return count
}

// finishErrands gets every errand its reply, and puts those in their places.
func (c *conn) finishErrands() {
	f, k := &c.forwarding, &c.forwarding.courier
	for pause := time.Duration(0); ; c.sendErrands() {
		changed := c.server.node.Routes().Changed
		hasProgressed := c.awaitRound(true)
		if c.mergeReplies(); k.next == len(f.errands) {
			break
		}
		c.refuseErrands(false)
		if hasProgressed {
			pause = 0
		} else if c.hasGoneWhileBlocked() || !c.hold(changed, &pause) {
			c.refuseErrands(true)
		}
		if c.mergeReplies(); k.next == len(f.errands) {
			break
		}
		c.sendMerged()
	}
	unmerged := c.reply.Buf
	if c.reply.Buf, k.merged = append(k.merged, unmerged[k.copied:]...), gateway.Emptied(unmerged); k.merged == nil {
		resp.Recycle(unmerged)
	}
	clear(f.errands)
	f.errands, k.next, k.copied, k.rounds, k.encoded = f.errands[:0], 0, 0, 0, gateway.Emptied(k.encoded)
	for _, p := range k.parcels[:cap(k.parcels)] {
		if p != nil {
			p.route, p.link, p.Answer = nil, nil, gateway.Emptied(p.Answer)
		}
	}
	k.parcels = k.parcels[:0]
}

// awaitRound waits for the round that is under way, if any, and reports whether it has brought a reply.
// With maySend, the replies that are ready do not wait for a slow shard.
func (c *conn) awaitRound(maySend bool) (hasProgressed bool) {
	k := &c.forwarding.courier
	for k.isOut {
		c.socket.StepAside()
		k.isOut = !k.round.Wait()
		for _, p := range k.parcels {
			if !p.isOpened && p.Outcome() != gateway.Pending {
				hasProgressed = c.unpack(p) || hasProgressed
			}
		}
		if k.isOut && maySend {
			c.mergeReplies()
			c.sendMerged()
		}
	}
	return hasProgressed
}

// unpack gives a parcel's errands their replies, and reports whether there were any.
func (c *conn) unpack(p *parcel) (hasReplies bool) {
	errands, outcome, answer := c.forwarding.errands, p.Outcome(), p.Answer
	p.isOpened = true
	hasWrite := false
	for rest := p.errands; len(rest) > 0 && outcome != gateway.Undelivered; {
		count := c.joined(rest)
		var reply, pieces []byte
		if outcome == gateway.Answered {
			reply, answer = gateway.CutReply(answer)
		} else if errands[rest[0]].writes {
			c.server.stats.uncertainWrites.Add(1)
			reply = errorReply(errUncertain)
		}
		if reply != nil && string(reply) != gateway.NotRun {
			if errands[rest[0]].Kind == gateway.Pieces && gateway.IsArray(reply) {
				pieces = gateway.Body(reply)
			}
			for _, i := range rest[:count] {
				e := &errands[i]
				if e.reply, e.via, hasWrite = reply, p.link, hasWrite || e.writes; len(pieces) > 0 {
					e.reply, pieces = gateway.CutReply(pieces)
				}
			}
			hasReplies = true
		}
		rest = rest[count:]
	}
	if outcome == gateway.Answered {
		if known := c.noteContact(p.link); hasWrite {
			known.hasWrite, known.copies = true, len(p.route.Nodes)
		}
	}
	return hasReplies
}

func errorReply(text string) []byte {
	var w resp.Writer
	w.Error(text)
	return w.Buf
}

// refuseErrands ends the errands that can no longer run in their turn or, if time is up, all that have no reply.
func (c *conn) refuseErrands(isTimeUp bool) {
	errands, routes := c.forwarding.errands, c.server.node.Routes()
	var later gateway.Successors
	for i := len(errands) - 1; i >= c.forwarding.courier.next; i-- {
		e, refusal := &errands[i], errNoLeader
		footprint := gateway.Footprint{Slot: e.Slot, IsWide: e.isWide, Writes: e.writes}
		switch {
		case e.isRefused:
			continue
		case e.reply != nil:
			later.Add(footprint)
			continue
		case later.Forbid(footprint):
			refusal = errNotRun
		case routes.Layout != nil && routes.For(e.Slot) == nil:
			refusal = errUnserved
		case e.Requests == nil: // it ran in place, and cannot be repeated
			refusal = errStalled
		case !isTimeUp:
			continue
		}
		e.reply, e.isRefused = errorReply(c.wordRefusal(refusal, refusal == errNotRun || later.HaveWritten())), true
	}
}

// hold pauses before another try, for longer each time. It returns false once commands have been held for long enough.
func (c *conn) hold(changed <-chan struct{}, pause *time.Duration) bool {
	if c.holdUntil.IsZero() {
		c.holdUntil = time.Now().Add(holdFor)
	}
	wait := min(*pause, time.Until(c.holdUntil))
	isFirst := *pause == 0
	if *pause = min(2**pause+time.Millisecond/2, 25*time.Millisecond); isFirst || wait <= 0 {
		return isFirst
	}
	c.socket.StepAside()
	select {
	case <-changed:
	case <-time.After(wait):
	case <-c.server.closing:
		return false
	}
	return true
}

// mergeReplies goes on through the errands for as long as they have their replies.
func (c *conn) mergeReplies() {
	k, errands := &c.forwarding.courier, c.forwarding.errands
	for k.next < len(errands) {
		e, count := &errands[k.next], 1
		k.merged, k.copied = append(k.merged, c.reply.Buf[k.copied:e.start]...), e.start
		if e.split != nil {
			count = len(e.split.Pieces)
		}
		for i := range count {
			if errands[k.next+i].reply == nil {
				return
			}
		}
		start := len(k.merged)
		switch {
		case e.keep != nil:
			*e.keep, c.forwarding.lastVia = bytes.Clone(e.reply), e.via
		case e.isSilent:
		case e.split != nil:
			replies, out := make([][]byte, count), resp.Writer{Buf: k.merged, Proto: c.reply.Proto}
			for i := range replies {
				replies[i] = errands[k.next+i].reply
			}
			e.split.Merge(replies, &out)
			k.merged = out.Buf
		default:
			k.merged = append(k.merged, e.reply...)
		}
		if start < len(k.merged) && k.merged[start] == '-' {
			c.countError(k.merged[start:])
		}
		for range count {
			errands[k.next].reply = nil // so that its memory can go
			k.next++
		}
		k.copied = e.end
	}
}

// sendMerged sends the replies that are ready, ahead of a wait for the rest.
func (c *conn) sendMerged() {
	k := &c.forwarding.courier
	c.out.mu.Lock()
	c.out.sendLocked(k.merged)
	isBehind := c.out.queuedBytes > 0
	c.closed = c.closed || c.out.aborted
	isGone := c.out.aborted
	c.out.mu.Unlock()
	if k.merged = k.merged[:0]; isGone && !k.isOut {
		c.refuseErrands(true)
	} else if isBehind {
		c.awaitReader()
	}
}

// askLinks sends one entry on each of some links. The reply is nil for one that gave none, or none within patience, unless that is 0.
func (c *conn) askLinks(links []*gateway.Link, entry gateway.Entry, patience time.Duration) (replies [][]byte) {
	c.settle()
	f, exchanges := c.newFrame(), make([]gateway.Exchange, len(links))
	f.Entries = append(f.Entries, entry)
	encoded := f.Append(nil)
	var round gateway.Round
	round.Begin()
	for i, link := range links {
		link.Send(encoded, &exchanges[i], &round)
	}
	c.stopClock()
	round.End()
	c.socket.StepAside()
	for began := time.Now(); !round.Wait() && (patience == 0 || time.Since(began) < patience); {
	}
	c.resumeClock(time.Now())
	replies = make([][]byte, len(links))
	for i := range exchanges {
		if e := &exchanges[i]; e.Outcome() == gateway.Answered && len(e.Answer) > 0 && string(e.Answer) != gateway.NotRun {
			replies[i] = e.Answer
		}
	}
	return replies
}

// askOtherNodes runs a command that needs no shard on each other node that is up, and returns the replies that came.
func (c *conn) askOtherNodes(patience time.Duration, args ...[]byte) [][]byte {
	replies := c.askLinks(c.server.linksToOthers(), gateway.Entry{Requests: gateway.AppendRequest(nil, args...)}, patience)
	return slices.DeleteFunc(replies, func(reply []byte) bool { return reply == nil })
}
