package rdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"flotilla/internal/testseed"
	"flotilla/store"
)

func emptyKeyspace(t testing.TB) *store.Keyspace {
	k := store.New(4)
	t.Cleanup(k.Close)
	return k
}

func entryNamed(k *store.Keyspace, db int, name string) *store.Entry {
	e := k.DB(db).Find(store.MakeKey([]byte(name)))
	return &e
}

const farFutureUnixMs = 4102444800000

// sampleKeyspace has strings and lists in all their forms, at a size that grows with scale.
func sampleKeyspace(t testing.TB, scale int) *store.Keyspace {
	k := emptyKeyspace(t)
	texts := []string{
		"", "text", "0", "-128", "128", "-32768", "32768", "2147483647", "-2147483649", "007",
		strings.Repeat("ab", scale), strings.Repeat("x", 16378*min(scale/100, 1)), strings.Repeat("long", scale*scale/2),
	}
	for i, text := range texts {
		entryNamed(k, i%3, "string"+strconv.Itoa(i)).SetString([]byte(text), int64(i%2)*farFutureUnixMs)
		entryNamed(k, 3, text).SetString([]byte("named"), store.NoExpiry)
		list := store.List{Entry: *entryNamed(k, i%3, "list"+strconv.Itoa(i))}
		for n := range 1 + i%2*scale*4 {
			list.Insert(n, []byte(texts[n%11]))
		}
		list.Insert(1, []byte(text))
	}
	return k
}

// stringsAndLists describes those keys, by database and name.
func stringsAndLists(k *store.Keyspace) map[string]string {
	keys := map[string]string{}
	for db := range k.Databases() {
		for e := range k.DB(db).All() {
			text := fmt.Appendf(nil, "%v until %d:", e.Type(), e.ExpiresAt())
			switch e.Type() {
			case store.TypeString:
				text = append(text, (&store.String{Entry: e}).Bytes()...)
			case store.TypeList:
				for value := range (&store.List{Entry: e}).Forward(0) {
					text = append(value.AppendText(text), ',')
				}
			default:
				continue
			}
			keys[fmt.Sprintf("%d %s", db, e.Key().Name)] = string(text)
		}
	}
	return keys
}

func requireKeys(t *testing.T, k *store.Keyspace, want map[string]string) {
	t.Helper()
	got := stringsAndLists(k)
	for key := range want {
		if got[key] != want[key] {
			t.Fatalf("%.40q is %.80q, want %.80q", key, got[key], want[key])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%d keys, want %d", len(got), len(want))
	}
}

func savedFile(t testing.TB, k *store.Keyspace, aux map[string]string) []byte {
	snapshot := k.BeginSnapshot()
	defer snapshot.Close()
	var file bytes.Buffer
	if err := Save(&file, snapshot, new(sync.Mutex), aux); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestFileRoundTrip(t *testing.T) {
	k, aux := sampleKeyspace(t, 600), map[string]string{"offset": "12345", "id": "abc"}
	file := savedFile(t, k, aux)
	if !bytes.HasPrefix(file, []byte("REDIS0011")) {
		t.Errorf("the file starts with %q", file[:9])
	}
	for _, r := range []io.Reader{bytes.NewReader(file), iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(file)))} {
		loaded := emptyKeyspace(t)
		if got, err := Load(r, loaded); err != nil || !maps.Equal(got, aux) {
			t.Fatalf("Load = %v, %v", got, err)
		}
		requireKeys(t, loaded, stringsAndLists(k))
	}
}

