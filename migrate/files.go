package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"flotilla/aof"
	"flotilla/rdb"
	"flotilla/replay"
)

// ImportFiles loads an RDB file, an append-only file or its manifest, or a directory of Redis's files.
func (c *Cluster) ImportFiles(ctx context.Context, path string, options Options) (Result, error) {
	paths, err := c.filesAt(path)
	if err != nil {
		return Result{}, err
	}
	l, err := c.newLoader(ctx, options)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", path, err)
	}
	inputs := make([]*input, len(paths))
	defer closeAll(inputs)
	for i, path := range paths {
		if inputs[i], err = openInput(path); err == nil && !inputs[i].startsAsRDB() {
			inputs[i].file.Close()
			inputs[i], err = l.replay(ctx, path)
		}
		if err != nil {
			return Result{}, err
		}
	}
	if err = l.check(ctx, inputs); errors.Is(err, errMoreFollows) && len(inputs) == 1 { // it was a preamble
		inputs[0].file.Close()
		if inputs[0], err = l.replay(ctx, paths[0]); err == nil {
			err = l.check(ctx, inputs)
		}
	}
	if err == nil {
		err = l.load(ctx, inputs)
	}
	return l.result, err
}

func (in *input) startsAsRDB() bool {
	head := make([]byte, len("VALKEY"))
	_, _ = in.file.ReadAt(head, 0) // an error comes again at the next read
	return strings.HasPrefix(string(head), "REDIS") || string(head) == "VALKEY"
}

// filesAt returns one append-only file, or any number of RDB files.
func (c *Cluster) filesAt(path string) ([]string, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular() && info.Size() == 0:
		return nil, fmt.Errorf("%s: it is empty", path)
	case info.Mode().IsRegular():
		return []string{path}, nil
	case !info.IsDir():
		return nil, fmt.Errorf("%s: it is not a regular file, and has to be read twice", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	byExtension := map[string][]string{}
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		if inner, _ := os.ReadDir(name); entry.IsDir() { // Redis's appendonlydir, under any name
			for _, part := range inner {
				if strings.HasSuffix(part.Name(), aof.ManifestSuffix) {
					byExtension[aof.ManifestSuffix] = append(byExtension[aof.ManifestSuffix], filepath.Join(name, part.Name()))
				}
			}
		} else if extension := strings.ToLower(filepath.Ext(name)); !strings.HasPrefix(entry.Name(), "temp-") { // Redis is still writing those
			byExtension[extension] = append(byExtension[extension], name)
		}
	}
	logs, dumps := byExtension[aof.ManifestSuffix], byExtension[".rdb"]
	if len(logs) == 0 {
		logs = byExtension[".aof"]
	}
	switch {
	case len(logs) > 1:
		return nil, fmt.Errorf("%s: it has several append-only files, such as %s and %s; name one, or their manifest", path, logs[0], logs[1])
	case len(logs) == 1:
		for _, dump := range dumps {
			if !strings.HasSuffix(dump, ".base.rdb") {
				c.report.Say("Reading %s and not %s, as Redis does with appendonly yes. To read the other, name it.", logs[0], dump)
			}
		}
		return logs, nil
	case len(dumps) == 0:
		return nil, fmt.Errorf("%s: it has no RDB file, append-only file or manifest", path)
	}
	return dumps, nil
}

// replay turns an append-only file into an RDB file. Only running its commands shows whether
// they are sound and how much they leave, and it lets their keys be in any slots.
func (l *loader) replay(ctx context.Context, path string) (*input, error) {
	const leastDatabases = 256 // so that one which the cluster lacks is reported by its key, or left out by --db
	reader, err := aof.Open(path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	data := replay.New(max(l.databases.count, leastDatabases))
	defer data.Close()
	l.report.Begin("replaying", reader.Size())
	var shownBytes int64
	err = data.Load(reader, func(record *aof.Record) error {
		if saved := record.RDB; saved != nil && saved.Kind == rdb.Omission {
			l.omit(fmt.Sprintf("%s: key %.100q", record.File, saved.Name), string(saved.Value))
		}
		l.report.Advance(reader.Progress() - shownBytes)
		shownBytes = reader.Progress()
		return context.Cause(ctx)
	})
	if errors.As(err, new(*aof.TruncatedError)) {
		return nil, fmt.Errorf("%w; redis-check-aof --fix cuts that off", err)
	} else if err != nil {
		return nil, err
	}
	spool, err := newSpool("", path)
	if err != nil {
		return nil, err
	}
	return spool, data.Save(spool.file, nil, data.Libraries(), nil)
}
