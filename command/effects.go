package command

import (
	"slices"

	"flotilla/resp"
)

// Effects is a stream of deterministic Redis commands in RESP, as Redis sends its
// replicas. Replaying it on a copy repeats the changes that it records. Its owner
// may swap Buf out whenever no Begin is open.
type Effects struct {
	Buf []byte
	DB  int // the database that the stream has selected; -1 forces a SELECT

	commands int // recorded so far, SELECT aside
	depth    int // open calls to Begin
	countEnd int // where in Buf the latest command's argument count ends
}

// Mark is a place in a stream of Effects.
type Mark struct{ offset, commands int }

// Begin starts a run of effects that must be applied together. Runs nest.
func (e *Effects) Begin() Mark {
	e.depth++
	return Mark{len(e.Buf), e.commands}
}

// End closes the run that began at m. An outermost run of more than one command is
// wrapped in MULTI and EXEC.
func (e *Effects) End(m Mark) {
	if e.depth--; e.depth == 0 && e.commands-m.commands > 1 {
		e.Buf = slices.Insert(e.Buf, m.offset, []byte("*1\r\n$5\r\nMULTI\r\n")...)
		e.Buf = append(e.Buf, "*1\r\n$4\r\nEXEC\r\n"...)
	}
}

// Append records a command for database db. raw is args in RESP, or nil.
func (e *Effects) Append(db int, args [][]byte, raw []byte) {
	e.enter(db)
	if raw != nil {
		e.Buf = append(resp.Grow(e.Buf, len(raw)), raw...)
		return
	}
	w := resp.Writer{Buf: e.Buf}
	w.Array(len(args))
	for _, arg := range args {
		w.Bulk(arg)
	}
	e.Buf = w.Buf
}

// enter makes ready for one more command in database db.
func (e *Effects) enter(db int) {
	if e.DB != db {
		e.DB = db
		e.open("SELECT").int(int64(db))
	}
	e.commands++
}

func (e *Effects) open(name string) effect {
	e.countEnd = len(e.Buf) + len("*0")
	e.Buf = append(e.Buf, "*0\r\n"...)
	return effect{e}.word(name)
}

// effect adds arguments to the latest command of a stream, which is whole after
// every call. So no other effect may start, by a lookup for one, until the last
// argument is added. The zero effect discards its arguments.
type effect struct{ stream *Effects }

func (f effect) arg(arg []byte) effect {
	if f.stream != nil {
		w := f.grow()
		w.Bulk(arg)
		f.stream.Buf = w.Buf
	}
	return f
}

func (f effect) args(args [][]byte) effect {
	for _, arg := range args {
		f.arg(arg)
	}
	return f
}

func (f effect) word(word string) effect { return f.arg([]byte(word)) }

func (f effect) int(n int64) effect {
	if f.stream != nil {
		w := f.grow()
		w.BulkInt(n)
		f.stream.Buf = w.Buf
	}
	return f
}

func (f effect) float(n float64) effect {
	var text [32]byte
	return f.arg(resp.AppendFloat(text[:0], n))
}

// grow adds one to the command's argument count, in place, and returns a writer
// for the new argument.
func (f effect) grow() resp.Writer {
	e := f.stream
	i := e.countEnd - 1
	for ; e.Buf[i] == '9'; i-- {
		e.Buf[i] = '0'
	}
	if e.Buf[i] == '*' {
		e.Buf = slices.Insert(e.Buf, i+1, '1')
		e.countEnd++
	} else {
		e.Buf[i]++
	}
	return resp.Writer{Buf: e.Buf}
}
