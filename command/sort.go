package command

import (
	"bytes"
	"cmp"
	"slices"

	"flotilla/listpack"
	"flotilla/resp"
	"flotilla/slots"
	"flotilla/store"
)

func init() {
	register(GroupGeneric, []*Spec{
		{Name: "sort", Arity: -2, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyRO|KeyAccess), {Flags: KeyRO | KeyAccess}, {Flags: KeyOW | KeyUpdate}}, Run: runSort, FindKeys: findSortKeys,
			Categories: CategorySet | CategorySortedSet | CategoryList | CategoryDangerous,
			Since:      "1.0.0", Syntax: "key [BY by-pattern:pattern] [LIMIT offset:int count:int] [GET get-pattern:pattern]... [ASC|DESC] [ALPHA] [STORE destination]",
			Summary: "Sorts the elements of a list, set or sorted set, and can store the result."},
		{Name: "sort_ro", Arity: -2, Flags: ReadOnly, Keys: Keys{keyAt(1, KeyRO|KeyAccess), {Flags: KeyRO | KeyAccess}}, Run: runSort,
			Categories: CategorySet | CategorySortedSet | CategoryList | CategoryDangerous,
			Since:      "7.0.0", Syntax: "key [BY by-pattern:pattern] [LIMIT offset:int count:int] [GET get-pattern:pattern]... [ASC|DESC] [ALPHA]",
			Summary: "Is SORT without STORE."},
	})
}

// findSortKeys finds the source and the last STORE. The keys that patterns make cannot be known.
func findSortKeys(args [][]byte, dst []int) []int {
	dst, destination := append(dst, 1), 0
	for i := 2; i+1 < len(args); i++ {
		switch {
		case is(args[i], "limit"):
			i += 2
		case is(args[i], "by") || is(args[i], "get"):
			i++
		case is(args[i], "store"):
			i++
			destination = i
		}
	}
	if destination != 0 {
		dst = append(dst, destination)
	}
	return dst
}

// KeyPatternIndex returns where in Args the first pattern is by which SORT reads other keys, or 0.
func (r *Request) KeyPatternIndex() int {
	if r.Spec.Name != "sort" && r.Spec.Name != "sort_ro" {
		return 0
	}
	for i := 2; i+1 < len(r.Args); i++ {
		switch option := r.Args[i]; {
		case is(option, "store"):
			i++
		case is(option, "by") || is(option, "get"):
			if i++; bytes.IndexByte(r.Args[i], '*') >= 0 {
				return i
			}
		}
	}
	return 0
}

type sortOptions struct {
	by                *sortPattern // nil sorts by the elements
	gets              []sortPattern
	offset, count     int64
	unsorted          bool
	alpha, descending bool
	destination       []byte // nil without STORE
}

// sortPattern says where to find something about an element: in the key
// prefix+element+suffix or, if there is a field, in that field of the key.
type sortPattern struct {
	prefix, suffix, field []byte
	hasStar               bool // without one, nothing is ever found
	isElement             bool // the pattern is "#"
}

func (c *Context) parseSortPattern(option string, text []byte) (p sortPattern, ok bool) {
	p.isElement = string(text) == "#"
	p.prefix, p.suffix, p.hasStar = bytes.Cut(text, []byte("*"))
	if suffix, field, _ := bytes.Cut(p.suffix, []byte("->")); len(field) > 0 {
		p.suffix, p.field = suffix, field
	}
	if c.Clustered && p.hasStar {
		// A whole hash tag ahead of the star settles the slot.
		_, afterBrace, _ := bytes.Cut(p.prefix, []byte("{"))
		if bytes.IndexByte(afterBrace, '}') < 1 || slots.Of(p.prefix) != c.request.Key.Slot {
			return p, c.fail("ERR " + option + " option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.")
		}
	}
	return p, true
}

