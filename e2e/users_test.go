package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

func writeUsers(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "users.acl")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// outcome logs in on a new connection, given a name and a password or nothing, and returns the first error's code or the last reply.
func outcome(t *testing.T, node *localcluster.Node, login, line string) string {
	t.Helper()
	c := oracle.Connect(t, "tcp", node.Addr)
	defer c.Close()
	var reply oracle.Reply
	var err error
	if login != "" {
		reply, err = c.Do(strings.Fields("AUTH " + login)...)
	}
	if err == nil && !reply.IsError() {
		reply, err = c.Do(strings.Fields(line)...)
	}
	if err != nil { // a change of users may close the connection
		return err.Error()
	}
	if reply.IsError() {
		return strings.Fields(reply.Text)[0]
	}
	return reply.Text
}

func expectOutcome(t *testing.T, nodes []*localcluster.Node, login, line, want string) {
	t.Helper()
	for _, node := range nodes {
		if got := outcome(t, node, login, line); got != want {
			t.Fatalf("%s as %q at %s: got %s, want %s", line, login, node.Addr, got, want)
		}
	}
}

func awaitOutcome(t *testing.T, nodes []*localcluster.Node, login, line, want string) {
	t.Helper()
	for _, node := range nodes {
		eventually(t, fmt.Sprintf("%s as %q at %s to give %s", line, login, node.Addr, want), func(context.Context) error {
			if got := outcome(t, node, login, line); got != want {
				return fmt.Errorf("got %s", got)
			}
			return nil
		})
	}
}

func TestRestartsKeepRevocationsAndBringInNewPasswords(t *testing.T) {
	t.Parallel()
	// As Notepad saves it.
	const lines = "\ufeff# users\r\nuser app on >%s +ping +echo\r\n\r\nUSER gone on >pw +ping\r\nuser late on >pw +ping\r\n"
	file := writeUsers(t, fmt.Sprintf(lines, "old"))
	f := startGuarded(t, singleShard, "--aclfile", file)
	f.do("ACL", "SETUSER", "app", "-echo")
	f.do("ACL", "DELUSER", "gone")
	f.do("ACL", "SETUSER", "added", "on", ">pw", "+ping")
	check := func(appPassword string) {
		t.Helper()
		expectOutcome(t, f.Nodes, "app "+appPassword, "ECHO a", "NOPERM")
		expectOutcome(t, f.Nodes, "gone pw", "PING", "WRONGPASS")
		expectOutcome(t, f.Nodes, "added pw", "PING", "PONG")
		expectOutcome(t, f.Nodes, "", "PING", "NOAUTH")
	}
	f.Kill()
	must(t, f.Start())
	check("old")

	// One node's restart rotates the password everywhere, and losing requirepass opens nothing.
	first := f.Nodes[:1]
	must(t, os.WriteFile(file, fmt.Appendf(nil, lines, "new"), 0o600))
	first[0].Args = slices.DeleteFunc(first[0].Args, func(arg string) bool { return strings.HasPrefix(arg, "--requirepass") })
	must(t, first[0].Restart())
	expectOutcome(t, first, "app old", "PING", "WRONGPASS")
	awaitOutcome(t, f.Nodes, "app old", "PING", "WRONGPASS")
	check("new")

	// A node that has missed a revocation lets a client in only until it hears of it.
	f.healthy()
	first[0].Kill()
	f.do("ACL", "SETUSER", "late", "off")
	for _, node := range f.others(first[0]) {
		node.Kill()
	}
	must(t, first[0].Start())
	late := oracle.Connect(t, "tcp", first[0].Addr)
	oracle.Must(t, late, "AUTH", "late", "pw")
	must(t, f.Start())
	awaitOutcome(t, first, "late pw", "PING", "WRONGPASS")
	if reply, err := late.Do("PING"); err == nil && !reply.IsError() {
		t.Errorf("the connection from meanwhile still gets %s", reply)
	}
}

func TestBlankNodeOpensNothing(t *testing.T) {
	t.Parallel()
	f := startGuarded(t, singleShard)
	f.Kill()
	blank := f.Nodes[0]
	must(t, blank.Wipe())
	blank.Args = slices.DeleteFunc(blank.Args, func(arg string) bool { return strings.HasPrefix(arg, "--requirepass") })
	must(t, blank.Start())
	early := oracle.Dial(t, blank.Addr, 2)
	must(t, early.SendAll([]string{"MONITOR"}, []string{"PSUBSCRIBE", "*"}, []string{"CONFIG", "SET", "requirepass", ""}))
	for range 3 {
		if reply, err := early.Receive(); err != nil || !strings.HasPrefix(reply.Text, "CLUSTERDOWN") {
			t.Fatalf("the blank node answers %s %v", reply, err)
		}
	}
	must(t, f.Start())
	eventually(t, "the node to take the cluster's password", func(context.Context) error {
		if reply, err := early.Do("PING"); err == nil && !reply.IsError() {
			return fmt.Errorf("got %s", reply)
		}
		return nil
	})
	expectOutcome(t, f.Nodes, "", "PING", "NOAUTH")
	expectOutcome(t, f.Nodes, "default "+defaultPassword, "PING", "PONG")
}

