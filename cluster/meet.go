package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"flotilla/peer"
	"flotilla/slots"
)

// Two clusters never merge. A node that stands alone and has no keys gives its own
// cluster up, and is admitted to the other with its id and its slots:
//
//  1. It stops serving, and records the meeting. From then on it opens no copy, even after a crash.
//  2. It asks to be admitted, until it has an answer. Asking twice does no harm.
//  3. One write of its record ends the meeting: with the other layout or, if it was refused, with its own.

// meeting is a lone node's decision to join the cluster at an address.
type meeting struct {
	Addr    string `json:"addr"`
	Cluster string `json:"cluster"`
}

// application asks a cluster to admit a lone node.
type application struct {
	Card      card         `json:"card"`
	Cluster   string       `json:"cluster"`
	Slots     slots.Ranges `json:"slots"`
	Libraries [][]byte     `json:"libraries"`
	IsTrial   bool         `json:"trial"` // it asks only what the answer would be
}

// decision answers an application. Unlike an error, a refusal says that the node is certainly no member.
type decision struct {
	admission
	Refusal string `json:"refusal,omitempty"`
}

var errSwitching = errors.New("it is in the middle of joining or leaving a cluster")

// Meet puts this node and the one with the given peer port into one cluster.
func (n *Node) Meet(ctx context.Context, host string, peerPort int) error {
	if n.start.ClusterSecret == "" && !isLoopback(host) {
		return fmt.Errorf("%s is not a loopback address; set the same cluster-secret on every node", host)
	}
	addr, ours := hostPort(host, peerPort), n.greeting()
	theirs, err := callAddr[greeting](ctx, n, addr, contactService, ours)
	switch {
	case err != nil:
		return err
	case ours.Cluster == "" || theirs.Cluster == "":
		return errors.New("one of the two nodes is still waiting for the others in its join list")
	case ours.Cluster == theirs.Cluster:
		n.heed(ours, theirs)
		return nil
	}
	target := meeting{addr, theirs.Cluster}
	if theirs.Cluster = ""; ours.mismatch(theirs) != nil {
		return fmt.Errorf("cannot be in one cluster with %s: %w", addr, ours.mismatch(theirs))
	}
	whyNot := n.checkAlone()
	if whyNot == nil {
		return n.giveUpFor(ctx, target)
	}
	if _, err := callAddr[struct{}](ctx, n, addr, inviteService, meeting{n.address.Peer, ours.Cluster}); err != nil {
		return fmt.Errorf("one of the two must stand alone and have no keys. This node: %w. The other: %w", whyNot, err)
	}
	return nil
}

func (n *Node) answerInvite(m meeting) (struct{}, error) { return struct{}{}, n.giveUpFor(n.ctx, m) }

func callAddr[Response, Request any](ctx context.Context, n *Node, addr, service string, request Request) (response Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, slowCallTimeout)
	defer cancel()
	conn, err := n.dialAddr(ctx, addr, peer.Hello{Service: service})
	if err != nil {
		return response, err
	}
	return peer.Call[Response](ctx, conn, request)
}

var errHasKeys = errors.New("it holds keys")

// checkAlone says why the node cannot give up its cluster, if it cannot.
func (n *Node) checkAlone() error {
	routes := n.Routes()
	switch {
	case len(n.start.Join) > 0 || !n.start.ClusterEnabled:
		return errors.New("it takes its cluster from its join list")
	case len(routes.Members) > 1:
		return fmt.Errorf("it is in a cluster of %d nodes", len(routes.Members))
	case n.LeadsKeys():
		return errHasKeys
	}
	return nil
}

// LeadsKeys reports whether there are keys in the slots that clients find at this node.
func (n *Node) LeadsKeys() bool {
	routes := n.Routes()
	return slices.ContainsFunc(routes.Shards, func(r *Route) bool {
		return r.Leader == routes.Self && r.Local != nil && r.Local.Summary().Keys() > 0
	})
}

func (n *Node) meeting() *meeting {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.record.Meeting
}

func (n *Node) giveUpFor(ctx context.Context, m meeting) error {
	if !n.switching.TryLock() {
		return errSwitching
	}
	defer n.switching.Unlock()
	if earlier := n.meeting(); earlier != nil {
		return fmt.Errorf("it is still trying to join the cluster at %s; CLUSTER RESET ends that", earlier.Addr)
	}
	if err := n.checkAlone(); err != nil {
		return err
	}
	if d, err := n.apply(ctx, m, true); err != nil {
		return err
	} else if d.Refusal != "" {
		return errors.New(d.Refusal)
	}
	if err := n.stopServing(ctx, &m); err != nil {
		return err
	}
	return n.pursue(ctx, m)
}

