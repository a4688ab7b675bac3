package drill

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"flotilla/config"
	"flotilla/drill/load"
)

// The limits of a drill.
const (
	MaxNodes   = 9
	MinRate    = 100
	MaxRate    = 20_000
	MaxPreload = 100_000_000
	// MaxOperations bounds Rate × Duration, because the histories are kept in memory.
	MaxOperations = 10_000_000
)

// Options describe a drill.
type Options struct {
	// Faults are injected in turn, again and again. None means the tour.
	Faults []string
	// Duration is how long new faults begin. Zero means DefaultDuration, or until each of Faults has had its turn.
	Duration time.Duration
	// Seed decides the order, targets and lengths of the faults. The processes' timing is not repeatable.
	Seed    uint64
	Rate    int // operations per second
	Preload int // keys
	Access  load.Access

	// Program is the flotilla binary, of which Nodes are started with the given Directives, as flags.
	Program    string
	Nodes      int
	Sharded    bool
	Directives []string
	// Gateway has the clients use the nodes' gateway ports, with hot keys among theirs.
	Gateway bool

	// Addr is a node of a running cluster to use instead. The only fault that the drill causes there is Failover.
	Addr     string
	Failover bool

	// Progress, if set, is called by one goroutine at a time.
	Progress func(Progress)
}

// DefaultDuration applies when Options.Duration is zero.
const DefaultDuration = 30 * time.Second

// Progress is the state of a drill, every second and whenever something happens.
type Progress struct {
	Elapsed time.Duration
	Tally   load.Tally
	News    string // empty if only time has passed
}

// ownDirectives, and those that begin with them, would move a node or its files out of the drill's reach.
var ownDirectives = []string{
	"port", "bind", "dir", "join", "include", "logfile", "pidfile", "unixsocket", "requirepass", "enable-debug-command",
	"cluster-enabled", "cluster-port", "cluster-secret", "cluster-announce", gatewayPort,
}

// Validate explains why the options make no drill, or returns nil.
func (o Options) Validate() error {
	switch {
	case o.Duration < 0:
		return errors.New("the duration cannot be negative")
	case o.Rate < MinRate || o.Rate > MaxRate:
		return fmt.Errorf("the rate must be from %d to %d operations per second", MinRate, MaxRate)
	case o.Duration.Seconds()*float64(o.Rate) > MaxOperations:
		return fmt.Errorf("a drill records at most %d operations: shorten it or lower the rate", MaxOperations)
	case o.Preload < 0 || o.Preload > MaxPreload:
		return fmt.Errorf("the keys to preload must be from 0 to %d", MaxPreload)
	case o.Access.Timeout < time.Second:
		return errors.New("the timeout must be a second at least")
	case o.Addr != "":
		return o.validateRunning()
	default:
		return o.validateLocal()
	}
}

func (o Options) validateRunning() error {
	if len(o.Faults) > 0 || len(o.Directives) > 0 || o.Gateway {
		return errors.New("faults, directives and --gateway are for a cluster that the drill starts, and do not go with --addr")
	}
	_, _, err := net.SplitHostPort(o.Addr)
	return err
}

func (o Options) validateLocal() error {
	if o.Failover || o.Access.User != "" || o.Access.Password != "" {
		return errors.New("--failover, --user and --password need --addr")
	}
	if o.Nodes < 1 || o.Nodes > MaxNodes {
		return fmt.Errorf("the nodes must be from 1 to %d", MaxNodes)
	}
	if o.Gateway && o.Nodes == 1 {
		return errors.New("--gateway needs 2 nodes or more")
	}
	for _, name := range o.Faults {
		if _, err := findFault(name, o.Nodes); err != nil {
			return err
		}
	}
	for i, word := range o.Directives {
		name, isFlag := strings.CutPrefix(strings.ToLower(word), "--")
		if i == 0 && !isFlag {
			return fmt.Errorf("%q is not a directive: write them as flags, such as --durability async", word)
		}
		if isFlag && slices.ContainsFunc(ownDirectives, func(own string) bool { return strings.HasPrefix(name, own) }) {
			return fmt.Errorf("%s cannot be passed to the nodes, because the drill decides it", word)
		}
	}
	_, err := config.Load(o.Directives, nil)
	return err
}
