package server

import (
	"slices"

	"github.com/tidwall/redcon"

	"flotilla/command"
)

// Key patterns also hide names, which in Redis they do not: from KEYS, SCAN and broadcast invalidations.

var scanCommand = command.Find("scan")

// hideKeys takes the keys that the user may not learn of out of the reply that begins at start, if that lists keys.
func (c *conn) hideKeys(r *command.Request, start int) {
	out := c.session.Reply
	if r.Spec != keysCommand && r.Spec != scanCommand || c.user.KnowsAllKeys() || start >= len(out.Buf) || out.Buf[start] != '*' {
		return
	}
	_, names := redcon.ReadNextRESP(slices.Clone(out.Buf[start:]))
	if r.Spec == scanCommand {
		cursorBytes, _ := redcon.ReadNextRESP(names.Data)
		_, names = redcon.ReadNextRESP(names.Data[cursorBytes:])
	}
	out.Buf = out.Buf[:len(out.Buf)-len(names.Raw)]
	header, known := out.Defer(), 0
	names.ForEach(func(name redcon.RESP) bool {
		if c.user.Knows(name.Data) {
			out.Bulk(name.Data)
			known++
		}
		return true
	})
	if out.EndArray(header, known); !c.inAtomic {
		c.resizePending()
	}
}

// knownKeys returns those of keys that a connection's user may learn of. Any goroutine may call it.
func (c *conn) knownKeys(keys []string) []string {
	l := c.profile().login
	if l == nil {
		return nil
	}
	switch u := c.server.users.Load().Find(l.user); {
	case u == nil:
		return nil
	case u.KnowsAllKeys():
		return keys
	default:
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !u.Knows([]byte(key)) })
	}
}
