package main

import (
	"fmt"
	"slices"
	"strings"
)

var (
	// These peers may lose acknowledged writes.
	againstUnsafePeers = shape{clustered: true, peerFlags: []string{"--save", ""}}
	asyncNodes         = shape{clustered: true, ownFlags: []string{"--durability", "async"}, peerFlags: []string{"--save", ""}}
)

const (
	getKey template = "GET $key"
	setKey template = "SET $key $value"
	oddKey template = "shop:eu-central:v2:session:$key:cart:items:last-seen-by-web"
	oddSet          = "SET " + oddKey + " $value:333"
)

// reads and writes are minor rows, which should be no slower than on the peers.
func reads(command template, pipeline int) throughput {
	return throughput{command: command, pipeline: pipeline, brief: true, atLeast: 1}
}

func writes(command template, pipeline int) throughput {
	t := reads(command, pipeline)
	t.write = true
	return t
}

func (t throughput) over(connections int) throughput { t.connections = connections; return t }
func (t throughput) byZipf() throughput              { t.skewed = true; return t }
func (t throughput) aiming(ratio float64) throughput { t.atLeast = ratio; return t }

func (t throughput) major(ratio float64) throughput {
	t.brief, t.atLeast = false, ratio
	return t
}

// rate is a row whose title ends with the form of its load.
func rate(id, title string, t throughput) row {
	if t.skewed {
		title += ", Zipf keys"
	}
	if t.connections > 0 {
		title += fmt.Sprintf(", %d connection%s", t.connections, strings.Repeat("s", min(t.connections-1, 1)))
	}
	if t.pipeline == 1 {
		return row{id, title + ", no pipeline", t}
	}
	return row{id, fmt.Sprintf("%s, pipeline %d", title, t.pipeline), t}
}

var (
	singleGet = rate("single-get-1", "1 node, `GET`", reads(getKey, 1))
	singleSet = rate("single-set-1", "1 node, `SET`", writes(setKey, 1))
)

