package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"flotilla/internal/testseed"
	"flotilla/slots"
)

func openKeyspace(t testing.TB, databases int) *Keyspace {
	k := New(databases)
	t.Cleanup(k.Close)
	return k
}

func entryNamed(db *DB, name string) *Entry {
	e := db.Find(MakeKey([]byte(name)))
	return &e
}

func maintainFully(k *Keyspace) {
	for k.memory.demand = 0; k.Maintain(); k.memory.demand = 0 {
	}
}

// deadlineObject is the least that has expiring fields.
type deadlineObject struct{ atUnixMs int64 }

func (o *deadlineObject) Type() Type             { return TypeHash }
func (o *deadlineObject) UsedBytes() int64       { return o.atUnixMs }
func (o *deadlineObject) Clone() Object          { return &deadlineObject{o.atUnixMs} }
func (o *deadlineObject) NextFieldExpiry() int64 { return o.atUnixMs }

// keyState is all that can be seen of a key.
type keyState struct {
	kind                   Type
	text                   string
	expiresAt, fieldExpiry int64
}

func stateOf(e *Entry) keyState {
	state := keyState{kind: e.Type(), expiresAt: e.ExpiresAt()}
	if object, ok := e.Object().(*deadlineObject); ok {
		state.fieldExpiry = object.atUnixMs
	} else {
		state.text = string((&String{*e}).Bytes())
	}
	return state
}

func (s keyState) isDue(now int64) bool {
	return s.expiresAt != NoExpiry && s.expiresAt <= now || s.fieldExpiry != NoExpiry && s.fieldExpiry <= now
}

// keyspaceModel does random things to a keyspace and to plain maps.
type keyspaceModel struct {
	*testing.T
	random *rand.Rand
	names  int
	k      *Keyspace
	dbs    []map[string]keyState

	snapshot *Snapshot
	unseen   []map[string]keyState // what the snapshot has yet to yield
}

func (m *keyspaceModel) name() string {
	switch n := m.random.IntN(m.names); {
	case n%97 == 0:
		return strings.Repeat("k", maxInlineNameBytes-3) + strconv.Itoa(n)
	case n%2 == 0:
		return "{crowded}" + strconv.Itoa(n)
	default:
		return strconv.Itoa(n)
	}
}

func (m *keyspaceModel) text() string {
	limit := 40
	if m.random.IntN(50) == 0 {
		limit = []int{1000, MaxPackedBytes + 1000, 3 * StringBlockBytes}[m.random.IntN(3)]
	}
	size := m.random.IntN(limit)
	word := strconv.Itoa(m.random.Int())
	return strings.Repeat(word, size/len(word)+1)[:size]
}

func (m *keyspaceModel) time() int64 {
	return max(m.random.Int64N(20000)-10000, NoExpiry)
}

func (m *keyspaceModel) changeKey() {
	db, name := m.random.IntN(len(m.dbs)), m.name()
	e, keys := entryNamed(m.k.DB(db), name), m.dbs[db]
	state, exists := keys[name]
	if got := stateOf(e); got != state {
		m.Fatalf("key %.40q is %.80v, want %.80v", name, got, state)
	}
	switch op := m.random.IntN(10); {
	case op < 3:
		state = keyState{kind: TypeString, text: m.text(), expiresAt: m.time()}
		e.SetString([]byte(state.text), state.expiresAt)
	case op == 3:
		state = keyState{kind: TypeString, text: m.text(), expiresAt: state.expiresAt}
		e.SetString([]byte(state.text), KeepExpiry)
	case op == 4 && state.kind == TypeHash:
		state.fieldExpiry = m.time()
		e.MutableObject().(*deadlineObject).atUnixMs = state.fieldExpiry
	case op == 4:
		offset, data := m.random.IntN(len(state.text)+1)+len(m.text()), m.text()
		text := append([]byte(state.text), make([]byte, max(offset+len(data)-len(state.text), 0))...)
		copy(text[offset:], data)
		state.kind, state.text = TypeString, string(text)
		(&String{*e}).WriteAt(offset, []byte(data))
	case op == 5:
		state = keyState{kind: TypeHash, expiresAt: state.expiresAt, fieldExpiry: m.time()}
		e.SetObject(&deadlineObject{state.fieldExpiry})
	case op == 6 && exists:
		state.expiresAt = m.time()
		e.SetExpiry(state.expiresAt)
	case op == 7 && exists:
		otherDB, other := m.random.IntN(len(m.dbs)), m.name()
		if target := entryNamed(m.k.DB(otherDB), other); m.random.IntN(2) == 0 {
			target.CopyFrom(e)
		} else {
			target.MoveFrom(e)
			delete(keys, name)
		}
		m.dbs[otherDB][other] = state
		state = keys[name]
	default:
		if e.Delete() != exists {
			m.Fatalf("Delete(%.40q) = %v", name, !exists)
		}
		state = keyState{}
	}
	if keys[name] = state; state.kind == TypeNone {
		delete(keys, name)
	}
	if got := stateOf(e); got != state {
		m.Fatalf("key %.40q became %.80v, want %.80v", name, got, state)
	}
}

