package cluster

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/testseed"
	"flotilla/raft"
	"flotilla/slots"
)

var worlds = flag.Int("worlds", 60, "how many random clusters the planner is tested on")

// world is a model of a cluster: the planner, each group's leader and each move take their steps in random order.
type world struct {
	t      testing.TB
	random *rand.Rand
	zones  int

	layout  *Layout
	seen    map[NodeID]sighting
	members map[GroupID][]raft.Member

	failsMoves bool
	movedSlots int
	story      []string
}

func newWorld(t testing.TB, random *rand.Rand, nodes, zones int, s shape) *world {
	w := &world{t: t, random: random, zones: zones, seen: map[NodeID]sighting{}, members: map[GroupID][]raft.Member{}}
	var founders []NodeID
	for range nodes {
		founders = append(founders, w.newNode())
	}
	w.layout = foundingLayout(founders, s)
	w.tell("founded: %d nodes, %d zones, %+v", nodes, zones, s)
	w.check()
	return w
}

func (w *world) newNode() NodeID {
	node, s := NodeID(fmt.Sprint("n", len(w.seen))), sighting{alive: true, addr: fmt.Sprint("addr", len(w.seen))}
	if w.zones > 0 {
		s.zone = fmt.Sprint("zone", w.random.IntN(w.zones))
	}
	w.seen[node] = s
	return node
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\n%s\n%s\n%+v\n%v\n%v", fmt.Sprintf(format, args...), w.story[0], strings.Join(w.story[max(1, len(w.story)-60):], "\n"), w.layout, w.seen, w.members)
}

func (w *world) join() NodeID {
	node := w.newNode()
	w.layout.admit(node)
	w.tell("%s joins", node)
	return node
}

func (w *world) voters(id GroupID) (voters []NodeID) {
	for _, m := range w.members[id] {
		if m.Voter {
			voters = append(voters, NodeOf(m.ID))
		}
	}
	return voters
}

func (w *world) hasMajority(nodes []NodeID, except NodeID) bool {
	live := 0
	for _, node := range nodes {
		live += count(w.seen[node].alive && node != except)
	}
	return live > len(nodes)/2
}

// canSpare reports whether every group would go on without a node.
func (w *world) canSpare(node NodeID) bool {
	for id, holders := range w.layout.groups() {
		if !w.hasMajority(w.voters(id), node) || !w.hasMajority(*holders, node) {
			return false
		}
	}
	return true
}

// check asserts what must hold at every moment, and founds the groups that are new.
func (w *world) check() {
	w.t.Helper()
	l := w.layout
	for id, holders := range l.groups() {
		if w.members[id] == nil {
			for _, node := range l.Founders[id] {
				w.members[id] = append(w.members[id], raft.Member{ID: copyID(node, 0), Voter: true})
			}
		}
		if !w.hasMajority(w.voters(id), "") {
			w.fail("%s has no live majority", id)
		}
		for i, node := range *holders {
			if !slices.Contains(l.Members, node) || slices.Contains((*holders)[:i], node) {
				w.fail("%s has the holders %v", id, *holders)
			}
		}
		for _, node := range w.voters(id) {
			if !slices.Contains(*holders, node) && !slices.Contains(l.Settling, id) || w.seen[node].alive && l.hasEnded(node) {
				w.fail("%s drops its copy of %s while it votes", node, id)
			}
		}
	}
	var owned slots.Set
	total := 0
	for _, s := range l.Shards {
		owned.Add(s.Slots)
		total += s.Slots.Len()
	}
	if total != slots.Count || owned.Ranges().Len() != slots.Count {
		w.fail("the shards have %d slots, of which %d differ", total, owned.Ranges().Len())
	}
	busy := map[ShardID]bool{}
	for _, m := range l.Moves {
		if !m.isRunning() {
			continue
		}
		if busy[m.From] || busy[m.To] || m.From == m.To || l.shard(m.To) == nil || len(m.Slots.Without(l.shard(m.From).Slots...)) > 0 {
			w.fail("%+v cannot run", m)
		}
		busy[m.From], busy[m.To] = true, true
	}
}

func (w *world) plan() (acted bool) {
	next := w.layout.successor()
	steps := plan(next, w.seen)
	if len(steps) > 0 {
		w.layout, w.story = next, append(w.story, steps...)
	}
	return len(steps) > 0
}

func (w *world) finishMove() (acted bool) {
	running := slices.DeleteFunc(slices.Clone(w.layout.Moves), func(m Move) bool { return !m.isRunning() })
	if len(running) == 0 {
		return false
	}
	m, hasLanded := running[w.random.IntN(len(running))], !w.failsMoves || w.random.IntN(5) > 0
	w.movedSlots += count(hasLanded) * m.Slots.Len()
	return w.layout.finishMove(m.ID, hasLanded)
}

