package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"flotilla/config"
)

// watchInterval is how often the files are looked at. No event would tell of a
// Kubernetes secret's update, which swaps a link further up the path.
const watchInterval = time.Second

// Store holds the TLS configurations of a node. Any goroutine may use it.
type Store struct {
	logger         *zap.Logger
	server, client atomic.Pointer[tls.Config]

	mu       sync.Mutex
	settings settings
	files    files
	stamp    string // of the files, when they were last read
	failure  string // why that failed, if it did
}

type settings struct {
	config.TLS
	serves bool
}

func settingsOf(c *config.Config) settings { return settings{c.TLS(), c.ServesTLS()} }

// files are the contents of the files. What is not named is nil.
type files struct {
	server, client []tls.Certificate
	authorities    *x509.CertPool
}

// Open reads the files that c names, unless it makes no use of TLS.
func Open(c *config.Config, logger *zap.Logger) (*Store, error) {
	s := &Store{logger: logger, settings: settingsOf(c)}
	s.stamp = s.settings.stamp()
	if err := s.files.read(s.settings); err != nil {
		return nil, err
	}
	s.publishLocked()
	return s, nil
}

// Check says why Open would fail.
func Check(c *config.Config) error { return new(files).read(settingsOf(c)) }

// ForServing returns a listener's configuration. Each handshake uses the settings and files of its time.
func (s *Store) ForServing() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.server.Load(), nil }}
}

// ForReplication returns the configuration for one link to a primary, or nil if tls-replication is off.
func (s *Store) ForReplication() *tls.Config { return s.client.Load() }

// Configure puts new settings into effect, and any files that have changed.
func (s *Store) Configure(c *config.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settingsOf(c)
	s.refreshLocked()
}

// Watch follows the files until ctx ends.
func (s *Store) Watch(ctx context.Context) {
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		s.mu.Lock()
		s.refreshLocked()
		s.mu.Unlock()
	}
}

func (s *Store) refreshLocked() {
	stamp := s.settings.stamp()
	if stamp == s.stamp && s.failure == "" {
		return
	}
	err := s.files.read(s.settings)
	s.publishLocked()
	previous := s.failure
	if s.stamp, s.failure = stamp, ""; err == nil {
		s.logger.Info("new TLS settings or files are in use")
	} else if s.failure = err.Error(); s.failure != previous {
		s.logger.Warn("cannot use a new TLS file, so the old one stays in use", zap.Error(err))
	}
}

func (s *Store) publishLocked() {
	t := s.settings
	server := &tls.Config{MinVersion: t.Versions[0], MaxVersion: t.Versions[len(t.Versions)-1], CipherSuites: t.Ciphers}
	var client *tls.Config
	if t.Replication {
		client = server.Clone()
		client.Certificates, client.RootCAs = s.files.client, s.files.authorities
		if s.files.authorities == nil && (t.CAFile != "" || t.CADir != "") {
			client.RootCAs = x509.NewCertPool()
		}
	}
	server.Certificates, server.ClientAuth, server.ClientCAs = s.files.server, t.ClientAuth, s.files.authorities
	if server.ClientCAs == nil {
		server.ClientCAs = x509.NewCertPool() // nil would trust the system's
	}
	// Without resumption, every connection is judged by the present authorities.
	server.SessionTicketsDisabled = true
	// Half a reply is of no use to a client, so small records would only cost more calls.
	server.DynamicRecordSizingDisabled = true
	s.server.Store(server)
	s.client.Store(client)
}

// read replaces each part whose files are good, and keeps the others.
func (f *files) read(t settings) error {
	if !t.serves && !t.Replication {
		return nil
	}
	problems := []error{readPairInto(&f.server, "tls", t.CertFile, t.KeyFile, t.serves), f.readAuthorities(t)}
	if t.ClientCertFile == "" && t.ClientKeyFile == "" {
		f.client = f.server
	} else {
		problems = append(problems, readPairInto(&f.client, "tls-client", t.ClientCertFile, t.ClientKeyFile, true))
	}
	return errors.Join(problems...)
}

func readPairInto(into *[]tls.Certificate, prefix, certFile, keyFile string, isNeeded bool) error {
	if certFile == "" && keyFile == "" && !isNeeded {
		*into = nil
		return nil
	}
	if certFile == "" || keyFile == "" {
		return fmt.Errorf("TLS needs both %s-cert-file and %[1]s-key-file", prefix)
	}
	pair, err := ReadPair(certFile, keyFile)
	if err != nil {
		return fmt.Errorf("%s-cert-file: %w", prefix, err)
	}
	// Clients would refuse it. With nothing better at hand, the node still serves its other ports.
	if now := time.Now(); *into != nil && !pair.Leaf.Equal((*into)[0].Leaf) && (now.Before(pair.Leaf.NotBefore) || now.After(pair.Leaf.NotAfter)) {
		return fmt.Errorf("%s-cert-file: %s is valid only from %s to %s", prefix, certFile, pair.Leaf.NotBefore.Format(time.RFC3339), pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	*into = []tls.Certificate{pair}
	return nil
}

func (f *files) readAuthorities(t settings) error {
	paths, err := t.authorityFiles()
	switch {
	case err != nil:
		return err
	case len(paths) == 0 && t.serves && t.ClientAuth != tls.NoClientCert:
		return errors.New("checking clients' certificates needs tls-ca-cert-file or tls-ca-cert-dir; tls-auth-clients no asks for none")
	case len(paths) == 0:
		f.authorities = nil
		return nil
	}
	pool, err := ReadAuthorities(paths...)
	if err != nil {
		return fmt.Errorf("tls-ca-cert-file or tls-ca-cert-dir: %w", err)
	}
	f.authorities = pool
	return nil
}

// hashedName matches the only files of a directory that OpenSSL, and so Redis, would trust.
var hashedName = regexp.MustCompile(`^[0-9a-f]{8}\.\d+$`)

func (t settings) authorityFiles() (paths []string, _ error) {
	if t.CADir != "" {
		entries, err := os.ReadDir(t.CADir)
		if err != nil {
			return nil, fmt.Errorf("tls-ca-cert-dir: %w", err)
		}
		for _, entry := range entries {
			if hashedName.MatchString(entry.Name()) {
				paths = append(paths, filepath.Join(t.CADir, entry.Name()))
			}
		}
		if len(paths) == 0 && t.CAFile == "" {
			return nil, fmt.Errorf("tls-ca-cert-dir: %s has no file with a name that `openssl rehash` gives", t.CADir)
		}
	}
	if t.CAFile != "" {
		paths = append(paths, t.CAFile)
	}
	return paths, nil
}

// stamp changes when the settings or their files do.
func (t settings) stamp() string {
	if !t.serves && !t.Replication {
		return ""
	}
	var stamp strings.Builder
	fmt.Fprintf(&stamp, "%#v\n", t)
	paths, _ := t.authorityFiles() // read reports what is wrong
	for _, path := range append(paths, t.CertFile, t.KeyFile, t.ClientCertFile, t.ClientKeyFile) {
		if info, err := os.Stat(path); err == nil {
			target, _ := filepath.EvalSymlinks(path)
			fmt.Fprintln(&stamp, target, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}
