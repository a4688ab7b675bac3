package server

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"flotilla/command"
	"flotilla/observe"
)

// Reading the clock twice would add a third to a pipelined GET. So a light command, one that
// does little work for a small request, is only counted, and timed now and then. Any
// other is always timed, as is one that arrives alone or turns out to have a large reply.
// Light commands are timed together besides, and if they stall, each of the next is timed.
const (
	sampleStride  = 128
	maxLightArgs  = 16
	maxLightBytes = 8 << 10
	// Below this slowlog-log-slower-than, no command is light.
	minSampledThreshold = time.Millisecond
	vigilantCommands    = 4096
	// longCommand is what other connections should not have to wait for.
	longCommand = 100 * time.Microsecond
)

// isLight is indexed by Spec.ID.
var isLight = func() (light []bool) {
	// Redis does not call these fast, but their work follows the size of the request or of the reply.
	bounded := strings.Fields("set setex psetex mset del setbit getrange pfcount lrange zrange zrevrange hgetall smembers geoadd")
	for _, spec := range command.All() {
		// These may trim, claim or allocate a great deal.
		isExcepted := spec.Group == command.GroupStream || spec.Group == command.GroupBloom || spec.Flags&(command.Blocking|command.PubSub) != 0
		light = append(light, spec.Flags&command.Fast != 0 && !isExcepted || slices.Contains(bounded, spec.Name))
	}
	return light
}()

// meter counts and times a connection's commands. Its clock stands still while the connection waits for a shard.
type meter struct {
	tally observe.Tally
	// worked is the clock as of mark, which is measured from the server's start.
	worked, mark time.Duration
	timing       int // commands in progress that are being timed
	untimed      int // commands since mark that were not, all in the open run
	untilSample  int
	vigilance    int    // commands still to be timed after a stall
	wasLong      bool   // a command since the last flush
	scriptError  string // the code of the last error in the running script
}

// call runs a command that has passed its checks, from the client, a transaction or a script, and accounts for it.
func (c *conn) call(r *command.Request) {
	m, spec, out := &c.meter, r.Spec, c.session.Reply
	start, weight := len(out.Buf), 0
	if !c.mayGoUntimed(r) {
		weight, m.vigilance = 1, max(m.vigilance-1, 0)
	} else if m.untilSample--; m.untilSample < 0 {
		weight, m.untilSample = sampleStride, rand.IntN(2*sampleStride-1)
	}
	var began time.Duration
	if weight > 0 {
		// In a run, the last reading ended the command before this one.
		if began = m.worked; c.run == nil || m.untimed > 0 || c.inAtomic {
			began = c.readClock()
		}
		m.timing++
	}

	c.dispatch(r)

	if !c.inAtomic {
		start = c.replyStart // the replies before it may have been sent
	}
	if !c.access.isUnrestricted {
		c.hideKeys(r, start)
	}
	isLarge := len(out.Buf)-start > maxLightBytes && c.run != nil && !c.inScript
	if weight > 0 {
		m.timing--
	}
	switch {
	case start < len(out.Buf) && out.Buf[start] == '-' && !c.countFailure(spec, out.Buf[start+1:]):
	case isLarge && weight == 0: // the light commands since mark add a few microseconds at most
		began, m.untimed = m.worked, 0
		c.countTimed(r, c.readClock()-began, 1)
	case isLarge:
		c.countTimed(r, c.readClock()-began, 1)
	case weight > 0:
		c.countTimed(r, c.readClock()-began, weight)
	default:
		if m.tally.Count(spec.ID); c.run != nil && !c.inScript {
			m.untimed++
		}
	}
}

func (c *conn) mayGoUntimed(r *command.Request) bool {
	if !isLight[r.Spec.ID] || len(r.Args) > maxLightArgs || c.meter.vigilance > 0 || c.settings.timesAll || len(c.batch) == 1 && !c.inAtomic {
		return false
	}
	sizeBytes := len(r.Raw)
	if sizeBytes == 0 {
		for _, arg := range r.Args {
			sizeBytes += len(arg)
		}
	}
	return sizeBytes <= maxLightBytes
}

