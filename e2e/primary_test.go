package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"flotilla/localcluster"
	"flotilla/psync"
)

// A tap is a replica that only looks at what it is sent.
type tap struct {
	*psync.Link
	t    *testing.T
	file []byte
	at   psync.Position
}

// tapInto syncs from a node as soon as that is ready to be a primary.
func tapInto(t *testing.T, node *localcluster.Node, options psync.Options) *tap {
	t.Helper()
	p := &tap{t: t}
	options.Addr, options.Timeout = node.Addr, patience
	eventually(t, "a sync", func(context.Context) (err error) {
		p.Link, err = psync.Dial(t.Context(), options)
		return err
	})
	if p.at = p.Start; p.IsFull {
		file, _, err := p.RDB()
		must(t, err)
		p.file, err = io.ReadAll(file)
		must(t, err)
		p.Ack(p.at.Offset)
	}
	return p
}

// until reads up to a command that starts with some words, and returns those before it.
func (p *tap) until(words string) (before []string) {
	p.t.Helper()
	for {
		command, err := p.Next()
		if err != nil {
			p.t.Fatalf("waiting for %s after %.300q: %v", words, before, err)
		}
		p.at.Offset = command.Offset
		line := string(bytes.Join(command.Args, []byte(" ")))
		if strings.HasPrefix(line, words) {
			return before
		}
		before = append(before, line)
	}
}

// ends reads until the primary hangs up.
func (p *tap) ends() {
	p.t.Helper()
	for {
		if _, err := p.Next(); err != nil {
			must(p.t, expect(!strings.Contains(err.Error(), "silent"), "the link stayed up: %v", err))
			return
		}
	}
}

func awaitField(t *testing.T, node *localcluster.Node, field, part string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s of %s to have %q", field, node.Addr, part), func(ctx context.Context) error {
		info, err := node.Info(ctx)
		return errors.Join(err, expect(strings.Contains(info[field], part), "it is %q", info[field]))
	})
}

func TestAReplicaResumesAtAnyCopy(t *testing.T) {
	t.Parallel()
	f := start(t, singleShard, "--repl-ping-replica-period", "1")
	f.do("SET", "early", "1")
	f.do("FUNCTION", "LOAD", "REPLACE", "#!lua name=first\nredis.register_function('one', function() return 1 end)")
	f.converged()
	p := tapInto(t, f.others(f.leader(0))[0], psync.Options{})
	mentions(t, string(p.file), "early", "name=first")
	f.do("FUNCTION", "LOAD", "REPLACE", "#!lua name=second\nredis.register_function('two', function() return 2 end)")
	p.until("FUNCTION RESTORE")
	p.until("PING") // which the leader logs, for a follower's replica

	// Each round's writes lie behind a snapshot, and between a failover and a restart.
	for round := range 2 {
		p.Close()
		large, old := strings.Repeat("x", 600<<10), f.leader(0)
		f.do("SET", "missed", round)
		f.do("SET", "large", large)
		old.Kill()
		f.do("SET", "last", round)
		must(t, old.Start())
		f.converged()
		must(t, old.Do(patiently(t), "DEBUG", "RELOAD").Err())
		must(t, old.Restart())
		if p = tapInto(t, old, psync.Options{Resume: p.at}); p.IsFull {
			t.Fatalf("round %d took a full sync", round)
		}
		p.until(fmt.Sprint("SET missed ", round))
		p.until("SET large " + large)
		p.until(fmt.Sprint("SET last ", round))
		f.healthy()
	}
	for _, stray := range []psync.Position{{ID: p.at.ID, Offset: 1 << 40}, {ID: strings.Repeat("a", psync.IDBytes), Offset: p.at.Offset}} {
		if !tapInto(t, f.leader(0), psync.Options{Resume: stray}).IsFull {
			t.Errorf("resumed at %v", stray)
		}
	}
}

func TestAReplicaIsAClientAsInRedis(t *testing.T) {
	t.Parallel()
	f := start(t, alone)
	f.play(func(s *scene) {
		node := s.Nodes[0]
		p, c := tapInto(t, node, psync.Options{ListeningPort: 7001}), s.dial(node, 2)
		awaitField(t, node, "slave0", "ip=127.0.0.1,port=7001,state=online")
		awaitField(t, node, "master_replid", p.at.ID)

		c.send("PUBLISH news hello").gets(":0")
		p.until("publish news hello")
		c.send("SET k v").gets("+OK")
		c.send("WAIT 1 20").gets(":0")
		p.until("REPLCONF GETACK")
		c.send("WAIT 1 0")
		p.until("REPLCONF GETACK")
		p.Ack(p.at.Offset)
		c.gets(":1")
		awaitField(t, node, "master_repl_offset", fmt.Sprint(p.at.Offset))
		mentions(t, c.send("ROLE").next().String(), "7001", fmt.Sprint(p.at.Offset))
		mentions(t, c.send("CLIENT LIST TYPE replica").next().String(), "flags=S")
		c.getsEventually("CLIENT KILL TYPE normal", ":0") // the node may not yet have seen awaitField hang up
		c.send("CLIENT KILL TYPE replica").gets(":1")
		p.ends()
		awaitField(t, node, "connected_slaves", "0")

		for line, want := range map[string]string{
			"REPLCONF nonsense 1": "-ERR Unrecognized...", "REPLCONF rdb-only": "-ERR syntax...", "REPLCONF listening-port x": "-ERR value...",
			"REPLCONF ip-address a,b": "-ERR REPLCONF...", "PSYNC ? x": "-ERR value...", "PSYNC ? -1 FAILOVER": "-ERR PSYNC FAILOVER...",
		} {
			c.send(line).gets(want)
		}
	})
}

