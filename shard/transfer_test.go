package shard

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"flotilla/command"
	"flotilla/raft"
	"flotilla/slots"
)

// mover takes slots from one shard to another, as the leader of the source's node does.
type mover struct {
	t              *testing.T
	source, target *cluster
	move           Move
	// at is called at each step that a try reaches, and with "streaming" for each piece.
	at                func(step Phase)
	largestPieceBytes int
}

const streaming Phase = "streaming"

func newMover(t *testing.T, moved slots.Ranges, copies ...raft.CopyID) *mover {
	t.Parallel()
	return &mover{
		t: t, source: newClusterWith(t, slots.Ranges{slots.Every}, copies...), target: newClusterWith(t, nil, copies...),
		move: Move{Slots: moved}, at: func(Phase) {},
	}
}

func (m *mover) stream() error {
	ctx := m.t.Context()
	arrival, err := m.target.leader().BeginImport(ctx, m.move)
	if err != nil {
		return err
	}
	m.at(Arriving)
	err = m.source.leader().Export(ctx, m.move, func(effects []byte) error {
		m.at(streaming)
		m.largestPieceBytes = max(m.largestPieceBytes, len(effects))
		return arrival.Write(ctx, effects)
	})
	if err != nil {
		return err
	}
	m.at(Frozen)
	if _, err = arrival.Own(ctx); err == nil {
		m.at(Owned)
	}
	return err
}

func (m *mover) step(side *cluster, next Phase) (phase Phase) {
	eventually(m.t, "a step", func() bool {
		var err error
		phase, err = side.leader().Step(m.t.Context(), m.move, next)
		return err == nil
	})
	return phase
}

// try makes one attempt, and reports whether the slots moved. The target's log decides, whatever became of the stream.
func (m *mover) try() (hasLanded bool) {
	m.move.ID++
	if err := m.stream(); err != nil {
		m.t.Logf("move %d: %v", m.move.ID, err)
	}
	last := Thawed
	if m.step(m.target, Aborted) == Owned {
		last = Released
	}
	if got := m.step(m.source, last); got != last {
		m.t.Fatalf("the source is %s, not %s", got, last)
	}
	m.at(last)
	return last == Released
}

func (m *mover) land() {
	for !m.try() {
		if m.move.ID == 10 {
			m.t.Fatal("the move does not land")
		}
	}
}

// owners returns the serving copies that own a slot.
func (m *mover) owners(slot slots.Slot) (owners []*testCopy) {
	for _, c := range append(m.source.others(nil), m.target.others(nil)...) {
		if run, _, err := c.BeginFor(slot, Read); err == nil {
			run.End()
			owners = append(owners, c)
		}
	}
	return owners
}

func repeat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(" " + strings.ReplaceAll(format, "#", strconv.Itoa(i)))
	}
	return text.String()
}

const farFuture = "4000000000000"

// everyType makes a key of each type with size elements, and returns reads that show what a digest does not.
func everyType(prefix string, size int) (writes, reads []string) {
	key := func(line string) string { return strings.ReplaceAll(line, "@", prefix) }
	writes = []string{
		key("DEL @list @stream @bloom"), // an election may have them run twice
		key("SET @string ") + strings.Repeat("0123456789abcdefghij", size),
		key("RPUSH @list") + repeat(size, "a-rather-long-element-# #"),
		key("SADD @set") + repeat(size, "a-rather-long-member-#"),
		key("SADD @ints") + repeat(size, "#"),
		key("HSET @hash") + repeat(size, "field# value#"),
		key("HPEXPIREAT @hash " + farFuture + " FIELDS 2 field0 field2"),
		key("ZADD @zset inf top -inf bottom") + repeat(size, "#.1e-7 a-rather-long-member-#"),
		key("PFADD @hyperloglog") + repeat(size, "#"),
		key("BF.MADD @bloom") + repeat(size, "#"),
		key("SETBIT @bitmap ") + strconv.Itoa(200*size) + " 1",
	}
	for i := range size / 3 {
		writes = append(writes, key(fmt.Sprintf("XADD @stream %d-1 field %d", i+1, i)))
	}
	writes = append(writes, key("XGROUP CREATE @stream group 0"), key("XREADGROUP GROUP group reader COUNT 2 STREAMS @stream >"), key("XDEL @stream 1-1"))
	reads = []string{key("HPEXPIRETIME @hash FIELDS 3 field0 field1 field2"), key("XINFO STREAM @stream FULL"), key("BF.INFO @bloom")}
	for _, name := range []string{"string", "list", "set", "hash", "zset", "stream"} {
		writes, reads = append(writes, key("PEXPIREAT @"+name+" "+farFuture)), append(reads, key("PEXPIRETIME @"+name))
	}
	return writes, reads
}

