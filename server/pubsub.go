package server

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"flotilla/cluster"
	"flotilla/command"
	"flotilla/glob"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

type subscriptionKind uint8

const (
	toChannel subscriptionKind = iota
	toPattern
	toShardChannel
	subscriptionKinds
	// toGateways is a kind of message only: one for a channel, that connections to gateway-port alone receive.
	toGateways = subscriptionKinds
)

// prefix starts the names of a kind's commands and messages.
func (k subscriptionKind) prefix() string { return [...]string{"", "p", "s"}[k] }

// broker holds this node's subscriptions.
type broker struct {
	mu          sync.RWMutex
	subscribers [subscriptionKinds]map[string]map[*conn]int // to their protocol versions
}

func pubSubHandlers() map[string]handler {
	byName := map[string]handler{
		"publish":              func(c *conn, r *command.Request) { c.publish(toChannel, r) },
		"spublish":             func(c *conn, r *command.Request) { c.publish(toShardChannel, r) },
		"pubsub|channels":      func(c *conn, r *command.Request) { c.listChannels(toChannel, r) },
		"pubsub|shardchannels": func(c *conn, r *command.Request) { c.listChannels(toShardChannel, r) },
		"pubsub|numsub":        func(c *conn, r *command.Request) { c.countSubscribers(toChannel, r) },
		"pubsub|shardnumsub":   func(c *conn, r *command.Request) { c.countSubscribers(toShardChannel, r) },
		"pubsub|numpat":        func(c *conn, _ *command.Request) { c.session.Reply.Int(int64(c.server.broker.count(toPattern))) },
	}
	for kind := range subscriptionKinds {
		byName[kind.prefix()+"subscribe"] = func(c *conn, r *command.Request) { c.subscribe(kind, r) }
		byName[kind.prefix()+"unsubscribe"] = func(c *conn, r *command.Request) { c.unsubscribe(kind, r) }
	}
	return byName
}

func runsWhileSubscribed(spec *command.Spec) bool {
	return strings.HasSuffix(spec.Name, "subscribe") || spec.Name == "ping" || spec.Name == "quit" || spec.Name == "reset"
}

// holdsShardChannel replies with a redirect unless this node has a copy of a channel's
// shard. All of those get its messages, so their subscribers do not notice an election.
func (c *conn) holdsShardChannel(slot slots.Slot) bool {
	if c.face == gatewayFace || c.server.hearsShardChannels(slot) {
		return true
	}
	return c.locate(slot, shard.StaleRead)
}

func (s *Server) hearsShardChannels(slot slots.Slot) bool {
	route := s.node.Routes().For(slot)
	return !s.settings.Load().ClusterEnabled || route != nil && slices.Contains(route.Nodes, s.node.ID())
}

// interruptMovedSubscribers has the connections whose shard channels have left this node find that out.
func (s *Server) interruptMovedSubscribers() {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	for name, subscribers := range s.broker.subscribers[toShardChannel] {
		if s.hearsShardChannels(slots.Of([]byte(name))) {
			continue
		}
		for c := range subscribers {
			if c.face != gatewayFace && !c.profile().blocked {
				c.interrupt()
			}
		}
	}
}

// leaveMovedChannels unsubscribes unasked, as Redis does when a slot moves.
func (c *conn) leaveMovedChannels() {
	moved := slices.DeleteFunc(slices.Sorted(maps.Keys(c.subscriptions[toShardChannel])), func(name string) bool {
		return c.face == gatewayFace || c.server.hearsShardChannels(slots.Of([]byte(name)))
	})
	if len(moved) == 0 {
		return // and the connection still counts as idle
	}
	c.setBusy()
	for _, name := range moved {
		c.leave(toShardChannel, name)
		c.releasePushes()
		c.confirm(toShardChannel, "unsubscribe", []byte(name))
	}
	c.flush(false)
}

func (c *conn) subscribe(kind subscriptionKind, r *command.Request) {
	if kind == toShardChannel && c.inAtomic {
		c.reply.Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
		return
	}
	if kind == toShardChannel && !c.holdsShardChannel(r.Key.Slot) {
		return
	}
	for _, name := range r.Args[1:] {
		c.join(kind, string(name))
		c.confirm(kind, "subscribe", name)
	}
	c.followUsers() // a change since the check has not seen these subscriptions
}

