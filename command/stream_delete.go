package command

import (
	"math"

	"flotilla/store"
)

// These ways to delete entries take the consumer groups into account. Their
// effects are XACK, XDEL and XTRIM, which every Redis replica knows.

const syntaxReferences = "[KEEPREF|DELREF|ACKED]"

func init() {
	const ids = " (IDS numids:int id...)"
	register(GroupStream, []*Spec{
		{Name: "xackdel", Arity: -6, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyUpdate|KeyDelete)}, Run: runXAckDel,
			Since: "8.2.0", Syntax: "key group " + syntaxReferences + ids, Summary: "Acknowledges pending entries and removes them."},
		{Name: "xdelex", Arity: -5, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyDelete)}, Run: runXDelEx,
			Since: "8.2.0", Syntax: "key " + syntaxReferences + ids, Summary: "Removes entries, with a choice about those that groups still need."},
	})
}

// referencePolicy says what becomes of an entry that some group has pending, or has yet to read.
type referencePolicy uint8

const (
	noPolicy        referencePolicy = iota // as keepReferences
	keepReferences                         // it goes, and stays pending
	dropReferences                         // it goes, and is acknowledged
	spareReferenced                        // it stays
)

func referencePolicyOf(option []byte) referencePolicy {
	for i, name := range [...]string{"keepref", "delref", "acked"} {
		if is(option, name) {
			return keepReferences + referencePolicy(i)
		}
	}
	return noPolicy
}

// What the commands answer for each id.
const (
	entryMissing = -1
	entryDeleted = 1
	entrySpared  = 2
)

// parseDeletion parses a policy and "IDS count id...", in either order.
func (c *Context) parseDeletion(args [][]byte) (policy referencePolicy, ids [][]byte, ok bool) {
	for len(args) > 0 {
		if given := referencePolicyOf(args[0]); given != noPolicy && policy == noPolicy {
			policy, args = given, args[1:]
			continue
		}
		if !is(args[0], "ids") || len(args) < 2 {
			return 0, nil, c.fail(errSyntax)
		}
		count, ok := c.parseIntIn(args[1], 1, math.MaxInt64, "ERR Number of IDs must be a positive integer")
		if !ok || count > int64(len(args)-2) && !c.fail("ERR The `numids` parameter must match the number of arguments") {
			return 0, nil, false
		}
		ids, args = args[2:2+count], args[2+count:]
	}
	return policy, ids, ids != nil || c.fail("ERR IDS option is required")
}

func runXDelEx(c *Context, args [][]byte)  { c.deleteEntries(args[1], nil, args[2:]) }
func runXAckDel(c *Context, args [][]byte) { c.deleteEntries(args[1], args[2:3], args[3:]) }

// deleteEntries takes one group, in which the entries must be pending, or none.
func (c *Context) deleteEntries(name []byte, groups, options [][]byte) {
	e, ok := c.write(name, store.TypeStream)
	if !ok {
		return
	}
	policy, idArgs, ok := c.parseDeletion(options)
	if !ok {
		return
	}
	var g consumerGroup
	found := e.Exists()
	if groups != nil {
		g, found = openGroup(e, groups[0])
	}
	if !found {
		c.Reply.Array(len(idArgs))
		for range idArgs {
			c.Reply.Int(entryMissing)
		}
		return
	}
	ids, ok := c.parseStreamIDs(make([]store.StreamID, 0, 16), idArgs)
	if !ok {
		return
	}
	c.Reply.Array(len(ids))
	s, removed := e.MutableStream(), false
	for _, id := range ids {
		if groups != nil && !g.acknowledge(c, id) {
			c.Reply.Int(entryMissing)
			continue
		}
		if policy == spareReferenced && isReferenced(s, id) {
			c.Reply.Int(entrySpared)
			continue
		}
		if policy == dropReferences {
			c.acknowledgeEverywhere(e, id)
		}
		deleted := c.deleteEntry(&e, id)
		if removed = removed || deleted; deleted || groups != nil {
			c.Reply.Int(entryDeleted)
		} else {
			c.Reply.Int(entryMissing)
		}
	}
	if removed {
		c.changed(&e, EventStream, "xdel")
	}
}

func (c *Context) deleteEntry(e *store.Entry, id store.StreamID) (existed bool) {
	if existed = e.MutableStream().Delete(id); existed {
		c.effect("XDEL").arg(e.Key().Name).streamID(id)
	}
	return existed
}

func (g *consumerGroup) acknowledge(c *Context, id store.StreamID) (wasPending bool) {
	if wasPending = g.Acknowledge(id); wasPending {
		g.record(c, "XACK", "").streamID(id)
	}
	return wasPending
}

func (c *Context) acknowledgeEverywhere(e store.Entry, id store.StreamID) {
	var holders [][]byte // the groups must not change while they are listed
	for group := range e.Stream().Groups() {
		if _, isPending := group.Delivery(id); isPending {
			holders = append(holders, group.Name())
		}
	}
	for _, name := range holders {
		g, _ := openGroup(e, name)
		g.acknowledge(c, id)
	}
}

func isReferenced(s *store.Stream, id store.StreamID) bool {
	for group := range s.Groups() {
		if _, isPending := group.Delivery(id); isPending || group.Position().LastID.Before(id) {
			return true
		}
	}
	return false
}

// trimWithGroups is Stream.Trim under a policy that concerns the groups. It records its effects, and never rounds to whole nodes.
func (c *Context) trimWithGroups(e *store.Entry, o *trimOptions) (removed int) {
	s, last := e.MutableStream(), store.MaxStreamID
	for group := range s.Groups() {
		if read := group.Position().LastID; o.policy == spareReferenced && read.Before(last) {
			last = read
		}
	}
	var victims []store.StreamID
	leading, seen := 0, 0 // the victims that no spared entry precedes
	for entry := range s.Range(store.StreamID{}, last, false) {
		count := int64(len(victims))
		if o.ByID && !entry.ID.Before(o.MinID) || !o.ByID && int64(s.Len())-count <= o.MaxLen || o.Limit > 0 && count == o.Limit {
			break
		}
		if o.policy != spareReferenced || !isReferenced(s, entry.ID) {
			victims = append(victims, entry.ID)
		}
		if seen++; seen == len(victims) {
			leading = seen
		}
	}
	if leading > 0 {
		s.Trim(store.StreamTrim{MaxLen: int64(s.Len() - leading)})
		c.effect("XTRIM").arg(e.Key().Name).exactTrim(s)
	}
	for _, id := range victims {
		c.acknowledgeEverywhere(*e, id)
		c.deleteEntry(e, id)
	}
	return len(victims)
}
