package server

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/cluster"
	"flotilla/disk"
	"flotilla/rdb"
	"flotilla/resp"
	"flotilla/shard"
)

// feedWriteBytes is the most that is written to a replica at once, and so within one repl-timeout.
const feedWriteBytes = 64 << 10

var (
	errReplicaBehind = errors.New("it has fallen too far behind (client-output-buffer-limit)")
	errReplicaSilent = errors.New("it has acknowledged nothing for too long (repl-timeout)")
)

// replicaState is how far a replica's sync has got.
type replicaState int32

const (
	awaitingFile replicaState = iota
	receivingFile
	online
)

// downstream is a replica that is connected to this node.
type downstream struct {
	conn    *conn
	wishes  syncWishes
	shardID cluster.ShardID
	local   *shard.Shard
	isPsync bool // one that sent SYNC is told no offset, and acknowledges none
	history string
	whyFull error

	feed                   atomic.Pointer[shard.Feed] // nil until it is known where the stream starts
	state                  atomic.Int32
	ackOffset, fsyncOffset atomic.Int64
	heardAt                atomic.Pointer[time.Time]
}

func (d *downstream) isIn(state replicaState) bool { return replicaState(d.state.Load()) == state }

func (d *downstream) goOnline(ackOffset int64) {
	d.ackOffset.Store(ackOffset)
	d.heardAt.Store(new(time.Now()))
	d.state.Store(int32(online))
}

func (d *downstream) describe() follower {
	remote, _ := d.conn.addrs()
	host, _, _ := net.SplitHostPort(remote)
	f := follower{host: cmp.Or(d.wishes.host, host), port: d.wishes.port, state: replicaState(d.state.Load()), offset: d.ackOffset.Load()}
	if f.state == online {
		f.lag = time.Since(*d.heardAt.Load())
	}
	return f
}

// replicas are a node's downstreams, oldest first.
type replicas struct {
	mu  sync.Mutex
	all []*downstream
}

func (r *replicas) admit(d *downstream) (refusal string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	syncing := 0
	for _, other := range r.all {
		syncing += bit(other.local == d.local && !other.isIn(online))
	}
	if syncing >= maxFullSyncs && !d.isIn(online) {
		return fmt.Sprintf("TRYAGAIN %d full syncs of this shard are running on this node", syncing)
	}
	r.all = append(r.all, d)
	return ""
}

func (r *replicas) remove(d *downstream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = slices.DeleteFunc(r.all, func(other *downstream) bool { return other == d })
}

func (r *replicas) list() []*downstream {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.all)
}

// countWith counts the replicas that have acknowledged a committed ticket's batch, or have it in their own append-only file.
func (r *replicas) countWith(local *shard.Shard, t *shard.Ticket, isOnDisk bool) (count int) {
	for _, d := range r.list() {
		acked := &d.ackOffset
		if isOnDisk {
			acked = &d.fsyncOffset
		}
		count += bit(d.local == local && d.isIn(online) && d.isPsync && acked.Load() >= max(t.EndOffset(), int64(bit(isOnDisk))))
	}
	return count
}

// askForAcks has the replicas of the shards that the connection wrote to acknowledge now, not within a second.
func (c *conn) askForAcks() {
	for local := range c.lastWrites {
		if slices.ContainsFunc(c.server.replicas.list(), func(d *downstream) bool { return d.local == local }) {
			local.Relay([]byte("REPLCONF"), []byte("GETACK"), []byte("*"))
		}
	}
}

// relayMessage passes a published message on to the replicas. As in Redis, a sharded cluster does not.
func (s *Server) relayMessage(run *shard.Run, kind subscriptionKind, channel, payload []byte) {
	if local := s.soleShard(); local != nil && local.IsFeeding() {
		if name := []byte(kind.prefix() + "publish"); run != nil {
			run.Relay(name, channel, payload)
		} else {
			local.Relay(name, channel, payload)
		}
	}
}

