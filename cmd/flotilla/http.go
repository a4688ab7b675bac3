package main

import (
	"fmt"
	"net"

	"go.uber.org/zap"

	"flotilla/admin"
	"flotilla/cluster"
	"flotilla/config"
)

// serveHTTP opens http-port, if it is set.
func serveHTTP(c *config.Config, logger *zap.Logger) (_ *admin.Server, err error) {
	var listeners []net.Listener
	if c.HTTPPort != 0 {
		if listeners, err = cluster.Listen(c.Bind, c.HTTPPort); err != nil {
			return nil, fmt.Errorf("opening http-port: %w", err)
		}
	}
	return admin.Serve(listeners, logger), nil
}
