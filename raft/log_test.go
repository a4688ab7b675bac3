package raft

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	hraft "github.com/hashicorp/raft"

	"flotilla/disk"
	"flotilla/disk/disktest"
	"flotilla/internal/testseed"
)

// Small segments make the log roll, and recycle its files, every few entries.
const (
	smallMinBytes = 8 << 10
	smallMaxBytes = 16 << 10
	testDir       = "/copy"
)

func dataOf(index Index, term Term) []byte {
	random := rand.New(rand.NewPCG(uint64(index), uint64(term)))
	sizeBytes := [...]int{1, 40, 40, 600, 600, 5000, 5000, smallMaxBytes + 1000}[random.IntN(8)]
	return bytes.Repeat([]byte{byte(random.IntN(255) + 1)}, random.IntN(sizeBytes))
}

// files is a copy's log and snapshot, without the rest of it.
type files struct {
	*Group
	fs disk.FS
}

func createFiles(t testing.TB, fsys disk.FS) files {
	log := newLog(fsys, testDir)
	log.minBytes = smallMinBytes
	must(t, log.reset(1))
	log.close()
	f, err := openFiles(fsys)
	must(t, err)
	return f
}

// openFiles opens and reads everything, so that any damage shows.
func openFiles(fsys disk.FS) (files, error) {
	g := &Group{options: Options{FS: fsys, Dir: testDir}}
	label, err := newestSnapshot(fsys, testDir)
	if err != nil {
		return files{}, err
	}
	if g.snapshot.Store(&label); label.Index > 0 {
		file, err := g.openNewestSnapshot()
		if err != nil {
			return files{}, err
		}
		defer file.Close()
		if state, err := io.ReadAll(file); err != nil {
			return files{}, err
		} else if !bytes.Equal(state, dataOf(label.Index, label.Term)) {
			return files{}, errors.New("the snapshot has the wrong state")
		}
	}
	if g.log, err = openLog(fsys, testDir, label); err != nil {
		return files{}, err
	}
	g.log.minBytes, g.log.maxBytes = smallMinBytes, smallMaxBytes
	return files{g, fsys}, nil
}

func (f files) append(t testing.TB, term Term) Index {
	index := f.log.last() + 1
	must(t, f.log.StoreLog(&hraft.Log{Index: uint64(index), Term: uint64(term), Data: dataOf(index, term)}))
	return index
}

// saveSnapshot repeats each step until it succeeds.
func (f files) saveSnapshot(index Index, term Term) {
	for {
		draft, err := newDraft(f.fs, testDir)
		if err != nil {
			continue
		}
		_, _ = draft.Write(dataOf(index, term)) // finish reports it
		label, err := draft.finish(snapshotLabel{Index: index, Term: term})
		for err == nil && f.adoptSnapshot(draft, label) != nil {
		}
		if draft.discard(); err == nil {
			return
		}
	}
}

// terms reads the whole log, and checks each entry's data.
func (f files) terms() (map[Index]Term, error) {
	terms := map[Index]Term{}
	for index := f.log.first; index <= f.log.last(); index++ {
		r, err := f.log.read(index)
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(r.Data, dataOf(index, r.Term)) {
			return nil, fmt.Errorf("entry %d has the wrong data", index)
		}
		terms[index] = r.Term
	}
	return terms, nil
}

// logModel drives a log as a follower would, and knows what a crash may leave of it.
type logModel struct {
	t      *testing.T
	random *rand.Rand
	files
	disk *disktest.FS

	term Term
	// histories are the sequences of terms, from entry 1 on, that the disk may hold a part of. The last is the present one.
	histories [][]Term
	promised  Index // the present history is durable up to here
	committed Index
}

func (m *logModel) history() []Term { return m.histories[len(m.histories)-1] }

// fork starts a history that departs from the present one after index.
func (m *logModel) fork(index Index, more ...Term) {
	m.histories = append(m.histories, append(slices.Clone(m.history()[:index]), more...))
	m.promised = min(m.promised, index)
}

// check opens a disk, and returns the history that it holds.
func (m *logModel) check(fsys *disktest.FS, when string) (files, []Term) {
	f, err := openFiles(fsys)
	if err != nil {
		m.t.Fatalf("%s: %v", when, err)
	}
	terms, err := f.terms()
	if err != nil {
		m.t.Fatalf("%s: %v", when, err)
	}
	label, last := f.snapshot.Load(), f.log.last()
	if last < max(m.promised, label.Index) || f.log.first > label.Index+1 {
		m.t.Fatalf("%s: the log is %d to %d after snapshot %d, and %d was durable", when, f.log.first, last, label.Index, m.promised)
	}
	if label.Index > 0 {
		terms[label.Index] = label.Term
	}
	for _, history := range slices.Backward(m.histories) {
		matches := Index(len(history)) >= last && slices.Equal(history[:m.promised], m.history()[:m.promised])
		for index, term := range terms {
			matches = matches && history[index-1] == term
		}
		if matches {
			return f, history[:last]
		}
	}
	m.t.Fatalf("%s: the log %v is none of %v", when, terms, m.histories)
	return files{}, nil
}

