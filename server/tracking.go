package server

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"flotilla/command"
	"flotilla/gateway"
	"flotilla/resp"
	"flotilla/shard"
)

var clientCaching = command.Find("client|caching")

// trackingOptions are those of CLIENT TRACKING ON.
type trackingOptions struct {
	on, broadcast, optIn, optOut, noLoop bool
	redirect                             shard.ClientID
}

// tracking is a connection's own view of its client-side caching.
type tracking struct {
	trackingOptions
	prefixes []string
	caching  bool // CLIENT CACHING came just before
}

// covers reports whether the keys that a command reads are to be remembered.
func (t *tracking) covers(spec *command.Spec) bool {
	return t.coversReads() && spec.Flags&command.ReadOnly != 0
}

func (t *tracking) coversReads() bool {
	return t.on && !t.broadcast && (!t.optIn || t.caching) && (!t.optOut || !t.caching)
}

// tracker knows who caches what. It invalidates when a write executes, ahead of
// its commit: the client's next read then waits for that, or finds the old value.
type tracker struct {
	server        *Server
	isUsed        atomic.Bool
	hasBroadcasts atomic.Bool

	mu       sync.Mutex
	clients  map[shard.ClientID]*trackedClient
	readers  map[string][]shard.ClientID // by key
	prefixes map[string]*trackedPrefix
}

type trackedClient struct {
	trackingOptions
	prefixes       []string
	conn           *conn
	forwards       bool
	brokenRedirect bool
	// A guest has these instead of a connection.
	guests  *guests
	guestID uint64
}

type trackedPrefix struct {
	clients map[shard.ClientID]struct{}
	changed map[string]shard.ClientID // the keys not yet announced, and who changed them
}

func trackingHandlers() map[string]handler {
	return map[string]handler{
		"client|tracking":     (*conn).clientTracking,
		"client|trackinginfo": (*conn).clientTrackingInfo,
		"client|caching":      (*conn).clientCaching,
		"client|getredir":     func(c *conn, _ *command.Request) { c.reply.Int(c.tracking.redirectID()) },
	}
}

func (o trackingOptions) redirectID() int64 {
	if !o.on {
		return -1
	}
	return int64(o.redirect)
}

func (c *conn) clientTracking(r *command.Request) {
	options, prefixes, refusal := c.parseTracking(r.Args[3:])
	old := &c.tracking
	switch {
	case refusal != "":
	case is(r.Args[2], "off"):
		c.server.tracker.disable(c)
	case !is(r.Args[2], "on"):
		refusal = errSyntax
	case !options.broadcast && len(prefixes) > 0:
		refusal = "ERR PREFIX option requires BCAST mode to be enabled"
	case old.on && old.broadcast != options.broadcast:
		refusal = "ERR You can't switch BCAST mode on/off before disabling tracking for this client, and then re-enabling it with a different mode."
	case options.broadcast && (options.optIn || options.optOut):
		refusal = "ERR OPTIN and OPTOUT are not compatible with BCAST"
	case options.optIn && options.optOut:
		refusal = "ERR You can't specify both OPTIN mode and OPTOUT mode"
	case options.optIn && old.optOut || options.optOut && old.optIn:
		refusal = "ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then re-enabling it with a different mode."
	default:
		if refusal = checkPrefixes(old.prefixes, prefixes); refusal == "" {
			c.server.tracker.enable(c, options, prefixes)
		}
	}
	okOr(&c.reply, refusal)
}

// maxPrefixes bounds one connection's prefixes, which are compared in pairs.
const maxPrefixes = 4096

func (c *conn) parseTracking(args [][]byte) (o trackingOptions, prefixes []string, refusal string) {
	flags := map[string]*bool{"bcast": &o.broadcast, "optin": &o.optIn, "optout": &o.optOut, "noloop": &o.noLoop}
	for o.on = true; len(args) > 0; args = args[1:] {
		switch word := strings.ToLower(string(args[0])); {
		case flags[word] != nil:
			*flags[word] = true
		case word == "prefix" && len(args) > 1:
			if args = args[1:]; len(prefixes)+len(c.tracking.prefixes) >= maxPrefixes {
				return o, nil, fmt.Sprintf("ERR A client can track at most %d prefixes", maxPrefixes)
			}
			prefixes = append(prefixes, string(args[0]))
		case word == "redirect" && len(args) > 1:
			args = args[1:]
			id, ok := resp.ParseInt(args[0])
			switch {
			case o.redirect != 0:
				return o, nil, "ERR A client can only redirect to a single other client"
			case !ok:
				return o, nil, errInteger
			case c.server.conn(shard.ClientID(id)) == nil:
				return o, nil, "ERR The client ID you want redirect to does not exist"
			}
			o.redirect = shard.ClientID(id)
		default:
			return o, nil, errSyntax
		}
	}
	return o, prefixes, ""
}

