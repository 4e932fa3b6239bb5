package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/revision"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/load/trace"
)

type testPass struct {
	timer
	trace.Pass
	began    time.Duration
	roles    []*role
	timedOut bool
}

// StartPass begins a pass in a run that has been prepared with the test's simulation. That run is never started, and
// has one pass at a time. The engine must have Options.Observe.
func (e *Engine) StartPass(now time.Duration, id string, rev Revision, spec trace.Pass) {
	e.advanceClock(now)
	r := e.findRun(id)
	if r == nil || r.begun || e.isDown(r.neededProviders) {
		spec.Done(trace.PassResult{Aborted: true})
		return
	}
	p := &testPass{Pass: spec, began: e.now}
	p.Owner, r.pass = p, p
	r.share, r.nonce = traffic.AllShards(), expr.Mix(r.nonce, 1)
	e.formerSecrets = nil
	clear(r.parts[0].describedViolations)
	clear(r.parts[0].scripts)
	e.timers.Set(&p.timer, traffic.Later(e.now, spec.Test.Timeout))
	e.queues.Release(r.id) // each pass begins with empty queues
	e.useQueues(r, rev)
	shared := e.attachShared(r, rev)
	for i, roleSpec := range spec.Test.Roles {
		s := revision.NewScript(r, rev, roleSpec.Population, rev.Simulation.Params, shared)
		p.roles = append(p.roles, e.startRole(roleSpec, s, spec.Items[i]))
	}
}

// startRole starts the client of a role, in a population that never adds another.
func (e *Engine) startRole(roleSpec *program.Role, s *script, it pool.Grant) *role {
	r := s.Run
	p := newManualPopulation(s, r.metrics.Sessions(s.Name))
	p.ended = true
	p.role = &role{Role: roleSpec, ClientResult: trace.ClientResult{ForcedSteps: map[*program.Step]bool{}}}
	r.populations = append(r.populations, p)
	if s.Pool != nil {
		p.cache = e.cacheOf(s.Pool.Name)
		p.cache.AddFirst(it)
	}
	c := e.newClient(p, 0, e.now)
	p.role.client, p.role.secrets = c, sanitize.AppendColumns(nil, s.Pool, c.item)
	e.startClient(c)
	return p.role
}

// wake handles the test's timeout. It interrupts the sessions, and lets on_stop run.
func (p *testPass) wake(e *Engine, _ time.Duration) {
	for _, r := range p.roles {
		if c := r.client; r.isActive() {
			p.timedOut, r.TimedOut = p.timedOut || !r.Repeats, !r.Repeats
			r.Awaited = slices.Concat(e.awaitedQueues(c.population, nil)...)
			e.drainPopulation(c.population)
			if c.phase != removed && !c.departure.graceOver {
				e.first.timers.Set(&c.departure.workerTimer, e.now)
			}
		}
	}
}

// updatePass stops the repeating clients once all others have finished, and ends the pass once every client is gone.
func (e *Engine) updatePass(run *run) {
	p := run.pass
	e.failStarvedRoles(p)
	anyUnfinished := slices.ContainsFunc(p.roles, func(r *role) bool { return !r.Repeats && r.isActive() })
	for _, r := range p.roles {
		if !anyUnfinished && r.client.departure == nil {
			e.drainPopulation(r.client.population)
		}
		e.interruptIfIdle(r)
	}
	if slices.ContainsFunc(p.roles, func(r *role) bool { return r.client.phase != removed }) {
		return
	}
	if slices.ContainsFunc(p.roles, func(r *role) bool { return r.client.inFlight > 0 }) && p.Armed() && !run.begun {
		return // attempts that were superseded under impatience are still in flight
	}
	e.timers.Stop(&p.timer)
	run.pass = nil
	p.Done(e.passResult(run, p))
}

func (e *Engine) passResult(run *run, p *testPass) trace.PassResult {
	sim := p.Test.Simulation
	e.queues.Observe(run.id, run.metrics, e.now, e.now-p.began, true)
	result := trace.PassResult{Metrics: run.metrics.Take(), Took: e.now - p.began}
	result.TimedOut, result.Aborted = p.timedOut, run.begun
	result.Secrets = slices.Concat(sim.SecretsWithEnv(e.options.Getenv), e.formerSecrets)
	for _, r := range p.roles {
		c := r.client
		if r.State == nil {
			r.State = c.state
		}
		result.Aborted = result.Aborted || c.population.paused
		result.Clients = append(result.Clients, r.ClientResult)
		result.Secrets = sanitize.AppendSensitive(append(result.Secrets, r.secrets...), r.Client, r.State)
		for i, values := range c.main.script.Shared {
			result.Secrets = sanitize.AppendSensitive(result.Secrets, sim.Shared[i], values)
		}
	}
	return result
}

// role is one client of a pass: the test's instructions for it, and its result so far.
type role struct {
	*program.Role
	trace.ClientResult
	client *client
	// secrets are the sensitive columns of the client's pool item.
	secrets []string
}

// isActive reports whether the client has a session, or may yet begin one.
func (r *role) isActive() bool { return r.client.phase <= inSession }

func (r *role) skipsThinking() bool { return r != nil && !r.KeepsThinkTimes }

func (e *Engine) recordRoleEvent(r *role, event trace.Event) {
	c := r.client
	if event.Kind == trace.Entered && c.phase != inSession {
		return
	}
	mustLeave := r.Record(r.Role, event, c.state)
	if mustLeave {
		e.drainPopulation(c.population)
	}
}

// overrideExit takes the exit that the test prescribes, and ends the session of a client that was asked to leave.
func (r *role) overrideExit(t *task, exit program.Exit) program.Exit {
	if forced, ok := r.ForcedExits[t.step]; ok && exit.Index != program.ExitFailure && exit.Index != program.ExitUncaught {
		exit, r.ForcedSteps[t.step] = forced, true
	}
	if c := t.client; t == &c.main && c.phase == inSession && c.departure != nil {
		t.callers, exit.To = t.callers[:0], nil
	}
	return exit
}

// interruptIfIdle ends the wait or think time of a client that was asked to leave. A client in the middle of a step's
// actions gets its grace, and so do its running background ticks.
func (e *Engine) interruptIfIdle(r *role) {
	c := r.client
	if c.departure == nil || c.phase != inSession {
		return
	}
	r.State = slices.Clone(c.state)
	if c.main.invocations == nil {
		e.first.interruptSession(c)
		e.first.stopClient(c)
	}
}
