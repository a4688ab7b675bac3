//go:build long

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"flotilla/localcluster"
)

func TestPromtoolAcceptsTheMonitoring(t *testing.T) {
	t.Parallel()
	promtool := func(input string, args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Dir, cmd.Stdin = "../deploy/monitoring", strings.NewReader(input)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
	promtool("", "check", "rules", "alerts.yml")
	promtool("", "test", "rules", "alerts_test.yml")

	f := startMonitored(t, alone, localcluster.Options{})
	f.do("SET", "key", "value")
	_, metrics, err := fetch(patiently(t), f.Nodes[0], "/metrics")
	must(t, err)
	promtool(metrics, "check", "metrics")

	// The dashboard's queries are checked as if they were rules.
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(readFile(t, "../deploy/monitoring/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	mentions(t, rules, "flotilla_commands_total")
	path := filepath.Join(t.TempDir(), "dashboard.yml")
	must(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool("", "check", "rules", path)
}
