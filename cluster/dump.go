package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"flotilla/disk"
	"flotilla/rdb"
	"flotilla/shard"
)

const (
	// auxNode, the first field of a dump, names the node that saved it, and numbers it among that node's dumps.
	auxNode = "flotilla-node"
	// imagePatience is how long a dump waits out an election, or the freeze at the end of a slot move.
	imagePatience = 2 * time.Second
	// dumpSyncBytes keeps a dump from queueing so much that the log's writes stall behind it.
	dumpSyncBytes = 4 << 20
)

var errSlotsMoving = errors.New("slots are changing hands")

// Dump is an RDB file of some of the node's copies, each at one instant, that has yet to be written.
type Dump struct {
	// Images are in the order of the copies.
	Images []*shard.Image

	node      *Node
	number    uint64
	libraries [][]byte
}

// BeginDump fixes what a dump holds. The caller must close it, and has one at a time.
func (n *Node) BeginDump(ctx context.Context, copies []*shard.Shard) (*Dump, error) {
	l := n.Layout()
	if l == nil {
		return nil, shard.ErrNotServing
	}
	d := &Dump{node: n, number: n.dumps() + 1, libraries: l.Libraries}
	err := d.open(ctx, copies) // which may wait long for another image, and is then the more likely to fail
	for deadline := time.Now().Add(imagePatience); err != nil; err = d.open(ctx, copies) {
		if d.Close(); ctx.Err() != nil || time.Now().After(deadline) {
			return nil, err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return d, nil
}

func (n *Node) dumps() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.record.Dumps
}

func (d *Dump) open(ctx context.Context, copies []*shard.Shard) error {
	for _, local := range copies {
		image, err := local.OpenImage(ctx)
		if err != nil {
			return err
		}
		d.Images = append(d.Images, image)
	}
	// A slot that moves from one of the shards to another must be in exactly one image.
	if len(copies) > 1 && slices.ContainsFunc(d.Images, (*shard.Image).SlotsInDoubt) {
		return errSlotsMoving
	}
	return nil
}

// Close releases the images.
func (d *Dump) Close() {
	for _, image := range d.Images {
		image.Close()
	}
	d.Images = nil
}

// Write replaces the file that dbfilename names, whole or not at all.
func (d *Dump) Write() error {
	n := d.node
	path, draft := n.inDir(n.start.DumpName), n.inDir("temp-"+n.start.DumpName)
	file, err := n.fs.Create(draft, 0)
	if err != nil {
		return err
	}
	defer func() { _ = n.fs.Remove(draft) }() // the next dump overwrites a leftover
	if err := errors.Join(d.encode(&steadyWriter{file: file}), file.Sync(), file.Close()); err != nil {
		return err
	}
	if !isMissing(path) && !n.isLatestDump(path) {
		if err := n.moveAside(path, ".original"); err != nil {
			return err
		}
	}
	if err := disk.Publish(n.fs, draft, path); err != nil {
		return err
	}
	return n.edit(func(r *record) { r.Dumps = d.number })
}

func (d *Dump) encode(file *steadyWriter) error {
	version := rdb.Redis72
	for _, image := range d.Images {
		version = max(version, image.Version())
	}
	w := rdb.NewWriter(file, version)
	w.WriteHead(map[string]string{auxNode: fmt.Sprintf("%s %d", d.node.id, d.number)}, nil)
	w.WriteHead(map[string]string{"ctime": strconv.FormatInt(time.Now().Unix(), 10)}, d.libraries)
	for _, image := range d.Images {
		if err := image.WriteKeys(w); err != nil {
			return err
		}
	}
	return w.Close()
}

// moveAside gives what may be a person's only copy of some data a name that is free.
func (n *Node) moveAside(path, suffix string) error {
	kept := path + suffix
	for number := 2; !isMissing(kept); number++ {
		if number > 1000 {
			return fmt.Errorf("there is no free name under which to keep %s", path)
		}
		kept = fmt.Sprintf("%s%s-%d", path, suffix, number)
	}
	n.logger.Info("keeping a file under another name", zap.String("file", path), zap.String("kept_as", kept))
	return disk.Publish(n.fs, path, kept)
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// isLatestDump reports whether a file is the last that this node saved. An earlier one is a backup that somebody has put back.
func (n *Node) isLatestDump(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	r := rdb.NewReader(file)
	defer r.Close()
	first, err := r.Next()
	if err != nil || string(first.Name) != auxNode {
		return false
	}
	id, digits, _ := strings.Cut(string(first.Value), " ")
	number, _ := strconv.ParseUint(digits, 10, 64)
	return NodeID(id) == n.id && number >= n.dumps() // a crash can keep the record from counting it
}

// steadyWriter appends to a file, and syncs as it goes.
type steadyWriter struct {
	file                   disk.File
	sizeBytes, syncedBytes int64
}

func (w *steadyWriter) Write(b []byte) (int, error) {
	n, err := w.file.WriteAt(b, w.sizeBytes)
	if w.sizeBytes += int64(n); err == nil && w.sizeBytes-w.syncedBytes >= dumpSyncBytes {
		w.syncedBytes, err = w.sizeBytes, w.file.Sync()
	}
	return n, err
}
