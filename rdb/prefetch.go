package rdb

import "flotilla/store"

// prefetch peeks at the buffered records to come, as long as they are plain
// strings, so that the cache misses of adding their keys overlap.
func (r *Reader) prefetch() {
	if r.offset() < r.prefetchedTo {
		return
	}
	var keys [32]store.Key
	count, rest := 0, r.buf[r.next:]
	for ; count < len(keys); count++ {
		name, after, ok := peekString(rest)
		if !ok {
			break
		}
		keys[count].Set(name)
		rest = after
	}
	r.db.Prefetch(keys[:count])
	r.prefetchedTo = r.passed + int64(len(r.buf)-len(rest))
}

// peekString returns the key of a record that sets a string, and what follows the record.
func peekString(record []byte) (name, rest []byte, ok bool) {
	if len(record) > 9 && record[0] == opExpiryMs {
		record = record[9:]
	}
	if len(record) == 0 || kind(record[0]) != kindString {
		return nil, nil, false
	}
	if name, rest, ok = cutShortString(record[1:]); ok {
		_, rest, ok = cutShortString(rest)
	}
	return name, rest, ok
}

// cutShortString splits off a string of under 16 KB, as it is stored.
func cutShortString(p []byte) (stored, rest []byte, ok bool) {
	if len(p) < 2 {
		return nil, nil, false
	}
	start, size := 1, len(p)
	switch first := int(p[0]); {
	case first < length14:
		size = first
	case first < length32:
		start, size = 2, (first-length14)<<8|int(p[1])
	case first >= stringInt8 && first <= stringInt32:
		size = 1 << (first - stringInt8)
	}
	if start+size > len(p) {
		return nil, nil, false
	}
	return p[start : start+size], p[start+size:], true
}
