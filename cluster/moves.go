package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"

	"flotilla/peer"
	"flotilla/shard"
	"flotilla/slots"
)

// A move is driven by the leader of its source. If that dies, its successor finds
// the move in the layout, and its phase in the shard's log, and takes it to its end.

const (
	// moveCallTimeout bounds each exchange with the target, on top of a second for every few megabytes.
	moveCallTimeout = 3 * time.Second
	// retryMoveAfter keeps a move that fails at once from being tried in a loop.
	retryMoveAfter = 500 * time.Millisecond
)

// moveRequest opens a connection to the target's leader.
type moveRequest struct {
	Move Move `json:"move"`
	// Layout comes along if the target may lack it. It must know of a move to route by its outcome.
	Layout *Layout `json:"layout,omitempty"`
	// Abort asks for the verdict, and decides it if nothing has. Otherwise the keys follow.
	Abort bool `json:"abort,omitempty"`
}

func (m Move) inShard() shard.Move { return shard.Move{ID: m.ID, Slots: m.Slots} }

// driver returns the shard whose leader takes a move to its end.
func (m Move) driver() ShardID {
	if m.From == NoShard {
		return m.To
	}
	return m.From
}

// driveMove is called on the leader of the move's driver, again and again until the layout has its outcome.
func (n *Node) driveMove(c *localCopy, l *Layout, m Move) {
	started := time.Now()
	phase, err := n.carry(c, l, m)
	if err != nil {
		c.logger.Debug("a move waits", zap.Error(err))
		sleep(n.ctx, stewardTick)
		return
	}
	switch phase {
	case shard.Thawed:
		c.movesInterrupted.Add(1)
		sleep(n.ctx, retryMoveAfter)
	case shard.Released:
		c.movesLanded.Add(1)
		c.logger.Info("moved slots", zap.Int("slots", m.Slots.Len()), zap.Int("to_shard", int(m.To)), zap.Duration("took", time.Since(started)))
	}
	_ = n.Update(func(l *Layout) error { // the steward tries again
		if !l.finishMove(m.ID, phase != shard.Thawed) {
			return ErrUnchanged
		}
		return nil
	})
}

// carry returns the move's last phase in the driver's log.
func (n *Node) carry(c *localCopy, l *Layout, m Move) (phase shard.Phase, err error) {
	defer func() {
		if phase == shard.Released || phase == shard.Claimed {
			n.noteLanded(m.ID)
		}
	}()
	if m.From == NoShard {
		return c.shard.Step(n.ctx, shard.Move{ID: m.ID, Slots: l.shard(m.To).Slots.With(m.Slots...)}, shard.Claimed)
	}
	if phase, err = c.shard.Step(n.ctx, m.inShard(), shard.Unbegun); err != nil || phase == shard.Released || phase == shard.Thawed {
		return phase, err
	}
	verdict, interruption := shard.Unbegun, errors.New("the source or the target has a new leader")
	if phase == shard.Unbegun {
		verdict, interruption = n.callTarget(l, moveRequest{Move: m}, c.shard)
	}
	if verdict != shard.Owned {
		if verdict, err = n.callTarget(l, moveRequest{Move: m, Abort: true}, nil); err != nil {
			return phase, err
		}
	}
	if verdict == shard.Aborted {
		c.logger.Info("a move was interrupted, and will be tried again", zap.Error(interruption))
		return c.shard.Step(n.ctx, m.inShard(), shard.Thawed)
	}
	n.noteLanded(m.ID) // the frozen slots' clients are waiting
	return c.shard.Step(n.ctx, m.inShard(), shard.Released)
}

// callTarget returns the target's verdict. Unless it asks for an abort, it first sends the keys from source.
func (n *Node) callTarget(l *Layout, request moveRequest, source *shard.Shard) (shard.Phase, error) {
	n.mu.Lock()
	leader, _, _ := n.leaderLocked(request.Move.To.Group())
	if n.cards[leader].Layout < l.Version {
		request.Layout = l
	}
	n.mu.Unlock()
	ctx, cancel := context.WithTimeout(n.ctx, time.Second)
	conn, err := n.dial(ctx, leader, peer.Hello{Service: moveService})
	if cancel(); err != nil {
		return shard.Unbegun, err
	}
	defer conn.Close()
	defer context.AfterFunc(n.ctx, func() { _ = conn.Close() })()

	stream := peer.NewStream(conn, moveCallTimeout)
	reply, err := stream.AskJSON(request)
	if err == nil && !request.Abort {
		err = source.Export(n.ctx, request.Move.inShard(), func(effects []byte) error {
			_, err := stream.Ask(effects)
			return err
		})
		if err == nil {
			reply, err = stream.Ask(nil) // no more: own them
		}
	}
	if verdict := shard.Phase(reply); err == nil && (verdict == shard.Owned || verdict == shard.Aborted) {
		return verdict, nil
	}
	return shard.Unbegun, fmt.Errorf("shard %d gave no verdict: %w", request.Move.To, cmp.Or(err, errNotReady))
}

