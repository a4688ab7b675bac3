package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"flotilla/migrate"
)

// withCluster does some work on the cluster, under progress bars that are gone when it returns.
func withCluster[Result any](ctx context.Context, t *target, work func(*migrate.Cluster) (Result, error)) (result Result, err error) {
	logging.Disable()
	var report stages
	defer report.end()
	c, err := migrate.Connect(ctx, t.options(t.addr), &report)
	if err != nil {
		return result, err
	}
	defer c.Close()
	return work(c)
}

func exportCommand() *cobra.Command {
	var t target
	var forValkey bool
	cmd := &cobra.Command{
		Use:   "export FILE",
		Short: "Write all keys and functions to one RDB file that Redis loads",
		Long: "Write all keys and functions to a new RDB file, at the lowest version that holds them.\n" +
			"Each shard is saved as it was at one instant.",
		Args: cobra.ExactArgs(1),
		RunE: runs(func(cmd *cobra.Command, args []string) error {
			done, err := withCluster(cmd.Context(), &t, func(c *migrate.Cluster) (migrate.Exported, error) {
				return c.Export(cmd.Context(), args[0], forValkey)
			})
			if err != nil {
				return err
			}
			return t.print(done, func() {
				fmt.Printf("Exported %s and %s to %s: %s, RDB version %d.\n",
					counted(done.Keys, "key", "keys"), libraries(int64(done.Libraries)), done.File, bytes(done.Bytes), int(done.Version))
			})
		}),
	}
	t.addFlags(cmd)
	cmd.Flags().BoolVar(&forValkey, "valkey", false, "if hash fields expire, write Valkey 9's format instead of Redis 7.4's")
	return cmd
}

func backupCommand() *cobra.Command {
	var t target
	var keep int
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Save a running cluster's keys, functions and users",
		Long: "Save a running cluster's keys, functions and users in a new or empty directory.\n" +
			"Each shard is saved as it was at one instant.",
		Args: cobra.ExactArgs(1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("keep") && keep < 1 {
				return errors.New("--keep must be 1 or more")
			}
			return nil
		},
		RunE: runs(func(cmd *cobra.Command, args []string) error {
			done, err := withCluster(cmd.Context(), &t, func(c *migrate.Cluster) (migrate.Saved, error) { return c.Backup(cmd.Context(), args[0], keep) })
			if err != nil {
				return err
			}
			return t.print(done, func() {
				fmt.Printf("Saved %s, %s and %s in %s: %s.\n",
					counted(done.Keys, "key", "keys"), libraries(done.Libraries), counted(done.Users, "user", "users"), done.Dir, bytes(done.Bytes))
				for _, old := range done.Removed {
					fmt.Printf("Removed %s.\n", old)
				}
			})
		}),
	}
	t.addFlags(cmd)
	cmd.Flags().IntVar(&keep, "keep", 0, "save in a new subdirectory of DIR, named by the time, and then keep only the newest `N` there")
	return cmd
}

func restoreCommand() *cobra.Command {
	var t target
	var load loadFlags
	var skipsUsers bool
	cmd := &cobra.Command{
		Use:   "restore DIR",
		Short: "Load a backup into an empty cluster of any size",
		Long: "Load a backup into an empty cluster of any size. If DIR was written with --keep, it takes the newest there.\n" +
			"All of the backup is checked before anything is written.",
		Args: cobra.ExactArgs(1),
		RunE: runs(func(cmd *cobra.Command, args []string) error {
			done, err := withCluster(cmd.Context(), &t, func(c *migrate.Cluster) (migrate.Result, error) {
				return c.Restore(cmd.Context(), args[0], load.loadOptions(cmd), !skipsUsers)
			})
			if err != nil {
				return err
			}
			return t.print(done, func() { printLoaded("Restored", done) })
		}),
	}
	t.addFlags(cmd)
	load.addFlags(cmd)
	cmd.Flags().BoolVar(&skipsUsers, "no-users", false, "leave the cluster's users and passwords as they are")
	return cmd
}

func counted(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(n) + " " + many
}

func libraries(n int64) string { return counted(n, "function library", "function libraries") }
