package command

import (
	"math"
	"strconv"

	"flotilla/store"
)

func init() {
	register(GroupString, []*Spec{
		{Name: "append", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyInsert)}, Run: runAppend,
			Since: "2.0.0", Syntax: "key value", Summary: "Adds bytes to the end of a string."},
		{Name: "decr", Arity: 2, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runDecr,
			Since: "1.0.0", Syntax: "key", Summary: "Subtracts one from an integer."},
		{Name: "decrby", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runDecrBy,
			Since: "1.0.0", Syntax: "key decrement:int", Summary: "Subtracts from an integer."},
		{Name: "get", Arity: 2, Flags: ReadOnly | Fast, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runGet,
			Since: "1.0.0", Syntax: "key", Summary: "Returns a string."},
		{Name: "getdel", Arity: 2, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyDelete)}, Run: runGetDel,
			Since: "6.2.0", Syntax: "key", Summary: "Returns a string and deletes its key."},
		{Name: "getex", Arity: -2, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runGetEx,
			Since: "6.2.0", Syntax: "key [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT unix-time-milliseconds:time|PERSIST]",
			Summary: "Returns a string and changes its expiry time."},
		{Name: "getrange", Arity: 4, Flags: ReadOnly, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runGetRange,
			Since: "2.4.0", Syntax: "key start:int end:int", Summary: "Returns part of a string."},
		{Name: "incr", Arity: 2, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runIncr,
			Since: "1.0.0", Syntax: "key", Summary: "Adds one to an integer."},
		{Name: "incrby", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runIncrBy,
			Since: "1.0.0", Syntax: "key increment:int", Summary: "Adds to an integer."},
		{Name: "incrbyfloat", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runIncrByFloat,
			Since: "2.6.0", Syntax: "key increment:float", Summary: "Adds to a floating-point number."},
		{Name: "lcs", Arity: -3, Flags: ReadOnly, Keys: Keys{keysFrom(1, 1, 1, KeyRO|KeyAccess)}, Run: runLCS,
			Since: "7.0.0", Syntax: "key1:key key2:key [LEN] [IDX] [MINMATCHLEN min-match-len:int] [WITHMATCHLEN]",
			Summary: "Finds the longest subsequence that two strings share."},
		{Name: "mget", Arity: -2, Flags: ReadOnly | Fast, Keys: Keys{keysFrom(1, -1, 1, KeyRO|KeyAccess)}, Run: runMGet,
			Tips:  "request_policy:multi_shard",
			Since: "1.0.0", Syntax: "key...", Summary: "Returns several strings."},
		{Name: "setrange", Arity: 4, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyRW|KeyUpdate)}, Run: runSetRange,
			Since: "2.2.0", Syntax: "key offset:int value",
			Summary: "Overwrites part of a string, padding it with zeros if need be."},
		{Name: "strlen", Arity: 2, Flags: ReadOnly | Fast, Keys: Keys{keyAt(1, KeyRO)}, Run: runStrLen,
			Since: "2.2.0", Syntax: "key", Summary: "Returns the length of a string."},
		{Name: "substr", Arity: 4, Flags: ReadOnly, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runGetRange,
			Since: "1.0.0", Syntax: "key start:int end:int", Summary: "Returns part of a string; the old name of GETRANGE."},
	})
}

func (c *Context) readString(name []byte) (s store.String, ok bool) {
	s.Entry, ok = c.read(name, store.TypeString)
	return s, ok
}

func (c *Context) writeString(name []byte) (s store.String, ok bool) {
	s.Entry, ok = c.write(name, store.TypeString)
	return s, ok
}

// replyString replies with a string, or with null if it is missing.
func (c *Context) replyString(s *store.String) {
	if packed := s.Packed(); packed != nil {
		c.Reply.Bulk(packed)
	} else if s.Exists() {
		c.replySubstring(s, 0, s.Len())
	} else {
		c.Reply.Null()
	}
}

func (c *Context) replySubstring(s *store.String, from, to int) {
	space := c.Reply.BulkSpace(to - from)
	for chunk := range s.Chunks(from, to) {
		if space = space[copy(space, chunk):]; len(space) == 0 {
			return
		}
	}
}

// checkStringEnd refuses a write of size bytes at offset that would make a string
// too long. A follower obeys its leader, whatever its own limit.
func (c *Context) checkStringEnd(offset int64, size int) bool {
	return c.isRepeating() || offset <= c.Settings.MaxBulkBytes-int64(size) || c.fail(errTooLong)
}

func runGet(c *Context, args [][]byte) {
	var s store.String
	if c.findCounted(&s.Entry, args[1]); c.checkType(&s.Entry, store.TypeString) {
		c.replyString(&s)
	}
}

