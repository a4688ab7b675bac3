package server

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"time"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/command"
	"flotilla/resp"
	"flotilla/sentinel"
)

// sentinelPorts is what the connections with sentinelFace share.
type sentinelPorts struct {
	*sentinel.Sentinel // nil if the node has no such port
	server             *Server
	// Events name ports, so there is a broker for plain connections and one for TLS. Neither has the data's channels.
	brokers [2]broker
}

func (p *sentinelPorts) start(s *Server) {
	if settings := s.settings.Load(); settings.ServesSentinel() {
		p.server, p.Sentinel = s, sentinel.New(settings.Sentinel.Name, s.node, p)
		s.workers.Go(func() { p.Watch(s.ctx) })
	}
}

// Publish implements sentinel.Listener.
func (p *sentinelPorts) Publish(event sentinel.Event) {
	settings := p.server.settings.Load()
	host := func(m *cluster.Member) string { return settings.sentinelHost(m, m.Address.IP) }
	for i := range p.brokers {
		message := []byte(event.Message(sentinel.Client{Host: host, UsesTLS: i == 1}))
		p.brokers[i].deliver(toChannel, []byte(event.Channel), &message)
	}
}

// CutOff implements sentinel.Listener.
func (p *sentinelPorts) CutOff() {
	for _, c := range p.server.allConns() {
		c.out.mu.Lock()
		if !c.out.profile.blocked {
			c.interrupt()
		}
		c.out.mu.Unlock()
	}
}

// mustAskElsewhere reports whether to close a connection that is between commands. A Sentinel client
// looks for the master anew only when it loses one, so it would wait here for as long as the node is cut off.
func (c *conn) mustAskElsewhere() bool {
	const usesData = command.CategoryRead | command.CategoryWrite | command.CategoryScripting | command.CategoryTransaction
	last := c.state.lastCommand
	isWaiting := c.face == sentinelFace && c.state.isSubscriber() || c.face == directFace && last != nil && last.Categories&usesData != 0
	return isWaiting && c.server.sentinel.Sentinel != nil && c.server.sentinel.IsCutOff()
}

// broker returns the one that has the connection's subscriptions.
func (c *conn) broker() *broker {
	if c.face == sentinelFace {
		return &c.server.sentinel.brokers[bit(c.socket.isTLS())]
	}
	return &c.server.broker
}

// sentinelHost is conn.endpoint for Sentinel clients, which always need a host.
func (s *settings) sentinelHost(m *cluster.Member, ip string) string {
	if s.PreferredEndpointType == "hostname" {
		return cmp.Or(m.Address.Hostname, ip)
	}
	return ip
}

func (c *conn) sentinelClient() sentinel.Client {
	return sentinel.Client{UsesTLS: c.socket.isTLS(), Host: func(m *cluster.Member) string { return c.settings.sentinelHost(m, c.ip(m)) }}
}

func sentinelHandlers() map[string]handler {
	named := func(answer func(*sentinel.Sentinel, *resp.Writer, sentinel.Client, string)) handler {
		return func(c *conn, r *command.Request) {
			answer(c.server.sentinel.Sentinel, &c.reply, c.sentinelClient(), string(r.Args[2]))
		}
	}
	return map[string]handler{
		"sentinel|ckquorum":  named((*sentinel.Sentinel).CheckQuorum),
		"sentinel|master":    named((*sentinel.Sentinel).Master),
		"sentinel|replicas":  named((*sentinel.Sentinel).Replicas),
		"sentinel|slaves":    named((*sentinel.Sentinel).Replicas),
		"sentinel|sentinels": named((*sentinel.Sentinel).Sentinels),
		"sentinel|masters":   func(c *conn, _ *command.Request) { c.server.sentinel.Masters(&c.reply, c.sentinelClient()) },
		"sentinel|myid":      (*conn).clusterMyID,
		"sentinel|get-master-addr-by-name": func(c *conn, r *command.Request) {
			c.server.sentinel.MasterAddr(c.server.ctx, &c.reply, c.sentinelClient(), string(r.Args[2]))
		},
		"sentinel|failover": func(c *conn, r *command.Request) {
			c.flush(true)
			if err := c.server.sentinel.Failover(c.server.ctx, &c.reply, string(r.Args[2])); err != nil {
				c.reply.Error(updateRefusal(err))
			}
		},
	}
}

