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
	"github.com/simload/simload/internal/metrics"
)

// sharedStopTimeout is how long shared clients have to leave, which covers the engine's limit for on_stop.
const sharedStopTimeout = time.Minute

var errCutShort = errors.New("the test was cut short, as a provider stopped, the process was frozen or the shared store could not be read")

// runnerOptions has the engine observe its clients, which is how it keeps their records.
func runnerOptions(incidents *incidentLog) runner.Options {
	return runner.Options{OnSample: func(metrics.Sample) {}, Observe: incidents.observe}
}

// fixture runs one test as often as it is asked to. Templates, shared clients and
// items are set up once, so a pass costs little more than its requests.
type fixture struct {
	*inprocess.Runner
	loaded *config.Loaded
	test   *program.Test
	leaser *inprocess.Leaser
	// incidents are those of the sender, whose rigs take turns.
	incidents *incidentLog
	// stopping is the sender's, unless the rig's work must outlast a first signal.
	stopping context.Context

	id       string
	revision engine.Revision
	// runs are the test's own, and one for each pool that it has restored.
	runs  []string
	items map[string]*acceptance.LocalPool
	// unhealthy says, by pool, why an item that a pass had used was beyond repair.
	unhealthy map[string]string
	// late are the incidents after the last pass.
	late []acceptance.Incident
	// switchedOff is set once the isolated stage has begun, and untouched if its resilience_off is known not to have reached the service.
	switchedOff, serviceUntouched bool
}

func newFixture(s *inprocess.Runner, incidents *incidentLog, l *config.Loaded, t *program.Test) *fixture {
	r := &fixture{Runner: s, stopping: s.Stopping, loaded: l, test: t, id: config.NewRunSpec(t.Simulation).Run, items: map[string]*acceptance.LocalPool{}}
	r.incidents, r.unhealthy = incidents, map[string]string{}
	r.leaser = &inprocess.Leaser{Workspace: s.Workspace, Program: l.Program, Duration: t.Timeout + inprocess.LeaseMargin, Unleased: map[string]int{}}
	return r
}

func (r *fixture) open() (err error) {
	r.revision, err = r.prepare(r.stopping, r.id, r.test.Simulation)
	return err
}

// runOnce opens the rig for one pass, and hands on the verdict if there is one.
func (r *fixture) runOnce(ctx context.Context, judged func(acceptance.PassResult)) error {
	err := r.open()
	if err == nil {
		var end *acceptance.Pass
		if end, err = r.runPass(); end != nil {
			judged(acceptance.Judge(r.test, *end))
		}
	}
	return errors.Join(err, r.close(ctx))
}

func (r *fixture) prepare(ctx context.Context, id string, sim *program.Simulation) (engine.Revision, error) {
	rev := engine.Revision{Number: 1, Simulation: sim}
	r.runs = append(r.runs, id)
	prepared := make(chan error, 1)
	go func() {
		prepared <- r.Prepare(runner.PrepareOptions{Run: id, Seed: *r.test.Simulation.Seed, Binaries: r.loaded.Binaries}, &rev)
	}()
	select {
	case err := <-prepared:
		return rev, err
	case <-ctx.Done():
		return engine.Revision{}, context.Cause(ctx)
	}
}

// runPass runs the test's clients on healthy items, and then restores those. The
// Pass is nil if there is nothing to judge.
func (r *fixture) runPass() (*acceptance.Pass, error) { return r.runPassWith(r.runClients) }

// runPassWith leaves the playing to a caller that has more to do around it.
func (r *fixture) runPassWith(play func([]pool.Grant) (*acceptance.Pass, error)) (end *acceptance.Pass, err error) {
	items := make([]pool.Grant, len(r.test.Roles))
	for i, role := range r.test.Roles {
		if role.Pool != nil && err == nil {
			items[i], err = r.takeHealthyItem(role.Pool)
		}
	}
	if err = cmp.Or(err, context.Cause(r.stopping)); err == nil {
		err = r.leaser.Renew(r.stopping)
	}
	if err != nil {
		return nil, err
	}
	end, err = play(items)
	for _, name := range slices.Sorted(maps.Keys(r.items)) {
		s := r.items[name]
		s.UnhealthyReason = ""
		if err = errors.Join(err, r.restore(r.loaded.Program.Pool(name))); s.UnhealthyReason != "" {
			r.unhealthy[name] = s.UnhealthyReason
		}
	}
	return end, err
}

