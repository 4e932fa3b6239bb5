// Package cacheline keeps cores from waiting for the memory that they write to.
package cacheline

import "unsafe"

// size is the longest cache line of the processors that simload runs on, in bytes.
const size = 128

// New returns a zero T that shares no cache line with anything else. A write to a shared line would take that line away
// from every other core, although those use only the rest of it (false sharing).
func New[T any]() *T {
	return &new(struct {
		_     [size]byte
		value T
		_     [size]byte
	}).value
}

// Prefetch asks the processor to fetch a value for writing, and does not wait for it.
func Prefetch[T any](p *T) { prefetch(unsafe.Pointer(p), unsafe.Sizeof(*p)) }
