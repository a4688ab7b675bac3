package server

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"flotilla/acl"
	"flotilla/command"
	"flotilla/resp"
)

func aclHandlers() map[string]handler {
	return map[string]handler{
		"acl|cat":     (*conn).aclCat,
		"acl|deluser": (*conn).aclDelUser,
		"acl|dryrun":  (*conn).aclDryRun,
		"acl|genpass": (*conn).aclGenPass,
		"acl|getuser": (*conn).aclGetUser,
		"acl|log":     (*conn).aclLog,
		"acl|setuser": (*conn).aclSetUser,
		"acl|list":    func(c *conn, _ *command.Request) { c.listUsers((*acl.User).String) },
		"acl|users":   func(c *conn, _ *command.Request) { c.listUsers((*acl.User).Name) },
		"acl|whoami":  func(c *conn, _ *command.Request) { c.reply.BulkString(c.user.Name()) },
		"acl|load":    func(c *conn, _ *command.Request) { okOr(&c.reply, c.changeUsers(c.server.node.LoadUsers)) },
		"acl|save":    func(c *conn, _ *command.Request) { okOr(&c.reply, updateRefusal(c.server.node.SaveUsers())) },
	}
}

func stringsOf(args [][]byte) (texts []string) {
	for _, arg := range args {
		texts = append(texts, string(arg))
	}
	return texts
}

func (c *conn) changeUsers(change func() error) (refusal string) {
	c.access.isChangingUsers.Store(true)
	err := change()
	c.access.isChangingUsers.Store(false)
	c.server.formerUsers.Store(nil)
	c.followUsers()
	return updateRefusal(err)
}

// formerUsers are those that another node's change has just replaced.
type formerUsers struct {
	*acl.Users
	until time.Time
}

// aclSetUser takes a change that has just been made elsewhere as done. Tools for Redis send it to
// every node, and a password cannot be removed twice.
func (c *conn) aclSetUser(r *command.Request) {
	s, name, rules := c.server, string(r.Args[2]), stringsOf(r.Args[3:])
	set := func(users *acl.Users) (*acl.Users, error) {
		return users.Set(name, rules, s.node.Config().AllChannelsByDefault)
	}
	okOr(&c.reply, c.changeUsers(func() error {
		return s.node.ChangeUsers(func(latest *acl.Users) (*acl.Users, error) {
			earlier := []*acl.Users{s.Users()}
			if former := s.formerUsers.Load(); former != nil && time.Now().Before(former.until) {
				earlier = append(earlier, former.Users)
			}
			for _, users := range earlier {
				if done, err := set(users); err == nil && done.Agrees(latest, name) {
					return latest, nil
				}
			}
			return set(latest)
		})
	}))
}

func (c *conn) aclDelUser(r *command.Request) {
	var removed int
	if refusal := c.changeUsers(func() error {
		return c.server.node.ChangeUsers(func(users *acl.Users) (rest *acl.Users, err error) {
			rest, removed, err = users.Without(stringsOf(r.Args[2:]))
			return rest, err
		})
	}); refusal != "" {
		c.reply.Error(refusal)
		return
	}
	c.reply.Int(int64(removed))
}

func (c *conn) listUsers(describe func(*acl.User) string) {
	users := c.server.Users().All()
	c.reply.Array(len(users))
	for _, u := range users {
		c.reply.BulkString(describe(u))
	}
}

func (c *conn) aclGetUser(r *command.Request) {
	u, out := c.server.Users().Find(string(r.Args[2])), &c.reply
	if u == nil {
		out.Null()
		return
	}
	writeSelector := func(s *acl.Selector) {
		writeTextField(out, "commands", s.Commands())
		writeTextField(out, "keys", s.Keys())
		writeTextField(out, "channels", s.Channels())
	}
	out.Map(6)
	out.BulkString("flags")
	out.Set(len(u.Flags()))
	for _, flag := range u.Flags() {
		out.BulkString(flag)
	}
	out.BulkString("passwords")
	out.Array(len(u.Passwords()))
	for _, password := range u.Passwords() {
		out.BulkString(password.String())
	}
	writeSelector(u.Selectors()[0])
	out.BulkString("selectors")
	out.Array(len(u.Selectors()) - 1)
	for _, s := range u.Selectors()[1:] {
		out.Map(3)
		writeSelector(s)
	}
}

