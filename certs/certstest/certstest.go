// Package certstest makes certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Identity is a certificate and its key, in memory and in files that last as long as the test.
type Identity struct {
	CertFile, KeyFile string
	Pair              tls.Certificate
}

// Authority signs certificates.
type Authority struct {
	Identity
	t testing.TB
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t}
	a.Identity = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotAfter: time.Now().Add(24 * time.Hour),
	})
	return a
}

// Issue makes a certificate for a client or a server, valid for name and for 127.0.0.1.
func (a *Authority) Issue(name string) Identity {
	return a.IssueUntil(name, time.Now().Add(24*time.Hour))
}

// IssueUntil is Issue with an expiry time.
func (a *Authority) IssueUntil(name string, expiry time.Time) Identity {
	return a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: expiry,
	})
}

// Client returns the configuration of a client that trusts the authority, and shows the given certificate if asked for any.
func (a *Authority) Client(shown ...Identity) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool()}
	c.RootCAs.AddCert(a.Pair.Leaf)
	for _, identity := range shown {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &identity.Pair, nil }
	}
	return c
}

// ServerFlags are the directives of a Flotilla or Redis server that has an identity and trusts the authority.
func (a *Authority) ServerFlags(own Identity) []string {
	return []string{"--tls-cert-file", own.CertFile, "--tls-key-file", own.KeyFile, "--tls-ca-cert-file", a.CertFile}
}

// ClientFlags are the same for redis-cli or a subcommand of flotilla.
func (a *Authority) ClientFlags(own Identity) []string {
	return []string{"--tls", "--cert", own.CertFile, "--key", own.KeyFile, "--cacert", a.CertFile}
}

func (a *Authority) sign(template *x509.Certificate) Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.must(err)
	parent, signer := a.Pair.Leaf, a.Pair.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	template.NotBefore = template.NotAfter.Add(-48 * time.Hour)
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	a.must(err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	a.must(err)

	dir := a.t.TempDir()
	identity := Identity{CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key")}
	a.must(os.WriteFile(identity.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	a.must(os.WriteFile(identity.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}), 0o600))
	identity.Pair, err = tls.LoadX509KeyPair(identity.CertFile, identity.KeyFile)
	a.must(err)
	return identity
}

func (a *Authority) must(err error) {
	if a.t.Helper(); err != nil {
		a.t.Fatal(err)
	}
}
