package certs

import (
	"crypto/tls"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"flotilla/certs/certstest"
	"flotilla/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, flags ...[]string) *config.Config {
	t.Helper()
	c, err := config.Load(append([]string{"--tls-port", "6380"}, slices.Concat(flags...)...), nil)
	must(t, err)
	return c
}

func open(t *testing.T, c *config.Config) (*Store, *observer.ObservedLogs) {
	t.Helper()
	core, warnings := observer.New(zap.WarnLevel)
	s, err := Open(c, zap.New(core))
	must(t, err)
	return s, warnings
}

// shake returns the name in the certificate that the store showed a client, or "" if either side refused.
func shake(t *testing.T, s *Store, client *tls.Config) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", s.ForServing())
	must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write([]byte{1})
			conn.Close()
		}
	}()
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: time.Minute}, "tcp", listener.Addr().String(), client)
	if err != nil {
		return ""
	}
	defer conn.Close()
	if n, _ := conn.Read(make([]byte, 1)); n == 0 {
		return ""
	}
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
}

func TestRestrictionsAreHonoured(t *testing.T) {
	authority := certstest.NewAuthority(t)
	server, member, stranger := authority.Issue("server"), authority.Issue("member"), certstest.NewAuthority(t).Issue("stranger")
	speaking := func(version uint16, ciphers ...uint16) *tls.Config {
		c := authority.Client(member)
		c.MinVersion, c.MaxVersion, c.CipherSuites = version, version, ciphers
		return c
	}
	clients := map[string]*tls.Config{
		"member": authority.Client(member), "nobody": authority.Client(), "stranger": authority.Client(stranger),
		"expired": authority.Client(authority.IssueUntil("member", time.Now().Add(-time.Hour))),
		"1.1":     speaking(tls.VersionTLS11), "1.3": speaking(tls.VersionTLS13),
		"aes128": speaking(tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
		"aes256": speaking(tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
		"cbc":    speaking(tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA),
	}
	for flags, served := range map[string]string{
		"":                              "member 1.3 aes128 aes256",
		"--tls-auth-clients optional":   "member 1.3 aes128 aes256 nobody",
		"--tls-auth-clients no":         "member 1.3 aes128 aes256 nobody stranger expired",
		"--tls-protocols TLSv1.3":       "member 1.3",
		"--tls-protocols TLSv1.2":       "member aes128 aes256",
		"--tls-ciphers DEFAULT:!MEDIUM": "member 1.3 aes128 aes256",
		"--tls-ciphers HIGH:!ECDHE-ECDSA-AES256-GCM-SHA384":                     "member 1.3 aes128",
		"--tls-ciphers ECDHE-ECDSA-AES256-GCM-SHA384:DHE-RSA-AES256-GCM-SHA384": "member 1.3 aes256",
	} {
		s, _ := open(t, load(t, authority.ServerFlags(server), strings.Fields(flags)))
		for name, client := range clients {
			if isServed := shake(t, s, client) != ""; isServed != slices.Contains(strings.Fields(served), name) {
				t.Errorf("with %q, the client %q is served: %v", flags, name, isServed)
			}
		}
	}
}

func TestAMountedSecretIsFollowedUnlessItIsBad(t *testing.T) {
	authority, mount := certstest.NewAuthority(t), t.TempDir()
	// The kubelet swaps one link, through which those of the files lead.
	update := func(to certstest.Identity) {
		must(t, os.Symlink(filepath.Dir(to.CertFile), filepath.Join(mount, "..next")))
		must(t, os.Rename(filepath.Join(mount, "..next"), filepath.Join(mount, "..data")))
	}
	update(authority.Issue("first"))
	for _, name := range []string{"tls.crt", "tls.key"} {
		must(t, os.Symlink(filepath.Join("..data", name), filepath.Join(mount, name)))
	}
	c := load(t, []string{"--dir", mount, "--tls-cert-file", "tls.crt", "--tls-key-file", "tls.key", "--tls-auth-clients", "no"})
	s, warnings := open(t, c)

	truncated, saved := authority.Issue("truncated"), authority.Issue("saved")
	must(t, os.Truncate(truncated.CertFile, 100))
	for _, file := range []string{saved.CertFile, saved.KeyFile} {
		text, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))
	}
	for _, step := range []struct {
		identity certstest.Identity
		shown    string
		warnings int
	}{
		{authority.Issue("second"), "second", 0},
		{truncated, "second", 1},
		{authority.IssueUntil("expired", time.Now().Add(-time.Hour)), "second", 1},
		{saved, "saved", 0},
	} {
		update(step.identity)
		s.Configure(c)
		s.Configure(c) // does not complain again
		if shown, logged := shake(t, s, authority.Client()), warnings.TakeAll(); shown != step.shown || len(logged) != step.warnings {
			t.Errorf("after %s, it shows %q and has logged %v", step.identity.Pair.Leaf.Subject, shown, logged)
		}
	}
}

