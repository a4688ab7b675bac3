package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"flotilla/disk"
	"flotilla/psync"
	"flotilla/rdb"
	"flotilla/slots"
)

// input is an RDB file on this machine.
type input struct {
	name string // for messages: its path, or where it came from
	file *os.File
	// isOriginal says that name is this very file, so that its offsets mean something to the user.
	isOriginal bool
	// slots, unless nil, are the only ones whose keys count.
	slots          *slots.Set
	skipsFunctions bool
}

func openInput(path string) (*input, error) {
	file, err := os.Open(path)
	return &input{name: path, file: file, isOriginal: true}, err
}

// newSpool returns an empty file in dir, or the system's place for such, that is gone when it is closed or the process ends.
func newSpool(dir, name string) (*input, error) {
	spool, err := disk.NewSpool(dir)
	if err != nil {
		return nil, err
	}
	return &input{name: name, file: spool.File}, nil
}

func closeAll(inputs []*input) {
	for _, in := range inputs {
		if in != nil {
			in.file.Close()
		}
	}
}

func totalBytes(inputs []*input) (sum int64) {
	for _, in := range inputs {
		if info, err := in.file.Stat(); err == nil { // it only sizes a progress bar
			sum += info.Size()
		}
	}
	return sum
}

func (in *input) bytes() io.Reader { return io.NewSectionReader(in.file, 0, math.MaxInt64) }

// errMoreFollows says that an RDB file is only the start of its file.
var errMoreFollows = errors.New("more follows the end of the RDB")

// each visits the records. An error about a key is given its place.
func (in *input) each(ctx context.Context, report Reporter, visit func(*rdb.Record) error) error {
	reader := rdb.NewReader(watched{ctx, in.bytes(), report})
	defer reader.Close()
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			if n, _ := reader.Rest().Read(make([]byte, 1)); n > 0 {
				return fmt.Errorf("%s: at byte %d: %w", in.name, reader.Offset(), errMoreFollows)
			}
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", in.name, err)
		case record.Kind == rdb.Function && in.skipsFunctions:
		case record.Kind == rdb.Key && in.slots != nil && !in.slots.Has(slots.Of(record.Name)):
		default:
			if err := visit(record); err != nil {
				return err
			}
		}
	}
}

// place says where a key is.
func (in *input) place(record *rdb.Record) string {
	if in.isOriginal {
		return fmt.Sprintf("%s: at byte %d: key %.100q", in.name, record.Offset, record.Name)
	}
	return fmt.Sprintf("%s: key %.100q", in.name, record.Name)
}

// aux returns the auxiliary fields at the head of the file.
func (in *input) aux() (map[string]string, error) {
	reader, fields := rdb.NewReader(in.bytes()), map[string]string{}
	defer reader.Close()
	for {
		record, err := reader.Next()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("%s: %w", in.name, err)
		}
		if err != nil || record.Kind == rdb.Key {
			return fields, nil
		}
		if record.Kind == rdb.Aux {
			fields[string(record.Name)] = string(record.Value)
		}
	}
}

// download replaces the file's contents with the RDB of a full sync.
func (in *input) download(ctx context.Context, link *psync.Link, report Reporter) error {
	sent, _, err := link.RDB()
	if err == nil {
		err = in.file.Truncate(0)
	}
	if err == nil {
		_, err = io.Copy(io.NewOffsetWriter(in.file, 0), watched{ctx, sent, report})
	}
	return err
}

// watched reports what is read, and stops when its context ends.
type watched struct {
	ctx    context.Context
	from   io.Reader
	report Reporter
}

func (w watched) Read(b []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	n, err := w.from.Read(b)
	w.report.Advance(int64(n))
	return n, err
}
