package command

import (
	"math"
	"strings"

	"flotilla/internal/bitmap"
	"flotilla/resp"
	"flotilla/store"
)

func init() {
	register(GroupBitmap, []*Spec{
		{Name: "bitcount", Arity: -2, Flags: ReadOnly, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runBitCount,
			Since: "2.6.0", Syntax: "key [start:int end:int [BYTE|BIT]]", Summary: "Counts the bits that are set."},
		{Name: "bitop", Arity: -4, Flags: Write | DenyOOM, Keys: Keys{keyAt(2, KeyOW|KeyUpdate), keysFrom(3, -1, 1, KeyRO|KeyAccess)}, Run: runBitOp,
			Since: "2.6.0", Syntax: "(AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) destkey:key key...", Summary: "Combines strings bit by bit and stores the result."},
		{Name: "bitpos", Arity: -3, Flags: ReadOnly, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runBitPos,
			Since: "2.8.7", Syntax: "key bit:int [start:int [end:int [BYTE|BIT]]]", Summary: "Finds the first bit that is 0, or that is 1."},
		{Name: "getbit", Arity: 3, Flags: ReadOnly | Fast, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runGetBit,
			Since: "2.2.0", Syntax: "key offset:int", Summary: "Returns one bit."},
		{Name: "setbit", Arity: 4, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runSetBit,
			Since: "2.2.0", Syntax: "key offset:int value:int", Summary: "Changes one bit, and returns what it was."},
	})
}

// parseBitOffset parses a position that counts in units of that many bits. A
// follower obeys its leader, whatever its own limit.
func (c *Context) parseBitOffset(arg []byte, unitBits int64) (offset int64, ok bool) {
	n, ok := resp.ParseInt(arg)
	ok = ok && 0 <= n && n <= math.MaxInt64/64/unitBits && (n*unitBits/8 < c.Settings.MaxBulkBytes || c.isRepeating())
	return n * unitBits, ok || c.fail("ERR bit offset is not an integer or out of range")
}

func runGetBit(c *Context, args [][]byte) {
	offset, ok := c.parseBitOffset(args[2], 1)
	if !ok {
		return
	}
	if s, ok := c.readString(args[1]); ok {
		c.Reply.Int(getBits(&s, bitmap.Field{Offset: offset, Width: 1}))
	}
}

func runSetBit(c *Context, args [][]byte) {
	offset, ok := c.parseBitOffset(args[2], 1)
	if !ok {
		return
	}
	value, ok := c.parseIntIn(args[3], 0, 1, "ERR bit is not an integer or out of range")
	if !ok {
		return
	}
	s, ok := c.writeString(args[1])
	if !ok {
		return
	}
	bit := bitmap.Field{Offset: offset, Width: 1}
	old := getBits(&s, bit)
	if old != value || bit.End() > int64(s.Len()) {
		setBits(&s, bit, value)
		c.changed(&s.Entry, EventString, "setbit")
	}
	c.Reply.Int(old)
}

// bitRange is an inclusive range whose negative ends count from the end of the string.
type bitRange struct {
	start, stop int64
	unitBits    int64
}

var wholeBitRange = bitRange{start: 0, stop: -1, unitBits: 8}

// within returns the bits that the range covers in a string. Unlike a list's, it
// never ends before the first unit.
func (r bitRange) within(s *store.String) (from, to int64) {
	units := 8 * int64(s.Len()) / r.unitBits
	first, end := clampRange(r.start, max(r.stop, -units), int(units))
	return int64(first) * r.unitBits, int64(end) * r.unitBits
}

// parseBitUnit parses "[BYTE|BIT]".
func (c *Context) parseBitUnit(args [][]byte) (unitBits int64, ok bool) {
	switch {
	case len(args) == 0 || is(args[0], "byte"):
		return 8, true
	case is(args[0], "bit"):
		return 1, true
	}
	return 0, c.fail(errSyntax)
}

// eachBitBlock visits the blocks of a string that hold a range of bits, until
// visit returns false. Each comes with its position, and its own part of the range.
func eachBitBlock(s *store.String, from, to int64, visit func(block []byte, position, from, to int64) bool) {
	position := from &^ 7
	for block := range s.Chunks(int(from/8), int((to+7)/8)) {
		size := 8 * int64(len(block))
		if !visit(block, position, max(from-position, 0), min(to-position, size)) {
			return
		}
		position += size
	}
}

func runBitCount(c *Context, args [][]byte) {
	span, ok := wholeBitRange, len(args) == 2 || len(args) == 4 || len(args) == 5 || c.fail(errSyntax)
	if ok && len(args) > 2 {
		if span.start, span.stop, ok = c.parseIntPair(args[2], args[3]); ok {
			span.unitBits, ok = c.parseBitUnit(args[4:])
		}
	}
	if !ok {
		return
	}
	s, ok := c.readString(args[1])
	if !ok {
		return
	}
	var count int64
	if from, to := span.within(&s); span.start >= 0 || span.start <= span.stop {
		eachBitBlock(&s, from, to, func(block []byte, _, from, to int64) bool {
			count += bitmap.Count(block, from, to)
			return true
		})
	}
	c.Reply.Int(count)
}

