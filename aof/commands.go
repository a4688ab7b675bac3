package aof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"flotilla/resp"
)

// maxCommandBytes is above the largest that Redis's settings allow in practice.
const maxCommandBytes = math.MaxUint32

// commandReader yields the commands of one file, a transaction's only once its EXEC has been read.
type commandReader struct {
	file      io.Reader
	parser    resp.Reader
	readBytes int64 // from the start of the file
	db        int

	latest  Record
	pending []Record // what is left of a transaction
}

func newCommandReader(file io.Reader, offset int64) *commandReader {
	return &commandReader{file: file, readBytes: offset, parser: resp.Reader{MaxBulkBytes: maxCommandBytes, MaxBufferBytes: maxCommandBytes}}
}

func (r *commandReader) Read(p []byte) (int, error) {
	n, err := r.file.Read(p)
	r.readBytes += int64(n)
	return n, err
}

func (r *commandReader) offset() int64 { return r.readBytes - int64(r.parser.Buffered()) }

func (r *commandReader) next() (*Record, error) {
	for len(r.pending) == 0 {
		if err := r.read(); err != nil {
			return nil, err
		}
		if r.is("exec") {
			return nil, fmt.Errorf("at byte %d: EXEC without MULTI", r.latest.Offset)
		}
		if !r.is("multi") {
			return &r.latest, nil
		}
		if err := r.readTransaction(); err != nil {
			return nil, err
		}
	}
	next := &r.pending[0]
	r.pending = r.pending[1:]
	return next, nil
}

func (r *commandReader) is(name string) bool { return bytes.EqualFold(r.latest.Args[0], []byte(name)) }

func (r *commandReader) readTransaction() error {
	var commands []Record
	for start := r.latest.Offset; ; {
		var truncated *TruncatedError
		switch err := r.read(); {
		case errors.Is(err, io.EOF), errors.As(err, &truncated):
			return &TruncatedError{WholeBytes: start, inside: "a transaction"}
		case err != nil:
			return err
		case r.is("multi"):
			return fmt.Errorf("at byte %d: MULTI inside the transaction that began at byte %d", r.latest.Offset, start)
		case r.is("exec"):
			r.pending = commands
			return nil
		}
		command := r.latest
		command.Args = make([][]byte, len(r.latest.Args))
		for i, arg := range r.latest.Args {
			command.Args[i] = bytes.Clone(arg)
		}
		commands = append(commands, command)
	}
}

// read sets latest to the next command but SELECT.
func (r *commandReader) read() error {
	for {
		start := r.offset()
		args, raw, err := r.parser.Next()
		switch {
		case err != nil:
		case args == nil:
			if err = r.parser.Fill(r); errors.Is(err, io.EOF) {
				if r.parser.Buffered() > 0 {
					return &TruncatedError{WholeBytes: r.offset(), inside: "a command"}
				}
				return io.EOF
			}
		case raw == nil:
			// The parser takes an annotation, such as #TS:1700000000, for an inline command.
			if !bytes.HasPrefix(args[0], []byte("#")) {
				err = fmt.Errorf("%.40q does not begin a well-formed command", args[0])
			}
		default:
			if r.latest = (Record{Offset: start, DB: r.db, Args: args}); !r.is("select") {
				return nil
			}
			err = r.selectDB(args[1:])
		}
		if err != nil {
			return fmt.Errorf("at byte %d: %w", start, err)
		}
	}
}

func (r *commandReader) selectDB(args [][]byte) error {
	if len(args) == 1 {
		if db, ok := resp.ParseInt(args[0]); ok && db >= 0 && db <= math.MaxInt32 {
			r.db = int(db)
			return nil
		}
	}
	return errors.New("SELECT names no database")
}
