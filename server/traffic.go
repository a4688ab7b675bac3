package server

import (
	"flotilla/command"
	"flotilla/observe"
)

// Traffic returns the figures of INFO that concern clients, for the metrics and the status page.
func (s *Server) Traffic() observe.Traffic {
	s.mu.Lock()
	clients := len(s.conns)
	s.mu.Unlock()
	t := observe.Traffic{
		Clients: clients, MaxClients: s.settings.Load().clientLimit,
		Connections: s.stats.connections.Load(), RejectedConnections: s.stats.rejectedConnections.Load(),
		InputLimitDrops: s.stats.inputLimitDrops.Load(), OutputLimitDrops: s.stats.outputLimitDrops.Load(),
		InputBytes: s.stats.inputBytes.Load(), OutputBytes: s.stats.outputBytes.Load(),
		UncertainWrites: s.stats.uncertainWrites.Load(), CommandsPerSecond: s.stats.commands.perSecond.Load(),
		Commands: map[string]*observe.Command{}, Errors: s.commands.Errors(), SlowLog: &s.slowLog,
	}
	for _, spec := range command.All() {
		if counts := s.commands.Sum(spec.ID); counts != nil {
			t.Commands[spec.Name] = counts
		}
	}
	return t
}
