package psync

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"

	"flotilla/resp"
)

// rdbFile reads the file of a full sync, which comes as one of
//
//	$SIZE CRLF | file
//	$EOF:MARK CRLF | file | MARK
type rdbFile struct {
	in     *bufio.Reader
	isOpen bool
	// knownBytes of what follows are known to belong to the file.
	knownBytes int64
	// mark is the awaited end of the file. Once it is nil, the file ends after knownBytes.
	mark []byte
}

func (f *rdbFile) open() (sizeBytes int64, err error) {
	line, err := readLine(f.in)
	if err != nil {
		return 0, err
	}
	if mark, ok := strings.CutPrefix(line, "$EOF:"); ok && len(mark) == IDBytes {
		f.isOpen, f.mark = true, []byte(mark)
		return -1, nil
	}
	if size, ok := resp.ParseInt([]byte(line[1:])); ok && line[0] == '$' && size >= 0 {
		f.isOpen, f.knownBytes = true, size
		return size, nil
	}
	if line[0] == '-' {
		return 0, &RefusedError{"PSYNC", line[1:]}
	}
	return 0, fmt.Errorf("the primary sent %.100q in place of its RDB file", line)
}

func (f *rdbFile) Read(b []byte) (int, error) {
	if f.knownBytes == 0 && f.mark != nil {
		if err := f.lookAhead(); err != nil {
			return 0, unexpected(err)
		}
	}
	if f.knownBytes == 0 {
		return 0, io.EOF
	}
	n, err := f.in.Read(b[:min(int64(len(b)), f.knownBytes)])
	f.knownBytes -= int64(n)
	return n, unexpected(err)
}

// lookAhead finds more of the file, or consumes the mark.
func (f *rdbFile) lookAhead() error {
	if _, err := f.in.Peek(len(f.mark)); err != nil {
		return err
	}
	arrived, err := f.in.Peek(f.in.Buffered())
	switch at := bytes.Index(arrived, f.mark); {
	case at < 0:
		f.knownBytes = int64(len(arrived) - len(f.mark) + 1)
	case at > 0:
		f.knownBytes = int64(at)
	default:
		_, err = f.in.Discard(len(f.mark))
		f.mark = nil
	}
	return err
}

func (f *rdbFile) skip() error {
	if !f.isOpen {
		if _, err := f.open(); err != nil {
			return err
		}
	}
	_, err := io.Copy(io.Discard, f)
	return err
}
