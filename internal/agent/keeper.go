package agent

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

const (
	// keeperTick is how often the keeper looks for what time alone has changed.
	keeperTick = 50 * time.Millisecond
	// recordEvery spaces the writes of a pool's record while agents only move its counts.
	recordEvery = 100 * time.Millisecond
	// batchLimit is the most calls that are stored together.
	batchLimit = 1024
)

// compiler returns the program of the sources with a digest.
type compiler func(ctx context.Context, config string) (*program.Program, error)

// keeper is the one writer of the pools' ledgers and records. It takes all the
// calls that are waiting, stores what they changed, and only then answers them.
type keeper struct {
	*agent
	term *store.LeaderTerm
	// holds reports whether the term is still running.
	holds   func() bool
	state   *state.Records
	updates <-chan state.Update
	calls   <-chan *store.PoolCall
	pools   map[string]*kept
	// parked calls wait for a pool to be loaded.
	parked  []*store.PoolCall
	desk    *pool.Allocator
	loaded  chan loading
	loaders sync.WaitGroup

	mu sync.Mutex
	// expired are the agents whose items the next step takes back.
	expired []string

	// idle is whether the agent seemed to be finished, by the records heard so far.
	idle     atomic.Bool
	fellIdle chan struct{}
}

// kept is one pool. Its book and ledger are nil until they have been read.
type kept struct {
	book   *store.LedgerStore
	ledger *pool.Ledger
	// revision is the order's that was last loaded, and failure why that failed.
	revision int
	failure  error
	loading  bool
	// secret says that its items are sealed on their way through a NATS server.
	secret bool

	record  state.PoolStatus
	written time.Time
	// urgent has the record written without delay, even if it is the same.
	urgent bool
}

// loading is the slow part of catching up with an order.
type loading struct {
	name       string
	order      state.PoolSpec
	book       *store.LedgerStore
	ledger     *pool.Ledger
	definition *program.Pool
	// salted says that the ledger has had a salt so far.
	salted bool
	salt   pool.Salt
	err    error
}

// newKeeper takes calls from now on, so it must come before any caller can connect.
func (a *agent) newKeeper(ctx context.Context, term *store.LeaderTerm, holds func() bool) (k *keeper, err error) {
	k = &keeper{
		agent: a, term: term, holds: holds, pools: map[string]*kept{},
		loaded: make(chan loading), fellIdle: make(chan struct{}, 1),
	}
	k.desk = pool.NewAllocator(k.ledgers)
	if k.calls, err = a.store.PoolCalls(ctx, batchLimit); err != nil {
		return nil, err
	}
	k.state, k.updates, err = a.store.Watch(ctx)
	return k, err
}

func (k *keeper) run(ctx context.Context, program compiler) error {
	defer k.loaders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tick := time.NewTicker(keeperTick)
	defer tick.Stop()
	for calls, err := []*store.PoolCall(nil), error(nil); ctx.Err() == nil; {
		if err == nil {
			err = k.step(ctx, program, calls)
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("keeping the pools: %w", err)
		}
		calls, err = k.await(ctx, tick.C)
	}
	return nil
}

// await takes in the next event, and returns the calls that there are to answer.
func (k *keeper) await(ctx context.Context, tick <-chan time.Time) (calls []*store.PoolCall, err error) {
	stale := false
	select {
	case <-ctx.Done():
	case <-tick:
	case u := <-k.updates:
		stale, err = u.Workspace != nil, k.state.Apply(u)
	case l := <-k.loaded:
		k.finishLoading(l)
		calls, k.parked = k.parked, nil
	case c := <-k.calls:
		calls = append(calls, c)
	}
	for range len(k.calls) {
		calls = append(calls, <-k.calls)
	}
	// A command must find the apply or halt that came before it, though the watch
	// may be behind. For the same reason, what the watch brings may be old.
	for _, c := range calls {
		stale = stale || outside(c)
	}
	if stale && err == nil {
		err = k.insist(ctx, func() (err error) {
			k.state.Workspace, err = k.store.Workspace(ctx)
			return err
		})
	}
	return calls, err
}

func (k *keeper) step(ctx context.Context, program compiler, calls []*store.PoolCall) error {
	if !k.holds() {
		return errLeaseEnded
	}
	now := time.Now()
	k.forfeitExpired(now)
	for name, order := range k.state.Workspace.Pools {
		asked := slices.ContainsFunc(calls, func(c *store.PoolCall) bool { return c.Verb == pool.VerbUnspend && c.Pool == name })
		// A closed pool that is at rest is left unread.
		if k.pools[name] != nil || asked || !order.Closed() || !k.state.PoolIdle(name) {
			k.follow(ctx, program, name, order)
		}
		if p := k.pools[name]; p != nil && p.ledger != nil {
			p.ledger.Advance(now, k.circumstances(name, p))
		}
	}
	answers := make(map[*store.PoolCall]pool.Answer, len(calls))
	for _, c := range calls {
		switch {
		case c.Verb == pool.VerbBorrow && k.store.Shared() && k.desk.AwaitsHeartbeat(c.Holder, k.state.Agents):
		case k.mustWait(c):
			k.parked = append(k.parked, c)
		default:
			answers[c] = k.answer(now, c)
		}
	}
	for _, p := range k.pools {
		if err := k.save(ctx, now, p); err != nil {
			return err
		}
	}
	for c, a := range answers {
		a.Secret = k.mayHoldSecrets(c, a)
		c.Respond(a)
	}
	if idle := k.finished(k.state); k.idle.Swap(idle) != idle && idle {
		notify(k.fellIdle)
	}
	return nil
}

