// Package queue has a blocking work queue with delayed jobs, and notifications by list and by pub/sub.
//
//	{queue:NAME}            stream: the jobs that are due, read by one consumer group
//	{queue:NAME}:delayed    sorted set: job ids, by the time when they are due
//	{queue:NAME}:bodies     hash: the bodies of the delayed jobs
//	{queue:NAME}:pushed:ID  marks an id as used, for a day
//
// Reading a job does not remove it, so it outlives both a consumer that dies and a reply that is lost. The price is
// that it can be delivered again: a handler must be idempotent, for which it has the job's id.
package queue

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	group = "workers"
	// Jobs are taken back by age and not by owner, so all workers can share a name.
	consumer = "worker"
	// For so long, a repeat of a push is recognized.
	repeatWindow = 24 * time.Hour
)

// A Queue hands each job to one consumer at a time, until one acknowledges it.
type Queue struct {
	client         redis.UniversalClient
	key            string
	redeliverAfter time.Duration
}

// A Job is one delivery.
type Job struct {
	ID, Body string
	entry    string
}

// Open creates the queue if need be. A job that is not acknowledged within redeliverAfter is delivered again.
func Open(ctx context.Context, client redis.UniversalClient, name string, redeliverAfter time.Duration) (*Queue, error) {
	if redeliverAfter < time.Millisecond {
		return nil, errors.New("queue: redeliverAfter must be at least 1 ms")
	}
	q := &Queue{client, "{queue:" + name + "}", redeliverAfter}
	if err := client.XGroupCreateMkStream(ctx, q.key, group, "0").Err(); err != nil && !redis.HasErrorPrefix(err, "BUSYGROUP") {
		return nil, err
	}
	return q, nil
}

const onQueue = `
local stream, delayed, bodies = unpack(KEYS)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`

func (q *Queue) keys(more ...string) []string {
	return append([]string{q.key, q.key + ":delayed", q.key + ":bodies"}, more...)
}

var push = redis.NewScript(onQueue + `
local id, body, delay, window = unpack(ARGV)
if not redis.call('SET', KEYS[4], 1, 'NX', 'PX', delay + window) then return 0 end
if delay == '0' then
  redis.call('XADD', stream, '*', 'id', id, 'body', body)
else
  redis.call('ZADD', delayed, now + delay, id)
  redis.call('HSET', bodies, id, body)
end
return 1`)

// Push adds a job that is due after the delay, which may be 0. A repeat with the same id adds nothing.
func (q *Queue) Push(ctx context.Context, id, body string, delay time.Duration) error {
	if id == "" || delay < 0 {
		return errors.New("queue: a job needs an id, and a delay that is not negative")
	}
	return push.Run(ctx, q.client, q.keys(q.key+":pushed:"+id), id, body, delay.Milliseconds(), repeatWindow.Milliseconds()).Err()
}

// promote moves due jobs to the stream, and returns how many milliseconds a consumer may block for.
var promote = redis.NewScript(onQueue + `
for _, id in ipairs(redis.call('ZRANGE', delayed, '-inf', now, 'BYSCORE', 'LIMIT', 0, 100)) do
  redis.call('XADD', stream, '*', 'id', id, 'body', redis.call('HGET', bodies, id))
  redis.call('ZREM', delayed, id)
  redis.call('HDEL', bodies, id)
end
local due = redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2]
return due and math.max(1, math.min(1000, due - now)) or 1000`)

// Pop blocks until there is a job. It notices the end of ctx, and an abandoned job, within a second.
func (q *Queue) Pop(ctx context.Context) (Job, error) {
	for ctx.Err() == nil {
		entry, err := q.next(ctx)
		if !errors.Is(err, redis.Nil) {
			id, _ := entry.Values["id"].(string)
			body, _ := entry.Values["body"].(string)
			return Job{id, body, entry.ID}, err
		}
	}
	return Job{}, ctx.Err()
}

// next returns an abandoned job or else a new one, or redis.Nil after a while.
func (q *Queue) next(ctx context.Context) (redis.XMessage, error) {
	blockMs, err := promote.Run(ctx, q.client, q.keys()).Int64()
	if err != nil {
		return redis.XMessage{}, err
	}
	for cursor := "-"; cursor != "0-0"; {
		var abandoned []redis.XMessage
		abandoned, cursor, err = q.client.XAutoClaim(ctx, &redis.XAutoClaimArgs{
			Stream: q.key, Group: group, Consumer: consumer, MinIdle: q.redeliverAfter, Start: cursor, Count: 1,
		}).Result()
		if err != nil {
			return redis.XMessage{}, err
		}
		if len(abandoned) > 0 {
			return abandoned[0], nil
		}
	}
	streams, err := q.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Streams: []string{q.key, ">"}, Group: group, Consumer: consumer, Count: 1, Block: time.Duration(blockMs) * time.Millisecond,
	}).Result()
	if err != nil {
		return redis.XMessage{}, err
	}
	return streams[0].Messages[0], nil
}

// Ack removes a job that is done. A repeat changes nothing.
func (q *Queue) Ack(ctx context.Context, job Job) error {
	tx := q.client.TxPipeline()
	tx.XAck(ctx, q.key, group, job.entry)
	tx.XDel(ctx, q.key, job.entry)
	_, err := tx.Exec(ctx)
	return err
}
