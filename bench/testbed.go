package main

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
	"flotilla/slots"
)

// A system is a server under test.
type system struct {
	id    string
	title string
	peer  localcluster.Peer // empty for Flotilla
	flags []string          // a peer's
	// program is set for another build of Flotilla, which is shown but not judged.
	program string
}

func (s *system) isPeer() bool     { return s.peer != "" }
func (s *system) hasThreads() bool { return len(s.flags) > 0 }

var (
	flotilla = &system{id: "flotilla", title: "Flotilla"}
	redis88  = &system{id: "redis", title: "Redis 8.8", peer: localcluster.Redis88}
	valkey   = &system{id: "valkey", title: "Valkey 9.1", peer: localcluster.Valkey91}

	peers      = []*system{redis88, valkey, withThreads(redis88), withThreads(valkey)}
	allSystems = append([]*system{flotilla}, peers...)
)

// withThreads is a peer with an I/O thread for each processor.
func withThreads(peer *system) *system {
	return &system{id: peer.id + "-io", title: strings.Fields(peer.title)[0] + ", threads", peer: peer.peer, flags: []string{"--io-threads", strconv.Itoa(runtime.NumCPU())}}
}

// A shape is a deployment of Flotilla with default settings, and the peers' set-up that it is compared with.
type shape struct {
	clustered   bool // three shards of three copies
	spares      int  // nodes that a row may add; a peer has them from the start, as masters without slots
	proxied     bool
	ports       []string // Flotilla's further ones, by directive
	ownFlags    []string
	peerFlags   []string
	peerTrailer template // follows each pipeline of writes
	// start, unless nil, starts a deployment that the other fields cannot describe.
	start func(context.Context, *options, *system) (*localcluster.Cluster, error)
}

var (
	syncAlways = []string{"--appendonly", "yes", "--appendfsync", "always", "--save", ""}

	threeNodes     = shape{clustered: true, peerFlags: syncAlways, peerTrailer: "WAITAOF 1 1 0"}
	oneDurableNode = shape{peerFlags: syncAlways}
	oneDefaultNode = shape{}
	// The peer keeps nothing on disk here, which is to its advantage.
	growingToFour = shape{clustered: true, spares: 1, peerFlags: []string{"--save", ""}}
)

const (
	fillPipeline  = 128
	settleTimeout = 2 * time.Minute
)

// A testbed is one system running in one scenario, with its data filled in.
type testbed struct {
	*localcluster.Cluster
	generator *generator
	trailer   template
	keys      int
	idleBytes int64 // resident in the first node before it was filled
	observed  observation
	round     int                          // of the present row, on these servers
	waits     map[pacedRun][]time.Duration // sorted
}

func newTestbed(ctx context.Context, o *options, sys *system, s scenario) (*testbed, error) {
	cluster, err := startCluster(ctx, o, sys, s.shape)
	if err != nil {
		return nil, err
	}
	bed := &testbed{Cluster: cluster, keys: s.keys, waits: map[pacedRun][]time.Duration{}}
	if sys.isPeer() {
		bed.trailer = s.shape.peerTrailer
	}
	if bed.idleBytes, err = residentBytes(bed.Nodes[0].Pid()); err == nil {
		err = bed.fill(ctx, s)
	}
	if err != nil {
		bed.close()
		return nil, fmt.Errorf("filling: %w", err)
	}
	return bed, nil
}

func (o *options) programOf(sys *system) (string, error) {
	if !sys.isPeer() {
		return filepath.Abs(cmp.Or(sys.program, o.program))
	}
	return sys.peer.Program("redis-server")
}

