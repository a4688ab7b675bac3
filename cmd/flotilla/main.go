// Command flotilla is a Redis-compatible cluster server, and the tools that go with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"flotilla/cluster"
	"flotilla/server"
)

// failure is an error from a command that was used correctly. Any other error is bad usage.
type failure struct{ error }

// errReported is a failure that the command's output has already explained.
var errReported = errors.New("reported")

// runs adapts a command's body, whose errors are failures.
func runs(body func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := body(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

func main() {
	root := &cobra.Command{
		Use:           "flotilla",
		Short:         "A Redis-compatible cluster that keeps every write it acknowledges",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serveCommand(), clusterCommand(), drillCommand(), pingCommand(), versionCommand())
	root.AddCommand(importCommand(), exportCommand(), backupCommand(), restoreCommand())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	cmd, err := root.ExecuteContextC(ctx)
	var failed failure
	switch {
	case err == nil:
	case errors.As(err, &failed):
		if !errors.Is(failed.error, errReported) {
			fmt.Fprintln(os.Stderr, "flotilla:", err)
		}
		os.Exit(1)
	default:
		fmt.Fprintf(os.Stderr, "flotilla: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		os.Exit(2)
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Printf("flotilla %s, compatible with Redis %s\n", cluster.Version(), server.RedisVersion)
		},
	}
}