func (m *keyspaceModel) changeDatabase() {
	db, other := m.random.IntN(len(m.dbs)), m.random.IntN(len(m.dbs))
	switch m.random.IntN(8) {
	case 0:
		m.k.DB(db).Flush()
		clear(m.dbs[db])
	case 1, 2:
		slot := slots.Of([]byte(m.name()))
		m.k.DB(db).DropSlot(slot)
		maps.DeleteFunc(m.dbs[db], func(name string, _ keyState) bool { return slots.Of([]byte(name)) == slot })
	case 3, 4:
		m.k.Swap(db, other)
		m.dbs[db], m.dbs[other] = m.dbs[other], m.dbs[db]
	default:
		m.expire(db, m.time())
	}
}

func (m *keyspaceModel) expire(db int, now int64) {
	for e, more := m.k.DB(db).NextDue(now); more; e, more = m.k.DB(db).NextDue(now) {
		if e.Delete() {
			name := string(e.Key().Name)
			if !m.dbs[db][name].isDue(now) {
				m.Fatalf("%.40q is not due at %d: %.80v", name, now, m.dbs[db][name])
			}
			delete(m.dbs[db], name)
		}
	}
	for name, state := range m.dbs[db] {
		if state.isDue(now) {
			m.Fatalf("%.40q was missed at %d: %.80v", name, now, state)
		}
	}
}

func (m *keyspaceModel) stepSnapshot() {
	if m.snapshot == nil {
		m.snapshot, m.unseen = m.k.BeginSnapshot(), nil
		for _, keys := range m.dbs {
			m.unseen = append(m.unseen, maps.Clone(keys))
		}
		return
	}
	batch, err := m.snapshot.Next()
	if err != nil {
		m.Fatal(err)
	}
	if batch == nil {
		for db, keys := range m.unseen {
			if len(keys) > 0 {
				m.Fatalf("the snapshot lacks %d keys of database %d", len(keys), db)
			}
		}
	}
	if batch == nil || m.random.IntN(200) == 0 {
		m.snapshot.Close()
		m.snapshot = nil
		return
	}
	m.changeKey() // must not show in the batch
	for db, e := range batch.All() {
		name := string(e.Key().Name)
		if got, want := stateOf(e), m.unseen[db][name]; got != want {
			m.Fatalf("the snapshot has %.40q as %.80v, want %.80v", name, got, want)
		}
		delete(m.unseen[db], name)
	}
}

// checkTotals needs dropped slots to have been freed.
func (m *keyspaceModel) checkTotals() {
	var usedBytes int64
	for i, keys := range m.dbs {
		db := m.k.DB(i)
		var counted Size
		for e := range db.All() {
			state := keys[string(e.Key().Name)]
			if got := stateOf(&e); got != state {
				m.Fatalf("All gave %.80v, want %.80v", got, state)
			}
			counted.Keys++
			counted.Expiring += int(min(state.expiresAt, 1))
			counted.FieldExpiring += int(min(state.fieldExpiry, 1))
			usedBytes += e.UsedBytes()
		}
		if got := (Size{db.Len(), db.Expiring(), db.FieldExpiring()}); got != counted || got.Keys != len(keys) {
			m.Fatalf("database %d has size %v, counted %v, want %d keys", i, got, counted, len(keys))
		}
		usedBytes += int64(db.timers.count * timerNodeBytes)
		for _, p := range db.pools[segmentCells] {
			if p != nil {
				usedBytes += int64(p.used * p.cellBytes)
			}
		}
	}
	if got := m.k.UsedBytes(); got != usedBytes {
		m.Fatalf("UsedBytes = %d, want %d", got, usedBytes)
	}
}

