package admin

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/disk"
	"flotilla/observe"
)

const (
	// A survey is shown to every viewer for less time than an election takes or, since it
	// calls every member, for longer in a large cluster.
	minSurveyLife     = 250 * time.Millisecond
	surveyLifePerNode = 25 * time.Millisecond
	keysLife          = 2 * time.Second
	// maxWindow is the longest time between two surveys over which latency still means "now".
	maxWindow = 10 * time.Second

	shownRows = cluster.PulseSlowCalls
	// soughtKeys is more than are shown, so that a user who may see only some of them still sees some.
	soughtKeys = 100
)

// picture is the part of the page that every viewer may see.
type picture struct {
	cluster.Status
	AtUnixMs int64                       `json:"at_unix_ms"`
	Work     map[cluster.NodeID]nodeWork `json:"work"`
	// These cover the time since the last survey, and are nil if nothing was timed in it.
	Commands *percentiles `json:"command_latency"`
	Commits  *percentiles `json:"commit_latency"`
}

type nodeWork struct {
	CommandsPerSecond int64      `json:"commands_per_second"`
	Clients           int        `json:"clients"`
	MemoryLimitBytes  int64      `json:"memory_limit_bytes"`
	Disk              disk.Space `json:"disk"`
}

type percentiles struct {
	MedianNanos time.Duration `json:"p50_ns"`
	TailNanos   time.Duration `json:"p99_ns"`
}

func percentilesOf(times *observe.Histogram) *percentiles {
	if times.IsEmpty() {
		return nil
	}
	return &percentiles{times.Percentile(50), times.Percentile(99)}
}

// view is the page's content for one user. A part that they may not see is nil.
type view struct {
	Picture json.RawMessage `json:"picture"`
	Hot     *keyList        `json:"hot"`
	Big     *keyList        `json:"big"`
	Slow    []slowRow       `json:"slow"`
}

type keyList struct {
	Keys         []keyRow `json:"keys"`
	IsIncomplete bool     `json:"incomplete"`
}

type keyRow struct {
	Name      string          `json:"name"` // printable
	DB        int             `json:"db"`
	Shard     cluster.ShardID `json:"shard"`
	PerSecond int64           `json:"per_second"`
	Type      string          `json:"type"`
	Bytes     int64           `json:"bytes"`
	Elements  int64           `json:"elements"`
}

type slowRow struct {
	observe.SlowLine
	Node cluster.NodeID `json:"node"`
}

// overview asks the cluster on behalf of all the viewers.
type overview struct {
	node Node

	// mu is held during a survey, so that those who come meanwhile share it.
	mu                 sync.Mutex
	surveyedAt, keysAt time.Time
	picture            json.RawMessage
	pulses             map[cluster.NodeID]*cluster.Pulse
	slow               []slowRow
	hot, big           cluster.NotableKeys
}

func (o *overview) viewFor(user *acl.User) view {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.surveyedAt) >= min(max(minSurveyLife, surveyLifePerNode*time.Duration(len(o.pulses))), keysLife) {
		o.survey()
	}
	v := view{Picture: o.picture, Hot: keysFor(user, "hotkeys", o.hot), Big: keysFor(user, "bigkeys", o.big)}
	// The arguments of a slow command may be any key's name, or its value.
	if user.MayRun("slowlog", "get") && user.KnowsAllKeys() {
		v.Slow = o.slow
	}
	return v
}

// survey takes as long as its slowest question, and cluster bounds each.
func (o *overview) survey() {
	p := picture{Work: map[cluster.NodeID]nodeWork{}}
	earlier := o.pulses
	if time.Since(o.surveyedAt) > maxWindow {
		earlier = nil
	}
	var asking sync.WaitGroup
	asking.Go(func() { p.Status = o.node.Status() })
	asking.Go(func() { o.pulses = o.node.Pulses() })
	if time.Since(o.keysAt) >= keysLife {
		o.keysAt = time.Now()
		asking.Go(func() { o.hot = o.node.NotableKeys(cluster.KeyQuery{Count: soughtKeys}) })
		asking.Go(func() { o.big = o.node.NotableKeys(cluster.KeyQuery{Count: soughtKeys, Big: true}) })
	}
	asking.Wait()

	var commands, commits observe.Histogram
	slow := []slowRow{}
	for id, pulse := range o.pulses {
		p.Work[id] = nodeWork{pulse.CommandsPerSecond, pulse.Clients, pulse.MemoryLimitBytes, pulse.Disk}
		if before := earlier[id]; before != nil {
			commands.MergeGrowth(&before.CommandTimes, &pulse.CommandTimes)
			commits.MergeGrowth(&before.CommitTimes, &pulse.CommitTimes)
		}
		for _, line := range pulse.Slow {
			slow = append(slow, slowRow{line, id})
		}
	}
	slices.SortStableFunc(slow, func(a, b slowRow) int {
		return cmp.Or(cmp.Compare(b.AtUnixMs, a.AtUnixMs), cmp.Compare(a.Node, b.Node))
	})
	o.slow, o.surveyedAt = slow[:min(len(slow), shownRows)], time.Now()
	p.AtUnixMs, p.Commands, p.Commits = o.surveyedAt.UnixMilli(), percentilesOf(&commands), percentilesOf(&commits)
	o.picture, _ = json.Marshal(p) // plain data
}

// keysFor returns what FLOTILLA subcommand would show the user.
func keysFor(user *acl.User, subcommand string, found cluster.NotableKeys) *keyList {
	if !user.MayRun("flotilla", subcommand) {
		return nil
	}
	list := &keyList{Keys: []keyRow{}, IsIncomplete: len(found.Problems) > 0}
	for _, key := range found.Keys {
		// A pattern cannot be matched against a name that has been cut short.
		name := key.Name()
		if len(list.Keys) < shownRows && (user.KnowsAllKeys() || len(name) == key.NameBytes && user.Knows([]byte(name))) {
			list.Keys = append(list.Keys, keyRow{observe.Printable(name, key.NameBytes), key.DB, key.Shard, key.PerSecond, key.Type, key.Bytes, key.Elements})
		}
	}
	return list
}
