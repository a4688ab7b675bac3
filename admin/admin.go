// Package admin serves http-port: the probes, the metrics and the status page.
//
// It only reads. Every figure is fetched when somebody asks for it, so a node that
// nobody watches does no work here, and the command path knows nothing of this package.
//
// The port is opened before the rest of the node, and the probes answer from then on,
// to anybody, without waiting for anything.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	maxHeaderBytes = 16 << 10
	readTimeout    = 5 * time.Second
	writeTimeout   = 15 * time.Second
	idleTimeout    = time.Minute
	// closeGrace is how long Close waits for the requests in progress.
	closeGrace = 200 * time.Millisecond
)

// Node is what this package needs of a cluster.Node.
type Node interface {
	// Ready returns nil, or a reason that strangers may read.
	Ready() error
}

// Server answers HTTP requests for one node.
type Server struct {
	http    http.Server
	workers sync.WaitGroup

	running    atomic.Pointer[running] // nil until Attach
	isStopping atomic.Bool
}

// running is what exists only once the node has opened.
type running struct {
	node Node
}

// Serve answers on the listeners, if there are any, until Close.
func Serve(listeners []net.Listener, logger *zap.Logger) *Server {
	s, mux := new(Server), http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)

	// Strangers' mistakes are not the operator's business.
	errorLog, _ := zap.NewStdLogAt(logger.Named("http"), zap.DebugLevel) // fails only on an unknown level
	s.http = http.Server{
		Handler: mux, ErrorLog: errorLog, ConnState: new(connections).note,
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
	for _, listener := range listeners {
		s.workers.Go(func() {
			if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				logger.Error("the HTTP port has stopped answering", zap.Error(err))
			}
		})
	}
	return s
}

// Attach says that the node serves clients.
func (s *Server) Attach(node Node) { s.running.Store(&running{node: node}) }

// BeginShutdown makes the node unready for good.
func (s *Server) BeginShutdown() { s.isStopping.Store(true) }

// Close stops serving.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // the listeners, whose errors it returns, are closed already
	}
	s.workers.Wait()
}

var (
	errStarting = errors.New("starting")
	errStopping = errors.New("shutting down")
)

func (s *Server) ready() error {
	switch r := s.running.Load(); {
	case s.isStopping.Load():
		return errStopping
	case r == nil:
		return errStarting
	default:
		return r.node.Ready()
	}
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if err := s.ready(); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}
