package gateway

import (
	"encoding/binary"
	"errors"
	"time"

	"flotilla/slots"
)

var errMalformed = errors.New("a malformed message")

// Frame is one client's commands for one shard.
type Frame struct {
	Client uint64 // its id on the front
	// Term is that of the leadership for which the frame is meant. It must not run in a later one.
	Term    uint64
	SentAt  time.Duration // by Now, or earlier; a lease that it is granted counts from then
	Proto   int
	User    []byte
	NoTouch bool // CLIENT NO-TOUCH
	// IsRetry says that Scripts holds all that the front knows of the scripts which the entries name by their SHA-1.
	IsRetry bool
	Scripts [][]byte
	Entries []Entry
}

// Entry is what gets one reply: a command, or several that run as one.
type Entry struct {
	Kind  EntryKind
	Flags EntryFlags
	Slot  slots.Slot
	DB    int
	// Slots, unless empty, are exactly those that the shard must own. Otherwise the reply is Misplaced.
	Slots    slots.Ranges
	Requests []byte // in RESP
}

// EntryKind says what to do with an entry's requests.
type EntryKind uint8

// The kinds of entry.
const (
	Command     EntryKind = iota
	Transaction           // the reply is EXEC's
	Pieces                // of a Split, for slots that the shard must all own; the reply is an array of theirs
	Copies                // no requests; the reply says how safe the client's writes are
)

// EntryFlags are the state of the client's connection that an entry depends on.
type EntryFlags uint8

// The flags of an entry.
const (
	Tracked  EntryFlags = 1 << iota // the client caches the keys that it reads
	Watched                         // it is WATCH, or a transaction after that
	MayBlock                        // the reply may be Blocked
)

// Append encodes the frame.
func (f *Frame) Append(dst []byte) []byte {
	dst = appendNumbers(dst, f.Client, f.Term, uint64(f.SentAt), uint64(f.Proto), bit(f.NoTouch), bit(f.IsRetry), uint64(len(f.Scripts)))
	for _, source := range f.Scripts {
		dst = appendBytes(dst, source)
	}
	dst = appendBytes(dst, f.User)
	for i := range f.Entries {
		e := &f.Entries[i]
		dst = append(dst, byte(e.Kind), byte(e.Flags))
		dst = appendNumbers(dst, uint64(e.Slot), uint64(e.DB), uint64(len(e.Slots)))
		for _, r := range e.Slots {
			dst = appendNumbers(dst, uint64(r.First), uint64(r.Last))
		}
		dst = appendBytes(dst, e.Requests)
	}
	return dst
}

// Decode is the inverse of Append. It reuses the frame's slices, and the frame then refers to encoded.
func (f *Frame) Decode(encoded []byte) error {
	d := decoder{rest: encoded}
	f.Client, f.Term, f.SentAt = d.number(), d.number(), time.Duration(d.number())
	f.Proto, f.NoTouch, f.IsRetry = int(d.below(4)), d.number() != 0, d.number() != 0
	f.Scripts, f.Entries = f.Scripts[:0], f.Entries[:0]
	for count := d.number(); count > 0 && d.err == nil; count-- {
		f.Scripts = append(f.Scripts, d.bytes())
	}
	for f.User = d.bytes(); len(d.rest) > 0; {
		e := Entry{Kind: EntryKind(d.below(uint64(Copies) + 1)), Flags: EntryFlags(d.below(1 << 7)), Slot: d.slot(), DB: int(d.below(1 << 31))}
		for count := d.number(); count > 0 && d.err == nil; count-- {
			e.Slots = append(e.Slots, slots.Range{First: d.slot(), Last: d.slot()})
		}
		e.Requests = d.bytes()
		f.Entries = append(f.Entries, e)
	}
	return d.err
}

// Note is a message about one client, or about a lease, that gets no answer.
type Note struct {
	Kind   NoteKind
	Client uint64   // its id on the front
	Names  []string // keys or prefixes
	NoLoop bool
	Lease  *Lease // for Grant and the kinds after it
}

// NoteKind says what a Note means.
type NoteKind uint8

// The kinds of note. Those before Ready come from the front, which sends the first four only while none of the client's frames is unanswered.
const (
	Unwatch      NoteKind = iota
	Withdraw              // it no longer waits for a key
	ForgetWrites          // WAIT has told it of them
	Forget                // it has gone
	Track                 // it caches the keys that it reads or, given Names, those with these prefixes
	Untrack

	Ready      // its blocked command is worth sending again
	Invalidate // the keys in Names or, without any, all keys

	Grant // from the leader, as is Recall
	Recall
	Return // answers a Recall
	Report
)

func (n Note) encode() []byte {
	encoded := appendNumbers(nil, uint64(n.Kind), bit(n.NoLoop))
	if n.Kind >= Grant {
		encoded = n.Lease.append(encoded)
	}
	for _, name := range n.Names {
		encoded = appendBytes(encoded, []byte(name))
	}
	return encoded
}

func decodeNote(client uint64, encoded []byte) (Note, error) {
	d := decoder{rest: encoded}
	n := Note{Client: client, Kind: NoteKind(d.below(uint64(Report) + 1)), NoLoop: d.number() != 0}
	if n.Kind >= Grant {
		n.Lease = d.lease()
	}
	for len(d.rest) > 0 {
		n.Names = append(n.Names, string(d.bytes()))
	}
	return n, d.err
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func bit(isSet bool) uint64 {
	if isSet {
		return 1
	}
	return 0
}

// decoder yields zeros after its first error.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() uint64 {
	d.rest, d.err = nil, errMalformed
	return 0
}

func (d *decoder) number() uint64 {
	n, length := binary.Uvarint(d.rest)
	if length <= 0 {
		return d.fail()
	}
	d.rest = d.rest[length:]
	return n
}

func (d *decoder) below(limit uint64) uint64 {
	if n := d.number(); n < limit {
		return n
	}
	return d.fail()
}

func (d *decoder) slot() slots.Slot { return slots.Slot(d.below(slots.Count)) }

func (d *decoder) bytes() (b []byte) {
	length := d.number()
	if length > uint64(len(d.rest)) {
		length = d.fail()
	}
	b, d.rest = d.rest[:length:length], d.rest[length:]
	return b
}
