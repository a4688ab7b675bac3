package cluster

import (
	"context"
	"time"

	"flotilla/shard"
)

// feedTimeout bounds a call of KeepFeeding, which is repeated anyway.
const feedTimeout = time.Second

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
