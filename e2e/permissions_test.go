package e2e

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flotilla/command"
	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

// guardedCommands returns a call of each row of the command table that needs a login. Its arguments are all "1", which
// is a key, a channel and a count of keys.
func guardedCommands() map[*command.Spec][]string {
	calls := map[*command.Spec][]string{}
	for _, spec := range command.All() {
		if spec.Flags&command.NoAuth == 0 && (spec.Subcommands == nil || spec.Accepts(1)) {
			args := strings.Split(spec.Name, "|")
			for !spec.Accepts(len(args)) || len(spec.Keys) > 0 && spec.Arity < 0 && len(args) < 4 {
				args = append(args, "1")
			}
			if len(spec.Keys) > 0 && spec.Keys[0].Keyword != "" {
				args[len(args)-3] = spec.Keys[0].Keyword
			}
			if spec.Name == "xreadgroup" {
				args[1] = "GROUP"
			}
			calls[spec] = args
		}
	}
	return calls
}

// An entrance is one way into a node.
type entrance struct {
	name, network, addr string
	tls                 *tls.Config
}

// TestNoCommandRunsWithoutItsPermission walks the command table on every port. Each command has a user who may do everything else.
func TestNoCommandRunsWithoutItsPermission(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, s shape) {
		calls := guardedCommands()
		users := "user keyless on nopass +@all\n"
		for spec := range calls {
			users += fmt.Sprintf("user %s on nopass ~* &* +@all -%[1]s\n", spec.Name)
		}
		ports := []string{"gateway-port", "tls-port", "tls-gateway-port"}
		if !s.sharded {
			ports = append(ports, "sentinel-port", "tls-sentinel-port")
		}
		f := prepareSecured(t, s, localcluster.Options{
			Password: defaultPassword, Ports: ports, Flags: []string{"--aclfile", writeUsers(t, users), "--enable-debug-command", "yes"},
		})
		sockets, err := os.MkdirTemp("", "") // a socket's path must be short
		must(t, err)
		defer os.RemoveAll(sockets)
		socketOf := func(node *localcluster.Node) string { return filepath.Join(sockets, fmt.Sprint(node.Port)) }
		for _, node := range f.Nodes {
			node.Args = append(node.Args, "--unixsocket", socketOf(node))
		}
		must(t, f.Start())
		f.healthy()

		leader := f.leader(0)
		other := f.others(leader)[0]
		entrances := []entrance{{"leader", "tcp", leader.Addr, nil}, {"other node", "tcp", other.Addr, nil}, {"unix socket", "unix", socketOf(leader), nil}}
		for _, port := range ports {
			e := entrance{port, "tcp", other.AddrOf(port), nil}
			if strings.HasPrefix(port, "tls-") {
				e.tls = f.clientTLS()
				e.tls.ServerName = "server"
			}
			entrances = append(entrances, e)
		}
		for _, e := range entrances {
			t.Run(e.name, func(t *testing.T) {
				for spec, args := range calls {
					e.checkRefusals(t, spec, args)
				}
			})
		}

		for _, node := range f.Nodes {
			stats, err := node.Do(t.Context(), "INFO", "commandstats").Text()
			must(t, err)
			usedHere := []string{"client|setinfo", "info", "flotilla|status", "ping", "multi", "exec", "discard", "eval"}
			for spec := range calls {
				if prefix := "cmdstat_" + spec.Name + ":calls="; strings.Contains(stats, prefix) && !strings.Contains(stats, prefix+"0,") && !slices.Contains(usedHere, spec.Name) {
					t.Errorf("%s has run %s", node.Addr, spec.Name)
				}
			}
		}
	})
}

func (e entrance) checkRefusals(t *testing.T, spec *command.Spec, args []string) {
	c := oracle.Connect(t, e.network, e.addr)
	defer c.Close()
	if e.tls != nil {
		c.Secure(e.tls)
	}
	isSentinel := strings.Contains(e.name, "sentinel")
	do := func(args ...string) oracle.Reply {
		reply, err := c.Do(args...)
		if err != nil {
			t.Fatalf("%q: %v", args, err)
		}
		return reply
	}
	refused := func(when string, reply oracle.Reply, reason string) {
		isAbsent := !spec.Exists(isSentinel) && when != "before login" && strings.HasPrefix(reply.Text, "ERR unknown")
		if !reply.IsError() || !strings.Contains(reply.Text, reason) && !isAbsent {
			t.Errorf("%q %s: got %s, want %s", args, when, reply, reason)
		}
	}
	refused("before login", do(args...), "NOAUTH Authentication required.")
	oracle.Must(t, c, "AUTH", spec.Name, "")
	reason := "has no permissions to run the '" + spec.Name + "' command"
	refused("without permission", do(args...), reason)
	if isSentinel || !spec.Exists(false) {
		return
	}
	if spec.Group != command.GroupTransactions {
		oracle.Must(t, c, "MULTI")
		refused("in a transaction", do(args...), reason)
		refused("at EXEC", do("EXEC"), "EXECABORT")
	}
	if spec.Flags&command.NoScript == 0 {
		// A node that does not lead redirects the script.
		if reply := do(slices.Concat([]string{"EVAL", "return redis.call(unpack(ARGV))", "0"}, args)...); !isTurnedAway(reply) {
			refused("in a script", reply, reason)
		}
	}
	if len(spec.Keys) > 0 && spec.Name != "sunsubscribe" {
		oracle.Must(t, c, "AUTH", "keyless", "")
		refused("without its keys", do(args...), "NOPERM No permissions to access a ")
	}
}

func isTurnedAway(reply oracle.Reply) bool {
	code, _, _ := strings.Cut(reply.Text, " ")
	return reply.IsError() && slices.Contains([]string{"MOVED", "READONLY", "CLUSTERDOWN"}, code)
}
