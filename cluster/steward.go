package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/raft"
)

const (
	stewardTick = 100 * time.Millisecond
	// restingTicks is how many ticks pass between the chores that nothing waits for.
	restingTicks = 5
	// steadyFor is how long a returning copy must keep up before it is made the leader again.
	steadyFor = time.Second
	// settleFor is how long gossip must have run before a member that it has not seen counts as missing.
	settleFor = 3 * time.Second
)

// nudge has the steward look now, not at its next tick.
func (n *Node) nudge() {
	select {
	case n.nudged <- struct{}{}:
	default:
	}
}

// stewardLoop moves the cluster towards its layout, as far as that is this node's to do.
func (n *Node) stewardLoop() {
	ticker := time.NewTicker(stewardTick)
	defer ticker.Stop()
	var failing bool
	var formed time.Time
	var previous *Layout
	for ticks := 0; ; {
		isChoreTime := false
		select {
		case <-n.ctx.Done():
			return
		case <-n.nudged:
		case <-ticker.C:
			ticks++
			isChoreTime = ticks%restingTicks == 0
		}
		if n.Layout() == nil {
			continue
		}
		if formed.IsZero() {
			formed = time.Now()
		}
		if isChoreTime {
			n.resumeMeeting()
		}
		err := errors.Join(n.enact(), n.save())
		if err != nil && !failing && len(n.failed) == 0 {
			n.logger.Error("cannot put the cluster's layout into effect; trying again", zap.Error(err))
		}
		failing = err != nil
		l := n.Layout()
		if g := n.gossip.Load(); g != nil && isChoreTime {
			g.rejoin()
			n.fetchLayout(l)
			n.refreshCard()
		}
		for _, c := range n.localCopies() {
			if c.group.Status().Leading {
				n.lead(c, l, isChoreTime || l != previous || l.isInFlux(), time.Since(formed) > settleFor)
			}
		}
		previous = l
	}
}

func (l *Layout) isInFlux() bool {
	return len(l.Newcomers)+len(l.Leaving)+len(l.Settling)+len(l.Moves) > 0 || l.Unbalanced
}

// lead starts what a group's leader has to do, unless that is under way.
func (n *Node) lead(c *localCopy, l *Layout, mayPlan, hasSettled bool) {
	start := func(isBusy *atomic.Bool, work func() (again bool)) {
		if isBusy.CompareAndSwap(false, true) {
			n.workers.Go(func() {
				again := work()
				if isBusy.Store(false); again || n.Layout() != l {
					n.nudge()
				}
			})
		}
	}
	start(&c.tending, func() bool { return n.tend(c, l) })
	if c.id == MetadataGroup && mayPlan {
		start(&c.driving, func() bool { return n.planLayout(hasSettled) })
	}
	at := slices.IndexFunc(l.Moves, func(m Move) bool { return m.isRunning() && m.driver().Group() == c.id })
	if at >= 0 {
		start(&c.driving, func() bool { n.driveMove(c, l, l.Moves[at]); return false })
	}
}

// fetchLayout asks a node whose card shows a later layout for it.
func (n *Node) fetchLayout(own *Layout) {
	cards, seen := n.allCards(), n.sightings()
	if at := slices.IndexFunc(cards, func(c card) bool { return c.Layout > own.Version && seen[c.Node].alive }); at >= 0 {
		ctx, cancel := context.WithTimeout(n.ctx, time.Second)
		defer cancel()
		if l, err := call[*Layout, *Layout](ctx, n, cards[at].Node, layoutService, nil); err == nil {
			n.noteLayout(l)
		}
	}
}

func (n *Node) sightings() map[NodeID]sighting {
	replaceAfter := n.Config().ReplaceAfter
	n.mu.Lock()
	defer n.mu.Unlock()
	seen := map[NodeID]sighting{}
	for node, c := range n.cards {
		alive := n.alive[node] && !slices.Contains(n.record.Layout.Expelled, node)
		if _, isTimed := n.missingSince[node]; !alive && !isTimed {
			n.missingSince[node] = time.Now()
		}
		seen[node] = sighting{
			alive: alive, overdue: !alive && replaceAfter > 0 && time.Since(n.missingSince[node]) > replaceAfter,
			addr: cmp.Or(c.Address.Pod, c.Address.Peer), zone: c.Address.Zone, isGoing: c.Departure != staying,
		}
	}
	return seen
}

