package e2e

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var writeFixture = flag.String("write-fixture", "", "save a data directory of the present format as testdata/data-`NAME`.zip")

// fixtureRows are a write of each type, a read of it and the reply. The key K is in a fixture's snapshot as
// "saved" and in its log as "logged".
var fixtureRows = [][3]string{
	{"SET K-string text PXAT 9999999999999", "PEXPIRETIME K-string", "9999999999999"},
	{"RPUSH K-list a b 3", "LRANGE K-list 0 -1", "[a b 3]"},
	{"HSET K-hash f v", "HGETALL K-hash", "[f v]"},
	{"HPEXPIREAT K-hash 9999999999999 FIELDS 1 f", "HPEXPIRETIME K-hash FIELDS 1 f", "[9999999999999]"},
	{"SADD K-set a b", "SMISMEMBER K-set a b c", "[1 1 0]"},
	{"ZADD K-zset 1.5 a 2 b", "ZRANGE K-zset 0 -1 WITHSCORES", "[a 1.5 b 2]"},
	{"XADD K-stream 1-1 f v", "XRANGE K-stream - +", "[[1-1 [f v]]]"},
	{"XGROUP CREATE K-stream g 0", "XPENDING K-stream g - + 1", "[]"},
	{"PFADD K-hll a b c", "PFCOUNT K-hll", "3"},
	{"BF.ADD K-bloom a", "BF.EXISTS K-bloom a", "1"},
}

func (f *fleet) doFixtureLine(line, key string) string {
	var args []any
	for word := range strings.FieldsSeq(strings.ReplaceAll(line, "K-", key+"-")) {
		args = append(args, word)
	}
	return fmt.Sprint(f.do(args...).Val())
}

func saveFixture(t *testing.T, path string) {
	f := prepare(t, alone)
	redisData{"appendonly.aof": logged("SET inherited 1")}.putIn(t, f.Nodes[0].Dir)
	must(t, f.Start())
	for _, row := range fixtureRows {
		f.doFixtureLine(row[0], "saved")
	}
	f.do("DEBUG", "RELOAD")
	for _, row := range fixtureRows {
		f.doFixtureLine(row[0], "logged")
	}
	f.do("CONFIG", "SET", "maxclients", 123)
	f.do("FUNCTION", "LOAD", "#!lua name=kept\nredis.register_function('seven', function() return 7 end)")
	f.do("ACL", "SETUSER", "reader", "on", ">secret", "~saved-*", "+@read")
	f.do("SAVE")
	must(t, f.Terminate(patiently(t)))
	file, err := os.Create(path)
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, archive.AddFS(os.DirFS(f.Nodes[0].Dir)))
	must(t, archive.Close())
	must(t, file.Close())
}

func TestDataDirectoriesOfEveryFormatOpen(t *testing.T) {
	t.Parallel()
	if *writeFixture != "" {
		saveFixture(t, "testdata/data-"+*writeFixture+".zip")
	}
	paths, _ := filepath.Glob("testdata/data-*.zip")
	if len(paths) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, path := range paths {
		archive, err := zip.OpenReader(path)
		must(t, err)
		f := prepare(t, alone)
		must(t, os.CopyFS(f.Nodes[0].Dir, archive))
		must(t, archive.Close())
		must(t, f.Start())
		f.healthy()
		rows := append([][3]string{{"", "CONFIG GET maxclients", "[maxclients 123]"}, {"", "FCALL seven 0", "7"}}, fixtureRows...)
		if path != "testdata/data-1.zip" { // which has no users, and none of Redis's files
			rows = append(rows, [][3]string{{"", "GET inherited", "1"}, {"", "ACL DRYRUN reader GET saved-string", "OK"}}...)
			if log := logOf(f.Nodes[0]); strings.Contains(log, "a file is not loaded") {
				t.Errorf("%s: the node does not know its files: %s", path, log)
			}
		}
		for _, row := range rows {
			for _, key := range []string{"saved", "logged"} {
				if got := f.doFixtureLine(row[1], key); got != row[2] {
					t.Errorf("%s, %s: %s is %s, not %s", path, key, row[1], got, row[2])
				}
			}
		}
	}
}
