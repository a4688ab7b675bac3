package examples

import (
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
)

const (
	stormClients = 16
	stormKills   = 2
)

// A storm is a scene with a cluster of its own, whose leaders are killed.
type storm struct {
	scene
	cluster *localcluster.Cluster
	clients []redis.UniversalClient // half use a gateway, and all resend some commands
}

func newStorm(t *testing.T) storm {
	if testing.Short() {
		t.Skip("kills leaders")
	}
	begin(t)
	cluster, err := startSharded()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	s := storm{scene: newScene(t, redis.UniversalOptions{Addrs: cluster.Addrs()}), cluster: cluster}
	for i := range stormClients {
		client := s.connect([]redis.UniversalOptions{s.options, gatewayOptions(cluster)}[i%2])
		client.AddHook(resendOneIn(8))
		s.clients = append(s.clients, client)
	}
	return s
}

// run has the clients do tasks 0 to count-1, in rounds. In the midst of each, it kills the node that leads the key.
func (s storm) run(key string, count int, do func(client redis.UniversalClient, task int)) {
	perRound := count / stormKills
	kills := 0
	for round := range stormKills {
		tasks := make(chan int)
		var clients sync.WaitGroup
		for _, client := range s.clients {
			clients.Go(func() {
				for task := range tasks {
					do(client, task)
				}
			})
		}
		var victim *localcluster.Node
		for i := range perRound {
			switch i {
			case perRound / 4:
				victim = s.leader(key)
			case perRound/4 + stormClients: // by now the clients are busy again
				victim.Kill()
				kills++
			}
			tasks <- round*perRound + i
		}
		close(tasks)
		clients.Wait()
		if kills != round+1 || s.leader(key) == victim {
			s.Fatal("no leader was killed during the work")
		}
		s.ok(victim.Start())
		s.ok(s.cluster.WaitHealthy(s.ctx))
	}
	s.until("the test's own client to find the leader", func() error { return s.client.Exists(s.ctx, key).Err() })
}

// leader returns the node that serves the key, where the others redirect.
func (s storm) leader(key string) (leader *localcluster.Node) {
	s.eventually("a leader", func() bool {
		for _, leader = range s.cluster.Nodes {
			if leader.Do(s.ctx, "EXISTS", key).Err() == nil {
				return true
			}
		}
		return false
	})
	return leader
}
