package resp

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
)

// Redis's limits on requests.
const (
	defaultMaxBulkBytes   = 512 << 20
	defaultMaxBufferBytes = 1 << 30
	maxLineBytes          = 64 << 10 // an inline request or a length

	unauthenticatedMaxArgs        = 10
	unauthenticatedMaxBulkBytes   = 16 << 10
	unauthenticatedMaxBufferBytes = 1 << 20
)

// A connection's buffer follows the size of its reads between the first two of
// these, and exceeds that only while it holds a larger request.
const (
	minBufferBytes    = 4 << 10
	steadyBufferBytes = 64 << 10

	// argBytes is what the Reader spends on each argument beside its text.
	argBytes = 40
	// steadyArgs is the room for arguments that is kept between reads.
	steadyArgs = 8 << 10
)

// ErrBufferLimit means that a client has sent more than MaxBufferBytes of
// requests that are incomplete or not yet taken.
var ErrBufferLimit = errors.New("the client's query buffer limit is reached")

// ProtocolError is a malformed request, after which the connection is unusable.
// Redis's reply to it is "ERR " followed by Error().
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// Reader splits a client's bytes into requests, multibulk or inline. It looks at
// each byte once however the bytes arrive, and allocates for bytes received,
// never for bytes announced. The zero value is ready to use.
type Reader struct {
	Unauthenticated bool  // apply the far lower limits of a client that has yet to log in
	MaxBulkBytes    int64 // proto-max-bulk-len; 0 means Redis's default
	MaxBufferBytes  int64 // client-query-buffer-limit; 0 means Redis's default

	buf       []byte // bytes received
	start     int    // where in buf the current request starts
	lastBytes int    // len(buf) after the latest read
	args      [][]byte

	// Progress through the current request, in offsets from its start.
	parsed    int    // the end of the last whole line or argument
	searched  int    // no line ends between parsed and here
	missing   int    // arguments still to come; 0 before the header
	bulkEnd   int    // the end of the awaited argument's CRLF; 0 before its length
	spans     []span // the whole arguments
	irregular bool   // a line ended in something other than CRLF
}

type span struct{ from, to int }

// Buffered returns the number of bytes received that Next has not yet returned.
func (r *Reader) Buffered() int { return len(r.buf) - r.start }

// Reset starts afresh on bytes that have all been received, in place of Fill.
func (r *Reader) Reset(received []byte) {
	clear(r.args)
	*r = Reader{MaxBulkBytes: r.MaxBulkBytes, buf: received, args: r.args[:0], spans: r.spans[:0]}
}

// Fill calls src.Read once. It invalidates everything that Next has returned.
func (r *Reader) Fill(src io.Reader) error {
	limit := cmp.Or(r.MaxBufferBytes, defaultMaxBufferBytes)
	if r.Unauthenticated {
		limit = min(limit, unauthenticatedMaxBufferBytes)
	}
	if int64(r.Buffered())+int64(len(r.spans))*argBytes > limit {
		return ErrBufferLimit
	}
	r.makeRoom()
	n, err := src.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf = r.buf[:len(r.buf)+n]
	r.lastBytes = len(r.buf)
	if n > 0 {
		return nil // a lasting error comes again on the next call
	}
	return err
}

// makeRoom moves the unread bytes to the front of a buffer with space after them.
func (r *Reader) makeRoom() {
	unread, size := r.buf[r.start:], cap(r.buf)
	switch {
	case size == 0:
		size = minBufferBytes
	case len(unread) == size:
		size *= 2
		if r.bulkEnd > len(unread) && r.missing == 1 {
			size = min(size, r.bulkEnd+minBufferBytes)
		}
	case size > steadyBufferBytes:
		if len(unread) < steadyBufferBytes/2 {
			size = steadyBufferBytes
		}
	case r.lastBytes == size:
		size = min(2*size, steadyBufferBytes)
	case r.lastBytes < size/8:
		size = max(size/2, minBufferBytes)
	}

	r.args = r.args[:0]
	if size != cap(r.buf) {
		old := r.buf
		r.buf, r.args = append(NewBuffer(size), unread...), nil
		Recycle(old)
	} else if r.start > 0 {
		r.buf = append(r.buf[:0], unread...)
	}
	r.start = 0
	if len(r.spans) == 0 && cap(r.spans) > steadyArgs {
		r.spans = nil
	}
}

