package transport

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// idleConns holds the idle connections of a pool. Each worker has a list of its own, so that workers share no lock. A
// worker whose list is empty takes connections from another's.
type idleConns struct {
	// first is the list of worker 0. It is the only one that a client's own pool uses, so that such a pool is small.
	first idleList
	// others points at the lists of the workers from 1 up. The slice is replaced, under first.mu, to add lists.
	others atomic.Pointer[[]*paddedList]
}

// paddedList keeps the lists of two workers out of one cache line.
type paddedList struct {
	idleList
	_ cpu.CacheLinePad
}

// idleList is a stack of idle connections, with the most recently used on top.
type idleList struct {
	mu     sync.Mutex
	conns  []*conn
	closed bool
}
