package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/localcluster"
)

// ctsCase is a case of the resp-compatibility suite. Its flags count by presence.
type ctsCase struct {
	Name, Since, Tags string
	Command           []string
	Result            []json.RawMessage
	Skipped           json.RawMessage
	Binary            json.RawMessage `json:"command_binary"`
	Sorted            json.RawMessage `json:"sort_result"`
	Approximate       json.RawMessage `json:"float_result"`
}

func TestCompatibilitySuite(t *testing.T) {
	dir := os.Getenv("FLOTILLA_TEST_DATA")
	if dir == "" {
		t.Skip("FLOTILLA_TEST_DATA is not set")
	}
	text, err := os.ReadFile(filepath.Join(dir, "cts", "cts.json"))
	must(t, err)
	var all []ctsCase
	must(t, json.Unmarshal(text, &all))
	inShapes(t, allShapes, func(t *testing.T, sh shape) {
		f, otherMode := startGateways(t, sh), "cluster"
		if sh.sharded {
			otherMode = "standalone"
		}
		cases := slices.DeleteFunc(slices.Clone(all), func(c ctsCase) bool { return c.Skipped != nil || c.Tags == otherMode || c.Since > "7.2.0" })
		for i, c := range cases {
			if sh != singleShard {
				f.play(c.run)
			}
			if sh != alone { // at each node in turn, so both where the shard is led and where it is not
				f.play(func(s *scene) { c.runThrough(s.dialGateway(s.Nodes[i%len(s.Nodes)], 2)) })
			}
		}
		if t.Logf("%d cases pass", len(cases)); len(cases) == 0 {
			t.Error("no case applies")
		}
	})
}

func (c ctsCase) run(s *scene) {
	sessions := map[*localcluster.Node]*session{}
	for _, node := range s.Nodes {
		sessions[node] = s.dial(node, 2)
		sessions[node].send("FLUSHALL").gets("+OK")
	}
	// As a cluster client does, the case goes to the node of its first key.
	at := s.Nodes[0]
	for i, line := range c.Command {
		reply := sessions[at].send("", c.split(line)...).next()
		if fits(reply, "-MOVED ...") {
			at = s.Nodes[slices.Index(s.Addrs(), strings.Fields(reply.Text)[2])]
			reply = sessions[at].send("", c.split(line)...).next()
		}
		if want := replyOfJSON(c.Result[i]); !c.matches(reply, want) {
			s.failf("%s: %s gave %s, want %s", c.Name, line, reply, c.Result[i])
		}
	}
}

func (c ctsCase) runThrough(gateway *session) {
	gateway.send("FLUSHALL").gets("+OK")
	for i, line := range c.Command {
		if reply := gateway.send("", c.split(line)...).next(); !c.matches(reply, replyOfJSON(c.Result[i])) {
			gateway.scene.failf("%s, through a gateway: %s gave %s, want %s", c.Name, line, reply, c.Result[i])
		}
	}
}

var ctsEscape = regexp.MustCompile(`\\(x[0-9a-fA-F]{2}|[\\"nrtab])`)

// split cuts a line at every space outside double quotes.
func (c ctsCase) split(line string) []string {
	if c.Binary != nil {
		line = ctsEscape.ReplaceAllStringFunc(line, func(escape string) string {
			text, _ := strconv.Unquote(`"` + escape + `"`) // the pattern admits only valid ones
			return text
		})
	}
	args, isQuoted := []string{""}, false
	for i := range len(line) {
		switch {
		case line[i] == '"':
			isQuoted = !isQuoted
		case line[i] == ' ' && !isQuoted:
			args = append(args, "")
		default:
			args[len(args)-1] += line[i : i+1]
		}
	}
	return args
}

func replyOfJSON(value json.RawMessage) (reply oracle.Reply) {
	var elements []json.RawMessage
	switch {
	case string(value) == "null":
		reply.Null = true
	case json.Unmarshal(value, &reply.Text) == nil:
		reply.Kind = '$'
	case json.Unmarshal(value, &elements) == nil:
		reply.Kind = '*'
		for _, element := range elements {
			reply.Elements = append(reply.Elements, replyOfJSON(element))
		}
	default:
		reply.Kind, reply.Text = ':', string(value)
	}
	return reply
}

func (c ctsCase) matches(got, want oracle.Reply) bool {
	if got.Kind == '+' {
		got.Kind = '$'
	}
	if got.Null || want.Null || got.Kind != want.Kind {
		return got.Null && want.Null
	}
	if isList := func(r oracle.Reply) bool { return r.Kind == '*' }; c.Sorted != nil && !slices.ContainsFunc(want.Elements, isList) {
		for _, list := range [][]oracle.Reply{got.Elements, want.Elements} {
			slices.SortFunc(list, func(a, b oracle.Reply) int { return cmp.Compare(a.Text, b.Text) })
		}
	}
	var a, b float64
	_, err := fmt.Sscan(got.Text+" "+want.Text, &a, &b)
	isNear := c.Approximate != nil && got.Kind == '$' && err == nil && math.Abs(a-b) < 0.01
	return (got.Text == want.Text || isNear) && slices.EqualFunc(got.Elements, want.Elements, c.matches)
}
