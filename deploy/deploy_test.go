//go:build deploy

package deploy

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"flotilla/localcluster"
)

func TestContainers(t *testing.T) {
	var docker, tree string
	if !isInside(t) {
		docker = startLab(t, "docker")
		tree = buildImage(t, docker)
	}
	t.Run("compose", func(t *testing.T) {
		if isInside(t) {
			testCompose(t)
			return
		}
		importImage(t, docker, "redis-cli", "USER 65532", redisCLI())
		rerunInside(t, docker, tree)
	})
	t.Run("kubernetes", func(t *testing.T) {
		if isInside(t) {
			t.Run("sharded", testSharded)
			t.Run("single shard", testSingleShard)
			t.Run("tls", testTLS)
			return
		}
		kube, saved := startLab(t, "kube"), filepath.Join(t.TempDir(), "image.tar")
		run(t, docker, "run", "docker", "save", "--output", saved, image)
		run(t, kube, "load", saved)
		rerunInside(t, kube, tree)
	})
}

// TestReleases checks what is committed.
func TestReleases(t *testing.T) {
	isInside(t)
	clone, installed := t.TempDir(), t.TempDir()
	run(t, "git", "clone", "--quiet", "..", clone)
	t.Chdir(clone)
	t.Run("go install", func(t *testing.T) {
		t.Setenv("GOBIN", installed)
		run(t, "go", "install", "./cmd/flotilla")
		runsACluster(t, filepath.Join(installed, "flotilla"))
	})
	t.Run("archive", func(t *testing.T) {
		own := runtime.GOOS + "-" + runtime.GOARCH
		if testing.Short() {
			t.Setenv("PLATFORMS", own)
		}
		unpacked := t.TempDir()
		t.Log(script(t, `make -s dist >/dev/null; cd dist; shasum -a 256 -c SHA256SUMS; tar -xzf *-"$1".tar.gz -C "$2" --strip-components 1`, own, unpacked))
		runsACluster(t, filepath.Join(unpacked, "flotilla"))
	})
	t.Run("systemd unit", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("systemd is Linux's")
		}
		// It checks that the program exists, and only warns of most mistakes.
		unit := filepath.Join(t.TempDir(), "flotilla.service")
		script(t, `sed "s#/usr/local/bin#$1#" deploy/systemd/flotilla.service >"$2"`, installed, unit)
		if warnings := script(t, `systemd-analyze verify "$1" 2>&1`, unit); warnings != "" {
			t.Error(warnings)
		}
	})
}

func runsACluster(t *testing.T, program string) {
	t.Chdir(t.TempDir())
	c, err := localcluster.StartFlotilla(t.Context(), localcluster.Options{Program: program, Nodes: 3, Sharded: true})
	must(t, err)
	defer c.Close()
	d := deployment{entries: c.Addrs()}
	d.access.Timeout = patience
	d.preload(t, 20_000)
	d.hasStock(t)
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("the working directory has %v", left)
	}
}
