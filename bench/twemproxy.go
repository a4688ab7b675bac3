package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"flotilla/localcluster"
)

// throughTwemproxy measures a load on as many Redis servers as the testbed has nodes, with the same keys.
// twemproxy has one thread, so there is one for each server, as there is a gateway on each node.
func throughTwemproxy(ctx context.Context, o *options, bed *testbed, load throughput) (samples, error) {
	program, err := redis88.peer.Program("redis-server")
	if err != nil {
		return nil, err
	}
	var servers, proxies []string
	for range bed.Nodes {
		server, err := localcluster.StartRedis(ctx, localcluster.RedisOptions{Program: program, Flags: []string{"--save", ""}})
		if err != nil {
			return nil, err
		}
		defer server.Close()
		servers = append(servers, server.Nodes[0].Addr+":1")
	}
	for range bed.Nodes {
		addr, stop, err := startTwemproxy(ctx, servers)
		if err != nil {
			return nil, fmt.Errorf("twemproxy (Debian's nutcracker): %w", err)
		}
		defer stop()
		proxies = append(proxies, addr)
	}
	filler, err := anyKeyTo(proxies[:1], bed.allKeys()).variant(connectionCount, false)
	if err != nil {
		return nil, err
	}
	defer filler.close()
	if err := filler.once(ctx, newPipeline(setString[0], fillPipeline, "")); err != nil {
		return nil, err
	}
	return load.measure(ctx, o, &testbed{generator: anyKeyTo(proxies, bed.allKeys())})
}

func startTwemproxy(ctx context.Context, servers []string) (addr string, stop func(), err error) {
	var ports [2]string // for clients and for statistics
	for i := range ports {
		port, release, err := localcluster.ReservePort()
		if err != nil {
			return "", nil, err
		}
		defer release()
		ports[i] = strconv.Itoa(port)
	}
	dir, err := os.MkdirTemp("", "flotilla-twemproxy-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(dir)
	addr, path := "127.0.0.1:"+ports[0], filepath.Join(dir, "nutcracker.yml")
	pool := fmt.Sprintf("bench:\n  listen: %s\n  redis: true\n  hash: murmur\n  distribution: modula\n  servers:\n   - %s\n", addr, strings.Join(servers, "\n   - "))
	if err := os.WriteFile(path, []byte(pool), 0o600); err != nil {
		return "", nil, err
	}
	proxy := exec.CommandContext(ctx, "nutcracker", "--conf-file", path, "--stats-addr", "127.0.0.1", "--stats-port", ports[1])
	if err := proxy.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = proxy.Process.Kill()
		_ = proxy.Wait()
	}
	err = localcluster.Wait(ctx, "its port", func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	if err != nil {
		stop()
	}
	return addr, stop, err
}
