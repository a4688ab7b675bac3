package server

import (
	"time"

	"flotilla/command"
)

const errSaveInProgress = "ERR Background save already in progress"

func saveHandlers() map[string]handler {
	return map[string]handler{
		"save":         (*conn).save,
		"bgsave":       (*conn).backgroundSave,
		"bgrewriteaof": (*conn).backgroundRewrite,
		"lastsave": func(c *conn, _ *command.Request) {
			v := &c.server.saver
			v.mu.Lock()
			defer v.mu.Unlock()
			c.session.Reply.Int(v.lastSave.Unix())
		},
	}
}

func (c *conn) save(*command.Request) {
	c.flush(true)
	v := &c.server.saver
	if _, result, err := v.start(v.copies()); err != nil {
		c.reply.Error(errSaveInProgress)
	} else if err := <-result; err != nil {
		c.reply.Error("ERR Cannot save: " + err.Error())
	} else {
		c.reply.OK()
	}
}

// backgroundSave says "started" only when no later write can get into the file.
// It always queues behind another snapshot, with or without SCHEDULE.
func (c *conn) backgroundSave(r *command.Request) {
	v, out := &c.server.saver, c.session.Reply
	if len(r.Args) > 2 || len(r.Args) == 2 && !is(r.Args[1], "schedule") {
		out.Error(errSyntax)
		return
	}
	c.settle()
	begun, _, err := v.start(v.copies())
	if err != nil {
		out.Error(errSaveInProgress)
		return
	}
	if !c.inAtomic { // a transaction holds the lock that the save needs
		select {
		case <-begun:
			out.Simple("Background saving started")
			return
		case <-time.After(holdFor):
		}
	}
	out.Simple("Background saving scheduled")
}

func (c *conn) backgroundRewrite(*command.Request) {
	c.settle()
	switch out := c.session.Reply; {
	case !c.server.saver.startRewrite():
		out.Error("ERR Background append only file rewriting already in progress")
	case c.inAtomic:
		out.Simple("Background append only file rewriting scheduled")
	default:
		out.Simple("Background append only file rewriting started")
	}
}

// saveForShutdown does what SHUTDOWN's options ask, while a failure can still be reported.
func (c *conn) saveForShutdown(given map[string]bool) (refusal string) {
	v, exit := &c.server.saver, exitUnsaved
	if copies := v.copies(); given["save"] || !given["nosave"] && len(c.settings.SaveRules) > 0 && len(copies) > 0 {
		if refusal := c.awaitScripts(nil); refusal != "" {
			return refusal
		}
		if v.saveNow(copies) == nil {
			exit = exitIfChanged
		} else if !given["force"] {
			return "ERR Errors trying to SHUTDOWN. Check logs."
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.exit = exit
	return ""
}

// awaitExit returns when the file has all that other clients went on writing.
// The client takes the end of its connection for the answer to SHUTDOWN.
func (c *conn) awaitExit() {
	s := c.server
	s.forget(c) // so that it is not cut off with the others
	<-s.closing
	for deadline := time.Now().Add(closeGrace); len(s.allConns()) > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	s.saver.finish()
}

func (c *conn) infoPersistence(t *infoText) {
	// Only a node with nobody to redirect to makes its clients wait for it to load.
	routes, isLoading, isSnapshotting, hasDiskError := c.server.node.Routes(), false, false, false
	for _, route := range c.server.localRoutes() {
		group := route.Local.Group()
		isLoading = isLoading || len(routes.Members) == 1 && group.Loading()
		isSnapshotting = isSnapshotting || group.Saving()
		hasDiskError = hasDiskError || group.DiskError() != nil
	}
	v := &c.server.saver
	unsaved := v.unsaved(v.copies(), c.summary)
	v.mu.Lock()
	save, rewrite, lastSave := v.save, v.rewrite, v.lastSave
	v.mu.Unlock()

	t.add("loading", bit(isLoading || c.server.upstream().IsLoading))
	t.add("async_loading", 0)
	t.add("rdb_changes_since_last_save", unsaved.Writes)
	t.add("rdb_bgsave_in_progress", bit(save.done != nil))
	t.add("rdb_last_save_time", lastSave.Unix())
	t.add("rdb_last_bgsave_status", okOrErr(save.hasFailed))
	t.add("rdb_last_bgsave_time_sec", secondsIf(!save.ended.IsZero(), save.took))
	t.add("rdb_current_bgsave_time_sec", secondsIf(save.done != nil, time.Since(save.began)))
	t.add("rdb_saves", save.count)
	t.add("aof_enabled", 1)
	t.add("aof_rewrite_in_progress", bit(isSnapshotting || rewrite.done != nil))
	t.add("aof_rewrite_scheduled", 0)
	t.add("aof_last_rewrite_time_sec", secondsIf(!rewrite.ended.IsZero(), rewrite.took))
	t.add("aof_current_rewrite_time_sec", secondsIf(rewrite.done != nil, time.Since(rewrite.began)))
	t.add("aof_last_bgrewrite_status", okOrErr(rewrite.hasFailed))
	t.add("aof_rewrites", rewrite.count)
	t.add("aof_last_write_status", okOrErr(hasDiskError))
}

func okOrErr(hasFailed bool) string {
	if hasFailed {
		return "err"
	}
	return "ok"
}

func secondsIf(applies bool, d time.Duration) int64 {
	if !applies {
		return -1
	}
	return int64(d / time.Second)
}
