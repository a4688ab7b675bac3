package config

import (
	"cmp"
	"errors"
	"net"
	"strconv"
)

// Endpoint is a host and a port, or nothing.
type Endpoint struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

var optionalEndpoint = scalar("HOST:PORT",
	func(word string) (Endpoint, error) {
		if word == "" {
			return Endpoint{}, nil
		}
		host, portText, err := net.SplitHostPort(word)
		if err != nil {
			return Endpoint{}, errors.New("expected HOST:PORT")
		}
		port, err := integer(1, maxPort).parse([]string{portText})
		return Endpoint{host, port}, cmp.Or(checkHost(host), err)
	},
	func(e Endpoint) string {
		if e.Port == 0 {
			return ""
		}
		return net.JoinHostPort(e.Host, strconv.Itoa(e.Port))
	})
