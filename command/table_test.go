package command

import (
	"math"
	"slices"
	"strings"
	"testing"

	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
	"flotilla/resp"
)

func TestRowsAreConsistent(t *testing.T) {
	for id, spec := range All() {
		if spec.ID != id || Find(strings.ToUpper(spec.Name)) != spec {
			t.Errorf("%s cannot be found", spec.Name)
		}
		if spec.Since == "" || !strings.HasSuffix(spec.Summary, ".") {
			t.Errorf("%s lacks its version or summary", spec.Name)
		}
		if spec.Run != nil && spec.Subcommands == nil && spec.Flags&(Write|ReadOnly|NoKeyspace) == 0 {
			t.Errorf("%s does not say how it uses the keyspace", spec.Name)
		}
		least := len(strings.Fields(spec.title())) + leastWords(spec.arguments())
		if spec.Subcommands == nil && least != max(spec.Arity, -spec.Arity) {
			t.Errorf("%s has arity %d, but its syntax needs %d words", spec.Name, spec.Arity, least)
		}
	}
}

// leastWords returns the length of the shortest use of some arguments.
func leastWords(arguments []argument) (words int) {
	for _, a := range arguments {
		if a.flags&argumentOptional != 0 {
			continue
		}
		if a.token != "" && a.kind != kindToken {
			words++
		}
		switch a.kind {
		case kindBlock:
			words += leastWords(a.parts)
		case kindChoice:
			shortest := math.MaxInt
			for part := range slices.Chunk(a.parts, 1) {
				shortest = min(shortest, leastWords(part))
			}
			words += shortest
		default:
			words++
		}
	}
	return words
}

func TestPrepareRoutes(t *testing.T) {
	var r Request
	for _, c := range []struct {
		line, first string
		keys        int
		crossSlot   bool
	}{
		{"gEt a", "a", 1, false},
		{"MSET {t}a b {t}c d", "{t}a", 2, false},
		{"BLPOP a b 0", "a", 2, true},
		{"OBJECT ENCODING a", "a", 1, false},
		{"EVAL script 2 a a b", "a", 2, false},
		{"EVAL script 9223372036854775807 a", "", 0, false},
		{"SORT a BY store STORE b", "a", 2, true},
		{"SPUBLISH channel message", "channel", 1, false},
		{"SUNSUBSCRIBE", "", 0, false},
		{"PING a", "", 0, false},
	} {
		refusal := r.Prepare(toArgs(strings.Fields(c.line)...), nil)
		if refusal != "" || string(r.Key.Name) != c.first || r.Keys != c.keys || r.CrossSlot != c.crossSlot {
			t.Errorf("%s: refusal %q, first key %q of %d, across slots %v", c.line, refusal, r.Key.Name, r.Keys, r.CrossSlot)
		}
	}
}

func TestNoKeyspaceHandlersNeedOnlyAReply(t *testing.T) {
	for _, spec := range All() {
		if spec.Flags&NoKeyspace == 0 {
			continue
		}
		words := strings.Fields(spec.title())
		for !spec.Accepts(len(words)) {
			words = append(words, "get")
		}
		var r Request
		r.Prepare(toArgs(words...), nil)
		c := Context{Reply: &resp.Writer{Proto: 3}}
		c.Execute(&r)
		if replies, err := readReplies(c.Reply.Buf); err != nil || len(replies) != 1 {
			t.Errorf("%s: %d replies, %v", spec.Name, len(replies), err)
		}
	}
}

// TestHandlersSurviveAnyArguments calls every handler with words drawn at random from
// its own syntax and from awkward values, on keys of every type.
func TestHandlersSurviveAnyArguments(t *testing.T) {
	g := oracle.NewGenerator(testseed.Choose(t), oracle.Families()...)
	n := newTestNode(t, 2)
	n.Settings.MaxBulkBytes = 1 << 20
	awkward := []string{"", "0", "1", "1", "2", "-1", "*", "-", "+", "$", ">", "(1", "inf", "0-1", "a",
		"9223372036854775807", "-9223372036854775808"}
	for range max(*stepsFlag/1000, 1) {
		for _, spec := range All() {
			if spec.Run == nil || spec.Flags&NoKeyspace != 0 {
				continue
			}
			tokens := slices.DeleteFunc(syntaxSymbol.FindAllString(spec.Syntax, -1), func(s string) bool { return s[0] < 'A' || s[0] > 'Z' })
			for range 40 {
				words := g.Next().Args
				if g.IntN(4) > 0 {
					words = strings.Fields(spec.title())
					for len(words) < 2 && spec.Arity != 1 || !spec.Accepts(len(words)) || spec.Arity < 0 && g.IntN(3) > 0 {
						if kind := g.IntN(5); kind == 0 || len(words) == 1 && len(spec.Keys) > 0 {
							words = append(words, g.Expand("anykey")...)
						} else if kind < 3 && len(tokens) > 0 {
							words = append(words, g.Pick(tokens...))
						} else {
							words = append(words, g.Pick(awkward...))
						}
					}
				}
				n.checkContract(t, words)
			}
		}
	}
	n.copies(t)
}

// checkContract runs a command, which must give one reply, and change nothing if that is an error.
func (n *testNode) checkContract(t *testing.T, words []string) {
	defer func() {
		if failure := recover(); failure != nil {
			t.Errorf("%.60q", words)
			panic(failure)
		}
	}()
	n.dirty = false
	reply, err := n.Do(words...)
	if err != nil {
		t.Fatalf("%.60q: %v", words, err)
	}
	if n.dirty && reply.IsError() {
		t.Fatalf("%.60q changed something, and replied %v", words, reply)
	}
}
