//go:build deploy

package deploy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/drill/load"
)

func compose(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, append([]string{"docker", "compose"}, args...)...)
}

func testCompose(t *testing.T) {
	t.Chdir(os.Getenv(treeVariable))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(compose(t, "logs", "--tail", "50"))
		}
		compose(t, "down", "--volumes")
	})
	run(t, "make", "compose")
	password := run(t, "cat", ".secrets/password")
	d := &deployment{
		access:   load.Access{Password: password, Timeout: 5 * time.Second},
		entries:  []string{"127.0.0.1:7001", "127.0.0.1:7002", "127.0.0.1:7003"},
		gateways: []string{"127.0.0.1:7101", "127.0.0.1:7102", "127.0.0.1:7103"},
	}
	d.preload(t, 200_000)

	t.Run("is locked down", func(t *testing.T) {
		containers := strings.Fields(compose(t, "ps", "--quiet"))
		inspect := func(format string) string {
			return run(t, slices.Concat([]string{"docker", "inspect", "--format", format}, containers)...)
		}
		for _, word := range strings.Fields(inspect(`{{.Config.User}} {{.State.Health.Status}} {{range .HostConfig.PortBindings}}{{range .}}<{{.HostIp}}> {{end}}{{end}}`)) {
			if !slices.Contains([]string{"65532:65532", "healthy", "<127.0.0.1>"}, word) {
				t.Errorf("a container's user, health or published address is %s", word)
			}
		}
		if shown := inspect("{{json .}}") + compose(t, "logs"); strings.Contains(shown, password) || strings.Contains(shown, run(t, "cat", ".secrets/cluster-secret")) {
			t.Error("a secret shows")
		}
		for _, port := range []string{"7001", "7101"} {
			if reply := run(t, redisCLI(), "-p", port, "GET", "a"); !strings.HasPrefix(reply, "NOAUTH") {
				t.Errorf("without the password, port %s answers %q", port, reply)
			}
		}
	})

	t.Run("redis-cli", func(t *testing.T) {
		t.Setenv("REDISCLI_AUTH", password)
		inContainer := []string{"docker", "run", "--rm", "--env", "REDISCLI_AUTH", "--network", "flotilla_default", "redis-cli", redisCLI(), "-h", "flotilla"}
		for i, client := range [][]string{
			{redisCLI(), "-c", "-p", "7001"}, {redisCLI(), "-p", "7101"},
			slices.Concat(inContainer, []string{"-c"}), slices.Concat(inContainer, []string{"-p", "6380"}),
		} {
			for _, key := range []string{"a", "b", "c"} { // one on each shard
				if reply := run(t, slices.Concat(client, []string{"INCR", key})...); reply != fmt.Sprint(i+1) {
					t.Errorf("%s INCR %s: %s", client, key, reply)
				}
			}
		}
		// Only on Linux could the host reach a container's own address.
		if reply := run(t, redisCLI(), "-p", "7001", "GET", "a"); !strings.HasSuffix(reply, " 127.0.0.1:7003") {
			t.Errorf("the host is told %s", reply)
		}
	})

	d.survives(t, "kill a node", 3, func(t *testing.T) {
		script(t, `kill -KILL "$(docker inspect --format '{{.State.Pid}}' "$1")"`, compose(t, "ps", "--quiet", "flotilla-1"))
	})
	d.survives(t, "lose a node's volume", 3, func(t *testing.T) {
		compose(t, "rm", "--stop", "--force", "flotilla-2")
		run(t, "docker", "volume", "rm", "flotilla_data-2")
		compose(t, "up", "--wait")
	})
	d.survives(t, "down and up", 3, func(t *testing.T) {
		compose(t, "down")
		run(t, "make", "compose")
	})
}
