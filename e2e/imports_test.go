package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers are the top-level directories, from the bottom up. A package may import its own layer and those below.
var layers = [][]string{
	{"certs", "aof", "config", "disk", "geo", "glob", "internal", "kube", "listpack", "observe", "peer", "poll", "psync", "rdb", "resp", "slots", "store"},
	{"raft"},
	{"acl", "command", "replay", "script"},
	{"shard"},
	{"cluster", "replica"},
	{"gateway", "sentinel", "server"},
	{"admin", "migrate"},
	{"localcluster", "drill"},
	{"cmd", "bench", "deploy", "e2e", "examples"},
}

// apart is what a package must not know, although it is below.
var apart = map[string][]string{
	"raft":    {"certs", "config", "rdb", "resp", "slots", "store"},
	"command": {"disk", "peer", "raft"},
	"script":  {"disk", "peer", "raft"},
}

func TestImportsPointDownwards(t *testing.T) {
	must(t, dependOnSources())
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "flotilla/...").Output()
	must(t, err)
	place := func(path string) (top string, layer int) {
		top = strings.Split(path, "/")[1]
		if layer = slices.IndexFunc(layers, func(tops []string) bool { return slices.Contains(tops, top) }); layer < 0 {
			t.Fatalf("%s is in no layer", path)
		}
		return top, layer
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from, own := place(paths[0])
		for _, path := range paths[1:] {
			if strings.HasPrefix(path, "flotilla/") && paths[0] != "flotilla/internal/oracle" { // only tests import that
				if to, layer := place(path); layer > own || slices.Contains(apart[from], to) {
					t.Errorf("%s imports %s", paths[0], path)
				}
			}
		}
	}
}