// dispatchAsSentinel runs a command on a Sentinel port, where a few mean something else.
func (c *conn) dispatchAsSentinel(r *command.Request) {
	switch {
	case r.Spec.Name == "role":
		c.server.sentinel.Role(&c.reply)
	case r.Spec.Name == "info":
		c.reply.BulkString(c.infoOf(r, sentinelInfoSections))
	case r.Spec.Name == "publish":
		c.reply.Error("ERR Only HELLO messages are accepted by Sentinel instances.")
	case r.Spec.Name == "client|tracking": // rueidis asks for it, but there are no keys to track
		c.reply.OK()
	case r.Spec.Run != nil:
		(&command.Context{Reply: &c.reply, Observer: command.NopObserver{}, OnSentinel: true}).Execute(r)
	default:
		c.callHandler(r)
	}
}

// sentinelInfoSections say nothing of the data or the machine, because inquirers may read them.
var sentinelInfoSections = []infoSection{
	{"Server", func(c *conn, t *infoText) {
		t.add("redis_version", RedisVersion)
		t.add("redis_mode", "sentinel")
		t.add("run_id", c.server.runID)
		t.add("tcp_port", cmp.Or(c.settings.SentinelPort, c.settings.TLSSentinelPort))
		t.add("uptime_in_seconds", int64(time.Since(c.server.started).Seconds()))
	}},
	{"Sentinel", func(c *conn, t *infoText) { t.WriteString(c.server.sentinel.Info(c.sentinelClient())) }},
}

// An inquirer is a stranger on a Sentinel port whom sentinel-anonymous or sentinel-pass lets find the leader.
const (
	maxInquirerSubscriptions = 64
	maxInquirerUnreadBytes   = 1 << 20
)

var inquirerUser = func() *acl.User {
	u, err := acl.NewUser("inquirer", true)
	if err == nil {
		u, err = u.With([]string{
			"+sentinel", "-sentinel|failover", "+ping", "+role", "+info", "+command", "+subscribe", "+unsubscribe", "+psubscribe", "+punsubscribe",
			"+client|id", "+client|getname", "+client|setname", "+client|setinfo", "+client|tracking",
		}, true)
	}
	if err != nil {
		panic(err)
	}
	return u
}()

func (c *conn) authorizeInquirer(r *request) (refusal string) {
	c.out.mu.Lock()
	c.closed = c.closed || c.out.queuedBytes > maxInquirerUnreadBytes
	c.out.mu.Unlock()
	subscriptions := len(c.subscriptions[toChannel]) + len(c.subscriptions[toPattern])
	switch {
	case r.refusal != "":
		return ""
	case inquirerUser.Check(&r.Request).Reason != acl.Allowed:
		return errNoAuth
	case (r.Spec.Name == "subscribe" || r.Spec.Name == "psubscribe") && subscriptions+len(r.Args[1:]) > maxInquirerSubscriptions:
		return fmt.Sprintf("NOAUTH More than %d subscriptions need a login.", maxInquirerSubscriptions)
	}
	return ""
}

// admitsAsInquirer reports whether a login is sentinel-pass, and makes the connection an inquirer if so.
func (c *conn) admitsAsInquirer(name, password []byte) bool {
	if c.face != sentinelFace || c.settings.Sentinel.Password == "" || string(name) != acl.DefaultName || c.closed {
		return false
	}
	given, wanted := acl.Hash(password), acl.Hash([]byte(c.settings.Sentinel.Password))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 {
		return false
	}
	users := c.server.users.Load()
	c.access.isInquirer = true
	c.become(users, openLogin(users))
	return true
}
