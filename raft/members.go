package raft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"
)

// caughtUpBytes is how far behind, in the log's weight, a copy may be and still take over in a moment.
const caughtUpBytes = 4 << 20

// Member is a copy in the group's latest configuration. Only a leader knows more than its ID and Voter.
type Member struct {
	ID       CopyID
	Voter    bool
	Live     bool  // it has answered within an election timeout
	CaughtUp bool  // it is live, and has applied all but the last moment's entries
	Match    Index // the last entry that it is known to have on disk
}

// Members lists the group's copies, this one included.
func (g *Group) Members() []Member {
	in := g.instance.Load()
	status := in.status()
	var members []Member
	for _, server := range in.servers() {
		member := Member{ID: CopyID(server.ID), Voter: server.Suffrage == hraft.Voter}
		if member.ID == g.options.ID {
			member.Live, member.CaughtUp, member.Match = true, !g.Loading(), g.log.last()
		} else if status.Leading {
			var known follower
			g.lease.update(member.ID, status.Term, func(f *follower) { known = *f })
			member.Live, member.Match = now()-known.acceptedAt < electionTimeout, known.match
			first, _ := g.log.FirstIndex()
			member.CaughtUp = member.Live && known.match > 0 && known.applied > 0 && uint64(known.applied)+1 >= first &&
				g.log.weightAfter(known.applied) < caughtUpBytes
		}
		members = append(members, member)
	}
	return members
}

// AddLearner adds a copy that replicates but does not vote.
func (g *Group) AddLearner(ctx context.Context, id CopyID) error {
	return g.reconfigure(ctx, func(r *hraft.Raft) hraft.Future {
		return r.AddNonvoter(hraft.ServerID(id), hraft.ServerAddress(id), 0, electionTimeout)
	})
}

// Promote gives a learner its vote.
func (g *Group) Promote(ctx context.Context, id CopyID) error {
	return g.reconfigure(ctx, func(r *hraft.Raft) hraft.Future {
		return r.AddVoter(hraft.ServerID(id), hraft.ServerAddress(id), 0, electionTimeout)
	})
}

// Remove takes a copy out of the group.
func (g *Group) Remove(ctx context.Context, id CopyID) error {
	return g.reconfigure(ctx, func(r *hraft.Raft) hraft.Future { return r.RemoveServer(hraft.ServerID(id), 0, electionTimeout) })
}

// reconfigure waits in a goroutine, because a future can hang when the library shuts down.
func (g *Group) reconfigure(ctx context.Context, change func(*hraft.Raft) hraft.Future) error {
	in, done := g.instance.Load(), make(chan error, 1)
	go func() { done <- change(in.library()).Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-in.ctx.Done():
		return ErrNotLeader
	}
}

// HandOver makes another voter the leader, and returns when this copy knows of
// its successor. The caller must have stopped proposing. Even a failure may end
// the term. The library's own transfer can leave a node refusing writes for
// good, so this one goes around it.
func (g *Group) HandOver(ctx context.Context, term Term, to CopyID) error {
	in := g.instance.Load()
	isSuccessor := func(s hraft.Server) bool { return CopyID(s.ID) == to && s.Suffrage == hraft.Voter }
	if to == g.options.ID || !slices.ContainsFunc(in.servers(), isSuccessor) {
		return fmt.Errorf("%s is not another voter", to)
	}
	for match := Index(0); ; {
		if !in.leads(term) {
			return ErrNotLeader
		}
		if g.lease.update(to, term, func(f *follower) { match = f.match }); match == g.log.last() {
			break
		}
		if !sleep(ctx, time.Millisecond) {
			return fmt.Errorf("%s has not caught up: %w", to, ctx.Err())
		}
	}

	g.lease.surrender(term) // the successor's voters will not wait for it
	time.Sleep(g.lease.lentFor())
	answer, err := in.call(to, &request{kind: timeoutNowRequest, term: term}, callTimeout, nil)
	if err == nil && !answer.ok {
		err = errors.New("it declined")
	}
	for err == nil {
		status, changed := g.Watch()
		if status.Term > term && status.Leader != "" {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	// The request may yet arrive, so this term can have no lease again. The copy succeeds itself instead.
	if in.leads(term) {
		self := newCaller(g.options.ID)
		_, _ = g.deliver(self, &request{kind: timeoutNowRequest, term: term}, &hraft.TimeoutNowRequest{RPCHeader: self.header})
	}
	return fmt.Errorf("handing over to %s: %w", to, err)
}

// IsSettled reports whether this copy leads, and its latest configuration is committed.
func (g *Group) IsSettled() bool {
	at, _ := g.log.configurationAt(g.log.last())
	return at <= g.Applied() && g.HoldsLease(g.Status().Term)
}

// Last returns the position of the last entry, by which copies are compared.
func (g *Group) Last() (Term, Index) {
	last := g.log.last()
	return max(g.log.termOf(last), g.snapshot.Load().Term), last
}

// seizedTerms is how far Seize advances the term: past any that the lost voters can have reached.
const seizedTerms = 1 << 20

// Seize makes a closed copy its group's only voter, and so commits all that its
// log holds. It gives up every promise about entries that this copy lacks.
func Seize(options Options) error {
	g, err := Open(options)
	if err != nil {
		return err
	}
	self := hraft.Server{ID: hraft.ServerID(options.ID), Address: hraft.ServerAddress(options.ID)}
	next := g.votes.saved
	next.Term += seizedTerms
	if err = g.votes.save(next); err == nil {
		err = g.log.StoreLog(&hraft.Log{
			Index: uint64(g.log.last() + 1), Term: next.Term, Type: hraft.LogConfiguration,
			Data: hraft.EncodeConfiguration(hraft.Configuration{Servers: []hraft.Server{self}}),
		})
	}
	return errors.Join(err, g.Close())
}
