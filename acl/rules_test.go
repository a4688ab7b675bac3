package acl

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"flotilla/command"
)

func user(t testing.TB, rules string) *User {
	t.Helper()
	u, err := parseUser("u", strings.Fields(rules), false)
	if err != nil {
		t.Fatalf("%s: %v", rules, err)
	}
	return u
}

func TestRulesAreDescribed(t *testing.T) {
	const start = "off sanitize-payload "
	for rules, want := range map[string]string{
		"":                                 start + "resetchannels -@all",
		"ON NOPASS allkeys &* +@ALL":       "on nopass sanitize-payload ~* &* +@all",
		">a >b <a >b":                      start + "#" + Hash([]byte("b")).String() + " resetchannels -@all",
		"%R~a %W~a %w~b &c &c":             start + "~a %W~b resetchannels &c -@all",
		"~a %R~* %W~* ~b":                  start + "~* resetchannels -@all",
		"+config|get +select|0 +CONFIG":    start + "resetchannels -@all +select|0 +config",
		"+@all -failover -module|load":     start + "resetchannels +@all -failover -module|load",
		"( +get ~a ) (&b)":                 start + "resetchannels -@all (~a resetchannels -@all +get) (resetchannels &b -@all)",
		"on >a ~a +get (+set) reset ~\xff": start + "~\xff resetchannels -@all",
	} {
		if got := user(t, rules).Rules(); got != want {
			t.Errorf("%q gives %q, want %q", rules, got, want)
		}
	}
}

func TestErrorsShowNoPassword(t *testing.T) {
	for _, rules := range [][]string{
		{"<hunter2"}, {"#hunter2"}, {"!hunter2"}, {"(>hunter2)"}, {"(>hunter2"}, {"(+get", ">my", "hunter2)"}, {"on >hunter2"}, {"on\t>hunter2"},
	} {
		if _, err := Initial().Set("u", rules, false); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", rules, err)
		}
	}
	if _, err := parseUser("u", []string{"on", ">my", "hunter2"}, false); err == nil || err.Error() != "rule 3: Syntax error" {
		t.Errorf("a file's password with a space gives %v", err)
	}
}

func TestListsAreBounded(t *testing.T) {
	for _, format := range []string{">%d", "~%d", "&%d", "+select|%d", "(~%d)"} {
		var rules []string
		for i := range maxItems + 1 {
			rules = append(rules, fmt.Sprintf(format, i))
		}
		if _, err := Initial().Set("u", rules, false); err == nil || !strings.HasSuffix(err.Error(), errTooMany.Error()) {
			t.Errorf("too many of %s give %v", format, err)
		}
	}
}

func TestOnlyTheRightPasswordLogsIn(t *testing.T) {
	for rules, want := range map[string]bool{
		"on >a >b": true, "on nopass": true, "on #" + Hash([]byte("a")).String(): true,
		"off >a": false, "off nopass": false, "on": false, "on nopass >b": false, "on >a resetpass": false, "on >A": false,
	} {
		if got := user(t, rules).Accepts(Hash([]byte("a"))); got != want {
			t.Errorf("%s: %t", rules, got)
		}
	}
}

func TestUserFromALaterVersionCanDoNothingAndIsKept(t *testing.T) {
	const line = "user u on nopass sanitize-payload ~* &* +@all -futurecommand\n"
	users, err := Initial().Decode([]byte(line))
	if u := users.Find("u"); err == nil || u.Accepts(Hash(nil)) || u.MayRun("ping") || !strings.HasSuffix(string(users.Encode()), line) {
		t.Errorf("got %s, %v", users.Encode(), err)
	}
	// A change would have to drop the rules, or keep what it cannot check.
	if _, err := users.Set("u", []string{">new"}, false); err == nil {
		t.Error("it could be changed")
	}
}

// FuzzRules takes a rule from each line. Whatever is accepted must survive being stored, and a change must leave the old user alone.
func FuzzRules(f *testing.F) {
	f.Add("on\n>pass\n~a*\n%R~b\n&c\n+@read\n-get\n+select|0\n+config|get", false)
	f.Add("(+get\n~a)\n( &* )\nreset\n()\n(~a) +get)", true)
	f.Add("+@all\n-@slow\n+client\n-client|kill\n+debug|a\n-@admin\n%W~*\n%R~*\n~x", false)
	f.Fuzz(func(t *testing.T, text string, allChannels bool) {
		const former = "on >a ~a &a +get (+set)"
		before := user(t, former)
		users, err := Initial().With(before).Set("u", strings.Split(text, "\n"), allChannels)
		if unchanged := user(t, former); before.draft().finish().rules != unchanged.rules {
			t.Fatalf("the old user has become %s", before.draft().finish())
		}
		if err != nil {
			return
		}
		stored, err := Initial().Decode(users.Encode())
		if err != nil {
			t.Fatalf("%s: %v", users.Encode(), err)
		}
		u, again := users.Find("u"), stored.Find("u")
		sameCommands := func(a, b *Selector) bool { return slices.Equal(a.allowed, b.allowed) }
		if again.rules != u.rules || again.unrestricted != u.unrestricted || !slices.EqualFunc(again.selectors, u.selectors, sameCommands) {
			t.Fatalf("%s has become %s", u, again)
		}
		var r command.Request
		r.Prepare([][]byte{[]byte("get"), []byte(text)}, nil)
		if u.Check(&r) != again.Check(&r) {
			t.Fatalf("%s checks otherwise once stored", u)
		}
	})
}
