package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// TLS holds the directives that say how connections are secured. Package certs reads the files.
type TLS struct {
	CertFile, KeyFile             string
	ClientCertFile, ClientKeyFile string // for outgoing links; by default, the two above
	CAFile, CADir                 string
	ClientAuth                    tls.ClientAuthType
	Versions                      []uint16 // in ascending order
	Ciphers                       []uint16 // for TLS 1.2
	Replication                   bool
}

var tlsSection = section{"TLS", []directive{
	{name: "tls-port", initial: "0",
		help:    "As `port`, with TLS: see [security](security.md#tls).",
		binding: optionalPort.in(func(c *Config) *int { return &c.TLSPort })},
	{name: "tls-gateway-port", initial: "0",
		help:    "As `gateway-port`, with TLS.",
		binding: optionalPort.in(func(c *Config) *int { return &c.TLSGatewayPort })},
	{name: "tls-sentinel-port", initial: "0",
		help:    "As `sentinel-port`, with TLS.",
		binding: optionalPort.in(func(c *Config) *int { return &c.TLSSentinelPort })},
	{name: "tls-http-port", initial: "0",
		help:    "As `http-port`, with TLS.",
		binding: optionalPort.in(func(c *Config) *int { return &c.TLSHTTPPort })},
	{name: "tls-cert-file", access: live,
		help:    "The node's certificate and its chain, in PEM. Every TLS file is read again when it changes.",
		binding: text("PATH").in(func(c *Config) *string { return &c.tls.CertFile })},
	{name: "tls-key-file", access: live,
		help:    "That certificate's key, with no passphrase.",
		binding: text("PATH").in(func(c *Config) *string { return &c.tls.KeyFile })},
	{name: "tls-ca-cert-file", access: live,
		help:    "The authorities that sign the certificates of clients, and of a primary that this node follows.",
		binding: text("PATH").in(func(c *Config) *string { return &c.tls.CAFile })},
	{name: "tls-ca-cert-dir", access: live,
		help:    "A directory of such authorities, under the names that `openssl rehash` gives them.",
		binding: text("PATH").in(func(c *Config) *string { return &c.tls.CADir })},
	{name: "tls-auth-clients", initial: "yes", access: live,
		help: "Whether a client must show a certificate. With `optional`, one that it does show must be valid.",
		binding: enum([]string{"yes", "no", "optional"}, []tls.ClientAuthType{tls.RequireAndVerifyClientCert, tls.NoClientCert, tls.VerifyClientCertIfGiven}).
			in(func(c *Config) *tls.ClientAuthType { return &c.tls.ClientAuth })},
	{name: "tls-protocols", initial: "TLSv1.2 TLSv1.3", access: live,
		help:    "The versions to allow. Older ones are refused.",
		binding: tlsVersions.in(func(c *Config) *[]uint16 { return &c.tls.Versions })},
	{name: "tls-ciphers", initial: "DEFAULT", access: live,
		help:    "The ciphers to allow in TLS 1.2, by OpenSSL's names. There are six: ECDHE with AES-GCM or ChaCha20.",
		binding: cipherList.in(func(c *Config) *[]uint16 { return &c.tls.Ciphers })},
	{name: "tls-replication", initial: "no", access: live,
		help:    "Use TLS to reach the primary that `REPLICAOF` names.",
		binding: yesNo.in(func(c *Config) *bool { return &c.tls.Replication })},
	{name: "tls-client-cert-file", access: live,
		help:    "The certificate to show that primary, if not `tls-cert-file`.",
		binding: text("PATH").in(func(c *Config) *string { return &c.tls.ClientCertFile })},
	{name: "tls-client-key-file", access: live,
		help:    "That certificate's key.",
		binding: text("PATH").in(func(c *Config) *string { return &c.tls.ClientKeyFile })},
	{name: "tls-cluster", initial: "no",
		help:    "`yes` insists on `cluster-secret`, under which nodes use TLS 1.3 and need no certificates.",
		binding: yesNo.in(func(c *Config) *bool { return &c.tlsCluster })},
}}

// TLS returns the TLS directives, with relative paths resolved.
func (c *Config) TLS() TLS {
	t := c.tls
	for _, path := range []*string{&t.CertFile, &t.KeyFile, &t.ClientCertFile, &t.ClientKeyFile, &t.CAFile, &t.CADir} {
		*path = c.inDir(*path)
	}
	return t
}

