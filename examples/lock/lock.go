// Package lock is a lock with a lease, a watchdog, re-entry and a fencing token.
//
//	{lock:NAME}        the holder's random id; expires unless it is renewed
//	{lock:NAME}:fence  the last token; never expires
//
// No lease can stop a holder that was paused from waking up and writing. So pass the token along with each write,
// and have the resource refuse a token below the highest that it has seen.
package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrLost means that the lease may have ended during the work.
var ErrLost = errors.New("lock: lost")

const (
	minTTL         = 100 * time.Millisecond
	retryInterval  = 20 * time.Millisecond
	releaseTimeout = 3 * time.Second // outlasts an election
)

// A Locker takes locks that outlive a dead holder by at most TTL, which should be well above an election's length.
type Locker struct {
	Client redis.UniversalClient
	TTL    time.Duration
}

var acquire = redis.NewScript(`
if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then
  return redis.call('INCR', KEYS[2])
end
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
-- An earlier try took the lock.
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return redis.call('GET', KEYS[2])`)

var renew = redis.NewScript(`
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)

var release = redis.NewScript(`
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('DEL', KEYS[1])`)

// held is the context key of the token of the lock with that name.
type held string

// Do waits for the lock, runs work and releases the lock. If the lock is lost meanwhile, work's context ends and Do
// returns ErrLost.
//
// A call with work's context, from any goroutine, re-enters the lock with the same token. The server keeps no count of
// entries, so a command that the client sends twice cannot upset one.
func (l Locker) Do(ctx context.Context, name string, work func(ctx context.Context, token int64) error) error {
	if l.TTL < minTTL {
		return errors.New("lock: the TTL must be at least 100 ms")
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if token, ok := ctx.Value(held(name)).(int64); ok {
		return work(ctx, token)
	}

	key, id := "{lock:"+name+"}", rand.Text()
	defer l.release(ctx, key, id) // even a try that failed may have taken the lock
	token, askedAt, err := l.acquire(ctx, key, id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, held(name), token))
	defer cancel(nil)
	go l.watch(ctx, key, id, askedAt, func() { cancel(ErrLost) })

	err = work(ctx, token)
	if errors.Is(context.Cause(ctx), ErrLost) {
		return errors.Join(ErrLost, err)
	}
	return err
}

func (l Locker) acquire(ctx context.Context, key, id string) (token int64, askedAt time.Time, err error) {
	for {
		askedAt = time.Now()
		token, err = acquire.Run(ctx, l.Client, []string{key, key + ":fence"}, id, l.TTL.Milliseconds()).Int64()
		// After a slow reply, little of the lease is sure to be left. Asking again renews it.
		if err != nil || token > 0 && time.Since(askedAt) < l.TTL/2 {
			return token, askedAt, err
		}
		if !sleep(ctx, retryInterval) {
			return 0, askedAt, context.Cause(ctx)
		}
	}
}

// watch renews the lease until ctx ends. It counts each lease from the request, not the reply, and gives up a tenth
// early in case the clocks differ.
func (l Locker) watch(ctx context.Context, key, id string, askedAt time.Time, lost func()) {
	lease := l.TTL - l.TTL/10
	expiry := time.AfterFunc(lease-time.Since(askedAt), lost)
	defer expiry.Stop()
	for sleep(ctx, l.TTL/5) {
		askedAt = time.Now()
		switch renewed, err := renew.Run(ctx, l.Client, []string{key}, id, l.TTL.Milliseconds()).Bool(); {
		case err != nil: // the next try may still be in time
		case renewed:
			expiry.Reset(lease - time.Since(askedAt))
		default:
			lost()
		}
	}
}

// release reports nothing: if it fails the lease runs out, and a resent release finds the lock gone.
func (l Locker) release(ctx context.Context, key, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	for release.Run(ctx, l.Client, []string{key}, id).Err() != nil && sleep(ctx, retryInterval) {
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
