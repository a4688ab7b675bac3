// Package feed builds timelines. A post is pushed to each follower's inbox, unless its author has too many
// followers; then readers pull it from the author.
//
//	{feed:USER}:posts      sorted set: the user's newest posts, as ID:AUTHOR by id
//	{feed:USER}:inbox      sorted set: the newest posts pushed to the user, likewise
//	{feed:USER}:following  set
//	{feed:USER}:followers  set
//	feed:pulled            set: the authors with a post that was not pushed
//
// A write spans several slots, so it is not atomic. After an error, repeat it.
package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The ends of the range of Feed.PushLimit. Any value between them is the hybrid.
const (
	Pull = 0
	Push = math.MaxInt64
)

const (
	pulledKey = "feed:pulled"
	maxID     = 1 << 53 // a score is a double
	batchSize = 500
)

var errCap = errors.New("feed: Cap must be positive")

// A Feed is the timelines of all users.
type Feed struct {
	Client    redis.UniversalClient
	PushLimit int64 // an author with more followers is pulled
	Cap       int64 // posts kept in each inbox, and for each author
}

// A Post refers to a row in the application's database. Ids are unique, and grow with time.
type Post struct {
	ID     int64
	Author string
}

func key(user, part string) string { return "{feed:" + user + "}:" + part }

// deliver checks the relation itself, so that a push which races with an unfollow leaves nothing behind.
var deliver = redis.NewScript(`
if redis.call('SISMEMBER', KEYS[2], ARGV[1]) == 0 then return 0 end
for i = 3, #ARGV do redis.call('ZADD', KEYS[1], ARGV[i]:match('^%d+'), ARGV[i]) end
return redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[2] - 1)`)

func (f Feed) deliver(ctx context.Context, author string, posts, readers []string) error {
	args := []any{author, f.Cap}
	for _, post := range posts {
		args = append(args, post)
	}
	for batch := range slices.Chunk(readers, batchSize) {
		pipe := f.Client.Pipeline()
		for _, reader := range batch {
			deliver.Eval(ctx, pipe, []string{key(reader, "inbox"), key(reader, "following")}, args...)
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Publish adds a post to the timelines of its author's followers.
func (f Feed) Publish(ctx context.Context, post Post) error {
	if f.Cap < 1 {
		return errCap
	}
	if post.ID < 1 || post.ID > maxID {
		return errors.New("feed: a post's id must be from 1 to 2^53")
	}
	member := fmt.Sprintf("%d:%s", post.ID, post.Author)
	tx := f.Client.TxPipeline()
	tx.ZAdd(ctx, key(post.Author, "posts"), redis.Z{Score: float64(post.ID), Member: member})
	tx.ZRemRangeByRank(ctx, key(post.Author, "posts"), 0, -f.Cap-1)
	audience := tx.SCard(ctx, key(post.Author, "followers"))
	if _, err := tx.Exec(ctx); err != nil {
		return err
	}
	if audience.Val() > f.PushLimit {
		// The mark stays, or this post would vanish when the author lost followers.
		return f.Client.SAdd(ctx, pulledKey, post.Author).Err()
	}
	followers, err := f.Client.SMembers(ctx, key(post.Author, "followers")).Result()
	if err != nil {
		return err
	}
	return f.deliver(ctx, post.Author, []string{member}, followers)
}

// Follow adds the author's posts, past and future, to the user's timeline.
func (f Feed) Follow(ctx context.Context, user, author string) error {
	if f.Cap < 1 {
		return errCap
	}
	// In this order, a post that is published meanwhile is either pushed or copied.
	if err := f.Client.SAdd(ctx, key(user, "following"), author).Err(); err != nil {
		return err
	}
	if err := f.Client.SAdd(ctx, key(author, "followers"), user).Err(); err != nil {
		return err
	}
	if pulled, err := f.Client.SIsMember(ctx, pulledKey, author).Result(); err != nil || pulled {
		return err
	}
	posts, err := f.Client.ZRange(ctx, key(author, "posts"), 0, -1).Result()
	if err != nil {
		return err
	}
	return f.deliver(ctx, author, posts, []string{user})
}

var unfollow = redis.NewScript(`
for _, post in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  if post:match('^%d+:(.*)') == ARGV[1] then redis.call('ZREM', KEYS[1], post) end
end
return redis.call('SREM', KEYS[2], ARGV[1])`)

// Unfollow takes the author's posts out of the user's timeline.
func (f Feed) Unfollow(ctx context.Context, user, author string) error {
	if err := unfollow.Run(ctx, f.Client, []string{key(user, "inbox"), key(user, "following")}, author).Err(); err != nil {
		return err
	}
	return f.Client.SRem(ctx, key(author, "followers"), user).Err()
}

// Timeline returns up to count posts, newest first. Pass 0 as before for the first page, and then the id of the
// last post seen: unlike an offset, that is not shifted by new posts.
func (f Feed) Timeline(ctx context.Context, user string, before int64, count int) ([]Post, error) {
	if before < 0 || count < 1 {
		return nil, errors.New("feed: count must be positive, and before not negative")
	}
	sources, err := f.sources(ctx, user)
	if err != nil {
		return nil, err
	}
	newest := "+inf"
	if before > 0 {
		newest = fmt.Sprint("(", before)
	}
	pipe := f.Client.Pipeline()
	var pages []*redis.ZSliceCmd
	for _, source := range sources {
		pages = append(pages, pipe.ZRevRangeByScoreWithScores(ctx, source, &redis.ZRangeBy{Min: "-inf", Max: newest, Count: int64(count)}))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var posts []Post
	for _, page := range pages {
		for _, entry := range page.Val() {
			id := int64(entry.Score)
			posts = append(posts, Post{id, strings.TrimPrefix(entry.Member.(string), strconv.FormatInt(id, 10)+":")})
		}
	}
	slices.SortFunc(posts, func(a, b Post) int { return cmp.Compare(b.ID, a.ID) })
	posts = slices.Compact(posts) // an author's early posts may have been pushed too
	return posts[:min(count, len(posts))], nil
}

// sources returns the keys that make up the user's timeline.
func (f Feed) sources(ctx context.Context, user string) ([]string, error) {
	sources := []string{key(user, "inbox")}
	following, err := f.Client.SMembers(ctx, key(user, "following")).Result()
	if err != nil || len(following) == 0 {
		return sources, err
	}
	pulled, err := f.Client.SMIsMember(ctx, pulledKey, following).Result()
	for i := range pulled {
		if pulled[i] {
			sources = append(sources, key(following[i], "posts"))
		}
	}
	return sources, err
}
