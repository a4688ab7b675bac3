package store

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"flotilla/internal/testseed"
	"flotilla/listpack"
)

func checkSet(t *testing.T, s *Set, want map[string]bool) {
	t.Helper()
	got := map[string]bool{}
	for member := range s.All() {
		got[valueText(member)] = true
	}
	if !maps.Equal(got, want) || s.Len() != len(want) || s.Exists() != (len(want) > 0) {
		t.Fatalf("a %s set of %d members differs from the model's %d", s.Encoding(), s.Len(), len(want))
	}
	if ints := s.Intset(); ints != nil {
		if _, ok := ParseIntset(ints); !ok {
			t.Fatalf("unsound intset %x", ints)
		}
	}
}

func TestSetMatchesModel(t *testing.T) {
	random := testseed.Random(t)
	keyspace := New(1)
	defer keyspace.Close()
	s, clone := Set{keyspace.DB(0).Find(MakeKey([]byte("s")))}, Set{keyspace.DB(0).Find(MakeKey([]byte("clone")))}
	encodings := map[string]bool{}
	for round := range 12 {
		members := []int64{2, 30, 200, 2000}[round%4]
		model, cloned := map[string]bool{}, map[string]bool{}
		clone.Delete()
		for step := range 3000 {
			text := strconv.FormatInt((random.Int64N(members)-members/2)<<(20*random.IntN(1+step/1000)), 10)
			if round >= 4 && step > 300*(round/8) && random.IntN(10) == 0 {
				text += "x"
			}
			member, present := listpack.String([]byte(text)), model[text]
			if s.Contains(member) != present {
				t.Fatalf("round %d, step %d: Contains(%s) is wrong", round, step, text)
			}
			if random.IntN(3) == 0 {
				if delete(model, text); s.Remove(member) != present {
					t.Fatalf("Remove(%s) is wrong about its presence", text)
				}
			} else if model[text] = true; s.Add(member) == present {
				t.Fatalf("Add(%s) is wrong about its presence", text)
			}
			if step%250 == 0 && s.Exists() {
				checkSet(t, &s, model)
				checkSet(t, &clone, cloned)
				clone.CopyFrom(&s.Entry)
				cloned, encodings[s.Encoding()] = maps.Clone(model), true
			}
		}
		for text := range model {
			s.Remove(listpack.String([]byte(text)))
		}
		checkSet(t, &s, nil)
	}
	if len(encodings) != 3 {
		t.Errorf("only %v were used", encodings)
	}
}

func TestSamplesAreDistinctAndReachEveryMember(t *testing.T) {
	keyspace := New(1)
	defer keyspace.Close()
	for prefix, size := range map[string]int{"": 50, "m": 50, "large": 200} {
		s := Set{keyspace.Draft()}
		for i := range size {
			s.Add(listpack.String([]byte(prefix + strconv.Itoa(i))))
		}
		for _, count := range []int{1, 5, size / 2, size} {
			reached := map[string]bool{}
			for range 40 * size / count {
				var sample []string
				s.Sample(count, Distinct, func(member listpack.Value) bool {
					sample, reached[valueText(member)] = append(sample, valueText(member)), true
					return true
				})
				if slices.Sort(sample); len(slices.Compact(sample)) != count {
					t.Fatalf("a sample of %d from a %s is %q", count, s.Encoding(), sample)
				}
			}
			if len(reached) != size {
				t.Errorf("samples of %d reach %d of a %s's %d members", count, len(reached), s.Encoding(), size)
			}
		}
	}
}
