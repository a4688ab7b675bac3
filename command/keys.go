package command

import (
	"bytes"
	"math"

	"flotilla/store"
)

func init() {
	register(GroupGeneric, []*Spec{
		{Name: "copy", Arity: -3, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyRO|KeyAccess), keyAt(2, KeyOW|KeyUpdate)}, Run: runCopy,
			Since: "6.2.0", Syntax: "source destination [DB destination-db:int] [REPLACE]",
			Summary: "Copies a key, with its expiry time."},
		{Name: "del", Arity: -2, Flags: Write, Keys: Keys{keysFrom(1, -1, 1, KeyRM|KeyDelete)}, Run: runDel,
			Tips:  tipSumOfShards,
			Since: "1.0.0", Syntax: "key...", Summary: "Deletes keys."},
		{Name: "exists", Arity: -2, Flags: ReadOnly | Fast, Keys: Keys{keysFrom(1, -1, 1, KeyRO)}, Run: runExists,
			Tips:  tipSumOfShards,
			Since: "1.0.0", Syntax: "key...", Summary: "Counts how many of the keys exist."},
		{Name: "keys", Arity: 2, Flags: ReadOnly, Run: runKeys,
			Categories: CategoryKeyspace | CategoryDangerous, Tips: "request_policy:all_shards nondeterministic_output_order",
			Since: "1.0.0", Syntax: "pattern", Summary: "Names all the keys that match a pattern."},
		{Name: "move", Arity: 3, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyUpdate)}, Run: runMove,
			Since: "1.0.0", Syntax: "key db:int", Summary: "Moves a key to another database."},
		{Name: "randomkey", Arity: 1, Flags: ReadOnly, Run: runRandomKey,
			Tips:  "request_policy:all_shards response_policy:special nondeterministic_output",
			Since: "1.0.0", Summary: "Names a key at random."},
		{Name: "rename", Arity: 3, Flags: Write, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyDelete), keyAt(2, KeyOW|KeyUpdate)}, Run: runRename,
			Since: "1.0.0", Syntax: "key newkey", Summary: "Renames a key, replacing any other of that name."},
		{Name: "renamenx", Arity: 3, Flags: Write | Fast, Keys: Keys{keyAt(1, KeyRW|KeyAccess|KeyDelete), keyAt(2, KeyOW|KeyInsert)}, Run: runRenameNX,
			Since: "1.0.0", Syntax: "key newkey", Summary: "Renames a key, unless the new name is taken."},
		{Name: "scan", Arity: -2, Flags: ReadOnly, Run: runScan,
			Tips:  "nondeterministic_output request_policy:special response_policy:special",
			Since: "2.8.0", Syntax: "cursor:int [MATCH pattern] [COUNT count:int] [TYPE type]",
			Summary: "Names the keys, some at a time."},
		{Name: "touch", Arity: -2, Flags: ReadOnly | Fast, Keys: Keys{keysFrom(1, -1, 1, KeyRO)}, Run: runTouch,
			Tips:  tipSumOfShards,
			Since: "3.2.1", Syntax: "key...", Summary: "Looks keys up, and counts those that exist."},
		{Name: "type", Arity: 2, Flags: ReadOnly | Fast, Keys: Keys{keyAt(1, KeyRO)}, Run: runType,
			Since: "1.0.0", Syntax: "key", Summary: "Returns the type of a key's value."},
		{Name: "unlink", Arity: -2, Flags: Write | Fast, Keys: Keys{keysFrom(1, -1, 1, KeyRM|KeyDelete)}, Run: runDel,
			Tips:  tipSumOfShards,
			Since: "4.0.0", Syntax: "key...",
			Summary: "Deletes keys; the same as DEL, which also frees memory in the background."},
	})
	register(GroupServer, []*Spec{
		{Name: "dbsize", Arity: 1, Flags: ReadOnly | Fast, Run: runDBSize,
			Categories: CategoryKeyspace, Tips: "request_policy:all_shards response_policy:agg_sum",
			Since: "1.0.0", Summary: "Counts the keys in the database."},
		{Name: "flushall", Arity: -1, Flags: Write, Run: runFlushAll,
			Categories: CategoryKeyspace | CategoryDangerous, Tips: tipAllShards,
			Since: "1.0.0", Syntax: "[ASYNC|SYNC]", Summary: "Deletes every key of every database."},
		{Name: "flushdb", Arity: -1, Flags: Write, Run: runFlushDB,
			Categories: CategoryKeyspace | CategoryDangerous, Tips: tipAllShards,
			Since: "1.0.0", Syntax: "[ASYNC|SYNC]", Summary: "Deletes every key of the database."},
		{Name: "swapdb", Arity: 3, Flags: Write | Fast, Run: runSwapDB, Categories: CategoryKeyspace | CategoryDangerous,
			Since: "4.0.0", Syntax: "index1:int index2:int", Summary: "Exchanges the contents of two databases."},
	})
}

