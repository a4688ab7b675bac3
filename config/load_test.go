package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zapcore"
	"golang.org/x/text/encoding/unicode"
)

// inFiles makes the working directory a new one that holds the files.
func inFiles(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func mustLoad(t *testing.T, environ []string, args ...string) *Config {
	t.Helper()
	c, err := Load(args, environ)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("error = %v, want one that begins %q", err, want)
	}
}

func TestDefaultsAreSafe(t *testing.T) {
	c := mustLoad(t, nil)
	equal(t, "Bind", c.Bind, []string{"127.0.0.1", "-::1"})
	equal(t, "ProtectedMode", c.ProtectedMode, true)
	equal(t, "Durability", c.Durability, Quorum)
	equal(t, "EnableDebugCommand", c.EnableDebugCommand, "no")
	equal(t, "PeerPort", c.PeerPort(), 16379)
	equal(t, "PubSubOutputLimit", c.PubSubOutputLimit, OutputLimit{32 << 20, 8 << 20, time.Minute})
}

const sample = `# A comment with an "unbalanced quote
PORT 7001
	bind 10.0.0.1   -::1
requirepass "two words\x21\n"
cluster-secret 'it\'s #1'
Cluster-Enabled YES
join Node-A:7001,10.0.0.2:7002@9002, [0::1]:7003
proto-max-bulk-len 1GB
repl-backlog-size 10m
client-output-buffer-limit normal 1mb 1k 5
rename-command FLUSHALL ""
rename-command CONFIG Admin
loglevel warning
lua-time-limit 250
unixsocketperm 770
save 900 1
save 300 10
hash-max-ziplist-entries 7
maxmemory 0
`

func TestFileAsPeopleSaveIt(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(sample)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"plain":           sample,
		"no last newline": strings.TrimSpace(sample),
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(sample, "\n", "\r"),
		"UTF-8 mark":      "\ufeff" + sample,
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			inFiles(t, map[string]string{"redis.conf": text})
			c := mustLoad(t, nil, "redis.conf")
			equal(t, "Port", c.Port, 7001)
			equal(t, "Bind", c.Bind, []string{"10.0.0.1", "-::1"})
			equal(t, "RequirePass", c.RequirePass, "two words!\n")
			equal(t, "ClusterSecret", c.ClusterSecret, "it's #1")
			equal(t, "ClusterEnabled", c.ClusterEnabled, true)
			equal(t, "Join", c.Join, []Seed{{"node-a", 7001, 17001}, {"10.0.0.2", 7002, 9002}, {"::1", 7003, 17003}})
			equal(t, "MaxBulkBytes", c.MaxBulkBytes, 1<<30)
			equal(t, "BacklogBytes", c.BacklogBytes, 10_000_000)
			equal(t, "NormalOutputLimit", c.NormalOutputLimit, OutputLimit{1 << 20, 1000, 5 * time.Second})
			equal(t, "RenamedCommands", c.RenamedCommands, map[string]string{"flushall": "", "config": "admin"})
			equal(t, "LogLevel", c.LogLevel, zapcore.WarnLevel)
			equal(t, "BusyReplyThreshold", c.BusyReplyThreshold, 250*time.Millisecond)
			equal(t, "UnixSocketPerm", c.UnixSocketPerm, 0o770)
			equal(t, "Ignored", c.Ignored, []string{"hash-max-ziplist-entries"})
			equal(t, "save", c.Get("save"), []Setting{{"save", "900 1 300 10"}})
			equal(t, "File", c.File, filepath.Join(c.Dir, "redis.conf"))
		})
	}
}

func TestPasswordNeedNotBeUTF8(t *testing.T) {
	inFiles(t, map[string]string{"redis.conf": "requirepass caf\xe9\n"})
	equal(t, "RequirePass", mustLoad(t, nil, "redis.conf").RequirePass, "caf\xe9")
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	inFiles(t, map[string]string{"redis.conf": "port 1\ndatabases 1\nmaxclients 1\nrequirepass kept\n"})
	environ := []string{"FLOTILLA_PORT=2", "FLOTILLA_DATABASES=2", "FLOTILLA_REQUIREPASS=", "HOME=/"}
	c := mustLoad(t, environ, "redis.conf", "--port", "3")
	equal(t, "port, databases, maxclients", []int{c.Port, c.Databases, c.MaxClients}, []int{3, 2, 1})
	equal(t, "RequirePass", c.RequirePass, "kept")
}