// stopServing closes a lone node's copies, provided that they hold no keys, and keeps them closed: for a meeting or, without one, a reset.
func (n *Node) stopServing(ctx context.Context, m *meeting) error {
	ctx, cancel := context.WithTimeout(ctx, slowCallTimeout)
	defer cancel()
	err := n.await(ctx, func(r *Routes) (bool, error) {
		isStarting := slices.ContainsFunc(r.Shards, func(s *Route) bool { return s.Local == nil || !s.Local.Serving() })
		return !isStarting && !r.Layout.isInFlux(), nil
	})
	if err != nil {
		return errNotReady
	}
	n.copiesMu.Lock()
	defer n.copiesMu.Unlock()
	for _, c := range n.localCopies() {
		if c.shard != nil && err == nil {
			if isEmpty, failure := c.shard.SealIfEmpty(ctx); failure != nil {
				err = failure
			} else if !isEmpty {
				err = errHasKeys
			}
		}
	}
	n.closeCopies()
	if l := n.Layout(); err == nil && len(l.Members) > 1 {
		err = errors.New("another node has just joined it")
	}
	if err != nil {
		return err
	}
	n.isResetting.Store(m == nil)
	return n.edit(func(r *record) { r.Meeting = m })
}

// closeCopies closes every copy, until the steward next enacts the layout. The caller holds copiesMu.
func (n *Node) closeCopies() {
	copies := n.localCopies()
	for _, c := range copies {
		_ = n.closeCopy(c) // it is opened from its files again, or never
	}
	// What a leader had begun must not reach the next cluster.
	for _, c := range copies {
		for !c.driving.CompareAndSwap(false, true) {
			time.Sleep(handOverPoll)
		}
		for !c.tending.CompareAndSwap(false, true) {
			time.Sleep(handOverPoll)
		}
	}
	n.enacted.Store(nil)
	n.refresh()
}

func (n *Node) apply(ctx context.Context, m meeting, isTrial bool) (decision, error) {
	l := n.Layout()
	a := application{Card: n.ownCard(), Cluster: m.Cluster, Libraries: l.Libraries, IsTrial: isTrial}
	for _, s := range l.Shards {
		a.Slots = a.Slots.With(s.Slots...)
	}
	return callAddr[decision](ctx, n, m.Addr, applyService, a)
}

// pursue asks once more to be admitted. The caller holds switching.
func (n *Node) pursue(ctx context.Context, m meeting) error {
	d, err := n.apply(ctx, m, false)
	switch {
	case err != nil:
		return fmt.Errorf("%w, and this node keeps trying to join: %w", ErrUncertain, err)
	case d.Refusal != "":
		return errors.Join(errors.New(d.Refusal), n.edit(func(r *record) { r.Meeting = nil }), n.enact())
	}
	n.logger.Info("joining a cluster", zap.String("cluster", d.Layout.Cluster), zap.Int("nodes", len(d.Layout.Members)))
	n.inheritBaselines(d.Layout)
	return n.switchTo(d.Layout, d.Cards)
}

// resumeMeeting takes up a meeting that a crash or a silent cluster has interrupted.
func (n *Node) resumeMeeting() {
	if !n.switching.TryLock() {
		return
	}
	defer n.switching.Unlock()
	if m := n.meeting(); m != nil {
		if err := n.pursue(n.ctx, *m); err != nil && !errors.Is(err, ErrUncertain) {
			n.logger.Warn("not admitted to the cluster at "+m.Addr, zap.Error(err))
		}
	}
}

func (n *Node) answerApply(a application) (decision, error) {
	var refusal error
	err := n.Update(func(l *Layout) error {
		switch {
		case l.Cluster != a.Cluster:
			refusal = errors.New("the other node has moved to another cluster")
		case n.meeting() != nil:
			refusal = errors.New("the other node is itself joining a cluster")
		case slices.Contains(l.Members, a.Card.Node):
			refusal = nil
			return ErrUnchanged
		default:
			refusal = l.admitWith(a)
		}
		if refusal != nil || a.IsTrial {
			return ErrUnchanged
		}
		n.noteCards(a.Card)
		return nil
	})
	if refusal != nil {
		return decision{Refusal: refusal.Error()}, nil
	}
	return decision{admission: admission{n.Layout(), n.allCards()}}, err
}

