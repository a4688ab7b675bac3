package server

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/config"
	"flotilla/resp"
	"flotilla/slots"
)

// These are the commands with which redis-cli --cluster builds and changes a cluster.

const (
	// reshapeTimeout bounds a command that waits for data to move. The move itself goes on.
	reshapeTimeout = 10 * time.Minute
	// migratingFor is how long SETSLOT MIGRATING lasts, in case its tool never comes back.
	migratingFor = time.Minute
)

func reshapeHandlers() map[string]handler {
	const (
		noRelease = "ERR A slot always has an owner once it is assigned; move it with CLUSTER SETSLOT slot NODE id, or give up all of a node's with CLUSTER RESET"
		noEpochs  = "ERR There are no configuration epochs to set: the nodes agree on each slot's owner by consensus; move a slot with CLUSTER SETSLOT slot NODE id"
	)
	return map[string]handler{
		"cluster|meet":                  (*conn).clusterMeet,
		"cluster|setslot":               (*conn).clusterSetSlot,
		"cluster|forget":                (*conn).clusterForget,
		"cluster|reset":                 (*conn).clusterReset,
		"cluster|replicas":              (*conn).clusterReplicas,
		"cluster|slaves":                (*conn).clusterReplicas,
		"cluster|count-failure-reports": (*conn).clusterFailureReports,
		"cluster|saveconfig":            func(c *conn, _ *command.Request) { okOr(c.session.Reply, updateRefusal(c.server.node.Save())) },
		"cluster|delslots":              refusing(noRelease),
		"cluster|delslotsrange":         refusing(noRelease),
		"cluster|flushslots":            refusing(noRelease),
		"cluster|bumpepoch":             refusing(noEpochs),
		"cluster|set-config-epoch":      refusing(noEpochs),
		"cluster|links":                 refusing("ERR There is no cluster bus; `flotilla cluster status` says which nodes cannot see each other"),
		"cluster|replicate": refusing("ERR No node is the replica of another: every member holds copies of shards, " +
			"without being told; CONFIG SET copies sets how many each shard has"),
	}
}

const errNoMigrate = "ERR MIGRATE does not exist here: within a cluster, CLUSTER SETSLOT slot NODE id moves a slot with its keys; " +
	"to another server, use DUMP and RESTORE"

func refusing(refusal string) handler {
	return func(c *conn, _ *command.Request) { c.session.Reply.Error(refusal) }
}

// reshape makes a change that may wait for other nodes, which a connection that holds a shard's lock must not do.
func (c *conn) reshape(change func(context.Context) error) {
	if c.inAtomic {
		c.session.Reply.Error("ERR Command not allowed inside a transaction")
		return
	}
	c.flush(true)
	ctx, cancel := context.WithTimeout(context.Background(), reshapeTimeout)
	defer cancel()
	go func() {
		select {
		case <-c.server.closing:
			cancel()
		case <-ctx.Done():
		}
	}()
	okOr(&c.reply, updateRefusal(change(ctx)))
}

func (c *conn) clusterMeet(r *command.Request) {
	out := c.session.Reply
	if len(r.Args) > 5 {
		out.Error("ERR unknown subcommand or wrong number of arguments for '" + string(r.Args[1]) + "'. Try CLUSTER HELP.")
		return
	}
	port, isPort := resp.ParseInt(r.Args[3])
	peerPort, isPeerPort := port+config.PeerPortOffset, true
	if len(r.Args) == 5 {
		peerPort, isPeerPort = resp.ParseInt(r.Args[4])
	}
	switch ip, err := netip.ParseAddr(string(r.Args[2])); {
	case !isPort:
		out.Error(fmt.Sprintf("ERR Invalid base port specified: %.128s", r.Args[3]))
	case !isPeerPort:
		out.Error(fmt.Sprintf("ERR Invalid bus port specified: %.128s", r.Args[4]))
	case err != nil || min(port, peerPort) <= 0 || max(port, peerPort) > math.MaxUint16:
		out.Error(fmt.Sprintf("ERR Invalid node address specified: %.128s:%d", r.Args[2], port))
	default:
		c.reshape(func(ctx context.Context) error { return c.server.node.Meet(ctx, ip.String(), int(peerPort)) })
	}
}