// parseBitPosRange parses "[start [end [BYTE|BIT]]]", in the order of Redis's errors.
func (c *Context) parseBitPosRange(args [][]byte) (span bitRange, ok bool) {
	span, ok = wholeBitRange, len(args) <= 3 || c.fail(errSyntax)
	if ok && len(args) > 0 {
		span.start, ok = c.parseInt(args[0])
	}
	if ok && len(args) > 1 {
		if span.unitBits, ok = c.parseBitUnit(args[2:]); ok {
			span.stop, ok = c.parseInt(args[1])
		}
	}
	return span, ok
}

func runBitPos(c *Context, args [][]byte) {
	bit, ok := c.parseInt(args[2])
	if !ok {
		return
	}
	if bit != 0 && bit != 1 {
		c.fail("ERR The bit argument must be 1 or 0.")
		return
	}
	span, ok := c.parseBitPosRange(args[3:])
	if !ok {
		return
	}
	s, ok := c.readString(args[1])
	if !ok {
		return
	}
	from, to := span.within(&s)
	found := int64(-1)
	if endless := len(args) <= 4; bit == 0 && (!s.Exists() || endless && from < to) {
		found = to // zeros follow the string
	}
	eachBitBlock(&s, from, to, func(block []byte, position, from, to int64) bool {
		at := bitmap.Find(block, from, to, bit == 1)
		if at >= 0 {
			found = position + at
		}
		return at < 0
	})
	c.Reply.Int(found)
}

// bitCombiner fills a block of zeros from the same part of each source. A part that is shorter counts as padded with zeros.
type bitCombiner func(block []byte, parts [][]byte)

func folding(op bitmap.Operation) bitCombiner {
	return func(block []byte, parts [][]byte) {
		for i, part := range parts {
			if i == 0 && op != bitmap.Not {
				copy(block, part)
			} else if op.Apply(block, part[:min(len(part), len(block))]); op == bitmap.And {
				block = block[:min(len(part), len(block))] // the rest is zero for good
			}
		}
	}
}

// tallying combines the first source's bits with those that are set in some of the others, and in several.
func tallying(combine func(first, some, several byte) byte) bitCombiner {
	return func(block []byte, parts [][]byte) {
		some, several := make([]byte, len(block)), make([]byte, len(block))
		for _, part := range parts[1:] {
			for i, bits := range part {
				some[i], several[i] = some[i]|bits, several[i]|some[i]&bits
			}
		}
		copy(block, parts[0])
		for i, first := range block {
			block[i] = combine(first, some[i], several[i])
		}
	}
}

var bitOperations = map[string]struct {
	combine           bitCombiner
	isNew, needsOther bool // since Redis 8.2; than the first source
}{
	"AND":   {combine: folding(bitmap.And)},
	"OR":    {combine: folding(bitmap.Or)},
	"XOR":   {combine: folding(bitmap.Xor)},
	"NOT":   {combine: folding(bitmap.Not)},
	"DIFF":  {tallying(func(first, some, _ byte) byte { return first &^ some }), true, true},
	"DIFF1": {tallying(func(first, some, _ byte) byte { return some &^ first }), true, true},
	"ANDOR": {tallying(func(first, some, _ byte) byte { return first & some }), true, true},
	"ONE":   {tallying(func(first, some, several byte) byte { return (first ^ some) &^ several }), true, false},
}

func runBitOp(c *Context, args [][]byte) {
	name, names := strings.ToUpper(string(args[1])), args[3:]
	op, ok := bitOperations[name]
	switch {
	case !ok:
		ok = c.fail(errSyntax)
	case name == "NOT" && len(names) > 1:
		ok = c.fail("ERR BITOP NOT must be called with a single source key.")
	case op.needsOther && len(names) < 2:
		ok = c.fail("ERR BITOP " + name + " must be called with at least two source keys.")
	}
	if !ok {
		return
	}
	sources, parts, length := make([]store.String, len(names)), make([][]byte, len(names)), 0
	for i := range names {
		if sources[i], ok = c.readString(names[i]); !ok {
			return
		}
		length = max(length, sources[i].Len())
	}
	result := store.String{Entry: c.Keyspace.Draft()}
	if length > 0 {
		result.Grow(length)
	}
	for offset := 0; offset < length; offset += store.StringBlockBytes {
		block := result.MutableChunk(offset)
		for i := range sources {
			s := &sources[i]
			parts[i] = s.Slice(min(offset, s.Len()), min(offset+len(block), s.Len()))
		}
		op.combine(block, parts)
	}
	if c.storeResult(args[2], &result.Entry, EventString, "set"); op.isNew {
		c.describeResult(args[2])
	}
	c.replyLen(length)
}
