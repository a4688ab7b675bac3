package localcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Node is a server's address, directory and command line, and its process while it has one.
type Node struct {
	Addr    string // for clients
	Port    int
	Dir     string
	LogPath string   // of all its runs; outside Dir
	Args    []string // may be changed while the node is stopped

	program  string
	password string
	ports    map[string]int // by directive

	mutex  sync.Mutex
	latest *process
}

// neverStarted stands for the process of a node that has had none.
var neverStarted = func() *process {
	p := &process{exited: make(chan struct{})}
	p.expected.Store(true)
	close(p.exited)
	return p
}()

func (n *Node) process() *process {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.latest == nil {
		return neverStarted
	}
	return n.latest
}

// Start starts the node's process. It does not wait for it to serve.
func (n *Node) Start() error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.latest != nil && n.latest.running() {
		return fmt.Errorf("%s is already running", n.Addr)
	}
	// Otherwise a stranger on the port could be taken for this node. It may take a second look: a child
	// that another goroutine is starting holds the listener of an earlier check until it has called exec.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := Wait(ctx, "the node's ports", func(context.Context) error { return checkPorts(n.Port) }); err != nil {
		return err
	}
	if err := os.MkdirAll(n.Dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(n.LogPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	started, err := startProcess(n.program, n.Args, log)
	if err == nil {
		n.latest = started
	}
	return err
}

// UseProgram has the node's next start run another build.
func (n *Node) UseProgram(program string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.program = program
}

// Kill is kill -9, and returns when the process is gone.
func (n *Node) Kill() {
	p := n.process()
	p.stop(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM to a running node and waits for a clean exit. If ctx ends first, it kills the node.
func (n *Node) Terminate(ctx context.Context) error {
	p := n.process()
	if !p.running() {
		return nil
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	p.stop(syscall.SIGTERM)
	p.signal(syscall.SIGCONT)
	select {
	case <-p.exited:
		if p.err != nil {
			return n.exitError(p)
		}
		return nil
	case <-ctx.Done():
		n.Kill()
		return fmt.Errorf("%s did not exit on SIGTERM, and was killed: %w", n.Addr, ctx.Err())
	}
}

// Pause freezes the process with SIGSTOP.
func (n *Node) Pause() { n.process().signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() { n.process().signal(syscall.SIGCONT) }

// Restart kills the node and starts it again on the same data.
func (n *Node) Restart() error {
	n.Kill()
	return n.Start()
}

// Wipe kills the node and deletes its data.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.Dir)
}

// Running reports whether the node has a process, paused or not.
func (n *Node) Running() bool { return n.process().running() }

// Pid returns the id of the node's latest process.
func (n *Node) Pid() int { return n.process().pid }

// Exited returns a channel that is closed once the node's latest process is gone.
func (n *Node) Exited() <-chan struct{} { return n.process().exited }

// CommandLine returns the program and its arguments.
func (n *Node) CommandLine() []string { return slices.Concat([]string{n.program}, n.Args) }

// Crashed returns an error with the end of the log if the latest process exited without being told to.
func (n *Node) Crashed() error {
	if p := n.process(); !p.running() && !p.expected.Load() {
		return n.exitError(p)
	}
	return nil
}

func (n *Node) exitError(p *process) error {
	how := p.err
	if how == nil {
		how = errors.New("exit status 0")
	}
	return fmt.Errorf("%s exited (%w); its log ends:\n%s", n.Addr, how, n.LogTail(20))
}

// LogTail returns the last lines that the node wrote.
func (n *Node) LogTail(lines int) string {
	log, err := os.ReadFile(n.LogPath)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimRight(string(log), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// Do sends one command in RESP2 over a new connection, and never retries or follows a redirect.
func (n *Node) Do(ctx context.Context, args ...any) *redis.Cmd {
	// Dialling here keeps go-redis from retrying and logging while a node is down.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.Addr)
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	defer conn.Close()
	client := redis.NewClient(&redis.Options{
		Addr:                  n.Addr,
		Dialer:                func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		Password:              n.password,
		Protocol:              2,
		MaxRetries:            -1,
		ReadTimeout:           DefaultTimeout,
		ContextTimeoutEnabled: true,
		DisableIdentity:       true,
	})
	defer client.Close()
	return client.Do(ctx, args...)
}

// WaitServing waits until the node answers PING.
func (n *Node) WaitServing(ctx context.Context) error {
	alone := Cluster{Nodes: []*Node{n}}
	return alone.wait(ctx, n.Addr+" to serve", func(ctx context.Context) error { return n.Do(ctx, "PING").Err() })
}

// Info returns the fields of INFO.
func (n *Node) Info(ctx context.Context) (map[string]string, error) { return n.fields(ctx, "INFO") }

// fields runs a command that replies with lines of name:value.
func (n *Node) fields(ctx context.Context, args ...any) (map[string]string, error) {
	text, err := n.Do(ctx, args...).Text()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.Addr, err)
	}
	return splitPairs(text, "\r\n", ":"), nil
}

func splitPairs(text, between, within string) map[string]string {
	pairs := make(map[string]string)
	for pair := range strings.SplitSeq(text, between) {
		if name, value, found := strings.Cut(pair, within); found {
			pairs[name] = value
		}
	}
	return pairs
}
