package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"flotilla/config"
	"flotilla/peer"
)

const (
	// contactInterval is how often every node calls the addresses in its join list.
	contactInterval = 500 * time.Millisecond
	// contactTimeout allows for a name lookup and a handshake between distant machines.
	contactTimeout = 2 * time.Second
	// A cluster is founded only after this much quiet, in which a member of an existing one would have called twice.
	quietBeforeFounding = 2 * contactInterval
	// complainAfter is how long a blank node waits before it says what for.
	complainAfter = 5 * time.Second
)

// greeting is what two nodes tell each other on contact.
type greeting struct {
	Card      card     `json:"card"`
	Cluster   string   `json:"cluster"` // empty from a blank node
	Sharded   bool     `json:"sharded"`
	Databases int      `json:"databases"`
	Join      []string `json:"join"` // sorted
}

// forming is what a node has learned from contact.
type forming struct {
	wake chan struct{}

	mu      sync.Mutex
	member  *greeting // the last one from a member, while this node is blank
	heardAt time.Time

	// Only the contact loop uses these.
	founders   []NodeID // that have all been blank
	blankSince time.Time
	hadCompany bool              // another member has been alive since this node started
	complaints map[string]string // the last one logged about each subject
}

func (n *Node) greeting() greeting {
	g := greeting{Sharded: n.start.ClusterEnabled, Databases: n.start.Databases}
	for _, seed := range n.start.Join {
		g.Join = append(g.Join, seed.String())
	}
	slices.Sort(g.Join)
	n.mu.Lock()
	defer n.mu.Unlock()
	if g.Card = n.cards[n.id]; n.record.Layout != nil {
		g.Cluster = n.record.Layout.Cluster
	}
	return g
}

// mismatch says why two nodes cannot be in one cluster, if they cannot.
func (g greeting) mismatch(other greeting) error {
	switch {
	case g.Cluster != "" && other.Cluster != "" && g.Cluster != other.Cluster:
		return fmt.Errorf("it is in cluster %.8s, and this node is in cluster %.8s", other.Cluster, g.Cluster)
	case g.Sharded != other.Sharded:
		return fmt.Errorf("it has cluster-enabled %s, and this node has %s", yesNo(other.Sharded), yesNo(g.Sharded))
	case g.Databases != other.Databases:
		return fmt.Errorf("it has databases %d, and this node has %d", other.Databases, g.Databases)
	}
	return nil
}

func (n *Node) answerContact(theirs greeting) (greeting, error) {
	ours := n.greeting()
	// A blank node heeds only a caller with its own join list: its address may once have been in another cluster's.
	if ours.mismatch(theirs) == nil && (ours.Cluster != "" || slices.Equal(ours.Join, theirs.Join)) && n.heed(ours, theirs) {
		select {
		case n.forming.wake <- struct{}{}:
		default:
		}
	}
	return ours, nil
}

// heed takes in a compatible greeting, and reports whether it offers a blank node a cluster.
func (n *Node) heed(ours, theirs greeting) bool {
	if theirs.Cluster == ours.Cluster || ours.Cluster == "" {
		n.noteCards(theirs.Card)
	}
	if ours.Cluster != "" || theirs.Cluster == "" {
		return false
	}
	n.forming.mu.Lock()
	defer n.forming.mu.Unlock()
	n.forming.member, n.forming.heardAt = &theirs, time.Now()
	return true
}

func (n *Node) contactLoop() {
	for started := time.Now(); len(n.start.Join) > 0; {
		wasBlank, pause := n.Layout() == nil, contactInterval
		if err := n.contactRound(contactTimeout); err != nil {
			n.fail(err)
			return
		}
		if wasBlank {
			if pause = contactInterval / 5; n.Layout() != nil {
				pause = 0 // tell the others at once
			} else if time.Since(started) > complainAfter {
				n.complain("waiting", "waiting for every founder to start, or for a member to admit this node", nil)
			}
		}
		select {
		case <-n.ctx.Done():
			return
		case <-n.forming.wake:
		case <-time.After(pause):
		}
	}
}

type contact struct {
	greeting
	err error
}