// tend does for one group what its leader would.
func (w *world) tend(id GroupID) (acted bool) {
	members := w.members[id]
	var wanted []wantedCopy
	for _, node := range w.layout.holders(id) {
		wanted = append(wanted, wantedCopy{node: node, id: copyID(node, 0), alive: w.seen[node].alive})
	}
	var leader raft.CopyID
	for i, m := range members {
		isAlive := w.seen[NodeOf(m.ID)].alive
		if members[i].Live, members[i].CaughtUp = isAlive, isAlive; isAlive && m.Voter && (leader == "" || isObsolete(leader, wanted)) {
			leader = m.ID
		}
	}
	step, which := nextMembershipStep(members, wanted, leader)
	switch at := slices.IndexFunc(members, func(m raft.Member) bool { return m.ID == which }); step {
	case addLearner:
		w.members[id] = append(members, raft.Member{ID: which})
	case promote:
		members[at].Voter = true
	case remove:
		w.members[id] = slices.Delete(members, at, at+1)
	default:
		if !isAsWanted(members, wanted) {
			return false
		}
		w.layout.Settling = without(w.layout.Settling, id)
	}
	return true
}

func (w *world) tendAny() (acted bool) {
	return slices.ContainsFunc(w.random.Perm(len(w.layout.Settling)), func(at int) bool { return w.tend(w.layout.Settling[at]) })
}

// advance takes one step, and reports whether there was any to take.
func (w *world) advance() bool {
	actors := []func() bool{w.plan, w.finishMove, w.tendAny}
	acted := slices.ContainsFunc(w.random.Perm(len(actors)), func(at int) bool { return actors[at]() })
	w.check()
	return acted
}

// rest runs the cluster until nothing more happens, and asserts that all is then as it should be.
func (w *world) rest() {
	w.t.Helper()
	for steps := 0; w.advance(); steps++ {
		if steps > 20_000 {
			w.fail("the cluster does not come to rest")
		}
	}
	l := w.layout
	if l.isInFlux() {
		w.fail("the cluster is stuck")
	}
	homes, copies := map[NodeID]int{}, map[NodeID]int{}
	for id, holders := range l.groups() {
		wanted := min(len(l.Members), max(l.Copies, count(id == MetadataGroup)*metadataCopies))
		if len(*holders) != wanted || w.zones > 0 && w.countZones(*holders) != min(wanted, w.countZones(l.Members)) {
			w.fail("%s is on %v", id, *holders)
		}
	}
	var sizes []int
	for _, s := range l.Shards {
		homes[s.Nodes[0]], sizes = homes[s.Nodes[0]]+1, append(sizes, s.Slots.Len())
		for _, node := range s.Nodes {
			copies[node]++
		}
	}
	if !l.Sharded {
		return
	}
	if spread(sizes) > 1 {
		w.fail("the shards have %v slots", sizes)
	}
	if len(homes) != len(l.Members) || len(l.Shards) != len(l.Members)*l.ShardsPerNode || spread(slices.Collect(maps.Values(homes))) > 0 {
		w.fail("the homes are %v", homes)
	}
	if w.zones == 0 && spread(slices.Collect(maps.Values(copies))) > 1 {
		w.fail("the copies are %v", copies)
	}
}

func spread(values []int) int { return slices.Max(values) - slices.Min(values) }

func (w *world) countZones(nodes []NodeID) int {
	zones := map[string]bool{}
	for _, node := range nodes {
		zones[w.seen[node].zone] = true
	}
	return len(zones)
}

// disturb does one thing that an operator or a fault might.
func (w *world) disturb() {
	l := w.layout
	node := l.Members[w.random.IntN(len(l.Members))]
	s := w.seen[node]
	switch choice := w.random.IntN(8); {
	case choice < 2:
		w.join()
	case choice < 4 && s.alive && len(without(l.activeMembers(), node)) >= l.Copies && !slices.ContainsFunc(l.Members, w.isDead):
		l.leave(node)
		w.tell("%s is asked to leave", node)
	case choice == 4:
		l.Copies = 1 + w.random.IntN(5)
		w.tell("copies becomes %d", l.Copies)
	case choice > 4 && !slices.ContainsFunc(l.Members, w.isDead) && w.canSpare(node):
		s.alive = false
		w.seen[node] = s
		w.tell("%s dies", node)
	}
}

func (w *world) isDead(node NodeID) bool { return !w.seen[node].alive }

