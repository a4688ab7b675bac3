package rdb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"flotilla/store"
)

// orderedKeyspace has sorted sets and streams in all their forms, at a size that grows with scale.
func orderedKeyspace(t testing.TB, scale int) *store.Keyspace {
	k := emptyKeyspace(t)
	small, large := store.SortedSet{Entry: *entryNamed(k, 0, "small")}, store.SortedSet{Entry: *entryNamed(k, 0, "large")}
	for i, score := range []float64{math.Inf(-1), -2.5, 0, 0, 1e-7, 1 << 62, 1e300, math.Inf(1)} {
		small.Add(fmt.Append(nil, strings.Repeat("m", i%2), i), score)
	}
	large.Add(bytes.Repeat([]byte("long"), 17), math.Inf(1))
	entryNamed(k, 0, "empty").MutableStream().CreateGroup(nil, store.GroupPosition{EntriesRead: store.UnknownEntriesRead})
	stream := entryNamed(k, 0, "stream").MutableStream()
	group, _ := stream.CreateGroup([]byte("group"), store.GroupPosition{LastID: store.StreamID{Ms: 2}, EntriesRead: 2})
	for i := range 6 * scale {
		large.Add(fmt.Append(nil, i), float64(i/3)/4)
		id := store.StreamID{Ms: 1 + uint64(i/2), Seq: uint64(i%2) << 63}
		stream.Add(id, [][]byte{fmt.Append(nil, "field", i%5/4), fmt.Append(nil, i)}, 4*scale)
		if i%3 == 1 {
			stream.Delete(id)
		}
		if i%2 == 0 {
			consumer, _ := group.SeeConsumer(fmt.Append(nil, i%4), farFutureUnixMs)
			group.SetDelivery(id, store.Delivery{Consumer: consumer.ID, AtUnixMs: int64(i), Count: int64(i)})
		}
	}
	return k
}

// describeOrdered gives all of a sorted set or a stream as text.
func describeOrdered(e store.Entry) string {
	var text []byte
	if set := (store.SortedSet{Entry: e}); e.Type() == store.TypeSortedSet {
		for member, score := range set.Range(0, set.Len(), false) {
			text = fmt.Appendf(member.AppendText(text), "=%v ", score)
		}
		return string(text)
	}
	s := e.Stream()
	text = fmt.Append(text, s.Len(), s.FirstID(), s.LastID, s.MaxDeletedID, s.EntriesAdded)
	for entry := range s.Range(store.StreamID{}, store.MaxStreamID, true) {
		for field, value := range entry.Fields() {
			text = value.AppendText(field.AppendText(fmt.Append(text, entry.ID)))
		}
	}
	for group := range s.Groups() {
		text = fmt.Appendf(text, "\n%q %v:", group.Name(), group.Position())
		for id, delivery := range group.Pending(store.StreamID{}) {
			text = fmt.Appendf(text, " %v %q %d %d", id, group.ConsumerName(delivery.Consumer), delivery.AtUnixMs, delivery.Count)
		}
		for c := range group.Consumers() {
			text = fmt.Appendf(text, "\n%q %d %d %d", c.Name, c.SeenAtUnixMs, c.ActiveAtUnixMs, group.OwnedCount(c.ID))
		}
	}
	return string(text)
}

func requireRestores(t *testing.T, payload []byte, want string) {
	t.Helper()
	k := store.New(1)
	defer k.Close()
	if draft, err := Restore(payload, k); err != nil || describeOrdered(draft) != want {
		t.Fatalf("restored as\n%.300s\n(%v), want\n%.300s", describeOrdered(draft), err, want)
	}
}

func payloadOf(body []byte) []byte {
	return (&encoder{buf: bytes.Clone(body), version: Redis72}).finishPayload()
}

func TestOrderedRoundTrip(t *testing.T) {
	for e := range orderedKeyspace(t, 200).DB(0).All() {
		requireRestores(t, Dump(e), describeOrdered(e))
	}
}

func TestOlderAndOddSortedSets(t *testing.T) {
	for body, want := range map[string]string{
		"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff":                                   "c=-Inf a=1.5 b=+Inf ",
		"\x0c\x10\x10\x00\x00\x00\x0d\x00\x00\x00\x02\x00\x00\x01a\x03\xf3\xff":    "a=2 ",
		"\x11\x13\x13\x00\x00\x00\x04\x00\x81a\x02\x02\x01\x81b\x02\x82-0\x03\xff": "b=0 a=2 ",
		"\x03\x01\x01a\xfd":            "",
		"\x03\x02\x01a\x011\x01a\x012": "",
		"\x11\x11\x11\x00\x00\x00\x04\x00\x81a\x02\x01\x01\x81a\x02\x02\x01\xff":            "",
		"\x11\x0d\x0d\x00\x00\x00\x02\x00\x81a\x02\x81x\x02\xff":                            "",
		"\x11\x0a\x0a\x00\x00\x00\x01\x00\x81a\x02\xff":                                     "",
		"\x05\x81\xff\xff\xff\xff\xff\xff\xff\xff\x01a\x00\x00\x00\x00\x00\x00\x00\x00\x01": "",
	} {
		if draft, err := Restore(payloadOf([]byte(body)), emptyKeyspace(t)); want != "" && describeOrdered(draft) != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", body, describeOrdered(draft), err, want)
		}
	}
}

