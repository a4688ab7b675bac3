// Package kube lets a node that runs in a StatefulSet's pod do without an operator.
//
// It only reads from the Kubernetes API: the StatefulSet, to tell scaling from restarting, and its pods, for their
// addresses and the end of this one's grace period. A node starts, serves and restarts while the API does not answer.
// A Pod's methods may be called from any goroutine.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"flotilla/config"
)

// retryAfter spaces the requests to the API, and the tries at leaving.
const retryAfter = 500 * time.Millisecond

// Pod is the pod that this process runs in.
type Pod struct {
	name, set string
	ordinal   int
	api       *api
	logger    *zap.Logger

	mu   sync.Mutex
	pods map[string]podState // the StatefulSet's, by name
}

var podName = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*)-(\d{1,9})$`)

// Open follows the StatefulSet of the pod that c names, until ctx ends.
func Open(ctx context.Context, c *config.Config, logger *zap.Logger) (*Pod, error) {
	parts := podName.FindStringSubmatch(c.KubernetesPod)
	if parts == nil {
		return nil, fmt.Errorf("kubernetes-pod: %q is not the name of a StatefulSet's pod, such as flotilla-0", c.KubernetesPod)
	}
	serverURL, err := apiURL(c.KubernetesAPI)
	if err != nil {
		return nil, fmt.Errorf("kubernetes-api: %w", err)
	}
	p := &Pod{name: c.KubernetesPod, set: parts[1], logger: logger, pods: map[string]podState{}}
	p.ordinal, _ = strconv.Atoi(parts[2]) // a few digits
	if p.api, err = newAPI(serverURL, c.KubernetesAccountDir); err != nil {
		return nil, fmt.Errorf("kubernetes-account: %w", err)
	}
	go p.follow(ctx)
	return p, nil
}

func apiURL(given string) (string, error) {
	switch host := os.Getenv("KUBERNETES_SERVICE_HOST"); {
	case strings.HasPrefix(given, "https://"):
		return given, nil
	case given != "":
		return "", errors.New("must begin with https://")
	case host == "":
		return "", errors.New("is needed outside a pod, where KUBERNETES_SERVICE_HOST is not set")
	default:
		return "https://" + net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")), nil
	}
}

func (p *Pod) follow(ctx context.Context) {
	for isFailing := false; ctx.Err() == nil; time.Sleep(retryAfter) {
		set, err := p.api.statefulSet(ctx, p.set)
		if err == nil {
			err = p.api.watchPods(ctx, set, func(pod podState) {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.pods[pod.Metadata.Name], isFailing = pod, false
			})
		}
		if err != nil && !isFailing && ctx.Err() == nil {
			p.logger.Warn("cannot follow the StatefulSet's pods; trying again", zap.Error(err))
			isFailing = true
		}
	}
}

func (p *Pod) state(name string) podState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pods[name]
}

// Locate returns the address of the pod that a DNS name begins with, or else the name. Cluster DNS goes on giving a
// pod's former address, or none, for up to half a minute.
func (p *Pod) Locate(host string) string {
	name, _, _ := strings.Cut(host, ".")
	return cmp.Or(p.state(name).Status.PodIP, host)
}
