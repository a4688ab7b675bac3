package command

import "flotilla/store"

func init() {
	const entriesRead = " [ENTRIESREAD entries-read:int]"
	key := func(flags KeyFlags) Keys { return Keys{keyAt(2, KeyRW|flags)} }
	register(GroupStream, []*Spec{
		{Name: "xgroup", Arity: -2, Since: "5.0.0", Summary: "Manages consumer groups.", Subcommands: []*Spec{
			{Name: "xgroup|create", Arity: -5, Flags: Write | DenyOOM, Keys: key(KeyInsert), Run: runXGroupCreate,
				Since: "5.0.0", Syntax: "key group (id|$) [MKSTREAM]" + entriesRead, Summary: "Adds a group that has read up to an id."},
			{Name: "xgroup|createconsumer", Arity: 5, Flags: Write | DenyOOM, Keys: key(KeyInsert), Run: runXGroupCreateConsumer,
				Since: "6.2.0", Syntax: "key group consumer", Summary: "Adds a consumer to a group."},
			{Name: "xgroup|delconsumer", Arity: 5, Flags: Write, Keys: key(KeyDelete), Run: runXGroupDelConsumer,
				Since: "5.0.0", Syntax: "key group consumer", Summary: "Removes a consumer, and forgets its pending entries."},
			{Name: "xgroup|destroy", Arity: 4, Flags: Write, Keys: key(KeyDelete), Run: runXGroupDestroy,
				Since: "5.0.0", Syntax: "key group", Summary: "Removes a group."},
			{Name: "xgroup|setid", Arity: -5, Flags: Write, Keys: key(KeyUpdate), Run: runXGroupSetID,
				Since: "5.0.0", Syntax: "key group (id|$)" + entriesRead, Summary: "Sets how far a group has read."},
		}},
	})
}

const errGroupNeedsKey = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

// noGroupInKey is the error of commands that have already found the key.
func noGroupInKey(key, group []byte) string {
	return "NOGROUP No such consumer group '" + string(group) + "' for key name '" + string(key) + "'"
}

// noKeyOrGroup is the error of the others.
func noKeyOrGroup(key, group []byte) string {
	return "NOGROUP No such key '" + string(key) + "' or consumer group '" + string(group) + "'"
}

// consumerGroup is a group with its key, for a command that may change it.
//
// What such a command does depends on the clock, so each change is recorded by the
// method that makes it. The exception is the time at which a consumer was seen and got
// nothing: as in Redis, only the leader knows it, or every poll would need a commit.
type consumerGroup struct {
	store.StreamGroup
	stream *store.Stream
	key    store.Entry
}

// openGroup returns the group called name, of a key that is a stream or missing.
func openGroup(key store.Entry, name []byte) (g consumerGroup, found bool) {
	if !key.Exists() {
		return g, false
	}
	g.key, g.stream = key, key.MutableStream()
	g.StreamGroup, found = g.stream.Group(name)
	return g, found
}

// record reports a change, and starts its effect with the key and the group.
func (g *consumerGroup) record(c *Context, command, subcommand string) effect {
	c.touch(&g.key)
	effect := c.effect(command)
	if subcommand != "" {
		effect.word(subcommand)
	}
	return effect.arg(g.key.Key().Name).arg(g.Name())
}

// see returns the consumer called name, creating it if need be.
func (g *consumerGroup) see(c *Context, name []byte, nowUnixMs int64) store.Consumer {
	consumer, created := g.SeeConsumer(name, nowUnixMs)
	if created {
		g.record(c, "XGROUP", "CREATECONSUMER").arg(name)
		c.notify(EventStream, "xgroup-createconsumer", g.key.Key().Name)
	}
	return consumer
}

func (g *consumerGroup) move(c *Context, to store.GroupPosition) {
	g.SetPosition(to)
	g.record(c, "XGROUP", "SETID").streamID(to.LastID).word("ENTRIESREAD").int(to.EntriesRead)
}

// deliver makes entries of the stream pending for a consumer.
func (g *consumerGroup) deliver(c *Context, consumer store.Consumer, atUnixMs, count int64, ids ...store.StreamID) {
	effect := g.record(c, "XCLAIM", "").arg(consumer.Name).word("0")
	for _, id := range ids {
		g.SetDelivery(id, store.Delivery{Consumer: consumer.ID, AtUnixMs: atUnixMs, Count: count})
		effect.streamID(id)
	}
	effect.word("TIME").int(atUnixMs).word("RETRYCOUNT").int(count).word("FORCE").word("JUSTID")
}

// forget drops an entry from the pending ones, if it is there.
func (g *consumerGroup) forget(c *Context, id store.StreamID) {
	if g.Acknowledge(id) {
		g.record(c, "XACK", "").streamID(id)
	}
}

