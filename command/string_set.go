package command

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"flotilla/store"
)

func init() {
	register(GroupString, []*Spec{
		{Name: "delex", Arity: -2, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyDelete|KeyVariableFlags)}, Run: runDelEx, FlagKey: flagDelExKey,
			Since: "8.4.0", Syntax: "key [IFEQ value|IFNE value|IFDEQ digest|IFDNE digest]",
			Summary: "Deletes a key, if its string passes a comparison."},
		{Name: "delifeq", Arity: 3, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRM|KeyDelete)}, Run: runDelIfEq,
			Since: "9.0.0", Syntax: "key value", Summary: "Deletes a key, if it holds the given string."},
		{Name: "digest", Arity: 2, Flags: ReadOnly | Fast, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runDigest,
			Since: "8.4.0", Syntax: "key", Summary: "Returns the hash of a string that IFDEQ and IFDNE compare."},
		{Name: "getset", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runGetSet,
			Since: "1.0.0", Syntax: "key value", Summary: "Sets a string and returns the old one."},
		{Name: "mset", Arity: -3, Flags: Write | DenyOOM, Keys: Keys{keysFrom(1, -1, 2, KeyOW|KeyUpdate)}, Run: runMSet,
			Tips:  "request_policy:multi_shard response_policy:all_succeeded",
			Since: "1.0.1", Syntax: "(key value)...", Summary: "Sets several strings."},
		{Name: "msetex", Arity: -4, Flags: Write | DenyOOM, Keys: Keys{{Flags: KeyOW | KeyUpdate, Index: 1, Counted: true, Step: 2}}, Run: runMSetEx,
			Tips:  "request_policy:multi_shard response_policy:all_succeeded",
			Since: "8.4.0", Syntax: "numkeys:int (key value)... [NX|XX] [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT unix-time-milliseconds:time|KEEPTTL]",
			Summary: "Sets several strings with one expiry time, all or none."},
		{Name: "msetnx", Arity: -3, Flags: Write | DenyOOM, Keys: Keys{keysFrom(1, -1, 2, KeyOW|KeyInsert)}, Run: runMSetNX,
			Since: "1.0.1", Syntax: "(key value)...", Summary: "Sets several strings, unless any of the keys exists."},
		{Name: "psetex", Arity: 4, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyOW|KeyUpdate)}, Run: inMilliseconds.runSetEx,
			Since: "2.6.0", Syntax: "key milliseconds:int value",
			Summary: "Sets a string that expires after some milliseconds."},
		{Name: "set", Arity: -3, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate|KeyVariableFlags)}, Run: runSet, FlagKey: flagSetKey,
			Since: "1.0.0", Syntax: "key value [NX|XX|IFEQ value|IFNE value|IFDEQ digest|IFDNE digest] [GET] [EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT unix-time-milliseconds:time|KEEPTTL]",
			Summary: "Sets a string, replacing a value of any type."},
		{Name: "setex", Arity: 4, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyOW|KeyUpdate)}, Run: inSeconds.runSetEx,
			Since: "2.0.0", Syntax: "key seconds:int value", Summary: "Sets a string that expires after some seconds."},
		{Name: "setnx", Arity: 3, Flags: Write | DenyOOM | Fast, Keys: Keys{keyAt(1, KeyOW|KeyInsert)}, Run: runSetNX,
			Since: "1.0.0", Syntax: "key value", Summary: "Sets a string, unless the key exists."},
	})
}

// expiryOption is one of EX, PX, EXAT and PXAT, or the flag that a command takes in
// their place.
type expiryOption struct {
	form    timeForm
	time    []byte // nil without one of the four
	flagged bool
}

// parse takes an expiry option from the front of args, and returns the number of
// arguments used. It uses none if there is none, or if it contradicts an earlier one.
func (o *expiryOption) parse(args [][]byte, flag string) (used int) {
	if is(args[0], flag) && o.time == nil {
		o.flagged = true
		return 1
	}
	form, ok := timeFormOf(args[0])
	if !ok || len(args) < 2 || o.flagged || o.time != nil && o.form != form {
		return 0
	}
	o.form, o.time = form, args[1]
	return 2
}

// resolveExpiry returns the option's time, or NoExpiry if it has none.
func (c *Context) resolveExpiry(o *expiryOption) (unixMs int64, ok bool) {
	if o.time == nil {
		return store.NoExpiry, true
	}
	return c.parseExpiry(o.time, o.form, 1)
}

