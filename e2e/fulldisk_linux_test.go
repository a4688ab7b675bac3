package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAFullDiskLosesNothing(t *testing.T) {
	skipIfShort(t)
	inShapes(t, allShapes, func(t *testing.T, s shape) {
		f := prepare(t, s)
		node := f.Nodes[0]
		must(t, os.MkdirAll(node.Dir, 0o700))
		if err := syscall.Mount("tmpfs", node.Dir, "tmpfs", 0, "size=96m,mode=700"); err != nil {
			t.Skipf("cannot mount a small file system: %v", err)
		}
		t.Cleanup(func() { must(t, syscall.Unmount(node.Dir, syscall.MNT_DETACH)) })
		must(t, f.Start())
		f.healthy()
		load, filler := f.startAppending(), filepath.Join(node.Dir, "filler")
		fillDisk(t, filler)
		eventually(t, "the log to run out of room", func(ctx context.Context) error {
			_ = f.leader(0).Do(ctx, "SET", f.key(0, "ballast"), strings.Repeat("x", 256<<10)) // it may fail
			info, err := node.Info(ctx)
			return errors.Join(err, expect(info["aof_last_write_status"] == "err", "it has not"))
		})
		if s != alone {
			load.advances()
		} else if node.Do(patiently(t), "SET", "k", 1).Err() == nil {
			t.Error("a write was acknowledged with no room for it")
		}
		must(t, os.Remove(filler))
		load.advances()
		must(t, node.Restart())
		load.verify()
	})
}

// fillDisk takes all the space that is left beside path.
func fillDisk(t *testing.T, path string) {
	file, err := os.Create(path)
	must(t, err)
	defer file.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}
