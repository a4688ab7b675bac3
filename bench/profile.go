package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"

	"flotilla/localcluster"
)

const httpPort = "http-port"

// profiler gathers the nodes' processor profiles, a second at a time.
type profiler struct {
	path  string
	mu    sync.Mutex
	taken []*profile.Profile
}

// watch profiles the nodes until it is stopped. The second in which that happens is left out.
func (p *profiler) watch(ctx context.Context, nodes []*localcluster.Node) (stop func() error) {
	working, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	for _, node := range nodes {
		group.Go(func() error {
			for {
				second, err := fetchProfile(ctx, node)
				if err != nil || working.Err() != nil {
					return err
				}
				p.mu.Lock()
				p.taken = append(p.taken, second)
				p.mu.Unlock()
			}
		})
	}
	return func() error {
		cancel()
		return group.Wait()
	}
}

func fetchProfile(ctx context.Context, node *localcluster.Node) (*profile.Profile, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.AddrOf(httpPort)+"/debug/pprof/profile?seconds=1", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("asking for a profile: %s", response.Status)
	}
	return profile.Parse(response.Body)
}

// save writes one profile for them all. It has functions and lines, but nothing that is particular to this machine.
func (p *profiler) save() error {
	if len(p.taken) == 0 {
		return errors.New("there is no profile: no run of Flotilla lasted a second")
	}
	for _, second := range p.taken {
		second.Mapping = nil
		for _, place := range second.Location {
			place.Mapping, place.Address = nil, 0
		}
	}
	merged, err := profile.Merge(p.taken)
	if err != nil {
		return err
	}
	var file bytes.Buffer
	if err := merged.Write(&file); err != nil {
		return err
	}
	return os.WriteFile(p.path, file.Bytes(), 0o644)
}
