package main

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

func TestPipelinePatchesKeysAndDigits(t *testing.T) {
	p := newPipeline("HSET $key f:# $value", 3, "WAITAOF 1 1 0")
	for _, ids := range [][]int{{1, 20, 300}, {4_999_999}} {
		var keys []key
		want := "^"
		for _, id := range ids {
			k := makeKey(id)
			keys = append(keys, k)
			want += `\*4 \$4 HSET \$16 ` + string(k[:]) + ` \$3 f:\d \$64 \w{60}\d{4} `
		}
		want += `\*4 \$7 WAITAOF \$1 1 \$1 1 \$1 0 $`
		requests, replies := p.patch(keys)
		if got := strings.ReplaceAll(string(requests), "\r\n", " "); !regexp.MustCompile(want).MatchString(got) || replies != len(ids)+1 {
			t.Errorf("%d replies for %s", replies, got)
		}
	}
	if k := makeKey(4_999_999); string(k[:]) != "key:000004999999" {
		t.Errorf("key = %s", k)
	}
}

func TestRequestOfSeveralCommandsAndKeys(t *testing.T) {
	requests, replies := newPipeline("MSET $key $value:5 $next 1; GET {$key}", 2, "").patch([]key{makeKey(1), makeKey(2)})
	want := `^\*5 \$4 MSET \$16 key:0+1 \$5 Z\d{4} \$16 key:0+2 \$1 1 \*2 \$3 GET \$18 \{key:0+1\} $`
	if got := strings.ReplaceAll(string(requests), "\r\n", " "); !regexp.MustCompile(want).MatchString(got) || replies != 2 {
		t.Errorf("%d replies for %s", replies, got)
	}
}

func TestRepliesAreSkippedHoweverTheyArrive(t *testing.T) {
	input := []byte("+OK\r\n$5\r\n-a\r\nb\r\n*2\r\n*1\r\n$0\r\n\r\n:0\r\n:12\r\n")
	for cut := range input {
		used, owed, err := skipReplies(input[:cut], 4)
		if err != nil || owed == 0 {
			t.Fatalf("after %d bytes: owed %d, %v", cut, owed, err)
		}
		rest, owed, err := skipReplies(input[used:], owed)
		if err != nil || owed != 0 || used+rest != len(input) {
			t.Fatalf("cut at %d: used %d, owed %d, %v", cut, used+rest, owed, err)
		}
	}
}

func TestErrorsAndMissesFailTheRun(t *testing.T) {
	for _, reply := range []string{"-MOVED 1 a:1", "$-1", "*-1", "*0", "*1\r\n$-1", "nonsense"} {
		if _, _, err := skipReplies([]byte("+OK\r\n"+reply+"\r\n"), 2); err == nil {
			t.Errorf("%q was accepted", reply)
		}
	}
}

func TestRequestsDoNotAllocate(t *testing.T) {
	p, keys, replies := newPipeline("SET $key $value", 2, ""), make([]key, 2), []byte("+OK\r\n$1\r\na\r\n")
	allocations := testing.AllocsPerRun(10, func() {
		_, owed := p.patch(keys)
		_, _, _ = skipReplies(replies, owed)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestReportLines(t *testing.T) {
	rates := results{flotilla: {9e6, 1e6, 2e6}, redis88: {5e5}, valkey: {7e5, 9e5}}
	sizes := results{flotilla: {90 << 20}, redis88: {80 << 20}, valkey: {100 << 20}}
	for _, test := range []struct {
		metric   metric
		measured results
		failed   map[*system]error
		want     string
	}{
		{throughput{atLeast: 2}, rates, nil, "2.00M/s|500.0k/s|800.0k/s|2.50×|≥ 2×|yes"},
		{throughput{atLeast: 3}, rates, nil, "2.00M/s|500.0k/s|800.0k/s|2.50×|≥ 3×|**no**"},
		{throughput{atLeast: 2}, rates, map[*system]error{valkey: errors.New("")}, "2.00M/s|500.0k/s|failed||≥ 2×|"},
		{throughput{atLeast: 2}, results{flotilla: {1000}}, nil, "1.0k/s||||≥ 2×|"},
		{memory{atMost: 1}, sizes, nil, "90 MB|80 MB|100 MB|1.12×|≤ 1×|**no**"},
		{memory{atMost: 1, versus: valkey}, sizes, nil, "90 MB|80 MB|100 MB|0.90×|≤ 1× Valkey 9.1|yes"},
		{failover{kills: 3, median: 5e8, worst: 1e9}, results{flotilla: {0.3, 1.1, 0.2}}, nil,
			"median 300 ms, worst 1100 ms||||median of 3 ≤ 500 ms, worst ≤ 1000 ms|**no**"},
	} {
		cells := reportLine(row{metric: test.metric}, []*system{flotilla, redis88, valkey}, test.measured, test.failed)
		if got := strings.Join(cells[1:], "|"); got != test.want {
			t.Errorf("got  %s\nwant %s", got, test.want)
		}
	}
}

func TestOptions(t *testing.T) {
	o, err := parseOptions(strings.Fields("-rows ^(cluster|single)-set-32$ -systems valkey soak 1m -- --durability async"))
	if err != nil {
		t.Fatal(err)
	}
	if len(o.scenarios) != 2 || len(o.scenarios[0].rows) != 1 || !slices.Equal(o.systems, []*system{valkey}) ||
		o.soak.Minutes() != 1 || !slices.Equal(o.serverFlags, []string{"--durability", "async"}) {
		t.Errorf("options = %+v", o)
	}
	for _, args := range []string{"-rows nothing", "-systems memcached", "-rounds 0", "soak 10", "rinse"} {
		if _, err := parseOptions(strings.Fields(args)); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}

func TestTheChartShowsTheManualsFigures(t *testing.T) {
	page, pageErr := os.ReadFile("../docs/performance.md")
	stored, storedErr := os.ReadFile("../docs/performance.svg")
	var drawn bytes.Buffer
	if err := errors.Join(pageErr, storedErr, chart(bytes.NewReader(page), &drawn)); err != nil || !bytes.Equal(drawn.Bytes(), stored) {
		t.Errorf("run `go run ./bench chart < docs/performance.md > docs/performance.svg` (%v)", err)
	}
}

// The checks compile without it, so nothing else would notice.
func TestTheCompilersProfileIsOfTheServer(t *testing.T) {
	file, err := os.ReadFile("../cmd/flotilla/default.pgo")
	if err != nil {
		t.Fatal(err)
	}
	guide, err := profile.ParseData(file)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(guide.Function, func(f *profile.Function) bool { return f.Name == "flotilla/server.(*conn).serve" && f.StartLine > 0 }) {
		t.Error("it does not know how a connection is served: run make profile")
	}
}
