package command

import (
	"fmt"
	"math"

	"flotilla/resp"
	"flotilla/store"
)

const (
	syntaxFields      = "(FIELDS numfields:int field...)"
	syntaxFieldExpiry = "EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT unix-time-milliseconds:time"
)

func init() {
	updates, reads := Keys{keyAt(1, KeyRW|KeyUpdate)}, Keys{keyAt(1, KeyRO|KeyAccess)}
	register(GroupHash, []*Spec{
		{Name: "hexpire", Arity: -6, Flags: Write | Fast, Keys: updates, Run: inSeconds.runHExpire,
			Since: "7.4.0", Syntax: "key seconds:int [NX|XX|GT|LT] " + syntaxFields,
			Summary: "Makes fields expire after some seconds."},
		{Name: "hexpireat", Arity: -6, Flags: Write | Fast, Keys: updates, Run: atSeconds.runHExpire,
			Since: "7.4.0", Syntax: "key unix-time-seconds:time [NX|XX|GT|LT] " + syntaxFields,
			Summary: "Makes fields expire at a Unix time in seconds."},
		{Name: "hexpiretime", Arity: -5, Flags: ReadOnly | Fast, Keys: reads, Run: atSeconds.runHTTL,
			Since: "7.4.0", Syntax: "key " + syntaxFields, Summary: "Returns the Unix times in seconds at which fields expire."},
		{Name: "hgetex", Arity: -5, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runHGetEx,
			Since: "8.0.0", Syntax: "key [" + syntaxFieldExpiry + "|PERSIST] " + syntaxFields,
			Summary: "Returns the values of fields and changes their expiry time."},
		{Name: "hpersist", Arity: -5, Flags: Write | Fast, Keys: updates, Run: runHPersist,
			Since: "7.4.0", Syntax: "key " + syntaxFields, Summary: "Stops fields from expiring."},
		{Name: "hpexpire", Arity: -6, Flags: Write | Fast, Keys: updates, Run: inMilliseconds.runHExpire,
			Since: "7.4.0", Syntax: "key milliseconds:int [NX|XX|GT|LT] " + syntaxFields,
			Summary: "Makes fields expire after some milliseconds."},
		{Name: "hpexpireat", Arity: -6, Flags: Write | Fast, Keys: updates, Run: atMilliseconds.runHExpire,
			Since: "7.4.0", Syntax: "key unix-time-milliseconds:time [NX|XX|GT|LT] " + syntaxFields,
			Summary: "Makes fields expire at a Unix time in milliseconds."},
		{Name: "hpexpiretime", Arity: -5, Flags: ReadOnly | Fast, Keys: reads, Run: atMilliseconds.runHTTL,
			Since: "7.4.0", Syntax: "key " + syntaxFields, Summary: "Returns the Unix times in milliseconds at which fields expire."},
		{Name: "hpttl", Arity: -5, Flags: ReadOnly | Fast, Keys: reads, Run: inMilliseconds.runHTTL,
			Tips:  tipRandom,
			Since: "7.4.0", Syntax: "key " + syntaxFields, Summary: "Returns the milliseconds until fields expire."},
		{Name: "hsetex", Arity: -6, Flags: Write | DenyOOM | Fast, Keys: updates, Run: runHSetEx,
			Since: "8.0.0", Syntax: "key [FNX|FXX] [" + syntaxFieldExpiry + "|KEEPTTL] (FIELDS numfields:int (field value)...)",
			Summary: "Stores fields together with their expiry time."},
		{Name: "httl", Arity: -5, Flags: ReadOnly | Fast, Keys: reads, Run: inSeconds.runHTTL,
			Tips:  tipRandom,
			Since: "7.4.0", Syntax: "key " + syntaxFields, Summary: "Returns the seconds until fields expire."},
	})
}

// What the commands answer for each field.
const (
	fieldMissing   = -2
	fieldPermanent = -1
	fieldRefused   = 0
	fieldUpdated   = 1
	fieldDeleted   = 2
)

// expireFields deletes those of the named fields whose time has passed. Every
// step-th argument is a name.
func (c *Context) expireFields(h *store.Hash, args [][]byte, step int) {
	if c.Mode != Leading || !c.hasExpired(h.NextFieldExpiry()) {
		return
	}
	var deletion effect
	for i := 0; i < len(args); i += step {
		if c.hasExpired(h.FieldExpiry(args[i])) {
			c.expireField(h, args[i], &deletion)
		}
	}
	c.fieldsExpired(h, deletion)
}

