package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"flotilla/peer"
	"flotilla/slots"
)

// The functions in this file decide where shards and copies go. They do no I/O.

const (
	// metadataCopies is the least number of copies of the metadata group, where there are that many nodes.
	metadataCopies = 3
	// maxShardID bounds the shards that a cluster makes in its life: a SCAN cursor has room for no more.
	maxShardID = 2047
)

// shape is what a cluster is founded with.
type shape struct {
	sharded       bool
	shardsPerNode int
	copies        int
	slotless      bool // a sharded node that stands alone waits to be given slots
}

// foundingLayout gives each founder its shards, and the copies of the shards of those before it.
func foundingLayout(founders []NodeID, s shape) *Layout {
	ids := make([]string, len(founders))
	for i, founder := range founders {
		ids[i] = string(founder)
	}
	l := &Layout{
		Cluster: digest(slices.Sorted(slices.Values(ids))...), Version: 1, Sharded: s.sharded, Copies: s.copies, ShardsPerNode: s.shardsPerNode,
		Members: founders, Metadata: founders[:min(len(founders), max(s.copies, metadataCopies))], Founders: map[GroupID][]NodeID{},
		Protocol: peer.OldestProtocol,
	}
	count := 1
	if s.sharded {
		count = min(len(founders)*s.shardsPerNode, maxShardID+1)
	}
	boundary := func(shard int) int { return (shard*slots.Count + count/2) / count }
	for i := range count {
		shard := ShardLayout{ID: ShardID(i), Slots: slots.Ranges{}}
		if !s.slotless {
			shard.Slots = slots.Ranges{{First: slots.Slot(boundary(i)), Last: slots.Slot(boundary(i+1) - 1)}}
		}
		for n := range min(s.copies, len(founders)) {
			shard.Nodes = append(shard.Nodes, founders[(i/s.shardsPerNode+n)%len(founders)])
		}
		shard.FirstSlots = shard.Slots
		l.Shards = append(l.Shards, shard)
	}
	l.NextShard = ShardID(count)
	for id, holders := range l.groups() {
		l.Founders[id] = *holders
	}
	return l
}

// sighting is what gossip says of a member.
type sighting struct {
	alive      bool
	overdue    bool // it has been missing for replace-after
	isGoing    bool // its card asks to leave
	addr, zone string
}

// planner changes a layout by the steps that can be taken now towards: a home
// for shards on every node, even slots, enough copies, distinct zones and even
// copies. It moves as little as it can, and comes to rest.
type planner struct {
	*Layout
	seen  map[NodeID]sighting
	steps []string

	active     []NodeID       // the members that have joined and are not leaving
	load       map[NodeID]int // the copies of shards that each is to hold
	allPresent bool           // every active member is alive
}

// plan changes l, and describes the steps. There are none if l is as it should be, or must wait.
func plan(l *Layout, seen map[NodeID]sighting) (steps []string) {
	p := &planner{Layout: l, seen: seen}
	for _, newer := range slices.Clone(l.Newcomers) {
		p.settleNewcomer(newer)
	}
	p.letGo()
	p.takeStock()
	p.giveUpOnMissing()
	p.dropDrained()
	p.addShards()
	for id, holders := range l.groups() {
		p.repair(id, holders)
	}
	p.planMoves()
	p.startMoves()
	for !l.Unbalanced && p.allPresent && p.evenCopies() {
	}
	p.dismiss()
	return p.steps
}

func (p *planner) step(format string, args ...any) {
	p.steps = append(p.steps, fmt.Sprintf(format, args...))
}

func (l *Layout) activeMembers() []NodeID {
	return slices.DeleteFunc(slices.Clone(l.Members), func(node NodeID) bool {
		return slices.Contains(l.Newcomers, node) || slices.Contains(l.Leaving, node)
	})
}

// draining returns the shards that are to give away their slots and end: those whose home is leaving, or has too many.
func (l *Layout) draining() map[ShardID]bool {
	draining, homed := map[ShardID]bool{}, map[NodeID]int{}
	for _, s := range l.Shards {
		home := s.Nodes[0]
		if homed[home]++; l.Sharded && (slices.Contains(l.Leaving, home) || homed[home] > l.ShardsPerNode) {
			draining[s.ID] = true
		}
	}
	return draining
}

func (p *planner) takeStock() {
	p.active, p.load = p.activeMembers(), map[NodeID]int{}
	p.allPresent = !slices.ContainsFunc(p.active, func(node NodeID) bool { return !p.seen[node].alive })
	draining := p.draining()
	for _, s := range p.Shards {
		for _, node := range s.Nodes {
			p.load[node] += count(!draining[s.ID])
		}
	}
}

// admit makes a blank node a member, and reports whether it was none.
func (l *Layout) admit(node NodeID) bool {
	if slices.Contains(l.Members, node) {
		return false
	}
	l.Members, l.Newcomers = append(l.Members, node), append(l.Newcomers, node)
	return true
}

