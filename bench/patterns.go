package main

// The loads that are more than one request after another.

import (
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/tidwall/redcon"
	"golang.org/x/sync/errgroup"
)

const (
	unlockScript = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`

	slidingWindowScript = `
local time = redis.call('TIME')
local now, window = time[1] * 1000 + math.floor(time[2] / 1000), tonumber(ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - window)
local used = redis.call('ZCARD', KEYS[1])
if used >= tonumber(ARGV[2]) then return {0, used} end
redis.call('ZADD', KEYS[1], now, now .. ':' .. ARGV[3])
redis.call('PEXPIRE', KEYS[1], window)
return {1, used + 1}`

	addJobScript = `
local options = cjson.decode(ARGV[2])
local id = redis.call('INCR', KEYS[1] .. ':id')
redis.call('HSET', KEYS[1] .. ':' .. id, 'data', ARGV[1], 'attempts', options.attempts, 'options', cjson.encode(options))
redis.call(options.lifo and 'RPUSH' or 'LPUSH', KEYS[1] .. ':waiting', id)
return id`

	takeJobScript = `
local id = redis.call('RPOP', KEYS[1] .. ':waiting')
local fields, job = redis.call('HGETALL', KEYS[1] .. ':' .. id), {}
for i = 1, #fields, 2 do job[fields[i]] = fields[i + 1] end
redis.call('DEL', KEYS[1] .. ':' .. id)
return {id, job.data}`
)

// evalsha begins a call of a script with one key.
func evalsha(script string) template {
	sum := sha1.Sum([]byte(script))
	return template("EVALSHA " + hex.EncodeToString(sum[:]) + " 1 ")
}

func loadScripts(ctx context.Context, bed *testbed) (err error) {
	for _, script := range []string{unlockScript, slidingWindowScript, addJobScript, takeJobScript} {
		err = errors.Join(err, bed.do(ctx, "SCRIPT", "LOAD", script))
	}
	return err
}

// queueFewJobs leaves fewer jobs than connections. Each takes one and puts it back, so the others are always blocked.
func queueFewJobs(ctx context.Context, bed *testbed) (err error) {
	for job := range connectionCount / 4 {
		err = errors.Join(err, bed.do(ctx, "RPUSH", "jobs", job))
	}
	return err
}

func createGroups(ctx context.Context, bed *testbed) error {
	return bed.generator.once(ctx, newPipeline("XGROUP CREATE events:$key workers $ MKSTREAM", fillPipeline, ""))
}

// fanOut is the messages per second that reach every one of some subscribers.
type fanOut struct {
	throughput
	subscribers int
}

func publishing(subscribers, pipeline int) fanOut {
	return fanOut{throughput{command: "PUBLISH news $value", pipeline: pipeline, brief: true, atLeast: 1}, subscribers}
}

func (f fanOut) measure(ctx context.Context, o *options, bed *testbed) (rate samples, err error) {
	if err := bed.do(ctx, "CONFIG", "SET", "client-output-buffer-limit", "pubsub 0 0 0"); err != nil {
		return nil, err
	}
	err = f.warmedUp(ctx, o, bed, func(g *generator, p *pipeline, length time.Duration) error {
		var listeners errgroup.Group
		for range f.subscribers {
			conn, err := subscribe(bed.Nodes[0].Addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			listeners.Go(func() error { return readUntil(conn, "\r\nend\r\n") })
		}
		start, sent := time.Now(), 0
		_, err := g.drive(ctx, p, length, func(m *master, limit int) []key {
			keys := m.cycle(limit)
			sent += len(keys)
			return keys
		})
		err = errors.Join(err, bed.do(ctx, "PUBLISH", "news", "end"), listeners.Wait())
		rate = samples{float64(sent) / time.Since(start).Seconds()}
		return err
	})
	return rate, err
}

func subscribe(addr string) (net.Conn, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	if _, err = io.WriteString(conn, "SUBSCRIBE news\r\n"); err == nil {
		err = readUntil(conn, ":1\r\n")
	}
	return conn, errors.Join(err, conn.SetDeadline(time.Now().Add(eventTimeout)))
}

// readUntil discards input until a read ends with suffix.
func readUntil(conn net.Conn, suffix string) error {
	buffer := make([]byte, len(suffix)+inputBytes)
	for {
		size, err := conn.Read(buffer[len(suffix):])
		if err != nil || bytes.HasSuffix(buffer[:len(suffix)+size], []byte(suffix)) {
			return err
		}
		copy(buffer, buffer[size:size+len(suffix)])
	}
}

// scanning is the keys per second of one client's whole SCAN.
type scanning struct{ throughput }

func (scanning) measure(_ context.Context, _ *options, bed *testbed) (samples, error) {
	conn, err := net.Dial("tcp", bed.Nodes[0].Addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	buffer, found, start := make([]byte, million), 0, time.Now()
	for cursor := "0"; ; {
		if _, err := fmt.Fprintf(conn, "SCAN %s COUNT 100\r\n", cursor); err != nil {
			return nil, err
		}
		var reply redcon.RESP
		for size := 0; reply.Type != redcon.Array; {
			more, err := conn.Read(buffer[size:])
			if size += more; err != nil || buffer[0] != '*' {
				return nil, errors.Join(err, fmt.Errorf("the server replied %q", buffer[:size]))
			}
			_, reply = redcon.ReadNextRESP(buffer[:size])
		}
		cursorBytes, next := redcon.ReadNextRESP(reply.Data)
		_, keys := redcon.ReadNextRESP(reply.Data[cursorBytes:])
		if cursor, found = next.String(), found+keys.Count; cursor == "0" {
			break
		}
	}
	if found < bed.keys {
		return nil, fmt.Errorf("the scan found %d keys of %d", found, bed.keys)
	}
	return samples{float64(found) / time.Since(start).Seconds()}, nil
}
