package main

import (
	"context"
	"time"

	"flotilla/examples/feed"
	"flotilla/examples/queue"
)

func (d demo) feed(ctx context.Context) {
	for _, mode := range []struct {
		name      string
		pushLimit int64
	}{{"push", feed.Push}, {"pull", feed.Pull}, {"hybrid", 1}} {
		f := feed.Feed{Client: d.client, PushLimit: mode.pushLimit, Cap: 100}
		user := func(name string) string { return d.name(name + "-" + mode.name) }
		reader, friend, star := user("reader"), user("friend"), user("star")
		page := func(before int64) (ids []int64) {
			for _, post := range must(f.Timeline(ctx, reader, before, 4)) {
				ids = append(ids, post.ID)
			}
			return ids
		}
		check(f.Follow(ctx, reader, friend))
		check(f.Follow(ctx, reader, star))
		check(f.Follow(ctx, friend, star))
		for id := int64(1); id <= 6; id += 2 {
			check(f.Publish(ctx, feed.Post{ID: id, Author: friend}))
			check(f.Publish(ctx, feed.Post{ID: id + 1, Author: star}))
		}
		first := page(0)
		say("%s: %d of 6 posts were pushed; the pages are %v and %v", mode.name,
			must(d.client.ZCard(ctx, "{feed:"+reader+"}:inbox").Result()), first, page(first[len(first)-1]))
		check(f.Unfollow(ctx, reader, star))
		say("  after unfollowing the star: %v", page(0))
	}
}

func (d demo) queue(ctx context.Context) {
	jobs, start := must(queue.Open(ctx, d.client, d.name("mail"), 500*time.Millisecond)), time.Now()
	check(jobs.Push(ctx, "1", "welcome", 0))
	check(jobs.Push(ctx, "2", "reminder, delayed by 2s", 2*time.Second))
	say("a consumer takes %q, and dies", must(jobs.Pop(ctx)).Body)
	for range 2 {
		job := must(jobs.Pop(ctx))
		check(jobs.Ack(ctx, job))
		say("after %.1fs another finishes %q", time.Since(start).Seconds(), job.Body)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	inbox := queue.Inbox{Client: d.client, User: d.name("reader")}
	check(inbox.Send(ctx, queue.Notice{ID: "1", Text: "sent while away"}))
	live := must(inbox.Listen(ctx))
	check(inbox.Send(ctx, queue.Notice{ID: "2", Text: "sent while listening"}))
	say("by pub/sub: %q", (<-live).Text)
	for range 2 {
		notice := must(inbox.Next(ctx))
		check(inbox.Dismiss(ctx, notice))
		say("by list:    %q", notice.Text)
	}
}
