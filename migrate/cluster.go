package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/cluster"
	"flotilla/slots"
)

// Cluster is a running Flotilla cluster.
type Cluster struct {
	deployment
	report Reporter
	routes atomic.Pointer[routes]
}

// routes say where the shards were at one moment.
type routes struct {
	cluster.Directory
	primaries []primary // by index in Shards
	owners    *[slots.Count]int
	askedAt   time.Time
}

// Connect reaches a cluster through the node at options.Addr, and uses the same login for the others.
func Connect(ctx context.Context, options *redis.Options, report Reporter) (*Cluster, error) {
	c := &Cluster{report: report}
	c.login, c.known, c.locate = *options, []string{options.Addr}, c.locateLeaders
	if _, err := c.refresh(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) refresh(ctx context.Context) (r *routes, err error) {
	err = c.askAny(func(addr string) error {
		r = &routes{askedAt: time.Now()}
		if err := decodeReply(c.at(addr).Do(ctx, "FLOTILLA", "ROUTES"), &r.Directory); err != nil {
			return err
		}
		if known := c.routes.Load(); known != nil && known.Cluster != r.Cluster {
			return errors.New("another cluster answers at this address now")
		}
		for _, node := range r.Nodes {
			c.learn(named(node, addr))
		}
		for _, s := range r.Shards {
			p := primary{slots: s.Slots}
			if s.Leader != "" && len(r.Nodes) == 1 { // perhaps behind a forwarded port; with more nodes, addr may be a load balancer
				p.addr = addr
			} else if s.Leader != "" {
				p.addr = named(s.Leader, addr)
			}
			r.primaries = append(r.primaries, p)
		}
		r.owners = ownersOf(r.primaries)
		c.routes.Store(r)
		return nil
	})
	return r, err
}

func decodeReply(reply *redis.Cmd, into any) error {
	text, err := reply.Text()
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), into)
}

// errNoShard says that a shard has ended, or that the node that was asked has not heard of it yet.
const errNoShard = notYet("it is not in the cluster")

func (r *routes) leaderOf(id cluster.ShardID) (addr string, err error) {
	switch at := slices.IndexFunc(r.Shards, func(s cluster.DirectoryEntry) bool { return s.ID == id }); {
	case at < 0:
		return "", errNoShard
	case r.primaries[at].addr == "":
		return "", notYet("it has no leader")
	default:
		return r.primaries[at].addr, nil
	}
}

func (c *Cluster) locateLeaders(ctx context.Context) (leaders []primary, err error) {
	err = persist(ctx, func() error {
		r, err := c.refresh(ctx)
		if err != nil {
			return err
		}
		leaders = slices.DeleteFunc(slices.Clone(r.primaries), func(p primary) bool { return len(p.slots) == 0 })
		if slices.ContainsFunc(leaders, func(p primary) bool { return p.addr == "" }) {
			return notYet("a shard has no leader")
		}
		return nil
	})
	return leaders, err
}

// do runs a command that concerns the whole cluster, and is safe to repeat.
func (c *Cluster) do(ctx context.Context, args ...any) (reply *redis.Cmd, err error) {
	err = persist(ctx, func() error {
		return c.askAny(func(addr string) error {
			reply = c.at(addr).Do(ctx, args...)
			return reply.Err()
		})
	})
	return reply, err
}

// contents returns the keys and the memory of each shard, as its leader reports them.
func (c *Cluster) contents(ctx context.Context) (shards []cluster.ShardStatus, err error) {
	err = persist(ctx, func() error {
		var status cluster.Status
		if err := c.askAny(func(addr string) error { return decodeReply(c.at(addr).Do(ctx, "FLOTILLA", "STATUS"), &status) }); err != nil {
			return err
		}
		shards = status.Shards
		if at := slices.IndexFunc(shards, func(s cluster.ShardStatus) bool { return s.Leader == "" }); at >= 0 {
			return notYet(fmt.Sprintf("shard %d has no leader", shards[at].ID))
		}
		return nil
	})
	return shards, err
}
