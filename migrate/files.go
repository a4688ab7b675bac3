package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"flotilla/aof"
	"flotilla/command"
	"flotilla/rdb"
	"flotilla/resp"
	"flotilla/script"
	"flotilla/store"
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
	reader.LoadInto = store.New(max(l.databases.count, leastDatabases))
	defer reader.LoadInto.Close()
	p := player{libraries: script.NoLibraries(zap.NewNop()), context: command.Context{
		Keyspace: reader.LoadInto, NowUnixMs: time.Now().UnixMilli(), Importing: true, Reply: &resp.Writer{Proto: 2, Bounded: true},
		Effects: &command.Effects{}, Observer: command.NopObserver{}, Settings: command.DefaultSettings(),
	}}
	l.report.Begin("replaying", reader.Size())
	for shownBytes := int64(0); ctx.Err() == nil; {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return p.save(path)
		case errors.As(err, new(*aof.TruncatedError)):
			return nil, fmt.Errorf("%w; redis-check-aof --fix cuts that off", err)
		case err != nil:
			return nil, err
		case record.RDB == nil:
			err = p.play(record.DB, record.Args)
		case record.RDB.Kind == rdb.Function:
			err = p.play(0, [][]byte{[]byte("FUNCTION"), []byte("LOAD"), record.RDB.Value})
		case record.RDB.Kind == rdb.Omission:
			l.omit(fmt.Sprintf("%s: key %.100q", record.File, record.RDB.Name), string(record.RDB.Value))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: at byte %d: %w", record.File, record.Offset, err)
		}
		l.report.Advance(reader.Progress() - shownBytes)
		shownBytes = reader.Progress()
	}
	return nil, context.Cause(ctx)
}

// player runs the commands of an append-only file.
type player struct {
	context   command.Context
	libraries *script.Libraries
	request   command.Request
}

func (p *player) play(db int, args [][]byte) error {
	c, r := &p.context, &p.request
	c.DB, c.Reply.Buf, c.Effects.Buf = db, c.Reply.Buf[:0], c.Effects.Buf[:0]
	switch refusal := r.Prepare(args, nil); {
	case refusal != "":
		return fmt.Errorf("%.200q", refusal)
	case db >= c.Keyspace.Databases():
		return fmt.Errorf("it uses database %d", db)
	case r.Spec.Run != nil:
		c.Execute(r)
	case strings.HasPrefix(r.Spec.Name, "function|") && r.Spec.Flags&command.Write != 0:
		p.libraries = p.libraries.Execute(r, c.Reply)
	case r.Spec.Name != "script|load" && r.Spec.Name != "script|flush":
		return fmt.Errorf("%s cannot be replayed; run BGREWRITEAOF on the source, or import its RDB file", r.Spec.Name)
	}
	if reply := c.Reply.Buf; len(reply) > 0 && reply[0] == '-' {
		return fmt.Errorf("%s of key %.100q fails: %.200q", r.Spec.Name, r.Key.Name, reply[1:len(reply)-2])
	}
	return nil
}

func (p *player) save(name string) (*input, error) {
	spool, err := newSpool("", name)
	if err != nil {
		return nil, err
	}
	snapshot, out := p.context.Keyspace.BeginSnapshot(), rdb.NewWriter(spool.file, rdb.Redis74)
	defer snapshot.Close()
	out.WriteHead(nil, p.libraries.Sources())
	if err := out.WriteSnapshot(snapshot, new(sync.Mutex), nil); err != nil {
		return spool, err
	}
	return spool, out.Close()
}