// expireDueFields deletes up to limit fields whose time has passed, and counts them.
func (c *Context) expireDueFields(h *store.Hash, limit int) (count int) {
	var deletion effect
	var buf [64]byte
	for ; c.Mode == Leading && count < limit && c.hasExpired(h.NextFieldExpiry()); count++ {
		c.expireField(h, h.NextToExpire(buf[:0]), &deletion)
	}
	c.fieldsExpired(h, deletion)
	return count
}

// expireField deletes a field and adds it to an effect, which the first field starts.
func (c *Context) expireField(h *store.Hash, name []byte, deletion *effect) {
	if *deletion == (effect{}) {
		*deletion = c.sideEffect("HDEL").arg(h.Key().Name)
	}
	deletion.arg(name)
	h.Remove(name)
	c.Stats.ExpiredFields++
}

// fieldsExpired reports the calls of expireField, if there were any.
func (c *Context) fieldsExpired(h *store.Hash, deletion effect) {
	if deletion == (effect{}) {
		return
	}
	key := h.Key()
	c.Observer.Changed(c.DB, key)
	c.notify(EventHash, "hexpired", key.Name)
	if !h.Exists() {
		c.notify(EventGeneric, "del", key.Name)
		c.vacancy = vacancy{c.DB, key.Hash}
	}
}

// retimeField gives a field that exists an expiry time or NoExpiry, or deletes
// it if the time is past. The caller then passes it to fieldsRetimed.
func (c *Context) retimeField(h *store.Hash, name []byte, atUnixMs int64) (outcome int64) {
	if atUnixMs != store.NoExpiry && c.isPast(atUnixMs) {
		h.Remove(name)
		return fieldDeleted
	}
	h.SetFieldExpiry(name, atUnixMs)
	return fieldUpdated
}

// fieldsRetimed reports and records what retimeField did to some fields.
func (c *Context) fieldsRetimed(h *store.Hash, names [][]byte, atUnixMs int64) {
	switch key := h.Key().Name; {
	case len(names) == 0:
	case atUnixMs == store.NoExpiry:
		c.changed(&h.Entry, EventHash, "hpersist")
		c.effect("HPERSIST").arg(key).word("FIELDS").int(int64(len(names))).args(names)
	case c.isPast(atUnixMs):
		c.changed(&h.Entry, EventHash, "hdel")
		c.effect("HDEL").arg(key).args(names)
	default:
		c.changed(&h.Entry, EventHash, "hexpire")
		c.effect("HPEXPIREAT").arg(key).int(atUnixMs).word("FIELDS").int(int64(len(names))).args(names)
	}
}

// recordKeptExpiry follows an HSET effect, which clears the expiry time of a
// field that has kept it. Redis 7.4 has no one command for both.
func (c *Context) recordKeptExpiry(h *store.Hash, name []byte) {
	if atUnixMs := h.FieldExpiry(name); atUnixMs != store.NoExpiry {
		c.effect("HPEXPIREAT").arg(h.Key().Name).int(atUnixMs).word("FIELDS").int(1).arg(name)
	}
}

// fewFields is how many names a handler can collect without allocating.
const fewFields = 16

// parseFieldExpiry never returns NoExpiry.
func (c *Context) parseFieldExpiry(arg []byte, form timeForm) (atUnixMs int64, ok bool) {
	n, ok := c.parseInt(arg)
	if !ok {
		return 0, false
	}
	if n < 0 {
		return 0, c.fail("ERR invalid expire time, must be >= 0")
	}
	atUnixMs, ok = form.toUnixMs(n, c.NowUnixMs)
	if c.Importing { // Valkey takes times after the year 4199
		atUnixMs = min(atUnixMs, store.MaxFieldExpiryUnixMs)
	}
	return max(atUnixMs, 1), ok && atUnixMs <= store.MaxFieldExpiryUnixMs || c.failExpireTime()
}

const errNumFields = "ERR Number of fields must be a positive integer"

