package config

// This file holds the directives whose values have a syntax of their own.

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap/zapcore"
)

const (
	maxBindAddresses = 16
	maxSeeds         = 1000
)

var (
	hostnamePattern    = regexp.MustCompile(`^\w[\w.-]{0,254}$`)
	commandNamePattern = regexp.MustCompile(`^\w[\w.-]*$`)
)

func checkHost(host string) error {
	if _, err := netip.ParseAddr(host); err != nil && !hostnamePattern.MatchString(host) {
		return fmt.Errorf("%q is not an IP address or a host name", host)
	}
	return nil
}

var optionalHost = scalar("HOST",
	func(word string) (string, error) {
		if word == "" {
			return "", nil
		}
		return word, checkHost(word)
	}, verbatim)

var directory = scalar("PATH",
	func(word string) (string, error) {
		if word == "" {
			return "", errors.New("can't be empty")
		}
		return word, nil
	}, verbatim)

var bindAddresses = kind[[]string]{
	syntax: "ADDRESS...",
	list:   true,
	format: joinWords,
	parse: func(words []string) ([]string, error) {
		if len(words) == 0 || len(words) > maxBindAddresses {
			return nil, fmt.Errorf("takes between 1 and %d addresses", maxBindAddresses)
		}
		for _, word := range words {
			if host := strings.TrimPrefix(word, "-"); host != "*" && host != "::*" {
				if err := checkHost(host); err != nil {
					return nil, err
				}
			}
		}
		return words, nil
	},
}

var seedList = kind[[]Seed]{
	syntax: "HOST:PORT[@PEERPORT],...",
	list:   true,
	parse:  parseSeeds,
	format: func(seeds []Seed) string {
		entries := make([]string, len(seeds))
		for i, seed := range seeds {
			entries[i] = seed.String()
		}
		return strings.Join(entries, ",")
	},
}

func parseSeeds(words []string) ([]Seed, error) {
	entries := strings.Fields(strings.ReplaceAll(joinWords(words), ",", " "))
	if len(entries) > maxSeeds {
		return nil, fmt.Errorf("takes at most %d addresses", maxSeeds)
	}
	var seeds []Seed
	for _, entry := range entries {
		seed, err := parseSeed(entry)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", entry, err)
		}
		if i := slices.IndexFunc(seeds, seed.overlaps); i >= 0 {
			return nil, fmt.Errorf("%s and %s use the same address", seeds[i], seed)
		}
		seeds = append(seeds, seed)
	}
	return seeds, nil
}

func (s Seed) overlaps(other Seed) bool {
	ports := []int{other.Port, other.PeerPort}
	return s.Host == other.Host && (slices.Contains(ports, s.Port) || slices.Contains(ports, s.PeerPort))
}

func parseSeed(entry string) (Seed, error) {
	addr, peerPort, hasPeerPort := strings.Cut(entry, "@")
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return Seed{}, errors.New("expected HOST:PORT or HOST:PORT@PEERPORT")
	}
	if err := checkHost(host); err != nil {
		return Seed{}, err
	}
	// Every node must spell a founder alike, so that all derive the same cluster from the list.
	seed := Seed{Host: strings.ToLower(host)}
	if ip, err := netip.ParseAddr(host); err == nil {
		seed.Host = ip.String()
	}
	ports := integer(1, maxPort)
	if seed.Port, err = ports.parse([]string{port}); err != nil {
		return Seed{}, fmt.Errorf("port: %w", err)
	}
	if !hasPeerPort {
		peerPort = strconv.Itoa(seed.Port + PeerPortOffset)
	}
	if seed.PeerPort, err = ports.parse([]string{peerPort}); err != nil {
		return Seed{}, fmt.Errorf("peer port %s: %w", peerPort, err)
	}
	if seed.PeerPort == seed.Port {
		return Seed{}, errors.New("the peer port must differ from the client port")
	}
	return seed, nil
}

// logLevel is remembered by name, because zap has one level for both debug and verbose.
var logLevel = binding{
	syntax: logLevelNames.syntax,
	get:    func(c *Config) string { return c.remembered["loglevel"] },
	set: func(c *Config, words []string) error {
		name, err := logLevelNames.parse(words)
		c.remembered["loglevel"], c.LogLevel = name, logLevels[name]
		return err
	},
}

