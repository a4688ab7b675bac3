package poll

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const patient = time.Minute

type failer interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect runs serve for one end of a new connection, and returns both ends.
func connect(t failer, serve func(*Conn)) (own *Conn, client *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	client, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(t, err)
	accepted, err := listener.Accept()
	must(t, errors.Join(err, client.SetDeadline(time.Now().Add(patient))))
	own = NewConn(accepted)
	t.Cleanup(func() { client.Close(); own.Close() })
	own.Go(func() { serve(own) })
	return own, client
}

func echo(c *Conn) {
	defer c.Close()
	for b := make([]byte, 4*heavyBytes); ; {
		n, err := c.Read(b)
		if err != nil {
			return
		}
		if rest := c.TryWrite(b[:n]); len(rest) > 0 {
			c.StepAside()
			_, _ = c.Write(rest)
		}
	}
}

func roundTrip(client net.Conn, message []byte) error {
	go client.Write(message) //nolint:errcheck // the read fails too
	back := make([]byte, len(message))
	if _, err := io.ReadFull(client, back); err != nil || bytes.Equal(back, message) {
		return err
	}
	return errors.New("other bytes came back")
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patient):
		t.Fatal("nothing happened")
	}
	return value
}

func needLoops(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOMAXPROCS(0) == 1 {
		t.Skip("there are no loops here")
	}
}

func TestAnyMixOfSizesAndInterruptsArrivesWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		own, client := connect(t, func(c *Conn) {
			for b := make([]byte, 4*heavyBytes); ; {
				if n, err := c.Read(b); errors.Is(err, os.ErrDeadlineExceeded) {
					_ = c.SetReadDeadline(time.Time{})
				} else if _, refusal := c.Write(b[:n]); err != nil || refusal != nil {
					return
				}
			}
		})
		for phase := range rapid.IntRange(1, 5).Draw(t, "phases") {
			size := rapid.SampledFrom([]int{1, 100, heavyBytes, 4 * heavyBytes, 4*heavyBytes + 1, 20_000}).Draw(t, "size")
			for i := range rapid.IntRange(1, 2*topScore).Draw(t, "messages") {
				if rapid.IntRange(0, 9).Draw(t, "interrupt") == 0 {
					must(t, own.SetReadDeadline(time.Unix(0, 1)))
				}
				must(t, roundTrip(client, bytes.Repeat([]byte{byte(phase*topScore + i)}, size)))
			}
		}
	})
}

func TestAConnectionMovesToThePollerThatSuitsIt(t *testing.T) {
	needLoops(t)
	_, client := connect(t, func(c *Conn) {
		for b := make([]byte, 2*heavyBytes); ; {
			if _, err := c.Read(b); err != nil {
				return
			}
			c.TryWrite(map[bool][]byte{true: []byte("L"), false: []byte("G")}[c.task != nil])
		}
	})
	for _, phase := range []struct {
		sizeBytes int
		place     string
	}{{1, "L"}, {heavyBytes, "G"}, {1, "L"}, {heavyBytes, "G"}} {
		place := make([]byte, 1)
		for range topScore + 2 {
			_, err := client.Write(make([]byte, phase.sizeBytes))
			must(t, err)
			_, err = client.Read(place)
			must(t, err)
		}
		if string(place) != phase.place {
			t.Fatalf("requests of %d bytes left it in %s", phase.sizeBytes, place)
		}
	}
}

