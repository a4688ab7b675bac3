package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"flotilla/internal/testseed"
)

func checkDict(t *testing.T, d *dict, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for member, value := range d.All() {
		got[string(member)] = string(value)
		if again, found := d.Get(member); !found || string(again) != string(value) {
			t.Errorf("Get(%q) = %q, %v; want %q", member, again, found, value)
		}
	}
	if d.Len() != len(want) || !maps.Equal(got, want) {
		t.Errorf("Len is %d and All yields %d; want the model's %d", d.Len(), len(got), len(want))
	}
	var pageBytes int64
	for _, page := range d.pages {
		pageBytes += page.usedBytes()
	}
	if pageBytes != d.pageBytes {
		t.Errorf("pages take %d bytes, but %d are counted", pageBytes, d.pageBytes)
	}
}

func TestDictMatchesModel(t *testing.T) {
	random := testseed.Random(t)
	d, model := newDict(), map[string]string{}
	var readers sync.WaitGroup
	for step := range 120_000 {
		id := random.IntN(8000)
		member := strconv.Itoa(id)
		if id%97 == 0 {
			member += strings.Repeat("m", id/8)
		}
		_, present := model[member]
		if growing := step/30_000%2 == 0; (random.IntN(20) == 0) != growing {
			value := strings.Repeat(string(rune('a'+step%26)), []int{0, 8, 8, 8, 130, 490, 700}[random.IntN(7)])
			if d.Set([]byte(member), []byte(value)) == present {
				t.Fatalf("step %d: Set(%q) is wrong about its presence", step, member)
			}
			model[member] = value
		} else {
			if d.Delete([]byte(member)) != present {
				t.Fatalf("step %d: Delete(%q) is wrong about its presence", step, member)
			}
			delete(model, member)
		}
		if step%9000 == 0 {
			frozen, want := d.Clone(), maps.Clone(model)
			if step%2000 == 0 {
				frozen, d = d, frozen
			}
			readers.Go(func() { checkDict(t, frozen, want) })
			defer checkDict(t, frozen, want)
		}
	}
	readers.Wait()
	checkDict(t, d, model)
	for d.Len() > 0 {
		member, _ := d.Random()
		d.Delete(member)
	}
	if d.UsedBytes() > 1024 || d.depth != 0 {
		t.Errorf("an emptied dict keeps %d bytes at depth %d", d.UsedBytes(), d.depth)
	}
}

func numberedDict(count int) *dict {
	d := newDict()
	for i := range count {
		d.Set(fmt.Appendf(nil, "member:%d", i), []byte("12345678"))
	}
	return d
}

func TestDictScanVisitsEachMemberOnceWhileResizing(t *testing.T) {
	const stable, churn = 2000, 20_000
	d := numberedDict(stable)
	seen := map[string]int{}
	for cursor, call := uint64(0), 0; call == 0 || cursor != 0; call++ {
		visited := 0
		cursor = d.Scan(cursor, 200, func(member, _ []byte) { seen[string(member)]++; visited++ })
		if visited > 400 {
			t.Errorf("a call for 200 members visited %d", visited)
		}
		for i := range churn {
			if member := strconv.AppendInt(nil, int64(i), 10); call%8 == 0 {
				d.Set(member, nil)
			} else if call%8 == 4 {
				d.Delete(member)
			}
		}
	}
	for i := range stable {
		if member := fmt.Sprintf("member:%d", i); seen[member] != 1 {
			t.Fatalf("%s was visited %d times", member, seen[member])
		}
	}
}

func TestDictRandomIsFair(t *testing.T) {
	const members, each = 1030, 300 // at this size some pages have split and others have not
	d := numberedDict(members)
	counts := map[string]float64{}
	for range members * each {
		member, _ := d.Random()
		counts[string(member)]++
	}
	var chiSquare float64
	for _, count := range counts {
		chiSquare += (count - each) * (count - each) / each
	}
	if len(counts) != members || chiSquare > 1.35*members {
		t.Errorf("drew %d of %d members, chi-square %.0f", len(counts), members, chiSquare)
	}
}

func BenchmarkDict(b *testing.B) {
	const members = 1 << 20
	d := numberedDict(members)
	name := []byte("member:0000000")[:7]
	b.Run("Get", func(b *testing.B) {
		for b.Loop() {
			d.Get(strconv.AppendInt(name, rand.Int64N(members), 10))
		}
		b.ReportMetric(float64(d.UsedBytes())/members, "bytes/member")
	})
	b.Run("Set", func(b *testing.B) {
		fresh := newDict()
		for b.Loop() {
			fresh.Set(strconv.AppendInt(name, int64(fresh.Len()), 10), name)
		}
	})
}
