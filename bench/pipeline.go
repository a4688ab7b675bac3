package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"flotilla/resp"
)

// A template is a request: one command, or several separated by "; ". In it $key stands for the request's key,
// $next for a further key each time, $value for 64 bytes, $value:N for N, and each # for a random digit.
type template string

const (
	keyBytes = 16
	// A value repeats this and ends in random digits, so that no write stores what is already there.
	valueText = "Zq3vXk9LmT0aRw7YbNc2HsJ5uEoD8fGiPx4KtWn1ClVy6MhBrAe0SdUgOjIz"
)

type key [keyBytes]byte

func makeKey(id int) key {
	k := key([]byte("key:000000000000"))
	for i := keyBytes - 1; id > 0; i, id = i-1, id/10 {
		k[i] = '0' + byte(id%10)
	}
	return k
}

var (
	keyHole, nextHole = strings.Repeat("?", keyBytes), strings.Repeat("!", keyBytes)
	valueWord         = regexp.MustCompile(`^\$value(?::(\d+))?$`)
)

// encode returns the commands in RESP, with room for the keys.
func (t template) encode() (request []byte, commands int) {
	var out resp.Writer
	for command := range strings.SplitSeq(strings.NewReplacer("$key", keyHole, "$next", nextHole).Replace(string(t)), "; ") {
		words := strings.Fields(command)
		out.Array(len(words))
		for _, word := range words {
			if match := valueWord.FindStringSubmatch(word); match != nil {
				sizeBytes, _ := strconv.Atoi(cmp.Or(match[1], "64"))
				word = strings.Repeat(valueText, sizeBytes/len(valueText)+1)[:sizeBytes-4] + "####"
			}
			out.BulkString(word)
		}
		commands++
	}
	return out.Buf, commands
}

// A pipeline is a run of requests that is encoded once, and patched in place before each use.
type pipeline struct {
	buffer       []byte // depth requests, then the trailer
	depth        int
	requestBytes int
	// Where each request has its holes.
	keyOffsets, nextOffsets, digitOffsets []int
	repliesEach, trailerReplies           int
	random                                *rand.PCG
}

func newPipeline(command template, depth int, trailer template) *pipeline {
	request, replies := command.encode()
	p := &pipeline{
		buffer: bytes.Repeat(request, depth), depth: depth, requestBytes: len(request), repliesEach: replies,
		keyOffsets: offsetsOf(request, keyHole), nextOffsets: offsetsOf(request, nextHole), digitOffsets: offsetsOf(request, "#"),
		random: rand.NewPCG(rand.Uint64(), rand.Uint64()),
	}
	if trailer != "" {
		encoded, replies := trailer.encode()
		p.buffer, p.trailerReplies = append(p.buffer, encoded...), replies
	}
	return p
}

func offsetsOf(request []byte, hole string) (offsets []int) {
	for from := 0; ; {
		at := bytes.Index(request[from:], []byte(hole))
		if at < 0 {
			return offsets
		}
		offsets, from = append(offsets, from+at), from+at+len(hole)
	}
}

// keysEach is how many keys a request uses up.
func (p *pipeline) keysEach() int { return 1 + len(p.nextOffsets) }

// patch returns up to depth requests for the keys and then the trailer, and how many replies they will get.
// The bytes are valid until the next call.
func (p *pipeline) patch(keys []key) (requests []byte, replies int) {
	count := len(keys) / p.keysEach()
	requests = p.buffer[(p.depth-count)*p.requestBytes:]
	for i := range count {
		request, own := requests[i*p.requestBytes:], keys[i*p.keysEach():]
		for _, offset := range p.keyOffsets {
			*(*key)(request[offset:]) = own[0]
		}
		for n, offset := range p.nextOffsets {
			*(*key)(request[offset:]) = own[1+n]
		}
		var digits uint64
		for _, offset := range p.digitOffsets {
			if digits < 1000 {
				digits = p.random.Uint64()
			}
			request[offset], digits = '0'+byte(digits%10), digits/10
		}
	}
	return requests, count*p.repliesEach + p.trailerReplies
}

// skipReplies passes over the whole RESP2 values at the start of input. owed is how many values are awaited; an
// array's header adds its elements to that. An error, a null and an empty array all mean that the command
// did not do the work that is being measured.
func skipReplies(input []byte, owed int) (used, stillOwed int, err error) {
	for owed > 0 {
		rest := input[used:]
		size := bytes.IndexByte(rest, '\n') + 1
		if size == 0 {
			break
		}
		if kind := rest[0]; kind != '+' && kind != ':' {
			length, ok := parseLength(rest[:size])
			switch {
			case kind == '$' && ok:
				if size += length + len("\r\n"); size > len(rest) {
					return used, owed, nil
				}
			case kind == '*' && length > 0:
				owed += length
			default:
				return used, owed, fmt.Errorf("the server replied %s", strconv.Quote(string(bytes.TrimSpace(rest[:size]))))
			}
		}
		used, owed = used+size, owed-1
	}
	return used, owed, nil
}

// parseLength reads the number in a header line such as "$64\r\n".
func parseLength(line []byte) (length int, ok bool) {
	if len(line) < len("$0\r\n") {
		return 0, false
	}
	for _, digit := range line[1 : len(line)-len("\r\n")] {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		length = length*10 + int(digit-'0')
	}
	return length, true
}
