package command

import (
	"bytes"
	"cmp"
	"math"

	"flotilla/store"
)

func init() {
	const trim = "(MAXLEN|MINID) [=|~] threshold [LIMIT count:int] " + syntaxReferences
	reads, updates, removes := Keys{keyAt(1, KeyRO|KeyAccess)}, Keys{keyAt(1, KeyRW|KeyUpdate)}, Keys{keyAt(1, KeyRW|KeyDelete)}
	register(GroupStream, []*Spec{
		{Name: "xadd", Arity: -5, Flags: Write | DenyOOM | Fast, Keys: updates, Run: runXAdd, Tips: tipRandom,
			Since: "5.0.0", Syntax: "key [NOMKSTREAM] [" + trim + "] (*|id) (field value)...",
			Summary: "Appends an entry, and may trim the oldest."},
		{Name: "xdel", Arity: -3, Flags: Write | Fast, Keys: removes, Run: runXDel,
			Since: "5.0.0", Syntax: "key id...", Summary: "Removes entries."},
		{Name: "xlen", Arity: 2, Flags: ReadOnly | Fast, Keys: Keys{keyAt(1, KeyRO)}, Run: runXLen,
			Since: "5.0.0", Syntax: "key", Summary: "Counts the entries."},
		{Name: "xrange", Arity: -4, Flags: ReadOnly, Keys: reads, Run: ascending.runXRange,
			Since: "5.0.0", Syntax: "key start end [COUNT count:int]", Summary: "Lists the entries between two ids, oldest first."},
		{Name: "xrevrange", Arity: -4, Flags: ReadOnly, Keys: reads, Run: descending.runXRange,
			Since: "5.0.0", Syntax: "key end start [COUNT count:int]", Summary: "Lists the entries between two ids, newest first."},
		{Name: "xsetid", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: updates, Run: runXSetID,
			Since: "5.0.0", Syntax: "key last-id [ENTRIESADDED entries-added:int] [MAXDELETEDID max-deleted-id]",
			Summary: "Sets a stream's last id and its counters."},
		{Name: "xtrim", Arity: -4, Flags: Write, Keys: removes, Run: runXTrim, Tips: tipRandom,
			Since: "5.0.0", Syntax: "key " + trim, Summary: "Removes the oldest entries."},
	})
}

func (c *Context) streamNodeEntries() int {
	const moreThanFit = 10_000
	return min(cmp.Or(c.Settings.StreamNodeEntries, moreThanFit), moreThanFit)
}

func (c *Context) replyStreamEntry(entry store.StreamEntry) {
	c.Reply.Array(2)
	c.replyStreamID(entry.ID)
	c.Reply.Array(2 * entry.FieldCount)
	for field, value := range entry.Fields() {
		c.replyValue(field)
		c.replyValue(value)
	}
}

// replyStreamRange replies with an array of the entries from low to high: at most
// limit, unless that is 0.
func (c *Context) replyStreamRange(s *store.Stream, low, high store.StreamID, d direction, limit int64) {
	start, count := c.Reply.Defer(), 0
	for entry := range s.Range(low, high, d == descending) {
		c.replyStreamEntry(entry)
		if count++; int64(count) == limit {
			break
		}
	}
	c.Reply.EndArray(start, count)
}

// trimOptions are those that XADD and XTRIM share.
type trimOptions struct {
	store.StreamTrim
	trims, limited bool
	policy         referencePolicy
}

func (o *trimOptions) concernsGroups() bool { return o.trims && o.policy > keepReferences }

