package server

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

// Clients cannot express a node with two roles. So each node is shown once, as the
// master of the slots that it leads, and no replicas are listed.

func clusterHandlers() map[string]handler {
	byName := map[string]handler{
		"cluster|info":            (*conn).clusterInfo,
		"cluster|slots":           (*conn).clusterSlots,
		"cluster|shards":          (*conn).clusterShards,
		"cluster|nodes":           (*conn).clusterNodes,
		"cluster|keyslot":         func(c *conn, r *command.Request) { c.session.Reply.Int(int64(slots.Of(r.Args[2]))) },
		"cluster|myid":            (*conn).clusterMyID,
		"cluster|myshardid":       (*conn).clusterMyID,
		"cluster|countkeysinslot": (*conn).clusterKeysInSlot,
		"cluster|getkeysinslot":   (*conn).clusterKeysInSlot,
		"cluster|addslots":        func(c *conn, r *command.Request) { c.clusterAddSlots(r, 1) },
		"cluster|addslotsrange":   func(c *conn, r *command.Request) { c.clusterAddSlots(r, 2) },
		// Nothing is ever redirected with ASK, so there is nothing to allow.
		"asking": func(c *conn, _ *command.Request) { c.session.Reply.OK() },
	}
	maps.Copy(byName, reshapeHandlers())
	for name, handle := range byName {
		byName[name] = func(c *conn, r *command.Request) {
			if c.showsCluster() {
				handle(c, r)
			} else {
				c.session.Reply.Error(errNoCluster)
			}
		}
	}
	byName["cluster|failover"] = (*conn).clusterFailover
	byName["migrate"] = refusing(errNoMigrate)
	return byName
}

// isOutside reports whether the client came in through the port of published-address.
func (c *conn) isOutside() bool {
	local, isTCP := c.socket.LocalAddr().(*net.TCPAddr)
	return isTCP && local.Port == c.settings.Published.Port
}

func (c *conn) address(m *cluster.Member) cluster.Address {
	if c.isOutside() {
		return m.Address.FromOutside()
	}
	return m.Address
}

// ip returns a member's address for this client. A node that stands alone is wherever the client found it.
func (c *conn) ip(m *cluster.Member) string {
	isAlone := len(c.settings.Join) == 0 && len(c.server.node.Routes().Members) == 1
	if local, isTCP := c.socket.LocalAddr().(*net.TCPAddr); isTCP && isAlone && !c.isOutside() && m.ID == c.server.node.ID() {
		return cmp.Or(c.settings.AnnounceIP, local.IP.String())
	}
	return c.address(m).IP
}

// port returns the port of a member that suits this client's connection.
func (c *conn) port(m *cluster.Member) int { return c.address(m).For(c.socket.isTLS()) }

// endpoint returns the host that redirects name.
func (c *conn) endpoint(m *cluster.Member) string {
	switch c.settings.PreferredEndpointType {
	case "hostname":
		return cmp.Or(c.address(m).Hostname, "?")
	case "unknown-endpoint":
		return ""
	default:
		return c.ip(m)
	}
}

func (c *conn) clusterMyID(*command.Request) { c.session.Reply.BulkString(string(c.server.node.ID())) }

func (c *conn) clusterInfo(*command.Request) {
	routes := c.server.node.Routes()
	var assigned, led, size int
	var epoch uint64
	for _, route := range routes.Shards {
		assigned += route.Slots.Len()
		led += route.Slots.Len() * bit(route.Led)
	}
	for _, m := range routes.Members {
		size, epoch = size+bit(len(m.Slots) > 0), max(epoch, uint64(m.Term))
	}
	state := "fail"
	if led == slots.Count {
		state = "ok"
	}
	var text infoText
	text.add("cluster_state", state)
	text.add("cluster_slots_assigned", assigned)
	text.add("cluster_slots_ok", led)
	text.add("cluster_slots_pfail", 0)
	text.add("cluster_slots_fail", assigned-led)
	text.add("cluster_known_nodes", len(routes.Members))
	text.add("cluster_size", size)
	text.add("cluster_current_epoch", epoch)
	text.add("cluster_my_epoch", routes.Self.Term)
	c.session.Reply.Verbatim(text.String())
}

func (c *conn) clusterSlots(*command.Request) {
	type ledRange struct {
		slots.Range
		leader *cluster.Member
	}
	var ranges []ledRange
	for _, m := range c.server.node.Routes().Members {
		for _, r := range m.Slots {
			ranges = append(ranges, ledRange{r, m})
		}
	}
	slices.SortFunc(ranges, func(a, b ledRange) int { return cmp.Compare(a.First, b.First) })

	out, preferred := c.session.Reply, c.settings.PreferredEndpointType
	out.Array(len(ranges))
	for _, r := range ranges {
		out.Array(3)
		out.Int(int64(r.First))
		out.Int(int64(r.Last))
		out.Array(4)
		if preferred == "unknown-endpoint" {
			out.Null()
		} else {
			out.BulkString(c.endpoint(r.leader))
		}
		out.Int(int64(c.port(r.leader)))
		out.BulkString(string(r.leader.ID))
		withIP, withHostname := preferred != "ip", preferred != "hostname" && c.address(r.leader).Hostname != ""
		out.Map(bit(withIP) + bit(withHostname))
		if withIP {
			writeTextField(out, "ip", c.ip(r.leader))
		}
		if withHostname {
			writeTextField(out, "hostname", c.address(r.leader).Hostname)
		}
	}
}

