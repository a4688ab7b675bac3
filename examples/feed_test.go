package examples

import (
	"testing"

	"flotilla/examples/feed"
)

func TestFeed(t *testing.T) {
	onEveryShape(t, func(s scene) {
		modes := []struct {
			name              string
			pushLimit, pushed int64
		}{{"push", feed.Push, 6}, {"pull", feed.Pull, 0}, {"hybrid", 1, 4}}
		together(len(modes), func(i int) {
			f, prefix := feed.Feed{Client: s.resending(), PushLimit: modes[i].pushLimit, Cap: 10}, s.name+modes[i].name
			reader, friend, star := prefix+"reader", prefix+"friend", prefix+"friend:star"
			authors := []string{star, friend}
			post := func(id int64) feed.Post { return feed.Post{ID: id, Author: authors[id%2]} }
			page := func(before int64, count int, ids ...int64) {
				s.Helper()
				var want []feed.Post
				for _, id := range ids {
					want = append(want, post(id))
				}
				s.wants(want)(f.Timeline(s.ctx, reader, before, count))
			}

			page(0, 4)
			s.ok(f.Follow(s.ctx, reader, friend))
			s.ok(f.Follow(s.ctx, reader, star))
			for id := range int64(6) {
				s.ok(f.Publish(s.ctx, post(id+1)))
				if id == 2 {
					s.ok(f.Follow(s.ctx, friend, star))
				}
			}
			s.wants(modes[i].pushed)(s.client.ZCard(s.ctx, "{feed:"+reader+"}:inbox").Result())
			page(0, 4, 6, 5, 4, 3)
			s.ok(f.Publish(s.ctx, post(7)))
			page(3, 4, 2, 1)

			s.ok(f.Unfollow(s.ctx, friend, star))
			s.ok(f.Unfollow(s.ctx, reader, friend))
			s.ok(f.Publish(s.ctx, post(9)))
			page(0, 10, 6, 4, 2)
			s.ok(f.Follow(s.ctx, reader, friend))
			page(0, 10, 9, 7, 6, 5, 4, 3, 2, 1)

			f.Cap = 2
			s.ok(f.Unfollow(s.ctx, reader, star))
			s.ok(f.Publish(s.ctx, post(11)))
			if modes[i].pushLimit != feed.Pull {
				s.wants(int64(2))(s.client.ZCard(s.ctx, "{feed:"+reader+"}:inbox").Result())
			}
			page(0, 10, 11, 9)
			s.refused(f.Publish(s.ctx, post(0)))
			s.refused(errorOf(f.Timeline(s.ctx, reader, 0, 0)))
		})
	})
}