// admitWith admits a lone node. Its slots become a shard that begins on it alone, and gains its copies as any other does.
func (l *Layout) admitWith(a application) error {
	for _, library := range a.Libraries {
		if !slices.ContainsFunc(l.Libraries, func(own []byte) bool { return bytes.Equal(own, library) }) {
			return errors.New("the joining node has functions that the cluster has not; FUNCTION FLUSH it first")
		}
	}
	busy := l.assigned()
	for slot := range a.Slots.All() {
		if busy.Has(slot) {
			return fmt.Errorf("slot %d is assigned on both sides; CLUSTER RESET the joining node first", slot)
		}
	}
	node := a.Card.Node
	if len(a.Slots) == 0 {
		l.admit(node)
		return nil
	}
	if l.NextShard > maxShardID {
		return errors.New("the cluster can make no more shards")
	}
	s := ShardLayout{ID: l.NextShard, Slots: a.Slots, FirstSlots: a.Slots, Nodes: []NodeID{node}}
	l.Members, l.Shards, l.NextShard = append(l.Members, node), append(l.Shards, s), l.NextShard+1
	l.Founders[s.ID.Group()], l.Pinned = []NodeID{node}, l.Pinned.With(a.Slots...)
	l.unsettle(s.ID.Group())
	return nil
}

// Reset takes the node out of its cluster, which takes over its slots, and leaves it standing alone without any.
func (n *Node) Reset(ctx context.Context) error {
	if len(n.start.Join) > 0 {
		return errors.New("a node with a join list cannot stand alone; use `flotilla cluster leave`, and then stop it")
	}
	if !n.switching.TryLock() {
		return errSwitching
	}
	defer n.switching.Unlock()
	var err error
	if l := n.Layout(); len(l.Members) > 1 || l.hasEnded(n.id) {
		err = n.Dismiss(ctx, n.id)
	} else if n.meeting() == nil {
		defer n.isResetting.Store(false)
		err = n.stopServing(ctx, nil)
	}
	if err != nil {
		return err
	}
	old, c := n.Layout(), n.start
	l := foundingLayout([]NodeID{n.id}, shape{sharded: true, shardsPerNode: c.ShardsPerNode, copies: n.Config().Copies, slotless: true})
	// As in Redis, settings, users and functions stay.
	l.Users = old.Users
	l.Cluster, l.Version = digest(old.Cluster, string(n.id), strconv.FormatUint(old.Version, 10)), old.Version+1
	l.Settings, l.Libraries, l.Protocol = old.Settings, old.Libraries, old.Protocol
	n.logger.Info("this node stands alone now")
	return n.switchTo(l, nil)
}

// switchTo forgets the node's cluster, and puts another's layout into effect. The caller holds switching.
func (n *Node) switchTo(l *Layout, cards []card) error {
	if err := n.replaceLayout(l); err != nil {
		n.fail(err) // the directory is in one cluster or the other, and a restart shows which
		return err
	}
	n.isResetting.Store(false)
	n.noteCards(cards...)
	return n.enact()
}

func (n *Node) replaceLayout(l *Layout) error {
	n.copiesMu.Lock()
	defer n.copiesMu.Unlock()
	n.closeCopies()
	if g := n.gossip.Swap(nil); g != nil {
		g.close()
	}
	n.askedToLeave.Store(false)
	n.network.HangUp(func(call peer.Hello) bool { return call.Cluster != "" })
	if err := n.metadata.Restore(0, nil); err != nil {
		return err
	}
	var made []GroupID
	err := n.edit(func(r *record) {
		made = r.switchTo(l)
		n.cards, n.alive = map[NodeID]card{n.id: n.cards[n.id]}, map[NodeID]bool{n.id: true}
		clear(n.dialAddrs)
		clear(n.missingSince)
		clear(n.landed)
		n.rerouteLocked()
	})
	for _, id := range made {
		if err == nil {
			err = n.fs.Remove(filepath.Join(n.start.Dir, string(id)))
		}
	}
	return err
}

// switchTo returns the copies that the record no longer has. It remembers which Raft
// ids the node has used in a cluster with other members, since it may go back there.
func (r *record) switchTo(l *Layout) (made []GroupID) {
	for id, isMade := range r.Copies {
		if isMade {
			made, r.Rebuilds[id] = append(made, id), r.Rebuilds[id]+1
		}
	}
	if len(r.Addresses) > 0 {
		if r.FormerRebuilds == nil {
			r.FormerRebuilds = map[string]map[GroupID]int{}
		}
		r.FormerRebuilds[r.Layout.Cluster] = r.Rebuilds
	}
	r.Layout, r.Meeting = l, nil
	r.Copies, r.Rebuilds, r.Addresses = map[GroupID]bool{}, map[GroupID]int{}, map[NodeID]Address{}
	maps.Copy(r.Rebuilds, r.FormerRebuilds[l.Cluster])
	return made
}
