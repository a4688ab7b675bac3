package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
)

func TestClientsOfAPublishedPortAreToldPublishedAddresses(t *testing.T) {
	t.Parallel()
	f := prepare(t, sharded)
	var published []string
	for _, node := range f.Nodes {
		port, release, err := localcluster.ReservePort()
		must(t, err)
		t.Cleanup(release)
		published = append(published, fmt.Sprint("localhost:", port))
		setFlag(node, "--published-address", published[len(published)-1])
	}
	must(t, f.Start())
	f.healthy()

	outside := redis.NewClient(&redis.Options{Addr: published[0]})
	defer outside.Close()
	told := fmt.Sprint(outside.Get(patiently(t), f.key(1, "k")), outside.ClusterSlots(patiently(t)), outside.ClusterShards(patiently(t)), outside.ClusterNodes(patiently(t))) //nolint:staticcheck // clients still route by it
	mentions(t, told, published...)
	inside := answerOf(t, f.Nodes[0], "CLUSTER", "NODES")
	for _, node := range f.Nodes {
		mentions(t, inside, node.Addr)
		if strings.Contains(told, node.Addr) || strings.Contains(told, fmt.Sprint(" ", node.Port, " ")) {
			t.Errorf("a client outside is told of %s: %s", node.Addr, told)
		}
	}
}
