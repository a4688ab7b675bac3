package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"flotilla/command"
	"flotilla/psync"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/store"
)

const (
	// burstCommands is how many commands execute in one hold of the shard's lock, unless a transaction has more.
	burstCommands = 256
	// maxTransactionBytes bounds the memory of a MULTI that awaits its EXEC.
	maxTransactionBytes  = 4 << 30
	commandOverheadBytes = 256
	// maxUnacked is how many bursts may await their commit.
	maxUnacked = 256

	skipAdvice = "To get past it with a full sync, send REPLICAOF host port FORCE"
)

// write is one of the source's commands that has an effect here.
type write struct {
	command.Request
	db int
}

// unit is what takes effect whole: a command or a transaction.
type unit struct {
	end    int   // in writes
	offset int64 // of the source's stream after it,
	db     int   // and the database then selected
}

// applier gathers the commands that have arrived, and executes them in bursts.
type applier struct {
	*session
	link    *psync.Link
	commits chan<- pendingAck

	db     int
	offset int64   // after the last whole unit
	writes []write // of the units, and then of an open transaction
	units  []unit

	isInTransaction  bool
	transactionBytes int64
	functions        []command.Request // the FUNCTION commands of the open unit

	client shard.Session
	reply  resp.Writer
}

type pendingAck struct {
	ticket *shard.Ticket
	offset int64
}

// stream applies the source's commands until something fails.
func (s *session) stream(link *psync.Link, db int) error {
	commits, acked := make(chan pendingAck, maxUnacked), make(chan error, 1)
	go func() {
		var failure error
		for pending := range commits {
			if failure != nil {
				continue
			}
			if failure = s.inflow.Wait(pending.ticket); failure == nil {
				link.Ack(pending.offset)
			} else {
				link.Close()
			}
		}
		acked <- failure
	}()
	a := &applier{session: s, link: link, commits: commits, db: db, offset: link.Start.Offset, reply: resp.Writer{Proto: 2, Bounded: true}}
	var err error
	for err == nil {
		err = a.burst()
	}
	close(commits)
	if failure := <-acked; failure != nil && errors.Is(err, context.Canceled) {
		return fmt.Errorf("the shard could not commit: %w", failure)
	}
	return err
}

// burst waits for a command, and executes it with those that came along. All before a failure is executed too.
func (a *applier) burst() error {
	next, err := a.link.Next()
	for more := err == nil; more; {
		if err = a.take(next); err == nil && len(a.units) >= burstCommands {
			err = a.flush()
		}
		if err != nil {
			break
		}
		next, more, err = a.link.Buffered()
	}
	return cmp.Or(a.flush(), err)
}

// take adds a command to the open unit, and closes that unless it is a transaction.
func (a *applier) take(c psync.Command) error {
	if p := a.poison; p != nil && p.at == (psync.Position{ID: a.link.Start.ID, Offset: a.offset}) {
		a.poison = nil
		return p.cause
	}
	if a.isInTransaction { // which may outlast the link's buffer
		if a.transactionBytes += int64(len(c.Raw) + commandOverheadBytes); a.transactionBytes > maxTransactionBytes {
			return halt("the source sent a transaction of over %d GB. %s", maxTransactionBytes>>30, skipAdvice)
		}
		c = c.Clone()
	}
	a.writes = append(a.writes, write{db: a.db})
	r := &a.writes[len(a.writes)-1].Request
	if refusal := r.Prepare(c.Args, c.Raw); refusal != "" {
		return a.cannotApply(r, refusal)
	}
	if r.Spec.Run == nil && r.Spec.Name != "publish" && r.Spec.Name != "spublish" {
		a.writes = a.writes[:len(a.writes)-1]
		if err := a.interpret(r); err != nil {
			return err
		}
	}
	if a.isInTransaction {
		return nil
	}
	if len(a.functions) > 0 {
		if err := a.changeFunctions(); err != nil {
			return err
		}
	}
	a.units, a.offset = append(a.units, unit{len(a.writes), c.Offset, a.db}), c.Offset
	return nil
}

// interpret takes a command that the keyspace has no handler for.
func (a *applier) interpret(r *command.Request) error {
	switch r.Spec.Name {
	case "ping", "replconf", "script|load", "script|flush": // Redis 6 still passes on its cache of scripts, which is no data
	case "multi", "exec":
		a.isInTransaction, a.transactionBytes = r.Spec.Name == "multi", 0
	case "select":
		db, ok := resp.ParseInt(r.Args[1])
		if !ok {
			return a.cannotApply(r, "that is no database")
		}
		a.db = int(db)
		return a.checkDB(db)
	case "function|load", "function|delete", "function|flush", "function|restore":
		a.functions = append(a.functions, *r)
	default:
		return a.cannotApply(r, "only the effects of commands are followed")
	}
	return nil
}

func (a *applier) cannotApply(r *command.Request, why string) error {
	return halt("the source sent %.40q, which Flotilla cannot apply (%.200s). %s", r.Args[:min(len(r.Args), 2)], why, skipAdvice)
}

// flush executes the whole units, up to one that fails.
func (a *applier) flush() (failure error) {
	if len(a.units) == 0 {
		return nil
	}
	var pending pendingAck
	ticket, err := a.inflow.Write(func(run *shard.Run, u *shard.Upstream) {
		failure = a.execute(run, u)
		pending.offset = u.Offset
	})
	if pending.ticket = ticket; err == nil {
		a.commits <- pending
	}
	a.writes, a.units = slices.Delete(a.writes, 0, a.units[len(a.units)-1].end), a.units[:0]
	if len(a.writes) == 0 && cap(a.writes) > 4*burstCommands {
		a.writes = nil
	}
	return cmp.Or(err, failure)
}

func (a *applier) execute(run *shard.Run, u *shard.Upstream) (failure error) {
	start, fetchedTo := 0, 0
	for _, unit := range a.units {
		wrote := run.Atomically(func() {
			for ; start < unit.end && failure == nil; start++ {
				if start == fetchedTo {
					fetchedTo = min(start+store.PrefetchWindow, len(a.writes))
					prefetch(run, a.writes[start:fetchedTo])
				}
				failure = a.executeOne(run, &a.writes[start])
			}
		})
		if failure != nil && wrote {
			// Only ending the epoch undoes a write. The next try stops short of this unit.
			a.poison = &poison{psync.Position{ID: u.History, Offset: u.Offset}, failure}
			run.Abandon()
		}
		if failure != nil {
			return failure
		}
		u.Offset, u.DB = unit.offset, unit.db
	}
	return nil
}

func prefetch(run *shard.Run, writes []write) {
	for i := range writes {
		run.Expect(&writes[i].Request)
	}
	run.Prefetch(writes[0].db)
}

func (a *applier) executeOne(run *shard.Run, w *write) error {
	if w.Spec.Run == nil {
		a.Host.Publish(run, w.Spec.Name == "spublish", w.Args[1], w.Args[2])
		return nil
	}
	a.client.DB, a.client.Reply, a.reply.Buf = w.db, &a.reply, a.reply.Buf[:0]
	run.Execute(&a.client, &w.Request)
	if refusal, failed := bytes.CutPrefix(a.reply.Buf, []byte("-")); failed {
		return a.cannotApply(&w.Request, string(bytes.TrimSpace(refusal)))
	}
	return nil
}
