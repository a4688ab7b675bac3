package shard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/slots"
	"flotilla/store"
)

// maxImports is how many imports a shard remembers. One that is forgotten while it runs is stopped, never repeated.
const maxImports = 16

const failureNoRoom = "its memory is full (maxmemory)"

// Piece is a numbered part of what `flotilla import` has for one shard. It takes effect at most once, however often it is
// sent, and whole unless one of its commands fails.
type Piece struct {
	Import string
	Number int64 // from 1, with no gaps
	// Hold keeps keys from being deleted for their age for this long, since the source may be about to renew them.
	Hold   time.Duration
	Writes []ImportedWrite
}

// ImportedWrite is a command of a Piece.
type ImportedWrite struct {
	command.Request
	DB int
}

// Receipt is the committed outcome of a Piece.
type Receipt struct {
	// Misrouted says that nothing was done, because the shard does not own all the keys.
	Misrouted bool `json:"misrouted,omitempty"`
	// Failure is why the import cannot go on.
	Failure string `json:"failure,omitempty"`
	// Owned are the shard's slots as the piece found them. A repeated piece does not get them.
	Owned slots.Ranges `json:"owned,omitempty"`
}

// intake is how far the latest imports have got. It is logged with the shard's ownership, and so in the same batch as the writes.
type intake struct {
	Imports []importMark `json:"imports,omitempty"` // the most recent last; replaced, never changed in place
	// HeldUntilUnixMs is the end of the longest hold.
	HeldUntilUnixMs int64 `json:"held_until,omitempty"`
}

type importMark struct {
	Import          string  `json:"import"`
	Number          int64   `json:"number"`
	HeldUntilUnixMs int64   `json:"held_until,omitempty"`
	Receipt         Receipt `json:"receipt"`
}

func (in intake) markOf(id string) importMark {
	if at := slices.IndexFunc(in.Imports, func(m importMark) bool { return m.Import == id }); at >= 0 {
		return in.Imports[at]
	}
	return importMark{Import: id}
}

func (in intake) with(mark importMark) (next intake) {
	others := slices.DeleteFunc(slices.Clone(in.Imports), func(m importMark) bool { return m.Import == mark.Import })
	next.Imports = append(others[max(len(others)+1-maxImports, 0):], mark)
	for _, m := range next.Imports {
		next.HeldUntilUnixMs = max(next.HeldUntilUnixMs, m.HeldUntilUnixMs)
	}
	return next
}

// Take executes a piece on the leader, and waits for the commit whatever the durability.
// After an error the piece is to be sent again. With ErrNotServing or ErrLost, this try had no effect.
func (s *Shard) Take(ctx context.Context, client ClientID, p Piece) (Receipt, error) {
	r, _, err := s.Begin(Write)
	if err != nil {
		return Receipt{}, err
	}
	receipt := r.take(client, p)
	open := s.own.open
	open.urgent = true
	s.wakeProposer()
	r.End()
	return receipt, open.waitOrCancel(ctx)
}

func (r *Run) take(client ClientID, p Piece) (receipt Receipt) {
	s, nowUnixMs := r.shard, r.context.NowUnixMs
	mark := s.ownership.markOf(p.Import)
	switch {
	case p.Number == mark.Number:
		return mark.Receipt
	case p.Number != mark.Number+1:
		return Receipt{Failure: fmt.Sprintf("the shard expected piece %d of this import, not %d", mark.Number+1, p.Number)}
	case mark.HeldUntilUnixMs != 0 && mark.HeldUntilUnixMs < nowUnixMs:
		receipt.Failure = "the shard had not heard from the import for too long, and may have expired keys that the source has renewed"
	case !r.ownsAll(p.Writes):
		receipt.Misrouted = true // and it uses up its number, so that a copy that arrives late does nothing
	case r.overflows(p.Writes):
		receipt.Failure = failureNoRoom
	default:
		r.Atomically(func() { receipt.Failure = r.executeImported(client, p.Writes) })
		if receipt.Failure == "" && r.overflows(p.Writes) {
			receipt.Failure = failureNoRoom
		}
	}
	if mark = (importMark{Import: p.Import, Number: p.Number, Receipt: receipt}); p.Hold > 0 {
		mark.HeldUntilUnixMs = nowUnixMs + p.Hold.Milliseconds()
	}
	s.ownership.intake = s.ownership.with(mark)
	s.own.open.ownership, receipt.Owned = s.ownership.encode(), s.ownership.Owned
	return receipt
}

func (r *Run) ownsAll(writes []ImportedWrite) bool {
	for i := range writes {
		if writes[i].Keys > 0 && !r.Owns(writes[i].Key.Slot) {
			return false
		}
	}
	return true
}

// overflows reports whether writes that need memory find none. The import then stops, since eviction would drop its keys without a word.
func (r *Run) overflows(writes []ImportedWrite) bool {
	return r.shard.isOverBudget() && slices.ContainsFunc(writes, func(w ImportedWrite) bool { return w.Spec.Flags&command.DenyOOM != 0 })
}

// executeImported stops at the first command that fails.
func (r *Run) executeImported(client ClientID, writes []ImportedWrite) (failure string) {
	session := Session{Client: client, Reply: &resp.Writer{Proto: 2, Bounded: true}}
	r.context.Importing = true
	defer func() { r.context.Importing = false }()
	for group := range slices.Chunk(writes, store.PrefetchWindow) {
		for i := range group {
			r.Expect(&group[i].Request)
		}
		r.Prefetch(group[0].DB)
		for i := range group {
			w := &group[i]
			session.DB, session.Reply.Buf = w.DB, session.Reply.Buf[:0]
			r.execute(&session, &w.Request)
			if reply := session.Reply.Buf; len(reply) > 0 && reply[0] == '-' {
				return fmt.Sprintf("%s of key %.100q failed: %.200s", w.Spec.Name, w.Key.Name, reply[1:len(reply)-2])
			}
		}
	}
	return ""
}

// holdsExpiry reports whether an import that follows its source decides when keys go.
func (s *Shard) holdsExpiry(nowUnixMs int64) bool { return nowUnixMs <= s.ownership.HeldUntilUnixMs }
