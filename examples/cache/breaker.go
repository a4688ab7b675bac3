package cache

import (
	"errors"
	"sync"
	"time"
)

// ErrOpen means that the breaker kept a query from the database.
var ErrOpen = errors.New("cache: the circuit breaker is open")

// A Breaker opens after a number of failures in a row. It then lets one query through in each Cooldown, and closes
// when one succeeds. It lives in the process, so it works when the cache is down.
type Breaker struct {
	Failures int
	Cooldown time.Duration

	mu      sync.Mutex
	failed  int
	retryAt time.Time
}

func (b *Breaker) allow() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failed < max(1, b.Failures) {
		return true
	}
	if time.Now().Before(b.retryAt) {
		return false
	}
	b.retryAt = time.Now().Add(b.Cooldown)
	return true
}

func (b *Breaker) record(err error) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		b.failed = 0
		return
	}
	b.failed++
	b.retryAt = time.Now().Add(b.Cooldown)
}
