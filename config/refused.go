package config

import "errors"

// refused is the third part of the directive table: those that ask for something which Flotilla does not
// do, and which would be unsafe or misleading to ignore. The value that asks for nothing is accepted.
var refused = []section{{directives: []directive{
	anyText.onlyOff("unixsocketgroup", "", "the socket takes the server's group").only(startUp),
	anyText.onlyOff("bind-source-addr", "", "the system chooses the source address of outgoing connections"),
	count.onlyOff("socket-mark-id", "0", "sockets are not marked").only(startUp),
	never("sentinel", "nodes elect their own leaders; sentinel-port answers Sentinel clients"),
	never("loadmodule", "modules cannot be loaded"),
	anyText.onlyOff("maxmemory-clients", "0", "client-output-total-limit bounds the replies of all clients, and client-query-buffer-limit the input of each"),
	yesNo.onlyOff("import-mode", "no", "expiry cannot be suspended"),
	count.onlyOff("client-default-resp", "2", "clients choose RESP3 with HELLO").only(startUp),
	anyText.onlyOff("cluster-announce-client-ipv4", "", "clients are given cluster-announce-ip or cluster-announce-hostname"),
	anyText.onlyOff("cluster-announce-client-ipv6", "", "clients are given cluster-announce-ip or cluster-announce-hostname"),
	optionalPort.onlyOff("cluster-announce-client-port", "0", "clients are given cluster-announce-port"),
	optionalPort.onlyOff("cluster-announce-client-tls-port", "0", "clients are given cluster-announce-tls-port"),
	suiteList.onlyOff("tls-ciphersuites", "", "TLS 1.3 always allows AES-128-GCM, AES-256-GCM and ChaCha20-Poly1305"),
	oneOf("off", "cn", "uri").onlyOff("tls-auth-clients-user", "off", "a certificate logs nobody in; clients use AUTH"),
	optionalPort.onlyOff("rdma-port", "0", "there is no RDMA listener"),
}}}

func unsupported(reason string) error { return errors.New("not supported: " + reason) }

// onlyOff is a directive that is refused unless its value is off.
func (k kind[T]) onlyOff(names, off, reason string) directive {
	d := k.pinned(names, off)
	d.help = reason
	d.set = func(_ *Config, words []string) error {
		value, err := k.canonical(words)
		if err == nil && value != off {
			return unsupported(reason)
		}
		return err
	}
	return d
}

// never is a directive that is refused whatever its value.
func never(name, reason string) directive {
	return directive{name: name, help: reason, binding: binding{
		list: true,
		set:  func(*Config, []string) error { return unsupported(reason) },
	}}
}
