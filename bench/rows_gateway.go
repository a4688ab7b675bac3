package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"flotilla/localcluster"
)

const gatewayPort = "gateway-port"

var (
	threeGateways = shape{clustered: true, ports: []string{gatewayPort}}

	pipelinedGet = throughput{command: "GET $key", pipeline: 32}
	pipelinedSet = throughput{command: "SET $key $value", write: true, pipeline: 32}
)

var gatewayScenarios = []scenario{
	{threeGateways, million, setString, []row{
		{"gateway-get", "3 gateways, `GET`, pipeline 32, against a cluster client", gatewayRate{pipelinedGet, directly, 0.6}},
		{"gateway-twemproxy", "3 gateways, `GET`, pipeline 32, against 3 twemproxies before 3 Redis servers", gatewayRate{pipelinedGet, throughTwemproxy, 1.5}},
		{"gateway-set", "3 gateways, `SET`, pipeline 32, against a cluster client", gatewayRate{pipelinedSet, directly, 0.6}},
		{"gateway-twemproxy-1", "3 gateways, `GET`, no pipeline, against 3 twemproxies before 3 Redis servers", gatewayRate{reads(getKey, 1).major(1), throughTwemproxy, 1}},
	}},
	{threeGateways, 1000, setString, []row{
		{"gateway-hot-key", "One hot key through 3 gateways: reads that its leader handles", figure{observeHotKey, "share", "%.1f%%", 50, false}},
	}},
}

// gatewayRate is a load through the gateways, against the same load sent another way in the same round. Its samples are such pairs.
type gatewayRate struct {
	load    throughput
	versus  func(context.Context, *options, *testbed, throughput) (samples, error)
	atLeast float64
}

func (gatewayRate) isLoad() {}

func (gatewayRate) rounds(o *options, sys *system) int {
	if sys.isPeer() {
		return 0
	}
	return o.rounds
}

func (g gatewayRate) measure(ctx context.Context, o *options, bed *testbed) (samples, error) {
	own, err := g.load.measure(ctx, o, &testbed{generator: anyKeyTo(bed.gateways(), bed.allKeys())})
	if err == nil {
		err = bed.settle(ctx)
	}
	if err != nil {
		return nil, err
	}
	other, err := g.versus(ctx, o, bed, g.load)
	return slices.Concat(own, other), err
}

func unpair(pairs samples) (own, other samples) {
	for pair := range slices.Chunk(pairs, 2) {
		own, other = append(own, pair[0]), append(other, pair[1])
	}
	return own, other
}

func (g gatewayRate) format(pairs samples) string {
	own, other := unpair(pairs)
	return g.load.format(own) + " against " + g.load.format(other)
}

func (g gatewayRate) target() string { return fmt.Sprintf("≥ %g×", g.atLeast) }

func (g gatewayRate) judge(r results) (string, verdict) {
	if len(r[flotilla]) == 0 {
		return "", ""
	}
	own, other := unpair(r[flotilla])
	ratio := own.typical() / other.typical()
	return fmt.Sprintf("%.2f×", ratio), verdictOf(ratio >= g.atLeast)
}

func directly(ctx context.Context, o *options, bed *testbed, load throughput) (samples, error) {
	return load.measure(ctx, o, bed)
}

func (b *testbed) gateways() (addrs []string) {
	for _, node := range b.Nodes {
		addrs = append(addrs, node.AddrOf(gatewayPort))
	}
	return addrs
}

func (b *testbed) allKeys() (keys []key) {
	for _, m := range b.generator.masters {
		keys = append(keys, m.keys...)
	}
	return keys
}

// anyKeyTo returns a generator, without connections, whose variants send every key to every address.
func anyKeyTo(addrs []string, keys []key) *generator {
	g := new(generator)
	for _, addr := range addrs {
		g.masters = append(g.masters, &master{addr: netip.MustParseAddrPort(addr), keys: keys})
	}
	return g
}

// observeHotKey compares the commands that a key's leader executes with the reads that the other nodes answer.
func observeHotKey(ctx context.Context, bed *testbed) (observation, error) {
	const length = 3 * time.Second
	owner := bed.generator.masters[0]
	g, err := anyKeyTo(bed.gateways(), slices.Repeat(owner.keys[:1], pipelinedGet.pipeline)).variant(connectionCount, false)
	if err != nil {
		return nil, err
	}
	defer g.close()
	for _, node := range bed.Nodes {
		err = errors.Join(err, node.Do(ctx, "CONFIG", "RESETSTAT").Err())
	}
	if err == nil {
		_, err = g.during(ctx, newPipeline(pipelinedGet.command, pipelinedGet.pipeline, ""), length)
	}
	count := func(node *localcluster.Node, field string) float64 {
		info, infoErr := node.Info(ctx)
		n, parseErr := strconv.ParseFloat(info[field], 64)
		err = errors.Join(err, infoErr, parseErr)
		return n
	}
	var handled, leased float64
	for _, node := range bed.Nodes {
		if leased += count(node, "leased_reads"); node.Addr == owner.addr.String() {
			handled = count(node, "total_commands_processed")
		}
	}
	return observation{"share": 100 * handled / (handled + leased)}, err
}