func TestABadFileHoldsNoRestrictionBack(t *testing.T) {
	authority, successor := certstest.NewAuthority(t), certstest.NewAuthority(t)
	flags := authority.ServerFlags(authority.Issue("server"))
	s, _ := open(t, load(t, flags, []string{"--tls-auth-clients", "no"}))
	s.Configure(load(t, flags, []string{"--tls-cert-file", "absent", "--tls-ca-cert-file", successor.CertFile}))
	if shake(t, s, authority.Client()) != "" || shake(t, s, authority.Client(authority.Issue("former"))) != "" {
		t.Error("a client that is no longer trusted is served")
	}
	if shake(t, s, authority.Client(successor.Issue("member"))) != "server" {
		t.Error("the new authority's client does not get the old certificate")
	}
}

func TestADirectoryTrustsOnlyHashedNames(t *testing.T) {
	authority, other, dir := certstest.NewAuthority(t), certstest.NewAuthority(t), t.TempDir()
	must(t, os.Symlink(other.CertFile, filepath.Join(dir, "other.pem")))
	c := load(t, authority.ServerFlags(authority.Issue("server")), []string{"--tls-ca-cert-file", "", "--tls-ca-cert-dir", dir})
	if err := Check(c); err == nil || !strings.Contains(err.Error(), "openssl rehash") {
		t.Errorf("with no hashed name: %v", err)
	}
	must(t, os.Symlink(authority.CertFile, filepath.Join(dir, "0123abcd.0")))
	s, _ := open(t, c)
	if shake(t, s, authority.Client(authority.Issue("member"))) == "" || shake(t, s, authority.Client(other.Issue("stranger"))) != "" {
		t.Error("the wrong authority is trusted")
	}
}

func TestReplicationShowsTheClientCertificate(t *testing.T) {
	authority, replicas := certstest.NewAuthority(t), certstest.NewAuthority(t)
	primary, _ := open(t, load(t, replicas.ServerFlags(authority.Issue("primary"))))
	if primary.ForReplication() != nil {
		t.Error("replication uses TLS unasked")
	}
	own, client := append(authority.ServerFlags(authority.Issue("own")), "--tls-replication", "yes"), replicas.Issue("replica")
	for want, flags := range map[string][]string{"": nil, "primary": {"--tls-client-cert-file", client.CertFile, "--tls-client-key-file", client.KeyFile}} {
		if replica, _ := open(t, load(t, own, flags)); shake(t, primary, replica.ForReplication()) != want {
			t.Errorf("with %v, it does not reach %q", flags, want)
		}
	}
}

func TestAKeyWithAPassphraseIsNamed(t *testing.T) {
	own := certstest.NewAuthority(t).Issue("server")
	must(t, os.WriteFile(own.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte{1}}), 0o600))
	if _, err := ReadPair(own.CertFile, own.KeyFile); err == nil || !strings.Contains(err.Error(), "passphrase") {
		t.Error(err)
	}
}
