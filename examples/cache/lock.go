package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const lockPoll = 10 * time.Millisecond

// claim returns the entry, if that will do and there is one. Otherwise it returns an empty string once the caller
// has the lock, and nil while another has.
var claim = redis.NewScript(`
local entry = ARGV[3] == '1' and redis.call('GET', KEYS[1])
if entry then return entry end
local holder = redis.call('SET', KEYS[2], ARGV[1], 'NX', 'GET', 'PX', ARGV[2])
return (not holder or holder == ARGV[1]) and ''`)

// fill stores an entry only under the lock, so a loader that was overtaken by a write cannot store the old row.
var fill = redis.NewScript(`
if redis.call('GET', KEYS[2]) ~= ARGV[1] then return 0 end
if ARGV[3] ~= '0' then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return redis.call('DEL', KEYS[2])`)

// lock waits for the key's lock or, if orEntry is set, for another caller to store the entry.
func (c *Cache) lock(ctx context.Context, key, id string, orEntry bool) (entry string, err error) {
	for {
		entry, err = claim.Run(ctx, c.Client, c.keys(key), id, max(1, c.LockTTL.Milliseconds()), orEntry).Text()
		if !errors.Is(err, redis.Nil) {
			return entry, err
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}

func (c *Cache) rebuildOnce(ctx context.Context, key string) (string, error) {
	id := rand.Text()
	// If the cache fails here, the caller goes to the database with no lock, and fill stores nothing.
	if entry, _ := c.lock(ctx, key, id, true); entry != "" {
		return entry, nil
	}
	entry, err := c.load(ctx, key)
	fill.Run(context.WithoutCancel(ctx), c.Client, c.keys(key), id, entry, c.ttl(entry).Milliseconds())
	return entry, err
}
