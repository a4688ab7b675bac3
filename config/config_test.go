package config

import (
	"strings"
	"testing"
	"time"
)

func TestGet(t *testing.T) {
	c := mustLoad(t, nil, "--hash-max-ziplist-value", "1kb", "--appendonly", "no", "--save", "60", "1", "--loglevel", "verbose")
	equal(t, "aliases", c.Get("HASH-MAX-*-value", "hash-max-listpack-value"),
		[]Setting{{"hash-max-listpack-value", "1024"}, {"hash-max-ziplist-value", "1024"}})
	equal(t, "what really happens", c.Get("save", "appendonly", "appendfsync"),
		[]Setting{{"appendfsync", "always"}, {"appendonly", "yes"}, {"save", "60 1"}})
	equal(t, "loglevel", c.Get("loglevel"), []Setting{{"loglevel", "verbose"}})
	equal(t, "no match", c.Get("nothing*"), nil)
}

func TestGetHidesSecrets(t *testing.T) {
	c := mustLoad(t, nil, "--cluster-secret", "hush", "--cluster-secret-also", "hush", "--masterauth", "hush", "--tls-key-file-pass", "hush", "--rename-command", "keys", "hush")
	for _, s := range c.Get("*") {
		if s.Name == "cluster-secret" || strings.Contains(s.Value, "hush") {
			t.Errorf("CONFIG GET shows %v", s)
		}
	}
}

func TestWithLeavesTheOriginal(t *testing.T) {
	c := mustLoad(t, nil)
	before := c.Get("*")
	next, err := c.With(Setting{"TIMEOUT", "5"}, Setting{"set-max-intset-entries", "3"}, Setting{"loglevel", "debug"},
		Setting{"client-output-buffer-limit", "pubsub 1mb 0 0"}, Setting{"notify-keyspace-events", "EKA"}, Setting{"save", ""})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "Timeout", next.Timeout, 5*time.Second)
	equal(t, "PubSubOutputLimit", next.PubSubOutputLimit, OutputLimit{HardBytes: 1 << 20})
	equal(t, "NotifyKeyspaceEvents", next.NotifyKeyspaceEvents, "AKE")
	equal(t, "threshold", next.Get("set-max-intset-entries")[0].Value, "3")
	equal(t, "the original", c.Get("*"), before)
}

func TestWithRefusals(t *testing.T) {
	const failed = "CONFIG SET failed (possibly related to argument "
	c := mustLoad(t, nil)
	before := c.Get("*")
	for setting, want := range map[Setting]string{
		{"colour", "red"}:               "Unknown option or number of arguments for CONFIG SET - 'colour'",
		{"dir", "/etc"}:                 failed + "'dir') - can't set protected config",
		{"logfile", "x"}:                failed + "'logfile') - can't set immutable config",
		{"include", "x"}:                failed + "'include') - can't set immutable config",
		{"rename-command", "a b"}:       failed + "'rename-command') - can't set immutable config",
		{"cluster-secret", "x"}:         failed + "'cluster-secret') - can't set immutable config",
		{"enable-debug-command", "yes"}: failed + "'enable-debug-command') - can't set immutable config",
		{"HZ", "2"}:                     failed + "'HZ') - duplicate parameter",
		{"timeout", "-1"}:               failed + "'timeout') - argument must be between 0 and 2147483647 inclusive",
		{"maxmemory-clients", "1mb"}:    failed + "'maxmemory-clients') - not supported",
		{"min-replicas-to-write", "1"}:  failed + "'min-replicas-to-write') - not supported",
	} {
		_, err := c.With(Setting{"hz", "1"}, setting)
		failsWith(t, err, want)
	}
	equal(t, "the original", c.Get("*"), before)
}

func TestEveryValueShownCanBeGivenAgain(t *testing.T) {
	want := mustLoad(t, nil).Get("*")
	var flags []string
	for _, s := range want {
		flags = append(flags, "--"+s.Name+"="+s.Value)
	}
	equal(t, "settings", mustLoad(t, nil, flags...).Get("*"), want)
}

func TestUsageListsHonouredDirectives(t *testing.T) {
	for _, want := range []string{"--port PORT\n", "Default: 6379.", "--durability quorum|async\n"} {
		if !strings.Contains(Usage(), want) {
			t.Errorf("Usage lacks %q", want)
		}
	}
}