// settleNewcomer has a newcomer replace a missing member whose address it has. Only a
// newcomer may: members that restart can be given each other's addresses.
func (p *planner) settleNewcomer(newer NodeID) {
	at := slices.Index(p.Members, newer)
	if at < 0 || !p.seen[newer].alive {
		return
	}
	isOwnAddress := true
	for _, old := range p.Members[:at] {
		if p.seen[old].addr != p.seen[newer].addr {
			continue
		}
		if isOwnAddress = false; !p.seen[old].alive && p.canRebuild(old) {
			p.replace(old, newer)
			p.step("node %s replaces node %s, whose address it has", newer.Short(), old.Short())
			return
		}
	}
	if isOwnAddress {
		p.Newcomers = without(p.Newcomers, newer)
		p.step("node %s has joined", newer.Short())
	}
}

// canRebuild reports whether each of a missing node's groups has a live majority.
// If one has not, only that node's disk can bring it back, so the node must stay a member.
func (p *planner) canRebuild(missing NodeID) bool {
	for _, holders := range p.groups() {
		live := 0
		for _, node := range *holders {
			live += count(p.seen[node].alive && !slices.Contains(p.Newcomers, node))
		}
		if slices.Contains(*holders, missing) && live <= len(*holders)/2 {
			return false
		}
	}
	return true
}

func (l *Layout) replace(old, newer NodeID) {
	for id, holders := range l.groups() {
		if slices.Contains(*holders, old) {
			*holders = without(*holders, newer)
			(*holders)[slices.Index(*holders, old)] = newer
			l.unsettle(id)
		}
	}
	l.Unbalanced = l.Unbalanced || l.Sharded && slices.Contains(l.Leaving, old)
	l.Members, l.Newcomers, l.Leaving = without(l.Members, old), without(l.Newcomers, old), without(l.Leaving, old)
}

// giveUpOnMissing has a member that has been missing too long leave, if there is somewhere to rebuild its copies.
func (p *planner) giveUpOnMissing() {
	for _, node := range p.Members {
		if !p.seen[node].overdue || slices.Contains(p.Leaving, node) || !p.canRebuild(node) {
			continue
		}
		if slices.Contains(p.Newcomers, node) || len(p.active) > p.Copies {
			p.leave(node)
			p.takeStock()
			p.step("node %s has been missing for too long; its copies are being rebuilt on the others", node.Short())
		}
	}
}

func (l *Layout) leave(node NodeID) {
	l.Leaving, l.Newcomers, l.Unbalanced = append(without(l.Leaving, node), node), without(l.Newcomers, node), l.Sharded
}

func (p *planner) dropDrained() {
	draining := p.draining()
	p.Shards = slices.DeleteFunc(p.Shards, func(s ShardLayout) bool {
		if !draining[s.ID] || len(s.Slots) > 0 || p.isMoving(s.ID) {
			return false
		}
		delete(p.Founders, s.ID.Group())
		p.Settling = without(p.Settling, s.ID.Group())
		p.step("shard %d has no slots left, and ends", s.ID)
		return true
	})
}

// addShards gives each node its own shards. They begin empty.
func (p *planner) addShards() {
	if !p.Sharded || !p.allPresent {
		return
	}
	homed := map[NodeID]int{}
	for _, s := range p.Shards {
		homed[s.Nodes[0]]++
	}
	for _, home := range p.active {
		for ; homed[home] < p.ShardsPerNode && p.NextShard <= maxShardID; homed[home]++ {
			s := ShardLayout{ID: p.NextShard, Slots: slots.Ranges{}, Nodes: []NodeID{home}}
			for p.load[home]++; len(s.Nodes) < min(p.Copies, len(p.active)); {
				s.Nodes = append(s.Nodes, p.bestHolder(s.Nodes))
				p.load[s.Nodes[len(s.Nodes)-1]]++
			}
			p.Shards, p.NextShard, p.Founders[s.ID.Group()], p.Unbalanced = append(p.Shards, s), p.NextShard+1, slices.Clone(s.Nodes), true
			p.unsettle(s.ID.Group())
			p.step("node %s gets shard %d", home.Short(), s.ID)
		}
	}
}

// zoneMates counts the other holders in a node's zone.
func (p *planner) zoneMates(node NodeID, holders []NodeID) (mates int) {
	for _, other := range holders {
		mates += count(other != node && p.seen[node].zone != "" && p.seen[other].zone == p.seen[node].zone)
	}
	return mates
}

// byFitness orders nodes as holders of a group: first by zone, then by load.
func (p *planner) byFitness(holders []NodeID) func(a, b NodeID) int {
	return func(a, b NodeID) int {
		return cmp.Or(cmp.Compare(p.zoneMates(a, holders), p.zoneMates(b, holders)), cmp.Compare(p.load[a], p.load[b]))
	}
}

