// Package server is the RESP front end: connections, routing to shards, and the
// commands that concern a connection or the node instead of a keyspace.
//
// Each connection has one goroutine, whose turns package poll arranges. It reads what has arrived, executes it in as
// few shard runs as it can, waits for their tickets, and writes the replies with
// one call. No reply leaves before its ticket allows.
//
// Lock order: a shard's lock, then tracker.mu, then Server.mu or broker.mu, then a connection's outbox.
// guests.mu is a leaf.
package server

import (
	"cmp"
	"container/list"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/acl"
	"flotilla/certs"
	"flotilla/cluster"
	"flotilla/command"
	"flotilla/config"
	"flotilla/gateway"
	"flotilla/observe"
	"flotilla/replica"
	"flotilla/script"
	"flotilla/shard"
)

// RedisVersion is the version of Redis that Flotilla presents itself as.
const RedisVersion = "7.4.0"

// Server serves one node's clients. It is the node's cluster.Host.
type Server struct {
	node      *cluster.Node
	logger    *zap.Logger
	started   time.Time
	runID     string
	listeners []listener
	certs     *certs.Store

	settings    atomic.Pointer[settings]
	users       atomic.Pointer[cluster.Users]
	formerUsers atomic.Pointer[formerUsers]
	denials     acl.Log
	pause       atomic.Pointer[pause] // nil unless CLIENT PAUSE is in force
	stats       stats
	commands    *observe.Commands
	slowLog     observe.SlowLog
	unread      unreadOutput
	pusher      pusher
	broker      broker
	tracker     tracker
	monitors    monitors
	scripts     scripts
	replicas    replicas
	saver       saver
	follower    replica.Follower

	migrating  slotMarks
	sentinel   sentinelPorts
	handshakes handshakes

	links         *gateway.Links
	back          gateway.Back
	linksAccepted atomic.Uint64
	takesLinks    atomic.Bool

	shutdown chan struct{}
	ctx      context.Context // ends with Close
	stop     context.CancelFunc
	closing  <-chan struct{} // of ctx
	workers  sync.WaitGroup

	mu        sync.Mutex
	conns     map[shard.ClientID]*conn
	lastID    shard.ClientID
	strangers list.List // of stranger, oldest first
}

// settings is a configuration, with what is derived from it.
type settings struct {
	*config.Config
	events       eventFilter
	originalOf   map[string]string // by the names that rename-command has given
	timesAll     bool              // no command goes untimed
	clientLimit  int
	outputBudget int64 // in bytes, for all clients
}

// New opens the client ports. Nobody is answered until Serve.
func New(c *config.Config, logger *zap.Logger) (*Server, error) {
	s := &Server{
		logger: logger, started: time.Now(), runID: randomHex(20), conns: map[shard.ClientID]*conn{},
		shutdown: make(chan struct{}, 1), commands: observe.NewCommands(len(command.All())),
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.closing = s.ctx.Done()
	var err error
	if s.certs, err = certs.Open(c, logger); err != nil {
		return nil, err
	}
	s.tracker.server, s.scripts.runners = s, map[cluster.ShardID]*runner{}
	s.links = gateway.NewLinks((*front)(s))
	s.scripts.functions.libraries.Store(script.NoLibraries(logger))
	s.saver.server, s.saver.lastSave = s, s.started
	s.Configure(c, nil)
	if err := s.listen(c); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Configure takes the settings and the function libraries that are in force.
func (s *Server) Configure(c *config.Config, libraries [][]byte) {
	next := &settings{Config: c, events: parseEventFilter(c.NotifyKeyspaceEvents), originalOf: map[string]string{}}
	for original, name := range c.RenamedCommands {
		if name != "" {
			next.originalOf[name] = original
		}
	}
	next.timesAll, next.clientLimit, next.outputBudget = next.isSlow(minSampledThreshold-1), clientLimit(c), cmp.Or(c.TotalOutputBytes, defaultOutputBudget())
	if previous := s.settings.Swap(next); next.clientLimit < c.MaxClients && (previous == nil || previous.MaxClients != c.MaxClients) {
		s.logger.Warn("the limit on open files (ulimit -n) allows fewer clients than maxclients", zap.Int("clients", next.clientLimit))
	}
	s.certs.Configure(c)
	s.tracker.trim()
	if err := s.scripts.functions.set(libraries); err != nil {
		s.logger.Error("cannot load the cluster's function libraries", zap.Error(err))
	}
}

// Serve answers clients on behalf of node, in the background.
func (s *Server) Serve(node *cluster.Node) {
	s.node = node
	s.sentinel.start(s)
	s.takesLinks.Store(true)
	for _, listener := range s.listeners {
		s.workers.Go(func() { s.acceptLoop(listener) })
	}
	s.workers.Go(s.upkeepLoop)
	s.workers.Go(s.followLoop)
	s.workers.Go(func() { s.certs.Watch(s.ctx) })
	s.workers.Go(s.saver.ruleLoop)
}

// ShutdownRequested delivers a value when a client has sent SHUTDOWN.
func (s *Server) ShutdownRequested() <-chan struct{} { return s.shutdown }

// closeGrace is how long connections get to finish the commands that they have begun.
const closeGrace = 2 * time.Second

// Close stops serving. Commands that have been read are answered first, and then comes any last save.
func (s *Server) Close() {
	defer s.saver.finish()
	defer s.closeLinks()
	s.stop()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	for _, c := range s.allConns() {
		c.interrupt()
	}
	finished := make(chan struct{})
	go func() {
		s.workers.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(closeGrace):
		for _, c := range s.allConns() {
			c.out.abort()
		}
	}
}

func (s *Server) isClosing() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

func (s *Server) conn(id shard.ClientID) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conns[id]
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c.session.Client)
	s.fileStrangerLocked(c, false)
}

// allConns returns the connections, oldest first.
func (s *Server) allConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	conns := make([]*conn, 0, len(s.conns))
	for _, id := range slices.Sorted(maps.Keys(s.conns)) {
		conns = append(conns, s.conns[id])
	}
	return conns
}

// upkeepLoop follows the routes, samples the rates of INFO, and applies the limits on clients.
func (s *Server) upkeepLoop() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for routes := s.node.Routes(); ; {
		before := routes
		routes = s.node.Routes()
		s.followLeaders(before, routes)
		s.interruptMovedSubscribers()
		select {
		case <-s.closing:
			return
		case <-routes.Changed:
			continue
		case <-ticker.C:
		}
		s.stats.sampleRates()
		s.sweepClients()
		s.dropStrangers()
	}
}
