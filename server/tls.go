package server

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/certs"
	"flotilla/cluster"
	"flotilla/config"
)

const (
	handshakeTimeout = 10 * time.Second
	// spareHandshakes may go on beyond maxclients, so that a client is told why it is refused.
	spareHandshakes = 32
	// handshakeLogGap keeps strangers from filling the log.
	handshakeLogGap = 10 * time.Second
)

// handshakes are the TLS connections that are not clients yet.
type handshakes struct {
	open         list.List // of context.CancelFunc, oldest first; under Server.mu
	loggedUnixMs atomic.Int64
}

// beginHandshake has a connection to a TLS port admitted in the background, if it is secured in time.
// On a full node it displaces the oldest handshake, so that silent connections keep nobody out.
func (s *Server) beginHandshake(socket *socket, face face) {
	ctx, cancel := context.WithTimeout(s.ctx, handshakeTimeout)
	open := &s.handshakes.open
	s.mu.Lock()
	defer s.mu.Unlock()
	if open.Len() >= max(s.settings.Load().clientLimit-len(s.conns), 0)+spareHandshakes {
		open.Remove(open.Front()).(context.CancelFunc)()
		s.stats.rejectedConnections.Add(1)
	}
	place := open.PushBack(cancel)
	s.workers.Go(func() {
		defer cancel()
		err := socket.secure(ctx, s.certs.ForServing())
		s.mu.Lock()
		open.Remove(place)
		s.mu.Unlock()
		if err != nil {
			s.logFailedHandshake(socket, err)
			_ = socket.Close()
			return
		}
		s.welcome(socket, face)
	})
}

func (s *Server) logFailedHandshake(socket *socket, err error) {
	level, now, last := zap.DebugLevel, time.Now().UnixMilli(), s.handshakes.loggedUnixMs.Load()
	isProbe := errors.Is(err, io.EOF) // a load balancer only connects
	if !isProbe && !s.isClosing() && now-last > handshakeLogGap.Milliseconds() && s.handshakes.loggedUnixMs.CompareAndSwap(last, now) {
		level = zap.WarnLevel
	}
	s.logger.Log(level, "a TLS handshake failed", zap.Stringer("client", socket.RemoteAddr()), zap.Error(err))
}

// ListenHTTP opens http-port and tls-http-port, where they are set. The listeners are the caller's, whose
// http.Server bounds a handshake by its timeouts.
func (s *Server) ListenHTTP() (listeners []net.Listener, err error) {
	c := s.settings.Load()
	if c.HTTPPort != 0 {
		if listeners, err = cluster.Listen(c.Bind, c.HTTPPort); err != nil {
			return nil, fmt.Errorf("opening http-port: %w", err)
		}
	}
	if c.TLSHTTPPort != 0 {
		opened, err := cluster.Listen(c.Bind, c.TLSHTTPPort)
		if err != nil {
			for _, each := range listeners {
				_ = each.Close()
			}
			return nil, fmt.Errorf("opening tls-http-port: %w", err)
		}
		for _, each := range opened {
			listeners = append(listeners, tls.NewListener(each, s.certs.ForServing()))
		}
	}
	return listeners, nil
}

// checkTLSChanges refuses a CONFIG SET that names files which this node cannot use. As in Redis,
// only the log says why, so that a client learns nothing about the node's files.
func (s *Server) checkTLSChanges(changes []config.Setting) (refusal string) {
	at := slices.IndexFunc(changes, func(change config.Setting) bool { return strings.HasPrefix(strings.ToLower(change.Name), "tls-") })
	if at < 0 {
		return ""
	}
	changed, err := s.settings.Load().With(changes...)
	if err != nil {
		return updateRefusal(err)
	}
	if err := certs.Check(changed); err != nil {
		s.logger.Warn("refusing a CONFIG SET", zap.Error(err))
		return fmt.Sprintf("ERR CONFIG SET failed (possibly related to argument '%s') - Unable to update TLS configuration. Check server logs.", changes[at].Name)
	}
	return ""
}
