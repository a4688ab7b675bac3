package replica

import (
	"bytes"

	"flotilla/psync"
	"flotilla/resp"
	"flotilla/script"
	"flotilla/shard"
)

// changeFunctions applies the open unit's FUNCTION commands. The libraries are in the cluster's layout, not in the shard's
// log, so a failover can have the unit come again. It is therefore made repeatable, and all before it is committed first.
func (a *applier) changeFunctions() error {
	defer func() { a.functions = nil }()
	if err := a.flush(); err != nil {
		return err
	}
	if err := a.inflow.Record(func(*shard.Upstream) {}); err != nil {
		return err
	}
	return a.Host.UpdateLibraries(func(libraries *script.Libraries) (*script.Libraries, error) {
		for _, r := range a.functions {
			r.Args = psync.RepeatableFunction(r.Args)
			reply := resp.Writer{Proto: 2}
			libraries = libraries.Execute(&r, &reply)
			if refusal, failed := bytes.CutPrefix(reply.Buf, []byte("-")); failed && r.Spec.Name != "function|delete" {
				return nil, a.cannotApply(&r, string(bytes.TrimSpace(refusal)))
			}
		}
		return libraries, a.inflow.Context().Err()
	})
}
