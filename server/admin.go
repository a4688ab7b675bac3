package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/config"
)

// handOverTimeout bounds a command that waits for leadership to move.
const handOverTimeout = 10 * time.Second

func adminHandlers() map[string]handler {
	return map[string]handler{
		"config|get": (*conn).configGet,
		"config|set": (*conn).configSet,
		// What CONFIG SET changes is stored with the cluster, so there is nothing left to save.
		"config|rewrite": func(c *conn, _ *command.Request) { c.reply.OK() },
		"config|resetstat": func(c *conn, _ *command.Request) {
			c.resetStats()
			c.reply.OK()
		},
		"module|list": func(c *conn, _ *command.Request) { c.reply.Array(0) },
		"info":        (*conn).info,
		"role":        (*conn).role,
		"monitor":     (*conn).monitor,
		"shutdown":    (*conn).shutdown,
		"debug":       (*conn).debug,
		"lolwut": func(c *conn, _ *command.Request) {
			c.session.Reply.Verbatim("Flotilla " + cluster.Version() + ", as Redis ver. " + RedisVersion + "\n")
		},
		"flotilla|status": func(c *conn, _ *command.Request) { c.replyJSON(c.server.node.StatusFor(c.socket.isTLS()), nil) },
		"flotilla|leave": func(c *conn, r *command.Request) {
			if force, ok := c.soleOption(r, "force"); ok {
				okOr(&c.reply, updateRefusal(c.server.node.Leave(force)))
			}
		},
		"flotilla|rebalance": func(c *conn, r *command.Request) {
			if isDryRun, ok := c.soleOption(r, "dryrun"); ok {
				c.replyJSON(c.server.node.Rebalance(isDryRun))
			}
		},
		"flotilla|recover": func(c *conn, r *command.Request) {
			c.replyJSON(c.server.node.Recover(string(bytes.Join(r.Args[2:], []byte(" ")))))
		},
		"flotilla|handover": func(c *conn, _ *command.Request) { c.moveLeadership(c.server.node.StandAside) },
	}
}

// soleOption reads a subcommand's only option, or replies with an error.
func (c *conn) soleOption(r *command.Request, name string) (isGiven, ok bool) {
	if isGiven = len(r.Args) == 3 && is(r.Args[2], name); !isGiven && len(r.Args) > 2 {
		c.reply.Error(errSyntax)
		return false, false
	}
	return isGiven, true
}

func (c *conn) replyJSON(result any, err error) {
	if err != nil {
		c.reply.Error(updateRefusal(err))
		return
	}
	encoded, _ := json.Marshal(result) // plain data
	c.reply.Bulk(encoded)
}

// updateRefusal words the outcome of a change to the cluster's layout.
func updateRefusal(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, cluster.ErrUncertain):
		return "UNCERTAIN " + err.Error()
	case errors.Is(err, cluster.ErrNoQuorum), errors.Is(err, cluster.ErrNoLeader):
		return "CLUSTERDOWN " + err.Error()
	default:
		return "ERR " + err.Error()
	}
}

func (c *conn) moveLeadership(move func(context.Context) error) {
	if c.inAtomic {
		c.session.Reply.Error("ERR Command not allowed inside a transaction")
		return
	}
	c.flush(true)
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	okOr(&c.reply, updateRefusal(move(ctx)))
}

func (c *conn) configGet(r *command.Request) {
	var patterns []string
	for _, arg := range r.Args[2:] {
		patterns = append(patterns, string(arg))
	}
	found := c.server.settings.Load().Get(patterns...)
	c.reply.Map(len(found))
	for _, setting := range found {
		writeTextField(&c.reply, setting.Name, setting.Value)
	}
}

func (c *conn) configSet(r *command.Request) {
	if len(r.Args)%2 != 0 {
		c.reply.Error(errSyntax)
		return
	}
	var changes []config.Setting
	for args := r.Args[2:]; len(args) > 0; args = args[2:] {
		changes = append(changes, config.Setting{Name: string(args[0]), Value: string(args[1])})
	}
	if refusal := c.server.checkTLSChanges(changes); refusal != "" {
		c.reply.Error(refusal)
		return
	}
	okOr(&c.reply, updateRefusal(c.server.node.SetConfig(changes...)))
	c.settings = c.server.settings.Load()
}

func (c *conn) shutdown(r *command.Request) {
	given := map[string]bool{}
	for _, arg := range r.Args[1:] {
		given[strings.ToLower(string(arg))] = true
	}
	known := bit(given["nosave"]) + bit(given["save"]) + bit(given["now"]) + bit(given["force"]) + bit(given["abort"])
	switch {
	case known < len(given) || given["nosave"] && given["save"] || given["abort"] && known > 1:
		c.reply.Error(errSyntax)
	case given["abort"]:
		c.reply.Error("ERR No shutdown in progress.")
	default:
		c.server.logger.Info("a client asked for a shutdown", zap.Stringer("client", c.socket.RemoteAddr()))
		c.flush(true)
		if refusal := c.saveForShutdown(given); refusal != "" {
			c.reply.Error(refusal)
			return
		}
		select {
		case c.server.shutdown <- struct{}{}:
		default:
		}
		c.awaitExit()
		c.closed = true
	}
}