func (c *conn) clusterShards(*command.Request) {
	out, routes := c.session.Reply, c.server.node.Routes()
	out.Array(len(routes.Members))
	for _, m := range routes.Members {
		out.Map(2)
		out.BulkString("slots")
		out.Array(2 * len(m.Slots))
		for _, r := range m.Slots {
			out.Int(int64(r.First))
			out.Int(int64(r.Last))
		}
		out.BulkString("nodes")
		out.Array(1)
		out.Map(6 + bit(c.address(m).Port != 0) + bit(c.address(m).TLSPort != 0) + bit(c.address(m).Hostname != ""))
		writeTextField(out, "id", string(m.ID))
		if c.address(m).Port != 0 {
			writeIntField(out, "port", int64(c.address(m).Port))
		}
		if c.address(m).TLSPort != 0 {
			writeIntField(out, "tls-port", int64(c.address(m).TLSPort))
		}
		writeTextField(out, "ip", c.ip(m))
		writeTextField(out, "endpoint", c.endpoint(m))
		if c.address(m).Hostname != "" {
			writeTextField(out, "hostname", c.address(m).Hostname)
		}
		writeTextField(out, "role", "master")
		var offset int64 // as far as this node's copies know
		for _, route := range c.server.localRoutes() {
			offset += c.summary(route.Local).Offset * int64(bit(route.Leader.ID == m.ID))
		}
		writeIntField(out, "replication-offset", offset)
		writeTextField(out, "health", [...]string{"fail", "online"}[bit(m.Alive)])
	}
}

func (c *conn) clusterNodes(*command.Request) {
	var text strings.Builder
	routes := c.server.node.Routes()
	for _, m := range routes.Members {
		_, peerPort, _ := net.SplitHostPort(m.Address.Peer)
		address := fmt.Sprintf("%s:%d@%s", c.ip(m), c.port(m), peerPort)
		if c.address(m).Hostname != "" {
			address += "," + c.address(m).Hostname
		}
		flags := strings.Join(namesOf([]named{{"myself", m == routes.Self}, {"master", true}, {"fail", !m.Alive}}), ",")
		fmt.Fprintf(&text, "%s %s %s - 0 0 %d %s", m.ID, address, flags, m.Term, [...]string{"disconnected", "connected"}[bit(m.Alive)])
		for _, r := range m.Slots {
			fmt.Fprint(&text, " ", r)
		}
		text.WriteByte('\n')
	}
	c.session.Reply.Verbatim(text.String())
}

func parseSlot(arg []byte) (slots.Slot, bool) {
	slot, ok := resp.ParseInt(arg)
	return slots.Slot(slot), ok && slot >= 0 && slot < slots.Count
}

// clusterKeysInSlot is COUNTKEYSINSLOT and GETKEYSINSLOT. Like a Redis master, a node has keys only in its own slots.
func (c *conn) clusterKeysInSlot(r *command.Request) {
	out, wantsNames := c.session.Reply, len(r.Args) == 4
	slot, isSlot := parseSlot(r.Args[2])
	_, isInt := resp.ParseInt(r.Args[2])
	limit, isLimit := resp.ParseInt(r.Args[len(r.Args)-1])
	switch {
	case !isInt || !isLimit:
		out.Error(errInteger)
		return
	case wantsNames && (!isSlot || limit < 0):
		out.Error("ERR Invalid slot or number of keys")
		return
	case !isSlot:
		out.Error("ERR Invalid slot")
		return
	}
	var count int
	var names []string
	routes := c.server.node.Routes()
	isOwn := routes.For(slot) != nil && routes.For(slot).Leader == routes.Self && (!wantsNames || !c.server.migrating.has(slot))
	if isOwn {
		if !c.enter(slot, shard.Read) {
			return
		}
		db := c.run.Inspect().DB(0)
		count = db.SlotLen(slot)
		for name := range db.SlotKeys(slot) {
			if !wantsNames || int64(len(names)) == limit {
				break
			}
			names = append(names, string(name))
		}
	}
	if wantsNames {
		writeStrings(out, names)
	} else {
		out.Int(int64(count))
	}
	if isOwn && !c.inAtomic {
		c.await(slot, stakes{})
	}
}

func (c *conn) clusterAddSlots(r *command.Request, argsPerRange int) {
	out := c.session.Reply
	if len(r.Args)%argsPerRange != 0 {
		out.Error(r.Spec.ArityError())
		return
	}
	var ranges []slots.Range
	for args := range slices.Chunk(r.Args[2:], argsPerRange) {
		first, isFirst := parseSlot(args[0])
		last, isLast := parseSlot(args[len(args)-1])
		if !isFirst || !isLast {
			out.Error("ERR Invalid or out of range slot")
			return
		}
		if first > last {
			out.Error(fmt.Sprintf("ERR start slot number %d is greater than end slot number %d", first, last))
			return
		}
		ranges = append(ranges, slots.Range{First: first, Last: last})
	}
	okOr(out, updateRefusal(c.server.node.AddSlots(ranges)))
}

func (c *conn) clusterFailover(r *command.Request) {
	switch {
	case len(r.Args) == 2:
		c.moveLeadership(c.server.node.TakeOver)
	case len(r.Args) == 3 && (is(r.Args[2], "force") || is(r.Args[2], "takeover")):
		c.session.Reply.Error("ERR A failover needs a majority of the shard's copies, and with one it happens by itself; FORCE and TAKEOVER do not exist here")
	default:
		c.session.Reply.Error(errSyntax)
	}
}
