//go:build deploy

package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"flotilla/cluster"
	"flotilla/drill"
	"flotilla/drill/load"
	"flotilla/internal/testseed"
)

const operationsPerSecond = 200

// A deployment is a running cluster, as its clients know it.
type deployment struct {
	access load.Access
	// entries are client ports whose addresses last.
	entries, gateways []string
	// movesAbout says that nodes get new addresses, which clients look up as cluster clients do.
	movesAbout bool
	stock      *load.Load
}

func (d *deployment) status(ctx context.Context) (status cluster.Status, err error) {
	reply, err := d.access.Do(ctx, d.entries[0], "FLOTILLA", "STATUS")
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal(reply.Data, &status)
}

// healthy waits for a healthy cluster of so many nodes.
func (d *deployment) healthy(t *testing.T, nodes int) (status cluster.Status) {
	t.Helper()
	eventually(t, "a healthy cluster", func() (err error) {
		if status, err = d.status(t.Context()); err == nil && (!status.Healthy || len(status.Nodes) != nodes) {
			err = fmt.Errorf("%d nodes, not %d, or: %v", len(status.Nodes), nodes, status.Problems)
		}
		return err
	})
	return status
}

// preload writes the keys that every scenario must keep.
func (d *deployment) preload(t *testing.T, keys int) {
	if testing.Short() {
		keys = 20_000
	}
	d.stock = load.New(d.access, d.entries, 0)
	must(t, d.stock.Preload(t.Context(), keys, patience))
}

func (d *deployment) hasStock(t *testing.T) {
	t.Helper()
	d.stock.SetNodes(d.entries)
	missing, err := d.stock.ReadBack(t.Context(), patience)
	if must(t, err); missing > 0 {
		t.Errorf("%d preloaded keys are gone", missing)
	}
}

// survives runs a scenario, and the wait for a healthy cluster of so many nodes, under the drill's clients: some
// direct, and some at the gateway. It checks all that they saw. After a failure, the rest would only time out.
func (d *deployment) survives(t *testing.T, name string, nodes int, scenario func(*testing.T)) {
	passed := t.Run(name, func(t *testing.T) {
		seed := testseed.Choose(t)
		direct, gateway := load.New(d.access, d.entries, seed), load.New(d.access, d.gateways, seed)
		func() {
			for _, clients := range []*load.Load{direct, gateway} {
				clients.Start(t.Context(), operationsPerSecond)
				defer clients.Stop()
			}
			if d.movesAbout {
				go d.keepTelling(t.Context(), direct)
			}
			time.Sleep(time.Second)
			started := time.Now()
			scenario(t)
			d.healthy(t, nodes)
			t.Logf("healthy after %v", time.Since(started).Round(100*time.Millisecond))
			time.Sleep(time.Second)
		}()
		for i, clients := range []*load.Load{direct, gateway} {
			var result drill.Result
			result.Examine(t.Context(), clients)
			t.Logf("%s: %d writes acknowledged, %d lost, %d uncertain; longest pause %v; errors: %s",
				[]string{"direct", "gateway"}[i], result.Acknowledged, result.Lost, result.Uncertain, result.LongestPause, result.ErrorSummary())
			if len(result.Failures) > 0 {
				t.Errorf("%v\n%v", result.Failures, result.Violations)
			}
		}
		d.hasStock(t)
	})
	if !passed {
		t.FailNow()
	}
}

// keepTelling has the clients forget addresses that are gone.
func (d *deployment) keepTelling(ctx context.Context, clients *load.Load) {
	for load.Sleep(ctx, time.Second) {
		status, _ := d.status(ctx) // without one, only the entries are left
		var addrs []string
		for _, node := range status.Nodes {
			if node.Reachable {
				addrs = append(addrs, node.Address)
			}
		}
		clients.SetNodes(append(addrs, d.entries...))
	}
}
