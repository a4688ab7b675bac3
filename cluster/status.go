package cluster

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"flotilla/peer"
	"flotilla/raft"
	"flotilla/slots"
)

const reportTimeout = time.Second

// Report is one node's account of itself.
type Report struct {
	Layout      uint64                 `json:"layout"`
	Aside       bool                   `json:"aside"`
	Version     string                 `json:"version"`
	Protocols   peer.Versions          `json:"protocols"`
	MemoryBytes int64                  `json:"memory_bytes"`
	Leaders     map[ShardID]NodeID     `json:"leaders"` // those that it knows
	Unseen      []NodeID               `json:"unseen"`  // the members that its gossip does not see
	Copies      map[GroupID]CopyReport `json:"copies"`
}

// CopyReport describes one copy.
type CopyReport struct {
	ID        raft.CopyID   `json:"id"`
	Term      raft.Term     `json:"term"`
	LastTerm  raft.Term     `json:"last_term"`
	LastIndex raft.Index    `json:"last_index"`
	Serving   bool          `json:"serving"`
	Loading   bool          `json:"loading"`
	Offset    int64         `json:"offset"`
	Keys      int           `json:"keys"`
	UsedBytes int64         `json:"used_bytes"`
	DiskError string        `json:"disk_error,omitempty"`
	Members   []raft.Member `json:"members"`
	// A leader says for how long it has led, and why it began to.
	LedForMs int64  `json:"led_for_ms,omitempty"`
	Cause    string `json:"cause,omitempty"`
}

// Status describes the whole cluster.
type Status struct {
	Cluster  string        `json:"cluster"`
	Self     NodeID        `json:"self"`     // the node that was asked
	Protocol peer.Version  `json:"protocol"` // the latest in use
	Healthy  bool          `json:"healthy"`
	Problems []string      `json:"problems"`
	Nodes    []NodeStatus  `json:"nodes"`
	Shards   []ShardStatus `json:"shards"`
	// CapacityBytes is how much data the memory limits allow, counting one copy of it. 0 means no limit.
	CapacityBytes int64 `json:"capacity_bytes"`
	// Moves are those still to finish, and MovedSlots counts the slots of those before them.
	Moves      []Move `json:"moves"`
	MovedSlots int    `json:"moved_slots"`
}

// NodeStatus describes one member.
type NodeStatus struct {
	ID          NodeID        `json:"id"`
	Address     string        `json:"address"`
	Zone        string        `json:"zone"`
	Version     string        `json:"version"`
	Protocols   peer.Versions `json:"protocols"` // zero if it is unreachable
	Leaving     bool          `json:"leaving"`
	Reachable   bool          `json:"reachable"`
	Aside       bool          `json:"standing_aside"`
	Leads       []ShardID     `json:"leads"`
	Holds       []ShardID     `json:"holds"`
	MemoryBytes int64         `json:"memory_bytes"` // of its machine or container; 0 if unknown
	UsedBytes   int64         `json:"used_bytes"`
}

// ShardStatus describes one shard.
type ShardStatus struct {
	ID           ShardID      `json:"id"`
	Slots        slots.Ranges `json:"slots"`
	Leader       string       `json:"leader"` // its address, or empty
	Term         raft.Term    `json:"term"`
	Copies       int          `json:"copies"` // that vote and keep up
	WantedCopies int          `json:"wanted_copies"`
	Offset       int64        `json:"offset"`
	LagBytes     int64        `json:"lag_bytes"` // of the reachable copy that is furthest behind
	Keys         int          `json:"keys"`
	UsedBytes    int64        `json:"used_bytes"`
	LedForMs     int64        `json:"led_for_ms"`
	Cause        string       `json:"cause"` // why its leader began to lead
	Holders      []Holder     `json:"holders"`
}

// Holder is a node that should have a copy of a shard.
type Holder struct {
	Node  NodeID    `json:"node"`
	State CopyState `json:"state"`
}

// CopyState says how a copy is doing.
type CopyState string

// The states of a copy. Only the first two count towards ShardStatus.Copies.
const (
	Leading     CopyState = "leading"
	Following   CopyState = "following"
	Electing    CopyState = "electing"
	CatchingUp  CopyState = "catching up"
	DiskFailing CopyState = "disk failing"
	Unreachable CopyState = "unreachable"
)

