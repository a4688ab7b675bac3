package sentinel

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"flotilla/cluster"
	"flotilla/resp"
)

const errNoSuchMaster = "ERR No such master with that name"

// named returns the present view, or replies with an error if name is not its master's.
func (s *Sentinel) named(out *resp.Writer, name string) (_ *view, isKnown bool) {
	v := s.look()
	if isKnown = name == s.name && v.route != nil; !isKnown {
		out.Error(errNoSuchMaster)
	}
	return v, isKnown
}

// MasterAddr answers GET-MASTER-ADDR-BY-NAME. It waits out an election. A node that still has no
// leader answers null, so that the client asks another one and does not settle on a dead address.
func (s *Sentinel) MasterAddr(ctx context.Context, out *resp.Writer, c Client, name string) {
	for v := s.look(); name == s.name && v.route != nil; v = s.look() {
		if v.silentSince.IsZero() {
			out.Array(2)
			out.BulkString(c.Host(v.master.Member))
			out.BulkInt(int64(v.master.port(c)))
			return
		}
		if v.since(v.silentSince) >= holdFor || !s.awaitNews(ctx, v) {
			break
		}
	}
	out.NullArray()
}

// Masters answers SENTINEL MASTERS.
func (s *Sentinel) Masters(out *resp.Writer, c Client) {
	if v := s.look(); v.route == nil {
		out.Array(0)
	} else {
		s.describeAll(out, c, v, v.master)
	}
}

// Master answers SENTINEL MASTER.
func (s *Sentinel) Master(out *resp.Writer, c Client, name string) {
	if v, isKnown := s.named(out, name); isKnown {
		s.describe(out, c, v, v.master)
	}
}

// Replicas answers SENTINEL REPLICAS and SLAVES.
func (s *Sentinel) Replicas(out *resp.Writer, c Client, name string) {
	if v, isKnown := s.named(out, name); isKnown {
		s.describeAll(out, c, v, v.replicas...)
	}
}

// Sentinels answers SENTINEL SENTINELS.
func (s *Sentinel) Sentinels(out *resp.Writer, c Client, name string) {
	if v, isKnown := s.named(out, name); isKnown {
		s.describeAll(out, c, v, v.sentinels...)
	}
}

// CheckQuorum answers SENTINEL CKQUORUM. The nodes with copies are the Sentinels that vote.
func (s *Sentinel) CheckQuorum(out *resp.Writer, _ Client, name string) {
	v, isKnown := s.named(out, name)
	switch {
	case !isKnown:
	case v.voters() >= v.quorum():
		out.Simple(fmt.Sprintf("OK %d usable Sentinels. Quorum and failover authorization can be reached", v.voters()))
	default:
		out.Error(fmt.Sprintf("NOQUORUM %d usable Sentinels. Not enough available Sentinels to reach the specified quorum for this master. "+
			"Not enough available Sentinels to reach the majority and authorize a failover", v.voters()))
	}
}

// Failover answers SENTINEL FAILOVER once another copy leads, or leaves the reply to the caller by returning an error.
func (s *Sentinel) Failover(ctx context.Context, out *resp.Writer, name string) error {
	if _, isKnown := s.named(out, name); !isKnown {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, failoverTimeout)
	defer cancel()
	switch err := s.cluster.PassLeadership(ctx); {
	case errors.Is(err, cluster.ErrNoSuccessor):
		out.Error("NOGOODSLAVE No suitable replica to promote")
	case err != nil:
		return err
	default:
		out.OK()
	}
	return nil
}

// Role answers ROLE.
func (s *Sentinel) Role(out *resp.Writer) {
	out.Array(2)
	out.BulkString("sentinel")
	if s.look().route == nil {
		out.Array(0)
	} else {
		out.Array(1)
		out.BulkString(s.name)
	}
}