func TestACrowdIsServed(t *testing.T) {
	var clients sync.WaitGroup
	for i := range 3 * crowdedTurns {
		_, client := connect(t, echo)
		clients.Go(func() {
			for range 50 {
				if err := roundTrip(client, []byte{byte(i)}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
}

// Requests that race with the loop's going to sleep must wake it.
func TestALoneClientIsNeverLeftWaiting(t *testing.T) {
	_, client := connect(t, echo)
	b := make([]byte, 1)
	for i := range 10_000 {
		for pause := now() + time.Duration(i%200)*shortLull/100; now() < pause; {
		}
		_, err := client.Write(b)
		must(t, err)
		_, err = client.Read(b)
		must(t, err)
	}
}

func TestAHangUpRightBehindTheLastBytesIsSeen(t *testing.T) {
	for range 200 {
		got := make(chan string, 1)
		own, client := connect(t, func(c *Conn) {
			all, _ := io.ReadAll(c)
			got <- string(all)
		})
		_, err := client.Write([]byte("last"))
		must(t, errors.Join(err, client.CloseWrite()))
		if all := receive(t, got); all != "last" || !own.HasHungUp() {
			t.Fatalf("read %q", all)
		}
	}
}

func TestTurnsThatWaitUnannouncedHoldNobodyUp(t *testing.T) {
	release, entered := make(chan struct{}), make(chan struct{})
	var stuck []net.Conn
	for range 2 * runtime.GOMAXPROCS(0) {
		_, client := connect(t, func(c *Conn) {
			entered <- struct{}{}
			<-release
			echo(c)
		})
		stuck = append(stuck, client)
		receive(t, entered)
	}
	for range runtime.GOMAXPROCS(0) {
		_, client := connect(t, echo)
		must(t, roundTrip(client, []byte("meanwhile")))
	}
	close(release)
	for _, client := range stuck {
		must(t, roundTrip(client, []byte("afterwards")))
	}
}

func TestAwaitEndsOnlyWhenTheChannelIsClosed(t *testing.T) {
	done, waiting := make(chan struct{}), make(chan struct{}, 1)
	var clients []net.Conn
	for range 5 {
		_, client := connect(t, func(c *Conn) {
			waiting <- struct{}{}
			c.Await(done)
			echo(c)
		})
		receive(t, waiting)
		_, err := client.Write([]byte("early"))
		must(t, errors.Join(err, client.SetReadDeadline(time.Now().Add(5*time.Millisecond))))
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("input ended the wait: %v", err)
		}
		clients = append(clients, client)
	}
	close(done)
	for _, client := range clients {
		must(t, client.SetReadDeadline(time.Now().Add(patient)))
		_, err := io.ReadFull(client, make([]byte, len("early")))
		must(t, err)
	}
}

func TestDeadlinesAndCloseEndWaits(t *testing.T) {
	failures := make(chan error)
	own, _ := connect(t, func(c *Conn) {
		for _, deadline := range []time.Time{time.Now().Add(time.Millisecond), {}} {
			_ = c.SetReadDeadline(deadline)
			_, err := c.Read(make([]byte, 1))
			failures <- err
		}
	})
	writeUnread := func() {
		_, err := own.Write(make([]byte, 64<<20))
		failures <- err
	}
	if err := receive(t, failures); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read past its deadline gave %v", err)
	}
	must(t, own.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
	go writeUnread()
	if err := receive(t, failures); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a write past its deadline gave %v", err)
	}
	must(t, own.SetWriteDeadline(time.Time{}))
	go writeUnread()
	go writeUnread()
	time.AfterFunc(10*time.Millisecond, func() { own.Close() })
	for range 3 {
		if err := receive(t, failures); !errors.Is(err, net.ErrClosed) {
			t.Fatalf("a wait across Close gave %v", err)
		}
	}
}

func TestAPanicKeepsItsStack(t *testing.T) {
	defer func() {
		if report := fmt.Sprint(recover()); !strings.Contains(report, "poll.echo") {
			t.Errorf("it was reported as %s", report)
		}
	}()
	newCoroutine(nil, func() { echo(nil) }).resume(false)
}

func TestALoopStaysAwakeOnlyForALoneClientThatIsQuick(t *testing.T) {
	var p patience
	clock, one, other := time.Second, new(coroutine), new(coroutine)
	// lull ends with a round, and returns how often the loop looked again before it slept, if each look takes so long.
	lull := func(length, look time.Duration, round ...*coroutine) (looks time.Duration) {
		end := clock + length
		for ; clock < end && p.staysAwake(clock); clock += look {
			looks++
		}
		clock = max(clock, end)
		p.noteRound(round, clock)
		return looks
	}
	const look = time.Microsecond
	var looks time.Duration
	for range 10 {
		looks += lull(2*shortLull, look, one)
	}
	for range 10 {
		looks += lull(look, look, one) + lull(look, look, other)
	}
	for range 10 {
		looks += lull(look, look, one, other)
	}
	if looks != 0 {
		t.Errorf("%d looks for a slow client, or for two", looks)
	}
	for range trustedLulls + 1 {
		lull(look, look, one)
	}
	if looks = lull(time.Second, look, one); looks*look != shortLull {
		t.Errorf("%d looks after short lulls", looks)
	}
	const slice = 4 * time.Millisecond
	began, absences := clock, time.Duration(0)
	for range 100_000 {
		absences += lull(shortLull/2, slice, one)
	}
	if lost := absences * slice; lost == 0 || lost > (clock-began)/restFactor {
		t.Errorf("beside a busy thread, giving way lost %v of %v", lost, clock-began)
	}
}
