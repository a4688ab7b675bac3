package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/cluster"
	"flotilla/resp"
	"flotilla/shard"
	"flotilla/slots"
)

const (
	// pieceBytes is about what each shard gets in a round, and executes in one hold of its lock.
	pieceBytes    = 512 << 10
	maxRoundBytes = 16 << 20
	// requestBytes is below the least that proto-max-bulk-len and client-query-buffer-limit can be.
	requestBytes = 960 << 10

	// expiryHold outlasts any wait that the writer survives.
	expiryHold = 2 * patience
	renewAfter = 5 * time.Second
	// routesLife is short so that a new shard is told to hold expiry before slots reach it.
	routesLife = 250 * time.Millisecond
)

// write is one command for the shard that has a slot.
type write struct {
	raw  []byte // in RESP
	db   int
	slot slots.Slot
}

// writer applies writes exactly once, and those of one slot in order. It works in rounds, in which each shard gets one
// piece. It is for one goroutine, and is of no more use after an error.
type writer struct {
	cluster *Cluster
	id      string
	hold    time.Duration // 0 lets the cluster expire keys
	lanes   map[cluster.ShardID]*lane
}

// lane is the writer's dealings with one shard.
type lane struct {
	shard   cluster.ShardID
	number  int64 // of the latest piece
	sentAt  time.Time
	writes  []write
	piece   resp.Writer
	receipt shard.Receipt
}

func newWriter(c *Cluster) *writer {
	return &writer{cluster: c, id: rand.Text(), lanes: map[cluster.ShardID]*lane{}}
}

// roundBytes is how much to gather for one call of apply.
func (w *writer) roundBytes() int {
	return min(pieceBytes*len(w.cluster.routes.Load().Shards), maxRoundBytes)
}

// apply returns when all the writes have committed. Those for one shard commit together. With none, it only renews the hold.
func (w *writer) apply(ctx context.Context, writes []write) error {
	return w.inRounds(ctx, func(r *routes, lanes []*lane) error {
		var left []write
		for _, one := range writes {
			if owner := r.owners[one.slot]; owner == noOwner {
				left = append(left, one)
			} else {
				lanes[owner].writes = append(lanes[owner].writes, one)
			}
		}
		if err := w.sendAll(ctx, lanes); err != nil {
			return err
		}
		for _, l := range lanes {
			if l.receipt.Misrouted {
				left = append(left, l.writes...)
			}
		}
		if writes = left; len(left) > 0 {
			return notYet(fmt.Sprintf("no shard serves slot %d", left[0].slot))
		}
		return nil
	})
}

// broadcast applies a write that is safe to repeat on every shard, until it has reached each slot, wherever that has moved.
func (w *writer) broadcast(ctx context.Context, one write) error {
	missed := slots.Ranges{slots.Every}
	return w.inRounds(ctx, func(_ *routes, lanes []*lane) error {
		for _, l := range lanes {
			l.writes = append(l.writes, one)
		}
		if err := w.sendAll(ctx, lanes); err != nil {
			return err
		}
		for _, l := range lanes {
			missed = missed.Without(l.receipt.Owned...)
		}
		if len(missed) > 0 {
			return notYet(fmt.Sprintf("no shard serves slots %v", missed))
		}
		return nil
	})
}

// inRounds calls round with an empty lane for each shard, and again with fresh routes for as long as it finds that too early.
func (w *writer) inRounds(ctx context.Context, round func(*routes, []*lane) error) error {
	r := w.cluster.routes.Load()
	isStale := time.Since(r.askedAt) > routesLife
	return persist(ctx, func() (err error) {
		if isStale {
			if r, err = w.cluster.refresh(ctx); err != nil {
				return err
			}
		}
		isStale = true
		lanes := make([]*lane, len(r.Shards))
		for i, s := range r.Shards {
			if w.lanes[s.ID] == nil {
				w.lanes[s.ID] = &lane{shard: s.ID}
			}
			lanes[i] = w.lanes[s.ID]
			lanes[i].writes, lanes[i].receipt = lanes[i].writes[:0], shard.Receipt{}
		}
		return round(r, lanes)
	})
}

// sendAll fails only for good: the outcome of some pieces is then unknown.
func (w *writer) sendAll(ctx context.Context, lanes []*lane) error {
	return forEach(ctx, lanes, func(ctx context.Context, _ int, l *lane) error {
		if len(l.writes) == 0 && (w.hold == 0 || time.Since(l.sentAt) < renewAfter) {
			return nil
		}
		if err := w.send(ctx, l); err != nil {
			return fmt.Errorf("shard %d: %s", l.shard, err.Error())
		}
		return nil
	})
}

// send repeats a lane's piece until its shard says what became of it.
func (w *writer) send(ctx context.Context, l *lane) error {
	l.encode()
	l.number, l.sentAt = l.number+1, time.Now()
	r, isRetry, isInDoubt := w.cluster.routes.Load(), false, false
	err := persist(ctx, func() (err error) {
		if isRetry {
			if r, err = w.cluster.refresh(ctx); err != nil {
				return err
			}
		}
		isRetry = true
		addr, err := r.leaderOf(l.shard)
		if errors.Is(err, errNoShard) && (!isInDoubt || len(l.writes) == 0) {
			l.number, l.receipt.Misrouted = l.number-1, true
			return nil
		}
		if err == nil {
			err = decodeReply(w.request(ctx, addr, l), &l.receipt)
			isInDoubt = isInDoubt || !isUnsent(err)
		}
		return err
	})
	if err == nil && l.receipt.Failure != "" {
		return errors.New(l.receipt.Failure)
	}
	return err
}

// isUnsent reports whether an error shows that a piece did not reach its shard.
func isUnsent(err error) bool {
	var failed *net.OpError
	return redis.IsTryAgainError(err) || errors.As(err, &failed) && failed.Op == "dial"
}

func (l *lane) encode() {
	if l.piece.Buf = l.piece.Buf[:0]; cap(l.piece.Buf) > maxRoundBytes {
		l.piece.Buf = nil
	}
	db := 0
	for _, one := range l.writes {
		if one.db != db {
			db = one.db
			l.piece.Array(2)
			l.piece.BulkString("SELECT")
			l.piece.BulkInt(int64(db))
		}
		l.piece.Buf = append(l.piece.Buf, one.raw...)
	}
}

func (w *writer) request(ctx context.Context, addr string, l *lane) *redis.Cmd {
	// A large value takes the shard longer to execute and to copy.
	const leastBytesPerSecond = 8 << 20
	client, rest := w.cluster.at(addr), l.piece.Buf
	if extra := time.Duration(len(rest)/leastBytesPerSecond) * time.Second; extra > 0 {
		client = client.WithTimeout(client.Options().ReadTimeout + extra)
	}
	pipeline := client.Pipeline()
	for ; len(rest) > requestBytes; rest = rest[requestBytes:] {
		pipeline.Do(ctx, "FLOTILLA", "STAGE", rest[:requestBytes])
	}
	reply := pipeline.Do(ctx, "FLOTILLA", "APPLY", int(l.shard), w.id, l.number, w.hold.Milliseconds(), len(l.piece.Buf), rest)
	if _, err := pipeline.Exec(ctx); err != nil {
		reply.SetErr(err)
	}
	return reply
}

// release lets the cluster expire keys again. If it fails, the hold runs out by itself.
func (w *writer) release(ctx context.Context) {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	w.hold = 0
	_ = forEach(ctx, slices.Collect(maps.Values(w.lanes)), func(ctx context.Context, _ int, l *lane) error {
		l.writes = nil
		_ = w.send(ctx, l)
		return nil
	})
}
