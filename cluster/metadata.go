package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"flotilla/peer"
	"flotilla/raft"
)

const (
	// updateTimeout bounds the search for a leader of the metadata group, and then the wait for its answer.
	updateTimeout = 1500 * time.Millisecond
	// spreadTimeout bounds the wait for the other nodes to put a change into effect.
	spreadTimeout = time.Second
	// maxLayoutBytes bounds the layout with its function libraries.
	maxLayoutBytes = 16 << 20
)

var (
	// ErrNoQuorum says that a change to the layout did not happen.
	ErrNoQuorum = errors.New("the cluster's metadata group has no leader")
	// ErrUncertain says that a change to the layout may or may not have happened.
	ErrUncertain = errors.New("the change may or may not have been recorded")
	// ErrUnchanged, from the function given to Update, has that return nil and do nothing.
	ErrUnchanged = errors.New("there is nothing to change")
)

// proposal is an entry of the metadata group. Its layout is the successor of
// a committed one, so it counts if no other successor has been accepted.
type proposal struct {
	Nonce  uint64  `json:"nonce"`
	Layout *Layout `json:"layout"`
}

type verdict struct {
	Accepted bool    `json:"accepted"`
	Latest   *Layout `json:"latest"` // if it was not
}

// metadata is the state machine of the metadata group.
type metadata struct {
	// decided is called by the applier with each layout that counts.
	decided func(*Layout)

	mu      sync.Mutex
	layout  *Layout // nil stands for the founding record
	index   raft.Index
	waiting map[uint64]chan bool
}

func (m *metadata) Apply(entry raft.Entry) error {
	var p proposal
	if err := json.Unmarshal(entry.Data, &p); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	accepted := m.layout == nil || p.Layout.Version > m.layout.Version
	if m.index = entry.Index; accepted {
		m.layout = p.Layout
		m.decided(p.Layout)
	}
	if proposer := m.waiting[p.Nonce]; proposer != nil {
		proposer <- accepted
		delete(m.waiting, p.Nonce)
	}
	return nil
}

func (m *metadata) Restore(index raft.Index, state io.Reader) error {
	var l *Layout
	if index > 0 {
		// Damage shows only at the end of the state, and a damaged layout must not spread.
		content, err := io.ReadAll(state)
		if err == nil {
			err = json.Unmarshal(content, &l)
		}
		if err != nil {
			return err
		}
		m.decided(l)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.layout, m.index = l, index
	return nil
}

func (m *metadata) Snapshot(_ context.Context, state io.Writer) (raft.Index, error) {
	m.mu.Lock()
	l, index := m.layout, m.index
	m.mu.Unlock()
	return index, json.NewEncoder(state).Encode(l)
}

// Update changes the layout, for the whole cluster. It calls change on a copy
// of the latest, again if another change comes first, and returns its error. When
// it returns nil, every node that could be reached has the new layout.
func (n *Node) Update(change func(*Layout) error) error {
	for deadline := time.Now().Add(updateTimeout); time.Now().Before(deadline) && n.ctx.Err() == nil; {
		current := n.Layout()
		if current == nil {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		next := current.successor()
		if err := change(next); errors.Is(err, ErrUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		if !slices.EqualFunc(next.Libraries, current.Libraries, bytes.Equal) {
			next.LibrariesVersion = next.Version
		}
		v, err := n.submit(proposal{rand.Uint64(), next})
		switch {
		case err != nil:
			return err
		case v.Accepted:
			n.spread(next)
			return nil
		case n.noteLayout(v.Latest) || n.Layout() != current:
			deadline = time.Now().Add(updateTimeout)
		default:
			time.Sleep(20 * time.Millisecond)
		}
	}
	return ErrNoQuorum
}

// insist is Update for a change that is safe to repeat, which a single election then does not leave in doubt.
func (n *Node) insist(change func(*Layout) error) error {
	err := n.Update(change)
	if errors.Is(err, ErrUncertain) && n.Update(change) == nil {
		return nil
	}
	return err
}

// submit takes a proposal to the leader. An empty verdict means that it found none.
func (n *Node) submit(p proposal) (verdict, error) {
	if encoded, _ := json.Marshal(p); len(encoded) > maxLayoutBytes {
		return verdict{}, fmt.Errorf("the cluster's settings, users and function libraries would take more than %d MB", maxLayoutBytes>>20)
	}
	n.mu.Lock()
	leader, _, _ := n.leaderLocked(MetadataGroup)
	n.mu.Unlock()
	if leader == n.id {
		return n.answerPropose(p)
	}
	// A leader that has frozen must leave time to find its successor.
	dialling, cancel := context.WithTimeout(n.ctx, updateTimeout/2)
	defer cancel()
	conn, err := n.dial(dialling, leader, peer.Hello{Service: proposeService})
	if err != nil {
		return verdict{}, nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, updateTimeout+time.Second)
	defer cancel()
	v, err := peer.Call[verdict](ctx, conn, p)
	if err != nil {
		return v, ErrUncertain
	}
	return v, nil
}

func (n *Node) answerPropose(p proposal) (verdict, error) {
	local := n.localCopy(MetadataGroup)
	encoded, err := json.Marshal(p)
	if local == nil || err != nil || p.Layout == nil || p.Layout.Cluster != n.Layout().Cluster || p.Layout.Version <= n.Layout().Version {
		return verdict{Latest: n.Layout()}, nil
	}
	m, outcome := &n.metadata, make(chan bool, 1)
	m.mu.Lock()
	m.waiting[p.Nonce] = outcome
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.waiting, p.Nonce)
	}()
	if local.group.Propose(local.group.Status().Term, encoded) != nil {
		return verdict{}, nil
	}
	select {
	case accepted := <-outcome:
		if accepted {
			return verdict{Accepted: true}, nil
		}
		return verdict{Latest: n.Layout()}, nil
	case <-time.After(updateTimeout):
		return verdict{}, ErrUncertain
	}
}

// spread gives a new layout to this node and to every other that is alive. The rest fetch it when they see a later version on a card.
func (n *Node) spread(l *Layout) {
	ctx, cancel := context.WithTimeout(n.ctx, spreadTimeout)
	defer cancel()
	// The caller may hold a shard's lock, which adopt may wait for.
	adopted := make(chan error, 1)
	n.noteLayout(l)
	go func() { adopted <- n.enact() }()
	inParallel(n.Routes().Members, func(m *Member) (err error) {
		if m.ID != n.id && m.Alive {
			_, err = call[*Layout](ctx, n, m.ID, layoutService, l)
		}
		return err
	})
	select {
	case <-adopted:
	case <-time.After(updateTimeout):
	}
}

// answerLayout puts a layout into effect or, given none, returns this node's.
func (n *Node) answerLayout(l *Layout) (*Layout, error) {
	if l == nil {
		return n.Layout(), nil
	}
	return nil, n.adopt(l)
}
