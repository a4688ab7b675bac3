package rdb

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"flotilla/store"
)

// Writer writes an RDB file. Its first error is kept, and what follows is dropped.
type Writer struct {
	encoder
	selected int // database
}

// NewWriter begins a file at one of the named versions. The highest Version of its records is the lowest that will do.
func NewWriter(file io.Writer, version Version) *Writer {
	w := &Writer{encoder{file: file, buf: make([]byte, 0, bufferBytes+store.StringBlockBytes), version: version}, -1}
	w.raw([]byte(version.String()))
	if (version < Redis50 || version > Redis74) && version != Valkey9 {
		w.err = fmt.Errorf("RDB version %d cannot be written", version)
	}
	return w
}

// Write adds a record, unless that is an Omission. It fails if the file's version cannot hold all of it.
func (w *Writer) Write(record *Record) error {
	if needed := record.Version(); needed > w.version && w.err == nil {
		what := "a function library"
		if record.Kind == Key {
			what = fmt.Sprintf("key %.100q", record.Name)
		}
		w.err = fmt.Errorf("%s needs RDB version %d, but the file has version %d", what, needed, w.version)
	}
	switch record.Kind {
	case Aux:
		w.byte(opAux)
		w.string(record.Name)
		w.string(record.Value)
	case Function:
		w.byte(opFunction)
		w.string(record.Value)
	case Key:
		w.selectDB(record.DB)
		w.key(record.Name, record.ExpiresAtUnixMs, record.Entry)
	}
	return w.err
}

// WriteHead adds auxiliary fields and the code of function libraries. A later call reports any error.
func (w *Writer) WriteHead(aux map[string]string, libraries [][]byte) {
	for _, name := range slices.Sorted(maps.Keys(aux)) {
		_ = w.Write(&Record{Kind: Aux, Name: []byte(name), Value: []byte(aux[name])})
	}
	for _, code := range libraries {
		_ = w.Write(&Record{Kind: Function, Value: code})
	}
}

// SnapshotVersion returns the lowest version that holds a snapshot's keys, as far as is known without reading them.
func SnapshotVersion(snapshot *store.Snapshot) Version {
	if slices.ContainsFunc(snapshot.Sizes(), func(size store.Size) bool { return size.FieldExpiring > 0 }) {
		return Redis74
	}
	return Redis72
}

// WriteSnapshot adds the keys of a snapshot that keep accepts, or with nil all.
// The file's version is at least the SnapshotVersion. It holds lock, which guards
// the snapshot's keyspace, only for short steps, and encodes and writes outside it.
// It stops when the snapshot is closed, which the caller does in any case.
func (w *Writer) WriteSnapshot(snapshot *store.Snapshot, lock sync.Locker, keep func(*store.Entry) bool) error {
	sizes := snapshot.Sizes()
	// Keys that were overwritten arrive out of turn, so a database may be selected many times.
	announced := make([]bool, len(sizes))
	for w.err == nil {
		lock.Lock()
		batch, err := snapshot.Next()
		lock.Unlock()
		if batch == nil {
			w.err = err
			break
		}
		for db, entry := range batch.All() {
			if w.selectDB(db); !announced[db] {
				w.byte(opResizeDB)
				w.length(uint64(sizes[db].Keys))
				w.length(uint64(sizes[db].Expiring))
				announced[db] = true
			}
			if keep == nil || keep(entry) {
				w.key(entry.Key().Name, entry.ExpiresAt(), entry)
			}
		}
	}
	return w.err
}

func (w *Writer) selectDB(db int) {
	if db != w.selected {
		w.byte(opSelectDB)
		w.length(uint64(db))
		w.selected = db
	}
}

func (w *Writer) key(name []byte, expiresAtUnixMs int64, value *store.Entry) {
	if expiresAtUnixMs != store.NoExpiry {
		w.byte(opExpiryMs)
		w.uint64(uint64(expiresAtUnixMs))
	}
	w.name = name
	savers[value.Type()](&w.encoder, value)
}

// Close ends the RDB. It leaves the file open.
func (w *Writer) Close() error {
	w.byte(opEnd)
	w.uint64(checksum(w.crc, w.buf))
	w.flush()
	return w.err
}

// Save writes a whole file of auxiliary fields and a snapshot: see Writer.WriteSnapshot.
func Save(file io.Writer, snapshot *store.Snapshot, lock sync.Locker, aux map[string]string) error {
	w := NewWriter(file, SnapshotVersion(snapshot))
	w.WriteHead(aux, nil)
	if err := w.WriteSnapshot(snapshot, lock, nil); err != nil {
		return err
	}
	return w.Close()
}
