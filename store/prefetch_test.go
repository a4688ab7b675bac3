package store

import (
	"fmt"
	"strings"
	"testing"

	"flotilla/listpack"
)

func TestMembersOfEveryLargeCollectionArePrefetched(t *testing.T) {
	db := openKeyspace(t, 1).DB(0)
	nameOf := func(i int) []byte { return fmt.Appendf(nil, "%d:%s", i, strings.Repeat("x", i%2*dictRecordBytes)) }
	for i := range 1000 {
		(&Hash{*entryNamed(db, "hash")}).Set(nameOf(i), nil, NoExpiry)
		(&Set{*entryNamed(db, "set")}).Add(listpack.String(nameOf(i)))
		(&SortedSet{*entryNamed(db, "zset")}).Add(nameOf(i), 1)
	}
	(&Set{*entryNamed(db, "small")}).Add(listpack.Int(1))
	var members []Member
	for name, isLarge := range map[string]bool{"hash": true, "set": true, "zset": true, "small": false, "missing": false} {
		key := MakeKey([]byte(name))
		if hasDict := db.dictOf(&key) != nil; hasDict != isLarge {
			t.Errorf("%s has a dict: %t", name, hasDict)
		}
		for i := 900; i < 1100; i++ {
			members = append(members, Member{&key, nameOf(i)})
		}
	}
	if allocations := testing.AllocsPerRun(1, func() { db.PrefetchMembers(members) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestPrefetchingStreamsTakesAnyKeyAndAllocatesNothing(t *testing.T) {
	db := openKeyspace(t, 1).DB(0)
	for name, length := range map[string]int{"empty": 0, "short": 1, "long": 1000, "drained": 1} {
		s := entryNamed(db, name).MutableStream()
		for i := range length {
			s.Add(StreamID{Ms: uint64(i + 1)}, [][]byte{[]byte("field"), make([]byte, 100)}, 100)
		}
	}
	entryNamed(db, "drained").MutableStream().Trim(StreamTrim{})
	(&Set{*entryNamed(db, "set")}).Add(listpack.Int(1))
	var keys []*Key
	for range PrefetchWindow {
		for _, name := range []string{"empty", "short", "long", "drained", "set", "missing"} {
			keys = append(keys, new(MakeKey([]byte(name))))
		}
	}
	for _, forReading := range []bool{false, true} {
		if allocations := testing.AllocsPerRun(1, func() { db.PrefetchStreams(keys, forReading) }); allocations > 0 {
			t.Errorf("%v allocations", allocations)
		}
	}
}
