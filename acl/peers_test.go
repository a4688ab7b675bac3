//go:build peers

package acl

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
)

var stepsFlag = flag.Int("steps", 1500, "how many changes to make")

var someRules = append(strings.Fields(`on off ON nopass resetpass reset clearselectors sanitize-payload skip-sanitize-payload
	>a >b > <a <b #ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb !ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb
	#CA978112CA1BBDCAFAC231B39A23DC4DA786EFF8147C4E72B9807785AFEE48BB #12 !zz
	allkeys ~* resetkeys resetkeys ~a ~b* ~[ac] ~ %R~a %W~a %r~b %W~b %RW~c %WR~? %R~* %~a %X~a %RR~a
	allchannels &* resetchannels resetchannels &a &b* &
	allcommands +@all +@all +@ALL nocommands -@all +@read -@read +@write -@write +@slow -@slow +@fast -@fast -@dangerous +@admin
	+@connection -@connection +@PubSub -@scripting +@keyspace -@string +@stream +@nope +@ - +
	+get -get +SET -set +copy +config -config +config|get -config|get +config|nope -config|nope +config|get|a +client +client|id -client|kill
	+select -select +select|0 +select|1 -select|0 +select| +get|A +get|a|b +nope +nope|a +xinfo -xinfo|stream +command -command|count
	( () (+get (+@all (~a (&a +set) %R~b) ) (on) nonsense`), "", " on", "~a b", "&a b", "(+@all ~b &b*)", "( +@read  %R~a )")

var someCommands = []string{
	"ping", "get a", "get b", "get A", "set a 1", "set b 1 get", "set c 1", "strlen b", "del a b", "mset a 1 c 2", "copy a b", "rename b a",
	"select 0", "select 1", "config get a", "config set a b", "client id", "client kill a", "command", "command count", "xinfo stream a",
	"xread count 1 streams a b 0 0", "sort a store b", "georadius a 0 0 1 m storedist b", "zunionstore b 2 a c", "lmpop 2 a b left",
	"bitfield a get u4 0", "bitfield b set u4 0 1", "eval x 1 a", "eval_ro x 2 a b", "eval x 3 a", "object encoding c", "blmove a b left left 0",
	"publish a 1", "spublish b 1", "subscribe a bb", "psubscribe b*", "psubscribe bb*", "unsubscribe c", "hello", "acl whoami", "keys *",
}

// TestRulesMatchRedis makes the same random changes to a user here and in Redis, and compares errors, descriptions and checks.
func TestRulesMatchRedis(t *testing.T) {
	random, redis := testseed.Random(t), oracle.Dial(t, oracle.StartRedis(t, "redis72"), 2)
	users := Initial()
	for range *stepsFlag {
		allChannels := random.IntN(4) == 0
		oracle.Must(t, redis, "CONFIG", "SET", "acl-pubsub-default", map[bool]string{true: "allchannels", false: "resetchannels"}[allChannels])
		var rules []string
		for range random.IntN(5) {
			rules = append(rules, someRules[random.IntN(len(someRules))])
		}
		want, err := redis.Do(slices.Concat([]string{"ACL", "SETUSER", "u"}, rules)...)
		if err != nil {
			t.Fatal(err)
		}
		changed, err := users.Set("u", rules, allChannels)
		if (err != nil) != want.IsError() || err != nil && !isSameError("ERR "+err.Error(), want.Text) {
			t.Fatalf("%q after %v gives %v, and in Redis %s", rules, users.Find("u"), err, want)
		}
		if err != nil {
			continue
		}
		users = changed
		if got, want := string(users.Encode()), strings.Join(oracle.Must(t, redis, "ACL", "LIST").Texts(), "\n")+"\n"; got != want {
			t.Fatalf("%q gives\n%sand in Redis\n%s", rules, got, want)
		}
		compareChecks(t, users.Find("u"), redis)
	}
}

// isSameError allows for the passwords that Redis repeats.
func isSameError(got, want string) bool {
	before, after, isRedacted := strings.Cut(got, "(redacted)")
	return got == want || isRedacted && strings.HasPrefix(want, before) && strings.HasSuffix(want, after)
}

func compareChecks(t *testing.T, u *User, redis *oracle.Conn) {
	var dryRuns [][]string
	for _, line := range someCommands {
		dryRuns = append(dryRuns, strings.Fields("ACL DRYRUN u "+line))
	}
	if err := redis.SendAll(dryRuns...); err != nil {
		t.Fatal(err)
	}
	for _, line := range someCommands {
		r, got := request(t, line), "OK"
		if d := u.Check(r); d.Reason != Allowed {
			got = d.Explain(u, r)
		}
		if want, err := redis.Receive(); err != nil || got != want.Text {
			t.Fatalf("%s: %s gives %q, and in Redis %s %v", u, line, got, want, err)
		}
	}
}