func (k *keeper) circumstances(name string, p *kept) pool.Conditions {
	w := k.state.Workspace
	// Until a pool that was opened again is loaded, what is free is not to be trusted.
	reopening := p.ledger.Settings().Opened != w.Pools[name].Opened && p.loading
	c := pool.ConditionsOf(name, w, k.state.Runs)
	c.Halted = c.Halted || k.signals.Load() > 1 || reopening
	return c
}

// follow starts to load a pool that is behind its order.
func (k *keeper) follow(ctx context.Context, program compiler, name string, order state.PoolSpec) {
	p := k.pools[name]
	if p == nil {
		p = &kept{revision: -1, record: *k.state.Pool(name)}
		k.pools[name] = p
	}
	if p.loading || p.revision == order.Revision {
		return
	}
	p.loading = true
	l, record := loading{name: name, order: order, book: p.book, ledger: p.ledger}, p.record
	l.salted = p.ledger != nil && p.ledger.Settings().SaltID != ""
	k.loaders.Go(func() {
		l.err = k.load(ctx, &l, program, record)
		select {
		case k.loaded <- l:
		case <-ctx.Done():
		}
	})
}

func (k *keeper) load(ctx context.Context, l *loading, program compiler, record state.PoolStatus) error {
	if l.ledger == nil {
		err := k.insist(ctx, func() (err error) {
			l.book, l.ledger, err = k.store.OpenLedger(ctx, record)
			return err
		})
		if err != nil {
			return err
		}
		l.salted = l.ledger.Settings().SaltID != ""
	}
	compiled, err := program(ctx, l.order.Config)
	if err != nil {
		return err
	}
	if l.definition = compiled.Pool(l.name); l.definition == nil {
		return fmt.Errorf("the applied configuration has no pool %q", l.name)
	}
	if !l.definition.HoldsSecrets() && !l.salted {
		return nil
	}
	return k.insist(ctx, func() error {
		// Only sealed sources prove that this agent's key is the workspace's.
		sealed, err := k.store.IsSealed(ctx, l.order.Config)
		if err == nil {
			l.salt, err = k.store.Salt(ctx, l.name, sealed && l.definition.HoldsSecrets())
		}
		return err
	})
}

func (k *keeper) finishLoading(l loading) {
	p := k.pools[l.name]
	if p.ledger == nil && l.ledger != nil {
		k.desk.ForfeitOrphans(time.Now(), l.ledger, k.survivors())
	}
	p.book, p.ledger, p.revision, p.failure = l.book, l.ledger, l.order.Revision, l.err
	p.loading, p.urgent = false, true
	if l.err != nil {
		if k.log.Printf("pool %s: %v", l.name, l.err); p.ledger != nil {
			p.ledger.SetLoadError(l.order.Revision, l.err)
		}
		return
	}
	if p.ledger.Settings().Damaged {
		k.log.Printf("pool %s: its ledger is damaged, so no item is taken to be fresh", l.name)
	}
	definition := reconciler.PoolDefinition(l.order, l.definition)
	definition.Salt, p.secret = l.salt, l.salt != nil && l.definition.HoldsSecrets()
	p.ledger.Apply(time.Now(), definition)
}

// save stores a pool's changes, and then its record if that is due.
func (k *keeper) save(ctx context.Context, now time.Time, p *kept) error {
	record, old := p.record, p.record
	if p.ledger != nil {
		if err := p.book.Save(ctx, p.ledger); err != nil {
			return err
		}
		record = p.book.Status(p.ledger, now)
		// The agent's record goes with the agent, and the reason must outlast it.
		if failure := k.state.PoolFailure(record.Name); failure != "" && record.Counts.Dirty > 0 {
			record.Problem = failure
		}
	} else if p.failure != nil {
		record.Revision, record.Error, record.Busy, record.Outside = p.revision, p.failure.Error(), false, 0
	}
	due := p.urgent || record.Busy != old.Busy || record.Outside != old.Outside ||
		now.Sub(p.written) >= recordEvery && !reflect.DeepEqual(record, old)
	if !due {
		return nil
	}
	p.record, p.written, p.urgent = record, now, false
	return k.insist(ctx, func() error { return k.term.PutPool(ctx, &record) })
}
