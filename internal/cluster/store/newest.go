package store

import (
	"sync"
	"sync/atomic"
)

// latestMessage keeps the latest message of one subject that this connection has met. A watch may
// be served by a replica that has applied a write before the leader, which serves reads, has.
// Without it, a read that a watch's news prompts could return what came before that news.
type latestMessage struct {
	mu      sync.Mutex
	message *message
	// generation counts the times that the store was reopened.
	generation atomic.Int64
}

// observe takes in a message, or nil, and returns the latest so far.
func (n *latestMessage) observe(m *message) *message {
	n.mu.Lock()
	defer n.mu.Unlock()
	if revisionOf(m) > revisionOf(n.message) {
		n.message = m
	}
	return n.message
}

func (n *latestMessage) reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.message = nil
	n.generation.Add(1)
}
