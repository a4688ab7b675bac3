package migrate

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"flotilla/psync"
)

const (
	// maxBacklogBytes bounds the effects that wait to be applied. Past it the source has to keep them.
	maxBacklogBytes = 256 << 20
	segmentBytes    = 64 << 10
	// overheadBytes is about what a segment, or an effect, takes beside its commands.
	overheadBytes = 256
)

// segment is a part of a primary's stream that splits no transaction.
type segment struct {
	feed      *feed
	effects   []effect
	sizeBytes int64
	end       int64 // the primary's offset
}

// backlog is the queue from the feeds to the writer.
type backlog struct {
	segments chan *segment
	room     *semaphore.Weighted
}

func newBacklog() backlog {
	return backlog{make(chan *segment, maxBacklogBytes/overheadBytes), semaphore.NewWeighted(maxBacklogBytes)}
}

func (s *segment) weight() int64 {
	return min(s.sizeBytes+int64(1+len(s.effects))*overheadBytes, maxBacklogBytes)
}

// feed follows the primary of some slots, through broken links and failovers.
type feed struct {
	source *Source
	report Reporter
	// locate returns the primary's present address.
	locate     func(context.Context) (string, error)
	translator translator
	queued     psync.Position

	link    atomic.Pointer[addressedLink] // nil while there is none
	breaks  atomic.Int64                  // of the link
	applied atomic.Int64
}

type addressedLink struct {
	*psync.Link
	addr string
}

func (f *feed) run(ctx context.Context, queue backlog) error {
	for {
		link := f.link.Load()
		broken, err := f.receive(ctx, link.Link, queue)
		link.Close()
		if f.link.Store(nil); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		f.breaks.Add(1)
		f.report.Say("Lost the link to %s: %v. Do not cut over yet.", link.addr, broken)
		if err := persist(ctx, func() error { return f.resume(ctx) }); err != nil {
			return err
		}
		f.report.Say("Resumed from %s.", f.link.Load().addr)
	}
}

// receive queues the stream until the link breaks, or an error ends the import.
func (f *feed) receive(ctx context.Context, link *psync.Link, queue backlog) (broken, err error) {
	t := f.translator // which a transaction that is cut short must not change
	for s := (&segment{feed: f}); ; {
		next, hasArrived, broken := link.Buffered()
		if !t.inTransaction && (s.sizeBytes > 0 && !hasArrived || s.sizeBytes >= segmentBytes) {
			if err := queue.room.Acquire(ctx, s.weight()); err != nil {
				return nil, err
			}
			f.translator.db, f.queued.Offset = t.db, s.end
			queue.segments <- s
			s = &segment{feed: f}
		}
		if broken == nil && !hasArrived {
			next, broken = link.Next()
		}
		if broken != nil {
			return broken, nil
		}
		if s.effects, err = t.translate(s.effects, next.Args, next.Raw); err != nil {
			return nil, err
		}
		s.sizeBytes, s.end = s.sizeBytes+int64(len(next.Raw)), next.Offset
	}
}

func (f *feed) resume(ctx context.Context) error {
	addr, err := f.locate(ctx)
	if err != nil {
		return err
	}
	options := f.source.replicaOf(addr)
	options.Resume = f.queued
	link, err := psync.Dial(ctx, options)
	if err != nil {
		return fmt.Errorf("%s: %w", addr, err)
	}
	if link.IsFull {
		link.Close()
		return fmt.Errorf("%s cannot resume where the import left off: it has restarted, lost writes in a failover, or has too small a repl-backlog-size. "+
			"The cluster keeps what it has. To follow the source as it is now, %w", addr, errStartAgain)
	}
	f.queued = link.Start
	f.link.Store(&addressedLink{link, addr})
	return nil
}

// acknowledge notes that the cluster has committed the stream up to an offset.
func (f *feed) acknowledge(offset int64) {
	f.applied.Store(offset)
	if link := f.link.Load(); link != nil {
		link.Ack(offset)
	}
}

// goal returns the offset that the primary at addr has reached.
func (f *feed) goal(ctx context.Context, addr string) (offset int64, err error) {
	link := f.link.Load()
	if link == nil {
		return 0, notYet("there is no link to " + addr)
	}
	if link.addr != addr { // the old primary may hang, or go on as a replica
		link.Close()
		return 0, notYet("the source has failed over to " + addr)
	}
	fields, err := f.source.info(ctx, addr, "replication")
	if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscan(fields["master_repl_offset"], &offset); err != nil {
		return 0, fmt.Errorf("%s: INFO has no master_repl_offset", addr)
	}
	if fields["master_replid"] != link.Start.ID {
		link.Close()
		return 0, notYet(addr + " has begun another history")
	}
	if fields["master_link_status"] == "down" {
		return 0, notYet(addr + " is a replica that has lost its primary")
	}
	return offset, nil
}
