package gateway

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/slots"
)

const errPartlyDone = "UNCERTAIN The write was done on only some of its shards"

// splittable gives, for each command that does the same to every key, the number of arguments for each.
var splittable = map[*command.Spec]int{
	command.Find("mget"): 1, command.Find("mset"): 2, command.Find("del"): 1,
	command.Find("unlink"): 1, command.Find("exists"): 1, command.Find("touch"): 1,
}

// Split is a command for many slots, as one command for each.
type Split struct {
	Pieces []Piece
	spec   *command.Spec
	// pieceOf holds the index in Pieces for each key.
	pieceOf []int
}

// Piece is a request for one slot.
type Piece struct {
	Slot    slots.Slot
	Request []byte
}

// CanSplit reports whether NewSplit takes a command.
func CanSplit(spec *command.Spec) bool { return splittable[spec] > 0 }

// NewSplit divides a command by slot. The keys of a slot keep their order.
func NewSplit(r *command.Request) (_ *Split, refusal string) {
	stride := splittable[r.Spec]
	if (len(r.Args)-1)%stride != 0 {
		return nil, r.Spec.ArityError()
	}
	type place struct {
		slot slots.Slot
		key  int
	}
	places := make([]place, (len(r.Args)-1)/stride)
	for key := range places {
		places[key] = place{slots.Of(r.Args[1+key*stride]), key}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(a.slot, b.slot), cmp.Compare(a.key, b.key)) })

	s := &Split{spec: r.Spec, pieceOf: make([]int, len(places))}
	text, args := make([]byte, 0, 2*len(r.Raw)), [][]byte{r.Args[0]}
	for i, p := range places {
		args, s.pieceOf[p.key] = append(args, r.Args[1+p.key*stride:][:stride]...), len(s.Pieces)
		if i+1 == len(places) || places[i+1].slot != p.slot {
			start := len(text)
			text, args = AppendRequest(text, args...), args[:1]
			s.Pieces = append(s.Pieces, Piece{p.slot, text[start:]})
		}
	}
	return s, ""
}

// Merge writes the command's reply, given those of its pieces, which it uses up.
func (s *Split) Merge(replies [][]byte, out *resp.Writer) {
	if slices.ContainsFunc(replies, IsError) || !IsArray(replies[0]) {
		Combine(s.spec, replies, out)
		return
	}
	for i := range replies {
		replies[i] = Body(replies[i])
	}
	out.Array(len(s.pieceOf))
	for _, piece := range s.pieceOf {
		var value []byte
		value, replies[piece] = CutReply(replies[piece])
		out.Buf = append(out.Buf, value...)
	}
}

// Combine writes the reply of a command that has been sent to several shards. It sums
// counts, joins lists, picks one of the strings at random, and otherwise takes any reply.
func Combine(spec *command.Spec, replies [][]byte, out *resp.Writer) {
	var sum int64
	var failure []byte
	var texts [][]byte
	mayHaveWritten := false
	for _, reply := range replies {
		mayHaveWritten = mayHaveWritten || !IsError(reply) || bytes.HasPrefix(reply, []byte("-UNCERTAIN"))
		switch {
		case IsError(reply):
			failure = reply
		case Text(reply) != nil:
			texts = append(texts, reply)
		default:
			sum += Int(reply)
		}
	}
	switch first := replies[0]; {
	case failure != nil && mayHaveWritten && spec.Flags&command.Write != 0:
		out.Error(errPartlyDone)
	case failure != nil:
		out.Buf = append(out.Buf, failure...)
	case len(texts) > 0:
		out.Buf = append(out.Buf, texts[rand.IntN(len(texts))]...)
	case first[0] == ':':
		out.Int(sum)
	case IsArray(first):
		out.Array(int(sum))
		for _, reply := range replies {
			out.Buf = append(out.Buf, Body(reply)...)
		}
	default:
		out.Buf = append(out.Buf, first...)
	}
}
