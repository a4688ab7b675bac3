package bigkeys

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/redis/go-redis/v9"
)

var errCopies = errors.New("bigkeys: Copies must be positive")

// A HotKey is a value with copies in different slots, so that all shards share its reads. While Set runs, readers may
// see the old value after the new.
type HotKey struct {
	Client redis.UniversalClient
	Name   string
	Copies int // several times the number of shards, since slots fall at random
}

func (h HotKey) key(n int) string { return fmt.Sprintf("{copy:%d:%s}", n, h.Name) }

var setIfNewer = redis.NewScript(`
if tonumber(redis.call('HGET', KEYS[1], 'version') or -1) >= tonumber(ARGV[1]) then return 0 end
return redis.call('HSET', KEYS[1], 'version', ARGV[1], 'value', ARGV[2])`)

// Set writes every copy that has a lower version, so racing and repeated writes leave all copies at the highest.
// After an error, repeat it.
func (h HotKey) Set(ctx context.Context, version uint32, value string) error {
	if h.Copies < 1 {
		return errCopies
	}
	pipe := h.Client.Pipeline()
	for n := range h.Copies {
		setIfNewer.Eval(ctx, pipe, []string{h.key(n)}, version, value)
	}
	_, err := pipe.Exec(ctx)
	return err
}

// Get reads a random copy.
func (h HotKey) Get(ctx context.Context) (string, error) {
	if h.Copies < 1 {
		return "", errCopies
	}
	value, err := h.Client.HGet(ctx, h.key(rand.N(h.Copies)), "value").Result()
	if errors.Is(err, redis.Nil) {
		return "", ErrNotFound
	}
	return value, err
}
