package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"flotilla/psync"
	"flotilla/slots"
)

const (
	// patience is how long a server may be unreachable, or a shard without a leader, before the work is given up.
	patience   = time.Minute
	retryPause = 50 * time.Millisecond
)

// primary is a server, and the slots that it takes writes for.
type primary struct {
	addr  string
	slots slots.Ranges
}

// deployment is a set of servers that share one keyspace and one login: the source, or the target.
type deployment struct {
	login redis.Options
	// locate asks afresh where the keys are.
	locate func(context.Context) ([]primary, error)

	mu      sync.Mutex // a leaf
	clients map[endpoint]*redis.Client
	known   []string // whom to ask about the others; the first answered last
}

type endpoint struct {
	addr string
	db   int
}

func (d *deployment) at(addr string) *redis.Client { return d.database(addr, 0) }

func (d *deployment) database(addr string, db int) *redis.Client {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.clients == nil {
		d.clients = map[endpoint]*redis.Client{}
	}
	client := d.clients[endpoint{addr, db}]
	if client == nil {
		options := d.login
		options.Addr, options.DB, options.Protocol, options.DisableIdentity, options.ContextTimeoutEnabled = addr, db, 2, true, true
		options.PoolSize = 256 // a node may lead many shards, and each has a piece on its way
		client = redis.NewClient(&options)
		d.clients[endpoint{addr, db}] = client
	}
	return client
}

// Close hangs up on all the servers.
func (d *deployment) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, client := range d.clients {
		client.Close()
	}
}

func (d *deployment) replicaOf(addr string) psync.Options {
	return psync.Options{Addr: addr, User: d.login.Username, Password: d.login.Password, TLS: d.login.TLSConfig}
}

// learn adds to the servers that askAny tries.
func (d *deployment) learn(addrs ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, addr := range addrs {
		if !slices.Contains(d.known, addr) {
			d.known = append(d.known, addr)
		}
	}
}

// askAny tries the known servers until one answers, and otherwise returns the first error.
func (d *deployment) askAny(ask func(addr string) error) (first error) {
	d.mu.Lock()
	known := slices.Clone(d.known)
	d.mu.Unlock()
	for _, addr := range known {
		err := ask(addr)
		if err == nil {
			d.mu.Lock()
			defer d.mu.Unlock()
			at := slices.Index(d.known, addr)
			d.known[0], d.known[at] = addr, d.known[0]
			return nil
		}
		if first == nil {
			first = fmt.Errorf("%s: %w", addr, err)
		}
	}
	return first
}

// named fills in an address without a host, which means that of the server that gave it.
func named(addr, givenBy string) string {
	if host, port, _ := net.SplitHostPort(addr); host == "" || host == "?" {
		host, _, _ = net.SplitHostPort(givenBy)
		return net.JoinHostPort(host, port)
	}
	return addr
}

// notYet is a state that should pass by itself.
type notYet string

func (e notYet) Error() string { return string(e) }

