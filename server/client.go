package server

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/shard"
)

const errClientName = "ERR Client names cannot contain spaces, newlines or special characters."

// replyMode is set by CLIENT REPLY.
type replyMode uint8

const (
	repliesOn replyMode = iota
	repliesOff
	repliesSkipped // for one command
)

// profile is what others may know of a connection. It keeps its own in state, and copies that to its outbox.
type profile struct {
	name, libraryName, libraryVersion string

	login         *login // nil for a stranger
	lastCommand   *command.Spec
	lastActive    time.Time
	db, proto     int
	subscriptions [subscriptionKinds]int
	queued        int // -1 outside MULTI
	watching      int
	inputBytes    int
	tracking      trackingOptions

	busy, blocked, paused, monitor, replica, readOnly, noEvict, noTouch bool
}

func (p *profile) isSubscriber() bool { return p.subscriptions != [subscriptionKinds]int{} }

func (c *conn) profile() *profile {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	return new(c.out.profile)
}

func (c *conn) publishProfile() {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	c.publishProfileLocked(true)
}

func (c *conn) publishProfileLocked(busy bool) {
	p := &c.state
	p.lastActive, p.busy, p.db, p.proto, p.tracking = time.Now(), busy, c.session.DB, c.reply.Proto, c.tracking.trackingOptions
	if p.inputBytes, p.watching, p.queued = c.reader.Buffered(), c.transaction.watchedKeys, -1; c.transaction.isOpen {
		p.queued = len(c.transaction.queue)
	}
	c.out.profile = *p
}

func clientHandlers() map[string]handler {
	return map[string]handler{
		"client|id":       func(c *conn, _ *command.Request) { c.reply.Int(int64(c.session.Client)) },
		"client|info":     func(c *conn, _ *command.Request) { c.describeClients([]*conn{c}) },
		"client|list":     (*conn).clientList,
		"client|kill":     (*conn).clientKill,
		"client|setinfo":  (*conn).clientSetInfo,
		"client|reply":    (*conn).clientReply,
		"client|unblock":  (*conn).clientUnblock,
		"client|pause":    (*conn).clientPause,
		"client|no-evict": func(c *conn, r *command.Request) { c.setSwitch(&c.state.noEvict, r) },
		"client|no-touch": func(c *conn, r *command.Request) { c.setSwitch(&c.state.noTouch, r) },
		"client|unpause": func(c *conn, _ *command.Request) {
			if p := c.server.pause.Load(); p != nil {
				p.end()
			}
			c.reply.OK()
		},
		"client|getname": func(c *conn, _ *command.Request) {
			if c.state.name == "" {
				c.reply.Null()
			} else {
				c.reply.BulkString(c.state.name)
			}
		},
		"client|setname": func(c *conn, r *command.Request) {
			if name := string(r.Args[2]); isPlainWord(name) {
				c.state.name = name
				c.reply.OK()
			} else {
				c.reply.Error(errClientName)
			}
		},
	}
}

func isPlainWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '!' || r > '~' })
}

func (c *conn) setSwitch(setting *bool, r *command.Request) {
	if !is(r.Args[2], "on") && !is(r.Args[2], "off") {
		c.reply.Error(errSyntax)
		return
	}
	*setting = is(r.Args[2], "on")
	c.reply.OK()
}

func (c *conn) clientSetInfo(r *command.Request) {
	field := map[string]*string{"lib-name": &c.state.libraryName, "lib-ver": &c.state.libraryVersion}[strings.ToLower(string(r.Args[2]))]
	switch value := string(r.Args[3]); {
	case field == nil:
		c.reply.Error(fmt.Sprintf("ERR Unrecognized option '%.128s'", r.Args[2]))
	case !isPlainWord(value):
		c.reply.Error(fmt.Sprintf("ERR %s cannot contain spaces, newlines or special characters.", r.Args[2]))
	default:
		*field = value
		c.reply.OK()
	}
}

func (c *conn) clientReply(r *command.Request) {
	switch mode := r.Args[2]; {
	case c.inAtomic:
		c.reply.Error("ERR Command not allowed inside a transaction")
	case is(mode, "on"):
		c.replies = repliesOn
		c.reply.OK()
		c.replyStart = len(c.reply.Buf)
	case is(mode, "off"):
		c.replies = repliesOff
	case is(mode, "skip"):
		c.replies = cmp.Or(c.replies, repliesSkipped)
	default:
		c.reply.Error(errSyntax)
	}
}