func runMGet(c *Context, args [][]byte) {
	c.Reply.Array(len(args) - 1)
	var s store.String
	for name := range c.eachKey(args[1:], 1) {
		if c.findCounted(&s.Entry, name[0]); s.Type() == store.TypeString {
			c.replyString(&s)
		} else {
			c.Reply.Null()
		}
	}
}

func runGetDel(c *Context, args [][]byte) {
	s, ok := c.readString(args[1])
	if !ok {
		return
	}
	c.replyString(&s)
	if c.deleted(&s.Entry) {
		c.effect("DEL").arg(args[1])
	}
}

func runGetEx(c *Context, args [][]byte) {
	var expiry expiryOption
	for options := args[2:]; len(options) > 0; {
		used := expiry.parse(options, "persist")
		if used == 0 {
			c.fail(errSyntax)
			return
		}
		options = options[used:]
	}
	s, ok := c.readString(args[1])
	if !ok {
		return
	}
	if !s.Exists() {
		c.Reply.Null()
		return
	}
	atUnixMs, ok := c.resolveExpiry(&expiry)
	if !ok {
		return
	}
	c.replyString(&s)
	if atUnixMs != store.NoExpiry {
		c.setExpiry(&s.Entry, atUnixMs)
	} else if expiry.flagged {
		c.persist(&s.Entry)
	}
}

func runStrLen(c *Context, args [][]byte) {
	if s, ok := c.readString(args[1]); ok {
		c.replyLen(s.Len())
	}
}

func runGetRange(c *Context, args [][]byte) {
	start, stop, ok := c.parseIntPair(args[2], args[3])
	if !ok {
		return
	}
	s, ok := c.readString(args[1])
	if !ok {
		return
	}
	if stop < 0 && (start >= 0 || start <= stop) {
		stop = max(stop, -int64(s.Len())) // unlike a list's, this range never ends before the first byte
	}
	from, to := clampRange(start, stop, s.Len())
	c.replySubstring(&s, from, to)
}

func runSetRange(c *Context, args [][]byte) {
	offset, ok := c.parseInt(args[2])
	if !ok {
		return
	}
	if offset < 0 {
		c.fail("ERR offset is out of range")
		return
	}
	s, ok := c.writeString(args[1])
	if !ok {
		return
	}
	if data := args[3]; len(data) > 0 {
		if !c.checkStringEnd(offset, len(data)) {
			return
		}
		s.WriteAt(int(offset), data)
		c.changed(&s.Entry, EventString, "setrange")
	}
	c.replyLen(s.Len())
}

func runAppend(c *Context, args [][]byte) {
	s, ok := c.writeString(args[1])
	if !ok || !c.checkStringEnd(int64(s.Len()), len(args[2])) {
		return
	}
	s.Append(args[2])
	c.changed(&s.Entry, EventString, "append")
	c.replyLen(s.Len())
}

func runIncr(c *Context, args [][]byte) { c.increment(args[1], 1) }

func runDecr(c *Context, args [][]byte) { c.increment(args[1], -1) }

func runIncrBy(c *Context, args [][]byte) {
	if by, ok := c.parseInt(args[2]); ok {
		c.increment(args[1], by)
	}
}

func runDecrBy(c *Context, args [][]byte) {
	if by, ok := c.parseInt(args[2]); by == math.MinInt64 {
		c.fail("ERR decrement would overflow")
	} else if ok {
		c.increment(args[1], -by)
	}
}

// numberText returns a string that is to be read as a number: "0" if it is missing,
// and nothing if it is too long to be one.
func numberText(s *store.String) []byte {
	if !s.Exists() {
		return zeroText
	}
	if s.Len() >= longDoubleTextBytes {
		return nil
	}
	return s.Bytes()
}

var zeroText = []byte("0")

func (c *Context) increment(name []byte, by int64) {
	s, ok := c.writeString(name)
	if !ok {
		return
	}
	n, ok := c.parseInt(numberText(&s))
	if !ok {
		return
	}
	if n, ok = addInts(n, by); !ok {
		c.fail(errOverflow)
		return
	}
	c.scratch = strconv.AppendInt(c.scratch[:0], n, 10)
	s.SetString(c.scratch, store.KeepExpiry)
	c.changed(&s.Entry, EventString, "incrby")
	c.Reply.Int(n)
}

func runIncrByFloat(c *Context, args [][]byte) {
	s, ok := c.writeString(args[1])
	if !ok {
		return
	}
	value, valueOK := parseLongDouble(numberText(&s))
	by, byOK := parseLongDouble(args[2])
	if !valueOK || !byOK {
		c.fail(errNotFloat)
		return
	}
	sum, ok := addLongDoubles(value, by)
	if !ok {
		c.fail(errNotFinite)
		return
	}
	s.SetString(sum, store.KeepExpiry)
	c.changed(&s.Entry, EventString, "incrbyfloat")
	c.effect("SET").arg(args[1]).arg(sum).word("KEEPTTL")
	c.Reply.Bulk(sum)
}
