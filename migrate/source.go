package migrate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"flotilla/slots"
)

// Source is a running Redis, Valkey or Flotilla: one server, a primary that Sentinels name, or a whole cluster.
type Source struct {
	deployment
	// DB is the database that the URL names, if it does.
	DB *int

	sentinels *deployment // nil unless they name the primary
	name      string      // of the primary, to them
	isCluster bool
	// hasExpiryTimes says that the servers know PEXPIRETIME, which came with Redis 7.
	hasExpiryTimes bool
}

// IsURL reports whether an argument names a server rather than a file.
func IsURL(arg string) bool { return strings.Contains(arg, "://") }

var errURL = errors.New("a source is redis://[USER:PASSWORD@]HOST[:PORT][/DB] or redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../NAME, " +
	"with rediss for TLS; special characters in a password are percent-encoded")

// ParseSource reads a URL. What it says overrides login. The Sentinels have a login of their own.
func ParseSource(text string, login, sentinelLogin redis.Options) (*Source, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	scheme, usesSentinels := strings.CutSuffix(strings.ToLower(scheme), "+sentinel")
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		user, password, hasUser := strings.Cut(rest[:at], ":")
		if !hasUser { // as redis-cli reads it
			user, password = "", user
		}
		user, userErr := url.PathUnescape(user)
		password, passwordErr := url.PathUnescape(password)
		if userErr != nil || passwordErr != nil {
			return nil, errURL
		}
		login.Username, login.Password, rest = cmp.Or(user, login.Username), cmp.Or(password, login.Password), rest[at+1:]
	}
	switch scheme {
	case "redis", "valkey":
	case "rediss", "valkeys":
		login.TLSConfig = cmp.Or(login.TLSConfig, &tls.Config{})
	default:
		return nil, errURL
	}
	hosts, path, _ := strings.Cut(rest, "/")
	s := new(Source)
	s.login, s.locate = login, s.locatePrimaries
	asked, defaultPort := &s.deployment, "6379"
	switch db, err := strconv.ParseUint(path, 10, 16); {
	case usesSentinels && path != "":
		sentinelLogin.TLSConfig = login.TLSConfig
		s.sentinels, s.name = &deployment{login: sentinelLogin}, path
		asked, defaultPort = s.sentinels, "26379"
	case usesSentinels || path != "" && err != nil:
		return nil, errURL
	case path != "":
		s.DB = new(int(db))
	}
	for addr := range strings.SplitSeq(hosts, ",") {
		if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
			addr += ":" + defaultPort
		}
		host, port, _ := net.SplitHostPort(addr)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || strings.ContainsAny(rest, "?# ") {
			return nil, errURL
		}
		asked.learn(addr)
	}
	return s, nil
}

// Close hangs up on all the servers.
func (s *Source) Close() {
	if s.deployment.Close(); s.sentinels != nil {
		s.sentinels.Close()
	}
}

// connect finds out what kind of source this is, and returns its primaries.
func (s *Source) connect(ctx context.Context) (primaries []primary, err error) {
	if s.sentinels != nil {
		if primaries, err = s.locate(ctx); err != nil {
			return nil, err
		}
		s.learn(primaries[0].addr)
	}
	err = s.askAny(func(addr string) error {
		server, err := s.at(addr).Info(ctx).Result()
		if strings.Contains(server, "_mode:sentinel") {
			return errors.New("this is a Sentinel; use redis+sentinel://HOST:PORT/NAME")
		}
		if s.isCluster = strings.Contains(server, "cluster_enabled:1"); err == nil {
			probe := s.at(addr).Do(ctx, "PEXPIRETIME", "").Err()
			s.hasExpiryTimes = probe == nil || redis.HasErrorPrefix(probe, "MOVED")
		}
		return err
	})
	if err == nil {
		primaries, err = s.locate(ctx)
	}
	if err == nil {
		err = s.checkNoSlotMoves(ctx, primaries)
	}
	return primaries, err
}

// locatePrimaries returns them in the order of their slots.
func (s *Source) locatePrimaries(ctx context.Context) (primaries []primary, err error) {
	whole := func(addr string) []primary { return []primary{{addr, slots.Ranges{slots.Every}}} }
	switch {
	case s.sentinels != nil:
		err = s.sentinels.askAny(func(addr string) error {
			found, err := s.sentinels.at(addr).Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.name).StringSlice()
			if errors.Is(err, redis.Nil) || err == nil && len(found) != 2 {
				return fmt.Errorf("this Sentinel knows no primary named %q", s.name)
			}
			if err == nil {
				primaries = whole(net.JoinHostPort(found[0], found[1]))
			}
			return err
		})
	case s.isCluster:
		err = s.askAny(func(addr string) (err error) {
			primaries, err = s.askSlots(ctx, addr)
			return err
		})
	default:
		err = s.askAny(func(addr string) error {
			primaries = whole(addr)
			return nil
		})
	}
	return primaries, err
}

func (s *Source) askSlots(ctx context.Context, asked string) (primaries []primary, err error) {
	ranges, err := s.at(asked).ClusterSlots(ctx).Result() //nolint:staticcheck // CLUSTER SHARDS needs Redis 7
	if err != nil {
		return nil, err
	}
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return cmp.Compare(a.Start, b.Start) })
	for _, r := range ranges {
		if len(r.Nodes) == 0 || r.Start < 0 || r.Start > r.End || r.End >= slots.Count {
			return nil, errors.New("its reply to CLUSTER SLOTS is malformed")
		}
		for _, node := range r.Nodes {
			s.learn(named(node.Addr, asked))
		}
		addr := named(r.Nodes[0].Addr, asked)
		at := slices.IndexFunc(primaries, func(p primary) bool { return p.addr == addr })
		if at < 0 {
			at, primaries = len(primaries), append(primaries, primary{addr: addr})
		}
		primaries[at].slots = primaries[at].slots.With(slots.Range{First: slots.Slot(r.Start), Last: slots.Slot(r.End)})
	}
	if len(primaries) == 0 {
		return nil, errors.New("its cluster has no slots assigned")
	}
	return primaries, nil
}

// The streams of two primaries have no common order, so a key that moves between them could be lost.
var errResharding = errors.New("the source is moving slots between its primaries; let that finish, and import again into an empty cluster")

func (s *Source) checkNoSlotMoves(ctx context.Context, primaries []primary) error {
	if !s.isCluster {
		return nil
	}
	return forEach(ctx, primaries, func(ctx context.Context, _ int, p primary) error {
		nodes, err := s.at(p.addr).ClusterNodes(ctx).Result()
		if err != nil {
			return fmt.Errorf("%s: %w", p.addr, err)
		}
		if strings.Contains(nodes, "->-") || strings.Contains(nodes, "-<-") {
			return errResharding
		}
		return nil
	})
}

// relocate finds the primaries again, after any failovers. Each must have the slots that the one at its index had.
func (s *Source) relocate(ctx context.Context, first []primary) ([]primary, error) {
	now, err := s.locate(ctx)
	if err == nil && !slices.EqualFunc(first, now, func(a, b primary) bool { return slices.Equal(a.slots, b.slots) }) {
		return nil, errResharding
	}
	return now, err
}

// checkUnmoved fails if a slot has moved, or begun to, since the primaries were first found.
func (s *Source) checkUnmoved(ctx context.Context, first []primary) error {
	now, err := s.relocate(ctx, first)
	if err != nil {
		return err
	}
	return s.checkNoSlotMoves(ctx, now)
}
