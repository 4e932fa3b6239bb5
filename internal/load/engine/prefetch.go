package engine

import (
	"github.com/simload/simload/internal/base/cacheline"
	"github.com/simload/simload/internal/plugin/call"
)

// minRepliesToPrefetch is the smallest batch for which prefetch saves more than it costs.
const minRepliesToPrefetch = 16

// prefetch fetches the memory that a batch of replies will need. A client has seldom stayed in this core's cache since
// its call was sent. Here the processor fetches many at once, whereas handling the replies would wait for each in turn.
func (w *Worker) prefetch(replies []call.Reply) {
	if len(replies) < minRepliesToPrefetch {
		return
	}
	for i := range replies {
		w.calls.Prefetch(replies[i].ID)
	}
	all := w.prefetched[:0]
	for i := range replies {
		if c := w.calls.Find(replies[i].ID); c != nil {
			cacheline.Prefetch(c.invocation)
			all = append(all, c.invocation)
		}
	}
	for _, v := range all {
		cacheline.Prefetch(v.client)
	}
	for _, v := range all {
		cacheline.Prefetch(v.client.details)
	}
	clear(all)
	w.prefetched = all
}
