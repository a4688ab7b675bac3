package gateway

import (
	"bytes"
	"iter"
	"time"

	"github.com/tidwall/redcon"

	"flotilla/resp"
)

// These stand in an answer in the place of a reply. RESP has no such types, so no script can forge them.
const (
	// NotRun says that the entry has not happened, and may be sent again.
	NotRun = "?\r\n"
	// Misplaced says that it has not happened because the shard's slots are not the entry's.
	Misplaced = "/\r\n"

	// blockedType is followed by a timeout, as an integer, and a request.
	blockedType = '@'
)

// WriteBlocked says that a command waits for a key. A Ready note follows when retry is worth sending.
func WriteBlocked(out *resp.Writer, timeout time.Duration, retry [][]byte) {
	out.Buf = append(out.Buf, blockedType, '2', '\r', '\n')
	out.Int(int64(timeout))
	out.Buf = AppendRequest(out.Buf, retry...)
}

// CutBlocked is the inverse of WriteBlocked.
func CutBlocked(reply []byte) (timeout time.Duration, retry []byte, isBlocked bool) {
	if len(reply) == 0 || reply[0] != blockedType {
		return 0, nil, false
	}
	_, body := cutLine(reply)
	nanoseconds, retry := cutLine(body)
	return time.Duration(nanoseconds), retry, true
}

// AppendRequest encodes a command.
func AppendRequest(dst []byte, args ...[]byte) []byte {
	w := resp.Writer{Buf: dst}
	w.Array(len(args))
	for _, arg := range args {
		w.Bulk(arg)
	}
	return w.Buf
}

// CutRequest decodes the first of some requests, and reuses args. If there is none, it returns no arguments.
func CutRequest(requests []byte, args [][]byte) (_ [][]byte, raw, rest []byte) {
	isWhole, args, _, rest, err := redcon.ReadNextCommand(requests, args)
	if !isWhole || err != nil {
		return nil, nil, nil
	}
	return args, requests[:len(requests)-len(rest)], rest
}

// CutReply splits off the first of some replies, in RESP2 or RESP3. If there is no whole one, it returns nil.
func CutReply(replies []byte) (reply, rest []byte) {
	rest = replies
	for missing := int64(1); missing > 0; missing-- {
		if len(rest) == 0 {
			return nil, nil
		}
		kind := rest[0]
		n, after := cutLine(rest)
		if rest = after; rest == nil {
			return nil, nil
		}
		switch kind {
		case '$', '=', '!':
			if n >= 0 && n > int64(len(rest))-2 {
				return nil, nil
			} else if n >= 0 {
				rest = rest[n+2:]
			}
		case '*', '~', '>', blockedType:
			missing += min(max(n, 0), int64(len(replies)))
		case '%':
			missing += 2 * min(max(n, 0), int64(len(replies)))
		}
	}
	return replies[:len(replies)-len(rest)], rest
}

// cutLine returns the number on a reply's first line, if it has one, and what follows that line, or nil if it has no end.
func cutLine(reply []byte) (n int64, rest []byte) {
	end := bytes.IndexByte(reply, '\n')
	if end < 2 {
		return 0, nil
	}
	n, _ = resp.ParseInt(reply[1 : end-1])
	return n, reply[end+1:]
}

// IsError reports whether a reply is an error.
func IsError(reply []byte) bool { return reply[0] == '-' }

// IsArray reports whether a reply is an array, and not the null one.
func IsArray(reply []byte) bool { return reply[0] == '*' && reply[1] != '-' }

// Elements yields the replies in an array.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for element, rest := CutReply(Body(array)); element != nil && yield(element); {
			element, rest = CutReply(rest)
		}
	}
}

// Body returns an array's elements, without its header.
func Body(array []byte) []byte {
	_, body := cutLine(array)
	return body
}

// Int returns the value of an integer or the length of an array. For a null it returns 0.
func Int(reply []byte) int64 {
	n, _ := cutLine(reply)
	if reply[0] != ':' {
		return max(n, 0)
	}
	return n
}

// Text returns the content of a bulk or verbatim string. For any other reply it returns nil.
func Text(reply []byte) []byte {
	if n, body := cutLine(reply); (reply[0] == '$' || reply[0] == '=') && n >= 0 {
		return body[:n]
	}
	return nil
}
