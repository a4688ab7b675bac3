// Package config reads Flotilla's settings from a redis.conf, FLOTILLA_* variables and flags, and answers
// CONFIG GET and CONFIG SET.
//
// One table knows every Redis and Valkey directive. Each is honoured (it sets a field of Config), ignored
// (accepted, and listed in Config.Ignored) or refused (ignoring it would weaken access control or break an
// expectation). A Config is never changed once it has been returned, so any goroutine may read it; callers
// must not change it either.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"flotilla/glob"
)

// PeerPortOffset is the distance from a node's client port to its default peer port.
const PeerPortOffset = 10000

// Config holds the value of every directive.
type Config struct {
	Port           int // 0 leaves only TLSPort
	GatewayPort    int // 0 is off, as for the next two
	SentinelPort   int
	HTTPPort       int
	Sentinel       Sentinel
	Bind           []string // "*" and "::*" are wildcards; a leading "-" makes an address optional
	Dir            string   // absolute
	Databases      int
	UnixSocket     string
	UnixSocketPerm fs.FileMode // 0 leaves the mode to the umask

	TLSPort, TLSGatewayPort, TLSSentinelPort, TLSHTTPPort int

	ClusterEnabled bool
	ClusterPort    int // as given: see PeerPort
	Join           []Seed
	Copies         int
	ShardsPerNode  int
	Zone           string
	ReplaceAfter   time.Duration // 0 is never
	Durability     Durability

	AnnounceIP            string
	AnnounceHostname      string
	AnnouncePort          int
	AnnounceTLSPort       int
	AnnounceBusPort       int
	Published             Endpoint
	PreferredEndpointType string // ip, hostname or unknown-endpoint

	KubernetesPod        string // empty outside a StatefulSet
	KubernetesAPI        string
	KubernetesAccountDir string

	RequirePass        string
	ClusterSecret      string
	OtherClusterSecret string
	ProtectedMode      bool
	RenamedCommands    map[string]string // lower case; "" disables the command
	EnableDebugCommand string            // no, yes or local

	ACLFile              string // absolute
	AllChannelsByDefault bool   // acl-pubsub-default
	ACLLogMaxLen         int

	LogLevel zapcore.Level
	LogFile  string
	PidFile  string

	MaxClients        int
	Timeout           time.Duration
	TCPKeepAlive      time.Duration
	MaxBulkBytes      int64
	QueryBufferBytes  int64
	NormalOutputLimit OutputLimit
	PubSubOutputLimit OutputLimit
	TotalOutputBytes  int64 // 0 leaves it to the server

	SlowLogMicros         int64 // negative turns the slow log off
	SlowLogMaxLen         int
	LatencyThreshold      time.Duration // 0 is off
	LatencyTracking       bool
	LatencyPercentiles    []float64
	HotKeyRate            int64 // requests a second
	BigStringBytes        int64
	BigCollectionBytes    int64
	BigCollectionElements int64

	MaxMemoryBytes  int64 // as given: 0 leaves it to the container
	MaxMemoryPolicy string
	LFULogFactor    int
	LFUDecayTime    time.Duration

	SnapshotMinBytes      int64
	SnapshotGrowthPercent int
	BacklogBytes          int64

	ReplicaOf          string // host:port, or ""
	SourceUser         string
	SourcePassword     string
	ServesStaleData    bool
	ReplPingPeriod     time.Duration
	ReplTimeout        time.Duration
	ReplicaOutputLimit OutputLimit

	SaveRules     []SaveRule
	DumpName      string
	AppendOnly    string // yes or no, if it was given
	AppendName    string
	AppendDirName string
	LoadTruncated bool

	NotifyKeyspaceEvents string // in the canonical order of CONFIG GET
	BusyReplyThreshold   time.Duration
	TrackingTableMaxKeys int
	StreamNodeEntries    int

	File    string   // absolute path of the configuration file, if there is one
	Ignored []string // directives given at start-up that have no meaning here, for the caller to log once

	tls         TLS
	tlsCluster  bool
	users       []Line
	minReplicas int
	remembered  map[string]string // values that only CONFIG GET reads, by directive name
}

// Seed is the address of a founding node.
type Seed struct {
	Host     string
	Port     int
	PeerPort int // never 0
}

// String returns the seed as the join directive spells it.
func (s Seed) String() string {
	addr := net.JoinHostPort(s.Host, strconv.Itoa(s.Port))
	if s.PeerPort == s.Port+PeerPortOffset {
		return addr
	}
	return addr + "@" + strconv.Itoa(s.PeerPort)
}

// Durability says when a write is acknowledged.
type Durability uint8

const (
	// Quorum replies once a majority of the shard's copies have the write on disk.
	Quorum Durability = iota
	// Async replies before the commit.
	Async
)

func (d Durability) String() string {
	if d == Async {
		return "async"
	}
	return "quorum"
}

// OutputLimit bounds the replies that a client has not read yet. Zero means no bound.
type OutputLimit struct {
	HardBytes int64
	SoftBytes int64
	SoftFor   time.Duration
}

// Setting is a directive's name and its value as text.
type Setting struct{ Name, Value string }

// ClientPort returns the port by which a join list names this node.
func (c *Config) ClientPort() int { return cmp.Or(c.Port, c.TLSPort) }