// checkHostileBody checks that a value, if it is accepted, survives being saved and used.
func checkHostileBody(t *testing.T, body []byte) {
	k := store.New(1)
	defer k.Close()
	e, err := Restore(payloadOf(body), k)
	if err != nil {
		return
	}
	switch e.Type() {
	case store.TypeSortedSet:
		requireRestores(t, Dump(e), describeOrdered(e))
	case store.TypeStream:
		s := e.MutableStream()
		if id, ok := s.LastID.Next(); ok {
			s.Add(id, [][]byte{[]byte("field0"), nil}, 100)
		}
		s.Delete(s.FirstID())
		s.Trim(store.StreamTrim{MaxLen: 2})
		requireRestores(t, Dump(e), describeOrdered(e))
	}
}

func orderedBodies(t testing.TB) (bodies [][]byte) {
	for e := range orderedKeyspace(t, 1).DB(0).All() {
		payload := Dump(e)
		bodies = append(bodies, payload[:len(payload)-payloadFooterBytes])
	}
	return bodies
}

func TestDamagedOrderedPayloads(t *testing.T) {
	for _, body := range orderedBodies(t) {
		for i := range body {
			if _, err := Restore(payloadOf(body[:i]), emptyKeyspace(t)); err == nil {
				t.Errorf("%q was accepted when cut to %d bytes", body, i)
			}
			for _, change := range []byte{1, 2, 0x80, 0xff} {
				damaged := bytes.Clone(body)
				damaged[i] += change
				checkHostileBody(t, damaged)
			}
		}
	}
}

func FuzzRestoreOrdered(f *testing.F) {
	for _, body := range orderedBodies(f) {
		f.Add(body)
	}
	f.Fuzz(checkHostileBody)
}

// TestOrderedValuesOfRealFiles compares files that servers wrote with what they reported.
func TestOrderedValuesOfRealFiles(t *testing.T) {
	data := os.Getenv("FLOTILLA_TEST_DATA")
	if data == "" {
		t.Skip("FLOTILLA_TEST_DATA is not set")
	}
	for _, name := range []string{"redis-7.2", "redis-8.8", "valkey-9.1"} {
		path := filepath.Join(data, "rdb", "made", name)
		file, err := os.ReadFile(path + ".rdb")
		if err != nil {
			t.Fatal(err)
		}
		report, err := os.ReadFile(path + ".json")
		if err != nil {
			t.Fatal(err)
		}
		var keys []struct {
			DB        int
			Key, Type string
			Value     json.RawMessage
			Groups    json.RawMessage
		}
		k := emptyKeyspace(t)
		if _, err := Load(bytes.NewReader(file), k); err != nil || json.Unmarshal(report, &keys) != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, key := range keys {
			switch e := entryNamed(k, key.DB, key.Key); key.Type {
			case "zset":
				if !hasReportedScores(&store.SortedSet{Entry: *e}, key.Value) {
					t.Errorf("%s: %s is %.200s", name, key.Key, describeOrdered(*e))
				}
			case "stream":
				if entries, groups := reportStream(e.Stream()); entries != string(key.Value) || groups != string(key.Groups) {
					t.Errorf("%s: %s is %.200s with %s, want %s", name, key.Key, entries, groups, key.Groups)
				}
			}
		}
	}
}

func hasReportedScores(set *store.SortedSet, report []byte) bool {
	got, want := map[string]float64{}, map[string]string{}
	for member, score := range set.Range(0, set.Len(), false) {
		got[string(member.AppendText(nil))] = score
	}
	return json.Unmarshal(report, &want) == nil && maps.EqualFunc(got, want, func(score float64, text string) bool {
		reported, err := strconv.ParseFloat(text, 64)
		return err == nil && reported == score
	})
}

// reportStream returns a stream's entries and groups in the JSON of the reports.
func reportStream(s *store.Stream) (entries, groups string) {
	list := func(items []string) string { return "[" + strings.Join(items, ",") + "]" }
	var entryTexts, groupTexts []string
	for entry := range s.Range(store.StreamID{}, store.MaxStreamID, false) {
		var pairs []string
		for field, value := range entry.Fields() {
			pairs = append(pairs, fmt.Sprintf("%q,%q", field.AppendText(nil), value.AppendText(nil)))
		}
		entryTexts = append(entryTexts, fmt.Sprintf("[%q,%s]", entry.ID.Append(nil), list(pairs)))
	}
	for group := range s.Groups() {
		var consumers, pending []string
		for consumer := range group.Consumers() {
			consumers = append(consumers, fmt.Sprintf("%q", consumer.Name))
		}
		for id, delivery := range group.Pending(store.StreamID{}) {
			pending = append(pending, fmt.Sprintf("[%q,%q,%d]", id.Append(nil), group.ConsumerName(delivery.Consumer), delivery.Count))
		}
		groupTexts = append(groupTexts, fmt.Sprintf(`{"name":%q,"last_id":%q,"consumers":%s,"pending":%s}`,
			group.Name(), group.Position().LastID.Append(nil), list(consumers), list(pending)))
	}
	return list(entryTexts), list(groupTexts)
}
