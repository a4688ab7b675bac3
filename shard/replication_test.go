package shard

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

// readFeed returns the stream from an offset up to a command.
func readFeed(t *testing.T, m *testCopy, history string, offset int64, end string) string {
	t.Helper()
	var feed *Feed
	eventually(t, "a feed", func() bool {
		feed, _ = m.ResumeFeed(history, offset)
		return feed != nil
	})
	defer feed.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(feed.Send(ctx, bufio.NewWriter(out))) }()
	var stream strings.Builder
	for lines := bufio.NewReader(in); !strings.HasSuffix(stream.String(), end+"\r\n"); {
		line, err := lines.ReadString('\n')
		must(t, err)
		stream.WriteString(line)
	}
	return stream.String()
}

func TestFeedsSkipWhatEveryCopySkips(t *testing.T) {
	c := newCluster(t, "a")
	c.commit("SET first 1")
	m := c.leader()
	m.mu.Lock()
	at, term := m.committed, m.own.term
	m.mu.Unlock()
	stray := []byte("*2\r\n$3\r\nDEL\r\n$5\r\nstray\r\n")
	for _, skipped := range []chunk{
		{kind: useReport},
		{lastChunk, position{at.epoch - 1, at.offset}, stray},
		{partialChunk, at, stray}, // whose last never comes
		{lastChunk, position{at.epoch, at.offset + 1000}, stray},
	} {
		must(t, m.group.Propose(term, skipped.encode()))
	}
	eventually(t, "the next epoch", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.committed.epoch > at.epoch
	})
	c.commit("SET large "+strings.Repeat("x", 2*maxChunkBytes), "SET last end")

	history, from, to := m.Backlog()
	whole := readFeed(t, m, history, from, "end")
	if from != 0 || int64(len(whole)) != to || strings.Contains(whole, "stray") {
		t.Fatalf("offsets %d to %d are %d bytes: %.200q", from, to, len(whole), whole)
	}
	for _, offset := range []int64{at.offset, int64(strings.LastIndex(whole, "*"))} {
		if rest := readFeed(t, m, history, offset, "end"); rest != whole[offset:] {
			t.Errorf("from %d: %.200q", offset, rest)
		}
	}
}

func TestAHalfLoadedShardServesNothingThroughAFailover(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.commit("SET old data")
	old := c.undisturbed(func(leader *testCopy) bool {
		if _, err := leader.Follow(t.Context(), "source:1", true); err != nil {
			return false
		}
		inflow, err := leader.AwaitInflow(t.Context())
		must(t, err)
		half := []byte("*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$1\r\nv\r\n")
		return errors.Join(inflow.BeginLoad("history"), inflow.Load(half), inflow.Record(func(*Upstream) {})) == nil
	})
	c.stop(old)
	for _, m := range c.others(old) {
		eventually(t, "the load to be known", func() bool { return m.Upstream().IsLoading })
		if _, err := m.OpenImage(t.Context()); !errors.Is(err, ErrLoading) || !errors.Is(m.do(StaleRead, "DBSIZE").refusal, ErrLoading) {
			t.Errorf("%s shows half the data; an image gave %v", m.id, err)
		}
	}
	for force, want := range []error{ErrLoading, nil} {
		eventually(t, "the verdict on a cutover", func() bool {
			_, err := c.leader().Follow(t.Context(), "", force == 1)
			return errors.Is(err, want)
		})
	}
	c.expect("DBSIZE", ":0")
}

// follow has a leader follow "source:1", from an offset.
func follow(t *testing.T, leader *testCopy, offset int64) (*Inflow, error) {
	if _, err := leader.Follow(t.Context(), "source:1", false); err != nil {
		return nil, err
	}
	inflow, err := leader.AwaitInflow(t.Context())
	must(t, err)
	return inflow, inflow.Record(func(u *Upstream) { *u = Upstream{Addr: u.Addr, History: "history", Offset: offset, Link: Connected} })
}

func TestOnlyACommittedOffsetOfTheSourceIsShown(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	old := c.undisturbed(func(leader *testCopy) bool {
		inflow, err := follow(t, leader, 100)
		if err == nil {
			c.network.Isolate(leader.id)
			_, err = inflow.Write(func(_ *Run, u *Upstream) { u.Offset = 200 })
		}
		return err == nil
	})
	for _, m := range []*testCopy{old, c.leader(old)} {
		if offset := m.Upstream().Offset; offset != 100 {
			t.Errorf("%s shows offset %d", m.id, offset)
		}
	}
}

func TestADirectiveDoesNotUndoTheCutoverFromASourceThatACommandNamed(t *testing.T) {
	c := newCluster(t, "a")
	m := c.leader()
	_, err := follow(t, m, 100)
	must(t, err)
	_, err = m.Follow(t.Context(), "", false)
	must(t, err)

	settings := *m.options.Settings.Load()
	settings.ReplicaOf = "source:1"
	m.options.Settings.Store(&settings)
	c.crash(m)()
	c.expect("SET after cutover", "+OK")
}