func (c *conn) describeClients(conns []*conn) {
	c.publishProfile()
	var text strings.Builder
	for _, other := range conns {
		other.describe(&text)
	}
	c.reply.Verbatim(text.String())
}

func (c *conn) addrs() (remote, local string) {
	if local = c.socket.LocalAddr().String(); c.socket.LocalAddr().Network() == "unix" {
		return local + ":0", local + ":0"
	}
	return c.socket.RemoteAddr().String(), local
}

// describe writes a line of CLIENT LIST.
func (c *conn) describe(text *strings.Builder) {
	c.out.mu.Lock()
	p, unreadBytes, unreadBlocks := c.out.profile, c.out.queuedBytes, len(c.out.queue)
	c.out.mu.Unlock()
	flags := strings.Join(namesOf([]named{
		{"O", p.monitor}, {"S", p.replica}, {"P", p.isSubscriber()}, {"x", p.queued >= 0}, {"b", p.blocked || p.paused}, {"t", p.tracking.on},
		{"R", c.server.tracker.isBroken(c)}, {"B", p.tracking.broadcast}, {"U", c.socket.LocalAddr().Network() == "unix"},
		{"r", p.readOnly}, {"e", p.noEvict}, {"T", p.noTouch},
	}), "")
	lastCommand := "NULL"
	if p.lastCommand != nil {
		lastCommand = p.lastCommand.Name
	}
	remote, local := c.addrs()
	fmt.Fprintf(text, "id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d multi=%d watch=%d ",
		c.session.Client, remote, local, c.socket.Descriptor(), p.name, time.Since(c.created)/time.Second, time.Since(p.lastActive)/time.Second, cmp.Or(flags, "N"),
		p.db, p.subscriptions[toChannel], p.subscriptions[toPattern], p.subscriptions[toShardChannel], p.queued, p.watching)
	// Redis's buffers that have no counterpart here are given as empty: clients parse every field.
	fmt.Fprintf(text, "qbuf=%d qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=%d omem=%d tot-mem=%d events=r ",
		p.inputBytes, unreadBlocks, unreadBytes, int64(p.inputBytes)+unreadBytes)
	fmt.Fprintf(text, "cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s\n",
		lastCommand, p.userName(), p.tracking.redirectID(), p.proto, p.libraryName, p.libraryVersion)
}

type clientFilter func(*conn) bool

func typeFilter(name []byte) (_ clientFilter, refusal string) {
	switch wanted := strings.ToLower(string(name)); wanted {
	case "normal", "pubsub":
		return func(c *conn) bool { p := c.profile(); return !p.replica && p.isSubscriber() == (wanted == "pubsub") }, ""
	case "slave", "replica":
		return func(c *conn) bool { return c.profile().replica }, ""
	case "master":
		return func(*conn) bool { return false }, ""
	}
	return nil, fmt.Sprintf("ERR Unknown client type '%.128s'", name)
}

func (c *conn) matchingClients(filters ...clientFilter) []*conn {
	c.publishProfile()
	return slices.DeleteFunc(c.server.allConns(), func(other *conn) bool {
		return slices.ContainsFunc(filters, func(matches clientFilter) bool { return !matches(other) })
	})
}

func (c *conn) clientList(r *command.Request) {
	switch args := r.Args[2:]; {
	case len(args) == 0:
		c.describeClients(c.matchingClients())
	case len(args) == 2 && is(args[0], "type"):
		if filter, refusal := typeFilter(args[1]); refusal != "" {
			c.reply.Error(refusal)
		} else {
			c.describeClients(c.matchingClients(filter))
		}
	case len(args) > 1 && is(args[0], "id"):
		var conns []*conn
		listed := map[*conn]bool{nil: true}
		for _, arg := range args[1:] {
			id, ok := resp.ParseInt(arg)
			if !ok {
				c.reply.Error("ERR Invalid client ID")
				return
			}
			if other := c.server.conn(shard.ClientID(id)); !listed[other] {
				conns, listed[other] = append(conns, other), true
			}
		}
		c.describeClients(conns)
	default:
		c.reply.Error(errSyntax)
	}
}

