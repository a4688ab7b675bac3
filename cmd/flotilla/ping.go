package main

import (
	"fmt"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
)

func pingCommand() *cobra.Command {
	var t target
	cmd := &cobra.Command{
		Use:   "ping",
		Short: "Check that a node answers",
		Long: "Check that a node answers, as a container's health check does. It needs no password: without one,\n" +
			"a demand to log in counts as an answer. `flotilla cluster status` judges the whole cluster.",
		Args: cobra.NoArgs,
		RunE: runs(func(cmd *cobra.Command, _ []string) error {
			_, err := t.do(cmd.Context(), "PING")
			if err != nil && (t.password != "" || !redis.IsAuthError(err)) {
				return err
			}
			return t.print(map[string]string{"answers": t.addr}, func() { fmt.Printf("%s answers.\n", t.addr) })
		}),
	}
	t.addFlags(cmd)
	return cmd
}
