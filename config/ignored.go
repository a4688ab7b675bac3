package config

import "strings"

// ignored is the second part of the directive table: those that are accepted and change nothing. Each
// section's title is the reason.
var ignored = []section{
	{"Every write goes to a checksummed log, and snapshots follow the log's size", []directive{
		appendFsync(),
		yesNo.pinned("no-appendfsync-on-rewrite", "no"),
		yesNo.pinned("stop-writes-on-bgsave-error", "no"),
		yesNo.pinned("rdbchecksum", "yes").only(startUp),
		oneOf("no", "yes", "clients").pinned("sanitize-dump-payload", "yes"),
		anyText.echoed("rdb-version-check", "strict"),
		anySize.echoed("aof-load-corrupt-tail-max-size", "0"),
		yesNo.echoed("aof-disable-auto-gc", "no"),
		yesNo.echoed("aof-rewrite-incremental-fsync", "yes"),
		yesNo.echoed("aof-timestamp-enabled", "no"),
		yesNo.echoed("aof-use-rdb-preamble", "yes"),
		yesNo.echoed("rdbcompression", "yes"),
		yesNo.echoed("rdb-del-sync-files", "no"),
		yesNo.echoed("rdb-save-incremental-fsync", "yes"),
		wordList.echoed("shutdown-on-sigint", "default"),
		wordList.echoed("shutdown-on-sigterm", "default"),
		count.echoed("shutdown-timeout", "10"),
	}},
	{"Raft replicates, elects leaders and keeps the cluster's state", []directive{
		yesNo.pinned("replica-read-only slave-read-only", "yes"),
		yesNo.pinned("replica-ignore-disk-write-errors", "no"),
		yesNo.pinned("cluster-replica-no-failover cluster-slave-no-failover", "no"),
		yesNo.pinned("cluster-require-full-coverage", "no"),
		yesNo.pinned("cluster-allow-reads-when-down", "no"),
		count.pinned("cluster-databases", "1").only(startUp),
		anyText.echoed("availability-zone", ""),
		yesNo.echoed("cluster-allow-pubsubshard-when-down", "yes"),
		yesNo.echoed("cluster-allow-replica-migration", "yes"),
		anyText.echoed("cluster-announce-human-nodename", ""),
		count.echoed("cluster-blacklist-ttl", "60"),
		count.echoed("cluster-compatibility-sample-ratio", "0"),
		anyText.echoed("cluster-config-file", "nodes.conf").only(startUp),
		anyText.echoed("cluster-config-save-behavior", "sync"),
		anySize.echoed("cluster-link-sendbuf-limit", "0"),
		count.echoed("cluster-manual-failover-timeout", "5000"),
		count.echoed("cluster-message-gossip-perc", "10"),
		count.echoed("cluster-migration-barrier", "1"),
		count.echoed("cluster-node-timeout", "15000"),
		count.echoed("cluster-ping-interval", "0"),
		count.echoed("cluster-replica-validity-factor cluster-slave-validity-factor", "10"),
		anySize.echoed("cluster-slot-migration-handoff-max-lag-bytes", "1048576"),
		count.echoed("cluster-slot-migration-log-max-len", "1000"),
		count.echoed("cluster-slot-migration-max-archived-tasks", "32"),
		count.echoed("cluster-slot-migration-sync-buffer-drain-timeout", "60000"),
		count.echoed("cluster-slot-migration-write-pause-timeout", "10000"),
		yesNo.echoed("dual-channel-replication-enabled", "no"),
		count.echoed("min-replicas-max-lag min-slaves-max-lag", "10"),
		anyText.echoed("propagation-error-behavior", "ignore"),
		count.echoed("repl-backlog-ttl", "3600"),
		yesNo.echoed("repl-disable-tcp-nodelay", "no"),
		anyText.echoed("repl-diskless-load", "disabled"),
		yesNo.echoed("repl-diskless-sync", "yes"),
		count.echoed("repl-diskless-sync-delay", "5"),
		count.echoed("repl-diskless-sync-max-replicas", "0"),
		yesNo.echoed("repl-rdb-channel", "yes"),
		anyText.echoed("replica-announce-ip slave-announce-ip", ""),
		optionalPort.echoed("replica-announce-port slave-announce-port", "0"),
		yesNo.echoed("replica-announced", "yes"),
		anySize.echoed("replica-full-sync-buffer-limit", "0"),
		count.echoed("replica-priority slave-priority", "100"),
		anyText.echoed("slot-migration-max-failover-repl-bytes", "0"),
	}},
	{"The store chooses its own encodings", []directive{
		count.echoed("hash-max-listpack-entries hash-max-ziplist-entries", "512"),
		anySize.echoed("hash-max-listpack-value hash-max-ziplist-value", "64"),
		signed.echoed("list-max-listpack-size list-max-ziplist-size", "-2"),
		count.echoed("list-max-ziplist-entries", "512"),
		count.echoed("list-max-ziplist-value", "64"),
		count.echoed("list-compress-depth", "0"),
		count.echoed("set-max-intset-entries", "512"),
		count.echoed("set-max-listpack-entries", "128"),
		anySize.echoed("set-max-listpack-value", "64"),
		count.echoed("zset-max-listpack-entries zset-max-ziplist-entries", "128"),
		anySize.echoed("zset-max-listpack-value zset-max-ziplist-value", "64"),
		anySize.echoed("hll-sparse-max-bytes", "3000"),
		anySize.echoed("stream-node-max-bytes", "4096"),
		anyText.pinned("hash-seed", "").only(startUp),
	}},
	{"Memory is freed, compacted and expired in the background", []directive{
		yesNo.pinned("lazyfree-lazy-eviction", "yes"),
		yesNo.pinned("lazyfree-lazy-expire", "yes"),
		yesNo.pinned("lazyfree-lazy-server-del", "yes"),
		yesNo.pinned("lazyfree-lazy-user-del", "yes"),
		yesNo.pinned("lazyfree-lazy-user-flush", "yes"),
		yesNo.pinned("replica-lazy-flush slave-lazy-flush", "yes"),
		yesNo.pinned("activedefrag", "yes"),
		yesNo.pinned("activerehashing", "yes"),
		count.echoed("active-defrag-cycle-max", "25"),
		count.echoed("active-defrag-cycle-min", "1"),
		count.echoed("active-defrag-cycle-us", "500"),
		anySize.echoed("active-defrag-ignore-bytes", "104857600"),
		count.echoed("active-defrag-max-scan-fields", "1000"),
		count.echoed("active-defrag-threshold-lower", "10"),
		count.echoed("active-defrag-threshold-upper", "100"),
		count.echoed("active-expire-effort", "1"),
		yesNo.echoed("lazyexpire-nested-arbitrary-keys", "yes"),
		yesNo.echoed("dynamic-hz", "yes"),
		count.echoed("hz", "10"),
	}},
	{"Leaders evict in short slices, the worst of every 16 keys, and followers never do", []directive{
		count.echoed("maxmemory-eviction-tenacity", "10"),
		count.echoed("maxmemory-samples", "5"),
		yesNo.echoed("replica-ignore-maxmemory slave-ignore-maxmemory", "yes"),
	}},
	{"The server stays in the foreground, and leaves threads and sockets to Go and the system", []directive{
		yesNo.pinned("daemonize", "no").only(startUp),
		oneOf("upstart", "systemd", "auto", "no").pinned("supervised", "no").only(startUp),
		yesNo.pinned("set-proc-title", "no").only(startUp),
		oneOf("no", "yes", "relative", "absolute").pinned("oom-score-adj", "no"),
		yesNo.pinned("mptcp", "no").only(startUp),
		yesNo.pinned("repl-mptcp", "no").only(startUp),
		anyText.echoed("proc-title-template", "{title} {listen-addr} {server-mode}"),
		wordList.echoed("oom-score-adj-values", "0 200 800"),
		count.echoed("io-threads", "1").only(startUp),
		yesNo.echoed("io-threads-do-reads", "no").only(startUp),
		yesNo.echoed("io-threads-always-active", "no"),
		count.echoed("events-per-io-thread", "2"),
		count.echoed("min-io-threads-avoid-copy-reply", "7"),
		anySize.echoed("min-string-size-avoid-copy-reply", "16384"),
		anySize.echoed("min-string-size-avoid-copy-reply-threaded", "65536"),
		count.echoed("lookahead", "16"),
		count.echoed("prefetch-batch-max-size", "16"),
		count.echoed("max-new-connections-per-cycle", "10"),
		count.echoed("tcp-backlog", "511").only(startUp),
		anyText.echoed("server-cpulist server_cpulist", "").only(startUp),
		anyText.echoed("bio-cpulist bio_cpulist", "").only(startUp),
		anyText.echoed("bgsave-cpulist bgsave_cpulist", "").only(startUp),
		anyText.echoed("aof-rewrite-cpulist aof_rewrite_cpulist", "").only(startUp),
		yesNo.echoed("disable-thp", "yes").only(startUp),
		yesNo.echoed("jemalloc-bg-thread", "yes"),
		anyText.pinned("locale-collate", ""),
	}},
	{"There is one log format, and no statistics but those under Monitoring", []directive{
		yesNo.pinned("syslog-enabled", "no").only(startUp),
		anyText.echoed("syslog-facility", "local0").only(startUp),
		anyText.echoed("syslog-ident", "redis").only(startUp),
		anyText.echoed("log-format", "legacy"),
		anyText.echoed("log-timestamp-format", "legacy"),
		yesNo.echoed("hide-user-data-from-log", "yes"),
		yesNo.echoed("always-show-logo", "no").only(startUp),
		wordList.echoed("ignore-warnings", ""),
		yesNo.echoed("crash-log-enabled", "yes"),
		yesNo.echoed("crash-memcheck-enabled", "yes"),
		count.echoed("slowlog-entry-max-argc", "32"),
		anySize.echoed("slowlog-entry-max-string-len", "128"),
		count.echoed("commandlog-large-reply-max-len", "128"),
		count.echoed("commandlog-large-request-max-len", "128"),
		anyText.echoed("commandlog-reply-larger-than", "1048576"),
		anyText.echoed("commandlog-request-larger-than", "1048576"),
		wordList.pinned("cluster-slot-stats-enabled", "no"),
		yesNo.pinned("key-memory-histograms", "no"),
	}},
	{"TLS keys have no passphrase, files are always watched, sessions are never resumed and there is no DHE", []directive{
		anyText.pinned("tls-key-file-pass", ""),
		anyText.pinned("tls-client-key-file-pass", ""),
		count.pinned("tls-auto-reload-interval", "1"),
		yesNo.pinned("tls-prefer-server-ciphers", "yes"),
		yesNo.pinned("tls-session-caching", "no"),
		anyText.echoed("tls-dh-params-file", ""),
		count.echoed("tls-session-cache-size", "20480"),
		count.echoed("tls-session-cache-timeout", "300"),
		count.echoed("max-new-tls-connections-per-cycle", "1"),
	}},
	{"They tune features or debugging aids that Flotilla does not have", []directive{
		oneOf("no", "yes", "local").pinned("enable-module-command", "no").only(startUp),
		oneOf("no", "yes", "local").pinned("enable-protected-configs", "no").only(startUp),
		yesNo.pinned("lua-replicate-commands", "yes"),
		yesNo.pinned("lua-enable-deprecated-api lua-enable-insecure-api", "no"),
		yesNo.pinned("extended-redis-compatibility", "yes"),
		count.echoed("array-slice-size", "4096"),
		count.echoed("array-sparse-kmax", "10"),
		count.echoed("array-sparse-kmin", "5"),
		count.echoed("stream-idmp-duration", "100"),
		count.echoed("stream-idmp-maxsize", "100"),
		yesNo.echoed("vset-force-single-threaded-execution", "no"),
		wordList.echoed("rdma-bind", ""),
		signed.echoed("rdma-completion-vector", "-1").only(startUp),
		anySize.echoed("rdma-rx-size", "1048576").only(startUp),
		anyText.echoed("debug-context", ""),
		yesNo.echoed("enable-debug-assert", "no").only(startUp),
		signed.echoed("key-load-delay", "0"),
		anySize.echoed("loading-process-events-interval-bytes", "2097152"),
		signed.echoed("rdb-key-save-delay", "0"),
		anyText.echoed("req-res-logfile", "").only(startUp),
		yesNo.echoed("use-exit-on-panic", "no"),
		count.echoed("watchdog-period", "0"),
	}},
}

