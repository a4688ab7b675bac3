package drill

import (
	"context"
	"slices"
	"strconv"
	"time"

	"flotilla/localcluster"
)

const gatewayPort = "gateway-port"

// withGateways gives each node a gateway, and a threshold at which the busier of a drill's keys are hot.
func (o Options) withGateways(settings localcluster.Options) localcluster.Options {
	settings.Ports = []string{gatewayPort}
	settings.Flags = slices.Concat([]string{"--hotkey-threshold", strconv.Itoa(max(o.Rate/100, 2))}, settings.Flags)
	return settings
}

// clientAddr returns where the clients reach a node.
func (l *local) clientAddr(node *localcluster.Node) string {
	if l.Gateway {
		return node.AddrOf(gatewayPort)
	}
	return node.Addr
}

// countLeasedReads notes each process's count, before a fault can end it.
func (l *local) countLeasedReads(ctx context.Context) {
	if !l.Gateway {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, node := range l.cluster.Nodes {
		if info, err := node.Info(ctx); err == nil {
			l.leasedReads[node.Pid()], _ = strconv.Atoi(info["leased_reads"])
		}
	}
}
