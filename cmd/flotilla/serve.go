package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"flotilla/admin"
	"flotilla/cluster"
	"flotilla/config"
	"flotilla/disk"
	"flotilla/server"
)

const (
	// retireTimeout bounds the handover before a shutdown.
	retireTimeout = 5 * time.Second
	// redirectFor is how long a node that has handed over stays to tell its clients where to go.
	redirectFor = 300 * time.Millisecond
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve [redis.conf] [--DIRECTIVE VALUE]...",
		Short: "Run a node",
		Long:  "Run a node. Every directive is a line of redis.conf, a flag and a FLOTILLA_* variable.\n\n" + config.Usage(),
		// Directives are read as Redis reads them, with any number of words.
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "--help") || slices.Equal(args, []string{"-h"}) {
				return cmd.Help()
			}
			c, err := config.Load(args, os.Environ())
			if err != nil {
				return err
			}
			return runs(func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), c) })(cmd, args)
		},
	}
}

func serve(ctx context.Context, c *config.Config) (err error) {
	// As in Redis, neither a closed terminal nor a closed log pipe stops a node.
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	// The log file and the Unix socket may be in it.
	if _, err := os.Stat(c.Dir); err != nil {
		if err := (disk.OS{}).MakeDir(c.Dir); err != nil {
			return fmt.Errorf("making the data directory: %w", err)
		}
	}
	level := zap.NewAtomicLevelAt(c.LogLevel)
	logger, err := newLogger(c, level)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && c.LogFile != "" {
			logger.Error("cannot go on", zap.Error(err))
		}
	}()
	if len(c.Ignored) > 0 {
		logger.Info("these directives have no meaning here, and are ignored", zap.Strings("directives", c.Ignored))
	}
	front, err := server.New(c, logger)
	if err != nil {
		return err
	}
	// The probes answer first, however long the rest takes to open.
	httpListeners, err := front.ListenHTTP()
	if err != nil {
		front.Close()
		return err
	}
	web := admin.Serve(httpListeners, logger)
	defer web.Close()
	context.AfterFunc(ctx, web.BeginShutdown)
	// A pod may go on for long after the signal.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	machine, err := openPlatform(running, c, logger)
	if err != nil {
		front.Close()
		return err
	}
	node, err := cluster.Open(c, host{front, machine, level}, logger)
	if err != nil {
		front.Close()
		return err
	}
	if c.PidFile != "" {
		if err := os.WriteFile(c.PidFile, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644); err != nil {
			logger.Warn("cannot write the pidfile", zap.Error(err))
		} else {
			defer os.Remove(c.PidFile)
		}
	}
	go paceCollector(running, node.MemoryLimit)
	front.Serve(node)
	web.Attach(node, front)
	logger.Info("started", zap.String("node", node.ID().Short()), zap.Stringer("address", node.Routes().Self.Address), zap.String("dir", c.Dir))

	go func() {
		machine.Attend(ctx, node)
		stop()
	}()
	select {
	case <-running.Done():
	case <-front.ShutdownRequested():
	case err = <-node.Failed():
	}
	web.BeginShutdown()
	logger.Info("stopping")
	front.BeginShutdown()
	retiring, cancel := context.WithTimeout(context.Background(), retireTimeout)
	defer cancel()
	if node.Retire(retiring) {
		time.Sleep(redirectFor)
	}
	front.Close()
	return cmp.Or(err, node.Close())
}

// host lets CONFIG SET loglevel take effect.
type host struct {
	*server.Server
	platform
	level zap.AtomicLevel
}

func (h host) Configure(c *config.Config, libraries [][]byte) {
	h.level.SetLevel(c.LogLevel)
	h.Server.Configure(c, libraries)
}
