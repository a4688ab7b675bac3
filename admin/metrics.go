package admin

import (
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"flotilla/cluster"
	"flotilla/observe"
	"flotilla/slots"
)

// The upper bounds of the histograms' buckets. Commands have fewer, because there are many commands.
var (
	commandBoundsSeconds = []float64{3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3}
	diskBoundsSeconds    = []float64{1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5}
)

// errorCodes are those that get a label. Any other comes from a script, and may be the user's data.
var errorCodes = strings.Fields("BUSY BUSYGROUP BUSYKEY CLUSTERDOWN CROSSSLOT ERR EXECABORT LOADING MISCONF MOVED " +
	"NOAUTH NOGROUP NOPERM NOSCRIPT OOM READONLY UNCERTAIN WRONGPASS WRONGTYPE")

func (s *Server) metricsHandler(node Node, front Front) http.Handler {
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("flotilla_", registry).MustRegister(
		collector(func(out samples) {
			out.with("version", cluster.Version()).with("go_version", runtime.Version()).gauge("build_info", "Always 1; the labels name the build.", 1)
			out.flag("ready", "Whether /readyz passes.", s.ready() == nil)
			out.traffic(front.Traffic())
			out.vitals(node.Vitals())
		}),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{CoalesceGather: true})
}

func (out samples) traffic(t observe.Traffic) {
	out.gauge("connected_clients", "Open client connections.", int64(t.Clients))
	out.gauge("max_clients", "The most client connections that the node takes.", int64(t.MaxClients))
	out.counter("connections_total", "Client connections accepted.", t.Connections)
	out.counter("connections_rejected_total", "Client connections refused.", t.RejectedConnections)
	for limit, count := range map[string]int64{"input": t.InputLimitDrops, "output": t.OutputLimitDrops} {
		out.with("limit", limit).counter("connections_dropped_total", "Clients dropped for passing a buffer limit.", count)
	}
	out.counter("network_received_bytes_total", "Bytes read from clients.", t.InputBytes)
	out.counter("network_sent_bytes_total", "Bytes written to clients.", t.OutputBytes)
	out.counter("uncertain_writes_total", "Writes that were answered with UNCERTAIN.", t.UncertainWrites)

	for name, counts := range t.Commands {
		out := out.with("command", name)
		out.counter("commands_total", "Commands that ran.", counts.Calls)
		out.counter("commands_failed_total", "Commands that ran and answered with an error.", counts.Failed)
		out.counter("commands_rejected_total", "Commands that were refused or redirected.", counts.Rejected)
		out.histogram("command_duration_seconds", "Time to execute a command, without its commit. Quick commands are sampled.", &counts.Times, commandBoundsSeconds)
	}
	var others int64
	for code, count := range t.Errors {
		if !slices.Contains(errorCodes, code) {
			others += count
		}
	}
	const errorsHelp = "Error replies, by their first word."
	for _, code := range errorCodes {
		out.with("code", code).counter("errors_total", errorsHelp, t.Errors[code])
	}
	out.with("code", "other").counter("errors_total", errorsHelp, others)
}

func (out samples) vitals(v cluster.Vitals) {
	out.gauge("memory_limit_bytes", "The node's maxmemory, or 0.", v.MemoryLimitBytes)
	out.gauge("disk_size_bytes", "Size of the file system that holds the data directory.", v.Disk.SizeBytes)
	out.gauge("disk_free_bytes", "Free space on the file system that holds the data directory.", v.Disk.FreeBytes)
	out.gauge("cluster_nodes", "Members of the cluster.", int64(v.Members))
	out.gauge("cluster_reachable_nodes", "Members that this node is in touch with, itself included.", int64(v.ReachableMembers))
	out.gauge("cluster_moving_slots", "Slots that have yet to move, of "+strconv.Itoa(slots.Count)+".", int64(v.MovingSlots))
	out.gauge("last_backup_timestamp_seconds", "When the cluster's last backup succeeded, or 0.", v.LastBackupUnix)

	var usedBytes int64
	for _, g := range v.Groups {
		isShard, label := g.Shard != cluster.NoShard, string(cluster.MetadataGroup)
		if isShard {
			label = strconv.Itoa(int(g.Shard))
		}
		out := out.with("shard", label)
		out.flag("shard_has_leader", "Whether this node knows of a leader.", g.HasLeader)
		out.gauge("shard_wanted_copies", "Copies that the shard should have.", int64(g.WantedCopies))
		if g.Copy != nil {
			out.groupCopy(g.Copy)
		}
		if isShard && g.Copy != nil {
			out.shardCopy(g, g.Copy)
			usedBytes += g.Copy.Summary.UsedBytes
		}
	}
	out.gauge("memory_used_bytes", "Memory that the node's copies take, as counted against maxmemory.", usedBytes)
}

