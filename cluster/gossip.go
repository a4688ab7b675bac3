package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/zap"

	"flotilla/raft"
)

// card is what a node says of itself. Only its latest counts.
type card struct {
	Node     NodeID               `json:"node"`
	Starts   uint64               `json:"starts"`
	Revision uint64               `json:"revision"` // within one start
	Address  Address              `json:"address"`
	Layout   uint64               `json:"layout"`           // the version that it has
	Landed   []uint64             `json:"landed,omitempty"` // the moves in that layout that have ended with the target
	Aside    bool                 `json:"aside,omitempty"`
	Copies   map[GroupID]copyCard `json:"copies,omitempty"`

	MemoryLimit int64     `json:"memory_limit,omitempty"` // in bytes
	Departure   departure `json:"departure,omitempty"`
}

type copyCard struct {
	ID        raft.CopyID `json:"id"`
	Leads     raft.Term   `json:"leads,omitempty"` // the term in which it leads
	DiskFails bool        `json:"disk_fails,omitempty"`
}

func (c card) isLaterThan(other card) bool {
	return cmp.Or(cmp.Compare(c.Starts, other.Starts), cmp.Compare(c.Revision, other.Revision)) > 0
}

// refreshCard tells the other nodes if this one has changed.
func (n *Node) refreshCard() {
	n.mu.Lock()
	old := n.cards[n.id]
	own := card{
		Node: n.id, Starts: n.record.Starts, Revision: old.Revision + 1, Address: n.address,
		Aside: time.Now().Before(n.asideUntil), Copies: map[GroupID]copyCard{}, MemoryLimit: n.MemoryLimit(),
		Departure: n.departure,
	}
	if l := n.record.Layout; l != nil {
		own.Layout = l.Version
		for _, m := range l.Moves {
			if n.landed[m.ID] {
				own.Landed = append(own.Landed, m.ID)
			}
		}
	}
	for id, c := range n.copies {
		mine := copyCard{ID: c.group.ID(), DiskFails: c.group.DiskError() != nil}
		if status := c.group.Status(); status.Leading {
			mine.Leads = status.Term
		}
		own.Copies[id] = mine
	}
	isNews := own.Starts != old.Starts || own.Layout != old.Layout || own.Aside != old.Aside || own.MemoryLimit != old.MemoryLimit ||
		own.Departure != old.Departure || !slices.Equal(own.Landed, old.Landed) || !maps.Equal(own.Copies, old.Copies)
	if isNews {
		n.cards[n.id] = own
	}
	if own.MemoryLimit != old.MemoryLimit || len(own.Copies) != len(old.Copies) {
		n.rerouteLocked() // for the budgets
	}
	n.mu.Unlock()
	if g := n.gossip.Load(); isNews && g != nil {
		g.announce(own)
	}
}

func (n *Node) ownCard() card {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cards[n.id]
}

// noteCards keeps the cards that are news, and passes them on.
func (n *Node) noteCards(cards ...card) {
	var news []card
	n.mu.Lock()
	for _, c := range cards {
		if known, isKnown := n.cards[c.Node]; c.Node != n.id && (!isKnown || c.isLaterThan(known)) {
			n.cards[c.Node], n.dialAddrs[c.Node], news = c, c.Address.Peer, append(news, c)
			for _, id := range c.Landed {
				n.landed[id] = true
			}
		}
	}
	n.mu.Unlock()
	if len(news) == 0 {
		return
	}
	n.refresh()
	n.nudge()
	if g := n.gossip.Load(); g != nil {
		for _, c := range news {
			g.rumours.QueueBroadcast(newRumour(c))
		}
	}
}

func (n *Node) allCards() []card {
	n.mu.Lock()
	defer n.mu.Unlock()
	cards := []card{n.cards[n.id]}
	for node, c := range n.cards {
		if l := n.record.Layout; node != n.id && (n.alive[node] || l != nil && slices.Contains(l.Members, node)) {
			cards = append(cards, c)
		}
	}
	return cards
}

// gossip runs memberlist, which detects failures and spreads cards.
type gossip struct {
	node    *Node
	wire    *gossipWire
	list    *memberlist.Memberlist
	rumours memberlist.TransmitLimitedQueue
	joining atomic.Bool
}

