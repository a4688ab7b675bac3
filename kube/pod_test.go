package kube

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"flotilla/config"
	"flotilla/kube/kubetest"
)

func open(t *testing.T, server *kubetest.Server, name string) *Pod {
	t.Helper()
	p, err := Open(t.Context(), &config.Config{KubernetesPod: name, KubernetesAPI: server.URL, KubernetesAccountDir: server.AccountDir}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func await(t *testing.T, what string, isTrue func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !isTrue(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

func TestLocateFollowsAPodsAddress(t *testing.T) {
	t.Parallel()
	const host = "flotilla-1.flotilla-nodes"
	server := kubetest.Start(t)
	server.RunPod("flotilla-1", "10.0.0.1")
	p := open(t, server, "flotilla-0")
	await(t, "the first address", func() bool { return p.Locate(host) == "10.0.0.1" })
	server.RemovePod("flotilla-1", "10.0.0.1")
	await(t, "the name", func() bool { return p.Locate(host) == host })
	server.RunPod("flotilla-1", "10.0.0.2")
	await(t, "the second address", func() bool { return p.Locate(host) == "10.0.0.2" })
}

func TestOnlyAPodBeyondTheReplicasIsScaledAway(t *testing.T) {
	t.Parallel()
	server := kubetest.Start(t)
	p := open(t, server, "flotilla-3")
	server.SetToken("rotated")
	for set, want := range map[string]bool{
		`{"spec": {"replicas": 3}}`:                                                            true,
		`{"spec": {"replicas": 4}}`:                                                            false,
		`{"spec": {"replicas": 0}}`:                                                            false,
		`{"spec": {"replicas": 3, "ordinals": {"start": 1}}}`:                                  false,
		`{"spec": {"replicas": 3, "ordinals": {"start": 4}}}`:                                  true,
		`{"spec": {"replicas": 3}, "metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}}`: false,
		"": false,
	} {
		server.SetStatefulSet(set)
		if _, got := p.fate(); got != want {
			t.Errorf("with %s, scaled away is %v", set, got)
		}
	}
}

// crampedNode is a member whose cluster has no room for its data.
type crampedNode struct {
	Node
	tries atomic.Int32
}

func (*crampedNode) IsMember() bool { return true }
func (*crampedNode) HasLeft() bool  { return false }

func (n *crampedNode) Evacuate(int) error {
	n.tries.Add(1)
	return errors.New("no room")
}

func TestAPodThatCannotBeDrainedStaysUntilItIsWantedAgain(t *testing.T) {
	t.Parallel()
	server, node := kubetest.Start(t), new(crampedNode)
	p := open(t, server, "flotilla-3")
	signalled, signal := context.WithCancel(t.Context())
	signal()
	var hasStopped atomic.Bool
	go func() {
		p.Attend(signalled, node)
		hasStopped.Store(true)
	}()
	await(t, "a second try", func() bool { return node.tries.Load() > 1 })
	server.Scale(4)
	await(t, "the pod to stop", hasStopped.Load)
}

func TestARefusalIsExplainedAndMeansARestart(t *testing.T) {
	t.Parallel()
	server := kubetest.Start(t)
	other := kubetest.Start(t)
	other.SetToken("wrong")
	server.AccountDir = other.AccountDir
	p := open(t, server, "flotilla-3")
	if _, err := p.api.statefulSet(t.Context(), p.set); err == nil || !strings.Contains(err.Error(), "401 Unauthorized: who is this?") {
		t.Errorf("the error is %v", err)
	}
	if _, isScaledAway := p.fate(); isScaledAway {
		t.Error("the pod would be drained")
	}
}

func TestOpenNamesTheDirectiveAtFault(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for want, c := range map[string]config.Config{
		"kubernetes-pod":             {KubernetesPod: "flotilla"},
		"kubernetes-api: is needed":  {KubernetesPod: "flotilla-0"},
		"kubernetes-api: must begin": {KubernetesPod: "flotilla-0", KubernetesAPI: "127.0.0.1"},
		"kubernetes-account":         {KubernetesPod: "flotilla-0", KubernetesAPI: "https://127.0.0.1", KubernetesAccountDir: t.TempDir()},
	} {
		if _, err := Open(t.Context(), &c, zap.NewNop()); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
