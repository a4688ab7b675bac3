package migrate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/command"
	"flotilla/internal/hll"
	"flotilla/listpack"
	"flotilla/rdb"
	"flotilla/store"
)

const (
	maxExamples = 20
	// maxBusyKeys bounds the names that are kept for a last look.
	maxBusyKeys = 100_000
	// rechecks is how often a key must be found different, with the source's value unchanged, to count as such.
	rechecks = 3
	// clockSlackMs allows for clocks that differ, and for expiry times that are worked out from a time to live.
	clockSlackMs = 2000
)

// Verification is what a comparison of both sides found.
type Verification struct {
	Keys      int64 `json:"keys"` // on the source
	Missing   int64 `json:"missing"`
	Different int64 `json:"different"`
	Extra     int64 `json:"extra"` // in the cluster alone; not looked for after a merge
	// Busy keys changed on the source whenever they were compared.
	Busy             int64    `json:"busy"`
	MissingLibraries int      `json:"missing_function_libraries"`
	Examples         []string `json:"examples,omitempty"`
}

// Agrees reports whether no difference was found.
func (v *Verification) Agrees() bool {
	return v.Missing+v.Different+v.Extra == 0 && v.MissingLibraries == 0
}

// Verify compares a source with the cluster, and writes nothing.
func (c *Cluster) Verify(ctx context.Context, source *Source, options Options) (*Verification, error) {
	if _, err := source.connect(ctx); err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	return newVerifier(c, source, options).run(ctx)
}

type verifier struct {
	cluster      *Cluster
	source       *Source
	ours, theirs lookup
	databases    databaseMap
	isMerged     bool
	// catchUp waits until the cluster has all that the source has done.
	catchUp func(context.Context) error

	found Verification
	busy  map[int][]string // by the source's database
}

func newVerifier(c *Cluster, source *Source, options Options) *verifier {
	r := c.routes.Load()
	return &verifier{
		cluster: c, source: source, ours: lookup{deployment: &c.deployment}, theirs: lookup{deployment: &source.deployment},
		databases: databaseMap{options.DB, r.Sharded, r.Databases}, isMerged: options.Merge,
		catchUp: func(context.Context) error { return nil },
	}
}

