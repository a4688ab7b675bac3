package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"flotilla/store"
)

// A payload, as DUMP gives it, is a body, its version (2) and a checksum of both (8).
const payloadFooterBytes = 2 + checksumBytes

// The errors of a payload.
var (
	ErrPayloadFooter = errors.New("the payload's version or checksum is wrong")
	ErrPayloadBody   = errors.New("the payload is malformed")
)

// Dump returns the payload of a key that exists.
func Dump(entry store.Entry) []byte { return new(encoder).dump(&entry) }

// dump returns a payload that is valid until the encoder's next use.
func (e *encoder) dump(entry *store.Entry) []byte {
	e.buf, e.version = e.buf[:0], max(Redis72, versionFor(entry))
	savers[entry.Type()](e, entry)
	return e.finishPayload()
}

// IsPortable reports whether Redis 7.2 and every later Redis and Valkey take a payload that Restore has.
func IsPortable(payload []byte) bool {
	return Version(binary.LittleEndian.Uint16(payload[len(payload)-payloadFooterBytes:])) <= Redis72
}

// Restore reads a payload into a draft of the keyspace, for Entry.MoveFrom.
func Restore(payload []byte, k *store.Keyspace) (draft store.Entry, err error) {
	d, err := openPayload(payload)
	if err != nil {
		return store.Entry{}, err
	}
	draft = k.Draft()
	if d.value(kind(d.byte()), &draft); !draft.Exists() {
		d.fail("the value is empty")
		return store.Entry{}, fmt.Errorf("%w: %w", ErrPayloadBody, d.err)
	}
	return draft, nil
}

// DumpFunctions returns the payload of FUNCTION DUMP for the code of some libraries.
func DumpFunctions(libraries [][]byte) []byte {
	e := &encoder{version: Redis72}
	for _, code := range libraries {
		e.byte(opFunction)
		e.string(code)
	}
	return e.finishPayload()
}

// RestoreFunctions returns the code of the libraries in a payload of FUNCTION DUMP.
func RestoreFunctions(payload []byte) (libraries [][]byte, err error) {
	d, err := openPayload(payload)
	if err != nil {
		return nil, err
	}
	for d.next < len(d.buf) {
		if d.byte() != opFunction {
			d.fail("not a function library")
		}
		libraries = append(libraries, bytes.Clone(d.string()))
	}
	if d.err != nil {
		return nil, fmt.Errorf("%w: %w", ErrPayloadBody, d.err)
	}
	return libraries, nil
}

func (e *encoder) finishPayload() []byte {
	e.buf = binary.LittleEndian.AppendUint16(e.buf, uint16(e.version))
	e.uint64(checksum(0, e.buf))
	return e.buf
}

func openPayload(payload []byte) (*decoder, error) {
	if len(payload) < payloadFooterBytes {
		return nil, ErrPayloadFooter
	}
	body, summed := len(payload)-payloadFooterBytes, len(payload)-checksumBytes
	version := Version(binary.LittleEndian.Uint16(payload[body:]))
	if !version.isKnown() || checksum(0, payload[:summed]) != binary.LittleEndian.Uint64(payload[summed:]) {
		return nil, ErrPayloadFooter
	}
	return &decoder{buf: payload[:body], version: version}, nil
}
