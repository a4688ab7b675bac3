package script

import (
	"slices"
	"strings"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/script/lua51"
)

// A Program is a compiled script, or a function of a library. It is immutable.
type Program struct {
	Name  string // a script's SHA-1, or a function's name
	Flags Flags

	source      string       // of a script
	chunk       *lua51.Chunk // of a script
	library     *library     // of a function
	description *string      // of a function that has one
}

// Flags are what a program declares about itself.
type Flags uint8

// The flags, in the order in which FUNCTION LIST shows them.
const (
	NoWrites Flags = 1 << iota
	AllowOOM
	AllowStale
	NoCluster
	AllowCrossSlotKeys

	// Undeclared marks a script without a shebang. It may do anything, and is
	// judged by each command that it calls rather than before it starts.
	Undeclared
)

var flagNames = []string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

func parseFlag(name string) (flag Flags, ok bool) {
	index := slices.Index(flagNames, name)
	return 1 << max(index, 0), index >= 0
}

// An Invocation is a request to run a program. It refers to the request's
// arguments, which must stay valid until Run returns.
type Invocation struct {
	*Program
	// ReadOnly says that the run cannot write, by its command or by its flags.
	ReadOnly bool
	// AllowNoScript, which the caller may set, lets the program call the commands
	// that scripts may not (DEBUG SET-DISABLE-DENY-SCRIPTS).
	AllowNoScript bool

	args      [][]byte // the whole command
	keyCount  int
	clustered bool
	libraries *Libraries
}

// firstKeyIndex is where the keys start: after the command, the program and their number.
const firstKeyIndex = 3

const noScript = "NOSCRIPT No matching script. Please use EVAL."

// Prepare finds or compiles the program that a request of the EVAL or FCALL
// family names, and checks that it may run. clustered is cluster-enabled.
func Prepare(request *command.Request, cache *Cache, libraries *Libraries, clustered bool) (_ Invocation, refusal string) {
	name, readOnly := strings.CutSuffix(request.Spec.Name, "_ro")
	call := Invocation{args: request.Args, clustered: clustered, libraries: libraries}
	if refusal = call.resolve(name, cache); refusal != "" {
		return Invocation{}, refusal
	}
	switch {
	case clustered && call.Flags&NoCluster != 0:
		return Invocation{}, "ERR Can not run script on cluster, 'no-cluster' flag is set."
	case readOnly && call.Flags&(NoWrites|Undeclared) == 0:
		return Invocation{}, "ERR Can not execute a script with write flag using *_ro command."
	}
	call.ReadOnly = readOnly || call.Flags&NoWrites != 0
	return call, ""
}

// resolve finds the program and the number of keys, refusing in Redis's order.
func (call *Invocation) resolve(commandName string, cache *Cache) (refusal string) {
	program, notANumber := call.args[1], "ERR value is not an integer or out of range"
	if commandName == "evalsha" && len(program) != shaTextBytes {
		return noScript
	}
	if commandName == "fcall" {
		if call.Program = call.libraries.function(program); call.Program == nil {
			return "ERR Function not found"
		}
		notANumber = "ERR Bad number of keys provided"
	}
	keyCount, ok := resp.ParseInt(call.args[2])
	call.keyCount = int(keyCount)
	switch {
	case !ok:
		return notANumber
	case call.keyCount > len(call.args)-firstKeyIndex:
		return "ERR Number of keys can't be greater than number of args"
	case call.keyCount < 0:
		return "ERR Number of keys can't be negative"
	case commandName == "eval":
		call.Program, refusal = cache.add(program, false)
	case commandName == "evalsha":
		if call.Program = cache.find(program); call.Program == nil {
			return noScript
		}
	}
	return refusal
}

// cutShebang splits a text that starts with "#!" into the words of that line, and
// the rest from the line break on, which keeps the line numbers.
func cutShebang(source string) (words [][]byte, code string, complete bool) {
	end := strings.IndexByte(source, '\n')
	if end < 0 {
		return nil, "", false
	}
	words, ok := resp.SplitLine(source[:end])
	if !ok {
		words = nil
	}
	return words, source[end:], true
}

func compileScript(source, sha string) (_ *Program, refusal string) {
	program := &Program{Name: sha, Flags: Undeclared, source: source}
	if strings.HasPrefix(source, "#!") {
		words, code, complete := cutShebang(source)
		if !complete {
			return nil, "ERR Invalid script shebang"
		}
		if program.Flags, refusal = parseScriptShebang(words); refusal != "" {
			return nil, refusal
		}
		source = code
	}
	var err error
	if program.chunk, err = lua51.Compile(source, "@user_script"); err != nil {
		return nil, "ERR Error compiling script (new function): " + err.Error()
	}
	return program, ""
}

func parseScriptShebang(words [][]byte) (flags Flags, refusal string) {
	if len(words) == 0 {
		return 0, "ERR Invalid engine in script shebang"
	}
	if engine := string(words[0]); engine != "#!lua" {
		return 0, "ERR Unexpected engine in script shebang: " + engine
	}
	for _, word := range words[1:] {
		names, ok := strings.CutPrefix(string(word), "flags=")
		if !ok {
			return 0, "ERR Unknown lua shebang option: " + string(word)
		}
		if names == "" {
			continue
		}
		for name := range strings.SplitSeq(names, ",") {
			flag, ok := parseFlag(name)
			if !ok {
				return 0, "ERR Unexpected flag in script shebang: " + name
			}
			flags |= flag
		}
	}
	return flags, ""
}
