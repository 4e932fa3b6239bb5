package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

const (
	// The allocator also steps on a timer, more often while a lease may expire or a status waits to be written.
	busyPoolInterval  = 50 * time.Millisecond
	quietPoolInterval = 250 * time.Millisecond
	// minStatusInterval is the least time between two writes of a pool's status in which only the counts differ.
	minStatusInterval = 100 * time.Millisecond
)

// allocator is the only writer of the pools' ledgers and statuses. Each step applies all the waiting calls, stores the
// changes, and only then answers the calls.
type allocator struct {
	term *term

	pools  []*openPool
	lender *pool.Allocator
	timer  *timer

	// calls are ready for the next step. The calls in awaitingLoad wait until their pool is loaded.
	calls, awaitingLoad []poolCall
	// expiredAgents lists the agents whose items the next step takes back.
	expiredAgents []string
	finishedLoads []*poolLoad
	// busy is set before start, and while a request may use the ledgers. stepAgain is set if another step must follow.
	busy, stepAgain bool
}

// openPool is a pool that the allocator has begun to load. Its store and ledger are nil until they have been read.
type openPool struct {
	name   string
	store  LedgerStore
	ledger *pool.Ledger
	// revision is the spec's revision at the last load, and loadErr is that load's error.
	revision int
	loadErr  error
	loading  bool
	// sealItems is set if the pool's items must be sealed when they are sent through a NATS server.
	sealItems bool

	// status was last written at writtenAt. With forceWrite, the next step writes it even if it is unchanged.
	status     state.PoolStatus
	writtenAt  time.Time
	forceWrite bool
}

func newAllocator(t *term) *allocator {
	a := &allocator{term: t, busy: true}
	a.timer = t.newTimer(a.step)
	a.lender = pool.NewAllocator(func(yield func(string, *pool.Ledger) bool) {
		for _, p := range a.pools {
			if p.ledger != nil && !yield(p.name, p.ledger) {
				return
			}
		}
	})
	return a
}

func (a *allocator) listen(done func()) {
	t := a.term
	request(t.scope, write("serve pools", func(ctx context.Context, io IO) error {
		return io.ServePools(ctx, func(c pool.Call, reply func(pool.Answer)) {
			io.Post(callback{t.scope, func() { a.receive(poolCall{c, reply}) }})
		})
	}), then(t, func(none) { done() }))
}

func (a *allocator) start() {
	a.busy = false
	a.step()
}

func (a *allocator) receive(c poolCall) {
	enqueue := func() { a.calls = append(a.calls, c) }
	if c.Verb == pool.VerbBorrow || c.Verb == pool.VerbForfeit {
		enqueue()
		a.step()
		return
	}
	// A command must see the apply or halt that preceded it, even if the watch is behind. The read triggers a step.
	a.term.readWorkspace(enqueue)
}

// expire takes back the items that an agent holds, and refuses its later calls.
func (a *allocator) expire(agent string) {
	a.expiredAgents = append(a.expiredAgents, agent)
	a.step()
}

func (a *allocator) find(name string) *openPool {
	if i := slices.IndexFunc(a.pools, func(p *openPool) bool { return p.name == name }); i >= 0 {
		return a.pools[i]
	}
	return nil
}

func (a *allocator) step() {
	t := a.term
	a.stepAgain = a.busy
	if a.busy || t.ended() {
		return
	}
	if len(t.records.Workspace.Pools)+len(a.pools)+len(a.calls)+len(a.expiredAgents) == 0 {
		return
	}
	if !t.holdsLease() {
		t.fail(fmt.Errorf("serving the pools: %w", errLeaseExpired))
		return
	}
	a.busy = true
	if len(a.finishedLoads) > 0 {
		a.finishLoad()
		return
	}
	a.lender.Expire(t.now(), a.expiredAgents)
	a.expiredAgents = nil
	a.loadChangedPools()
	for _, p := range a.pools {
		if p.ledger != nil {
			p.ledger.Advance(t.now(), a.conditions(p))
		}
	}
	replies := a.answerCalls()
	a.save(0, func() {
		for _, reply := range replies {
			t.emit(reply)
		}
		a.endStep()
	})
}

