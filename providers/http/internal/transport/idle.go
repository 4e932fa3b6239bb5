package transport

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/simload/simload/providers/internal/perworker"
)

// idleConns holds the idle connections of a pool. Each worker has a list of its own, so that workers share no lock. A
// worker whose list is empty takes connections from another's.
type idleConns struct {
	lists  perworker.Values[idleList]
	closed atomic.Bool
}

// idleList is a stack of idle connections, with the most recently used on top.
type idleList struct {
	mu    sync.Mutex
	conns []*conn
}

// take removes and returns a connection for a worker, or nil if none is idle.
func (i *idleConns) take(worker int) *conn {
	if c := i.lists.Of(worker).pop(); c != nil {
		return c
	}
	lists := i.lists.All()
	for offset := 1; offset < len(lists); offset++ {
		// Taking half evens out the lists, so that workers seldom need each other's.
		taken := lists[(worker+offset)%len(lists)].popHalf()
		if last := len(taken) - 1; last >= 0 {
			i.put(worker, taken[:last]...)
			return taken[last]
		}
	}
	return nil
}

// put adds connections to a worker's list. After close, it closes them.
func (i *idleConns) put(worker int, conns ...*conn) {
	l := i.lists.Of(worker)
	l.mu.Lock()
	defer l.mu.Unlock()
	if i.closed.Load() {
		closeAll(conns)
		return
	}
	l.conns = append(l.conns, conns...)
}

// close closes the connections that are idle, and any that are put later.
func (i *idleConns) close() {
	i.closed.Store(true)
	for _, l := range i.lists.All() {
		l.mu.Lock()
		conns := l.conns
		l.conns = nil
		l.mu.Unlock()
		closeAll(conns)
	}
}

func closeAll(conns []*conn) {
	for _, c := range conns {
		c.Close()
	}
}

func (l *idleList) pop() *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.conns) - 1
	if last < 0 {
		return nil
	}
	c := l.conns[last]
	l.conns[last], l.conns = nil, l.conns[:last]
	return c
}

// popHalf removes and returns the upper half of the stack, rounded up.
func (l *idleList) popHalf() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := len(l.conns) / 2
	taken := slices.Clone(l.conns[kept:])
	l.conns = slices.Delete(l.conns, kept, len(l.conns))
	return taken
}
