package gateway

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxLeasedBytes bounds a request and its reply together.
	MaxLeasedBytes = 64 << 10
	// maxHeldBytes bounds all that a front holds under leases, where each reply counts for heldOverheadBytes more.
	maxHeldBytes      = 32 << 20
	heldOverheadBytes = 256
	// reportEvery is how often the leaders hear of the reads that they were spared.
	reportEvery = 250 * time.Millisecond
)

var clockStart = time.Now()

// Now reads the monotonic clock by which this process times the leases that it holds.
func Now() time.Duration { return time.Since(clockStart) }

// Question is all that the reply to a read depends on, beside its key's value.
type Question struct {
	Proto   int
	User    string // so that the leader checks each user's permission
	Request string // in RESP
}

// Lease is the content of the notes about a hot key. Each kind uses the key, and its own part of the rest.
type Lease struct {
	DB  int
	Key string

	// Grant: Reply answers Question for Length, counted from the SentAt of the frame that asked.
	Question
	Reply          string
	SentAt, Length time.Duration

	// Recall and Return.
	Serial uint64

	// Report: how many reads were answered since the last, and how many of them count as uses of the key.
	Reads, Uses int64
}

func (l *Lease) append(dst []byte) []byte {
	dst = appendNumbers(dst, uint64(l.DB), uint64(l.Proto), uint64(l.SentAt), uint64(l.Length), l.Serial, uint64(l.Reads), uint64(l.Uses))
	for _, text := range [...]string{l.Key, l.User, l.Request, l.Reply} {
		dst = appendBytes(dst, []byte(text))
	}
	return dst
}

func (d *decoder) lease() *Lease {
	l, number := &Lease{DB: int(d.below(1 << 31))}, func() int64 { return int64(d.below(math.MaxInt64 / 2)) }
	l.Proto, l.SentAt, l.Length, l.Serial, l.Reads, l.Uses = int(d.below(4)), time.Duration(number()), time.Duration(number()), d.number(), number(), number()
	l.Key, l.User, l.Request, l.Reply = string(d.bytes()), string(d.bytes()), string(d.bytes()), string(d.bytes())
	return l
}

// Leases are the replies that a front may give by itself. A link brings a key's grants and recalls in the order
// in which its leader made them. A lease ends with its link, since a client that cached the reply would hear of no change.
type Leases struct {
	heldBytes atomic.Int64 // changed under mu

	mu         sync.RWMutex
	keys       map[leasedName]*leasedKey
	isSweeping bool
}

type leasedName struct {
	db  int
	key string
}

type leasedKey struct {
	link        *Link // of the latest grant
	replies     map[Question]*leasedReply
	reads, uses atomic.Int64
}

type leasedReply struct {
	link           *Link
	text           string
	renewAt, until time.Duration
	isRenewing     atomic.Bool
	sizeBytes      int64
}

// HeldBytes returns the memory that the leases take.
func (ls *Leases) HeldBytes() int64 { return ls.heldBytes.Load() }

// Read returns the reply to a request, or "" if that must go to the leader. One does so halfway through a lease, which renews it.
func (ls *Leases) Read(db int, key []byte, proto int, user string, request []byte, isUse bool) (reply string) {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	leased := ls.keys[leasedName{db, string(key)}]
	if leased == nil {
		return ""
	}
	r := leased.replies[Question{proto, user, string(request)}]
	if r == nil || r.link.IsLost() {
		return ""
	}
	if now := Now(); now >= r.until || now >= r.renewAt && !r.isRenewing.Swap(true) {
		return ""
	}
	if leased.reads.Add(1); isUse {
		leased.uses.Add(1)
	}
	return r.text
}

func (ls *Leases) hear(link *Link, kind NoteKind, lease *Lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	name := leasedName{lease.DB, lease.Key}
	if kind == Grant {
		ls.holdLocked(link, name, lease)
		return
	}
	link.Notify(Note{Kind: Return, Lease: lease}) // no read passes the lock before the key has gone
	if leased := ls.keys[name]; leased != nil {
		ls.tidyLocked(name, leased, math.MaxInt64)
	}
}

func (ls *Leases) holdLocked(link *Link, name leasedName, lease *Lease) {
	length := lease.Length * 9 / 10 // the leader's clock may run faster
	r := &leasedReply{
		link: link, text: lease.Reply, renewAt: lease.SentAt + length/2, until: lease.SentAt + length,
		sizeBytes: int64(len(lease.Key) + len(lease.User) + len(lease.Request) + len(lease.Reply) + heldOverheadBytes),
	}
	leased, growthBytes := ls.keys[name], r.sizeBytes
	if leased == nil {
		leased = &leasedKey{replies: map[Question]*leasedReply{}}
	} else if old := leased.replies[lease.Question]; old != nil {
		growthBytes -= old.sizeBytes
	}
	if Now() >= r.until || ls.heldBytes.Load()+growthBytes > maxHeldBytes {
		return
	}
	if ls.keys == nil {
		ls.keys = map[leasedName]*leasedKey{}
	}
	ls.keys[name], leased.link, leased.replies[lease.Question] = leased, link, r
	if ls.heldBytes.Add(growthBytes); !ls.isSweeping {
		ls.isSweeping = true
		time.AfterFunc(reportEvery, ls.sweep)
	}
}

func (ls *Leases) sweep() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now := Now()
	for name, leased := range ls.keys {
		ls.tidyLocked(name, leased, now)
	}
	if ls.isSweeping = len(ls.keys) > 0; ls.isSweeping {
		time.AfterFunc(reportEvery, ls.sweep)
	}
}

// tidyLocked reports a key's reads, and drops those of its replies whose leases end by a certain time.
func (ls *Leases) tidyLocked(name leasedName, leased *leasedKey, by time.Duration) {
	if reads := leased.reads.Swap(0); reads > 0 {
		leased.link.Notify(Note{Kind: Report, Lease: &Lease{DB: name.db, Key: name.key, Reads: reads, Uses: leased.uses.Swap(0)}})
	}
	for question, r := range leased.replies {
		if r.until <= by {
			delete(leased.replies, question)
			ls.heldBytes.Add(-r.sizeBytes)
		}
	}
	if len(leased.replies) == 0 {
		delete(ls.keys, name)
	}
}
