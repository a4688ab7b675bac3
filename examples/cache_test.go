package examples

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/examples/cache"
	"flotilla/examples/internal/shop"
)

func (s scene) newCache() (*cache.Cache, *shop.DB) {
	db := s.database(20)
	return &cache.Cache{Client: s.client, Name: s.name, Load: db.Product, TTL: time.Hour}, db
}

func TestCacheAgainstPenetration(t *testing.T) {
	onEveryShape(t, func(s scene) {
		c, db := s.newCache()
		queriesFor := func(key string, want int64) {
			s.Helper()
			for range 3 {
				s.fails(errorOf(c.Get(s.ctx, key)), cache.ErrNotFound)
			}
			s.equal(db.Queries.Swap(0), want)
		}
		queriesFor("a", 3)
		c.MissTTL = time.Hour
		queriesFor("a", 1)
		s.ok(c.Write(s.ctx, "a", db.Naming("a", "-")))
		s.wants("-")(c.Get(s.ctx, "a"))

		c.FilterCapacity = 10_000
		s.ok(c.Write(s.ctx, "b", db.Naming("b", "")))
		s.wants("product 1")(c.Get(s.ctx, "1")) // the filter exists, but is not yet filled
		var keys []string
		for id := range 2500 {
			keys = append(keys, strconv.Itoa(id))
		}
		s.ok(c.FillFilter(s.ctx, keys))
		s.wants("product 2")(c.Get(s.ctx, "2"))
		s.wants("")(c.Get(s.ctx, "b"))
		db.Queries.Store(0)
		queriesFor("c", 0)
	})
}

func TestCacheRebuildsOnce(t *testing.T) {
	onEveryShape(t, func(s scene) {
		c, db := s.newCache()
		c.Client, c.LockTTL = s.resending(), patience
		c.Load = func(ctx context.Context, key string) (string, bool, error) {
			time.Sleep(100 * time.Millisecond)
			return db.Product(ctx, key)
		}
		together(20, func(int) { s.wants("product 1")(c.Get(s.ctx, "1")) })
		s.equal(db.Queries.Load(), int64(1))
	})
}

func TestCacheJittersExpiry(t *testing.T) {
	onEveryShape(t, func(s scene) {
		c, _ := s.newCache()
		c.Jitter = time.Hour
		ttls := make([]time.Duration, 20)
		together(len(ttls), func(i int) {
			key := strconv.Itoa(i + 1)
			s.ok(errorOf(c.Get(s.ctx, key)))
			ttls[i] = s.client.TTL(s.ctx, "{cache:"+s.name+":"+key+"}").Val()
		})
		if least, most := slices.Min(ttls), slices.Max(ttls); least < c.TTL-patience || most > c.TTL+c.Jitter || most-least < c.Jitter/5 {
			s.Errorf("the TTLs are %v", ttls)
		}
	})
}

func TestCacheBreaker(t *testing.T) {
	s := onSingleShard(t)
	c, db := s.newCache()
	s.client.Close()
	s.wants("product 1")(c.Get(s.ctx, "1")) // with the cache down

	queries, failure := 0, errors.New("overloaded")
	c.Load = func(context.Context, string) (string, bool, error) {
		queries++
		return "", false, failure
	}
	c.Breaker = &cache.Breaker{Failures: 2, Cooldown: time.Hour}
	for _, want := range []error{failure, failure, cache.ErrOpen} {
		s.fails(errorOf(c.Get(s.ctx, "1")), want)
	}
	c.Fallback = func(string) string { return "fallback" }
	s.wants("fallback")(c.Get(s.ctx, "1"))
	s.equal(queries, 2)

	c.Breaker = &cache.Breaker{Failures: 1, Cooldown: 20 * time.Millisecond}
	s.wants("fallback")(c.Get(s.ctx, "1"))
	c.Load = db.Product
	time.Sleep(c.Breaker.Cooldown)
	for range 2 {
		s.wants("product 1")(c.Get(s.ctx, "1"))
	}
}

func TestCacheWritesThatRaceWithASlowReader(t *testing.T) {
	onEveryShape(t, func(s scene) {
		c, db := s.newCache()
		// race has a reader load the old row, and store it only after overtake has returned.
		race := func(key string, overtake func()) {
			slow := *c
			slow.Load = func(ctx context.Context, key string) (string, bool, error) {
				defer overtake()
				return db.Product(ctx, key)
			}
			s.wants("product " + key)(slow.Get(s.ctx, key))
		}

		race("1", func() { s.ok(c.Write(s.ctx, "1", db.Naming("1", "new"))) })
		s.wants("product 1")(c.Get(s.ctx, "1")) // the race that the other two are for
		s.ok(c.Write(s.ctx, "1", db.Naming("1", "newer")))
		s.wants("newer")(c.Get(s.ctx, "1"))

		// The writer's client holds its second delete back until the reader has stored the old row.
		var writer sync.WaitGroup
		twice, deleted, stored := *c, make(chan struct{}), make(chan struct{})
		twice.Client = afterDel{s.client, sync.OnceFunc(func() {
			close(deleted)
			<-stored
		})}
		race("2", func() {
			writer.Go(func() { s.ok(twice.WriteAndDeleteTwice(s.ctx, "2", time.Millisecond, db.Naming("2", "new"))) })
			<-deleted
		})
		close(stored)
		writer.Wait()
		s.wants("new")(c.Get(s.ctx, "2"))

		c.LockTTL = 50 * time.Millisecond // the reader outstays its lock
		race("3", func() { s.ok(c.WriteLocked(s.ctx, "3", db.Naming("3", "new"))) })
		s.wants("new")(c.Get(s.ctx, "3"))
	})
}

type afterDel struct {
	redis.UniversalClient
	then func()
}

func (c afterDel) Del(ctx context.Context, keys ...string) *redis.IntCmd {
	defer c.then()
	return c.UniversalClient.Del(ctx, keys...)
}

func TestLocalCache(t *testing.T) {
	onEveryShape(t, func(s scene) {
		writer, db := s.newCache()
		reader := *writer
		reader.Client = cache.NewTrackingClient(s.options, 1<<20, time.Hour)
		defer reader.Client.Close()
		stats := reader.Client.(interface{ CSCStats() redis.CSCStats }).CSCStats
		for _, name := range []string{"first", "second", "third"} {
			s.ok(writer.Write(s.ctx, "1", db.Naming("1", name)))
			s.eventually("the new name, from local memory", func() bool {
				hits, queries := stats().Hits, db.Queries.Load()
				got, err := reader.Get(s.ctx, "1")
				return err == nil && got == name && stats().Hits > hits && db.Queries.Load() == queries
			})
		}
	})
}
