package rdb

import (
	"math"
	"slices"

	"flotilla/store"
)

// Each kind of stream adds to the one before.
const (
	kindStream            kind = 15
	kindStreamCounters    kind = 19 // what a group's lag is computed from
	kindStreamActiveTimes kind = 21 // when each consumer was last given an entry
	kindStreamProducers   kind = 26 // Redis 8.6's record of idempotent producers, which is dropped
	kindStreamReleased    kind = 27 // Redis 8.8's pending entries that no consumer owns
)

func init() {
	savers[store.TypeStream] = saveStream
	for _, k := range []kind{kindStream, kindStreamCounters, kindStreamActiveTimes, kindStreamProducers, kindStreamReleased} {
		loaders[k] = func(d *decoder, entry *store.Entry) {
			r := streamReader{d, k, new(store.Stream)}
			r.read()
			entry.SetObject(r.stream)
		}
	}
}

// streamVersion returns the lowest version from which a reader can work out all that it lacks.
func streamVersion(stream *store.Stream) Version {
	version := Redis50
	if stream.EntriesAdded != int64(stream.Len()) || !stream.MaxDeletedID.IsZero() {
		version = Redis70
	}
	for group := range stream.Groups() {
		if position := group.Position(); position.EntriesRead != stream.EntriesUpTo(position.LastID) {
			version = Redis70
		}
		for consumer := range group.Consumers() {
			if consumer.ActiveAtUnixMs != consumer.SeenAtUnixMs {
				return Redis72
			}
		}
	}
	return version
}

func saveStream(e *encoder, entry *store.Entry) {
	switch e.version {
	case Redis50:
		e.begin(kindStream)
	case Redis70:
		e.begin(kindStreamCounters)
	default:
		e.begin(kindStreamActiveTimes)
	}
	stream := entry.Object().(*store.Stream)
	e.length(uint64(stream.NodeCount()))
	for baseID, pack := range stream.Nodes() {
		e.length(store.StreamIDBytes)
		e.rawStreamID(baseID)
		e.string(pack)
	}
	e.length(uint64(stream.Len()))
	e.streamID(stream.LastID)
	if e.version >= Redis70 {
		e.streamID(stream.FirstID())
		e.streamID(stream.MaxDeletedID)
		e.length(uint64(stream.EntriesAdded))
	}
	e.length(uint64(stream.GroupCount()))
	for group := range stream.Groups() {
		saveGroup(e, group)
	}
}

func saveGroup(e *encoder, group store.StreamGroup) {
	e.string(group.Name())
	e.streamID(group.Position().LastID)
	if e.version >= Redis70 {
		e.length(uint64(group.Position().EntriesRead))
	}
	e.length(uint64(group.PendingCount()))
	for id, delivery := range group.Pending(store.StreamID{}) {
		e.rawStreamID(id)
		e.uint64(uint64(delivery.AtUnixMs))
		e.length(uint64(delivery.Count))
	}
	e.length(uint64(group.ConsumerCount()))
	for consumer := range group.Consumers() {
		e.string(consumer.Name)
		e.uint64(uint64(consumer.SeenAtUnixMs))
		if e.version >= Redis72 {
			e.uint64(uint64(consumer.ActiveAtUnixMs))
		}
		e.length(uint64(group.OwnedCount(consumer.ID)))
		for id := range group.Owned(consumer.ID, store.StreamID{}) {
			e.rawStreamID(id)
		}
	}
}

func (e *encoder) streamID(id store.StreamID) {
	e.length(id.Ms)
	e.length(id.Seq)
}

func (e *encoder) rawStreamID(id store.StreamID) {
	encoded := id.Binary()
	e.raw(encoded[:])
}

// streamReader fills a stream from one kind of encoding.
type streamReader struct {
	*decoder
	kind   kind
	stream *store.Stream
}

func (r streamReader) id() store.StreamID { return store.StreamID{Ms: r.length(), Seq: r.length()} }

