//go:build peers

package command

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
)

// TestAgainstRedis sends the same random commands to Flotilla and to Redis, and
// compares the replies, the keyspace events and the data that results.
func TestAgainstRedis(t *testing.T) {
	addrs := map[bool]string{}
	for newer, peer := range map[bool]string{false: "redis72", true: "redis88"} {
		addrs[newer] = oracle.StartRedis(t, peer, "--notify-keyspace-events", "EAn")
	}
	eachMix(t, oracle.Established(), func(t *testing.T, families []*oracle.Family) {
		for _, proto := range []int{2, 3} {
			t.Run(fmt.Sprintf("RESP%d", proto), func(t *testing.T) {
				compareWithRedis(t, addrs[families[0].Newer], proto, families)
			})
		}
	})
}

func compareWithRedis(t *testing.T, addr string, proto int, families []*oracle.Family) {
	node, redis, subscriber := newTestNode(t, proto), oracle.Dial(t, addr, proto), oracle.Dial(t, addr, 2)
	oracle.Must(t, redis, "FLUSHALL")
	oracle.Must(t, subscriber, "PSUBSCRIBE", "__keyevent@*")

	g := oracle.NewGenerator(testseed.Choose(t), families...)
	var steps []oracle.Step
	for range *stepsFlag {
		step := g.Next()
		steps = append(steps, step)
		node.NowUnixMs, node.events = time.Now().UnixMilli(), nil
		if err := step.Check(node, redis); err != nil {
			t.Fatalf("%v\nafter:\n%s", err, oracle.History(steps))
		}
		got, want := withoutExpiry(node.events), withoutExpiry(receiveEvents(t, subscriber))
		if step.Mirror == nil && !families[0].Newer && !slices.Equal(got, want) {
			t.Fatalf("events %q, want %q, after:\n%s", got, want, oracle.History(steps))
		}
	}

	node.copies(t)
	for node.ExpireDue(100) {
	}
	for db := range node.Keyspace.Databases() {
		oracle.Must(t, redis, "SELECT", strconv.Itoa(db))
		oracle.Must(t, redis, "SCAN", "0", "COUNT", "100000") // expires what is due
		for e := range node.Keyspace.DB(db).All() {
			name := e.Key().Name
			want := oracle.Must(t, redis, "DEBUG", "DIGEST-VALUE", string(name)).Elements[0].Text
			if fmt.Sprintf("%x", DigestValue(node.Keyspace.DB(db), name)) != want {
				t.Errorf("the value of %q, a %v in database %d, differs", name, e.Type(), db)
			}
		}
	}
	if fmt.Sprintf("%x", Digest(node.Keyspace)) != oracle.Must(t, redis, "DEBUG", "DIGEST").Text {
		t.Error("the digests differ")
	}
}

// receiveEvents returns the events so far, in the form of testNode.events.
func receiveEvents(t *testing.T, subscriber *oracle.Conn) (events []string) {
	message, err := subscriber.Do("PING")
	for ; err == nil && len(message.Elements) == 4; message, err = subscriber.Receive() {
		db, name, _ := strings.Cut(strings.TrimPrefix(message.Elements[2].Text, "__keyevent@"), "__:")
		events = append(events, db+" "+name+" "+message.Elements[3].Text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return events
}

// withoutExpiry drops the events whose moment depends on background work.
func withoutExpiry(events []string) []string {
	return slices.DeleteFunc(events, func(event string) bool { return strings.Contains(event, " expired ") })
}

// TestScoresAreSpelledAsInRedis covers doubles of every size, and the short
// decimals and binary fractions whose last digit is hardest to choose.
func TestScoresAreSpelledAsInRedis(t *testing.T) {
	node, redis := newTestNode(t, 3), oracle.Dial(t, oracle.StartRedis(t, "redis72"), 3)
	g := oracle.NewGenerator(testseed.Choose(t))
	for range *stepsFlag {
		for _, score := range []float64{
			math.Float64frombits(g.Uint64()),
			math.Ldexp(float64(g.Uint64()>>g.IntN(64)), g.IntN(120)-80),
			float64(g.IntN(1000)) * math.Pow10(g.IntN(60)-30),
		} {
			step := oracle.Step{Args: []string{"ZINCRBY", "z", fmt.Sprint(score), "m"}, Command: &oracle.Command{Prelude: []string{"DEL", "z"}}}
			oracle.Must(t, node, "DEL", "z")
			if err := step.Check(node, redis); err != nil {
				t.Fatal(err)
			}
		}
	}
}
