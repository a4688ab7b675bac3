package observe

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// Redis's limits on what an entry repeats of its command.
const (
	maxSlowArgs     = 32
	maxSlowArgBytes = 128
)

// SlowCall is an entry of the slow log.
type SlowCall struct {
	ID                 int64
	At                 time.Time
	Took               time.Duration
	Args               []string
	Client, ClientName string
}

// SlowLine is a SlowCall as people read it.
type SlowLine struct {
	AtUnixMs int64  `json:"at_unix_ms"`
	Micros   int64  `json:"micros"`
	Command  string `json:"command"`
}

// Line joins the call's first arguments into printable text.
func (c SlowCall) Line() SlowLine {
	const enoughBytes = 200
	var command strings.Builder
	for _, arg := range c.Args {
		if command.Len() >= enoughBytes {
			command.WriteString(" ...")
			break
		}
		command.WriteString(" " + Printable(arg, len(arg)))
	}
	return SlowLine{c.At.UnixMilli(), c.Took.Microseconds(), strings.TrimPrefix(command.String(), " ")}
}

// SlowLog holds the latest slow calls. The zero value is empty.
type SlowLog struct {
	mu     sync.Mutex
	calls  []SlowCall // oldest first
	nextID int64
}

// Add gives a call its id and an excerpt of args, and keeps the latest maxLen.
func (l *SlowLog) Add(call SlowCall, args [][]byte, maxLen int) {
	for i, arg := range args[:min(len(args), maxSlowArgs)] {
		text := string(arg[:min(len(arg), maxSlowArgBytes)])
		if i == maxSlowArgs-1 && len(args) > maxSlowArgs {
			text = fmt.Sprintf("... (%d more arguments)", len(args)-i)
		} else if len(arg) > len(text) {
			text += fmt.Sprintf("... (%d more bytes)", len(arg)-len(text))
		}
		call.Args = append(call.Args, text)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	call.ID = l.nextID
	l.calls, l.nextID = append(l.calls, call), l.nextID+1
	excess := max(len(l.calls)-maxLen, 0)
	clear(l.calls[:excess])
	l.calls = l.calls[excess:]
}

// Latest returns up to count calls, newest first.
func (l *SlowLog) Latest(count int) []SlowCall {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := slices.Clone(l.calls[max(len(l.calls)-count, 0):])
	slices.Reverse(calls)
	return calls
}

// Len returns the number of calls.
func (l *SlowLog) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.calls)
}

// Reset empties the log. Ids go on counting.
func (l *SlowLog) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = nil
}