func (c *conn) clientKill(r *command.Request) {
	args, isOldForm := r.Args[2:], len(r.Args) == 3
	if isOldForm {
		args = [][]byte{[]byte("addr"), args[0], []byte("skipme"), []byte("no")}
	}
	if len(args) == 2 && is(args[0], "type") && is(args[1], "master") {
		c.reply.Int(int64(c.server.dropSourceLink()))
		return
	}
	filters, refusal := c.parseKillFilters(args)
	if refusal != "" {
		c.reply.Error(refusal)
		return
	}
	victims := c.matchingClients(filters...)
	for _, victim := range victims {
		if victim == c {
			c.closed = true
		} else {
			c.server.expel(victim)
		}
	}
	switch {
	case !isOldForm:
		c.reply.Int(int64(len(victims)))
	case len(victims) == 0:
		c.reply.Error("ERR No such client")
	default:
		c.reply.OK()
	}
}

func (c *conn) parseKillFilters(args [][]byte) (filters []clientFilter, refusal string) {
	skipsSelf := true
	for ; len(args) >= 2; args = args[2:] {
		value := string(args[1])
		number, isNumber := resp.ParseInt(args[1])
		var filter clientFilter
		switch strings.ToLower(string(args[0])) {
		case "id":
			if filter = func(o *conn) bool { return o.session.Client == shard.ClientID(number) }; !isNumber || number < 1 {
				refusal = "ERR client-id should be greater than 0"
			}
		case "maxage":
			if filter = func(o *conn) bool { return int64(time.Since(o.created)/time.Second) >= number }; !isNumber {
				refusal = "ERR maxage is not an integer or out of range"
			} else if number <= 0 {
				refusal = "ERR maxage should be greater than 0"
			}
		case "type":
			filter, refusal = typeFilter(args[1])
		case "addr":
			filter = func(o *conn) bool { remote, _ := o.addrs(); return remote == value }
		case "laddr":
			filter = func(o *conn) bool { _, local := o.addrs(); return local == value }
		case "user":
			if filter = func(o *conn) bool { return o.profile().userName() == value }; c.server.Users().Find(value) == nil {
				refusal = fmt.Sprintf("ERR No such user '%.128s'", value)
			}
		case "skipme":
			if skipsSelf = is(args[1], "yes"); !skipsSelf && !is(args[1], "no") {
				refusal = errSyntax
			}
		default:
			refusal = errSyntax
		}
		if refusal != "" {
			return nil, refusal
		}
		if filter != nil {
			filters = append(filters, filter)
		}
	}
	if len(args) > 0 {
		return nil, errSyntax
	}
	return append(filters, func(o *conn) bool { return !skipsSelf || o != c }), ""
}

func (c *conn) clientUnblock(r *command.Request) {
	how := unblockedByTimeout
	switch {
	case len(r.Args) > 4:
		c.reply.Error(subcommandSyntaxError(r))
		return
	case len(r.Args) == 4 && is(r.Args[3], "error"):
		how = unblockedByError
	case len(r.Args) == 4 && !is(r.Args[3], "timeout"):
		c.reply.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
		return
	}
	id, ok := resp.ParseInt(r.Args[2])
	if !ok {
		c.reply.Error(errInteger)
		return
	}
	wasBlocked := false
	if other := c.server.conn(shard.ClientID(id)); other != nil {
		other.out.mu.Lock()
		if wasBlocked = other.out.profile.blocked && other.out.unblocked == notUnblocked; wasBlocked {
			other.out.unblocked = how
			other.interrupt()
		}
		other.out.mu.Unlock()
	}
	c.reply.Flag(wasBlocked)
}

// parseTimeout reads milliseconds. One of centuries is cut to one.
func parseTimeout(arg []byte) (_ time.Duration, refusal string) {
	switch ms, ok := resp.ParseInt(arg); {
	case !ok:
		return 0, "ERR timeout is not an integer or out of range"
	case ms < 0:
		return 0, "ERR timeout is negative"
	case ms > math.MaxInt64-time.Now().UnixMilli():
		return 0, "ERR timeout is out of range"
	default:
		return time.Duration(min(ms, 100*365*24*3600*1000)) * time.Millisecond, ""
	}
}

func (c *conn) clientPause(r *command.Request) {
	timeout, refusal := parseTimeout(r.Args[2])
	switch {
	case len(r.Args) > 4:
		refusal = subcommandSyntaxError(r)
	case len(r.Args) == 4 && !is(r.Args[3], "write") && !is(r.Args[3], "all"):
		refusal = "ERR CLIENT PAUSE mode must be WRITE or ALL"
	case refusal == "":
		c.server.startPause(time.Now().Add(timeout), len(r.Args) == 4 && is(r.Args[3], "write"))
	}
	okOr(&c.reply, refusal)
}
