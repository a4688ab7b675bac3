package raft

import (
	"context"
	"net"
	"testing"
	"time"
)

func TestCallsShareADialThatOutlastsThem(t *testing.T) {
	t.Parallel()
	shaken := make(chan struct{})
	in := &instance{ctx: t.Context(), g: &Group{options: Options{Dial: func(ctx context.Context, _ CopyID) (net.Conn, error) {
		select {
		case <-shaken:
			near, _ := net.Pipe()
			return near, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}}}
	defer in.links.close()

	_, first := in.takeOrDial("b")
	if _, second := in.takeOrDial("b"); second != first && now() < first.awaitedUntil {
		t.Error("each call began a handshake of its own")
	}
	time.Sleep(first.awaitedUntil - now())
	close(shaken)
	<-first.done
	if l, _ := in.takeOrDial("b"); l == nil {
		t.Errorf("a slow handshake was wasted: %v", first.err)
	}
}
