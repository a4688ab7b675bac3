package kube

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
)

const (
	// askFor is how long a terminating pod tries to read its StatefulSet. Without an answer it takes itself to be restarting.
	askFor = 5 * time.Second
	// withdrawFor is the end of the grace period, in which a node that is not drained yet gives up its votes.
	withdrawFor = 10 * time.Second
)

// Node is the cluster's member in the pod.
type Node interface {
	// Evacuate begins to drain the node, for a cluster of so many nodes.
	Evacuate(remaining int) error
	// Withdraw has the node's groups go on without it, and reports whether they all do.
	Withdraw() bool
	IsMember() bool
	HasLeft() bool
}

// Attend returns when the node should hand over and stop. The kubelet's signal ends ctx.
func (p *Pod) Attend(ctx context.Context, node Node) {
	for !node.HasLeft() {
		select {
		case <-ctx.Done():
			if p.beginDrain(node) {
				p.awaitDrain(node)
			}
			return
		case <-time.After(retryAfter):
		}
	}
	time.Sleep(retryAfter) // for whoever is watching it leave
	p.logger.Info("the StatefulSet wants this pod, so it restarts and joins as a new node")
}

// beginDrain has the node leave if the pod is being scaled away, and reports whether it does. While the cluster
// refuses, the node goes on serving, and scaling back up ends the wait.
func (p *Pod) beginDrain(node Node) bool {
	for hasComplained := false; node.IsMember(); time.Sleep(retryAfter) {
		replicas, isScaledAway := p.fate()
		if !isScaledAway {
			break
		}
		err := node.Evacuate(replicas)
		if err == nil {
			p.logger.Info("this pod is being scaled away, and stays until it is drained", zap.Int("replicas", replicas))
			return true
		}
		if !hasComplained {
			p.logger.Error("this pod is being scaled away, but cannot be drained; trying again", zap.Error(err))
			hasComplained = true
		}
	}
	return false
}

// fate reads the StatefulSet. One that is deleted or scaled to zero is only being switched off.
func (p *Pod) fate() (replicas int, isScaledAway bool) {
	for deadline := time.Now().Add(askFor); ; time.Sleep(retryAfter) {
		set, err := p.api.statefulSet(context.Background(), p.set)
		switch replicas, index := set.Spec.Replicas, p.ordinal-set.Spec.Ordinals.Start; {
		case err == nil:
			return replicas, set.Metadata.DeletionTimestamp.IsZero() && replicas > 0 && (index < 0 || index >= replicas)
		case errors.Is(err, errNotFound):
			return 0, false
		case time.Now().After(deadline):
			p.logger.Warn("cannot read the StatefulSet; stopping as for a restart", zap.Error(err))
			return 0, false
		}
	}
}

func (p *Pod) awaitDrain(node Node) {
	for ; !node.HasLeft(); time.Sleep(retryAfter / 5) {
		killedAt := p.state(p.name).Metadata.DeletionTimestamp
		if !killedAt.IsZero() && time.Until(killedAt) < withdrawFor && node.Withdraw() {
			p.logger.Warn("the grace period is running out; the other nodes finish the drain without this one")
			return
		}
	}
}
