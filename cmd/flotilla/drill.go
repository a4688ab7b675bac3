package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"flotilla/drill"
)

// drillFlags are the options of a drill, and what to do with its result.
type drillFlags struct {
	drill.Options
	connection     connection
	clusterEnabled string
	json           bool
	reportPath     string
}

func drillCommand() *cobra.Command {
	var f drillFlags
	cmd := &cobra.Command{
		Use:   "drill [FAULT]... [flags] [-- --DIRECTIVE VALUE...]",
		Short: "Break a cluster on purpose, and check that it keeps its promises",
		Long:  drillHelp(),
		Example: "  flotilla drill\n" +
			"  flotilla drill kill-leader --preload 2000000 --report drill.html\n" +
			"  flotilla drill partition -- --durability async\n" +
			"  flotilla drill --addr 127.0.0.1:7001 --failover",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(cmd, args); err != nil {
				return err
			}
			return runs(f.run)(cmd, args)
		},
	}
	flags := cmd.Flags()
	flags.Uint64Var(&f.Seed, "seed", 0, "decides the order, targets and lengths of the faults (default random)")
	flags.DurationVar(&f.Duration, "duration", 0, "how long to go on (default 30s, or until each fault has had its turn)")
	flags.IntVar(&f.Nodes, "nodes", 3, "how many nodes to start")
	flags.StringVar(&f.clusterEnabled, "cluster-enabled", "yes", "yes for a shard on each node, no for a single shard")
	flags.BoolVar(&f.Gateway, "gateway", false, "have the clients use the gateway ports as one plain Redis, with hot keys")
	flags.IntVar(&f.Rate, "rate", 1000, "operations per second")
	flags.IntVar(&f.Preload, "preload", 0, "load this many other keys first")
	flags.StringVar(&f.Addr, "addr", "", "use the running Flotilla or Redis cluster that has a node at HOST:PORT")
	flags.BoolVar(&f.Failover, "failover", false, "with --addr, ask for planned handovers")
	f.connection.addFlags(flags, "")
	flags.DurationVar(&f.Access.Timeout, "timeout", 5*time.Second, "how long a client waits for a reply")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	flags.StringVar(&f.reportPath, "report", "", "also write an HTML page to this `file`")
	cmd.MarkFlagsMutuallyExclusive("addr", "nodes")
	cmd.MarkFlagsMutuallyExclusive("addr", "cluster-enabled")
	return cmd
}

func drillHelp() string {
	var help strings.Builder
	help.WriteString("Start a throwaway local cluster, run clients against it, inject faults and check what the clients saw.\n" +
		"Without a fault it tours them all, in about a minute. With --addr it uses a running cluster instead,\n" +
		"and touches only keys of its own while you pull the plugs.\n\nFaults:")
	for _, fault := range drill.Faults() {
		fmt.Fprintf(&help, "\n  %-20s %s", fault.Name, fault.Summary)
	}
	return help.String()
}

// complete derives the remaining options from the command line. Its errors are bad usage.
func (f *drillFlags) complete(cmd *cobra.Command, args []string) error {
	if f.Faults = args; cmd.ArgsLenAtDash() >= 0 {
		f.Faults, f.Directives = args[:cmd.ArgsLenAtDash()], args[cmd.ArgsLenAtDash():]
	}
	if !cmd.Flags().Changed("seed") {
		f.Seed = rand.Uint64N(1_000_000)
	}
	if f.Sharded = f.clusterEnabled == "yes"; !f.Sharded && f.clusterEnabled != "no" {
		return errors.New("--cluster-enabled takes yes or no")
	}
	if f.reportPath != "" {
		const writable = 2 // W_OK
		if err := syscall.Access(filepath.Dir(f.reportPath), writable); err != nil {
			return fmt.Errorf("cannot write the report into %s: %w", filepath.Dir(f.reportPath), err)
		}
	}
	if c := &f.connection; f.Addr != "" {
		if err := c.complete(); err != nil {
			return err
		}
		f.Access.User, f.Access.Password, f.Access.TLS = c.user, c.password, c.tls
	} else if c.hasFlags() {
		return errors.New("the flags for logging in and for TLS need --addr")
	}
	return f.Validate()
}

func (f *drillFlags) run(cmd *cobra.Command, _ []string) (err error) {
	// Neither a second Ctrl-C nor a closed terminal may cut the cleaning up short.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	logging.Disable()
	if f.Program, err = os.Executable(); err != nil {
		return err
	}
	progress := newProgressLine()
	f.Progress = progress.show
	fmt.Fprintf(os.Stderr, "Drilling with seed %d.\n", f.Seed)

	result, err := drill.Run(ctx, f.Options)
	if progress.erase(); result == nil {
		return err
	}
	if err = errors.Join(err, f.print(result), f.writeReport(result)); err == nil && !result.Passed {
		return errReported
	}
	return err
}

func (f *drillFlags) print(result *drill.Result) error {
	if f.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	fmt.Println()
	for _, event := range result.Events {
		fmt.Printf("%6.1fs  %-20s paused %8v\n", event.Start.Seconds(), event.Fault, event.Pause)
	}
	if len(result.Events) > 0 {
		fmt.Println()
	}
	for _, figure := range result.Figures() {
		fmt.Printf("%-24s%s\n", figure.Name, figure.Value)
	}
	fmt.Printf("%-24s%s\n\n", "errors", result.ErrorSummary())
	for _, violation := range result.Violations {
		fmt.Printf("%s: %s\n", violation.Key, violation.Summary)
	}
	if result.Passed {
		fmt.Println("PASSED: no acknowledged write was lost or doubled, and no read was stale.")
	} else {
		fmt.Printf("FAILED with seed %d: %s\n", result.Seed, strings.Join(result.Failures, "; "))
	}
	return nil
}

func (f *drillFlags) writeReport(result *drill.Result) error {
	if f.reportPath == "" {
		return nil
	}
	file, err := os.Create(f.reportPath)
	if err != nil {
		return err
	}
	return errors.Join(result.WriteHTML(file), file.Close())
}

// progressLine prints news, and between them the counts: in place on a terminal, and otherwise when it has been quiet.
type progressLine struct {
	isTerminal bool
	printedAt  time.Duration
}

func newProgressLine() *progressLine {
	info, err := os.Stderr.Stat()
	return &progressLine{isTerminal: err == nil && info.Mode()&os.ModeCharDevice != 0}
}

func (l *progressLine) show(p drill.Progress) {
	const maxQuiet = 5 * time.Second
	counts := fmt.Sprintf("%s writes acknowledged, %d uncertain", humanize.Comma(int64(p.Tally.Acknowledged)), p.Tally.Uncertain)
	l.erase()
	switch {
	case p.News != "":
		fmt.Fprintf(os.Stderr, "%6.1fs  %s\n", p.Elapsed.Seconds(), p.News)
	case l.isTerminal:
		fmt.Fprintf(os.Stderr, "%6.1fs  %s", p.Elapsed.Seconds(), counts)
	case p.Elapsed-l.printedAt >= maxQuiet:
		fmt.Fprintf(os.Stderr, "%6.1fs  %s\n", p.Elapsed.Seconds(), counts)
		l.printedAt = p.Elapsed
	}
}

func (l *progressLine) erase() {
	if l.isTerminal {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
