package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"flotilla/cluster"
	"flotilla/observe"
)

func hotKeysCommand(t *target) *cobra.Command {
	return keysCommand(t, "hotkeys", "Show the keys with the most requests in the last few seconds", "No key reaches hotkey-threshold.")
}

func bigKeysCommand(t *target) *cobra.Command {
	return keysCommand(t, "bigkeys", "Show the biggest keys", "No key is above the bigkey thresholds.")
}

func keysCommand(t *target, name, short, none string) *cobra.Command {
	var count int
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		Long: short + ", in the whole cluster and with no scan.\nIt exits 1 if some may be missing because a node did not answer.",
		RunE: runs(func(cmd *cobra.Command, _ []string) error {
			var found cluster.NotableKeys
			if err := t.ask(cmd.Context(), &found, "FLOTILLA", name, count); err != nil {
				return err
			}
			if err := t.print(found, func() { printKeys(found.Keys, none) }); err != nil || len(found.Problems) == 0 {
				return err
			}
			fmt.Fprintf(os.Stderr, "Some keys may be missing: %s.\n", strings.Join(found.Problems, "; "))
			return errReported
		}),
	}
	cmd.Flags().IntVar(&count, "count", 20, fmt.Sprintf("the most keys to show, up to %d", cluster.MaxNotableKeys))
	return cmd
}

func printKeys(keys []cluster.NotableKey, none string) {
	if len(keys) == 0 {
		fmt.Println(none)
	}
	unlessZero := func(n int64, format func(int64) string) string {
		if n == 0 {
			return ""
		}
		return format(n)
	}
	var rows []table.Row
	for _, k := range keys {
		rows = append(rows, table.Row{
			observe.Printable(k.Name(), k.NameBytes), k.DB, k.Shard, k.Type,
			unlessZero(k.Bytes, bytes), unlessZero(k.Elements, humanize.Comma), unlessZero(k.PerSecond, humanize.Comma),
		})
	}
	printTable(table.Row{"key", "db", "shard", "type", "size", "elements", "requests/s"}, rows)
}
