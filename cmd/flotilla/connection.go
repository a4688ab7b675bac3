package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"flotilla/certs"
	"flotilla/config"
)

// connection is how a subcommand reaches servers. Call addFlags, then complete, and only then use it.
type connection struct {
	user, password string
	timeout        time.Duration
	tls            *tls.Config // nil for plain TCP

	flagPrefix                     string
	passwordFile                   string
	wantsTLS, skipsVerifying       bool
	caFile, certFile, keyFile, sni string
}

// addFlags declares the flags, whose names are redis-cli's. A command that also talks to other servers gives their
// connection a prefix, such as "source-". The timeout is left to the caller.
func (c *connection) addFlags(flags *pflag.FlagSet, prefix string) {
	c.flagPrefix = prefix
	flags.StringVar(&c.user, prefix+"user", "", "the user to log in as")
	flags.StringVar(&c.password, prefix+"password", "", "the password to log in with (default $"+c.passwordVariable()+")")
	flags.StringVar(&c.passwordFile, prefix+"password-file", "", "read the password from this `file`")
	flags.BoolVar(&c.wantsTLS, prefix+"tls", false, "connect with TLS; the other TLS flags imply it")
	flags.StringVar(&c.caFile, prefix+"cacert", "", "trust the authorities in this `file` instead of the system's")
	flags.StringVar(&c.certFile, prefix+"cert", "", "show the client certificate in this `file`")
	flags.StringVar(&c.keyFile, prefix+"key", "", "the `file` with that certificate's key")
	flags.StringVar(&c.sni, prefix+"sni", "", "the `name` that the server's certificate must have (default its host)")
	flags.BoolVar(&c.skipsVerifying, prefix+"insecure", false, "do not check the server's certificate")
}

func (c *connection) passwordVariable() string {
	return "FLOTILLA_" + strings.ToUpper(strings.ReplaceAll(c.flagPrefix, "-", "_")) + "PASSWORD"
}

// hasFlags reports whether any of the flags was given. It is for use before complete.
func (c *connection) hasFlags() bool {
	return *c != connection{timeout: c.timeout, flagPrefix: c.flagPrefix}
}

// complete reads what the flags name. Its errors are bad usage.
func (c *connection) complete() error {
	return errors.Join(c.readPassword(), c.readTLS())
}

func (c *connection) readPassword() (err error) {
	if c.passwordFile == "" {
		c.password = cmp.Or(c.password, os.Getenv(c.passwordVariable()))
		return nil
	}
	if c.password != "" {
		return fmt.Errorf("give --%spassword or --%[1]spassword-file, not both", c.flagPrefix)
	}
	if c.password, err = config.ReadSecret(c.passwordFile); err != nil {
		return fmt.Errorf("--%spassword-file: %w", c.flagPrefix, err)
	}
	return nil
}

func (c *connection) readTLS() (err error) {
	if !c.wantsTLS && !c.skipsVerifying && cmp.Or(c.caFile, c.certFile, c.keyFile, c.sni) == "" {
		return nil
	}
	c.tls = &tls.Config{ServerName: c.sni, InsecureSkipVerify: c.skipsVerifying}
	if c.caFile != "" {
		if c.tls.RootCAs, err = certs.ReadAuthorities(c.caFile); err != nil {
			return fmt.Errorf("--%scacert: %w", c.flagPrefix, err)
		}
	}
	if (c.certFile == "") != (c.keyFile == "") {
		return fmt.Errorf("--%scert and --%[1]skey go together", c.flagPrefix)
	}
	if c.certFile != "" {
		pair, err := certs.ReadPair(c.certFile, c.keyFile)
		if err != nil {
			return fmt.Errorf("--%scert: %w", c.flagPrefix, err)
		}
		c.tls.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// options are those of a client of the server at addr. It never resends a command, which might then run twice.
func (c *connection) options(addr string) *redis.Options {
	return &redis.Options{
		Addr: addr, Username: c.user, Password: c.password, TLSConfig: c.tls,
		DialTimeout: c.timeout, ReadTimeout: c.timeout, MaxRetries: -1, DialerRetries: 1,
	}
}