func (out samples) groupCopy(c *cluster.CopyVitals) {
	out.flag("shard_is_leader", "Whether this node's copy leads.", c.Leads)
	out.flag("shard_loading", "Whether this node's copy is loading.", c.IsLoading)
	out.flag("shard_disk_failing", "Whether this node's copy cannot write its log.", c.DiskFails)
	out.gauge("shard_term", "The Raft term.", int64(c.Term))
	out.counter("shard_elections_total", "Changes of leadership that this copy has seen, handovers included.", c.Elections)
	out.histogram("shard_fsync_duration_seconds", "Time of a durable write to the log.", &c.SyncTimes, diskBoundsSeconds)
	if c.Leads {
		out.gauge("shard_copies", "Copies that vote and keep up. Only the leader reports it.", int64(c.FitCopies))
	}
}

func (out samples) shardCopy(g cluster.GroupVitals, c *cluster.CopyVitals) {
	out.gauge("shard_slots", "Slots that the shard owns.", int64(g.Slots))
	for direction, count := range map[string]int{"in": g.ArrivingSlots, "out": g.LeavingSlots} {
		out.with("direction", direction).gauge("shard_moving_slots", "Slots that have yet to move to or from the shard.", int64(count))
	}
	for outcome, count := range map[string]int64{"landed": c.MovesLanded, "interrupted": c.MovesInterrupted} {
		out.with("outcome", outcome).counter("shard_moves_total", "Moves of slots from the shard that this copy has driven.", count)
	}
	out.gauge("shard_keys", "Keys in this node's copy.", int64(c.Summary.Keys()))
	out.gauge("shard_memory_bytes", "Memory that this node's copy takes.", c.Summary.UsedBytes)
	out.gauge("shard_offset_bytes", "How far this node's copy is in the shard's stream of writes.", c.Summary.Offset)
	out.counter("shard_hits_total", "Lookups that found their key.", c.Summary.Stats.Hits)
	out.counter("shard_misses_total", "Lookups that found no key.", c.Summary.Stats.Misses)
	out.counter("shard_expired_keys_total", "Keys that expired while this copy led.", c.Summary.Stats.Expired)
	out.counter("shard_evicted_keys_total", "Keys that were evicted while this copy led.", c.Summary.Stats.Evicted)
	out.histogram("shard_commit_duration_seconds", "Time for a batch of writes to reach a majority of the disks.", &c.CommitTimes, diskBoundsSeconds)
	if c.Leads {
		out.gauge("shard_lag_bytes", "How far the slowest live follower is behind. Only the leader reports it.", c.LagBytes)
	}
}

// collector reads its figures at each scrape. It describes none beforehand, since shards and commands come and go.
type collector func(samples)

func (collector) Describe(chan<- *prometheus.Desc)        {}
func (c collector) Collect(sink chan<- prometheus.Metric) { c(samples{sink: sink}) }

// samples sends figures to one scrape, under some labels.
type samples struct {
	sink          chan<- prometheus.Metric
	names, values []string
}

func (out samples) with(name, value string) samples {
	return samples{out.sink, append(slices.Clip(out.names), name), append(slices.Clip(out.values), value)}
}

func (out samples) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, out.names, nil)
}

func (out samples) counter(name, help string, value int64) {
	out.sink <- prometheus.MustNewConstMetric(out.describe(name, help), prometheus.CounterValue, float64(value), out.values...)
}

func (out samples) gauge(name, help string, value int64) {
	out.sink <- prometheus.MustNewConstMetric(out.describe(name, help), prometheus.GaugeValue, float64(value), out.values...)
}

func (out samples) flag(name, help string, isSet bool) {
	var value int64
	if isSet {
		value = 1
	}
	out.gauge(name, help, value)
}

func (out samples) histogram(name, help string, times *observe.Histogram, boundsSeconds []float64) {
	counts := map[float64]uint64{}
	for _, bound := range boundsSeconds {
		counts[bound] = uint64(times.CountWithin(time.Duration(bound * float64(time.Second))))
	}
	out.sink <- prometheus.MustNewConstHistogram(out.describe(name, help), uint64(times.Count()), times.SumSeconds(), counts, out.values...)
}