var (
	logLevelNames = oneOf("debug", "verbose", "notice", "warning", "nothing")
	logLevels     = map[string]zapcore.Level{
		"debug":   zapcore.DebugLevel,
		"verbose": zapcore.DebugLevel,
		"notice":  zapcore.InfoLevel,
		"warning": zapcore.WarnLevel,
		"nothing": zapcore.FatalLevel,
	}
)

// renameCommands adds to the earlier renamings. It takes any number of pairs, since a variable cannot repeat.
func renameCommands(c *Config, words []string) error {
	if len(words) == 0 || len(words)%2 != 0 {
		return errors.New(`takes a command and its new name, or "" to disable it`)
	}
	if c.RenamedCommands == nil {
		c.RenamedCommands = make(map[string]string)
	}
	for pair := range slices.Chunk(words, 2) {
		from, to := strings.ToLower(pair[0]), strings.ToLower(pair[1])
		if !commandNamePattern.MatchString(from) {
			return fmt.Errorf("%q is not a command name", pair[0])
		}
		c.RenamedCommands[from] = to
	}
	return nil
}

var outputLimits = binding{
	syntax: "CLASS HARD SOFT SECONDS",
	list:   true,
	set:    setOutputLimits,
	get: func(c *Config) string {
		var words []string
		for _, class := range []string{"normal", "slave", "pubsub"} {
			limit := c.outputLimit(class)
			words = append(words, class, anySize.format(limit.HardBytes), anySize.format(limit.SoftBytes), seconds.format(limit.SoftFor))
		}
		return joinWords(words)
	},
}

func (c *Config) outputLimit(class string) *OutputLimit {
	switch strings.ToLower(class) {
	case "normal":
		return &c.NormalOutputLimit
	case "replica", "slave":
		return &c.ReplicaOutputLimit
	case "pubsub":
		return &c.PubSubOutputLimit
	}
	return nil
}

//nolint:staticcheck // Redis's texts are sentences.
func setOutputLimits(c *Config, words []string) error {
	if len(words) == 0 || len(words)%4 != 0 {
		return errors.New("Wrong number of arguments in buffer limit configuration.")
	}
	for group := range slices.Chunk(words, 4) {
		limit := c.outputLimit(group[0])
		if limit == nil {
			return errors.New("Invalid client class specified in buffer limit configuration.")
		}
		hard, hardErr := anySize.parse(group[1:2])
		soft, softErr := anySize.parse(group[2:3])
		softFor, softForErr := seconds.parse(group[3:4])
		if errors.Join(hardErr, softErr, softForErr) != nil {
			return errors.New("Error in hard, soft or soft_seconds setting in buffer limit configuration.")
		}
		*limit = OutputLimit{HardBytes: hard, SoftBytes: soft, SoftFor: softFor}
	}
	return nil
}

// allEventClasses is what the class A stands for.
const allEventClasses = "g$lshzxetd"

var eventClasses = scalar("CLASSES",
	func(word string) (string, error) {
		given := strings.ReplaceAll(word, "A", allEventClasses)
		const order = allEventClasses + "nKEm"
		if strings.Trim(given, order) != "" {
			//nolint:staticcheck // Redis's text is a sentence.
			return "", errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")
		}
		classes := slices.DeleteFunc([]rune(order), func(class rune) bool { return !strings.ContainsRune(given, class) })
		return strings.Replace(string(classes), allEventClasses, "A", 1), nil
	}, verbatim)

// sourceAddress is the value of replicaof, in which "no one" means none.
var sourceAddress = kind[string]{
	syntax: "HOST PORT",
	list:   true,
	parse: func(words []string) (string, error) {
		if len(words) == 0 || strings.EqualFold(joinWords(words), "no one") {
			return "", nil
		}
		if len(words) != 2 || words[0] == "" || strings.ContainsAny(words[0], "[] \r\n") {
			return "", errors.New("needs a host and a port")
		}
		port, err := integer(1, maxPort).canonical(words[1:])
		return net.JoinHostPort(words[0], port), err
	},
	format: func(addr string) string {
		host, port, _ := net.SplitHostPort(addr) // none gives neither
		return strings.TrimSpace(host + " " + port)
	},
}
