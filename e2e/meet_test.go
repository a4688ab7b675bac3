package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/localcluster"
	"flotilla/slots"
)

// startLone runs nodes with cluster-enabled yes that know nothing of each other.
func startLone(t *testing.T, nodes int, flags ...string) *fleet {
	t.Helper()
	f := prepare(t, shape{name: "lone", nodes: nodes, sharded: true}, flags...)
	for _, node := range f.Nodes {
		setFlag(node, "--join", "")
	}
	must(t, f.Start())
	for _, node := range f.Nodes {
		must(t, node.WaitServing(patiently(t)))
	}
	return f
}

// setFlag changes a flag for the node's next start. An empty value removes it.
func setFlag(node *localcluster.Node, name, value string) {
	if at := slices.Index(node.Args, name); at >= 0 {
		node.Args = slices.Delete(node.Args, at, at+2)
	}
	if value != "" {
		node.Args = append(node.Args, name, value)
	}
}

// answerOf returns a node's reply, or its error, as text.
func answerOf(t *testing.T, node *localcluster.Node, args ...any) string {
	reply, err := node.Do(patiently(t), args...).Result()
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(reply)
}

func answers(t *testing.T, node *localcluster.Node, want string, args ...any) {
	t.Helper()
	if got := answerOf(t, node, args...); !strings.Contains(got, want) {
		t.Fatalf("%v at %s: got %q, want %q", args, node.Addr, got, want)
	}
}

func meets(t *testing.T, node, other *localcluster.Node, want string) {
	t.Helper()
	answers(t, node, want, "CLUSTER", "MEET", "127.0.0.1", other.Port)
}

func myID(t *testing.T, node *localcluster.Node) string { return answerOf(t, node, "CLUSTER", "MYID") }

func awaitHealthy(t *testing.T, nodes ...*localcluster.Node) {
	t.Helper()
	for _, node := range nodes {
		if output, err := node.Status(t.Context(), patience); err != nil {
			t.Fatalf("%s: %v\n%s", node.Addr, err, output)
		}
	}
}

// shows waits until a node's own line of CLUSTER NODES ends in the given slots.
func shows(t *testing.T, node *localcluster.Node, ranges string) {
	t.Helper()
	eventually(t, node.Addr+" to show "+ranges, func(context.Context) error {
		text := answerOf(t, node, "CLUSTER", "NODES")
		for line := range strings.Lines(text) {
			if strings.Contains(line, "myself") && strings.Join(strings.Fields(line)[8:], " ") == ranges {
				return nil
			}
		}
		return fmt.Errorf("%s", text)
	})
}

