package server

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	"flotilla/cluster"
	"flotilla/gateway"
	"flotilla/peer"
	"flotilla/poll"
	"flotilla/shard"
)

const redialAfter = 250 * time.Millisecond

// front is the server as its links see it.
type front Server

func (f *front) Dial(ctx context.Context, node string, generation uint64) (net.Conn, error) {
	conn, err := f.node.DialLink(ctx, cluster.NodeID(node), strconv.FormatUint(generation, 10))
	return quicken(conn), err
}

// quicken gives a link without TLS the cheap reads and writes of a client's socket.
func quicken(call net.Conn) net.Conn {
	if tcp, ok := peer.Bare(call); ok {
		return poll.NewConn(tcp)
	}
	return call
}

func (f *front) Hear(note gateway.Note) {
	id := shard.ClientID(note.Client)
	if note.Kind == gateway.Invalidate {
		f.tracker.pass(id, note.Names)
	} else if c := (*Server)(f).conn(id); c != nil {
		c.endForwardedWait(nil)
	}
}

func (f *front) Lose(link *gateway.Link) {
	f.tracker.invalidateForwarded()
	for _, c := range (*Server)(f).allConns() {
		c.endForwardedWait(link)
	}
	go (*Server)(f).resumeBroadcasts(link.Node)
}

// resumeBroadcasts mends a link for the clients that track prefixes. They may read through other nodes,
// so no command of theirs need ever dial it, and what they have cached in the meantime must go too.
func (s *Server) resumeBroadcasts(node string) {
	isMember := func(m *cluster.Member) bool { return string(m.ID) == node }
	for !s.isClosing() && s.tracker.hasForwardedBroadcasts() && slices.ContainsFunc(s.node.Routes().Members, isMember) {
		if s.links.To(node).Probe() != gateway.Undelivered { // if that link is lost too, Lose starts again
			s.tracker.invalidateForwarded()
			return
		}
		time.Sleep(redialAfter)
	}
}

// AcceptLink takes a call from another node's gateway, or from its own.
func (s *Server) AcceptLink(hello peer.Hello) (serve func(net.Conn), refusal error) {
	generation, err := strconv.ParseUint(hello.Sender, 10, 64)
	if err != nil || !s.takesLinks.Load() || s.back.IsClosed() {
		return nil, errors.New("this node takes no commands at present")
	}
	return func(conn net.Conn) {
		s.back.Serve(quicken(conn), gateway.Caller{Node: hello.From, Process: hello.Process, Generation: generation}, func(link *gateway.Inbound) gateway.Host {
			return &guests{
				server: s, link: link, conn: conn, isOwn: hello.From == hello.To,
				idBase: guestBit | shard.ClientID(s.linksAccepted.Add(1))<<guestIDBits, byClient: map[uint64]*guest{}, recalls: map[uint64]func(){},
			}
		})
	}, nil
}

// closeLinks comes after the node's own clients have finished.
func (s *Server) closeLinks() {
	defer s.takesLinks.Store(false)
	s.links.Close()
	s.back.Close(closeGrace)
}

func (s *Server) linksToOthers() (links []*gateway.Link) {
	routes := s.node.Routes()
	for _, m := range routes.Members {
		if m.Alive && m != routes.Self {
			links = append(links, s.links.To(string(m.ID)))
		}
	}
	return links
}

// followLeaders keeps the caches of forwarded reads true. A deposed leader invalidates them, but a frozen one cannot.
func (s *Server) followLeaders(before, now *cluster.Routes) {
	if !s.tracker.isUsed.Load() {
		return
	}
	if s.tracker.hasForwardedBroadcasts() {
		s.linksToOthers() // any of them may lead a shard
	}
	for _, was := range before.Shards {
		if is := now.For(was.Home); was.Leader != before.Self && is != nil && is.ID == was.ID && is.Leader.ID != was.Leader.ID {
			s.tracker.invalidateForwarded()
			return
		}
	}
}