var anyText = text("TEXT")

// pinned is an ignored directive from which a client could draw a conclusion, so CONFIG GET tells what
// Flotilla really does, whatever was set. Names after the first are aliases.
func (k kind[T]) pinned(names, actual string) directive {
	all := strings.Fields(names)
	return directive{name: all[0], aliases: all[1:], access: live, initial: actual, binding: binding{
		list: k.list,
		get:  func(*Config) string { return actual },
		set: func(_ *Config, words []string) error {
			_, err := k.parse(words)
			return err
		},
	}}
}

// echoed is an ignored directive that only tunes Redis's internals. CONFIG GET repeats what was set, which
// configuration tools check.
func (k kind[T]) echoed(names, initial string) directive {
	d := k.pinned(names, initial)
	d.get = func(c *Config) string {
		if value, given := c.remembered[d.name]; given {
			return value
		}
		return initial
	}
	d.set = func(c *Config, words []string) (err error) {
		c.remembered[d.name], err = k.canonical(words)
		return err
	}
	return d
}

func (d directive) only(a access) directive {
	d.access = a
	return d
}

// appendFsync reports the Redis policy that is nearest to the durability in force.
func appendFsync() directive {
	d := oneOf("everysec", "always", "no").pinned("appendfsync", "always")
	d.get = func(c *Config) string {
		if c.Durability == Async {
			return "everysec"
		}
		return "always"
	}
	return d
}