func TestKeyspaceAgainstMaps(t *testing.T) {
	for _, names := range []int{20, 8000} {
		t.Run(fmt.Sprint(names, " names"), func(t *testing.T) {
			m := &keyspaceModel{T: t, random: testseed.Random(t), names: names, k: openKeyspace(t, 2), dbs: []map[string]keyState{{}, {}}}
			for range 100000 {
				m.changeKey()
				if m.random.IntN(names/2) == 0 {
					m.changeDatabase()
				}
				if m.random.IntN(30) == 0 {
					m.stepSnapshot()
				}
				if m.random.IntN(100) == 0 && !m.k.Maintain() && m.snapshot == nil {
					m.checkTotals()
				}
			}
			for m.snapshot != nil {
				m.stepSnapshot()
			}
			maintainFully(m.k)
			m.checkTotals()
			for db, keys := range m.dbs {
				for name := range keys {
					entryNamed(m.k.DB(db), name).Delete()
				}
			}
			maintainFully(m.k)
			if m.k.UsedBytes() != 0 || m.k.memory.inUse != 0 || len(m.k.memory.spare) != 0 {
				t.Errorf("an empty keyspace holds %d bytes in %d slabs", m.k.UsedBytes(), m.k.memory.inUse)
			}
		})
	}
}

func TestScanWhileTablesResize(t *testing.T) {
	random := testseed.Random(t)
	for _, prefix := range []string{"", "{crowded}"} {
		db := openKeyspace(t, 1).DB(0)
		unseen := map[string]bool{}
		for i := range 1000 {
			name := fmt.Sprint(prefix, "lasting", i)
			entryNamed(db, name).SetString(nil, NoExpiry)
			unseen[name] = true
		}
		passing, calls := 0, 0
		for cursor, done := uint64(0), false; !done; done, calls = cursor == 0, calls+1 {
			cursor = db.Scan(cursor, 1+random.IntN(20), func(e Entry) { delete(unseen, string(e.Key().Name)) })
			if cursor >= 1<<53 {
				t.Fatalf("cursor %d does not fit a double", cursor)
			}
			if calls%7 > 0 {
				continue
			}
			target := random.IntN(2) * random.IntN(8000)
			for ; passing < target; passing++ {
				entryNamed(db, prefix+strconv.Itoa(passing)).SetString(nil, NoExpiry)
			}
			for ; passing > target; passing-- {
				entryNamed(db, prefix+strconv.Itoa(passing-1)).Delete()
			}
		}
		if len(unseen) > 0 {
			t.Errorf("the scan of %q missed %d keys", prefix, len(unseen))
		}
	}
}

func TestScanAtRest(t *testing.T) {
	random, db := testseed.Random(t), openKeyspace(t, 1).DB(0)
	for i := range 6000 {
		entryNamed(db, fmt.Sprintf("{%d}%d", max(i, 5000), i)).SetString(nil, NoExpiry)
	}
	visits := 0
	for cursor, done := uint64(0), false; !done; done = cursor == 0 {
		cursor = db.Scan(cursor, 10, func(Entry) { visits++ })
	}
	if visits != db.Len() {
		t.Errorf("%d visits for %d keys", visits, db.Len())
	}
	crowded := slots.Of([]byte("5000"))
	for range 1000 {
		db.Scan(random.Uint64(), 1, func(Entry) {})
		db.Scan(uint64(crowded)<<cursorSlotShift|random.Uint64N(1<<cursorSlotShift), 1, func(Entry) {})
	}
	inSlot := 0
	for name := range db.SlotKeys(crowded) {
		if inSlot++; slots.Of(name) != crowded {
			t.Fatalf("%q is not in the slot", name)
		}
	}
	if inSlot != db.SlotLen(crowded) || inSlot <= 5000 {
		t.Errorf("SlotKeys gave %d keys, SlotLen is %d", inSlot, db.SlotLen(crowded))
	}
}

func TestRandomIsFair(t *testing.T) {
	db := openKeyspace(t, 1).DB(0)
	if e := db.Random(); e.Exists() {
		t.Fatal("an empty database gave a key")
	}
	const keys, drawsPerKey = 1500, 200
	for i := range keys {
		entryNamed(db, fmt.Sprintf("{%d}%d", min(i, 200), i)).SetString(nil, NoExpiry)
	}
	draws := map[string]int{}
	for range keys * drawsPerKey {
		e := db.Random()
		draws[string(e.Key().Name)]++
	}
	for name, count := range draws {
		if len(draws) != keys || count < drawsPerKey/4 || count > drawsPerKey*3 {
			t.Fatalf("%q was drawn %d times, among %d keys", name, count, len(draws))
		}
	}
}

