package server

import (
	"bytes"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/command"
	"flotilla/observe"
	"flotilla/resp"
	"flotilla/script"
	"flotilla/shard"
)

// slowScriptAfter is when commands start to wait for a script outside its shard's lock, where they can be told BUSY.
const slowScriptAfter = 5 * time.Millisecond

// scripts is the node's Lua.
type scripts struct {
	cache     script.Cache
	functions functions
	running   atomic.Int32
	mayDebug  atomic.Bool // scripts may call DEBUG

	mu      sync.RWMutex
	runners map[cluster.ShardID]*runner
}

// runner runs one shard's scripts, under that shard's lock.
type runner struct {
	*script.Interpreter
	startedAt atomic.Int64 // since the server started; 0 while idle
	aborted   atomic.Bool
}

func scriptHandlers() map[string]handler {
	byName := map[string]handler{
		"script|kill":   func(c *conn, r *command.Request) { c.killScript(r, false) },
		"function|kill": func(c *conn, r *command.Request) { c.killScript(r, true) },
		"function|stats": func(c *conn, _ *command.Request) {
			_, status := c.server.slowestScript(nil)
			c.server.scripts.functions.current().Stats(status, &c.reply)
		},
		"script|debug": func(c *conn, r *command.Request) {
			if is(r.Args[2], "no") {
				c.reply.OK()
			} else {
				c.reply.Error("ERR There is no Lua debugger; only SCRIPT DEBUG NO is accepted")
			}
		},
	}
	bind := func(handle handler, names ...string) {
		for _, name := range names {
			byName[name] = handle
		}
	}
	bind((*conn).eval, "eval", "eval_ro", "evalsha", "evalsha_ro", "fcall", "fcall_ro")
	bind((*conn).useScriptCache, "script|load", "script|exists", "script|flush")
	bind(func(c *conn, r *command.Request) { c.server.scripts.functions.current().Execute(r, &c.reply) }, "function|list", "function|dump")
	bind((*conn).changeFunctions, "function|load", "function|delete", "function|flush", "function|restore")
	return byName
}

// useScriptCache is SCRIPT LOAD, EXISTS and FLUSH. Where commands are forwarded, the client's next one may reach any node.
func (c *conn) useScriptCache(r *command.Request) {
	if c.forwards() && !c.inAtomic && r.Spec.Name != "script|exists" {
		c.askOtherNodes(slowNodeAfter, r.Args...)
	}
	c.server.scripts.cache.Execute(r, &c.reply)
}

func (c *conn) prepareScript(r *command.Request) (_ script.Invocation, _ shard.Access, refusal string) {
	s := &c.server.scripts
	call, refusal := script.Prepare(r, &s.cache, s.functions.current(), c.settings.ClusterEnabled)
	if refusal == "" && call.ReadOnly {
		return call, c.accessFor(command.ReadOnly), ""
	}
	return call, shard.Write, refusal
}

// accessOf returns what a request needs of a shard. For a script, that depends on what it declares.
func (c *conn) accessOf(r *command.Request) shard.Access {
	if r.Spec.Flags&command.NoMandatoryKeys == 0 {
		return c.accessFor(r.Spec.Flags)
	}
	_, access, _ := c.prepareScript(r)
	return access
}

func (c *conn) eval(r *command.Request) {
	c.meter.scriptError = ""
	call, access, refusal := c.prepareScript(r)
	slot := r.Key.Slot
	if c.inAtomic {
		slot = c.runSlot
	} else if r.Keys == 0 {
		slot = c.homeSlot()
	}
	// The leader may have a script that this node lacks.
	if (refusal == "" || strings.HasPrefix(refusal, "NOSCRIPT")) && c.isElsewhere(slot, access) {
		c.forward(r, slot, access)
		return
	}
	// A redirect comes before NOSCRIPT: the client would load the script into the wrong node.
	if refusal != "" {
		if r.Keys == 0 || c.locate(slot, c.accessFor(command.ReadOnly)) {
			c.reply.Error(refusal)
		}
		return
	}
	if !c.enter(slot, access) {
		return
	}
	if !c.inAtomic {
		c.isFull = access == shard.Write && !c.run.MakeRoom()
	}
	if c.isFull && scriptNeedsMemory(call) {
		c.reply.Error(errOutOfMemory)
		return
	}
	c.scriptLacksRoom = c.isFull && call.Flags&script.AllowOOM == 0
	if c.scriptSlot = int(slot); r.Keys == 0 && (!c.inAtomic || !c.transaction.hasSlot) {
		c.scriptSlot = -1
	}
	s := c.server
	call.AllowNoScript = s.scripts.mayDebug.Load()
	runner, db, readOnly := s.runner(c.runShardID), c.session.DB, c.state.readOnly
	c.atomically(slot, false, func() {
		c.inScript, c.scriptTime = true, time.Now()
		runner.startedAt.Store(int64(c.scriptTime.Sub(s.started)))
		s.scripts.running.Add(1)
		runner.Run(call, (*scriptHost)(c), &c.reply)
		s.scripts.running.Add(-1)
		runner.startedAt.Store(0)
		if c.inScript, c.session.DB, c.state.readOnly = false, db, readOnly; runner.aborted.Swap(false) {
			c.stakes.wasEnded = true
			c.run.Abandon()
		}
	})
	c.keepRequests(r, db)
}

