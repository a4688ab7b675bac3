// Package cluster makes one process a node: it owns the data directory, finds
// the other nodes, keeps the node's copies of the Raft groups running, and tells
// the server who leads what.
//
// Three kinds of knowledge meet here. The Layout, agreed by the metadata group,
// says what should be where. Cards, spread by gossip, say what each node reports
// of itself. Each local Raft group knows its own leader. Routes is their sum.
// None of them decides whether a command may run: only the shard does.
//
// Lock order: switching, copiesMu, a shard's lock, aclFileMu, usersMu, saveMu or metadata.mu, mu. Host.Configure is called under copiesMu.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/acl"
	"flotilla/config"
	"flotilla/disk"
	"flotilla/observe"
	"flotilla/peer"
	"flotilla/shard"
)

// Host is the server that a node works for.
type Host interface {
	shard.Witness
	// Receive takes a message that another node broadcast.
	Receive(message []byte)
	// Locate returns where to dial a host of the join list, if it knows better than DNS, and otherwise the host.
	Locate(host string) string
	// Traffic says what the clients have done.
	Traffic() observe.Traffic
	// AcceptLink decides on a call that DialLink has made.
	AcceptLink(peer.Hello) (serve func(net.Conn), refusal error)
	// Configure is called at the start and after each change to the layout, one call at a time.
	Configure(settings *config.Config, libraries [][]byte)
	// SetUsers is called at the start and after each change to the users, one call at a time.
	SetUsers(*Users)
}

// Node is one member of a cluster.
type Node struct {
	id      NodeID
	address Address
	start   *config.Config // without what CONFIG SET has changed
	host    Host
	latency observe.Latency
	fs      disk.FS
	logger  *zap.Logger
	lock    *os.File

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	failed  chan error
	nudged  chan struct{}

	network   *peer.Network
	messages  *peer.Mailer
	gossip    atomic.Pointer[gossip] // nil until the node is a member
	metadata  metadata
	forming   forming
	processes processes
	// switching is held while the node changes clusters.
	switching   sync.Mutex
	isResetting atomic.Bool // no copy may be opened

	routes        atomic.Pointer[Routes]
	config        atomic.Pointer[config.Config]
	users         atomic.Pointer[Users]
	shardSettings atomic.Pointer[shard.Settings]
	arrival       atomic.Pointer[arrival]

	// copiesMu is held while the layout is put into effect, and copies are opened or closed.
	copiesMu sync.Mutex
	enacted  atomic.Pointer[Layout]
	saveMu   sync.Mutex

	// aclFileMu is held while start-up values or the aclfile are brought into step with the layout.
	aclFileMu sync.Mutex
	usersMu   sync.Mutex // held while users are put into force

	// askedToLeave covers a departure so quick that the layout which announced it is never put into effect here.
	askedToLeave atomic.Bool

	mu            sync.Mutex
	record        *record
	unsaved       bool
	declared      *acl.Declared
	copies        map[GroupID]*localCopy
	cards         map[NodeID]card
	dialAddrs     map[NodeID]string
	alive         map[NodeID]bool
	missingSince  map[NodeID]time.Time
	landed        map[uint64]bool // the moves that are known to have ended with the target
	routesChanged chan struct{}
	asideUntil    time.Time // the node would rather not lead before then
	departure     departure
}

