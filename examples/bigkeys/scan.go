package bigkeys

import (
	"context"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// ScanPrefix calls visit, one call at a time, for each key with the prefix. SCAN walks the whole keyspace, in short
// steps. It may return a key twice, and may miss some if a leader changes or slots move meanwhile.
func ScanPrefix(ctx context.Context, client redis.UniversalClient, prefix string, visit func(key string)) error {
	var mu sync.Mutex
	scan := func(ctx context.Context, node redis.Cmdable) error {
		keys := node.Scan(ctx, 0, escapeGlob.Replace(prefix)+"*", 1000).Iterator()
		for key := range keys.Vals(ctx) {
			mu.Lock()
			visit(key)
			mu.Unlock()
		}
		return keys.Err()
	}
	// Each node of a cluster lists only its own keys.
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return scan(ctx, node) })
	}
	return scan(ctx, client)
}