// setCondition is what must hold of a key for SET or DELEX to go ahead.
type setCondition uint8

const (
	unconditional setCondition = iota
	ifMissing
	ifExists
	// The rest compare the key's string with an operand.
	ifEqual
	ifDifferent
	ifDigestEqual
	ifDigestDifferent
)

// setConditionOf returns the condition that option names, or unconditional.
func setConditionOf(option []byte) setCondition {
	for i, name := range [...]string{"nx", "xx", "ifeq", "ifne", "ifdeq", "ifdne"} {
		if is(option, name) {
			return ifMissing + setCondition(i)
		}
	}
	return unconditional
}

func (cond setCondition) compares() bool { return cond >= ifEqual }

// holds evaluates a condition. If it compares, s must be a string or missing.
func (c *Context) holds(cond setCondition, s *store.String, operand []byte) (holds, ok bool) {
	switch {
	case cond == unconditional:
		return true, true
	case !s.Exists():
		return cond == ifMissing || cond == ifDifferent || cond == ifDigestDifferent, true
	case !cond.compares():
		return cond == ifExists, true
	case cond == ifEqual || cond == ifDifferent:
		equal := s.Len() == len(operand) && bytes.Equal(s.Bytes(), operand)
		return equal == (cond == ifEqual), true
	case len(operand) != 16:
		return false, c.fail("ERR must be exactly 16 hexadecimal characters")
	}
	return is(operand, stringDigest(s)) == (cond == ifDigestEqual), true
}

func stringDigest(s *store.String) string { return fmt.Sprintf("%016x", xxh3.Hash(s.Bytes())) }

type setOptions struct {
	condition setCondition
	operand   []byte
	get       bool
	expiry    expiryOption // flagged by KEEPTTL
}

func (o *setOptions) parse(args [][]byte) (ok bool) {
	for len(args) > 0 {
		used := o.expiry.parse(args, "keepttl")
		if used > 0 {
			args = args[used:]
			continue
		}
		switch cond := setConditionOf(args[0]); {
		case is(args[0], "get"):
			o.get, args = true, args[1:]
		case cond == unconditional || o.condition != unconditional && o.condition != cond:
			return false
		case !cond.compares():
			o.condition, args = cond, args[1:]
		case len(args) < 2:
			return false
		default:
			o.condition, o.operand, args = cond, args[1], args[2:]
		}
	}
	return true
}

func runSet(c *Context, args [][]byte) {
	var o setOptions
	if !o.parse(args[3:]) {
		c.fail(errSyntax)
		return
	}
	expiresAt, ok := c.resolveExpiry(&o.expiry)
	if !ok {
		return
	}
	if o.expiry.flagged {
		expiresAt = store.KeepExpiry
	}
	var s store.String
	if o.get {
		c.findCounted(&s.Entry, args[1])
	} else {
		c.find(&s.Entry, args[1])
	}
	if (o.get || o.condition.compares()) && !c.checkType(&s.Entry, store.TypeString) {
		return
	}
	holds, ok := c.holds(o.condition, &s, o.operand)
	switch {
	case !ok:
	case o.get:
		c.replyString(&s)
	case holds:
		c.Reply.OK()
	default:
		c.Reply.Null()
	}
	if holds {
		c.setString(&s.Entry, args[2], expiresAt)
		if len(args) > 3 {
			c.setEffect(args[1], args[2], expiresAt)
		}
	}
}

func flagSetKey(args [][]byte, _ int) KeyFlags {
	if slices.ContainsFunc(args[3:], func(option []byte) bool { return is(option, "get") || setConditionOf(option).compares() }) {
		return KeyRW | KeyAccess | KeyUpdate
	}
	return KeyOW | KeyUpdate
}

// setString replaces a key's value. The time may be NoExpiry or KeepExpiry.
func (c *Context) setString(e *store.Entry, value []byte, expiresAtUnixMs int64) {
	e.SetString(value, expiresAtUnixMs)
	c.changed(e, EventString, "set")
	if expiresAtUnixMs > store.NoExpiry {
		c.notify(EventGeneric, "expire", e.Key().Name)
	}
}

// setEffect describes a call of setString.
func (c *Context) setEffect(name, value []byte, expiresAtUnixMs int64) {
	set := c.effect("SET").arg(name).arg(value)
	if expiresAtUnixMs == store.KeepExpiry {
		set.word("KEEPTTL")
	} else if expiresAtUnixMs != store.NoExpiry {
		set.word("PXAT").int(expiresAtUnixMs)
	}
}

