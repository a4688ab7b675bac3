package sentinel

import (
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/cluster"
)

// routesOf describes the nodes a, b and c, as c sees them.
func routesOf(leader string, isLed bool, dead string) *cluster.Routes {
	route := &cluster.Route{Led: isLed}
	routes := &cluster.Routes{Shards: []*cluster.Route{route}}
	for _, name := range []string{"a", "b", "c"} {
		routes.Self = &cluster.Member{ID: cluster.NodeID(name), Alive: !strings.Contains(dead, name), Address: cluster.Address{
			IP: name, Ports: cluster.Ports{Port: 1, TLSPort: 2}, Sentinel: cluster.Ports{Port: 3, TLSPort: 4},
		}}
		routes.Members, route.Nodes = append(routes.Members, routes.Self), append(route.Nodes, routes.Self.ID)
		if name == leader {
			route.Leader = routes.Self
		}
	}
	return routes
}

func TestEvents(t *testing.T) {
	client := Client{UsesTLS: true, Host: func(m *cluster.Member) string { return m.Address.IP }}
	v, now := &view{}, time.Now()
	for _, step := range []struct {
		what   string
		after  time.Duration
		routes *cluster.Routes
		voters int
		events []string
	}{
		{"a start", 0, routesOf("a", true, ""), 3, nil},
		{"a handover begins", time.Second, routesOf("a", false, ""), 3, nil},
		{"it ends", downAfter / 2, routesOf("b", true, ""), 3, []string{
			"+switch-master m a 2 b 2", "+slave slave a:2 a 2 @ m b 2", "+slave slave c:2 c 2 @ m b 2",
		}},
		{"the leader falls silent", time.Second, routesOf("b", false, ""), 3, nil},
		{"it stays so", downAfter, routesOf("b", false, ""), 2, []string{"+sdown master m b 2", "+odown master m b 2 #quorum 2/2"}},
		{"it is elected again", time.Second, routesOf("b", true, ""), 3, []string{"-sdown master m b 2", "-odown master m b 2"}},
		{"it dies", time.Second, routesOf("b", false, ""), 3, nil},
		{"it stays dead", downAfter, routesOf("b", false, ""), 2, []string{"+sdown master m b 2", "+odown master m b 2 #quorum 2/2"}},
		{"this node is elected before gossip knows", tick, routesOf("c", true, ""), 2, []string{
			"+switch-master m b 2 c 2", "+slave slave a:2 a 2 @ m c 2", "+slave slave b:2 b 2 @ m c 2",
			"+sdown slave b:2 b 2 @ m c 2", "+sdown sentinel b b 4 @ m c 2",
		}},
		{"gossip knows", gossipLag, routesOf("c", true, "b"), 2, nil},
		{"it is back", time.Second, routesOf("c", true, ""), 3, []string{"-sdown slave b:2 b 2 @ m c 2", "-sdown sentinel b b 4 @ m c 2"}},
	} {
		now = now.Add(step.after)
		next := v.next(step.routes, now)
		var events []string
		for _, event := range changes(v, next) {
			event.name = "m"
			events = append(events, event.Channel+" "+event.Message(client))
		}
		if v = next; !slices.Equal(events, step.events) || v.voters() != step.voters {
			t.Errorf("%s: %d voters, and the events %q", step.what, v.voters(), events)
		}
	}
}
