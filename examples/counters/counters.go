// Package counters keeps exact counts for each user, and estimates a page's unique visitors.
//
//	{counts:USER}                hash: name → count
//	{counts:USER}:event:NAME:ID  marks an event as counted, for an hour
//	{visitors:PAGE}:DATE         HyperLogLog: at most 12 KB, with a standard error of 0.81%
package counters

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	repeatWindow = time.Hour
	keepVisits   = 90 * 24 * time.Hour
)

// Counters are those of all users and pages.
type Counters struct{ Client redis.UniversalClient }

func userKey(user string) string { return "{counts:" + user + "}" }

func dayKey(page string, day time.Time) string {
	return "{visitors:" + page + "}:" + day.Format(time.DateOnly)
}

// add marks the event last, so that one which overflows leaves no mark.
var add = redis.NewScript(`
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[2])
redis.call('SET', KEYS[2], 1, 'PX', ARGV[3])
return 1`)

// Add changes one of a user's counts, once for each event. A bare HINCRBY counts twice when the client resends it.
func (c Counters) Add(ctx context.Context, user, name string, delta int64, eventID string) error {
	if eventID == "" {
		return errors.New("counters: an event needs an id")
	}
	keys := []string{userKey(user), userKey(user) + ":event:" + name + ":" + eventID}
	return add.Run(ctx, c.Client, keys, name, delta, repeatWindow.Milliseconds()).Err()
}

// Of returns all of a user's counts.
func (c Counters) Of(ctx context.Context, user string) (map[string]int64, error) {
	fields, err := c.Client.HGetAll(ctx, userKey(user)).Result()
	if err != nil {
		return nil, err
	}
	counts := make(map[string]int64, len(fields))
	for name, text := range fields {
		if counts[name], err = strconv.ParseInt(text, 10, 64); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// Visit records visitors to a page, on the date that day has in its own time zone.
func (c Counters) Visit(ctx context.Context, page string, day time.Time, visitors ...string) error {
	tx := c.Client.TxPipeline()
	tx.PFAdd(ctx, dayKey(page, day), visitors)
	tx.Expire(ctx, dayKey(page, day), keepVisits)
	_, err := tx.Exec(ctx)
	return err
}

// Visitors estimates how many different people came on any of the days.
func (c Counters) Visitors(ctx context.Context, page string, days ...time.Time) (int64, error) {
	if len(days) == 0 {
		return 0, nil
	}
	var keys []string
	for _, day := range days {
		keys = append(keys, dayKey(page, day))
	}
	return c.Client.PFCount(ctx, keys...).Result()
}