func TestAStuckReplicaHoldsNothingUp(t *testing.T) {
	t.Parallel()
	f := start(t, alone, "--client-output-buffer-limit", "replica 24mb 0 0", "--repl-backlog-size", "1kb", "--auto-aof-rewrite-min-size", "1mb")
	node, value := f.Nodes[0], strings.Repeat("x", 1<<20)
	write := func(megabytes int) {
		for range megabytes {
			f.do("SET", "large", value)
		}
		f.do("SET", "last", megabytes)
		must(t, node.Do(patiently(t), "DEBUG", "RELOAD").Err()) // a snapshot
	}
	p := tapInto(t, node, psync.Options{})
	write(20)
	if got := len(p.until("SET last")); got < 20 {
		t.Fatalf("within the limit, the replica got only %d commands", got)
	}
	write(64)
	awaitField(t, node, "client_output_buffer_limit_disconnections", "1")
	p.ends()
	eventually(t, "the log to be compacted", func(ctx context.Context) error {
		write(1)
		info, err := node.Info(ctx)
		keptBytes, _ := strconv.Atoi(info["repl_backlog_histlen"])
		return errors.Join(err, expect(keptBytes < 20<<20, "%d bytes are kept", keptBytes))
	})
	if !tapInto(t, node, psync.Options{Resume: p.at}).IsFull {
		t.Error("it resumed from a log that is gone")
	}
}

func TestARecoveryEndsTheHistory(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	f := start(t, singleShard)
	f.do("SET", "k", "v")
	f.converged()
	survivor := f.Nodes[2]
	p := tapInto(t, survivor, psync.Options{})
	for _, node := range f.others(survivor) {
		node.Kill()
	}
	eventually(t, "a recovery", func(ctx context.Context) error {
		_, err := survivor.Operate(ctx, "recover", "--yes")
		return errors.Join(err, survivor.Do(ctx, "SET", "k", "w").Err())
	})
	p.ends()
	if next := tapInto(t, survivor, psync.Options{Resume: p.at}); !next.IsFull || next.at.ID == p.at.ID {
		t.Errorf("the replica went on as %v, though it may have had writes that are lost", next.at)
	}
}

func TestAShardIsNamedAndAMoveEndsItsHistory(t *testing.T) {
	t.Parallel()
	f := start(t, sharded)
	for shard := range f.shards() {
		f.do("SET", f.key(shard, fmt.Sprint("in-shard-", shard)), "v")
	}
	f.converged()
	_, err := psync.Dial(t.Context(), psync.Options{Addr: f.Nodes[0].Addr})
	mentions(t, fmt.Sprint(err), "several shards (0, 1, 2)", "REPLCONF shard")
	_, err = psync.Dial(t.Context(), psync.Options{Addr: f.Nodes[0].Addr, Shard: new(3)})
	mentions(t, fmt.Sprint(err), "no copy of shard 3")

	mentions(t, f.Nodes[0].Do(patiently(t), "REPLICAOF", "127.0.0.1", 1).Err(), "flotilla import")

	file := tapInto(t, f.Nodes[0], psync.Options{Shard: new(2), RDBOnly: true})
	mentions(t, string(file.file), "in-shard-2", "flotilla-ownership")
	must(t, expect(!bytes.Contains(file.file, []byte("in-shard-1")), "the file has another shard's key"))
	file.ends()

	giver, taker := tapInto(t, f.Nodes[0], psync.Options{Shard: new(0)}), tapInto(t, f.Nodes[0], psync.Options{Shard: new(1)})
	takerID, err := f.leader(1).Do(patiently(t), "CLUSTER", "MYID").Text()
	must(t, err)
	f.do("CLUSTER", "SETSLOT", 0, "NODE", takerID)
	for shard, p := range []*tap{giver, taker} {
		p.ends()
		if next := tapInto(t, f.Nodes[0], psync.Options{Shard: &shard, Resume: p.at}); !next.IsFull || next.at.ID == p.at.ID {
			t.Errorf("shard %d went on as %v", shard, next.at)
		}
	}
}