func TestFlagForms(t *testing.T) {
	c := mustLoad(t, nil, "--port=7001", "--bind", "a", "-b", "--save", "", "--save", "--maxclients 5",
		"--requirepass=--a= b", "--cluster-secret", `"as typed`, "--rename-command", "KEYS", "", "--list-max-listpack-size", "-5")
	equal(t, "Port", c.Port, 7001)
	equal(t, "Bind", c.Bind, []string{"a", "-b"})
	equal(t, "MaxClients", c.MaxClients, 5)
	equal(t, "RequirePass", c.RequirePass, "--a= b")
	equal(t, "ClusterSecret", c.ClusterSecret, `"as typed`)
	equal(t, "RenamedCommands", c.RenamedCommands, map[string]string{"keys": ""})
}

func TestVariables(t *testing.T) {
	c := mustLoad(t, []string{
		"FLOTILLA_BIND=a b", `FLOTILLA_REQUIREPASS=a "b`, `FLOTILLA_RENAME_COMMAND=KEYS "" FLUSHDB wipe`,
		"FLOTILLA_PASSWORD=x", "FLOTILLA_SOURCE_PASSWORD=x", "FLOTILLA_SENTINEL_PASSWORD=x",
		"FLOTILLA_TEST_PEERS=/x", "FLOTILLA_SERVICE_HOST=10.0.0.1", "FLOTILLA_SERVICE_PORT=6379",
		"FLOTILLA_SERVICE_PORT_REDIS=6379", "FLOTILLA_PORT=tcp://10.0.0.1:6379", "FLOTILLA_PORT_6379_TCP=tcp://10.0.0.1:6379",
		"FLOTILLA_PORT_6379_TCP_ADDR=10.0.0.1", "FLOTILLA_CLUSTER_PORT=tcp://10.0.0.2:6379", "FLOTILLA_MY_CACHE_SERVICE_HOST=10.0.0.3",
	})
	equal(t, "Bind", c.Bind, []string{"a", "b"})
	equal(t, "RequirePass", c.RequirePass, `a "b`)
	equal(t, "RenamedCommands", c.RenamedCommands, map[string]string{"keys": "", "flushdb": "wipe"})
	equal(t, "ports", []int{c.Port, c.PeerPort()}, []int{6379, 16379})

	_, err := Load(nil, []string{"FLOTILLA_REQUIRE_PASS=x"})
	failsWith(t, err, `FLOTILLA_REQUIRE_PASS: unknown directive "require-pass"`)
}

func TestRelativePathsAreInDir(t *testing.T) {
	c := mustLoad(t, nil, "--logfile", "node.log", "--dir", "/data", "--pidfile", "/run/node.pid")
	equal(t, "paths", []string{c.LogFile, c.PidFile, c.UnixSocket}, []string{"/data/node.log", "/run/node.pid", ""})
}