var wideScenarios = []scenario{
	{againstUnsafePeers, million, setString, []row{
		rate("unsafe-set-32", "3 nodes, durable `SET` against peers with no disk", writes(setKey, 32).major(0.8)),
	}},
	{asyncNodes, million, setString, []row{
		rate("async-set-1", "3 nodes, `durability async`, `SET`", writes(setKey, 1).major(1)),
		rate("async-set-32", "3 nodes, `durability async`, `SET`", writes(setKey, 32).major(1.25)),
	}},
	{threeNodes, 100_000, nil, slices.Concat(
		durableWrites("list", "LPUSH {$key}l $value"),
		durableWrites("hash", "HSET {$key}h field:# $value"),
		durableWrites("set", "SADD {$key}s member:########"),
		durableWrites("zset", "ZADD {$key}z 1###### member:#"),
		durableWrites("stream", "XADD {$key}x * field $value"),
		durableWrites("bitmap", "SETBIT {$key}b 1### 1"),
		durableWrites("hyperloglog", "PFADD {$key}p member:########"),
		durableWrites("geo", "GEOADD {$key}g 13.#### 52.#### member:#"),
	)},
	{oneDurableNode, million, setString, []row{
		rate("single-get-32", "1 node, `GET`", reads(getKey, 32).major(2)),
		singleGet,
		rate("single-get-alone", "1 node, `GET`", reads(getKey, 1).over(1)),
		rate("single-get-crowd", "1 node, `GET`", reads(getKey, 1).over(2000)),
		rate("single-get-zipf", "1 node, `GET`", reads(getKey, 32).byZipf()),
		rate("single-mget", "1 node, `MGET` of 10", reads("MGET $key"+template(strings.Repeat(" $next", 9)), 4)),
		{"single-scan", "1 node, keys found by `SCAN COUNT 100`", scanning{reads("", 1)}},
		rate("single-set-32", "1 node, `SET`", writes(setKey, 32).major(2)),
		singleSet,
		rate("single-set-alone", "1 node, `SET`", writes(setKey, 1).over(1)),
		rate("single-set-crowd", "1 node, `SET`", writes(setKey, 1).over(2000)),
		rate("single-set-zipf", "1 node, `SET`", writes(setKey, 32).byZipf()),
		rate("single-mset", "1 node, `MSET` of 10", writes("MSET $key $value"+template(strings.Repeat(" $next $value", 9)), 4)),
		rate("single-multi", "1 node, `MULTI` of a read and two writes", writes("MULTI; GET $key; SET $key $value; INCR count:###; EXEC", 8)),
		rate("single-set-expiring", "1 node, `SET EX`", writes("SET $key $value EX 1###", 32)),
		rate("single-get-expiring", "1 node, `GET` of keys that expire", reads(getKey, 32)),
	}},
	{oneDurableNode, 10 * million, setString, []row{
		rate("tenfold-get", "1 node, 10M keys, `GET`", reads(getKey, 32)),
		rate("tenfold-set", "1 node, 10M keys, `SET`", writes(setKey, 32)),
	}},

	// Unlike all the other rows in its sizes and depths, to check that what is tuned on those carries over.
	{oneDurableNode, 300_000, []template{oddSet}, []row{
		rate("odd-get", "1 node, keys of 71 B, values of 333 B, `GET`", reads("GET "+oddKey, 7).over(13)),
		rate("odd-set", "1 node, keys of 71 B, values of 333 B, `SET`", writes(oddSet, 7).over(13)),
		rate("odd-get-deep", "1 node, keys of 71 B, values of 333 B, `GET`", reads("GET "+oddKey, 200).over(5)),
		rate("odd-set-wide", "1 node, keys of 71 B, values of 333 B, `SET`", writes(oddSet, 3).over(300)),
	}},

	sized(oneDurableNode, "16 B", 16, million, 32, 0),
	sized(oneDurableNode, "1 KB", 1<<10, 200_000, 32, 0),
	sized(oneDurableNode, "100 KB", 100<<10, 2000, 1, 0),
	sized(oneDurableNode, "10 MB", 10<<20, 20, 1, 4),
	sized(threeNodes, "1 KB", 1<<10, 100_000, 32, 0),
	sized(threeNodes, "100 KB", 100<<10, 1000, 1, 0),

	huge("list", "RPUSH big $key", "LINDEX big 1#####", "LPUSH big $key; RPOP big"),
	huge("hash", "HSET big $key $value", "HGET big $key", "HSET big $key $value"),
	huge("set", "SADD big $key", "SISMEMBER big $key", "SREM big $key; SADD big $key"),
	huge("zset", "ZADD big 1###### $key", "ZRANK big $key", "ZADD big 1###### $key"),
	huge("stream", "XADD big * field $key", "XREVRANGE big + - COUNT 10", "XADD big MAXLEN ~ 1000000 * field $key"),

	{oneDurableNode, 10_000, nil, []row{
		scripted("script-lock", "lock and unlock by script", "SET lock:$key token NX PX 10000; "+evalsha(unlockScript)+"lock:$key token"),
		scripted("script-limiter", "sliding-window script", evalsha(slidingWindowScript)+"limit:$key 1000 20 ########"),
		scripted("script-jobs", "scripts that add and take a job",
			evalsha(addJobScript)+`jobs:$key $value {"attempts":3,"lifo":false}; `+evalsha(takeJobScript)+"jobs:$key"),
		rate("blocking-queue", "1 node, `BLPOP` and `RPUSH`",
			throughput{command: "BLPOP jobs 0; RPUSH jobs $value", write: true, pipeline: 1, brief: true, prepare: queueFewJobs, atLeast: 1}),
		rate("stream-group", "1 node, `XADD` and `XREADGROUP`", throughput{
			command: "XADD events:$key * field $value; XREADGROUP GROUP workers worker COUNT 1 STREAMS events:$key >",
			write:   true, pipeline: 16, brief: true, prepare: createGroups, atLeast: 1,
		}),
		{"publish-1", "1 node, `PUBLISH` to 1 subscriber, pipeline 32", publishing(1, 32)},
		{"publish-100", "1 node, `PUBLISH` to 100 subscribers, no pipeline", publishing(100, 1)},
	}},

	{threeNodes, million, setString, slices.Concat(latencyRows(clusterStrings.rows[1]), latencyRows(clusterStrings.rows[2]))},
	{oneDurableNode, million, setString, slices.Concat(latencyRows(singleGet), latencyRows(singleSet))},
	{threeNodes, million, setString, costRows(clusterStrings.rows)},

	{oneDefaultNode, 0, nil, []row{{"memory-idle", "Resident memory, no keys", idleMemory{}}}},
	{oneDefaultNode, million, setString, []row{{"memory-per-key", "Memory for each of 1M strings", memoryPerKey{memory{atMost: 1}}}}},
	{oneDefaultNode, 10 * million, setString, []row{{"tenfold-memory", "Memory for each of 10M strings", memoryPerKey{memory{atMost: 1}}}}},
	{oneDefaultNode, million, tenItems("RPUSH $key", "item:@:######"), []row{{"memory-lists", "Resident memory, 1M lists of 10 items", memory{atMost: 1}}}},
	{oneDefaultNode, 100_000, slices.Repeat([]template{"XADD $key * field $value"}, 10), []row{
		{"memory-streams", "Resident memory, 100,000 streams of 10 entries", memory{atMost: 1}},
	}},
	{oneDefaultNode, million, []template{"SETBIT $key 1999 1"}, []row{{"memory-bitmaps", "Resident memory, 1M bitmaps of 250 bytes", memory{atMost: 1}}}},
	{oneDefaultNode, million, tenItems("PFADD $key", "member:@:####"), []row{
		{"memory-hyperloglogs", "Resident memory, 1M HyperLogLogs of 10", memory{atMost: 1}},
	}},
	hugeMemory("list", "RPUSH big $key"), hugeMemory("hash", "HSET big $key $value:16"), hugeMemory("set", "SADD big $key"),
	hugeMemory("zset", "ZADD big 1###### $key"), hugeMemory("stream", "XADD big * field $key"),
}

