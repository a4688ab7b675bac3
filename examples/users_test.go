package examples

import (
	"context"
	"math"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/redis/go-redis/v9"

	"flotilla/examples/counters"
	"flotilla/examples/leaderboard"
	"flotilla/examples/nearby"
	"flotilla/examples/ratelimit"
	"flotilla/examples/session"
	"flotilla/examples/streak"
)

func TestLeaderboard(t *testing.T) {
	onEveryShape(t, func(s scene) {
		board := leaderboard.Board{Client: s.resending(), Name: s.name}
		var all []leaderboard.Entry
		for i, score := range []int64{1 << 53, 30, 20, 0, -5} {
			all = append(all, leaderboard.Entry{Rank: int64(i + 1), Player: strconv.Itoa(i), Score: score})
			s.ok(board.Submit(s.ctx, all[i].Player, score))
			s.ok(board.Submit(s.ctx, all[i].Player, score-1))
		}
		s.refused(board.Submit(s.ctx, "0", 1<<53+1))
		s.wants(all[:2])(board.Top(s.ctx, 2))
		s.wants(all[:3])(board.Around(s.ctx, "0", 2))
		s.wants(all[1:4])(board.Around(s.ctx, "2", 1))
		s.wants(all[3:])(board.Around(s.ctx, "4", 1))
		s.fails(errorOf(board.Around(s.ctx, "nobody", 1)), leaderboard.ErrUnranked)
	})
}

func TestCounters(t *testing.T) {
	onEveryShape(t, func(s scene) {
		c := counters.Counters{Client: s.resending()}
		together(20, func(i int) { s.ok(c.Add(s.ctx, s.name, "likes", 1, strconv.Itoa(i/2))) })
		s.ok(c.Add(s.ctx, s.name, "karma", -3, "0"))
		s.refused(c.Add(s.ctx, s.name, "likes", math.MaxInt64, "overflow"))
		s.wants(map[string]int64{"likes": 10, "karma": -3})(c.Of(s.ctx, s.name))

		monday := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
		tuesday := monday.AddDate(0, 0, 1)
		s.ok(c.Visit(s.ctx, s.name, monday, "a", "b", "a"))
		s.ok(c.Visit(s.ctx, s.name, tuesday, "b", "c"))
		s.wants(int64(2))(c.Visitors(s.ctx, s.name, monday))
		s.wants(int64(3))(c.Visitors(s.ctx, s.name, monday, tuesday))
	})
}

func TestNearby(t *testing.T) {
	onEveryShape(t, func(s scene) {
		index := nearby.Index{Client: s.client, Name: s.name}
		// On the equator a hundredth of a degree is 1,112 m. The places lie on both sides of the date line.
		for place, longitude := range map[string]float64{"near": -179.995, "gone": 179.99, "further": 179.975, "far": 179} {
			s.ok(index.Put(s.ctx, place, nearby.Point{Longitude: longitude}))
		}
		s.ok(index.Remove(s.ctx, "gone"))
		s.refused(index.Put(s.ctx, "pole", nearby.Point{Latitude: 90}))
		matches, err := index.Near(s.ctx, nearby.Point{Longitude: 179.995}, 5000, 10)
		for i := range matches {
			matches[i].Meters = math.Round(matches[i].Meters/100) * 100
		}
		s.wants([]nearby.Match{{Place: "near", Meters: 1100}, {Place: "further", Meters: 2200}})(matches, err)
	})
}

func TestSession(t *testing.T) {
	onEveryShape(t, func(s scene) {
		long, short := session.Store{Client: s.client, Idle: time.Hour}, session.Store{Client: s.client, Idle: time.Millisecond}
		for _, end := range []func(token string){
			func(token string) { s.ok(long.End(s.ctx, token)) },
			func(token string) { // each use starts the idle time anew
				s.wants("data")(short.Get(s.ctx, token))
				time.Sleep(5 * short.Idle)
			},
		} {
			token, err := long.Start(s.ctx, "data")
			s.ok(err)
			s.wants("data")(long.Get(s.ctx, token))
			end(token)
			s.fails(errorOf(long.Get(s.ctx, token)), session.ErrNotFound)
		}
		s.refused(errorOf(session.Store{Client: s.client}.Start(s.ctx, "data")))
	})
}

func TestStreak(t *testing.T) {
	onEveryShape(t, func(s scene) {
		streaks := streak.Streaks{Client: s.resending()}
		zone, err := time.LoadLocation("America/New_York")
		s.ok(err)
		for _, step := range []struct {
			at            string
			before, after int
		}{
			{"2026-03-07 23:50", 0, 1},
			{"2026-03-08 00:10", 1, 2}, // the same day in UTC
			{"2026-03-08 23:59", 2, 2},
			{"2026-03-09 00:00", 2, 3}, // after a day of 23 hours
			{"2026-03-08 12:00", 3, 3}, // a late repeat
			{"2026-03-11 00:00", 0, 1},
			{"2026-10-31 00:00", 0, 1},
			{"2026-11-01 23:59", 1, 2}, // almost 49 hours later
			{"2026-12-31 12:00", 0, 1},
			{"2027-01-01 12:00", 1, 2},
		} {
			at, err := time.ParseInLocation("2006-01-02 15:04", step.at, zone)
			s.ok(err)
			s.wants(step.before)(streaks.Length(s.ctx, s.name, at))
			s.wants(step.after)(streaks.CheckIn(s.ctx, s.name, at))
		}
		now, err := streaks.Now(s.ctx, zone)
		s.wants(zone)(now.Location(), err)
		s.equal(time.Since(now).Abs() < patience, true)
	})
}

func TestRateLimitersAllowExactlyTheLimit(t *testing.T) {
	onEveryShape(t, func(s scene) {
		for _, ask := range []func(context.Context, string) (time.Duration, error){
			ratelimit.Limiter{Client: s.client, Limit: 10, Window: time.Hour}.Fixed,
			ratelimit.Limiter{Client: s.resending(), Limit: 10, Window: time.Hour}.Sliding,
		} {
			var allowed atomic.Int64
			together(30, func(int) {
				wait, err := ask(s.ctx, s.name)
				s.ok(err)
				if wait == 0 {
					allowed.Add(1)
				} else if (time.Hour - wait).Abs() > patience {
					s.Errorf("told to wait %v", wait)
				}
			})
			s.equal(allowed.Load(), int64(10))
		}
		s.refused(errorOf(ratelimit.Limiter{Client: s.client, Limit: 1}.Fixed(s.ctx, s.name)))
	})
}

func TestRateLimitWindowsMoveOn(t *testing.T) {
	onEveryShape(t, func(s scene) {
		limiter := ratelimit.Limiter{Client: s.client, Limit: 1, Window: 50 * time.Millisecond}
		for range 2 {
			s.wants(time.Duration(0))(limiter.Fixed(s.ctx, s.name))
			time.Sleep(2 * limiter.Window)
		}

		// Of two earlier requests, only one is still in the window, and it leaves in half an hour.
		limiter.Limit, limiter.Window = 2, time.Hour
		for _, age := range []time.Duration{61 * time.Minute, 30 * time.Minute} {
			request := redis.Z{Score: float64(time.Now().Add(-age).UnixMilli()), Member: age.String()}
			s.ok(s.client.ZAdd(s.ctx, "rate:sliding:"+s.name, request).Err())
		}
		s.wants(time.Duration(0))(limiter.Sliding(s.ctx, s.name))
		wait, err := limiter.Sliding(s.ctx, s.name)
		s.wants(30*time.Minute)(wait.Round(10*time.Minute), err)
	})
}
