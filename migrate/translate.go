package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"flotilla/command"
	"flotilla/psync"
	"flotilla/resp"
	"flotilla/slots"
)

// reach is what an effect changes.
type reach uint8

const (
	oneSlot reach = iota
	everyShard
	functionLibraries
)

// effect is a command from a primary's stream, made ready for the cluster.
type effect struct {
	write
	reach reach
	args  []any // for functionLibraries
}

// translator turns one primary's stream into effects. It does no I/O.
type translator struct {
	databases databaseMap
	owned     slots.Set // the primary's slots
	// mayFlush says that the cluster has no keys but this primary's.
	mayFlush bool

	db            int
	inTransaction bool
	request       command.Request
}

var errStartAgain = errors.New("empty the cluster, and import again")

// translate appends the effects of one command.
func (t *translator) translate(effects []effect, args [][]byte, raw []byte) ([]effect, error) {
	switch name := strings.ToLower(string(args[0])); name {
	case "ping", "replconf", "publish", "spublish", "script": // none changes data
		return effects, nil
	case "multi", "exec":
		t.inTransaction = name == "multi"
		return effects, nil
	case "select":
		db, ok := resp.ParseInt(args[len(args)-1])
		if t.db = int(db); !ok || db < 0 {
			return nil, fmt.Errorf("the source sent SELECT %.20q", args[len(args)-1])
		}
		return effects, nil
	case "restore-asking", "trimslots":
		return nil, errResharding
	case "function":
		return append(effects, effect{reach: functionLibraries, args: repeatableFunctionCommand(args)}), nil
	case "flushall", "flushdb":
		return t.flush(effects, name)
	case "swapdb", "move", "copy":
		crosses := name != "copy" || slices.ContainsFunc(args[min(3, len(args)):], func(arg []byte) bool { return bytes.EqualFold(arg, []byte("db")) })
		if crosses && (t.databases.isSharded || t.databases.only != nil || name == "swapdb" && !t.mayFlush) {
			return nil, fmt.Errorf("the source ran %s between databases, which this import cannot follow", strings.ToUpper(name))
		}
	}
	return t.keyed(effects, args, raw)
}

func (t *translator) flush(effects []effect, name string) ([]effect, error) {
	one := effect{reach: everyShard}
	if name == "flushdb" || t.databases.only != nil {
		db := t.db
		if name == "flushall" {
			name, db = "flushdb", *t.databases.only
		}
		var err error
		if one.db, err = t.databases.place(db); err != nil { // the cluster has nothing from that database
			return effects, nil
		}
	}
	if !t.mayFlush {
		return nil, fmt.Errorf("the source ran %s, and the cluster also has keys from elsewhere; %w", strings.ToUpper(name), errStartAgain)
	}
	one.raw = encode([]byte(name))
	return append(effects, one), nil
}

func (t *translator) keyed(effects []effect, args [][]byte, raw []byte) ([]effect, error) {
	db, err := t.databases.place(t.db)
	if errors.Is(err, errLeftOut) {
		return effects, nil
	}
	r := &t.request
	switch refusal := r.Prepare(args, raw); {
	case refusal != "" || r.Spec.Run == nil:
		return nil, fmt.Errorf("the source sent %.60q, which Flotilla cannot apply", args[:min(len(args), 2)])
	case err != nil:
		return nil, fmt.Errorf("the source wrote key %.100q: %w", r.Key.Name, err)
	case r.Keys > 0 && !t.owned.Has(r.Key.Slot):
		return nil, errResharding
	case !r.CrossSlot || !t.databases.isSharded:
		return append(effects, effect{write: write{bytes.Clone(raw), db, r.Key.Slot}}), nil
	}
	parts := split(r)
	if parts == nil {
		return nil, fmt.Errorf("the source ran %s on key %.100q and a key in another slot, which a sharded cluster cannot do; "+
			"give such keys a common hash tag, or use cluster-enabled no", strings.ToUpper(r.Spec.Name), r.Key.Name)
	}
	for _, part := range parts {
		effects = append(effects, effect{write: write{encode(part...), db, slots.Of(part[1])}})
	}
	return effects, nil
}

// split returns a command for each key, or nil unless those mean the same. A condition has held, or there would be no effect.
func split(r *command.Request) (parts [][][]byte) {
	name, pairs, options := r.Args[0], r.Args[1:], [][]byte(nil)
	switch r.Spec.Name {
	case "del", "unlink":
		for _, key := range r.Args[1:] {
			parts = append(parts, [][]byte{name, key})
		}
		return parts
	case "msetex":
		end := min(2+2*r.Keys, len(r.Args))
		pairs, options = r.Args[2:end], slices.DeleteFunc(slices.Clone(r.Args[end:]), func(option []byte) bool {
			return bytes.EqualFold(option, []byte("nx")) || bytes.EqualFold(option, []byte("xx"))
		})
	case "mset", "msetnx":
	default:
		return nil
	}
	for pair := range slices.Chunk(pairs, 2) {
		parts = append(parts, slices.Concat([][]byte{[]byte("SET")}, pair, options))
	}
	return parts
}

// repeatableFunctionCommand makes a FUNCTION command succeed twice, since each primary of a cluster sends it.
func repeatableFunctionCommand(args [][]byte) (repeatable []any) {
	for _, arg := range psync.RepeatableFunction(args) {
		repeatable = append(repeatable, string(arg))
	}
	return repeatable
}

func encode(args ...[]byte) []byte {
	var out resp.Writer
	out.Array(len(args))
	for _, arg := range args {
		out.Bulk(arg)
	}
	return out.Buf
}