func (r *fixture) runClients(items []pool.Grant) (_ *acceptance.Pass, err error) {
	ended := make(chan engine.PassResult, 1)
	r.StartPass(r.id, r.revision, engine.Pass{Test: r.test, Items: items, Done: func(end engine.PassResult) { ended <- end }})
	for stopping := r.stopping.Done(); ; {
		select {
		case <-stopping:
			stopping = nil
			r.Drain(r.id)
		case <-r.PoolRequestsReady():
			if r.collectRequests(); err == nil {
				if err = r.supplyItems(); err != nil {
					r.Drain(r.id)
				}
			}
		case end := <-ended:
			incidents := r.incidents.take()
			if r.collectRequests(); end.Aborted || err != nil {
				return nil, cmp.Or(err, errCutShort)
			}
			return &acceptance.Pass{PassResult: &end, Incidents: incidents}, nil
		}
	}
}

// collectRequests passes on to the shelves what the engine has to say.
func (r *fixture) collectRequests() {
	for _, request := range r.PoolRequests(true) {
		r.itemsOf(request.Pool).HandleRequest(request)
	}
}

func (r *fixture) itemsOf(name string) *acceptance.LocalPool {
	if r.items[name] == nil {
		r.items[name] = &acceptance.LocalPool{Reuse: r.loaded.Program.Pool(name).Reuse}
	}
	return r.items[name]
}

// supplyItems gives an item to each pool's first action that waits to take one.
func (r *fixture) supplyItems() error {
	for _, name := range slices.Sorted(maps.Keys(r.items)) {
		if s := r.items[name]; s.HasWaiters {
			item, err := r.takeHealthyItem(r.loaded.Program.Pool(name))
			if s.HasWaiters = false; err != nil {
				return err
			}
			r.ApplyPoolReplies([]pool.Reply{{Pool: name, Leased: []pool.Grant{item}}})
		}
	}
	return nil
}

// takeHealthyItem draws on a pool until an item passes its checks. Only when the pool has
// no more does it restore, in the middle of a pass, those that have been used.
func (r *fixture) takeHealthyItem(p *program.Pool) (pool.Grant, error) {
	for s := r.itemsOf(p.Name); ; {
		if item, ok := s.Take(); ok {
			return item, nil
		}
		row, checked, err := r.leaser.Next(r.stopping, p)
		switch {
		case err == nil:
			if s.Add(row, checked); checked {
				continue
			}
		case s.Idle() && s.UnhealthyReason != "":
			return pool.Grant{}, fmt.Errorf("%w; the last one to be checked was unhealthy: %s", err, s.UnhealthyReason)
		case s.Idle():
			return pool.Grant{}, err
		}
		if err := cmp.Or(r.restore(p), context.Cause(r.stopping)); err != nil {
			return pool.Grant{}, err
		}
	}
}

// restore checks and fixes a pool's used items, in this process. Only a halt cuts it short.
func (r *fixture) restore(p *program.Pool) error {
	s, id := r.itemsOf(p.Name), r.id+"-"+p.Name
	if !s.Idle() && !slices.Contains(r.runs, id) {
		if err := r.startRestorer(id, p); err != nil {
			return err
		}
	}
	for s.NoVerdictReason = ""; !s.Idle(); r.collectRequests() {
		r.ApplyPoolReplies([]pool.Reply{{Pool: p.Name, Restore: s.TakeForRestore(p.Concurrency)}})
		select {
		case <-r.PoolRequestsReady():
		case <-r.Halted.Done():
			return context.Cause(r.Halted)
		}
	}
	if s.NoVerdictReason != "" {
		return fmt.Errorf("the checks of pool.%s came to no verdict: %s", p.Name, s.NoVerdictReason)
	}
	return nil
}

func (r *fixture) startRestorer(id string, p *program.Pool) error {
	rev, err := r.prepare(r.Halted, id, p.Restoration)
	if err == nil {
		r.Keep(id, rev, p)
	}
	return err
}

// close lets the shared clients leave, and gives the leases back.
func (r *fixture) close(ctx context.Context) error {
	for _, id := range r.runs {
		r.Drain(id)
	}
	r.AwaitIdle(sharedStopTimeout)
	r.late = r.incidents.take()
	r.PoolRequests(true) // or the next test would hear of these items
	return r.leaser.Release(ctx, r.Runner)
}
