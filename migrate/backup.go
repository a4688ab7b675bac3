package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"flotilla/cluster"
	"flotilla/disk"
	"flotilla/rdb"
	"flotilla/slots"
)

// A backup is a directory. It counts once it has its manifest, which lists the other files.
const (
	backupFormat  = 1
	manifestName  = "manifest.json"
	functionsName = "functions.rdb"
	usersName     = "users.acl"

	partialPrefix = ".partial-"
	// seriesLayout names the backups of a series, so that they sort by age.
	seriesLayout = "2006-01-02T15-04-05.000Z"
)

// Manifest describes a backup.
type Manifest struct {
	Format  int       `json:"format"`
	Program string    `json:"flotilla_version"`
	Cluster string    `json:"cluster"`
	Started time.Time `json:"started"`

	Shards    []SavedShard `json:"shards"`
	Functions SavedFile    `json:"functions"`
	Users     SavedFile    `json:"users"`
}

// SavedFile is a file of a backup.
type SavedFile struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
	Count  int64  `json:"count"` // of keys, libraries or users
}

// SavedShard is an RDB file with a shard's keys. Only those in Slots belong to the backup.
type SavedShard struct {
	SavedFile
	Slots slots.Ranges `json:"slots"`
	At    time.Time    `json:"at"`
}

// Saved describes a finished backup.
type Saved struct {
	Dir       string   `json:"dir"`
	Bytes     int64    `json:"bytes"`
	Keys      int64    `json:"keys"`
	Libraries int64    `json:"function_libraries"`
	Users     int64    `json:"users"`
	Removed   []string `json:"removed,omitempty"` // older backups
}

// Backup saves the cluster in dir, which must be new or empty. If keep is above 0, dir instead
// holds a series: the backup goes into a new directory there, and only the newest keep stay.
func (c *Cluster) Backup(ctx context.Context, dir string, keep int) (saved Saved, err error) {
	lock, err := claimDir(dir, keep > 0)
	if err != nil {
		return saved, err
	}
	defer lock.Close()
	partial, err := os.MkdirTemp(dir, partialPrefix)
	if err != nil {
		return saved, err
	}
	defer os.RemoveAll(partial)
	m, err := c.saveInto(ctx, partial)
	if err != nil {
		return saved, err
	}
	saved = Saved{Dir: dir, Bytes: m.Functions.Bytes + m.Users.Bytes, Libraries: m.Functions.Count, Users: m.Users.Count}
	names := []string{functionsName, usersName}
	for _, s := range m.Shards {
		saved.Keys, saved.Bytes, names = saved.Keys+s.Count, saved.Bytes+s.Bytes, append(names, s.Name)
	}
	if keep > 0 {
		saved.Dir = filepath.Join(dir, m.Started.Format(seriesLayout))
		if err = disk.Publish(disk.OS{}, partial, saved.Dir); err == nil {
			saved.Removed, err = prune(dir, saved.Dir, keep)
		}
	} else {
		for _, name := range append(names, manifestName) { // dir itself may be a mount point, which cannot be replaced
			if err == nil {
				err = disk.Publish(disk.OS{}, filepath.Join(partial, name), filepath.Join(dir, name))
			}
		}
	}
	if err != nil {
		return saved, err
	}
	if err := c.askAny(func(addr string) error { return c.at(addr).Do(ctx, "FLOTILLA", "BACKEDUP").Err() }); err != nil {
		c.report.Say("The backup is complete, but the cluster has not recorded its time: %v.", err)
	}
	return saved, nil
}