func TestSaveWhileAnotherGoroutineWrites(t *testing.T) {
	random, k := testseed.Random(t), sampleKeyspace(t, 600)
	write := func() {
		n := random.IntN(30000)
		list := store.List{Entry: *entryNamed(k, 1, "list1")}
		list.Set(n%list.Len(), []byte("changed"))
		long := store.String{Entry: *entryNamed(k, 0, "string12")}
		long.WriteAt(n*20, []byte("changed"))
		entryNamed(k, n%4, "key"+strconv.Itoa(n)).SetString(make([]byte, random.IntN(200)), store.NoExpiry)
	}
	for range 20000 {
		write()
	}
	want, snapshot := stringsAndLists(k), k.BeginSnapshot()
	var lock sync.Mutex
	var file bytes.Buffer
	saved := make(chan error, 1)
	go func() { saved <- Save(&file, snapshot, &lock, nil) }()
	for len(saved) == 0 {
		lock.Lock()
		write()
		k.Maintain()
		lock.Unlock()
	}
	if err := <-saved; err != nil {
		t.Fatal(err)
	}
	loaded := emptyKeyspace(t)
	if _, err := Load(&file, loaded); err != nil {
		t.Fatal(err)
	}
	requireKeys(t, loaded, want)
}

func TestSaveStopsAtAnError(t *testing.T) {
	snapshot := sampleKeyspace(t, 600).BeginSnapshot()
	r, w := io.Pipe()
	r.Close()
	if err := Save(w, snapshot, new(sync.Mutex), nil); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("to a closed pipe: %v", err)
	}
	snapshot.Close()
	if err := Save(io.Discard, snapshot, new(sync.Mutex), nil); !errors.Is(err, store.ErrSnapshotClosed) {
		t.Errorf("of a closed snapshot: %v", err)
	}
}

func TestLoadNoticesAnyDamage(t *testing.T) {
	file := savedFile(t, sampleKeyspace(t, 1), nil)
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{file[:i], flipped} {
			k := store.New(4)
			if _, err := Load(bytes.NewReader(damaged), k); err == nil {
				t.Errorf("damage at byte %d of %d went unnoticed", i, len(file))
			}
			k.Close()
		}
	}
}

