package shard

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
	"flotilla/slots"
	"flotilla/store"
)

// Seed is the data with which a shard begins, built from Redis's files before the shard has a log.
type Seed struct {
	Libraries *script.Libraries

	context command.Context
	request command.Request
}

// NewSeed returns a Seed with no keys. It must be closed.
func NewSeed(databases int, libraries *script.Libraries) *Seed {
	settings := command.DefaultSettings()
	settings.MaxBulkBytes = math.MaxUint32 // Redis has accepted whatever is in its files
	return &Seed{Libraries: libraries, context: command.Context{
		Keyspace: store.New(databases), Mode: command.Replaying, NowUnixMs: time.Now().UnixMilli(),
		Reply: &resp.Writer{Proto: 2}, Observer: command.NopObserver{}, Settings: settings,
	}}
}

// Close frees the keys.
func (s *Seed) Close() { s.context.Keyspace.Close() }

// UsedBytes returns the memory that the keys need.
func (s *Seed) UsedBytes() int64 { return s.context.Keyspace.UsedBytes() }

// Load reads a file to its end, or to the first record that cannot be applied. It logs what Flotilla does not keep.
func (s *Seed) Load(file *aof.Reader, logger *zap.Logger) error {
	file.LoadInto = s.context.Keyspace
	for {
		record, err := file.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case record.RDB == nil:
			err = s.apply(record.DB, record.Args)
		case record.RDB.Kind == rdb.Function:
			err = s.apply(0, [][]byte{[]byte("FUNCTION"), []byte("LOAD"), record.RDB.Value})
		case record.RDB.Kind == rdb.Omission:
			logger.Warn("leaving out "+string(record.RDB.Value), zap.Int("db", record.DB), zap.ByteString("key", record.RDB.Name))
		}
		if err != nil {
			return fmt.Errorf("%s: at byte %d: %w", record.File, record.Offset, err)
		}
	}
}

func (s *Seed) apply(db int, args [][]byte) error {
	c, r := &s.context, &s.request
	if c.DB, c.Reply.Buf = db, c.Reply.Buf[:0]; db >= c.Keyspace.Databases() {
		return fmt.Errorf("it uses database %d, but there are only %d", db, c.Keyspace.Databases())
	}
	if refusal := r.Prepare(args, nil); refusal != "" {
		return fmt.Errorf("%.32q cannot be replayed: %.200q", args[0], refusal)
	}
	switch r.Spec.Name {
	case "function|load", "function|delete", "function|flush", "function|restore":
		s.Libraries = s.Libraries.Execute(r, c.Reply)
	case "script|load", "script|flush": // Redis logged its script cache until 7.0, and clients fill that again
	default:
		if r.Spec.Run == nil {
			return fmt.Errorf("%.32q cannot be replayed; have Redis rewrite the file with BGREWRITEAOF", args[0])
		}
		c.Execute(r)
	}
	if failure, failed := bytes.CutPrefix(c.Reply.Buf, []byte("-")); failed {
		return fmt.Errorf("%.32q cannot be replayed: %.200q", args[:min(len(args), 6)], bytes.TrimSpace(failure))
	}
	// No upkeep runs yet, and the file may flush a great deal.
	for r.Keys == 0 && c.Keyspace.Maintain() {
	}
	return nil
}

// WriteState writes the first snapshot of a shard that owns some slots, without the keys that have expired.
func (s *Seed) WriteState(state io.Writer, owned slots.Ranges) error {
	keys, nowUnixMs := s.context.Keyspace.BeginSnapshot(), time.Now().UnixMilli()
	defer keys.Close()
	w := rdb.NewWriter(state, rdb.SnapshotVersion(keys))
	w.WriteHead((&Image{ownership: ownership{Owned: owned}}).fields(), nil)
	isLive := func(entry *store.Entry) bool {
		return entry.ExpiresAt() == store.NoExpiry || entry.ExpiresAt() >= nowUnixMs
	}
	if err := w.WriteSnapshot(keys, new(sync.Mutex), isLive); err != nil {
		return err
	}
	return w.Close()
}
