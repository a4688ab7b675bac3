package psync

import "bytes"

// RepeatableFunction rewrites a FUNCTION command that succeeded on a primary, so that it also
// succeeds where it has been applied before. The exception is DELETE, which then finds nothing.
func RepeatableFunction(args [][]byte) [][]byte {
	replace, last := []byte("REPLACE"), args[len(args)-1]
	switch {
	case len(args) > 2 && bytes.EqualFold(args[1], []byte("load")):
		return [][]byte{args[0], args[1], replace, last}
	case len(args) > 2 && bytes.EqualFold(args[1], []byte("restore")) && !bytes.EqualFold(last, []byte("flush")):
		return [][]byte{args[0], args[1], args[2], replace}
	}
	return args
}