// mourn ends each death: the node comes back, or is replaced at its address or at another.
func (w *world) mourn() {
	for _, node := range slices.Clone(w.layout.Members) {
		s := w.seen[node]
		if s.alive || s.overdue {
			continue
		}
		switch choice := w.random.IntN(3); {
		case choice == 0 || !w.canSpare(node):
			s.alive = true
			w.tell("%s comes back", node)
		case choice == 1:
			w.seen[w.join()] = sighting{alive: true, addr: s.addr, zone: s.zone}
			s.overdue = true
		default:
			for s.overdue = true; len(w.layout.Members)-len(w.layout.Leaving) <= w.layout.Copies; {
				w.join()
			}
			w.tell("%s is overdue", node)
		}
		w.seen[node] = s
	}
}

func TestAnyHistoryEndsEvenAndAtRest(t *testing.T) {
	random := testseed.Random(t)
	for range *worlds {
		w := newWorld(t, random, 1+random.IntN(7), random.IntN(2)*(2+random.IntN(3)), shape{
			sharded: random.IntN(5) > 0, shardsPerNode: 1 + random.IntN(2), copies: []int{1, 2, 3, 3, 3, 5}[random.IntN(6)],
		})
		w.failsMoves = true
		for range 3 {
			for range 1 + random.IntN(5) {
				w.disturb()
				for range random.IntN(12) {
					w.advance()
				}
			}
			w.mourn()
			w.rest()
		}
	}
}

func evenWorld(t testing.TB, nodes int) *world {
	return newWorld(t, rand.New(rand.NewPCG(uint64(nodes), 0)), nodes, 0, shape{sharded: true, shardsPerNode: 1, copies: 3})
}

func (w *world) growByOne() {
	w.t.Helper()
	w.movedSlots = 0
	w.join()
	w.rest()
	if nodes := len(w.layout.Members); float64(w.movedSlots) > 1.1*slots.Count/float64(nodes) {
		w.fail("growing to %d nodes moved %d slots", nodes, w.movedSlots)
	}
}

// rest asserts that shards are within one slot of each other, which is within 2% of even up to 327 of them.
func TestGrowingMovesOnlyTheNewNodesShare(t *testing.T) {
	w := evenWorld(t, 1)
	for range 24 {
		w.growByOne()
	}
	evenWorld(t, 99).growByOne()
	evenWorld(t, 499).growByOne()
}

func TestNodesThatJoinTogetherArePlannedForTogether(t *testing.T) {
	w := evenWorld(t, 3)
	for range 3 {
		w.join()
	}
	if w.rest(); w.movedSlots > slots.Count/2+1 {
		t.Errorf("%d slots moved", w.movedSlots)
	}
}

func TestAReplacementKeepsSlotsWhereTheyAre(t *testing.T) {
	w := evenWorld(t, 3)
	w.layout.Moves = []Move{{ID: 1, From: 0, To: 1, Slots: slots.Ranges{{Last: 999}}}} // as a rebalance might
	w.layout.finishMove(1, true)
	w.seen["n1"] = sighting{addr: "addr1"}
	w.seen[w.join()] = sighting{alive: true, addr: "addr1"}
	for w.advance() {
	}
	if w.movedSlots > 0 || w.layout.isInFlux() || w.layout.Shards[1].Nodes[0] != "n3" {
		w.fail("%d slots moved", w.movedSlots)
	}
}

func TestANodeIsKeptWhileOnlyItsDiskCanHelp(t *testing.T) {
	w := evenWorld(t, 5)
	w.seen["n3"], w.seen["n4"] = sighting{addr: "addr3", overdue: true}, sighting{addr: "addr4", overdue: true}
	w.seen[w.join()] = sighting{alive: true, addr: "addr3"}
	if w.plan() {
		w.fail("a shard has lost its majority, yet the planner acted")
	}
}

// BenchmarkPlan times the planner's longest step, which follows a join, and its look at a cluster at rest.
func BenchmarkPlan(b *testing.B) {
	for _, nodes := range []int{4, 12, 100, 500} {
		w := evenWorld(b, nodes-1)
		w.join()
		for _, state := range []string{"join", "rest"} {
			b.Run(fmt.Sprintf("%d/%s", nodes, state), func(b *testing.B) {
				for b.Loop() {
					plan(w.layout.successor(), w.seen)
				}
				encoded, _ := json.Marshal(w.layout)
				b.ReportMetric(float64(len(encoded)), "layout-bytes")
				b.ReportMetric(float64(w.movedSlots), "moved-slots")
			})
			w.rest()
		}
	}
}
