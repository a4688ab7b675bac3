package command

import (
	"math"
	"slices"
	"strings"
	"sync"

	"flotilla/store"
)

// isRepeatable is indexed by Spec.ID.
var isRepeatable = sync.OnceValue(func() (repeatable []bool) {
	for _, spec := range All() {
		// OBJECT, MEMORY and XINFO, which are the subcommands, show more than a key's value.
		repeatable = append(repeatable, spec.Run != nil && spec.Parent == nil && spec.Flags&(ReadOnly|Blocking|MovableKeys) == ReadOnly &&
			!slices.Contains(strings.Fields(spec.Tips), tipRandom))
	}
	return repeatable
})

// IsRepeatable reports whether the request reads one key, and gets the same reply until that changes or ages.
func (r *Request) IsRepeatable() bool { return r.Keys == 1 && isRepeatable()[r.Spec.ID] }

// UsesKeys reports whether a repeatable command counts as a use of its key, for eviction.
func (s *Spec) UsesKeys() bool { return s.Group != GroupGeneric || s.Name == "touch" }

// AgesAt returns when a key of database db, or one of its fields, next expires.
func (c *Context) AgesAt(db int, key store.Key) (unixMs int64) {
	e := c.Keyspace.DB(db).Find(key)
	deadlines := [...]int64{e.ExpiresAt(), store.NoExpiry}
	if e.Type() == store.TypeHash {
		hash := store.Hash{Entry: e}
		deadlines[1] = hash.NextFieldExpiry()
	}
	unixMs = math.MaxInt64
	for _, at := range deadlines {
		if at != store.NoExpiry {
			unixMs = min(unixMs, at)
		}
	}
	return unixMs
}

// maxCountedUses bounds the work of one CountReads. Only a count of uses that is near its ceiling could tell.
const maxCountedUses = 4096

// CountReads accounts for reads of a key that were answered elsewhere, of which some were uses.
func (c *Context) CountReads(db int, key store.Key, reads, uses int64) {
	e := c.Keyspace.DB(db).Find(key)
	if !e.Exists() {
		c.Stats.Misses += reads
		return
	}
	if c.Stats.Hits += reads; c.eviction.TracksUse {
		for range min(uses, maxCountedUses) {
			c.noteUse(&e, true)
		}
	}
}
