// Package cache is cache-aside in front of a database, with a switch for each of the classic defences.
//
//	{cache:NAME:KEY}       "+" and the value, or "-" for a row that does not exist
//	{cache:NAME:KEY}:lock  the random id of whoever is loading or writing the row
//	cache:NAME:filter      Bloom filter: the keys that exist
package cache

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrNotFound means that the database has no such row.
var ErrNotFound = errors.New("cache: not found")

const missing = "-"

// A Cache reads through to a database. Each defence is off at its zero value.
type Cache struct {
	Client redis.UniversalClient
	Name   string
	Load   func(ctx context.Context, key string) (value string, found bool, err error)
	TTL    time.Duration

	// Against penetration, by keys that do not exist:
	MissTTL        time.Duration // remember a miss for so long
	FilterCapacity int64         // ask a Bloom filter first, sized for so many keys; see FillFilter

	// Against breakdown, when a hot key expires:
	LockTTL time.Duration // one caller loads while the others wait, for at most so long

	// Against an avalanche, when many keys expire or the cache is down:
	Jitter   time.Duration           // add up to so much to each TTL
	Breaker  *Breaker                // leave a failing database alone
	Fallback func(key string) string // the answer when the database gives none; never cached
}

// keys returns the entry's key and its lock's.
func (c *Cache) keys(key string) []string {
	entry := "{cache:" + c.Name + ":" + key + "}"
	return []string{entry, entry + ":lock"}
}

// Get returns a row's value, or ErrNotFound.
func (c *Cache) Get(ctx context.Context, key string) (string, error) {
	if c.TTL < time.Millisecond || min(c.MissTTL, c.LockTTL, c.Jitter) < 0 {
		return "", errors.New("cache: the TTL must be at least 1 ms, and no duration negative")
	}
	entry, err := c.Client.Get(ctx, c.keys(key)[0]).Result()
	switch {
	case errors.Is(err, redis.Nil):
		entry, err = c.rebuild(ctx, key)
	case err != nil: // the cache is down
		entry, err = c.load(ctx, key)
	}
	switch {
	case err != nil && c.Fallback != nil && ctx.Err() == nil:
		return c.Fallback(key), nil
	case err != nil:
		return "", err
	case entry == missing:
		return "", ErrNotFound
	}
	return strings.TrimPrefix(entry, "+"), nil
}

// rebuild loads an entry and stores it. A failure to store it costs only another load, and is not reported.
func (c *Cache) rebuild(ctx context.Context, key string) (entry string, err error) {
	if c.ruledOut(ctx, key) {
		return missing, nil
	}
	if c.LockTTL > 0 {
		return c.rebuildOnce(ctx, key)
	}
	entry, err = c.load(ctx, key)
	if ttl := c.ttl(entry); ttl > 0 {
		c.Client.Set(ctx, c.keys(key)[0], entry, ttl)
	}
	return entry, err
}

func (c *Cache) load(ctx context.Context, key string) (entry string, err error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if !c.Breaker.allow() {
		return "", ErrOpen
	}
	value, found, err := c.Load(ctx, key)
	if !errors.Is(err, context.Canceled) { // that says nothing about the database
		c.Breaker.record(err)
	}
	switch {
	case err != nil:
		return "", err
	case !found:
		return missing, nil
	}
	return "+" + value, nil
}

// ttl returns 0 for an entry that is not to be stored.
func (c *Cache) ttl(entry string) time.Duration {
	switch entry {
	case "":
		return 0
	case missing:
		return c.MissTTL
	}
	return c.TTL + rand.N(c.Jitter+1)
}