// oneMore counts another delivery. A client may have set the count to its maximum.
func oneMore(count int64) int64 { return max(count, count+1) }

// failSubcommandSyntax refuses arguments that the subcommand's arity cannot rule out.
func (c *Context) failSubcommandSyntax() (ok bool) {
	const maxShownBytes = 128
	word := c.request.Args[1]
	return c.fail("ERR unknown subcommand or wrong number of arguments for '" + string(word[:min(len(word), maxShownBytes)]) +
		"'. Try " + c.request.Spec.Parent.title() + " HELP.")
}

// parseGroupOptions parses those of XGROUP CREATE, or without creates, of SETID.
func (c *Context) parseGroupOptions(options [][]byte, creates bool) (entriesRead int64, makeStream, ok bool) {
	entriesRead = store.UnknownEntriesRead
	for ; len(options) > 0; options = options[1:] {
		switch {
		case creates && is(options[0], "mkstream"):
			makeStream = true
		case len(options) > 1 && is(options[0], "entriesread"):
			options = options[1:]
			if entriesRead, ok = c.parseInt(options[0]); !ok {
				return 0, false, false
			}
			if entriesRead < store.UnknownEntriesRead {
				return 0, false, c.fail("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			return 0, false, c.failSubcommandSyntax()
		}
	}
	return entriesRead, makeStream, true
}

// writeGroupKey looks up the stream of an XGROUP subcommand.
func (c *Context) writeGroupKey(name []byte, mayBeMissing bool) (e store.Entry, ok bool) {
	e, ok = c.write(name, store.TypeStream)
	return e, ok && (mayBeMissing || e.Exists() || c.fail(errGroupNeedsKey))
}

// writeGroup looks up the group of an XGROUP subcommand.
func (c *Context) writeGroup(args [][]byte) (g consumerGroup, ok bool) {
	e, ok := c.writeGroupKey(args[2], false)
	if !ok {
		return g, false
	}
	g, ok = openGroup(e, args[3])
	return g, ok || c.fail(noGroupInKey(args[2], args[3]))
}

func runXGroupCreate(c *Context, args [][]byte) {
	entriesRead, makeStream, ok := c.parseGroupOptions(args[5:], true)
	if !ok {
		return
	}
	e, ok := c.writeGroupKey(args[2], makeStream)
	if !ok || len(args) > 8 && !c.failSubcommandSyntax() {
		return
	}
	id := e.Stream().LastID
	if !is(args[4], "$") {
		if id, ok = c.parseStreamID(args[4]); !ok {
			return
		}
	}
	if _, created := e.MutableStream().CreateGroup(args[3], store.GroupPosition{LastID: id, EntriesRead: entriesRead}); !created {
		c.fail("BUSYGROUP Consumer Group name already exists")
		return
	}
	c.Reply.OK()
	c.changed(&e, EventStream, "xgroup-create")
}

func runXGroupSetID(c *Context, args [][]byte) {
	entriesRead, _, ok := c.parseGroupOptions(args[5:], false)
	if !ok {
		return
	}
	g, ok := c.writeGroup(args)
	if !ok || len(args) > 7 && !c.failSubcommandSyntax() {
		return
	}
	id := g.stream.LastID
	if !is(args[4], "$") {
		if id, ok = c.parseStreamBound(args[4], 0); !ok {
			return
		}
	}
	g.SetPosition(store.GroupPosition{LastID: id, EntriesRead: entriesRead})
	c.Reply.OK()
	c.changed(&g.key, EventStream, "xgroup-setid")
}

func runXGroupDestroy(c *Context, args [][]byte) {
	e, ok := c.writeGroupKey(args[2], false)
	if !ok {
		return
	}
	g, found := openGroup(e, args[3])
	if c.Reply.Flag(found); found {
		g.Destroy()
		c.changed(&e, EventStream, "xgroup-destroy")
	}
}

func runXGroupCreateConsumer(c *Context, args [][]byte) {
	g, ok := c.writeGroup(args)
	if !ok {
		return
	}
	_, found := g.Consumer(args[4])
	if c.Reply.Flag(!found); !found {
		g.see(c, args[4], c.NowUnixMs)
	}
}

func runXGroupDelConsumer(c *Context, args [][]byte) {
	g, ok := c.writeGroup(args)
	if !ok {
		return
	}
	if consumer, found := g.Consumer(args[4]); found {
		c.replyLen(g.DeleteConsumer(consumer))
		c.changed(&g.key, EventStream, "xgroup-delconsumer")
	} else {
		c.Reply.Int(0)
	}
}
