package script

import (
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"strings"
	"sync"

	"flotilla/command"
	"flotilla/resp"
)

const (
	// maxEvictable is how many scripts that only EVAL has loaded are kept, as in Redis.
	maxEvictable = 500
	// maxCacheBytes bounds the whole cache. At the limit, evictable scripts go
	// first, and then a new script is refused.
	maxCacheBytes = 512 << 20
	// compiledOverheadBytes is about what the smallest compiled script takes.
	compiledOverheadBytes = 2 << 10

	shaTextBytes = 2 * sha1.Size
)

// A Cache holds compiled scripts by their SHA-1. The zero value is empty, and any goroutine may use it.
type Cache struct {
	mutex     sync.Mutex
	scripts   map[[sha1.Size]byte]*cached
	evictable list.List // of *cached, most recently used first
	usedBytes int64
	evicted   int64
}

type cached struct {
	sum       [sha1.Size]byte
	program   *Program
	sizeBytes int64
	recency   *list.Element // nil once SCRIPT LOAD has loaded it
}

// CacheStats are a Cache's figures for INFO.
type CacheStats struct {
	Scripts   int
	UsedBytes int64 // an estimate
	Evicted   int64 // since the cache was made
}

// Stats returns the cache's figures.
func (c *Cache) Stats() CacheStats {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return CacheStats{len(c.scripts), c.usedBytes, c.evicted}
}

// Execute answers SCRIPT LOAD, EXISTS or FLUSH.
func (c *Cache) Execute(request *command.Request, reply *resp.Writer) {
	switch args := request.Args[2:]; request.Spec.Name {
	case "script|load":
		if program, refusal := c.add(args[0], true); refusal != "" {
			reply.Error(refusal)
		} else {
			reply.BulkString(program.Name)
		}
	case "script|exists":
		reply.Array(len(args))
		for _, sha := range args {
			reply.Flag(c.contains(sha))
		}
	case "script|flush":
		if len(args) > 1 || len(args) == 1 && !isFlushMode(args[0]) {
			reply.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
			return
		}
		c.flush()
		reply.OK()
	default:
		panic("script: the cache cannot execute " + request.Spec.Name)
	}
}

func isFlushMode(word []byte) bool { return is(word, "sync") || is(word, "async") }

func is(word []byte, keyword string) bool { return strings.EqualFold(string(word), keyword) }

func (c *Cache) flush() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.scripts, c.usedBytes = nil, 0
	c.evictable.Init()
}

func parseSHA(text []byte) (sum [sha1.Size]byte, ok bool) {
	if len(text) != shaTextBytes {
		return sum, false
	}
	_, err := hex.Decode(sum[:], text)
	return sum, err == nil
}

func (c *Cache) contains(sha []byte) bool {
	sum, ok := parseSHA(sha)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return ok && c.scripts[sum] != nil
}

// Source returns the text of a cached script.
func (c *Cache) Source(sha []byte) (source string, isKnown bool) {
	if program := c.find(sha); program != nil {
		return program.source, true
	}
	return "", false
}

// Add caches a script as EVAL does, unless that would refuse it.
func (c *Cache) Add(source []byte) { c.add(source, false) }

func (c *Cache) find(sha []byte) *Program {
	sum, ok := parseSHA(sha)
	if !ok {
		return nil
	}
	return c.use(sum, false)
}

// use returns a cached script, or nil. A pinned script is never evicted.
func (c *Cache) use(sum [sha1.Size]byte, pin bool) *Program {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	script := c.scripts[sum]
	switch {
	case script == nil:
		return nil
	case script.recency != nil && pin:
		c.evictable.Remove(script.recency)
		script.recency = nil
	case script.recency != nil:
		c.evictable.MoveToFront(script.recency)
	}
	return script.program
}

// add returns the script with this source. It compiles outside the lock.
func (c *Cache) add(source []byte, pin bool) (_ *Program, refusal string) {
	sum := sha1.Sum(source)
	if program := c.use(sum, pin); program != nil {
		return program, ""
	}
	program, refusal := compileScript(string(source), hex.EncodeToString(sum[:]))
	if refusal != "" {
		return nil, refusal
	}
	if !c.insert(&cached{sum: sum, program: program, sizeBytes: int64(len(source) + compiledOverheadBytes)}, pin) {
		return nil, "OOM the script cache is full; SCRIPT FLUSH empties it"
	}
	return program, ""
}

func (c *Cache) insert(script *cached, pin bool) (ok bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if rival := c.scripts[script.sum]; rival != nil { // compiled meanwhile by another goroutine
		pin = pin || rival.recency == nil
		c.remove(rival)
	}
	for c.usedBytes+script.sizeBytes > maxCacheBytes || !pin && c.evictable.Len() >= maxEvictable {
		if c.evictable.Len() == 0 {
			return false
		}
		c.remove(c.evictable.Back().Value.(*cached))
		c.evicted++
	}
	if c.scripts == nil {
		c.scripts = map[[sha1.Size]byte]*cached{}
	}
	c.scripts[script.sum] = script
	c.usedBytes += script.sizeBytes
	if !pin {
		script.recency = c.evictable.PushFront(script)
	}
	return true
}

func (c *Cache) remove(script *cached) {
	delete(c.scripts, script.sum)
	c.usedBytes -= script.sizeBytes
	if script.recency != nil {
		c.evictable.Remove(script.recency)
	}
}
