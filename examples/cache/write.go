package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"time"
)

// Write changes a row by calling write, and then deletes its entry. With no LockTTL that leaves a race: a reader that
// loaded the old row can store it afterwards, and it stays until it expires.
//
// After an error the row may have changed and its entry may be stale: repeat the call, or Invalidate.
func (c *Cache) Write(ctx context.Context, key string, write func(context.Context) error) error {
	// The key goes in first, since the filter must never deny a row that exists.
	if err := c.admit(ctx, []any{filterItem(key)}); err != nil {
		return err
	}
	err := write(ctx) // even one that fails may have committed
	return errors.Join(err, c.Invalidate(context.WithoutCancel(ctx), key))
}

// WriteAndDeleteTwice deletes the entry again after a delay, which repairs the race unless the reader is slower still.
// It returns after that. To return sooner, put the second Invalidate on a delay queue.
func (c *Cache) WriteAndDeleteTwice(ctx context.Context, key string, delay time.Duration, write func(context.Context) error) error {
	err := c.Write(ctx, key, write)
	time.Sleep(delay)
	return errors.Join(err, c.Invalidate(context.WithoutCancel(ctx), key))
}

// WriteLocked writes under the lock that readers load under, which closes the race. The entry is deleted beforehand
// too, so for as long as the lock lasts, readers wait for the new row.
func (c *Cache) WriteLocked(ctx context.Context, key string, write func(context.Context) error) error {
	if c.LockTTL <= 0 {
		return errors.New("cache: WriteLocked needs a LockTTL")
	}
	if _, err := c.lock(ctx, key, rand.Text(), false); err != nil {
		return err
	}
	if err := c.Client.Del(ctx, c.keys(key)[0]).Err(); err != nil {
		return err
	}
	return c.Write(ctx, key, write)
}

// Invalidate deletes an entry and its lock. Whoever was loading under that lock then stores nothing.
func (c *Cache) Invalidate(ctx context.Context, key string) error {
	return c.Client.Del(ctx, c.keys(key)...).Err()
}
