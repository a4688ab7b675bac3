package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"

	"flotilla/cluster"
	"flotilla/config"
)

// face is what a node is to the clients of a port.
type face uint8

const (
	directFace   face = iota // itself
	gatewayFace              // the whole cluster, as one standalone Redis
	sentinelFace             // a Sentinel
)

type listener struct {
	net.Listener
	face  face
	isTLS bool
}

// listen opens the ports that speak RESP.
func (s *Server) listen(c *config.Config) error {
	for _, port := range []struct {
		directive string
		number    int
		face      face
		isTLS     bool
	}{
		{"the client port", c.Port, directFace, false},
		{"gateway-port", c.GatewayPort, gatewayFace, false},
		{"sentinel-port", c.SentinelPort, sentinelFace, false},
		{"published-address", c.Published.Port, directFace, c.TLSPort != 0},
		{"tls-port", c.TLSPort, directFace, true},
		{"tls-gateway-port", c.TLSGatewayPort, gatewayFace, true},
		{"tls-sentinel-port", c.TLSSentinelPort, sentinelFace, true},
	} {
		if port.number == 0 {
			continue
		}
		opened, err := cluster.Listen(c.Bind, port.number)
		if err != nil {
			return fmt.Errorf("opening %s: %w", port.directive, err)
		}
		for _, each := range opened {
			s.listeners = append(s.listeners, listener{each, port.face, port.isTLS})
		}
	}
	if c.UnixSocket != "" {
		opened, err := listenUnix(c)
		if err != nil {
			return fmt.Errorf("opening unixsocket: %w", err)
		}
		s.listeners = append(s.listeners, listener{opened, directFace, false})
	}
	return nil
}

func listenUnix(c *config.Config) (net.Listener, error) {
	// A killed server leaves its socket behind, with nobody listening.
	if conn, err := net.Dial("unix", c.UnixSocket); err == nil {
		_ = conn.Close()
	} else if info, _ := os.Lstat(c.UnixSocket); errors.Is(err, syscall.ECONNREFUSED) && info != nil && info.Mode()&os.ModeSocket != 0 {
		_ = os.Remove(c.UnixSocket)
	}
	listener, err := net.Listen("unix", c.UnixSocket)
	if err == nil && c.UnixSocketPerm != 0 {
		if err = os.Chmod(c.UnixSocket, c.UnixSocketPerm); err != nil {
			_ = listener.Close()
		}
	}
	return listener, err
}

func (s *Server) acceptLoop(listener listener) {
	for failing := false; !s.isClosing(); {
		accepted, err := listener.Accept()
		if err != nil {
			if !failing && !s.isClosing() {
				s.logger.Warn("cannot accept a connection", zap.Error(err))
			}
			failing = true
			time.Sleep(10 * time.Millisecond)
			continue
		}
		if tcp, ok := accepted.(*net.TCPConn); ok {
			period := s.settings.Load().TCPKeepAlive
			_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: period > 0, Idle: period, Interval: period / 3, Count: 3})
		}
		if failing = false; listener.isTLS {
			s.beginHandshake(newSocket(accepted), listener.face)
		} else {
			s.welcome(newSocket(accepted), listener.face)
		}
	}
}

// welcome serves a new client in the background, or tells it why not.
func (s *Server) welcome(socket *socket, face face) {
	c, refusal := s.admit(socket, face)
	if c != nil {
		s.workers.Add(1)
		socket.Go(func() {
			defer s.workers.Done()
			c.serve()
		})
		return
	}
	s.stats.rejectedConnections.Add(1)
	socket.TryWrite([]byte("-" + refusal + "\r\n")) // it fits the socket's empty buffer
	_ = socket.Close()
}

const errProtected = "DENIED Flotilla is running in protected mode: it has no password, so it accepts connections " +
	"only from the loopback interface. Set requirepass or, on a network that you trust, set protected-mode no."

func (s *Server) admit(socket *socket, face face) (_ *conn, refusal string) {
	settings := s.settings.Load()
	if settings.ProtectedMode && !s.NeedsLogin() && !isLocal(socket) {
		return nil, errProtected
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dropStrangersLocked(1); len(s.conns) >= settings.clientLimit {
		return nil, "ERR max number of clients reached"
	}
	s.lastID++
	c := newConn(s, s.lastID, socket)
	c.face, c.access.isInquirer = face, face == sentinelFace && settings.Sentinel.IsAnonymous
	s.conns[c.session.Client] = c
	s.fileStrangerLocked(c, c.needsAuth())
	s.stats.connections.Add(1)
	return c, ""
}

func isLocal(socket net.Conn) bool {
	addr, isTCP := socket.RemoteAddr().(*net.TCPAddr)
	return !isTCP || addr.IP.IsLoopback()
}
