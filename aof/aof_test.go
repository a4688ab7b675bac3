package aof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"flotilla/rdb"
	"flotilla/store"
)

// commands encodes lines of words.
func commands(lines ...string) (text string) {
	for _, line := range lines {
		words := strings.Fields(line)
		text += fmt.Sprintf("*%d\r\n", len(words))
		for _, word := range words {
			text += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
		}
	}
	return text
}

// preamble is an RDB file with the key "saved" in database 2.
func preamble(t testing.TB) string {
	k := store.New(1)
	defer k.Close()
	value := k.Draft()
	value.SetString([]byte("value"), store.NoExpiry)
	var file bytes.Buffer
	w := rdb.NewWriter(&file, rdb.Redis72)
	if err := errors.Join(w.Write(&rdb.Record{Kind: rdb.Key, DB: 2, Name: []byte("saved"), Entry: &value}), w.Close()); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

type files map[string]string

// read describes the records of the one file, or else of the directory.
func (f files) read(t testing.TB) (string, error) {
	dir := t.TempDir()
	path := dir
	for name, content := range f {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if len(f) == 1 {
			path = filepath.Join(dir, name)
		}
	}
	r, err := Open(path)
	if err != nil {
		return "", err
	}
	defer r.Close()
	for text := ""; ; {
		switch record, err := r.Next(); {
		case errors.Is(err, io.EOF):
			if r.Progress() != r.Size() {
				t.Errorf("it ends after %d bytes of %d", r.Progress(), r.Size())
			}
			return text, nil
		case err != nil:
			return text, err
		case record.RDB != nil:
			text += fmt.Sprintf("%s@%d %d <%s>; ", filepath.Base(record.File), record.Offset, record.DB, record.RDB.Name)
		default:
			text += fmt.Sprintf("%s@%d %d %s; ", filepath.Base(record.File), record.Offset, record.DB, record.Args)
		}
	}
}

func TestForms(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"empty":       {files{"a": ""}, ""},
		"plain":       {files{"a": commands("SET k v", "select 3", "DEL k")}, "a@0 0 [SET k v]; a@50 3 [DEL k]; "},
		"annotated":   {files{"a": "#TS:1700000000\r\n" + commands("DEL k") + "#TS:1700000001\r\n"}, "a@16 0 [DEL k]; "},
		"transaction": {files{"a": commands("MULTI", "EXEC", "multi", "DEL k", "SELECT 1", "DEL l", "exec")}, "a@44 0 [DEL k]; a@87 1 [DEL l]; "},
		"RDB":         {files{"a": preamble(t)}, "a@11 2 <saved>; "},
		"preamble":    {files{"a": preamble(t) + commands("DEL k")}, "a@11 2 <saved>; a@33 0 [DEL k]; "},
		"parts": {files{
			"x.manifest": "\ufeff# note\r\nfile old seq 1 type h\r\nfile \"i 1\" seq 2 type i startoffset 7\r\nFILE b SEQ 1 TYPE b\r\n\r\nfile i2 seq 3 type i",
			"b":          preamble(t), "i 1": commands("SELECT 1", "DEL k"), "i2": commands("DEL l"), "temp-x.manifest": "",
		}, "b@11 2 <saved>; i 1@23 1 [DEL k]; i2@0 0 [DEL l]; "},
	} {
		if got, err := c.files.read(t); err != nil || got != c.want {
			t.Errorf("%s: %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestATailCutAnywhereIsReported(t *testing.T) {
	whole, tail := commands("DEL k"), commands("MULTI", "SET a b", "EXEC")
	for size := 1; size < len(tail); size++ {
		got, err := files{"a": whole + tail[:size]}.read(t)
		var truncated *TruncatedError
		if !errors.As(err, &truncated) || truncated.WholeBytes != int64(len(whole)) || got != "a@0 0 [DEL k]; " {
			t.Errorf("with %d bytes of the tail: %q, %v", size, got, err)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	const twoParts = "file a seq 1 type b\nfile b seq 1 type i\n"
	for want, f := range map[string]files{
		`a: at byte 20: "junk" does not begin`:   {"a": commands("DEL k") + "junk\r\n"},
		"a: at byte 0: Protocol error":           {"a": "*1\r\n+OK\r\n"},
		`"DEL" does not begin a well-formed`:     {"a": "*1\r\n$3\r\nDELETE\r\n"},
		"at byte 0: EXEC without MULTI":          {"a": commands("EXEC")},
		"at byte 15: MULTI inside":               {"a": commands("MULTI", "MULTI")},
		"SELECT names no database":               {"a": commands("SELECT -1")},
		"a: bad RDB file: at byte 25":            {"a": preamble(t)[:30]},
		"at byte 0, and more files follow":       {"m.manifest": twoParts, "a": "*1", "b": ""},
		"a.rdb: bad RDB file: at byte 0":         {"a.rdb": ""},
		"b: no such file":                        {"m.manifest": twoParts, "a": ""},
		"holds 0 files named *.manifest":         {"a": "", "b": ""},
		"lists no files":                         {"m.manifest": "# nothing\n"},
		"line 1: it is not of the form":          {"m.manifest": "file a seq 1\n"},
		`"../a" is a path`:                       {"m.manifest": "file ../a seq 1 type b\n"},
		"line 3: a second base":                  {"m.manifest": twoParts + twoParts},
		"line 3: the sequence numbers do not":    {"m.manifest": twoParts + "file c seq 1 type i\n"},
		`m.manifest: line 1: unknown file type `: {"m.manifest": "file a seq 1 type z\n"},
	} {
		var truncated *TruncatedError
		if _, err := f.read(t); err == nil || !strings.Contains(err.Error(), want) || errors.As(err, &truncated) {
			t.Errorf("%q: %v, want %s", f, err, want)
		}
	}
}

// FuzzReader checks that a file which is called truncated is whole once it is cut as advised.
func FuzzReader(f *testing.F) {
	f.Add("#TS:1\r\n" + commands("SELECT 1", "MULTI", "SET a b", "EXEC", "MULTI", "DEL a"))
	f.Add(preamble(f) + commands("DEL a") + "*2\r\n$3")
	f.Fuzz(func(t *testing.T, content string) {
		before, err := files{"a": content}.read(t)
		if truncated := new(TruncatedError); errors.As(err, &truncated) {
			if after, err := (files{"a": content[:truncated.WholeBytes]}).read(t); err != nil || after != before {
				t.Errorf("cut at byte %d: %q, %v; want %q", truncated.WholeBytes, after, err, before)
			}
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add("file a seq 1 type b\r\nfile \"b c\" seq 1 type i\n")
	f.Fuzz(func(t *testing.T, text string) {
		names, _ := parseManifest(text)
		for _, name := range names {
			if filepath.Dir(filepath.Join("/dir", name)) != "/dir" {
				t.Errorf("%q is outside the directory", name)
			}
		}
	})
}