func contentOf(m *testCopy, reads []string) (content string) {
	o := m.within(StaleRead, func(c *client) {
		c.do(reads...)
		content = fmt.Sprintf("%d keys, digest %x, ", c.Inspect().DB(0).Len(), command.Digest(c.Inspect()))
	})
	return content + o.replies
}

func TestKeysArriveWholeUnderWrites(t *testing.T) {
	m := newMover(t, slots.Ranges{slots.Every}, "a", "b")
	var reads []string
	for prefix, size := range map[string]int{"small-": 9, "medium-": 600, "large-": 30_000} {
		writes, more := everyType(prefix, size)
		if replies := m.source.commit(writes...); strings.Contains(replies, "-ERR") {
			t.Fatalf("filling: %.200s", replies[strings.Index(replies, "-ERR"):])
		}
		reads = append(reads, more...)
	}
	const crowd = 40_000 // in one slot
	m.source.commit("MSET" + repeat(crowd, "{crowd}# #"))

	var want string
	random := m.source.random
	m.at = func(step Phase) {
		switch step {
		case streaming:
			if keys := m.target.commit("DBSIZE", "RANDOMKEY", "SCAN 0"); keys != ":0 $-1 *2 $1 0 *0" {
				t.Errorf("arriving keys show: %.100s", keys)
			}
			m.source.leader().within(Write, func(c *client) {
				for i := 0; i < 40 && c.Owns(0); i++ {
					prefix, n := []string{"small-", "medium-", "large-"}[random.IntN(3)], strconv.Itoa(random.IntN(crowd))
					lines := []string{
						"RPUSH @list #", "LPOP @list", "SADD @set #", "SPOP @set", "HINCRBY @hash # 1", "ZINCRBY @zset 1 #", "APPEND @string #",
						"XADD @stream * n #", "XADD @stream * n #;XREADGROUP GROUP group other COUNT 1 STREAMS @stream >", "SET new# # EX 1000",
						"INCR {crowd}#", "DEL {crowd}#", "RENAME {crowd}# {crowd}renamed#", "RPUSH {crowd}list #", "MSET {crowd}a# 1 {crowd}b# 2",
					}
					c.do(strings.Split(strings.NewReplacer("@", prefix, "#", n).Replace(lines[random.IntN(len(lines))]), ";")...)
				}
			})
		case Frozen:
			m.source.leader().within(Read, func(c *client) { c.Inspect().Hide(nil) })
			want = contentOf(m.source.leader(), reads)
		}
	}
	m.land()
	for _, c := range m.target.others(nil) {
		// Every read above finds an entry, and so has an effect that says when its consumer was seen.
		eventually(t, "the keys on "+string(c.id), func() bool { return !strings.HasPrefix(contentOf(c, nil), "0 keys") })
		if got := contentOf(c, reads); got != want {
			t.Errorf("%s has\n%s\nbut the source had\n%s", c.id, got, want)
		}
	}
	m.source.expect("DBSIZE", ":0")
	if m.largestPieceBytes > 2*pieceBytes {
		t.Errorf("the target executed %d bytes at once", m.largestPieceBytes)
	}
}

func TestFrozenKeysAreNeitherCountedNorListed(t *testing.T) {
	slot := slots.Of([]byte("moved"))
	m := newMover(t, slots.Ranges{{First: slot, Last: slot}}, "a")
	m.source.commit("MSET staying 1" + repeat(100, "{moved}# #"))
	m.at = func(step Phase) {
		switch step {
		case Frozen, Owned:
			m.source.expect("DBSIZE", ":1")
			m.source.expect("KEYS *", "*1 $7 staying")
			m.source.expect("SCAN 0", "*2 $1 0 *1 $7 staying")
			m.source.expect("RANDOMKEY", "$7 staying")
			m.source.leader().within(Read, func(c *client) {
				if summary := c.Summary(); summary.Keys() != 101 || summary.Databases[0].Keys != 1 {
					t.Errorf("the source reports that it holds %d keys, and serves %d", summary.Keys(), summary.Databases[0].Keys)
				}
			})
			if m.move.ID == 1 {
				m.step(m.target, Aborted)
			}
		case Thawed:
			m.source.expect("DBSIZE", ":101")
		}
	}
	m.land()
}