func TestMeetingNodesKeepTheirIDsAndSlots(t *testing.T) {
	t.Parallel()
	f := startLone(t, 4)
	a, b, c, d := f.Nodes[0], f.Nodes[1], f.Nodes[2], f.Nodes[3]
	ids := []string{myID(t, a), myID(t, b), myID(t, c), myID(t, d)}
	const key = "b" // in slot 3300
	answers(t, a, "OK", "CLUSTER", "ADDSLOTSRANGE", 0, 4999)
	answers(t, b, "OK", "CLUSTER", "ADDSLOTSRANGE", 5000, 9999)
	answers(t, c, "OK", "CLUSTER", "ADDSLOTSRANGE", 10000, 16383)
	answers(t, d, "OK", "CLUSTER", "ADDSLOTS", 3300)
	answers(t, a, "OK", "SET", key, "first")
	answers(t, d, "OK", "SET", key, "other")

	meets(t, d, a, "This node: it holds keys. The other: it holds keys")
	answers(t, d, "other", "GET", key)
	answers(t, d, "containing keys", "CLUSTER", "RESET")
	answers(t, d, "1", "DEL", key)
	meets(t, d, a, "slot 3300 is assigned on both sides")
	answers(t, d, "OK", "CLUSTER", "RESET")

	meets(t, b, a, "OK")
	meets(t, a, c, "OK") // the one that stands alone joins, whichever is told
	meets(t, d, c, "OK")
	meets(t, d, a, "OK")
	f.healthy()
	f.Kill()
	must(t, f.Start())
	f.healthy()
	for i, ranges := range []string{"0-4999", "5000-9999", "10000-16383", ""} {
		shows(t, f.Nodes[i], ranges)
		answers(t, f.Nodes[i], ids[i], "CLUSTER", "MYID")
	}

	answers(t, a, "OK", "CLUSTER", "SETSLOT", 3300, "MIGRATING", ids[3])
	answers(t, a, "[]", "CLUSTER", "GETKEYSINSLOT", 3300, 10)
	answers(t, a, "OK", "CLUSTER", "SETSLOT", 3300, "STABLE")
	answers(t, a, "[b]", "CLUSTER", "GETKEYSINSLOT", 3300, 10)
	answers(t, b, "OK", "CLUSTER", "SETSLOT", 3300, "NODE", ids[3])
	shows(t, d, "3300")
	answers(t, d, "first", "GET", key)
	answers(t, b, "OK", "CLUSTER", "SETSLOT", 3300, "NODE", ids[0])

	// A node that has left can come back, under the same id.
	answers(t, a, "OK", "CLUSTER", "FORGET", ids[3])
	answers(t, b, "OK", "CLUSTER", "FORGET", ids[3])
	answers(t, d, "OK", "CLUSTER", "RESET", "SOFT")
	answers(t, d, "cluster_known_nodes:1\r", "CLUSTER", "INFO")
	answers(t, a, "cluster_known_nodes:3\r", "CLUSTER", "INFO")
	answers(t, a, "2 nodes would be left for 3 copies", "CLUSTER", "FORGET", ids[2])
	meets(t, d, b, "OK")
	f.healthy()
	answers(t, d, ids[3], "CLUSTER", "MYID")
	if got := f.do("GET", key).Val(); got != "first" {
		t.Errorf("the key is %v", got)
	}
}

