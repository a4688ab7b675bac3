package shard

import (
	"context"
	"errors"

	"flotilla/command"
)

var (
	// ErrLoading says that the shard holds only part of a source's data.
	ErrLoading = errors.New("the shard is loading its source's data")
	// ErrNoLink says that the link to the source is not up, and that stale data is not to be served.
	ErrNoLink = errors.New("the link to the source is down")

	flushAll = []byte("*1\r\n$8\r\nFLUSHALL\r\n")
)

// ReadOnlyError is the reply to a write on a shard that follows a source.
const ReadOnlyError = "READONLY You can't write against a read only replica."

// LinkState is how the leader's link to the source stands. The first three are Redis's words.
type LinkState string

// The states.
const (
	Connecting LinkState = "connect"
	Syncing    LinkState = "sync"
	Connected  LinkState = "connected"
	// Halted lasts until a person has the shard follow again.
	Halted LinkState = "halted"
)

// Upstream is the source that a shard follows, if any. Such a shard takes no client's writes, and neither expires nor evicts.
type Upstream struct {
	Addr string `json:"addr"`
	// The keyspace is the source's at Offset of History, where its stream has DB selected, unless it IsLoading.
	History   string `json:"history,omitempty"`
	Offset    int64  `json:"offset,omitempty"`
	DB        int    `json:"db,omitempty"`
	IsLoading bool   `json:"loading,omitempty"`

	// Consent is what a person has allowed the next sync to do.
	Consent Consent   `json:"consent,omitempty"`
	Link    LinkState `json:"link"`
	Problem string    `json:"problem,omitempty"` // why the link is not up
}

// Consent waives the checks that come before a full sync replaces the keyspace.
type Consent uint8

// The kinds of consent, from least to most.
const (
	NoConsent Consent = iota
	// ToShrink accepts a source that has next to none of the keys.
	ToShrink
	// ToAnything also accepts one that needs more than the shard's memory.
	ToAnything
)

// Upstream returns the source as last committed, since people cut over by its offset. It takes no lock.
func (s *Shard) Upstream() Upstream { return *s.upstream.Load() }

func (s *Shard) follows() bool { return s.ownership.Lineage.Upstream.Addr != "" }

// refusalAsReplica returns why a shard that follows a source serves no client at present, if it does not.
func (s *Shard) refusalAsReplica() error {
	switch u := &s.ownership.Lineage.Upstream; {
	case u.IsLoading:
		return ErrLoading
	case u.Link != Connected && s.options.Settings.Load().NeedsLink:
		return ErrNoLink
	}
	return nil
}

// setUpstream puts a change into effect on the leader, and into the open batch.
func (s *Shard) setUpstream(next Upstream) {
	if u := s.ownership.Lineage.Upstream; u.Addr != next.Addr || u.IsLoading != next.IsLoading {
		s.own.open.wide = true
		s.releaseBlockedIf(anyKey) // to be refused, if they would write or see half the data
	}
	s.ownership.Lineage.Upstream = next
	s.own.open.ownership, s.own.open.upstream, s.own.open.urgent = s.ownership.encode(), &next, true
	s.wakeProposer()
}

// Follow makes the shard follow addr or, given "", nothing, and reports whether that is news. A new
// address is asked to go on from the same offset, since it may be a promoted replica of the last.
//
// With force the shard starts over, with whatever the source has. A half-loaded shard
// stops following only with force, and is then empty. Otherwise that is ErrLoading.
func (s *Shard) Follow(ctx context.Context, addr string, force bool) (isNews bool, err error) {
	err = s.commit(ctx, func() error {
		u := s.ownership.Lineage.Upstream
		switch {
		case addr == u.Addr && (addr == "" || !force && u.Link != Halted):
			return nil
		case addr == "" && u.IsLoading && !force:
			return ErrLoading
		case addr == "" && u.IsLoading:
			if err := s.replayOwn(flushAll); err != nil {
				return err
			}
		case force:
			u.History, u.Consent = "", ToAnything
		case u.Addr == "": // whoever asks for this knows that the data goes
			u.Consent = ToShrink
		}
		s.redirectInflow(u, addr)
		isNews = true
		return nil
	})
	return isNews, err
}

