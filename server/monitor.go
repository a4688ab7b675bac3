package server

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"flotilla/command"
)

// monitors are the connections that have sent MONITOR.
type monitors struct {
	count atomic.Int32
	mu    sync.Mutex
	conns []*conn
}

func (c *conn) monitor(*command.Request) {
	m := &c.server.monitors
	switch {
	case c.inAtomic:
		c.reply.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	case !c.state.monitor:
		m.mu.Lock()
		m.conns, c.state.monitor = append(m.conns, c), true
		m.count.Add(1)
		m.mu.Unlock()
		c.reply.OK()
	}
}

func (m *monitors) remove(c *conn) {
	if c.state.monitor {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.conns, c.state.monitor = slices.DeleteFunc(m.conns, func(other *conn) bool { return other == c }), false
		m.count.Add(-1)
	}
}

// feed shows a command to the monitors, without any password in it.
func (m *monitors) feed(from *conn, r *command.Request) {
	if r.Spec.Flags&command.Admin != 0 || from.visit != nil && from.visit.guests.isOwn && !from.inScript { // shown when it was sent
		return
	}
	source, _ := from.addrs()
	if from.inScript {
		source = "lua"
	}
	now := time.Now()
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, from.session.DB, source)
	for _, arg := range withoutSecrets(r) {
		line = appendQuoted(append(line, ' '), arg)
	}
	line = append(line, '\r', '\n')
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.conns {
		c.out.push(line)
	}
}

// appendQuoted quotes as Redis does, which differs from Go in \a, \b and bytes beyond ASCII.
func appendQuoted(dst, text []byte) []byte {
	const special, letters = "\\\"\n\r\t\a\b", `\"nrtab`
	dst = append(dst, '"')
	for _, b := range text {
		if at := slices.Index([]byte(special), b); at >= 0 {
			dst = append(dst, '\\', letters[at])
		} else if b < ' ' || b > '~' {
			dst = fmt.Appendf(dst, `\x%02x`, b)
		} else {
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}
