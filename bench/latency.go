package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// latency is a percentile of the waits, in milliseconds, when requests arrive evenly at half the better peer's top
// rate. A wait begins when its request is due, so a stall counts against every request that it holds up.
type latency struct {
	lowerIsBetter
	of         row // a throughput with no pipeline, measured earlier
	percentile float64
}

// pacedRun is one round of a row's load, which all its percentiles share.
type pacedRun struct {
	id    string
	round int
}

// latencyRows are the percentiles of one run.
func latencyRows(of row) (rows []row) {
	for _, percentile := range []float64{50, 99, 99.9} {
		rows = append(rows, row{
			fmt.Sprintf("%s-p%g", of.id, percentile), fmt.Sprintf("%s, half the peer's rate: p%g", of.title, percentile),
			latency{lowerIsBetter{hasNoTarget: percentile != 99}, of, percentile},
		})
	}
	return rows
}

func (l latency) measure(ctx context.Context, o *options, bed *testbed) (_ samples, err error) {
	topRate := o.peerBest[l.of.id]
	if topRate == 0 {
		return nil, fmt.Errorf("it needs a peer's figure for the row %s", l.of.id)
	}
	run := pacedRun{l.of.id, bed.round}
	if bed.waits[run] == nil {
		err = l.of.metric.(throughput).warmedUp(ctx, o, bed, func(g *generator, p *pipeline, length time.Duration) error {
			waits, err := g.pace(ctx, p, time.Duration(float64(time.Second)/(topRate/2)), length)
			bed.waits[run] = slices.Sorted(slices.Values(waits))
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	waits := bed.waits[run]
	return samples{waits[int(float64(len(waits))*l.percentile/100)].Seconds() * 1000}, nil
}

func (latency) isLoad() {}

func (latency) format(s samples) string { return fmt.Sprintf("%.2f ms", s.typical()) }

// pace sends a request at every interval, on any idle connection, and returns each one's wait.
// It sleeps in select(2), since poll(2) counts whole milliseconds.
func (g *generator) pace(ctx context.Context, p *pipeline, interval, length time.Duration) ([]time.Duration, error) {
	total, sent, start := max(int(length/interval), 1), 0, time.Now()
	waits, idle, dueAt := make([]time.Duration, 0, total), slices.Clone(g.connections), map[*connection]time.Duration{}
	for len(waits) < total && ctx.Err() == nil {
		sleep := stallTimeout
		for ; sent < total && len(idle) > 0; sent++ {
			due := time.Duration(sent) * interval
			if early := due - time.Since(start); early > 0 {
				sleep = early
				break
			}
			c := idle[0]
			idle, dueAt[c] = idle[1:], due
			if err := c.send(p, c.master.cycle(p.keysEach())); err != nil {
				return nil, err
			}
		}
		var readable unix.FdSet
		highest, timeout := 0, unix.NsecToTimeval(int64(sleep))
		for _, c := range g.connections {
			readable.Set(c.fd)
			highest = max(highest, c.fd)
		}
		switch ready, err := unix.Select(highest+1, &readable, nil, nil, &timeout); {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return nil, err
		case ready == 0 && sleep == stallTimeout:
			return nil, fmt.Errorf("no reply for %v", stallTimeout)
		}
		for _, c := range g.connections {
			if !readable.IsSet(c.fd) {
				continue
			}
			if err := c.receive(); err != nil {
				return nil, err
			}
			if c.owed == 0 {
				waits, idle = append(waits, time.Since(start)-dueAt[c]), append(idle, c)
			}
		}
	}
	return waits, ctx.Err()
}