func TestInclude(t *testing.T) {
	inFiles(t, map[string]string{
		"redis.conf":    "port 1\ndatabases 1\ninclude conf.d/*.conf\ninclude none/*.conf\nmaxclients 1\n",
		"conf.d/a.conf": "port 2\ndatabases 2\nmaxclients 2\n",
		"conf.d/b.conf": "port 3\n",
		"loop.conf":     "include loop.conf\n",
		"outer.conf":    "include inner.conf\n",
		"inner.conf":    "\nport x\n",
		"missing.conf":  "include nowhere.conf\n",
		"wide.conf":     strings.Repeat("include conf.d/*\n", maxFiles),
		"huge.conf":     strings.Repeat("\n", MaxFileBytes+1),
	})
	c := mustLoad(t, nil, "redis.conf")
	equal(t, "port, databases, maxclients", []int{c.Port, c.Databases, c.MaxClients}, []int{3, 2, 1})

	for file, want := range map[string]string{
		"loop.conf":    "loop.conf:1: include: files are nested more than 16 deep",
		"outer.conf":   "inner.conf:2: port: argument couldn't be parsed",
		"missing.conf": "missing.conf:1: include: open nowhere.conf: no such file",
		"wide.conf":    "wide.conf:501: include: more than 1000 files",
		"huge.conf":    "huge.conf is larger than 4 MB",
		"conf.d":       "read conf.d: is a directory",
	} {
		_, err := Load([]string{file}, nil)
		failsWith(t, err, want)
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"prot 1":                          `unknown directive "prot"`,
		`requirepass "open`:               "unbalanced quotes",
		"requirepass":                     "requirepass: needs a value",
		"requirepass a b":                 "requirepass: takes one value, not 2",
		"port 1 # mine":                   "port: takes one value, not 3; quote a value that contains spaces (a comment needs a line of its own)",
		"bind ::1 # mine":                 `bind: "#" is not an IP address or a host name (a comment`,
		`rename-command KEYS "" # slow`:   `rename-command: "#" is not a command name`,
		"rename-command KEYS":             "rename-command: takes a command and its new name",
		"port 0":                          "port: 0 needs tls-port",
		"port 65536":                      "port: argument must be between 0 and 65535",
		"port 60000":                      "port: the peer port would be 70000",
		"cluster-port 6379":               "cluster-port: must differ from port",
		`dir ""`:                          "dir: can't be empty",
		"repl-backlog-size 1.5gb":         "repl-backlog-size: argument must be a memory value",
		"repl-backlog-size 99999999999gb": "repl-backlog-size: argument must be a memory value",
		"durability fast":                 "durability: argument(s) must be one of the following: quorum, async",
		"appendonly maybe":                "appendonly: argument must be 'yes' or 'no'",
		"join localhost":                  `join: "localhost": expected HOST:PORT`,
		"join localhost:60000":            `join: "localhost:60000": peer port 70000`,
		"join localhost:1@1":              `join: "localhost:1@1": the peer port must differ`,
		"join localhost:1,LOCALHOST:1":    "join: localhost:1 and localhost:1 use the same address",
		"join [::1]:1,[::1]:10001":        "join: [::1]:1 and [::1]:10001 use the same address",
		"join 127.0.0.1:1,10.0.0.1:1":     "join: 10.0.0.1 is not a loopback address",
		"join node-a:1":                   "join: node-a is not a loopback address",
		"min-slaves-to-write 1":           "min-replicas-to-write: not supported above 0",
		"user":                            "user: needs a name",
		"tls-port 6379":                   "tls-port: must differ from port",
		"tls-protocols TLSv1.1 TLSv1.2":   `tls-protocols: not supported: "TLSv1.1"`,
		"tls-ciphers HIGH:!AES128":        `tls-ciphers: not supported: "!AES128"`,
		"tls-ciphers AES128-SHA":          "tls-ciphers: allows none of",
		"tls-ciphersuites TLS_AES_128":    "tls-ciphersuites: not supported",
		"tls-auth-clients-user CN":        "tls-auth-clients-user: not supported",
		"tls-cluster yes":                 "tls-cluster: set the same cluster-secret",
		"slaveof 10.0.0.1":                "replicaof: needs a host and a port",
		"loadmodule a.so":                 "loadmodule: not supported",
		"maxmemory-clients 1gb":           "maxmemory-clients: not supported",
		"http-port 6379":                  "http-port: must differ from port",
	} {
		inFiles(t, map[string]string{"redis.conf": "# first\r\n" + line})
		_, err := Load([]string{"redis.conf"}, nil)
		failsWith(t, err, "redis.conf:2: "+want)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--port --dir d":      "command line: port: needs a value",
		"--port 1 redis.conf": "command line: port: takes one value",
		"--colour red":        `command line: unknown directive "colour"`,
		"--":                  "command line: expected a directive",
		"-p 1":                `unexpected argument "-p"`,
	} {
		_, err := Load(strings.Fields(args), nil)
		failsWith(t, err, want)
	}
}

func TestHarmlessValuesOfRefusedDirectives(t *testing.T) {
	c := mustLoad(t, nil, "--maxmemory", "0gb", "--tls-port", "0", "--replicaof", "NO", "ONE", "--aclfile", "",
		"--join", "localhost:1,localhost:2,localhost:3", "--min-replicas-to-write", "1")
	equal(t, "Ignored", c.Ignored, nil)
}

// FuzzFile checks that no text panics the reader, and that CONFIG GET spells every value so that it can be
// given again.
func FuzzFile(f *testing.F) {
	f.Add(sample)
	f.Add("notify-keyspace-events KEA\nsave \"\"\ndurability async\nbind \"* -::*\"")
	f.Fuzz(func(t *testing.T, text string) {
		l := newLoader()
		l.depth = maxIncludeDepth // so that no file is opened
		if err := l.readText("fuzz", text); err != nil {
			failsWith(t, err, "fuzz:")
			return
		}
		for _, s := range honoured {
			for _, d := range s.directives {
				if d.get == nil {
					continue
				}
				value, again := d.get(l.config), defaults()
				if err := d.setText(again, value); err != nil {
					t.Fatalf("%s %q: %v", d.name, value, err)
				}
				equal(t, d.name, d.get(again), value)
			}
		}
	})
}
