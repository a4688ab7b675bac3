package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"flotilla/aof"
	"flotilla/raft"
	"flotilla/rdb"
	"flotilla/replay"
	"flotilla/shard"
	"flotilla/store"
)

// A node alone that starts beside Redis's files inherits their data. It only ever reads them.

// redisFile is an RDB file, an append-only file or the directory of one's parts.
type redisFile struct {
	name      string
	sizeBytes int64
	changed   time.Time
}

// redisFiles returns what the directory has under the configured names, or Redis's default ones.
func (n *Node) redisFiles() (found []redisFile, _ error) {
	c := n.start
	names := []string{c.DumpName, c.AppendDirName, c.AppendName, "dump.rdb", "appendonlydir", "appendonly.aof"}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		f, err := describeFile(c.Dir, name)
		if err != nil {
			return nil, err
		}
		if !f.changed.IsZero() {
			found = append(found, f)
		}
	}
	return found, nil
}

// describeFile leaves the time zero if the name is missing, or is an empty directory's.
func describeFile(dir, name string) (redisFile, error) {
	f, paths := redisFile{name: name}, []string{filepath.Join(dir, name)}
	if isMissing(paths[0]) {
		return f, nil
	}
	if entries, err := os.ReadDir(paths[0]); err == nil {
		paths = nil
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, name, entry.Name()))
		}
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return f, err
		}
		if f.sizeBytes += info.Size(); info.ModTime().After(f.changed) {
			f.changed = info.ModTime()
		}
	}
	return f, nil
}

// refuseRedisFiles keeps a blank node from taking part in a cluster beside data that it would not load.
func (n *Node) refuseRedisFiles() error {
	if n.record.Layout != nil || len(n.start.Join) == 0 && !n.start.ClusterEnabled {
		return nil
	}
	files, err := n.redisFiles()
	if len(files) > 0 {
		return fmt.Errorf("%s is data in Redis's format, which a node of a cluster does not load; move it out of the directory, "+
			"start the cluster, and load it with `flotilla import`", n.inDir(files[0].name))
	}
	return err
}

func (n *Node) inDir(name string) string { return filepath.Join(n.start.Dir, name) }

// retireRedisFiles renames the files of a node that starts afresh, as happens to its copies.
func (n *Node) retireRedisFiles() error {
	files, err := n.redisFiles()
	for _, f := range files {
		err = errors.Join(err, n.moveAside(n.inDir(f.name), ".former"))
	}
	return err
}

// chooseRedisFile returns the path of what Redis would load, or of all that there is.
func (n *Node) chooseRedisFile(files []redisFile) (path string, _ error) {
	c := n.start
	find := func(name string) int {
		return slices.IndexFunc(files, func(f redisFile) bool { return f.name == name })
	}
	dump, log := find(c.DumpName), find(c.AppendDirName)
	logPath := filepath.Join(c.Dir, c.AppendDirName, c.AppendName+aof.ManifestSuffix)
	if log < 0 {
		log, logPath = find(c.AppendName), n.inDir(c.AppendName)
	}
	switch {
	case dump < 0 && log < 0:
		return "", fmt.Errorf("%s is Redis's data, but dbfilename, appendfilename and appenddirname name other files; "+
			"name it there, or move it away", n.inDir(files[0].name))
	case dump < 0, log >= 0 && c.AppendOnly == "yes":
		return logPath, nil
	case log >= 0 && c.AppendOnly == "" && files[log].changed.After(files[dump].changed):
		return "", fmt.Errorf("%s holds both %s and %s, which is newer; choose that with --appendonly yes, or the first with --appendonly no",
			c.Dir, c.DumpName, files[log].name)
	}
	return n.inDir(c.DumpName), nil
}