func (v *verifier) run(ctx context.Context) (*Verification, error) {
	if err := v.catchUp(ctx); err != nil {
		return nil, err
	}
	err := rescanning(v.cluster.report, func() error { return v.compareKeys(ctx) })
	if err == nil {
		err = v.compareLibraries(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("comparing: %w", err)
	}
	return &v.found, nil
}

func (v *verifier) compareKeys(ctx context.Context) error {
	v.found, v.busy = Verification{}, map[int][]string{}
	v.cluster.report.Begin("comparing", 0)
	err := v.source.scan(ctx, func(db int, names []string) error {
		if _, err := v.databases.place(db); errors.Is(err, errLeftOut) {
			return nil
		}
		v.found.Keys += int64(len(names))
		return v.compare(ctx, db, names)
	})
	if err != nil || v.isMerged {
		return err
	}
	return v.cluster.scan(ctx, func(db int, names []string) error { return v.findExtra(ctx, db, names) })
}

func (v *verifier) findExtra(ctx context.Context, db int, names []string) error {
	if v.databases.only != nil && v.databases.isSharded {
		db = *v.databases.only
	} else if _, err := v.databases.place(db); err != nil {
		return nil
	}
	replies, err := v.theirs.query(ctx, db, names, "EXISTS")
	if err != nil {
		return err
	}
	var lacking []string
	for i, reply := range replies {
		if count, _ := reply[0].Int(); count == 0 {
			lacking = append(lacking, names[i])
		}
	}
	return v.compare(ctx, db, lacking)
}

// compare takes a key for the same if the cluster's value is the one that the source had just before, or just after.
func (v *verifier) compare(ctx context.Context, db int, names []string) error {
	ourDB, err := v.databases.place(db)
	if err != nil && len(names) > 0 {
		return fmt.Errorf("key %.100q: %w", names[0], err)
	}
	scratch := store.New(1)
	defer scratch.Close()
	before, err := v.theirs.dump(ctx, db, names, v.source.hasExpiryTimes)
	hasChanged := map[string]bool{}
	for try := 0; err == nil && len(names) > 0; try++ {
		if try > 0 {
			if err := v.catchUp(ctx); err != nil {
				return err
			}
		}
		ours, err := v.ours.dump(ctx, ourDB, names, true)
		if err != nil {
			return err
		}
		var suspects []string
		var at []int // of each in names
		for i, name := range names {
			if v.cluster.report.Advance(int64(len(before[i].payload))); !v.isSame(scratch, before[i], ours[i]) {
				suspects, at = append(suspects, name), append(at, i)
			}
		}
		after, err := v.theirs.dump(ctx, db, suspects, v.source.hasExpiryTimes)
		if err != nil {
			return err
		}
		earlier := before
		names, before = nil, nil
		for j, i := range at {
			name := suspects[j]
			hasChanged[name] = hasChanged[name] || !v.isSame(scratch, earlier[i], after[j])
			switch {
			case v.isSame(scratch, after[j], ours[i]):
			case try < rechecks:
				names, before = append(names, name), append(before, after[j])
			case hasChanged[name]:
				if v.found.Busy++; v.found.Busy <= maxBusyKeys {
					v.busy[db] = append(v.busy[db], name)
				}
			default:
				v.note(db, name, after[j], ours[i])
			}
		}
	}
	return err
}

// recheckBusy compares again the keys that would not hold still, which they should once the writers have stopped.
func (v *verifier) recheckBusy(ctx context.Context) error {
	busy := v.busy
	v.busy, v.found.Busy = map[int][]string{}, max(v.found.Busy-maxBusyKeys, 0)
	for db, names := range busy {
		for some := range slices.Chunk(names, scanCount) {
			if err := v.compare(ctx, db, some); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *verifier) note(db int, name string, theirs, ours dumped) {
	count, what := &v.found.Different, "has another value"
	switch {
	case ours.payload == "":
		count, what = &v.found.Missing, "is missing from the cluster"
	case theirs.payload == "":
		count, what = &v.found.Extra, "is only in the cluster"
	case !v.expireAlike(theirs, ours):
		what = "has another expiry time"
	}
	if *count++; len(v.found.Examples) < maxExamples {
		v.found.Examples = append(v.found.Examples, fmt.Sprintf("key %.100q in database %d %s", name, db, what))
	}
}

func (v *verifier) expireAlike(a, b dumped) bool {
	gapMs := max(a.expiresAtUnixMs-b.expiresAtUnixMs, b.expiresAtUnixMs-a.expiresAtUnixMs)
	return gapMs == 0 || !v.source.hasExpiryTimes && gapMs <= clockSlackMs
}

func (v *verifier) isSame(scratch *store.Keyspace, a, b dumped) bool {
	if a.payload == "" || b.payload == "" {
		atUnixMs := max(a.expiresAtUnixMs, b.expiresAtUnixMs)
		return a.payload == b.payload || atUnixMs != store.NoExpiry && atUnixMs < time.Now().UnixMilli()+clockSlackMs
	}
	return v.expireAlike(a, b) && (a.payload == b.payload || fingerprint(scratch, a.payload) == fingerprint(scratch, b.payload))
}

// fingerprint stands for a value whatever its encoding. It leaves out what even Redis's own replicas do not
// get exactly: when a stream's entries were delivered and how often, and its consumers that hold none.
func fingerprint(scratch *store.Keyspace, payload string) [sha256.Size]byte {
	draft, err := rdb.Restore([]byte(payload), scratch)
	if err != nil {
		return sha256.Sum256([]byte(payload))
	}
	entry := scratch.DB(0).Find(store.MakeKey(nil))
	entry.MoveFrom(&draft)
	defer entry.Delete()
	var sum [sha256.Size]byte
	add := func(format string, args ...any) { // in any order
		part := sha256.Sum256(fmt.Appendf(nil, format, args...))
		subtle.XORBytes(sum[:], sum[:], part[:])
	}
	add("value %x", command.DigestValue(scratch.DB(0), nil))
	switch entry.Type() {
	case store.TypeString: // a HyperLogLog has two encodings, and a count that reading it changes
		var registers hll.Registers
		if sketch, ok := hll.Parse((&store.String{Entry: entry}).Bytes()); ok && registers.Merge(sketch) == nil {
			return sha256.Sum256(registers[:])
		}
	case store.TypeHash:
		var buf listpack.IntBuffer
		for field := range (&store.Hash{Entry: entry}).All() {
			if field.ExpiresAtUnixMs != store.NoExpiry {
				add("field %q %d", field.Name.Text(&buf), field.ExpiresAtUnixMs)
			}
		}
	case store.TypeStream:
		add("last %v", entry.Stream().LastID)
		for group := range entry.Stream().Groups() {
			add("group %q %v", group.Name(), group.Position().LastID)
			for id, delivery := range group.Pending(store.StreamID{}) {
				add("pending %q %v %q", group.Name(), id, group.ConsumerName(delivery.Consumer))
			}
		}
	}
	return sum
}

func (v *verifier) compareLibraries(ctx context.Context) error {
	theirs, err := v.source.libraries(ctx)
	if errors.As(err, new(redis.Error)) {
		v.cluster.report.Say("The functions are not compared: %v.", err)
		return nil
	}
	if err == nil {
		err = v.catchUp(ctx)
	}
	if err != nil {
		return err
	}
	ours, err := v.cluster.libraries(ctx)
	for _, code := range theirs {
		if !slices.ContainsFunc(ours, func(other []byte) bool { return bytes.Equal(other, code) }) {
			header, _, _ := bytes.Cut(code, []byte("\n"))
			v.found.MissingLibraries++
			v.found.Examples = append(v.found.Examples, fmt.Sprintf("the function library %.100q is missing or has other code", header))
		}
	}
	return err
}