func (c *conn) unsubscribe(kind subscriptionKind, r *command.Request) {
	names := r.Args[1:]
	if len(names) == 0 {
		for _, name := range slices.Sorted(maps.Keys(c.subscriptions[kind])) {
			names = append(names[:len(names):len(names)], []byte(name))
		}
	}
	for _, name := range names {
		c.leave(kind, string(name))
		c.releasePushes()
		c.confirm(kind, "unsubscribe", name)
	}
	if len(names) == 0 {
		c.confirm(kind, "unsubscribe", nil)
	}
}

// releasePushes puts the pushes that are held ahead of a reply after which the client no longer expects them in that form.
func (c *conn) releasePushes() {
	if c.inAtomic {
		return
	}
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	c.publishProfileLocked(true)
	c.reply.Buf, c.out.heldPushes = append(c.reply.Buf, c.out.heldPushes...), nil
	c.replyStart = len(c.reply.Buf)
}

func (c *conn) confirm(kind subscriptionKind, verb string, name []byte) {
	c.reply.Push(3)
	c.reply.BulkString(kind.prefix() + verb)
	if name == nil {
		c.reply.Null()
	} else {
		c.reply.Bulk(name)
	}
	count := c.state.subscriptions[toChannel] + c.state.subscriptions[toPattern]
	if kind == toShardChannel {
		count = c.state.subscriptions[kind]
	}
	c.reply.Int(int64(count))
	if !c.inAtomic {
		c.replyStart = len(c.reply.Buf) // CLIENT REPLY does not silence a push
	}
}

func (c *conn) join(kind subscriptionKind, name string) {
	b := c.broker()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.subscribers[kind] == nil {
		b.subscribers[kind] = map[string]map[*conn]int{}
	}
	if b.subscribers[kind][name] == nil {
		b.subscribers[kind][name] = map[*conn]int{}
	}
	if c.subscriptions[kind] == nil {
		c.subscriptions[kind] = map[string]struct{}{}
	}
	b.subscribers[kind][name][c], c.subscriptions[kind][name] = c.reply.Proto, struct{}{}
	c.state.subscriptions[kind] = len(c.subscriptions[kind])
}

func (c *conn) leave(kind subscriptionKind, name string) {
	b := c.broker()
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(b.subscribers[kind][name], c); len(b.subscribers[kind][name]) == 0 {
		delete(b.subscribers[kind], name)
	}
	delete(c.subscriptions[kind], name)
	c.state.subscriptions[kind] = len(c.subscriptions[kind])
}

// publish sends nothing before the writes that came before it, on this connection, have committed.
func (c *conn) publish(kind subscriptionKind, r *command.Request) {
	s, channel, payload := c.server, r.Args[1], r.Args[2]
	if c.settle(); kind == toShardChannel && !c.holdsShardChannel(r.Key.Slot) {
		return
	}
	if s.relayMessage(c.run, kind, channel, payload); c.run == nil {
		c.session.Reply.Int(int64(s.spread(kind, channel, payload)))
		return
	}
	channel, payload, c.stakes.wrote = bytes.Clone(channel), bytes.Clone(payload), true
	c.run.OnCommit(func() { s.spread(kind, channel, payload) })
	c.session.Reply.Int(int64(s.broker.deliver(kind, channel, nil)))
}

// spread delivers a message here and on the other nodes, and returns the number of receivers here.
func (s *Server) spread(kind subscriptionKind, channel, payload []byte) int {
	var to []cluster.NodeID
	if routes := s.node.Routes(); routes.Layout != nil {
		to = routes.Layout.Members
		if route := routes.For(slots.Of(channel)); kind == toShardChannel && routes.Layout.Sharded && route != nil {
			to = withGateways(route.Nodes, routes)
		}
	}
	s.mail(to, kind, channel, payload)
	return s.broker.deliver(kind, channel, &payload)
}

func (s *Server) mail(to []cluster.NodeID, kind subscriptionKind, channel, payload []byte) {
	if len(to) > 0 && (len(to) > 1 || to[0] != s.node.ID()) {
		header := binary.AppendUvarint([]byte{byte(kind)}, uint64(len(channel)))
		s.node.Broadcast(to, slices.Concat(header, channel, payload))
	}
}

// withGateways adds the nodes that have a gateway-port, whose subscribers hear from all shards.
func withGateways(nodes []cluster.NodeID, routes *cluster.Routes) []cluster.NodeID {
	for _, m := range routes.Members {
		if m.Address.HasGateway && !slices.Contains(nodes, m.ID) {
			nodes = append(slices.Clip(nodes), m.ID)
		}
	}
	return nodes
}

