package e2e

import (
	"bufio"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/command"
	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
)

var stepsFlag = flag.Int("steps", 2000, "how many random commands each run sends")

func TestHugeRequestsAreRefusedOrBounded(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	start(t, alone).play(func(s *scene) {
		c, text := s.dial(s.Nodes[0], 2), strings.Repeat("a", 100_000)
		c.send("SADD set a").send("HSET hash a 1").send("ZADD sorted 1 a").send("RPUSH list a").send("SET", text, "1").send("SET text", text)
		c.gets(":1", ":1", ":1", ":1", "+OK", "+OK")
		digest := c.send("DEBUG DIGEST").next().String()
		for line, want := range map[string]string{
			"SRANDMEMBER set -9999999999":                      "-ERR value is out of range...",
			"HRANDFIELD hash -9999999999 WITHVALUES":           "-ERR value is out of range...",
			"ZRANDMEMBER sorted -9999999999":                   "-ERR value is out of range...",
			"SRANDMEMBER set 9999999999":                       `["a"]`,
			"LRANGE list -9999999999 9999999999":               `["a"]`,
			"SSCAN set 0 COUNT 9999999999":                     `["0" ["a"]]`,
			"SETRANGE k 4294967296 x":                          "-ERR string exceeds maximum allowed size...",
			"SETBIT k 99999999999 1":                           "-ERR bit offset is not an integer or out of range",
			"BITFIELD k SET i64 #99999999999 1":                "-ERR bit offset is not an integer or out of range",
			"BF.RESERVE k 0.0000001 999999999999":              "-ERR ...",
			"LCS text text":                                    "-ERR ...",
			"ZUNION 9999999999 sorted":                         "-ERR ...",
			"RESTORE k 0 \x01\x81\x7f\xff\xff\xff\xff\xff\xff": "-ERR ...",
			"KEYS " + strings.Repeat("a*", 500) + "b":          "[]",
		} {
			c.send(line).gets(want)
		}
		for _, script := range []string{
			"local function f() return 1 + f() end return f()",
			"local function f() return string.gsub('a', 'a', f) end return f()",
			"local s = 'x' while true do s = s .. s end",
			"return string.rep('x', 1e12)",
			"return unpack({}, 1, 1e9)",
			"return cjson.decode(string.rep('[', 1e6))",
			"return " + strings.Repeat("(", 1e6) + "1" + strings.Repeat(")", 1e6),
			"return " + strings.Repeat("{", 1e6),
		} {
			c.send("EVAL", script, "0").gets("-ERR ...")
		}

		c.send("MGET", slices.Repeat([]string{"text"}, 500_000)...).gets("-ERR The reply would be larger than 1 GB")
		c.send("DEBUG DIGEST").gets(digest)
	})
}

// Every row of the command table is sent arguments from its own syntax among awkward ones:
// by itself, in a transaction and from a script.
func TestNoArgumentsEndANodeOrDivideItsCopies(t *testing.T) {
	inShapes(t, replicated, func(t *testing.T, sh shape) {
		f, random := start(t, sh), testseed.Random(t)
		specs := slices.DeleteFunc(slices.Clone(command.All()), func(spec *command.Spec) bool {
			return strings.HasPrefix(spec.Name, "flotilla|") || slices.Contains([]string{
				"shutdown", "debug", "client|pause", "client|kill", "cluster|failover",
				"sync", "psync", // their answer is a file, not a reply
				"replicaof", "slaveof", // they would dial whatever the arguments name
			}, spec.Name)
		})
		const perConnection = 10
		for range *stepsFlag * 3 / perConnection {
			var commands [][]string
			for range perConnection {
				commands = append(commands, awkwardCommand(random, specs[random.IntN(len(specs))]))
			}
			switch random.IntN(3) {
			case 0:
				commands = slices.Concat([][]string{{"MULTI"}}, commands[:2], [][]string{{"EXEC"}}, commands[2:])
			case 1:
				for i, args := range commands {
					commands[i] = append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "1", "{k}1"}, args...)
				}
			}
			commands = append([][]string{{"HELLO", []string{"2", "3"}[random.IntN(2)]}, {[]string{"READONLY", "PING"}[random.IntN(2)]}}, commands...)
			if err := sendAndDrain(f.Nodes[random.IntN(len(f.Nodes))].Addr, commands); err != nil {
				t.Fatalf("%q: %v", commands, err)
			}
		}
		f.converged()
	})
}

var (
	syntaxToken  = regexp.MustCompile(`[A-Z][A-Z-]+`)
	awkwardWords = strings.Split(",0,1,1,2,3,-1,1.5,nan,inf,-inf,9223372036854775807,-9223372036854775808,99999999999,*,$,>,+,-,(1,[a,0-1,u8,\r\n", ",")
)

func awkwardCommand(random *rand.Rand, spec *command.Spec) []string {
	args := strings.Split(spec.Name, "|")
	keys, tokens := []string{"{k}1", "{k}2", "{k}3", "{k}4"}, syntaxToken.FindAllString(spec.Syntax, -1)
	for count := max(spec.Arity, -spec.Arity+random.IntN(5)); len(args) < count; {
		choices := [][]string{keys, tokens, awkwardWords, awkwardWords}[random.IntN(4)]
		if len(choices) == 0 || len(args) == 1 && strings.HasPrefix(spec.Syntax, "key") {
			choices = keys
		}
		args = append(args, choices[random.IntN(len(choices))])
	}
	return args
}

// sendAndDrain sends a pipeline and hangs up, which ends any blocking command. Whatever comes back must be well formed.
func sendAndDrain(addr string, commands [][]string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write(oracle.Encode(commands...))
	err = errors.Join(err, conn.(*net.TCPConn).CloseWrite(), conn.SetDeadline(time.Now().Add(patience)))
	for replies := bufio.NewReader(conn); err == nil; {
		if _, err := replies.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		_, err = oracle.ReadReply(replies)
	}
	return err
}
