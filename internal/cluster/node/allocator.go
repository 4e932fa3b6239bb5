package node

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

const (
	// The allocator looks for what time alone has changed: often while a lease may expire or a record waits to be
	// written, and otherwise seldom.
	busyPoolInterval  = 50 * time.Millisecond
	quietPoolInterval = 250 * time.Millisecond
	// recordInterval spaces the writes of a pool's record while only its counts change.
	recordInterval = 100 * time.Millisecond
)

// allocator is the one writer of the pools' ledgers and records. Each step takes all the calls that are waiting,
// stores what they changed, and only then answers them.
type allocator struct {
	term *term

	pools  []*openPool
	lender *pool.Allocator
	timer  *timer

	// calls are ready for the next step, and parked ones wait for a pool to be loaded.
	calls, parked []poolCall
	// expired lists the agents whose items the next step takes back.
	expired []string
	// loaded lists the loads whose results the next step applies.
	loaded []*poolLoad
	// busy is set while a request may use the ledgers, and before the start. due is set if a step must follow.
	busy, due bool
}

// openPool is a pool that the allocator has begun to load. Its store and ledger are nil until they have been read.
type openPool struct {
	name   string
	store  LedgerStore
	ledger *pool.Ledger
	// revision is that of the spec that was last loaded, and failure why that failed.
	revision int
	failure  error
	loading  bool
	// secret is set if its items must be sealed on their way through a NATS server.
	secret bool

	// record was last written at writtenAt. With urgent, the next step writes it even if it is the same.
	record    state.PoolStatus
	writtenAt time.Time
	urgent    bool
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
	request(t.scope, write("serve pools", func(ctx context.Context, h IO) error {
		return h.ServePools(ctx, func(c pool.Call, reply func(pool.Answer)) {
			h.Post(callback{t.scope, func() { a.receive(poolCall{c, reply}) }})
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
	// A command must find the apply or the halt that came before it, although the watch may be behind.
	// A step follows every read.
	a.term.readWorkspace(enqueue)
}

// expire takes back all that an agent holds, and lends it nothing more.
func (a *allocator) expire(agent string) {
	a.expired = append(a.expired, agent)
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
	a.due = a.busy
	if a.busy || t.ended() {
		return
	}
	if len(t.records.Workspace.Pools)+len(a.pools)+len(a.calls)+len(a.expired) == 0 {
		return
	}
	if !t.valid() {
		t.fail(fmt.Errorf("keeping the pools: %w", errLeaseExpired))
		return
	}
	a.busy = true
	if len(a.loaded) > 0 {
		a.finishLoad()
		return
	}
	a.lender.Expire(t.now(), a.expired)
	a.expired = nil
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
	recently := a.term.now().Add(-recordInterval)
	if slices.ContainsFunc(a.pools, func(p *openPool) bool {
		return p.record.Outside > 0 || p.writtenAt.After(recently)
	}) {
		interval = busyPoolInterval
	}
	a.timer.set(interval)
	if a.due {
		a.step()
	}
}

func (a *allocator) conditions(p *openPool) pool.Conditions {
	records := a.term.records
	c := pool.ConditionsOf(p.name, records.Workspace, records.Runs)
	// Until a pool that was opened again is loaded, its free items are not to be trusted.
	reopening := p.loading && p.ledger.Settings().Opened != records.Workspace.Pools[p.name].Opened
	haltedBySignal := !a.term.shared() && a.term.node.signals > 1
	c.Halted = c.Halted || haltedBySignal || reopening
	return c
}

// save stores the changes of each pool from an index on, and then its record if that is due.
func (a *allocator) save(index int, done func()) {
	t := a.term
	if index == len(a.pools) {
		done()
		return
	}
	p := a.pools[index]
	after := func(next func()) func(none, error) {
		return func(_ none, err error) {
			if err != nil {
				t.fail(fmt.Errorf("keeping the pools: %w", err))
				return
			}
			next()
		}
	}
	saveRecord := func() {
		record, due := a.nextRecord(p)
		if !due {
			a.save(index+1, done)
			return
		}
		p.record, p.writtenAt, p.urgent = record, t.now(), false
		put := write("pool", func(ctx context.Context, _ IO) error { return t.writer.PutPool(ctx, &record) })
		retry(t.scope, put, after(func() { a.save(index+1, done) }))
	}
	if p.ledger == nil || !p.ledger.HasChanges() && p.ledger.Settings() == p.store.Settings() {
		saveRecord()
		return
	}
	// A ledger whose save has failed is of no more use, so this is not retried.
	save := write("ledger", func(ctx context.Context, _ IO) error { return p.store.Save(ctx, p.ledger) })
	request(t.scope, save, after(saveRecord))
}

// nextRecord returns a pool's status, and whether to write it now.
func (a *allocator) nextRecord(p *openPool) (record state.PoolStatus, due bool) {
	now, old := a.term.now(), p.record
	record = old
	if p.ledger != nil {
		record = p.store.Status(p.ledger, now)
		// An agent's heartbeat goes with the agent, and the reason why it could not restore must outlast it.
		if record.Counts.Dirty > 0 {
			record.Problem = cmp.Or(a.term.records.PoolFailure(p.name), record.Problem)
		}
	} else if p.failure != nil {
		record.Revision, record.Error, record.Busy, record.Outside = p.revision, p.failure.Error(), false, 0
	}
	due = p.urgent || record.Busy != old.Busy || record.Outside != old.Outside ||
		now.Sub(p.writtenAt) >= recordInterval && (record.Counts != old.Counts || !reflect.DeepEqual(record, old))
	return record, due
}
