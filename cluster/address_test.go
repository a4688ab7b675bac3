package cluster

import (
	"strings"
	"testing"

	"flotilla/config"
)

func TestAnnouncedPortsReplaceOnlyOpenOnes(t *testing.T) {
	for flags, want := range map[string]Ports{
		"--port 1 --cluster-announce-tls-port 4":                                        {1, 0},
		"--port 1 --tls-port 2 --cluster-announce-port 3":                               {3, 2},
		"--port 1 --tls-port 2 --cluster-announce-tls-port 4":                           {1, 4},
		"--port 0 --tls-port 2":                                                         {0, 2},
		"--port 0 --tls-port 2 --cluster-announce-port 3":                               {0, 3},
		"--port 0 --tls-port 2 --cluster-announce-port 3 --cluster-announce-tls-port 4": {0, 4},
	} {
		c, err := config.Load(strings.Fields(flags), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := ownAddress(c).Ports; got != want {
			t.Errorf("with %q, they are %+v", flags, got)
		}
	}
}

func TestThePeerPortLeavesLoopbackOnlyWithAClusterSecret(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                    "127.0.0.1",
		"--bind * -::*":                       "127.0.0.1",
		"--bind 192.0.2.1 ::1":                "::1",
		"--bind 0.0.0.0 --requirepass secret": "127.0.0.1",
		"--bind 0.0.0.0 --cluster-secret a-secret-of-a-good-length": "0.0.0.0",
	} {
		c, err := config.Load(strings.Fields(flags), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(peerBind(c), " "); got != want {
			t.Errorf("with %q, it is on %s", flags, got)
		}
		for _, entry := range c.Bind {
			if host, _ := bindHost(entry); flags == "" && !isLoopback(host) {
				t.Errorf("by default, the client port is on %s", host)
			}
		}
	}
}