func TestACLFileIsLoadedAndSavedOnlyInTheDataDirectory(t *testing.T) {
	t.Parallel()
	const lines, admin = "user app on >pw +ping +echo\n", "default " + defaultPassword
	outside := writeUsers(t, lines)
	f := startGuarded(t, alone, "--aclfile", outside)
	node := f.Nodes[0]
	link := filepath.Join(node.Dir, "link")
	must(t, os.Symlink(filepath.Dir(outside), link))
	restartWith := func(aclfile string) {
		node.Args = append(node.Args, "--aclfile", aclfile)
		must(t, node.Restart())
	}
	for _, path := range []string{outside, "link/users.acl"} {
		restartWith(path)
		for _, line := range []string{"ACL SAVE", "CONFIG SET aclfile other", "CONFIG SET dir /", "CONFIG SET logfile other"} {
			expectOutcome(t, f.Nodes, admin, line, "ERR")
		}
		if text, _ := os.ReadFile(outside); string(text) != lines {
			t.Fatalf("the file has become %s", text)
		}
	}

	must(t, os.WriteFile(outside, []byte("user new on >pw +ping\nuser bad on >my hunter2\n"), 0o600))
	if err := node.Do(t.Context(), "ACL", "LOAD").Err(); err == nil || !strings.HasSuffix(err.Error(), "users.acl:2: rule 3: Syntax error") {
		t.Errorf("a bad file gives %v", err)
	}
	expectOutcome(t, f.Nodes, "new pw", "PING", "WRONGPASS")
	must(t, os.WriteFile(outside, []byte("user new on >pw +ping +echo\n"), 0o600))
	awaitOutcome(t, f.Nodes, admin, "ACL LOAD", "OK")
	expectOutcome(t, f.Nodes, "app pw", "PING", "WRONGPASS")
	expectOutcome(t, f.Nodes, "", "PING", "NOAUTH")

	// Neither what was loaded nor what was saved counts as an edit at the next start.
	f.do("ACL", "SETUSER", "new", "-echo")
	must(t, os.Rename(outside, filepath.Join(node.Dir, "users.acl")))
	restartWith("users.acl")
	expectOutcome(t, f.Nodes, "new pw", "ECHO a", "NOPERM")
	f.do("ACL", "SETUSER", "saved", "on", ">pw", "+ping")
	f.do("ACL", "SAVE")
	f.do("ACL", "DELUSER", "saved")
	must(t, node.Restart())
	expectOutcome(t, f.Nodes, "saved pw", "PING", "WRONGPASS")
	f.do("ACL", "LOAD")
	expectOutcome(t, f.Nodes, "saved pw", "PING", "PONG")
}

func TestNodeDoesNotStartWithUnsafeUsers(t *testing.T) {
	t.Parallel()
	for want, flags := range map[string][]string{
		"users.acl:2: a line should start":  {"--aclfile", writeUsers(t, "user a\n>hunter2\n")},
		"command line: user: rule 2":        {"--user", "a", "on", "<hunter2"},
		"aclfile: open":                     {"--aclfile", "missing.acl"},
		"cannot be combined with user":      {"--user", "a", "--aclfile", "users.acl"},
		"set the same cluster-secret on ev": {"--user", "default", "on", ">hunter2", "--cluster-enabled", "yes"},
	} {
		port, release, err := localcluster.ReservePort()
		must(t, err)
		args := append([]string{"serve", "--port", fmt.Sprint(port), "--dir", t.TempDir()}, flags...)
		output, err := exec.CommandContext(patiently(t), program, args...).CombinedOutput()
		if release(); err == nil || !strings.Contains(string(output), want) || strings.Contains(string(output), "hunter2") {
			t.Errorf("%q gives %v: %s", flags, err, output)
		}
	}
}

func TestTheDefaultUserIsNotRestrictedBesideAnOpenPeerPort(t *testing.T) {
	t.Parallel()
	lone := start(t, alone).Nodes[0]
	must(t, lone.Do(patiently(t), "CONFIG", "SET", "requirepass", "hunter2").Err())
	must(t, lone.Terminate(patiently(t)))
	mentions(t, exits(t, 1, "serve", "--dir", lone.Dir, "--port", fmt.Sprint(lone.Port), "--join", lone.Addr), "set the same cluster-secret")

	start(t, singleShard).play(func(s *scene) {
		c := s.dial(s.Nodes[0], 2)
		for _, line := range []string{"CONFIG SET requirepass hunter2", "ACL SETUSER default off", "ACL SETUSER default -flushall"} {
			mentions(t, c.send(line).next().Text, "cluster-secret")
		}
		c.send("ACL SETUSER other on >hunter2").gets("+OK")
		s.dial(s.Nodes[1], 2).send("PING").gets("+PONG")
	})
}
