package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"flotilla/peer"
	"flotilla/raft"
)

// The services of the peer port.
const (
	// These are open to blank nodes and other clusters.
	identityService = "identity"
	contactService  = "contact"
	inviteService   = "invite"
	applyService    = "apply"

	admitService        = "admit"
	proposeService      = "propose"
	layoutService       = "layout"
	reportService       = "report"
	pulseService        = "pulse"
	keysService         = "keys"
	moveService         = "move"
	weighService        = "weigh"
	seizeService        = "seize"
	feedService         = "feed"
	followService       = "follow"
	linkService         = "link"
	messageService      = "messages"
	gossipPacketService = "gossip-packets"
	gossipStreamService = "gossip-stream"
	// Each Raft group is a service too, named by its GroupID.
)

// slowCallTimeout bounds the wait for work that grows with the data.
const slowCallTimeout = 10 * time.Second

var errNotReady = errors.New("this node is not ready")

func (n *Node) accept(hello peer.Hello) (func(net.Conn), error) {
	if hello.Service == identityService {
		return peer.Answer(n.answerIdentity), nil
	}
	l := n.Layout()
	if l != nil {
		if err := l.checkProtocol(hello.Protocols); err != nil {
			return nil, err
		}
	}
	if err := n.checkTwin(hello); err != nil {
		return nil, err
	}
	switch {
	case hello.Service == contactService:
		return peer.Answer(n.answerContact), nil
	case l == nil:
		return nil, errors.New("this node is in no cluster yet")
	case hello.Service == inviteService:
		return peer.Answer(n.answerInvite), nil
	case hello.Service == applyService:
		return peer.Answer(n.answerApply), nil
	case hello.Cluster != l.Cluster:
		return nil, errors.New("this node is in another cluster")
	case hello.To != string(n.id):
		return nil, fmt.Errorf("this is node %s, not %s", n.id.Short(), NodeID(hello.To).Short())
	}
	n.mu.Lock()
	n.dialAddrs[NodeID(hello.From)] = hello.FromAddr
	local := n.copies[GroupID(hello.Service)]
	n.mu.Unlock()

	switch g := n.gossip.Load(); {
	case local != nil && local.group.ID() == raft.CopyID(hello.Recipient) && !slices.Contains(l.Expelled, NodeID(hello.From)):
		return func(conn net.Conn) { local.group.Serve(conn, raft.CopyID(hello.Sender)) }, nil
	case hello.Service == admitService:
		return peer.Answer(n.answerAdmit), nil
	case hello.Service == proposeService:
		return peer.Answer(n.answerPropose), nil
	case hello.Service == layoutService:
		return peer.Answer(n.answerLayout), nil
	case hello.Service == pulseService:
		return peer.Answer(n.answerPulse), nil
	case hello.Service == keysService:
		return peer.Answer(n.answerKeys), nil
	case hello.Service == moveService:
		return n.answerMove, nil
	case hello.Service == weighService:
		return peer.Answer(n.answerWeigh), nil
	case hello.Service == seizeService:
		return peer.Answer(n.answerSeize), nil
	case hello.Service == feedService:
		return peer.Answer(n.answerFeed), nil
	case hello.Service == followService:
		return peer.Answer(n.answerFollow), nil
	case hello.Service == reportService:
		return peer.Answer(func(struct{}) (Report, error) { return n.report(), nil }), nil
	case hello.Service == linkService:
		return n.host.AcceptLink(hello)
	case hello.Service == messageService:
		return peer.ReceiveMail(n.host.Receive), nil
	case hello.Service == gossipPacketService && g != nil:
		return peer.ReceiveMail(g.wire.receivePacket), nil
	case hello.Service == gossipStreamService && g != nil:
		return g.wire.receiveStream, nil
	}
	return nil, errNotReady
}

// dial calls a node at its last known address.
func (n *Node) dial(ctx context.Context, to NodeID, hello peer.Hello) (net.Conn, error) {
	if to == n.id {
		return n.dialSelf(hello)
	}
	n.mu.Lock()
	addr := n.dialAddrs[to]
	if l := n.record.Layout; l != nil {
		hello.Cluster = l.Cluster
	}
	n.mu.Unlock()
	if addr == "" {
		return nil, fmt.Errorf("the address of node %s is not known", to.Short())
	}
	hello.To = string(to)
	conn, err := n.dialAddr(ctx, addr, hello)
	n.noteAnswer(err)
	return conn, err
}

// dialSelf spares callers a special case. The node may have no peer port, or be unable to reach the address that it announces.
func (n *Node) dialSelf(hello peer.Hello) (net.Conn, error) {
	hello.From, hello.FromAddr, hello.To = string(n.id), n.address.Peer, string(n.id)
	hello.Process, hello.Protocols = n.processes.own, peer.Spoken()
	if l := n.Layout(); l != nil {
		hello.Cluster = l.Cluster
	}
	serve, err := n.accept(hello)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		serve(far)
	}()
	return near, nil
}

func (n *Node) dialAddr(ctx context.Context, addr string, hello peer.Hello) (net.Conn, error) {
	hello.From, hello.FromAddr, hello.Process = string(n.id), n.address.Peer, n.processes.own
	return n.network.Dial(ctx, addr, hello)
}

func call[Response, Request any](ctx context.Context, n *Node, to NodeID, service string, request Request) (response Response, err error) {
	conn, err := n.dial(ctx, to, peer.Hello{Service: service})
	if err != nil {
		return response, err
	}
	return peer.Call[Response](ctx, conn, request)
}

func (n *Node) mailer(ctx context.Context, service string) *peer.Mailer {
	return peer.NewMailer(ctx, func(ctx context.Context, to string) (net.Conn, error) {
		return n.dial(ctx, NodeID(to), peer.Hello{Service: service})
	})
}

// DialLink calls the Host of a node, which may be this one, and gives it sender in the Hello.
func (n *Node) DialLink(ctx context.Context, to NodeID, sender string) (net.Conn, error) {
	return n.dial(ctx, to, peer.Hello{Service: linkService, Sender: sender})
}

// Broadcast sends a message to the Host of each node but this one, in order and at most once.
func (n *Node) Broadcast(to []NodeID, message []byte) {
	for _, node := range to {
		if node != n.id {
			n.messages.Send(string(node), message)
		}
	}
}

// inParallel calls work on every item at once, and returns the results in order.
func inParallel[Item, Result any](items []Item, work func(Item) Result) []Result {
	results := make([]Result, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i] = work(item) })
	}
	group.Wait()
	return results
}
