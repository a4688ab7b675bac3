package observe

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/internal/testseed"
)

func TestPercentilesAreCloseAndNeverLow(t *testing.T) {
	random := testseed.Random(t)
	var h Histogram
	var times []time.Duration
	for range 1000 {
		times = append(times, time.Duration(random.Int64N(1<<random.IntN(maxTimeBits))))
		h.add(times[len(times)-1], 3)
	}
	slices.Sort(times)
	for percent, index := range map[float64]int{0: 0, 25: 249, 50: 499, 75: 749, 100: 999} {
		if got, want := h.Percentile(percent), times[index]; got < want || got > want+want/16 {
			t.Errorf("p%v is %d, want %d", percent, got, want)
		}
	}
	if steps := h.Doublings(77); steps[len(steps)-1].Calls != 77 {
		t.Errorf("the steps %v do not end with all the calls", steps)
	}
}

func TestCallsAreExactAndTimesAreWeighted(t *testing.T) {
	commands := NewCommands(2)
	for connection := range uint64(10) {
		tally := commands.NewTally(connection)
		for range 99 {
			tally.Count(0)
			tally.Count(1)
		}
		tally.CountTimed(0, time.Microsecond, 100)
		tally.CountTimed(0, 900*time.Microsecond, 1)
		tally.Publish()
	}
	if sum := commands.Sum(0); sum.Calls != 1010 || sum.Spent().Round(time.Microsecond) != 10*time.Millisecond || commands.Sum(1).Calls != 990 {
		t.Errorf("%d calls took %v", sum.Calls, sum.Spent())
	}
	if commands.Reset(); commands.Sum(0) != nil {
		t.Error("counts survive a reset")
	}
}

func TestErrorCodesAreBounded(t *testing.T) {
	for text, want := range map[string]string{"MOVED 1 a": "MOVED", "word\r\n-X y": "ERR", "a:b#\x1b c": "a_b__", strings.Repeat("x", 40) + " y": "ERR"} {
		if got := ErrorCode([]byte(text)); got != want {
			t.Errorf("the code of %q is %q, want %q", text, got, want)
		}
	}
	commands := NewCommands(1)
	for i := range maxErrorCodes + 5 {
		commands.CountError(fmt.Sprint(i), true)
	}
	commands.CountError("OOM", false)
	if counts := commands.Errors(); counts["ERRORSTATS_OVERFLOW"] != 5 || counts["OOM"] != 1 {
		t.Error(counts)
	}
}

func TestLatencyKeepsTheWorstOfEachSecond(t *testing.T) {
	var l Latency
	l.Record(Commit, time.Hour)
	l.SetThreshold(time.Second)
	if l.Record(Commit, time.Second-1); len(l.Histories()) != 0 {
		t.Fatal("recorded a delay that was below the threshold")
	}
	for second := range int64(200) {
		l.add(Commit, Spike{second, 1000 - second})
		l.add(Commit, Spike{second, 1})
	}
	if h := l.Histories()[Commit]; len(h.Spikes) != maxSpikes || h.Spikes[0] != (Spike{40, 960}) || h.WorstMillis != 1000 {
		t.Error(h)
	}
	if l.Reset(LogSync) != 0 || l.Reset() != 1 {
		t.Error("Reset counts the wrong events")
	}
}

func TestHotKeysStandOutFromAnyCrowd(t *testing.T) {
	const threshold, hotRate, seconds = 500, 2000, 3
	for _, crowdRate := range []int{0, 20_000, 2_000_000} {
		random, now := testseed.Random(t), time.Unix(1e9, 0)
		var h HotKeys
		hot, total := random.Uint64(), hotRate+crowdRate
		for range seconds * total {
			now = now.Add(time.Second / time.Duration(total))
			switch {
			case h.Skips():
			case random.IntN(total) < hotRate:
				h.Sample(3, []byte("hot"), hot, now, threshold)
			default:
				h.Sample(3, []byte("cold"), random.Uint64N(1e6)*0x9e3779b97f4a7c15, now, threshold)
			}
		}
		keys := slices.DeleteFunc(h.Warm(now, threshold), func(key HotKey) bool { return key.PerSecond < threshold })
		if len(keys) != 1 || keys[0].Name != "hot" || keys[0].DB != 3 || keys[0].PerSecond < hotRate/3 || keys[0].PerSecond > hotRate*2 {
			t.Fatalf("among %d lookups a second, found %v", total, keys)
		}
		if h.Rate(3, hot, now) != keys[0].PerSecond || h.Rate(0, hot, now) != 0 {
			t.Error("Rate disagrees with Warm")
		}
		if later := now.Add(2 * hotWindow); h.Rate(3, hot, later) != 0 || len(h.Warm(later, threshold)) != 0 {
			t.Error("an unused key stays hot")
		}
	}
}

func BenchmarkHotKeys(b *testing.B) {
	var h HotKeys
	now, hash := time.Now(), uint64(0)
	for b.Loop() {
		if hash += 0x9e3779b97f4a7c15; !h.Skips() {
			h.Sample(0, nil, hash, now, 500)
		}
	}
}
