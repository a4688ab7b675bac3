package cluster

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"flotilla/disk"
	"flotilla/raft"
)

const (
	recordFile    = "node.json"
	recordVersion = 1
	lockFile      = "node.lock"
)

// record is what a node keeps outside its Raft groups. With it, the node can
// serve its shards and find its peers even if the metadata group has no quorum.
type record struct {
	Node   NodeID  `json:"node"`
	Starts uint64  `json:"starts"`
	Layout *Layout `json:"layout,omitempty"` // nil while the node is blank
	// Copies has the groups whose directories have been completely made, and Rebuilds how often each was made anew.
	Copies    map[GroupID]bool    `json:"copies"`
	Rebuilds  map[GroupID]int     `json:"rebuilds"`
	Addresses map[NodeID]Address  `json:"addresses"`
	Baselines map[string]baseline `json:"baselines"`
	Declared  declaration         `json:"declared,omitzero"`
	// Inherited has the sizes, by name, of Redis's files beside which the node first started.
	Inherited map[string]int64 `json:"inherited,omitempty"`
	// Dumps counts the RDB files that the node has saved.
	Dumps uint64 `json:"dumps,omitempty"`
	// Meeting is set while a lone node changes clusters, and FormerRebuilds has the Rebuilds of the clusters that it has left.
	Meeting        *meeting                   `json:"meeting,omitempty"`
	FormerRebuilds map[string]map[GroupID]int `json:"former_rebuilds,omitempty"`
}

// recordEnvelope is the file's content. The checksum covers the bytes of Record.
type recordEnvelope struct {
	Version uint32          `json:"version"`
	CRC     uint32          `json:"crc"`
	Record  json.RawMessage `json:"record"`
}

// lockDir makes the data directory, and holds it until the returned file is closed.
func lockDir(fsys disk.FS, dir string) (*os.File, error) {
	if _, err := os.Stat(dir); err != nil {
		if err := fsys.MakeDir(dir); err != nil {
			return nil, fmt.Errorf("making the data directory: %w", err)
		}
	}
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("opening the data directory: %w", err)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("the data directory %s is locked by another process; give each node its own with --dir: %w", dir, err)
	}
	return file, nil
}

// loadRecord reads the node's record, or makes up a new node in a directory that holds no data.
func loadRecord(fsys disk.FS, dir string) (*record, error) {
	r := &record{Copies: map[GroupID]bool{}, Rebuilds: map[GroupID]int{}, Addresses: map[NodeID]Address{}, Baselines: map[string]baseline{}}
	path := filepath.Join(dir, recordFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		var id [20]byte
		_, _ = rand.Read(id[:]) // cannot fail
		r.Node = NodeID(hex.EncodeToString(id[:]))
		return r, checkBlank(fsys, dir)
	}
	if err != nil {
		return nil, err
	}
	var envelope recordEnvelope
	if json.Unmarshal(content, &envelope) != nil || crc32.ChecksumIEEE(envelope.Record) != envelope.CRC || envelope.Record == nil {
		return nil, disk.Damage(path, "it fails its checksum")
	}
	if envelope.Version != recordVersion {
		return nil, disk.UnknownFormat(path, envelope.Version)
	}
	return r, json.Unmarshal(envelope.Record, r)
}

// checkBlank refuses to start empty beside the copies of a node that has lost its record.
func checkBlank(fsys disk.FS, dir string) error {
	names, err := fsys.List(dir)
	for _, name := range names {
		inside, _ := fsys.List(filepath.Join(dir, name))
		if slices.ContainsFunc(inside, raft.IsOwnFile) && (GroupID(name) == MetadataGroup || GroupID(name).shard().Group() == GroupID(name)) {
			return disk.Damage(filepath.Join(dir, recordFile), "it is missing, though %s is there", name)
		}
	}
	return err
}

func (r *record) encode() ([]byte, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return json.Marshal(recordEnvelope{Version: recordVersion, CRC: crc32.ChecksumIEEE(body), Record: body})
}

// save writes the record if it has changed. The caller does not hold n.mu.
func (n *Node) save() error {
	n.saveMu.Lock()
	defer n.saveMu.Unlock()
	n.mu.Lock()
	if !n.unsaved {
		n.mu.Unlock()
		return nil
	}
	content, err := n.record.encode()
	n.unsaved = false
	n.mu.Unlock()
	if err == nil {
		err = replaceFile(n.fs, filepath.Join(n.start.Dir, recordFile), append(content, '\n'))
	}
	if err != nil {
		n.mu.Lock()
		n.unsaved = true
		n.mu.Unlock()
	}
	return err
}

// edit changes the record and saves it.
func (n *Node) edit(change func(*record)) error {
	n.mu.Lock()
	change(n.record)
	n.unsaved = true
	n.mu.Unlock()
	return n.save()
}

func replaceFile(fsys disk.FS, path string, content []byte) error {
	draft := path + ".new"
	file, err := fsys.Create(draft, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, 0)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return disk.Publish(fsys, draft, path)
}
