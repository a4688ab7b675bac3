// Package psync is a replica's end of Redis's replication protocol. Its primary
// may be Redis, Valkey or a Flotilla shard.
//
// Dial logs in and asks for the stream. Unless the primary agrees to resume, the
// Link first yields an RDB file, which is the primary's data at Link.Start. Then
// it yields commands, each with the offset at which it ends.
//
// A Link acknowledges only what its owner has passed to Ack. It accepts any bytes
// from the primary, and allocates for bytes received, never for bytes announced.
// One goroutine reads from a Link; any may call Ack, Silence and Close.
package psync

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"flotilla/resp"
)

const (
	// IDBytes is the length of a replication id, and of the mark that ends an RDB file of unknown size.
	IDBytes = 40

	// valkeyVersion is the Valkey whose files can be read. Told none, Valkey fails a sync if some hash field expires.
	valkeyVersion = "9.0.0"

	defaultTimeout = 60 * time.Second // Redis's repl-timeout
	connectTimeout = 5 * time.Second
	bufferBytes    = 64 << 10 // and so the longest line of the handshake
)

// Position is a place in a primary's stream.
type Position struct {
	ID     string // the replication id, which names a history
	Offset int64  // the bytes of it that lie before this place
}

// Options say whom to follow, and from where.
type Options struct {
	Addr           string
	User, Password string      // no login without a password
	TLS            *tls.Config // nil for plain TCP
	// Shard, unless nil, names one of the shards that a Flotilla node holds.
	Shard *int
	// Resume, if it has an ID, asks for only what follows it. The primary may send everything all the same.
	Resume Position
	// RDBOnly asks for the RDB file and no commands, so that the primary need not keep them.
	RDBOnly bool
	// ListeningPort is the port by which the primary's INFO lists this replica.
	ListeningPort int
	// Timeout ends a link on which the primary is silent for this long. Zero means a minute.
	Timeout time.Duration
}

// RefusedError is a primary's error reply during the handshake.
type RefusedError struct {
	Command string // in capitals, without arguments
	Reply   string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the primary refused %s: %s", e.Command, e.Reply)
}

// Code returns the reply's first word, such as NOPERM.
func (e *RefusedError) Code() string {
	code, _, _ := strings.Cut(e.Reply, " ")
	return code
}

// IsTemporary reports whether the primary is only not ready yet.
func (e *RefusedError) IsTemporary() bool {
	switch e.Code() {
	case "LOADING", "NOMASTERLINK", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "BUSY":
		return true
	}
	return false
}

// Dial connects to a primary, and returns when that has answered PSYNC. The link lasts until Close, or until ctx ends.
func Dial(ctx context.Context, options Options) (*Link, error) {
	dialer := &net.Dialer{Timeout: connectTimeout}
	dial := dialer.DialContext
	if options.TLS != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: options.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", options.Addr)
	if err != nil {
		return nil, err
	}
	return open(ctx, conn, options)
}

func open(ctx context.Context, conn net.Conn, options Options) (*Link, error) {
	l := &Link{ackNow: make(chan struct{}, 1)}
	l.ctx, l.stop = context.WithCancel(ctx)
	context.AfterFunc(l.ctx, func() { conn.Close() })
	l.conn = &impatientConn{conn: conn, ctx: l.ctx, timeout: cmp.Or(options.Timeout, defaultTimeout)}
	l.in = bufio.NewReaderSize(l.conn, bufferBytes)
	l.commands = resp.Reader{MaxBulkBytes: maxCommandBytes, MaxBufferBytes: maxCommandBytes}
	if err := l.handshake(options); err != nil {
		l.Close()
		return nil, err
	}
	l.offset = l.Start.Offset
	l.acked.Store(nothingAcked)
	if !l.IsFull {
		l.Ack(l.offset)
	}
	if !options.RDBOnly { // the primary hangs up after the file, and unread input would turn that into a reset
		go l.ackLoop()
	}
	return l, nil
}

func (l *Link) handshake(options Options) error {
	if options.Password != "" {
		login := []string{"AUTH", options.Password}
		if options.User != "" {
			login = []string{"AUTH", options.User, options.Password}
		}
		if _, err := l.call(login...); err != nil {
			return err
		}
	}
	// A primary that knows none of these can still serve, and one that forbids replicas says so best at PSYNC.
	wishes := [][]string{
		{"REPLCONF", "listening-port", strconv.Itoa(options.ListeningPort)},
		{"REPLCONF", "version", valkeyVersion},
		{"REPLCONF", "capa", "eof", "capa", "psync2", "capa", "flotilla"},
	}
	if options.RDBOnly {
		wishes = append(wishes, []string{"REPLCONF", "rdb-only", "1"})
	}
	for _, wish := range wishes {
		if _, err := l.call(wish...); err != nil && !errors.As(err, new(*RefusedError)) {
			return err
		}
	}
	if options.Shard != nil {
		if _, err := l.call("REPLCONF", "shard", strconv.Itoa(*options.Shard)); err != nil {
			return err
		}
	}
	request := []string{"PSYNC", "?", "-1"}
	if options.Resume.ID != "" {
		request = []string{"PSYNC", options.Resume.ID, strconv.FormatInt(options.Resume.Offset+1, 10)}
	}
	reply, err := l.call(request...)
	if err != nil {
		return err
	}
	return l.begin(reply, options.Resume)
}

// begin takes the answer to PSYNC.
func (l *Link) begin(reply string, resume Position) error {
	switch words := strings.Fields(reply); {
	case len(words) == 3 && words[0] == "FULLRESYNC" && len(words[1]) == IDBytes:
		if offset, ok := resp.ParseInt([]byte(words[2])); ok && offset >= 0 && offset < 1<<62 {
			l.Start, l.IsFull, l.file = Position{words[1], offset}, true, &rdbFile{in: l.in}
			return nil
		}
	case resume.ID == "":
	case len(words) == 1 && words[0] == "CONTINUE":
		l.Start = resume
		return nil
	case len(words) == 2 && words[0] == "CONTINUE" && len(words[1]) == IDBytes: // the history goes on under a new name
		l.Start = Position{words[1], resume.Offset}
		return nil
	}
	return fmt.Errorf("the primary answered PSYNC with %.100q", reply)
}

// call sends a command, and returns its status reply.
func (l *Link) call(args ...string) (status string, err error) {
	if _, err := l.conn.Write(encode(args...)); err != nil {
		return "", err
	}
	line, err := readLine(l.in)
	switch {
	case err != nil:
		return "", fmt.Errorf("waiting for the reply to %s: %w", args[0], err)
	case line[0] == '-':
		return "", &RefusedError{args[0], line[1:]}
	case line[0] != '+':
		return "", fmt.Errorf("the primary answered %s with %.100q", args[0], line)
	}
	return line[1:], nil
}

// readLine returns the next line that is not empty. A primary sends empty ones while it prepares its file.
func readLine(in *bufio.Reader) (string, error) {
	for {
		raw, err := in.ReadSlice('\n')
		if err != nil {
			return "", unexpected(err)
		}
		if line := strings.TrimRight(string(raw), "\r\n"); line != "" {
			return line, nil
		}
	}
}

func encode(args ...string) []byte {
	var out resp.Writer
	out.Array(len(args))
	for _, arg := range args {
		out.BulkString(arg)
	}
	return out.Buf
}
