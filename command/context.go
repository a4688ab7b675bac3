package command

import (
	"time"

	"flotilla/listpack"
	"flotilla/resp"
	"flotilla/store"
)

// Mode is the part that a Context plays in replication.
type Mode uint8

const (
	// Leading expires keys and records effects.
	Leading Mode = iota
	// Replaying applies effects; nothing counts as expired.
	Replaying
	// Stale reads on a follower: expired keys look absent, and nothing changes.
	// The caller must not execute a Write command in it.
	Stale
)

// Settings are the directives that handlers obey.
type Settings struct {
	MaxBulkBytes      int64 // proto-max-bulk-len
	StreamNodeEntries int   // stream-node-max-entries; 0 means no limit
}

// DefaultSettings returns Redis's defaults.
func DefaultSettings() *Settings {
	return &Settings{MaxBulkBytes: 512 << 20, StreamNodeEntries: 100}
}

// Stats count what INFO reports. A Context only ever adds to them.
type Stats struct{ Hits, Misses, Expired, ExpiredFields, Evicted, Writes, Flushes int64 }

// Wait is what a blocked command waits for. Its slices may alias the request's
// arguments. A timeout's reply is a null array, written by the caller.
type Wait struct {
	Keys         [][]byte
	Type         store.Type    // what one of Keys must hold for a retry to be of use
	Timeout      time.Duration // 0 is for ever
	Retry        [][]byte      // the command to execute again when one of Keys changes
	WakeOnDelete bool          // also retry when a key goes or changes type
}

// Context is the surroundings of a command. It is long-lived, and its owner sets
// the exported fields before each Execute.
type Context struct {
	Keyspace   *store.Keyspace
	DB         int
	NowUnixMs  int64
	Mode       Mode
	Clustered  bool // cluster-enabled yes
	OnSentinel bool // COMMAND describes a Sentinel port
	Reply      *resp.Writer
	Effects    *Effects // used only when Leading
	Observer   Observer // never nil
	Settings   *Settings
	MayBlock   bool // false in transactions and scripts
	NoTouch    bool // lookups do not count as uses of keys
	Importing  bool // the command is another server's effect, so nothing counts as expired

	// Blocked is set, with no reply written, by a blocking command that found nothing.
	Blocked *Wait
	Stats   Stats

	// The state of the running command.
	request   *Request
	dirty     bool    // it has changed something
	described bool    // its handler has recorded its effects
	vacancy   vacancy // the key that it may create

	eviction     Eviction
	trackedSince uint32 // the time since which uses have been tracked
	victims      victims

	ahead   lookahead
	scratch []byte // for use within one handler; see keep
	replay  *replayer
}

// Execute runs a prepared request whose Spec has a Run.
func (c *Context) Execute(r *Request) {
	c.request, c.Blocked = r, nil
	c.dirty, c.described, c.vacancy = false, false, vacancy{}
	replyStart := len(c.Reply.Buf)
	if c.Mode != Leading || r.Spec.Flags&NoKeyspace != 0 {
		r.Spec.Run(c, r.Args)
	} else {
		mark := c.Effects.Begin()
		r.Spec.Run(c, r.Args)
		if c.dirty && !c.described {
			c.Effects.Append(c.DB, r.Args, r.Raw)
		}
		c.Effects.End(mark)
	}
	if c.dirty || c.described {
		c.Stats.Writes++
	}
	if c.Reply.Overflowed() {
		c.Reply.Retract(replyStart, c.dirty || c.described)
	}
}

// effect starts a command that is recorded instead of the running one. A handler
// may record several.
func (c *Context) effect(name string) effect {
	c.described = true
	return c.sideEffect(name)
}

// sideEffect starts a command that is recorded ahead of the running one, and
// whether or not that changes anything. It is for expiry.
func (c *Context) sideEffect(name string) effect {
	if c.Mode != Leading {
		return effect{}
	}
	c.Effects.enter(c.DB)
	return c.Effects.open(name)
}

// block makes the command wait until one of keys holds a value of type t. Where
// waiting is not allowed, it replies as after a timeout.
func (c *Context) block(keys [][]byte, t store.Type, timeout time.Duration) {
	if c.MayBlock {
		c.Blocked = &Wait{Keys: keys, Type: t, Timeout: timeout, Retry: c.request.Args}
	} else {
		c.Reply.NullArray()
	}
}

// keep returns a copy of an element's text that outlives changes to its key. It is
// valid until the next use of c.scratch.
func (c *Context) keep(v listpack.Value) []byte {
	const maxScratchBytes = 64 << 10
	text := v.AppendText(c.scratch[:0])
	if cap(text) <= maxScratchBytes {
		c.scratch = text
	}
	return text
}

// replyValue replies with an element of a collection, as a string.
func (c *Context) replyValue(v listpack.Value) {
	if v.IsInt() {
		c.Reply.BulkInt(v.Int)
	} else {
		c.Reply.Bulk(v.Str)
	}
}

// replyLen replies with a length or a count.
func (c *Context) replyLen(n int) { c.Reply.Int(int64(n)) }
