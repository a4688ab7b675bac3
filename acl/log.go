package acl

import (
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A denial is counted with an earlier one if that is among the latest few, and recent.
	groupedEntries = 10
	groupedWithin  = time.Minute
	// maxLoggedBytes bounds each text of an entry, since a client chooses them.
	maxLoggedBytes = 1024
)

// Event is what denials must share to be counted together.
type Event struct {
	Reason  Reason
	Context string // toplevel, multi or lua
	Object  string
	User    string
}

// Entry is an item of ACL LOG.
type Entry struct {
	Event
	ID               int64
	Count            int64
	Client           string // as in CLIENT LIST
	Created, Updated time.Time
}

// Log remembers a node's latest denials, and counts them all. Any goroutine may use it.
type Log struct {
	mu      sync.Mutex
	entries []Entry // the latest last
	nextID  int64
	counts  [Reasons]int64
}

// Add records a denial, and keeps at most maxEntries.
func (l *Log) Add(e Event, client string, now time.Time, maxEntries int) {
	clip := func(text string) string { return strings.Clone(text[:min(len(text), maxLoggedBytes)]) }
	e.Object, e.User = clip(e.Object), clip(e.User)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[e.Reason]++
	entry := Entry{Event: e, ID: l.nextID, Created: now}
	first := max(len(l.entries)-groupedEntries, 0)
	if at := slices.IndexFunc(l.entries[first:], func(old Entry) bool { return old.Event == e && now.Sub(old.Updated) < groupedWithin }); at >= 0 {
		entry = l.entries[first+at]
		l.entries = slices.Delete(l.entries, first+at, first+at+1)
	} else {
		l.nextID++
	}
	entry.Count, entry.Client, entry.Updated = entry.Count+1, clip(client), now
	l.entries = append(l.entries, entry)
	l.entries = l.entries[max(len(l.entries)-maxEntries, 0):]
}

// Latest returns up to count entries, the latest first.
func (l *Log) Latest(count int) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := slices.Clone(l.entries[max(len(l.entries)-count, 0):])
	slices.Reverse(latest)
	return latest
}

// Clear forgets the entries.
func (l *Log) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// Counts returns how many denials there have been for each reason.
func (l *Log) Counts() [Reasons]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts
}

// ResetCounts zeroes the Counts.
func (l *Log) ResetCounts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts = [Reasons]int64{}
}