// Open starts the node in the directory that c names. A blank one founds or joins its cluster in the background.
func Open(c *config.Config, host Host, logger *zap.Logger) (_ *Node, err error) {
	n := &Node{
		start: c, host: host, fs: disk.OS{}, logger: logger, address: ownAddress(c), failed: make(chan error, 1),
		copies: map[GroupID]*localCopy{}, cards: map[NodeID]card{}, dialAddrs: map[NodeID]string{}, alive: map[NodeID]bool{},
		missingSince: map[NodeID]time.Time{}, landed: map[uint64]bool{}, nudged: make(chan struct{}, 1),
		forming: forming{wake: make(chan struct{}, 1)}, processes: processes{own: rand.Text(), known: map[NodeID]string{}},
	}
	n.metadata.waiting, n.metadata.decided = map[uint64]chan bool{}, func(l *Layout) { n.noteLayout(l) }
	if n.declared, err = declareUsers(c); err != nil {
		return nil, err
	}
	n.users.Store(&Users{Users: acl.Initial()})
	n.ctx, n.stop = context.WithCancel(context.Background())
	if n.lock, err = lockDir(n.fs, c.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	// Whoever reaches the peer port can read everything, so it is never easier to enter than the client port.
	if n.network, err = peer.New(cmp.Or(c.ClusterSecret, c.RequirePass), c.OtherClusterSecret); err != nil {
		return nil, err
	}
	if err := n.load(); err != nil {
		return nil, err
	}
	n.messages = n.mailer(n.ctx, messageService)
	if err := n.introduce(); err != nil {
		return nil, err
	}
	if err := n.listen(); err != nil {
		return nil, err
	}

	if n.Layout() == nil && len(c.Join) == 0 {
		err = n.foundAlone()
	} else if n.Layout() != nil {
		// A directory from another cluster must be noticed before it serves anybody.
		if err = n.contactRound(contactInterval); err == nil {
			if !n.catchUp(contactInterval) {
				n.workers.Go(n.awaitCatchUp)
			}
			err = n.enact()
		}
		if err == nil {
			err = n.checkStrayFiles()
		}
	}
	if err != nil {
		return nil, err
	}
	n.workers.Go(n.contactLoop)
	n.workers.Go(n.stewardLoop)
	n.workers.Go(n.usersLoop)
	n.workers.Go(n.arrivalLoop)
	return n, nil
}

func (n *Node) load() (err error) {
	if n.record, err = loadRecord(n.fs, n.start.Dir); err != nil {
		return err
	}
	if l := n.record.Layout; l != nil && l.Protocol > peer.Protocol {
		return l.checkProtocol(peer.Spoken()) // before this build rewrites a record that it may not fully understand
	}
	if l := n.record.Layout; l != nil && l.hasEnded(n.record.Node) {
		if len(n.start.Join) == 0 {
			return fmt.Errorf("the node in %s has left its cluster; give it --join to join as a new node, or empty the directory", n.start.Dir)
		}
		n.logger.Info("this node has left its cluster, and starts as a new one")
		if err := n.retireRedisFiles(); err != nil {
			return err
		}
		if err := n.record.forget(n.fs, n.start.Dir); err != nil {
			return err
		}
		return n.load()
	}
	if l := n.record.Layout; l != nil && l.Sharded != n.start.ClusterEnabled {
		return fmt.Errorf("%s holds the data of a node with cluster-enabled %s", n.start.Dir, yesNo(l.Sharded))
	}
	users := n.declared.Replace(acl.Initial())
	if l := n.record.Layout; l != nil { // a lone node's default user may have been restricted by a command
		users, _ = n.usersUnder(l)
	}
	if n.exposesPeerPort(users) {
		return errNoSecret
	}
	if err := n.refuseRedisFiles(); err != nil {
		return err
	}
	n.id = n.record.Node
	n.alive[n.id] = true
	for node, address := range n.record.Addresses {
		n.cards[node], n.dialAddrs[node] = card{Node: node, Address: address}, address.Peer
	}
	if err := n.edit(func(r *record) { r.Starts++ }); err != nil {
		return err
	}
	n.configure()
	n.refresh()
	return nil
}

// needsPeerPort is false of a plain server with nobody to talk to.
func (n *Node) needsPeerPort() bool {
	c, l := n.start, n.Layout()
	return len(c.Join) > 0 || c.ClusterEnabled || c.ClusterPort != 0 || l != nil && len(l.Members) > 1
}

func (n *Node) listen() error {
	if !n.needsPeerPort() {
		return nil
	}
	c := n.start
	listeners, err := Listen(peerBind(c), c.PeerPort())
	if err != nil {
		return fmt.Errorf("opening the peer port (cluster-port): %w", err)
	}
	for _, listener := range listeners {
		n.network.Serve(listener, n.accept)
	}
	return nil
}

// Close stops the node at once. Call Retire first to spare the clients an election.
func (n *Node) Close() (err error) {
	n.stop()
	n.copiesMu.Lock()
	for _, c := range n.localCopies() {
		err = errors.Join(err, n.closeCopy(c))
	}
	n.copiesMu.Unlock()
	if g := n.gossip.Load(); g != nil {
		g.close()
	}
	if n.network != nil {
		n.network.Close()
	}
	n.workers.Wait()
	return errors.Join(err, n.lock.Close())
}

// ID returns the node's id.
func (n *Node) ID() NodeID { return n.id }

// Layout returns the latest layout that the node knows, or nil while it is blank.
func (n *Node) Layout() *Layout {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.record.Layout
}

// Failed delivers the reason when the node cannot go on.
func (n *Node) Failed() <-chan error { return n.failed }

func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// adopt takes a layout, if it is later than the node's, and puts it into effect.
func (n *Node) adopt(l *Layout) error {
	n.noteLayout(l)
	return n.enact()
}

// noteLayout only records a layout, so it does not wait for a copy to open or close.
func (n *Node) noteLayout(l *Layout) (isNew bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if known := n.record.Layout; l == nil || known != nil && (known.Cluster != l.Cluster || known.Version >= l.Version) {
		return false
	}
	n.record.Layout, n.unsaved = l, true
	n.nudge()
	return true
}

// enact brings the settings, the copies and the routes into line with the layout.
func (n *Node) enact() error {
	if n.Layout() != n.enacted.Load() {
		n.enactUsers() // a revocation does not wait for a copy to open
	}
	n.copiesMu.Lock()
	defer n.copiesMu.Unlock()
	if n.ctx.Err() != nil {
		return nil
	}
	l := n.Layout()
	if l == n.enacted.Load() || n.meeting() != nil || n.isResetting.Load() {
		return nil
	}
	if err := l.checkProtocol(peer.Spoken()); err != nil {
		n.fail(err)
		return err
	}
	n.configure()
	defer n.refresh()
	if l.hasEnded(n.id) {
		err := n.depart(l)
		if err == nil {
			n.enacted.Store(l)
		}
		return err
	}
	n.refresh() // opening a copy can take a while
	// A founder must not start Raft before it has stored the founding record.
	if err := n.save(); err != nil {
		return err
	}
	if err := errors.Join(n.dropCopies(l), n.openCopies(l)); err != nil {
		return err
	}
	if n.gossip.Load() == nil {
		if err := n.startGossip(); err != nil {
			return err
		}
	}
	n.enacted.Store(l)
	return nil
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
