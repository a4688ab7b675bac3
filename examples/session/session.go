// Package session keeps logins that end when they have not been used for a while.
//
//	session:HASH  the session's data, under the SHA-256 of its token, so that a list of keys logs nobody in
package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrNotFound means that the session has ended, or never began.
var ErrNotFound = errors.New("session: not found")

var errIdle = errors.New("session: Idle must be at least 1 ms")

// A Store ends each session after Idle without a Get.
type Store struct {
	Client redis.UniversalClient
	Idle   time.Duration
}

func key(token string) string { return fmt.Sprintf("session:%x", sha256.Sum256([]byte(token))) }

// Start begins a session, and returns its secret token.
func (s Store) Start(ctx context.Context, data string) (token string, err error) {
	if s.Idle < time.Millisecond {
		return "", errIdle
	}
	token = rand.Text()
	return token, s.Client.Set(ctx, key(token), data, s.Idle).Err()
}

// Get returns a session's data and renews it. That is one command, so it cannot revive a session that has ended.
func (s Store) Get(ctx context.Context, token string) (data string, err error) {
	if s.Idle < time.Millisecond {
		return "", errIdle
	}
	data, err = s.Client.GetEx(ctx, key(token), s.Idle).Result()
	if errors.Is(err, redis.Nil) {
		return "", ErrNotFound
	}
	return data, err
}

// End logs out.
func (s Store) End(ctx context.Context, token string) error {
	return s.Client.Del(ctx, key(token)).Err()
}