func (s *Shard) redirectInflow(u Upstream, addr string) {
	if addr == "" && u.History != "" {
		s.ownership.Lineage.spend(u.Addr)
	}
	if u.Addr, u.Link, u.Problem = addr, Connecting, ""; addr == "" {
		u = Upstream{}
	}
	s.setUpstream(u)
	s.own.inflow.end()
	s.announce()
}

// obeyDirective follows the source that the node was started with, before the epoch takes any write. Each address
// counts once in a shard's life: a restart with a forgotten directive must not wipe what was written after the cutover.
func (s *Shard) obeyDirective() {
	l, addr := &s.ownership.Lineage, s.options.Settings.Load().ReplicaOf
	if addr != "" && l.spend(addr) {
		s.redirectInflow(l.Upstream, addr)
	}
}

// Inflow is the right to write what the source sends. It ends with the epoch, or when the shard is told to follow anew.
type Inflow struct {
	// Start is where the keyspace stands. It is committed once a Record has been.
	Start Upstream

	shard  *Shard
	ctx    context.Context
	cancel context.CancelFunc
}

// AwaitInflow waits until this copy leads a shard that has a link to make. It fails only when ctx ends or the copy is closed.
func (s *Shard) AwaitInflow(ctx context.Context) (*Inflow, error) {
	for {
		s.mu.Lock()
		if u := s.ownership.Lineage.Upstream; s.Serving() && u.Addr != "" && u.Link != Halted {
			s.own.inflow.end()
			f := &Inflow{Start: u, shard: s}
			f.ctx, f.cancel = context.WithCancel(ctx)
			s.own.inflow = f
			s.mu.Unlock()
			return f, nil
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.ctx.Done():
			return nil, ErrNotServing
		}
	}
}

func (f *Inflow) end() {
	if f != nil {
		f.cancel()
	}
}

// Context ends when the Inflow does.
func (f *Inflow) Context() context.Context { return f.ctx }

// Wait waits for the commit of a ticket from the Inflow.
func (f *Inflow) Wait(t *Ticket) error { return t.waitOrCancel(f.ctx) }

// Write lets change execute the source's commands, and say where that leaves the Upstream. Both go into one batch.
func (f *Inflow) Write(change func(*Run, *Upstream)) (*Ticket, error) {
	s := f.shard
	r, _, err := s.Begin(ownWrite)
	if err != nil {
		return nil, err
	}
	defer r.End()
	if err := f.ctx.Err(); err != nil {
		return nil, err
	}
	next := s.ownership.Lineage.Upstream
	r.isReadOnly, r.context.Mode, r.context.Importing = false, command.Leading, true
	change(r, &next)
	r.context.Importing = false
	s.setUpstream(next)
	return s.own.open, nil
}

// Record changes the Upstream, and waits until that and all before it is committed.
func (f *Inflow) Record(change func(*Upstream)) error {
	ticket, err := f.Write(func(_ *Run, u *Upstream) { change(u) })
	if err != nil {
		return err
	}
	return f.Wait(ticket)
}

// BeginLoad empties the shard for the data of a history. It serves nothing until the Upstream no longer IsLoading.
func (f *Inflow) BeginLoad(history string) error {
	s := f.shard
	var failure error
	_, err := f.Write(func(_ *Run, u *Upstream) {
		u.History, u.Offset, u.DB, u.IsLoading, u.Consent = history, 0, 0, true, NoConsent
		s.ownership.Lineage.branch(s.own.nonce)
		failure = s.replayOwn(flushAll)
	})
	return errors.Join(err, failure)
}

// Load executes effects that recreate some of the source's keys.
func (f *Inflow) Load(effects []byte) error {
	_, err := f.shard.submit(func() error {
		if err := f.ctx.Err(); err != nil {
			return err
		}
		return f.shard.replayOwn(effects)
	})
	return err
}

// BudgetBytes returns the memory that the keyspace may take. 0 means no limit.
func (s *Shard) BudgetBytes() int64 { return s.budgetBytes.Load() }
