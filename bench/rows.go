package main

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// A scenario is a deployment with its data, and the rows that are measured on it, in order. Reads come first,
// so that they see the data as it was filled. The rows of one scenario have the same type of metric.
type scenario struct {
	shape shape
	keys  int
	fill  []template // each is sent once for every key
	rows  []row
}

// A row is one line of the report.
type row struct {
	id     string
	title  string
	metric metric
}

const million = 1_000_000

var setString = []template{"SET $key $value"}

var clusterStrings = scenario{threeNodes, million, setString, []row{
	{"cluster-get-32", "3 nodes, `GET`, pipeline 32", throughput{command: "GET $key", pipeline: 32, atLeast: 1.5}},
	{"cluster-get-1", "3 nodes, `GET`, no pipeline", throughput{command: "GET $key", pipeline: 1, atLeast: 1}},
	{"cluster-set-1", "3 nodes, `SET`, no pipeline", throughput{command: "SET $key $value", write: true, pipeline: 1, atLeast: 1.5}},
	{"cluster-set-32", "3 nodes, `SET`, pipeline 32", throughput{command: "SET $key $value", write: true, pipeline: 32, atLeast: 2}},
}}

var scenarios = slices.Concat(mainScenarios, wideScenarios, stockScenarios, cloudScenarios, cacheScenarios, restartScenarios, sentinelScenarios, importScenarios, gatewayScenarios)

var mainScenarios = []scenario{
	clusterStrings,

	// Each write nearly always changes the value: one that did not would cost no disk write.
	collection("list", "LRANGE $key 0 9", "LPUSH $key $value", tenItems("RPUSH $key", "$value")),
	collection("hash", "HGET $key field:#", "HSET $key field:# $value", tenItems("HSET $key", "field:@ $value")),
	collection("set", "SISMEMBER $key member:#", "SADD $key member:########", tenItems("SADD $key", "member:@")),
	collection("zset", "ZRANGE $key 0 9", "ZADD $key 1###### member:#", tenItems("ZADD $key", "1###### member:@")),
	collection("stream", "XRANGE $key - + COUNT 10", "XADD $key * field $value", slices.Repeat([]template{"XADD $key * field $value"}, 10)),
	collection("bitmap", "GETBIT $key 1###", "SETBIT $key 1### 1", []template{"SETBIT $key 1999 1"}),
	collection("hyperloglog", "PFCOUNT $key", "PFADD $key member:########", tenItems("PFADD $key", "member:@")),
	collection("geo", "GEOSEARCH $key FROMLONLAT 13.5 52.5 BYRADIUS 100 km ASC", "GEOADD $key 13.#### 52.#### member:#",
		tenItems("GEOADD $key", "13.#### 52.#### member:@")),

	{oneDefaultNode, 5 * million, setString, []row{
		{"memory-strings", "Resident memory, 1 node, 5M strings", memory{atMost: 0.85}},
	}},
	{oneDefaultNode, million, tenItems("HSET $key", "field:@ value:######"), []row{
		{"memory-hashes", "Resident memory, 1M hashes of 10 fields", memory{atMost: 1, versus: valkey}},
	}},
	{oneDefaultNode, million, tenItems("SADD $key", "member:@:####"), []row{
		{"memory-sets", "Resident memory, 1M sets of 10 members", memory{atMost: 1, versus: valkey}},
	}},
	{oneDefaultNode, million, tenItems("ZADD $key", "1###### member:@:####"), []row{
		{"memory-zsets", "Resident memory, 1M sorted sets of 10 members", memory{atMost: 1, versus: valkey}},
	}},

	{threeNodes, 0, nil, []row{
		{"failover", "Longest pause in writes after `kill -9` of a leader", failover{kills: 10, median: 500 * time.Millisecond, worst: time.Second}},
	}},

	{growingToFour, 3 * million, setString, []row{
		{"grow-time", "3 → 4 nodes, 3M keys, steady writes: time to balance", figure{observeGrowth, "time", "%.1f s", 1, true}},
		{"grow-errors", "3 → 4 nodes: errors other than `MOVED`", figure{observeGrowth, "errors", "%.0f", 0, false}},
		{"grow-wait", "3 → 4 nodes: longest wait of a command", figure{observeGrowth, "wait", "%.0f ms", 100, false}},
		{"grow-moved", "3 → 4 nodes: slots moved", figure{observeGrowth, "moved", "%.1f%%", 110.0 / 4, false}},
		{"grow-uneven", "3 → 4 nodes: furthest from an even share of the slots", figure{observeGrowth, "uneven", "%.2f%%", 2, false}},
		{"grow-memory", "3 → 4 nodes: old nodes' resident memory, after to before", figure{observeGrowth, "memory", "%.1f%%", 110.0 * 3 / 4, false}},
	}},
	{shape{clustered: true, spares: 9}, 0, nil, []row{
		{"idle-cpu", "12 idle nodes: share of a core for each", figure{observeIdling, "cpu", "%.1f%%", 3, false}},
		{"idle-elections", "12 idle nodes: elections", figure{observeIdling, "elections", "%.0f", 0, false}},
	}},
	idleMessages(3),
	idleMessages(12),
}

// idleMessages counts what each node of an idle cluster sends.
func idleMessages(nodes int) scenario {
	size := strconv.Itoa(nodes)
	return scenario{shape{clustered: true, spares: nodes - 3, proxied: true}, 0, nil, []row{
		{"messages-gossip-" + size, size + " idle nodes: gossip messages from each", figure{observeIdling, "gossip", "%.0f/s", -1, false}},
		{"messages-raft-" + size, size + " idle nodes: Raft messages from each", figure{observeIdling, "raft", "%.0f/s", -1, false}},
	}}
}

// collection is a main read and a main write of one type, on 100,000 keys.
func collection(name string, read, write template, fill []template) scenario {
	title := func(command template) string {
		return "1 node, " + name + ", `" + strings.Fields(string(command))[0] + "`, pipeline 32"
	}
	return scenario{oneDurableNode, 100_000, fill, []row{
		{name + "-read", title(read), throughput{command: read, pipeline: 32, brief: true, atLeast: 1.3}},
		{name + "-write", title(write), throughput{command: write, write: true, pipeline: 32, brief: true, atLeast: 1.5}},
	}}
}

// tenItems is one command that repeats item, with @ standing for 0 to 9.
func tenItems(command, item string) []template {
	for i := range 10 {
		command += " " + strings.ReplaceAll(item, "@", strconv.Itoa(i))
	}
	return []template{template(command)}
}