func (a *allocator) endStep() {
	a.busy = false
	interval := quietPoolInterval
	recently := a.term.now().Add(-minStatusInterval)
	if slices.ContainsFunc(a.pools, func(p *openPool) bool {
		return p.status.Outside > 0 || p.writtenAt.After(recently)
	}) {
		interval = busyPoolInterval
	}
	a.timer.set(interval)
	if a.stepAgain {
		a.step()
	}
}

func (a *allocator) conditions(p *openPool) pool.Conditions {
	records := a.term.records
	c := pool.ConditionsOf(p.name, records.Workspace, records.Runs)
	// A pool that is applied again after a destroy lends nothing until it is loaded: its free items need new checks.
	reopening := p.loading && p.ledger.Settings().Opened != records.Workspace.Pools[p.name].Opened
	haltedBySignal := !a.term.sharedStore() && a.term.node.signalCount > 1
	c.Halted = c.Halted || haltedBySignal || reopening
	return c
}

// save stores the ledger changes and, if it is due, the status of each pool in a.pools[index:].
func (a *allocator) save(index int, done func()) {
	t := a.term
	if index == len(a.pools) {
		done()
		return
	}
	p := a.pools[index]
	onSuccess := func(next func()) func(none, error) {
		return func(_ none, err error) {
			if err != nil {
				t.fail(fmt.Errorf("serving the pools: %w", err))
				return
			}
			next()
		}
	}
	saveStatus := func() {
		status, due := a.nextStatus(p)
		if !due {
			a.save(index+1, done)
			return
		}
		p.status, p.writtenAt, p.forceWrite = status, t.now(), false
		put := write("pool", func(ctx context.Context, _ IO) error { return t.writer.PutPool(ctx, &status) })
		retry(t.scope, put, onSuccess(func() { a.save(index+1, done) }))
	}
	if p.ledger == nil || !p.ledger.HasChanges() && p.ledger.Settings() == p.store.Settings() {
		saveStatus()
		return
	}
	// A ledger cannot be used after a failed save, so this is not retried.
	save := write("ledger", func(ctx context.Context, _ IO) error { return p.store.Save(ctx, p.ledger) })
	request(t.scope, save, onSuccess(saveStatus))
}

// nextStatus returns a pool's status, and whether to write it now.
func (a *allocator) nextStatus(p *openPool) (status state.PoolStatus, due bool) {
	now, old := a.term.now(), p.status
	status = old
	if p.ledger != nil {
		status = p.store.Status(p.ledger, now)
	} else if p.loadErr != nil {
		status.Revision, status.Error, status.Busy, status.Outside = p.revision, p.loadErr.Error(), false, 0
	}
	urgent := p.forceWrite || status.Busy != old.Busy || status.Outside != old.Outside
	if !urgent && now.Sub(p.writtenAt) < minStatusInterval {
		return status, false
	}
	// Copy an agent's restore error from its heartbeat, which is removed when the agent leaves.
	if p.ledger != nil && status.Counts.Dirty > 0 {
		status.Problem = cmp.Or(a.term.records.PoolFailure(p.name), status.Problem)
	}
	return status, urgent || status.Counts != old.Counts || !reflect.DeepEqual(status, old)
}

// poolCall is a call to the allocator, from an agent or a command, with the function that answers it.
type poolCall struct {
	pool.Call
	reply func(pool.Answer)
}

// answerCalls applies the waiting calls to the ledgers, and returns the answers to send once the ledgers are saved.
func (a *allocator) answerCalls() (replies []Reply) {
	t := a.term
	for _, c := range a.calls {
		switch {
		case c.Verb == pool.VerbBorrow && t.sharedStore() && a.lender.AwaitsHeartbeat(c.Holder, t.records.Agents):
			// The leader has not seen this agent's heartbeat yet. The call gets no answer, and the agent will repeat it.
		case a.mustWait(c):
			a.awaitingLoad = append(a.awaitingLoad, c)
		default:
			answer := a.answer(c)
			answer.Secret = a.mayHoldSecrets(c, answer)
			replies = append(replies, Reply{func() { c.reply(answer) }})
		}
	}
	a.calls = nil
	return replies
}

