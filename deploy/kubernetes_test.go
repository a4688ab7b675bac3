//go:build deploy

package deploy

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/certs"
	"flotilla/cluster"
	"flotilla/drill/load"
)

const (
	set     = "statefulset/flotilla"
	ownPods = "--selector=app.kubernetes.io/name=flotilla"
)

// A namespace holds a deployment of the manifests.
type namespace struct {
	deployment
	name string
}

func (n *namespace) command(args ...string) []string {
	return append([]string{"kubectl", "--namespace", n.name}, args...)
}

func (n *namespace) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, n.command(args...)...)
}

// install does what docs/deployment.md says, in a namespace that admits only restricted pods.
// Given a directory of certificates, it adds them to the Secret and uses TLS.
func install(t *testing.T, name, manifests, certDir string) *namespace {
	n := &namespace{name: name}
	n.access, n.movesAbout = load.Access{Password: rand.Text(), Timeout: 5 * time.Second}, true
	secret := n.command("create", "secret", "generic", "flotilla", "--from-literal=password="+n.access.Password, "--from-literal=cluster-secret="+rand.Text())
	if certDir != "" {
		authority, err := certs.ReadAuthorities(filepath.Join(certDir, "ca.crt"))
		must(t, err)
		secret, n.access.TLS = append(secret, "--from-file="+certDir), &tls.Config{RootCAs: authority, ServerName: "flotilla"}
	}
	n.kubectl(t, "create", "namespace", name)
	n.kubectl(t, "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := try("", n.command("logs", ownPods, "--prefix", "--tail=60")...)
			t.Logf("%s\n%s\n%s", n.kubectl(t, "get", "pods,pvc", "-o", "wide"), n.kubectl(t, "get", "events", "--field-selector=type=Warning"), logs)
		}
		n.kubectl(t, "delete", "--kustomize", manifests, "--wait=false")
	})
	run(t, secret...)
	n.kubectl(t, "apply", "--kustomize", manifests)
	n.rolledOut(t)
	service := n.kubectl(t, "get", "service/flotilla", "-o", "jsonpath={.spec.clusterIP}")
	n.entries, n.gateways = []string{service + ":6379"}, []string{service + ":6380"}
	n.healthy(t, 3)
	says(t, n.kubectl(t, "logs", ownPods, "--tail=-1"), "Forbidden", 0)
	return n
}

func (n *namespace) rolledOut(t *testing.T) {
	t.Helper()
	n.kubectl(t, "rollout", "status", set, "--timeout", patience.String())
}

// scale returns when the pods have come or gone, with what the last of those that went have logged.
func (n *namespace) scale(t *testing.T, replicas int) (logs string) {
	t.Helper()
	followed := make(chan string)
	leaving := strings.Fields(n.kubectl(t, "get", "pods", ownPods, "-o", "name"))
	leaving = leaving[min(replicas, len(leaving)):]
	for _, pod := range leaving {
		go func() {
			log, err := try("", n.command("logs", "--follow", pod)...)
			followed <- fmt.Sprintln(log, err)
		}()
	}
	n.kubectl(t, "scale", set, fmt.Sprint("--replicas=", replicas))
	for _, pod := range leaving {
		n.kubectl(t, "wait", "--for=delete", pod, "--timeout", patience.String())
		logs += <-followed
	}
	n.rolledOut(t)
	return logs
}

func (n *namespace) members(t *testing.T, count int) (ids []cluster.NodeID) {
	for _, node := range n.healthy(t, count).Nodes {
		ids = append(ids, node.ID)
	}
	return ids
}

// restarts is survives for a scenario in which the three nodes only restart, and keep their ids.
func (n *namespace) restarts(t *testing.T, name string, scenario ...string) {
	n.survives(t, name, 3, func(t *testing.T) {
		before := n.members(t, 3)
		n.kubectl(t, scenario...)
		if scenario[0] == "rollout" {
			n.rolledOut(t)
		}
		if after := n.members(t, 3); !slices.Equal(before, after) {
			t.Errorf("the members were %v, and are %v", before, after)
		}
	})
}

func says(t *testing.T, logs, text string, times int) {
	t.Helper()
	if count := strings.Count(logs, text); count != times {
		t.Errorf("the pods said %q %d times, not %d:\n%s", text, count, times, logs)
	}
}

