package engine

import "github.com/simload/simload/internal/plugin/call"

// minRepliesToPrefetch is the smallest batch for which prefetch saves more than it costs.
const minRepliesToPrefetch = 16

type prefetched struct {
	invocations []*invocation
	// sum keeps the compiler from dropping the reads.
	sum int
}

// prefetch reads a field from each cache line that a batch of replies will need. A client has seldom stayed in this
// core's cache since its call was sent. These short loops let the processor fetch many lines at once, whereas handling
// the replies would wait for one after another.
func (w *Worker) prefetch(replies []call.Reply) {
	if len(replies) < minRepliesToPrefetch {
		return
	}
	all, sum := w.prefetched.invocations[:0], 0
	for i := range replies {
		if c := w.calls.Find(replies[i].ID); c != nil {
			all, sum = append(all, c.invocation), sum+int(c.cutoff.at)+len(c.failure.Message)
		}
	}
	for _, v := range all {
		sum += int(v.draw) + len(v.let) + int(v.due) + int(v.attempts) + int(v.task.doIndex)
	}
	for _, v := range all {
		c := v.task.client
		sum += len(c.packedState) + int(c.session) + int(c.backoffs) + len(v.task.callers) + len(c.state) + int(c.inFlight)
	}
	clear(all)
	w.prefetched = prefetched{all, sum}
}
