// Package streak counts the days in a row on which a user has checked in. A day is a date on the user's own
// calendar, not 24 hours, so daylight saving neither breaks nor pads a streak.
//
//	streak:USER  hash: the last day, counted from 1970, and the length of the streak that it ended
package streak

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// Streaks are those of all users.
type Streaks struct{ Client redis.UniversalClient }

// Now returns the server's time in the user's zone, for CheckIn and Length.
func (s Streaks) Now(ctx context.Context, zone *time.Location) (time.Time, error) {
	now, err := s.Client.Time(ctx).Result()
	return now.In(zone), err
}

// dayNumber numbers the date that t has in its own zone.
func dayNumber(t time.Time) int64 {
	year, month, day := t.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / (24 * 60 * 60)
}

const current = `
local today = tonumber(ARGV[1])
local last, length = unpack(redis.call('HMGET', KEYS[1], 'day', 'length'))
last, length = tonumber(last) or -math.huge, tonumber(length)
if today > last + 1 then length = 0 end
`

var length = redis.NewScript(current + `return length`)

var checkIn = redis.NewScript(current + `
if today <= last then return length end
redis.call('HSET', KEYS[1], 'day', today, 'length', length + 1)
return length + 1`)

// CheckIn returns the streak's new length. A day counts once, and one before the last not at all. A repeat with the
// same now is therefore safe, even after midnight.
func (s Streaks) CheckIn(ctx context.Context, user string, now time.Time) (days int, err error) {
	return checkIn.Run(ctx, s.Client, []string{"streak:" + user}, dayNumber(now)).Int()
}

// Length returns 0 once a whole day has been missed.
func (s Streaks) Length(ctx context.Context, user string, now time.Time) (days int, err error) {
	return length.RunRO(ctx, s.Client, []string{"streak:" + user}, dayNumber(now)).Int()
}
