package replica

import (
	"bytes"
	"slices"

	"flotilla/command"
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
			r.Args = repeatable(&r)
			reply := resp.Writer{Proto: 2}
			libraries = libraries.Execute(&r, &reply)
			if refusal, failed := bytes.CutPrefix(reply.Buf, []byte("-")); failed && r.Spec.Name != "function|delete" {
				return nil, a.cannotApply(&r, string(bytes.TrimSpace(refusal)))
			}
		}
		return libraries, a.inflow.Context().Err()
	})
}

// repeatable returns arguments with which a command that succeeded on the source succeeds twice. A DELETE only finds nothing.
func repeatable(r *command.Request) [][]byte {
	replace, last := []byte("REPLACE"), r.Args[len(r.Args)-1]
	switch {
	case r.Spec.Name == "function|load":
		return slices.Insert(slices.Clone(r.Args), 2, replace)
	case r.Spec.Name == "function|restore" && !bytes.EqualFold(last, []byte("flush")):
		return append(slices.Clone(r.Args[:3]), replace)
	}
	return r.Args
}
