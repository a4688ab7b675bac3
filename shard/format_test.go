package shard

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"flotilla/disk"
	"flotilla/raft"
	"flotilla/slots"
)

var rewrite = flag.Bool("rewrite", false, "make the stored copy anew; a released format's must never change")

// openStoredCopy starts a copy from an archive of its directory: a snapshot, a log and a vote store. fill made that.
func openStoredCopy(c *cluster, path string, fill func(*testCopy)) *testCopy {
	t := c.t
	if *rewrite {
		dir := t.TempDir()
		must(t, raft.Create(disk.OS{}, dir, "a", []raft.CopyID{"a"}))
		m := c.start("a", disk.OS{}, dir)
		fill(m)
		c.stop(m)

		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		must(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), os.MkdirAll(filepath.Dir(path), 0o755)))
		must(t, os.WriteFile(path, archive.Bytes(), 0o644))
	}
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer archive.Close()
	if snapshots, _ := fs.Glob(archive, "snapshot-*"); len(snapshots) != 1 {
		t.Fatalf("its snapshots are %q", snapshots)
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, archive))
	return c.start("a", disk.OS{}, dir)
}

func TestStoredCopyOpens(t *testing.T) {
	c := newCluster(t)
	openStoredCopy(c, "testdata/format-1.zip", func(m *testCopy) {
		c.commit("SET saved 1 EXAT 99999999999", "INCR n", "RPUSH list a b", "SET moved v", "MOVE moved 2")
		must(t, m.group.Snapshot())
		c.commit("INCR n", "SET large "+strings.Repeat("x", maxChunkBytes), "LPOP list")
	})
	c.expect("EXPIRETIME saved", ":99999999999")
	c.expect("GET n", "$1 2")
	c.expect("LRANGE list 0 -1", "*1 $1 b")
	c.expect("STRLEN large", ":524288")
	c.commit("SWAPDB 0 2")
	c.expect("GET moved", "$1 v")
}

func TestStoredCopyKeepsItsHistorySourceAndImports(t *testing.T) {
	t.Parallel()
	c := newClusterWith(t, slots.Ranges{slots.Every})
	c.retention.Store(&raft.Retention{MinBytes: 1 << 40, BacklogBytes: 1 << 20})
	piece := Piece{Import: "import", Number: 1, Writes: make([]ImportedWrite, 1)}
	piece.Writes[0].Prepare(bytes.Fields([]byte("INCR imported")), nil)
	source := Upstream{Addr: "source:1", History: "history", Offset: 200, DB: 3, Link: Connected}

	m := openStoredCopy(c, "testdata/format-1-replication.zip", func(m *testCopy) {
		_, err := c.leader().Take(t.Context(), 0, piece)
		must(t, err)
		history, _, _ := m.Backlog()
		c.commit("SET history "+history, "SET last end")
		inflow, err := follow(t, m, 100)
		must(t, errors.Join(err, m.group.Snapshot()))
		must(t, inflow.Record(func(u *Upstream) { *u = source }))
	})
	history, _, _ := c.leader().Backlog()
	c.expect("GET history", "$40 "+history)
	if stream := readFeed(t, m, history, 0, "end"); !strings.Contains(stream, "imported") || m.Upstream() != source {
		t.Errorf("it follows %+v, and has sent %q", m.Upstream(), stream)
	}
	_, err := m.Follow(t.Context(), "", false)
	must(t, err)
	_, err = m.Take(t.Context(), 0, piece)
	must(t, err)
	c.expect("GET imported", "$1 1")
}

func FuzzChunk(f *testing.F) {
	f.Add(epochChunk(7).encode())
	f.Add(chunk{kind: partialChunk, at: position{3, 1 << 40}, payload: []byte("*1\r\n")}.encode())
	f.Add([]byte{byte(lastChunk) + 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeChunk(data); err == nil && !bytes.Equal(c.encode(), data) {
			t.Fatalf("%x was read as %+v", data, c)
		}
	})
}
