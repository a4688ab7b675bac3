// Package admin serves http-port: the probes, the metrics, the status page and processor profiles.
//
// It only reads. Every figure is fetched when somebody asks for it, so a node that
// nobody watches does no work here, and the command path knows nothing of this package.
//
// The port is opened before the rest of the node, and the probes answer from then on,
// to anybody, without waiting for anything. The rest tells a user no more than the
// client port would, and costs the cluster the same however many people watch.
package admin

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/config"
	"flotilla/observe"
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
	Config() *config.Config
	Vitals() cluster.Vitals
	// These ask every member.
	Status() cluster.Status
	Pulses() map[cluster.NodeID]*cluster.Pulse
	NotableKeys(cluster.KeyQuery) cluster.NotableKeys
}

// Front is what it needs of a server.Server.
type Front interface {
	NeedsLogin() bool
	// Authenticate takes an empty name for the default user's.
	Authenticate(user, password string) (*acl.User, bool)
	Traffic() observe.Traffic
}

//go:embed page
var pageFiles embed.FS

// Server answers HTTP requests for one node.
type Server struct {
	http    http.Server
	workers sync.WaitGroup

	running    atomic.Pointer[running] // nil until Attach
	isStopping atomic.Bool
}

// running is what exists only once the node has opened.
type running struct {
	node     Node
	front    Front
	metrics  http.Handler
	overview overview
}

// Serve answers on the listeners, if there are any, until Close.
func Serve(listeners []net.Listener, logger *zap.Logger) *Server {
	s, mux := new(Server), http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.Handle("GET /metrics", s.guard(metricsResource, (*running).serveMetrics))
	mux.Handle("GET /debug/pprof/profile", s.guard(pageResource, (*running).serveProfile))
	mux.Handle("GET /status.json", s.guard(pageResource, (*running).serveView))
	mux.Handle("GET /{$}", s.guard(pageResource, (*running).servePageFile))
	mux.Handle("GET /page/{file}", s.guard(pageResource, (*running).servePageFile))

	// Strangers' mistakes are not the operator's business.
	errorLog, _ := zap.NewStdLogAt(logger.Named("http"), zap.DebugLevel) // fails only on an unknown level
	s.http = http.Server{
		Handler: withSafeHeaders(mux), ErrorLog: errorLog, ConnState: new(connections).note,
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
func (s *Server) Attach(node Node, front Front) {
	s.running.Store(&running{node: node, front: front, metrics: s.metricsHandler(node, front), overview: overview{node: node}})
}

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

func (r *running) serveMetrics(_ *acl.User, w http.ResponseWriter, request *http.Request) {
	r.metrics.ServeHTTP(w, request)
}

func (r *running) serveView(user *acl.User, w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(r.overview.viewFor(user)) // it fails only if the viewer has gone
}

func (*running) servePageFile(_ *acl.User, w http.ResponseWriter, request *http.Request) {
	http.ServeFileFS(w, request, pageFiles, "page/"+cmp.Or(request.PathValue("file"), "index.html"))
}
