package replay

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"flotilla/aof"
	"flotilla/internal/oracle"
	"flotilla/store"
)

func load(t *testing.T, commands ...[]string) (*Dataset, error) {
	path := filepath.Join(t.TempDir(), "appendonly.aof")
	if err := os.WriteFile(path, oracle.Encode(commands...), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := aof.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	d := New(2)
	t.Cleanup(d.Close)
	return d, d.Load(file, func(*aof.Record) error { return nil })
}

func TestNothingExpiresDuringAReplay(t *testing.T) {
	d, err := load(t, strings.Fields("SET k 1 PXAT 5"), strings.Fields("INCR k"), strings.Fields("PERSIST k"))
	if k := d.context.Keyspace.DB(0).Find(store.MakeKey([]byte("k"))); err != nil || string(k.Packed()) != "2" {
		t.Errorf("the key is %q: %v", k.Packed(), err)
	}
}

func TestFunctionsAreReplayed(t *testing.T) {
	library := func(name string) []string {
		return []string{"FUNCTION", "LOAD", "#!lua name=" + name + "\nredis.register_function('" + name + "', function() end)"}
	}
	d, err := load(t, library("a"), library("b"), strings.Fields("FUNCTION DELETE a"), strings.Fields("SCRIPT FLUSH"))
	if got := d.Libraries(); err != nil || len(got) != 1 || string(got[0]) != library("b")[2] {
		t.Errorf("the libraries are %q: %v", got, err)
	}
}

// All of these are in the files of some Redis or Valkey.
func TestWhatFlotillaLacksIsRefusedByName(t *testing.T) {
	for name, line := range map[string]string{
		"EVAL": "EVAL return 0", "XNACK": "XNACK x g FAIL IDS 1 4-0", "XCFGSET": "XCFGSET x IDMP-DURATION 10", "ARSET": "ARSET a 0 v",
		"IDMP": "XADD x IDMP p i 1-0 a 1", "IDMPAUTO": "XADD x IDMPAUTO p 1-0 a 1", "BYPOLYGON": "GEOSEARCHSTORE d g BYPOLYGON 3 0 0 0 3 3 0",
	} {
		if _, err := load(t, strings.Fields(line)); err == nil || !strings.Contains(err.Error(), `"`+name+`"`) || !strings.Contains(err.Error(), "at byte 0") {
			t.Errorf("%s: %v", line, err)
		}
	}
}
