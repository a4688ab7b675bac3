package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A metric is what a row measures, and the target for it.
type metric interface {
	// rounds is how many times to measure the system.
	rounds(o *options, sys *system) int
	measure(ctx context.Context, o *options, bed *testbed) (samples, error)
	format(samples) string
	target() string
	// judge compares Flotilla's samples with the target. It returns no verdict if some that it needs are missing.
	judge(results) (ratio string, met verdict)
}

// A load is a metric that leaves its servers fit for another round.
type load interface{ isLoad() }

type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// typical is the mean of the middle half. A machine that has two speeds would make a median jump between them.
func (s samples) typical() (mean float64) {
	dropped := (len(s) + 1) / 4
	middle := slices.Sorted(slices.Values(s))[dropped : len(s)-dropped]
	for _, sample := range middle {
		mean += sample / float64(len(middle))
	}
	return mean
}

// results are one row's samples.
type results map[*system]samples

type verdict string

func verdictOf(met bool) verdict {
	if met {
		return "yes"
	}
	return "**no**"
}

// ratio divides Flotilla's figure by the best of the peers'.
func (r results) ratio(best func(samples) float64, peers ...*system) (ratio float64, known bool) {
	var figures samples
	for _, peer := range peers {
		if len(r[peer]) > 0 {
			figures = append(figures, r[peer].typical())
		}
	}
	if len(figures) == 0 || len(r[flotilla]) == 0 {
		return 0, false
	}
	return r[flotilla].typical() / best(figures), true
}

// memory is the resident bytes of a single node, as the operating system counts them.
type memory struct {
	atMost float64
	versus *system // nil means the better peer
}

// idleBeforeReading lets a server finish growing its tables and return what it no longer needs.
const idleBeforeReading = time.Second

// One round is enough: the figure hardly varies, and filling takes long.
func (memory) rounds(*options, *system) int { return 1 }

func (memory) measure(ctx context.Context, _ *options, bed *testbed) (samples, error) {
	if err := bed.settle(ctx); err != nil {
		return nil, err
	}
	time.Sleep(idleBeforeReading)
	resident, err := residentBytes(bed.Nodes[0].Pid())
	return samples{float64(resident)}, err
}

func (memory) format(s samples) string { return fmt.Sprintf("%.0f MB", s.median()/(1<<20)) }

func (m memory) target() string {
	if m.versus != nil {
		return fmt.Sprintf("≤ %g× %s", m.atMost, m.versus.title)
	}
	return fmt.Sprintf("≤ %g×", m.atMost)
}

func (m memory) judge(r results) (string, verdict) {
	peers := peers
	if m.versus != nil {
		peers = []*system{m.versus}
	}
	ratio, known := r.ratio(slices.Min, peers...)
	if !known {
		return "", ""
	}
	return fmt.Sprintf("%.2f×", ratio), verdictOf(ratio <= m.atMost)
}

// memoryPerKey is how far the keys have raised the resident bytes, for each.
type memoryPerKey struct{ memory }

func (m memoryPerKey) measure(ctx context.Context, o *options, bed *testbed) (samples, error) {
	resident, err := m.memory.measure(ctx, o, bed)
	if err != nil {
		return nil, err
	}
	return samples{(resident[0] - float64(bed.idleBytes)) / float64(bed.keys)}, nil
}

func (memoryPerKey) format(s samples) string { return fmt.Sprintf("%.0f B", s.median()) }

// idleMemory is the resident bytes of a node without keys.
type idleMemory struct{ memory }

func (idleMemory) target() string { return "" }

func (m idleMemory) judge(r results) (ratio string, _ verdict) {
	ratio, _ = m.memory.judge(r)
	return ratio, ""
}
