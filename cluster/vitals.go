package cluster

import (
	"context"

	"flotilla/disk"
	"flotilla/observe"
	"flotilla/raft"
	"flotilla/shard"
)

// Vitals are what a node knows of its own state without asking another.
type Vitals struct {
	Members, ReachableMembers int
	MemoryLimitBytes          int64 // 0 means none
	Disk                      disk.Space
	LastBackupUnix            int64
	MovingSlots               int
	Groups                    []GroupVitals
}

// GroupVitals describe a shard, or the metadata group.
type GroupVitals struct {
	Shard                              ShardID // NoShard for the metadata group
	HasLeader                          bool
	WantedCopies                       int
	Slots, LeavingSlots, ArrivingSlots int
	Copy                               *CopyVitals // nil unless the node has one
}

// CopyVitals describe the node's copy of a group.
type CopyVitals struct {
	Term                          raft.Term
	Leads, IsLoading, DiskFails   bool
	Elections                     int64
	MovesLanded, MovesInterrupted int64
	SyncTimes                     observe.Histogram
	// Only a leader knows how many copies vote and keep up, and how far the slowest live one is behind.
	FitCopies int
	LagBytes  int64
	// The metadata group has neither of these.
	Summary     *shard.Summary
	CommitTimes observe.Histogram
}

// Vitals waits for no other node, and for no long command.
func (n *Node) Vitals() Vitals {
	routes := n.Routes()
	v := Vitals{MemoryLimitBytes: n.MemoryLimit(), Disk: disk.SpaceAt(n.start.Dir)}
	l := routes.placed
	if l == nil {
		return v
	}
	v.Members, v.LastBackupUnix = len(l.Members), l.LastBackupUnix
	for _, m := range routes.Members {
		v.ReachableMembers += count(m.Alive)
	}
	leaving, arriving := map[ShardID]int{}, map[ShardID]int{}
	for _, m := range l.Moves {
		leaving[m.From] += m.Slots.Len()
		arriving[m.To] += m.Slots.Len()
		v.MovingSlots += m.Slots.Len()
	}
	for id, holders := range l.groups() {
		n.mu.Lock()
		leader, _, _ := n.leaderLocked(id)
		n.mu.Unlock()
		g := GroupVitals{Shard: id.shard(), HasLeader: leader != "", WantedCopies: len(*holders)}
		if placed := l.shard(g.Shard); placed != nil {
			g.Slots, g.LeavingSlots, g.ArrivingSlots = placed.Slots.Len(), leaving[g.Shard], arriving[g.Shard]
		}
		if c := n.localCopy(id); c != nil {
			g.Copy = c.vitals()
		}
		v.Groups = append(v.Groups, g)
	}
	return v
}

func (c *localCopy) vitals() *CopyVitals {
	status := c.group.Status()
	v := &CopyVitals{
		Term: status.Term, Leads: status.Leading, IsLoading: c.group.Loading(), DiskFails: c.group.DiskError() != nil,
		Elections: c.leadership.elections.Load(), MovesLanded: c.movesLanded.Load(), MovesInterrupted: c.movesInterrupted.Load(),
		SyncTimes: c.group.SyncTimes(),
	}
	for _, m := range c.group.Members() {
		v.FitCopies += count(m.Voter && m.CaughtUp)
	}
	if c.shard != nil {
		v.Summary, v.CommitTimes = c.shard.Summary(), c.shard.CommitTimes()
		for _, offset := range c.shard.FollowerOffsets() {
			v.LagBytes = max(v.LagBytes, v.Summary.Offset-offset)
		}
	}
	return v
}

// PulseSlowCalls is how many of its latest slow calls a node puts in its Pulse.
const PulseSlowCalls = 10

// Pulse is one node's account of its work. The times are those since it started.
type Pulse struct {
	CommandsPerSecond int64              `json:"commands_per_second"`
	Clients           int                `json:"clients"`
	MemoryLimitBytes  int64              `json:"memory_limit_bytes"`
	Disk              disk.Space         `json:"disk"`
	CommandTimes      observe.Histogram  `json:"command_times"`
	CommitTimes       observe.Histogram  `json:"commit_times"`
	Slow              []observe.SlowLine `json:"slow"`
}

// Pulses asks every member, and leaves out those that do not answer.
func (n *Node) Pulses() map[NodeID]*Pulse {
	pulses, l := map[NodeID]*Pulse{}, n.Layout()
	if l == nil {
		return pulses
	}
	ctx, cancel := context.WithTimeout(n.ctx, reportTimeout)
	defer cancel()
	for i, pulse := range inParallel(l.Members, func(id NodeID) *Pulse {
		pulse, _ := call[*Pulse](ctx, n, id, pulseService, struct{}{}) // Status says who is unreachable
		return pulse
	}) {
		if pulse != nil {
			pulses[l.Members[i]] = pulse
		}
	}
	return pulses
}

func (n *Node) answerPulse(struct{}) (*Pulse, error) {
	traffic := n.host.Traffic()
	p := &Pulse{CommandsPerSecond: traffic.CommandsPerSecond, Clients: traffic.Clients, MemoryLimitBytes: n.MemoryLimit(), Disk: disk.SpaceAt(n.start.Dir)}
	for _, counts := range traffic.Commands {
		p.CommandTimes.Merge(&counts.Times)
	}
	for _, c := range n.localCopies() {
		if c.shard != nil {
			p.CommitTimes.Merge(new(c.shard.CommitTimes()))
		}
	}
	for _, call := range traffic.SlowLog.Latest(PulseSlowCalls) {
		p.Slow = append(p.Slow, call.Line())
	}
	return p, nil
}