// planLayout takes the planner's next steps, and reports whether there were any.
func (n *Node) planLayout(hasSettled bool) bool {
	var steps []string
	err := n.Update(func(l *Layout) error {
		seen := n.sightings()
		if !hasSettled && slices.ContainsFunc(l.activeMembers(), func(node NodeID) bool { return !seen[node].alive }) {
			return ErrUnchanged
		}
		if steps = plan(l, seen); len(steps) == 0 {
			return ErrUnchanged
		}
		return nil
	})
	if err != nil {
		return false
	}
	for _, step := range steps {
		n.logger.Info(step)
	}
	return len(steps) > 0
}

// tend takes one step for a group that this node leads: with its members, or else with its leadership.
func (n *Node) tend(c *localCopy, l *Layout) (changed bool) {
	ctx, cancel := context.WithTimeout(n.ctx, 2*time.Second)
	defer cancel()
	members, wanted := c.group.Members(), n.wantedCopies(l, c.id)
	if len(wanted) == 0 {
		return false // the shard has ended
	}
	step, id := nextMembershipStep(members, wanted, c.group.ID())
	if hurried := nextWithdrawal(members, n.departures(l), c.group.ID()); hurried != "" {
		step, id = remove, hurried
	}
	var err error
	switch step {
	case addLearner:
		err = c.group.AddLearner(ctx, id)
	case promote:
		err = c.group.Promote(ctx, id)
	case remove:
		err = c.group.Remove(ctx, id)
	default:
		if slices.Contains(l.Settling, c.id) && isAsWanted(members, wanted) && c.group.IsSettled() {
			n.reportSettled(c.id, l.holders(c.id))
		}
		n.returnLeadership(ctx, c, members, wanted)
		return false
	}
	if err == nil {
		c.logger.Info("changed the group's members", zap.String("now", describeMembers(c.group.Members())))
	}
	return err == nil
}

func (n *Node) reportSettled(id GroupID, holders []NodeID) {
	_ = n.Update(func(l *Layout) error { // the steward tries again
		if !slices.Contains(l.Settling, id) || !slices.Equal(l.holders(id), holders) {
			return ErrUnchanged
		}
		l.Settling = without(l.Settling, id)
		return nil
	})
}

func describeMembers(members []raft.Member) (text string) {
	for _, m := range members {
		node, rebuilds := parseCopyID(m.ID)
		text += fmt.Sprintf(" %s.%d", node.Short(), rebuilds)
		if !m.Voter {
			text += "(learner)"
		}
	}
	return text[min(1, len(text)):]
}

func (n *Node) wantedCopies(l *Layout, id GroupID) (wanted []wantedCopy) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, node := range l.holders(id) {
		c := n.cards[node]
		isWithdrawing := c.Departure == withdrawing
		wanted = append(wanted, wantedCopy{
			node: node, id: c.Copies[id].ID, alive: n.alive[node] && !isWithdrawing, aside: c.Aside || isWithdrawing || c.Copies[id].DiskFails,
		})
	}
	return wanted
}

// returnLeadership hands over at once if this copy should not lead, and otherwise to the preferred copy when that is steady.
func (n *Node) returnLeadership(ctx context.Context, c *localCopy, members []raft.Member, wanted []wantedCopy) {
	to, isUrgent := chooseSuccessor(members, wanted, c.group.ID())
	if to != c.successor || time.Since(c.lastTended) > 5*stewardTick {
		c.successor, c.successorSince = to, time.Now()
	}
	// A handover would interrupt a move that this copy is driving.
	if c.lastTended = time.Now(); to == "" || !isUrgent && (time.Since(c.successorSince) < steadyFor || c.shard != nil && c.driving.Load()) {
		return
	}
	c.successor = ""
	c.logger.Info("handing over", zap.String("to", n.nameOf(NodeOf(to))), zap.String("reason", n.whyHandOver(c, wanted, isUrgent)))
	if err := c.handOver(ctx, to); err != nil && n.ctx.Err() == nil {
		c.logger.Warn("the handover failed", zap.Error(err))
	}
}
