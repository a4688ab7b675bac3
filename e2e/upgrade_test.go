//go:build long

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"flotilla/cluster"
	"flotilla/localcluster"
	"flotilla/peer"
)

// buildSpeaking builds the server as a release with another range of protocol versions would be.
func buildSpeaking(t *testing.T, versions peer.Versions) string {
	t.Helper()
	dir := t.TempDir()
	original, err := filepath.Abs("../peer/versions.go")
	must(t, err)
	source, err := os.ReadFile(original)
	must(t, err)
	for name, version := range map[string]peer.Version{"OldestProtocol": versions.Oldest, "Protocol": versions.Newest} {
		source = regexp.MustCompile(`\t`+name+` +Version = \d+`).ReplaceAll(source, fmt.Appendf(nil, "\t%s Version = %d", name, version))
	}
	changed, overlay := filepath.Join(dir, "versions.go"), filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(changed, source, 0o600))
	must(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, original, changed), 0o600))
	built, err := localcluster.Build(t.Context(), dir, "-overlay", overlay)
	must(t, err)
	return built
}

func TestAnUpgradeAndARollbackFailNoCommand(t *testing.T) {
	t.Parallel()
	next := peer.Versions{Oldest: peer.Protocol, Newest: peer.Protocol + 1}
	distant := peer.Versions{Oldest: peer.Protocol + 1, Newest: peer.Protocol + 2}
	nextBuild, distantBuild := buildSpeaking(t, next), buildSpeaking(t, distant)
	f := start(t, sharded)
	stop := f.keepCounting()
	rollTo := func(build string, versions peer.Versions) {
		f.roll(func(node *localcluster.Node) { node.UseProgram(build) })
		var status cluster.Status
		must(t, json.Unmarshal([]byte(answerOf(t, f.Nodes[0], "FLOTILLA", "STATUS")), &status))
		for _, node := range status.Nodes {
			if node.Protocols != versions {
				t.Errorf("%s speaks %s, want %s", node.Address, node.Protocols, versions)
			}
		}
	}
	rollTo(nextBuild, next)
	rollTo(program, peer.Spoken())

	f.restartWith(f.Nodes[2], func(node *localcluster.Node) { node.UseProgram(distantBuild) })
	awaitLog(t, f.Nodes[2], fmt.Sprintf("speaks peer protocol %s, and the caller speaks %s", peer.Spoken(), distant))
	f.restartWith(f.Nodes[2], func(node *localcluster.Node) { node.UseProgram(program) })
	f.healthy()
	stop()
}

func TestASecretIsIntroducedAndRotatedWithoutFailingACommand(t *testing.T) {
	t.Parallel()
	f := start(t, sharded)
	stop := f.keepCounting()
	secrets := func(own, also string) func(*localcluster.Node) {
		return func(node *localcluster.Node) {
			setFlag(node, "--cluster-secret", own)
			setFlag(node, "--cluster-secret-also", also)
		}
	}
	f.roll(secrets("", "hush-old"))
	f.roll(secrets("hush-old", "hush-new"))
	if got := answerOf(t, f.Nodes[0], "CONFIG", "GET", "*", "cluster-secret", "cluster-secret-also"); strings.Contains(got, "hush") {
		t.Errorf("CONFIG GET shows a secret: %s", got)
	}
	f.roll(secrets("hush-new", "hush-old"))
	f.roll(secrets("hush-new", ""))

	f.restartWith(f.Nodes[2], secrets("hush-old", "hush-new"))
	awaitLog(t, f.Nodes[2], "different secrets")
	stop()
}
