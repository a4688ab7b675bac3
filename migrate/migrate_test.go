package migrate

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/command"
	"flotilla/rdb"
	"flotilla/resp"
	"flotilla/slots"
	"flotilla/store"
)

func TestSourceURLs(t *testing.T) {
	for url, want := range map[string]string{
		"redis://host":                       "[host:6379] :flag",
		"REDIS://host:7000/":                 "[host:7000] :flag",
		"redis://[::1]/3":                    "[[::1]:6379] :flag db 3",
		"rediss://ann:a%2Fb@c/d@host:1":      "[host:1] ann:a/b@c/d tls",
		"redis://secret@a:1,b:2":             "[a:1 b:2] :secret",
		"rediss+sentinel://:secret@a,b:2/in": "[] :secret tls in at [a:26379 b:2]",
		"redis+sentinel://:secret@host":      "",
		"redis://:secret%@host":              "",
		"redis://ann:secret":                 "",
		"redis://host/secret":                "",
		"redis://host?password=secret":       "",
		"redis://":                           "",
		"http://host":                        "",
	} {
		s, err := ParseSource(url, redis.Options{Password: "flag"}, redis.Options{})
		if err != nil {
			if want != "" || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s: %v", url, err)
			}
			continue
		}
		got := fmt.Sprintf("%v %s:%s", s.known, s.login.Username, s.login.Password)
		if s.login.TLSConfig != nil {
			got += " tls"
		}
		if s.DB != nil {
			got += fmt.Sprint(" db ", *s.DB)
		}
		if s.sentinels != nil {
			got += fmt.Sprint(" ", s.name, " at ", s.sentinels.known)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

// transcribe describes what becomes of a stream of commands, which semicolons separate.
func transcribe(t translator, stream string) string {
	var effects []effect
	for line := range strings.SplitSeq(stream, ";") {
		args := bytes.Fields([]byte(line))
		if len(args) == 0 {
			continue
		}
		var err error
		if effects, err = t.translate(effects, args, encode(args...)); err != nil {
			return err.Error()
		}
	}
	var lines []string
	for _, e := range effects {
		var reader resp.Reader
		reader.Reset(e.raw)
		args, _, _ := reader.Next()
		if e.reach == functionLibraries {
			lines = append(lines, fmt.Sprint(e.args))
		} else {
			lines = append(lines, fmt.Sprintf("%d%s", e.db, args))
		}
	}
	return "(" + strings.Join(lines, " ") + ")"
}

var (
	everySlot = slots.Ranges{slots.Every}.Set()
	toSharded = translator{databases: databaseMap{isSharded: true, count: 1}, owned: everySlot, mayFlush: true}
)

func TestStreamsAreTranslatedOrRefused(t *testing.T) {
	toSingle := translator{databases: databaseMap{count: 16}, owned: everySlot, mayFlush: true}
	fromOneDB := translator{databases: databaseMap{new(2), true, 1}, owned: everySlot, mayFlush: true}
	fromOnePrimary := translator{databases: toSharded.databases, owned: slots.Ranges{{First: 0, Last: 5460}}.Set()}
	for _, test := range []struct {
		with         translator
		stream, want string
	}{
		{toSharded, "PING; SELECT 0; MULTI; INCR a; PUBLISH c m; EXEC; REPLCONF GETACK *", "(0[INCR a])"},
		{toSharded, "MSETNX a 1 b 2; UNLINK a b; DEL {t}a {t}b", "(0[SET a 1] 0[SET b 2] 0[UNLINK a] 0[UNLINK b] 0[DEL {t}a {t}b])"},
		{toSharded, "MSETEX 2 a 1 b 2 NX PXAT 5", "(0[SET a 1 PXAT 5] 0[SET b 2 PXAT 5])"},
		{toSharded, "SUNIONSTORE a b", "common hash tag"},
		{toSharded, "SELECT 1; FLUSHDB; SELECT 0; FLUSHALL ASYNC", "(0[flushall])"},
		{toSharded, "SELECT 1; SET a 1", "database 1"},
		{toSharded, "MOVE a 1", "between databases"},
		{toSharded, "JSON.SET a . 1", "cannot apply"},
		{toSharded, "FUNCTION LOAD code; FUNCTION DELETE lib", "([FUNCTION LOAD REPLACE code] [FUNCTION DELETE lib])"},
		{toSingle, "SELECT 3; RENAME a b; MOVE b 1; SWAPDB 0 1; FLUSHDB", "(3[RENAME a b] 3[MOVE b 1] 3[SWAPDB 0 1] 3[flushdb])"},
		{fromOneDB, "SET a 1; FLUSHDB; SELECT 2; SET b 2; SELECT 0; FLUSHALL", "(0[SET b 2] 0[flushdb])"},
		{fromOnePrimary, "SET b 1", "(0[SET b 1])"},
		{fromOnePrimary, "SET a 1", "moving slots"},
		{fromOnePrimary, "FLUSHALL", "keys from elsewhere"},
	} {
		if got := transcribe(test.with, test.stream); !strings.Contains(got, test.want) {
			t.Errorf("%s\n got %s\nwant %s", test.stream, got, test.want)
		}
	}
}

func FuzzTranslate(f *testing.F) {
	f.Add("SELECT 0; MULTI; MSETEX 2 a 1 b 2 NX; COPY a b DB 1; FUNCTION RESTORE x; DEL a b; EXEC")
	f.Fuzz(func(_ *testing.T, stream string) { transcribe(toSharded, stream) })
}

func TestALargeValueIsSpreadOverRounds(t *testing.T) {
	from, to := store.New(1), store.New(1)
	defer from.Close()
	defer to.Close()
	run := func(keys *store.Keyspace, stream []byte) {
		c := command.Context{Keyspace: keys, Observer: command.NopObserver{}, Settings: command.DefaultSettings()}
		if err := c.Replay(stream); err != nil {
			t.Fatal(err)
		}
	}
	name := []byte("list")
	for n := range 20_000 {
		run(from, encode([]byte("RPUSH"), name, fmt.Appendf(nil, "element %090d", n)))
	}
	rounds := 0
	f := filler{roundBytes: 100_000, handOver: func(r round) error {
		rounds++
		for _, w := range r.writes {
			run(to, w.raw)
		}
		return nil
	}}
	entry := from.DB(0).Find(store.MakeKey(name))
	if err := f.add(0, &rdb.Record{Name: name, Entry: &entry}); err != nil {
		t.Fatal(err)
	}
	if f.flush(); rounds < 10 || command.Digest(to) != command.Digest(from) {
		t.Errorf("%d rounds, and the digests are %x and %x", rounds, command.Digest(to), command.Digest(from))
	}
}

func TestALongTransferThatFailsIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := persist(t.Context(), func() error {
			if tries++; tries > 1 {
				return nil
			}
			time.Sleep(2 * patience)
			return notYet("a slot has moved meanwhile")
		})
		if err != nil {
			t.Error(err)
		}
	})
}
