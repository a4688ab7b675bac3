package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/rdb"
	"flotilla/script"
	"flotilla/slots"
	"flotilla/store"
)

// Options say what to bring in.
type Options struct {
	// Merge allows a cluster that has keys. Those with the same names are replaced.
	Merge bool
	// DB, unless nil, is the only database to take. In a sharded cluster it becomes database 0.
	DB *int
	// For a live source.
	Follow, Verify bool
}

// Result counts what was moved, and all that was not.
type Result struct {
	Keys               int64 `json:"keys"`
	ExpiredKeys        int64 `json:"expired_keys"`
	OtherDatabasesKeys int64 `json:"other_databases_keys"`
	// Omissions counts what Flotilla does not keep, by kind.
	Omissions map[string]int64 `json:"omissions,omitempty"`
	Libraries int              `json:"function_libraries"`
	Users     int              `json:"users,omitempty"`

	// Method is how a live source was read: "psync" or "scan".
	Method       string        `json:"method,omitempty"`
	Followed     bool          `json:"followed,omitempty"`
	Writes       int64         `json:"followed_writes,omitempty"`
	Verification *Verification `json:"verification,omitempty"`
}

// databaseMap says where the source's databases go.
type databaseMap struct {
	only      *int
	isSharded bool
	count     int // in the cluster
}

var errLeftOut = errors.New("its database was not asked for")

func (m databaseMap) place(db int) (int, error) {
	switch {
	case m.only != nil && db != *m.only:
		return 0, errLeftOut
	case m.only != nil && m.isSharded:
		return 0, nil
	case db < m.count:
		return db, nil
	case m.isSharded:
		return 0, fmt.Errorf("it is in database %d, but a sharded cluster has only database 0; choose one database with --db, or use cluster-enabled no", db)
	}
	return 0, fmt.Errorf("it is in database %d, but the cluster has only %d; raise its databases directive", db, m.count)
}

// loader checks RDB files against a cluster, and then writes them to it.
type loader struct {
	*Cluster
	options   Options
	databases databaseMap
	writer    *writer

	libraries *script.Libraries
	result    Result
}

// newLoader fails if the cluster has keys and should not.
func (c *Cluster) newLoader(ctx context.Context, options Options) (*loader, error) {
	r := c.routes.Load()
	l := &loader{Cluster: c, options: options, databases: databaseMap{options.DB, r.Sharded, r.Databases}, writer: newWriter(c)}
	_, err := l.usedBytes(ctx)
	return l, err
}

func (l *loader) usedBytes(ctx context.Context) (map[cluster.ShardID]int64, error) {
	shards, err := l.contents(ctx)
	used, keys := map[cluster.ShardID]int64{}, 0
	for _, s := range shards {
		used[s.ID], keys = s.UsedBytes, keys+s.Keys
	}
	if keys > 0 && !l.options.Merge {
		return nil, fmt.Errorf("the cluster already has %s keys; empty it, or give --merge to add to them", humanize.Comma(int64(keys)))
	}
	return used, err
}

// hasExpired reports whether a key is not worth writing. A source that is followed may yet renew it.
func (l *loader) hasExpired(record *rdb.Record) bool {
	return record.ExpiresAtUnixMs != store.NoExpiry && l.writer.hold == 0 && record.ExpiresAtUnixMs < time.Now().UnixMilli()
}

// What a key takes beside its entry, at most.
const (
	tableBytes = 9 // in a table that has just grown
	timerBytes = 16
	slotBytes  = 64 // for the first in its slot
)

