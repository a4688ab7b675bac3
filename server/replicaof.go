package server

import (
	"bytes"
	"errors"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/psync"
	"flotilla/resp"
	"flotilla/script"
	"flotilla/shard"
)

// soleShard returns the node's copy of the shard, if the cluster is not sharded and the node has one.
func (s *Server) soleShard() *shard.Shard {
	if routes := s.node.Routes(); routes.Layout != nil && !routes.Layout.Sharded {
		return routes.Shards[0].Local
	}
	return nil
}

// upstream returns the source that the cluster follows. A node without a copy knows of none.
func (s *Server) upstream() shard.Upstream {
	if local := s.soleShard(); local != nil {
		return local.Upstream()
	}
	return shard.Upstream{}
}

// followLoop runs the link to the source on each copy of the shard that the node comes to hold.
func (s *Server) followLoop() {
	s.follower.Host, s.follower.Logger = followerHost{s}, s.logger
	s.follower.SpoolDir, s.follower.Databases = s.settings.Load().Dir, s.node.Databases()
	for !s.isClosing() {
		changed := s.node.Routes().Changed
		if local := s.soleShard(); local != nil {
			s.follower.Run(s.ctx, local)
		}
		select {
		case <-changed:
		case <-s.closing:
		}
	}
}

func (c *conn) replicaOf(r *command.Request) {
	host, force := string(r.Args[1]), len(r.Args) == 4 && is(r.Args[3], "force")
	port, isPort := resp.ParseInt(r.Args[2])
	switch {
	case len(r.Args) > 3 && !force:
		c.reply.Error(r.Spec.ArityError())
	case c.settings.ClusterEnabled:
		c.reply.Error("ERR REPLICAOF not allowed in cluster mode. To move in from a live Redis, use flotilla import redis://HOST:PORT --follow")
	case c.inAtomic:
		c.reply.Error("ERR Command not allowed inside a transaction")
	case is(r.Args[1], "no") && is(r.Args[2], "one"):
		c.follow("", force)
	case !isPort || port < 1 || port > math.MaxUint16:
		c.reply.Error("ERR Invalid master port")
	case !isHost(host):
		c.reply.Error("ERR Invalid master host")
	default:
		c.follow(net.JoinHostPort(host, string(r.Args[2])), force)
	}
}

// isHost reports whether text can stand for a host in INFO.
func isHost(text string) bool {
	return text != "" && len(text) <= 255 && isPlainWord(text) && !strings.ContainsAny(text, ",=[]")
}

func (c *conn) follow(addr string, force bool) {
	c.flush(true)
	isNews, err := c.server.node.Follow(addr, force)
	switch {
	case errors.Is(err, shard.ErrLoading):
		c.reply.Error("ERR The shard holds only part of its source's data. Wait for the sync, or empty it with REPLICAOF NO ONE FORCE")
		return
	case err != nil:
		c.reply.Error(updateRefusal(err))
		return
	case isNews:
		c.server.logger.Info("a client has changed the source", zap.String("source", addr), zap.Stringer("client", c.socket.RemoteAddr()))
	}
	// A follower learns of the commit a moment later, and the client's next command may ask it.
	for deadline := time.Now().Add(holdFor); c.server.soleShard() != nil && c.server.upstream().Addr != addr && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if isNews || addr == "" {
		c.reply.OK()
	} else {
		c.reply.Simple("OK Already connected to specified master")
	}
}

// dropSourceLink is CLIENT KILL TYPE master, which returns the number of links that it closed.
func (s *Server) dropSourceLink() int {
	link := s.follower.Link()
	if link != nil {
		link.Close()
	}
	return bit(link != nil)
}

// followerHost is the node as the link to the source sees it.
type followerHost struct{ *Server }

func (h followerHost) LinkOptions() psync.Options {
	c := h.settings.Load()
	return psync.Options{
		User: c.SourceUser, Password: c.SourcePassword, TLS: h.certs.ForReplication(),
		Timeout: c.ReplTimeout, ListeningPort: h.node.Routes().Self.Address.For(c.TLS().Replication),
	}
}

func (h followerHost) UpdateLibraries(change func(*script.Libraries) (*script.Libraries, error)) error {
	return h.node.Update(func(l *cluster.Layout) error {
		libraries, err := h.scripts.functions.current().WithSources(l.Libraries)
		if err == nil {
			libraries, err = change(libraries)
		}
		if err != nil {
			return err
		}
		if slices.EqualFunc(libraries.Sources(), l.Libraries, bytes.Equal) {
			return cluster.ErrUnchanged
		}
		l.Libraries = libraries.Sources()
		return nil
	})
}

func (h followerHost) Publish(run *shard.Run, isToShardChannel bool, channel, payload []byte) {
	kind := [...]subscriptionKind{toChannel, toShardChannel}[bit(isToShardChannel)]
	h.relayMessage(run, kind, channel, payload)
	channel, payload = bytes.Clone(channel), bytes.Clone(payload)
	run.OnCommit(func() { h.spread(kind, channel, payload) })
}