func checkPrefixes(existing, added []string) (refusal string) {
	for i, prefix := range added {
		overlaps := func(other string) bool { return strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) }
		const format = "ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap."
		if at := slices.IndexFunc(existing, overlaps); at >= 0 {
			return fmt.Sprintf(format, prefix, "an existing", existing[at])
		}
		if at := slices.IndexFunc(added[i+1:], overlaps); at >= 0 {
			return fmt.Sprintf(format, prefix, "another provided", added[i+1+at])
		}
	}
	return ""
}

func (c *conn) clientCaching(r *command.Request) {
	t, refusal := &c.tracking, ""
	switch yes, no := is(r.Args[2], "yes"), is(r.Args[2], "no"); {
	case !t.on:
		refusal = "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled"
	case yes && !t.optIn:
		refusal = "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode."
	case no && !t.optOut:
		refusal = "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode."
	case !yes && !no:
		refusal = errSyntax
	default:
		t.caching = true
	}
	okOr(&c.reply, refusal)
}

func (c *conn) clientTrackingInfo(*command.Request) {
	t := &c.tracking
	flags := namesOf([]named{
		{"on", t.on}, {"off", !t.on}, {"bcast", t.broadcast}, {"optin", t.optIn}, {"caching-yes", t.optIn && t.caching},
		{"optout", t.optOut}, {"caching-no", t.optOut && t.caching}, {"noloop", t.noLoop}, {"broken_redirect", c.server.tracker.isBroken(c)},
	})
	c.reply.Map(3)
	c.reply.BulkString("flags")
	c.reply.Set(len(flags))
	for _, flag := range flags {
		c.reply.BulkString(flag)
	}
	c.reply.BulkString("redirect")
	c.reply.Int(t.redirectID())
	c.reply.BulkString("prefixes")
	writeStrings(&c.reply, slices.Sorted(slices.Values(t.prefixes)))
}

func (t *tracker) enable(c *conn, options trackingOptions, prefixes []string) {
	if options.broadcast && len(prefixes) == 0 && !slices.Contains(c.tracking.prefixes, "") {
		prefixes = []string{""}
	}
	c.tracking.trackingOptions, c.tracking.prefixes = options, slices.Concat(c.tracking.prefixes, prefixes)
	t.mu.Lock()
	t.addLocked(c.session.Client, &trackedClient{trackingOptions: options, prefixes: c.tracking.prefixes, conn: c, forwards: c.forwards()})
	t.mu.Unlock()
	t.announce(c)
}

// addLocked adds a client, or replaces one whose prefixes are among the new one's.
func (t *tracker) addLocked(id shard.ClientID, client *trackedClient) {
	if len(t.clients) == 0 {
		t.clients, t.readers, t.prefixes = map[shard.ClientID]*trackedClient{}, map[string][]shard.ClientID{}, map[string]*trackedPrefix{}
	}
	for _, prefix := range client.prefixes {
		if t.prefixes[prefix] == nil {
			t.prefixes[prefix] = &trackedPrefix{clients: map[shard.ClientID]struct{}{}, changed: map[string]shard.ClientID{}}
		}
		t.prefixes[prefix].clients[id] = struct{}{}
	}
	t.clients[id] = client
	t.isUsed.Store(true)
}

func (t *tracker) disable(c *conn) {
	if !c.tracking.on {
		return
	}
	c.tracking = tracking{}
	t.mu.Lock()
	t.removeLocked(c.session.Client)
	t.mu.Unlock()
	t.announce(c)
}

func (t *tracker) removeLocked(id shard.ClientID) {
	client := t.clients[id]
	if client == nil {
		return
	}
	for _, prefix := range client.prefixes {
		if delete(t.prefixes[prefix].clients, id); len(t.prefixes[prefix].clients) == 0 {
			delete(t.prefixes, prefix)
		}
	}
	if delete(t.clients, id); len(t.clients) == 0 {
		t.readers = nil
		t.isUsed.Store(false)
	}
}

func (t *tracker) isBroken(c *conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	client := t.clients[c.session.Client]
	return client != nil && client.brokenRedirect
}

func (t *tracker) sizes() (clients, keys, items, prefixes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, readers := range t.readers {
		items += len(readers)
	}
	for _, client := range t.clients {
		clients += bit(client.conn != nil)
	}
	return clients, len(t.readers), items, len(t.prefixes)
}

