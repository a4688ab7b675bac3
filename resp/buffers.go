package resp

import (
	"math/bits"
	"sync"
)

// Buffers between these sizes are pooled, in powers of two. That saves a client with large values from
// having one allocated and cleared for each, without tying one to a connection that has gone idle.
const (
	minPooledShift = 16
	maxPooledShift = 25
)

var buffers [maxPooledShift + 1]sync.Pool

// NewBuffer returns an empty buffer with room for at least sizeBytes.
func NewBuffer(sizeBytes int) []byte {
	if shift := bits.Len(uint(sizeBytes - 1)); minPooledShift <= shift && shift <= maxPooledShift {
		if pooled, ok := buffers[shift].Get().(*[]byte); ok {
			return *pooled
		}
		sizeBytes = 1 << shift
	}
	return make([]byte, 0, sizeBytes)
}

// Recycle takes a buffer that nothing refers to any more.
func Recycle(buffer []byte) {
	if shift := bits.Len(uint(cap(buffer))) - 1; minPooledShift <= shift && shift <= maxPooledShift {
		buffers[shift].Put(new(buffer[:0]))
	}
}

// Grow returns buffer with room for moreBytes. It leaves the old one alone.
func Grow(buffer []byte, moreBytes int) []byte {
	if moreBytes <= cap(buffer)-len(buffer) {
		return buffer
	}
	return append(NewBuffer(max(len(buffer)+moreBytes, len(buffer)+len(buffer)/2)), buffer...)
}
