package command

import (
	"errors"
	"math"

	"flotilla/rdb"
	"flotilla/resp"
	"flotilla/store"
)

func init() {
	register(GroupGeneric, []*Spec{
		{Name: "dump", Arity: 2, Flags: ReadOnly, Keys: Keys{keyAt(1, KeyRO|KeyAccess)}, Run: runDump, Tips: tipRandom,
			Since: "2.6.0", Syntax: "key", Summary: "Serializes a value, in a form that Redis reads too."},
		{Name: "restore", Arity: -4, Flags: Write | DenyOOM, Keys: Keys{keyAt(1, KeyOW|KeyUpdate)}, Run: runRestore,
			Categories: CategoryKeyspace | CategoryDangerous,
			Since:      "2.6.0", Syntax: "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ frequency:int]",
			Summary: "Creates a key from what DUMP returned."},
		{Name: "object", Arity: -2,
			Since: "2.2.3", Summary: "Inspects how values are held.", Subcommands: []*Spec{
				{Name: "object|encoding", Arity: 3, Flags: ReadOnly, Keys: Keys{keyAt(2, KeyRO)}, Run: runObjectEncoding,
					Tips:  tipRandom,
					Since: "2.2.3", Syntax: "key", Summary: "Gives Redis's name for the nearest thing to a value's encoding."},
				{Name: "object|freq", Arity: 3, Flags: ReadOnly, Keys: Keys{keyAt(2, KeyRO)}, Run: runObjectFreq, Tips: tipRandom,
					Since: "4.0.0", Syntax: "key", Summary: "Returns the logarithmic count of a key's uses, under an LFU policy."},
				{Name: "object|idletime", Arity: 3, Flags: ReadOnly, Keys: Keys{keyAt(2, KeyRO)}, Run: runObjectIdleTime,
					Tips:  tipRandom,
					Since: "2.2.3", Syntax: "key", Summary: "Returns the seconds since a key was used, if there is a limit or a policy other than LFU."},
				{Name: "object|refcount", Arity: 3, Flags: ReadOnly, Keys: Keys{keyAt(2, KeyRO)}, Run: runObjectRefCount,
					Tips:  tipRandom,
					Since: "2.2.3", Syntax: "key", Summary: "Returns 1 for a key that exists, since keys never share a value."},
			}},
	})
	register(GroupServer, []*Spec{
		{Name: "memory", Arity: -2,
			Since: "4.0.0", Summary: "Inspects the use of memory.", Subcommands: []*Spec{
				{Name: "memory|doctor", Arity: 2, Tips: "nondeterministic_output request_policy:all_shards response_policy:special",
					Since: "4.0.0", Summary: "Describes the node's use of memory, with advice."},
				{Name: "memory|purge", Arity: 2, Tips: tipAllShards,
					Since: "4.0.0", Summary: "Collects garbage, and returns free memory to the system."},
				{Name: "memory|stats", Arity: 2, Tips: "nondeterministic_output request_policy:all_shards response_policy:special",
					Since: "4.0.0", Summary: "Returns figures on the node's use of memory."},
				{Name: "memory|usage", Arity: -3, Flags: ReadOnly, Keys: Keys{keyAt(2, KeyRO)}, Run: runMemoryUsage,
					Since: "4.0.0", Syntax: "key [SAMPLES count:int]",
					Summary: "Returns the exact bytes that a key and its value take."},
			}},
	})
}

// inspect looks up a key, and replies with null if it is missing.
func (c *Context) inspect(name []byte) (e store.Entry, found bool) {
	if e = c.peek(name); !e.Exists() {
		c.Reply.Null()
	}
	return e, e.Exists()
}

func runObjectEncoding(c *Context, args [][]byte) {
	if e, found := c.inspect(args[2]); found {
		c.Reply.BulkString(encodingOf(e))
	}
}

func encodingOf(e store.Entry) string {
	const maxEmbeddedBytes = 44
	switch e.Type() {
	case store.TypeSet:
		return (&store.Set{Entry: e}).Encoding()
	case store.TypeHash:
		return (&store.Hash{Entry: e}).Encoding()
	}
	packed := e.Packed()
	if e.Type() == store.TypeString && packed != nil {
		if _, isInt := resp.ParseInt(packed); isInt {
			return "int"
		}
		if len(packed) <= maxEmbeddedBytes {
			return "embstr"
		}
	} else if packed != nil {
		return "listpack"
	}
	return [...]string{
		store.TypeString: "raw", store.TypeList: "quicklist", store.TypeSortedSet: "skiplist",
		store.TypeStream: "stream", store.TypeBloom: "raw",
	}[e.Type()]
}

func runObjectRefCount(c *Context, args [][]byte) {
	if _, found := c.inspect(args[2]); found {
		c.Reply.Int(1)
	}
}

const policySwitchNote = " Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."

