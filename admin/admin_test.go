package admin

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/config"
	"flotilla/observe"
)

// stage stands in for a node and its server, for what real ones on one machine cannot show.
type stage struct {
	config      config.Config
	password    string
	unreadiness error
	surveys     atomic.Int64
}

func (s *stage) Ready() error                                   { return s.unreadiness }
func (s *stage) Config() *config.Config                         { return &s.config }
func (*stage) Vitals() cluster.Vitals                           { return cluster.Vitals{} }
func (*stage) Pulses() map[cluster.NodeID]*cluster.Pulse        { return nil }
func (*stage) NotableKeys(cluster.KeyQuery) cluster.NotableKeys { return cluster.NotableKeys{} }
func (*stage) Traffic() observe.Traffic                         { return observe.Traffic{} }
func (s *stage) NeedsLogin() bool                               { return s.password != "" }

func (s *stage) Status() cluster.Status {
	s.surveys.Add(1)
	return cluster.Status{Cluster: "staged"}
}

func (s *stage) Authenticate(_, password string) (*acl.User, bool) {
	return acl.Initial().Default(), s.password == "" || password == s.password
}

func (s *stage) serve() *Server {
	server := Serve(nil, zap.NewNop())
	server.Attach(s, s)
	return server
}

func ask(s *Server, request *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	s.http.Handler.ServeHTTP(response, request)
	return response
}

func get(s *Server, path string) *httptest.ResponseRecorder {
	return ask(s, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
}

func TestProbesFollowTheLifeOfTheProcess(t *testing.T) {
	s, node := Serve(nil, zap.NewNop()), &stage{unreadiness: errors.New("loading data")}
	expect := func(status int, body string) {
		t.Helper()
		if got := get(s, "/readyz"); got.Code != status || got.Body.String() != body+"\n" {
			t.Errorf("got %d %q, want %d %q", got.Code, got.Body, status, body)
		}
		if got := get(s, "/healthz"); got.Code != http.StatusOK {
			t.Errorf("liveness gives %d while readiness gives %q", got.Code, body)
		}
	}
	expect(http.StatusServiceUnavailable, "not ready: starting")
	if got := get(s, "/metrics"); got.Code != http.StatusServiceUnavailable {
		t.Errorf("the metrics give %d before any user is known", got.Code)
	}
	s.Attach(node, node)
	expect(http.StatusServiceUnavailable, "not ready: loading data")
	node.unreadiness = nil
	expect(http.StatusOK, "ready")
	s.BeginShutdown()
	expect(http.StatusServiceUnavailable, "not ready: shutting down")
}

func TestWhoIsAdmitted(t *testing.T) {
	const near, far = "127.0.0.1:5000", "192.0.2.1:5000"
	const ok, login, refused = http.StatusOK, http.StatusUnauthorized, http.StatusForbidden
	protected, trusting := config.Config{Port: 1, ProtectedMode: true}, config.Config{Port: 1, AnnounceHostname: "node.example"}
	for _, test := range []struct {
		name            string
		config          config.Config
		password, given string
		from, host      string
		overTLS         bool
		page, metrics   int
	}{
		{name: "open, from nearby", config: protected, from: near, host: "localhost:8080", page: ok, metrics: ok},
		{name: "open, over IPv6", config: protected, from: "[::1]:5000", host: "[::1]:8080", page: ok, metrics: ok},
		{name: "protected", config: protected, from: far, host: "localhost", page: refused, metrics: refused},
		{name: "protected, with a login", config: protected, given: "any", from: far, host: "192.0.2.2", page: refused, metrics: refused},
		{name: "rebound", config: protected, from: near, host: "other.example:8080", page: refused, metrics: refused},
		{name: "rebound, with a login", config: protected, given: "any", from: near, host: "localhost.example", page: refused, metrics: refused},
		{name: "trusted, by address", config: trusting, from: far, host: "192.0.2.2:8080", page: ok, metrics: ok},
		{name: "trusted, by its own name", config: trusting, from: far, host: "Node.Example:8080", page: ok, metrics: ok},
		{name: "trusted, by another name", config: trusting, from: far, host: "other.example", page: refused, metrics: ok},
		{name: "no login", config: protected, password: "right", from: near, host: "localhost", page: login, metrics: login},
		{name: "a wrong login", config: protected, password: "right", given: "wrong", from: near, host: "localhost", page: login, metrics: login},
		{name: "a login", config: protected, password: "right", given: "right", from: far, host: "other.example", page: ok, metrics: ok},
		{name: "around TLS", from: near, host: "localhost", page: refused, metrics: refused},
		{name: "through TLS", from: near, host: "localhost", overTLS: true, page: ok, metrics: ok},
	} {
		s := (&stage{config: test.config, password: test.password}).serve()
		for path, want := range map[string]int{
			"/": test.page, "/status.json": test.page, "/page/main.js": test.page, "/metrics": test.metrics, "/healthz": ok, "/readyz": ok,
		} {
			request := httptest.NewRequest(http.MethodGet, path, nil)
			if request.RemoteAddr, request.Host = test.from, test.host; test.given != "" {
				request.SetBasicAuth("default", test.given)
			}
			if test.overTLS {
				request.TLS = new(tls.ConnectionState)
			}
			if got := ask(s, request); got.Code != want || got.Header().Get("Content-Security-Policy") != contentPolicy {
				t.Errorf("%s: %s gives %d, want %d: %.200s", test.name, path, got.Code, want, got.Body)
			}
		}
	}
}

func TestOnlyThePageIsServedAndNothingIsWritten(t *testing.T) {
	s := (&stage{config: config.Config{Port: 1}}).serve()
	for _, path := range []string{"/page/", "/page/absent.js", "/page/..%2fadmin.go", "/debug/pprof/"} {
		if got := get(s, path); got.Code < http.StatusBadRequest {
			t.Errorf("%s gives %d", path, got.Code)
		}
	}
	if got := ask(s, httptest.NewRequest(http.MethodPost, "http://localhost/status.json", nil)); got.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST gives %d", got.Code)
	}
}

func TestViewersShareOneSurvey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &stage{config: config.Config{Port: 1}}
		s := node.serve()
		for round := range int64(3) {
			var viewers sync.WaitGroup
			for range 50 {
				viewers.Go(func() {
					var got struct{ Picture cluster.Status }
					if err := json.NewDecoder(get(s, "/status.json").Body).Decode(&got); err != nil || got.Picture.Cluster != "staged" {
						t.Errorf("got %+v, %v", got, err)
					}
				})
			}
			viewers.Wait()
			time.Sleep(time.Hour) // in which nobody watches
			if got := node.surveys.Load(); got != round+1 {
				t.Fatalf("%d surveys in %d rounds", got, round+1)
			}
		}
	})
}

func TestIdleConnectionsMakeWayForProbes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer Serve([]net.Listener{listener}, zap.NewNop()).Close()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(idleTimeout / 2))
		return conn
	}
	// A connection that has had an answer is otherwise kept for idleTimeout.
	first := dial()
	_, _ = io.WriteString(first, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	if _, err := first.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	for range 2 * maxConnections {
		dial()
	}
	if _, err := io.ReadAll(first); err != nil {
		t.Errorf("the quietest connection was not closed: %v", err)
	}
	probe := dial()
	_, _ = io.WriteString(probe, "GET /healthz HTTP/1.0\r\n\r\n")
	if answer, err := io.ReadAll(probe); !strings.HasSuffix(string(answer), "alive\n") {
		t.Errorf("the probe got %q, %v", answer, err)
	}
}
