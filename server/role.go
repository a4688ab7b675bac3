package server

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"flotilla/cluster"
	"flotilla/command"
)

const noReplicationID = "0000000000000000000000000000000000000000"

// replication is the node's part in replication, as Redis's one role can express it.
type replication struct {
	isReplica bool
	route     *cluster.Route // the only shard, or the first that the node leads; nil if there is none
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

func (s *Server) isReplica() bool {
	routes := s.node.Routes()
	if s.settings.Load().ClusterEnabled || routes.Layout != nil && len(routes.Layout.Members) == 1 {
		return false
	}
	return routes.Layout == nil || !routes.Shards[0].Led || routes.Shards[0].Leader != routes.Self
}

func (c *conn) replication() replication {
	routes := c.server.node.Routes()
	r := replication{isReplica: c.server.isReplica()}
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
	r.followers = append(copies, r.followers...)
	return r
}

// leader returns where a replica's leader is, or last was.
func (r replication) leader(c *conn) (host string, port int, isUp bool) {
	if r.route == nil {
		return "?", 0, false
	}
	return c.endpoint(r.route.Leader), c.port(r.route.Leader), r.route.LeaderAnswers()
}

func (c *conn) role(*command.Request) {
	r, out := c.replication(), &c.reply
	if r.isReplica {
		host, port, isUp := r.leader(c)
		out.Array(5)
		out.BulkString("slave")
		out.BulkString(host)
		out.Int(int64(port))
		out.BulkString([...]string{"connect", "connected"}[bit(isUp)])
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
		t.add("slave_repl_offset", r.offset)
		t.add("slave_read_only", 1)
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
	t.add("master_failover_state", "no-failover")
	t.add("master_replid", cmp.Or(history, noReplicationID))
	t.add("master_replid2", noReplicationID)
	t.add("master_repl_offset", r.offset)
	t.add("second_repl_offset", -1)
	t.add("repl_backlog_active", bit(history != ""))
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
