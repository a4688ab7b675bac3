package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"flotilla/config"
)

// Address is where a node is reached.
type Address struct {
	IP       string `json:"ip"` // for clients; cluster-announce-ip may also be a name
	Hostname string `json:"hostname,omitempty"`
	Ports
	Sentinel   Ports           `json:"sentinel,omitzero"`
	Peer       string          `json:"peer"` // host:port, for other nodes
	Zone       string          `json:"zone,omitempty"`
	HasGateway bool            `json:"gateway,omitempty"`
	Pod        string          `json:"pod,omitempty"` // which outlasts the IP, and so says whose place a blank node has
	Published  config.Endpoint `json:"published,omitzero"`
}

// FromOutside returns the address for clients of a published port.
func (a Address) FromOutside() Address {
	if p := a.Published; p.Port != 0 {
		if a.IP, a.Ports = p.Host, a.announcedAs(Ports{p.Port, p.Port}); a.Hostname != "" {
			a.Hostname = p.Host
		}
	}
	return a
}

// Ports are those of one service, without and with TLS. Either may be 0.
type Ports struct {
	Port    int `json:"port"`
	TLSPort int `json:"tls_port,omitempty"`
}

// For returns the port for a client that does or does not use TLS, or the other if there is only that.
func (p Ports) For(usesTLS bool) int {
	if usesTLS {
		return cmp.Or(p.TLSPort, p.Port)
	}
	return cmp.Or(p.Port, p.TLSPort)
}

// announcedAs replaces the ports that are open. If there is only one for TLS, either directive describes it.
func (p Ports) announcedAs(as Ports) Ports {
	if p.Port == 0 {
		as.TLSPort = as.For(true)
	} else {
		p.Port = cmp.Or(as.Port, p.Port)
	}
	if p.TLSPort != 0 {
		p.TLSPort = cmp.Or(as.TLSPort, p.TLSPort)
	}
	return p
}

func (a Address) String() string { return a.hostPort(false) }

func (a Address) hostPort(usesTLS bool) string { return hostPort(a.IP, a.For(usesTLS)) }

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// bindHost returns the host of an entry of the bind directive, and whether it may be unavailable.
func bindHost(entry string) (host string, optional bool) {
	host, optional = strings.CutPrefix(entry, "-")
	switch host {
	case "*":
		host = "0.0.0.0"
	case "::*":
		host = "::"
	}
	return host, optional
}

// Listen opens a port on each entry of a bind directive.
func Listen(bind []string, port int) (listeners []net.Listener, err error) {
	for _, entry := range bind {
		host, optional := bindHost(entry)
		network := "tcp4"
		if strings.Contains(host, ":") {
			network = "tcp6"
		}
		listener, err := net.Listen(network, hostPort(host, port))
		if err == nil {
			listeners = append(listeners, listener)
		} else if !optional || errors.Is(err, syscall.EADDRINUSE) {
			closeAll(listeners)
			return nil, err
		}
	}
	if len(listeners) == 0 {
		return nil, fmt.Errorf("none of the addresses in bind (%s) is available", strings.Join(bind, " "))
	}
	return listeners, nil
}

func closeAll(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close()
	}
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// peerBind keeps the peer port on loopback unless there is a cluster secret.
func peerBind(c *config.Config) []string {
	if c.ClusterSecret != "" {
		return c.Bind
	}
	loopback := slices.DeleteFunc(slices.Clone(c.Bind), func(entry string) bool {
		host, optional := bindHost(entry)
		return optional || !isLoopback(host)
	})
	if len(loopback) == 0 {
		return []string{"127.0.0.1"}
	}
	return loopback
}

// ownAddress works out what this node announces.
func ownAddress(c *config.Config) Address {
	a := Address{IP: c.AnnounceIP, Hostname: c.AnnounceHostname, Published: c.Published, HasGateway: c.GatewayPort != 0 || c.TLSGatewayPort != 0}
	a.Ports = Ports{c.Port, c.TLSPort}.announcedAs(Ports{c.AnnouncePort, c.AnnounceTLSPort})
	a.Sentinel = Ports{c.SentinelPort, c.TLSSentinelPort}.announcedAs(Ports{c.Sentinel.AnnouncePort, c.Sentinel.AnnounceTLSPort})
	if a.Zone, a.Pod = c.Zone, c.KubernetesPod; a.IP == "" {
		a.IP = reachableHost(c.Bind, c.Join, len(c.Join) > 0 || c.ClusterSecret != "")
	}
	peerHost := a.IP
	if c.ClusterSecret == "" {
		peerHost = peerBind(c)[0]
	}
	a.Peer = hostPort(peerHost, cmp.Or(c.AnnounceBusPort, c.PeerPort()))
	return a
}

// reachableHost picks, of the addresses that the node listens on, the one that the founders would see it at.
func reachableHost(bind []string, seeds []config.Seed, expectsPeers bool) string {
	var hosts []string
	for _, entry := range bind {
		host, _ := bindHost(entry)
		hosts = append(hosts, host)
	}
	anyHost := func(host string) bool { return host == "0.0.0.0" || host == "::" }
	for _, seed := range seeds {
		// Connecting a UDP socket only chooses a route; it sends nothing.
		if conn, err := net.Dial("udp", hostPort(seed.Host, seed.PeerPort)); err == nil {
			local := conn.LocalAddr().(*net.UDPAddr).IP.String()
			_ = conn.Close()
			if slices.Contains(hosts, local) || slices.ContainsFunc(hosts, anyHost) {
				return local
			}
		}
	}
	if len(hosts) > 0 && !anyHost(hosts[0]) {
		return hosts[0]
	}
	if expectsPeers { // their names do not resolve yet, or CLUSTER MEET will bring them
		addrs, _ := net.InterfaceAddrs()
		for _, addr := range addrs {
			if network, ok := addr.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
				return network.IP.String()
			}
		}
	}
	return "127.0.0.1"
}
