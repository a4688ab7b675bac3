package server

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/shard"
)

const noReplicationID = "0000000000000000000000000000000000000000"

// replication is the node's part in replication, as Redis's one role can express it.
type replication struct {
	isReplica bool
	route     *cluster.Route // the only shard, or the first that the node leads; nil if there is none
	upstream  shard.Upstream
	// isLinked says that the node's master is the source, and not another copy.
	isLinked  bool
	offset    int64
	followers []follower
}

// follower is another copy of the shard, or a replica that is connected to this node.
type follower struct {
	host   string
	port   int64
	state  replicaState
	offset int64
	lag    time.Duration // since it last spoke
}

// isReplica reports whether the node takes its writes from elsewhere: from a leader, or from a source.
func (s *Server) isReplica() bool { return s.isFollower() || s.upstream().Addr != "" }

func (s *Server) isFollower() bool {
	routes := s.node.Routes()
	if s.settings.Load().ClusterEnabled || routes.Layout != nil && len(routes.Layout.Members) == 1 {
		return false
	}
	return routes.Layout == nil || !routes.Shards[0].Led || routes.Shards[0].Leader != routes.Self
}

func (c *conn) replication() replication {
	routes := c.server.node.Routes()
	r := replication{isReplica: c.isReplica(), upstream: c.server.upstream()}
	r.isLinked = r.upstream.Addr != "" && !c.server.isFollower()
	at := slices.IndexFunc(routes.Shards, func(route *cluster.Route) bool { return r.isReplica || route.Leader == routes.Self })
	for _, d := range c.server.replicas.list() {
		if !d.wishes.wantsFileOnly {
			r.followers = append(r.followers, d.describe())
		}
	}
	if at < 0 {
		return r
	}
	if r.route = routes.Shards[at]; r.route.Local == nil {
		return r
	}
	r.offset = c.summary(r.route.Local).Offset
	var copies []follower
	for id, offset := range r.route.Local.FollowerOffsets() {
		if at := slices.IndexFunc(routes.Members, func(m *cluster.Member) bool { return m.ID == cluster.NodeOf(id) }); at >= 0 {
			m := routes.Members[at]
			copies = append(copies, follower{host: c.endpoint(m), port: int64(c.port(m)), state: online, offset: min(offset, r.offset)})
		}
	}
	if r.followers = append(copies, r.followers...); r.isLinked { // whoever watches a cutover compares this with the source's
		r.offset = r.upstream.Offset
	}
	return r
}

// leader returns where a replica's master is, or last was.
func (r replication) leader(c *conn) (host string, port int, isUp bool) {
	if r.isLinked {
		host, portText, _ := net.SplitHostPort(r.upstream.Addr) // it was joined
		port, _ := strconv.Atoi(portText)
		return host, port, r.upstream.Link == shard.Connected
	}
	if r.route == nil {
		return "?", 0, false
	}
	return c.endpoint(r.route.Leader), c.port(r.route.Leader), r.route.LeaderAnswers()
}

func (r replication) isSyncing() bool { return r.isLinked && r.upstream.Link == shard.Syncing }

func (c *conn) role(*command.Request) {
	r, out := c.replication(), &c.reply
	if r.isReplica {
		host, port, isUp := r.leader(c)
		out.Array(5)
		out.BulkString("slave")
		out.BulkString(host)
		out.Int(int64(port))
		if r.isSyncing() {
			out.BulkString("sync")
		} else {
			out.BulkString([...]string{"connect", "connected"}[bit(isUp)])
		}
		out.Int(r.offset)
		return
	}
	out.Array(3)
	out.BulkString("master")
	out.Int(r.offset)
	r.followers = slices.DeleteFunc(r.followers, func(f follower) bool { return f.state != online })
	out.Array(len(r.followers))
	for _, f := range r.followers {
		writeStrings(out, []string{f.host, fmt.Sprint(f.port), fmt.Sprint(f.offset)})
	}
}

func (c *conn) infoReplication(t *infoText) {
	r := c.replication()
	if t.add("role", [...]string{"master", "slave"}[bit(r.isReplica)]); r.isReplica {
		host, port, isUp := r.leader(c)
		t.add("master_host", host)
		t.add("master_port", port)
		t.add("master_link_status", [...]string{"down", "up"}[bit(isUp)])
		if link := c.server.follower.Link(); r.isLinked && isUp && link != nil {
			t.add("master_last_io_seconds_ago", int64(link.Silence()/time.Second))
		} else {
			t.add("master_last_io_seconds_ago", bit(isUp)-1) // a leader that answers has just been heard
		}
		t.add("master_sync_in_progress", bit(r.isSyncing()))
		t.add("slave_repl_offset", r.offset)
		t.add("slave_read_only", 1)
	}
	if u := r.upstream; u.Addr != "" {
		t.add("source_addr", u.Addr)
		t.add("source_link", u.Link)
		t.add("source_offset", u.Offset)
		t.add("source_problem", u.Problem)
	}
	t.add("connected_slaves", len(r.followers))
	for i, f := range r.followers {
		t.add(fmt.Sprint("slave", i), fmt.Sprintf("ip=%s,port=%d,state=%s,offset=%d,lag=%d",
			f.host, f.port, [...]string{"wait_bgsave", "send_bulk", "online"}[f.state], f.offset, f.lag/time.Second))
	}
	var history string
	var from, to int64
	if r.route != nil && r.route.Local != nil {
		history, from, to = r.route.Local.Backlog()
	}
	if r.isLinked {
		history = r.upstream.History
	}
	t.add("master_failover_state", "no-failover")
	t.add("master_replid", cmp.Or(history, noReplicationID))
	t.add("master_replid2", noReplicationID)
	t.add("master_repl_offset", r.offset)
	t.add("second_repl_offset", -1)
	t.add("repl_backlog_active", bit(r.route != nil && r.route.Local != nil))
	t.add("repl_backlog_size", c.settings.BacklogBytes)
	t.add("repl_backlog_first_byte_offset", from+1)
	t.add("repl_backlog_histlen", to-from)
	for _, route := range c.server.localRoutes() {
		group, voters := route.Local.Group(), 0
		for _, m := range group.Members() {
			voters += bit(m.Voter)
		}
		t.add(fmt.Sprint("shard", route.ID), fmt.Sprintf("role=%s,term=%d,offset=%d,copies=%d",
			[...]string{"follower", "leader"}[bit(route.Local.Serving())], group.Status().Term, c.summary(route.Local).Offset, voters))
	}
}