// feedReplica serves the connection for the rest of its life.
func (c *conn) feedReplica() {
	d, s := c.downstream, c.server
	defer s.replicas.remove(d)
	remote, _ := c.addrs()
	logger := s.logger.With(zap.String("replica", remote), zap.Int("shard", int(d.shardID)))
	c.out.awaitRoom(0, lingerOnClose)

	ctx, end := context.WithCancelCause(s.ctx)
	context.AfterFunc(ctx, c.out.abort)
	var helpers sync.WaitGroup
	helpers.Go(func() { end(d.enforceLimits(ctx)) })
	if !d.wishes.wantsFileOnly {
		helpers.Go(func() { d.keepFeeding(ctx) })
	}
	var err error
	helpers.Go(func() {
		err = d.send(ctx, logger)
		end(err)
		if feed := d.feed.Load(); feed != nil {
			feed.Close()
		}
	})
	end(d.listen())
	c.socket.StepAside()
	if helpers.Wait(); err != nil && !s.isClosing() {
		logger.Warn("a replica's link has ended", zap.Error(context.Cause(ctx)))
	}
}

func (d *downstream) send(ctx context.Context, logger *zap.Logger) error {
	s, out := d.conn.server, bufio.NewWriterSize(d, feedWriteBytes)
	if d.isIn(online) {
		logger.Info("resuming a replica", zap.Int64("offset", d.ackOffset.Load()))
		s.stats.resumes.Add(1)
		if d.wishes.knowsNewID {
			fmt.Fprintf(out, "+CONTINUE %s\r\n", d.history)
		} else {
			fmt.Fprint(out, "+CONTINUE\r\n")
		}
	} else {
		logger.Info("sending a replica all the data", zap.NamedError("because", d.whyFull))
		s.stats.fullSyncs.Add(1)
		if err := d.sendFile(ctx, out); err != nil || d.wishes.wantsFileOnly {
			return err
		}
		d.goOnline(0)
	}
	return d.feed.Load().Send(ctx, out)
}

// sendFile writes the RDB to disk first, so that the shard's one image is not held at the pace of a replica.
func (d *downstream) sendFile(ctx context.Context, out *bufio.Writer) error {
	var offset int64
	file, err := disk.NewSpool(d.conn.settings.Dir)
	if err == nil {
		defer file.Close()
		saved := make(chan error, 1)
		go func() {
			var err error
			offset, err = d.saveFile(ctx, file)
			saved <- err
		}()
		err = d.keepWaiting(saved)
	}
	var sizeBytes int64
	if err == nil {
		sizeBytes, err = file.Rewind()
	}
	if err != nil {
		var refusal resp.Writer
		if errors.Is(err, shard.ErrNotServing) || errors.Is(err, shard.ErrLoading) || errors.Is(err, shard.ErrLost) || errors.Is(err, shard.ErrUncertain) {
			refusal.Error(errLoading)
		} else {
			refusal.Error("ERR The RDB file could not be made: " + err.Error())
		}
		_, _ = d.Write(refusal.Buf) // the link ends in any case
		return err
	}
	d.state.Store(int32(receivingFile))
	if d.isPsync {
		fmt.Fprintf(out, "+FULLRESYNC %s %d\r\n", d.history, offset)
	}
	fmt.Fprintf(out, "$%d\r\n", sizeBytes)
	if _, err := io.Copy(out, file); err != nil {
		return err
	}
	return out.Flush()
}

// keepWaiting sends the empty lines that keep a replica from giving up.
func (d *downstream) keepWaiting(done <-chan error) error {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			_, _ = d.Write([]byte("\n")) // listen notices a hang-up
		}
	}
}