func TestCompactionKeepsKeysAndReturnsSlabs(t *testing.T) {
	k := openKeyspace(t, 1)
	db := k.DB(0)
	const keys, keptOneIn = 200000, 8
	for i := range keys {
		if e := entryNamed(db, strconv.Itoa(i)); i%3 == 0 {
			e.SetObject(&deadlineObject{int64(2*keys + i)})
		} else {
			e.SetString(bytes.Repeat(e.Key().Name, 8), int64(i))
		}
	}
	for i := range keys {
		if i%keptOneIn > 0 {
			entryNamed(db, strconv.Itoa(i)).Delete()
		}
	}
	before := k.memory.inUse
	maintainFully(k)
	if after := k.memory.inUse + len(k.memory.spare); after > before/3 {
		t.Errorf("%d slabs became %d", before, after)
	}
	for i := 0; i < keys; i += keptOneIn {
		if e := entryNamed(db, strconv.Itoa(i)); i%3 == 0 {
			e.MutableObject().(*deadlineObject).atUnixMs = int64(i + 1)
		} else if !bytes.Equal(e.Packed(), bytes.Repeat(e.Key().Name, 8)) {
			t.Fatalf("key %d holds %q", i, e.Packed())
		}
	}
	for i := 0; i < keys; i += keptOneIn {
		if e, _ := db.NextDue(keys); !e.Delete() || string(e.Key().Name) != strconv.Itoa(i) {
			t.Fatalf("%q is due before key %d", e.Key().Name, i)
		}
	}
}

func TestSpareSlabsStayOnlyWhileSlabsAreInDemand(t *testing.T) {
	k := openKeyspace(t, 1)
	const keys = 8000
	for i := range keys {
		entryNamed(k.DB(0), strconv.Itoa(i)).SetString(make([]byte, 4000), NoExpiry)
	}
	for i := range keys / 2 {
		entryNamed(k.DB(0), strconv.Itoa(i)).Delete()
	}
	spareAfterUpkeep := func() int {
		for k.Maintain() {
		}
		return len(k.memory.spare)
	}
	busy := spareAfterUpkeep()
	for range 10 {
		spareAfterUpkeep()
	}
	if idle := spareAfterUpkeep(); idle > 8 || busy <= idle || busy > idle+k.memory.inUse/16 {
		t.Errorf("beside %d slabs, %d were spare under demand and %d after it", k.memory.inUse, busy, idle)
	}
}

func TestAValueThatChangesInSmallStepsSeldomMoves(t *testing.T) {
	e := entryNamed(openKeyspace(t, 1).DB(0), "key")
	const first, step, steps = 400, 20, 300
	e.SetPacked(TypeString, make([]byte, first))
	moves := 0
	for i := range 2 * steps {
		at, size := e.at, first+step*min(i+1, 2*steps-i-1)
		if e.ResizePacked(size); e.at != at {
			moves++
		}
		if used := int(e.UsedBytes()); used < size || used > size*3/2 {
			t.Fatalf("%d bytes take %d", size, used)
		}
	}
	if moves > steps/7 {
		t.Errorf("%d steps up and down moved it %d times", steps, moves)
	}
	fresh := entryNamed(e.db.keyspace.DB(0), "new")
	fresh.SetPacked(TypeString, make([]byte, first-step))
	if e.SetPacked(TypeString, fresh.Packed()); e.UsedBytes() != fresh.UsedBytes() {
		t.Errorf("a value takes %d bytes in place of another, and %d by itself", e.UsedBytes(), fresh.UsedBytes())
	}
}

func TestAHiddenKeyIsPutOffAndHoldsNoOtherUp(t *testing.T) {
	k := openKeyspace(t, 1)
	db := k.DB(0)
	expire := func(now int64) (names string) {
		for range 10 {
			if e, more := db.NextDue(now); !more {
				return names
			} else if e.Delete() {
				names += string(e.Key().Name)
			}
		}
		return "no end"
	}
	entryNamed(db, "hidden").SetObject(&deadlineObject{1})
	entryNamed(db, "shown").SetString(nil, 2)
	slot := slots.Of([]byte("hidden"))
	k.Hide(slots.Ranges{{First: slot, Last: slot}})
	const now = 1 << 40
	if got := expire(now); got != "shown" {
		t.Errorf("%q expired", got)
	}
	k.Hide(nil)
	if got := expire(now + maxPostponementMs); got != "hidden" {
		t.Errorf("%q expired afterwards", got)
	}
}

