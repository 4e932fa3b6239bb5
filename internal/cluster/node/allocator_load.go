package node

import (
	"context"
	"slices"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// poolLoad is the slow work that follows a change to a pool's spec: reading its ledger and compiling its items.
type poolLoad struct {
	pool *openPool
	spec state.PoolSpec
	// opened is the pool's store and ledger, which the load reads if the pool has none yet.
	opened     openedLedger
	definition *program.Pool
	salt       pool.Salt
	err        error
}

type openedLedger struct {
	store  LedgerStore
	ledger *pool.Ledger
}

// loadChangedPools starts to load each pool whose spec has changed. A destroyed pool with no items to restore is loaded
// only for a call that makes its spent (single-use) items available again.
func (a *allocator) loadChangedPools() {
	records := a.term.records
	var outdated []string
	for name, spec := range records.Workspace.Pools {
		isUnspend := func(c poolCall) bool { return c.Verb == pool.VerbUnspend && c.Pool == name }
		p := a.find(name)
		if p != nil && !p.loading && p.revision != spec.Revision ||
			p == nil && (!spec.Closed() || !records.PoolIdle(name) || slices.ContainsFunc(a.calls, isUnspend)) {
			outdated = append(outdated, name)
		}
	}
	slices.Sort(outdated)
	for _, name := range outdated {
		p := a.find(name)
		if p == nil {
			p = &openPool{name: name, status: *records.Pool(name)}
			a.pools = append(a.pools, p)
		}
		p.loading = true
		a.openLedger(&poolLoad{pool: p, spec: records.Workspace.Pools[name], opened: openedLedger{p.store, p.ledger}})
	}
}

func (a *allocator) openLedger(l *poolLoad) {
	if l.opened.ledger != nil {
		a.compilePool(l)
		return
	}
	status := l.pool.status
	retry(a.term.scope, read("open ledger", func(ctx context.Context, io IO) (o openedLedger, err error) {
		o.store, o.ledger, err = io.OpenLedger(ctx, status)
		return o, err
	}), func(opened openedLedger, err error) {
		if err != nil {
			a.loadDone(l, err)
			return
		}
		l.opened = opened
		a.compilePool(l)
	})
}

func (a *allocator) compilePool(l *poolLoad) {
	name := l.pool.name
	salted := l.opened.ledger.Settings().SaltID != ""
	a.term.compile(a.term.scope, l.spec.Config, func(prog *program.Program, err error) {
		if err == nil {
			l.definition, err = reconciler.Pool(prog, name)
		}
		if err != nil || !salted && !l.definition.HoldsSecrets() {
			a.loadDone(l, err)
			return
		}
		retry(a.term.scope, read("salt", func(ctx context.Context, io IO) (pool.Salt, error) {
			// The salt of the items' digests is sealed, so creating one needs the workspace's key. Only having opened sealed
			// sources proves that this agent has that key.
			sealed, err := io.IsSealed(ctx, l.spec.Config)
			if err != nil {
				return nil, err
			}
			return io.Salt(ctx, name, sealed && l.definition.HoldsSecrets())
		}), func(salt pool.Salt, err error) {
			l.salt = salt
			a.loadDone(l, err)
		})
	})
}

func (a *allocator) loadDone(l *poolLoad, err error) {
	l.err = err
	a.finishedLoads = append(a.finishedLoads, l)
	a.step()
}

// finishLoad is a step that applies the first of the finished loads to its pool.
func (a *allocator) finishLoad() {
	t, l := a.term, a.finishedLoads[0]
	p, ledger, now := l.pool, l.opened.ledger, t.now()
	a.finishedLoads = slices.Delete(a.finishedLoads, 0, 1)
	if p.ledger == nil && ledger != nil {
		// Only agents of a cluster may still use the items that an earlier leader lent them.
		var survivors map[string]*state.Agent
		if t.sharedStore() {
			survivors = t.records.Agents
		}
		a.lender.ForfeitOrphans(now, ledger, survivors)
	}
	p.store, p.ledger, p.revision, p.loadErr = l.opened.store, ledger, l.spec.Revision, l.err
	done := func(none, error) {
		p.loading, p.forceWrite = false, true
		a.calls, a.awaitingLoad = append(a.awaitingLoad, a.calls...), nil
		a.busy = false
		a.step()
	}
	if l.err != nil {
		t.logf("pool %s: %v", p.name, l.err)
		if ledger != nil {
			ledger.SetLoadError(l.spec.Revision, l.err)
		}
		done(none{}, nil)
		return
	}
	if ledger.Settings().Damaged {
		t.logf("pool %s: its ledger is damaged, so every item is treated as possibly used", p.name)
	}
	p.sealItems = l.salt != nil && l.definition.HoldsSecrets()
	// Editing a large ledger takes long enough to make a heartbeat or a halt late, so it is done outside Step.
	request(t.scope, write("edit ledger", func(context.Context, IO) error {
		ledger.Apply(now, l.ledgerDefinition())
		return nil
	}).withoutStore(), done)
}

func (l *poolLoad) ledgerDefinition() pool.Definition {
	p := l.definition
	return pool.Definition{
		Settings: pool.Settings{
			Checks: l.spec.Checks, Opened: l.spec.Opened,
			Checked: len(p.Checks) > 0, Reuse: p.Reuse, KeyIsSensitive: p.KeyIsSensitive,
		},
		Revision: l.spec.Revision, Keys: p.Keys, Rows: p.Rows, LeaseDuration: p.DefaultLease, Salt: l.salt,
	}
}
