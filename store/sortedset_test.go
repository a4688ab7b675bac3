package store

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/testseed"
	"flotilla/listpack"
)

type scored struct {
	member string
	score  float64
}

func compareScored(a, b scored) int {
	return cmp.Or(cmp.Compare(a.score, b.score), strings.Compare(a.member, b.member))
}

func rangeScored(z *SortedSet, from, to int, reverse bool) (members []scored) {
	for member, score := range z.Range(from, to, reverse) {
		members = append(members, scored{string(member.AppendText(nil)), score})
	}
	if reverse {
		slices.Reverse(members)
	}
	return members
}

func checkSortedSet(t *testing.T, z *SortedSet, model []scored) {
	t.Helper()
	var scanned []scored
	visit := func(member listpack.Value, score float64) {
		scanned = append(scanned, scored{string(member.AppendText(nil)), score})
	}
	for cursor := z.Scan(0, 10, visit); cursor != 0; {
		cursor = z.Scan(cursor, 10, visit)
	}
	slices.SortFunc(scanned, compareScored)
	if got := rangeScored(z, 0, z.Len(), false); !slices.Equal(got, model) || !slices.Equal(scanned, model) || z.Exists() != (len(model) > 0) {
		t.Fatalf("the set's %d members, %d scanned, are not the model's %d", len(got), len(scanned), len(model))
	}
}

func stepSortedSet(t *testing.T, random *rand.Rand, z *SortedSet, model []scored, members int) []scored {
	member := fmt.Sprint([]string{"", "m"}[random.IntN(2)], random.IntN(members/2))
	score := float64(random.IntN(200)-100) / 4
	if random.IntN(20) == 0 {
		score = []float64{math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 5e-324, -1e300, 1 << 62, 1 << 63}[random.IntN(7)]
	}
	want := slices.IndexFunc(model, func(s scored) bool { return s.member == member })
	rank, old, found := z.Rank([]byte(member))
	if found != (want >= 0) || found && (rank != want || old != model[want].score) {
		t.Fatalf("Rank(%s) = %d, %v, %v; want %d", member, rank, old, found, want)
	}
	from := random.IntN(len(model) + 1)
	to := from + random.IntN(min(len(model)-from, members/4)+1)

	switch choice := random.IntN(400); {
	case choice < 240:
		if found {
			z.Rescore([]byte(member), old, score)
			model = slices.Delete(model, rank, rank+1)
		} else {
			z.Add([]byte(member), score)
		}
		at, _ := slices.BinarySearchFunc(model, scored{member, score}, compareScored)
		return slices.Insert(model, at, scored{member, score})
	case choice < 300:
		if z.Remove([]byte(member)) != found {
			t.Fatalf("Remove(%s) is not %v", member, found)
		}
		return slices.DeleteFunc(model, func(s scored) bool { return s.member == member })
	case choice == 300:
		z.RemoveRange(from, to)
		return slices.Delete(model, from, to)
	case choice < 350:
		orEqual := choice%2 == 0
		want := slices.IndexFunc(append(slices.Clip(model), scored{score: math.NaN()}), func(s scored) bool {
			return math.IsNaN(s.score) || s.score > score || s.score == score && !orEqual
		})
		if got := z.CountBelowScore(score, orEqual); got != want {
			t.Fatalf("CountBelowScore(%v, %v) = %d, want %d", score, orEqual, got, want)
		}
	default:
		if got := rangeScored(z, from, to, choice%2 == 0); !slices.Equal(got, model[from:to]) {
			t.Fatalf("Range(%d, %d) = %v, want %v", from, to, got, model[from:to])
		}
	}
	return model
}

func TestSortedSetAgainstModel(t *testing.T) {
	random := testseed.Random(t)
	for _, members := range []int{4, 100, 2000} {
		k := New(1)
		z, frozen := &SortedSet{k.DB(0).Find(MakeKey([]byte("a")))}, &SortedSet{k.DB(0).Find(MakeKey([]byte("b")))}
		var model, frozenModel []scored
		for step := range 12_000 {
			if model = stepSortedSet(t, random, z, model, members); step%500 != 0 || !z.Exists() {
				continue
			}
			checkSortedSet(t, z, model)
			checkSortedSet(t, frozen, frozenModel)
			frozen.CopyFrom(&z.Entry)
			if frozenModel = slices.Clone(model); random.IntN(2) == 0 {
				z, frozen = frozen, z
			}
		}
		if packed := z.Object() == nil; packed != (members < maxPackedScores) {
			t.Errorf("%d members: packed is %v", members, packed)
		}
		z.RemoveRange(0, z.Len())
		checkSortedSet(t, z, nil)
		k.Close()
	}
}

func TestCountBelowMember(t *testing.T) {
	for _, size := range []int{10, 1000} {
		k := New(1)
		z := SortedSet{k.Draft()}
		for i := range size {
			z.Add(fmt.Append(nil, 10_000+2*i), 0)
		}
		for i := range 2 * size {
			limit := fmt.Append(nil, 10_000+i)
			if below, upTo := z.CountBelowMember(limit, false), z.CountBelowMember(limit, true); below != (i+1)/2 || upTo != i/2+1 {
				t.Fatalf("%d members: %d below %s, %d up to it", size, below, limit, upTo)
			}
		}
		k.Close()
	}
}

func BenchmarkLargeSortedSet(b *testing.B) {
	const size = 1_000_000
	k := New(1)
	defer k.Close()
	z := SortedSet{k.Draft()}
	buffer := make([]byte, 0, 32)
	member := func(i int) []byte { return listpack.Int(int64(size + i)).AppendText(append(buffer, "member:"...)) }
	for i := range size {
		z.Add(member(i), rand.Float64())
	}
	for name, operation := range map[string]func(){
		"Rank": func() { z.Rank(member(rand.IntN(size))) },
		"Rescore": func() {
			chosen := member(rand.IntN(size))
			old, _ := z.Score(chosen)
			z.Rescore(chosen, old, rand.Float64())
		},
		"RangeByScore": func() {
			from := z.CountBelowScore(rand.Float64(), false)
			for range z.Range(from, min(from+10, size), false) {
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				operation()
			}
			b.ReportMetric(float64(z.UsedBytes())/size, "bytes/member")
		})
	}
}