const (
	errDBRange    = "ERR DB index is out of range"
	errSameObject = "ERR source and destination objects are the same"
)

func (c *Context) parseDB(arg []byte) (db int, ok bool) {
	index, ok := c.parseIntIn(arg, math.MinInt32, math.MaxInt32, "")
	return int(index), ok && c.checkDB(index)
}

func (c *Context) checkDB(index int64) bool {
	return 0 <= index && index < int64(c.Keyspace.Databases()) || c.fail(errDBRange)
}

// inDB runs f with another database selected.
func (c *Context) inDB(db int, f func()) {
	own := c.DB
	c.DB = db
	f()
	c.DB = own
}

func runDel(c *Context, args [][]byte) {
	count := 0
	for name := range c.eachKey(args[1:], 1) {
		if e := c.writeAny(name[0]); c.deleted(&e) {
			count++
		}
	}
	c.replyLen(count)
}

func runExists(c *Context, args [][]byte) { c.countExisting(args[1:], false) }

// runTouch uses keys even under CLIENT NO-TOUCH.
func runTouch(c *Context, args [][]byte) { c.countExisting(args[1:], true) }

func (c *Context) countExisting(names [][]byte, isUse bool) {
	defer func(was bool) { c.NoTouch = was }(c.NoTouch)
	c.NoTouch = !isUse
	count := 0
	for name := range c.eachKey(names, 1) {
		if e := c.readAny(name[0]); e.Exists() {
			count++
		}
	}
	c.replyLen(count)
}

func runType(c *Context, args [][]byte) {
	e := c.peek(args[1])
	c.Reply.Simple(e.Type().String())
}

func runRandomKey(c *Context, _ [][]byte) {
	// A follower cannot delete what has expired, so like Redis it settles for that in the end.
	const maxStaleTries = 100
	for tries := 1; c.db().Len() > 0; tries++ {
		e := c.db().Random()
		if !c.hasExpired(e.ExpiresAt()) || c.Mode == Stale && tries == maxStaleTries {
			c.Reply.Bulk(e.Key().Name)
			return
		}
		if c.Mode == Leading {
			c.expire(&e)
		}
	}
	c.Reply.Null()
}

func runRename(c *Context, args [][]byte) {
	if _, ok := c.rename(args[1], args[2], true); ok {
		c.Reply.OK()
	}
}

func runRenameNX(c *Context, args [][]byte) {
	if renamed, ok := c.rename(args[1], args[2], false); ok {
		c.Reply.Flag(renamed)
	}
}

func (c *Context) rename(from, to []byte, replace bool) (renamed, ok bool) {
	source := c.writeAny(from)
	if !source.Exists() {
		return false, c.fail(errNoSuchKey)
	}
	if bytes.Equal(from, to) {
		return false, true
	}
	destination, free := c.claim(to, replace)
	if free {
		destination.MoveFrom(&source)
		c.touch(&destination)
		c.touch(&source)
		c.notify(EventGeneric, "rename_from", from)
		c.notify(EventGeneric, "rename_to", to)
	}
	return free, true
}

