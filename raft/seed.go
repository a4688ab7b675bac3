package raft

import (
	"io"
	"path/filepath"

	hraft "github.com/hashicorp/raft"

	"flotilla/disk"
)

// CreateWithState is Create for a sole founder whose machine does not begin
// empty. The state is a snapshot that stands for the first entry. Since the log
// lacks that entry, any copy that is added later is sent the snapshot.
func CreateWithState(fsys disk.FS, dir string, id CopyID, writeState func(io.Writer) error) error {
	if err := fsys.MakeDir(dir); err != nil {
		return err
	}
	draft, err := newDraft(fsys, dir)
	if err != nil {
		return err
	}
	defer draft.discard()
	if err := writeState(draft); err != nil {
		return err
	}
	voters := hraft.Configuration{Servers: []hraft.Server{{ID: hraft.ServerID(id), Address: hraft.ServerAddress(id)}}}
	if _, err := draft.finish(snapshotLabel{Index: 1, Term: 1, Configuration: hraft.EncodeConfiguration(voters), ConfigurationIndex: 1}); err != nil {
		return err
	}
	if err := draft.publish(numberedPath(dir, snapshotPrefix, 1)); err != nil {
		return err
	}
	log := newLog(fsys, dir)
	defer log.close()
	if err := log.reset(2); err != nil {
		return err
	}
	if err := createVotes(filepath.Join(dir, votesFile), ballot{Copy: id, Term: 1}); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}