func TestLoadRefusals(t *testing.T) {
	for file, want := range map[string]string{
		"RADIS0011":                           "not REDIS",
		"REDIS0015":                           "unknown version 15",
		"REDIS0011\xfe\x04":                   "database 4",
		"REDIS0011\x00\x01k\x00\x00\x01k\x00": `"k" appears twice`,
		"REDIS0011\x63\x01k":                  `key "k": at byte 12: unknown value type`,
		"REDIS0011\x00\x01k\x80\xff\xff\xff\xffshort":            "unexpected EOF",
		"REDIS0011\x00\x01k\x81\xff\xff\xff\xff\xff\xff\x00\x00": "too long",
		"REDIS0011\x00\x01k\xc3\x02\x80\xff\xff\xff\xff\x00a":    "malformed compressed",
		"REDIS0011\x01\x01k\x81\xff\xff\xff\xff\xff\xff\x00\x00": "unexpected EOF",
		"REDIS0011\x12\x01k\x01\x02\x03bad":                      "malformed listpack",
	} {
		if _, err := Load(strings.NewReader(file), emptyKeyspace(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Load(%q): %v, want %s", file, err, want)
		}
	}
}

func TestPayloadRoundTrip(t *testing.T) {
	k, restored := sampleKeyspace(t, 600), emptyKeyspace(t)
	for db := range k.Databases() {
		for e := range k.DB(db).All() {
			payload := Dump(e)
			draft, err := Restore(payload, restored)
			if err != nil {
				t.Fatal(err)
			}
			draft.SetExpiry(e.ExpiresAt())
			entryNamed(restored, db, string(e.Key().Name)).MoveFrom(&draft)
			payload[0]++
			if _, err := Restore(payload, restored); !errors.Is(err, ErrPayloadFooter) {
				t.Fatalf("a damaged payload: %v", err)
			}
		}
	}
	requireKeys(t, restored, stringsAndLists(k))
}

func TestOlderEncodings(t *testing.T) {
	const ziplist = "\x1e\x00\x00\x00\x18\x00\x00\x00\x05\x00" + "\x00\x02hi" + "\x04\xf3" + "\x02\xfe\xfb" + "\x03\xf0\x00\x00\x80" + "\x05\x03abc" + "\xff"
	for body, want := range map[string]string{
		"\x00\xc3\x08\x10\x01ab\xe0\x04\x01\x00c": "string until 0:" + "ababababababab" + "ac",
		"\x01\x02\x01a\xc0\xff":                   "list until 0:a,-1,",
		"\x0a\x1e" + ziplist:                      "list until 0:hi,2,-5,-8388608,abc,",
		"\x0e\x01\x1e" + ziplist:                  "list until 0:hi,2,-5,-8388608,abc,",
	} {
		k := emptyKeyspace(t)
		draft, err := Restore((&encoder{buf: []byte(body), version: 9}).finishPayload(), k)
		if err != nil {
			t.Fatalf("%q: %v", body, err)
		}
		entryNamed(k, 0, "key").MoveFrom(&draft)
		requireKeys(t, k, map[string]string{"0 key": want})
	}
}

func TestChecksum(t *testing.T) {
	if got := checksum(0, []byte("123456789")); got != 0xe9c6d914c4b8d9ca {
		t.Errorf("the check value is %#x", got)
	}
	data, bytewise := make([]byte, 3000), uint64(1)
	for i := range data {
		data[i] = byte(i * i >> 3)
		bytewise = checksum(bytewise, data[i:i+1])
		if got := checksum(1, data[:i+1]); got != bytewise {
			t.Fatalf("%d bytes give %#x at once and %#x one by one", i+1, got, bytewise)
		}
	}
}

// FuzzLoad leaves out the header and checksum, so that mutations reach the
// loaders, and checks that whatever is accepted can be saved and loaded again.
func FuzzLoad(f *testing.F) {
	file := savedFile(f, sampleKeyspace(f, 1), map[string]string{"name": "value"})
	f.Add(file[len("REDIS0011") : len(file)-checksumBytes-1])
	f.Add([]byte("\x00\x01k\xc3\x08\x10\x01ab\xe0\x04\x01\x00c"))
	f.Add([]byte("\x0a\x01k\x0d\x0d\x00\x00\x00\x0a\x00\x00\x00\x01\x00\x00\xf3\xff"))
	f.Fuzz(func(t *testing.T, records []byte) {
		k, again := emptyKeyspace(t), emptyKeyspace(t)
		if _, err := Load(strings.NewReader("REDIS0012"+string(records)+"\xff"+string(zeros[:])), k); err != nil {
			return
		}
		if _, err := Load(bytes.NewReader(savedFile(t, k, nil)), again); err != nil {
			t.Fatal(err)
		}
		requireKeys(t, again, stringsAndLists(k))
	})
}

func BenchmarkMillionKeys(b *testing.B) {
	k := emptyKeyspace(b)
	for i := range 1000000 {
		entryNamed(k, 0, fmt.Sprintf("key:%012d", i)).SetString(make([]byte, 64), store.NoExpiry)
	}
	file := savedFile(b, k, nil)
	b.Run("save", func(b *testing.B) {
		for b.Loop() {
			snapshot := k.BeginSnapshot()
			if err := Save(io.Discard, snapshot, new(sync.Mutex), nil); err != nil {
				b.Fatal(err)
			}
			snapshot.Close()
		}
	})
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			loaded := store.New(1)
			if _, err := Load(bytes.NewReader(file), loaded); err != nil {
				b.Fatal(err)
			}
			loaded.Close()
		}
	})
}

func BenchmarkReaderPayloads(b *testing.B) {
	k := emptyKeyspace(b)
	for i := range 1000000 {
		entryNamed(k, 0, fmt.Sprintf("key:%012d", i)).SetString(make([]byte, 64), store.NoExpiry)
	}
	file := savedFile(b, k, nil)
	for b.Loop() {
		r := NewReader(bytes.NewReader(file))
		for record, err := r.Next(); err == nil; record, err = r.Next() {
			record.Payload()
		}
		r.Close()
	}
}
