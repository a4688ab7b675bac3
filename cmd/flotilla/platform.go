package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"

	"flotilla/config"
	"flotilla/kube"
)

// platform is what a node runs on: a kube.Pod, or a plain machine.
type platform interface {
	Locate(host string) string
	// Attend returns when the node should stop. A signal ends ctx.
	Attend(ctx context.Context, node kube.Node)
}

func openPlatform(ctx context.Context, c *config.Config, logger *zap.Logger) (platform, error) {
	if c.KubernetesPod == "" {
		return plainMachine{}, nil
	}
	// The kubelet may repeat its signal, which must not cut a drain short.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	return kube.Open(ctx, c, logger)
}

type plainMachine struct{}

func (plainMachine) Locate(host string) string               { return host }
func (plainMachine) Attend(ctx context.Context, _ kube.Node) { <-ctx.Done() }