func (n *Node) startGossip() (err error) {
	g := &gossip{node: n, wire: newGossipWire(n)}
	g.rumours = memberlist.TransmitLimitedQueue{RetransmitMult: 3, NumNodes: func() int { return len(n.Routes().Members) }}

	c := memberlist.DefaultLANConfig()
	c.Name, c.Transport, c.Delegate, c.Events = string(n.id), g.wire, g, g
	c.Logger, _ = zap.NewStdLogAt(n.logger.Named("gossip"), zap.DebugLevel) // fails only on an unknown level
	c.RequireNodeNames = true
	c.ProbeInterval, c.ProbeTimeout, c.TCPTimeout, c.PushPullInterval = 500*time.Millisecond, 250*time.Millisecond, 2*time.Second, 10*time.Second
	// Packets travel over TCP, so they may be large, and need no second try that way.
	c.UDPBufferSize, c.DisableTcpPings, c.EnableCompression = 60<<10, true, false
	if g.list, err = memberlist.Create(c); err != nil {
		return err
	}
	n.gossip.Store(g)
	g.rejoin()
	return nil
}

// rejoin tries the members that seem dead. memberlist forgets them, and would never heal a long partition.
func (g *gossip) rejoin() {
	var missing []string
	for _, member := range g.node.Routes().Members {
		if !member.Alive {
			missing = append(missing, string(member.ID)+"/"+placeholderAddr.String())
		}
	}
	if len(missing) > 0 && g.joining.CompareAndSwap(false, true) {
		go func() {
			defer g.joining.Store(false)
			inParallel(missing, func(member string) error {
				_, err := g.list.Join([]string{member})
				return err
			})
		}()
	}
}

// announce spreads this node's card: directly, since clients are waiting to hear of a new leader, and as a rumour.
func (g *gossip) announce(own card) {
	r := newRumour(own)
	g.rumours.QueueBroadcast(r)
	for _, member := range g.node.Routes().Members {
		if member.ID != own.Node {
			to := memberlist.Address{Name: string(member.ID), Addr: placeholderAddr.String()}
			_ = g.list.SendToAddress(to, r.encoded) // the rumour makes up for a loss
		}
	}
}

func (g *gossip) close() {
	g.wire.stop()
	_ = g.list.Shutdown() // it only ever logs its failures
}

// rumour is a card on its way. A later card of the same node takes its place in the queue.
type rumour struct {
	node    NodeID
	encoded []byte
}

func newRumour(c card) rumour { return rumour{c.Node, encodeCards(c)} }

func encodeCards(cards ...card) []byte {
	encoded, _ := json.Marshal(cards) // plain data
	return encoded
}

func (r rumour) Name() string    { return string(r.node) }
func (r rumour) Message() []byte { return r.encoded }
func (rumour) Finished()         {}

func (r rumour) Invalidates(other memberlist.Broadcast) bool { return other.(rumour).node == r.node }

func (g *gossip) NodeMeta(int) []byte                   { return nil }
func (g *gossip) LocalState(bool) []byte                { return encodeCards(g.node.allCards()...) }
func (g *gossip) MergeRemoteState(state []byte, _ bool) { g.NotifyMsg(state) }

func (g *gossip) GetBroadcasts(overhead, limit int) [][]byte {
	return g.rumours.GetBroadcasts(overhead, limit)
}

func (g *gossip) NotifyMsg(message []byte) {
	var cards []card
	if json.Unmarshal(message, &cards) == nil {
		g.node.noteCards(cards...)
	}
}

func (g *gossip) NotifyJoin(member *memberlist.Node)  { g.node.noteLife(NodeID(member.Name), true) }
func (g *gossip) NotifyLeave(member *memberlist.Node) { g.node.noteLife(NodeID(member.Name), false) }
func (g *gossip) NotifyUpdate(*memberlist.Node)       {}

// noteLife runs under memberlist's lock, so it must not call into memberlist.
func (n *Node) noteLife(node NodeID, alive bool) {
	if node == n.id {
		return
	}
	n.mu.Lock()
	n.alive[node] = alive
	delete(n.missingSince, node)
	isMember := slices.Contains(n.record.Layout.Members, node)
	n.rerouteLocked()
	n.mu.Unlock()
	n.nudge()
	if logger := n.logger.With(zap.String("node", node.Short()), zap.String("address", n.nameOf(node))); alive {
		logger.Info("a node is reachable")
	} else if isMember && n.ctx.Err() == nil {
		logger.Warn("a node is unreachable")
	}
}