// claim looks up a key that is about to arrive from elsewhere, and reports whether
// it may. As in Redis, it counts as new even if it replaces another.
func (c *Context) claim(name []byte, replace bool) (e store.Entry, free bool) {
	e = c.writeAny(name)
	c.vacancy = vacancy{c.DB, e.Key().Hash}
	return e, replace || !e.Exists()
}

func runMove(c *Context, args [][]byte) {
	if c.Clustered {
		c.fail("ERR MOVE is not allowed in cluster mode")
		return
	}
	name, from := args[1], c.DB
	to, ok := c.parseDB(args[2])
	if !ok {
		return
	}
	if to == from {
		c.fail(errSameObject)
		return
	}
	source, moved := c.writeAny(name), false
	if source.Exists() {
		c.inDB(to, func() {
			var destination store.Entry
			if destination, moved = c.claim(name, false); moved {
				destination.MoveFrom(&source)
				c.touch(&destination)
			}
		})
	}
	if moved {
		c.touch(&source)
		c.Observer.Event(EventGeneric, "move_from", from, name)
		c.Observer.Event(EventGeneric, "move_to", to, name)
	}
	c.Reply.Flag(moved)
}

func runCopy(c *Context, args [][]byte) {
	db, replace, ok := c.DB, false, true
	for i := 3; i < len(args) && ok; i++ {
		switch {
		case is(args[i], "replace"):
			replace = true
		case is(args[i], "db") && i+1 < len(args):
			i++
			db, ok = c.parseDB(args[i])
		default:
			ok = c.fail(errSyntax)
		}
	}
	switch {
	case !ok:
		return
	case c.Clustered && db != 0:
		c.fail("ERR Copying to another database is not allowed in cluster mode")
		return
	case db == c.DB && bytes.Equal(args[1], args[2]):
		c.fail(errSameObject)
		return
	}
	source, copied := c.readAny(args[1]), false
	if source.Exists() {
		c.inDB(db, func() {
			var destination store.Entry
			if destination, copied = c.claim(args[2], replace); copied {
				destination.CopyFrom(&source)
				c.changed(&destination, EventGeneric, "copy_to")
			}
		})
	}
	c.Reply.Flag(copied)
}

func runDBSize(c *Context, _ [][]byte) { c.replyLen(c.db().Len()) }

func runFlushDB(c *Context, args [][]byte) { c.flush(args, c.DB, c.DB+1) }

func runFlushAll(c *Context, args [][]byte) {
	if c.flush(args, 0, c.Keyspace.Databases()) {
		c.Stats.Flushes++
	}
}

// flush empties a range of databases. SYNC and ASYNC are alike: the keys go at
// once, and their memory in the background.
func (c *Context) flush(args [][]byte, from, to int) (ok bool) {
	if len(args) > 2 || len(args) == 2 && !is(args[1], "sync") && !is(args[1], "async") {
		return c.fail(errSyntax)
	}
	for index := from; index < to; index++ {
		db := c.Keyspace.DB(index)
		c.dirty = c.dirty || db.StoredLen() > 0
		c.Observer.Replaced(index)
		db.Flush()
	}
	c.Reply.OK()
	return true
}

func runSwapDB(c *Context, args [][]byte) {
	if c.Clustered {
		c.fail("ERR SWAPDB is not allowed in cluster mode")
		return
	}
	a, ok := c.parseIntIn(args[1], math.MinInt32, math.MaxInt32, "ERR invalid first DB index")
	if !ok {
		return
	}
	b, ok := c.parseIntIn(args[2], math.MinInt32, math.MaxInt32, "ERR invalid second DB index")
	if !ok || !c.checkDB(a) || !c.checkDB(b) {
		return
	}
	if a != b {
		c.Observer.Replaced(int(a))
		c.Observer.Replaced(int(b))
		c.Keyspace.Swap(int(a), int(b))
		c.dirty = true
	}
	c.Reply.OK()
}
