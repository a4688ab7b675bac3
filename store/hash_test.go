package store

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"flotilla/internal/testseed"
	"flotilla/listpack"
)

type modelField struct {
	value           string
	expiresAtUnixMs int64
}

func valueText(value listpack.Value) string { return string(value.AppendText(nil)) }

func checkHash(t *testing.T, h *Hash, want map[string]modelField, order []string) {
	t.Helper()
	got, names, next := map[string]modelField{}, []string{}, NoExpiry
	for field := range h.All() {
		names = append(names, valueText(field.Name))
		got[valueText(field.Name)] = modelField{valueText(field.Value), field.ExpiresAtUnixMs}
		next = earlierExpiry(next, field.ExpiresAtUnixMs)
	}
	if !maps.Equal(got, want) || h.Len() != len(want) || h.Exists() != (len(want) > 0) {
		t.Fatalf("a %s hash of %d fields differs from the model's %d", h.Encoding(), h.Len(), len(want))
	}
	if h.Encoding() != "hashtable" && !slices.Equal(names, order) {
		t.Fatalf("fields are in the order %q, want %q", names, order)
	}
	early := 0
	for _, field := range want {
		if field.expiresAtUnixMs != NoExpiry && field.expiresAtUnixMs < 20 {
			early++
		}
	}
	if got := h.CountExpiring(20); got != early {
		t.Fatalf("%d fields expire early, want %d", got, early)
	}
	if h.NextFieldExpiry() != next || next != NoExpiry && want[string(h.NextToExpire(nil))].expiresAtUnixMs != next {
		t.Fatalf("the next expiry is %d, want %d", h.NextFieldExpiry(), next)
	}
}

func TestHashMatchesModel(t *testing.T) {
	random := testseed.Random(t)
	keyspace := New(1)
	defer keyspace.Close()
	h, clone := Hash{keyspace.DB(0).Find(MakeKey([]byte("h")))}, Hash{keyspace.DB(0).Find(MakeKey([]byte("clone")))}
	encodings := map[string]bool{}
	for round := range 16 {
		names, valueBytes, expiring := []int{3, 40, 400, 1500}[round%4], []int{8, 60}[round/4%2], round >= 8
		model, order := map[string]modelField{}, []string{}
		checkClone := func() {}
		for step := range 2500 {
			name := strconv.Itoa(random.IntN(names))
			name += strings.Repeat("n", int(name[0]%2))
			old, present := model[name]
			at := NoExpiry
			if expiring && random.IntN(3) > 0 {
				at = 1 + random.Int64N(50)
			}
			if value, found := h.Get([]byte(name)); found != present || found && valueText(value) != old.value || h.FieldExpiry([]byte(name)) != old.expiresAtUnixMs {
				t.Fatalf("round %d, step %d: field %s is wrong", round, step, name)
			}
			switch choice := random.IntN(5); {
			case choice == 0:
				if h.Remove([]byte(name)) != present {
					t.Fatalf("Remove(%s) is wrong about its presence", name)
				}
				delete(model, name)
				order = slices.DeleteFunc(order, func(other string) bool { return other == name })
			case choice == 1 && present && expiring:
				h.SetFieldExpiry([]byte(name), at)
				model[name] = modelField{old.value, at}
			default:
				field := modelField{strings.Repeat("7", random.IntN(valueBytes)), at}
				if choice == 2 {
					at, field.expiresAtUnixMs = KeepExpiry, old.expiresAtUnixMs
				}
				if h.Set([]byte(name), []byte(field.value), at) == present {
					t.Fatalf("Set(%s) is wrong about its presence", name)
				}
				if model[name] = field; !present {
					order = append(order, name)
				}
			}
			if step%250 == 0 && h.Exists() {
				checkHash(t, &h, model, order)
				checkClone()
				clone.CopyFrom(&h.Entry)
				model, order := maps.Clone(model), slices.Clone(order)
				checkClone = func() { checkHash(t, &clone, model, order) }
				encodings[h.Encoding()] = true
			}
		}
		for _, name := range order {
			h.Remove([]byte(name))
		}
		checkHash(t, &h, nil, nil)
		checkClone()
	}
	if len(encodings) != 3 {
		t.Errorf("only %v were used", encodings)
	}
}

func TestAdoptPackRefusesWhatCannotBeKept(t *testing.T) {
	keyspace := New(1)
	defer keyspace.Close()
	for text, want := range map[string]bool{
		"a 1 b 1": true, "1 a 2 a": true, "a 1 a 2": false, "1 a 1 b": false, "a 1 b": false, "": false,
		"a " + strings.Repeat("v", maxListedTextBytes+1): false,
	} {
		pack := listpack.New(nil)
		for word := range strings.FieldsSeq(text) {
			pack = pack.Append(listpack.String([]byte(word)))
		}
		if h := (Hash{keyspace.Draft()}); h.AdoptPack(pack) != want || h.Exists() != want {
			t.Errorf("AdoptPack(%q) is not %v", text, want)
		}
	}
}
