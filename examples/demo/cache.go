package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/examples/cache"
	"flotilla/examples/internal/shop"
)

const products = 200

// A trial is a cold cache in front of a new database.
type trial struct {
	*cache.Cache
	db *shop.DB
}

func (d demo) trial(ctx context.Context) trial {
	db := must(shop.Open(ctx, products))
	return trial{&cache.Cache{Client: d.client, Name: rand.Text(), Load: db.Product, TTL: time.Minute}, db}
}

func (t trial) read(ctx context.Context, id int) string {
	name, err := t.Get(ctx, strconv.Itoa(id))
	if !errors.Is(err, cache.ErrNotFound) {
		check(err)
	}
	return name
}

// afterEachQuery runs pause between the database's answer and its way into the cache.
func (t trial) afterEachQuery(pause func()) {
	t.Load = func(ctx context.Context, id string) (string, bool, error) {
		defer pause()
		return t.db.Product(ctx, id)
	}
}

func (d demo) cache(ctx context.Context) {
	// compare prints the queries that a load causes, with no defence and with one.
	compare := func(defence string, defend func(trial), load func(trial)) {
		var queries [2]int64
		for i, prepare := range []func(trial){func(trial) {}, defend} {
			t := d.trial(ctx)
			prepare(t)
			load(t)
			queries[i] = t.db.Queries.Load()
			t.db.Close()
		}
		say("  %-32s %4d queries without, %4d with", defence, queries[0], queries[1])
	}
	absent := func(distinct int) func(trial) {
		return func(t trial) {
			for i := range 200 {
				t.read(ctx, products+1+i%distinct)
			}
		}
	}

	say("Penetration: 200 reads of rows that do not exist")
	compare("cached misses (5 ids)", func(t trial) { t.MissTTL = time.Minute }, absent(5))
	compare("Bloom filter (200 ids)", func(t trial) {
		var ids []string
		for id := range products {
			ids = append(ids, strconv.Itoa(id+1))
		}
		t.FilterCapacity = 10 * products
		check(t.FillFilter(ctx, ids))
	}, absent(200))

	say("Breakdown: 50 callers at once for a cold key, whose query takes 300 ms")
	compare("one rebuild", func(t trial) { t.LockTTL = 5 * time.Second }, func(t trial) {
		t.afterEachQuery(func() { time.Sleep(300 * time.Millisecond) })
		together(50, func(int) { t.read(ctx, 1) })
	})

	say("Avalanche: %d keys that were cached together are read just after their TTL", products)
	compare("jittered expiry", func(t trial) { t.Jitter = 10 * time.Second }, func(t trial) {
		t.TTL = time.Second
		together(products, func(i int) { t.read(ctx, i+1) })
		t.db.Queries.Store(0)
		time.Sleep(t.TTL + 10*time.Millisecond)
		together(products, func(i int) { t.read(ctx, i+1) })
	})
	say("Avalanche: %d reads while the database fails, all answered by the fallback", products)
	compare("circuit breaker", func(t trial) { t.Breaker = &cache.Breaker{Failures: 5, Cooldown: time.Minute} }, func(t trial) {
		t.Fallback = func(string) string { return "unavailable" }
		check(t.db.Close())
		for id := range products {
			t.read(ctx, id+1)
		}
	})

	d.consistency(ctx)
	d.localCache(ctx)
}

func (d demo) consistency(ctx context.Context) {
	const slowness = 300 * time.Millisecond
	say("Consistency: what is read after a row is renamed to \"new\"")
	for _, way := range []struct {
		name    string
		lockTTL time.Duration
		write   func(t trial, write func(context.Context) error) error
	}{
		{"no invalidation", 0, func(_ trial, write func(context.Context) error) error { return write(ctx) }},
		{"delete after write", 0, func(t trial, write func(context.Context) error) error { return t.Write(ctx, "1", write) }},
		{"delayed double delete", 0, func(t trial, write func(context.Context) error) error {
			return t.WriteAndDeleteTwice(ctx, "1", 2*slowness, write)
		}},
		{"per-key lock", 5 * time.Second, func(t trial, write func(context.Context) error) error { return t.WriteLocked(ctx, "1", write) }},
	} {
		outcome := func(racing bool) string {
			t := d.trial(ctx)
			defer t.db.Close()
			t.LockTTL = way.lockTTL
			var writer sync.WaitGroup
			rename := func() { check(way.write(t, t.db.Naming("1", "new"))) }
			if racing {
				t.afterEachQuery(sync.OnceFunc(func() {
					writer.Go(rename)
					time.Sleep(slowness)
				}))
			}
			t.read(ctx, 1)
			if !racing {
				rename()
			}
			writer.Wait()
			name := t.read(ctx, 1)
			return fmt.Sprintf("%-11q (queries: %d)", name, t.db.Queries.Load())
		}
		say("  %-22s alone %s, racing a slow reader %s", way.name, outcome(false), outcome(true))
	}
}

func (d demo) localCache(ctx context.Context) {
	const reads = 1000
	t := d.trial(ctx)
	defer t.db.Close()
	writer := *t.Cache
	t.Client = cache.NewTrackingClient(d.options, 1<<20, time.Minute)
	defer t.Client.Close()
	for range reads {
		t.read(ctx, 1)
	}
	hits := t.Client.(interface{ CSCStats() redis.CSCStats }).CSCStats().Hits
	say("Local cache: of %d reads, %d stayed in this process (queries: %d)", reads, hits, t.db.Queries.Load())

	check(writer.Write(ctx, "1", t.db.Naming("1", "new")))
	start := time.Now()
	for t.read(ctx, 1) != "new" {
		time.Sleep(time.Millisecond)
	}
	say("  another client's write showed after %v", time.Since(start).Round(time.Millisecond))
}
