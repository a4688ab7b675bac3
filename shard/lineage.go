package shard

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"flotilla/raft"
	"flotilla/rdb"
)

// fedFor is how long the leader goes on writing for replicas after it last heard that there is one.
const fedFor = time.Minute

// lineage ties the stream to Redis's replication. It is logged with the
// ownership, and so in the same batch as the effects that it describes.
type lineage struct {
	// History is the replication id. It changes whenever the keyspace does so by other means than the stream.
	History string `json:"history"`
	// Seizures is that of the term of the latest epoch.
	Seizures uint64 `json:"seizures,omitempty"`
	// Libraries is the version of the function libraries that the stream last carried.
	Libraries uint64 `json:"libraries,omitempty"`

	Upstream Upstream `json:"upstream,omitzero"`
	// Directives are the addresses that the directive replicaof has named, or from which the shard has been cut over.
	Directives []string `json:"directives,omitempty"`
}

// spend keeps the directive replicaof from being obeyed for addr in future, and reports whether it would have been.
func (l *lineage) spend(addr string) bool {
	if slices.Contains(l.Directives, addr) {
		return false
	}
	l.Directives = append(slices.Clip(l.Directives), addr)
	return true
}

// branch begins a new history. seed is the nonce of an epoch, which tells it from any branch that was lost.
func (l *lineage) branch(seed uint64) {
	sum := sha1.Sum(fmt.Append(nil, l.History, seed))
	l.History = hex.EncodeToString(sum[:])
}

// enterEpoch branches at a shard's first epoch, and at the first after a recovery. Every copy does the same.
func (l *lineage) enterEpoch(term raft.Term, nonce uint64) {
	if l.History == "" || l.Seizures != term.Seizures() {
		l.Seizures = term.Seizures()
		l.branch(nonce)
	}
}

// Libraries are the cluster's function libraries.
type Libraries struct {
	Version uint64 // only grows
	Sources [][]byte
}

// KeepFeeding tells the leader that some copy has a replica, for which it then logs
// what the keyspace has no need of: pings, messages, and the libraries when they change.
// These take the same offsets on every copy, as they could not if each made its own.
func (s *Shard) KeepFeeding(pingEvery time.Duration, libraries Libraries) error {
	r, _, err := s.Begin(ownWrite)
	if err != nil {
		return err
	}
	defer r.End()
	if !s.IsFeeding() {
		s.pingedAt = time.Now()
	}
	s.fedAt.Store(new(time.Now()))
	if logged := &s.ownership.Lineage.Libraries; libraries.Version > *logged {
		r.Relay([]byte("FUNCTION"), []byte("RESTORE"), rdb.DumpFunctions(libraries.Sources), []byte("FLUSH"))
		*logged = libraries.Version
		s.own.open.ownership = s.ownership.encode()
	}
	if time.Since(s.pingedAt) >= pingEvery {
		r.Relay([]byte("PING"))
		s.pingedAt = time.Now()
	}
	return nil
}

// IsFeeding reports whether KeepFeeding has been called lately.
func (s *Shard) IsFeeding() bool {
	fedAt := s.fedAt.Load()
	return fedAt != nil && time.Since(*fedAt) < fedFor
}

// Relay adds a command to the stream that only replicas act on, if there may be any.
func (r *Run) Relay(args ...[]byte) {
	if r.leading && r.shard.IsFeeding() {
		r.effects.Append(r.effects.DB, args, nil)
	}
}

// Relay is Run.Relay outside a Run. A copy that takes no writes drops the command.
func (s *Shard) Relay(args ...[]byte) {
	if !s.Serving() || !s.IsFeeding() {
		return
	}
	if r, _, err := s.Begin(Write); err == nil {
		r.Relay(args...)
		r.End()
	}
}