// Receive delivers a message that was published on another node.
func (s *Server) Receive(message []byte) {
	if len(message) < 2 || subscriptionKind(message[0]) > toGateways {
		return
	}
	if length, n := binary.Uvarint(message[1:]); n > 0 && length <= uint64(len(message)-1-n) {
		body := message[1+n:]
		s.broker.deliver(subscriptionKind(message[0]), body[:length], new(body[length:]))
		s.relayMessage(nil, subscriptionKind(message[0]), body[:length], body[length:])
	}
}

// deliver returns the number of a channel's receivers, and pushes them payload unless that is nil.
func (b *broker) deliver(kind subscriptionKind, channel []byte, payload *[]byte) (receivers int) {
	isForGateways := kind == toGateways
	if isForGateways {
		kind = toChannel
	}
	send := func(subscribers map[*conn]int, kind subscriptionKind, pattern string) {
		if receivers += len(subscribers); payload == nil {
			return
		}
		var byProto [4][]byte
		for c, proto := range subscribers {
			if isForGateways && c.face != gatewayFace {
				continue
			}
			if byProto[proto] == nil {
				byProto[proto] = encodeMessage(proto, kind, pattern, channel, *payload)
			}
			c.out.push(byProto[proto])
		}
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	send(b.subscribers[kind][string(channel)], kind, "")
	if kind == toChannel {
		for pattern, subscribers := range b.subscribers[toPattern] {
			if glob.Match([]byte(pattern), channel) {
				send(subscribers, toPattern, pattern)
			}
		}
	}
	return receivers
}

func encodeMessage(proto int, kind subscriptionKind, pattern string, channel, payload []byte) []byte {
	w := resp.Writer{Proto: proto, Buf: make([]byte, 0, 64+len(pattern)+len(channel)+len(payload))}
	if kind == toPattern {
		w.Push(4)
		w.BulkString("pmessage")
		w.BulkString(pattern)
	} else {
		w.Push(3)
		w.BulkString(kind.prefix() + "message")
	}
	w.Bulk(channel)
	w.Bulk(payload)
	return w.Buf
}

func (b *broker) count(kind subscriptionKind) int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return len(b.subscribers[kind])
}

func (c *conn) listChannels(kind subscriptionKind, r *command.Request) {
	b, out := &c.server.broker, c.session.Reply
	if len(r.Args) > 3 {
		out.Error(subcommandSyntaxError(r))
		return
	}
	b.mu.RLock()
	names := slices.Sorted(maps.Keys(b.subscribers[kind]))
	b.mu.RUnlock()
	writeStrings(out, slices.DeleteFunc(names, func(name string) bool { return len(r.Args) == 3 && !glob.Match(r.Args[2], []byte(name)) }))
}

func (c *conn) countSubscribers(kind subscriptionKind, r *command.Request) {
	b, out := &c.server.broker, c.session.Reply
	b.mu.RLock()
	defer b.mu.RUnlock()
	out.Array(2 * len(r.Args[2:]))
	for _, name := range r.Args[2:] {
		out.Bulk(name)
		out.Int(int64(len(b.subscribers[kind][string(name)])))
	}
}

// eventFilter is notify-keyspace-events.
type eventFilter struct {
	classes            command.EventClass
	keyspace, keyevent bool
}

func parseEventFilter(letters string) eventFilter {
	f := eventFilter{keyspace: strings.Contains(letters, "K"), keyevent: strings.Contains(letters, "E")}
	for _, letter := range letters {
		if at := strings.IndexRune(command.EventClassLetters, letter); at >= 0 {
			f.classes |= 1 << at
		} else if letter == 'A' {
			f.classes |= command.EventAll
		}
	}
	return f
}

// Event returns what publishes a keyspace notification. As in Redis, a sharded cluster's stay on their node, gateways apart.
func (s *Server) Event(class command.EventClass, name string, db int, key []byte) func() {
	settings := s.settings.Load()
	if settings.events.classes&class == 0 {
		return nil
	}
	kept, suffix := bytes.Clone(key), "@"+strconv.Itoa(db)+"__:"
	publish := func(channel string, payload []byte) {
		if settings.ClusterEnabled {
			s.mail(withGateways(nil, s.node.Routes()), toGateways, []byte(channel), payload)
			s.broker.deliver(toChannel, []byte(channel), &payload)
		} else {
			s.spread(toChannel, []byte(channel), payload)
		}
	}
	return func() {
		if settings.events.keyspace {
			publish("__keyspace"+suffix+string(kept), []byte(name))
		}
		if settings.events.keyevent {
			publish("__keyevent"+suffix+name, kept)
		}
	}
}
