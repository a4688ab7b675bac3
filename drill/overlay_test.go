//go:build mutants || long

package drill

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"flotilla/localcluster"
)

// An edit replaces a passage of a source file.
type edit struct{ file, passage, replacement string }

// overlay returns a flag that has the go command compile the edits, which are each in another file.
func overlay(t *testing.T, edits ...edit) (flag string) {
	t.Parallel()
	dir, replaced := t.TempDir(), map[string]string{}
	for _, e := range edits {
		original, err := filepath.Abs(filepath.Join("..", e.file))
		if err != nil {
			t.Fatal(err)
		}
		source, err := os.ReadFile(original)
		if count := strings.Count(string(source), e.passage); count != 1 {
			t.Fatalf("%s has %q %d times (%v)", original, e.passage, count, err)
		}
		replaced[original] = filepath.Join(dir, filepath.Base(e.file))
		if err := os.WriteFile(replaced[original], []byte(strings.Replace(string(source), e.passage, e.replacement, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	index := filepath.Join(dir, "overlay.json")
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": replaced})
	if err := errors.Join(err, os.WriteFile(index, encoded, 0o600)); err != nil {
		t.Fatal(err)
	}
	return "-overlay=" + index
}

func mutantOptions(t *testing.T, overlay, fault string) Options {
	o := testOptions()
	o.Faults, o.Rate = []string{fault}, 1000
	var err error
	if o.Program, err = localcluster.Build(t.Context(), t.TempDir(), overlay); err != nil {
		t.Fatal(err)
	}
	return o
}
