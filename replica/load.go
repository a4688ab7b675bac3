package replica

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"go.uber.org/zap"

	"flotilla/command"
	"flotilla/disk"
	"flotilla/psync"
	"flotilla/rdb"
	"flotilla/script"
	"flotilla/shard"
)

const (
	// pieceBytes is about how much of the file is executed in one hold of the shard's lock.
	pieceBytes = 256 << 10
	// A source with another history and under one in this many of the shard's keys is taken to have lost its data.
	// Asking for none at all would not do: its clients begin to write before the link is back.
	shrinkFactor = 10

	forceAdvice = "To take its data all the same, send REPLICAOF host port FORCE"
)

// contents is what an RDB file holds.
type contents struct {
	keys      int
	usedBytes int64
	libraries [][]byte
	streamDB  int
}

// load replaces the shard's data by the source's, and returns the database that its stream has selected.
// The file goes to disk first, so that all of it is checked before any key is given up.
func (s *session) load(link *psync.Link) (db int, err error) {
	if err := s.inflow.Record(func(u *shard.Upstream) { u.Link = shard.Syncing }); err != nil {
		return 0, err
	}
	spool, err := disk.NewSpool(s.SpoolDir)
	if err != nil {
		return 0, err
	}
	defer spool.Close()
	file, _, err := link.RDB()
	if err != nil {
		return 0, err
	}
	sizeBytes, err := io.Copy(spool, file)
	if err != nil {
		return 0, fmt.Errorf("receiving the RDB file: %w", err)
	}

	found, err := s.survey(io.NewSectionReader(spool, 0, sizeBytes))
	if err == nil {
		err = s.approve(found, link.Start.ID)
	}
	if err == nil {
		err = s.Host.UpdateLibraries(func(l *script.Libraries) (*script.Libraries, error) {
			next, err := l.WithSources(found.libraries)
			if err != nil {
				return nil, halt("the source's functions cannot be loaded: %w", err)
			}
			return next, s.inflow.Context().Err()
		})
	}
	if err == nil {
		s.logger.Info("replacing the data by the source's", zap.Int("keys", found.keys), zap.Int64("file_bytes", sizeBytes))
		err = s.inflow.BeginLoad(link.Start.ID)
	}
	if err == nil {
		err = s.copyKeys(io.NewSectionReader(spool, 0, sizeBytes))
	}
	return found.streamDB, err
}

// eachRecord reads a whole file, unless visit fails or the Inflow ends.
func (s *session) eachRecord(file io.Reader, visit func(*rdb.Record) error) error {
	reader := rdb.NewReader(file)
	defer reader.Close()
	for s.inflow.Context().Err() == nil {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return halt("the source's data cannot be loaded: %w", err)
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return s.inflow.Context().Err()
}

func (s *session) survey(file io.Reader) (found contents, err error) {
	var omissions int
	err = s.eachRecord(file, func(r *rdb.Record) error {
		switch {
		case r.Kind == rdb.Key:
			found.keys, found.usedBytes = found.keys+1, found.usedBytes+r.Entry.UsedBytes()
			return s.checkDB(int64(r.DB))
		case r.Kind == rdb.Function:
			found.libraries = append(found.libraries, bytes.Clone(r.Value))
		case r.Kind == rdb.Aux && string(r.Name) == "repl-stream-db":
			db, _ := strconv.Atoi(string(r.Value))
			found.streamDB = max(db, 0) // -1 says that a SELECT will come
			return s.checkDB(int64(found.streamDB))
		case r.Kind == rdb.Omission:
			const logged = 100
			if omissions++; omissions <= logged {
				s.logger.Warn("part of a key is not kept", zap.ByteString("key", r.Name), zap.ByteString("part", r.Value))
			}
		}
		return nil
	})
	return found, err
}

func (s *session) checkDB(db int64) error {
	if db < 0 || db >= int64(s.Databases) {
		return halt("the source uses database %d, but the databases directive is %d", db, s.Databases)
	}
	return nil
}

// approve refuses data that the shard would be worse off with.
func (s *session) approve(found contents, history string) error {
	start, keys, budgetBytes := s.inflow.Start, s.local.Summary().Keys(), s.local.BudgetBytes()
	switch {
	case start.Consent < shard.ToShrink && history != start.History && found.keys*shrinkFactor < keys:
		return halt("the source seems to have lost its data: it has %d keys, and this shard keeps its %d. %s", found.keys, keys, forceAdvice)
	case start.Consent < shard.ToAnything && budgetBytes > 0 && found.usedBytes > budgetBytes:
		return halt("the source's data needs %d bytes, but maxmemory leaves this shard %d. %s", found.usedBytes, budgetBytes, forceAdvice)
	}
	return nil
}

func (s *session) copyKeys(file io.Reader) (err error) {
	piece := command.Effects{DB: -1}
	flush := func(atLeastBytes int) {
		if len(piece.Buf) >= atLeastBytes {
			if err == nil {
				err = s.inflow.Load(piece.Buf)
			}
			piece.Buf = piece.Buf[:0]
		}
	}
	drain := func() { flush(pieceBytes) }
	if err := s.eachRecord(file, func(r *rdb.Record) error {
		if r.Kind == rdb.Key {
			piece.Recreate(r.DB, r.Entry, drain)
			drain()
		}
		return err
	}); err != nil {
		return err
	}
	flush(1)
	return err
}
