package raft

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"flotilla/disk"
	"flotilla/internal/testseed"
)

func openTestVotes(t testing.TB, path string) *voteStore {
	v, err := openVotes(path, "a")
	must(t, err)
	v.persevere = func(write func() error) { must(t, write()) }
	return v
}

// vote stores a term and a vote in it, as the library does.
func (v *voteStore) vote(term uint64, candidate string) error {
	return errors.Join(v.SetUint64([]byte("CurrentTerm"), term), v.SetUint64([]byte("LastVoteTerm"), term), v.Set([]byte("LastVoteCand"), []byte(candidate)))
}

func TestHalfAVoteIsNotStored(t *testing.T) {
	path := filepath.Join(t.TempDir(), votesFile)
	must(t, createVotes(path, ballot{Copy: "a"}))
	v := openTestVotes(t, path)
	must(t, errors.Join(v.vote(4, "b"), v.SetUint64([]byte("CurrentTerm"), 5), v.SetUint64([]byte("LastVoteTerm"), 5), v.bolt.Close()))

	v = openTestVotes(t, path)
	defer v.bolt.Close()
	term, _ := v.GetUint64([]byte("CurrentTerm"))
	voteTerm, _ := v.GetUint64([]byte("LastVoteTerm"))
	candidate, _ := v.Get([]byte("LastVoteCand"))
	if term != 5 || voteTerm != 4 || string(candidate) != "b" {
		t.Errorf("in term %d, it has voted for %q in term %d", term, candidate, voteTerm)
	}
}

// Damage has a copy set aside and rebuilt, so nothing else may pass for it.
func TestWhatCountsAsDamageToVotes(t *testing.T) {
	path := filepath.Join(t.TempDir(), votesFile)
	if _, err := openVotes(path, "a"); !disk.IsDamage(err) {
		t.Errorf("missing: %v", err)
	}
	must(t, createVotes(path, ballot{Copy: "a"}))
	if _, err := openVotes(path, "b"); err == nil || disk.IsDamage(err) {
		t.Errorf("another copy's: %v", err)
	}
	v := openTestVotes(t, path)
	if _, err := openVotes(path, "a"); err == nil || disk.IsDamage(err) {
		t.Errorf("in use: %v", err)
	}
	must(t, errors.Join(v.save(ballot{Version: votesVersion + 1, Copy: "a"}), v.bolt.Close()))
	if _, err := openVotes(path, "a"); err == nil || disk.IsDamage(err) {
		t.Errorf("a later release's: %v", err)
	}
	for _, sizeBytes := range []int64{5000, 100, 0} {
		must(t, os.Truncate(path, sizeBytes))
		if _, err := openVotes(path, "a"); !disk.IsDamage(err) {
			t.Errorf("cut to %d bytes: %v", sizeBytes, err)
		}
	}
}

func TestFlippedBitInVotesIsHarmlessOrReported(t *testing.T) {
	random, dir := testseed.Random(t), t.TempDir()
	path := filepath.Join(dir, votesFile)
	must(t, createVotes(path, ballot{Copy: "a"}))
	v := openTestVotes(t, path)
	must(t, errors.Join(v.vote(4, "b"), v.vote(5, "c"), v.bolt.Close()))
	intact, err := os.ReadFile(path)
	must(t, err)

	// Nearly all that matters is at the start of a page.
	pageBytes := os.Getpagesize()
	for trial := range 150 {
		bit := random.IntN(min(6, len(intact)/pageBytes))*pageBytes*8 + random.IntN(8*[...]int{16, 64, 300}[trial%3])
		intact[bit/8] ^= 1 << (bit % 8)
		path := numberedPath(dir, "damaged-", uint64(trial))
		must(t, os.WriteFile(path, intact, 0o600))
		intact[bit/8] ^= 1 << (bit % 8)

		found, err := openVotes(path, "a")
		if disk.IsDamage(err) {
			continue
		}
		if err != nil || found.saved != v.saved {
			t.Fatalf("bit %d: found %+v, error %v", bit, found, err)
		}
		found.persevere = v.persevere
		must(t, errors.Join(found.vote(6, "d"), found.bolt.Close()))
		found = openTestVotes(t, path)
		if must(t, found.bolt.Close()); found.saved.Candidate != "d" {
			t.Fatalf("bit %d: a later vote is lost", bit)
		}
	}
}

