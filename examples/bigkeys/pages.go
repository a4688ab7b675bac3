package bigkeys

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// Pages caches the first pages of a long collection, which get nearly all the reads. The rest stay in the database.
type Pages[Item any] struct {
	Client redis.UniversalClient
	Name   string
	Hot    int           // how many pages to cache
	TTL    time.Duration // also bounds the life of a page that was loaded just before a change
	Load   func(ctx context.Context, page int) ([]Item, error)
}

func (p Pages[Item]) key(page int) string { return fmt.Sprintf("{pages:%s}:%d", p.Name, page) }

// Get returns a page. The first is 0.
func (p Pages[Item]) Get(ctx context.Context, page int) (items []Item, err error) {
	switch {
	case p.TTL < time.Millisecond:
		return nil, errTTL
	case page < 0:
		return nil, errors.New("bigkeys: a page number cannot be negative")
	case page >= p.Hot:
		return p.Load(ctx, page)
	}
	if cached, err := p.Client.Get(ctx, p.key(page)).Bytes(); err == nil {
		err = json.Unmarshal(cached, &items)
		return items, err
	}
	if items, err = p.Load(ctx, page); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(items)
	if err != nil {
		return nil, err
	}
	p.Client.Set(ctx, p.key(page), encoded, p.TTL) // a failure costs only another load
	return items, nil
}

// Invalidate drops all the cached pages at once, since one new item shifts them all.
func (p Pages[Item]) Invalidate(ctx context.Context) error {
	keys := []string{p.key(0)}
	for page := 1; page < p.Hot; page++ {
		keys = append(keys, p.key(page))
	}
	return p.Client.Unlink(ctx, keys...).Err()
}