// The target may have renewed it.
func TestAFrozenKeyDoesNotExpire(t *testing.T) {
	m := newMover(t, slots.Ranges{slots.Every}, "a")
	m.source.commit("SET key 1 EX 1000")
	m.at = func(step Phase) {
		if source := m.source.leader(); step == Owned {
			source.skew.Store(int64(time.Hour))
			source.expire()
			source.within(Read, func(c *client) {
				if c.Summary().Keys() != 1 {
					t.Error("the key has gone")
				}
			})
		}
	}
	m.land()
}

func TestOtherKeysExpireDuringAMove(t *testing.T) {
	slot := slots.Of([]byte("moved"))
	m := newMover(t, slots.Ranges{{First: slot, Last: slot}}, "a")
	m.source.commit("SET moved 1 EX 1000", "SET staying 1 EX 2000")
	m.at = func(step Phase) {
		if source := m.source.leader(); step == Owned {
			source.skew.Store(int64(time.Hour))
			eventually(t, "the key that stays to expire", func() bool { return m.source.commit("DBSIZE") == ":0" })
			if held := source.Summary().Keys(); held != 1 {
				t.Errorf("the source holds %d keys, and not just the frozen one", held)
			}
		}
	}
	m.land()
}

func TestAFlushOfNothingButFrozenKeysReachesEveryCopy(t *testing.T) {
	m := newMover(t, slots.Ranges{slots.Every}, "a", "b")
	m.source.commit("SET key 1")
	m.at = func(step Phase) {
		if step == Frozen {
			m.source.commit("FLUSHALL")
			m.step(m.target, Aborted)
		}
	}
	if m.try() {
		t.Error("an aborted move landed")
	}
	m.source.converge()
}

func TestAKeyThatIsDueArrivesAndThenExpires(t *testing.T) {
	m := newMover(t, slots.Ranges{slots.Every}, "a")
	m.source.commit("SET text 1 EX 1000", "RPUSH list 1", "EXPIRE list 1000", "HSET hash due 1 kept 2", "HEXPIRE hash 1000 FIELDS 1 due")
	m.target.leader().skew.Store(int64(time.Hour))
	m.at = func(step Phase) {
		if step == Frozen {
			m.target.leader().expire()
			m.target.leader().within(Read, func(c *client) {
				if held := c.Inspect().DB(0).SlotLen(slots.Of([]byte("list"))); held != 1 {
					t.Error("a key expired while it was arriving")
				}
			})
		}
	}
	m.land()
	m.target.leader().skew.Add(int64(time.Minute)) // the longest that a hidden key is put off
	eventually(t, "the keys to expire", func() bool { return m.target.commit("DBSIZE") == ":1" })
	m.target.expect("HKEYS hash", "*1 $4 kept")
}

func TestAFlushOfEitherSideAbortsAMove(t *testing.T) {
	for side, keysLeft := range map[string]string{"source": ":0", "target": ":100"} {
		t.Run(side, func(t *testing.T) {
			m := newMover(t, slots.Ranges{slots.Every}, "a")
			m.source.commit("MSET" + repeat(100, "key# #"))
			flushed := map[string]*cluster{"source": m.source, "target": m.target}[side]
			m.at = func(step Phase) {
				if step == streaming && m.move.ID == 1 {
					flushed.commit("FLUSHALL")
				}
			}
			if m.try() {
				t.Error("the move landed")
			}
			m.land()
			m.target.expect("DBSIZE", keysLeft)
		})
	}
}

func TestTheFirstVerdictStands(t *testing.T) {
	m := newMover(t, slots.Ranges{slots.Every}, "a")
	m.source.commit("SET key 1")
	m.at = func(step Phase) {
		if step == Frozen && m.move.ID == 1 {
			m.step(m.target, Aborted)
		}
	}
	if m.try() {
		t.Error("an aborted move landed")
	}
	if _, err := m.target.leader().BeginImport(t.Context(), m.move); !errors.Is(err, errAlreadyBegun) {
		t.Errorf("beginning an aborted move again: %v", err)
	}
	m.source.expect("GET key", "$1 1")
	m.target.expect("EXISTS key", ":0")

	aborted := m.move
	m.land()
	if _, err := m.target.leader().Step(t.Context(), aborted, Aborted); !errors.Is(err, errStaleMove) {
		t.Errorf("a late step of an earlier move: %v", err)
	}
	if phase := m.step(m.source, Thawed); phase != Released {
		t.Errorf("a released move is %s", phase)
	}
	m.target.expect("GET key", "$1 1")
}

