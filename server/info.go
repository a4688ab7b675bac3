package server

import (
	"fmt"
	"maps"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/gateway"
	"flotilla/shard"
)

// stats are the counters of INFO.
type stats struct {
	connections, rejectedConnections  atomic.Int64
	commands, inputBytes, outputBytes rated
	inputLimitDrops, outputLimitDrops atomic.Int64
	uncertainWrites, leasedReads      atomic.Int64
	fullSyncs, resumes, failedResumes atomic.Int64 // of replicas; the shards count their followers'
	// atReset is what the shards had counted at the last CONFIG RESETSTAT.
	atReset atomic.Pointer[shardCounts]
}

// rated is a counter that knows how much it grew in the last second.
type rated struct {
	atomic.Int64
	perSecond atomic.Int64
	sampled   int64
}

func (s *stats) sampleRates() {
	for _, r := range []*rated{&s.commands, &s.inputBytes, &s.outputBytes} {
		total := r.Load()
		r.perSecond.Store(max(total-r.sampled, 0))
		r.sampled = total
	}
}

type shardCounts struct {
	command.Stats
	fullSyncs, partialSyncs int64
}

// infoText is lines of "name:value".
type infoText struct{ strings.Builder }

func (t *infoText) add(name string, value any) { fmt.Fprintf(t, "%s:%v\r\n", name, value) }

type infoSection struct {
	title string
	write func(*conn, *infoText)
}

var infoSections = []infoSection{
	{"Server", (*conn).infoServer}, {"Clients", (*conn).infoClients}, {"Memory", (*conn).infoMemory},
	{"Persistence", (*conn).infoPersistence}, {"Stats", (*conn).infoStats}, {"Replication", (*conn).infoReplication},
	{"CPU", (*conn).infoCPU}, {"Commandstats", (*conn).infoCommandStats}, {"Errorstats", (*conn).infoErrorStats},
	{"Latencystats", (*conn).infoLatencyStats}, {"Cluster", (*conn).infoCluster}, {"Keyspace", (*conn).infoKeyspace},
}

func (c *conn) info(r *command.Request) { c.session.Reply.Verbatim(c.infoOf(r, infoSections)) }

// infoOf returns those of the sections that a request asks for.
func (c *conn) infoOf(r *command.Request, sections []infoSection) string {
	wants := func(name string) bool {
		return slices.ContainsFunc(r.Args[1:], func(arg []byte) bool { return is(arg, name) })
	}
	wantsDefault, wantsAll := len(r.Args) == 1 || wants("default"), wants("all") || wants("everything")
	var text infoText
	for _, section := range sections {
		isDefault := section.title != "Commandstats" && section.title != "Latencystats"
		if wantsAll || wantsDefault && isDefault || wants(section.title) {
			if text.Len() > 0 {
				text.WriteString("\r\n")
			}
			text.WriteString("# " + section.title + "\r\n")
			section.write(c, &text)
		}
	}
	return text.String()
}

// localRoutes returns the shards of which this node has a copy.
func (s *Server) localRoutes() []*cluster.Route {
	return slices.DeleteFunc(slices.Clone(s.node.Routes().Shards), func(r *cluster.Route) bool { return r.Local == nil })
}

func (c *conn) summary(local *shard.Shard) *shard.Summary {
	if c.run != nil && c.runShard == local {
		return c.run.Summary()
	}
	return local.Summary()
}

func (c *conn) infoServer(t *infoText) {
	s, uptime := c.server, time.Since(c.server.started)
	executable, _ := os.Executable()
	t.add("redis_version", RedisVersion)
	t.add("flotilla_version", cluster.Version())
	t.add("redis_mode", c.mode())
	t.add("os", runtime.GOOS+" "+runtime.GOARCH)
	t.add("arch_bits", bits.UintSize)
	t.add("process_id", os.Getpid())
	t.add("run_id", s.runID)
	t.add("tcp_port", c.settings.ClientPort())
	t.add("server_time_usec", time.Now().UnixMicro())
	t.add("uptime_in_seconds", int64(uptime.Seconds()))
	t.add("uptime_in_days", int64(uptime.Hours()/24))
	t.add("executable", executable)
	t.add("config_file", c.settings.File)
}

