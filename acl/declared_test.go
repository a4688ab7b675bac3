package acl

import (
	"strings"
	"testing"

	"flotilla/config"
)

// model is a cluster's users, and the marks of its nodes.
type model struct {
	t       *testing.T
	users   *Users
	history History
	marks   map[string]Marks
}

// declare reads start-up values that are separated by semicolons.
func declare(text string) (*Declared, error) {
	var lines []config.Line
	var requirePass string
	for line := range strings.SplitSeq(text, ";") {
		if words := strings.Fields(line); len(words) == 2 && words[0] == "requirepass" {
			requirePass = words[1]
		} else if len(words) > 0 {
			lines = append(lines, config.Line{Origin: "file", Words: append([]string{"user"}, words...)})
		}
	}
	return Declare(lines, requirePass, false)
}

// do takes one step: "NODE starts VALUES", "set NAME RULES", "delete NAME", or the check "NAME PASSWORD refused|enters|pings".
func (m *model) do(step string) {
	var err error
	switch words := strings.Fields(step); {
	case words[0] == "set":
		m.users, err = m.users.Set(words[1], words[2:], false)
	case words[0] == "delete":
		m.users, _, err = m.users.Without(words[1:])
	case words[1] == "starts":
		d, err := declare(strings.Join(words[2:], " "))
		if err != nil {
			m.t.Fatal(err)
		}
		edits := d.Edits(m.marks[words[0]], m.history)
		m.users, m.history, m.marks[words[0]] = d.Apply(m.users, edits), d.Note(m.history, edits), d.Marks()
	default:
		got := "refused"
		if u := m.users.Authenticate(words[0], Hash([]byte(words[1]))); u != nil && u.MayRun("ping") {
			got = "pings"
		} else if u != nil {
			got = "enters"
		}
		if got != words[2] {
			m.t.Errorf("want %q, but it %s; the users are\n%s", step, got, m.users.Encode())
		}
	}
	if err != nil {
		m.t.Fatal(err)
	}
}

func TestStartUpValuesAndCommandsCombine(t *testing.T) {
	const founded = "A starts u on >1 +ping, B starts u on >1 +ping, "
	for name, steps := range map[string]string{
		"a restart keeps a revocation":     founded + "set u -ping, A starts u on >1 +ping, u 1 enters",
		"a restart keeps a deletion":       founded + "delete u, A starts u on >1 +ping, u 1 refused",
		"one node rotates a password":      founded + "A starts u on >2 +ping, u 1 refused, u 2 pings, B starts u on >1 +ping, u 1 refused",
		"a rotation keeps a revocation":    founded + "set u -ping, A starts u on >2 +ping, u 2 enters",
		"a rotation keeps a user off":      founded + "set u off, A starts u on >2 +ping +echo, u 2 refused",
		"a rotation keeps a deletion":      founded + "delete u, A starts u on >2 +ping, u 2 refused",
		"new rules keep a new password":    founded + "set u resetpass >3, A starts u on >1, u 1 refused, u 3 enters",
		"new rules bring a user back":      founded + "delete u, A starts u on >2 +ping +echo, u 2 pings",
		"an edit is applied once":          founded + "A starts u on >2 +ping, set u resetpass >3, B starts u on >2 +ping, u 2 refused",
		"an edit can be taken back":        founded + "A starts u on >2 +ping, A starts u on >1 +ping, u 1 pings, u 2 refused",
		"a node that lags brings nothing":  founded + "A starts u on >2 +ping, A starts u on >3 +ping, B starts u on >2 +ping, u 2 refused",
		"nor does an outdated newcomer":    founded + "A starts u on >2 +ping, C starts u on >1 +ping, u 1 refused",
		"nor one with a removed line":      founded + "A starts, C starts u on >1 +ping, u 1 refused",
		"a newcomer without files":         founded + "C starts, u 1 pings",
		"a newcomer brings a new password": founded + "C starts u on >2 +ping, u 1 refused, u 2 pings",
		"a line goes and comes back":       founded + "A starts, u 1 refused, A starts u on >1 +ping, u 1 pings",
		"users from commands stay":         founded + "set v on >1, A starts, v 1 enters",

		"requirepass rotates":             "A starts requirepass 1, set default -ping, A starts requirepass 2, default 1 refused, default 2 enters",
		"losing requirepass":              "A starts requirepass 1, A starts, default 2 refused, default 1 pings",
		"losing the default line":         "A starts default off, A starts, default 1 refused",
		"a newcomer is not opened":        "A starts, B starts requirepass 1, default 2 refused",
		"nopass is under requirepass":     "A starts requirepass 1; default on nopass +ping, default 2 refused, default 1 pings",
		"nopass stays under it":           "A starts requirepass 1; default on nopass, A starts default on nopass, default 2 refused",
		"a line's password is above it":   "A starts requirepass 1; default on >2, default 1 refused, default 2 enters",
		"until requirepass is what's new": "A starts requirepass 1; default on >1, A starts requirepass 2; default on >1, default 2 enters",
	} {
		t.Run(name, func(t *testing.T) {
			m := model{t: t, users: Initial(), marks: map[string]Marks{}}
			for step := range strings.SplitSeq(steps, ", ") {
				m.do(step)
			}
		})
	}
}

func TestBadDeclarationsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"u on; u off":       "file: Duplicate user 'u' found",
		"u on >secret +nop": "file: rule 3: Unknown command or category name in ACL",
		"u (+get >secret":   "file: rule 1: Unmatched parenthesis in acl selector",
	} {
		if _, err := declare(text); err == nil || err.Error() != want {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