func (d *downstream) saveFile(ctx context.Context, file io.Writer) (offset int64, err error) {
	image, err := d.local.OpenImage(ctx)
	if err != nil {
		return 0, err
	}
	defer image.Close()
	libraries := d.conn.server.node.Layout().FunctionLibraries()
	if libraries.Version < image.LibrariesVersion() {
		return 0, fmt.Errorf("%w: its node has yet to hear of a change to the functions", shard.ErrNotServing)
	}
	if d.history, image.IsForValkey = image.History(), d.wishes.readsValkey9 && !d.wishes.readsRedis74; !d.wishes.wantsFileOnly {
		feed, err := image.Feed()
		if err != nil {
			return 0, err
		}
		d.feed.Store(feed)
	}
	aux := map[string]string{"redis-ver": RedisVersion, "ctime": fmt.Sprint(time.Now().Unix())}
	if !d.wishes.isFiltered {
		aux["repl-id"] = d.history
		return image.Offset, image.Save(file, aux, libraries.Sources)
	}
	if !d.wishes.wantsFunctions {
		libraries.Sources = nil
	}
	w := rdb.NewWriter(file, rdb.Redis72)
	w.WriteHead(aux, libraries.Sources)
	return image.Offset, w.Close()
}

// Write waits for the replica, unlike the outbox: what it has not taken stays in the log, not in memory.
func (d *downstream) Write(b []byte) (written int, err error) {
	c := d.conn
	for part := range slices.Chunk(b, feedWriteBytes) {
		_ = c.socket.SetWriteDeadline(time.Now().Add(c.server.settings.Load().ReplTimeout)) // fails only if the write will
		n, err := c.socket.Write(part)
		c.server.stats.outputBytes.Add(int64(n))
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// listen takes the replica's acknowledgements, and ignores any other command: a reply would corrupt the stream.
func (d *downstream) listen() error {
	c := d.conn
	for {
		args, _, err := c.reader.Next()
		if args == nil && err == nil {
			err = c.reader.Fill(c)
			d.heardAt.Store(new(time.Now()))
		}
		if err != nil {
			return err
		}
		if len(args) < 3 || !is(args[0], "replconf") {
			continue
		}
		for pair := range slices.Chunk(args[1:], 2) {
			switch offset, ok := resp.ParseInt(pair[len(pair)-1]); {
			case ok && is(pair[0], "ack"):
				d.ackOffset.Store(offset)
			case ok && is(pair[0], "fack"):
				d.fsyncOffset.Store(offset)
			}
		}
	}
}

// enforceLimits returns when the replica must go, which lets the log that it holds back be compacted.
func (d *downstream) enforceLimits(ctx context.Context) error {
	s, ticker := d.conn.server, time.NewTicker(100*time.Millisecond)
	defer ticker.Stop()
	for underSoftAt := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		now, feed, settings := time.Now(), d.feed.Load(), s.settings.Load()
		limit := settings.ReplicaOutputLimit
		var unsentBytes int64
		if feed != nil {
			unsentBytes = feed.UnsentBytes()
		}
		// As in Redis, a limit below the backlog would only drop a replica that could then resume.
		if limit.SoftBytes == 0 || unsentBytes < max(limit.SoftBytes, settings.BacklogBytes) {
			underSoftAt = now
		}
		isOverSoft := now.Sub(underSoftAt) > limit.SoftFor
		if isOverSoft || unsentBytes > max(cmp.Or(limit.HardBytes, maxOutputBytes), settings.BacklogBytes) {
			s.stats.outputLimitDrops.Add(1)
			return errReplicaBehind
		}
		if d.isPsync && d.isIn(online) && time.Since(*d.heardAt.Load()) > settings.ReplTimeout {
			return errReplicaSilent
		}
	}
}

// keepFeeding reminds the leader of this replica every second, and when the leader or the functions may have changed.
func (d *downstream) keepFeeding(ctx context.Context) {
	node := d.conn.server.node
	for ctx.Err() == nil {
		changed := node.Routes().Changed
		_ = node.KeepFeeding(ctx, d.shardID) // without a leader the stream falls silent, and the replica says so
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}