// Read remembers that a client caches a key.
func (s *Server) Read(by shard.ClientID, key []byte) {
	t := &s.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.clients[by] == nil {
		return
	}
	if at, found := slices.BinarySearch(t.readers[string(key)], by); !found {
		readers := t.readers[string(key)]
		if len(readers) == cap(readers) { // about to grow: forget those who have gone
			readers = slices.DeleteFunc(readers, func(id shard.ClientID) bool { return t.clients[id] == nil })
			at, _ = slices.BinarySearch(readers, by)
		}
		t.readers[string(key)] = slices.Insert(readers, at, by)
	}
	t.trimLocked()
}

func (t *tracker) trim() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trimLocked()
}

// trimLocked keeps the table within tracking-table-max-keys, by invalidating arbitrary keys.
func (t *tracker) trimLocked() {
	limit := t.server.settings.Load().TrackingTableMaxKeys
	if limit == 0 || len(t.readers) <= limit {
		return
	}
	for key := range t.readers {
		if t.invalidateLocked(0, key); len(t.readers) <= limit {
			return
		}
	}
}

// Changed tells those who cache a key to drop it.
func (s *Server) Changed(by shard.ClientID, key []byte) {
	t := &s.tracker
	if !t.isUsed.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers[string(key)] != nil {
		t.invalidateLocked(by, string(key))
	}
	for prefix, tracked := range t.prefixes {
		if !bytes.HasPrefix(key, []byte(prefix)) {
			continue
		}
		if earlier, isPending := tracked.changed[string(key)]; isPending && earlier != by {
			tracked.changed[string(key)] = 0
		} else {
			tracked.changed[string(key)] = by
		}
		if !t.hasBroadcasts.Swap(true) {
			time.AfterFunc(5*time.Millisecond, t.flushBroadcasts) // in case no connection does
		}
	}
}

// ChangedAll tells every client to drop its whole cache.
func (s *Server) ChangedAll() {
	t := &s.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.readers)
	for _, client := range t.clients {
		t.sendLocked(client, nil)
	}
}

func (t *tracker) invalidateLocked(by shard.ClientID, key string) {
	for _, id := range t.readers[key] {
		if client := t.clients[id]; client != nil && !client.broadcast && (!client.noLoop || id != by) {
			t.sendLocked(client, []string{key})
		}
	}
	delete(t.readers, key)
}

// flushBroadcasts sends each prefix's changed keys in one message.
func (t *tracker) flushBroadcasts() {
	if !t.hasBroadcasts.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasBroadcasts.Store(false)
	for _, prefix := range slices.Sorted(maps.Keys(t.prefixes)) {
		tracked := t.prefixes[prefix]
		all := slices.Sorted(maps.Keys(tracked.changed))
		for id := range tracked.clients {
			keys, client := all, t.clients[id]
			if skipsReplayed := client.hearsLeaders(); client.noLoop || skipsReplayed {
				keys = slices.DeleteFunc(slices.Clone(all), func(key string) bool {
					return client.noLoop && tracked.changed[key] == id || skipsReplayed && tracked.changed[key] == shard.Replayed
				})
			}
			if client.conn != nil {
				keys = client.conn.knownKeys(keys)
			}
			if len(keys) > 0 {
				t.sendLocked(client, keys)
			}
		}
		clear(tracked.changed)
	}
}

// sendLocked invalidates keys or, given nil, everything.
func (t *tracker) sendLocked(client *trackedClient, keys []string) {
	if client.guests != nil {
		client.guests.link.Notify(gateway.Note{Kind: gateway.Invalidate, Client: client.guestID, Names: keys})
		return
	}
	target := client.conn
	if client.redirect != 0 {
		target = t.server.conn(client.redirect)
	}
	if target == nil {
		client.brokenRedirect = true
		if w := (resp.Writer{Proto: client.conn.profile().proto}); w.Proto == 3 {
			w.Push(2)
			w.BulkString("tracking-redir-broken")
			w.Int(int64(client.redirect))
			client.conn.out.push(w.Buf)
		}
		return
	}
	p := target.profile()
	w := resp.Writer{Proto: p.proto}
	switch {
	case p.proto == 3:
		w.Push(2)
		w.BulkString("invalidate")
	case client.redirect != 0 && p.isSubscriber():
		w.Push(3)
		w.BulkString("message")
		w.BulkString("__redis__:invalidate")
	default:
		return
	}
	if keys == nil {
		w.Null()
	} else {
		writeStrings(&w, keys)
	}
	target.out.push(w.Buf)
}
