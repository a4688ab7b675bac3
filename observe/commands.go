// Package observe keeps what a node knows about its own work: the counts and times of
// commands, the slow log, latency events and hot keys. All of it has a bounded size.
//
// It reads no clock on a command's path: callers decide what to time. Everything but
// Histogram, HotKeys and Tally is safe for concurrent use.
package observe

import (
	"maps"
	"runtime"
	"strings"
	"sync"
	"time"
)

// Command is what is known of one command's calls.
type Command struct {
	Calls, Rejected, Failed int64
	// Each call that was timed is weighted by the number of calls that it stands for.
	weight, weightedNanos float64
	// Times holds those that were timed under latency-tracking.
	Times Histogram
}

// Spent estimates the time that all the calls took.
func (c *Command) Spent() time.Duration {
	return time.Duration(c.weightedNanos / max(c.weight, 1) * float64(c.Calls))
}

// Commands counts a node's commands, by their ids.
type Commands struct {
	// Connections are spread over stripes, so that they seldom meet.
	stripes []stripe

	mu     sync.Mutex
	errors map[string]int64
}

type stripe struct {
	mu   sync.Mutex
	byID []*Command
	_    [96]byte // keeps the next one off this cache line
}

// NewCommands makes counters for the ids below kinds.
func NewCommands(kinds int) *Commands {
	c := &Commands{stripes: make([]stripe, 2*runtime.GOMAXPROCS(0)), errors: map[string]int64{}}
	for i := range c.stripes {
		c.stripes[i].byID = make([]*Command, kinds)
	}
	return c
}

func (s *stripe) at(id int) *Command {
	if s.byID[id] == nil {
		s.byID[id] = new(Command)
	}
	return s.byID[id]
}

// Sum returns the counts of one command, or nil if there are none.
func (c *Commands) Sum(id int) (sum *Command) {
	for i := range c.stripes {
		s := &c.stripes[i]
		s.mu.Lock()
		if part := s.byID[id]; part != nil {
			if sum == nil {
				sum = new(Command)
			}
			sum.Calls, sum.Rejected, sum.Failed = sum.Calls+part.Calls, sum.Rejected+part.Rejected, sum.Failed+part.Failed
			sum.Times.Merge(&part.Times)
			sum.weight, sum.weightedNanos = sum.weight+part.weight, sum.weightedNanos+part.weightedNanos
		}
		s.mu.Unlock()
	}
	return sum
}

// Reset forgets all that has been published.
func (c *Commands) Reset() {
	for i := range c.stripes {
		s := &c.stripes[i]
		s.mu.Lock()
		clear(s.byID)
		s.mu.Unlock()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.errors)
}

// maxErrorCodes bounds the codes that scripts can invent.
const maxErrorCodes = 128

// CountError counts an error reply under its code. Once there are too many, new ones from scripts share a name.
func (c *Commands) CountError(code string, isFromScript bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isFromScript && c.errors[code] == 0 && len(c.errors) >= maxErrorCodes {
		code = "ERRORSTATS_OVERFLOW"
	}
	c.errors[code]++
}

// Errors returns the counts of error replies, by code.
func (c *Commands) Errors() map[string]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.errors)
}

// ErrorCode returns the first word of an error's text, fit to be part of a name in INFO.
func ErrorCode(text []byte) string {
	const maxCodeBytes = 32
	line, _, _ := strings.Cut(string(text[:min(len(text), maxCodeBytes)]), "\r")
	code, _, isCut := strings.Cut(line, " ")
	if !isCut || code == "" {
		return "ERR"
	}
	return strings.Map(func(r rune) rune {
		if r < '!' || r > '~' || r == ':' || r == '#' {
			return '_'
		}
		return r
	}, code)
}

// Tally gathers one connection's counts in its own memory, until Publish.
type Tally struct {
	// Tracking says whether times count towards percentiles.
	Tracking bool

	stripe *stripe
	used   int
	notes  [32]note
}

// note is a series of calls of one command, of which at most one was timed.
type note struct {
	id, calls, weight int32
	took              time.Duration
}

// NewTally returns a Tally for the connection with that number.
func (c *Commands) NewTally(connection uint64) Tally {
	return Tally{stripe: &c.stripes[connection%uint64(len(c.stripes))]}
}

// Count counts a call that was not timed.
func (t *Tally) Count(id int) {
	if last := &t.notes[uint(t.used-1)%uint(len(t.notes))]; t.used > 0 && last.id == int32(id) && last.calls < 1<<30 {
		last.calls++
		return
	}
	t.CountTimed(id, 0, 0)
}

// CountTimed counts a call whose time stands for that of weight calls.
func (t *Tally) CountTimed(id int, took time.Duration, weight int) {
	if t.used == len(t.notes) {
		t.Publish()
	}
	t.notes[t.used] = note{int32(id), 1, int32(weight), took}
	t.used++
}

// Reject counts a command that was refused before it ran.
func (t *Tally) Reject(id int) {
	t.stripe.mu.Lock()
	defer t.stripe.mu.Unlock()
	t.stripe.at(id).Rejected++
}

// Fail notes that a call, which is counted as well, ended in an error.
func (t *Tally) Fail(id int) {
	t.stripe.mu.Lock()
	defer t.stripe.mu.Unlock()
	t.stripe.at(id).Failed++
}

// Publish adds the calls so far to the node's.
func (t *Tally) Publish() {
	if t.used == 0 {
		return
	}
	t.stripe.mu.Lock()
	for _, n := range t.notes[:t.used] {
		c := t.stripe.at(int(n.id))
		if c.Calls += int64(n.calls); n.weight == 0 {
			continue
		}
		c.weight, c.weightedNanos = c.weight+float64(n.weight), c.weightedNanos+float64(n.weight)*float64(n.took)
		if t.Tracking {
			c.Times.add(n.took, int64(n.weight))
		}
	}
	t.stripe.mu.Unlock()
	t.used = 0
}
