package runner

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
)

// Keep has a prepared run restore a pool's items, until it is drained.
func (r *Runner) Keep(id string, rev engine.Revision, spec *program.Pool) {
	r.post(func(l *loop, now time.Duration) { l.engine.StartRestoring(now, id, rev, spec) })
}

// PoolRequestsReady has a signal in it when Borrow has something to say.
func (r *Runner) PoolRequestsReady() <-chan struct{} { return r.poolRequests }

// Closed is closed once the loop has ended. Borrow and Lend still work, so that
// the last items can be given back.
func (r *Runner) Closed() <-chan struct{} { return r.done }

// PoolRequests is engine.Engine.PoolRequests. It waits for the loop.
func (r *Runner) PoolRequests(all bool) (requests []pool.Request) {
	ran := make(chan struct{})
	r.post(func(l *loop, now time.Duration) {
		requests = l.engine.PoolRequests(now, all)
		close(ran)
	})
	select {
	case <-ran:
	case <-r.done:
		r.loop.iterate(nil)
	}
	return requests
}

// ApplyPoolReplies is engine.Engine.ApplyPoolReplies.
func (r *Runner) ApplyPoolReplies(replies []pool.Reply) {
	r.post(func(l *loop, now time.Duration) { l.engine.ApplyPoolReplies(now, replies) })
}

// Scarce is engine.Engine.Scarce.
func (r *Runner) Scarce(name string) {
	r.post(func(l *loop, now time.Duration) { l.engine.NotePoolEmpty(now, name) })
}