// parseOption parses the first of args if it is a trim option, and returns how many it took.
func (o *trimOptions) parseOption(c *Context, args [][]byte) (taken int, ok bool) {
	switch {
	case o.policy == noPolicy && referencePolicyOf(args[0]) != noPolicy:
		o.policy = referencePolicyOf(args[0])
		return 1, true
	case len(args) < 2:
		return 0, true
	case is(args[0], "limit"):
		o.limited = true
		o.Limit, ok = c.parseInt(args[1])
		return 2, ok && (o.Limit >= 0 || c.fail("ERR The LIMIT argument must be >= 0."))
	case !is(args[0], "maxlen") && !is(args[0], "minid"):
		return 0, true
	case o.trims:
		return 0, c.fail("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	o.trims, o.ByID, taken = true, is(args[0], "minid"), 2
	if len(args) > 2 && (is(args[1], "~") || is(args[1], "=")) {
		o.WholeNodes, taken = is(args[1], "~"), 3
	}
	if o.ByID {
		o.MinID, ok = c.parseStreamID(args[taken-1])
		return taken, ok
	}
	o.MaxLen, ok = c.parseInt(args[taken-1])
	return taken, ok && (o.MaxLen >= 0 || c.fail("ERR The MAXLEN argument must be >= 0."))
}

// finish checks the options as a whole, and fills in the default limit.
func (o *trimOptions) finish(c *Context, required bool) (ok bool) {
	const defaultLimitNodes = 100
	switch {
	case o.Limit != 0 && !o.trims:
		return c.fail("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case required && !o.trims:
		return c.fail("ERR syntax error, XTRIM must be called with a trimming strategy")
	case c.isRepeating(): // Redis leaves LIMIT in the exact trims that it sends its replicas
		o.Limit = 0
	case o.limited:
		return o.WholeNodes || c.fail("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case o.WholeNodes:
		o.Limit = defaultLimitNodes * int64(c.streamNodeEntries())
	}
	return true
}

// idChoice is how much of a new entry's id the client gave.
type idChoice uint8

const (
	idFromClock idChoice = iota // "*"
	idFromMs                    // "ms-*"
	idGiven
)

// streamAddition is XADD's arguments.
type streamAddition struct {
	trimOptions
	onlyExisting bool
	choice       idChoice
	id           store.StreamID
	pairs        [][]byte
}

func (a *streamAddition) parse(c *Context, args [][]byte) (ok bool) {
	for len(args) > 0 {
		taken, ok := a.parseOption(c, args)
		if !ok {
			return false
		}
		if is(args[0], "nomkstream") {
			a.onlyExisting, taken = true, 1
		}
		if taken == 0 {
			break
		}
		args = args[taken:]
	}
	if len(args) > 0 && !a.parseID(c, args[0]) || !a.finish(c, false) {
		return false
	}
	if len(args) < 3 || len(args)%2 == 0 {
		return c.fail(c.request.Spec.ArityError())
	}
	a.pairs = args[1:]
	return a.choice != idGiven || !a.id.IsZero() || c.fail("ERR The ID specified in XADD must be greater than 0-0")
}

func (a *streamAddition) parseID(c *Context, arg []byte) (ok bool) {
	if is(arg, "*") {
		return true
	}
	if ms, cut := bytes.CutSuffix(arg, []byte("-*")); cut {
		a.choice = idFromMs
		a.id.Ms, ok = decodeIDPart(ms)
		return ok || c.fail(errStreamID)
	}
	a.choice = idGiven
	a.id, ok = c.parseStreamID(arg)
	return ok
}

// settle completes the id, and checks that the entry can follow last.
func (a *streamAddition) settle(c *Context, last store.StreamID) (ok bool) {
	switch now := uint64(max(c.NowUnixMs, 0)); {
	case last == store.MaxStreamID:
		return c.fail("ERR The stream has exhausted the last possible ID, unable to add more items")
	case a.choice == idFromClock && now > last.Ms:
		a.id.Ms = now
	case a.choice == idFromClock:
		a.id, _ = last.Next()
	case a.choice == idFromMs && a.id.Ms == last.Ms:
		a.id.Seq = last.Seq + 1 // refused below if it wraps around
	}
	if !last.Before(a.id) {
		return c.fail("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	size := 0
	for _, text := range a.pairs {
		size += len(text)
	}
	return size <= store.MaxStreamEntryBytes || c.fail("ERR Elements are too large to be stored")
}

func runXAdd(c *Context, args [][]byte) {
	var a streamAddition
	if !a.parse(c, args[2:]) {
		return
	}
	e, ok := c.write(args[1], store.TypeStream)
	if ok && a.onlyExisting && !e.Exists() {
		c.Reply.Null()
		return
	}
	if !ok || !a.settle(c, e.Stream().LastID) {
		return
	}
	s := e.MutableStream()
	s.Add(a.id, a.pairs, c.streamNodeEntries())
	c.replyStreamID(a.id)
	c.changed(&e, EventStream, "xadd")
	trimmed := a.trims && !a.concernsGroups() && s.Trim(a.StreamTrim) > 0
	if a.choice != idGiven || a.WholeNodes || a.policy != noPolicy {
		effect := c.effect("XADD").arg(args[1])
		if trimmed {
			effect.exactTrim(s)
		}
		effect.streamID(a.id).args(a.pairs)
	}
	if trimmed || a.concernsGroups() && c.trimWithGroups(&e, &a.trimOptions) > 0 {
		c.notify(EventStream, "xtrim", args[1])
	}
}

// exactTrim adds the options that leave any copy with as many entries as s has.
func (f effect) exactTrim(s *store.Stream) { f.word("MAXLEN").word("=").int(int64(s.Len())) }

func runXTrim(c *Context, args [][]byte) {
	var o trimOptions
	for options := args[2:]; len(options) > 0; {
		taken, ok := o.parseOption(c, options)
		if !ok || taken == 0 && !c.fail(errSyntax) {
			return
		}
		options = options[taken:]
	}
	if !o.finish(c, true) {
		return
	}
	e, ok := c.write(args[1], store.TypeStream)
	if !ok {
		return
	}
	removed := 0
	switch {
	case !e.Exists():
	case o.concernsGroups():
		removed = c.trimWithGroups(&e, &o)
	default:
		if removed = e.MutableStream().Trim(o.StreamTrim); removed > 0 {
			c.effect("XTRIM").arg(args[1]).exactTrim(e.Stream())
		}
	}
	if c.replyLen(removed); removed > 0 {
		c.changed(&e, EventStream, "xtrim")
	}
}

func runXDel(c *Context, args [][]byte) {
	e, ok := c.write(args[1], store.TypeStream)
	if !ok {
		return
	}
	if !e.Exists() {
		c.Reply.Int(0)
		return
	}
	ids, ok := c.parseStreamIDs(make([]store.StreamID, 0, 16), args[2:])
	if !ok {
		return
	}
	s, removed := e.MutableStream(), 0
	for _, id := range ids {
		if s.Delete(id) {
			removed++
		}
	}
	if c.replyLen(removed); removed > 0 {
		c.changed(&e, EventStream, "xdel")
	}
}

func runXLen(c *Context, args [][]byte) {
	if e, ok := c.read(args[1], store.TypeStream); ok {
		c.replyLen(e.Stream().Len())
	}
}

func (d direction) runXRange(c *Context, args [][]byte) {
	start, end := args[2], args[3]
	if d == descending {
		start, end = end, start
	}
	low, high, ok := c.parseStreamRange(start, end)
	limit := int64(math.MaxInt64)
	for options := args[4:]; ok && len(options) > 0; options = options[2:] {
		if len(options) < 2 || !is(options[0], "count") {
			c.fail(errSyntax)
			return
		}
		limit, ok = c.parseInt(options[1])
	}
	if !ok {
		return
	}
	switch e, ok := c.read(args[1], store.TypeStream); {
	case !ok:
	case limit <= 0 && e.Exists():
		c.Reply.NullArray()
	default:
		c.replyStreamRange(e.Stream(), low, high, d, limit)
	}
}

// streamCounters is XSETID's arguments.
type streamCounters struct {
	lastID, maxDeletedID store.StreamID // the second is zero if not given
	entriesAdded         int64          // negative if not given
}

func (c *Context) parseStreamCounters(args [][]byte) (n streamCounters, ok bool) {
	n.entriesAdded = -1
	n.lastID, ok = c.parseStreamID(args[0])
	for options := args[1:]; ok && len(options) > 0; options = options[2:] {
		switch {
		case len(options) > 1 && is(options[0], "entriesadded"):
			n.entriesAdded, ok = c.parseInt(options[1])
			ok = ok && (n.entriesAdded >= 0 || c.fail("ERR entries_added must be positive"))
		case len(options) > 1 && is(options[0], "maxdeletedid"):
			n.maxDeletedID, ok = c.parseStreamID(options[1])
			ok = ok && (!n.lastID.Before(n.maxDeletedID) || c.fail("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id"))
		default:
			return n, c.fail(errSyntax)
		}
	}
	return n, ok
}

func runXSetID(c *Context, args [][]byte) {
	n, ok := c.parseStreamCounters(args[2:])
	if !ok {
		return
	}
	e, ok := c.write(args[1], store.TypeStream)
	switch s := e.Stream(); {
	case !ok:
	case !e.Exists():
		c.fail(errNoSuchKey)
	case n.lastID.Before(s.MaxDeletedID):
		c.fail("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case n.lastID.Before(s.TopID()):
		c.fail("ERR The ID specified in XSETID is smaller than the target stream top item")
	case n.entriesAdded >= 0 && n.entriesAdded < int64(s.Len()):
		c.fail("ERR The entries_added specified in XSETID is smaller than the target stream length")
	default:
		s = e.MutableStream()
		s.LastID = n.lastID
		if n.entriesAdded >= 0 {
			s.EntriesAdded = n.entriesAdded
		}
		if !n.maxDeletedID.IsZero() {
			s.MaxDeletedID = n.maxDeletedID
		}
		c.Reply.OK()
		c.changed(&e, EventStream, "xsetid")
	}
}
