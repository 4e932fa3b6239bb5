package test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/inprocess"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/load/trace"
)

const (
	// sharedStopTimeout is how long the shared clients have to stop. It covers the engine's limit for on_stop.
	sharedStopTimeout = time.Minute
	// leaseMargin is how long a test's leases last beyond its timeout, for on_stop and restoring.
	leaseMargin = 5 * time.Minute
)

var errCutShort = errors.New(
	"the test was cut short, as a provider stopped, the process was frozen or the shared store could not be read")

// fixture runs the passes of one test. It sets up providers, shared clients and items once, so that a pass is cheap.
type fixture struct {
	*inprocess.Runner
	loaded *config.Loaded
	test   *program.Test
	leaser *inprocess.Leaser
	// incidents logs the clients' failures. All fixtures of the Runner share it, and run one at a time.
	incidents *incidentLog
	// stopping is the Runner's Stopping, or its Halted if the fixture's work must outlast a first signal.
	stopping context.Context

	id       string
	revision engine.Revision
	// runs are the IDs of the test's run, and of one run for each pool whose items it has restored.
	runs []string
	// items holds the items that the test has taken, by pool.
	items map[string]*acceptance.LocalPool
	// unhealthy holds, by pool, the reason why an item could not be restored after a pass.
	unhealthy map[string]string
	// lateIncidents are the failures that came after the last pass.
	lateIncidents []acceptance.Incident
	// switchedOff is set once the test has tried to switch the target's resilience off, with resilience_off.
	switchedOff bool
	// targetUntouched is set if resilience_off is known not to have reached the target.
	targetUntouched bool
}

func newFixture(r *inprocess.Runner, incidents *incidentLog, l *config.Loaded, t *program.Test) *fixture {
	return &fixture{
		Runner: r, loaded: l, test: t, leaser: r.NewLeaser(t.Timeout + leaseMargin), incidents: incidents,
		stopping: r.Stopping, id: config.NewRunSpec(t.Simulation).Run,
		items: map[string]*acceptance.LocalPool{}, unhealthy: map[string]string{},
	}
}

func (fx *fixture) open() (err error) {
	fx.revision, err = fx.prepare(fx.stopping, fx.id, fx.test.Simulation)
	return err
}

// runOnce opens the fixture, runs one pass and closes it. It calls onResult if the pass can be judged.
func (fx *fixture) runOnce(ctx context.Context, onResult func(acceptance.PassVerdict)) error {
	err := fx.open()
	if err == nil {
		var end *acceptance.Pass
		end, err = fx.runPass(fx.runClients)
		if end != nil {
			onResult(acceptance.Judge(fx.test, *end))
		}
	}
	return errors.Join(err, fx.close(ctx))
}

// prepare starts the providers of a run, unless ctx is canceled first.
func (fx *fixture) prepare(ctx context.Context, id string, sim *program.Simulation) (engine.Revision, error) {
	rev := engine.Revision{Number: 1, Simulation: sim}
	fx.runs = append(fx.runs, id)
	prepared := make(chan error, 1)
	options := runner.PrepareOptions{Run: id, Seed: *fx.test.Simulation.Seed, Binaries: fx.loaded.Binaries}
	go func() { prepared <- fx.Prepare(options, &rev) }()
	select {
	case err := <-prepared:
		return rev, err
	case <-ctx.Done():
		return engine.Revision{}, context.Cause(ctx)
	}
}

// runPass takes a healthy item for each role, calls run, and restores the items. With nothing to judge, end is nil.
func (fx *fixture) runPass(run func([]pool.Grant) (*acceptance.Pass, error)) (end *acceptance.Pass, err error) {
	grants := make([]pool.Grant, len(fx.test.Roles))
	for i, role := range fx.test.Roles {
		if role.Pool != nil && err == nil {
			grants[i], err = fx.takeHealthyItem(role.Pool)
		}
	}
	err = cmp.Or(err, context.Cause(fx.stopping))
	if err == nil {
		err = fx.leaser.Renew(fx.stopping)
	}
	if err != nil {
		return nil, err
	}
	end, err = run(grants)
	for _, name := range slices.Sorted(maps.Keys(fx.items)) {
		items := fx.items[name]
		items.UnhealthyReason = ""
		err = errors.Join(err, fx.restore(fx.loaded.Program.Pool(name)))
		if items.UnhealthyReason != "" {
			fx.unhealthy[name] = items.UnhealthyReason
		}
	}
	return end, err
}