// mustWait reports whether a call's answer depends on a pool that is being loaded.
func (a *allocator) mustWait(c poolCall) bool {
	switch c.Verb {
	case pool.VerbBorrow:
		return slices.ContainsFunc(c.Requests, func(r pool.Request) bool { return awaitsLedger(a.find(r.Pool)) })
	case pool.VerbForfeit:
		return slices.ContainsFunc(a.pools, awaitsLedger)
	case pool.VerbAcquire, pool.VerbRestore, pool.VerbUnspend:
		p := a.find(c.Pool)
		return p != nil && p.loading
	case pool.VerbRenew, pool.VerbRelease:
		if p := a.poolOfLease(c); p != nil {
			return p.loading && c.Verb == pool.VerbRenew
		}
		return slices.ContainsFunc(a.pools, awaitsLedger)
	}
	return false
}

func awaitsLedger(p *openPool) bool { return p != nil && p.loading && p.ledger == nil }

// poolOfLease returns the pool that has a call's lease, or nil. If the call names a pool, only that pool is searched.
func (a *allocator) poolOfLease(c poolCall) *openPool {
	for _, p := range a.pools {
		if (c.Pool == "" || c.Pool == p.name) && p.ledger != nil && p.ledger.HasLease(c.Lease) {
			return p
		}
	}
	return nil
}

func (a *allocator) answer(c poolCall) (answer pool.Answer) {
	switch now := a.term.now(); c.Verb {
	case pool.VerbBorrow:
		if c.Epoch != 0 && c.Epoch != a.term.epoch() {
			return pool.Answer{Err: errors.New("the request was meant for another coordinator")}
		}
		answer.Replies, answer.Err = a.lender.Borrow(now, c.Holder, c.Sequence, c.Requests)
	case pool.VerbForfeit:
		a.lender.Forfeit(now, c.Holder)
	case pool.VerbAcquire, pool.VerbRestore, pool.VerbUnspend:
		answer = a.answerForPool(c)
		if answer.Err != nil {
			answer.Err = fmt.Errorf("pool %q: %w", c.Pool, answer.Err)
		}
	case pool.VerbRenew, pool.VerbRelease:
		answer = a.answerForLease(c)
	default:
		answer.Err = fmt.Errorf("the agent does not know the request %q; it may be another version of simload", c.Verb)
	}
	return answer
}

func (a *allocator) answerForPool(c poolCall) (answer pool.Answer) {
	t, p := a.term, a.find(c.Pool)
	switch spec, applied := t.records.Workspace.Pools[c.Pool]; {
	case !applied:
		answer.Err = pool.ErrUnknown
	case spec.Closed() && c.Verb != pool.VerbUnspend:
		answer.Err = pool.ErrClosed
	case p.ledger == nil:
		answer.Err = p.loadErr
	case c.Verb == pool.VerbAcquire:
		answer.Leases, answer.Err = p.ledger.Acquire(t.now(), c.Count, c.For, t.node.newLeaseID)
	case c.Verb == pool.VerbUnspend:
		answer.Count, answer.Err = p.ledger.Unspend(t.now(), c.Keys, c.All)
	default:
		answer.Count, answer.Err = p.ledger.Restore(t.now(), c.Keys, c.All)
	}
	if answer.Err == nil {
		p.forceWrite = true // the command may read the pool's status next
	}
	return answer
}

func (a *allocator) answerForLease(c poolCall) pool.Answer {
	p := a.poolOfLease(c)
	if p == nil {
		return pool.Answer{Err: pool.ErrNoLease}
	}
	if c.Verb == pool.VerbRelease {
		return pool.Answer{Err: p.ledger.Release(a.term.now(), c.Lease)}
	}
	lease, err := p.ledger.Renew(a.term.now(), c.Lease, c.For)
	return pool.Answer{Leases: []pool.Lease{lease}, Err: err}
}

// mayHoldSecrets reports whether an answer has items, or quotes keys, of a pool with sensitive columns.
func (a *allocator) mayHoldSecrets(c poolCall, answer pool.Answer) bool {
	isSecret := func(p *openPool) bool { return p != nil && p.sealItems }
	switch c.Verb {
	case pool.VerbBorrow:
		return slices.ContainsFunc(answer.Replies, func(r pool.Reply) bool {
			return len(r.Leased)+len(r.Restore) > 0 && isSecret(a.find(r.Pool))
		})
	case pool.VerbRenew:
		return isSecret(a.poolOfLease(c))
	}
	return isSecret(a.find(c.Pool)) && (len(answer.Leases) > 0 || len(c.Keys) > 0)
}
