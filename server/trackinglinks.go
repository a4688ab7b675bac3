package server

import (
	"flotilla/gateway"
	"flotilla/shard"
)

// A connection that forwards is also a client of the other nodes' trackers, as a guest. They remember what it has
// read there, and their invalidations come back over the links. Whenever one may have been missed, its cache is flushed.

// announce tells the other nodes how a connection tracks.
func (t *tracker) announce(c *conn) {
	if !c.forwards() {
		return
	}
	note := gateway.Note{Kind: gateway.Untrack, Client: uint64(c.session.Client), NoLoop: c.tracking.noLoop, Names: c.tracking.prefixes}
	if c.tracking.on {
		note.Kind = gateway.Track
	}
	if t.server.links.Track(note); c.tracking.broadcast && !c.inAtomic {
		c.askOtherNodes(slowNodeAfter, []byte("ping")) // so that they have heard before the client does
	}
}

// followGuest is the other end of announce.
func (t *tracker) followGuest(gs *guests, note gateway.Note) {
	if gs.isOwn {
		return // the connection itself is a client of this tracker
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if note.Kind == gateway.Untrack {
		t.removeLocked(gs.idOf(note.Client))
		return
	}
	options := trackingOptions{on: true, broadcast: len(note.Names) > 0, noLoop: note.NoLoop}
	t.addLocked(gs.idOf(note.Client), &trackedClient{trackingOptions: options, prefixes: note.Names, guests: gs, guestID: note.Client})
}

func (t *tracker) forgetGuests(gs *guests) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, client := range t.clients {
		if client.guests == gs {
			t.removeLocked(id)
		}
	}
}

// pass hands a client an invalidation from another node.
func (t *tracker) pass(id shard.ClientID, keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	client := t.clients[id]
	if client == nil || client.conn == nil {
		return
	}
	if client.broadcast && keys != nil {
		if keys = client.conn.knownKeys(keys); len(keys) == 0 {
			return
		}
	}
	t.sendLocked(client, keys)
}

// invalidateForwarded flushes the caches of the connections that forward.
func (t *tracker) invalidateForwarded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, client := range t.clients {
		if client.forwards {
			t.sendLocked(client, nil)
		}
	}
}

func (t *tracker) hasForwardedBroadcasts() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, client := range t.clients {
		if client.forwards && client.broadcast {
			return true
		}
	}
	return false
}

// hearsLeaders reports whether a client learns of each change from its shard's leader, and so need not when a follower applies it.
func (client *trackedClient) hearsLeaders() bool {
	return client.guests != nil || client.forwards && !client.conn.profile().readOnly
}
