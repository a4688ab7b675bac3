// Localcluster is the program behind `make cluster`: it runs a sharded cluster of three nodes in the foreground.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"flotilla/localcluster"
)

const (
	nodes       = 3
	stopTimeout = 20 * time.Second
)

func main() {
	options := localcluster.Options{Nodes: nodes, Sharded: true, Ports: []string{"http-port"}}
	flag.StringVar(&options.Program, "flotilla", "bin/flotilla", "`path` of the server")
	flag.StringVar(&options.Dir, "dir", ".cluster", "`directory` for data and logs")
	flag.IntVar(&options.FirstPort, "port", 7001, "client `port` of the first node")
	flag.Parse()
	options.Flags = flag.Args()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, options localcluster.Options) error {
	cluster, err := localcluster.NewFlotilla(options)
	if err != nil {
		return err
	}
	defer cluster.Close()

	fmt.Printf("Starting %s, with data and logs in %s/\n", strings.Join(cluster.Addrs(), ", "), options.Dir)
	if err := cluster.Start(); errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w\nStop what is using it, or choose other ports: make cluster PORT=%d", err, cluster.Nodes[0].Port+100)
	} else if err != nil {
		return err
	}
	if err := cluster.WaitHealthy(ctx); err == nil {
		greet(cluster.Nodes[0], cluster.Nodes[1].AddrOf("http-port"), options.Program)
		supervise(ctx, cluster)
	} else if ctx.Err() == nil {
		return err
	}

	fmt.Printf("\nStopping. The data stays in %s/; delete that to start afresh.\n", options.Dir)
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return cluster.Terminate(ctx)
}

func greet(node *localcluster.Node, pageAddr, program string) {
	fmt.Printf(`
The cluster is healthy. Watch it at http://%[6]s/ and, in another terminal, try:

    redis-cli -c -p %[1]d set greeting hello
    %[2]s cluster status --addr %[3]s
    kill -9 %[4]d    # the node on port %[1]d
    redis-cli -c -p %[5]d get greeting

Ctrl-C stops the cluster.
`, node.Port, program, node.Addr, node.Pid(), node.Port+1, pageAddr)
}

// supervise reports nodes that exit and restarts them on request, until ctx ends.
func supervise(ctx context.Context, cluster *localcluster.Cluster) {
	exits := make(chan *localcluster.Node)
	watch := func(node *localcluster.Node) {
		<-node.Exited()
		exits <- node
	}
	for _, node := range cluster.Nodes {
		go watch(node)
	}
	enter := enterPresses()
	down := make(map[*localcluster.Node]bool)
	for {
		select {
		case <-ctx.Done():
			return
		case node := <-exits:
			down[node] = true
			fmt.Printf("\nThe node on port %d has exited; its log is %s. Press Enter to restart it, or run:\n\n    %s\n",
				node.Port, node.LogPath, strings.Join(node.CommandLine(), " "))
		case <-enter:
			for node := range down {
				if err := node.Start(); err != nil {
					fmt.Printf("Cannot restart the node on port %d: %v\n", node.Port, err)
					continue
				}
				fmt.Printf("Restarted the node on port %d as process %d.\n", node.Port, node.Pid())
				delete(down, node)
				go watch(node)
			}
		}
	}
}

func enterPresses() <-chan struct{} {
	// Reading the terminal would otherwise suspend a job that runs in the background.
	signal.Ignore(syscall.SIGTTIN)
	presses := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			presses <- struct{}{}
		}
	}()
	return presses
}