func (s *Server) runner(id cluster.ShardID) *runner {
	s.scripts.mu.RLock()
	r := s.scripts.runners[id]
	s.scripts.mu.RUnlock()
	if r == nil { // no race: the caller has the shard's lock
		r = &runner{Interpreter: script.NewInterpreter(s.logger)}
		s.scripts.mu.Lock()
		defer s.scripts.mu.Unlock()
		s.scripts.runners[id] = r
	}
	return r
}

// scriptHost is a connection as its script sees it.
type scriptHost conn

func (h *scriptHost) Prepare(r *command.Request, args [][]byte) { (*conn)(h).prepare(r, args, nil) }

func (h *scriptHost) Permits(r *command.Request) bool { return h.user.Check(r).Reason == acl.Allowed }

func (h *scriptHost) Refusal(r *command.Request, wrote bool) string {
	if r.Spec.Flags&command.NoScript != 0 && r.Spec != debugCommand {
		return script.NotAllowed
	}
	if code, text := (*conn)(h).denial(r); code != "" {
		return "ERR ACL failure in script: " + text
	}
	if r.Keys > 0 && (*conn)(h).spansShards() && int(r.Key.Slot) != h.scriptSlot {
		return "CROSSSLOT A script can use only keys in the slot of those that it declares. Give them the same hash tag, as in {tag}key"
	}
	if r.Keys > 0 && !h.run.Owns(r.Key.Slot) {
		return errNonLocal
	}
	if h.scriptLacksRoom && !wrote && r.Spec.Flags&command.DenyOOM != 0 { // one that has begun to write must finish
		return errOutOfMemory
	}
	return ""
}

func (h *scriptHost) Refused(r *command.Request, refusal string) {
	h.meter.scriptError = observe.ErrorCode([]byte(refusal))
	if h.server.commands.CountError(h.meter.scriptError, false); r.Spec != nil {
		h.meter.tally.Reject(r.Spec.ID)
	}
}

func (h *scriptHost) Call(r *command.Request, reply *resp.Writer) {
	h.commands++
	h.session.Reply = reply
	(*conn)(h).call(r)
	h.session.Reply = &h.reply
}

// slowestScript returns the script that has been running longest, if that is longer than a moment. Given a route, it looks only at that shard.
func (s *Server) slowestScript(on *cluster.Route) (slowest *runner, _ *script.Status) {
	s.scripts.mu.RLock()
	defer s.scripts.mu.RUnlock()
	earliest := int64(time.Since(s.started) - slowScriptAfter)
	for id, r := range s.scripts.runners {
		if startedAt := r.startedAt.Load(); startedAt != 0 && startedAt < earliest && (on == nil || on.ID == id) {
			slowest, earliest = r, startedAt
		}
	}
	if slowest == nil {
		return nil, nil
	}
	return slowest, slowest.Status()
}

// awaitScripts holds a command while a slow script runs, and refuses it once that has overrun busy-reply-threshold.
// Given a route, only a script on that shard counts.
func (c *conn) awaitScripts(needed *cluster.Route) (refusal string) {
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		_, status := c.server.slowestScript(needed)
		if status == nil {
			return ""
		}
		if status.Elapsed >= c.settings.BusyReplyThreshold {
			return status.Busy()
		}
		c.endRun()
		c.socket.StepAside()
		time.Sleep(pause)
	}
}

func (c *conn) killScript(r *command.Request, isFunction bool) {
	refusal := script.NotBusy
	if slowest, _ := c.server.slowestScript(nil); slowest != nil {
		refusal = slowest.Kill(isFunction)
	} else if c.forwards() && !c.inAtomic {
		for _, reply := range c.askOtherNodes(0, r.Args...) {
			if !bytes.HasPrefix(reply, []byte("-NOTBUSY")) {
				c.reply.Buf = append(c.reply.Buf, reply...)
				return
			}
		}
	}
	okOr(&c.reply, refusal)
}

// scriptGrace is how long a script may run on a node that is shutting down.
const scriptGrace = time.Second

// BeginShutdown makes sure that no script, running or yet to start, keeps a shard's lock from the shutdown.
func (s *Server) BeginShutdown() {
	s.saver.noteExit()
	go func() {
		for ticks := time.Tick(scriptGrace / 20); s.takesLinks.Load() || s.scripts.running.Load() > 0 || len(s.allConns()) > 0; <-ticks {
			s.abortScripts(scriptGrace)
		}
	}()
}

// abortScripts ends the scripts that have run for a given time, and discards all that they wrote.
func (s *Server) abortScripts(lasted time.Duration) {
	s.scripts.mu.RLock()
	defer s.scripts.mu.RUnlock()
	for _, r := range s.scripts.runners {
		if status := r.Status(); status != nil && status.Elapsed >= lasted {
			r.aborted.Store(true)
			r.Abort(lasted, "the node is shutting down")
		}
	}
}
