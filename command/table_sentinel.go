package command

import (
	"cmp"
	"slices"
	"strings"
)

func init() {
	row := func(word, since, summary string) *Spec {
		return &Spec{Name: "sentinel|" + word, Arity: 3, Flags: Admin | NoScript | OnlySentinel, Since: since, Syntax: "master-name", Summary: summary}
	}
	register(GroupSentinel, []*Spec{
		{Name: "sentinel", Arity: -2, Flags: Admin | OnlySentinel,
			Since: "2.8.4", Summary: "Finds the leader, on sentinel-port.", Subcommands: []*Spec{
				row("ckquorum", "2.8.4", "Says whether enough copies are up to elect a leader."),
				row("failover", "2.8.4", "Has another copy lead."),
				row("get-master-addr-by-name", "2.8.4", "Returns the leader's host and port."),
				row("master", "2.8.4", "Describes the leader."),
				row("replicas", "5.0.0", "Describes the other copies."),
				row("sentinels", "2.8.4", "Describes the other nodes that have a Sentinel port."),
				row("slaves", "2.8.0", "The older name of SENTINEL REPLICAS."),
				{Name: "sentinel|masters", Arity: 2, Flags: Admin | NoScript | OnlySentinel,
					Since: "2.8.4", Summary: "Describes the leader, in a list of one."},
				{Name: "sentinel|myid", Arity: 2, Flags: Admin | NoScript | OnlySentinel,
					Since: "6.2.0", Summary: "Returns the node's id."},
			}},
	})
}

// sentinelCommands are those of Redis's Sentinel, without SHUTDOWN, which would stop the data's node, and with QUIT.
var sentinelCommands = strings.Fields("acl auth client command hello info ping psubscribe publish punsubscribe quit role sentinel subscribe unsubscribe")

// Exists reports whether a Sentinel port has the command, or else whether the other ports do.
func (s *Spec) Exists(onSentinel bool) bool {
	if onSentinel {
		return slices.Contains(sentinelCommands, cmp.Or(s.Parent, s).Name)
	}
	return s.Flags&OnlySentinel == 0
}

// KeepTo makes a prepared request unknown unless its command exists on the port. It takes and returns Prepare's refusal.
func (r *Request) KeepTo(onSentinel bool, refusal string) string {
	if spec := findWord(nil, r.Args[0]); spec == nil || spec.Exists(onSentinel) {
		return refusal
	}
	r.Spec, r.Keys, r.CrossSlot = nil, 0, false
	return UnknownCommandError(r.Args)
}