// Info returns the lines of INFO's Sentinel section.
func (s *Sentinel) Info(c Client) string {
	const lines = "sentinel_masters:%d\r\nsentinel_tilt:0\r\nsentinel_tilt_since_seconds:-1\r\nsentinel_running_scripts:0\r\n" +
		"sentinel_scripts_queue_length:0\r\nsentinel_simulate_failure_flags:0\r\n"
	v, status := s.look(), "ok"
	switch {
	case v.route == nil:
		return fmt.Sprintf(lines, 0)
	case v.isObjectivelyDown:
		status = "odown"
	case v.master.isDown():
		status = "sdown"
	}
	return fmt.Sprintf(lines+"master0:name=%s,status=%s,address=%s:%d,slaves=%d,sentinels=%d\r\n",
		1, s.name, status, c.Host(v.master.Member), v.master.port(c), len(v.replicas), len(v.sentinels)+1)
}

func (s *Sentinel) describeAll(out *resp.Writer, c Client, v *view, instances ...instance) {
	out.Array(len(instances))
	for _, i := range instances {
		s.describe(out, c, v, i)
	}
}

// fields writes a map in which every value is text.
type fields struct {
	out   *resp.Writer
	count int
}

func (f *fields) text(name, value string) {
	f.out.BulkString(name)
	f.out.BulkString(value)
	f.count++
}

func (f *fields) number(name string, value int64) { f.text(name, strconv.FormatInt(value, 10)) }

func (f *fields) duration(name string, value time.Duration) { f.number(name, value.Milliseconds()) }

// describe writes all the fields that Redis's Sentinel has, in its order, since clients parse
// them. No pings are sent here, so their times are those for which an instance has been down.
func (s *Sentinel) describe(out *resp.Writer, c Client, v *view, i instance) {
	f, header := &fields{out: out}, out.Defer()
	name, downFor := i.name(c), v.since(i.downSince)
	isObjectivelyDown := i.role == asMaster && v.isObjectivelyDown
	if i.role == asMaster {
		name = s.name
	}
	f.text("name", name)
	f.text("ip", c.Host(i.Member))
	f.number("port", int64(i.port(c)))
	f.text("runid", string(i.ID))
	f.text("flags", i.flags(isObjectivelyDown))
	f.number("link-pending-commands", 0)
	f.number("link-refcount", 1)
	f.duration("last-ping-sent", downFor)
	f.duration("last-ok-ping-reply", downFor)
	f.duration("last-ping-reply", downFor)
	if i.isDown() {
		f.duration("s-down-time", downFor)
	}
	if isObjectivelyDown {
		f.duration("o-down-time", downFor)
	}
	f.duration("down-after-milliseconds", downAfter)
	if i.role == asSentinel {
		f.duration("last-hello-message", downFor)
		f.text("voted-leader", "?")
		f.number("voted-leader-epoch", 0)
	} else {
		f.duration("info-refresh", downFor)
		f.text("role-reported", string(i.role))
		f.duration("role-reported-time", v.since(v.masterSince))
	}
	if i.role == asMaster {
		v.describeMaster(f)
	}
	if i.role == asReplica {
		v.describeReplica(f, c, i)
	}
	out.EndMap(header, f.count)
}

func (i instance) flags(isObjectivelyDown bool) string {
	switch {
	case isObjectivelyDown:
		return "s_down,o_down,master,disconnected"
	case i.isDown():
		return strings.Join([]string{"s_down", string(i.role), "disconnected"}, ",")
	default:
		return string(i.role)
	}
}

func (v *view) describeMaster(f *fields) {
	f.number("config-epoch", int64(v.route.Term))
	f.number("num-slaves", int64(len(v.replicas)))
	f.number("num-other-sentinels", int64(len(v.sentinels)))
	f.number("quorum", int64(v.quorum()))
	f.duration("failover-timeout", failoverTimeout)
	f.number("parallel-syncs", int64(max(len(v.replicas), 1)))
}

func (v *view) describeReplica(f *fields, c Client, i instance) {
	link := "ok"
	if i.isDown() || v.master.isDown() {
		link = "err"
	}
	f.duration("master-link-down-time", max(v.since(i.downSince), v.since(v.master.downSince)))
	f.text("master-link-status", link)
	f.text("master-host", c.Host(v.master.Member))
	f.number("master-port", int64(v.master.port(c)))
	f.number("slave-priority", 100)
	f.number("slave-repl-offset", v.route.OffsetAt(i.ID))
	f.number("replica-announced", 1)
}