// claimDir locks dir against other backups, and clears away what interrupted ones have left.
func claimDir(dir string, isSeries bool) (lock *os.File, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if lock, err = os.Open(dir); err != nil {
		return nil, err
	}
	// A file system without locks can still hold backups.
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another backup is being written to %s", dir), lock.Close())
	}
	names, err := lock.Readdirnames(0)
	for _, name := range names {
		switch {
		case err != nil, name == "lost+found":
		case strings.HasPrefix(name, partialPrefix):
			err = os.RemoveAll(filepath.Join(dir, name))
		case !isSeries:
			err = fmt.Errorf("%s is not empty; name a new directory, or give --keep to add to a series of backups there", dir)
		case name == manifestName:
			err = fmt.Errorf("%s is a backup itself; give --keep a directory for a series", dir)
		}
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (c *Cluster) saveInto(ctx context.Context, dir string) (m Manifest, err error) {
	m = Manifest{Format: backupFormat, Program: cluster.Version(), Cluster: c.routes.Load().Cluster, Started: time.Now().UTC()}
	users, err := c.users(ctx)
	if err != nil {
		return m, fmt.Errorf("reading the users: %w", err)
	}
	images, err := c.takeImages(ctx, func(name string) (*input, error) {
		file, err := os.CreateTemp(dir, partialPrefix)
		return &input{name: name, file: file}, err
	})
	defer closeAll(inputsOf(images))
	if err != nil {
		return m, err
	}
	libraries, err := c.awaitLibraries(ctx)
	if err != nil {
		return m, fmt.Errorf("reading the functions: %w", err)
	}
	c.report.Begin("checking", totalBytes(inputsOf(images)))
	for i, one := range images {
		saved := SavedShard{Slots: one.ranges, At: one.takenAt.UTC()}
		if saved.SavedFile, err = seal(one.file, fmt.Sprintf("keys-%d.rdb", i)); err == nil {
			saved.Count, _, err = c.survey(ctx, one.input)
		}
		if m.Shards = append(m.Shards, saved); err != nil {
			return m, err
		}
	}
	m.Functions, err = saveFile(dir, functionsName, func(file io.Writer) error {
		out := rdb.NewWriter(file, rdb.Redis70)
		out.WriteHead(nil, libraries)
		return out.Close()
	})
	if err == nil {
		m.Users, err = saveFile(dir, usersName, func(file io.Writer) error {
			_, err := io.WriteString(file, strings.Join(users, "\n")+"\n")
			return err
		})
	}
	if m.Functions.Count, m.Users.Count = int64(len(libraries)), int64(len(users)); err == nil {
		_, err = saveFile(dir, manifestName, func(file io.Writer) error {
			encoder := json.NewEncoder(file)
			encoder.SetIndent("", "  ")
			return encoder.Encode(m)
		})
	}
	return m, err
}

func saveFile(dir, name string, write func(io.Writer) error) (SavedFile, error) {
	file, err := os.CreateTemp(dir, partialPrefix)
	if err != nil {
		return SavedFile{}, err
	}
	defer file.Close()
	if err := write(file); err != nil {
		return SavedFile{}, err
	}
	return seal(file, name)
}

// seal makes a file durable under its name in a backup, and describes it.
func seal(file *os.File, name string) (saved SavedFile, err error) {
	saved.Name = name
	if saved.Bytes, saved.SHA256, err = checksum((&input{file: file}).bytes()); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = disk.Publish(disk.OS{}, file.Name(), filepath.Join(filepath.Dir(file.Name()), name))
	}
	return saved, err
}

func checksum(file io.Reader) (sizeBytes int64, sum string, err error) {
	hash := sha256.New()
	sizeBytes, err = io.Copy(hash, file)
	return sizeBytes, hex.EncodeToString(hash.Sum(nil)), err
}

// series returns the finished backups in dir, the oldest first.
func series(dir string) (backups []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		_, notATime := time.Parse(seriesLayout, entry.Name())
		if _, noManifest := os.Stat(filepath.Join(path, manifestName)); notATime == nil && noManifest == nil && entry.IsDir() {
			backups = append(backups, path)
		}
	}
	return backups, err
}

// prune removes the oldest backups. It spares the latest even if the clock has gone back.
func prune(dir, latest string, keep int) (removed []string, err error) {
	backups, err := series(dir)
	backups = slices.DeleteFunc(backups, func(path string) bool { return path == latest })
	for _, old := range backups[:max(len(backups)+1-keep, 0)] {
		doomed := filepath.Join(dir, partialPrefix+filepath.Base(old)) // so that half of it is never taken for a backup
		if err := os.Rename(old, doomed); err != nil {
			return removed, err
		}
		if err := os.RemoveAll(doomed); err != nil {
			return removed, err
		}
		removed = append(removed, old)
	}
	return removed, err
}
