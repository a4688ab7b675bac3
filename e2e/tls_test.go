package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"flotilla/certs/certstest"
	"flotilla/cluster"
	"flotilla/localcluster"
)

// A secured fleet has certificates from an authority of its own, and so has its client.
type secured struct {
	*fleet
	authority      *certstest.Authority
	server, client certstest.Identity
}

func prepareSecured(t *testing.T, s shape, options localcluster.Options) secured {
	authority := certstest.NewAuthority(t)
	f := secured{authority: authority, server: authority.Issue("server"), client: authority.Issue("client")}
	options.Flags = slices.Concat(authority.ServerFlags(f.server), options.Flags)
	f.fleet = prepareWith(t, s, options)
	return f
}

func startSecured(t *testing.T, s shape, options localcluster.Options) secured {
	f := prepareSecured(t, s, options)
	must(t, f.Start())
	f.healthy()
	return f
}

// startTLSOnly starts a sharded cluster whose nodes have TLS at their main addresses, and no other port.
func startTLSOnly(t *testing.T, flags ...string) secured {
	f := prepareSecured(t, sharded, localcluster.Options{Flags: flags})
	for _, node := range f.Nodes {
		node.Args = append(node.Args, "--port", "0", "--tls-port", strconv.Itoa(node.Port))
	}
	must(t, f.Start())
	for _, node := range f.Nodes {
		f.statusAt(node.Addr)
	}
	return f
}

func (f secured) clientTLS() *tls.Config { return f.authority.Client(f.client) }
func (f secured) clientFlags() []string  { return f.authority.ClientFlags(f.client) }

func (f secured) connect(addr string, config *tls.Config) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, TLSConfig: config, MaxRetries: -1, DialerRetries: 1, DialTimeout: patience, ReadTimeout: patience})
	f.t.Cleanup(func() { client.Close() })
	return client
}

func (f secured) statusAt(addr string, flags ...string) (status cluster.Status) {
	args := slices.Concat([]string{"cluster", "status", "--addr", addr, "--json", "--wait", patience.String()}, f.clientFlags(), flags)
	must(f.t, json.Unmarshal([]byte(exits(f.t, 0, args...)), &status))
	return status
}

func TestRepliesNameThePortThatSuitsTheConnection(t *testing.T) {
	t.Parallel()
	f := startSecured(t, sharded, localcluster.Options{Ports: []string{"tls-port", "tls-gateway-port", "tls-http-port"}})
	ctx, first := patiently(t), f.Nodes[0]
	for _, config := range []*tls.Config{nil, f.clientTLS()} {
		var addrs []string
		for _, node := range f.Nodes {
			addrs = append(addrs, map[bool]string{true: node.Addr, false: node.AddrOf("tls-port")}[config == nil])
		}
		client := f.connect(addrs[0], config)
		ranges, err := client.ClusterSlots(ctx).Result() //nolint:staticcheck // clients still route by it
		must(t, err)
		must(t, expect(len(ranges) == 3, "CLUSTER SLOTS is %v", ranges))
		for _, r := range ranges {
			must(t, expect(slices.Contains(addrs, r.Nodes[0].Addr), "CLUSTER SLOTS names %s, which is not among %v", r.Nodes[0].Addr, addrs))
		}
		for _, addr := range addrs {
			mentions(t, client.ClusterNodes(ctx).Val(), " "+addr+"@")
			mentions(t, fmt.Sprint(client.Do(ctx, "FLOTILLA", "STATUS").Val()), `"`+addr+`"`)
		}
		eventually(t, "a redirect", func(ctx context.Context) error {
			var replies []error
			for shard := range f.shards() {
				err := client.Get(ctx, f.key(shard, "k")).Err()
				if addr, isMoved := redis.IsMovedError(err); isMoved && slices.Contains(addrs, addr) {
					return nil
				}
				replies = append(replies, err)
			}
			return fmt.Errorf("%v", replies)
		})
		shards, err := client.ClusterShards(ctx).Result()
		must(t, err)
		must(t, expect(slices.ContainsFunc(shards, func(s redis.ClusterShard) bool {
			return s.Nodes[0].Port == int64(first.Port) && fmt.Sprint("127.0.0.1:", s.Nodes[0].TLSPort) == first.AddrOf("tls-port")
		}), "CLUSTER SHARDS is %v", shards))
	}

	gateway := f.connect(first.AddrOf("tls-gateway-port"), f.clientTLS())
	for shard := range f.shards() {
		eventually(t, "a write through the gateway", func(ctx context.Context) error { return gateway.Set(ctx, f.key(shard, "k"), 1, 0).Err() })
	}

	probe := func(config *tls.Config) error {
		web := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: patience}
		response, err := web.Get("https://" + first.AddrOf("tls-http-port") + "/healthz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return expect(response.StatusCode == http.StatusOK, "the probe gave %s", response.Status)
	}
	must(t, probe(f.clientTLS()))
	must(t, expect(probe(f.authority.Client()) != nil, "the HTTP port served a client with no certificate"))
}

