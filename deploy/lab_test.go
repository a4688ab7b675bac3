//go:build deploy

package deploy

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"flotilla/localcluster"
)

const (
	image = "flotilla:local"
	// patience bounds every wait.
	patience = 5 * time.Minute
	// insideVariable names the test that a process runs inside a lab.
	insideVariable = "FLOTILLA_TEST_INSIDE"
	// treeVariable gives that process the sources that the image was built from.
	treeVariable = "FLOTILLA_TEST_TREE"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// try runs a command with some input, and returns its output.
func try(input string, command ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", command, err, output, &complaints)
	}
	return strings.TrimSpace(string(output)), err
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	output, err := try("", command...)
	must(t, err)
	return output
}

// script runs shell commands, which get args as $1 and so on.
func script(t *testing.T, text string, args ...string) string {
	t.Helper()
	return run(t, append([]string{"bash", "-euo", "pipefail", "-c", text, "script"}, args...)...)
}

// eventually calls check, at a leisurely pace, until it returns nil.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, localcluster.Wait(ctx, what, func(context.Context) error {
		err := check()
		if err != nil {
			time.Sleep(250 * time.Millisecond)
		}
		return err
	}))
}

func redisCLI() string {
	return filepath.Join(os.Getenv("FLOTILLA_TEST_PEERS"), "redis72/bin/redis-cli")
}

// isInside reports whether this process is the one that runs the test in its lab. Any other test is skipped there.
func isInside(t *testing.T) bool {
	inside := os.Getenv(insideVariable)
	if inside != "" && !strings.HasPrefix(inside, t.Name()) {
		t.SkipNow()
	}
	return inside != ""
}

// startLab returns the lab's program.
func startLab(t *testing.T, name string) string {
	if os.Getenv("FLOTILLA_TEST_LAB") == "" {
		t.Fatal("set FLOTILLA_TEST_LAB: see `go doc ./deploy`")
	}
	lab := filepath.Join(os.Getenv("FLOTILLA_TEST_LAB"), name)
	t.Cleanup(func() { run(t, lab, "down") })
	run(t, lab, "up")
	return lab
}

// rerunInside runs the test again in the lab's network.
func rerunInside(t *testing.T, lab, tree string) {
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), lab, "run", self, "-test.v")
	for _, name := range []string{"test.run", "test.skip", "test.short", "seed"} {
		cmd.Args = append(cmd.Args, "-"+name+"="+flag.Lookup(name).Value.String())
	}
	cmd.Env = append(os.Environ(), insideVariable+"="+t.Name(), treeVariable+"="+tree)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	must(t, cmd.Run())
}

// buildImage builds the Dockerfile from a copy of the sources, which it returns. Since nothing can be
// pulled, this machine's toolchain stands in for the golang image, and the modules are vendored.
func buildImage(t *testing.T, docker string) (tree string) {
	tree = t.TempDir()
	script(t, `cd .. && git ls-files -zco --exclude-standard | tar -c --null -T - | tar -xC "$1"`, tree)
	path := filepath.Join(tree, "deploy/Dockerfile")
	dockerfile, err := os.ReadFile(path)
	must(t, err)
	if testing.Short() {
		run(t, "go", "build", "-o", filepath.Join(tree, "flotilla"), "flotilla/cmd/flotilla")
		const stage = "FROM scratch AS build\nWORKDIR /out/data\nCOPY flotilla /out/\nFROM"
		must(t, os.WriteFile(path, regexp.MustCompile(`(?s)FROM golang.*FROM`).ReplaceAll(dockerfile, []byte(stage)), 0o600))
	} else {
		run(t, "go", "-C", "..", "mod", "vendor", "-o", filepath.Join(tree, "vendor"))
		goRoot := run(t, "go", "env", "GOROOT")
		importImage(t, docker, regexp.MustCompile(`golang:\S+`).FindString(string(dockerfile)), "ENV GOPATH=/go PATH="+goRoot+"/bin", "/bin/sh", goRoot)
	}
	run(t, docker, "run", "docker", "compose", "--project-directory", tree, "build")
	return tree
}

// importImage makes an image of one of this machine's programs, with its libraries and some directories.
func importImage(t *testing.T, docker, name, instruction, program string, dirs ...string) {
	script(t, `libraries=$(ldd "$4" | grep -o '/[^ ]*' | xargs realpath -s)
		tar -ch --hard-dereference "${@:4}" $libraries --no-recursion /tmp | "$1" run docker import -c "$3" - "$2"`,
		append([]string{docker, name, instruction, program}, dirs...)...)
}
