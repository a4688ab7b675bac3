// Package kubetest is a Kubernetes API server for tests, with one StatefulSet named flotilla.
package kubetest

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Server answers only callers that have the latest token.
type Server struct {
	URL        string
	AccountDir string // as the kubelet mounts it

	t       *testing.T
	mu      sync.Mutex
	token   string
	set     string
	events  []string
	changed chan struct{}
}

// Start runs a server until the test ends. The StatefulSet has three replicas, and no pod yet.
func Start(t *testing.T) *Server {
	s := &Server{AccountDir: t.TempDir(), t: t, changed: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /apis/apps/v1/namespaces/harbour/statefulsets/flotilla", s.serveSet)
	routes.HandleFunc("GET /api/v1/namespaces/harbour/pods", s.servePods)
	web := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		token := s.token
		s.mu.Unlock()
		if r.Header.Get("Authorization") == "Bearer "+token {
			routes.ServeHTTP(w, r)
		} else {
			http.Error(w, `{"message": "who is this?"}`, http.StatusUnauthorized)
		}
	}))
	t.Cleanup(web.Close)
	s.URL = web.URL
	s.write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})))
	s.write("namespace", "harbour")
	s.SetToken("first")
	s.Scale(3)
	return s
}

func (s *Server) write(name, content string) {
	if err := os.WriteFile(filepath.Join(s.AccountDir, name), []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// SetToken replaces the service account's token.
func (s *Server) SetToken(token string) {
	s.write("token", token)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token = token
}

// Scale sets the replica count.
func (s *Server) Scale(replicas int) {
	s.SetStatefulSet(fmt.Sprintf(`{"spec": {"replicas": %d, "selector": {"matchLabels": {"app": "flotilla"}}}}`, replicas))
}

// SetStatefulSet replaces the whole object, which is gone if that is empty.
func (s *Server) SetStatefulSet(object string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set = object
}

// RunPod gives a pod an address.
func (s *Server) RunPod(name, ip string) {
	s.publish(`{"type": "MODIFIED", "object": {"metadata": {"name": %q}, "status": {"podIP": %q}}}`, name, ip)
}

// TerminatePod begins a pod's grace period. The signal is the caller's to send.
func (s *Server) TerminatePod(name string, grace time.Duration) {
	s.publish(`{"type": "MODIFIED", "object": {"metadata": {"name": %q, "deletionTimestamp": %q}}}`, name, time.Now().Add(grace).Format(time.RFC3339))
}

// RemovePod reports a pod gone, in its last state.
func (s *Server) RemovePod(name, ip string) {
	s.publish(`{"type": "DELETED", "object": {"metadata": {"name": %q}, "status": {"podIP": %q}}}`, name, ip)
}

func (s *Server) publish(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.events, s.changed = append(s.events, fmt.Sprintf(format, args...)), make(chan struct{})
}

func (s *Server) serveSet(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.set == "" {
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprint(w, s.set)
}

func (s *Server) servePods(w http.ResponseWriter, r *http.Request) {
	if query := r.URL.Query(); query.Get("watch") != "true" || query.Get("labelSelector") != "app=flotilla" {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	for sent := 0; ; {
		s.mu.Lock()
		events, changed := s.events, s.changed
		s.mu.Unlock()
		for ; sent < len(events); sent++ {
			fmt.Fprintln(w, events[sent])
		}
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		case <-s.t.Context().Done():
			return
		}
	}
}