// answerMove is the target's end of callTarget.
func (n *Node) answerMove(conn net.Conn) {
	stream := peer.NewStream(conn, time.Minute) // encoding a very large key takes a while
	var request moveRequest
	if stream.ReceiveJSON(&request) != nil {
		return
	}
	n.noteLayout(request.Layout)
	m, c := request.Move, n.localCopy(request.Move.To.Group())
	if c == nil || c.shard == nil {
		stream.Reply(nil, errNotReady)
		return
	}
	var verdict shard.Phase
	var err error
	if !request.Abort {
		verdict, err = n.receiveKeys(stream, c.shard, m)
	}
	// A stream that breaks is not left hanging on the source's return.
	if request.Abort || errors.Is(err, errStreamBroke) {
		verdict, err = c.shard.Step(n.ctx, m.inShard(), shard.Aborted)
	}
	if err == nil && verdict == shard.Owned {
		n.noteLanded(m.ID)
	}
	stream.Reply([]byte(verdict), err)
}

var errStreamBroke = errors.New("the stream of keys broke off")

func (n *Node) receiveKeys(stream *peer.Stream, target *shard.Shard, m Move) (shard.Phase, error) {
	arrival, err := target.BeginImport(n.ctx, m.inShard())
	for err == nil {
		stream.Reply(nil, nil)
		effects, broken := stream.Receive()
		if broken != nil {
			return shard.Unbegun, errStreamBroke
		}
		if len(effects) == 0 {
			return arrival.Own(n.ctx)
		}
		err = arrival.Write(n.ctx, effects)
	}
	return shard.Unbegun, err
}

// noteLanded routes a move's slots to its target, without waiting for the metadata group to record that.
func (n *Node) noteLanded(id uint64) {
	n.mu.Lock()
	n.landed[id] = true
	n.mu.Unlock()
	n.refresh()
}

// AddSlots gives unassigned slots to this node, and returns when it serves them.
func (n *Node) AddSlots(ranges []slots.Range) error {
	if err := n.Update(func(l *Layout) error { return l.addSlots(n.id, ranges) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(n.ctx, slowCallTimeout)
	defer cancel()
	return n.await(ctx, func(r *Routes) (bool, error) { return r.For(ranges[0].First) != nil, nil })
}

// weighing asks a node for the memory that each of a shard's slots takes.
type weighing struct {
	Shard ShardID      `json:"shard"`
	Slots slots.Ranges `json:"slots"`
}

func (n *Node) answerWeigh(w weighing) ([]int64, error) {
	if c := n.localCopy(w.Shard.Group()); c != nil && c.shard != nil {
		return c.shard.Weigh(w.Slots)
	}
	return nil, errNotReady
}

// PlannedMove is a move with what it carries.
type PlannedMove struct {
	Move
	SizeBytes int64 `json:"size_bytes"`
}

// Rebalance plans the moves that even out the shards' memory, and starts them unless this is a dry run.
func (n *Node) Rebalance(isDryRun bool) ([]PlannedMove, error) {
	routes := n.Routes()
	if routes.Layout == nil || !routes.Layout.Sharded {
		return nil, errors.New("there is only one shard, so there is nothing to even out")
	}
	ctx, cancel := context.WithTimeout(n.ctx, slowCallTimeout)
	defer cancel()
	var sizes [slots.Count]int64
	err := errors.Join(inParallel(routes.Shards, func(route *Route) error {
		weights, err := call[[]int64](ctx, n, route.Leader.ID, weighService, weighing{route.ID, route.Slots})
		if err != nil || len(weights) != route.Slots.Len() {
			return fmt.Errorf("cannot weigh shard %d: %w", route.ID, cmp.Or(err, errNotReady))
		}
		for i, slot := range slices.Collect(route.Slots.All()) {
			sizes[slot] = weights[i]
		}
		return nil
	})...)
	if err != nil {
		return nil, err
	}

	planned := []PlannedMove{}
	err = n.Update(func(l *Layout) error {
		if len(l.Moves) > 0 || l.Unbalanced {
			return errors.New("slots are moving already; wait until the cluster is healthy")
		}
		// An empty slot weighs a little, so that slots even out where there is no data.
		total := int64(slots.Count)
		for _, size := range sizes {
			total += size
		}
		const slackPercent = 2
		planned = planned[:0]
		l.Moves = l.share(func(slot slots.Slot) int64 { return sizes[slot] + 1 }, max(total/int64(len(l.Shards))*slackPercent/100, 1))
		for _, m := range l.Moves {
			p := PlannedMove{Move: m}
			for slot := range m.Slots.All() {
				p.SizeBytes += sizes[slot]
			}
			planned = append(planned, p)
		}
		if isDryRun || len(l.Moves) == 0 {
			return ErrUnchanged
		}
		return nil
	})
	return planned, err
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
