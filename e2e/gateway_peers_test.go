//go:build peers

package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"

	"flotilla/command"
	"flotilla/internal/oracle"
	"flotilla/internal/testseed"
	"flotilla/localcluster"
)

// acrossSlots has the commands that the gateway splits or gathers, on keys without a hash tag.
var acrossSlots = &oracle.Family{
	Name: "across slots",
	Words: map[string]oracle.Word{
		"k": oracle.OneOf("a", "b", "c", "d", "e", "f", "{a}2"),
		"n": oracle.Between(0, 9),
	},
	Commands: []oracle.Command{
		{Template: "(SADD k n...|ZADD k n n|PFADD k n...)", Weight: 60, Intact: true},
		{Template: "(MGET k...|EXISTS k...|TOUCH k...|DBSIZE|MSET k n k n k n|(DEL|UNLINK) k...)", Weight: 30, Intact: true},
		{Template: "((SINTER|SUNION|SDIFF) k...|KEYS *)", Weight: 30, Intact: true, Compare: oracle.Unordered(1)},
		{Template: "(ZINTER|ZUNION) 2 k k [WEIGHTS n n] [AGGREGATE MAX] [WITHSCORES]", Weight: 20, Intact: true},
		{Template: "(ZDIFF 3 k k k [WITHSCORES]|(SINTERCARD|ZINTERCARD) 2 k k [LIMIT n]|PFCOUNT k k)", Weight: 20, Intact: true},
	},
}

func TestTheGatewayOfAShardedClusterAgainstRedis(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	seed, redisAddr := testseed.Choose(t), oracle.StartRedis(t, "redis72")
	f := startGateways(t, sharded)
	for i, families := range [][]*oracle.Family{oracle.Established(), {acrossSlots}} {
		f.play(func(s *scene) {
			proto := 2 + int((seed+uint64(i))%2)
			node := s.Nodes[0]
			for fits(s.dial(node, 2).send("EXISTS {o}").next(), ":...") { // the slot of the generated keys is to be elsewhere
				node = s.Others(node)[0]
			}
			flotilla, redis, g := s.dialGateway(node, proto), oracle.Dial(t, redisAddr, proto), oracle.NewGenerator(seed, families...)
			oracle.Must(t, redis, "FLUSHALL")
			flotilla.send("FLUSHALL").gets("+OK")
			for range *stepsFlag {
				if step := g.Next(); i > 0 || suitsACluster(step.Args) {
					s.check(step.Check(flotilla, redis))
				}
			}
		})
	}

	_, port, _ := net.SplitHostPort(gatewayOf(f.Nodes[1]))
	mentions(t, runPeerProgram(t, localcluster.Redis72, "redis-cli", "-p", port, "MSET", "x", "1", "y", "2", "z", "3"), "OK")
	mentions(t, runPeerProgram(t, localcluster.Valkey91, "redis-cli", "-p", port, "--scan", "--pattern", "[xyz]"), "x\n", "y\n", "z\n")
	mentions(t, runPeerProgram(t, localcluster.Redis88, "redis-benchmark", "-p", port, "-t", "set,get,mset,lpush", "-r", "1000", "-n", "600", "-P", "8", "-c", "6", "--csv"),
		`"SET"`, `"GET"`, `"MSET`, `"LPUSH"`)
	f.converged()
}

// suitsACluster leaves out what needs another database, or keys that may be in other slots.
func suitsACluster(args []string) bool {
	var r command.Request
	var words [][]byte
	for _, arg := range args {
		words = append(words, []byte(arg))
	}
	if r.Prepare(words, nil) != "" {
		return true
	}
	hasWord := func(word string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, word) })
	}
	name := r.Spec.Name
	return !r.CrossSlot && name != "select" && name != "move" && name != "swapdb" && (name != "copy" || !hasWord("db")) &&
		(!strings.HasPrefix(name, "sort") || !hasWord("by") && !hasWord("get"))
}
