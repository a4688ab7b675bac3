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
				if sys.isPeer() {
					o.peerBest[r.id] = max(o.peerBest[r.id], taken.typical())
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
	fmt.Fprintf(out, "\nRatios are to the better peer, unless the target names one. Rates are means of the middle half of %d interleaved runs of %v (%v for the minor rows), over %d connections unless the row says otherwise.\nHardware: %s\n",
		o.rounds, o.length, scale(o.length, briefShare), connectionCount, machine)
	if o.profiler != nil {
		failures = append(failures, o.profiler.save())
	}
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

// scenarioRun is the measuring of one scenario. The systems take turns, and a different one goes first in each
// round, so that a machine's changing speed falls on all alike.
type scenarioRun struct {
	scenario
	o        *options
	measured []results // of each row
	failed   map[*system]error
}

func runScenario(ctx context.Context, o *options, s scenario) (measured []results, failed map[*system]error) {
	r := scenarioRun{s, o, make([]results, len(s.rows)), map[*system]error{}}
	for i := range r.measured {
		r.measured[i] = results{}
	}
	if _, isLoad := s.rows[0].metric.(load); isLoad {
		r.sideBySide(ctx)
	} else {
		r.afresh(ctx)
	}
	return r.measured, r.failed
}

// sideBySide keeps all the systems running, so that their turns at a row follow within seconds.
func (r *scenarioRun) sideBySide(ctx context.Context) {
	beds := map[*system]*testbed{}
	r.inTurn(ctx, 0, func(sys *system) (err error) {
		if beds[sys], err = r.start(ctx, sys); err != nil {
			delete(beds, sys)
			return err
		}
		return endTurn(ctx, sys, beds[sys])
	})
	for i := range r.rows {
		for round := range r.o.rounds {
			r.inTurn(ctx, round, func(sys *system) error {
				bed := beds[sys]
				bed.round = round
				bed.Nodes[0].Resume()
				return errors.Join(r.measure(ctx, i, sys, bed), endTurn(ctx, sys, bed))
			})
		}
	}
	for _, bed := range beds {
		bed.close()
	}
}

// endTurn leaves the machine to the next system. A peer's I/O threads can go on polling when it is idle, so it is frozen.
func endTurn(ctx context.Context, sys *system, bed *testbed) error {
	err := bed.settle(ctx)
	if sys.hasThreads() {
		bed.Nodes[0].Pause()
	}
	return err
}

// afresh starts new servers for each round, and runs no others meanwhile.
func (r *scenarioRun) afresh(ctx context.Context) {
	for round := range r.o.rounds {
		r.inTurn(ctx, round, func(sys *system) error {
			bed, err := r.start(ctx, sys)
			if err != nil {
				return err
			}
			defer bed.close()
			for i := 0; i < len(r.rows) && err == nil; i++ {
				if err = bed.settle(ctx); err == nil {
					err = r.measure(ctx, i, sys, bed)
				}
			}
			return err
		})
	}
}

// leavesProcessorsFree reports whether a peer's I/O threads could help. In a cluster its processes take up the machine.
func (r *scenarioRun) leavesProcessorsFree() bool {
	_, isLoad := r.rows[0].metric.(load)
	return isLoad && !r.shape.clustered && r.shape.peerTrailer == ""
}

// inTurn takes a step for each system that is in a round, and has not failed.
func (r *scenarioRun) inTurn(ctx context.Context, round int, step func(*system) error) {
	for turn := range r.o.systems {
		sys := r.o.systems[(round+turn)%len(r.o.systems)]
		if r.failed[sys] != nil || ctx.Err() != nil || round >= r.rows[0].metric.rounds(r.o, sys) || sys.hasThreads() && !r.leavesProcessorsFree() {
			continue
		}
		if err := step(sys); err != nil {
			progress("%s failed: %v", sys.title, err)
			r.failed[sys] = err
		}
	}
}

func (r *scenarioRun) start(ctx context.Context, sys *system) (*testbed, error) {
	bed, err := newTestbed(ctx, r.o, sys, r.scenario)
	if err == nil {
		progress("%s is at %s, process %d, with %d keys", sys.title, bed.Nodes[0].Addr, bed.Nodes[0].Pid(), r.keys)
	}
	return bed, err
}

func (r *scenarioRun) measure(ctx context.Context, index int, sys *system, bed *testbed) error {
	row := r.rows[index]
	stopProfiling := func() error { return nil }
	if _, isLoad := row.metric.(load); isLoad && r.o.profiler != nil && sys == flotilla && r.shape.start == nil {
		stopProfiling = r.o.profiler.watch(ctx, bed.Nodes)
	}
	taken, err := row.metric.measure(ctx, r.o, bed)
	if err = errors.Join(err, stopProfiling()); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", row.id, err), bed.Crashed())
	}
	progress("  %s, %s: %s", row.id, sys.title, row.metric.format(taken))
	r.measured[index][sys] = append(r.measured[index][sys], taken...)
	return nil
}