func (n *namespace) survivesRestartsAndScaling(t *testing.T) {
	n.restarts(t, "delete a pod", "delete", "pod/flotilla-0")
	// Without the headless Service, DNS has only the old addresses, and then none.
	n.kubectl(t, "delete", "service/flotilla-nodes")
	n.restarts(t, "delete all pods", "delete", "pods", ownPods)
	n.kubectl(t, "apply", "--filename", "kubernetes/sharded/services.yaml")
	n.survives(t, "delete a pod and its volume", 3, func(t *testing.T) {
		n.kubectl(t, "delete", "pvc/data-flotilla-0", "pod/flotilla-0")
	})
	n.restarts(t, "rollout restart", "rollout", "restart", set)
	n.survives(t, "scale to 5", 5, func(t *testing.T) { n.scale(t, 5) })
	n.survives(t, "scale to 3", 3, func(t *testing.T) { says(t, n.scale(t, 3), "this node has left the cluster", 2) })
	n.survives(t, "scale to 5 on the old volumes", 5, func(t *testing.T) { n.scale(t, 5) })
}

// backUp runs the CronJob's job, and returns what it printed.
func (n *namespace) backUp(t *testing.T) string {
	n.kubectl(t, "create", "job", "now", "--from=cronjob/flotilla-backup")
	return n.finished(t, "job/now")
}

func (n *namespace) finished(t *testing.T, job string) (log string) {
	t.Helper()
	_, err := try("", n.command("wait", "--for=condition=complete", job, "--timeout", patience.String())...)
	if log = n.kubectl(t, "logs", job); err != nil {
		t.Fatal(err, log)
	}
	return log
}

func testSharded(t *testing.T) {
	n := install(t, "sharded", "kubernetes", "")
	n.preload(t, 2_000_000)
	n.survivesRestartsAndScaling(t)

	n.survives(t, "shorten the grace period", 5, func(t *testing.T) {
		n.kubectl(t, "patch", set, "--patch", `{"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 12}}}}`)
		n.rolledOut(t)
	})
	n.survives(t, "scale to 3 as the grace period runs out", 3, func(t *testing.T) {
		if logs := n.scale(t, 3); !testing.Short() { // a few keys may be drained in time
			says(t, logs, "the grace period is running out", 2)
		}
	})
	n.survives(t, "scale to 5 on the volumes of unfinished drains", 5, func(t *testing.T) { n.scale(t, 5) })
	n.survives(t, "scale to 0 and back", 5, func(t *testing.T) {
		says(t, n.scale(t, 0), "scaled away", 0)
		n.scale(t, 5)
	})
	n.survives(t, "scale to 1", 1, func(t *testing.T) { n.scale(t, 1) })
	n.survives(t, "scale from 1 to 3", 3, func(t *testing.T) { n.scale(t, 3) })
	n.survives(t, "back up", 3, func(t *testing.T) { t.Log(n.backUp(t)) })
	t.Run("restore", func(t *testing.T) {
		_, err := n.access.Do(t.Context(), n.gateways[0], "FLUSHALL")
		must(t, err)
		script(t, `"$@" create job restore --from=cronjob/flotilla-backup --dry-run=client -o yaml |
			sed -e 's/^\( *\)- backup$/\1- restore/' -e '/--keep/d' | "$@" create -f -`, n.command()...)
		t.Log(n.finished(t, "job/restore"))
		n.hasStock(t)
	})
}

func testSingleShard(t *testing.T) {
	n := install(t, "single", "kubernetes/single-shard", "")
	if shards := n.healthy(t, 3).Shards; len(shards) != 1 {
		t.Fatalf("the shards are %+v", shards)
	}
	n.preload(t, 200_000)
	n.survivesRestartsAndScaling(t)
	n.survives(t, "back up", 5, func(t *testing.T) { t.Log(n.backUp(t)) })
}

func testTLS(t *testing.T) {
	t.Chdir(os.Getenv(treeVariable))
	script(t, `mkdir mine keys
		echo '{resources: [../deploy/kubernetes], components: [../deploy/kubernetes/tls]}' >mine/kustomization.yaml
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 -subj /CN=flotilla \
			-addext subjectAltName=DNS:flotilla -keyout keys/tls.key -out keys/tls.crt
		cp keys/tls.crt keys/ca.crt`)
	n := install(t, "tls", "mine", "keys")
	n.preload(t, 20_000)
	n.survives(t, "back up", 3, func(t *testing.T) { t.Log(n.backUp(t)) })
	plain := load.Access{Password: n.access.Password, Timeout: time.Second}
	for _, addr := range slices.Concat(n.entries, n.gateways) {
		if _, err := plain.Do(t.Context(), addr, "PING"); err == nil {
			t.Errorf("%s answers without TLS", addr)
		}
	}
}
