// Package replay builds in memory the data that Redis's files describe: it loads
// their RDB part, and runs their commands as Redis does when it starts.
//
// Nothing expires meanwhile. A command that Flotilla lacks, or that fails, ends
// the replay with an error that names it, its file and its offset.
package replay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"flotilla/aof"
	"flotilla/command"
	"flotilla/rdb"
	"flotilla/resp"
	"flotilla/script"
	"flotilla/store"
)

// Dataset is keys and function libraries. It is not safe for concurrent use.
type Dataset struct {
	libraries *script.Libraries
	context   command.Context
	request   command.Request
}

// New returns an empty Dataset, which must be closed.
func New(databases int) *Dataset {
	settings := command.DefaultSettings()
	settings.MaxBulkBytes = math.MaxUint32 // Redis has accepted whatever is in its files
	return &Dataset{libraries: script.NoLibraries(zap.NewNop()), context: command.Context{
		Keyspace: store.New(databases), Mode: command.Replaying, NowUnixMs: time.Now().UnixMilli(),
		Reply: &resp.Writer{Proto: 2, Bounded: true}, Observer: command.NopObserver{}, Settings: settings,
	}}
}

// Close frees the keys.
func (d *Dataset) Close() { d.context.Keyspace.Close() }

// UsedBytes returns the memory that the keys need.
func (d *Dataset) UsedBytes() int64 { return d.context.Keyspace.UsedBytes() }

// Libraries returns the code of each function library.
func (d *Dataset) Libraries() [][]byte { return d.libraries.Sources() }

// Load reads a file to its end, or to the first error. It shows each record but the
// RDB's keys to observe, which should report any rdb.Omission, and may end the load.
func (d *Dataset) Load(file *aof.Reader, observe func(*aof.Record) error) error {
	file.LoadInto = d.context.Keyspace
	for {
		record, err := file.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case record.RDB == nil:
			err = d.apply(record.DB, record.Args)
		case record.RDB.Kind == rdb.Function:
			err = d.apply(0, [][]byte{[]byte("FUNCTION"), []byte("LOAD"), record.RDB.Value})
		}
		if err != nil {
			return fmt.Errorf("%s: at byte %d: %w", record.File, record.Offset, err)
		}
		if err := observe(record); err != nil {
			return err
		}
	}
}

func (d *Dataset) apply(db int, args [][]byte) error {
	c, r := &d.context, &d.request
	if c.DB, c.Reply.Buf = db, c.Reply.Buf[:0]; db >= c.Keyspace.Databases() {
		return fmt.Errorf("it uses database %d, but there are only %d", db, c.Keyspace.Databases())
	}
	switch refusal := r.Prepare(args, nil); {
	case refusal != "":
		c.Reply.Error(refusal)
	case r.Spec.Run != nil:
		c.Execute(r)
	case r.Spec.Parent == functionCommand && r.Spec.Flags&command.Write != 0:
		d.libraries = d.libraries.Execute(r, c.Reply)
	case r.Spec.Name != "script|load" && r.Spec.Name != "script|flush": // Redis logged its script cache until 7.0
		c.Reply.Error("it is not an effect; have Redis rewrite the file with BGREWRITEAOF")
	}
	if failure, failed := bytes.CutPrefix(c.Reply.Buf, []byte("-")); failed {
		return fmt.Errorf("%.32q cannot be replayed: %.200q", args[:min(len(args), 8)], bytes.TrimSpace(failure))
	}
	// No upkeep runs here, and a file may flush a great deal.
	for r.Keys == 0 && c.Keyspace.Maintain() {
	}
	return nil
}

var functionCommand = command.Find("function")

// Save writes an RDB file of auxiliary fields, libraries, and the keys that keep accepts, or with nil all.
func (d *Dataset) Save(file io.Writer, aux map[string]string, libraries [][]byte, keep func(*store.Entry) bool) error {
	keys := d.context.Keyspace.BeginSnapshot()
	defer keys.Close()
	w := rdb.NewWriter(file, rdb.SnapshotVersion(keys))
	w.WriteHead(aux, libraries)
	if err := w.WriteSnapshot(keys, new(sync.Mutex), keep); err != nil {
		return err
	}
	return w.Close()
}