func (c *conn) infoClients(t *infoText) {
	c.publishProfile()
	conns := c.server.allConns()
	var blocked, subscribers, watching, blockedKeys, watchedKeys int
	for _, other := range conns {
		p := other.profile()
		blocked, subscribers, watching = blocked+bit(p.blocked || p.paused), subscribers+bit(p.isSubscriber()), watching+bit(p.watching > 0)
	}
	for _, route := range c.server.localRoutes() {
		summary := c.summary(route.Local)
		blockedKeys, watchedKeys = blockedKeys+summary.BlockedKeys, watchedKeys+summary.WatchedKeys
	}
	tracking, _, _, _ := c.server.tracker.sizes()
	t.add("connected_clients", len(conns))
	t.add("maxclients", c.settings.clientLimit)
	t.add("blocked_clients", blocked)
	t.add("tracking_clients", tracking)
	t.add("pubsub_clients", subscribers)
	t.add("watching_clients", watching)
	t.add("total_watched_keys", watchedKeys)
	t.add("total_blocking_keys", blockedKeys)
}

func (c *conn) infoMemory(t *infoText) {
	used, unfreed := int64(0), 0
	for _, route := range c.server.localRoutes() {
		summary := c.summary(route.Local)
		used, unfreed = used+summary.UsedBytes, unfreed+summary.Unfreed
	}
	t.add("used_memory", used)
	t.add("used_memory_human", humanBytes(used))
	if resident := residentBytes(); resident > 0 {
		t.add("used_memory_rss", resident)
		t.add("used_memory_rss_human", humanBytes(resident))
		t.add("mem_fragmentation_ratio", fmt.Sprintf("%.2f", float64(resident)/float64(max(used, 1))))
		t.add("mem_fragmentation_bytes", resident-used)
	}
	t.add("total_system_memory", cluster.MemoryBytes())
	t.add("total_system_memory_human", humanBytes(cluster.MemoryBytes()))
	t.add("mem_clients_normal", c.server.unread.bytes.Load())
	t.add("lazyfree_pending_objects", unfreed)
	t.add("go_heap_bytes", heapBytes())
	t.add("number_of_cached_scripts", c.server.scripts.cache.Stats().Scripts)
	t.add("maxmemory", c.server.node.MemoryLimit())
	t.add("maxmemory_human", humanBytes(c.server.node.MemoryLimit()))
	t.add("maxmemory_policy", c.settings.MaxMemoryPolicy)
	t.add("mem_not_counted_for_evict", 0) // used_memory has only what counts
	t.add("cluster_capacity_bytes", c.server.node.Routes().CapacityBytes())
}

func humanBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprint(n, "B")
	}
	power := (bits.Len64(uint64(n)) - 1) / 10
	return fmt.Sprintf("%.2f%c", float64(n)/float64(int64(1)<<(10*power)), " KMGTPE"[power])
}

func (c *conn) shardCounts() (sum shardCounts) {
	sum.fullSyncs, sum.partialSyncs = c.server.stats.fullSyncs.Load(), c.server.stats.resumes.Load()
	for _, route := range c.server.localRoutes() {
		own := c.summary(route.Local).Stats
		full, partial := route.Local.Group().Syncs()
		sum.Hits, sum.Misses = sum.Hits+own.Hits, sum.Misses+own.Misses
		sum.Expired, sum.ExpiredFields = sum.Expired+own.Expired, sum.ExpiredFields+own.ExpiredFields
		sum.Evicted += own.Evicted
		sum.fullSyncs, sum.partialSyncs = sum.fullSyncs+full, sum.partialSyncs+partial
	}
	return sum
}

func (c *conn) resetStats() {
	s := &c.server.stats
	for _, counter := range []*atomic.Int64{
		&s.connections, &s.rejectedConnections, &s.commands.Int64, &s.inputBytes.Int64, &s.outputBytes.Int64,
		&s.inputLimitDrops, &s.outputLimitDrops, &s.uncertainWrites, &s.leasedReads, &s.failedResumes,
	} {
		counter.Store(0)
	}
	c.commands = 1 // this one
	c.meter.tally.Publish()
	c.server.commands.Reset()
	c.server.denials.ResetCounts()
	s.atReset.Store(new(c.shardCounts()))
}

