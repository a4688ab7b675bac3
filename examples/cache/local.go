package cache

import (
	"time"

	"github.com/redis/go-redis/v9"
)

// NewTrackingClient returns a client, for Cache.Client, that keeps up to maxBytes of replies in this process's memory.
// It turns CLIENT TRACKING on, so the server tells it when a key that it has read changes. That word takes a moment:
// until it comes a read is stale, and if it is lost, for at most maxStale.
func NewTrackingClient(options redis.UniversalOptions, maxBytes int64, maxStale time.Duration) redis.UniversalClient {
	options.Protocol = 3
	options.ClientSideCacheConfig = &redis.ClientSideCacheConfig{MaxMemoryBytes: maxBytes, MaxStaleness: maxStale}
	return redis.NewUniversalClient(&options)
}
