package lua51

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

// Limits on one chunk. gopher-lua's compiler recurses over the tree, searches
// its constants linearly, spends 18 KB on each function and overflows some
// instruction fields silently.
const (
	maxSourceBytes  = 16 << 20
	maxTokens       = 120_000
	maxConstants    = 10_000 // distinct names and literals
	maxFunctions    = 5_000
	maxSyntaxLevels = 1_000
	maxUpvalues     = 60
	maxListItems    = 511 * listBatch
)

// A Chunk is compiled source text.
type Chunk struct {
	main   *lua.FunctionProto
	source string // as given to Compile
	name   string // as error messages show it
	sites  []site
}

// A site is an expression that can fail, described for its error message.
type site struct {
	operands []variable
	unused   bool // a call whose results are dropped
}

// A variable says where an operand came from. The zero value is a temporary.
type variable struct{ kind, name string }

// A position is what gopher-lua takes for a line number and attaches to each
// instruction. Its upper half is an index into Chunk.sites; 0 is the empty site.
type position int

func makePosition(line, site int) position { return position(site<<32 | line) }
func (p position) line() int               { return int(uint32(p)) }
func (p position) site() int               { return int(p >> 32) }

// chunkRef is the last constant of every function, and leads from a stack frame to its Chunk.
type chunkRef struct {
	lua.LBool
	chunk *Chunk
}

// syntaxError is a refusal to compile.
type syntaxError struct {
	line    int
	message string
}

func (e *syntaxError) Error() string { return e.message }

// Compile compiles text. The source is a Lua chunk name such as "@user_script".
func Compile(text, source string) (*Chunk, error) {
	chunk := &Chunk{source: source, name: displayName(source), sites: make([]site, 1)}
	if err := chunk.compile(text); err != nil {
		refusal := asSyntaxError(err, text)
		return nil, fmt.Errorf("%s:%d: %w", chunk.name, refusal.line, refusal)
	}
	return chunk, nil
}

func (c *Chunk) compile(text string) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *syntaxError:
			err = failure
		default: // gopher-lua's compiler panics on some trees that its parser accepts
			err = &syntaxError{1, "syntax error"}
		}
	}()
	if err := checkSize(text); err != nil {
		return err
	}
	block, err := parse.Parse(strings.NewReader(text), "")
	if err != nil {
		return err
	}
	if c.main, err = lua.Compile(rewrite(block, c), ""); err != nil {
		return err
	}
	c.main.IsVarArg &^= lua.VarArgNeedsArg // only functions have the arg table
	return c.link(c.main)
}

// checkSize refuses a chunk that is too large before a tree is built for it.
func checkSize(text string) error {
	if len(text) <= maxConstants { // too short to pass any of these limits
		return nil
	}
	if len(text) > maxSourceBytes {
		return tooMany(1, maxSourceBytes, "bytes")
	}
	scanner, lexer := parse.NewScanner(strings.NewReader(text), ""), new(parse.Lexer)
	constants := map[string]bool{}
	for tokens := 1; ; tokens++ {
		token, err := scanner.Scan(lexer)
		switch {
		case err != nil || token.Type == parse.EOF:
			return err
		case token.Type == parse.TIdent || token.Type == parse.TNumber || token.Type == parse.TString:
			constants[token.Str] = true
		}
		switch {
		case tokens > maxTokens:
			return tooMany(token.Pos.Line, maxTokens, "tokens")
		case len(constants) > maxConstants:
			return tooMany(token.Pos.Line, maxConstants, "constants")
		}
	}
}

func tooMany(line, limit int, what string) *syntaxError {
	return &syntaxError{position(line).line(), fmt.Sprintf("chunk has more than %d %s", limit, what)}
}

// helperPrefix marks the string constants that stand for helpers. No script can guess it.
var helperPrefix = rand.Text()

// expectFewFields has each {} expect a field. Without a hint, the first one would make room for 32.
func expectFewFields(code []uint32) {
	const opcodeShift, fieldsShift, hintsMask = 26, 9, 1<<18 - 1
	for i, instruction := range code {
		if int(instruction>>opcodeShift) == lua.OP_NEWTABLE && instruction&hintsMask == 0 {
			code[i] |= 1 << fieldsShift
		}
	}
}

// link puts the helpers in place of their names, and drops the compiler's spare capacity.
func (c *Chunk) link(function *lua.FunctionProto) error {
	if len(function.DbgUpvalues) > maxUpvalues {
		line := position(function.LineDefined).line()
		return &syntaxError{line, fmt.Sprintf("function at line %d has more than %d upvalues", line, maxUpvalues)}
	}
	for i, constant := range function.Constants {
		if text, ok := constant.(lua.LString); ok {
			if name, ok := strings.CutPrefix(string(text), helperPrefix); ok {
				function.Constants[i] = helpers[name]
			}
		}
	}
	function.Constants = append(function.Constants, chunkRef{chunk: c})
	function.Code = slices.Clone(function.Code)
	expectFewFields(function.Code)
	function.DbgSourcePositions = slices.Clone(function.DbgSourcePositions)
	function.DbgCalls, function.DbgLocals = nil, nil
	for _, inner := range function.FunctionPrototypes {
		if err := c.link(inner); err != nil {
			return err
		}
	}
	return nil
}

func asSyntaxError(err error, text string) *syntaxError {
	if refusal, ok := errors.AsType[*syntaxError](err); ok {
		return refusal
	}
	if failure, ok := errors.AsType[*lua.CompileError](err); ok {
		return &syntaxError{max(position(failure.Line).line(), 1), failure.Message}
	}
	failure, ok := errors.AsType[*parse.Error](err)
	if !ok {
		return &syntaxError{1, err.Error()}
	}
	line, token, message := failure.Pos.Line, failure.Token, failure.Message
	if line == parse.EOF {
		line, token = strings.Count(text, "\n")+1, "<eof>"
	}
	switch message {
	case "unterminated string":
		message = "unfinished string"
	case "unterminated multiline string":
		message = "unfinished long string"
	case "invalid multiline comment":
		message = "unfinished long comment"
	case "Invalid token", "Invalid '~' token":
		message = "unexpected symbol"
	case "parse error":
		message = "syntax error"
	}
	return &syntaxError{line, fmt.Sprintf("%s near '%.80s'", message, token)}
}

// displayName is how error messages show a chunk name.
func displayName(source string) string {
	const maxNameBytes, maxTextBytes = 59, 43
	if strings.HasPrefix(source, "@") || strings.HasPrefix(source, "=") {
		return source[1:min(len(source), 1+maxNameBytes)]
	}
	shown := source[:min(len(source), maxTextBytes)]
	if end := strings.IndexAny(shown, "\r\n"); end >= 0 {
		shown = shown[:end]
	}
	if len(shown) < len(source) {
		shown += "..."
	}
	return `[string "` + shown + `"]`
}

// Function returns the chunk as a function whose globals are env.
func (c *Chunk) Function(env *lua.LTable) *lua.LFunction {
	return &lua.LFunction{Env: env, Proto: c.main}
}

func refuse(node ast.PositionHolder, message string) {
	panic(&syntaxError{position(node.Line()).line(), message})
}