// check reads everything, and writes nothing.
func (l *loader) check(ctx context.Context, inputs []*input) error {
	used, err := l.usedBytes(ctx)
	if err != nil {
		return err
	}
	r, err := l.refresh(ctx)
	if err != nil {
		return err
	}
	l.report.Begin("checking", totalBytes(inputs))
	l.libraries = script.NoLibraries(zap.NewNop())
	var origins [slots.Count]*input
	needed, overflowing, firstTooMany := make([]int64, len(r.Shards)), 0, ""
	for i, s := range r.Shards {
		needed[i] = used[s.ID]
	}
	for _, in := range inputs {
		err := in.each(ctx, l.report, func(record *rdb.Record) error {
			if record.Kind == rdb.Function {
				return l.checkLibrary(in, record)
			}
			_, err := l.databases.place(record.DB)
			if record.Kind != rdb.Key || errors.Is(err, errLeftOut) || l.hasExpired(record) {
				return nil
			}
			slot := slots.Of(record.Name)
			owner := r.owners[slot]
			switch {
			case err != nil:
				return fmt.Errorf("%s: %w", in.place(record), err)
			case owner == noOwner:
				return fmt.Errorf("%s: no shard has its slot, %d", in.place(record), slot)
			case origins[slot] != nil && origins[slot] != in:
				return fmt.Errorf("%s: %s also has keys in slot %d, so the files are not of one cluster's primaries, and may disagree; "+
					"import them one at a time, with --merge", in.place(record), origins[slot].name, slot)
			case origins[slot] == nil:
				origins[slot], needed[owner] = in, needed[owner]+slotBytes
			}
			if needed[owner] += record.Entry.UsedBytes() + tableBytes; record.ExpiresAtUnixMs != store.NoExpiry {
				needed[owner] += timerBytes
			}
			if budget := r.Shards[owner].BudgetBytes; budget > 0 && needed[owner] > budget && firstTooMany == "" {
				overflowing, firstTooMany = owner, in.place(record)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if firstTooMany != "" {
		s := r.Shards[overflowing]
		return fmt.Errorf("%s: the data will not fit from here on: shard %d would need about %s, and may use %s; raise maxmemory or add nodes",
			firstTooMany, s.ID, humanize.IBytes(uint64(needed[overflowing])), humanize.IBytes(uint64(s.BudgetBytes)))
	}
	return nil
}

func (l *loader) checkLibrary(in *input, record *rdb.Record) (err error) {
	sources := l.libraries.Sources()
	if slices.ContainsFunc(sources, func(code []byte) bool { return bytes.Equal(code, record.Value) }) { // each primary of a cluster has it
		return nil
	}
	if l.libraries, err = l.libraries.WithSources(append(slices.Clip(sources), bytes.Clone(record.Value))); err != nil {
		return fmt.Errorf("%s: the function library at byte %d does not load: %w", in.name, record.Offset, err)
	}
	return nil
}

// round is the writes that are applied together.
type round struct {
	writes []write
	text   []byte
}

// filler turns keys into rounds. It has two: one fills while the other is applied.
type filler struct {
	effects    command.Effects // the text of the open round
	writes     []write
	takenBytes int // of that text, by writes
	spare      round
	roundBytes int
	handOver   func(round) error // returns when the round before has been applied
	err        error
}

// add may spread a large value over many rounds, so that no shard is held up for long.
func (f *filler) add(db int, record *rdb.Record) error {
	slot := slots.Of(record.Name)
	take := func() {
		f.writes, f.takenBytes = append(f.writes, write{f.effects.Buf[f.takenBytes:], db, slot}), len(f.effects.Buf)
		if f.takenBytes >= f.roundBytes {
			f.flush()
		}
	}
	f.effects.Recreate(0, record.Entry, take)
	take()
	return f.err
}

func (f *filler) flush() {
	full := round{f.writes, f.effects.Buf}
	if f.err == nil {
		f.err = f.handOver(full)
	}
	if f.err != nil { // the spare may still be in use
		f.spare, full = round{}, round{}
	}
	clear(f.spare.writes)
	f.writes, f.effects.Buf, f.takenBytes, f.spare = f.spare.writes[:0], f.spare.text[:0], 0, full
}

// load writes what has been checked.
func (l *loader) load(ctx context.Context, inputs []*input) error {
	if sources := l.libraries.Sources(); len(sources) > 0 {
		if _, err := l.do(ctx, "FUNCTION", "RESTORE", rdb.DumpFunctions(sources), "REPLACE"); err != nil {
			return fmt.Errorf("loading the functions: %w", err)
		}
		l.result.Libraries = len(sources)
	}
	l.report.Begin("writing", totalBytes(inputs))
	group, ctx := errgroup.WithContext(ctx)
	full := make(chan round)
	group.Go(func() error {
		defer close(full)
		return l.fill(ctx, inputs, full)
	})
	group.Go(func() error {
		for r := range full {
			if err := l.writer.apply(ctx, r.writes); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w; the cluster may now hold part of the data", err)
	}
	return nil
}

func (l *loader) fill(ctx context.Context, inputs []*input, full chan<- round) error {
	f := filler{roundBytes: l.writer.roundBytes(), handOver: func(r round) error {
		select {
		case full <- r:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}}
	for _, in := range inputs {
		err := in.each(ctx, l.report, func(record *rdb.Record) error {
			switch db, err := l.databases.place(record.DB); {
			case record.Kind == rdb.Omission:
				l.omit(in.place(record), string(record.Value))
			case record.Kind != rdb.Key:
			case l.hasExpired(record):
				l.result.ExpiredKeys++
			case err != nil:
				l.result.OtherDatabasesKeys++
			default:
				l.result.Keys++
				return f.add(db, record)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	f.flush()
	return f.err
}

// omit counts something that is not kept, and names the first of its kind.
func (l *loader) omit(place, what string) {
	if l.result.Omissions == nil {
		l.result.Omissions = map[string]int64{}
	}
	if l.result.Omissions[what]++; l.result.Omissions[what] == 1 {
		l.report.Say("%s: leaving out %s.", place, what)
	}
}