// member returns the member with an id, or else replies with refusal and the id.
func (c *conn) member(id []byte, refusal string) *cluster.Member {
	members := c.server.node.Routes().Members
	if at := slices.IndexFunc(members, func(m *cluster.Member) bool { return string(m.ID) == string(id) }); at >= 0 {
		return members[at]
	}
	c.session.Reply.Error(fmt.Sprintf("%s %.128s", refusal, id))
	return nil
}

const errUnknownNode = "ERR Unknown node"

// clusterSetSlot moves a slot in one step, at NODE. A tool first moves keys for as long as
// GETKEYSINSLOT names any, so that names none after MIGRATING.
func (c *conn) clusterSetSlot(r *command.Request) {
	const errStranger = "ERR I don't know about node"
	out, marks := c.session.Reply, &c.server.migrating
	slot, isSlot := parseSlot(r.Args[2])
	if !isSlot {
		out.Error("ERR Invalid or out of range slot")
		return
	}
	// An election must not end a reshard. So while one node stands in for another, either may give the slot, or take it.
	routes := c.server.node.Routes()
	route := routes.For(slot)
	leads, isHome := route != nil && route.Leader == routes.Self, route != nil && route.Nodes[0] == routes.Self.ID
	does := func(action string) bool { return len(r.Args) == 5 && is(r.Args[3], action) }
	switch {
	case len(r.Args) == 4 && is(r.Args[3], "stable"):
		marks.clear(slot)
		out.OK()
	case does("migrating") && !leads && !isHome:
		out.Error(fmt.Sprint("ERR I'm not the owner of hash slot ", slot))
	case does("importing") && leads && isHome:
		out.Error(fmt.Sprint("ERR I'm already the owner of hash slot ", slot))
	case does("migrating") || does("importing"):
		if c.member(r.Args[4], errStranger) == nil {
			return
		}
		if out.OK(); does("migrating") {
			marks.set(slot)
		}
	case does("node"):
		if to := c.member(r.Args[4], errUnknownNode); to != nil {
			marks.clear(slot)
			c.reshape(func(ctx context.Context) error { return c.server.node.PlaceSlot(ctx, slot, to.ID) })
		}
	default:
		out.Error("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")
	}
}

// slotMarks are the slots that SETSLOT MIGRATING has marked on this node. The zero value has none.
type slotMarks struct {
	mu    sync.Mutex // a leaf
	until map[slots.Slot]time.Time
}

func (m *slotMarks) set(slot slots.Slot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.until == nil {
		m.until = map[slots.Slot]time.Time{}
	}
	m.until[slot] = time.Now().Add(migratingFor)
}

func (m *slotMarks) clear(slot slots.Slot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.until, slot)
}

func (m *slotMarks) has(slot slots.Slot) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Now().Before(m.until[slot])
}

func (c *conn) clusterForget(r *command.Request) {
	switch node := cluster.NodeID(r.Args[2]); {
	case node == c.server.node.ID():
		c.session.Reply.Error("ERR I tried hard but I can't forget myself...")
	case !c.server.node.HasKnown(node):
		c.session.Reply.Error(fmt.Sprintf("%s %.128s", errUnknownNode, node))
	default:
		c.reshape(func(ctx context.Context) error { return c.server.node.Dismiss(ctx, node) })
	}
}

func (c *conn) clusterReset(r *command.Request) {
	switch out := c.session.Reply; {
	case len(r.Args) == 3 && is(r.Args[2], "hard"):
		out.Error("ERR A node's id belongs to its data directory; use CLUSTER RESET SOFT or, for a new id, stop the node and empty the directory")
	case len(r.Args) > 3 || len(r.Args) == 3 && !is(r.Args[2], "soft"):
		out.Error(errSyntax)
	case !c.inAtomic && c.server.node.LeadsKeys():
		out.Error("ERR CLUSTER RESET can't be called with master nodes containing keys")
	default:
		c.reshape(c.server.node.Reset)
	}
}

func (c *conn) clusterReplicas(r *command.Request) {
	if c.member(r.Args[2], errUnknownNode) != nil {
		c.session.Reply.Array(0)
	}
}

func (c *conn) clusterFailureReports(r *command.Request) {
	if c.inAtomic { // the nodes' reports need their shards' locks
		c.session.Reply.Error("ERR Command not allowed inside a transaction")
	} else if m := c.member(r.Args[2], errUnknownNode); m != nil {
		c.reply.Int(int64(c.server.node.Suspicions(m.ID)))
	}
}