// foundAlone founds a cluster of one. One write of the record adopts the layout and a
// shard that holds all of Redis's data, so after a crash the node has both or starts over.
func (n *Node) foundAlone() error {
	files, err := n.redisFiles()
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return n.found([]NodeID{n.id})
	}
	l, err := n.firstLayout([]NodeID{n.id})
	if err != nil {
		return err
	}
	path, err := n.chooseRedisFile(files)
	if err != nil {
		return err
	}
	if err := n.inherit(l, path); err != nil {
		return fmt.Errorf("cannot load Redis's data: %w", err)
	}
	err = n.edit(func(r *record) {
		r.Layout, r.Copies[l.Shards[0].ID.Group()], r.Inherited = l, true, map[string]int64{}
		for _, f := range files {
			r.Inherited[f.name] = f.sizeBytes
		}
	})
	if err != nil {
		return err
	}
	return n.enact()
}

// inherit gives the layout the functions of a file, and makes its shard's directory with the keys.
func (n *Node) inherit(l *Layout, path string) error {
	n.logger.Info("loading Redis's data", zap.String("file", path))
	file, err := aof.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	file.BeginsWithRDB = file.BeginsWithRDB || path == n.inDir(n.start.DumpName)
	data := replay.New(n.Databases())
	defer data.Close()
	err = data.Load(file, func(record *aof.Record) error {
		if saved := record.RDB; saved != nil && saved.Kind == rdb.Omission {
			n.logger.Warn("leaving out "+string(saved.Value), zap.Int("db", saved.DB), zap.ByteString("key", saved.Name))
		}
		return nil
	})
	if truncated := new(aof.TruncatedError); errors.As(err, &truncated) {
		if !n.start.LoadTruncated {
			return fmt.Errorf("%w; to load all that comes before, start with --aof-load-truncated yes", err)
		}
		n.logger.Warn("leaving out the end of an append-only file", zap.Error(err))
	} else if err != nil {
		return err
	}
	if limitBytes := n.MemoryLimit(); limitBytes > 0 && data.UsedBytes() > limitBytes {
		return fmt.Errorf("%s needs %d bytes of memory, but the limit (maxmemory) is %d", path, data.UsedBytes(), limitBytes)
	}
	l.Libraries = data.Libraries()
	first, self := l.Shards[0], copyID(n.id, 0)
	dir := n.inDir(string(first.ID.Group()))
	if err := n.clearCopyDir(dir); err != nil {
		return fmt.Errorf("making %s: %w", dir, err)
	}
	nowUnixMs := time.Now().UnixMilli()
	isLive := func(key *store.Entry) bool { return key.ExpiresAt() == store.NoExpiry || key.ExpiresAt() >= nowUnixMs }
	return raft.CreateWithState(n.fs, dir, self, func(state io.Writer) error {
		return data.Save(state, shard.FirstFields(first.FirstSlots), nil, isLive)
	})
}

// checkStrayFiles speaks up about Redis's files that were put beside a node which already had a state of its own.
func (n *Node) checkStrayFiles() error {
	files, err := n.redisFiles()
	for _, f := range files {
		if sizeBytes, isKnown := n.record.Inherited[f.name]; isKnown && sizeBytes == f.sizeBytes || n.isLatestDump(n.inDir(f.name)) {
			continue
		}
		const advice = "load it with `flotilla import`, or start a node alone in a directory that holds nothing else"
		if n.isAloneAndEmpty() {
			return fmt.Errorf("%s is not loaded, because a node has run in this directory before; move it away and %s", n.inDir(f.name), advice)
		}
		n.logger.Warn("a file is not loaded, because the node has its own data; "+advice, zap.String("file", n.inDir(f.name)))
	}
	return err
}

// isAloneAndEmpty waits, if the node is alone, until its shards have loaded.
func (n *Node) isAloneAndEmpty() bool {
	if len(n.Layout().Members) > 1 {
		return false
	}
	for _, c := range n.localCopies() {
		for c.shard != nil && !c.group.HasRecovered() {
			select {
			case <-c.closed:
				return false
			case <-time.After(10 * time.Millisecond):
			}
		}
		if c.shard != nil && c.shard.Summary().Keys() > 0 {
			return false
		}
	}
	return true
}