func startCluster(ctx context.Context, o *options, sys *system, s shape) (*localcluster.Cluster, error) {
	if s.start != nil {
		return s.start(ctx, o, sys)
	}
	program, err := o.programOf(sys)
	if err != nil {
		return nil, err
	}
	if !sys.isPeer() {
		settings := localcluster.Options{Program: program, Flags: slices.Concat(s.ownFlags, o.serverFlags), Spares: s.spares, Proxied: s.proxied, Ports: s.ports}
		if o.profiler != nil {
			settings.Ports = append(slices.Clip(settings.Ports), httpPort)
		}
		if s.clustered {
			settings.Nodes, settings.Sharded = 3, true
		}
		return localcluster.StartFlotilla(ctx, settings)
	}
	settings := localcluster.RedisOptions{Program: program, Flags: slices.Concat(s.peerFlags, sys.flags, o.peerFlags)}
	if s.clustered {
		settings.Masters, settings.Slotless, settings.Replicas = 3+s.spares, s.spares, 2
	}
	return localcluster.StartRedis(ctx, settings)
}

func (b *testbed) close() {
	if b.generator != nil {
		b.generator.close()
	}
	b.Close()
}

func (b *testbed) fill(ctx context.Context, s scenario) error {
	masters, err := b.dealKeys(ctx, s)
	if err != nil {
		return err
	}
	if b.generator, err = newGenerator(masters, connectionCount); err != nil {
		return err
	}
	for _, command := range s.fill {
		if err := b.generator.once(ctx, newPipeline(command, command.fillDepth(), b.trailer)); err != nil {
			return err
		}
	}
	// Some reads cannot show a miss in their reply, so make sure here that there will be none.
	for _, m := range masters {
		node := b.Nodes[slices.Index(b.Addrs(), m.addr.String())]
		held, err := node.Do(ctx, "DBSIZE").Int()
		if err != nil {
			return err
		}
		if held < len(m.keys) && len(s.fill) > 0 && strings.Contains(strings.Fields(string(s.fill[0]))[1], "$key") {
			return fmt.Errorf("%s holds %d keys of the %d written", node.Addr, held, len(m.keys))
		}
	}
	return nil
}

// fillDepth keeps a pipeline of large values to about a megabyte.
func (t template) fillDepth() int {
	request, _ := t.encode()
	return max(min(fillPipeline, million/len(request)), 1)
}

// dealKeys gives each of the scenario's keys to the master of its slot.
func (b *testbed) dealKeys(ctx context.Context, s scenario) ([]*master, error) {
	ranges, err := b.slotRanges(ctx, s.shape)
	if err != nil {
		return nil, err
	}
	var masters []*master
	var owners [slots.Count]*master
	for _, r := range ranges {
		addr, err := netip.ParseAddrPort(r.Nodes[0].Addr)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(masters, func(m *master) bool { return m.addr == addr })
		if i < 0 {
			i, masters = len(masters), append(masters, &master{addr: addr})
		}
		for slot := r.Start; slot <= r.End; slot++ {
			owners[slot] = masters[i]
		}
	}
	if slot := slices.Index(owners[:], nil); slot >= 0 {
		return nil, fmt.Errorf("slot %d has no master", slot)
	}
	for id := range s.keys {
		k := makeKey(id)
		owner := owners[slots.Of(k[:])]
		owner.keys = append(owner.keys, k)
	}
	return masters, nil
}

func (b *testbed) slotRanges(ctx context.Context, s shape) ([]redis.ClusterSlot, error) {
	addr := b.Nodes[0].Addr
	if !s.clustered {
		return []redis.ClusterSlot{{End: slots.Count - 1, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
	}
	client := redis.NewClient(&redis.Options{Addr: addr, Protocol: 2})
	defer client.Close()
	return client.ClusterSlots(ctx).Result() //nolint:staticcheck // Clients still route by it, and it names just the master.
}

// settle waits for the snapshots that earlier work caused, so that a row pays only for its own.
func (b *testbed) settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	return localcluster.Wait(ctx, "snapshots to finish", func(ctx context.Context) error {
		for _, node := range b.Nodes {
			info, err := node.Info(ctx)
			if err != nil {
				return err
			}
			for _, field := range []string{"rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"} {
				if info[field] == "1" {
					return fmt.Errorf("%s has %s:1", node.Addr, field)
				}
			}
		}
		return nil
	})
}