func (c *conn) aclCat(r *command.Request) {
	if len(r.Args) > 3 {
		c.reply.Error(subcommandSyntaxError(r))
		return
	}
	if len(r.Args) == 2 {
		writeStrings(&c.reply, command.Categories(math.MaxUint32).Names())
		return
	}
	category := command.FindCategory(strings.ToLower(string(r.Args[2])))
	if category == 0 {
		c.reply.Error(fmt.Sprintf("ERR Unknown category '%.128s'", r.Args[2]))
		return
	}
	var names []string
	for _, spec := range command.All() {
		if spec.Categories&category != 0 && spec.Exists(c.face == sentinelFace) {
			names = append(names, spec.Name)
		}
	}
	slices.Sort(names)
	writeStrings(&c.reply, names)
}

func (c *conn) aclDryRun(r *command.Request) {
	var tried command.Request
	u, refusal := c.server.Users().Find(string(r.Args[2])), c.prepare(&tried, slices.Clone(r.Args[3:]), nil)
	switch {
	case u == nil:
		c.reply.Error(fmt.Sprintf("ERR User '%.128s' not found", r.Args[2]))
	case tried.Spec == nil:
		c.reply.Error(fmt.Sprintf("ERR Command '%.128s' not found", r.Args[3]))
	case refusal != "":
		c.reply.Error(refusal)
	default:
		if d := u.Check(&tried); d.Reason != acl.Allowed {
			c.reply.BulkString(d.Explain(u, &tried))
		} else {
			c.reply.OK()
		}
	}
}

func (c *conn) aclGenPass(r *command.Request) {
	const maxBits = 4096
	bits, ok := int64(256), true
	if len(r.Args) == 3 {
		bits, ok = resp.ParseInt(r.Args[2])
	}
	switch {
	case len(r.Args) > 3:
		c.reply.Error(subcommandSyntaxError(r))
	case !ok:
		c.reply.Error(errInteger)
	case bits <= 0 || bits > maxBits:
		c.reply.Error(fmt.Sprintf("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to %d", maxBits))
	default:
		c.reply.BulkString(randomHex(int(bits+7) / 8)[:(bits+3)/4])
	}
}

func (c *conn) aclLog(r *command.Request) {
	count, ok := int64(10), true
	if len(r.Args) == 3 {
		count, ok = resp.ParseInt(r.Args[2])
	}
	switch {
	case len(r.Args) > 3:
		c.reply.Error(subcommandSyntaxError(r))
	case !ok && is(r.Args[2], "reset"):
		c.server.denials.Clear()
		c.reply.OK()
	case !ok:
		c.reply.Error(errInteger)
	default:
		writeDenials(&c.reply, c.server.denials.Latest(int(max(count, 0))))
	}
}

func writeDenials(out *resp.Writer, entries []acl.Entry) {
	out.Array(len(entries))
	for _, e := range entries {
		out.Map(10)
		writeIntField(out, "count", e.Count)
		writeTextField(out, "reason", e.Reason.String())
		writeTextField(out, "context", e.Context)
		writeTextField(out, "object", e.Object)
		writeTextField(out, "username", e.User)
		out.BulkString("age-seconds")
		out.Double(float64(time.Since(e.Updated).Milliseconds()) / 1000)
		writeTextField(out, "client-info", e.Client)
		writeIntField(out, "entry-id", e.ID)
		writeIntField(out, "timestamp-created", e.Created.UnixMilli())
		writeIntField(out, "timestamp-last-updated", e.Updated.UnixMilli())
	}
}

func (s *Server) infoDenials(t *infoText) {
	counts := s.denials.Counts()
	t.add("acl_access_denied_auth", counts[acl.DeniedLogin])
	t.add("acl_access_denied_cmd", counts[acl.DeniedCommand])
	t.add("acl_access_denied_key", counts[acl.DeniedKey])
	t.add("acl_access_denied_channel", counts[acl.DeniedChannel])
}