// bestHolder returns the live node that should take one more copy, or "" if there is none.
func (p *planner) bestHolder(holders []NodeID) (best NodeID) {
	compare := p.byFitness(holders)
	for _, node := range p.active {
		if p.seen[node].alive && !slices.Contains(holders, node) && (best == "" || compare(node, best) < 0) {
			best = node
		}
	}
	return best
}

// reassign takes a group's copy from one node and gives it to another. Either may be "".
func (p *planner) reassign(id GroupID, holders *[]NodeID, from, to NodeID) {
	weight := count(id != MetadataGroup)
	if *holders = without(*holders, from); to != "" {
		*holders = append(*holders, to)
	}
	p.load[from], p.load[to] = p.load[from]-weight, p.load[to]+weight
	p.unsettle(id)
	switch {
	case from == "":
		p.step("node %s gets a copy of %s", to.Short(), id)
	case to == "":
		p.step("node %s gives up its copy of %s", from.Short(), id)
	default:
		p.step("a copy of %s moves from node %s to node %s", id, from.Short(), to.Short())
	}
}

// repair takes a group's copies off leaving nodes, and gives it as many as it should have, in as many zones as it can.
func (p *planner) repair(id GroupID, holders *[]NodeID) {
	if len(p.active) == 0 || id != MetadataGroup && p.Sharded && slices.Contains(p.Leaving, (*holders)[0]) {
		return // the shard is about to end
	}
	wanted := p.Copies
	if id == MetadataGroup {
		wanted = max(wanted, metadataCopies)
	}
	wanted = min(wanted, len(p.active))
	for _, node := range slices.Clone(*holders) {
		if !slices.Contains(p.Leaving, node) {
			continue
		}
		if len(*holders) > wanted {
			p.reassign(id, holders, node, "")
		} else if to := p.bestHolder(without(slices.Clone(*holders), node)); to != "" {
			p.reassign(id, holders, node, to)
		}
	}
	for len(*holders) < wanted && p.bestHolder(*holders) != "" {
		p.reassign(id, holders, "", p.bestHolder(*holders))
	}
	if len(*holders) < 2 || slices.Contains(p.Settling, id) || !p.allPresent {
		return
	}
	worst := slices.MaxFunc((*holders)[1:], p.byFitness(*holders))
	if len(*holders) > wanted {
		p.reassign(id, holders, worst, "")
	} else if mates := p.zoneMates(worst, *holders); mates > 0 {
		others := without(slices.Clone(*holders), worst)
		if to := p.bestHolder(others); p.zoneMates(to, others) < mates {
			p.reassign(id, holders, worst, to)
		}
	}
}

// evenCopies moves one copy to a node that has at least two fewer, unless that would crowd a zone.
func (p *planner) evenCopies() (moved bool) {
	byLoad := slices.SortedStableFunc(slices.Values(p.active), func(a, b NodeID) int { return cmp.Compare(p.load[a], p.load[b]) })
	draining := p.draining()
	for _, to := range byLoad {
		if p.load[byLoad[len(byLoad)-1]]-p.load[to] < 2 {
			break
		}
		var best *ShardLayout
		from, most := NodeID(""), p.load[to]+1
		for i := range p.Shards {
			s := &p.Shards[i]
			for _, node := range s.Nodes[1:] {
				if draining[s.ID] || p.load[node] <= most || slices.Contains(s.Nodes, to) || slices.Contains(p.Settling, s.ID.Group()) {
					continue
				}
				if others := without(slices.Clone(s.Nodes), node); p.zoneMates(to, others) <= p.zoneMates(node, others) {
					best, from, most = s, node, p.load[node]
				}
			}
		}
		if best != nil {
			if p.isMoving(best.ID) {
				return false // there will be less to copy afterwards, and a settling shard would hold its move up
			}
			p.reassign(best.ID.Group(), &best.Nodes, from, to)
			return true
		}
	}
	return false
}

// dismiss ends the membership of leaving nodes on which nothing depends any more.
func (p *planner) dismiss() {
	if len(p.Settling) > 0 {
		return
	}
	idle := slices.Clone(p.Leaving)
	for _, holders := range p.groups() {
		idle = slices.DeleteFunc(idle, func(node NodeID) bool { return slices.Contains(*holders, node) })
	}
	for _, node := range idle {
		p.Members, p.Leaving = without(p.Members, node), without(p.Leaving, node)
		p.step("node %s has left", node.Short())
	}
}

// Prefer makes node the one that should lead a shard of which it holds a copy.
func (l *Layout) Prefer(node NodeID, shard ShardID) error {
	nodes := l.holders(shard.Group())
	at := slices.Index(nodes, node)
	if at < 0 {
		return fmt.Errorf("node %s holds no copy of shard %d", node.Short(), shard)
	}
	nodes[0], nodes[at] = nodes[at], nodes[0]
	return nil
}
