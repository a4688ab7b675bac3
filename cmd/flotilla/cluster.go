package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"flotilla/cluster"
)

// target is the node that a subcommand talks to.
type target struct {
	connection
	addr string
	json bool
}

func (t *target) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&t.addr, "addr", "127.0.0.1:6379", "any node's client address, as HOST:PORT")
	t.connection.addFlags(flags, "")
	flags.DurationVar(&t.timeout, "timeout", 15*time.Second, "how long to wait for the node to answer")
	flags.BoolVar(&t.json, "json", false, "print the result as JSON")
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error {
		if _, _, err := net.SplitHostPort(t.addr); err != nil {
			return fmt.Errorf("--addr must be HOST:PORT, not %q", t.addr)
		}
		if t.timeout <= 0 {
			return errors.New("--timeout must be above zero")
		}
		return t.complete()
	}
}

func (t *target) do(ctx context.Context, args ...any) (string, error) {
	logging.Disable()
	client := redis.NewClient(t.options(t.addr))
	defer client.Close()
	reply, err := client.Do(ctx, args...).Text()
	if err != nil {
		return "", fmt.Errorf("%s: %w", t.addr, err)
	}
	return reply, nil
}

// ask sends a command whose reply is JSON.
func (t *target) ask(ctx context.Context, into any, args ...any) error {
	reply, err := t.do(ctx, args...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(reply), into)
}

func (t *target) status(ctx context.Context) (status cluster.Status, err error) {
	err = t.ask(ctx, &status, "FLOTILLA", "STATUS")
	return status, err
}

func clusterCommand() *cobra.Command {
	var t target
	cmd := &cobra.Command{Use: "cluster", Short: "Inspect and control a running cluster", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error { return fmt.Errorf("%s needs a subcommand", cmd.Name()) }
	t.addFlags(cmd)
	cmd.AddCommand(hotKeysCommand(&t), bigKeysCommand(&t))
	cmd.AddCommand(statusCommand(&t), failoverCommand(&t), leaveCommand(&t), rebalanceCommand(&t), recoverCommand(&t))
	return cmd
}

func statusCommand(t *target) *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes and shards, and say whether the cluster is healthy",
		Long: "Show the nodes and shards, and say whether the cluster is healthy.\n" +
			"It exits 0 only if every shard has a leader and all its copies, and nothing is moving.",
		Args: cobra.NoArgs,
		RunE: runs(func(cmd *cobra.Command, _ []string) error {
			ctx, deadline := cmd.Context(), time.Now().Add(wait)
			status, err := t.status(ctx)
			for !status.Healthy && time.Now().Before(deadline) && ctx.Err() == nil && !redis.IsAuthError(err) {
				time.Sleep(50 * time.Millisecond)
				status, err = t.status(ctx)
			}
			if err != nil {
				return err
			}
			if err = t.print(status, func() { printStatus(status) }); err == nil && !status.Healthy {
				return errReported
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "wait this long for the cluster to become healthy")
	return cmd
}

func failoverCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "failover",
		Short: "Hand a node's shards to other nodes",
		Long: "Hand the shards that the node at --addr leads to other nodes, and return when that is done.\n" +
			"They come back after five minutes, when the node restarts, or when it is sent CLUSTER FAILOVER.",
		Args: cobra.NoArgs,
		RunE: runs(func(cmd *cobra.Command, _ []string) error {
			if _, err := t.do(cmd.Context(), "FLOTILLA", "HANDOVER"); err != nil {
				return err
			}
			status, err := t.status(cmd.Context())
			if err != nil {
				return err
			}
			return t.print(status, func() { fmt.Printf("%s leads no shards now.\n", t.addr) })
		}),
	}
}

func (t *target) print(result any, asText func()) error {
	if !t.json {
		asText()
		return nil
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

func printStatus(status cluster.Status) {
	var nodes, shards []table.Row
	for _, n := range status.Nodes {
		state, protocols := "up", n.Protocols.String()
		if !n.Reachable {
			state, protocols = "unreachable", ""
		} else if n.Leaving {
			state = "leaving"
		} else if n.Aside {
			state = "standing aside"
		}
		nodes = append(nodes, table.Row{n.ID.Short(), n.Address, state, list(n.Leads), list(n.Holds), bytes(n.UsedBytes), n.Version, protocols, n.Zone})
	}
	for _, s := range status.Shards {
		copies := fmt.Sprintf("%d of %d", s.Copies, s.WantedCopies)
		if s.Leader == "" {
			shards = append(shards, table.Row{s.ID, list(s.Slots), "none"})
		} else {
			shards = append(shards, table.Row{s.ID, list(s.Slots), s.Leader, s.Term, copies, bytes(s.LagBytes), humanize.Comma(int64(s.Keys)), bytes(s.UsedBytes)})
		}
	}
	printTable(table.Row{"node", "address", "state", "leads", "holds", "memory", "version", "protocol", "zone"}, nodes)
	printTable(table.Row{"shard", "slots", "leader", "term", "copies", "lag", "keys", "memory"}, shards)
	printCapacity(status)
	printMoves(status)
	if status.Healthy {
		fmt.Println("The cluster is healthy.")
	} else {
		fmt.Printf("The cluster is not healthy: %s.\n", strings.Join(status.Problems, "; "))
	}
}

func printCapacity(status cluster.Status) {
	var usedBytes int64
	for _, s := range status.Shards {
		usedBytes += s.UsedBytes
	}
	if status.CapacityBytes > 0 {
		fmt.Printf("The data takes %s of a usable capacity of %s.\n", bytes(usedBytes), bytes(status.CapacityBytes))
	}
}

func printMoves(status cluster.Status) {
	var moves []table.Row
	for _, m := range status.Moves {
		if state := "waiting"; m.From != cluster.NoShard {
			if m.ID != 0 {
				state = "running"
			}
			moves = append(moves, table.Row{m.From, m.To, list(m.Slots), state})
		}
	}
	if len(moves) > 0 {
		fmt.Printf("%d of %d slots have moved. Still to move:\n", status.MovedSlots, status.MovedSlots+slotsToMove(status))
		printTable(table.Row{"from shard", "to shard", "slots", "state"}, moves)
	}
}

func printTable(header table.Row, rows []table.Row) {
	if len(rows) == 0 {
		return
	}
	t := table.NewWriter()
	t.Style().Options = table.OptionsNoBordersAndSeparators
	t.Style().Box.PaddingLeft, t.Style().Box.PaddingRight = "", "  "
	t.SuppressTrailingSpaces()
	t.SuppressEmptyColumns()
	t.AppendHeader(header)
	t.AppendRows(rows)
	fmt.Print(t.Render(), "\n\n")
}

func list[T any](items []T) string {
	if len(items) == 0 {
		return "-"
	}
	const most = 6
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", list(items[:most]), len(items)-most)
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(items), "[]"), " ", ",")
}

func bytes(n int64) string { return humanize.IBytes(uint64(n)) }