func (c *conn) infoStats(t *infoText) {
	s, now, before := &c.server.stats, c.shardCounts(), shardCounts{}
	if atReset := s.atReset.Load(); atReset != nil {
		before = *atReset
	}
	since := func(name string, now, before int64) { t.add(name, max(now-before, 0)) }
	_, keys, items, prefixes := c.server.tracker.sizes()
	t.add("total_connections_received", s.connections.Load())
	t.add("total_commands_processed", s.commands.Load())
	t.add("instantaneous_ops_per_sec", s.commands.perSecond.Load())
	t.add("total_net_input_bytes", s.inputBytes.Load())
	t.add("total_net_output_bytes", s.outputBytes.Load())
	t.add("instantaneous_input_kbps", fmt.Sprintf("%.2f", float64(s.inputBytes.perSecond.Load())/1024))
	t.add("instantaneous_output_kbps", fmt.Sprintf("%.2f", float64(s.outputBytes.perSecond.Load())/1024))
	t.add("rejected_connections", s.rejectedConnections.Load())
	since("sync_full", now.fullSyncs, before.fullSyncs)
	since("sync_partial_ok", now.partialSyncs, before.partialSyncs)
	t.add("sync_partial_err", s.failedResumes.Load())
	since("expired_keys", now.Expired, before.Expired)
	since("expired_subkeys", now.ExpiredFields, before.ExpiredFields)
	since("evicted_keys", now.Evicted, before.Evicted)
	since("keyspace_hits", now.Hits, before.Hits)
	since("keyspace_misses", now.Misses, before.Misses)
	t.add("leased_reads", s.leasedReads.Load())
	t.add("leased_bytes", c.server.links.Leases.HeldBytes())
	t.add("pubsub_channels", c.server.broker.count(toChannel))
	t.add("pubsub_patterns", c.server.broker.count(toPattern))
	t.add("pubsubshard_channels", c.server.broker.count(toShardChannel))
	t.add("tracking_total_keys", keys)
	t.add("tracking_total_items", items)
	t.add("tracking_total_prefixes", prefixes)
	var errorReplies int64
	for _, count := range c.server.commands.Errors() {
		errorReplies += count
	}
	t.add("total_error_replies", errorReplies)
	t.add("client_query_buffer_limit_disconnections", s.inputLimitDrops.Load())
	t.add("client_output_buffer_limit_disconnections", s.outputLimitDrops.Load())
	c.server.infoDenials(t)
	t.add("uncertain_writes", s.uncertainWrites.Load())
}

func (*conn) infoCPU(t *infoText) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	t.add("used_cpu_sys", fmt.Sprintf("%d.%06d", usage.Stime.Sec, usage.Stime.Usec))
	t.add("used_cpu_user", fmt.Sprintf("%d.%06d", usage.Utime.Sec, usage.Utime.Usec))
}

func (c *conn) infoCluster(t *infoText) { t.add("cluster_enabled", bit(c.showsCluster())) }

// infoKeyspace counts, in a sharded cluster, only the shards that the node leads: tools add the nodes up, as the gateway does.
func (c *conn) infoKeyspace(t *infoText) {
	sums := map[int]shard.DatabaseSummary{}
	for _, route := range c.server.localRoutes() {
		if !c.settings.ClusterEnabled || route.Leader.ID == c.server.node.ID() {
			for _, db := range c.summary(route.Local).Databases {
				sums[db.Index] = db.Plus(sums[db.Index])
			}
		}
	}
	if c.spansShards() && c.forwards() && !c.inAtomic {
		for _, reply := range c.askOtherNodes(0, []byte("info"), []byte("keyspace")) {
			for line := range strings.Lines(string(gateway.Text(reply))) {
				var db shard.DatabaseSummary
				if _, err := fmt.Sscanf(line, "db%d:keys=%d,expires=%d,avg_ttl=%f", &db.Index, &db.Keys, &db.Expiring, &db.TotalTTLMs); err == nil {
					db.TotalTTLMs *= float64(db.Expiring)
					sums[db.Index] = db.Plus(sums[db.Index])
				}
			}
		}
	}
	for _, index := range slices.Sorted(maps.Keys(sums)) {
		db := sums[index]
		t.add(fmt.Sprint("db", index), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%.0f", db.Keys, db.Expiring, max(db.TotalTTLMs, 0)/float64(max(db.Expiring, 1))))
	}
}
