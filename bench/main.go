// Bench compares Flotilla with Redis and Valkey on this machine, and prints the results beside their targets as
// a Markdown table. rows.go lists what is measured. It exits 1 if a run fails, but not for a missed target.
//
//	go run ./bench [flags] [-- flags for Flotilla]
//	go run ./bench [flags] soak [DURATION] [-- flags for Flotilla]
//	go run ./bench chart < docs/performance.md > docs/performance.svg
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const defaultSoak = 10 * time.Minute

type options struct {
	program      string
	serverFlags  []string
	peerFlags    []string
	systems      []*system
	scenarios    []scenario // with only the chosen rows
	scratchDir   string     // lasts as long as the comparison
	rounds       int
	length       time.Duration
	peerFailover bool
	soak         time.Duration // 0 compares instead
	profiler     *profiler     // may be nil
	// peerBest is the highest figure of the peers in each row that has been measured, by id.
	peerBest map[string]float64
}

func main() {
	if slices.Equal(os.Args[1:], []string{"chart"}) {
		exitOn(chart(os.Stdin, os.Stdout))
		return
	}
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	run := compare
	if o.soak > 0 {
		run = soak
	}
	exitOn(run(ctx, o, os.Stdout))
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (o *options, err error) {
	o = &options{peerBest: map[string]float64{}}
	if i := slices.Index(args, "--"); i >= 0 {
		args, o.serverFlags = args[:i], args[i+1:]
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.program, "flotilla", "bin/flotilla", "`path` of the server")
	rows := flags.String("rows", "", "measure the rows whose ids match this `regexp`")
	systems := flags.String("systems", "flotilla,redis,valkey,redis-io,valkey-io", "comma-separated `list` of systems; the last two have io-threads, and run the loads on one node")
	flags.IntVar(&o.rounds, "rounds", 5, "runs of each throughput row on each system")
	seconds := flags.Float64("seconds", 1, fmt.Sprintf("length of a run; the minor rows get %g of it", briefShare))
	shrink := flags.Int("shrink", 1, "divide the number of keys by `n`, for a trial whose figures mean little")
	flags.BoolVar(&o.peerFailover, "peer-failover", false, "measure the peers' failover too, which takes four minutes each")
	flags.Func("peer-flags", "further `flags` for the peers, such as \"--hz 100\"", func(words string) error {
		o.peerFlags = strings.Fields(words)
		return nil
	})
	flags.Func("profile", "write the processor profile of Flotilla's nodes in a comparison to this `path`; the runs must last over a second", func(path string) error {
		o.profiler = &profiler{path: path}
		return nil
	})
	var otherBuilds []*system
	flags.Func("beside", "`path` of another build of the server, to show beside it; may be repeated", func(path string) error {
		otherBuilds = append(otherBuilds, &system{title: filepath.Base(path), program: path})
		return nil
	})
	flags.Usage = func() { usage(flags) }
	_ = flags.Parse(args) // exits on an error

	if o.length = scale(time.Second, *seconds); o.length <= 0 || o.rounds <= 0 || *shrink <= 0 {
		return nil, errors.New("-seconds, -rounds and -shrink must be positive")
	}
	if o.soak, err = parseSoak(flags.Args()); err != nil {
		return nil, err
	}
	if o.systems, err = chooseSystems(*systems); err != nil {
		return nil, err
	}
	o.systems = append(o.systems, otherBuilds...)
	o.scenarios, err = chooseRows(*rows)
	for i := range o.scenarios {
		o.scenarios[i].keys = (o.scenarios[i].keys + *shrink - 1) / *shrink
	}
	return o, err
}

func usage(flags *flag.FlagSet) {
	fmt.Fprintf(os.Stderr, `Usage:
  bench [flags] [-- flags for Flotilla]                   compare the systems
  bench [flags] soak [DURATION] [-- flags for Flotilla]   check that saturating load (%v) causes no election
  bench chart < PAGE > IMAGE                              draw the first table of a Markdown page as SVG

Servers keep their files in $TMPDIR. The peers are found in $FLOTILLA_TEST_PEERS.

`, defaultSoak)
	flags.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nRows:")
	for _, s := range scenarios {
		for _, r := range s.rows {
			fmt.Fprintf(os.Stderr, "  %-18s %s\n", r.id, strings.ReplaceAll(r.title, "`", ""))
		}
	}
}

func parseSoak(words []string) (time.Duration, error) {
	switch {
	case len(words) == 0:
		return 0, nil
	case words[0] != "soak" || len(words) > 2:
		return 0, fmt.Errorf("unexpected arguments %q; see -help", words)
	case len(words) == 1:
		return defaultSoak, nil
	}
	length, err := time.ParseDuration(words[1])
	if err != nil || length <= 0 {
		return 0, fmt.Errorf("%q is not a duration such as 10m", words[1])
	}
	return length, nil
}

func chooseSystems(list string) (chosen []*system, err error) {
	for id := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(allSystems, func(s *system) bool { return s.id == id })
		if i < 0 {
			return nil, fmt.Errorf("unknown system %q; there are flotilla, redis, valkey, redis-io and valkey-io", id)
		}
		chosen = append(chosen, allSystems[i])
	}
	return chosen, nil
}

func chooseRows(pattern string) (chosen []scenario, err error) {
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	for _, s := range scenarios {
		s.rows = slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool { return !matcher.MatchString(r.id) })
		if len(s.rows) > 0 {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no row matches %q; -help lists them", pattern)
	}
	return chosen, nil
}

var started = time.Now()

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%5.1fs %s\n", time.Since(started).Seconds(), fmt.Sprintf(format, args...))
}
