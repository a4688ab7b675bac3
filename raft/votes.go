package raft

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"flotilla/disk"
)

const (
	votesFile    = "votes.db"
	votesVersion = 1
)

var ballotKey = []byte("ballot")

// ballot is all that a copy has promised. It is stored as one value, because
// the library writes a vote's term and candidate apart and a crash between the
// two would let the copy vote twice.
type ballot struct {
	Version   uint32 `json:"version"`
	Copy      CopyID `json:"copy"`
	Term      uint64 `json:"term"`
	VoteTerm  uint64 `json:"vote_term"`
	Candidate string `json:"candidate"`
}

// database is what the ballot is kept in. Bolt opens its own file, so tests stand here and not at disk.FS.
type database interface {
	Set(key, value []byte) error
	Close() error
}

// voteStore is the library's StableStore, in raft-boltdb.
type voteStore struct {
	bolt database
	// persevere repeats a write that the library cannot see fail.
	persevere func(write func() error)

	mu           sync.Mutex
	saved        ballot
	heldVoteTerm uint64
}

func openBolt(path string, options bbolt.Options) (*raftboltdb.BoltStore, error) {
	options.Timeout = time.Second
	return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &options})
}

func createVotes(path string, first ballot) error {
	bolt, err := openBolt(path, bbolt.Options{})
	if err != nil {
		return err
	}
	first.Version = votesVersion
	return errors.Join((&voteStore{bolt: bolt}).save(first), bolt.Close())
}

// openVotes copies the ballot to a new file. Only the ballot has a checksum, and
// damage to the rest of the old one would make bolt panic at some later write.
func openVotes(path string, owner CopyID) (*voteStore, error) {
	saved, err := readBallot(path)
	switch {
	case err != nil:
		return nil, err
	case saved.Version != votesVersion:
		return nil, disk.UnknownFormat(path, saved.Version)
	case saved.Copy != owner:
		return nil, fmt.Errorf("%s belongs to another node or cluster (copy %s, not %s)", path, saved.Copy, owner)
	}
	// On a full disk the old file has to do.
	if fresh := path + ".new"; os.RemoveAll(fresh) == nil && createVotes(fresh, saved) == nil {
		if err := disk.Publish(disk.OS{}, fresh, path); err != nil {
			return nil, err
		}
	}
	bolt, err := openBolt(path, bbolt.Options{})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return &voteStore{bolt: bolt, saved: saved}, nil
}

func readBallot(path string) (saved ballot, err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return saved, disk.Damage(path, "it is missing or empty")
	}
	// bolt trusts its pages, and panics or faults on bad ones.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = disk.Damage(path, "%v", cause)
		}
	}()
	bolt, err := openBolt(path, bbolt.Options{ReadOnly: true})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return saved, fmt.Errorf("%s is in use by another process", path)
	case errors.As(err, new(syscall.Errno)):
		return saved, fmt.Errorf("opening %s: %w", path, err)
	case err != nil:
		return saved, disk.Damage(path, "%v", err)
	}
	defer bolt.Close()
	value, err := bolt.Get(ballotKey)
	if err != nil || len(value) < 4 || le.Uint32(value) != crc32.Checksum(value[4:], castagnoli) || json.Unmarshal(value[4:], &saved) != nil {
		return saved, disk.Damage(path, "its record fails its checksum")
	}
	return saved, nil
}

// save writes twice: bolt falls back silently to its previous transaction when the page of its last one is damaged.
func (v *voteStore) save(next ballot) error {
	if next == v.saved {
		return nil
	}
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	value := append(le.AppendUint32(nil, crc32.Checksum(encoded, castagnoli)), encoded...)
	for range 2 {
		if err := v.bolt.Set(ballotKey, value); err != nil {
			return err
		}
	}
	v.saved = next
	return nil
}

func (v *voteStore) SetUint64(key []byte, value uint64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if string(key) == "LastVoteTerm" {
		v.heldVoteTerm = value
		return nil
	}
	next := v.saved
	next.Term = value
	v.persevere(func() error { return v.save(next) })
	return nil
}

func (v *voteStore) GetUint64(key []byte) (uint64, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if string(key) == "LastVoteTerm" {
		return v.saved.VoteTerm, nil
	}
	return v.saved.Term, nil
}

// Set records a vote: the candidate is the library's only value that is not a number.
func (v *voteStore) Set(_, candidate []byte) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	next := v.saved
	next.VoteTerm, next.Candidate = v.heldVoteTerm, string(candidate)
	return v.save(next)
}

func (v *voteStore) Get([]byte) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.saved.Candidate == "" {
		return nil, nil
	}
	return []byte(v.saved.Candidate), nil
}