func TestRewritingExpiryKeepsOneTimer(t *testing.T) {
	random, db := testseed.Random(t), openKeyspace(t, 1).DB(0)
	for range 10000 {
		entryNamed(db, "key").SetString(make([]byte, random.IntN(100)), 1+random.Int64N(1000))
	}
	if db.timers.count != 1 {
		t.Errorf("%d timers for one key", db.timers.count)
	}
}

func TestClosingTheKeyspaceEndsItsSnapshot(t *testing.T) {
	k := New(1)
	entryNamed(k.DB(0), "key").SetString([]byte("value"), NoExpiry)
	snapshot := k.BeginSnapshot()
	k.Close()
	if _, err := snapshot.Next(); !errors.Is(err, ErrSnapshotClosed) {
		t.Errorf("Next: %v", err)
	}
	snapshot.Close()
}

func TestItemsOfEverySmallShape(t *testing.T) {
	k := openKeyspace(t, 1)
	for _, nameBytes := range []int{0, 1, maxShortNameBytes, maxShortNameBytes + 1} {
		name := strings.Repeat("n", nameBytes)
		for valueBytes := maxShortValueBytes + 2; valueBytes >= 0; valueBytes-- {
			want := keyState{kind: TypeString, text: strings.Repeat("v", valueBytes)}
			entryNamed(k.DB(0), name).SetString([]byte(want.text), NoExpiry)
			snapshot := k.BeginSnapshot()
			batch, _ := snapshot.Next()
			var got keyState
			for _, e := range batch.All() {
				got = stateOf(e)
			}
			if snapshot.Close(); got != want || !entryNamed(k.DB(0), name).Exists() {
				t.Fatalf("a name of %d and a value of %d bytes gave %v", nameBytes, valueBytes, got)
			}
		}
		k.DB(0).Flush()
	}
}

func TestSizeClasses(t *testing.T) {
	for size := 1; size <= maxCellBytes; size++ {
		cell := classBytes[classOf(size)]
		if cell < size || size%cacheLineBytes == 0 && cell%cacheLineBytes != 0 || size <= MaxPackedBytes && cell > size*8/7+minCellBytes {
			t.Fatalf("%d bytes get a cell of %d", size, cell)
		}
	}
}

func TestSparseStringCostsLittle(t *testing.T) {
	s := String{*entryNamed(openKeyspace(t, 1).DB(0), "bits")}
	s.WriteAt(512<<20-1, []byte{1})
	if got := s.Slice(s.Len()-2, s.Len()); s.UsedBytes() > 1<<20 || !bytes.Equal(got, []byte{0, 1}) {
		t.Errorf("it takes %d bytes and ends with %v", s.UsedBytes(), got)
	}
}

func TestCommonPathsDoNotAllocate(t *testing.T) {
	db := openKeyspace(t, 1).DB(0)
	keys, value := []Key{MakeKey([]byte("string")), MakeKey([]byte("list"))}, make([]byte, 64)
	allocations := testing.AllocsPerRun(100, func() {
		db.Prefetch(keys)
		s, list := String{db.Find(keys[0])}, List{db.Find(keys[1])}
		s.SetString(value, 5)
		s.Append(value)
		list.Insert(0, s.Slice(1, 9))
		list.Insert(1, s.Bytes())
		list.Remove(s.Bytes(), 1, false)
		list.DeleteRange(0, 1)
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// BenchmarkPipeline is the store's part in pipelines of 32 commands on a million keys.
func BenchmarkPipeline(b *testing.B) {
	const keys, nameBytes = 1 << 20, 16
	db, value := openKeyspace(b, 1).DB(0), make([]byte, 64)
	var requests []byte
	for _, i := range rand.Perm(keys) {
		entryNamed(db, fmt.Sprintf("key:%012d", len(requests)/nameBytes)).SetString(value, NoExpiry)
		requests = fmt.Appendf(requests, "key:%012d", i)
	}
	for _, write := range []bool{false, true} {
		b.Run(map[bool]string{false: "get", true: "set"}[write], func(b *testing.B) {
			var pipeline [32]Key
			for n := 0; n < b.N; n += len(pipeline) {
				for i := range pipeline {
					pipeline[i].Set(requests[(n+i)%keys*nameBytes:][:nameBytes])
				}
				db.Prefetch(pipeline[:])
				for _, key := range pipeline {
					if e := db.Find(key); write {
						e.SetString(value, NoExpiry)
					} else {
						copy(value, e.Packed())
					}
				}
			}
		})
	}
}
