// Package replica has a shard follow a source: Redis, Valkey or another Flotilla.
//
// The link runs on whichever copy leads. It executes the source's commands like a
// client's, but with nothing expiring, and logs the source's offset in the same
// batch as their effects. So the next leader goes on exactly where the committed
// data ends, and each command takes effect once. Only a committed offset is acknowledged.
//
// Nothing is skipped. What trying again cannot mend halts the link, with the reason
// in the shard's Upstream, and with the data as the source had it at the last offset.
package replica

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"go.uber.org/zap"

	"flotilla/psync"
	"flotilla/script"
	"flotilla/shard"
)

const (
	// The pause between two tries doubles from the first to the second. After a full sync has
	// failed it doubles up to the third, since each costs the source a fork.
	firstPause, longPause, longestPause = 50 * time.Millisecond, time.Second, 30 * time.Second

	maxProblemBytes = 600
)

// Host is the node around the shard.
type Host interface {
	// LinkOptions returns the login, TLS, timeout and port of a link, as now configured.
	LinkOptions() psync.Options
	// UpdateLibraries changes the cluster's functions, and returns the error of change, which it may call again.
	UpdateLibraries(change func(*script.Libraries) (*script.Libraries, error)) error
	// Publish is called within a Run for the source's PUBLISH or SPUBLISH.
	Publish(run *shard.Run, isToShardChannel bool, channel, payload []byte)
}

// Follower keeps up a node's link to the source. Its exported fields are set before Run.
type Follower struct {
	Host      Host
	SpoolDir  string // for the source's RDB file
	Databases int
	Logger    *zap.Logger

	link atomic.Pointer[psync.Link]
	// poison is the transaction that failed midway, and whose start was therefore rolled back.
	poison *poison
}

type poison struct {
	at    psync.Position
	cause error
}

// haltError is what no further try can mend.
type haltError struct{ error }

func halt(format string, args ...any) error { return haltError{fmt.Errorf(format, args...)} }

// Run follows whenever the copy leads a shard that has a source. It returns when ctx ends or the copy is closed.
func (f *Follower) Run(ctx context.Context, local *shard.Shard) {
	for pause := firstPause; ; {
		inflow, err := local.AwaitInflow(ctx)
		if err != nil {
			return
		}
		s := &session{Follower: f, local: local, inflow: inflow, logger: f.Logger.With(zap.String("source", inflow.Start.Addr))}
		s.report(s.follow())
		switch s.reached {
		case shard.Connected:
			pause = firstPause
		case shard.Syncing:
			pause = min(2*pause, longestPause)
		default:
			pause = min(2*pause, longPause)
		}
		select {
		case <-time.After(pause):
		case <-inflow.Context().Done():
			pause = firstPause
		}
	}
}

// Link returns the link that is open, or nil. Closing it makes the Follower open another.
func (f *Follower) Link() *psync.Link { return f.link.Load() }

// session is one try at following.
type session struct {
	*Follower
	local   *shard.Shard
	inflow  *shard.Inflow
	logger  *zap.Logger
	reached shard.LinkState
}

func (s *session) follow() error {
	start, options := s.inflow.Start, s.Host.LinkOptions()
	// A resumption acknowledges the offset, which the last try may have left uncommitted.
	if err := s.inflow.Record(func(u *shard.Upstream) { u.Link = shard.Connecting }); err != nil {
		return err
	}
	if options.Addr = start.Addr; !start.IsLoading {
		options.Resume = psync.Position{ID: start.History, Offset: start.Offset}
	}
	link, err := psync.Dial(s.inflow.Context(), options)
	if err != nil {
		return err
	}
	s.link.Store(link)
	defer s.link.Store(nil)
	defer link.Close()

	db := start.DB
	if link.IsFull {
		s.reached, s.poison = shard.Syncing, nil
		if db, err = s.load(link); err != nil {
			return err
		}
	}
	if err := s.inflow.Record(func(u *shard.Upstream) {
		*u = shard.Upstream{Addr: u.Addr, History: link.Start.ID, Offset: link.Start.Offset, DB: db, Link: shard.Connected}
	}); err != nil {
		return err
	}
	s.logger.Info("following the source", zap.Int64("offset", link.Start.Offset), zap.Bool("full_sync", link.IsFull))
	s.reached = shard.Connected
	link.Ack(link.Start.Offset)
	return s.stream(link, db)
}

// report logs why the link has ended, on this node and for every copy. A problem that persists is logged once.
func (s *session) report(cause error) {
	problem := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.*s", maxProblemBytes, cause))
	state, log, message := shard.Connecting, s.logger.Warn, "the link to the source is down, and is being tried again"
	if errors.As(cause, new(haltError)) {
		state, log, message = shard.Halted, s.logger.Error, "no longer following the source"
	}
	// Should this fail, the next try or the next leader meets the same problem.
	err := s.inflow.Record(func(u *shard.Upstream) { u.Link, u.Problem = state, problem })
	if err == nil && (problem != s.inflow.Start.Problem || s.reached == shard.Connected) {
		log(message, zap.String("because", problem))
	}
}
