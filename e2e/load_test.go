package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"flotilla/localcluster"
)

// smallLog makes snapshots frequent, and keeps little of the log behind them.
var smallLog = []string{"--auto-aof-rewrite-min-size", "64kb", "--auto-aof-rewrite-percentage", "1", "--repl-backlog-size", "16kb"}

type writeOutcome uint8

const (
	writeUnknown writeOutcome = iota
	writeAcknowledged
	writeRefused
)

// An appender pushes 0, 1, 2... onto a list of its own, in pipelines, and never sends a number twice.
type appender struct {
	key      string
	outcomes []writeOutcome // by number
	lengths  map[int]int64  // the replies to those that were acknowledged
	failures []error        // other than redirects, from nodes that answered
	progress atomic.Int64
}

// An appendLoad is two appenders on every shard.
type appendLoad struct {
	f         *fleet
	appenders []*appender
	stop      func()
}

func (f *fleet) startAppending() *appendLoad {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	l := &appendLoad{f: f, stop: func() { cancel(); running.Wait() }}
	for i := range 2 * f.shards() {
		a := &appender{key: f.key(i/2, fmt.Sprint("list", i)), lengths: map[int]int64{}}
		l.appenders = append(l.appenders, a)
		running.Go(func() {
			for turn := 0; ctx.Err() == nil; turn++ {
				a.appendAt(ctx, f.Nodes[turn%len(f.Nodes)])
			}
		})
	}
	f.t.Cleanup(l.stop)
	l.advances()
	return l
}

func isRedirect(err error) bool { return redis.HasErrorPrefix(err, "MOVED") }

// appendAt writes at one node until that fails.
func (a *appender) appendAt(ctx context.Context, node *localcluster.Node) {
	client := redis.NewClient(&redis.Options{Addr: node.Addr, MaxRetries: -1, DialerRetries: 1, ReadTimeout: patience})
	defer client.Close()
	defer context.AfterFunc(ctx, func() { client.Close() })()
	for err := client.Ping(ctx).Err(); err == nil; {
		var replies []*redis.IntCmd
		_, err = client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
			for i := range 4 {
				replies = append(replies, pipeline.RPush(ctx, a.key, len(a.outcomes)+i))
			}
			return nil
		})
		for _, reply := range replies {
			a.note(reply.Result())
		}
	}
}

func (a *appender) note(length int64, err error) {
	outcome := writeUnknown
	switch isReply := errors.As(err, new(redis.Error)); {
	case err == nil && length > 0:
		outcome, a.lengths[len(a.outcomes)] = writeAcknowledged, length
		a.progress.Add(1)
	case isReply && !redis.HasErrorPrefix(err, "UNCERTAIN"):
		outcome = writeRefused
		fallthrough
	case isReply:
		if !isRedirect(err) {
			a.failures = append(a.failures, err)
		}
	}
	a.outcomes = append(a.outcomes, outcome)
}

// advances waits until every appender has had more writes acknowledged.
func (l *appendLoad) advances() {
	l.f.t.Helper()
	for _, a := range l.appenders {
		goal := a.progress.Load() + 40
		eventually(l.f.t, "writes to "+a.key, func(context.Context) error {
			return expect(a.progress.Load() >= goal, "%d of %d are acknowledged", a.progress.Load(), goal)
		})
	}
}

// verify stops the load. Each acknowledged write must be where its reply said, an unknown one there once at
// most, and a refused one absent, on every copy.
func (l *appendLoad) verify() {
	t := l.f.t
	t.Helper()
	l.stop()
	l.f.healthy()
	for _, a := range l.appenders {
		list, err := l.f.do("LRANGE", a.key, 0, -1).Int64Slice()
		must(t, err)
		for number, length := range a.lengths {
			if length > int64(len(list)) || list[length-1] != int64(number) {
				t.Fatalf("%s: write %d was acknowledged as element %d, and is not there", a.key, number, length)
			}
		}
		seen := map[int64]bool{}
		for _, number := range list {
			if seen[number] || a.outcomes[number] == writeRefused {
				t.Fatalf("%s: write %d happened twice (%v), or in spite of an error", a.key, number, seen[number])
			}
			seen[number] = true
		}
	}
	l.f.converged()
}

// expect returns an error unless the condition holds.
func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// mentions fails the test unless text has all the wanted parts.
func mentions(t *testing.T, text any, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Fatalf("%q is not in: %v", part, text)
		}
	}
}

func awaitLog(t *testing.T, node *localcluster.Node, text string) {
	t.Helper()
	eventually(t, node.Addr+" to log "+text, func(context.Context) error {
		return expect(strings.Contains(logOf(node), text), "its log ends: %s", node.LogTail(3))
	})
}

// infoTotal adds a field of INFO over nodes.
func infoTotal(t *testing.T, field string, nodes ...*localcluster.Node) (total int) {
	t.Helper()
	for _, node := range nodes {
		info, err := node.Info(patiently(t))
		must(t, err)
		n, err := strconv.Atoi(info[field])
		must(t, err)
		total += n
	}
	return total
}

// churn writes this many megabytes to shard 0, over one key.
func (f *fleet) churn(megabytes int) {
	f.t.Helper()
	for i := range 4 * megabytes {
		f.do("SET", f.key(0, "ballast"), strings.Repeat(strconv.Itoa(i%10), 256<<10))
	}
}
