// Package sentinel describes a cluster of one shard as a Redis Sentinel would. It watches
// nothing and decides nothing: the master is the shard's Raft leader, the replicas are its other
// copies, and the Sentinels are the nodes. It has no connections either; the server brings those.
//
// A Sentinel gives out a master's address only while it hears from that leader. Events are
// published in order, and before any reply that shows their outcome.
package sentinel

import (
	"context"
	"sync"
	"time"

	"flotilla/cluster"
)

const (
	// tick is how often a leader's silence is looked for, since nothing announces it.
	tick = 25 * time.Millisecond
	// downAfter is how much longer a silent leader has before it counts as down, so that a handover is no alarm.
	downAfter = 100 * time.Millisecond
	// holdFor covers an election, and is below the clients' timeouts.
	holdFor = 1200 * time.Millisecond
	// cutOffAfter is when a node with no leader takes itself for cut off. No write is in doubt by then.
	cutOffAfter = 3 * time.Second
	// gossipLag is how long gossip may take to notice a death that Raft has noticed.
	gossipLag       = 5 * time.Second
	failoverTimeout = 10 * time.Second
)

// Cluster is what a Sentinel needs of its node.
type Cluster interface {
	Routes() *cluster.Routes
	PassLeadership(context.Context) error
}

// Listener is told of changes, one call at a time. It must not block, or call the Sentinel.
type Listener interface {
	Publish(Event)
	// CutOff is called when IsCutOff turns true.
	CutOff()
}

// Client is how a client reaches nodes.
type Client struct {
	Host    func(*cluster.Member) string
	UsesTLS bool
}

// Sentinel is one node's. Any goroutine may use it.
type Sentinel struct {
	name     string
	cluster  Cluster
	listener Listener

	mu   sync.Mutex
	view *view
}

// New returns a Sentinel that knows the shard by name.
func New(name string, c Cluster, listener Listener) *Sentinel {
	return &Sentinel{name: name, cluster: c, listener: listener, view: &view{}}
}

// Watch publishes events until ctx ends.
func (s *Sentinel) Watch(ctx context.Context) {
	for s.awaitNews(ctx, s.look()) {
	}
}

func (s *Sentinel) awaitNews(ctx context.Context, v *view) bool {
	select {
	case <-ctx.Done():
		return false
	case <-v.routes.Changed:
	case <-time.After(tick):
	}
	return true
}

// IsCutOff reports whether the node has had no leader for so long that its clients had better ask elsewhere.
func (s *Sentinel) IsCutOff() bool { return s.look().isCutOff() }

// look returns the present view, and publishes how it differs from the last.
func (s *Sentinel) look() *view {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous := s.view
	s.view = previous.next(s.cluster.Routes(), time.Now())
	for _, event := range changes(previous, s.view) {
		event.name = s.name
		s.listener.Publish(event)
	}
	if s.view.isCutOff() && !previous.isCutOff() {
		s.listener.CutOff()
	}
	return s.view
}
