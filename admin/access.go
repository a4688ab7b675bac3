package admin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"flotilla/acl"
	"flotilla/config"
)

// A resource is something on the port that is not for everybody.
type resource struct {
	// commands tell a client the same, so a user needs them all.
	commands [][]string
	// namesKeys keeps it from other sites' pages even where the operator trusts the network.
	namesKeys bool
}

var (
	metricsResource = resource{commands: [][]string{{"info"}}}
	pageResource    = resource{commands: [][]string{{"info"}, {"flotilla", "status"}}, namesKeys: true}
)

type userHandler func(*running, *acl.User, http.ResponseWriter, *http.Request)

// guard admits to a resource those whom the client port would admit to its commands.
func (s *Server) guard(wanted resource, serve userHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		r := s.running.Load()
		if r == nil {
			w.Header().Set("Refresh", "1")
			http.Error(w, errStarting.Error(), http.StatusServiceUnavailable)
			return
		}
		if refusal := r.checkOrigin(wanted, request); refusal != "" {
			http.Error(w, refusal, http.StatusForbidden)
			return
		}
		name, password, hasLogin := request.BasicAuth()
		user, isKnown := r.front.Authenticate(name, password)
		switch isAllowed := isKnown && !slices.ContainsFunc(wanted.commands, func(words []string) bool { return !user.MayRun(words...) }); {
		case isAllowed:
			serve(r, user, w, request)
		case isKnown && hasLogin:
			http.Error(w, "This user needs the ACL rules"+wanted.rules()+".", http.StatusForbidden)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="Flotilla", charset="UTF-8"`)
			http.Error(w, "Log in as one of the cluster's users. With only requirepass, the user is default.", http.StatusUnauthorized)
		}
	}
}

func (r resource) rules() (text string) {
	for _, words := range r.commands {
		text += " +" + strings.Join(words, "|")
	}
	return text
}

// checkOrigin says why a request may not even try to log in, if it may not.
func (r *running) checkOrigin(wanted resource, request *http.Request) (refusal string) {
	c := r.node.Config()
	client, _ := netip.ParseAddrPort(request.RemoteAddr)
	switch {
	case c.Port == 0 && request.TLS == nil:
		// A client certificate may be all that guards the data.
		return "This node serves its clients only over TLS, so http-port has only the probes. Use tls-http-port."
	case r.front.NeedsLogin():
	case c.ProtectedMode && !client.Addr().IsLoopback():
		return "Flotilla is running in protected mode: it has no password, so it answers only on the loopback interface. " +
			"Set requirepass or, on a network that you trust, set protected-mode no."
	case (c.ProtectedMode || wanted.namesKeys) && !isOwnHost(c, request.Host):
		return "This node has no password, so it answers only under an IP address, localhost, or the name that it announces."
	}
	return ""
}

// isOwnHost refuses a name that somebody else may control. Pointing it at this node would let their pages read its answers.
func isOwnHost(c *config.Config, hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return net.ParseIP(host) != nil || slices.ContainsFunc([]string{"localhost", c.AnnounceHostname, c.AnnounceIP}, func(own string) bool {
		return own != "" && strings.EqualFold(own, host)
	})
}

// contentPolicy lets the page load its own files, and makes the browser refuse any text that is offered as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func withSafeHeaders(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, request)
	}
}
