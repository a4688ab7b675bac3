package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// throughput is successful requests per second.
type throughput struct {
	command     template
	write       bool
	pipeline    int
	connections int  // 0 means connectionCount
	skewed      bool // the keys follow Zipf's law
	// prepare, unless nil, comes before the first round.
	prepare func(context.Context, *testbed) error
	brief   bool // measured for a part of the usual time, since there are many such rows
	atLeast float64
}

const (
	briefShare  = 0.4
	warmUpShare = 0.1
)

func scale(length time.Duration, share float64) time.Duration {
	return time.Duration(float64(length) * share)
}

func (throughput) isLoad() {}

func (throughput) rounds(o *options, _ *system) int { return o.rounds }

func (t throughput) measure(ctx context.Context, o *options, bed *testbed) (samples, error) {
	var rate float64
	err := t.warmedUp(ctx, o, bed, func(g *generator, p *pipeline, length time.Duration) (err error) {
		rate, err = g.during(ctx, p, length)
		return err
	})
	return samples{rate}, err
}

// warmedUp sets the load up, runs it for a moment, and then calls run.
func (t throughput) warmedUp(ctx context.Context, o *options, bed *testbed, run func(*generator, *pipeline, time.Duration) error) error {
	length := o.length
	if t.brief {
		length = scale(length, briefShare)
	}
	var trailer template
	if t.write {
		trailer = bed.trailer
	}
	if t.prepare != nil && bed.round == 0 {
		if err := t.prepare(ctx, bed); err != nil {
			return err
		}
	}
	g, err := bed.generator.variant(cmp.Or(t.connections, connectionCount), t.skewed)
	if err != nil {
		return err
	}
	defer g.close()
	p := newPipeline(t.command, t.pipeline, trailer)
	if _, err := g.during(ctx, p, scale(length, warmUpShare)); err != nil {
		return err
	}
	return run(g, p, length)
}

func (throughput) format(s samples) string {
	rate := s.typical()
	if rate >= million {
		return fmt.Sprintf("%.2fM/s", rate/million)
	}
	if rate < 1000 {
		return fmt.Sprintf("%.0f/s", rate)
	}
	return fmt.Sprintf("%.1fk/s", rate/1000)
}

func (t throughput) target() string { return fmt.Sprintf("≥ %g×", t.atLeast) }

func (t throughput) judge(r results) (string, verdict) {
	ratio, known := r.ratio(slices.Max, peers...)
	if !known {
		return "", ""
	}
	return fmt.Sprintf("%.2f×", ratio), verdictOf(ratio >= t.atLeast)
}

// processorTime is the time that all the servers' processes spend for each request of a load, in microseconds.
type processorTime struct {
	lowerIsBetter
	load throughput
}

func (p processorTime) measure(ctx context.Context, o *options, bed *testbed) (micros samples, err error) {
	err = p.load.warmedUp(ctx, o, bed, func(g *generator, requests *pipeline, length time.Duration) error {
		g.shuffle()
		before, err := bed.processorTime()
		if err != nil {
			return err
		}
		done, err := g.drive(ctx, requests, length, (*master).cycle)
		if err != nil {
			return err
		}
		after, err := bed.processorTime()
		micros = samples{(after - before).Seconds() * million / float64(done)}
		return err
	})
	return micros, err
}

func (processorTime) isLoad() {}

func (processorTime) format(s samples) string { return fmt.Sprintf("%.2f µs", s.typical()) }

// lowerIsBetter judges a cost, which should be no more than the better peer's.
type lowerIsBetter struct{ hasNoTarget bool }

func (lowerIsBetter) rounds(o *options, _ *system) int { return o.rounds }

func (l lowerIsBetter) target() string {
	if l.hasNoTarget {
		return ""
	}
	return "≤ 1×"
}

func (l lowerIsBetter) judge(r results) (ratio string, met verdict) {
	if ratio, met = (memory{atMost: 1}).judge(r); l.hasNoTarget {
		met = ""
	}
	return ratio, met
}