func (n *Node) report() Report {
	routes := n.Routes()
	r := Report{Aside: n.ownCard().Aside, Version: Version(), MemoryBytes: MemoryBytes(), Leaders: map[ShardID]NodeID{}, Copies: map[GroupID]CopyReport{}}
	r.Protocols = peer.Spoken()
	if l := n.enacted.Load(); l != nil {
		r.Layout = l.Version
	}
	for _, route := range routes.Shards {
		if route.Led {
			r.Leaders[route.ID] = route.Leader.ID
		}
	}
	for _, m := range routes.Members {
		if !m.Alive {
			r.Unseen = append(r.Unseen, m.ID)
		}
	}
	for _, c := range n.localCopies() {
		status := c.group.Status()
		copyReport := CopyReport{ID: c.group.ID(), Term: status.Term, Serving: status.Leading, Loading: c.group.Loading(), Members: c.group.Members()}
		copyReport.LastTerm, copyReport.LastIndex = c.group.Last()
		if err := c.group.DiskError(); err != nil {
			copyReport.DiskError = err.Error()
		}
		if own := c.leadership.own.Load(); own != nil && own.term == status.Term {
			copyReport.LedForMs, copyReport.Cause = time.Since(own.at).Milliseconds(), own.cause
		}
		if c.shard != nil {
			summary := c.shard.Summary()
			copyReport.Serving, copyReport.Offset, copyReport.Keys, copyReport.UsedBytes = c.shard.Serving(), summary.Offset, summary.Keys(), summary.UsedBytes
		}
		r.Copies[c.id] = copyReport
	}
	return r
}

// Version returns the version of this program.
func Version() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info.Main.Version, "(devel)")
}

// Status judges the cluster's health.
func (n *Node) Status() Status { return n.StatusFor(false) }

// StatusFor is Status with the addresses that suit a client that does or does not use TLS.
func (n *Node) StatusFor(usesTLS bool) Status {
	s := Status{Self: n.id, Nodes: []NodeStatus{}, Shards: []ShardStatus{}, Moves: []Move{}}
	if j := n.survey(); j != nil {
		for _, m := range n.Routes().Members {
			j.names[m.ID] = m.Address.hostPort(usesTLS)
		}
		s.CapacityBytes = n.Routes().CapacityBytes()
		return j.status(s)
	}
	s.Problems = []string{"the cluster has not formed: this node is waiting for the others in its join list"}
	return s
}

// survey asks every member for its report. It returns nil on a blank node.
func (n *Node) survey() *judge {
	routes := n.Routes()
	if routes.Layout == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, reportTimeout)
	defer cancel()
	reports := inParallel(routes.Layout.Members, func(id NodeID) *Report {
		if id == n.id {
			return new(n.report())
		}
		if r, err := call[Report](ctx, n, id, reportService, struct{}{}); err == nil {
			return &r
		}
		return nil
	})
	j := &judge{layout: routes.Layout, zones: map[NodeID]string{}, reports: map[NodeID]*Report{}, names: map[NodeID]string{}}
	for i, id := range routes.Layout.Members {
		j.reports[id], j.names[id] = reports[i], id.Short()
	}
	for _, m := range routes.Members {
		j.names[m.ID], j.zones[m.ID] = m.Address.String(), m.Address.Zone
	}
	return j
}

// judge turns reports into a Status. A member that gave none has a nil one.
type judge struct {
	layout   *Layout
	reports  map[NodeID]*Report
	names    map[NodeID]string
	zones    map[NodeID]string
	problems []string
}

func (j *judge) problem(format string, args ...any) {
	j.problems = append(j.problems, fmt.Sprintf(format, args...))
}

func (j *judge) status(s Status) Status {
	s.Cluster, s.Moves, s.MovedSlots = j.layout.Cluster, append(s.Moves, j.layout.Moves...), j.layout.MovedSlots
	s.Protocol = j.layout.Protocol
	for _, id := range j.layout.Members {
		s.Nodes = append(s.Nodes, j.node(id))
	}
	assigned := 0
	for _, placed := range j.layout.Shards {
		s.Shards = append(s.Shards, j.shard(placed))
		assigned += placed.Slots.Len()
	}
	if assigned < slots.Count {
		j.problem("%d slots are not assigned", slots.Count-assigned)
	}
	j.group(MetadataGroup, j.layout.Metadata)
	if len(s.Moves) > 0 || j.layout.Unbalanced {
		j.problem("slots are moving")
	}
	for _, id := range j.layout.Leaving {
		j.problem("%s is leaving", j.names[id])
	}
	for _, id := range j.layout.Newcomers {
		j.problem("%s is joining", j.names[id])
	}
	if len(j.problems) == 0 {
		for _, step := range plan(j.layout.successor(), j.sightings()) {
			j.problem("next, %s", step)
		}
	}
	s.Problems, s.Healthy = append([]string{}, j.problems...), len(j.problems) == 0
	return s
}

