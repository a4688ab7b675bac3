package main

import (
	"context"
	"fmt"
	"time"
	_ "time/tzdata" // for machines with no zone files

	"flotilla/examples/counters"
	"flotilla/examples/leaderboard"
	"flotilla/examples/nearby"
	"flotilla/examples/ratelimit"
	"flotilla/examples/session"
	"flotilla/examples/streak"
)

func (d demo) leaderboard(ctx context.Context) {
	board := leaderboard.Board{Client: d.client, Name: d.name("arcade")}
	together(100, func(i int) { check(board.Submit(ctx, fmt.Sprint("player-", i), int64(i*37%101))) })
	say("top three: %+v", must(board.Top(ctx, 3)))
	say("around player-42: %+v", must(board.Around(ctx, "player-42", 1)))
}

func (d demo) counters(ctx context.Context) {
	c, user, page := counters.Counters{Client: d.client}, d.name("author"), d.name("home")
	for _, event := range []string{"like-1", "like-2", "like-2"} {
		check(c.Add(ctx, user, "likes", 1, event))
	}
	check(c.Add(ctx, user, "posts", 1, "post-1"))
	say("one post and two likes, one of them sent twice: %v", must(c.Of(ctx, user)))

	visitors := make([]string, 15_000)
	for i := range visitors {
		visitors[i] = fmt.Sprint("visitor-", i)
	}
	today := time.Now().UTC()
	yesterday := today.AddDate(0, 0, -1)
	check(c.Visit(ctx, page, yesterday, visitors[:10_000]...))
	check(c.Visit(ctx, page, today, visitors[5_000:]...))
	say("10000 visitors today, estimated as %d", must(c.Visitors(ctx, page, today)))
	say("15000 over two days, estimated as %d", must(c.Visitors(ctx, page, yesterday, today)))
}

func (d demo) nearby(ctx context.Context) {
	sights := nearby.Index{Client: d.client, Name: d.name("paris")}
	check(sights.Put(ctx, "Louvre", nearby.Point{Longitude: 2.3376, Latitude: 48.8606}))
	check(sights.Put(ctx, "Eiffel Tower", nearby.Point{Longitude: 2.2945, Latitude: 48.8584}))
	check(sights.Put(ctx, "Versailles", nearby.Point{Longitude: 2.1204, Latitude: 48.8049}))
	say("Within 5 km of Notre-Dame:")
	for _, match := range must(sights.Near(ctx, nearby.Point{Longitude: 2.3499, Latitude: 48.8530}, 5000, 10)) {
		say("  %s, %.0f m", match.Place, match.Meters)
	}
}

func (d demo) session(ctx context.Context) {
	store := session.Store{Client: d.client, Idle: time.Second}
	token := must(store.Start(ctx, "user 7"))
	say("A session ends after %v without use.", store.Idle)
	for _, pause := range []time.Duration{500, 500, 500, 1200} {
		time.Sleep(pause * time.Millisecond)
		data, err := store.Get(ctx, token)
		say("%v later: %q, error %v", pause*time.Millisecond, data, err)
	}
}

func (d demo) streak(ctx context.Context) {
	streaks, user, zone := streak.Streaks{Client: d.client}, d.name("runner"), must(time.LoadLocation("America/New_York"))
	say("The clocks go forward on 8 March, and 10 March is missed.")
	for _, text := range []string{"2026-03-07 23:50", "2026-03-08 00:10", "2026-03-08 22:00", "2026-03-09 23:59", "2026-03-11 00:01"} {
		at := must(time.ParseInLocation("2006-01-02 15:04", text, zone))
		say("%s: day %d", at.Format("2 Jan 15:04 MST"), must(streaks.CheckIn(ctx, user, at)))
	}
	say("by the server's clock, the streak is now %d", must(streaks.Length(ctx, user, must(streaks.Now(ctx, zone)))))
}

func (d demo) rateLimit(ctx context.Context) {
	limiter, caller := ratelimit.Limiter{Client: d.client, Limit: 5, Window: 2 * time.Second}, d.name("caller")
	allowed := func(ask func(context.Context, string) (time.Duration, error), requests int) (count int) {
		for range requests {
			if must(ask(ctx, caller)) == 0 {
				count++
			}
		}
		return count
	}
	say("The limit is %d in %v.", limiter.Limit, limiter.Window)
	start := time.Now()
	for _, burst := range []struct {
		at       time.Duration
		requests int
	}{{0, 1}, {1500 * time.Millisecond, 10}, {2300 * time.Millisecond, 10}} {
		time.Sleep(burst.at - time.Since(start))
		say("at %4v, of %2d requests the fixed window allows %d and the sliding %d", burst.at, burst.requests,
			allowed(limiter.Fixed, burst.requests), allowed(limiter.Sliding, burst.requests))
	}
}
