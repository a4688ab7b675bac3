package server

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/resp"
	"flotilla/shard"
)

const (
	// Redis's replicas take these two for "try again".
	errLoading = "LOADING Redis is loading the dataset in memory"
	errNoLink  = "NOMASTERLINK Can't SYNC while not connected with my master"

	// catchUpFor is how long a replica waits for a copy that is behind it, as a follower is after a failover.
	catchUpFor = 3 * time.Second
	// maxFullSyncs bounds the replicas of one shard that a node is sending all the data to. Each takes a file.
	maxFullSyncs = 8
)

// syncWishes are what a connection has said with REPLCONF.
type syncWishes struct {
	host          string
	port          int64
	shard         *cluster.ShardID
	knowsNewID    bool // it takes an id after CONTINUE
	readsRedis74  bool // whatever else it says
	readsValkey9  bool
	wantsFileOnly bool
	// A filter leaves the keys out of the file, and the functions too unless it names them.
	isFiltered, wantsFunctions bool
}

func replicationHandlers() map[string]handler {
	return map[string]handler{
		"replconf": (*conn).replconf, "psync": (*conn).sync, "sync": (*conn).sync, "replicaof": (*conn).replicaOf, "slaveof": (*conn).replicaOf,
	}
}

func (c *conn) replconf(r *command.Request) {
	if len(r.Args)%2 == 0 {
		c.reply.Error(errSyntax)
		return
	}
	for args := r.Args[1:]; len(args) > 0; args = args[2:] {
		if is(args[0], "ack") || is(args[0], "getack") {
			return // never answered, and of no use before the sync
		}
		if refusal := c.syncWishes.set(string(args[0]), string(args[1])); refusal != "" {
			c.reply.Error(refusal)
			return
		}
	}
	c.reply.OK()
}

func (w *syncWishes) set(option, value string) (refusal string) {
	number, isNumber := resp.ParseInt([]byte(value))
	within := func(high int64) bool { return isNumber && number >= 0 && number <= high }
	switch strings.ToLower(option) {
	case "listening-port":
		if !within(math.MaxUint16) {
			return errInteger
		}
		w.port = number
	case "ip-address":
		if !isHost(value) {
			return "ERR REPLCONF ip-address is not a host's name or address"
		}
		w.host = value
	case "shard":
		if !within(math.MaxInt32) {
			return errInteger
		}
		w.shard = new(cluster.ShardID(number))
	case "capa":
		w.knowsNewID = w.knowsNewID || strings.EqualFold(value, "psync2")
		w.readsRedis74 = w.readsRedis74 || strings.EqualFold(value, "flotilla")
	case "version": // only Valkey says
		major, _, _ := strings.Cut(value, ".")
		number, _ := strconv.Atoi(major)
		w.readsValkey9 = number >= 9
	case "rdb-only":
		if !within(1) {
			return errInteger
		}
		w.wantsFileOnly = number == 1
	case "rdb-filter-only":
		if value != "" && !strings.EqualFold(value, "functions") {
			return fmt.Sprintf("ERR Unsupported rdb-filter-only option: %.128s", value)
		}
		w.isFiltered, w.wantsFunctions = true, value != ""
	case "rdb-no-compress": // the file never is
	default:
		return fmt.Sprintf("ERR Unrecognized REPLCONF option: %.128s", option)
	}
	return ""
}

// sync answers SYNC and PSYNC only to refuse. Otherwise the connection leaves its loop, for feedReplica.
func (c *conn) sync(r *command.Request) {
	c.flush(true)
	route, refusal := c.shardToSync()
	if refusal != "" {
		c.reply.Error(refusal)
		return
	}
	d := &downstream{conn: c, wishes: c.syncWishes, shardID: route.ID, local: route.Local, isPsync: len(r.Args) > 1}
	switch {
	case len(r.Args) > 3 && is(r.Args[3], "failover"):
		refusal = "ERR PSYNC FAILOVER is not supported; cut over with REPLICAOF NO ONE"
	case d.wishes.isFiltered && !d.wishes.wantsFileOnly:
		refusal = "ERR Filtered replica must be RDB only (i.e. rdb-only must be set)"
	case d.isPsync:
		refusal = d.tryToResume(string(r.Args[1]), r.Args[2])
	default:
		refusal = d.tryToResume("?", []byte("-1"))
	}
	if refusal == "" {
		refusal = c.server.replicas.admit(d)
	}
	if refusal != "" {
		c.reply.Error(refusal)
		return
	}
	c.downstream, c.closed, c.state.replica = d, true, true
}

func (c *conn) shardToSync() (_ *cluster.Route, refusal string) {
	routes, named := c.server.node.Routes(), c.syncWishes.shard
	held := c.server.localRoutes()
	var ids []string
	for _, route := range held {
		if named != nil && route.ID == *named {
			return route, ""
		}
		ids = append(ids, strconv.Itoa(int(route.ID)))
	}
	const advice = "; name one with REPLCONF shard N, or copy the whole cluster with flotilla export"
	switch {
	case routes.Layout == nil:
		return nil, errLoading
	case named != nil:
		return nil, fmt.Sprintf("ERR This node holds no copy of shard %d", *named)
	case len(held) == 0:
		return nil, "ERR This node holds no copy of any shard; sync from a node that does"
	case len(held) > 1:
		return nil, "ERR This node holds several shards (" + strings.Join(ids, ", ") + ")" + advice
	case len(routes.Shards) > 1 && c.face == gatewayFace: // where the one shard would pass for all the data
		return nil, "ERR The gateway stands for several shards" + advice
	}
	return held[0], ""
}

// tryToResume gives the replica a feed if it can go on from where it is. Without one or a refusal, it gets a full sync.
func (d *downstream) tryToResume(history string, nextByte []byte) (refusal string) {
	next, ok := resp.ParseInt(nextByte)
	if !ok {
		return errInteger
	}
	if d.wishes.wantsFileOnly {
		history = "?"
	}
	s, offset := d.conn.server, max(next, 0)-1
	feed, err := d.local.ResumeFeed(history, offset)
	mayClear := func() bool {
		isAhead := errors.Is(err, shard.ErrAheadOfCopy)
		return isAhead || errors.Is(err, shard.ErrNotServing) || err != nil && !d.hasLeader()
	}
	for deadline := time.Now().Add(catchUpFor); mayClear() && time.Now().Before(deadline) && !s.isClosing(); {
		time.Sleep(10 * time.Millisecond)
		feed, err = d.local.ResumeFeed(history, offset)
	}
	switch u := d.local.Upstream(); {
	case err == nil:
		d.history = history
		d.feed.Store(feed)
		d.goOnline(offset)
	case errors.Is(err, shard.ErrNotServing):
		return errLoading
	case !d.hasLeader(): // its data may be of any age
		return errNoLink
	case u.Addr != "" && u.Link != shard.Connected && !d.wishes.wantsFileOnly: // or a shard could be made to follow itself
		return errNoLink
	case history != "?":
		s.stats.failedResumes.Add(1)
		d.whyFull = err
	}
	if !d.wishes.wantsFileOnly {
		_ = s.node.KeepFeeding(s.ctx, d.shardID) // tried again every second
	}
	return ""
}

func (d *downstream) hasLeader() bool {
	group := d.local.Group()
	return d.local.Serving() || !group.Status().Leading && group.HearsLeader()
}