// watch loses power before every step, on a copy of the disk, and fails some steps.
func (m *logModel) watch(failureRate float64) {
	m.disk.Intercept(func(op disktest.Op, path string) error {
		found, when := m.disk.AfterPowerLoss(m.random), fmt.Sprintf("power lost before %s %s", op, path)
		if m.random.IntN(8) == 0 { // and again during the recovery
			found.Intercept(func(disktest.Op, string) error {
				m.check(found.AfterPowerLoss(m.random), when+", and in the recovery")
				return nil
			})
		}
		m.check(found, when)
		if m.random.Float64() < failureRate {
			return syscall.EIO
		}
		return nil
	})
}

func (m *logModel) between(low, high Index) Index { return low + Index(m.random.IntN(int(high-low)+1)) }

func (m *logModel) appendSome() {
	for range 1 + m.random.IntN(4) {
		m.append(m.t, m.term)
		m.histories[len(m.histories)-1] = append(m.history(), m.term)
	}
}

func (m *logModel) step(failureRate float64) {
	last := m.log.last()
	switch choice := m.random.IntN(20); {
	case choice < 9:
		m.appendSome()
		if index := m.between(last+1, m.log.last()); m.log.flush(index) == nil {
			m.promised = index
		}
	case choice < 11:
		if m.log.seal() == nil {
			m.promised = last
		}
	case choice < 14 && last > m.committed: // a new leader's entries conflict
		from := m.between(m.committed+1, last)
		m.fork(from - 1)
		must(m.t, m.log.DeleteRange(uint64(from), uint64(last)))
		m.term++
		m.appendSome()
	case choice < 17 && last > m.committed: // entries may be applied before they are durable here
		m.committed = m.between(m.committed+1, last)
		m.saveSnapshot(m.committed, m.history()[m.committed-1])
		m.promised = max(m.promised, m.committed)
		_ = m.log.compact(m.between(1, m.committed))
	case choice < 18: // a leader's snapshot of an entry that the log lacks
		shared := m.between(m.committed, last)
		m.term++
		m.committed = m.between(shared+1, last+3)
		m.fork(shared, slices.Repeat([]Term{m.term}, int(m.committed-shared))...)
		m.saveSnapshot(m.committed, m.term)
		m.promised = m.committed
		for m.log.reset(m.committed+1) != nil {
		}
	default:
		m.disk.Intercept(nil)
		if m.log.close(); m.disk.OpenFiles() > 0 {
			m.t.Fatalf("%d files are left open", m.disk.OpenFiles())
		}
		if choice == 18 { // otherwise only the process dies
			m.disk = m.disk.PowerOff(m.random)
		}
		var history []Term
		m.files, history = m.check(m.disk, "after a restart")
		m.histories, m.promised = [][]Term{slices.Clone(history)}, m.log.last()
		m.term++
		m.watch(failureRate)
	}
}

func TestLogSurvivesPowerLossAtEveryStep(t *testing.T) {
	for _, failureRate := range []float64{0, 0.1} {
		t.Run(fmt.Sprint("failure rate ", failureRate), func(t *testing.T) {
			random := testseed.Random(t)
			for range 6 {
				m := &logModel{t: t, random: random, disk: disktest.New(), term: 1, histories: [][]Term{nil}}
				m.files = createFiles(t, m.disk)
				m.watch(failureRate)
				for range 50 {
					m.step(failureRate)
				}
			}
		})
	}
}

// stoppedCopy returns the disk of a copy that has a snapshot, a truncation and several segments, and what its log holds.
func stoppedCopy(t *testing.T) (*disktest.FS, map[Index]Term) {
	fsys := disktest.New()
	f := createFiles(t, fsys)
	for range 30 {
		must(t, f.log.flush(f.append(t, 1)))
	}
	must(t, f.log.DeleteRange(28, 30))
	must(t, f.log.flush(f.append(t, 2)))
	f.log.abandonTail()
	for range 10 {
		must(t, f.log.flush(f.append(t, 2)))
	}
	f.saveSnapshot(15, 1)
	must(t, errors.Join(f.log.compact(15), f.log.seal(), fsys.SyncDir(testDir)))
	terms, err := f.terms()
	must(t, err)
	f.log.close()
	return fsys, terms
}

// checkHarmlessOrReported reports whether the damage was noticed.
func checkHarmlessOrReported(t *testing.T, fsys disk.FS, want map[Index]Term, damage string) bool {
	t.Helper()
	f, err := openFiles(fsys)
	if disk.IsDamage(err) {
		return true
	}
	must(t, err)
	terms, err := f.terms()
	must(t, err)
	want = maps.Clone(want)
	maps.DeleteFunc(want, func(index Index, _ Term) bool { return index < f.log.first && index <= f.snapshot.Load().Index })
	if !maps.Equal(terms, want) {
		t.Fatalf("%s went unnoticed: the log is %v, not %v", damage, terms, want)
	}
	return false
}

