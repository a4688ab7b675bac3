package command

import (
	"strings"

	"flotilla/resp"
)

// Keys says which of a command's arguments are keys.
type Keys []KeySpec

// KeySpec describes one run of keys, as Redis's key specifications do. One that
// has only Flags stands for keys that cannot be described.
type KeySpec struct {
	Flags KeyFlags

	// The run starts at Index or, given a Keyword, after that word's first
	// occurrence from Index on.
	Index   int
	Keyword string

	// A Counted run starts with its number of keys. Any other ends Last arguments
	// after its start or, if Last is negative, that far from the command's end;
	// then a Limit of n keeps only the first n-th of it.
	Counted           bool
	Last, Step, Limit int
}

// KeyFlags say what a command does with a key.
type KeyFlags uint32

// A key has one of the first four flags, and any of the rest.
const (
	KeyRO            KeyFlags = 1 << iota // read only
	KeyRW                                 // read and changed
	KeyOW                                 // overwritten
	KeyRM                                 // removed
	KeyAccess                             // its data reaches the client
	KeyUpdate                             // existing data may change
	KeyInsert                             // data is only added
	KeyDelete                             // data is removed
	KeyNotKey                             // a channel, routed like a key
	KeyIncomplete                         // there may be other keys
	KeyVariableFlags                      // the options decide; see Spec.FlagKey
)

var keyFlagNames = strings.Fields("RO RW OW RM access update insert delete not_key incomplete variable_flags")

// Names returns the flags as COMMAND shows them.
func (f KeyFlags) Names() []string { return bitNames(f, keyFlagNames) }

// keyAt describes the single key args[index].
func keyAt(index int, flags KeyFlags) KeySpec { return keysFrom(index, 0, 1, flags) }

// keysFrom describes a run of keys; see KeySpec for last.
func keysFrom(index, last, step int, flags KeyFlags) KeySpec {
	return KeySpec{Flags: flags, Index: index, Last: last, Step: step}
}

// keysCounted describes the keys that follow their number, args[index].
func keysCounted(index int, flags KeyFlags) KeySpec {
	return KeySpec{Flags: flags, Index: index, Counted: true, Step: 1}
}

// KeyIndexes appends to dst the indexes in args of the keys, and of the shard
// channels that are routed like keys. Malformed arguments have none, and are left
// for the handler to refuse. args must satisfy the arity.
func (s *Spec) KeyIndexes(args [][]byte, dst []int) []int {
	if s.FindKeys != nil {
		return s.FindKeys(args, dst)
	}
	before := len(dst)
	for i := range s.Keys {
		first, last, ok := s.Keys[i].locate(args)
		if !ok {
			return dst[:before]
		}
		for index := first; index <= last; index += s.Keys[i].Step {
			dst = append(dst, index)
		}
	}
	return dst
}

// KeyFlags returns what the command does with args[index], one of its KeyIndexes.
func (s *Spec) KeyFlags(args [][]byte, index int) KeyFlags {
	if s.FlagKey != nil {
		return s.FlagKey(args, index)
	}
	for _, k := range s.Keys[:len(s.Keys)-1] {
		if first, last, ok := k.locate(args); ok && first <= index && index <= last {
			return k.Flags
		}
	}
	return s.Keys[len(s.Keys)-1].Flags // also for a key that only FindKeys finds
}

// locate returns the indexes of the run's ends; last < first if it is empty.
func (k *KeySpec) locate(args [][]byte) (first, last int, ok bool) {
	if k.Step == 0 {
		return 0, -1, true
	}
	first = k.Index
	if k.Keyword != "" {
		for first < len(args) && !strings.EqualFold(string(args[first]), k.Keyword) {
			first++
		}
		if first++; first >= len(args) {
			return 0, -1, true
		}
	}
	switch {
	case k.Counted:
		count, ok := resp.ParseInt(args[first])
		if !ok || count < 0 || count >= int64(len(args)) {
			return 0, 0, false
		}
		first, last = first+1, first+int(count)*k.Step
	case k.Last >= 0:
		last = first + k.Last
	default:
		last = first + (len(args)-first)/max(k.Limit, 1) + k.Last
	}
	return first, last, last < len(args)
}

// keyRange sums the keys up as a first, a last and a step, the form by which most
// clients route. movable says that there are others.
func (keys Keys) keyRange() (first, last, step int, movable bool) {
	for _, k := range keys {
		if k.Step == 0 || k.Counted || k.Keyword != "" || first != 0 && k.Index != last+1 {
			movable = true
			continue
		}
		if first == 0 {
			first, step = k.Index, k.Step
		}
		if last = k.Last; last >= 0 {
			last += k.Index
		}
	}
	return first, last, step, movable
}
