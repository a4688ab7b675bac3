package server

import (
	"bytes"
	"slices"
	"sync/atomic"
	"time"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/resp"
	"flotilla/script"
)

// echoFor is how long a change that another node has made to the libraries or to a user may be repeated here.
const echoFor = 10 * time.Second

// functions holds the compiled form of the cluster's function libraries.
type functions struct {
	libraries atomic.Pointer[script.Libraries]
	previous  atomic.Pointer[previousLibraries]
}

type previousLibraries struct {
	*script.Libraries
	until time.Time
}

func (f *functions) current() *script.Libraries { return f.libraries.Load() }

func (f *functions) set(sources [][]byte) error {
	old := f.current()
	if slices.EqualFunc(old.Sources(), sources, bytes.Equal) {
		return nil
	}
	next, err := old.WithSources(sources)
	if err == nil {
		f.previous.Store(&previousLibraries{old, time.Now().Add(echoFor)})
		f.libraries.Store(next)
	}
	return err
}

// changeFunctions changes the libraries of the whole cluster. Cluster clients send
// the command to every master, so one that has just been done elsewhere succeeds here too.
func (c *conn) changeFunctions(r *command.Request) {
	if r.Key.Slot = c.homeSlot(); !c.inAtomic && c.isRefusedRoom(r) {
		c.reply.Error(errOutOfMemory)
		return
	}
	f := &c.server.scripts.functions
	var reply resp.Writer
	apply := func(to *script.Libraries) *script.Libraries {
		reply = resp.Writer{Proto: c.reply.Proto}
		return to.Execute(r, &reply)
	}
	err := c.server.node.Update(func(l *cluster.Layout) error {
		earlier := []*script.Libraries{f.current()}
		if previous := f.previous.Load(); previous != nil && time.Now().Before(previous.until) {
			earlier = append(earlier, previous.Libraries)
		}
		latest, err := earlier[0].WithSources(l.Libraries)
		if err != nil {
			return err
		}
		isLatest := func(other *script.Libraries) bool { return slices.EqualFunc(other.Sources(), l.Libraries, bytes.Equal) }
		if l.Sharded && slices.ContainsFunc(earlier, func(e *script.Libraries) bool { return !isLatest(e) && isLatest(apply(e)) }) {
			return cluster.ErrUnchanged
		}
		next := apply(latest)
		if isLatest(next) {
			return cluster.ErrUnchanged
		}
		l.Libraries = next.Sources()
		return nil
	})
	if f.previous.Store(nil); err != nil {
		c.reply.Error(updateRefusal(err))
	} else {
		c.reply.Buf = append(c.reply.Buf, reply.Buf...)
	}
}
