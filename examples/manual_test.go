//go:build long

package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"flotilla/localcluster"
)

func TestRecipesManual(t *testing.T) {
	s := newStorm(t) // for a cluster of its own
	node := s.cluster.Nodes[0]
	manual, err := os.ReadFile("../docs/recipes.md")
	s.ok(err)
	find := func(pattern string) [][]string {
		matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(manual), -1)
		if len(matches) == 0 {
			t.Fatalf("the manual has nothing like %s", pattern)
		}
		return matches
	}
	run := func(input, program string, args ...string) {
		command := exec.CommandContext(t.Context(), program, args...)
		command.Stdin = strings.NewReader(input)
		output, err := command.CombinedOutput()
		if err != nil || regexp.MustCompile(`\(error\)|Invalid argument`).Match(output) {
			t.Errorf("%v: %v\n%s%s", args, err, input, output)
		}
	}

	cli, err := localcluster.Redis72.Program("redis-cli")
	s.ok(err)
	for _, block := range find("(?s)```redis\n(.*?)```") {
		run(block[1], cli, "-c", "--no-raw", "-p", strconv.Itoa(node.Port))
	}
	demo := filepath.Join(t.TempDir(), "demo")
	run("", "go", "build", "-o", demo, "./demo")
	names := find("(?m)^\\| \\[.* \\| `(\\w+)` \\|$")
	together(len(names), func(i int) {
		run("", demo, "-addr", node.Addr, names[i][1])
		run("", demo, "-addr", node.AddrOf("gateway-port"), "-standalone", names[i][1])
	})
}
