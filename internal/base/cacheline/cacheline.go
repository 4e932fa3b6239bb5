// Package cacheline allocates values that one core writes to often.
package cacheline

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
