package raft

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"
	"go.uber.org/zap"

	"flotilla/disk"
)

const (
	heartbeatInterval = electionTimeout / 4

	callTimeout     = electionTimeout
	appendTimeout   = time.Second
	snapshotTimeout = 10 * time.Second // without progress

	// A follower that was not needed for a commit is sent nothing for this long,
	// and then all that has gathered. A round thus costs two syncs and one call
	// instead of three and two. If the other follower falters, this one's next
	// answer is needed, and they swap roles.
	restFor = 10 * time.Millisecond
)

var errMayNotCampaign = errors.New("this copy may not campaign now")

func (in *instance) Consumer() <-chan hraft.RPC     { return in.inbox }
func (in *instance) LocalAddr() hraft.ServerAddress { return hraft.ServerAddress(in.g.options.ID) }

func (*instance) EncodePeer(id hraft.ServerID, _ hraft.ServerAddress) []byte { return []byte(id) }
func (*instance) DecodePeer(id []byte) hraft.ServerAddress                   { return hraft.ServerAddress(id) }

// SetHeartbeatHandler declines the library's fast path, which changes the term off its main loop.
func (*instance) SetHeartbeatHandler(func(hraft.RPC)) {}

// AppendEntriesPipeline declines pipelining, which can deadlock the library.
func (*instance) AppendEntriesPipeline(hraft.ServerID, hraft.ServerAddress) (hraft.AppendPipeline, error) {
	return nil, hraft.ErrPipelineReplicationNotSupported
}

// TimeoutNow is never called: Group.HandOver sends its own.
func (*instance) TimeoutNow(hraft.ServerID, hraft.ServerAddress, *hraft.TimeoutNowRequest, *hraft.TimeoutNowResponse) error {
	return errors.ErrUnsupported
}

func (in *instance) AppendEntries(id hraft.ServerID, _ hraft.ServerAddress, args *hraft.AppendEntriesRequest, reply *hraft.AppendEntriesResponse) (err error) {
	to := CopyID(id)
	r := request{
		kind: appendRequest, term: Term(args.Term), index: Index(args.PrevLogEntry), logTerm: Term(args.PrevLogTerm),
		commit: Index(args.LeaderCommitIndex), entries: args.Entries,
	}
	var answer response
	if isHeartbeat := r.index == 0 && len(r.entries) == 0; isHeartbeat {
		in.spaceHeartbeat(to, r.term)
		answer, err = in.appendOnce(to, &r, callTimeout)
	} else if in.isNoNews(to, &r) {
		answer = response{term: r.term, last: r.index, ok: true}
	} else {
		answer, err = in.replicate(to, r)
	}
	*reply = hraft.AppendEntriesResponse{Term: uint64(answer.term), LastLog: uint64(answer.last), Success: answer.ok, NoRetryBackoff: answer.retry}
	return err
}

// spaceHeartbeat waits until a heartbeat is due. The library sends them nearly twice as often, and they are most of an idle node's work.
func (in *instance) spaceHeartbeat(to CopyID, term Term) {
	var dueAt instant
	in.g.lease.update(to, term, func(f *follower) { dueAt = f.acceptedAt + heartbeatInterval })
	time.Sleep(dueAt - now())
}

// isNoNews reports whether a follower has just said, to a heartbeat, all that it would say to r.
// An idle leader repeats its commit index for ever, which would be a third of its calls.
func (in *instance) isNoNews(to CopyID, r *request) (isKnown bool) {
	in.g.lease.update(to, r.term, func(f *follower) {
		isKnown = len(r.entries) == 0 && !f.absent && f.match == r.index && f.applied >= r.commit && now()-f.acceptedAt < heartbeatInterval*3/2
	})
	return isKnown
}

// replicate sends entries, with their data, in requests of bounded size.
func (in *instance) replicate(to CopyID, r request) (answer response, err error) {
	g, rest := in.g, r.entries
	mayRest := len(rest) > 0 && len(rest) < maxAppendEntries
	for {
		err = in.whenReachable(to, r.term, func() (err error) {
			if r.entries, err = in.withData(rest); err == nil {
				answer, err = in.appendOnce(to, &r, appendTimeout)
			}
			return err
		})
		if err != nil || !answer.ok {
			return answer, err
		}
		if rest = rest[len(r.entries):]; len(rest) == 0 {
			break
		}
		sent := r.entries[len(r.entries)-1]
		r.index, r.logTerm, mayRest = Index(sent.Index), Term(sent.Term), false
	}

	last := r.index + Index(len(r.entries))
	wasNeeded := g.lease.majorityMatch(in, r.term) < last
	g.lease.update(to, r.term, func(f *follower) {
		if len(r.entries) > 0 {
			f.match = last
		}
		if f.absent {
			f.absent = false
			g.partialSyncs.Add(1)
			g.options.Logger.Info("a follower is back, and catches up from the log", followerField(to))
		}
	})
	if mayRest && !wasNeeded {
		time.Sleep(restFor)
	}
	return answer, nil
}

// withData fills in the data of as many entries as one request takes.
func (in *instance) withData(entries []*hraft.Log) ([]*hraft.Log, error) {
	sizeBytes := 0
	for i, entry := range entries {
		if sizeBytes >= appendRequestBytes {
			return entries[:i], nil
		}
		r, err := in.read(Index(entry.Index))
		if err == nil && r.Term != Term(entry.Term) {
			err = errGone
		}
		if err != nil {
			return nil, err
		}
		entry.Data = r.Data
		sizeBytes += len(r.Data)
	}
	return entries, nil
}

