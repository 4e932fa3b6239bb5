package clustersim

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

const (
	keeperTick  = 50 * ms
	recordEvery = 100 * ms
)

// call is a request to the keeper: a borrower's, or else an outside tool's.
type sent struct {
	holder   string
	sequence uint64
	requests []pool.Request
	forfeit  bool
	answer   func([]pool.Reply)

	// outside works on the ledger, and returns what to do once that is stored.
	outside func(now time.Time, l *pool.Ledger) func()
}

// keeper drives a real desk and ledger, and answers only once what they changed is stored.
type keeper struct {
	*leader
	state *state.Records
	desk  *pool.Allocator
	// ledger is nil until it has been read; revision is the order's that it has.
	ledger   *pool.Ledger
	revision int
	terms    pool.Settings
	record   state.PoolStatus
	written  time.Duration

	calls   []sent
	expired []string
	busy    bool
}

func newKeeper(l *leader, stored *state.Records) *keeper {
	k := &keeper{leader: l, state: stored, record: state.PoolStatus{Name: poolName}}
	if l.shape.items == 0 {
		return k
	}
	if record := stored.Pools[poolName]; record != nil {
		k.record = *record
	}
	l.keepers = append(slices.DeleteFunc(l.keepers, (*keeper).ended), k)
	var pages []pool.Page
	l.write([]func(){func() { k.terms, pages = l.store.terms, l.store.pages }}, func() {
		k.ledger = pool.Load(k.terms, pages, k.record)
		k.desk = pool.NewAllocator(maps.All(map[string]*pool.Ledger{poolName: k.ledger}))
		k.desk.ForfeitOrphans(k.clock(), k.ledger, stored.Agents)
		k.every(keeperTick, k.step)
	})
	return k
}

// publish takes a call from the store to whoever listens for it.
func (w *world) publish(c sent) {
	for _, k := range w.keepers {
		if !k.ended() {
			k.carry(func() { k.do(func() { k.receive(c) }) })
		}
	}
}

func (k *keeper) receive(c sent) {
	queue := func() {
		k.calls = append(k.calls, c)
		k.step()
	}
	if c.outside == nil {
		queue()
		return
	}
	// A command must find the apply or halt that came before it.
	var w *state.Workspace
	k.write([]func(){func() { w = k.store.Workspace }}, func() {
		k.hear(state.Update{Workspace: w})
		queue()
	})
}

func (k *keeper) hear(u state.Update) {
	if u.Workspace == nil || u.Workspace.Serial >= k.state.Workspace.Serial {
		_ = k.state.Apply(u) // the model's watches do not fail
	}
}

func (k *keeper) step() {
	order, ordered := k.state.Workspace.Pools[poolName]
	if k.busy || k.ledger == nil || !ordered {
		return
	}
	if !k.holds() {
		k.stepDown("its lease was not renewed in time")
		return
	}
	now := k.clock()
	for _, id := range k.expired {
		delete(k.state.Agents, id)
	}
	k.desk.Expire(now, k.expired)
	if k.expired = nil; k.revision != order.Revision {
		k.revision = order.Revision
		k.ledger.Apply(now, reconciler.PoolDefinition(order, k.programs[order.Config].Pool(poolName)))
	}
	k.ledger.Advance(now, pool.ConditionsOf(poolName, k.state.Workspace, k.state.Runs))
	var answers []func()
	for _, c := range k.calls {
		if answer := k.serve(now, c); answer != nil {
			answers = append(answers, answer)
		}
	}
	k.calls, k.busy = nil, true
	k.write(k.changes(now), func() {
		for _, answer := range answers {
			k.carry(answer)
		}
		if k.busy = false; len(k.calls) > 0 {
			k.step()
		}
	})
}

// serve returns nil for a call whose caller has to ask again.
func (k *keeper) serve(now time.Time, c sent) (answer func()) {
	switch {
	case c.outside != nil:
		return c.outside(now, k.ledger)
	case c.forfeit:
		k.desk.Forfeit(now, c.holder)
		return func() { c.answer(nil) }
	case k.desk.AwaitsHeartbeat(c.holder, k.state.Agents):
		return nil
	}
	replies, err := k.desk.Borrow(now, c.holder, c.sequence, c.requests)
	if err != nil {
		return nil
	}
	if k.tracing {
		k.note("%s serves request %d of %s: %v, with %v", k.lease.Agent, c.sequence, c.holder, c.requests, replies)
	}
	return func() { c.answer(replies) }
}

// changes returns the writes that are due: the ledger's, and then the record's.
func (k *keeper) changes(now time.Time) (writes []func()) {
	if len(k.ledger.TakeChanges()) > 0 {
		page := pool.Page{Slots: slices.Clone(k.ledger.Page(0).Slots)}
		writes = append(writes, func() {
			k.store.pages = []pool.Page{page}
			if strike := k.ambush; strike != nil {
				k.ambush = nil
				strike(k.machine)
			}
		})
	}
	if terms := k.ledger.Settings(); terms != k.terms {
		k.terms, writes = terms, append(writes, func() { k.store.terms = terms })
	}
	record, old := k.ledger.Status(now), k.record
	if record.Revision != old.Revision || record.Busy != old.Busy || record.Outside != old.Outside ||
		k.now-k.written >= recordEvery && record.Counts != old.Counts {
		k.record, k.written = record, k.now
		writes = append(writes, func() {
			k.note("the pool is %+v, busy %t", record.Counts, record.Busy)
			k.store.write(state.Update{Pool: &record})
		})
	}
	return writes
}
