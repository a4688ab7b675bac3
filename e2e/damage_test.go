package e2e

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"flotilla/localcluster"
)

// A fileDamage alters one kind of file, where it holds a known text.
type fileDamage struct{ pattern, text string }

// damages are those of a copy, which its peers can rebuild.
var damages = []fileDamage{
	{"shard-0/log-*", "in-the-log"},
	{"shard-0/snapshot-*", "in-the-snapshot"},
	{"shard-0/votes.db", "vote_term"},
	{"metadata/votes.db", "vote_term"},
}

// fillFiles leaves the texts of damages in every node's files.
func (f *fleet) fillFiles() {
	f.t.Helper()
	f.do("SET", f.key(0, "a"), "in-the-snapshot")
	f.converged()
	for _, node := range f.Nodes {
		eventually(f.t, "a snapshot", func(ctx context.Context) error { return node.Do(ctx, "DEBUG", "RELOAD").Err() })
	}
	f.do("SET", f.key(0, "b"), "in-the-log")
}

// spoil changes a text in the last matching file that has it.
func spoil(t *testing.T, node *localcluster.Node, pattern, text string) (path string, undo func()) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(node.Dir, pattern))
	for i := len(paths) - 1; i >= 0; i-- {
		content, err := os.ReadFile(paths[i])
		must(t, err)
		if bytes.Contains(content, []byte(text)) {
			must(t, os.WriteFile(paths[i], bytes.ReplaceAll(content, []byte(text), []byte("X"+text[1:])), 0o600))
			return paths[i], func() { must(t, os.WriteFile(paths[i], content, 0o600)) }
		}
	}
	t.Fatalf("none of %v has %q", paths, text)
	return "", nil
}

func TestADamagedCopyIsRebuiltFromItsPeers(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for i, damage := range damages {
		t.Run(damage.pattern, func(t *testing.T) {
			t.Parallel()
			f := start(t, replicated[i%2])
			f.fillFiles()
			digest, node := f.converged(), f.leader(0)
			must(t, node.Terminate(patiently(t)))
			path, _ := spoil(t, node, damage.pattern, damage.text)
			must(t, node.Start())
			awaitLog(t, node, path+" is damaged")
			f.healthy()
			if got := f.converged(); got != digest {
				t.Errorf("the digest is %s, not %s", got, digest)
			}
		})
	}
}

func TestADamagedNodeWithNoPeersStopsAndNamesTheFile(t *testing.T) {
	t.Parallel()
	f := start(t, alone)
	f.fillFiles()
	digest, node := f.converged(), f.Nodes[0]
	must(t, node.Terminate(patiently(t)))
	for _, damage := range append([]fileDamage{{"node.json", "starts"}}, damages...) {
		path, undo := spoil(t, node, damage.pattern, damage.text)
		mentions(t, exits(t, 1, node.Args...), path+" is damaged")
		undo()
	}
	must(t, node.Start())
	f.healthy()
	if got := f.converged(); got != digest {
		t.Errorf("with its files restored, the digest is %s, not %s", got, digest)
	}
}
