package gateway

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/slots"
	"flotilla/store"
)

// MaxGatheredBytes bounds the keys of a command that Gather runs, as MEMORY USAGE counts them.
const MaxGatheredBytes = 64 << 20

var gatherable = strings.Fields("sdiff sinter sintercard sunion zdiff zinter zintercard zunion pfcount")

// CanGather reports whether Gather takes a command.
func CanGather(spec *command.Spec) bool { return slices.Contains(gatherable, spec.Name) }

// Gather runs a read of keys in many slots. It has ask fetch their values, and runs the command's own handler on a keyspace of just those.
func Gather(r *command.Request, ask func([]Piece) (replies [][]byte), out *resp.Writer) {
	var keys [][]byte
	for _, index := range r.Spec.KeyIndexes(r.Args, nil) {
		keys = append(keys, r.Args[index])
	}
	slices.SortFunc(keys, bytes.Compare)
	keys = slices.CompactFunc(keys, bytes.Equal)

	// fetch asks about each key, and replies with an error unless the sizes of the answers are within the limit.
	fetch := func(sizeOf func(reply []byte) int64, words ...[]byte) (replies [][]byte, ok bool) {
		pieces := make([]Piece, len(keys))
		for i, key := range keys {
			pieces[i] = Piece{slots.Of(key), AppendRequest(nil, append(slices.Clip(words), key)...)}
		}
		var sizeBytes int64
		replies = ask(pieces)
		for _, reply := range replies {
			if IsError(reply) {
				out.Buf = append(out.Buf, reply...)
				return nil, false
			}
			sizeBytes += sizeOf(reply)
		}
		if sizeBytes > MaxGatheredBytes {
			out.Error(fmt.Sprintf("CROSSSLOT Keys in different slots can be combined only up to %d MB. Give them the same hash tag, as in {tag}key", MaxGatheredBytes>>20))
		}
		return replies, sizeBytes <= MaxGatheredBytes
	}
	if _, ok := fetch(Int, []byte("memory"), []byte("usage")); !ok { // before a shard spends time on a dump
		return
	}
	if dumps, ok := fetch(func(dump []byte) int64 { return int64(len(dump)) }, []byte("dump")); ok {
		RunOn(keys, dumps, r, out)
	}
}

// RunOn runs a command on a keyspace of its own, which holds the keys for which DUMP gave a value.
func RunOn(keys, dumps [][]byte, r *command.Request, out *resp.Writer) {
	scratch := command.Context{
		Keyspace: store.New(1), Clustered: true, Reply: out, Effects: &command.Effects{}, Observer: command.NopObserver{}, Settings: command.DefaultSettings(),
	}
	defer scratch.Keyspace.Close()
	start := len(out.Buf)
	for i, key := range keys {
		if payload := Text(dumps[i]); payload != nil {
			var restore command.Request
			restore.Prepare([][]byte{[]byte("restore"), key, []byte("0"), payload}, nil)
			if scratch.Execute(&restore); IsError(out.Buf[start:]) {
				return
			}
			out.Buf, scratch.Effects.Buf = out.Buf[:start], scratch.Effects.Buf[:0]
		}
	}
	scratch.Execute(r)
}
