package psync

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// recording plays a primary's bytes, and ignores the replica's.
type recording struct {
	net.Conn
	played io.Reader
}

func (r recording) Read(b []byte) (int, error)     { return r.played.Read(b) }
func (recording) Write(b []byte) (int, error)      { return len(b), nil }
func (recording) Close() error                     { return nil }
func (recording) SetReadDeadline(time.Time) error  { return nil }
func (recording) SetWriteDeadline(time.Time) error { return nil }

var (
	oldID, newID = strings.Repeat("a", IDBytes), strings.Repeat("b", IDBytes)
	mark         = strings.Repeat("m", IDBytes)
)

const (
	greeting = "+OK\r\n-ERR Unrecognized REPLCONF option\r\n+OK\r\n"
	commands = "*1\r\n$4\r\nPING\r\n*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n"
)

// transcribe describes all that a link yields.
func transcribe(ctx context.Context, played io.Reader) string {
	link, err := open(ctx, recording{played: played}, Options{Resume: Position{oldID, 100}})
	if err != nil {
		return err.Error()
	}
	defer link.Close()
	var out strings.Builder
	fmt.Fprintf(&out, "%.1s@%d ", link.Start.ID, link.Start.Offset)
	if link.IsFull {
		file, size, err := link.RDB()
		var content []byte
		if err == nil {
			content, err = io.ReadAll(file)
		}
		if err != nil {
			return out.String() + err.Error()
		}
		fmt.Fprintf(&out, "%d:%s ", size, content)
	}
	for {
		command, err := link.Next()
		if err != nil {
			return out.String() + err.Error()
		}
		fmt.Fprintf(&out, "%s@%d ", command.Args, command.Offset)
	}
}

var transcripts = map[string]string{
	greeting + "+CONTINUE\r\n" + commands:                                                  "a@100 [PING]@114 [DEL k]@134 " + ErrHungUp.Error(),
	greeting + "+CONTINUE " + newID + "\r\n" + commands[:20]:                               "b@100 [PING]@114 " + ErrHungUp.Error(),
	greeting + "\n\n+FULLRESYNC " + newID + " 7\r\n\n$4\r\nfile" + commands:                "b@7 4:file [PING]@21 [DEL k]@41 " + ErrHungUp.Error(),
	greeting + "+FULLRESYNC " + newID + " 0\r\n$9\r\nfile":                                 "b@0 " + ErrHungUp.Error(),
	greeting + "+FULLRESYNC " + newID + " 0\r\n$EOF:" + mark + "\r\nf" + mark[1:]:          "b@0 " + ErrHungUp.Error(),
	greeting + "+FULLRESYNC " + newID + " 0\r\n-ERR BGSAVE failed\r\n":                     "b@0 the primary refused PSYNC: ERR BGSAVE failed",
	greeting + "+FULLRESYNC " + newID + " -5\r\n":                                          `the primary answered PSYNC with "FULLRESYNC ` + newID + ` -5"`,
	greeting + "+CONTINUE\r\n-ERR oops\r\n":                                                `a@100 before offset 111 the primary sent "-ERR", which is not a command in RESP`,
	strings.Repeat("-ERR unknown command\r\n", 3) + "-NOPERM not for you\r\n":              "the primary refused PSYNC: NOPERM not for you",
	"HTTP/1.1 400 Bad Request\r\n":                                                         `the primary answered REPLCONF with "HTTP/1.1 400 Bad Request"`,
	greeting + "+FULLRESYNC " + newID + " 0\r\n$EOF:" + mark + "\r\nmm." + mark + commands: "b@0 -1:mm. [PING]@14 [DEL k]@34 " + ErrHungUp.Error(),
}

func TestLinkReadsWhatPrimariesSend(t *testing.T) {
	for played, want := range transcripts {
		if got := transcribe(t.Context(), strings.NewReader(played)); got != want {
			t.Errorf("%q\n got %s\nwant %s", played, got, want)
		}
	}
}

func TestSilentPrimaryEndsTheLink(t *testing.T) {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	if _, err := open(t.Context(), near, Options{Timeout: time.Millisecond}); err == nil || !strings.Contains(err.Error(), "silent") {
		t.Errorf("got %v", err)
	}
}

func TestRefusalsSayWhetherToRetry(t *testing.T) {
	for reply, want := range map[string]bool{"LOADING wait": true, "NOMASTERLINK wait": true, "NOPERM no": false} {
		_, err := open(t.Context(), recording{played: strings.NewReader(greeting + "-" + reply + "\r\n")}, Options{})
		if refused := new(RefusedError); !errors.As(err, &refused) || refused.IsTemporary() != want {
			t.Errorf("%s: got %v", reply, err)
		}
	}
}

// FuzzLink checks that what a link yields does not depend on how the bytes arrive.
func FuzzLink(f *testing.F) {
	for played := range transcripts {
		f.Add([]byte(played))
	}
	f.Fuzz(func(t *testing.T, played []byte) {
		if len(played) > bufferBytes/2 {
			t.Skip("a line is found too long sooner or later, by how it arrives")
		}
		whole, trickled := transcribe(t.Context(), bytes.NewReader(played)), transcribe(t.Context(), iotest.OneByteReader(bytes.NewReader(played)))
		if whole != trickled {
			t.Errorf("at once: %s\nbyte by byte: %s", whole, trickled)
		}
	})
}