func TestFlippedBitIsHarmlessOrReported(t *testing.T) {
	random := testseed.Random(t)
	fsys, terms := stoppedCopy(t)
	names, _ := fsys.List(testDir)
	for _, name := range names {
		isSnapshot := strings.HasPrefix(name, snapshotPrefix)
		if !isSnapshot && !strings.HasPrefix(name, segmentPrefix) {
			continue
		}
		path := filepath.Join(testDir, name)
		sizeBytes := int64(len(readFile(t, fsys, path)))
		for i := range int64(150) {
			bit := random.Int64N(sizeBytes * 8)
			if i < 2*recordHeaderBytes { // each byte of the headers or the trailer
				if bit = i*8 + bit%8; isSnapshot {
					bit = sizeBytes*8 - 1 - bit
				}
			}
			damaged := fsys.AfterPowerLoss(random)
			damaged.FlipBit(path, bit)
			if noticed := checkHarmlessOrReported(t, damaged, terms, fmt.Sprint("bit ", bit, " of ", name)); isSnapshot && !noticed {
				t.Fatalf("bit %d of %s is not checked", bit, name)
			}
		}
	}
}

func TestMissingOrShortFileIsHarmlessOrReported(t *testing.T) {
	random := testseed.Random(t)
	fsys, terms := stoppedCopy(t)
	names, _ := fsys.List(testDir)
	for _, name := range names {
		path, damaged := filepath.Join(testDir, name), fsys.AfterPowerLoss(random)
		content := readFile(t, damaged, path)
		must(t, damaged.Remove(path))
		checkHarmlessOrReported(t, damaged, terms, "the loss of "+name)

		damaged = fsys.AfterPowerLoss(random)
		writeFile(t, damaged, path, content[:len(content)/2])
		checkHarmlessOrReported(t, damaged, terms, "the loss of half of "+name)
	}
}

func TestDamageAfterOpeningIsReported(t *testing.T) {
	fsys, _ := stoppedCopy(t)
	f, err := openFiles(fsys)
	must(t, err)
	info := f.log.infoLocked(20)
	fsys.FlipBit(numberedPath(testDir, segmentPrefix, info.segment), int64(info.offset+24)*8)
	if _, err := f.log.read(20); !disk.IsDamage(err) {
		t.Errorf("reading the entry: %v", err)
	}
}

func TestUnappliedEntriesStayCachedWithinALimit(t *testing.T) {
	l := &segmentLog{first: 1, applied: new(atomic.Uint64), configurations: map[Index][]byte{}}
	chunk := make([]byte, 1<<20-entryWeightBytes)
	flushUpTo := func(last Index) (cachedBytes int) {
		for l.last() < last {
			must(t, l.StoreLog(&hraft.Log{Index: uint64(l.last() + 1), Term: 1, Data: chunk}))
		}
		l.durable = last
		l.evictLocked(cacheBytes)
		return l.cachedBytes
	}
	if cached := flushUpTo(20); cached != 20<<20 {
		t.Errorf("%d bytes of a large write are cached before it is applied", cached)
	}
	l.applied.Store(20)
	if cached := flushUpTo(20); cached != cacheBytes {
		t.Errorf("%d bytes are cached afterwards", cached)
	}
	if cached := flushUpTo(200); cached != unappliedCacheBytes {
		t.Errorf("%d bytes are cached for a machine that is far behind", cached)
	}
}

func TestLogStaysBounded(t *testing.T) {
	fsys := disktest.New()
	f := createFiles(t, fsys)
	for round := range 10 {
		for range 500 {
			f.append(t, 1)
		}
		must(t, f.log.flush(f.log.last()))
		if f.log.cachedBytes > cacheBytes {
			t.Fatalf("%d bytes are cached", f.log.cachedBytes)
		}
		if round >= 5 {
			must(t, f.log.compact(f.log.last()))
		}
	}
	names, _ := fsys.List(testDir)
	if len(names) > maxSpares+2 || len(f.log.entries) > 50 || len(f.log.cache) > 50 || fsys.OpenFiles() > 2 {
		t.Errorf("it keeps %d entries and %d open files of %v", len(f.log.entries), fsys.OpenFiles(), names)
	}
}

func TestEntryLargerThanTheBuffer(t *testing.T) {
	fsys, data := disktest.New(), bytes.Repeat([]byte("large"), appendBufferBytes/4)
	f := createFiles(t, fsys)
	f.append(t, 1)
	must(t, f.log.StoreLog(&hraft.Log{Index: 2, Term: 1, Data: data}))
	must(t, f.log.flush(f.append(t, 1)))
	f, err := openFiles(fsys.PowerOff(testseed.Random(t)))
	must(t, err)
	if r, err := f.log.read(2); err != nil || !bytes.Equal(r.Data, data) || f.log.last() != 3 {
		t.Errorf("read %d bytes, error %v; the last entry is %d", len(r.Data), err, f.log.last())
	}
}

func readFile(t testing.TB, fsys disk.FS, path string) []byte {
	file, err := fsys.Open(path)
	must(t, err)
	defer file.Close()
	content, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
	must(t, err)
	return content
}

func writeFile(t testing.TB, fsys disk.FS, path string, content []byte) {
	file, err := fsys.Create(path, 0)
	must(t, err)
	_, err = file.WriteAt(content, 0)
	must(t, errors.Join(err, file.Close()))
}
