package server

import (
	"container/list"
	"time"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/command"
)

// A stranger is a connection that has yet to log in. Package resp bounds its input.
const (
	// logInWithin leaves a person time to type AUTH.
	logInWithin = 30 * time.Second
	// maxStrangerCommands also bounds a stranger's unread replies.
	maxStrangerCommands = 256
	// Beyond maxStrangers the oldest are dropped, once they have had strangerGrace.
	maxStrangers  = 1024
	strangerGrace = time.Second
	// maxFailedLogins closes any connection, logged in or not.
	maxFailedLogins = 32

	errNoAuth    = "NOAUTH Authentication required."
	errWrongPass = "WRONGPASS invalid username-password pair or user is disabled."
)

// login is how a connection came by its user. It never changes.
type login struct {
	user          string
	password      acl.Password
	at            time.Time // zero if another node vouches for it
	isProvisional bool
}

// holdsUnder reports whether a login outlasts a change of users. As in Redis, a change of password
// does not end it, unless the password was already wrong and only this node had yet to hear so.
func (l *login) holdsUnder(users *cluster.Users) bool {
	u := users.Find(l.user)
	return u != nil && (!l.isProvisional && !l.at.After(users.OutdatedSince) || u.Accepts(l.password))
}

// stranger is an element of Server.strangers.
type stranger struct {
	conn  *conn
	since time.Time
}

// Authenticate returns the user as whom a password logs in. An empty name is the default user's.
func (s *Server) Authenticate(user, password string) (*acl.User, bool) {
	if user == "" {
		user = acl.DefaultName
	}
	u := s.users.Load().Authenticate(user, acl.Hash([]byte(password)))
	return u, u != nil
}

// NeedsLogin reports whether a client has to log in before it may do anything.
func (s *Server) NeedsLogin() bool { return !s.users.Load().Default().IsOpen() }

// Users returns the users in force.
func (s *Server) Users() *acl.Users { return s.users.Load().Users }

func (c *conn) needsAuth() bool { return c.state.login == nil }

func (c *conn) auth(r *command.Request) {
	switch {
	case len(r.Args) > 3:
		c.reply.Error(errSyntax)
	case len(r.Args) == 3:
		okOr(&c.reply, c.logIn(r.Args[1], r.Args[2]))
	case c.admitsAsInquirer([]byte(acl.DefaultName), r.Args[1]):
		c.reply.OK()
	case c.server.users.Load().Default().TakesAnyPassword():
		c.reply.Error("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	default:
		okOr(&c.reply, c.logIn([]byte(acl.DefaultName), r.Args[1]))
	}
}

func (c *conn) logIn(name, password []byte) (refusal string) {
	users, hash := c.server.users.Load(), acl.Hash(password)
	if u := users.Authenticate(string(name), hash); u != nil && !c.closed {
		c.become(users, &login{user: u.Name(), password: hash, at: time.Now(), isProvisional: users.IsProvisional})
		return ""
	}
	if c.admitsAsInquirer(name, password) {
		return ""
	}
	if users.Find(string(name)) == nil && users.IsPassword(name) { // the two have been swapped
		name = []byte("(redacted)")
	}
	c.logDenial(acl.Event{Reason: acl.DeniedLogin, Object: "AUTH", User: string(name)})
	if c.access.failedLogins++; c.access.failedLogins >= maxFailedLogins {
		c.closed = true
	}
	return errWrongPass
}

// actAs gives a connection from another node the user who has logged in there, and reports whether there is one of that name.
func (c *conn) actAs(name string) bool {
	users := c.server.users.Load()
	if users.Find(name) == nil {
		return false
	}
	c.become(users, &login{user: name})
	return true
}

// openLogin returns the login of a new connection: nil, unless the default user needs no password.
func openLogin(users *cluster.Users) *login {
	if !users.Default().IsOpen() {
		return nil
	}
	return &login{user: acl.DefaultName, at: time.Now(), isProvisional: users.IsProvisional}
}

// become gives the connection a login or, with nil, makes it a stranger.
func (c *conn) become(users *cluster.Users, l *login) {
	c.setUser(users, l)
	c.publishProfile()
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.server.fileStrangerLocked(c, l == nil)
}

func (c *conn) setUser(users *cluster.Users, l *login) {
	if c.access.users, c.state.login, c.user = users, l, users.Default(); l != nil {
		c.user, c.access.strangerCommands = users.Find(l.user), 0
	}
	c.access.isUnrestricted = l != nil && c.user.IsUnrestricted() && !users.IsProvisional
}

// fileStrangerLocked keeps Server.strangers in step with a connection.
func (s *Server) fileStrangerLocked(c *conn, isStranger bool) {
	// An inquirer is spared a stranger's limits, unless inquirers might crowd out the data's clients.
	isStranger = isStranger && (!c.access.isInquirer || len(s.conns) > s.settings.Load().clientLimit/2)
	switch place := &c.access.asStranger; {
	case isStranger && *place == nil:
		*place = s.strangers.PushBack(stranger{c, time.Now()})
	case !isStranger && *place != nil:
		s.strangers.Remove(*place)
		*place = nil
	}
}

// dropStrangersLocked closes those that have had their time, and as many more as the node needs room for.
func (s *Server) dropStrangersLocked(newcomers int) {
	for oldest := s.strangers.Front(); oldest != nil && s.isUnwelcomeLocked(oldest, newcomers); oldest = s.strangers.Front() {
		c := oldest.Value.(stranger).conn
		s.fileStrangerLocked(c, false)
		delete(s.conns, c.session.Client)
		c.out.abort()
	}
}

func (s *Server) isUnwelcomeLocked(oldest *list.Element, newcomers int) bool {
	waited := time.Since(oldest.Value.(stranger).since)
	return waited > logInWithin || waited > strangerGrace && s.strangers.Len() > maxStrangers ||
		len(s.conns)+newcomers > s.settings.Load().clientLimit
}

func (s *Server) dropStrangers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropStrangersLocked(0)
}
