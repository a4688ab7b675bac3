package shard

import "flotilla/store"

type keyID struct {
	db   int
	name string
}

// Watch is one connection's WATCH on one shard. The zero Watch is empty.
type Watch struct {
	epoch   *epoch // another leader may have changed anything
	keys    []keyID
	spoiled bool
	// absent holds the keys that did not exist when their database was flushed or swapped.
	absent map[keyID]bool
}

// Watch adds a key to w, and reports whether it is new there.
func (r *Run) Watch(w *Watch, db int, name []byte) bool {
	s, id := r.shard, keyID{db, string(name)}
	if w.epoch == nil {
		w.epoch = s.own
	}
	if _, already := s.watches[id][w]; already {
		return false
	}
	r.lookUp(id) // a key whose time has passed goes now, so that its going spoils nothing
	// Until a write's leases are back, a read after WATCH may miss it, so it counts as later.
	if leased := s.leases.keys[id]; leased != nil && leased.isRecalled {
		w.spoiled = true
	}
	if s.watches[id] == nil {
		s.watches[id] = map[*Watch]struct{}{}
	}
	s.watches[id][w] = struct{}{}
	w.keys = append(w.keys, id)
	return true
}

// Intact reports whether no key of w has changed, or expired, since it was watched.
func (r *Run) Intact(w *Watch) bool {
	for _, id := range w.keys {
		wasSpoiled := w.spoiled
		if found := r.lookUp(id); w.absent[id] { // one that was swapped in after its time is still absent
			w.spoiled = wasSpoiled || found != store.TypeNone
		}
	}
	return !w.spoiled && (w.epoch == nil || w.epoch == r.shard.own)
}

// Unwatch empties w.
func (r *Run) Unwatch(w *Watch) { r.shard.unwatch(w) }

// Unwatch empties w, outside a Run.
func (s *Shard) Unwatch(w *Watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unwatch(w)
}

func (s *Shard) unwatch(w *Watch) {
	for _, id := range w.keys {
		if delete(s.watches[id], w); len(s.watches[id]) == 0 {
			delete(s.watches, id)
		}
	}
	*w = Watch{}
}

// lookUp expires a key if it is due, makes the Run depend on it, and returns its type.
func (r *Run) lookUp(id keyID) store.Type {
	r.session, r.context.DB = &nobody, id.db
	return r.context.TypeOf([]byte(id.name))
}

func (s *Shard) spoilWatches(db int, name []byte) {
	if len(s.watches) > 0 {
		for w := range s.watches[keyID{db, string(name)}] {
			w.spoiled = true
		}
	}
}

func anyKey(keyID) bool { return true }

func (s *Shard) spoilWatchesIf(matches func(keyID) bool) {
	for id := range s.watches {
		if matches(id) {
			s.spoilWatches(id.db, []byte(id.name))
		}
	}
}

// replaceWatched is called before a database is flushed or swapped. A key that is absent before and after has not changed.
func (s *Shard) replaceWatched(db int) {
	for id, watches := range s.watches {
		if id.db != db {
			continue
		}
		entry := s.keys.DB(db).Find(store.MakeKey([]byte(id.name)))
		for w := range watches {
			if w.absent == nil {
				w.absent = map[keyID]bool{}
			}
			w.spoiled, w.absent[id] = w.spoiled || entry.Exists(), true
		}
	}
}
