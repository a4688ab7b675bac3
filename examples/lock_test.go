package examples

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/examples/lock"
)

func TestLockWhileLeadersDie(t *testing.T) {
	const turns = 100
	s := newStorm(t)
	var holders, lastToken atomic.Int64
	s.run("{lock:l}", turns, func(client redis.UniversalClient, _ int) {
		locker := lock.Locker{Client: client, TTL: 20 * time.Second}
		s.until("a turn", func() error {
			return locker.Do(s.ctx, "l", func(ctx context.Context, token int64) error {
				s.equal(holders.Add(1), int64(1))
				defer holders.Add(-1)
				if last := lastToken.Swap(token); token <= last {
					s.Errorf("token %d came after %d", token, last)
				}
				// Only the lock keeps this read and write from losing a count.
				var count int64
				s.until("a read", func() (err error) {
					count, err = client.IncrBy(ctx, "count", 0).Result()
					return err
				})
				return locker.Do(ctx, "l", func(ctx context.Context, again int64) error {
					s.equal(again, token)
					s.until("a write", func() error { return client.Set(ctx, "count", count+1, 0).Err() })
					return nil
				})
			})
		})
	})
	s.until("a read", func() error { return s.client.Get(s.ctx, "count").Err() })
	s.wants(turns)(s.client.Get(s.ctx, "count").Int())
}

func TestLockIsRenewedAndReentered(t *testing.T) {
	onEveryShape(t, func(s scene) {
		locker, key := lock.Locker{Client: s.resending(), TTL: 5 * time.Second}, "{lock:"+s.name+"}"
		s.ok(locker.Do(s.ctx, s.name, func(ctx context.Context, token int64) error {
			s.equal(token, int64(1))
			s.ok(locker.Do(ctx, s.name, func(context.Context, int64) error { return nil }))
			expiry := s.client.PExpireTime(ctx, key).Val()
			s.eventually("a renewal", func() bool { return s.client.PExpireTime(ctx, key).Val() > expiry })

			brief, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
			defer cancel()
			s.refused(locker.Do(brief, s.name, func(context.Context, int64) error { return nil }))
			s.wants(int64(1))(s.client.Exists(ctx, key).Result())
			return nil
		}))
		s.wants(int64(0))(s.client.Exists(s.ctx, key).Result())
		s.refused(lock.Locker{Client: s.client}.Do(s.ctx, s.name, nil))
	})
}

func TestLostLockStopsTheWorkAndIsNotReleased(t *testing.T) {
	onEveryShape(t, func(s scene) {
		key := "{lock:" + s.name + "}"
		s.fails(lock.Locker{Client: s.client, TTL: 2 * time.Second}.Do(s.ctx, s.name, func(ctx context.Context, _ int64) error {
			s.ok(s.client.Set(s.ctx, key, "successor", 0).Err())
			<-ctx.Done()
			return nil
		}), lock.ErrLost)
		s.wants("successor")(s.client.Get(s.ctx, key).Result())
	})
}

func TestLockIsLostWhenItCannotBeRenewed(t *testing.T) {
	s := onSingleShard(t)
	s.fails(lock.Locker{Client: s.client, TTL: time.Second}.Do(s.ctx, s.name, func(ctx context.Context, _ int64) error {
		s.client.Close()
		<-ctx.Done()
		return nil
	}), lock.ErrLost)
}
