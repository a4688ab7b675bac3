package command

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"flotilla/resp"
	"flotilla/store"
)

// replayer is the memory that Replay reuses.
type replayer struct {
	requests [store.PrefetchWindow]Request // parsed ahead
	ahead    Prefetcher
	reader   resp.Reader
	mostArgs int
	reply    resp.Writer
}

// Replay applies a stream of whole effects that a leader recorded. SELECT moves
// c.DB; c.Mode and c.Reply are left as they were, and need not be set. An error
// means that the keyspace no longer follows the leader's.
func (c *Context) Replay(stream []byte) error {
	if c.replay == nil {
		c.replay = new(replayer)
	}
	mode, reply := c.Mode, c.Reply
	c.Mode, c.Reply = Replaying, &c.replay.reply
	defer func() {
		c.Mode, c.Reply = mode, reply
		c.replay.release()
	}()

	for len(stream) > 0 {
		count, rest, err := c.replay.parse(stream)
		if err != nil {
			return fmt.Errorf("replaying %.64q: %w", rest, err)
		}
		for i := range count {
			c.replay.ahead.Add(&c.replay.requests[i])
		}
		c.replay.ahead.Run(c.db())
		for i := range count {
			if r := &c.replay.requests[i]; !c.apply(r) {
				return fmt.Errorf("replaying %.64q: %q", r.Args[:min(len(r.Args), 4)], c.Reply.Buf)
			}
		}
		stream = rest
	}
	return nil
}

// parse prepares the first commands of stream. After an error, rest starts at the culprit.
func (p *replayer) parse(stream []byte) (count int, rest []byte, err error) {
	p.reader.MaxBulkBytes = math.MaxInt64
	for p.reader.Reset(stream); count < len(p.requests) && len(stream) > 0; count++ {
		args, raw, err := p.reader.Next()
		if raw == nil {
			return 0, stream, cmp.Or(err, errors.New("not a whole command"))
		}
		if refusal := p.requests[count].Prepare(args, nil); refusal != "" {
			return 0, stream, errors.New(refusal)
		}
		p.mostArgs, stream = max(p.mostArgs, len(args)), stream[len(stream)-p.reader.Buffered():]
	}
	return count, stream, nil
}

// release lets go of the memory that an unusually large command needed.
func (p *replayer) release() {
	if p.reader.Reset(nil); p.mostArgs > 2<<10 || cap(p.reply.Buf) > 1<<20 {
		*p = replayer{}
	}
}

// apply executes one effect. If that fails, c.Reply holds the error.
func (c *Context) apply(r *Request) (ok bool) {
	c.Reply.Buf = c.Reply.Buf[:0]
	if r.Spec.Run != nil {
		c.Execute(r)
		return len(c.Reply.Buf) > 0 && c.Reply.Buf[0] != '-'
	}
	switch r.Spec.Name {
	case "multi", "exec", "ping", "replconf", "publish", "spublish", "function|restore": // most are only for Redis's replicas
		return true
	case "select":
		db, ok := c.parseDB(r.Args[1])
		if ok {
			c.DB = db
		}
		return ok
	}
	return c.fail("ERR not an effect")
}
