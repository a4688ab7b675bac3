package command

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"flotilla/internal/oracle"
	"flotilla/rdb"
	"flotilla/resp"
	"flotilla/store"
)

var (
	rewriteFlag = flag.Bool("rewrite", false, "rewrite the transcripts and docs/commands.md instead of checking them")
	stepsFlag   = flag.Int("steps", 3000, "how many commands each random test sends")
)

// testNode is a keyspace that is driven as the server drives one. It is an oracle.Server.
type testNode struct {
	Context
	NopObserver
	prepared Request
	events   []string // "db name key", for every class but EventKeyMiss
}

func newTestNode(t testing.TB, proto int) *testNode {
	n := &testNode{Context: Context{
		Keyspace: store.New(16), NowUnixMs: time.Now().UnixMilli(), Reply: &resp.Writer{Proto: proto},
		Effects: &Effects{}, Settings: DefaultSettings(), MayBlock: true,
	}}
	n.Observer = n
	t.Cleanup(n.Keyspace.Close)
	return n
}

func (n *testNode) Event(class EventClass, name string, db int, key []byte) {
	if class != EventKeyMiss {
		n.events = append(n.events, fmt.Sprintf("%d %s %s", db, name, key))
	}
}

// Do runs a command. One that blocks times out at once.
func (n *testNode) Do(words ...string) (oracle.Reply, error) {
	args := toArgs(words...)
	n.Reply.Buf, n.Blocked = n.Reply.Buf[:0], nil
	if refusal := n.prepared.Prepare(args, nil); refusal != "" {
		n.Reply.Error(refusal)
	} else if n.Execute(&n.prepared); n.Blocked != nil {
		n.Reply.NullArray()
	}
	replies, err := readReplies(n.Reply.Buf)
	if err != nil || len(replies) != 1 {
		return oracle.Reply{}, fmt.Errorf("not exactly one reply: %.200q", n.Reply.Buf)
	}
	return replies[0], nil
}

func toArgs(words ...string) (args [][]byte) {
	for _, word := range words {
		args = append(args, []byte(word))
	}
	return args
}

func readReplies(data []byte) (replies []oracle.Reply, err error) {
	source := bytes.NewReader(data)
	for r := bufio.NewReaderSize(source, 64); err == nil && r.Buffered()+source.Len() > 0; {
		var reply oracle.Reply
		reply, err = oracle.ReadReply(r)
		replies = append(replies, reply)
	}
	return replies, err
}

// copies returns a node that has replayed all n's effects with a clock that is far
// ahead, and one loaded from a snapshot of n. Both must have n's digest.
func (n *testNode) copies(t *testing.T) (replayed, loaded *testNode) {
	t.Helper()
	replayed, loaded = newTestNode(t, n.Reply.Proto), newTestNode(t, n.Reply.Proto)
	replayed.NowUnixMs = 1 << 50
	if err := replayed.Replay(n.Effects.Buf); err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	snapshot := n.Keyspace.BeginSnapshot()
	defer snapshot.Close()
	if err := rdb.Save(&file, snapshot, new(sync.Mutex), nil); err != nil {
		t.Fatal(err)
	}
	if _, err := rdb.Load(&file, loaded.Keyspace); err != nil {
		t.Fatal(err)
	}
	for name, other := range map[string]*testNode{"replayed": replayed, "loaded": loaded} {
		other.NowUnixMs, other.DB = n.NowUnixMs, n.DB
		if Digest(other.Keyspace) != Digest(n.Keyspace) {
			t.Fatalf("the %s copy differs in %q", name, differingKeys(n.Keyspace, other.Keyspace))
		}
	}
	return replayed, loaded
}

func differingKeys(a, b *store.Keyspace) (names []string) {
	for db := range a.Databases() {
		for _, side := range []*store.Keyspace{a, b} {
			for e := range side.DB(db).All() {
				if name := e.Key().Name; DigestValue(a.DB(db), name) != DigestValue(b.DB(db), name) {
					names = append(names, fmt.Sprintf("%d %s", db, name))
				}
			}
		}
	}
	return names
}

// eachMix runs test on every family, with the commands for keys and lists beside it,
// and then on all the given families together.
func eachMix(t *testing.T, all []*oracle.Family, test func(*testing.T, []*oracle.Family)) {
	for _, f := range oracle.Families() {
		t.Run(f.Name, func(t *testing.T) { test(t, []*oracle.Family{f, f, f, f, f, f, oracle.Keys, oracle.Lists}) })
	}
	t.Run("all", func(t *testing.T) { test(t, all) })
}