func runSetNX(c *Context, args [][]byte) {
	e := c.writeAny(args[1])
	c.Reply.Flag(!e.Exists())
	if !e.Exists() {
		c.setString(&e, args[2], store.NoExpiry)
	}
}

func (f timeForm) runSetEx(c *Context, args [][]byte) {
	expiresAt, ok := c.parseExpiry(args[2], f, 1)
	if !ok {
		return
	}
	e := c.writeAny(args[1])
	c.setString(&e, args[3], expiresAt)
	c.setEffect(args[1], args[3], expiresAt)
	c.Reply.OK()
}

func runGetSet(c *Context, args [][]byte) {
	if s, ok := c.readString(args[1]); ok {
		c.replyString(&s)
		c.setString(&s.Entry, args[2], store.NoExpiry)
		c.setEffect(args[1], args[2], store.NoExpiry)
	}
}

func runMSet(c *Context, args [][]byte) {
	if len(args)%2 == 0 {
		c.failArity()
		return
	}
	c.setStrings(args[1:])
	c.Reply.OK()
}

func runMSetNX(c *Context, args [][]byte) {
	if len(args)%2 == 0 {
		c.failArity()
		return
	}
	for pair := range slices.Chunk(args[1:], 2) {
		if e := c.writeAny(pair[0]); e.Exists() {
			c.Reply.Int(0)
			return
		}
	}
	c.setStrings(args[1:])
	c.Reply.Int(1)
}

func runMSetEx(c *Context, args [][]byte) {
	count, ok := c.parseIntIn(args[1], 1, math.MaxInt32, "ERR invalid numkeys value")
	if !ok || 2*count > int64(len(args)-2) && !c.fail("ERR wrong number of key-value pairs") {
		return
	}
	var o setOptions
	pairs := args[2 : 2+2*count]
	if !o.parse(args[2+2*count:]) || o.get || o.condition.compares() {
		c.fail(errSyntax)
		return
	}
	expiresAt, ok := c.resolveExpiry(&o.expiry)
	if !ok {
		return
	}
	if o.expiry.flagged {
		expiresAt = store.KeepExpiry
	}
	for pair := range slices.Chunk(pairs, 2) {
		if holds, _ := c.holds(o.condition, &store.String{Entry: c.writeAny(pair[0])}, nil); !holds {
			c.Reply.Int(0)
			return
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		e := c.writeAny(pair[0])
		c.setString(&e, pair[1], expiresAt)
		c.setEffect(pair[0], pair[1], expiresAt)
	}
	c.Reply.Int(1)
}

func (c *Context) setStrings(pairs [][]byte) {
	for pair := range c.eachKey(pairs, 2) {
		e := c.writeAny(pair[0])
		c.setString(&e, pair[1], store.NoExpiry)
	}
}

func runDigest(c *Context, args [][]byte) {
	if s, ok := c.readString(args[1]); !s.Exists() {
		c.Reply.Null()
	} else if ok {
		c.Reply.BulkString(stringDigest(&s))
	}
}

func runDelEx(c *Context, args [][]byte) {
	if len(args) != 2 && len(args) != 4 {
		c.failArity()
		return
	}
	s := store.String{Entry: c.writeAny(args[1])}
	switch {
	case len(args) == 2 || !s.Exists():
		c.deleteIf(unconditional, &s, nil)
	case s.Type() != store.TypeString:
		c.fail("ERR Key should be of string type if conditions are specified")
	case !setConditionOf(args[2]).compares():
		c.fail("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	default:
		c.deleteIf(setConditionOf(args[2]), &s, args[3])
	}
}

func flagDelExKey(args [][]byte, _ int) KeyFlags {
	if len(args) > 2 {
		return KeyRW | KeyDelete
	}
	return KeyRM | KeyDelete
}

func runDelIfEq(c *Context, args [][]byte) {
	if s, ok := c.writeString(args[1]); ok {
		c.deleteIf(ifEqual, &s, args[2])
	}
}

func (c *Context) deleteIf(cond setCondition, s *store.String, operand []byte) {
	holds, ok := c.holds(cond, s, operand)
	if !ok {
		return
	}
	deleted := holds && c.deleted(&s.Entry)
	if deleted {
		c.effect("DEL").arg(s.Key().Name)
	}
	c.Reply.Flag(deleted)
}
