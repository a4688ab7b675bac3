//go:build peers

package command

import (
	"slices"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
)

// TestTableMatchesRedis checks that each row is described as Redis describes it. Redis
// 7.4 lies between the peers, so any one of them may vouch for each part.
func TestTableMatchesRedis(t *testing.T) {
	var peers []*oracle.Conn
	for _, name := range []string{"redis72", "redis88", "valkey91"} {
		peers = append(peers, oracle.Dial(t, oracle.StartRedis(t, name), 3))
	}
	node := newTestNode(t, 3)
	for _, spec := range All() {
		if strings.HasPrefix(spec.Name, "flotilla") || spec.Group == GroupBloom { // a module's, in Redis
			continue
		}
		if !spec.Exists(false) { // e2e compares those with a Sentinel's
			continue
		}
		if spec.Name == "migrate" { // only ever refused, so it has no keys to be routed by
			continue
		}
		got := oracle.Must(t, node, "COMMAND", "INFO", spec.Name).Elements[0]
		var infos []oracle.Reply
		for _, peer := range peers {
			if info := oracle.Must(t, peer, "COMMAND", "INFO", spec.Name).Elements[0]; !info.Null {
				infos = append(infos, withoutNotes(info))
			}
		}
		for i, part := range []string{"name", "arity", "flags", "first key", "last key", "key step", "categories", "tips", "key specs"} {
			if part == "arity" && (spec.Name == "replicaof" || spec.Name == "slaveof") { // they also take FORCE
				continue
			}
			if !slices.ContainsFunc(infos, func(info oracle.Reply) bool { return oracle.Equal(got.Elements[i], info.Elements[i]) }) {
				t.Errorf("%s: %s %v, but the peers say %v", spec.Name, part, got.Elements[i], infos)
			}
		}
	}
}

// withoutNotes drops the prose from a command's key specs.
func withoutNotes(info oracle.Reply) oracle.Reply {
	specs := info.Elements[8].Elements
	for i, spec := range specs {
		if spec.Elements[0].Text == "notes" {
			specs[i].Elements = spec.Elements[2:]
		}
	}
	return info
}

func TestKeysMatchRedis(t *testing.T) {
	node, redis := newTestNode(t, 3), oracle.Dial(t, oracle.StartRedis(t, "redis72"), 3)
	g := oracle.NewGenerator(testseed.Choose(t), oracle.Established()...)
	for range *stepsFlag {
		step := g.Next()
		if reply, _ := node.Do(step.Args...); reply.IsError() {
			continue // Redis has two ways to find keys, which differ on malformed commands
		}
		if strings.EqualFold(step.Args[0], "SINTERSTORE") {
			continue // Redis 7.2 says that it reads its destination; 7.4 does not
		}
		step = oracle.Step{Args: append([]string{"COMMAND", "GETKEYSANDFLAGS"}, step.Args...), Command: &oracle.Command{}}
		if err := step.Check(node, redis); err != nil {
			t.Fatal(err)
		}
	}
}
