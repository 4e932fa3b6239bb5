package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// runner is the node's side of one engine. It turns the reconciler's calls into effects, and borrows pool items for the
// engine. One exchange with the allocator is in progress at a time, and requests that arise meanwhile go into the next.
type runner struct {
	// The scope ends when the runner has given its items back or stopped trying, which may be after the incarnation ends.
	scope
	inc *incarnation
	id  RunnerID

	// holder is the runner's name at the allocator, and sequence numbers its exchanges.
	holder     string
	sequence   uint64
	exchanging bool
	// borrowAgain is set if another exchange must follow, and borrowAllPools if that exchange must cover every pool.
	borrowAgain, borrowAllPools bool

	// queueExchanging is set during an exchange of queued values with the engine, and hasQueueTraffic if one is due.
	queueExchanging, hasQueueTraffic bool

	// stopping is set by the StopRunner effect. From then on, commands wait in deferred until the driver hands over
	// haltedEngine. haltedAt is the last time on that engine's clock.
	stopping     bool
	deferred     []Command
	haltedEngine *engine.Engine
	haltedAt     time.Duration
}

func (inc *incarnation) startRunner() *runner {
	n := inc.node
	n.lastRunnerID++
	r := &runner{scope: n.processScope.child(), inc: inc, id: n.lastRunnerID, holder: pool.HolderID(inc.id, n.newID())}
	inc.runners = append(inc.runners, r)
	inc.emit(StartRunner{r.id})
	return r
}

// findRunner returns nil for a runner that is gone. inc may be nil.
func (inc *incarnation) findRunner(id RunnerID) *runner {
	if inc != nil {
		if i := slices.IndexFunc(inc.runners, func(r *runner) bool { return r.id == id }); i >= 0 {
			return inc.runners[i]
		}
	}
	return nil
}

// Sync has the engine do what a run's record asks of this agent.
func (r *runner) Sync(view engine.RunView) {
	if r.stopping {
		return
	}
	r.command(func(e *engine.Engine, now time.Duration, wall time.Time) Event {
		e.Sync(now, now+view.Record.StartedAt.Sub(wall), view)
		return nil
	})
}

// Restore has the engine restore a pool's dirty items, until the given id is drained.
func (r *runner) Restore(id string, rev engine.Revision, p *program.Pool) {
	if r.stopping {
		return
	}
	r.command(func(e *engine.Engine, now time.Duration, _ time.Time) Event {
		e.StartRestoring(now, id, rev, p)
		return nil
	})
}

// Drain ends a run gently.
func (r *runner) Drain(id string) {
	if !r.stopping {
		r.emit(Drain{Runner: r.id, Run: id})
	}
}

func (r *runner) command(apply func(*engine.Engine, time.Duration, time.Time) Event) {
	c := Command{Runner: r.id, Apply: apply}
	switch {
	case r.haltedEngine != nil:
		if e := apply(r.haltedEngine, r.haltedAt, r.now()); e != nil {
			e.apply(r.node)
		}
	case r.stopping:
		r.deferred = append(r.deferred, c)
	default:
		r.emit(c)
	}
}

// poolChanged asks again for items that were refused. If the pool is empty, the engine also gives back its spare items.
func (r *runner) poolChanged(p *state.PoolStatus) {
	if p.Counts.Free == 0 {
		r.command(func(e *engine.Engine, now time.Duration, _ time.Time) Event {
			e.NotePoolEmpty(now, p.Name)
			return nil
		})
	}
	r.borrow(true)
}

// borrow collects the engine's requests for items, and sends them to the allocator.
func (r *runner) borrow(allPools bool) {
	if r.exchanging {
		r.borrowAgain, r.borrowAllPools = true, r.borrowAllPools || allPools
		return
	}
	r.exchanging, r.borrowAgain, r.borrowAllPools = true, false, false
	halted := r.haltedEngine != nil
	r.command(func(e *engine.Engine, now time.Duration, _ time.Time) Event {
		requests := e.PoolRequests(now, allPools || halted)
		return callback{r.scope, func() { r.exchange(requests, halted) }}
	})
}

func (r *runner) exchange(requests []pool.Request, halted bool) {
	switch {
	case len(requests) > 0:
		r.sequence++
		r.callPools(pool.Call{Verb: pool.VerbBorrow, Sequence: r.sequence, Requests: requests}, func(replies []pool.Reply) {
			r.command(func(e *engine.Engine, now time.Duration, _ time.Time) Event {
				e.ApplyPoolReplies(now, replies)
				return nil
			})
			r.endExchange()
		})
	case !halted:
		r.endExchange()
	case r.inc.ended():
		r.release() // the allocator takes back an agent's items once the agent has gone
	default:
		// Any item that the halted engine did not give back becomes dirty.
		r.callPools(pool.Call{Verb: pool.VerbForfeit}, func([]pool.Reply) { r.release() })
	}
}

func (r *runner) endExchange() {
	r.exchanging = false
	if r.borrowAgain || r.haltedEngine != nil {
		r.borrow(r.borrowAllPools)
	}
}

// callPools calls the allocator. It retries long enough for a dead leader's lease to expire and a new one to be
// elected.
func (r *runner) callPools(c pool.Call, done func([]pool.Reply)) {
	c.Holder = r.holder
	try := func(timeout time.Duration, done func([]pool.Reply, error)) {
		c, result := c, resultOf(r.scope, done)
		if lease := r.inc.records.Lease; lease != nil && r.sharedStore() {
			c.Epoch = lease.Epoch
		}
		requestWith(r.scope, read(string(c.Verb), func(ctx context.Context, io IO) ([]pool.Reply, error) {
			io.CallPools(ctx, c, func(replies []pool.Reply, err error) { io.Post(result(replies, err)) })
			return nil, errPending
		}).withTimeout(timeout), result)
	}
	retryWith(r.scope, r.inc.electionProofTimeout(state.LostAfter), try, func(replies []pool.Reply, err error) {
		if err == nil {
			done(replies)
			return
		}
		r.inc.stop(fmt.Errorf("halted, because the pools could not be reached: %w", err))
		r.release()
	})
}

func (r *runner) stop(grace time.Duration) {
	r.stopping = true
	r.emit(StopRunner{Runner: r.id, Grace: grace})
}

func (r *runner) stopped(e *engine.Engine, now time.Duration) {
	r.haltedEngine, r.haltedAt = e, now
	if r.ended() {
		r.release()
		return
	}
	for _, c := range r.deferred {
		r.command(c.Apply)
	}
	if !r.ended() {
		r.borrow(true)
	}
}

// limitItemReturn is called when the incarnation stops. Only a graceful exit from a cluster may wait to give items
// back.
func (r *runner) limitItemReturn() {
	if r.sharedStore() && r.inc.graceful() {
		r.after(signOffTimeout, r.release)
	} else {
		r.release()
	}
}

// release ends the borrowing. The incarnation forgets the runner once its engine has also halted.
func (r *runner) release() {
	r.end()
	if inc := r.inc; r.haltedEngine != nil {
		inc.runners = slices.DeleteFunc(inc.runners, func(other *runner) bool { return other == r })
		inc.finishStopping()
	}
}
