package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/resp"
	"flotilla/shard"
)

// The commands behind `flotilla import`, `restore` and `backup`.

const (
	// maxStagedBytes bounds a piece, and so the largest value that can be imported.
	maxStagedBytes   = 8 << 30
	maxImportIDBytes = 64
	maxImportHold    = 10 * time.Minute

	errNotLeadingShard = "TRYAGAIN This node does not lead that shard"
)

// intake is what a connection keeps between the pieces of an import.
type intake struct {
	staged []byte // the start of the next piece
	writes []shard.ImportedWrite
	reader resp.Reader
}

func intakeHandlers() map[string]handler {
	return map[string]handler{
		"flotilla|routes": (*conn).directory,
		"flotilla|stage":  (*conn).stage,
		"flotilla|apply":  (*conn).applyPiece,
		"flotilla|backedup": func(c *conn, _ *command.Request) {
			okOr(&c.reply, updateRefusal(c.server.node.Update(func(l *cluster.Layout) error {
				l.LastBackupUnix = time.Now().Unix()
				return nil
			})))
		},
	}
}

func (c *conn) directory(*command.Request) {
	routes := c.server.node.Routes()
	if routes.Layout == nil {
		c.reply.Error(errNoLeader)
		return
	}
	addr := func(m *cluster.Member) string { return net.JoinHostPort(c.endpoint(m), strconv.Itoa(c.port(m))) }
	d := cluster.Directory{Cluster: routes.Layout.Cluster, Sharded: c.settings.ClusterEnabled, Databases: c.settings.Databases}
	if d.Sharded {
		d.Databases = 1
	}
	for _, m := range routes.Members {
		d.Nodes = append(d.Nodes, addr(m))
	}
	for _, route := range routes.Shards {
		entry := cluster.DirectoryEntry{ID: route.ID, Slots: route.Slots, BudgetBytes: route.BudgetBytes}
		if route.Led {
			entry.Leader = addr(route.Leader)
		}
		d.Shards = append(d.Shards, entry)
	}
	c.replyJSON(d, nil)
}

func (c *conn) stage(r *command.Request) {
	if int64(len(c.intake.staged)+len(r.Args[2])) > maxStagedBytes {
		c.dropForInput()
		return
	}
	c.intake.staged = append(c.intake.staged, r.Args[2]...)
	c.reply.OK()
}

// applyPiece is FLOTILLA APPLY shard import number hold-ms size commands.
func (c *conn) applyPiece(r *command.Request) {
	stream := r.Args[7]
	if c.intake.staged != nil {
		stream, c.intake.staged = append(c.intake.staged, stream...), nil
	}
	id, isID := resp.ParseInt(r.Args[2])
	number, isNumber := resp.ParseInt(r.Args[4])
	holdMs, isHold := resp.ParseInt(r.Args[5])
	sizeBytes, _ := resp.ParseInt(r.Args[6])
	if !isID || !isNumber || !isHold || number < 1 || holdMs < 0 || holdMs > maxImportHold.Milliseconds() ||
		sizeBytes != int64(len(stream)) || len(r.Args[3]) > maxImportIDBytes {
		c.reply.Error(errSyntax)
		return
	}
	defer func() { // or they would keep a large buffer alive
		clear(c.intake.writes)
		c.intake.reader.Reset(nil)
	}()
	if refusal := c.prepareImported(stream); refusal != "" {
		c.reply.Error(refusal)
		return
	}
	routes := c.server.node.Routes().Shards
	at := slices.IndexFunc(routes, func(route *cluster.Route) bool { return route.ID == cluster.ShardID(id) && route.Local != nil })
	if at < 0 {
		c.reply.Error(errNotLeadingShard)
		return
	}
	receipt, err := routes[at].Local.Take(context.Background(), c.session.Client, shard.Piece{
		Import: string(r.Args[3]), Number: number, Hold: time.Duration(holdMs) * time.Millisecond, Writes: c.intake.writes,
	})
	c.server.tracker.flushBroadcasts()
	switch {
	case err == nil:
		c.replyJSON(receipt, nil)
	case errors.Is(err, shard.ErrNotServing), errors.Is(err, shard.ErrLost):
		c.reply.Error(errNotLeadingShard)
	case errors.Is(err, shard.ErrUncertain):
		c.reply.Error(errUncertain)
	default:
		c.reply.Error(refusalFor(err))
	}
}

// prepareImported fills c.intake.writes from a stream of SELECTs and writes.
func (c *conn) prepareImported(stream []byte) (refusal string) {
	in, db := &c.intake, 0
	in.writes, in.reader.MaxBulkBytes = in.writes[:0], maxStagedBytes
	for in.reader.Reset(stream); in.reader.Buffered() > 0; {
		args, raw, _ := in.reader.Next()
		if raw == nil {
			return errSyntax
		}
		if len(args) == 2 && is(args[0], "select") {
			index, ok := resp.ParseInt(args[1])
			if db = int(index); !ok || db < 0 || db >= c.settings.Databases || db > 0 && c.settings.ClusterEnabled {
				return "ERR DB index is out of range"
			}
			continue
		}
		in.writes = append(in.writes, shard.ImportedWrite{DB: db})
		r := &in.writes[len(in.writes)-1].Request
		switch refusal := c.prepare(r, args, raw); {
		case refusal != "":
			return refusal
		case r.Spec.Run == nil || r.Spec.Flags&(command.Write|command.MayReplicate) == 0:
			return fmt.Sprintf("ERR '%s' is not a write to keys", r.Spec.Name)
		case r.CrossSlot && c.settings.ClusterEnabled:
			return errCrossSlot
		}
		if code, text := c.denial(r); code != "" {
			return code + " " + text
		}
	}
	return ""
}
