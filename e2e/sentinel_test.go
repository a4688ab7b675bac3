package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
	"flotilla/localcluster"
)

func startWatched(t *testing.T, s shape) *fleet {
	f := prepareWith(t, s, localcluster.Options{Ports: []string{"sentinel-port"}})
	must(t, f.Start())
	f.healthy()
	return f
}

func sentinelAt(t *testing.T, options redis.Options) *redis.SentinelClient {
	client := redis.NewSentinelClient(&options)
	t.Cleanup(func() { client.Close() })
	return client
}

func sentinelOf(t *testing.T, node *localcluster.Node) *redis.SentinelClient {
	return sentinelAt(t, redis.Options{Addr: node.AddrOf("sentinel-port"), ReadTimeout: patience})
}

// sentinelsSettle waits until every running node names the one that leads and takes a write.
func (f *fleet) sentinelsSettle() (master *localcluster.Node) {
	f.t.Helper()
	sentinels := map[*localcluster.Node]*redis.SentinelClient{}
	for _, node := range f.Nodes {
		if node.Running() {
			sentinels[node] = sentinelOf(f.t, node)
		}
	}
	eventually(f.t, "the Sentinels to name the leader", func(ctx context.Context) error {
		var named, leading []string
		for node, sentinel := range sentinels {
			named = append(named, strings.Join(sentinel.GetMasterAddrByName(ctx, "mymaster").Val(), ":"))
			if info, _ := node.Info(ctx); info["role"] == "master" {
				master, leading = node, append(leading, node.Addr)
			}
		}
		if len(leading) != 1 || !slices.Equal(slices.Compact(named), leading) {
			return fmt.Errorf("they name %v, and %v lead", named, leading)
		}
		return master.Do(ctx, "SET", "settled", 1).Err()
	})
	return master
}

// A tally has clients add unique members to a set of their own, and remembers which were acknowledged.
type tally struct {
	fleet        *fleet
	stop         func()
	mu           sync.Mutex
	acknowledged map[string][]any // by client
}