// Next returns the next request, or nil args if no whole one is buffered. raw is
// the request as it was sent if that is canonical multibulk, and otherwise nil.
// Results stay valid until the next Fill. The error is a ProtocolError.
func (r *Reader) Next() (args [][]byte, raw []byte, err error) {
	for r.start < len(r.buf) {
		request := r.buf[r.start:]
		var whole bool
		if request[0] == '*' {
			whole, err = r.parseMultibulk(request)
		} else {
			whole, err = r.parseInline(request)
		}
		if !whole {
			return nil, nil, err
		}

		first := len(r.args)
		for _, s := range r.spans {
			r.args = append(r.args, request[s.from:s.to:s.to])
		}
		if !r.irregular {
			raw = request[:r.parsed:r.parsed]
		}
		r.start += r.parsed
		r.parsed, r.searched, r.spans, r.irregular = 0, 0, r.spans[:0], false
		if last := len(r.args); last > first {
			return r.args[first:last:last], raw, nil
		}
		raw = nil // Redis ignores an empty request
	}
	return nil, nil, nil
}

func (r *Reader) parseMultibulk(request []byte) (whole bool, err error) {
	if r.missing == 0 {
		count, ok, isWhole := r.length(request)
		if !isWhole {
			return false, r.checkLine(request, "too big mbulk count string")
		}
		switch {
		case !ok || count > math.MaxInt32:
			return false, ProtocolError("invalid multibulk length")
		case r.Unauthenticated && count > unauthenticatedMaxArgs:
			return false, ProtocolError("unauthenticated multibulk length")
		}
		r.missing = int(max(count, 0))
	}
	for ; r.missing > 0; r.missing-- {
		if r.bulkEnd == 0 {
			kindAt := r.parsed
			size, ok, isWhole := r.length(request)
			if !isWhole {
				return false, r.checkLine(request, "too big bulk count string")
			}
			if request[kindAt] != '$' {
				return false, ProtocolError("expected '$', got '" + string(request[kindAt:kindAt+1]) + "'")
			}
			switch {
			case !ok || size < 0 || size > min(cmp.Or(r.MaxBulkBytes, defaultMaxBulkBytes), math.MaxInt/2):
				return false, ProtocolError("invalid bulk length")
			case r.Unauthenticated && size > unauthenticatedMaxBulkBytes:
				return false, ProtocolError("unauthenticated bulk length")
			}
			r.bulkEnd = r.parsed + int(size) + 2
		}
		if len(request) < r.bulkEnd {
			return false, nil
		}
		end := r.bulkEnd - 2
		if request[end] != '\r' || request[end+1] != '\n' {
			r.irregular = true
		}
		r.spans = append(r.spans, span{r.parsed, end})
		r.parsed, r.bulkEnd = r.bulkEnd, 0
	}
	return true, nil
}

// length consumes the next line, and reads the number after its first byte. Like Redis, it takes whatever follows the CR for an LF.
func (r *Reader) length(request []byte) (n int64, isNumber, isWhole bool) {
	start := r.parsed
	if line := request[start:]; len(line) >= 5 && line[1]-'1' < 9 && line[0] != '\r' { // nearly all have one or two digits
		if n = int64(line[1] - '0'); string(line[2:4]) == "\r\n" {
			r.parsed += 4
			return n, true, true
		} else if line[2]-'0' <= 9 && string(line[3:5]) == "\r\n" {
			r.parsed += 5
			return 10*n + int64(line[2]-'0'), true, true
		}
	}
	end := max(start, r.searched)
	for ; end+1 < len(request); end++ { // lengths are too short for IndexByte to pay
		if request[end] == '\r' {
			r.parsed, r.irregular = end+2, r.irregular || request[end+1] != '\n'
			n, isNumber = ParseInt(request[min(start+1, end):end])
			return n, isNumber, true
		}
	}
	r.searched = end
	return 0, false, false
}

// checkLine fails if the unfinished line is already too long.
func (r *Reader) checkLine(request []byte, tooLong ProtocolError) error {
	if len(request)-r.parsed > maxLineBytes {
		return tooLong
	}
	return nil
}

func (r *Reader) parseInline(request []byte) (whole bool, err error) {
	i := bytes.IndexByte(request[r.searched:], '\n')
	if i < 0 {
		r.searched = len(request)
		return false, r.checkLine(request, "too big inline request")
	}
	r.parsed, r.irregular = r.searched+i+1, true
	if r.spans, whole = splitWords(r.spans, request[:r.parsed-1]); !whole {
		return false, ProtocolError("unbalanced quotes in request")
	}
	return true, nil
}