func (r streamReader) binaryID(encoded []byte) store.StreamID {
	if len(encoded) != store.StreamIDBytes {
		r.fail("a stream id has %d bytes", len(encoded))
		return store.StreamID{}
	}
	return store.StreamIDFromBinary([store.StreamIDBytes]byte(encoded))
}

func (r streamReader) rawID() store.StreamID { return r.binaryID(r.raw(store.StreamIDBytes)) }

func (r streamReader) read() {
	stream := r.stream
	for range r.elements() {
		baseID := r.binaryID(r.string())
		if err := stream.AddNode(baseID, slices.Clone(r.listpack())); err != nil {
			r.fail("%w", err)
		}
	}
	// The nodes decide the length and the first id. Old versions of Redis miscounted.
	r.length()
	stream.LastID, stream.EntriesAdded = r.id(), int64(stream.Len())
	if r.kind >= kindStreamCounters {
		r.id()
		stream.MaxDeletedID, stream.EntriesAdded = r.id(), int64(r.length())
	}
	if stream.LastID.Before(stream.TopID()) || stream.Len() > 0 && stream.FirstID().IsZero() {
		r.fail("a stream entry's id is out of range")
	}
	for range r.elements() {
		r.readGroup()
	}
	if r.kind >= kindStreamProducers {
		r.skipProducers()
	}
}

// noConsumer owns pending entries until their consumers are read.
const noConsumer store.ConsumerID = 0

func (r streamReader) readGroup() {
	group, created := r.stream.CreateGroup(r.string(), store.GroupPosition{})
	if !created {
		r.fail("a consumer group is repeated")
	}
	position := store.GroupPosition{LastID: r.id()}
	if r.kind >= kindStreamCounters {
		position.EntriesRead = max(int64(r.length()), store.UnknownEntriesRead)
	} else {
		position.EntriesRead = r.stream.EntriesUpTo(position.LastID)
	}
	group.SetPosition(position)

	for index := range r.elements() {
		id, atUnixMs, count := r.rawID(), int64(r.uint64()), min(r.length(), math.MaxInt64)
		group.SetDelivery(id, store.Delivery{Consumer: noConsumer, AtUnixMs: atUnixMs, Count: int64(count)})
		if uint64(group.PendingCount()) == index {
			r.fail("a pending entry is repeated")
		}
	}
	for range r.elements() {
		r.readConsumer(group)
	}
	if r.kind >= kindStreamReleased {
		// Redis 8.8 shows these as owned by a consumer with an empty name.
		for range r.elements() {
			nameless, _ := group.SeeConsumer(nil, 0)
			r.assign(group, nameless.ID)
		}
	}
	if group.OwnedCount(noConsumer) > 0 {
		r.fail("a pending entry has no consumer")
	}
}

func (r streamReader) readConsumer(group store.StreamGroup) {
	name := slices.Clone(r.string())
	seenAtUnixMs := int64(r.uint64())
	consumer, created := group.SeeConsumer(name, seenAtUnixMs)
	if !created {
		r.fail("a consumer is repeated")
	}
	activeAtUnixMs := seenAtUnixMs
	if r.kind >= kindStreamActiveTimes {
		activeAtUnixMs = int64(r.uint64())
	}
	group.SetActive(consumer, activeAtUnixMs)
	for range r.elements() {
		r.assign(group, consumer.ID)
	}
}

// assign reads the id of a pending entry, and gives that entry its owner.
func (r streamReader) assign(group store.StreamGroup, owner store.ConsumerID) {
	id := r.rawID()
	delivery, found := group.Delivery(id)
	if !found || delivery.Consumer != noConsumer {
		r.fail("a consumer's entry is not pending, or has another owner")
		return
	}
	delivery.Consumer = owner
	group.SetDelivery(id, delivery)
}

func (r streamReader) skipProducers() {
	r.length() // how long a message's name is remembered
	r.length() // how many are
	for range r.elements() {
		r.omitted = "a stream's record of idempotent producers"
		r.string()
		for range r.elements() {
			r.string()
			r.id()
		}
	}
	r.length() // how many were added
	r.length() // how many were repeats
}