// parseCountedFields parses "FIELDS count name...", which has at least two arguments.
func (c *Context) parseCountedFields(args [][]byte, badCount string) (names [][]byte, ok bool) {
	if !is(args[0], "fields") {
		if !c.Importing {
			return nil, c.fail("ERR Mandatory argument FIELDS is missing or not at the right position")
		}
		args[0], c.request.Raw = []byte("FIELDS"), nil // Valkey takes any word, and passes it on
	}
	count, ok := c.parseIntIn(args[1], 1, math.MaxInt64, badCount)
	names = args[2:]
	return names, ok && (count == int64(len(names)) || c.fail("ERR The `numfields` parameter must match the number of arguments"))
}

// writeCountedFields is writeFields for "FIELDS count name...", which it parses after the lookup.
func (c *Context) writeCountedFields(key []byte, args [][]byte) (h store.Hash, names [][]byte, ok bool) {
	if h, ok = c.writeFields(key, nil, 1); ok {
		names, ok = c.parseCountedFields(args, errNumFields)
		c.expireFields(&h, names, 1)
	}
	return h, names, ok
}

func (f timeForm) runHExpire(c *Context, args [][]byte) {
	h, ok := c.writeFields(args[1], nil, 1)
	if !ok {
		return
	}
	atUnixMs, ok := c.parseFieldExpiry(args[2], f)
	if !ok {
		return
	}
	cond, rest := expireConditionOf(args[3]), args[3:]
	if last := len(rest) - 1; cond != 0 {
		rest = rest[1:]
	} else if count, _ := resp.ParseInt(rest[1]); count == int64(last-2) && expireConditionOf(rest[last]) != 0 { // as Redis 8 allows
		cond, rest = expireConditionOf(rest[last]), rest[:last]
	}
	names, ok := c.parseCountedFields(rest, "ERR Parameter `numFields` should be greater than 0")
	if !ok {
		return
	}
	c.expireFields(&h, names, 1)
	retimed := make([][]byte, 0, fewFields)
	c.Reply.Array(len(names))
	for _, name := range names {
		if _, found := h.Get(name); !found {
			c.Reply.Int(fieldMissing)
		} else if cond != 0 && !cond.allows(h.FieldExpiry(name), atUnixMs) {
			c.Reply.Int(fieldRefused)
		} else {
			c.Reply.Int(c.retimeField(&h, name, atUnixMs))
			retimed = append(retimed, name)
		}
	}
	c.fieldsRetimed(&h, retimed, atUnixMs)
}

func runHPersist(c *Context, args [][]byte) {
	h, names, ok := c.writeCountedFields(args[1], args[2:])
	if !ok {
		return
	}
	retimed := make([][]byte, 0, fewFields)
	c.Reply.Array(len(names))
	for _, name := range names {
		if h.FieldExpiry(name) != store.NoExpiry {
			c.Reply.Int(c.retimeField(&h, name, store.NoExpiry))
			retimed = append(retimed, name)
		} else if _, found := h.Get(name); found {
			c.Reply.Int(fieldPermanent)
		} else {
			c.Reply.Int(fieldMissing)
		}
	}
	c.fieldsRetimed(&h, retimed, store.NoExpiry)
}

func (f timeForm) runHTTL(c *Context, args [][]byte) {
	h, ok := c.readFields(args[1], nil)
	if !ok {
		return
	}
	names, ok := c.parseCountedFields(args[2:], errNumFields)
	if !ok {
		return
	}
	c.expireFields(&h, names, 1)
	c.Reply.Array(len(names))
	for _, name := range names {
		_, found := c.field(&h, name)
		switch ms := h.FieldExpiry(name); {
		case !found:
			c.Reply.Int(fieldMissing)
		case ms == store.NoExpiry:
			c.Reply.Int(fieldPermanent)
		default:
			if f.relative {
				ms -= c.NowUnixMs
			}
			c.Reply.Int((ms + f.unitMs - 1) / f.unitMs)
		}
	}
}

// fieldOptions are the arguments of HGETEX and HSETEX, which may come in any order.
type fieldOptions struct {
	fields        [][]byte // names or, for HSETEX, names and values
	atUnixMs      int64    // NoExpiry if no time was given
	flagged       bool     // by PERSIST or KEEPTTL
	ifAll, ifNone bool     // FXX and FNX
}

