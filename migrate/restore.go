package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"flotilla/acl"
	"flotilla/slots"
)

// Restore loads a backup, or the newest of a series. The users come last, if at all.
func (c *Cluster) Restore(ctx context.Context, dir string, options Options, withUsers bool) (Result, error) {
	if backups, _ := series(dir); len(backups) > 0 { // a directory that cannot be read is reported next
		dir = backups[len(backups)-1]
		c.report.Say("Restoring the newest backup, %s.", dir)
	}
	m, err := readManifest(filepath.Join(dir, manifestName))
	if err != nil {
		return Result{}, err
	}
	l, err := c.newLoader(ctx, options)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", dir, err)
	}
	files, sizeBytes := []SavedFile{m.Users, m.Functions}, m.Users.Bytes+m.Functions.Bytes
	for _, s := range m.Shards {
		files, sizeBytes = append(files, s.SavedFile), sizeBytes+s.Bytes
	}
	c.report.Begin("checking sums", sizeBytes)
	inputs := make([]*input, len(files))
	defer closeAll(inputs)
	for i, saved := range files {
		if inputs[i], err = c.openSaved(ctx, dir, saved); err != nil {
			return Result{}, err
		}
	}
	usersFile, dumps, shards := inputs[0], inputs[1:], inputs[2:]
	for i, s := range m.Shards {
		shards[i].slots, shards[i].skipsFunctions = new(s.Slots.Set()), true
	}
	var users []*acl.User
	if withUsers {
		if users, err = c.planUsers(ctx, usersFile); err != nil {
			return Result{}, err
		}
	}
	if err := l.check(ctx, dumps); err != nil {
		return Result{}, err
	}
	if err := l.load(ctx, dumps); err != nil {
		return l.result, err
	}
	for _, u := range users {
		if _, err := c.do(ctx, setUserCommand(u)...); err != nil {
			return l.result, fmt.Errorf("the keys and functions are restored, but not user %q: %w", u.Name(), err)
		}
		l.result.Users++
	}
	return l.result, nil
}

func readManifest(path string) (m Manifest, err error) {
	encoded, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return m, fmt.Errorf("%s is not a finished backup: it has no %s", filepath.Dir(path), manifestName)
	} else if err != nil {
		return m, err
	}
	if err := json.Unmarshal(encoded, &m); m.Format > backupFormat {
		return m, fmt.Errorf("%s: its format is %d, which only a later release reads", path, m.Format)
	} else if err != nil || m.Format < 1 {
		return m, fmt.Errorf("%s: it is damaged: %w", path, cmp.Or(err, errors.New("it names no format")))
	}
	covered, count := slots.Ranges{}, 0
	for _, s := range m.Shards {
		covered, count = covered.With(s.Slots...), count+s.Slots.Len()
	}
	if count != slots.Count || covered.Len() != slots.Count {
		return m, fmt.Errorf("%s: it is damaged: its files do not cover each slot once", path)
	}
	return m, nil
}

// openSaved opens a file of a backup, if it is as it was written.
func (c *Cluster) openSaved(ctx context.Context, dir string, saved SavedFile) (*input, error) {
	if !filepath.IsLocal(saved.Name) {
		return nil, fmt.Errorf("%s: it is damaged: it lists the file %q", filepath.Join(dir, manifestName), saved.Name)
	}
	in, err := openInput(filepath.Join(dir, saved.Name))
	if err != nil {
		return nil, err
	}
	switch sizeBytes, sum, err := checksum(watched{ctx, in.bytes(), c.report}); {
	case err != nil:
		return in, err
	case sizeBytes != saved.Bytes:
		return in, fmt.Errorf("%s: it is damaged: it ends at byte %d, and should at byte %d", in.name, sizeBytes, saved.Bytes)
	case sum != saved.SHA256:
		return in, fmt.Errorf("%s: it is damaged: its %d bytes do not have the checksum that the manifest gives", in.name, sizeBytes)
	}
	return in, nil
}

func (c *Cluster) users(ctx context.Context) ([]string, error) {
	reply, err := c.do(ctx, "ACL", "LIST")
	if err != nil {
		return nil, err
	}
	return reply.StringSlice()
}

// parseUser reads a line of ACL LIST.
func parseUser(line string) (*acl.User, error) {
	words := strings.Split(strings.TrimSuffix(line, "\n"), " ")
	if len(words) < 2 || words[0] != "user" {
		return nil, errors.New("a line does not describe a user")
	}
	blank, err := acl.NewUser(words[1], false)
	if err != nil {
		return nil, err
	}
	return blank.With(words[2:], false)
}

func setUserCommand(u *acl.User) []any {
	args := []any{"ACL", "SETUSER", u.Name(), "reset"}
	for rule := range strings.SplitSeq(u.Rules(), " ") {
		args = append(args, rule)
	}
	return args
}

// planUsers returns the users to restore. The one that is doing so comes last, as that may take its rights or its password away.
func (c *Cluster) planUsers(ctx context.Context, file *input) (plan []*acl.User, err error) {
	present, err := c.users(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's users: %w; --no-users restores the rest", err)
	}
	isOpenDefault := func(u *acl.User) bool { return u.Name() == acl.DefaultName && u.IsOpen() }
	isOpenNow := slices.ContainsFunc(present, func(line string) bool {
		u, err := parseUser(line)
		return err == nil && isOpenDefault(u)
	})
	saved, err := io.ReadAll(file.bytes())
	if err != nil {
		return nil, err
	}
	var own []*acl.User
	for line := range strings.Lines(string(saved)) {
		switch u, err := parseUser(line); {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", file.name, err)
		case isOpenDefault(u) && !isOpenNow:
			c.report.Say("The user default is left as it is: the backup's has no password, and would open this cluster to anyone.")
		case u.Name() == cmp.Or(c.login.Username, acl.DefaultName):
			own = append(own, u)
		default:
			plan = append(plan, u)
		}
	}
	return append(plan, own...), nil
}