func TestAMeetingSurvivesACrashOfEitherSide(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	const nodes = 6
	f := startLone(t, nodes)
	first := f.Nodes[0]
	for i, node := range f.Nodes {
		share := slots.Range{First: slots.Slot(i * slots.Count / nodes), Last: slots.Slot((i+1)*slots.Count/nodes - 1)}
		answers(t, node, "OK", "CLUSTER", "ADDSLOTSRANGE", int(share.First), int(share.Last))
		id, ctx := myID(t, node), patiently(t)
		if node == first {
			continue
		}
		asked := make(chan error)
		go func() { asked <- node.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", first.Port).Err() }()
		time.Sleep(time.Duration(i*i) * 3 * time.Millisecond) // any moment will do
		victim := []*localcluster.Node{first, node, node}[i%3]
		must(t, victim.Restart())
		t.Logf("MEET with %s killed: %v", victim.Addr, <-asked)
		eventually(t, "the meeting", func(ctx context.Context) error {
			return node.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", first.Port).Err()
		})
		answers(t, node, id, "CLUSTER", "MYID")
		shows(t, node, share.String())
	}
	f.healthy()
}

// A tool plans its moves once, and knows nothing of a node that stands in for another.
func TestAReshardGoesOnWhileItsTargetLeadsItsSource(t *testing.T) {
	t.Parallel()
	start(t, sharded).play(func(s *scene) {
		key, home := s.key(0, "k"), s.leader(0)
		s.dial(home, 2).send("SET", key, "v").gets("+OK")
		standIn := s.handOver(0)
		source, target, setSlot := s.dial(home, 2), s.dial(standIn, 2), fmt.Sprint("CLUSTER SETSLOT ", slots.Of([]byte(key)))
		source.getsEventually("GET "+key, fmt.Sprint("-MOVED ", slots.Of([]byte(key)), " ", standIn.Addr))
		target.send(setSlot, "IMPORTING", myID(t, home)).gets("+OK")
		source.send(setSlot, "MIGRATING", myID(t, standIn)).gets("+OK")
		target.send(setSlot, "NODE", myID(t, standIn)).gets("+OK")
		target.getsEventually("GET "+key, `"v"`)
		target.send(setSlot, "IMPORTING", myID(t, home)).gets("-ERR I'm already the owner...")
		source.getsEventually(setSlot+" MIGRATING "+myID(t, standIn), "-ERR I'm not the owner...")
	})
}

func TestPlacingASlotOutlastsAnElectionOfTheMetadataGroup(t *testing.T) {
	t.Parallel()
	f := start(t, sharded.withProxy())
	asked, to := f.Nodes[0], f.Nodes[2] // the first node leads the metadata group
	ctx, id, placed := patiently(t), myID(t, to), make(chan error)
	f.Network.Isolate(asked)
	go func() { placed <- asked.Do(ctx, "CLUSTER", "SETSLOT", 10922, "NODE", id).Err() }()
	f.leader(0, f.others(asked)...)
	f.Network.Heal()
	must(t, <-placed)
	shows(t, to, "10922-16383")
}

func TestClusterCommandsSayWhyTheyRefuse(t *testing.T) {
	t.Parallel()
	node := startLone(t, 1).Nodes[0]
	id := myID(t, node)
	for _, step := range [][2]string{
		{"CLUSTER SETSLOT 7 NODE " + id, "OK"},
		{"CLUSTER SETSLOT 7 IMPORTING " + id, "ERR I'm already the owner of hash slot 7"},
		{"CLUSTER SETSLOT 8 MIGRATING " + id, "ERR I'm not the owner of hash slot 8"},
		{"CLUSTER SETSLOT 7 MIGRATING nobody", "ERR I don't know about node nobody"},
		{"CLUSTER SETSLOT 7 NODE nobody", "ERR Unknown node nobody"},
		{"CLUSTER SETSLOT 16384 STABLE", "ERR Invalid or out of range slot"},
		{"CLUSTER SETSLOT 7 NODE", "ERR Invalid CLUSTER SETSLOT action"},
		{"CLUSTER MEET nowhere 1", "ERR Invalid node address specified: nowhere:1"},
		{"CLUSTER MEET 127.0.0.1 x", "ERR Invalid base port specified: x"},
		{"CLUSTER MEET 127.0.0.1 60000", "ERR Invalid node address"},
		{fmt.Sprint("CLUSTER MEET 127.0.0.1 ", node.Port), "OK"},
		{"CLUSTER FORGET " + id, "can't forget myself"},
		{"CLUSTER FORGET nobody", "ERR Unknown node nobody"},
		{"CLUSTER REPLICAS " + id, "[]"},
		{"CLUSTER SLAVES nobody", "ERR Unknown node nobody"},
		{"CLUSTER COUNT-FAILURE-REPORTS " + id, "0"},
		{"CLUSTER SAVECONFIG", "OK"},
		{"CLUSTER REPLICATE " + id, "CONFIG SET copies"},
		{"CLUSTER DELSLOTS 7", "CLUSTER SETSLOT"},
		{"CLUSTER DELSLOTSRANGE 7 7", "CLUSTER SETSLOT"},
		{"CLUSTER FLUSHSLOTS", "CLUSTER RESET"},
		{"CLUSTER BUMPEPOCH", "no configuration epochs"},
		{"CLUSTER SET-CONFIG-EPOCH 1", "no configuration epochs"},
		{"CLUSTER LINKS", "flotilla cluster status"},
		{fmt.Sprint("MIGRATE 127.0.0.1 ", node.Port, " key 0 10"), "DUMP and RESTORE"},
		{"CLUSTER RESET HARD", "empty the directory"},
		{"CLUSTER INFO", "cluster_slots_assigned:1\r"},
		{"CLUSTER RESET", "OK"},
		{"CLUSTER INFO", "cluster_slots_assigned:0\r"},
	} {
		var args []any
		for word := range strings.FieldsSeq(step[0]) {
			args = append(args, word)
		}
		answers(t, node, step[1], args...)
	}
}
