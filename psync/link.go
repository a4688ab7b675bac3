package psync

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tidwall/redcon"

	"flotilla/resp"
)

const (
	// maxCommandBytes is well above Redis's default limits, which a primary may have raised.
	maxCommandBytes = 4 << 30
	ackInterval     = time.Second
	nothingAcked    = -1
)

// ErrHungUp says that the primary closed the connection.
var ErrHungUp = errors.New("the primary closed the connection")

// Link is a connection to a primary.
type Link struct {
	// Start is where the commands begin. After a resumption its ID may be a new name for the same history.
	Start Position
	// IsFull says that the primary did not resume, and sends all its data first.
	IsFull bool

	ctx  context.Context
	stop context.CancelFunc
	conn *impatientConn
	in   *bufio.Reader

	file     *rdbFile // nil once the commands have begun
	commands resp.Reader
	offset   int64

	acked   atomic.Int64
	askedAt atomic.Int64 // the end of the latest GETACK
	ackNow  chan struct{}
}

// Command is one command of the stream. That includes SELECT, MULTI, EXEC, PUBLISH, and the link's own PING and REPLCONF.
type Command struct {
	Args [][]byte
	Raw  []byte // as RESP
	// Offset is where the command ends, and so where to resume once it has been applied.
	Offset int64
}

// Is reports whether the command has a name, in any case.
func (c Command) Is(name string) bool {
	return len(c.Args[0]) == len(name) && bytes.EqualFold(c.Args[0], []byte(name))
}

// Clone returns a command that stays valid.
func (c Command) Clone() Command {
	c.Raw = bytes.Clone(c.Raw)
	_, c.Args, _, _, _ = redcon.ReadNextCommand(c.Raw, nil) // it has been parsed before
	return c
}

// RDB waits until the primary begins to send its file, and returns that with its size, or -1 if the primary does not say.
// It may be called once, if IsFull. The file ends with io.EOF only if all of it has come.
func (l *Link) RDB() (file io.Reader, sizeBytes int64, err error) {
	if l.file == nil || l.file.isOpen {
		return nil, 0, errors.New("the primary has no RDB file to send")
	}
	sizeBytes, err = l.file.open()
	return l.file, sizeBytes, err
}

// Next waits for the next command. What is unread of the RDB file is skipped.
// The command, and those from Buffered, stay valid until Next is called again.
func (l *Link) Next() (Command, error) {
	if l.file != nil {
		if err := l.file.skip(); err != nil {
			return Command{}, err
		}
		l.file = nil
	}
	for {
		if command, ok, err := l.Buffered(); ok || err != nil {
			return command, err
		}
		if err := l.commands.Fill(l.in); err != nil {
			return Command{}, unexpected(err)
		}
	}
}

// Buffered is Next for a command that has already arrived, if one has. It never waits.
func (l *Link) Buffered() (_ Command, ok bool, _ error) {
	before := l.commands.Buffered()
	args, raw, err := l.commands.Next()
	l.offset += int64(before - l.commands.Buffered())
	switch {
	case err != nil:
		return Command{}, false, fmt.Errorf("at offset %d of the primary's stream: %w", l.offset, err)
	case args == nil:
		return Command{}, false, nil
	case raw == nil:
		return Command{}, false, fmt.Errorf("before offset %d the primary sent %.60q, which is not a command in RESP", l.offset, args[0])
	}
	command := Command{args, raw, l.offset}
	if command.Is("REPLCONF") {
		l.askedAt.Store(l.offset)
	}
	return command, true, nil
}

// Ack says that all up to offset is safe with this replica. The primary hears of it within a second, or at once if it has asked.
// After a full sync the first call is Ack(Start.Offset), without which a primary may send no commands.
func (l *Link) Ack(offset int64) {
	if before := l.acked.Swap(offset); before == nothingAcked || before < l.askedAt.Load() {
		select {
		case l.ackNow <- struct{}{}:
		default:
		}
	}
}

func (l *Link) ackLoop() {
	ticker := time.NewTicker(ackInterval)
	defer ticker.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-ticker.C:
		case <-l.ackNow:
		}
		message := []byte("\n") // still loading
		if offset := l.acked.Load(); offset != nothingAcked {
			message = encode("REPLCONF", "ACK", strconv.FormatInt(offset, 10))
		}
		if _, err := l.conn.Write(message); err != nil {
			return // the reader finds out, after it has had all that did arrive
		}
	}
}

// Silence returns how long ago the primary was last heard.
func (l *Link) Silence() time.Duration { return time.Since(time.Unix(0, l.conn.heardAtUnixNs.Load())) }

// Close hangs up, and interrupts a read.
func (l *Link) Close() { l.stop() }

// impatientConn gives every read and write a time limit.
type impatientConn struct {
	conn          net.Conn
	ctx           context.Context
	timeout       time.Duration
	heardAtUnixNs atomic.Int64
}

func (c *impatientConn) Read(b []byte) (int, error) {
	_ = c.conn.SetReadDeadline(time.Now().Add(c.timeout)) // fails only if the read will
	n, err := c.conn.Read(b)
	c.heardAtUnixNs.Store(time.Now().UnixNano())
	return n, c.explain(err)
}

func (c *impatientConn) Write(b []byte) (int, error) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.timeout))
	n, err := c.conn.Write(b)
	return n, c.explain(err)
}

func (c *impatientConn) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the primary has been silent for %v", c.timeout)
	}
	return cmp.Or(c.ctx.Err(), err)
}

// unexpected names the end of a stream that should never end.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return ErrHungUp
	}
	return err
}
