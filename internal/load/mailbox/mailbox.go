// Package mailbox passes messages from many goroutines to one, in batches. A sender never waits for the reader.
package mailbox

import (
	"sync"
	"sync/atomic"
)

// Mailbox is a queue without a bound. The zero value is empty and ready to use.
type Mailbox[T any] struct {
	mu       sync.Mutex
	messages []T
	length   atomic.Int64
	// spare is the buffer of the last Read. Only the reader uses it.
	spare []T
}

// Post adds messages, and keeps no reference to the slice.
func (m *Mailbox[T]) Post(messages ...T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.messages = append(m.messages, messages...)
	m.length.Store(int64(len(m.messages)))
}

// Len returns how many messages wait. It takes no lock.
func (m *Mailbox[T]) Len() int { return int(m.length.Load()) }

// Read passes the waiting messages to handle, oldest first. handle may Post, which the next Read sees.
func (m *Mailbox[T]) Read(handle func(T)) {
	if m.Len() == 0 {
		return
	}
	m.mu.Lock()
	messages := m.messages
	m.messages, m.spare = m.spare, nil
	m.length.Store(0)
	m.mu.Unlock()
	for _, message := range messages {
		handle(message)
	}
	clear(messages)
	m.spare = messages[:0]
}
