package command

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"

	"flotilla/listpack"
	"flotilla/resp"
	"flotilla/store"
)

func init() {
	reads, stores := Keys{keysCounted(1, KeyRO|KeyAccess)}, Keys{keyAt(1, KeyOW|KeyUpdate), keysCounted(2, KeyRO|KeyAccess)}
	const weighted = "numkeys:int key... [WEIGHTS weight:float...] [AGGREGATE (SUM|MIN|MAX|COUNT)]"
	union, intersection := combination{members: (*combination).union, weighted: true}, combination{members: (*combination).intersection, weighted: true}
	difference := combination{members: (*combination).difference}
	register(GroupSortedSet, []*Spec{
		{Name: "zdiff", Arity: -3, Flags: ReadOnly, Keys: reads, Run: difference.runList,
			Since: "6.2.0", Syntax: "numkeys:int key... [WITHSCORES]", Summary: "Lists the members that only the first set has."},
		{Name: "zdiffstore", Arity: -4, Flags: Write | DenyOOM, Keys: stores, Run: difference.runStore,
			Since: "6.2.0", Syntax: "destination numkeys:int key...", Summary: "Puts the result of ZDIFF under a key."},
		{Name: "zinter", Arity: -3, Flags: ReadOnly, Keys: reads, Run: intersection.runList,
			Since: "6.2.0", Syntax: weighted + " [WITHSCORES]", Summary: "Lists the members that all the sets have."},
		{Name: "zintercard", Arity: -3, Flags: ReadOnly, Keys: reads, Run: runZInterCard,
			Since: "7.0.0", Syntax: "numkeys:int key... [LIMIT limit:int]", Summary: "Counts the members that all the sets have."},
		{Name: "zinterstore", Arity: -4, Flags: Write | DenyOOM, Keys: stores, Run: intersection.runStore,
			Since: "2.0.0", Syntax: "destination " + weighted, Summary: "Puts the result of ZINTER under a key."},
		{Name: "zunion", Arity: -3, Flags: ReadOnly, Keys: reads, Run: union.runList,
			Since: "6.2.0", Syntax: weighted + " [WITHSCORES]", Summary: "Lists the members that any of the sets has."},
		{Name: "zunionstore", Arity: -4, Flags: Write | DenyOOM, Keys: stores, Run: union.runStore,
			Since: "2.0.0", Syntax: "destination " + weighted, Summary: "Puts the result of ZUNION under a key."},
	})
}

// operand is a sorted set, or a set whose members all score 1.
type operand struct {
	sorted store.SortedSet // missing for a set
	plain  store.Set       // missing for a sorted set
	size   int
	weight float64
	// isCounted has every member score 1.
	isCounted bool
}

// all yields the members, whose bytes stay valid while the key is unchanged.
func (o *operand) all() iter.Seq2[[]byte, float64] {
	text := func(member listpack.Value) []byte {
		if member.IsInt() {
			return member.AppendText(nil)
		}
		return member.Str
	}
	return func(yield func([]byte, float64) bool) {
		for member := range o.plain.All() {
			if !yield(text(member), 1) {
				return
			}
		}
		for member, score := range o.sorted.Range(0, o.sorted.Len(), false) {
			if !yield(text(member), score) {
				return
			}
		}
	}
}

func (o *operand) score(member []byte) (score float64, found bool) {
	if o.plain.Exists() {
		return 1, o.plain.Contains(listpack.String(member))
	}
	return o.sorted.Score(member)
}

// weigh rounds the product, so that no processor fuses it with the sum that follows.
func (o *operand) weigh(score float64) float64 {
	if o.isCounted {
		return o.weight
	}
	return float64(score * o.weight)
}