func TestAClusterWithOnlyTLSPorts(t *testing.T) {
	t.Parallel()
	f := startTLSOnly(t, "--tls-cluster", "yes", "--cluster-secret", "a-secret-of-a-good-length")
	for _, node := range f.statusAt(f.Nodes[0].Addr, "--sni", "server").Nodes {
		must(t, expect(slices.Contains(f.Addrs(), node.Address), "the status names %s", node.Address))
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Addrs()[:1], TLSConfig: f.clientTLS()})
	defer client.Close()
	value := strings.Repeat("0123456789", 1<<20) // more than a socket takes at once
	for shard := range f.shards() {
		eventually(t, "a large value to come back", func(ctx context.Context) error {
			if err := client.Set(ctx, f.key(shard, "large"), value, 0).Err(); err != nil {
				return err
			}
			got, err := client.Get(ctx, f.key(shard, "large")).Result()
			return expect(got == value, "%d bytes came: %v", len(got), err)
		})
	}

	status := []string{"cluster", "status", "--addr", f.Nodes[0].Addr}
	mentions(t, exits(t, 1, slices.Concat(status, f.clientFlags(), []string{"--sni", "other"})...), "not other")
	mentions(t, exits(t, 1, append(status, "--tls")...), "certificate")
	mentions(t, exits(t, 2, append(status, "--cert", f.client.CertFile)...), "--cert and --key go together")
	exits(t, 1, status...)
	mentions(t, logOf(f.Nodes[0]), "a TLS handshake failed")
	mentions(t, exits(t, 0, slices.Concat([]string{"drill", "--addr", f.Nodes[0].Addr, "--duration", "1s", "--rate", "100"}, f.clientFlags())...), "PASSED")
}

func TestCertificatesChangeWithoutARestart(t *testing.T) {
	t.Parallel()
	f := startSecured(t, alone, localcluster.Options{Ports: []string{"tls-port"}})
	ctx, node := patiently(t), f.Nodes[0]
	addr := node.AddrOf("tls-port")
	shows := func(ctx context.Context, name string) error {
		config := f.clientTLS()
		config.ServerName = name
		return f.connect(addr, config).Ping(ctx).Err()
	}
	// Its connection outlives all the changes, and is woken by another.
	waiting := make(chan *redis.StringSliceCmd)
	go func() { waiting <- f.connect(addr, f.clientTLS()).BLPop(ctx, 0, "list") }()
	eventually(t, "a blocked client", func(ctx context.Context) error {
		info, err := node.Info(ctx)
		return expect(info["blocked_clients"] == "1", "%v", err)
	})

	renewed := f.authority.Issue("renewed")
	must(t, os.Rename(renewed.KeyFile, f.server.KeyFile))
	eventually(t, "a complaint", func(context.Context) error {
		return expect(strings.Contains(logOf(node), "does not match"), "there is none")
	})
	must(t, shows(ctx, "server"))
	must(t, os.Rename(renewed.CertFile, f.server.CertFile))
	eventually(t, "the new certificate", func(ctx context.Context) error { return shows(ctx, "renewed") })

	named := f.authority.Issue("named")
	mentions(t, fmt.Sprint(node.Do(ctx, "CONFIG", "SET", "tls-cert-file", named.CertFile).Err()), "Unable to update TLS configuration")
	must(t, shows(ctx, "renewed"))
	must(t, node.Do(ctx, "CONFIG", "SET", "tls-cert-file", named.CertFile, "tls-key-file", named.KeyFile).Err())
	must(t, shows(ctx, "named"))

	must(t, expect(f.connect(addr, f.authority.Client()).Ping(ctx).Err() != nil, "a client with no certificate was served"))
	must(t, node.Do(ctx, "CONFIG", "SET", "tls-auth-clients", "no").Err())
	must(t, f.connect(addr, f.authority.Client()).RPush(ctx, "list", "element").Err())
	popped := <-waiting
	must(t, expect(slices.Equal(popped.Val(), []string{"list", "element"}), "%v", popped))

	must(t, node.Do(ctx, "CONFIG", "SET", "maxclients", "1").Err())
	// Connections that never shake hands are displaced, and keep nobody from an answer.
	var silent []net.Conn
	for range 40 {
		silent = append(silent, sendRaw(t, addr, ""))
	}
	readToEnd(t, silent[0])
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: patience}, "tcp", addr, f.clientTLS())
	must(t, err)
	defer conn.Close()
	mentions(t, readToEnd(t, conn), "max number of clients reached")
}

func TestUnusableTLSFilesStopTheStart(t *testing.T) {
	t.Parallel()
	port, release, err := localcluster.ReservePort()
	must(t, err)
	defer release()
	own := certstest.NewAuthority(t).Issue("server")
	serve := []string{"serve", "--port", "0", "--tls-port", strconv.Itoa(port)}
	mentions(t, exits(t, 1, serve...), "needs both tls-cert-file and tls-key-file")
	mentions(t, exits(t, 1, append(serve, "--tls-cert-file", own.CertFile, "--tls-key-file", own.KeyFile)...), "needs tls-ca-cert-file")
}

func TestSubcommandsTakeAPasswordFromAFileOrAVariable(t *testing.T) {
	t.Parallel()
	const password = " pass word "
	f := prepareWith(t, alone, localcluster.Options{Password: password})
	must(t, f.Start())
	f.healthy()
	status, file := []string{"cluster", "status", "--addr", f.Nodes[0].Addr}, filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte("\ufeff"+password+"\r\n"), 0o600))
	exits(t, 0, append(status, "--password-file", file)...)
	mentions(t, exits(t, 1, status...), "NOAUTH")
	mentions(t, exits(t, 2, append(status, "--password-file", file, "--password", "other")...), "not both")
	mentions(t, exits(t, 2, "drill", "--password-file", file), "need --addr")

	cmd := exec.CommandContext(patiently(t), program, status...)
	cmd.Env = []string{"FLOTILLA_PASSWORD=" + password}
	output, err := cmd.CombinedOutput()
	must(t, expect(err == nil, "%v: %s", err, output))
}
