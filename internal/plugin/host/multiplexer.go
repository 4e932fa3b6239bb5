package host

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
)

// multiplexer carries the streams of several workers over the one gRPC stream, Run, for a provider that takes no
// pipes. A worker that is slow to take its replies therefore delays those of the others.
type multiplexer struct {
	outbox *wire.Outbox

	mu      sync.Mutex
	streams map[int]*Stream // by worker
	first   *Stream
	startBy int64 // the send deadline that a stream changed to most recently
}

func newMultiplexer(outbox *wire.Outbox) *multiplexer {
	return &multiplexer{outbox: outbox, streams: map[int]*Stream{}}
}

func (m *multiplexer) add(worker int, s *Stream) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.shared, s.outbox = m, m.outbox
	m.streams[worker] = s
	m.first = cmp.Or(m.first, s)
}

// deadlineFor returns the send deadline to put on a stream's batch.
//
// Workers learn of the agent's new deadline at different times. A provider that saw the deadline step back would stop
// extending it for the calls that wait. So a stream that only repeats its last deadline gets the most recent one,
// unless its own has passed.
func (m *multiplexer) deadlineFor(s *Stream, startBy int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case startBy == 0:
	case startBy != s.lastStartBy:
		m.startBy = startBy
	case startBy != m.startBy && time.Now().UnixMilli() < startBy:
		return m.startBy
	}
	s.lastStartBy = startBy
	return startBy
}

// route gives each stream its replies, in the order in which they came.
func (m *multiplexer) route(replies []call.Reply) {
	byWorker := func(a, b call.Reply) int { return call.WorkerOf(a.ID) - call.WorkerOf(b.ID) }
	if !slices.IsSortedFunc(replies, byWorker) {
		slices.SortStableFunc(replies, byWorker)
	}
	for len(replies) > 0 {
		worker, count := call.WorkerOf(replies[0].ID), 1
		for count < len(replies) && call.WorkerOf(replies[count].ID) == worker {
			count++
		}
		m.streamOf(worker).deliverReplies(replies[:count])
		replies = replies[count:]
	}
}

// streamOf returns a worker's stream. The first stream gets the replies that name no worker, as it would if it were
// the only one.
func (m *multiplexer) streamOf(worker int) *Stream {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.streams[worker], m.first)
}