// PeerPort returns the port on which this node listens for other nodes.
func (c *Config) PeerPort() int {
	if c.ClusterPort != 0 {
		return c.ClusterPort
	}
	return c.ClientPort() + PeerPortOffset
}

// Get answers CONFIG GET: the directives that match any of the glob patterns, in any letter case. An alias
// is listed under its own name.
func (c *Config) Get(patterns ...string) []Setting {
	matched := make(map[string]bool)
	for _, pattern := range patterns {
		lower := []byte(strings.ToLower(pattern))
		for name, d := range directiveByName {
			if d.get != nil && !d.isHidden && glob.Match(lower, []byte(name)) {
				matched[name] = true
			}
		}
	}
	var settings []Setting
	for _, name := range slices.Sorted(maps.Keys(matched)) {
		settings = append(settings, Setting{name, directiveByName[name].get(c)})
	}
	return settings
}

// Canonical returns a directive that With has accepted under its main name, with its whole value.
func (c *Config) Canonical(name string) Setting {
	d := directiveByName[strings.ToLower(name)]
	if d == nil || d.get == nil {
		return Setting{Name: name}
	}
	return Setting{d.name, d.get(c)}
}

// With answers CONFIG SET: it returns a copy of c with all the settings applied, or an error whose text is
// Redis's reply without the leading "ERR ".
func (c *Config) With(settings ...Setting) (*Config, error) {
	var targets []*directive
	for _, s := range settings {
		d := directiveByName[strings.ToLower(s.Name)]
		switch {
		case d == nil:
			//nolint:staticcheck // Redis's text begins with a capital.
			return nil, fmt.Errorf("Unknown option or number of arguments for CONFIG SET - '%s'", s.Name)
		case d.access == startUp:
			return nil, setError(s.Name, errors.New("can't set immutable config"))
		case d.access == protected:
			return nil, setError(s.Name, errors.New("can't set protected config"))
		case slices.Contains(targets, d):
			return nil, setError(s.Name, errors.New("duplicate parameter"))
		}
		targets = append(targets, d)
	}

	next := *c
	next.remembered = maps.Clone(c.remembered)
	for i, d := range targets {
		if err := d.setText(&next, settings[i].Value); err != nil {
			return nil, setError(d.name, err)
		}
	}
	if name, err := next.conflict(); err != nil {
		return nil, setError(name, err)
	}
	return &next, nil
}

func setError(name string, cause error) error {
	return fmt.Errorf("CONFIG SET failed (possibly related to argument '%s') - %w", name, cause)
}

// conflict checks the rules that span directives, and names the directive to blame.
func (c *Config) conflict() (name string, err error) {
	if c.ClientPort() == 0 {
		return "port", errors.New("0 needs tls-port: a node is known by its TCP address; bind 127.0.0.1 keeps it local")
	}
	if c.PeerPort() > maxPort {
		if name = "port"; c.Port == 0 {
			name = "tls-port"
		}
		return name, fmt.Errorf("the peer port would be %d, which is above %d; set cluster-port or use a lower port", c.PeerPort(), maxPort)
	}
	if name, err := c.sentinelConflict(); err != nil {
		return name, err
	}
	if name, err := c.sharedPort(); err != nil {
		return name, err
	}
	if c.ClusterSecret == "" {
		if c.tlsCluster {
			return "tls-cluster", errors.New("set the same cluster-secret on every node: that, and not a certificate, secures the traffic between nodes")
		}
		for _, seed := range c.Join {
			if !isLoopback(seed.Host) {
				return "join", fmt.Errorf("%s is not a loopback address; set the same cluster-secret on every node", seed.Host)
			}
		}
	}
	if c.ACLFile != "" && len(c.users) > 0 {
		return "aclfile", errors.New("cannot be combined with user directives; move those into the file")
	}
	if c.ReplicaOf != "" && c.ClusterEnabled {
		return "replicaof", errors.New("not allowed with cluster-enabled yes; flotilla import --follow moves in from a live Redis")
	}
	if followers := c.followersPerWrite(); c.minReplicas > followers {
		return "min-replicas-to-write", fmt.Errorf("not supported above %d, the number of followers that a write waits for with these join, copies and durability settings", followers)
	}
	return "", nil
}

// sharedPort finds a port that two directives name.
func (c *Config) sharedPort() (name string, err error) {
	names := map[int]string{}
	for _, listener := range []struct {
		name string
		port int
	}{
		{"port", c.Port}, {"cluster-port", c.PeerPort()},
		{"gateway-port", c.GatewayPort}, {"sentinel-port", c.SentinelPort}, {"http-port", c.HTTPPort}, {"published-address", c.Published.Port},
		{"tls-port", c.TLSPort}, {"tls-gateway-port", c.TLSGatewayPort}, {"tls-sentinel-port", c.TLSSentinelPort}, {"tls-http-port", c.TLSHTTPPort},
	} {
		if other := names[listener.port]; other != "" && listener.port != 0 {
			return listener.name, errors.New("must differ from " + other)
		}
		names[listener.port] = listener.name
	}
	return "", nil
}

// followersPerWrite is how many copies beside the leader's hold an acknowledged write.
func (c *Config) followersPerWrite() int {
	if c.Durability == Async {
		return 0
	}
	return min(c.Copies, len(c.Join)) / 2
}

// isLoopback resolves nothing: what a name means can change between dials.
func isLoopback(host string) bool {
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