// readClock advances the meter's clock, and judges the untimed commands since the last reading.
func (c *conn) readClock() time.Duration {
	m, now := &c.meter, time.Since(c.server.started)
	lap := now - m.mark
	if m.untimed > 0 && lap >= minSampledThreshold {
		c.server.node.Latency().Record(observe.FastCommand, lap)
		if c.settings.isSlow(lap) {
			m.vigilance = vigilantCommands
		}
	}
	m.worked, m.mark, m.untimed = m.worked+lap, now, 0
	return m.worked
}

// stopClock comes before a wait, and resumeClock after it.
func (c *conn) stopClock() {
	if c.meter.timing > 0 || c.meter.untimed > 0 {
		c.readClock()
	}
}

func (c *conn) resumeClock(now time.Time) { c.meter.mark = now.Sub(c.server.started) }

func (s *settings) isSlow(took time.Duration) bool {
	return s.SlowLogMicros >= 0 && took.Microseconds() >= s.SlowLogMicros
}

func (c *conn) countTimed(r *command.Request, took time.Duration, weight int) {
	c.meter.tally.CountTimed(r.Spec.ID, took, weight)
	c.meter.wasLong = c.meter.wasLong || took >= longCommand
	if took >= time.Millisecond {
		event := observe.SlowCommand
		if r.Spec.Flags&command.Fast != 0 {
			event = observe.FastCommand
		}
		c.server.node.Latency().Record(event, took)
	}
	if c.settings.isSlow(took) && r.Spec.Flags&command.SkipSlowlog == 0 {
		client, _ := c.addrs()
		call := observe.SlowCall{At: time.Now(), Took: took, Client: client, ClientName: c.state.name}
		c.server.slowLog.Add(call, withoutSecrets(r), c.settings.SlowLogMaxLen)
	}
}

// countFailure counts the error with which a command answered, and reports whether the command ran.
func (c *conn) countFailure(spec *command.Spec, text []byte) (ran bool) {
	m, code, isScript := &c.meter, observe.ErrorCode(text), spec.Flags&command.NoMandatoryKeys != 0
	isPassedOn := isScript && code == m.scriptError
	if !isPassedOn {
		c.server.commands.CountError(code, isScript)
	}
	if c.inScript {
		m.scriptError = code
	}
	switch code {
	case "MOVED", "READONLY", "CLUSTERDOWN", "MISCONF", "OOM", "NOPERM":
		if !isPassedOn && spec != execCommand {
			m.tally.Reject(spec.ID)
			return false
		}
	}
	m.tally.Fail(spec.ID)
	return true
}

// countRefusal counts the present reply, if it is an error, for a command that has not been called.
func (c *conn) countRefusal(spec *command.Spec) {
	if c.countError(c.reply.Buf[c.replyStart:]) && spec != nil {
		c.meter.tally.Reject(spec.ID)
	}
}

func (c *conn) countError(reply []byte) (isError bool) {
	text, isError := bytes.CutPrefix(reply, []byte("-"))
	if isError {
		c.server.commands.CountError(observe.ErrorCode(text), false)
	}
	return isError
}

// withoutSecrets returns a command's arguments for others to see.
func withoutSecrets(r *command.Request) [][]byte {
	var isSecret func(index int) bool
	switch name := r.Spec.Name; {
	case name == "auth":
		isSecret = func(int) bool { return true }
	case name == "hello":
		isSecret = func(i int) bool { return is(r.Args[i-1], "auth") || i > 2 && is(r.Args[i-2], "auth") }
	case name == "config|set":
		isSecret = func(i int) bool { return namesSecret(r.Args[i-1]) }
	case name == "migrate":
		isSecret = func(i int) bool { return i > 5 }
	case strings.HasPrefix(name, "flotilla|") || name == "acl|setuser" || name == "acl|dryrun":
		isSecret = func(i int) bool { return i > 1 }
	default:
		return r.Args
	}
	args := slices.Clone(r.Args)
	for i := 1; i < len(args); i++ {
		if isSecret(i) {
			args[i] = []byte("(redacted)")
		}
	}
	return args
}

// namesSecret goes by the look of a directive's name, so that it covers those that are refused or misspelt.
func namesSecret(directive []byte) bool {
	name := strings.ToLower(string(directive[:min(len(directive), 64)]))
	return slices.ContainsFunc([]string{"pass", "secret", "auth", "user"}, func(part string) bool { return strings.Contains(name, part) })
}