func (j *judge) sightings() map[NodeID]sighting {
	seen := map[NodeID]sighting{}
	for node, report := range j.reports {
		seen[node] = sighting{alive: report != nil, addr: j.names[node], zone: j.zones[node]}
	}
	return seen
}

func (j *judge) node(id NodeID) NodeStatus {
	r := j.reports[id]
	s := NodeStatus{ID: id, Address: j.names[id], Reachable: r != nil, Leads: []ShardID{}, Holds: []ShardID{}}
	if r == nil {
		j.problem("%s is unreachable", s.Address)
		r = &Report{}
	} else if r.Layout != j.layout.Version {
		j.problem("%s has another version of the layout", s.Address)
	} else if at := slices.IndexFunc(r.Unseen, func(other NodeID) bool { return j.reports[other] != nil }); at >= 0 {
		j.problem("%s does not see %s", s.Address, j.names[r.Unseen[at]])
	}
	s.Aside, s.Version, s.MemoryBytes, s.Zone, s.Leaving = r.Aside, r.Version, r.MemoryBytes, j.zones[id], slices.Contains(j.layout.Leaving, id)
	s.Protocols = r.Protocols
	for _, placed := range j.layout.Shards {
		c := r.Copies[placed.ID.Group()]
		if s.UsedBytes += c.UsedBytes; c.Serving {
			s.Leads = append(s.Leads, placed.ID)
		}
		if slices.Contains(placed.Nodes, id) {
			s.Holds = append(s.Holds, placed.ID)
		}
	}
	return s
}

func (j *judge) shard(placed ShardLayout) ShardStatus {
	id := placed.ID
	leader, lead, copies := j.group(id.Group(), placed.Nodes)
	s := ShardStatus{
		ID: id, Slots: placed.Slots, Leader: j.names[leader], Term: lead.Term, Copies: copies, WantedCopies: len(placed.Nodes),
		Offset: lead.Offset, Keys: lead.Keys, UsedBytes: lead.UsedBytes, LedForMs: lead.LedForMs, Cause: lead.Cause,
	}
	for _, node := range placed.Nodes {
		s.Holders = append(s.Holders, Holder{node, j.copyState(node, id.Group(), lead)})
	}
	for _, node := range j.layout.Members {
		if r := j.reports[node]; r != nil && leader != "" {
			if c, holds := r.Copies[id.Group()]; holds {
				s.LagBytes = max(s.LagBytes, lead.Offset-c.Offset)
			}
			if r.Leaders[id] != leader {
				j.problem("%s does not know the leader of %s yet", j.names[node], id.Group())
			}
		}
	}
	return s
}

// leader finds the copy that serves a group, if one does.
func (j *judge) leader(id GroupID) (leader NodeID, lead CopyReport) {
	for node, r := range j.reports {
		if r != nil && r.Copies[id].Serving && r.Copies[id].Term > lead.Term {
			leader, lead = node, r.Copies[id]
		}
	}
	return leader, lead
}

// group finds a group's leader, and counts the copies that vote and keep up.
func (j *judge) group(id GroupID, holders []NodeID) (leader NodeID, lead CopyReport, copies int) {
	if leader, lead = j.leader(id); leader == "" {
		j.problem("%s has no leader", id)
		return leader, lead, 0
	}
	for _, node := range holders {
		switch j.copyState(node, id, lead) {
		case DiskFailing:
			j.problem("%s cannot write %s: %s", j.names[node], id, j.reports[node].Copies[id].DiskError)
		case CatchingUp:
			j.problem("%s is catching up with %s", j.names[node], id)
		case Leading, Following:
			copies++
		}
	}
	if len(lead.Members) > len(holders) || slices.Contains(j.layout.Settling, id) {
		j.problem("the copies of %s are changing", id)
	}
	if preferred := j.reports[holders[0]]; leader != holders[0] && preferred != nil && !preferred.Aside {
		j.problem("the leadership of %s is returning to %s", id, j.names[holders[0]])
	}
	return leader, lead, copies
}

// copyState judges a holder by its own report and by its leader's, which is zero if there is none.
func (j *judge) copyState(node NodeID, id GroupID, lead CopyReport) CopyState {
	if j.reports[node] == nil {
		return Unreachable
	}
	switch c := j.reports[node].Copies[id]; {
	case c.DiskError != "":
		return DiskFailing
	case !lead.Serving && !c.Loading:
		return Electing
	case c.Loading || !slices.ContainsFunc(lead.Members, func(m raft.Member) bool { return m.ID == c.ID && m.Voter && m.CaughtUp }):
		return CatchingUp
	case c.ID == lead.ID:
		return Leading
	}
	return Following
}