// runClients runs the test's clients once, and supplies the further items that they ask for.
func (fx *fixture) runClients(items []pool.Grant) (_ *acceptance.Pass, err error) {
	ended := make(chan trace.PassResult, 1)
	done := func(end trace.PassResult) { ended <- end }
	pass := trace.Pass{Test: fx.test, Items: items, Done: done}
	fx.Do(func(e *engine.Engine, now time.Duration) { e.StartPass(now, fx.id, fx.revision, pass) })
	for stopping := fx.stopping.Done(); ; {
		select {
		case <-stopping:
			stopping = nil
			fx.Drain(fx.id)
		case <-fx.PoolRequestsReady():
			fx.collectRequests()
			if err == nil {
				if err = fx.supplyItems(); err != nil {
					fx.Drain(fx.id)
				}
			}
		case end := <-ended:
			incidents := fx.incidents.take()
			fx.collectRequests()
			if end.Aborted || err != nil {
				return nil, cmp.Or(err, errCutShort)
			}
			return &acceptance.Pass{PassResult: &end, Incidents: incidents}, nil
		}
	}
}

// collectRequests passes the engine's pool requests and returned items on to the local pools.
func (fx *fixture) collectRequests() {
	for _, request := range fx.PoolRequests() {
		fx.itemsOf(request.Pool).HandleRequest(request)
	}
}

func (fx *fixture) itemsOf(name string) *acceptance.LocalPool {
	if fx.items[name] == nil {
		fx.items[name] = &acceptance.LocalPool{Reuse: fx.loaded.Program.Pool(name).Reuse}
	}
	return fx.items[name]
}

// supplyItems grants one item from each pool that an action is waiting on.
func (fx *fixture) supplyItems() error {
	for _, name := range slices.Sorted(maps.Keys(fx.items)) {
		if items := fx.items[name]; items.HasWaiters {
			item, err := fx.takeHealthyItem(fx.loaded.Program.Pool(name))
			items.HasWaiters = false
			if err != nil {
				return err
			}
			fx.ApplyPoolReplies([]pool.Reply{{Pool: name, Leased: []pool.Grant{item}}})
		}
	}
	return nil
}

// takeHealthyItem takes new items until one passes its checks. It restores used items only if the pool has no more.
func (fx *fixture) takeHealthyItem(p *program.Pool) (pool.Grant, error) {
	for items := fx.itemsOf(p.Name); ; {
		if item, ok := items.Take(); ok {
			return item, nil
		}
		row, checked, err := fx.leaser.NextItem(fx.stopping, p)
		switch {
		case err == nil:
			items.Add(row, checked)
			if checked {
				continue
			}
		case items.Idle() && items.UnhealthyReason != "":
			return pool.Grant{}, fmt.Errorf("%w; the last one to be checked was unhealthy: %s", err, items.UnhealthyReason)
		case items.Idle():
			return pool.Grant{}, err
		}
		if err := cmp.Or(fx.restore(p), context.Cause(fx.stopping)); err != nil {
			return pool.Grant{}, err
		}
	}
}

// restore checks and fixes a pool's used items, in this process. Only a halt interrupts it.
func (fx *fixture) restore(p *program.Pool) error {
	items, id := fx.itemsOf(p.Name), fx.id+"-"+p.Name
	if !items.Idle() && !slices.Contains(fx.runs, id) {
		rev, err := fx.prepare(fx.Halted, id, p.CheckSimulation)
		if err != nil {
			return err
		}
		fx.Do(func(e *engine.Engine, now time.Duration) { e.StartRestoring(now, id, rev, p) })
	}
	items.NoVerdictReason = ""
	for !items.Idle() {
		fx.ApplyPoolReplies([]pool.Reply{{Pool: p.Name, Restore: items.TakeForRestore(p.RestoreConcurrency)}})
		select {
		case <-fx.PoolRequestsReady():
			fx.collectRequests()
		case <-fx.Halted.Done():
			return context.Cause(fx.Halted)
		}
	}
	if items.NoVerdictReason != "" {
		return fmt.Errorf("the checks of pool.%s came to no verdict: %s", p.Name, items.NoVerdictReason)
	}
	return nil
}

// close stops the shared clients, and releases the leases.
func (fx *fixture) close(ctx context.Context) error {
	for _, id := range fx.runs {
		fx.Drain(id)
	}
	fx.AwaitIdle(sharedStopTimeout)
	fx.lateIncidents = fx.incidents.take()
	fx.PoolRequests() // discard the remaining requests, or the next test would receive them
	return fx.leaser.Release(ctx)
}
