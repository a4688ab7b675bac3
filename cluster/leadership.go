package cluster

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/raft"
)

// leaderlessAfter is longer than an election takes. A group that has no leader for so long is worth a warning.
const leaderlessAfter = 3 * time.Second

// leadership is what a copy has seen of its group's leaders.
type leadership struct {
	elections atomic.Int64
	own       atomic.Pointer[accession] // this copy's latest
	yielded   atomic.Uint64             // the last term that it has tried to hand over
}

// accession says when and why a copy began to lead.
type accession struct {
	term  raft.Term
	at    time.Time
	cause string
}

// followLeadership keeps the routes up with a copy's view of its leader, and tells the operator of each change.
func (n *Node) followLeadership(c *localCopy) {
	var last, lastLed raft.Status
	leaderless := time.After(leaderlessAfter)
	for {
		status, changed := c.group.Watch()
		n.refresh()
		n.nudge()
		if last.Leading && !status.Leading && uint64(last.Term) != c.leadership.yielded.Load() && n.ctx.Err() == nil {
			c.logger.Warn("no longer leading", zap.String("reason", "it lost touch with a majority of the copies"), termField(last))
		}
		switch {
		case status.Leader == "" && last.Leader != "":
			leaderless = time.After(leaderlessAfter)
		case status.Leader != "" && status != last:
			n.noteLeader(c, status, lastLed)
			lastLed, leaderless = status, nil
		}
		last = status
		select {
		case <-changed:
		case <-leaderless:
			c.logger.Warn("no leader is known; a majority of the copies must be running and in touch")
		case <-c.closed:
			return
		}
	}
}

func termField(status raft.Status) zap.Field { return zap.Uint64("term", uint64(status.Term)) }

func (n *Node) noteLeader(c *localCopy, status, previous raft.Status) {
	if previous.Leader != "" && status.Term > previous.Term {
		c.leadership.elections.Add(1)
	}
	if !status.Leading {
		c.logger.Info("following", zap.String("leader", n.nameOf(NodeOf(status.Leader))), termField(status))
		return
	}
	cause := "first election since it started"
	switch predecessor := NodeOf(previous.Leader); {
	case predecessor == n.id:
		cause = "it was elected again"
	case predecessor != "" && c.group.WasHandedOver(status.Term):
		cause = n.nameOf(predecessor) + " handed over"
	case predecessor != "":
		cause = n.nameOf(predecessor) + " fell silent"
	}
	c.leadership.own.Store(&accession{status.Term, time.Now(), cause})
	if len(c.group.Members()) > 1 {
		c.logger.Info("leading", zap.String("reason", cause), termField(status))
	}
}

// whyHandOver words the decision of chooseSuccessor.
func (n *Node) whyHandOver(c *localCopy, wanted []wantedCopy, isUrgent bool) string {
	switch {
	case !isUrgent:
		return "the preferred node has caught up"
	case c.group.DiskError() != nil:
		return "this node's disk takes no writes"
	case !slices.ContainsFunc(wanted, func(w wantedCopy) bool { return w.node == n.id }):
		return "this copy is moving to another node"
	case n.ownCard().Aside:
		return "this node is stopping, or was asked to"
	}
	return "this copy is still loading"
}

// nameOf returns a node's address for clients, by which operators know it, or else the best that there is.
func (n *Node) nameOf(node NodeID) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c, isKnown := n.cards[node]; isKnown {
		return c.Address.String()
	}
	return cmp.Or(n.dialAddrs[node], node.Short())
}
