package server

import (
	"maps"
	"net"
	"sync"
	"time"

	"flotilla/command"
	"flotilla/gateway"
	"flotilla/shard"
)

const (
	// A guest's id here is guestBit, the number of its link, and the low bits of its id on its own node.
	guestBit    = 1 << 63
	guestIDBits = 40
	// answerWithin is how long a guest whose key is ready keeps those behind it waiting.
	answerWithin = 250 * time.Millisecond
)

// guests are the clients of another node whose commands one link brings.
type guests struct {
	server *Server
	link   *gateway.Inbound
	conn   net.Conn
	isOwn  bool // the other node is this one
	idBase shard.ClientID

	mu         sync.Mutex
	byClient   map[uint64]*guest
	recalls    map[uint64]func() // of leases, by serial number
	lastRecall uint64
}

// guest is what lasts from one of a client's frames to the next. A frame takes out what it needs, and puts it back.
type guest struct {
	watches    map[*shard.Shard]*watch
	lastWrites map[*shard.Shard]*shard.Ticket
	waiter     *guestWaiter
}

func (gs *guests) idOf(client uint64) shard.ClientID {
	if gs.isOwn {
		return shard.ClientID(client)
	}
	return gs.idBase | shard.ClientID(client%(1<<guestIDBits))
}

// edit calls change with what is known of a client. It must be quick, and take no lock.
func (gs *guests) edit(client uint64, change func(*guest)) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.byClient[client]
	if g == nil {
		g = &guest{lastWrites: map[*shard.Shard]*shard.Ticket{}}
		gs.byClient[client] = g
	}
	change(g)
}

func (gs *guests) Hear(note gateway.Note) {
	if note.Lease != nil {
		gs.hearOfLease(note.Kind, note.Lease)
		return
	}
	if note.Kind == gateway.Track || note.Kind == gateway.Untrack {
		gs.server.tracker.followGuest(gs, note)
		return
	}
	var dropped guest
	gs.edit(note.Client, func(g *guest) {
		switch note.Kind {
		case gateway.Unwatch:
			dropped.watches, g.watches = g.watches, nil
		case gateway.Withdraw:
			dropped.waiter, g.waiter = g.waiter, nil
		case gateway.ForgetWrites:
			clear(g.lastWrites)
		default:
			dropped = *g
			delete(gs.byClient, note.Client)
		}
	})
	if len(dropped.watches) > 0 || dropped.waiter != nil {
		go dropped.release() // a shard's lock may be held for long
	}
}

func (gs *guests) Close() {
	gs.server.tracker.forgetGuests(gs)
	for _, g := range gs.byClient {
		g.release()
	}
}

func (g *guest) release() {
	g.waiter.withdraw()
	for local, w := range g.watches {
		local.Unwatch(&w.Watch)
	}
}

// keepWrites adds a frame's writes to those that WAIT asks about.
func (gs *guests) keepWrites(client uint64, writes map[*shard.Shard]*shard.Ticket, isAsync bool) {
	gs.edit(client, func(g *guest) {
		for local, ticket := range writes {
			if !isAsync || !hasFailed(g.lastWrites[local]) {
				g.lastWrites[local] = ticket
			}
		}
	})
}

// writesOf makes no record of a client that has only asked, since its node would never say Forget.
func (gs *guests) writesOf(client uint64) map[*shard.Shard]*shard.Ticket {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if g := gs.byClient[client]; g != nil {
		return maps.Clone(g.lastWrites)
	}
	return nil
}

// guestWaiter is a guest's blocked command. The shard does not serve it, but has its node send it again. That node
// can see whether the client is still there, and knows that nothing was taken if the link is lost during the wait.
type guestWaiter struct {
	local *shard.Shard
	*shard.Waiter
}

// queue has a guest called when a command that would block is worth sending again.
func (gs *guests) queue(c *conn, client uint64, wait *command.Wait, isFirst bool) *guestWaiter {
	w := &guestWaiter{local: c.runShard}
	w.Waiter = c.run.Queue(c.session.DB, wait, isFirst, func() {
		gs.link.Notify(gateway.Note{Kind: gateway.Ready, Client: client})
		time.AfterFunc(answerWithin, w.withdraw)
	})
	return w
}

func (w *guestWaiter) withdraw() {
	if w != nil {
		w.local.Withdraw(w.Waiter)
	}
}