// tallySentinelClients starts go-redis's and rueidis's, which know only the given Sentinels at first.
func (f *fleet) tallySentinelClients(addrs ...string) *tally {
	goRedis := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "mymaster", SentinelAddrs: addrs})
	f.t.Cleanup(func() { goRedis.Close() })
	var other rueidis.Client
	eventually(f.t, "rueidis to connect", func(context.Context) (err error) {
		other, err = rueidis.NewClient(rueidis.ClientOption{InitAddress: addrs, Sentinel: rueidis.SentinelOption{MasterSet: "mymaster"}})
		return err
	})
	f.t.Cleanup(other.Close)

	var writers sync.WaitGroup
	ctx, cancel := context.WithCancel(f.t.Context())
	t := &tally{fleet: f, stop: func() { cancel(); writers.Wait() }, acknowledged: map[string][]any{"go-redis": nil, "rueidis": nil}}
	f.t.Cleanup(t.stop)
	for client, add := range map[string]func(member string) error{
		"go-redis": func(member string) error { return goRedis.SAdd(ctx, "go-redis", member).Err() },
		"rueidis": func(member string) error {
			return other.Do(ctx, other.B().Sadd().Key("rueidis").Member(member).Build()).Error()
		},
	} {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if member := fmt.Sprint(n); add(member) == nil {
					t.mu.Lock()
					t.acknowledged[client] = append(t.acknowledged[client], member)
					t.mu.Unlock()
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	t.progresses()
	return t
}

// progresses waits until each client has made writes that began after the call.
func (t *tally) progresses() {
	t.fleet.t.Helper()
	wanted := map[string]int{}
	eventually(t.fleet.t, "the clients to write", func(context.Context) (stalled error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		for client, members := range t.acknowledged {
			if wanted[client] == 0 {
				wanted[client] = len(members) + 5
			}
			stalled = errors.Join(stalled, expect(len(members) >= wanted[client], "%s is stuck", client))
		}
		return stalled
	})
}

func (t *tally) lostNothing() {
	t.stop()
	for client, members := range t.acknowledged {
		present, err := t.fleet.do(append([]any{"SMISMEMBER", client}, members...)...).BoolSlice()
		must(t.fleet.t, err)
		must(t.fleet.t, expect(!slices.Contains(present, false), "a write of %s was acknowledged, and is gone", client))
	}
}

func TestSentinelClientsFollowTheLeader(t *testing.T) {
	t.Parallel()
	f := startWatched(t, singleShard)
	ctx, first := patiently(t), f.sentinelsSettle()
	writes := f.tallySentinelClients(first.AddrOf("sentinel-port")) // they must discover the others
	events := sentinelOf(t, f.others(first)[0]).Subscribe(ctx, "+switch-master")
	_, err := events.Receive(ctx)
	must(t, err)

	first.Kill()
	second := f.sentinelsSettle()
	for announced := ""; !strings.HasSuffix(announced, fmt.Sprint(" 127.0.0.1 ", second.Port)); {
		event, err := events.ReceiveMessage(ctx)
		must(t, err)
		announced = event.Payload
	}
	writes.progresses()
	mentions(t, sentinelOf(t, second).CkQuorum(ctx, "mymaster").String(), "usable Sentinels")
	must(t, first.Start())
	f.healthy()
	writes.progresses()

	// This pool's connections are idle while their node is demoted.
	pooled := redis.NewFailoverClient(f.SentinelOptions())
	defer pooled.Close()
	eventually(t, "a write", func(ctx context.Context) error { return pooled.Set(ctx, "pooled", 1, 0).Err() })
	demoted := f.sentinelsSettle()
	eventually(t, "a failover", func(ctx context.Context) error { return sentinelOf(t, second).Failover(ctx, "mymaster").Err() })
	eventually(t, "another master", func(context.Context) error { return expect(f.sentinelsSettle() != demoted, "it is the same") })
	eventually(t, "a write", func(ctx context.Context) error { return pooled.Set(ctx, "pooled", 2, 0).Err() })
	writes.progresses()

	// Everything restarts, in any order.
	f.Kill()
	for _, i := range testseed.Random(t).Perm(len(f.Nodes)) {
		must(t, f.Nodes[i].Start())
		must(t, f.Nodes[i].WaitServing(ctx))
	}
	f.sentinelsSettle()
	writes.progresses()
	writes.lostNothing()
}

func TestSentinelClientsLeaveANodeThatIsCutOff(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	f := startWatched(t, singleShard.withProxy())
	ctx, old := patiently(t), f.sentinelsSettle()
	writes, sentinel := f.tallySentinelClients(old.AddrOf("sentinel-port")), sentinelOf(t, old)
	events := sentinel.Subscribe(ctx, "+sdown", "+odown")
	_, err := events.Receive(ctx)
	must(t, err)

	f.Network.Isolate(old)
	for _, channel := range []string{"+sdown", "+odown"} {
		for event := new(redis.Message); event.Channel != channel || !strings.HasPrefix(event.Payload, "master mymaster "); {
			event, err = events.ReceiveMessage(ctx)
			must(t, err)
		}
	}
	eventually(t, "no answer", func(ctx context.Context) error {
		answer := sentinel.GetMasterAddrByName(ctx, "mymaster")
		return expect(errors.Is(answer.Err(), redis.Nil), "%v", answer)
	})
	mentions(t, sentinel.Master(ctx, "mymaster").Val()["flags"], "s_down,o_down,master")
	writes.progresses()
	f.Network.Heal()
	f.sentinelsSettle()
	writes.lostNothing()
}

func TestASentinelPortIsNoDataPort(t *testing.T) {
	t.Parallel()
	node := startWatched(t, alone).Nodes[0]
	data, sentinel := oracle.Dial(t, node.Addr, 3), oracle.Dial(t, node.AddrOf("sentinel-port"), 3)
	says := func(c *oracle.Conn, line, want string) {
		t.Helper()
		reply, err := c.Do(strings.Fields(line)...)
		must(t, err)
		mentions(t, reply.String(), want)
	}
	for _, line := range []string{"GET a", "CONFIG GET port", "CONFIG nothing", "MULTI", "SHUTDOWN", "SSUBSCRIBE a"} {
		says(sentinel, line, "-ERR unknown command")
	}
	for _, line := range []string{"SENTINEL MASTERS", "SENTINEL nothing", "SENTINEL HELP"} {
		says(data, line, "-ERR unknown command 'SENTINEL'")
	}
	says(data, "COMMAND INFO sentinel", "[_]")
	says(sentinel, "COMMAND INFO get", "[_]")
	says(sentinel, "SENTINEL FAILOVER mymaster", "-NOGOODSLAVE")
	says(sentinel, "SENTINEL CKQUORUM mymaster", "+OK 1 usable")

	says(sentinel, "SUBSCRIBE +switch-master", "subscribe")
	says(data, "PUBLISH +switch-master forged", ":0")
	says(data, "CLIENT PAUSE 600000", "+OK")
	says(sentinel, "SENTINEL GET-MASTER-ADDR-BY-NAME mymaster", fmt.Sprintf(`["127.0.0.1" "%d"]`, node.Port))

	mentions(t, exits(t, 2, "serve", "--cluster-enabled", "yes", "--sentinel-port", "26379"), "sentinel-port: needs cluster-enabled no")
}

func TestWhoMayAskASentinel(t *testing.T) {
	t.Parallel()
	f := prepareSecured(t, singleShard, localcluster.Options{Password: "data", Ports: []string{"tls-port", "sentinel-port", "tls-sentinel-port"}})
	strict, shared, open := f.Nodes[0], f.Nodes[1], f.Nodes[2]
	shared.Args, open.Args = append(shared.Args, "--sentinel-pass", "watcher"), append(open.Args, "--sentinel-anonymous", "yes")
	must(t, f.Start())
	f.healthy()
	ctx := patiently(t)
	for _, c := range []struct {
		node           *localcluster.Node
		password, want string
	}{
		{strict, "", "NOAUTH"}, {strict, "watcher", "WRONGPASS"}, {strict, "data", "role-reported"},
		{shared, "", "NOAUTH"}, {shared, "other", "WRONGPASS"}, {shared, "watcher", "role-reported"}, {shared, "data", "role-reported"},
		{open, "", "role-reported"},
	} {
		sentinel := sentinelAt(t, redis.Options{Addr: c.node.AddrOf("sentinel-port"), Password: c.password})
		mentions(t, sentinel.Master(ctx, "mymaster").String(), c.want)
	}
	for node, login := range map[*localcluster.Node][]string{shared: {"AUTH", "watcher"}, open: {"HELLO", "3"}} {
		inquirer := oracle.Connect(t, "tcp", node.AddrOf("sentinel-port"))
		oracle.Must(t, inquirer, login...)
		for _, line := range []string{"SENTINEL FAILOVER mymaster", "CLIENT LIST", "CLIENT PAUSE 1", "ACL SETUSER default nopass"} {
			reply, _ := inquirer.Do(strings.Fields(line)...)
			mentions(t, reply.String(), "-NOAUTH")
		}
		for range 300 { // more than a stranger may send
			oracle.Must(t, inquirer, "PING")
		}
		reply, _ := oracle.Connect(t, "tcp", node.Addr).Do("AUTH", "watcher")
		mentions(t, reply.String(), "-WRONGPASS")
	}

	// The rules are those of the manual.
	f.do("ACL", "SETUSER", "finder", "on", ">finding", "+sentinel", "-sentinel|failover", "+ping", "+subscribe", "+unsubscribe", "+client|setname", "+client|tracking", "&[+-]*")
	for node, login := range map[*localcluster.Node]rueidis.SentinelOption{strict: {Username: "finder", Password: "finding"}, shared: {Password: "watcher"}, open: {}} {
		login.MasterSet = "mymaster"
		eventually(t, "rueidis to write", func(ctx context.Context) error {
			client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{node.AddrOf("sentinel-port")}, Password: "data", Sentinel: login})
			if err != nil {
				return err
			}
			defer client.Close()
			return client.Do(ctx, client.B().Incr().Key("n").Build()).Error()
		})
	}

	// Only its addresses tell this application from one for Redis, and it is given TLS ports alone.
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "mymaster", SentinelAddrs: []string{open.AddrOf("tls-sentinel-port")}, Password: "data", TLSConfig: f.clientTLS(),
	})
	defer client.Close()
	eventually(t, "a write", func(ctx context.Context) error { return client.Set(ctx, "k", 1, 0).Err() })
	secure := sentinelAt(t, redis.Options{Addr: open.AddrOf("tls-sentinel-port"), TLSConfig: f.clientTLS()})
	mentions(t, secure.Sentinels(ctx, "mymaster").String(), "port:"+portOf(strict.AddrOf("tls-sentinel-port")))
	events := secure.Subscribe(ctx, "+switch-master")
	_, err := events.Receive(ctx)
	must(t, err)
	eventually(t, "a failover", func(ctx context.Context) error {
		return sentinelAt(t, redis.Options{Addr: open.AddrOf("sentinel-port"), Password: "data", ReadTimeout: patience}).Failover(ctx, "mymaster").Err()
	})
	event, err := events.ReceiveMessage(ctx)
	must(t, err)
	must(t, expect(slices.ContainsFunc(f.Nodes, func(node *localcluster.Node) bool {
		return strings.HasSuffix(event.Payload, " "+portOf(node.AddrOf("tls-port")))
	}), "the event is %s", event.Payload))
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