func commandNames(t template) string {
	var names []string
	for command := range strings.SplitSeq(string(t), "; ") {
		names = append(names, "`"+strings.Fields(command)[0]+"`")
	}
	return strings.Join(names, " and ")
}

func durableWrites(name string, command template) []row {
	title := "3 nodes, " + name + ", " + commandNames(command)
	return []row{rate("cluster-"+name+"-write-1", title, writes(command, 1).aiming(1.5)), rate("cluster-"+name+"-write-32", title, writes(command, 32).aiming(2))}
}

// sized is GET and SET with values of one size.
func sized(s shape, size string, sizeBytes, keys, pipeline, connections int) scenario {
	id, title := "size-"+strings.ToLower(strings.ReplaceAll(size, " ", "")), "1 node, "
	if s.clustered {
		id, title = "cluster-"+id, "3 nodes, "
	}
	set := template(fmt.Sprintf("SET $key $value:%d", sizeBytes))
	return scenario{s, keys, []template{set}, []row{
		rate(id+"-get", title+"`GET` of "+size, reads(getKey, pipeline).over(connections)),
		rate(id+"-set", title+"`SET` of "+size, writes(set, pipeline).over(connections)),
	}}
}

// huge is a read and a write of one key with a million elements.
func huge(name string, fill, read, write template) scenario {
	title := "1 node, " + name + " of 1M, "
	return scenario{oneDurableNode, million, []template{fill}, []row{
		rate("huge-"+name+"-read", title+commandNames(read), reads(read, 32)),
		rate("huge-"+name+"-write", title+commandNames(write), writes(write, 32)),
	}}
}

func hugeMemory(name string, fill template) scenario {
	return scenario{oneDefaultNode, 5 * million, []template{fill}, []row{{"memory-huge-" + name, "Resident memory, one " + name + " of 5M", memory{atMost: 1}}}}
}

func scripted(id, title string, command template) row {
	load := writes(command, 8).aiming(0.7)
	load.prepare = loadScripts
	return rate(id, "1 node, "+title, load)
}

func costRows(rates []row) (rows []row) {
	for _, r := range rates {
		rows = append(rows, row{r.id + "-cpu", r.title + ": processor time for each", processorTime{lowerIsBetter{hasNoTarget: true}, r.metric.(throughput)}})
	}
	return rows
}