func zeroIfNaN(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

func addScores(total, score float64) float64 { return zeroIfNaN(total + score) }

// aggregations combine a member's total with its next score, which may be NaN.
var aggregations = map[string]func(total, score float64) float64{
	"sum":   addScores,
	"count": addScores,
	"min": func(total, score float64) float64 {
		if score < total {
			return score
		}
		return total
	},
	"max": func(total, score float64) float64 {
		if score > total {
			return score
		}
		return total
	},
}

// combination is a union, intersection or difference.
type combination struct {
	members                 func(*combination) []scoredMember
	weighted, lists, counts bool // which options it takes

	operands   []operand
	aggregate  func(total, score float64) float64
	withScores bool
	limit      int64 // 0 for none
}

// parse reads "numkeys key... option...", looking the keys up.
func (m *combination) parse(c *Context, args [][]byte) (ok bool) {
	count, ok := c.parseInt(args[0])
	switch {
	case !ok:
		return false
	case count < 1:
		return c.fail("ERR at least 1 input key is needed for '" + c.request.Spec.Name + "' command")
	case count >= int64(len(args)):
		return c.fail(errSyntax)
	}
	m.operands, m.aggregate = make([]operand, count), aggregations["sum"]
	for i := range m.operands {
		o := &m.operands[i]
		if e := c.readAny(args[1+i]); e.Type() == store.TypeSet {
			o.plain.Entry = e
		} else if o.sorted.Entry = e; !c.checkType(&e, store.TypeSortedSet) {
			return false
		}
		o.size, o.weight = o.plain.Len()+o.sorted.Len(), 1
	}
	return m.parseOptions(c, args[1+count:])
}

func (m *combination) parseOptions(c *Context, options [][]byte) (ok bool) {
	for len(options) > 0 {
		option, values := options[0], options[1:]
		switch {
		case is(option, "weights") && m.weighted && len(values) >= len(m.operands):
			for i := range m.operands {
				if m.operands[i].weight, ok = resp.ParseFloat(values[i]); !ok {
					return c.fail("ERR weight value is not a float")
				}
				c.spellInDecimal(&values[i], m.operands[i].weight)
			}
			options = values[len(m.operands):]
		case is(option, "aggregate") && m.weighted && len(values) > 0:
			if m.aggregate = aggregations[string(bytes.ToLower(values[0]))]; m.aggregate == nil {
				return c.fail(errSyntax)
			}
			for i := range m.operands {
				m.operands[i].isCounted = is(values[0], "count")
			}
			options = values[1:]
		case is(option, "withscores") && m.lists:
			m.withScores, options = true, values
		case is(option, "limit") && m.counts && len(values) > 0:
			if m.limit, ok = c.parseIntIn(values[0], 0, math.MaxInt64, "ERR LIMIT can't be negative"); !ok {
				return false
			}
			options = values[1:]
		default:
			return c.fail(errSyntax)
		}
	}
	return true
}

// sortBySize puts the operands in the order in which Redis adds their scores up.
func (m *combination) sortBySize() {
	slices.SortStableFunc(m.operands, func(a, b operand) int { return cmp.Compare(a.size, b.size) })
}

func (m *combination) union() []scoredMember {
	m.sortBySize()
	expected := m.operands[len(m.operands)-1].size * min(len(m.operands), 2)
	members, indexes := make([]scoredMember, 0, expected), make(map[string]int, expected)
	for i := range m.operands {
		o := &m.operands[i]
		for member, score := range o.all() {
			score = zeroIfNaN(o.weigh(score))
			if index, seen := indexes[string(member)]; seen {
				members[index].score = m.aggregate(members[index].score, score)
			} else {
				indexes[string(member)] = len(members)
				members = append(members, scoredMember{member, score})
			}
		}
	}
	return members
}

func (m *combination) intersection() []scoredMember { return slices.Collect(m.shared()) }

// shared yields the members that every operand has.
func (m *combination) shared() iter.Seq[scoredMember] {
	m.sortBySize()
	smallest, others := &m.operands[0], m.operands[1:]
	return func(yield func(scoredMember) bool) {
	members:
		for member, score := range smallest.all() {
			total := zeroIfNaN(smallest.weigh(score))
			for i := range others {
				score, found := others[i].score(member)
				if !found {
					continue members
				}
				total = m.aggregate(total, others[i].weigh(score))
			}
			if !yield(scoredMember{member, total}) {
				return
			}
		}
	}
}

// difference looks the first operand's members up in those of about its size or more,
// and collects the members of the rest. So each costs no more than its size.
func (m *combination) difference() (members []scoredMember) {
	first := &m.operands[0]
	var large []*operand
	excluded := map[string]bool{}
	for i := 1; i < len(m.operands); i++ {
		if o := &m.operands[i]; o.size >= first.size/4 {
			large = append(large, o)
		} else {
			for member := range o.all() {
				excluded[string(member)] = true
			}
		}
	}
	for member, score := range first.all() {
		hasMember := func(o *operand) bool {
			_, found := o.score(member)
			return found
		}
		if !excluded[string(member)] && !slices.ContainsFunc(large, hasMember) {
			members = append(members, scoredMember{member, score})
		}
	}
	return members
}

func (m *combination) sorted() []scoredMember {
	members := m.members(m)
	slices.SortFunc(members, func(a, b scoredMember) int {
		if a.score != b.score {
			return cmp.Compare(a.score, b.score)
		}
		return bytes.Compare(a.member, b.member)
	})
	return members
}

func (m combination) runList(c *Context, args [][]byte) {
	if m.lists = true; !m.parse(c, args[1:]) {
		return
	}
	members, layout := m.sorted(), c.scoreLayout(m.withScores)
	c.startMembers(layout, len(members))
	for _, each := range members {
		c.replyMember(layout, listpack.String(each.member), each.score)
	}
}

func (m combination) runStore(c *Context, args [][]byte) {
	if !m.parse(c, args[2:]) {
		return
	}
	result := store.SortedSet{Entry: c.Keyspace.Draft()}
	for _, each := range m.sorted() {
		result.Add(each.member, each.score)
	}
	c.replyLen(result.Len())
	if c.storeResult(args[1], &result.Entry, EventSortedSet, c.request.Spec.Name); m.operands[0].isCounted {
		c.describeResult(args[1])
	}
}

func runZInterCard(c *Context, args [][]byte) {
	m := combination{counts: true}
	if !m.parse(c, args[1:]) {
		return
	}
	var count int64
	for range m.shared() {
		if count++; count == m.limit {
			break
		}
	}
	c.Reply.Int(count)
}
