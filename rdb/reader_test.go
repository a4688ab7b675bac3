package rdb

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"flotilla/store"
)

// rewrite passes a file's records from a Reader to a Writer, and returns the lowest version that they need.
func rewrite(file []byte, version Version) (rewritten []byte, lowest Version, err error) {
	var out bytes.Buffer
	r, w := NewReader(bytes.NewReader(file)), NewWriter(&out, version)
	defer r.Close()
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			err = w.Close()
			return out.Bytes(), lowest, err
		}
		if err == nil {
			lowest, err = max(lowest, record.Version()), w.Write(record)
		}
		if err != nil {
			return nil, lowest, err
		}
	}
}

func TestEveryVersionKeepsWhatItHolds(t *testing.T) {
	k := sampleKeyspace(t, 200)
	for _, version := range []Version{Redis50, Redis70, Redis72, Redis74, Valkey9} {
		file, _, err := rewrite(savedFile(t, k, nil), version)
		if err != nil || !bytes.HasPrefix(file, []byte(version.String())) {
			t.Fatalf("%v: %.9q, %v", version, file, err)
		}
		loaded := emptyKeyspace(t)
		if _, err := Load(bytes.NewReader(file), loaded); err != nil {
			t.Fatal(err)
		}
		requireKeys(t, loaded, stringsAndLists(k))
	}
}

func TestAVersionThatWouldLoseSomethingIsRefused(t *testing.T) {
	for want, fill := range map[Version]func(*store.Entry){
		Redis50: func(e *store.Entry) { e.MutableStream() },
		Redis70: func(e *store.Entry) { e.MutableStream().EntriesAdded = 3 },
		Redis72: func(e *store.Entry) {
			group, _ := e.MutableStream().CreateGroup([]byte("group"), store.GroupPosition{})
			group.SeeConsumer([]byte("idle"), 5)
		},
		Redis74: func(e *store.Entry) { (&store.Hash{Entry: *e}).Set([]byte("f"), []byte("v"), farFutureUnixMs) },
	} {
		k := emptyKeyspace(t)
		fill(entryNamed(k, 0, "key"))
		file := savedFile(t, k, nil)
		if _, lowest, err := rewrite(file, want); err != nil || lowest != want {
			t.Errorf("the lowest version is %d, not %d: %v", lowest, want, err)
		}
		if _, _, err := rewrite(file, want-1); err == nil {
			t.Errorf("version %d was written", want-1)
		}
	}
}

func TestNothingIsSkippedSilently(t *testing.T) {
	const bloomAux = "\xf7\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04"
	r := NewReader(strings.NewReader("REDIS0011\xfe\x07\x02\x05empty\x00" + bloomAux))
	defer r.Close()
	if record, err := r.Next(); err != nil || record.Kind != Omission || string(record.Name) != "empty" || record.DB != 7 || record.Offset != 11 {
		t.Errorf("an empty set gives %+v, %v", record, err)
	}
	if _, err := r.Next(); err == nil || !strings.Contains(err.Error(), "MBbloom--") {
		t.Errorf("a module's own data gives %v", err)
	}
}

// FuzzReader checks that whatever is accepted can be written at its lowest version, and read again.
func FuzzReader(f *testing.F) {
	file := savedFile(f, sampleKeyspace(f, 1), map[string]string{"name": "value"})
	f.Add(file[len("REDIS0011") : len(file)-checksumBytes-1])
	f.Add([]byte("\xf5\x01f\x18\x01h\x05\x00\x00\x00\x00\x00\x00\x00\x01\x01\x01f\x01v\x0f\x01x\x00\x00\x01\x01\x01\x01g\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, records []byte) {
		file := []byte("REDIS0014" + string(records) + "\xff" + string(zeros[:]))
		_, lowest, err := rewrite(file, Valkey9)
		if err != nil {
			return
		}
		for range 2 {
			if file, _, err = rewrite(file, max(lowest, Redis50)); err != nil {
				t.Fatal(err)
			}
		}
	})
}
