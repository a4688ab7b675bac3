package cluster

import (
	"context"
	"errors"
	"time"

	"flotilla/shard"
)

const (
	// feedTimeout bounds a call of KeepFeeding, which is repeated anyway.
	feedTimeout = time.Second
	// followTimeout outlasts an election.
	followTimeout = 2500 * time.Millisecond
)

// ErrNoLeader says that the shard's leader could not be found, and that nothing was done.
var ErrNoLeader = errors.New("the shard has no leader")

// FunctionLibraries returns the libraries with their version.
func (l *Layout) FunctionLibraries() shard.Libraries {
	return shard.Libraries{Version: l.LibrariesVersion, Sources: l.Libraries}
}

// KeepFeeding tells a shard's leader that this node has a replica of the shard. See shard.Shard.KeepFeeding.
func (n *Node) KeepFeeding(ctx context.Context, id ShardID) error {
	route := n.Routes().route(id)
	if route == nil {
		return errNotReady
	}
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	_, err := call[struct{}](ctx, n, route.Leader.ID, feedService, id)
	return err
}

func (n *Node) answerFeed(id ShardID) (struct{}, error) {
	local := n.localCopy(id.Group())
	if local == nil {
		return struct{}{}, errNotReady
	}
	return struct{}{}, local.shard.KeepFeeding(n.Config().ReplPingPeriod, n.Layout().FunctionLibraries())
}

// followOrder is REPLICAOF, on its way to the leader.
type followOrder struct {
	Addr  string `json:"addr"`
	Force bool   `json:"force"`
}

type followOutcome struct {
	IsNews       bool `json:"news"`
	IsHalfLoaded bool `json:"half_loaded"`
	// IsRefused says that the node does not serve the shard, and has done nothing.
	IsRefused bool `json:"refused"`
}

// Follow is shard.Shard.Follow on the leader of the only shard, wherever that is.
func (n *Node) Follow(addr string, force bool) (isNews bool, err error) {
	ctx, cancel := context.WithTimeout(n.ctx, followTimeout)
	defer cancel()
	mayHaveHappened := false // the order can be repeated
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		routes := n.Routes()
		if routes.Layout == nil || !routes.Shards[0].Led {
			continue
		}
		outcome, err := call[followOutcome](ctx, n, routes.Shards[0].Leader.ID, followService, followOrder{addr, force})
		switch {
		case err != nil:
			mayHaveHappened = true
		case outcome.IsHalfLoaded:
			return false, shard.ErrLoading
		case !outcome.IsRefused:
			return outcome.IsNews || mayHaveHappened, nil
		}
	}
	if mayHaveHappened {
		return false, ErrUncertain
	}
	return false, ErrNoLeader
}

func (n *Node) answerFollow(order followOrder) (followOutcome, error) {
	routes := n.Routes()
	if routes.Layout == nil || routes.Layout.Sharded || routes.Shards[0].Local == nil {
		return followOutcome{IsRefused: true}, nil
	}
	isNews, err := routes.Shards[0].Local.Follow(n.ctx, order.Addr, order.Force)
	outcome := followOutcome{isNews, errors.Is(err, shard.ErrLoading), err != nil}
	if errors.Is(err, shard.ErrUncertain) || n.ctx.Err() != nil {
		return outcome, err
	}
	return outcome, nil
}
