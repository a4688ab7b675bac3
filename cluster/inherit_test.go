package cluster

import (
	"os"
	"testing"

	"go.uber.org/zap"

	"flotilla/config"
	"flotilla/disk"
)

func TestANodeThatStartsAfreshTwiceKeepsBothDumps(t *testing.T) {
	n := &Node{fs: disk.OS{}, logger: zap.NewNop(), start: &config.Config{
		Dir: t.TempDir(), DumpName: "dump.rdb", AppendDirName: "appendonlydir", AppendName: "appendonly.aof",
	}}
	names := []string{"dump.rdb.former", "dump.rdb.former-2"}
	for _, content := range names {
		if err := os.WriteFile(n.inDir("dump.rdb"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := n.retireRedisFiles(); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range names {
		if content, err := os.ReadFile(n.inDir(name)); string(content) != name {
			t.Errorf("%s holds %q: %v", name, content, err)
		}
	}
}
