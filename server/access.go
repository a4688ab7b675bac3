package server

import (
	"container/list"
	"strings"
	"sync/atomic"
	"time"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/command"
)

// access is what a connection keeps in order to check its commands.
type access struct {
	users          *cluster.Users // from which conn.user is
	isUnrestricted bool           // no command needs a check while those are in force

	isInquirer bool // counts only while it has no login

	strangerCommands, failedLogins int
	asStranger                     *list.Element // under Server.mu
	// isChangingUsers keeps the connection open until it has its reply, even if it has deleted its own user.
	isChangingUsers atomic.Bool
}

func (c *conn) mayDoAnything() bool {
	return c.access.isUnrestricted && c.access.users == c.server.users.Load()
}

// authorize returns the refusal of a request from the client, if its user may not run it.
func (c *conn) authorize(r *request) (refusal string) {
	if c.mayDoAnything() {
		return ""
	}
	if c.followUsers(); c.access.users.IsProvisional && r.refusal == "" && needsMembership(r.Spec) && !c.awaitMembership() {
		return errNoLeader
	}
	if c.needsAuth() && c.access.isInquirer {
		return c.authorizeInquirer(r)
	}
	if c.needsAuth() {
		if c.access.strangerCommands++; c.access.strangerCommands >= maxStrangerCommands {
			c.closed = true
		}
		// Any other error would tell which commands exist, or have been renamed.
		if r.Spec == nil || r.Spec.Flags&command.NoAuth == 0 {
			return errNoAuth
		}
	}
	if r.refusal != "" {
		return ""
	}
	code, text := c.denial(&r.Request)
	if code == "" {
		return ""
	}
	return code + " " + text
}

// denial checks a prepared request against the users in force, and logs it if it is denied. It returns the error's code apart.
func (c *conn) denial(r *command.Request) (code, text string) {
	if c.mayDoAnything() {
		return "", ""
	}
	if !c.inAtomic { // a change does not cut a transaction or a script in two
		c.followUsers()
	}
	if c.needsAuth() && r.Spec.Flags&command.NoAuth == 0 {
		code, text, _ = strings.Cut(errNoAuth, " ")
		return code, text
	}
	d := c.user.Check(r)
	if d.Reason == acl.Allowed {
		return "", ""
	}
	c.logDenial(acl.Event{Reason: d.Reason, Object: d.Object(r), User: c.user.Name()})
	return d.Reply(c.user, r)
}

// permits checks a request again that has waited, in a transaction or for a key. If it is denied now, that is its reply.
func (c *conn) permits(r *command.Request) bool {
	code, text := c.denial(r)
	if code == "" {
		return true
	}
	if c.inAtomic {
		text = "ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
			"This command is no longer allowed for the following reason: " + text
		c.server.commands.CountError(code, false)
		c.meter.tally.Reject(r.Spec.ID)
	}
	c.reply.Error(code + " " + text)
	return false
}

func (c *conn) logDenial(e acl.Event) {
	switch e.Context = "toplevel"; {
	case c.inScript:
		e.Context = "lua"
	case c.transaction.isOpen:
		e.Context = "multi"
	}
	var client strings.Builder
	c.publishProfile()
	c.describe(&client)
	c.server.denials.Add(e, strings.TrimSuffix(client.String(), "\n"), time.Now(), c.settings.ACLLogMaxLen)
}

// needsMembership reports whether a command waits until a blank node knows the cluster's users. The rest tell only of the blank node.
func needsMembership(spec *command.Spec) bool {
	const guarded = command.CategoryKeyspace | command.CategoryRead | command.CategoryWrite | command.CategoryPubSub |
		command.CategoryScripting | command.CategoryTransaction
	return spec.Categories&guarded != 0 || spec.Flags&command.Admin != 0 || spec.Name == "client|tracking"
}

// awaitMembership holds a command for as long as one would wait for a leader.
func (c *conn) awaitMembership() bool {
	if c.holdUntil.IsZero() {
		c.holdUntil = time.Now().Add(holdFor)
	}
	for c.access.users.IsProvisional && time.Now().Before(c.holdUntil) && !c.server.isClosing() {
		c.socket.StepAside()
		time.Sleep(10 * time.Millisecond)
		c.followUsers()
	}
	return !c.access.users.IsProvisional
}

// followUsers brings the connection up to date with the users in force. One that has lost its login or a channel ends as a stranger.
func (c *conn) followUsers() {
	users, l := c.server.users.Load(), c.state.login
	switch {
	case users == c.access.users:
	case l == nil && !c.closed:
		c.become(users, openLogin(users))
	case l == nil || !l.holdsUnder(users) || !c.mayListenAs(users.Find(l.user)):
		// c.user stays, since commands that have been checked may yet be forwarded under its name.
		c.access.users, c.access.isUnrestricted, c.state.login, c.closed = users, false, nil, true
	case l.isProvisional:
		c.become(users, &login{user: l.user, password: l.password, at: l.at, isProvisional: users.IsProvisional})
	default:
		c.setUser(users, l)
	}
}

func (c *conn) mayListenAs(u *acl.User) bool {
	for kind, names := range c.subscriptions {
		for name := range names {
			if !u.Hears(name, subscriptionKind(kind) == toPattern) {
				return false
			}
		}
	}
	return true
}

// SetUsers puts users into force. It closes the connections that have lost their login or a channel, and has blocked commands checked again.
func (s *Server) SetUsers(users *cluster.Users) {
	previous := s.users.Swap(users)
	if previous == nil {
		return
	}
	if !previous.IsProvisional {
		s.formerUsers.Store(&formerUsers{previous.Users, time.Now().Add(echoFor)})
	}
	changed := map[*conn]*acl.User{}
	for _, c := range s.allConns() {
		switch l := c.profile().login; {
		case l == nil || c.access.isChangingUsers.Load():
		case !l.holdsUnder(users):
			s.expel(c)
		case users.Find(l.user) != previous.Find(l.user):
			changed[c] = users.Find(l.user)
			c.recheckIfBlocked()
		}
	}
	for _, b := range []*broker{&s.broker, &s.sentinel.brokers[0], &s.sentinel.brokers[1]} {
		for _, c := range b.deafened(changed) {
			s.expel(c)
		}
	}
}

func (s *Server) expel(c *conn) {
	c.out.abort()
	s.forget(c)
}

// deafened returns the connections that are subscribed to something which their new user may not hear.
func (b *broker) deafened(changed map[*conn]*acl.User) (conns []*conn) {
	if len(changed) == 0 {
		return nil
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for kind, byName := range b.subscribers {
		for name, subscribers := range byName {
			for c := range subscribers {
				if u := changed[c]; u != nil && !u.Hears(name, subscriptionKind(kind) == toPattern) {
					conns = append(conns, c)
				}
			}
		}
	}
	return conns
}

// recheckIfBlocked wakes a connection that waits for a key, and keeps its shard from serving it first.
func (c *conn) recheckIfBlocked() {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	if p := &c.out.profile; p.blocked && len(p.lastCommand.Keys) > 0 && c.out.unblocked == notUnblocked {
		c.out.unblocked = unblockedToRecheck
		c.interrupt()
	}
}

// userName returns the name that CLIENT LIST shows.
func (p *profile) userName() string {
	if p.login == nil {
		return acl.DefaultName
	}
	return p.login.user
}
