package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

// startGateways is start with a gateway-port on every node.
func startGateways(t *testing.T, s shape, flags ...string) *fleet {
	t.Helper()
	f := prepareWith(t, s, localcluster.Options{Ports: []string{"gateway-port"}, Flags: slices.Concat([]string{"--enable-debug-command", "yes"}, flags)})
	must(t, f.Start())
	f.healthy()
	return f
}

func gatewayOf(node *localcluster.Node) string { return node.AddrOf("gateway-port") }

func (s *scene) dialGateway(node *localcluster.Node, proto int) *session {
	s.sessions = append(s.sessions, &session{Conn: oracle.Dial(s.t, gatewayOf(node), proto), scene: s})
	return s.sessions[len(s.sessions)-1]
}

// dialForwarder connects to where a node forwards commands: with one shard, that is its main port too.
func (s *scene) dialForwarder(node *localcluster.Node, proto int) *session {
	if s.shape.sharded {
		return s.dialGateway(node, proto)
	}
	return s.dial(node, proto)
}

// pipelines sends lines of the form "command => reply" in one write, and checks the replies.
func (c *session) pipelines(lines ...string) {
	var commands [][]string
	for _, line := range lines {
		command, _, _ := strings.Cut(line, " => ")
		commands = append(commands, strings.Fields(command))
	}
	c.scene.check(c.SendAll(commands...))
	for _, line := range lines {
		var want string
		c.last, want, _ = strings.Cut(line, " => ")
		c.gets(want)
	}
}

func TestAnyNodeAnswersAPipelineForAllShards(t *testing.T) {
	inShapes(t, allShapes, func(t *testing.T, sh shape) {
		startGateways(t, sh).play(func(s *scene) {
			for _, node := range s.Nodes {
				for _, c := range []*session{s.dialGateway(node, 2), s.dialForwarder(node, 3)} {
					lines := []string{"FLUSHALL => +OK"}
					for i := range 1500 {
						lines = append(lines, fmt.Sprintf("INCR k%d => :%d", i%100, i/100+1), fmt.Sprintf(`GET k%d => "%d"`, i%100, i/100+1))
						if i%7 == 0 {
							lines = append(lines, "PING => +PONG", "LPOP k0 => -WRONGTYPE ...")
						}
					}
					c.pipelines(append(lines, "DBSIZE => :100")...)
				}
			}
		})
	})
}
