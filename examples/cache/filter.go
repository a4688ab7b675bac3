package cache

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

const (
	filterErrorRate = 0.001
	filterBatch     = 1000
	// This item goes in last. A filter that lacks it is half filled, or was evicted, and rules nothing out.
	filterComplete = "complete"
)

func (c *Cache) filterKey() string { return "cache:" + c.Name + ":filter" }

func filterItem(key string) string { return "+" + key }

// FillFilter puts the Bloom filter to use, given the keys of all rows. A row that is added after they were listed
// must go through Write.
func (c *Cache) FillFilter(ctx context.Context, keys []string) error {
	var items []any
	for _, key := range keys {
		items = append(items, filterItem(key))
	}
	return c.admit(ctx, append(items, filterComplete))
}

func (c *Cache) admit(ctx context.Context, items []any) error {
	if c.FilterCapacity == 0 {
		return nil
	}
	options := &redis.BFInsertOptions{Capacity: c.FilterCapacity, Error: filterErrorRate}
	for batch := range slices.Chunk(items, filterBatch) {
		if err := c.Client.BFInsert(ctx, c.filterKey(), options, batch...).Err(); err != nil {
			return err
		}
		options.NoCreate, options.Capacity, options.Error = true, 0, 0 // an eviction midway must not go unnoticed
	}
	return nil
}

// ruledOut reports whether the row certainly does not exist.
func (c *Cache) ruledOut(ctx context.Context, key string) bool {
	if c.FilterCapacity == 0 {
		return false
	}
	has, err := c.Client.BFMExists(ctx, c.filterKey(), filterComplete, filterItem(key)).Result()
	return err == nil && has[0] && !has[1]
}
