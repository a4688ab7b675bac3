//go:build peers

package e2e

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

func TestSentinelRepliesAreShapedAsRedisSentinels(t *testing.T) {
	t.Parallel()
	server, err := localcluster.Redis72.Program("redis-server")
	must(t, err)
	f := startWatched(t, singleShard)
	peers, err := localcluster.StartRedisSentinel(patiently(t), server, time.Minute, "--save", "")
	must(t, err)
	defer peers.Close()

	ids, numbers := regexp.MustCompile(`\b[0-9a-f]{40}\b`), regexp.MustCompile(`\d+`)
	shape := func(c *oracle.Conn, line string) string {
		reply, err := c.Do(strings.Fields(line)...)
		must(t, err)
		return numbers.ReplaceAllString(ids.ReplaceAllString(reply.String(), "ID"), "N")
	}
	for _, proto := range []int{2, 3} {
		own, peer := oracle.Dial(t, f.Nodes[0].AddrOf("sentinel-port"), proto), oracle.Dial(t, peers.Nodes[0].AddrOf("sentinel-port"), proto)
		for line := range strings.SplitSeq("SENTINEL MASTERS; SENTINEL MASTER mymaster; SENTINEL REPLICAS mymaster; SENTINEL SLAVES mymaster; "+
			"SENTINEL SENTINELS mymaster; SENTINEL GET-MASTER-ADDR-BY-NAME mymaster; SENTINEL CKQUORUM mymaster; SENTINEL MYID; "+
			"SENTINEL GET-MASTER-ADDR-BY-NAME other; SENTINEL MASTER other; SENTINEL REPLICAS other; SENTINEL SENTINELS other; "+
			"SENTINEL CKQUORUM other; SENTINEL FAILOVER other; SENTINEL MASTER; SENTINEL nothing; SENTINEL; "+
			"ROLE; HELLO; PING; INFO sentinel; INFO keyspace; GET a; SELECT 0; PUBLISH a b; CLIENT TRACKING ON OPTIN; ACL WHOAMI; "+
			"COMMAND INFO get; SUBSCRIBE +switch-master; PSUBSCRIBE *; PING", "; ") {
			eventually(t, line+" to match", func(context.Context) error {
				got, want := shape(own, line), shape(peer, line)
				return expect(got == want, "in RESP%d:\ngot  %s\nwant %s", proto, got, want)
			})
		}
	}
}
