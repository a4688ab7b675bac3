// Package ratelimit allows each caller so many requests in a window of time, by the server's clock.
//
//	rate:fixed:CALLER    the number of requests; expires with the window
//	rate:sliding:CALLER  sorted set: the allowed requests, by time
package ratelimit

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Limiter allows Limit requests in each Window. Limiters with different rules need different names for a caller.
type Limiter struct {
	Client redis.UniversalClient
	Limit  int64
	Window time.Duration
}

var fixed = redis.NewScript(`
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
if count <= tonumber(ARGV[1]) then return 0 end
return redis.call('PTTL', KEYS[1]) + 1`)

// Fixed returns 0 if the request is allowed, and otherwise how long to wait. A window begins with its first request.
// It costs one counter, but twice the limit can pass around a window's end, and a request that the client resends
// uses up two places.
func (l Limiter) Fixed(ctx context.Context, caller string) (wait time.Duration, err error) {
	return l.run(ctx, fixed, "rate:fixed:"+caller)
}

var sliding = redis.NewScript(`
local limit, window, request = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window)
if redis.call('ZSCORE', KEYS[1], request) then return 0 end
if redis.call('ZCARD', KEYS[1]) >= limit then
  return redis.call('ZRANGE', KEYS[1], -limit, -limit, 'WITHSCORES')[2] + window - now
end
redis.call('ZADD', KEYS[1], now, request)
redis.call('PEXPIRE', KEYS[1], window)
return 0`)

// Sliding is like Fixed, but exact for every span of the window's length. It costs an entry for each allowed request.
func (l Limiter) Sliding(ctx context.Context, caller string) (wait time.Duration, err error) {
	return l.run(ctx, sliding, "rate:sliding:"+caller)
}

func (l Limiter) run(ctx context.Context, script *redis.Script, key string) (time.Duration, error) {
	if l.Limit < 1 || l.Window < time.Millisecond {
		return 0, errors.New("ratelimit: the limit must be positive, and the window at least 1 ms")
	}
	waitMs, err := script.Run(ctx, l.Client, []string{key}, l.Limit, l.Window.Milliseconds(), rand.Text()).Int64()
	return time.Duration(waitMs) * time.Millisecond, err
}
