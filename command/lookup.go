package command

import "flotilla/store"

// Handlers reach keys only through this file, which is how expiry, statistics,
// the Observer and the Effects stay right. A missing key is an entry like any
// other: it passes every type check, and a handle on it reads as empty.

// read looks up a key of type t for reading. If the key has another type, it replies
// with the error and returns false.
func (c *Context) read(name []byte, t store.Type) (e store.Entry, ok bool) {
	c.findCounted(&e, name)
	ok = c.checkType(&e, t)
	return e, ok
}

// write is like read, for a key that may be changed or created.
func (c *Context) write(name []byte, t store.Type) (e store.Entry, ok bool) {
	c.find(&e, name)
	ok = c.checkType(&e, t)
	return e, ok
}

// readAny looks up a key of any type for reading.
func (c *Context) readAny(name []byte) (e store.Entry) {
	c.findCounted(&e, name)
	return e
}

// writeAny looks up a key of any type that may be changed or created.
func (c *Context) writeAny(name []byte) (e store.Entry) {
	c.find(&e, name)
	return e
}

// peek is readAny for a command that only asks about a key, which is no use of it.
func (c *Context) peek(name []byte) store.Entry {
	defer func(was bool) { c.NoTouch = was }(c.NoTouch)
	c.NoTouch = true
	return c.readAny(name)
}

// find is writeAny in place. An Entry is large enough that returning one costs GET
// and SET a good part of their time.
func (c *Context) find(e *store.Entry, name []byte) { c.lookUp(e, name, false) }

func (c *Context) lookUp(e *store.Entry, name []byte, isRead bool) {
	key := &c.request.Key
	if !isNamed(key, name) {
		if key = c.ahead.present; !isNamed(key, name) {
			other := store.MakeKey(name)
			key = &other
		}
	}
	c.Observer.Read(c.DB, *key)
	c.db().FindInto(e, key)
	if c.hasExpired(e.ExpiresAt()) {
		if c.Mode == Stale {
			*e = store.Entry{}
		} else {
			c.expire(e)
		}
	}
	if !e.Exists() {
		c.vacancy = vacancy{c.DB, key.Hash}
	} else if c.eviction.TracksUse && !c.NoTouch {
		c.noteUse(e, isRead)
	}
}

// findCounted is readAny in place: a find that counts as a hit or a miss.
func (c *Context) findCounted(e *store.Entry, name []byte) {
	if c.lookUp(e, name, true); e.Exists() {
		c.Stats.Hits++
	} else {
		c.Stats.Misses++
		c.notify(EventKeyMiss, "keymiss", name)
	}
}

// TypeOf looks a key up between commands. It expires the key if that is due.
func (c *Context) TypeOf(name []byte) store.Type {
	c.request, c.NoTouch = &noRequest, true
	e := c.writeAny(name)
	return e.Type()
}

var noRequest Request

func (c *Context) db() *store.DB { return c.Keyspace.DB(c.DB) }

func (c *Context) checkType(e *store.Entry, t store.Type) bool {
	actual := e.Type()
	return actual == t || actual == store.TypeNone || c.fail(errWrongType)
}

// hasExpired reports whether something with that expiry time, or NoExpiry, is gone.
func (c *Context) hasExpired(atUnixMs int64) bool {
	return atUnixMs != store.NoExpiry && atUnixMs < c.NowUnixMs && !c.isRepeating()
}

// isPast reports whether giving something that expiry time deletes it at once.
func (c *Context) isPast(atUnixMs int64) bool {
	return atUnixMs <= 0 || atUnixMs <= c.NowUnixMs && !c.isRepeating()
}

// isRepeating reports whether the command has already happened elsewhere, by the clock that counts.
func (c *Context) isRepeating() bool { return c.Mode == Replaying || c.Importing }

// expire deletes a key whose time has passed.
func (c *Context) expire(e *store.Entry) {
	c.Stats.Expired++
	c.discard(e, EventExpired, "expired")
}

// discard deletes a key on the server's own account.
func (c *Context) discard(e *store.Entry, class EventClass, event string) {
	key := e.Key()
	e.Delete()
	c.sideEffect("DEL").arg(key.Name)
	c.Observer.Changed(c.DB, key)
	c.notify(class, event, key.Name)
}

// vacancy identifies the latest key that a lookup found missing. If that key
// exists when it is reported as changed, it is new. So a handler looks up a key that
// it may create after all others.
type vacancy struct {
	db   int
	hash uint64
}

// changed reports a change that has been made to a key, with its event. If the
// change emptied a collection, and so deleted it, that is reported too.
func (c *Context) changed(e *store.Entry, class EventClass, event string) {
	c.touch(e)
	c.notify(class, event, e.Key().Name)
	if !e.Exists() {
		c.notify(EventGeneric, "del", e.Key().Name)
	}
}

// deleted deletes a key and reports that, if it exists.
func (c *Context) deleted(e *store.Entry) bool {
	if !e.Delete() {
		return false
	}
	c.touch(e)
	c.notify(EventGeneric, "del", e.Key().Name)
	return true
}

// storeResult puts a value built in Keyspace.Draft under name, replacing whatever
// is there, and reports that. An empty result deletes the key.
func (c *Context) storeResult(name []byte, draft *store.Entry, class EventClass, event string) {
	destination := c.writeAny(name)
	if !draft.Exists() {
		c.deleted(&destination)
		return
	}
	destination.MoveFrom(draft)
	c.changed(&destination, class, event)
}

// describeResult has what storeResult has put under name recorded instead of the command, which older replicas lack.
func (c *Context) describeResult(name []byte) {
	if c.Mode != Leading || !c.dirty {
		return
	}
	if result := c.db().Find(store.MakeKey(name)); result.Exists() {
		c.described = true
		c.Effects.Recreate(c.DB, &result, func() {})
	} else {
		c.effect("DEL").arg(name)
	}
}

// touch is changed without the events, for a handler that sends none or its own.
func (c *Context) touch(e *store.Entry) {
	key := e.Key()
	c.dirty = true
	if c.eviction.TracksUse {
		c.noteBirth(e)
	}
	c.Observer.Changed(c.DB, key)
	if c.vacancy == (vacancy{c.DB, key.Hash}) && e.Exists() {
		c.vacancy = vacancy{}
		c.notify(EventNew, "new", key.Name)
	}
}

// notify sends a keyspace event.
func (c *Context) notify(class EventClass, event string, name []byte) {
	c.Observer.Event(class, event, c.DB, name)
}
