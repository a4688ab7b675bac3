package store

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"flotilla/internal/testseed"
	"flotilla/listpack"
)

type modelEntry struct {
	id   StreamID
	text string
}

type modelDelivery struct {
	consumer string
	count    int64
}

// streamModel is a stream with one group, beside the plain data that it should equal.
type streamModel struct {
	stream  *Stream
	entries []modelEntry
	pending map[StreamID]modelDelivery
}

func entryText(entry StreamEntry) modelEntry {
	var text []byte
	for field, value := range entry.Fields() {
		text = append(value.AppendText(append(field.AppendText(text), ' ')), ' ')
	}
	return modelEntry{entry.ID, string(text)}
}

func rangeText(s *Stream, low, high StreamID, reverse bool) (entries []modelEntry) {
	for entry := range s.Range(low, high, reverse) {
		entries = append(entries, entryText(entry))
	}
	if reverse {
		slices.Reverse(entries)
	}
	return entries
}

func (m *streamModel) countBefore(id StreamID) (int, bool) {
	return slices.BinarySearchFunc(m.entries, id, func(e modelEntry, id StreamID) int { return e.id.Compare(id) })
}

func (m *streamModel) check(t *testing.T) {
	reloaded := new(Stream)
	for baseID, pack := range m.stream.Nodes() {
		valid, err := listpack.Validate(slices.Clone(pack))
		if err = cmp.Or(err, reloaded.AddNode(baseID, valid)); err != nil {
			t.Errorf("node %v: %v", baseID, err)
		}
	}
	for _, s := range []*Stream{m.stream, reloaded} {
		if s.Len() != len(m.entries) || !slices.Equal(rangeText(s, StreamID{}, MaxStreamID, false), m.entries) {
			t.Errorf("the stream's %d entries are not the model's %d", s.Len(), len(m.entries))
		} else if s.Len() > 0 && (s.FirstID() != m.entries[0].id || s.TopID() != m.entries[s.Len()-1].id) {
			t.Errorf("wrong ends %v, %v", s.FirstID(), s.TopID())
		}
	}

	group, _ := m.stream.Group([]byte("group"))
	all, owned := map[StreamID]modelDelivery{}, map[StreamID]modelDelivery{}
	for id, delivery := range group.Pending(StreamID{}) {
		all[id] = modelDelivery{string(group.ConsumerName(delivery.Consumer)), delivery.Count}
	}
	count := 0
	for consumer := range group.Consumers() {
		count += group.OwnedCount(consumer.ID)
		for id, delivery := range group.Owned(consumer.ID, StreamID{}) {
			owned[id] = modelDelivery{string(consumer.Name), delivery.Count}
		}
	}
	if !maps.Equal(all, m.pending) || !maps.Equal(owned, m.pending) || count != len(m.pending) {
		t.Errorf("%d pending, %d owned, %d counted: not the model's %d", len(all), len(owned), count, len(m.pending))
	}
}

