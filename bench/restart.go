package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"flotilla/localcluster"
)

var restartScenarios = []scenario{
	{oneVolatileNode, 5 * million, setString, []row{
		{"restart", "Restart with 5M keys, from a snapshot or RDB file", figure{observeRestart, "snapshot", "%.2f s", 0.5, true}},
		{"restart-killed", "Restart with 5M keys, from the files that writing them left", figure{observeRestart, "killed", "%.2f s", 0.5, true}},
	}},
}

// observeRestart times two starts after `kill -9`, up to the reply that counts every key. Redis loads
// its RDB file both times. Flotilla first has its log to replay, and then a snapshot that covers it.
func observeRestart(ctx context.Context, bed *testbed) (observation, error) {
	info, err := bed.Nodes[0].Info(ctx)
	if err != nil {
		return nil, err
	}
	isFlotilla := info["flotilla_version"] != ""
	if !isFlotilla {
		err = bed.do(ctx, "SAVE")
	}
	if err = errors.Join(err, bed.settle(ctx)); err != nil {
		return nil, err
	}
	killed, err := bed.timeRestart(ctx)
	if err == nil && isFlotilla {
		err = errors.Join(bed.do(ctx, "BGREWRITEAOF"), bed.settle(ctx))
	}
	if err != nil {
		return nil, err
	}
	fromSnapshot, err := bed.timeRestart(ctx)
	return observation{"killed": killed.Seconds(), "snapshot": fromSnapshot.Seconds()}, err
}

func (b *testbed) timeRestart(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	node := b.Nodes[0]
	node.Kill()
	began := time.Now()
	if err := node.Start(); err != nil {
		return 0, err
	}
	err := localcluster.Wait(ctx, "the keys to load", func(ctx context.Context) error {
		keys, err := node.Do(ctx, "DBSIZE").Int()
		if err == nil && keys != b.keys {
			return fmt.Errorf("it has %d of %d", keys, b.keys)
		}
		return err
	})
	return time.Since(began), err
}
