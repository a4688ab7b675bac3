package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"flotilla/disk"
	"flotilla/rdb"
	"flotilla/shard"
)

const (
	// auxNode, the first field of a dump, names the node that saved it.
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
	libraries [][]byte
}

// BeginDump fixes what a dump holds. The caller must close it, and has one at a time.
func (n *Node) BeginDump(ctx context.Context, copies []*shard.Shard) (*Dump, error) {
	l := n.Layout()
	if l == nil {
		return nil, shard.ErrNotServing
	}
	d := &Dump{node: n, libraries: l.Libraries}
	for deadline := time.Now().Add(imagePatience); ; time.Sleep(20 * time.Millisecond) {
		err := d.open(ctx, copies)
		if err == nil {
			return d, nil
		}
		if d.Close(); ctx.Err() != nil || time.Now().After(deadline) {
			return nil, err
		}
	}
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
	if err := n.keepOriginal(path); err != nil {
		return err
	}
	return disk.Publish(n.fs, draft, path)
}

func (d *Dump) encode(file *steadyWriter) error {
	version := rdb.Redis72
	for _, image := range d.Images {
		version = max(version, image.Version())
	}
	w := rdb.NewWriter(file, version)
	w.WriteHead(map[string]string{auxNode: string(d.node.id)}, nil)
	w.WriteHead(map[string]string{"ctime": strconv.FormatInt(time.Now().Unix(), 10)}, d.libraries)
	for _, image := range d.Images {
		if err := image.WriteKeys(w); err != nil {
			return err
		}
	}
	return w.Close()
}

// keepOriginal moves a file that the node did not save to a name that is free.
func (n *Node) keepOriginal(path string) error {
	if isMissing(path) || n.hasSaved(path) {
		return nil
	}
	kept := path + ".original"
	for number := 2; !isMissing(kept); number++ {
		if number > 1000 {
			return fmt.Errorf("there is no free name under which to keep %s", path)
		}
		kept = fmt.Sprintf("%s.original-%d", path, number)
	}
	n.logger.Info("keeping a file that this node did not save", zap.String("file", path), zap.String("kept_as", kept))
	return disk.Publish(n.fs, path, kept)
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// hasSaved reports whether a file is one of this node's dumps.
func (n *Node) hasSaved(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	r := rdb.NewReader(file)
	defer r.Close()
	first, err := r.Next()
	return err == nil && string(first.Name) == auxNode && string(first.Value) == string(n.id)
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
