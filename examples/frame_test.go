package examples

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"io/fs"
	"log"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"flotilla/examples/internal/shop"
	"flotilla/localcluster"
)

const patience = 2 * time.Minute

var (
	buildDir, program string
	sharded, single   *localcluster.Cluster // shared by the tests that kill nothing
)

func TestMain(m *testing.M) {
	logging.Disable()
	if err := flag.Set("test.parallel", "8"); err != nil { // the tests mostly wait
		log.Fatal(err)
	}
	m.Run()
	for _, cluster := range []*localcluster.Cluster{sharded, single} {
		if cluster != nil {
			cluster.Close()
		}
	}
	os.RemoveAll(buildDir)
}

// begin makes a test parallel. The first builds the server and starts the shared clusters.
func begin(t *testing.T) {
	t.Parallel()
	if err := errors.Join(dependOnServer(), startShared()); err != nil {
		t.Fatal(err)
	}
}

var startShared = sync.OnceValue(func() (err error) {
	if buildDir, err = os.MkdirTemp("", "flotilla-examples-"); err != nil {
		return err
	}
	if program, err = localcluster.Build(context.Background(), buildDir); err != nil {
		return err
	}
	if sharded, err = startSharded(); err != nil {
		return err
	}
	single, err = localcluster.StartFlotilla(context.Background(), localcluster.Options{Program: program})
	return err
})

func startSharded() (*localcluster.Cluster, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return localcluster.StartFlotilla(ctx, localcluster.Options{Program: program, Nodes: 3, Sharded: true, Ports: []string{"gateway-port"}})
}

// dependOnServer lists the module's directories, so that `go test` reuses no result after the server has changed.
var dependOnServer = sync.OnceValue(func() error {
	return filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "bin") {
			return filepath.SkipDir
		}
		return err
	})
})

// A scene is one test's view of a server.
type scene struct {
	*testing.T
	ctx     context.Context
	options redis.UniversalOptions
	client  redis.UniversalClient
	name    string // for keys that no other test uses
}

func newScene(t *testing.T, options redis.UniversalOptions) scene {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := scene{T: t, ctx: ctx, options: options, name: rand.Text()}
	s.client = s.connect(options)
	return s
}

func (s scene) connect(options redis.UniversalOptions) redis.UniversalClient {
	client := redis.NewUniversalClient(&options)
	s.Cleanup(func() { client.Close() })
	return client
}

func onSingleShard(t *testing.T) scene {
	begin(t)
	return newScene(t, redis.UniversalOptions{Addrs: single.Addrs()})
}

// onEveryShape runs a test with a cluster client, through a gateway and on a single shard.
func onEveryShape(t *testing.T, test func(scene)) {
	begin(t)
	for name, options := range map[string]redis.UniversalOptions{
		"cluster": {Addrs: sharded.Addrs()},
		"gateway": gatewayOptions(sharded),
		"single":  {Addrs: single.Addrs()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newScene(t, options))
		})
	}
}

// gatewayOptions connect to any node that is up, as through a load balancer.
func gatewayOptions(cluster *localcluster.Cluster) redis.UniversalOptions {
	return redis.UniversalOptions{Dialer: func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
		for _, i := range mathrand.Perm(len(cluster.Nodes)) {
			if conn, err = new(net.Dialer).DialContext(ctx, network, cluster.Nodes[i].AddrOf("gateway-port")); err == nil {
				break
			}
		}
		return conn, err
	}}
}

// resendOneIn is a hook that drops the reply to one command in so many and sends it again, as go-redis does when a
// connection breaks.
type resendOneIn int

func (resendOneIn) DialHook(next redis.DialHook) redis.DialHook { return next }

func (n resendOneIn) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return resend(n, next) }

func (n resendOneIn) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return resend(n, next)
}

func resend[Request any](n resendOneIn, send func(context.Context, Request) error) func(context.Context, Request) error {
	return func(ctx context.Context, request Request) error {
		if err := send(ctx, request); err != nil || mathrand.N(n) != 0 {
			return err
		}
		return send(ctx, request)
	}
}

// resending returns a client that sends every command twice.
func (s scene) resending() redis.UniversalClient {
	client := s.connect(s.options)
	client.AddHook(resendOneIn(1))
	return client
}

func (s scene) database(products int) *shop.DB {
	db, err := shop.Open(s.ctx, products)
	s.ok(err)
	s.Cleanup(func() { db.Close() })
	return db
}

// The checks do not stop the test, so any goroutine may use them.

func (s scene) ok(err error) {
	s.Helper()
	s.fails(err, nil)
}

func (s scene) fails(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("got error %v, want %v", err, want)
	}
}

func (s scene) refused(err error) {
	s.Helper()
	if err == nil {
		s.Error("a bad argument was accepted")
	}
}

func (s scene) equal(got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("got %+v (%[1]T), want %+v (%[2]T)", got, want)
	}
}

// wants returns a check of a call's two results: s.wants(1)(call()).
func (s scene) wants(want any) func(got any, err error) {
	return func(got any, err error) {
		s.Helper()
		s.ok(err)
		s.equal(got, want)
	}
}

// until repeats a call until it succeeds.
func (s scene) until(what string, try func() error) {
	s.Helper()
	s.ok(localcluster.Wait(s.ctx, what, func(context.Context) error { return try() }))
}

func (s scene) eventually(what string, holds func() bool) {
	s.Helper()
	s.until(what, func() error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	})
}

func errorOf[T any](_ T, err error) error { return err }

func together(count int, do func(i int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { do(i) })
	}
	group.Wait()
}
