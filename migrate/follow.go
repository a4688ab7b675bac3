package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"flotilla/psync"
)

const (
	// safeLag is the most by which the cluster may be behind, and so about the longest that cutting over takes.
	safeLag     = time.Second
	measureTick = 250 * time.Millisecond
	// lastWait is how long a source may be out of reach once the import has been told to stop.
	lastWait = 5 * time.Second
)

// errFinished ends the goroutines of a follower that has done its work.
var errFinished = errors.New("finished")

// follower keeps a cluster up with a live source.
type follower struct {
	*loader
	source    *Source
	primaries []primary // as they were first found
	feeds     []*feed   // by the same index
	queue     backlog
	writes    atomic.Int64
}

// run loads the primaries' files, and then applies their streams. Once it has the files, it calls untilStopped for the signal to end.
func (f *follower) run(ctx context.Context, links []*psync.Link, inputs []*input, untilStopped func() context.Context) error {
	f.queue, f.writer.hold = newBacklog(), expiryHold
	defer f.writer.release(ctx)
	for i, link := range links {
		if err := f.addFeed(link, inputs[i]); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, one := range f.feeds {
		group.Go(func() error { return one.run(ctx, f.queue) })
	}
	group.Go(func() error {
		if err := f.check(ctx, inputs); err != nil {
			return err
		}
		if err := f.load(ctx, inputs); err != nil {
			return err
		}
		closeAll(inputs)
		f.result.Followed = true
		stopped := untilStopped()
		group.Go(func() error { return cmp.Or(f.watch(ctx, stopped), errFinished) })
		return f.applyBacklog(ctx)
	})
	err := group.Wait()
	if f.result.Writes = f.writes.Load(); errors.Is(err, errFinished) {
		return nil
	}
	return err
}

func (f *follower) addFeed(link *psync.Link, in *input) error {
	aux, err := in.aux()
	if err != nil {
		return err
	}
	index := len(f.feeds)
	one := &feed{source: f.source, report: f.report, queued: link.Start, translator: translator{
		databases: f.databases, owned: f.primaries[index].slots.Set(), mayFlush: len(f.primaries) == 1 && !f.options.Merge,
	}}
	one.translator.db, _ = strconv.Atoi(aux["repl-stream-db"]) // without it, the stream begins with SELECT
	one.locate = func(ctx context.Context) (string, error) {
		now, err := f.source.relocate(ctx, f.primaries)
		if err != nil {
			return "", err
		}
		return now[index].addr, nil
	}
	one.link.Store(&addressedLink{link, f.primaries[index].addr})
	one.acknowledge(link.Start.Offset)
	f.feeds = append(f.feeds, one)
	return nil
}

// applyBacklog applies as much in each round as has gathered.
func (f *follower) applyBacklog(ctx context.Context) error {
	idle := time.NewTicker(routesLife)
	defer idle.Stop()
	for {
		var taken []*segment
		select {
		case s := <-f.queue.segments:
			taken = append(taken, s)
			for room := int64(f.writer.roundBytes()) - s.sizeBytes; room > 0 && len(f.queue.segments) > 0; room -= s.sizeBytes {
				s = <-f.queue.segments
				taken = append(taken, s)
			}
		case <-idle.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := f.applySegments(ctx, taken); err != nil {
			return err
		}
		for _, s := range taken {
			f.writes.Add(int64(len(s.effects)))
			s.feed.acknowledge(s.end)
			f.queue.room.Release(s.weight())
		}
	}
}

func (f *follower) applySegments(ctx context.Context, segments []*segment) error {
	var writes []write
	for _, s := range segments {
		for _, e := range s.effects {
			if e.reach == oneSlot {
				writes = append(writes, e.write)
				continue
			}
			if err := f.writer.apply(ctx, writes); err != nil {
				return err
			}
			if err := f.applyWide(ctx, e); err != nil {
				return err
			}
			writes = nil
		}
	}
	return f.writer.apply(ctx, writes)
}

func (f *follower) applyWide(ctx context.Context, e effect) error {
	if e.reach == everyShard {
		return f.writer.broadcast(ctx, e.write)
	}
	if _, err := f.do(ctx, e.args...); err != nil && !redis.HasErrorPrefix(err, "Library not found") {
		return fmt.Errorf("changing the functions as the source did: %w", err)
	}
	return nil
}

// watch shows the lag until it is told to stop, and then waits for the last writes and for the comparison.
func (f *follower) watch(ctx, stopped context.Context) error {
	f.report.Begin("catching up", 0)
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(stopped, stop)()
	var compared *verifier
	if f.options.Verify {
		compared = newVerifier(f.Cluster, f.source, f.options)
		compared.catchUp = func(ctx context.Context) error { return f.catchUp(ctx, patience) }
		found, err := compared.run(ctx)
		if f.result.Verification = found; err != nil || !found.Agrees() {
			return err
		}
		f.report.Say("Compared %s keys, and found no difference.", humanize.Comma(found.Keys))
		f.report.Begin("following", 0)
	}
	if err := f.announce(stopping); err != nil && stopping.Err() == nil {
		return err
	}
	if err := f.catchUp(ctx, lastWait); err != nil {
		return fmt.Errorf("the cluster may lack the source's last writes: %w", err)
	}
	if compared != nil {
		return compared.recheckBusy(ctx)
	}
	return nil
}

// announce says when it becomes safe to cut over, and when it no longer is. It returns only with an error.
func (f *follower) announce(ctx context.Context) error {
	const sayLagEvery = 10 * time.Second
	for isSafe, breaks, saidAt := false, int64(0), time.Now(); ; {
		start := time.Now()
		if err := f.catchUp(ctx, patience); err != nil {
			return err
		}
		lag := time.Since(start).Round(time.Millisecond)
		if now := f.breaks(); now != breaks { // which took back what was said
			isSafe, breaks = false, now
		}
		switch wasSafe := isSafe; {
		case lag <= safeLag && !wasSafe:
			f.report.Say("Caught up, with a lag of %v. It is safe to cut over: stop the source's writers, press Ctrl-C here, "+
				"and start them on Flotilla once this has exited with 0.", lag)
		case lag > safeLag && (wasSafe || time.Since(saidAt) > sayLagEvery):
			f.report.Say("The lag is %v. Do not cut over yet.", lag)
			saidAt = time.Now()
		}
		isSafe = lag <= safeLag
		f.report.Show(fmt.Sprintf("following: lag %v, %s writes applied", lag, humanize.Comma(f.writes.Load())))
		if err := pause(ctx, measureTick); err != nil {
			return err
		}
	}
}

func (f *follower) breaks() (count int64) {
	for _, one := range f.feeds {
		count += one.breaks.Load()
	}
	return count
}

// catchUp returns when the cluster has all that the source had at the call. It gives up on a source that it cannot reach for so long.
func (f *follower) catchUp(ctx context.Context, longest time.Duration) error {
	start := time.Now()
	for reachedAt := start; ; {
		breaks := f.breaks()
		goals, err := f.goals(ctx)
		for ; err == nil; err = pause(ctx, time.Millisecond) {
			var behindBytes int64
			for i, one := range f.feeds {
				behindBytes += max(goals[i]-one.applied.Load(), 0)
			}
			if behindBytes == 0 {
				return nil
			}
			if reachedAt = time.Now(); f.breaks() != breaks { // a successor may never reach these goals
				err = notYet("a link to the source has broken")
				break
			}
			if lag := time.Since(start); lag > measureTick {
				f.report.Show(fmt.Sprintf("catching up: lag %v, %s to go", lag.Round(measureTick), humanize.IBytes(uint64(behindBytes))))
			}
		}
		if !isPassing(err) || time.Since(reachedAt) > longest {
			return err
		}
		f.report.Show("waiting for the source")
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

// goals returns the offset that each primary has reached.
func (f *follower) goals(ctx context.Context) ([]int64, error) {
	now, err := f.source.relocate(ctx, f.primaries)
	if err != nil {
		return nil, err
	}
	goals := make([]int64, len(now))
	err = forEach(ctx, now, func(ctx context.Context, i int, p primary) (err error) {
		goals[i], err = f.feeds[i].goal(ctx, p.addr)
		return err
	})
	if err != nil {
		return nil, err
	}
	return goals, f.source.checkNoSlotMoves(ctx, now)
}