// contactRound calls every address in the join list. Its error means that the node cannot go on.
func (n *Node) contactRound(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(n.ctx, timeout)
	defer cancel()
	ours := n.greeting()
	contacts := inParallel(n.start.Join, func(seed config.Seed) (c contact) {
		conn, err := n.dialAddr(ctx, hostPort(n.host.Locate(seed.Host), seed.PeerPort), peer.Hello{Service: contactService})
		if c.err = err; err == nil {
			c.greeting, c.err = peer.Call[greeting](ctx, conn, ours)
		}
		return c
	})

	// A dead founder's address may have passed to another cluster.
	clusters := map[string]bool{}
	for _, c := range contacts {
		clusters[c.Cluster] = true
	}
	delete(clusters, "")
	isAmbiguous := len(clusters) > 1

	var blank []NodeID
	var others, strangers int
	var strangeness error
	for i, c := range contacts {
		seed := n.start.Join[i].String()
		if c.Card.Node != n.id {
			others++
		}
		if c.err != nil {
			if errors.As(c.err, new(*peer.RefusedError)) {
				n.complain(seed, "cannot talk to "+seed, c.err)
			}
		} else if err := ours.mismatch(c.greeting); err != nil {
			if n.complain(seed, "cannot be in one cluster with "+seed, err); c.Cluster != "" {
				strangers, strangeness = strangers+1, fmt.Errorf("cannot join %s with the data in %s: %w", seed, n.start.Dir, err)
			}
		} else if ours.Cluster == "" && isAmbiguous && !slices.Equal(ours.Join, c.Join) {
			n.complain(seed, "the join list reaches more than one cluster; not joining that of "+seed, nil)
		} else if n.heed(ours, c.greeting); c.Cluster == "" {
			blank = append(blank, c.Card.Node)
		}
	}
	// Among strangers, a node that has just started is in the wrong place. One that has been running is not.
	if n.forming.hadCompany = n.forming.hadCompany || n.hasCompany(); strangers > others/2 && !n.forming.hadCompany {
		return strangeness
	}
	if ours.Cluster == "" {
		return n.joinOrFound(blank, ctx.Err() == nil)
	}
	return nil
}

// hasCompany reports whether any other member is alive.
func (n *Node) hasCompany() bool {
	return slices.ContainsFunc(n.Routes().Members, func(m *Member) bool { return m.Alive && m.ID != n.id })
}

// joinOrFound takes a blank node's next step, given the founders that are blank too.
func (n *Node) joinOrFound(blank []NodeID, isFresh bool) error {
	f := &n.forming
	f.mu.Lock()
	member, quiet := f.member, time.Since(f.heardAt) >= quietBeforeFounding
	f.mu.Unlock()
	if !quiet {
		f.founders = nil
		return n.join(member)
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(blank)))
	if len(blank) == len(n.start.Join) && len(distinct) < len(blank) {
		return errors.New("two addresses in the join list reach the same node, or a copy of its data directory")
	}
	if !isFresh || len(blank) < len(n.start.Join) || !slices.Equal(blank, f.founders) {
		f.founders, f.blankSince = blank, time.Now()
		return nil
	}
	// One founder decides, so that there is one founding record. The others join it.
	if distinct[0] == n.id && time.Since(f.blankSince) >= quietBeforeFounding {
		return n.found(blank)
	}
	return nil
}

func (n *Node) firstLayout(founders []NodeID) (*Layout, error) {
	c := n.start
	l := foundingLayout(founders, shape{
		sharded: c.ClusterEnabled, shardsPerNode: c.ShardsPerNode, copies: c.Copies, slotless: c.ClusterEnabled && len(c.Join) == 0,
	})
	return l, l.setUsers(n.usersUnder(l))
}

func (n *Node) found(founders []NodeID) error {
	l, err := n.firstLayout(founders)
	if err != nil {
		return err
	}
	if len(founders) > 1 {
		n.logger.Info("founding a cluster", zap.String("cluster", l.Cluster), zap.Int("nodes", len(founders)), zap.Int("shards", len(l.Shards)))
	}
	return n.adopt(l)
}

type admission struct {
	Layout *Layout `json:"layout"`
	Cards  []card  `json:"cards"`
}

func (n *Node) join(member *greeting) error {
	ctx, cancel := context.WithTimeout(n.ctx, 2*updateTimeout)
	defer cancel()
	var admitted admission
	conn, err := n.dial(ctx, member.Card.Node, peer.Hello{Service: admitService, Cluster: member.Cluster})
	if err == nil {
		admitted, err = peer.Call[admission](ctx, conn, n.ownCard())
	}
	if err != nil {
		n.complain("admission", "not admitted to the cluster yet", err)
		return nil
	}
	n.logger.Info("joining a cluster", zap.String("cluster", member.Cluster), zap.Int("nodes", len(admitted.Layout.Members)))
	n.noteCards(admitted.Cards...)
	n.inheritBaselines(admitted.Layout)
	return n.adopt(admitted.Layout)
}

func (n *Node) answerAdmit(newcomer card) (admission, error) {
	n.noteCards(newcomer)
	err := n.Update(func(l *Layout) error {
		if !l.admit(newcomer.Node) {
			return ErrUnchanged
		}
		return nil
	})
	return admission{n.Layout(), n.allCards()}, err
}

// complain logs a problem once, and again only when it changes.
func (n *Node) complain(subject, message string, err error) {
	f, text := &n.forming, fmt.Sprint(message, err)
	if f.complaints == nil {
		f.complaints = map[string]string{}
	}
	if f.complaints[subject] != text {
		f.complaints[subject] = text
		n.logger.Warn(message, zap.Error(err))
	}
}