// hookedDatabase runs each transaction through a hook.
type hookedDatabase struct {
	database
	around func(set func() error) error
}

func (d hookedDatabase) Set(key, value []byte) error {
	return d.around(func() error { return d.database.Set(key, value) })
}

// tornImage is what a power loss may leave of a transaction. Bolt writes its data pages and syncs them,
// and only then writes one of the two meta pages at the file's start.
func tornImage(random *rand.Rand, before, after []byte) []byte {
	const sectorBytes = 512
	image, metaBytes := append(slices.Clone(before), make([]byte, len(after)-len(before))...), 2*os.Getpagesize()
	from, to := metaBytes, len(after)
	if hasSyncedData := random.IntN(2) == 0; hasSyncedData {
		copy(image[metaBytes:], after[metaBytes:])
		from, to = 0, metaBytes
	}
	for at := from; at < to; at += sectorBytes {
		if sector := after[at : at+sectorBytes]; random.IntN(2) == 0 {
			copy(image[at:], sector)
		} else if random.IntN(4) == 0 && !bytes.Equal(image[at:at+sectorBytes], sector) {
			copy(image[at:], sector[:random.IntN(128)])
		}
	}
	return image
}

func TestVotesSurvivePowerLossAtEveryStep(t *testing.T) {
	t.Parallel()
	random, dir := testseed.Random(t), t.TempDir()
	path, found := filepath.Join(dir, votesFile), filepath.Join(dir, "found")
	must(t, createVotes(path, ballot{Copy: "a"}))
	v := openTestVotes(t, path)
	defer v.bolt.Close()
	read := func() []byte {
		image, err := os.ReadFile(path)
		must(t, err)
		return image
	}
	var images [][]byte
	v.bolt = hookedDatabase{v.bolt, func(set func() error) error {
		before := read()
		err := set()
		for range 6 {
			images = append(images, tornImage(random, before, read()))
		}
		return err
	}}
	for term := range uint64(3) {
		old, next := v.saved, ballot{Version: votesVersion, Copy: "a", Term: term + 1, VoteTerm: term + 1, Candidate: fmt.Sprint("candidate ", term)}
		images = nil
		must(t, v.save(next))
		for i, image := range append(images, read()) {
			// The power may also have failed while an earlier start was copying the ballot.
			must(t, errors.Join(os.WriteFile(found, image, 0o600), os.WriteFile(found+".new", image[:random.IntN(len(image))], 0o600)))
			reopened := openTestVotes(t, found)
			if must(t, reopened.bolt.Close()); reopened.saved != next && (reopened.saved != old || i == len(images)) {
				t.Fatalf("image %d of %d holds %+v, between %+v and %+v", i, len(images), reopened.saved, old, next)
			}
		}
	}
}

func TestNobodyLeadsUntilAMajorityHasStoredItsVotes(t *testing.T) {
	for name, trouble := range map[string]func(mended <-chan struct{}) error{
		"failing": func(<-chan struct{}) error { return syscall.EIO },
		"hanging": func(mended <-chan struct{}) error { <-mended; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "a", "b", "c")
			committed, leader := c.commit(1), c.leader()
			survivors, mended := c.others(leader), make(chan struct{})
			mend := sync.OnceFunc(func() { close(mended) })
			defer mend()
			var isTroubled atomic.Bool
			votes := survivors[0].votes
			votes.mu.Lock()
			storedTerm := Term(votes.saved.Term)
			votes.bolt = hookedDatabase{votes.bolt, func(set func() error) error {
				select {
				case <-mended:
				default:
					isTroubled.Store(true)
					if err := trouble(mended); err != nil {
						return err
					}
				}
				return set()
			}}
			votes.mu.Unlock()

			c.stop(leader)
			eventually(t, "an election", isTroubled.Load)
			time.Sleep(2 * electionTimeout)
			for _, m := range survivors {
				if status := m.Status(); status.Leading && status.Term > storedTerm {
					t.Fatalf("%s leads on a vote that is not stored", m.ID())
				}
			}
			mend()
			c.converge(committed)
		})
	}
}
