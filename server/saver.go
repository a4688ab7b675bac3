package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"flotilla/config"
	"flotilla/shard"
)

const (
	saveRuleTick = 100 * time.Millisecond
	// saveRetryAfter keeps the rules from trying a full disk all the time.
	saveRetryAfter = 5 * time.Second
)

var errSaving = errors.New("a save is in progress")

// job is the history of a kind of background work, of which one runs at a time.
type job struct {
	done         chan struct{} // nil unless it is running
	began, ended time.Time
	took         time.Duration
	count        int64
	hasFailed    bool
}

func (j *job) begin() (ok bool) {
	if j.done != nil {
		return false
	}
	j.done, j.began = make(chan struct{}), time.Now()
	j.count++
	return true
}

func (j *job) end(err error) {
	close(j.done)
	j.done, j.ended, j.took, j.hasFailed = nil, time.Now(), time.Since(j.began), err != nil
}

// saver writes dump.rdb, and compacts the logs on request. The logs alone make writes durable.
type saver struct {
	server *Server
	atExit sync.Once

	mu            sync.Mutex
	save, rewrite job
	cancelSave    context.CancelFunc
	lastSave      time.Time
	saved         map[*shard.Shard]shard.Changes // what the file holds

	exit       exitSave
	exitCopies []*shard.Shard
}

// exitSave says whether the node saves when it stops.
type exitSave uint8

const (
	exitByRules exitSave = iota
	exitUnsaved
	exitIfChanged // SHUTDOWN has saved already
)

// copies returns what a dump covers: the one shard or, like DBSIZE, those that the node leads.
func (v *saver) copies() (copies []*shard.Shard) {
	self, isSharded := v.server.node.Routes().Self.ID, v.server.settings.Load().ClusterEnabled
	for _, route := range v.server.localRoutes() {
		if !isSharded || route.Leader != nil && route.Leader.ID == self {
			copies = append(copies, route.Local)
		}
	}
	return copies
}

// unsaved counts the changes to some copies that the file lacks.
func (v *saver) unsaved(copies []*shard.Shard, summary func(*shard.Shard) *shard.Summary) (sum shard.Changes) {
	v.mu.Lock()
	saved := v.saved
	v.mu.Unlock()
	for _, local := range copies {
		now := summary(local).Changes
		sum.Writes += max(now.Writes-saved[local].Writes, 0)
		sum.Flushes += max(now.Flushes-saved[local].Flushes, 0)
	}
	return sum
}

// start begins a save, unless one is running. begun is closed once its content is fixed, or it has failed.
func (v *saver) start(copies []*shard.Shard) (begun <-chan struct{}, result <-chan error, _ error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.save.begin() {
		return nil, nil, errSaving
	}
	ctx, cancel := context.WithCancel(context.Background())
	v.cancelSave = cancel
	fixed, outcome := make(chan struct{}), make(chan error, 1)
	go func() {
		defer cancel()
		saved, err := v.write(ctx, copies, fixed)
		if err != nil && ctx.Err() == nil {
			v.server.logger.Error("cannot save the RDB file", zap.Error(err))
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.save.end(err); err == nil {
			v.saved, v.lastSave = saved, v.save.ended
		}
		outcome <- err
	}()
	return fixed, outcome, nil
}

func (v *saver) write(ctx context.Context, copies []*shard.Shard, fixed chan<- struct{}) (map[*shard.Shard]shard.Changes, error) {
	if len(copies) == 0 && !v.server.settings.Load().ClusterEnabled {
		close(fixed)
		return nil, errors.New("this node holds no copy of the data")
	}
	dump, err := v.server.node.BeginDump(ctx, copies)
	if close(fixed); err != nil {
		return nil, err
	}
	defer dump.Close()
	saved := map[*shard.Shard]shard.Changes{}
	for i, image := range dump.Images {
		saved[copies[i]] = image.Changes
	}
	return saved, dump.Write()
}

// abort returns once the save that is running, if any, has ended.
func (v *saver) abort() {
	v.mu.Lock()
	done, cancel := v.save.done, v.cancelSave
	v.mu.Unlock()
	if done != nil {
		cancel()
		<-done
	}
}

// saveNow takes the place of any save that is running.
func (v *saver) saveNow(copies []*shard.Shard) error {
	for {
		v.abort()
		if _, result, err := v.start(copies); err == nil {
			return <-result
		}
	}
}

// ruleLoop starts the saves that the directive save asks for.
func (v *saver) ruleLoop() {
	ticker := time.NewTicker(saveRuleTick)
	defer ticker.Stop()
	for {
		select {
		case <-v.server.closing:
			return
		case <-ticker.C:
		}
		if rules := v.server.settings.Load().SaveRules; len(rules) > 0 {
			if copies := v.copies(); v.isDue(rules, copies) {
				_, _, _ = v.start(copies) // one that is running is as good
			}
		}
	}
}

func (v *saver) isDue(rules []config.SaveRule, copies []*shard.Shard) bool {
	if len(copies) == 0 || slices.ContainsFunc(copies, func(local *shard.Shard) bool { return !local.Group().HasRecovered() }) {
		return false
	}
	unsaved := v.unsaved(copies, (*shard.Shard).Summary)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.save.hasFailed && time.Since(v.save.ended) < saveRetryAfter {
		return false
	}
	return unsaved.Flushes > 0 || slices.ContainsFunc(rules, func(rule config.SaveRule) bool {
		return unsaved.Writes >= rule.Changes && time.Since(v.lastSave) >= rule.After
	})
}

// noteExit remembers the shards that the node leads before it hands them over.
func (v *saver) noteExit() {
	copies := v.copies()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.exitCopies = copies
}

// finish makes the last save, if one is wanted, when clients can write no more. Every caller waits for it.
func (v *saver) finish() {
	v.atExit.Do(func() {
		v.abort()
		v.mu.Lock()
		exit, copies := v.exit, v.exitCopies
		v.mu.Unlock()
		if exit == exitByRules && len(copies) > 0 && len(v.server.settings.Load().SaveRules) > 0 ||
			exit == exitIfChanged && v.unsaved(copies, (*shard.Shard).Summary) != (shard.Changes{}) {
			_ = v.saveNow(copies) // a failure is logged, and the logs have the data
		}
	})
}

// startRewrite has every copy on the node take a snapshot, unless that is being done.
func (v *saver) startRewrite() (ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.rewrite.begin() {
		return false
	}
	go func() {
		var err error
		for _, route := range v.server.localRoutes() {
			err = errors.Join(err, route.Local.Group().Snapshot())
		}
		if err != nil && !v.server.isClosing() {
			v.server.logger.Error("cannot compact the log", zap.Error(err))
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.rewrite.end(err)
	}()
	return true
}
