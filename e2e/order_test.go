package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
)

// taggedRound pipelines writes and transactions, each with its own tag for a reply, between echoes. Any of them may
// be refused, but none may get another's reply. It reports whether all were served.
func taggedRound(ctx context.Context, client *redis.Client, key string, round int) (served bool, err error) {
	pipeline, wanted := client.Pipeline(), map[*redis.Cmd]string{}
	for i := range 8 {
		tag := fmt.Sprint(round*8 + i)
		wanted[pipeline.Do(ctx, "INCRBY", key+tag, tag)] = tag
		wanted[pipeline.Do(ctx, "MULTI")] = "OK"
		pipeline.Do(ctx, "INCRBY", key+"in-multi"+tag, tag)
		wanted[pipeline.Do(ctx, "EXEC")] = "[" + tag + "]"
		wanted[pipeline.Do(ctx, "ECHO", "echo"+tag)] = "echo" + tag
	}
	_, refusal := pipeline.Exec(ctx)
	for cmd, want := range wanted {
		isRefused := errors.As(cmd.Err(), new(redis.Error)) && cmd.Name() != "echo"
		if !isRefused && fmt.Sprint(cmd.Val()) != want {
			return false, fmt.Errorf("%v, not %s", cmd, want)
		}
	}
	return refusal == nil, nil
}

func TestRepliesKeepTheirOrderThroughElections(t *testing.T) {
	skipIfShort(t)
	inShapes(t, replicated, func(t *testing.T, s shape) {
		f := start(t, s.withProxy())
		leader, key, round := f.leader(0), f.key(0, "tag"), 0
		client := redis.NewClient(&redis.Options{Addr: leader.Addr, MaxRetries: -1, ReadTimeout: patience})
		defer client.Close()
		roundsUntil := func(wantServed bool) {
			eventually(t, fmt.Sprint("a pipeline with served=", wantServed), func(ctx context.Context) error {
				round++
				served, err := taggedRound(ctx, client, key, round)
				must(t, err)
				return expect(served == wantServed, "round %d", round)
			})
		}
		for range 2 {
			roundsUntil(true)
			f.Network.Isolate(leader)
			roundsUntil(false)
			f.Network.Heal()
		}
		roundsUntil(true)
		f.converged()
	})
}