func (c *Context) parseFieldOptions(args [][]byte, setting bool) (o fieldOptions, ok bool) {
	flag, flagTitle, step := "persist", "PERSIST", 1
	if setting {
		flag, flagTitle, step = "keepttl", "KEEPTTL", 2
	}
	for ok = true; ok && len(args) > 0; {
		option, used := args[0], 1
		switch form, timed := timeFormOf(option); {
		case is(option, "fields"):
			if o.fields != nil {
				return o, c.fail("ERR FIELDS keyword specified multiple times")
			}
			o.fields, ok = c.parseFieldRun(args[1:], step)
			used = 2 + len(o.fields)
		case (timed || is(option, flag)) && (o.flagged || o.atUnixMs != store.NoExpiry):
			return o, c.fail("ERR Only one of EX, PX, EXAT, PXAT or " + flagTitle + " arguments can be specified")
		case timed && len(args) == 1:
			return o, c.fail("ERR missing expire time")
		case timed:
			o.atUnixMs, ok = c.parseFieldExpiry(args[1], form)
			used = 2
		case is(option, flag):
			o.flagged = true
		case setting && (is(option, "fxx") || is(option, "fnx")):
			ok = !o.ifAll && !o.ifNone || c.fail("ERR Only one of FXX or FNX arguments can be specified")
			o.ifAll, o.ifNone = is(option, "fxx"), is(option, "fnx")
		default:
			return o, c.fail(fmt.Sprintf("ERR unknown argument: %s", excerpt(option, excerptBytes)))
		}
		args = args[min(used, len(args)):]
	}
	return o, ok && (o.fields != nil || c.fail("ERR missing FIELDS argument"))
}

// parseFieldRun parses a count, and that many groups of step arguments.
func (c *Context) parseFieldRun(args [][]byte, step int) (run [][]byte, ok bool) {
	if len(args) == 0 {
		c.failArity()
		return nil, false
	}
	count, ok := c.parseIntIn(args[0], 1, math.MaxInt32, "ERR invalid number of fields")
	if !ok {
		return nil, false
	}
	if int(count)*step >= len(args) {
		return nil, c.fail("ERR wrong number of arguments")
	}
	return args[1:][:int(count)*step], true
}

func runHGetEx(c *Context, args [][]byte) {
	h, ok := c.writeFields(args[1], nil, 1)
	if !ok {
		return
	}
	o, ok := c.parseFieldOptions(args[2:], false)
	if !ok {
		return
	}
	c.expireFields(&h, o.fields, 1)
	retimed := make([][]byte, 0, fewFields)
	c.Reply.Array(len(o.fields))
	for _, name := range o.fields {
		if c.replyField(&h, name) && (o.atUnixMs != store.NoExpiry || o.flagged && h.FieldExpiry(name) != store.NoExpiry) {
			c.retimeField(&h, name, o.atUnixMs)
			retimed = append(retimed, name)
		}
	}
	c.fieldsRetimed(&h, retimed, o.atUnixMs)
}

func runHSetEx(c *Context, args [][]byte) {
	o, ok := c.parseFieldOptions(args[2:], true)
	if !ok {
		return
	}
	h, ok := c.writeFields(args[1], o.fields, 2)
	if !ok {
		return
	}
	names := make([][]byte, 0, fewFields)
	for i := 0; i < len(o.fields); i += 2 {
		names = append(names, o.fields[i])
		if o.ifAll || o.ifNone {
			if _, found := h.Get(o.fields[i]); found != o.ifAll {
				c.Reply.Int(0)
				return
			}
		}
	}

	c.effect("HSET").arg(args[1]).args(o.fields)
	switch {
	case o.flagged:
		c.setFields(&h, o.fields, store.KeepExpiry)
		for _, name := range names {
			c.recordKeptExpiry(&h, name)
		}
	case o.atUnixMs == store.NoExpiry:
		c.setFields(&h, o.fields, store.NoExpiry)
	default:
		c.setFields(&h, o.fields, store.KeepExpiry)
		for _, name := range names {
			c.retimeField(&h, name, o.atUnixMs)
		}
		c.fieldsRetimed(&h, names, o.atUnixMs)
	}
	c.Reply.Int(1)
}