func runObjectFreq(c *Context, args [][]byte) {
	switch e, found := c.inspect(args[2]); {
	case !found:
	case c.eviction.Order != LeastFrequent:
		c.fail("ERR An LFU maxmemory policy is not selected, access frequency not tracked." + policySwitchNote)
	default:
		c.Reply.Int(int64(c.frequency(c.known(e.Use()))))
	}
}

func runObjectIdleTime(c *Context, args [][]byte) {
	switch e, found := c.inspect(args[2]); {
	case !found:
	case c.eviction.Order == LeastFrequent:
		c.fail("ERR An LFU maxmemory policy is selected, idle time not tracked." + policySwitchNote)
	case !c.eviction.TracksUse:
		c.fail("ERR An LRU maxmemory policy is not selected, idle time not tracked.")
	default:
		c.Reply.Int(int64(c.idleTicks(c.known(e.Use()))) * useTickMs / 1000)
	}
}

func runMemoryUsage(c *Context, args [][]byte) {
	// SAMPLES is checked, and then not needed.
	for options := args[3:]; len(options) > 0; options = options[2:] {
		if len(options) < 2 || !is(options[0], "samples") {
			c.fail(errSyntax)
			return
		}
		if samples, ok := c.parseInt(options[1]); !ok {
			return
		} else if samples < 0 {
			c.fail(errSyntax)
			return
		}
	}
	if e, found := c.inspect(args[2]); found {
		c.Reply.Int(e.UsedBytes())
	}
}

func runDump(c *Context, args [][]byte) {
	if e := c.readAny(args[1]); e.Exists() {
		c.Reply.Bulk(rdb.Dump(e))
	} else {
		c.Reply.Null()
	}
}

type restoreOptions struct {
	replace                bool
	form                   timeForm
	idleSeconds, frequency int64 // -1 unless given
}

func (c *Context) parseRestoreOptions(args [][]byte) (o restoreOptions, ok bool) {
	o, ok = restoreOptions{form: inMilliseconds, idleSeconds: -1, frequency: -1}, true
	within := func(arg []byte, high int64, refusal string) (int64, bool) {
		n, ok := c.parseInt(arg)
		return n, ok && (0 <= n && n <= high || c.fail(refusal))
	}
	for i := 0; i < len(args) && ok; i++ {
		switch hasValue := i+1 < len(args); {
		case is(args[i], "replace"):
			o.replace = true
		case is(args[i], "absttl"):
			o.form = atMilliseconds
		case is(args[i], "idletime") && hasValue && o.frequency < 0:
			i++
			o.idleSeconds, ok = within(args[i], math.MaxInt64, "ERR Invalid IDLETIME value, must be >= 0")
		case is(args[i], "freq") && hasValue && o.idleSeconds < 0:
			i++
			o.frequency, ok = within(args[i], math.MaxUint8, "ERR Invalid FREQ value, must be >= 0 and <= 255")
		default:
			ok = c.fail(errSyntax)
		}
	}
	return o, ok
}

// parseRestoreTTL returns an expiry time, or NoExpiry for a time to live of 0.
func (c *Context) parseRestoreTTL(arg []byte, form timeForm) (unixMs int64, ok bool) {
	switch ttl, ok := c.parseInt(arg); {
	case !ok || ttl == 0:
		return store.NoExpiry, ok
	case ttl < 0:
		return 0, c.fail("ERR Invalid TTL value, must be >= 0")
	}
	return c.parseExpiry(arg, form, 1)
}

func runRestore(c *Context, args [][]byte) {
	name, payload := args[1], args[3]
	options, ok := c.parseRestoreOptions(args[4:])
	if !ok {
		return
	}
	e, free := c.claim(name, options.replace)
	if !free {
		c.fail("BUSYKEY Target key name already exists.")
		return
	}
	expiresAt, ok := c.parseRestoreTTL(args[2], options.form)
	if !ok {
		return
	}
	draft, err := rdb.Restore(payload, c.Keyspace)
	switch {
	case errors.Is(err, rdb.ErrPayloadFooter):
		c.fail("ERR DUMP payload version or checksum are wrong")
	case err != nil:
		c.fail("ERR Bad data format")
	case expiresAt != store.NoExpiry && c.isPast(expiresAt):
		draft.Delete()
		if c.deleted(&e) {
			c.effect("DEL").arg(name)
		}
		c.Reply.OK()
	default:
		e.MoveFrom(&draft)
		e.SetExpiry(expiresAt)
		c.restoreUse(&e, options)
		c.changed(&e, EventGeneric, "restore")
		if rdb.IsPortable(payload) {
			c.effect("RESTORE").arg(name).int(expiresAt).arg(payload).word("REPLACE").word("ABSTTL")
		} else if c.described = true; c.Mode == Leading { // a replica that is not the payload's kind of server would refuse it
			c.Effects.Recreate(c.DB, &e, func() {})
		}
		c.Reply.OK()
	}
}