// ServesTLS reports whether the node has a port for TLS.
func (c *Config) ServesTLS() bool {
	return c.TLSPort != 0 || c.TLSGatewayPort != 0 || c.TLSSentinelPort != 0 || c.TLSHTTPPort != 0
}

var tlsVersion = enum([]string{"tlsv1.2", "tlsv1.3"}, []uint16{tls.VersionTLS12, tls.VersionTLS13})

var tlsVersions = kind[[]uint16]{
	syntax: "VERSION...",
	list:   true,
	parse: func(words []string) (versions []uint16, _ error) {
		if len(words) == 0 {
			return []uint16{tls.VersionTLS12, tls.VersionTLS13}, nil
		}
		for _, word := range words {
			version, err := tlsVersion.parse([]string{word})
			if err != nil {
				return nil, unsupported(fmt.Sprintf("%.32q; there are TLSv1.2 and TLSv1.3", word))
			}
			versions = append(versions, version)
		}
		slices.Sort(versions)
		return slices.Compact(versions), nil
	},
	format: func(versions []uint16) string {
		var names []string
		for _, version := range versions {
			names = append(names, strings.Replace(tls.VersionName(version), " ", "v", 1))
		}
		return joinWords(names)
	},
}

// The ciphers of TLS 1.2 that have forward secrecy and no known weakness, and OpenSSL's names for them.
var (
	cipherIDs = []uint16{
		tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	}
	cipherNames = []string{
		"ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-CHACHA20-POLY1305",
		"ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES256-GCM-SHA384", "ECDHE-RSA-CHACHA20-POLY1305",
	}
	// foreignCiphers matches the name of another cipher, or of a class that has none of the above.
	foreignCiphers = regexp.MustCompile(`^(\w+(-\w+)+|[ae]?NULL|LOW|MEDIUM|EXP|EXPORT|MD5|SHA1?|RC4|3?DES|DSS|PSK|SRP|kRSA|ADH|CAMELLIA)$`)
)

// cipherList is the part of OpenSSL's cipher list whose meaning for the six is plain.
var cipherList = scalar("LIST", parseCiphers, func(ids []uint16) string {
	if len(ids) == len(cipherIDs) {
		return "DEFAULT"
	}
	var names []string
	for _, id := range ids {
		names = append(names, cipherNames[slices.Index(cipherIDs, id)])
	}
	return strings.Join(names, ":")
})

func parseCiphers(list string) ([]uint16, error) {
	if list == "" {
		return cipherIDs, nil
	}
	var allowed, excluded []uint16
	for term := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(":, ", r) }) {
		var ids []uint16
		name := strings.TrimLeft(term, "!-")
		if at := slices.Index(cipherNames, name); at >= 0 {
			ids = cipherIDs[at : at+1]
		} else if name == "DEFAULT" || name == "ALL" || name == "HIGH" {
			ids = cipherIDs
		} else if !foreignCiphers.MatchString(name) {
			return nil, unsupported(fmt.Sprintf("%.64q; name the ciphers one by one, from %s", term, strings.Join(cipherNames, ", ")))
		}
		if name == term {
			allowed = append(allowed, ids...)
		} else {
			excluded = append(excluded, ids...)
		}
	}
	ids := slices.DeleteFunc(slices.Clone(cipherIDs), func(id uint16) bool { return !slices.Contains(allowed, id) || slices.Contains(excluded, id) })
	if len(ids) == 0 {
		return nil, errors.New("allows none of " + strings.Join(cipherNames, ", "))
	}
	return ids, nil
}

// suiteList is the value of tls-ciphersuites, in which allowing all of TLS 1.3's usual three is the same as saying nothing.
var suiteList = scalar("LIST", func(list string) (string, error) {
	for _, id := range []uint16{tls.TLS_AES_128_GCM_SHA256, tls.TLS_AES_256_GCM_SHA384, tls.TLS_CHACHA20_POLY1305_SHA256} {
		if !slices.Contains(strings.Split(list, ":"), tls.CipherSuiteName(id)) {
			return list, nil
		}
	}
	return "", nil
}, verbatim)