func (c *Context) parseSortOptions(args [][]byte) (o sortOptions, ok bool) {
	o.count, ok = -1, true
	for i := 0; i < len(args) && ok; i++ {
		var pattern sortPattern
		switch option, values := args[i], args[i+1:]; {
		case is(option, "asc") || is(option, "desc"):
			o.descending = is(option, "desc")
		case is(option, "alpha"):
			o.alpha = true
		case is(option, "limit") && len(values) >= 2:
			i += 2
			o.offset, o.count, ok = c.parseIntPair(values[0], values[1])
		case is(option, "store") && len(values) >= 1 && c.request.Spec.Flags&Write != 0:
			i++
			o.destination = values[0]
		case is(option, "by") && len(values) >= 1:
			i++
			pattern, ok = c.parseSortPattern("BY", values[0])
			o.by, o.unsorted = &pattern, o.unsorted || !pattern.hasStar
		case is(option, "get") && len(values) >= 1:
			i++
			pattern, ok = c.parseSortPattern("GET", values[0])
			o.gets = append(o.gets, pattern)
		default:
			ok = c.fail(errSyntax)
		}
	}
	return o, ok
}

// window returns the range of length sorted elements that LIMIT keeps.
func (o *sortOptions) window(length int) (from, to int) {
	from = int(min(max(o.offset, 0), int64(length)))
	if o.count < 0 || o.count > int64(length-from) {
		return from, length
	}
	return from, from + int(o.count)
}

// follow returns what a pattern gives for an element. That is valid until its key changes.
func (c *Context) follow(p *sortPattern, element []byte) (text []byte, found bool) {
	if p.isElement {
		return element, true
	}
	if !p.hasStar {
		return nil, false
	}
	e := c.readAny(slices.Concat(p.prefix, element, p.suffix))
	if p.field == nil && e.Type() == store.TypeString {
		return (&store.String{Entry: e}).Bytes(), true
	}
	if p.field != nil && e.Type() == store.TypeHash {
		h := store.Hash{Entry: e}
		c.expireFields(&h, [][]byte{p.field}, 1)
		if value, found := c.field(&h, p.field); found {
			return value.AppendText([]byte{}), true
		}
	}
	return nil, false
}

type sortItem struct {
	element []byte
	score   float64
	weight  []byte // for ALPHA; nil, which is least, if BY finds nothing
}

func runSort(c *Context, args [][]byte) {
	o, ok := c.parseSortOptions(args[2:])
	if !ok {
		return
	}
	source := c.readAny(args[1])
	isSet := source.Type() == store.TypeSet
	if isSet && o.unsorted && (o.destination != nil || !c.MayBlock) {
		// A set's own order differs between copies, so it must not reach a key or a script.
		o.unsorted, o.alpha, o.by = false, true, nil
	}
	items, ok := c.sortItems(source, &o)
	if !ok {
		return
	}
	if !o.unsorted {
		if !c.weigh(items, &o) {
			return
		}
		o.sort(items, isSet)
		from, to := o.window(len(items))
		items = items[from:to]
	}
	c.outputSorted(items, &o)
}

// sortItems copies a collection's elements. If they are not to be sorted, it applies
// DESC and LIMIT itself.
func (c *Context) sortItems(source store.Entry, o *sortOptions) (items []sortItem, ok bool) {
	var texts []byte
	var from, to int
	reverse := o.unsorted && o.descending
	reserve := func(length int) {
		if from, to = 0, length; o.unsorted {
			from, to = o.window(length)
		}
		items = make([]sortItem, 0, to-from)
	}
	add := func(v listpack.Value) (more bool) {
		if len(items) == to-from {
			return false
		}
		if needed := len(v.Str) + len(listpack.IntBuffer{}); cap(texts)-len(texts) < needed {
			texts = make([]byte, 0, max(needed, min(2*cap(texts), 64<<10)))
		}
		start := len(texts)
		texts = v.AppendText(texts)
		items = append(items, sortItem{element: texts[start:]})
		return true
	}

	switch source.Type() {
	case store.TypeNone:
	case store.TypeList:
		l := store.List{Entry: source}
		if reserve(l.Len()); reverse {
			l.Backward(l.Len() - 1 - from)(add)
		} else {
			l.Forward(from)(add)
		}
	case store.TypeSet:
		s := store.Set{Entry: source}
		reserve(s.Len())
		skipped := 0
		for member := range s.All() {
			if skipped < from {
				skipped++
			} else if !add(member) {
				break
			}
		}
	case store.TypeSortedSet:
		z := store.SortedSet{Entry: source}
		if reserve(z.Len()); reverse {
			from, to = z.Len()-to, z.Len()-from
		}
		for member := range z.Range(from, to, reverse) {
			add(member)
		}
	default:
		return nil, c.fail(errWrongType)
	}
	return items, true
}

