package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/psync"
	"flotilla/rdb"
	"flotilla/store"
)

// ImportLive copies a running source. With Options.Follow it goes on until ctx ends, applies
// what the source has done until then, and returns no error.
func (c *Cluster) ImportLive(ctx context.Context, source *Source, options Options) (result Result, err error) {
	primaries, err := source.connect(ctx)
	if err != nil {
		return result, fmt.Errorf("the source: %w", err)
	}
	l, err := c.newLoader(ctx, options)
	if err != nil {
		return result, err
	}
	// Until the copy is complete, the end of ctx abandons the work.
	work, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	stopAbandoning := context.AfterFunc(ctx, func() { abandon(context.Cause(ctx)) })

	links, inputs := make([]*psync.Link, len(primaries)), make([]*input, len(primaries))
	defer closeAll(inputs)
	l.result.Method = "psync"
	err = l.download(work, source, primaries, links, inputs)
	if refusal := new(noReplicas); errors.As(err, &refusal) {
		for _, link := range links {
			if link != nil {
				link.Close()
			}
		}
		c.report.Say("%v. Copying once by SCAN and DUMP instead: this does not follow the source, and may miss what is written meanwhile.", refusal)
		l.result.Method, l.options.Follow = "scan", false
		inputs = make([]*input, 1)
		defer closeAll(inputs)
		err = rescanning(c.report, func() (err error) {
			closeAll(inputs)
			l.result.ExpiredKeys, l.result.Omissions = 0, nil
			if primaries, err = source.locate(work); err == nil {
				inputs[0], err = l.scanInto(work, source)
			}
			return err
		})
	}
	if err == nil {
		err = source.checkUnmoved(work, primaries)
	}
	if err != nil {
		return l.result, fmt.Errorf("the source: %w", err)
	}
	if l.options.Follow {
		f := &follower{loader: l, source: source, primaries: primaries}
		err = f.run(work, links, inputs, func() context.Context {
			stopAbandoning()
			return ctx
		})
		return l.result, err
	}
	if err = l.check(work, inputs); err == nil {
		err = l.load(work, inputs)
	}
	if err == nil && options.Verify {
		l.result.Verification, err = newVerifier(c, source, options).run(work)
	}
	return l.result, err
}

// noReplicas says that a server does not let this client replicate it.
type noReplicas struct{ error }

// download gets each primary's RDB file. To follow them, it leaves their links open.
func (l *loader) download(ctx context.Context, source *Source, primaries []primary, links []*psync.Link, inputs []*input) error {
	l.report.Begin("receiving", 0)
	return forEach(ctx, primaries, func(attempt context.Context, i int, p primary) (err error) {
		if inputs[i], err = newSpool("", p.addr); err != nil {
			return err
		}
		options := source.replicaOf(p.addr)
		options.RDBOnly = !l.options.Follow
		err = persist(attempt, func() (err error) {
			links[i], err = psync.Dial(ctx, options)
			if refused := new(psync.RefusedError); errors.As(err, &refused) && !refused.IsTemporary() || errors.Is(err, psync.ErrHungUp) {
				return &noReplicas{fmt.Errorf("%s does not allow PSYNC (%w)", p.addr, err)}
			}
			return err
		})
		if err == nil {
			err = inputs[i].download(attempt, links[i], l.report)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.addr, err)
		}
		return nil
	})
}

// scanInto copies the source's functions and keys, each as it is at its own moment, into one file.
func (l *loader) scanInto(ctx context.Context, source *Source) (*input, error) {
	spool, err := newSpool("", "the source")
	if err != nil {
		return nil, err
	}
	libraries, err := source.libraries(ctx)
	if errors.As(err, new(redis.Error)) {
		l.omit("the source", fmt.Sprintf("its functions, if it has any: %v", err))
	} else if err != nil {
		return spool, err
	}
	out, scratch, keys := rdb.NewWriter(spool.file, rdb.Redis74), store.New(1), lookup{deployment: &source.deployment}
	defer scratch.Close()
	out.WriteHead(nil, libraries)
	l.report.Begin("scanning", 0)
	err = source.scan(ctx, func(db int, names []string) error {
		values, err := keys.dump(ctx, db, names, source.hasExpiryTimes)
		for i, v := range values {
			if v.payload == "" {
				l.result.ExpiredKeys++ // or it was deleted just now
				continue
			}
			entry, err := rdb.Restore([]byte(v.payload), scratch)
			if err != nil {
				return fmt.Errorf("key %.100q: %w", names[i], err)
			}
			if err := out.Write(&rdb.Record{Kind: rdb.Key, DB: db, Name: []byte(names[i]), ExpiresAtUnixMs: v.expiresAtUnixMs, Entry: &entry}); err != nil {
				return err
			}
			l.report.Advance(int64(len(names[i]) + len(v.payload)))
		}
		return err
	})
	if err != nil {
		return spool, err
	}
	return spool, out.Close()
}

// libraries returns the code of the function libraries.
func (d *deployment) libraries(ctx context.Context) (libraries [][]byte, err error) {
	primaries, err := d.locate(ctx)
	if err != nil || len(primaries) == 0 {
		return nil, err
	}
	payload, err := d.at(primaries[0].addr).FunctionDump(ctx).Result()
	if err != nil {
		return nil, err
	}
	return rdb.RestoreFunctions([]byte(payload))
}

// dumped is a key as a server gave it.
type dumped struct {
	payload         string // empty if there is no such key
	expiresAtUnixMs int64
}

func (l *lookup) dump(ctx context.Context, db int, names []string, hasExpiryTimes bool) ([]dumped, error) {
	const never, missing = -1, -2
	expiry := "PTTL"
	if hasExpiryTimes {
		expiry = "PEXPIRETIME"
	}
	replies, err := l.query(ctx, db, names, "DUMP", expiry)
	values := make([]dumped, len(replies))
	for i, reply := range replies {
		payload, _ := reply[0].Text() // empty for a null
		switch ms, _ := reply[1].Int64(); {
		case ms == missing || payload == "":
		case ms == never:
			values[i] = dumped{payload, store.NoExpiry}
		case hasExpiryTimes:
			values[i] = dumped{payload, ms}
		default:
			values[i] = dumped{payload, time.Now().UnixMilli() + ms}
		}
	}
	return values, err
}
