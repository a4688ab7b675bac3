package acl

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/command"
)

func request(t *testing.T, line string) *command.Request {
	t.Helper()
	var r command.Request
	if refusal := r.Prepare(bytes.Fields([]byte(line)), nil); refusal != "" {
		t.Fatalf("%s: %s", line, refusal)
	}
	return &r
}

func TestCheckNamesWhatIsDenied(t *testing.T) {
	for _, c := range []struct{ rules, line, denied string }{
		{"", "auth a", ""},
		{"+select|0", "SELECT 0", ""},
		{"+select|0", "select 1", "select"},
		{"+select|0 -@connection", "select 0", "select"},
		{"+config -config|set", "config set a b", "config|set"},
		{"+@all %R~r %W~w", "copy r w", ""},
		{"+@all %R~r %W~w", "set w 1 get", "w"},
		{"(+@all %R~r) (+@all %W~w)", "copy r w", "w"},
		{"+@all ~a", "georadius a 0 0 1 m store a store b", "b"},
		{"+@all ~a", "sort a store a store b", "b"},
		{"+@all ~a", "xreadgroup group streams a streams b >", "b"},
		{"+@all ~a", "sort a by nosort get #", ""},
		{"+@all ~a", "sort a store by by b*", "by"},
		{"+@all ~a ~b*", "sort_ro a limit 0 1 get b*", "b*"},
		{"+@all ~a (+get %R~*)", "sort a by b*", "b*"},
		{"+@all ~a %R~*", "sort a by b*", ""},
		{"+@all ~a %R~*", "flushall", "*"},
		{"+@all %W~*", "flushdb", ""},
		{"+@all ~a", "randomkey", "*"},
		{"+@all &a*", "publish ab b", ""},
		{"+@all &a*", "ssubscribe ab b", "b"},
		{"+@all &a*", "psubscribe a* ab*", "ab*"},
		{"+@all", "sunsubscribe a", ""},
	} {
		r, denied := request(t, c.line), ""
		if d := user(t, c.rules).Check(r); d.Reason != Allowed {
			denied = d.Object(r)
		}
		if denied != c.denied {
			t.Errorf("with %q, %s is denied %q, want %q", c.rules, c.line, denied, c.denied)
		}
	}
}

func TestCheckAllocatesNothing(t *testing.T) {
	u := user(t, "+get (~app:* &news +@all -@dangerous)")
	for _, line := range []string{"set app:a 1", "mget app:a app:b", "publish news 1", "get other"} {
		r := request(t, line)
		if allocations := testing.AllocsPerRun(10, func() { u.Check(r) }); allocations > 0 {
			t.Errorf("%s allocates %v times", line, allocations)
		}
	}
}

// A new command fails here if its row would let a user past its key or channel patterns.
func TestEveryCommandStatesWhatItTouches(t *testing.T) {
	// The server checks each write in FLOTILLA APPLY. The last two have Redis's rows, which ask only that their keys be readable.
	exempt := strings.Fields(`keys scan dbsize lolwut unsubscribe punsubscribe sunsubscribe flotilla|apply xreadgroup pfdebug`)
	for _, spec := range command.All() {
		if slices.Contains(exempt, spec.Name) || spec.Parent != nil && (spec.Parent.Name == "function" || spec.Parent.Name == "pubsub") {
			continue
		}
		reach := reaches[spec.ID]
		writesKey := slices.ContainsFunc(spec.Keys, func(k command.KeySpec) bool { return accessFor(k.Flags)&write != 0 })
		switch {
		case spec.Flags&command.Write != 0 && !writesKey && reach.access != write:
			t.Errorf("%s writes, and needs no key to be writable", spec.Name)
		case spec.Flags&command.ReadOnly != 0 && len(spec.Keys) == 0 && !reach.everyKey:
			t.Errorf("%s reads, and names no key", spec.Name)
		case spec.Flags&command.PubSub != 0 && reach.channels == 0:
			t.Errorf("%s names no channel", spec.Name)
		}
	}
}

func TestLogGroupsAndBoundsItsEntries(t *testing.T) {
	var l Log
	now := time.Now()
	add := func(object string) { l.Add(Event{Reason: DeniedKey, Object: object}, "", now, 3) }
	for _, object := range []string{"a", "b", "c", "a", strings.Repeat("d", 2*maxLoggedBytes)} {
		add(object)
	}
	latest := l.Latest(10)
	if len(latest) != 3 || len(latest[0].Object) != maxLoggedBytes || latest[1].Count != 2 || latest[1].ID != 0 || latest[2].Object != "c" {
		t.Errorf("the log has %+v", latest)
	}
	now = now.Add(groupedWithin)
	if add("a"); l.Latest(1)[0].Count != 1 || l.Counts()[DeniedKey] != 6 {
		t.Errorf("after a while, the log has %+v and counts %v", l.Latest(1), l.Counts())
	}
}
