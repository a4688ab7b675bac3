package command

import (
	"iter"
	"slices"

	"flotilla/store"
)

// lookahead is the hashed keys of a command that has many.
type lookahead struct {
	keys    []store.Key
	present *store.Key // the one that the handler has been given
}

// eachKey yields args in groups of stride, which each begin with a key. It prefetches
// the keys a few dozen at a time, so that their cache misses overlap.
func (c *Context) eachKey(args [][]byte, stride int) iter.Seq[[][]byte] {
	const windowKeys = 32
	return func(yield func([][]byte) bool) {
		a := &c.ahead
		for window := range slices.Chunk(args, windowKeys*stride) {
			a.keys = slices.Grow(a.keys[:0], windowKeys)[:len(window)/stride]
			if len(args) > stride { // the first is known already
				for i := range a.keys {
					a.keys[i].Set(window[i*stride])
				}
				c.db().Prefetch(a.keys)
			}
			goesOn := true
			for i := 0; i < len(a.keys) && goesOn; i++ {
				a.present = &a.keys[i]
				goesOn = yield(window[i*stride:][:stride])
			}
			if clear(a.keys); !goesOn {
				return
			}
		}
	}
}

// isNamed reports whether a key was made from this very argument.
func isNamed(key *store.Key, name []byte) bool {
	return key != nil && len(name) > 0 && len(name) == len(key.Name) && &name[0] == &key.Name[0]
}
