package command

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"flotilla/resp"
)

// Error replies that several commands share.
const (
	errSyntax      = "ERR syntax error"
	errWrongType   = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errNotInteger  = "ERR value is not an integer or out of range"
	errNotFloat    = "ERR value is not a valid float"
	errNotPositive = "ERR value is out of range, must be positive"
	errOverflow    = "ERR increment or decrement would overflow"
	errNotFinite   = "ERR increment would produce NaN or Infinity"
	errNoSuchKey   = "ERR no such key"
	errNumKeys     = "ERR numkeys should be greater than 0"
	errTooLong     = "ERR string exceeds maximum allowed size (proto-max-bulk-len)"
)

// is reports whether arg is word, which is in lower case, in any letter case.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if c-'A' < 26 {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

// fail replies with an error. It returns false, for a parser to pass on.
func (c *Context) fail(text string) (ok bool) {
	c.Reply.Error(text)
	return false
}

// failArity refuses a number of arguments that the row's arity cannot rule out.
func (c *Context) failArity() { c.fail(c.request.Spec.ArityError()) }

// failExpireTime refuses an expiry time that is out of range.
func (c *Context) failExpireTime() (ok bool) {
	return c.fail("ERR invalid expire time in '" + c.request.Spec.Name + "' command")
}

// The parsers below reply with an error when they return false.

func (c *Context) parseInt(arg []byte) (n int64, ok bool) {
	n, ok = resp.ParseInt(arg)
	return n, ok || c.fail(errNotInteger)
}

// parseIntIn parses an integer from low to high. A non-empty refusal replaces both
// of Redis's standard errors.
func (c *Context) parseIntIn(arg []byte, low, high int64, refusal string) (n int64, ok bool) {
	n, ok = resp.ParseInt(arg)
	switch {
	case !ok:
		return 0, c.fail(cmp.Or(refusal, errNotInteger))
	case n < low || n > high:
		return 0, c.fail(cmp.Or(refusal, fmt.Sprintf("ERR value is out of range, value must between %d and %d", low, high)))
	}
	return n, true
}

// parseIntPair parses two integers, such as the ends of a range.
func (c *Context) parseIntPair(first, second []byte) (a, b int64, ok bool) {
	if a, ok = c.parseInt(first); ok {
		b, ok = c.parseInt(second)
	}
	return a, b, ok
}

// parseCount parses an integer that is not negative.
func (c *Context) parseCount(arg []byte) (n int64, ok bool) {
	return c.parseIntIn(arg, 0, math.MaxInt64, errNotPositive)
}

func (c *Context) parseFloat(arg []byte) (f float64, ok bool) {
	f, ok = resp.ParseFloat(arg)
	return f, ok || c.fail(errNotFloat)
}

// spellInDecimal rewrites an argument that was read as f, if it is in hexadecimal.
// The command is replicated as it stands, and Valkey would refuse it.
func (c *Context) spellInDecimal(arg *[]byte, f float64) {
	if text := *arg; len(text) > 2 && (is(text[1:2], "x") || is(text[2:3], "x")) { // after "0", and perhaps a sign
		*arg, c.request.Raw = resp.AppendFloat(nil, f), nil
	}
}

// parseTimeout parses a blocking command's timeout in seconds.
func (c *Context) parseTimeout(arg []byte) (timeout time.Duration, ok bool) {
	seconds, ok := resp.ParseFloat(arg)
	if !ok {
		return 0, c.fail("ERR timeout is not a float or out of range")
	}
	ms := math.Ceil(max(seconds, -1) * 1000)
	if ms >= math.MaxInt64 {
		return 0, c.fail(errTimeoutRange)
	}
	return c.checkTimeout(int64(ms))
}

// parseTimeoutMs parses a blocking command's timeout in milliseconds.
func (c *Context) parseTimeoutMs(arg []byte) (timeout time.Duration, ok bool) {
	ms, ok := resp.ParseInt(arg)
	if !ok {
		return 0, c.fail("ERR timeout is not an integer or out of range")
	}
	return c.checkTimeout(ms)
}

const errTimeoutRange = "ERR timeout is out of range"

func (c *Context) checkTimeout(ms int64) (timeout time.Duration, ok bool) {
	const century = 100 * 365 * 24 * time.Hour // keeps a deadline from overflowing
	switch {
	case ms < 0:
		return 0, c.fail("ERR timeout is negative")
	case ms > math.MaxInt64-c.NowUnixMs:
		return 0, c.fail(errTimeoutRange)
	}
	return time.Duration(min(ms, century.Milliseconds())) * time.Millisecond, true
}

// multiPop is the arguments that LMPOP and ZMPOP share.
type multiPop struct {
	keys    [][]byte
	fromEnd bool // the second of the two ends was named
	count   int64
}

// parseMultiPop parses "numkeys key... (start|end) [COUNT count]".
func (c *Context) parseMultiPop(args [][]byte, start, end string) (pop multiPop, ok bool) {
	keys, ok := c.parseIntIn(args[0], 1, math.MaxInt64, errNumKeys)
	if !ok {
		return pop, false
	}
	if keys >= int64(len(args)-1) {
		return pop, c.fail(errSyntax)
	}
	side, options := args[1+keys], args[2+keys:]
	pop = multiPop{keys: args[1 : 1+keys], fromEnd: is(side, end), count: 1}
	if !pop.fromEnd && !is(side, start) {
		return pop, c.fail(errSyntax)
	}
	if len(options) >= 2 && is(options[0], "count") {
		if pop.count, ok = c.parseIntIn(options[1], 1, math.MaxInt64, "ERR count should be greater than 0"); !ok {
			return pop, false
		}
		options = options[2:]
	}
	return pop, len(options) == 0 || c.fail(errSyntax)
}

// clampRange turns inclusive indexes, negative ones counting from the end, into
// the half-open range that they cover of length elements.
func clampRange(start, stop int64, length int) (from, to int) {
	if start < 0 {
		start = max(start+int64(length), 0)
	}
	if stop < 0 {
		stop += int64(length)
	}
	if stop = min(stop, int64(length)-1); start > stop {
		return 0, 0
	}
	return int(start), int(stop) + 1
}

// addInts returns a + b, unless that overflows.
func addInts(a, b int64) (sum int64, ok bool) {
	sum = a + b
	return sum, sum < a == (b < 0)
}
