package ranked

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"flotilla/internal/testseed"
)

type item struct {
	key   Key
	value int
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Number, b.Number), bytes.Compare(a.Name, b.Name))
}

// subject is a tree beside the sorted slice that it should equal.
type subject struct {
	tree  Tree[int]
	owner Owner
	model []item
}

func (s *subject) clone() *subject {
	return &subject{s.tree, s.owner.Fork(), slices.Clone(s.model)}
}

func (s *subject) insert(t *testing.T, key Key, value int) {
	want, found := slices.BinarySearchFunc(s.model, key, func(a item, b Key) int { return compareKeys(a.key, b) })
	if rank, got := s.tree.Find(key); rank != want || (got != nil) != found {
		t.Fatalf("Find(%v) = %d, %v; want %d, %v", key, rank, got != nil, want, found)
	}
	if !found {
		s.tree.Insert(&s.owner, key, value)
		s.model = slices.Insert(s.model, want, item{key, value})
	}
}

func (s *subject) check(t *testing.T) {
	if s.tree.Len() != len(s.model) {
		t.Errorf("Len = %d, want %d", s.tree.Len(), len(s.model))
		return
	}
	rank := 0
	for key, value := range s.tree.Range(0, len(s.model), false) {
		found, _ := s.tree.Find(key)
		if want := s.model[rank]; compareKeys(key, want.key) != 0 || *value != want.value || found != rank {
			t.Errorf("item %d = %v, %d, found at %d; want %v", rank, key, *value, found, want)
			return
		}
		rank++
	}
	var used int64
	if root := s.tree.root.node; root != nil {
		used = root.subtreeBytes()
	}
	if used != s.owner.UsedBytes {
		t.Errorf("UsedBytes = %d, want %d", s.owner.UsedBytes, used)
	}
}

func TestAgainstSortedSlice(t *testing.T) {
	random := testseed.Random(t)
	var readers sync.WaitGroup
	defer readers.Wait()

	s := &subject{}
	for step := range 120_000 {
		growing := step%40_000 < 25_000
		n := len(s.model)
		from := random.IntN(max(n, 1))
		switch choice := random.IntN(100); {
		case n == 0, choice < 15, growing && choice < 70:
			padding := random.IntN(100) / 99 * 200
			if step/10_000%3 == 1 { // names on either side of longName
				padding = []int{0, longName - 4, longName - 2, 70_000}[random.IntN(301)/100]
			}
			name := strings.Repeat("x", padding) + fmt.Sprint(random.IntN(300))
			s.insert(t, Key{random.Uint64N(500), []byte(name)}, step)
		case step%1000 == 1 && !growing:
			to := from + random.IntN(n-from+1)
			s.tree.RemoveRange(&s.owner, from, to)
			s.model = slices.Delete(s.model, from, to)
		case choice < 85:
			if key := s.model[from].key; !s.tree.Remove(&s.owner, key) || s.tree.Remove(&s.owner, key) {
				t.Fatalf("Remove(%v) did not succeed exactly once", key)
			}
			s.model = slices.Delete(s.model, from, from+1)
		case choice < 95:
			*s.tree.Edit(&s.owner, from) = step
			s.model[from].value = step
		default:
			rank := min(from+100, n)
			for _, value := range s.tree.Range(from, rank, true) {
				if rank--; *value != s.model[rank].value {
					t.Fatalf("reverse item %d = %d, want %d", rank, *value, s.model[rank].value)
				}
			}
			if rank != from {
				t.Fatalf("reverse range stopped at %d, want %d", rank, from)
			}
		}
		if step%2500 == 0 {
			frozen := s.clone()
			if random.IntN(2) == 0 {
				s, frozen = frozen, s
			}
			readers.Go(func() { frozen.check(t) })
			defer frozen.check(t)
		}
	}
	s.check(t)
	s.tree.Clear(&s.owner)
	s.model = nil
	s.check(t)
}

func TestFindNameIgnoresNumbers(t *testing.T) {
	var tree Tree[struct{}]
	var owner Owner
	for i := range 5000 {
		tree.Insert(&owner, Key{uint64(i / 7), fmt.Appendf(nil, "%05d", 2*i)}, struct{}{})
	}
	for i := range 10_000 {
		rank, value := tree.FindName(fmt.Appendf(nil, "%05d", i))
		if rank != (i+1)/2 || (value != nil) != (i%2 == 0) {
			t.Fatalf("FindName(%05d) = %d, %v", i, rank, value != nil)
		}
	}
}

func TestMemoryFollowsTheItems(t *testing.T) {
	const items, survivors = 100_000, 1000
	for name, number := range map[string]func(int) uint64{
		"ascending":  func(i int) uint64 { return uint64(i) },
		"descending": func(i int) uint64 { return uint64(items - i) },
	} {
		var tree Tree[struct{}]
		var owner Owner
		for i := range items {
			tree.Insert(&owner, Key{number(i), []byte("0123456789")}, struct{}{})
		}
		if perItem := owner.UsedBytes / items; perItem > 30 {
			t.Errorf("%s: %d bytes an item", name, perItem)
		}
		for i := range survivors {
			tree.RemoveRange(&owner, i+1, i+items/survivors)
		}
		if perItem := owner.UsedBytes / survivors; perItem > 120 {
			t.Errorf("%s: %d bytes an item after thinning", name, perItem)
		}
	}
}