// appendUntilStopped pushes 1, 2, 3 and so on to a list, wherever it is served, and returns the verdict on each.
func (m *mover) appendUntilStopped(key string) (stop func() map[string]error) {
	verdicts, stopped := map[string]error{}, make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		slot := slots.Of([]byte(key))
		for n := 0; ; {
			select {
			case <-stopped:
				return
			case <-m.t.Context().Done():
				return
			case <-time.After(time.Millisecond):
			}
			for _, owner := range m.owners(slot) {
				n++
				var hasRun bool
				o := owner.within(Write, func(c *client) {
					if hasRun = c.Owns(slot); hasRun {
						c.do(fmt.Sprint("RPUSH ", key, " v", n))
					}
				})
				if hasRun {
					verdicts[fmt.Sprint("v", n)] = o.wait()
				}
			}
		}
	})
	m.t.Cleanup(writing.Wait)
	return func() map[string]error {
		close(stopped)
		writing.Wait()
		return verdicts
	}
}

func TestAMoveSurvivesTheLossOfEitherLeaderAtEachStep(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"source", "target"} {
		for _, fatal := range []Phase{Arriving, streaming, Frozen, Owned, Released} {
			t.Run(side+"/"+string(fatal), func(t *testing.T) {
				slot := slots.Of([]byte("moved"))
				m := newMover(t, slots.Ranges{{First: slot, Last: slot}}, "a", "b", "c")
				victim := map[string]*cluster{"source": m.source, "target": m.target}[side]
				// Snapshots are taken throughout, so the lost leader comes back from one that has the move half done.
				victim.retention.Store(&raft.Retention{MinBytes: 1})
				m.source.commit("MSET"+repeat(5000, "{moved}# #"), "SET staying 1")
				stop := m.appendUntilStopped("{moved}list")
				var restart func() *testCopy
				m.at = func(step Phase) {
					if step == fatal && restart == nil {
						restart = victim.crash(victim.leader())
					}
				}
				m.land()
				restart()
				verdicts := stop()

				m.target.commit("RPUSH {moved}list last")
				times := map[string]int{}
				for word := range strings.FieldsSeq(m.target.commit("LRANGE {moved}list 0 -1")) {
					times[word]++
				}
				for value, err := range verdicts {
					if n := times[value]; n > 1 || n == 0 && err == nil || n == 1 && errors.Is(err, ErrLost) {
						t.Errorf("%s, with the verdict %v, is in the list %d times", value, err, n)
					}
				}
				m.target.expect("DBSIZE", ":5001")
				m.source.expect("KEYS *", "*1 $7 staying")
				for shard, isOwner := range map[*cluster]bool{m.source: false, m.target: true} {
					shard.converge()
					for _, c := range shard.others(nil) {
						c.within(StaleRead, func(run *client) {
							if run.Owns(slot) != isOwner {
								t.Errorf("%s disagrees about owning the slot: it should be %v", c.id, isOwner)
							}
						})
					}
				}
			})
		}
	}
}

// A dump of both shards would miss the slots or hold them twice, if it kept an image from before a step.
func TestEveryStepOfAMovePutsEarlierImagesInDoubt(t *testing.T) {
	m := newMover(t, slots.Ranges{slots.Every}, "a")
	m.move.ID = 1
	for _, each := range []struct {
		side *cluster
		next Phase
	}{{m.target, Arriving}, {m.source, Frozen}, {m.target, Owned}, {m.source, Released}} {
		image, err := each.side.leader().OpenImage(t.Context())
		must(t, err)
		if image.SlotsInDoubt() != (each.next == Released) {
			t.Errorf("before the step %s, the image's doubt is %v", each.next, image.SlotsInDoubt())
		}
		if m.step(each.side, each.next); !image.SlotsInDoubt() {
			t.Errorf("an image from before the step %s is in no doubt", each.next)
		}
		image.Close()
	}
}
