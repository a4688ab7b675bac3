package cluster

import (
	"maps"
	"slices"

	"go.uber.org/zap"

	"flotilla/command"
	"flotilla/config"
	"flotilla/shard"
)

// baseline is a directive's start-up value when this node first saw an override
// of it. Once the node starts with another value, that override no longer applies here.
type baseline struct {
	Version uint64 `json:"version"`
	Value   []byte `json:"value"`
	Void    bool   `json:"void,omitempty"`
}

// Config returns the settings in force: those of the start, under those of CONFIG SET.
func (n *Node) Config() *config.Config { return n.config.Load() }

// SetConfig changes settings on every node. It changes nothing if any of them is wrong.
func (n *Node) SetConfig(settings ...config.Setting) error {
	changed, err := n.Config().With(settings...)
	if err != nil {
		return err
	}
	return n.Update(func(l *Layout) error {
		for _, setting := range settings {
			// Stored whole and under its own name: a setting may be an alias, or give only part of the value.
			canonical := changed.Canonical(setting.Name)
			if canonical.Name == "copies" {
				l.Copies = changed.Copies
			}
			if canonical.Name == "requirepass" {
				users, history := n.usersUnder(l)
				if err := n.replaceUsers(l, users.With(users.Default().WithPassword(changed.RequirePass)), history); err != nil {
					return err
				}
			}
			l.Settings[canonical.Name] = Override{
				Value: []byte(canonical.Value), Version: l.Version, AtStart: []byte(n.start.Canonical(canonical.Name).Value),
			}
		}
		return nil
	})
}

// configure works out the settings in force, and passes them on.
func (n *Node) configure() {
	c := n.start
	var libraries [][]byte
	n.mu.Lock()
	if l := n.record.Layout; l != nil {
		libraries = l.Libraries
		for _, name := range slices.Sorted(maps.Keys(l.Settings)) {
			if override := l.Settings[name]; n.appliesLocked(name, override) {
				if changed, err := c.With(config.Setting{Name: name, Value: string(override.Value)}); err == nil {
					c = changed
				} else {
					n.logger.Warn("a value from CONFIG SET does not apply on this node", zap.Error(err))
				}
			}
		}
	}
	n.mu.Unlock()
	n.config.Store(c)
	n.latency.SetThreshold(c.LatencyThreshold)
	n.shardSettings.Store(&shard.Settings{
		Async: c.Durability == config.Async, Eviction: evictionOf(c), HotKeyRate: c.HotKeyRate,
		ReplicaOf: c.ReplicaOf, NeedsLink: !c.ServesStaleData,
		Commands: &command.Settings{MaxBulkBytes: c.MaxBulkBytes, StreamNodeEntries: c.StreamNodeEntries},
	})
	n.host.Configure(c, libraries)
	n.enactUsers()
}

func (n *Node) appliesLocked(name string, override Override) bool {
	known, atStart := n.record.Baselines[name], n.start.Canonical(name).Value
	if known.Version != override.Version {
		known, n.unsaved = baseline{Version: override.Version, Value: []byte(atStart)}, true
	} else if !known.Void && string(known.Value) != atStart {
		known.Void, n.unsaved = true, true
	}
	n.record.Baselines[name] = known
	return !known.Void
}

// inheritBaselines keeps a joining node from reviving an override that a changed start-up value has ended on the others.
func (n *Node) inheritBaselines(l *Layout) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, override := range l.Settings {
		n.record.Baselines[name] = baseline{Version: override.Version, Value: override.AtStart}
	}
}
