package command

import "flotilla/store"

// Prefetcher gathers the requests that are about to run, so that their cache misses overlap. The zero value is ready.
type Prefetcher struct {
	requests []*Request
	keys     []store.Key
	members  []store.Member
	streams  []*store.Key
}

// Add notes a request, which must stay as it is until Run.
func (p *Prefetcher) Add(r *Request) {
	if r.Keys > 0 {
		p.requests, p.keys = append(p.requests, r), append(p.keys, r.Key)
	}
}

// Run prefetches for the requests that have been added, and forgets them.
func (p *Prefetcher) Run(db *store.DB) {
	if db.Prefetch(p.keys); db.HasLargeObjects() {
		readsStreams := false
		for _, r := range p.requests {
			if name := r.likelyMember(); name != nil {
				p.members = append(p.members, store.Member{Key: &r.Key, Name: name})
			} else if last := len(p.streams) - 1; r.Spec.Group == GroupStream && (last < 0 || p.streams[last].Hash != r.Key.Hash) {
				p.streams, readsStreams = append(p.streams, &r.Key), readsStreams || r.Spec.Flags&Fast == 0
			}
		}
		db.PrefetchMembers(p.members)
		db.PrefetchStreams(p.streams, readsStreams)
	}
	clear(p.requests)
	clear(p.keys)
	clear(p.members)
	clear(p.streams)
	p.requests, p.keys, p.members, p.streams = p.requests[:0], p.keys[:0], p.members[:0], p.streams[:0]
}

// likelyMember returns the field or member that a request looks up, or nil. A wrong guess costs only a little time.
func (r *Request) likelyMember() []byte {
	switch group := r.Spec.Group; {
	case len(r.Args) < 3 || r.Spec.Flags&Fast == 0:
	case group == GroupSortedSet && r.Spec.Flags&DenyOOM != 0: // its score comes first
		return r.Args[len(r.Args)-1]
	case group == GroupHash || group == GroupSet || group == GroupSortedSet:
		return r.Args[2]
	}
	return nil
}
