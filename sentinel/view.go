package sentinel

import (
	"cmp"
	"slices"
	"time"

	"flotilla/cluster"
)

// role is the part in which a node is described, by Sentinel's word for it.
type role string

const (
	asMaster   role = "master"
	asReplica  role = "slave"
	asSentinel role = "sentinel"
)

// An instance is a node in one role. A node may have two.
type instance struct {
	*cluster.Member
	role      role
	downSince time.Time // zero while it is up
}

func (i instance) isDown() bool { return !i.downSince.IsZero() }

func (i instance) isSameAs(other instance) bool {
	return i.ID == other.ID && i.Address == other.Address
}

func (i instance) port(c Client) int {
	if i.role == asSentinel {
		return i.Address.Sentinel.For(c.UsesTLS)
	}
	return i.Address.For(c.UsesTLS)
}

// view is the cluster at one moment. It never changes.
type view struct {
	at     time.Time
	routes *cluster.Routes
	route  *cluster.Route // nil while the node is blank, as is all below

	master              instance // the leader, or the last one
	masterSince         time.Time
	silentSince         time.Time // zero while the master answers
	isObjectivelyDown   bool      // Raft has given it up as well
	replicas, sentinels []instance
	// failed is the master before this one, if it was down when it was replaced.
	failed instance
}

// next works out the view that follows v.
func (v *view) next(routes *cluster.Routes, now time.Time) *view {
	n := &view{at: now, routes: routes}
	if len(routes.Shards) == 0 {
		return n
	}
	n.route = routes.Shards[0]
	n.followMaster(v)
	for _, m := range routes.Members {
		isUp := m.Alive && (n.failed.Member == nil || m.ID != n.failed.ID)
		if m.ID != n.master.ID && slices.Contains(n.route.Nodes, m.ID) {
			n.replicas = append(n.replicas, instance{Member: m, role: asReplica}.following(v.replicas, isUp, now))
		}
		if m.ID != routes.Self.ID && m.Address.Sentinel != (cluster.Ports{}) {
			n.sentinels = append(n.sentinels, instance{Member: m, role: asSentinel}.following(v.sentinels, isUp, now))
		}
	}
	return n
}

func (v *view) followMaster(previous *view) {
	v.master, v.masterSince = instance{Member: v.route.Leader, role: asMaster}, v.at
	var silentSince, downSince time.Time
	switch {
	case previous.route == nil:
	case previous.master.isSameAs(v.master):
		v.masterSince, silentSince, downSince = previous.masterSince, previous.silentSince, previous.master.downSince
		if v.at.Sub(v.masterSince) < gossipLag {
			v.failed = previous.failed
		}
	case previous.master.isDown() && previous.master.ID != v.routes.Self.ID:
		v.failed = previous.master
	}
	if v.route.Led && v.route.Leader == v.routes.Self || v.route.LeaderAnswers() {
		return
	}
	if v.silentSince = cmp.Or(silentSince, v.at); v.at.Sub(v.silentSince) >= downAfter {
		v.master.downSince = cmp.Or(downSince, v.at)
		v.isObjectivelyDown = !v.route.Led || previous.isObjectivelyDown
	}
}

// following returns i with the time since which it has been down, if it is.
func (i instance) following(before []instance, isUp bool, now time.Time) instance {
	if previous, _ := find(before, i); !isUp {
		i.downSince = cmp.Or(previous.downSince, now)
	}
	return i
}

func find(among []instance, wanted instance) (found instance, isFound bool) {
	if at := slices.IndexFunc(among, wanted.isSameAs); at >= 0 {
		return among[at], true
	}
	return found, false
}

// since returns the time from t to the view's, which is none if t is zero.
func (v *view) since(t time.Time) time.Duration { return v.at.Sub(cmp.Or(t, v.at)) }

func (v *view) isCutOff() bool { return v.since(v.silentSince) >= cutOffAfter }

// quorum is how many copies elect a leader.
func (v *view) quorum() int { return len(v.route.Nodes)/2 + 1 }

// voters counts the copies that are up.
func (v *view) voters() (up int) {
	for _, replica := range v.replicas {
		if !replica.isDown() {
			up++
		}
	}
	if slices.Contains(v.route.Nodes, v.master.ID) && (!v.master.isDown() || v.master.ID == v.routes.Self.ID) {
		up++
	}
	return up
}