func (m *streamModel) step(t *testing.T, random *rand.Rand) {
	s := m.stream
	group, _ := s.Group([]byte("group"))
	name := fmt.Append(nil, "consumer", random.IntN(100))
	id := StreamID{s.FirstID().Ms + random.Uint64N(s.LastID.Ms-s.FirstID().Ms+2), random.Uint64N(3)}
	index, exists := m.countBefore(id)

	switch choice := random.IntN(1000); {
	case choice < 400:
		id, _ = s.LastID.Next()
		if random.IntN(2) == 0 {
			id = StreamID{id.Ms + 1, random.Uint64N(2)}
		}
		text := fmt.Sprintf("a %d ", random.IntN(1<<20)) + strings.Repeat("7 value ", random.IntN(10)/8)
		var pairs [][]byte
		for word := range strings.FieldsSeq(text) {
			pairs = append(pairs, []byte(word))
		}
		s.Add(id, pairs, []int{3, 200}[id.Ms/500%2])
		m.entries = append(m.entries, modelEntry{id, text})
	case choice < 500:
		if entry, found := s.Entry(id); found != exists || found && entryText(entry) != m.entries[index] || s.Delete(id) != exists {
			t.Fatalf("entry %v: found %v, want %v", id, found, exists)
		}
		if exists {
			m.entries = slices.Delete(m.entries, index, index+1)
		}
	case choice < 510:
		want := min(random.IntN(40), len(m.entries))
		trim := StreamTrim{MaxLen: int64(len(m.entries) - want), WholeNodes: random.IntN(2) == 0}
		if want < len(m.entries) && random.IntN(2) == 0 {
			trim.ByID, trim.MinID = true, m.entries[want].id
		}
		removed := s.Trim(trim)
		if removed > want || removed < want && !trim.WholeNodes {
			t.Fatalf("Trim(%+v) = %d, want %d", trim, removed, want)
		}
		m.entries = m.entries[removed:]
	case choice < 600:
		high := StreamID{id.Ms + random.Uint64N(10), id.Seq}
		end, found := m.countBefore(high)
		if found {
			end++
		}
		if got := rangeText(s, id, high, choice%2 == 0); !slices.Equal(got, m.entries[index:end]) {
			t.Fatalf("Range(%v, %v) = %v, want %v", id, high, got, m.entries[index:end])
		}
	case choice < 850:
		consumer, _ := group.SeeConsumer(name, 0)
		group.SetDelivery(id, Delivery{Consumer: consumer.ID, Count: int64(choice)})
		m.pending[id] = modelDelivery{string(name), int64(choice)}
	case choice < 995:
		if _, pending := m.pending[id]; group.Acknowledge(id) != pending {
			t.Fatalf("Acknowledge(%v) is not %v", id, pending)
		}
		delete(m.pending, id)
	default:
		if consumer, found := group.Consumer(name); found {
			group.DeleteConsumer(consumer)
			maps.DeleteFunc(m.pending, func(_ StreamID, d modelDelivery) bool { return d.consumer == string(name) })
		}
	}
}

func TestStreamAgainstModel(t *testing.T) {
	random := testseed.Random(t)
	var readers sync.WaitGroup
	defer readers.Wait()

	m := &streamModel{stream: new(Stream), pending: map[StreamID]modelDelivery{}}
	emptyBytes := m.stream.UsedBytes()
	m.stream.CreateGroup([]byte("group"), GroupPosition{})
	for step := range 30_000 {
		if m.step(t, random); step%2000 == 0 {
			frozen := &streamModel{m.stream.Clone().(*Stream), slices.Clone(m.entries), maps.Clone(m.pending)}
			if random.IntN(2) == 0 {
				m, frozen = frozen, m
			}
			readers.Go(func() { frozen.check(t) })
			defer frozen.check(t)
		}
	}
	m.check(t)

	group, _ := m.stream.Group([]byte("group"))
	group.Destroy()
	m.stream.Trim(StreamTrim{})
	m.stream.nodes.Clear(&m.stream.owner)
	m.stream.groups.Clear(&m.stream.owner)
	if used := m.stream.UsedBytes(); used != emptyBytes {
		t.Errorf("an emptied stream uses %d bytes, a new one %d", used, emptyBytes)
	}
}

func TestAddNodeRefusesMalformedNodes(t *testing.T) {
	for name, numbers := range map[string][]int64{
		"":                     {2, 0, 1, 7, 0, 2, 0, 0, 8, 4, 0, 0, 1, 1, 7, 8, 6},
		"empty":                {},
		"wrong live count":     {2, 0, 1, 7, 0, 2, 0, 0, 8, 4},
		"wrong deleted count":  {1, 1, 1, 7, 0, 2, 0, 0, 8, 4},
		"negative field count": {1, 0, -1, 0, 2, 0, 0, 2},
		"huge field count":     {1, 0, 1, 7, 0, 0, 0, 0, 1 << 62, 7, 8, 6},
		"unknown flag":         {1, 0, 1, 7, 0, 6, 0, 0, 8, 4},
		"wrong element count":  {1, 0, 1, 7, 0, 2, 0, 0, 8, 5},
		"cut short":            {1, 0, 1, 7, 0, 2, 0, 0},
		"before the base":      {1, 0, 1, 7, 0, 2, -1, 0, 8, 4},
		"repeated id":          {2, 0, 1, 7, 0, 2, 0, 0, 8, 4, 2, 0, 0, 8, 4},
	} {
		pack := listpack.New(nil)
		for _, number := range numbers {
			pack = pack.Append(listpack.Int(number))
		}
		var s Stream
		if err := s.AddNode(StreamID{5, 0}, pack); (err == nil) != (name == "") {
			t.Errorf("%q: %v", name, err)
		}
		if s.AddNode(StreamID{5, 1}, pack) == nil {
			t.Errorf("%q: an overlapping node was accepted", name)
		}
	}
}
