package raft

import hraft "github.com/hashicorp/raft"

// FirstIndex returns the oldest entry that the log still has, or the next that it will get.
func (g *Group) FirstIndex() Index {
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	return g.log.first
}

// ReadApplied returns the data of an entry that the Machine has been given, or nil for one of Raft's own.
// It fails once the entry has been compacted away.
func (g *Group) ReadApplied(index Index) ([]byte, error) {
	r, err := g.log.read(index)
	// For a moment, an installed snapshot lies beside the log that it replaces.
	if label := g.snapshot.Load(); index <= label.Index && g.log.termOf(label.Index) != label.Term {
		return nil, errGone
	}
	if err != nil || r.kind != hraft.LogCommand {
		return nil, err
	}
	return r.Data, nil
}

// Seizures is a number that grows with every Seize before the term. Across one, committed entries may be lost.
func (t Term) Seizures() uint64 { return uint64(t / seizedTerms) }
