// Package aof reads Redis's append-only files: plain, with an RDB preamble, or
// in several parts that a manifest lists. A lone RDB file reads as a preamble
// that no command follows.
//
// The files may be damaged or hostile. That gives an error that names the file
// and the offset, and nothing is skipped. A Reader needs memory for the largest
// value or transaction only. It does not know what the commands mean.
package aof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"flotilla/rdb"
	"flotilla/store"
)

// Record is a record of the RDB, or a command. It is valid until the next.
type Record struct {
	File   string
	Offset int64
	DB     int
	// One of these is set. SELECT, MULTI and EXEC are not yielded.
	RDB  *rdb.Record
	Args [][]byte
}

// TruncatedError says that the last file ends in the middle of a command or a
// transaction, as it may after a crash. All that came before has been yielded.
type TruncatedError struct {
	// WholeBytes is the size to which the file could be cut.
	WholeBytes int64
	inside     string
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("it is truncated: it ends inside %s that begins at byte %d", e.inside, e.WholeBytes)
}

// Reader yields the records of the RDB, if there is one, and then the commands.
type Reader struct {
	// LoadInto, if set before the first Next, receives the RDB's keys, which are then not yielded.
	LoadInto *store.Keyspace
	// BeginsWithRDB makes it an error if the first file does not. Open sets it if that is named *.rdb.
	BeginsWithRDB bool

	paths                []string
	files                []*os.File
	sizeBytes, doneBytes int64

	// Of the file being read. With neither reader, it has not been begun.
	index    int
	preamble *rdb.Reader
	commands *commandReader
	record   Record
	end      error
}

// Open opens a single file, a manifest, or a directory that holds one manifest.
// It opens all the parts at once, so a rewrite cannot take them away.
func Open(path string) (*Reader, error) {
	paths, err := partsAt(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{paths: paths, BeginsWithRDB: strings.EqualFold(filepath.Ext(paths[0]), ".rdb")}
	for _, path := range paths {
		if err := r.open(path); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

func (r *Reader) open(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	r.files = append(r.files, file)
	info, err := file.Stat()
	if err == nil {
		r.sizeBytes += info.Size()
	}
	return err
}

// Close releases the files.
func (r *Reader) Close() {
	r.closePreamble()
	for _, file := range r.files {
		_ = file.Close() // it was only read
	}
}

func (r *Reader) closePreamble() {
	if r.preamble != nil {
		r.preamble.Close()
		r.preamble = nil
	}
}

// Files returns the paths of the parts, in order.
func (r *Reader) Files() []string { return r.paths }

// Size returns the bytes in all the parts.
func (r *Reader) Size() int64 { return r.sizeBytes }

// Progress returns how many of those have been read.
func (r *Reader) Progress() int64 {
	switch {
	case r.preamble != nil:
		return r.doneBytes + r.preamble.Offset()
	case r.commands != nil:
		return r.doneBytes + r.commands.offset()
	}
	return r.doneBytes
}

// Next returns the next record, or io.EOF.
func (r *Reader) Next() (*Record, error) {
	for r.end == nil {
		record, err := r.nextInFile()
		if err == nil {
			record.File = r.paths[r.index]
			return record, nil
		}
		var truncated *TruncatedError
		switch isLast := r.index == len(r.files)-1; {
		case errors.Is(err, io.EOF) && isLast:
			r.end = io.EOF
		case errors.Is(err, io.EOF):
			r.index, r.doneBytes, r.commands = r.index+1, r.Progress(), nil
		case errors.As(err, &truncated) && !isLast:
			r.end = fmt.Errorf("%s: %s, and more files follow", r.paths[r.index], truncated.Error())
		default:
			r.end = fmt.Errorf("%s: %w", r.paths[r.index], err)
		}
	}
	return nil, r.end
}

func (r *Reader) nextInFile() (*Record, error) {
	if r.preamble == nil && r.commands == nil {
		r.beginFile()
	}
	if r.preamble != nil {
		record, err := r.preamble.Next()
		if err == nil {
			r.record = Record{Offset: record.Offset, DB: record.DB, RDB: record}
			return &r.record, nil
		}
		if !errors.Is(err, io.EOF) {
			return nil, err
		}
		r.commands = newCommandReader(r.preamble.Rest(), r.preamble.Offset())
		r.closePreamble()
	}
	return r.commands.next()
}

func (r *Reader) beginFile() {
	file := bufio.NewReader(r.files[r.index])
	head, _ := file.Peek(len("VALKEY")) // an error comes again at the next read
	switch {
	case r.index > 0 || !r.BeginsWithRDB && !bytes.HasPrefix(head, []byte("REDIS")) && string(head) != "VALKEY":
		r.commands = newCommandReader(file, 0)
	case r.LoadInto != nil:
		r.preamble = rdb.NewLoader(file, r.LoadInto)
	default:
		r.preamble = rdb.NewReader(file)
	}
}
