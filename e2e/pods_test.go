package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"flotilla/kube/kubetest"
	"flotilla/localcluster"
)

// A statefulSet is a fleet whose nodes take themselves for pods. The test plays the kubelet.
type statefulSet struct {
	*fleet
	api  *kubetest.Server
	pods []*localcluster.Node // by ordinal
}

// startStatefulSet starts five pods, which are all founders, so that the last two hold a shard's majority.
func startStatefulSet(t *testing.T) *statefulSet {
	api := kubetest.Start(t)
	api.Scale(5)
	f := prepare(t, shape{nodes: 5, sharded: true}, "--kubernetes-api", api.URL, "--kubernetes-account", api.AccountDir)
	for i, node := range f.Nodes {
		setFlag(node, "--kubernetes-pod", podName(i))
	}
	must(t, f.Start())
	f.healthy()
	return &statefulSet{f, api, slices.Clone(f.Nodes)}
}

func podName(ordinal int) string { return fmt.Sprint("flotilla-", ordinal) }

// scaleToThree terminates the last two pods at once, and waits for them to exit.
func (s *statefulSet) scaleToThree(grace time.Duration) {
	s.t.Helper()
	s.api.Scale(3)
	ctx, exited := patiently(s.t), make(chan error, 2)
	for i := 3; i < 5; i++ {
		s.api.TerminatePod(podName(i), grace)
		go func() { exited <- s.pods[i].Terminate(ctx) }()
	}
	must(s.t, errors.Join(<-exited, <-exited))
	s.Nodes = s.pods[:3]
	s.healthy()
}

// scaleToFive starts the last two pods on their old volumes, and again whenever they exit.
func (s *statefulSet) scaleToFive() {
	s.t.Helper()
	s.api.Scale(5)
	s.Nodes = s.pods
	eventually(s.t, "five members", func(ctx context.Context) (err error) {
		for _, pod := range s.pods[3:] {
			if !pod.Running() {
				must(s.t, pod.Start())
			}
			_, unhealthy := pod.Status(ctx, time.Second)
			err = errors.Join(err, unhealthy, pod.Do(ctx, "DEBUG", "DIGEST").Err())
		}
		return errors.Join(err, expect(len(statusOf(s.t, s.pods[0]).Nodes) == 5, "there are fewer"))
	})
	s.healthy()
}

func TestPodsThatAreScaledAwayAreDrainedAndOthersOnlyRestart(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := startStatefulSet(t)
	s.stock()
	id := nodeID(t, s.pods[4])
	s.restartWith(s.pods[4], func(*localcluster.Node) {})
	s.healthy()
	must(t, expect(nodeID(t, s.pods[4]) == id, "a pod that restarted has left"))

	load := s.startLedger(5)
	s.scaleToThree(time.Hour)
	for _, pod := range s.pods[3:] {
		mentions(t, logOf(pod), "this node has left the cluster")
	}
	load.balance()
	s.hasCopies(3)
	s.hasStock()
}

func TestPodsWhoseGraceRunsOutMidDrainTakeNoMajorityWithThem(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := startStatefulSet(t)
	s.stock()
	for shard := 3; shard < 5; shard++ { // these take a while to move
		s.do("SETRANGE", s.key(shard, "ballast"), 8<<20, "x")
	}
	load := s.startLedger(5)
	s.scaleToThree(0)
	mentions(t, logOf(s.pods[3])+logOf(s.pods[4]), "the grace period is running out")
	must(t, expect(len(statusOf(t, s.pods[0]).Nodes) == 3, "the pods are still members"))
	s.scaleToFive()
	load.balance()
	s.isEven(3)
	s.hasCopies(3)
	s.hasStock()
}

func TestABlankPodReplacesItsNamesakeAtAnotherAddress(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	api := kubetest.Start(t)
	f := prepareWith(t, sharded, localcluster.Options{Spares: 1, Flags: []string{
		"--enable-debug-command", "yes", "--kubernetes-api", api.URL, "--kubernetes-account", api.AccountDir,
	}})
	for i, node := range slices.Concat(f.Nodes, f.Spares) {
		setFlag(node, "--kubernetes-pod", podName(i%3))
	}
	must(t, f.Start())
	f.healthy()
	f.stock()
	must(t, f.Dismiss(patiently(t), f.Nodes[0]))
	mentions(t, logOf(f.grow(1)[0]), "joining a cluster")
	f.hasCopies(3)
	f.hasStock()
}

func TestPingNeedsNoPasswordButChecksOneThatIsGiven(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte("hush\n"), 0o600))
	node := prepare(t, alone, "--requirepass-file", file).Nodes[0]
	exits(t, 1, "ping", "--addr", node.Addr)
	must(t, node.Start())
	exits(t, 0, "cluster", "status", "--addr", node.Addr, "--password", "hush", "--wait", patience.String())
	exits(t, 0, "ping", "--addr", node.Addr)
	exits(t, 0, "ping", "--addr", node.Addr, "--password-file", file)
	mentions(t, exits(t, 1, "ping", "--addr", node.Addr, "--password", "wrong"), "WRONGPASS")
}