// appendOnce makes one call, and flushes this copy's log while the follower flushes its own.
func (in *instance) appendOnce(to CopyID, r *request, timeout time.Duration) (response, error) {
	// A leader that cannot write falls silent, so that another takes over.
	if err := in.health(); err != nil {
		return response{}, err
	}
	// The library's goroutines outlive a leadership, and may have read the log while the next leader rewrote it.
	if !in.leads(r.term) {
		return response{}, ErrNotLeader
	}
	sentAt := now()
	answer, err := in.call(to, r, timeout, func(l *link) error {
		if len(r.entries) == 0 {
			return nil
		}
		defer l.allow(timeout)
		return in.flush(r.index + Index(len(r.entries)))
	})
	if err == nil && answer.ok && answer.term == r.term {
		in.g.lease.update(to, r.term, func(f *follower) { f.acceptedAt, f.applied = max(f.acceptedAt, sentAt), answer.applied })
		in.g.lease.renew(in, r.term)
	}
	return answer, err
}

// whenReachable repeats send for as long as this copy leads the follower. Given
// the error, the library would back off for up to ten seconds.
func (in *instance) whenReachable(to CopyID, term Term, send func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, tick) {
		err := send()
		if disk.IsDamage(err) {
			in.g.fail(err)
			return err
		}
		if err == nil || errors.Is(err, errGone) {
			return err
		}
		in.g.lease.update(to, term, func(f *follower) { f.absent = true })
		isMember := slices.ContainsFunc(in.servers(), func(s hraft.Server) bool { return CopyID(s.ID) == to })
		if !isMember || !in.leads(term) || !sleep(in.ctx, pause) {
			return err
		}
	}
}

func (in *instance) InstallSnapshot(id hraft.ServerID, _ hraft.ServerAddress, args *hraft.InstallSnapshotRequest, reply *hraft.InstallSnapshotResponse, data io.Reader) error {
	g, to, term, file := in.g, CopyID(id), Term(args.Term), data.(*snapshotFile)
	label, err := json.Marshal(file.snapshotLabel)
	if err != nil {
		return err
	}
	var answer response
	err = in.whenReachable(to, term, func() (err error) {
		if g.snapshot.Load().Index != file.Index {
			return errGone // the library asks again, for the newer one
		}
		defer g.lease.update(to, term, func(f *follower) { f.receiving = 0 })
		answer, err = in.call(to, &request{kind: snapshotRequest, term: term, label: label}, snapshotTimeout, func(l *link) error {
			g.lease.update(to, term, func(f *follower) { f.receiving = file.Index })
			file.rewind()
			_, err := io.CopyBuffer(patientLink{l}, file, make([]byte, 256<<10))
			return err
		})
		return err
	})
	if err == nil && answer.ok {
		g.lease.update(to, term, func(f *follower) { f.match, f.absent = file.Index, false })
		g.fullSyncs.Add(1)
		g.options.Logger.Info("sent a follower a snapshot", followerField(to), zap.Int64("bytes", file.StateBytes))
	}
	*reply = hraft.InstallSnapshotResponse{Term: uint64(answer.term), Success: answer.ok}
	return err
}

// patientLink streams for as long as there is progress.
type patientLink struct{ link *link }

func (p patientLink) Write(b []byte) (int, error) {
	p.link.allow(snapshotTimeout)
	return p.link.Write(b)
}

func (p patientLink) Read(b []byte) (int, error) {
	p.link.allow(snapshotTimeout)
	return p.link.in.Read(b)
}

// RequestPreVote asks again and again for one timeout: the others notice a dead
// leader a moment apart, and the library would ask only once.
func (in *instance) RequestPreVote(id hraft.ServerID, _ hraft.ServerAddress, args *hraft.RequestPreVoteRequest, reply *hraft.RequestPreVoteResponse) error {
	g, r := in.g, request{kind: preVoteRequest, term: Term(args.Term), index: Index(args.LastLogIndex), logTerm: Term(args.LastLogTerm)}
	*reply = hraft.RequestPreVoteResponse{Term: args.Term}
	campaigning := func() bool {
		return in.library().State() == hraft.Candidate && in.library().CurrentTerm()+1 == args.Term
	}
	for end := now() + electionTimeout; now() < end && campaigning(); {
		// A copy that is still loading lets a ready one go first.
		if !g.applier.isLoading() || g.voting.silence() >= 2*electionTimeout {
			answer, err := in.askForVote(CopyID(id), &r)
			if err == nil && (answer.term > r.term || answer.ok && !g.voting.givesWay()) {
				reply.Term, reply.Granted = uint64(answer.term), answer.ok
				break
			}
		}
		if !sleep(in.ctx, 10*time.Millisecond) {
			break
		}
	}
	return nil
}

func (in *instance) RequestVote(id hraft.ServerID, _ hraft.ServerAddress, args *hraft.RequestVoteRequest, reply *hraft.RequestVoteResponse) error {
	r := request{kind: voteRequest, term: Term(args.Term), index: Index(args.LastLogIndex), logTerm: Term(args.LastLogTerm)}
	if args.LeadershipTransfer {
		r.kind = transferVoteRequest
	}
	answer, err := in.askForVote(CopyID(id), &r)
	if err != nil {
		answer, err = in.askForVote(CopyID(id), &r) // an idle link may have outlived its peer
	}
	*reply = hraft.RequestVoteResponse{Term: uint64(answer.term), Granted: answer.ok}
	return err
}

func (in *instance) askForVote(to CopyID, r *request) (response, error) {
	if in.health() != nil || !in.g.voting.mayAsk(r, in.g.lease.dropUnlessLeading(in)) {
		return response{}, errMayNotCampaign
	}
	return in.call(to, r, callTimeout, nil)
}

// followerField gives as much of an id as other messages give of a node's.
func followerField(id CopyID) zap.Field { return zap.String("follower", string(id[:min(len(id), 8)])) }
