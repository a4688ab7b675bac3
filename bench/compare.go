package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// compare measures the chosen rows and prints their table. A failed run is reported and leaves its cell
// without a figure, but does not stop the others.
func compare(ctx context.Context, o *options, out io.Writer) error {
	machine, err := describeMachine()
	if err != nil {
		return err
	}
	if o.scratchDir, err = os.MkdirTemp("", "flotilla-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.scratchDir)
	var failures []error
	var lines [][]string
	for _, s := range o.scenarios {
		measured, failed := runScenario(ctx, o, s)
		if ctx.Err() != nil {
			failures = append(failures, errors.New("interrupted"))
			break
		}
		for i, r := range s.rows {
			lines = append(lines, reportLine(r, o.systems, measured[i], failed))
			for sys, taken := range measured[i] {
				if sys != flotilla {
					o.peerBest[r.id] = max(o.peerBest[r.id], taken.median())
				}
			}
		}
		for sys, err := range failed {
			failures = append(failures, fmt.Errorf("%s, %s: %w", s.rows[0].id, sys.title, err))
		}
	}

	headings := []string{"Work"}
	for _, sys := range o.systems {
		headings = append(headings, sys.title)
	}
	headings = append(headings, "Ratio", "Target", "Met")
	for _, cells := range slices.Concat([][]string{headings, slices.Repeat([]string{"---"}, len(headings))}, lines) {
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
	fmt.Fprintf(out, "\nRatios are to the better peer, unless the target names one. Rates are medians of %d interleaved runs of %v (%v for the minor rows), over %d connections unless the row says otherwise.\nHardware: %s\n",
		o.rounds, o.length, scale(o.length, briefShare), connectionCount, machine)
	return errors.Join(failures...)
}

func reportLine(r row, systems []*system, measured results, failed map[*system]error) []string {
	cells := []string{r.title}
	for _, sys := range systems {
		switch {
		case failed[sys] != nil:
			cells = append(cells, "failed")
		case len(measured[sys]) == 0:
			cells = append(cells, "")
		default:
			cells = append(cells, r.metric.format(measured[sys]))
		}
	}
	if len(failed) > 0 {
		return append(cells, "", r.metric.target(), "")
	}
	ratio, met := r.metric.judge(measured)
	return append(cells, ratio, r.metric.target(), string(met))
}

// runScenario returns the results of each row. The systems take turns, and a different one goes first in each
// round, so that a machine's changing speed falls on all alike.
func runScenario(ctx context.Context, o *options, s scenario) (measured []results, failed map[*system]error) {
	measured, failed = make([]results, len(s.rows)), make(map[*system]error)
	for i := range measured {
		measured[i] = make(results)
	}
	for round := range o.rounds {
		for turn := range o.systems {
			sys := o.systems[(round+turn)%len(o.systems)]
			if failed[sys] != nil || ctx.Err() != nil || round >= s.rows[0].metric.rounds(o, sys) {
				continue
			}
			if err := runRows(ctx, o, s, sys, measured); err != nil {
				progress("%s failed: %v", sys.title, err)
				failed[sys] = err
			}
		}
	}
	return measured, failed
}

// runRows measures each row once, on new servers.
func runRows(ctx context.Context, o *options, s scenario, sys *system, measured []results) error {
	bed, err := newTestbed(ctx, o, sys, s)
	if err != nil {
		return err
	}
	defer bed.close()
	progress("%s is at %s, process %d, with %d keys", sys.title, bed.Nodes[0].Addr, bed.Nodes[0].Pid(), s.keys)
	for i, r := range s.rows {
		if err := bed.settle(ctx); err != nil {
			return err
		}
		taken, err := r.metric.measure(ctx, o, bed)
		if err != nil {
			return errors.Join(fmt.Errorf("%s: %w", r.id, err), bed.Crashed())
		}
		progress("  %s: %s", r.id, r.metric.format(taken))
		measured[i][sys] = append(measured[i][sys], taken...)
	}
	return nil
}
