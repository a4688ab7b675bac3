// Package certs turns certificate files into TLS configurations.
//
// A Store follows a node's files and settings. Each handshake gets the latest that
// were good: a pair or a set of authorities that cannot be read leaves the previous
// one in use, and never loosens a check. Open connections are not affected.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"

	"flotilla/config"
)

// ReadPair reads a certificate, with its chain, and its key from PEM files.
func ReadPair(certFile, keyFile string) (tls.Certificate, error) {
	chain, err := config.ReadText(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := config.ReadText(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	if strings.Contains(key, "BEGIN ENCRYPTED PRIVATE KEY") || strings.Contains(key, "Proc-Type: 4,ENCRYPTED") {
		return tls.Certificate{}, fmt.Errorf("%s has a passphrase; `openssl pkey` writes a copy without it", keyFile)
	}
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	return pair, nil
}

// ReadAuthorities reads the certificates to trust from PEM files, each of which must have one.
func ReadAuthorities(files ...string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	for _, file := range files {
		text, err := config.ReadText(file)
		if err != nil {
			return nil, err
		}
		if !pool.AppendCertsFromPEM([]byte(text)) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", file)
		}
	}
	return pool, nil
}
