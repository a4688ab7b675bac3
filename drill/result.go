package drill

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"flotilla/drill/history"
	"flotilla/drill/load"
)

const (
	// checkTimeout is per history. One takes well under a millisecond.
	checkTimeout = 30 * time.Second
	// maxViolations are described; all are counted.
	maxViolations = 10
)

// Result is a drill's verdict and its evidence.
type Result struct {
	Passed   bool     `json:"passed"`
	Failures []string `json:"failures,omitempty"`

	Faults     []string  `json:"faults"`
	Cluster    string    `json:"cluster"`
	Directives []string  `json:"directives,omitempty"`
	Seed       uint64    `json:"seed"`
	Preloaded  int       `json:"preloaded_keys"`
	Started    time.Time `json:"started"`
	Duration   Millis    `json:"duration_ms"`

	load.Tally
	LeasedReads int `json:"leased_reads,omitempty"` // at least
	Histories   int `json:"histories"`
	history.Findings
	CopiesCompared int  `json:"copies_compared"`
	CopiesDiffer   bool `json:"copies_differ"`

	// LongestPause is the longest that a slot went without an acknowledged write while a client wanted one.
	LongestPause Millis `json:"longest_pause_ms"`
	// MedianPause is the median of the events' pauses.
	MedianPause Millis `json:"median_pause_ms"`

	Events     []Event     `json:"events,omitempty"`
	Violations []Violation `json:"violations,omitempty"`
	Timeline   []Interval  `json:"-"`
}

// Event is one fault.
type Event struct {
	Fault  string `json:"fault"`
	Detail string `json:"detail"`
	Start  Millis `json:"start_ms"`
	End    Millis `json:"end_ms"`
	// Pause is the longest from this event to the next, so it covers the recovery.
	Pause Millis `json:"pause_ms"`
}

// Violation is a history that cannot have happened on a correct server.
type Violation struct {
	Key      string   `json:"key"`
	Workload string   `json:"workload"`
	Summary  string   `json:"summary"`
	History  []string `json:"history"` // an operation on each line, after the seconds of its call and return
}

// Millis is a duration that is written in milliseconds.
type Millis time.Duration

func (m Millis) float() float64 { return float64(m) / float64(time.Millisecond) }

// Seconds returns the duration in seconds.
func (m Millis) Seconds() float64 { return time.Duration(m).Seconds() }

func (m Millis) String() string { return humanize.Comma(int64(m.float()+0.5)) + " ms" }

// MarshalJSON writes a number.
func (m Millis) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "%.1f", m.float()), nil }

func (r *Result) fail(format string, args ...any) {
	r.Failures = append(r.Failures, fmt.Sprintf(format, args...))
}

// Examine reads a stopped load's keys back, and notes its counts, its pauses and any Failures.
func (r *Result) Examine(ctx context.Context, l *load.Load) {
	r.Duration, r.Tally = Millis(l.Elapsed()), l.Tally()
	r.measure(l.Lanes())
	missing, err := l.ReadBack(ctx, patience)
	if err != nil {
		r.fail("the keys could not be read back: %v", err)
	}
	r.check(ctx, l.Objects())
	if r.Lost += missing; missing > 0 {
		r.fail("%d preloaded keys are gone", missing)
	}
	if r.Acknowledged == 0 {
		r.fail("no write was acknowledged")
	}
}

func (r *Result) check(ctx context.Context, objects []*history.Object) {
	r.Histories = len(objects)
	for _, o := range objects {
		if ctx.Err() != nil {
			return
		}
		findings := history.Check(o, checkTimeout)
		if r.Add(findings); findings.Illegal == 0 || len(r.Violations) == maxViolations {
			continue
		}
		v := Violation{Key: o.Key, Workload: o.Workload, Summary: findings.String()}
		for _, op := range slices.SortedFunc(slices.Values(o.All()), byCall) {
			v.History = append(v.History, op.String())
		}
		r.Violations = append(r.Violations, v)
	}
	if r.Illegal > 0 {
		r.fail("%d of %d histories are not linearizable: %v", r.Illegal, r.Histories, r.Findings)
	}
	if r.Undecided > 0 {
		r.fail("the checker gave up on %d of %d histories", r.Undecided, r.Histories)
	}
}

func byCall(a, b *history.Op) int { return cmp.Compare(a.Call, b.Call) }

// Figure is one line of the verdict.
type Figure struct {
	Name, Value string
	IsBad       bool
}

// Figures returns the verdict's numbers, for people.
func (r *Result) Figures() []Figure {
	number := func(n int) string { return humanize.Comma(int64(n)) }
	harm := func(name string, n int) Figure { return Figure{name, number(n), n > 0} }
	figures := []Figure{
		{Name: "writes acknowledged", Value: number(r.Acknowledged), IsBad: r.Acknowledged == 0},
		harm("lost", r.Lost),
		harm("doubled", r.Doubled),
		{Name: "uncertain", Value: number(r.Uncertain)},
		harm("stale reads", r.StaleReads),
		{Name: "longest pause", Value: r.LongestPause.String()},
	}
	if len(r.Events) > 0 {
		figures = append(figures, Figure{Name: "median pause", Value: r.MedianPause.String()})
	}
	if r.LeasedReads > 0 {
		figures = append(figures, Figure{Name: "leased reads", Value: number(r.LeasedReads)})
	}
	copies := Figure{"copies", "not compared", r.CopiesDiffer}
	if r.CopiesDiffer {
		copies.Value = "not equal"
	} else if r.CopiesCompared > 0 {
		copies.Value = fmt.Sprint(r.CopiesCompared, " equal")
	}
	legal := r.Histories - r.Illegal - r.Undecided
	return append(figures, Figure{"linearizable histories", number(legal) + " of " + number(r.Histories), legal < r.Histories}, copies)
}

// ErrorSummary lists the errors that clients got, other than redirects.
func (r *Result) ErrorSummary() string {
	var counts []string
	for _, code := range slices.Sorted(maps.Keys(r.Errors)) {
		counts = append(counts, humanize.Comma(int64(r.Errors[code]))+" "+code)
	}
	return cmp.Or(strings.Join(counts, ", "), "none")
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
