// Package leaderboard ranks players by their best score. Equal scores are in reverse order of the names.
//
//	board:NAME  sorted set: players, by score
package leaderboard

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// ErrUnranked means that the player has no score.
var ErrUnranked = errors.New("leaderboard: no such player")

const maxScore = 1 << 53 // a score is a double

// A Board is one ranking.
type Board struct {
	Client redis.UniversalClient
	Name   string
}

// An Entry is a line of the board. The best player has rank 1.
type Entry struct {
	Rank   int64
	Player string
	Score  int64
}

func (b Board) key() string { return "board:" + b.Name }

// Submit keeps the score if it is the player's best, so it is safe to repeat.
func (b Board) Submit(ctx context.Context, player string, score int64) error {
	if score < -maxScore || score > maxScore {
		return errors.New("leaderboard: a score must be within ±2^53")
	}
	return b.Client.ZAddGT(ctx, b.key(), redis.Z{Score: float64(score), Member: player}).Err()
}

// Top returns the best count players.
func (b Board) Top(ctx context.Context, count int64) ([]Entry, error) {
	if count < 1 {
		return nil, errors.New("leaderboard: count must be positive")
	}
	best, err := b.Client.ZRevRangeWithScores(ctx, b.key(), 0, count-1).Result()
	var entries []Entry
	for i, z := range best {
		entries = append(entries, Entry{int64(i + 1), z.Member.(string), int64(z.Score)})
	}
	return entries, err
}

// around is a script so that the player cannot move between the two reads.
var around = redis.NewScript(`
local rank = redis.call('ZREVRANK', KEYS[1], ARGV[1])
if not rank then return false end
local first = math.max(0, rank - ARGV[2])
local rows, entries = redis.call('ZRANGE', KEYS[1], first, rank + ARGV[2], 'REV', 'WITHSCORES'), {}
for i = 1, #rows / 2 do entries[i] = {first + i, rows[2 * i - 1], tonumber(rows[2 * i])} end
return entries`)

// Around returns the player's entry, with up to reach neighbours on each side.
func (b Board) Around(ctx context.Context, player string, reach uint16) ([]Entry, error) {
	rows, err := around.RunRO(ctx, b.Client, []string{b.key()}, player, reach).Slice()
	if errors.Is(err, redis.Nil) {
		return nil, ErrUnranked
	}
	var entries []Entry
	for _, row := range rows {
		fields := row.([]any)
		entries = append(entries, Entry{fields[0].(int64), fields[1].(string), fields[2].(int64)})
	}
	return entries, err
}