// weigh finds what each item is sorted by.
func (c *Context) weigh(items []sortItem, o *sortOptions) (ok bool) {
	for i := range items {
		item := &items[i]
		weight, found := item.element, true
		if o.by != nil {
			weight, found = c.follow(o.by, item.element)
		}
		switch {
		case !found:
		case o.alpha:
			item.weight = weight
		default:
			// Redis reads these as C strings, with a bare strtod.
			if weight = excerpt(weight, len(weight)); len(weight) > 0 {
				if item.score, ok = resp.ParseFloat(bytes.TrimLeft(weight, " \t\n\v\f\r")); !ok {
					return c.fail("ERR One or more scores can't be converted into double")
				}
			}
		}
	}
	return true
}

// sort orders the items in the same way on every copy. Equal weights keep the order
// of the collection, if it has one; equal scores go by element.
func (o *sortOptions) sort(items []sortItem, isSet bool) {
	byPosition := o.alpha && o.by != nil && !isSet
	compare := func(a, b sortItem) int {
		if o.descending {
			a, b = b, a
		}
		order := cmp.Compare(a.score, b.score)
		if o.alpha {
			order = compareWeights(a.weight, b.weight)
		}
		if order != 0 || byPosition {
			return order
		}
		return bytes.Compare(a.element, b.element)
	}
	if byPosition {
		slices.SortStableFunc(items, compare)
	} else {
		slices.SortFunc(items, compare)
	}
}

func compareWeights(a, b []byte) int {
	switch {
	case a == nil && b != nil:
		return -1
	case a != nil && b == nil:
		return 1
	}
	return bytes.Compare(a, b)
}

func (c *Context) outputSorted(items []sortItem, o *sortOptions) {
	if o.gets == nil {
		o.gets = []sortPattern{{isElement: true}}
	}
	var result store.List
	start, gathered := c.Reply.Defer(), 0
	if o.destination != nil {
		result.Entry = c.Keyspace.Draft()
		c.replyLen(len(items) * len(o.gets))
	} else {
		c.Reply.Array(len(items) * len(o.gets))
	}
	for _, item := range items {
		for i := range o.gets {
			const framingBytes = 8
			text, found := c.follow(&o.gets[i], item.element)
			if gathered += len(text) + framingBytes; !c.checkGathered(gathered, start) {
				result.Delete()
				return
			}
			switch {
			case o.destination != nil:
				listTail.push(&result, text)
			case found:
				c.Reply.Bulk(text)
			default:
				c.Reply.Null()
			}
		}
	}
	if o.destination != nil {
		c.storeResult(o.destination, &result.Entry, EventList, "sortstore")
		c.recordSorted(o.destination)
	}
}

// recordSorted replicates a stored result instead of the SORT, since servers differ in what they take for a number.
func (c *Context) recordSorted(destination []byte) {
	if !c.dirty || c.Mode != Leading {
		return
	}
	c.effect("DEL").arg(destination)
	if stored := c.db().Find(store.MakeKey(destination)); stored.Exists() {
		recreators[store.TypeList](&parts{effects: c.Effects, name: destination, drain: func() {}}, &stored)
	}
}

// checkGathered limits what GET patterns gather, which neither the command's size nor
// the data's bounds. Past the limit, an error replaces the reply, which began at start.
func (c *Context) checkGathered(bytes int, start resp.Deferred) bool {
	const maxValues = 4 // of the largest size
	if int64(bytes)/maxValues <= c.Settings.MaxBulkBytes || c.isRepeating() {
		return true
	}
	c.Reply.Buf = c.Reply.Buf[:start]
	return c.fail("ERR result exceeds maximum allowed size (4 times proto-max-bulk-len)")
}