func isPassing(err error) bool {
	var refusal redis.Error
	var refused *psync.RefusedError
	switch {
	case errors.As(err, &refused):
		return refused.IsTemporary()
	case errors.As(err, &refusal):
		code, _, _ := strings.Cut(refusal.Error(), " ")
		return slices.Contains([]string{"TRYAGAIN", "CLUSTERDOWN", "UNCERTAIN", "MOVED", "LOADING", "BUSY", "MISCONF"}, code) ||
			code == "READONLY" && strings.Contains(refusal.Error(), "The leader is") // and not REPLICAOF
	}
	return errors.As(err, new(notYet)) || errors.As(err, new(*net.OpError)) || errors.Is(err, psync.ErrHungUp) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// persist repeats what is safe to repeat, until it succeeds or fails for good. The first try may be
// a long transfer, so the patience runs from its failure.
func persist(ctx context.Context, try func() error) error {
	err := try()
	for deadline := time.Now().Add(patience); err != nil && isPassing(err) && time.Now().Before(deadline); err = try() {
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
	return err
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}

// forEach runs a function for all the items at once.
func forEach[T any](ctx context.Context, items []T, do func(ctx context.Context, index int, item T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for index, item := range items {
		group.Go(func() error { return do(ctx, index, item) })
	}
	return group.Wait()
}

func (d *deployment) info(ctx context.Context, addr, section string) (map[string]string, error) {
	text, err := d.at(addr).Info(ctx, section).Result()
	if err != nil {
		return nil, fmt.Errorf("%s: INFO: %w", addr, err)
	}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

const (
	// scanCount is how many keys are asked for, and so held in memory, at once.
	scanCount = 256
	// scanTries allows for a failover, and for the leadership's return.
	scanTries = 3
)

var errSpoiltScan = errors.New("a failover or a move of slots may have hidden keys from the scan")

// rescanning runs work again, which must start afresh, if one of its scans has been spoilt.
func rescanning(report Reporter, work func() error) error {
	for try := 1; ; try++ {
		switch err := work(); {
		case !errors.Is(err, errSpoiltScan):
			return err
		case try == scanTries:
			return fmt.Errorf("%w, %d times over; try again when the servers are at rest", err, try)
		}
		report.Say("Starting again, since %v.", errSpoiltScan)
	}
}

// scan visits the names of all the keys. One may come twice.
func (d *deployment) scan(ctx context.Context, visit func(db int, names []string) error) error {
	before, err := d.locate(ctx)
	if err != nil {
		return err
	}
	var scanned []string
	for _, p := range before {
		if !slices.Contains(scanned, p.addr) { // a Flotilla node may lead several shards
			if scanned = append(scanned, p.addr); err == nil {
				err = d.scanServer(ctx, p.addr, visit)
			}
		}
	}
	if err != nil {
		return err
	}
	after, err := d.locate(ctx)
	if err == nil && !slices.EqualFunc(before, after, func(a, b primary) bool { return a.addr == b.addr && slices.Equal(a.slots, b.slots) }) {
		return errSpoiltScan
	}
	return err
}

func (d *deployment) scanServer(ctx context.Context, addr string, visit func(db int, names []string) error) error {
	fields, err := d.info(ctx, addr, "keyspace")
	if err != nil {
		return err
	}
	for field := range fields {
		db, err := strconv.Atoi(strings.TrimPrefix(field, "db"))
		for cursor, more := uint64(0), err == nil; more; more = cursor != 0 {
			var names []string
			if names, cursor, err = d.database(addr, db).Scan(ctx, cursor, "", scanCount).Result(); err != nil {
				return fmt.Errorf("%s: SCAN: %w", addr, err)
			}
			if err := visit(db, names); err != nil {
				return err
			}
		}
	}
	return nil
}

// lookup reads keys wherever they are. It is for one goroutine.
type lookup struct {
	*deployment
	primaries []primary
	owners    *[slots.Count]int
}

// query sends each of some commands with each name as its argument, and returns the replies by name and then by command.
func (l *lookup) query(ctx context.Context, db int, names []string, commands ...string) (replies [][]*redis.Cmd, err error) {
	err = persist(ctx, func() (err error) {
		if l.primaries == nil {
			if l.primaries, err = l.locate(ctx); err != nil {
				return err
			}
			l.owners = ownersOf(l.primaries)
		}
		if replies, err = l.tryQuery(ctx, db, names, commands); err != nil {
			l.primaries = nil
		}
		return err
	})
	return replies, err
}

func (l *lookup) tryQuery(ctx context.Context, db int, names, commands []string) ([][]*redis.Cmd, error) {
	replies, pipelines := make([][]*redis.Cmd, len(names)), map[int]redis.Pipeliner{}
	for i, name := range names {
		owner := l.owners[slots.Of([]byte(name))]
		if owner == noOwner {
			return nil, notYet(fmt.Sprintf("no server has the slot of key %.100q", name))
		}
		if pipelines[owner] == nil {
			pipelines[owner] = l.database(l.primaries[owner].addr, db).Pipeline()
		}
		for _, command := range commands {
			replies[i] = append(replies[i], pipelines[owner].Do(ctx, command, name))
		}
	}
	for _, pipeline := range pipelines {
		if _, err := pipeline.Exec(ctx); err != nil && !errors.As(err, new(redis.Error)) {
			return nil, err
		}
	}
	for i, name := range names {
		for j, reply := range replies[i] {
			if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
				return nil, fmt.Errorf("%s of key %.100q: %w", commands[j], name, err)
			}
		}
	}
	return replies, nil
}

const noOwner = -1

// ownersOf returns the index of each slot's primary.
func ownersOf(primaries []primary) *[slots.Count]int {
	var owners [slots.Count]int
	for slot := range owners {
		owners[slot] = noOwner
	}
	for index, p := range primaries {
		for slot := range p.slots.All() {
			owners[slot] = index
		}
	}
	return &owners
}
