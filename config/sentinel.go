package config

import (
	"errors"
	"regexp"
	"unicode/utf8"
)

// Sentinel holds the directives of the Sentinel ports, apart from their numbers.
type Sentinel struct {
	Name                          string
	Password                      string
	IsAnonymous                   bool
	AnnouncePort, AnnounceTLSPort int
}

var sentinelSection = section{"Sentinel", []directive{
	{name: "sentinel-port", initial: "0",
		help:    "TCP port for the Sentinel protocol, with `cluster-enabled no`: see [clients](clients.md#sentinel-port). 0 means none.",
		binding: optionalPort.in(func(c *Config) *int { return &c.SentinelPort })},
	{name: "sentinel-name", initial: "mymaster",
		help:    "The master's name there. Give every node the same.",
		binding: masterName.in(func(c *Config) *string { return &c.Sentinel.Name })},
	{name: "sentinel-pass",
		help:    "A further password for the Sentinel ports, which lets a client find the leader and do nothing else. `CONFIG GET` never shows it.",
		binding: hidden(text("PASSWORD").in(func(c *Config) *string { return &c.Sentinel.Password }))},
	{name: "sentinel-pass-file",
		help:    "Reads `sentinel-pass` from a file.",
		binding: secretFile(func(c *Config) *string { return &c.Sentinel.Password })},
	{name: "sentinel-anonymous", initial: "no",
		help:    "Lets a client find the leader without logging in.",
		binding: yesNo.in(func(c *Config) *bool { return &c.Sentinel.IsAnonymous })},
	{name: "sentinel-announce-port", initial: "0",
		help:    "Port at which clients reach `sentinel-port`; 0 means that one.",
		binding: optionalPort.in(func(c *Config) *int { return &c.Sentinel.AnnouncePort })},
	{name: "sentinel-announce-tls-port", initial: "0",
		help:    "The same for `tls-sentinel-port`.",
		binding: optionalPort.in(func(c *Config) *int { return &c.Sentinel.AnnounceTLSPort })},
}}

// ServesSentinel reports whether the node has a Sentinel port.
func (c *Config) ServesSentinel() bool { return c.SentinelPort != 0 || c.TLSSentinelPort != 0 }

// masterNamePattern keeps out the separators of events and of INFO.
var masterNamePattern = regexp.MustCompile(`^[^\pZ\pC,=]+$`)

var masterName = scalar("NAME",
	func(word string) (string, error) {
		if !masterNamePattern.MatchString(word) || utf8.RuneCountInString(word) > 256 {
			return "", errors.New("must be 1 to 256 characters, with no space, comma or equals sign")
		}
		return word, nil
	}, verbatim)

func (c *Config) sentinelConflict() (name string, err error) {
	if !c.ServesSentinel() || !c.ClusterEnabled {
		return "", nil
	}
	if name = "sentinel-port"; c.SentinelPort == 0 {
		name = "tls-sentinel-port"
	}
	return name, errors.New("needs cluster-enabled no: a Sentinel names one master, and a sharded cluster has many; use a cluster client, or gateway-port")
}
