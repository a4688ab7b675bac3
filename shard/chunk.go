package shard

import (
	"encoding/binary"
	"fmt"
	"iter"

	"flotilla/raft"
)

// Every Raft entry of a shard is
//
//	kind:1 | epoch:8 | offset:8 | payload
//
// An epoch entry has its proposer's nonce in place of the position. A batch of
// effects is cut into chunks, of which all but the last are marked partial.
// If the batch changes the shard's slots or its lineage, its last chunk holds the new
// ownership in JSON instead of effects. Offsets do not count that.
// A report of the keys that are being read is outside the stream, and has no position.
type entryKind uint8

const (
	epochEntry entryKind = iota + 1
	partialChunk
	lastChunk
	ownershipChunk
	useReport

	entryHeaderBytes = 17
	maxChunkBytes    = 512 << 10
)

type chunk struct {
	kind    entryKind
	at      position
	payload []byte
}

func (c chunk) effects() []byte {
	if c.kind == ownershipChunk {
		return nil
	}
	return c.payload
}

func epochChunk(nonce uint64) chunk {
	return chunk{kind: epochEntry, at: position{offset: int64(nonce)}}
}

func (c chunk) nonce() uint64 { return uint64(c.at.offset) }

func (c chunk) encode() []byte {
	var header [entryHeaderBytes]byte
	header[0] = byte(c.kind)
	binary.LittleEndian.PutUint64(header[1:], uint64(c.at.epoch))
	binary.LittleEndian.PutUint64(header[9:], uint64(c.at.offset))
	return append(header[:], c.payload...)
}

func decodeChunk(data []byte) (chunk, error) {
	if len(data) < entryHeaderBytes || entryKind(data[0]) < epochEntry || entryKind(data[0]) > useReport {
		return chunk{}, fmt.Errorf("unknown kind of entry %.17x; a later release may have written it", data)
	}
	return chunk{
		kind:    entryKind(data[0]),
		at:      position{raft.Index(binary.LittleEndian.Uint64(data[1:])), int64(binary.LittleEndian.Uint64(data[9:]))},
		payload: data[entryHeaderBytes:],
	}, nil
}

// chunksOf cuts up a batch.
func chunksOf(at position, effects, ownership []byte) iter.Seq[chunk] {
	return func(yield func(chunk) bool) {
		for len(effects) > maxChunkBytes || len(effects) > 0 && ownership != nil {
			part := effects[:min(len(effects), maxChunkBytes)]
			if !yield(chunk{partialChunk, at, part}) {
				return
			}
			effects, at.offset = effects[len(part):], at.offset+int64(len(part))
		}
		if ownership != nil {
			yield(chunk{ownershipChunk, at, ownership})
		} else {
			yield(chunk{lastChunk, at, effects})
		}
	}
}
