package command

import (
	"bytes"
	"fmt"

	"flotilla/slots"
	"flotilla/store"
)

// Request is a command that has been looked up and routed. Preparing one needs no
// lock, and reusing one allocates nothing.
type Request struct {
	Spec *Spec
	Args [][]byte
	Raw  []byte // Args in RESP, or nil; lets an unchanged command be replicated by one copy

	Key       store.Key // the first key, hashed once and reused by its lookup
	Keys      int       // how many keys there are
	CrossSlot bool      // the keys are in more than one slot

	indexes []int // scratch space
}

// Prepare looks up the command in args, which must not be empty, checks its arity
// and finds its keys. It returns "" or the text of the error reply. After a
// refusal Spec is nil only if the command is unknown.
func (r *Request) Prepare(args [][]byte, raw []byte) (refusal string) {
	spec := resolve(args)
	r.Spec, r.Args, r.Raw = spec, args, raw
	r.Key, r.Keys, r.CrossSlot = store.Key{}, 0, false
	switch {
	case spec == nil:
		return unknownError(args)
	case !spec.Accepts(len(args)):
		return spec.ArityError()
	case spec.oneKey:
		r.Key.Set(args[1])
		r.Keys = 1
		return ""
	}
	r.indexes = spec.KeyIndexes(args, r.indexes[:0])
	if r.Keys = len(r.indexes); r.Keys > 0 {
		r.Key.Set(args[r.indexes[0]])
		for _, index := range r.indexes[1:] {
			if r.CrossSlot = slots.Of(args[index]) != r.Key.Slot; r.CrossSlot {
				break
			}
		}
	}
	return ""
}

var firstArgument = []int{1}

// KeyIndexes returns where in Args the keys are. Callers must not change the result.
func (r *Request) KeyIndexes() []int {
	if r.Spec.oneKey {
		return firstArgument
	}
	return r.indexes[:r.Keys]
}

// resolve returns the row of the command or subcommand in args, or nil.
func resolve(args [][]byte) *Spec {
	spec := findWord(nil, args[0])
	if spec != nil && spec.Subcommands != nil && len(args) > 1 {
		return findWord(spec, args[1])
	}
	return spec
}

func unknownError(args [][]byte) string {
	if container := findWord(nil, args[0]); container != nil {
		return fmt.Sprintf("ERR unknown subcommand '%s'. Try %s HELP.", excerpt(args[1], excerptBytes), container.title())
	}
	return UnknownCommandError(args)
}

// UnknownCommandError is the reply to a command that does not exist or is disabled.
func UnknownCommandError(args [][]byte) string {
	var quoted []byte
	for _, arg := range args[1:] {
		if len(quoted) >= excerptBytes {
			break
		}
		quoted = fmt.Appendf(quoted, "'%s' ", excerpt(arg, excerptBytes-len(quoted)))
	}
	return fmt.Sprintf("ERR unknown command '%s', with args beginning with: %s", excerpt(args[0], excerptBytes), quoted)
}

// excerptBytes is how much of a client's text an error repeats.
const excerptBytes = 128

// excerpt cuts text as C would: at a zero byte, or after limit bytes.
func excerpt(text []byte, limit int) []byte {
	text, _, _ = bytes.Cut(text[:min(len(text), limit)], []byte{0})
	return text
}
