package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics"
)

// Pass runs each client of a test once. Every pass of a run makes the same draws.
type Pass struct {
	Test *program.Test
	// Items are by role. That of a role without a pool is not looked at.
	Items []pool.Grant
	// Done is called within a Step, once the clients are gone and their calls answered.
	Done func(PassResult)
}

// PassResult is how a pass ended.
type PassResult struct {
	// Clients are by role.
	Clients []ClientResult
	// Tally is what was counted since the pass before.
	Tally *metrics.Set
	Took  time.Duration
	// TimedOut is set if the test's timeout ended a session. Aborted is set if a drain,
	// a halt or an outage did, so that the pass says nothing of the target.
	TimedOut, Aborted bool

	secrets []string
}

// Mask hides every secret that the pass has met in a text.
func (e *PassResult) Mask(text string) string { return redact.Text(text, e.secrets) }

type testPass struct {
	timer
	Pass
	began    time.Duration
	roles    []*role
	timedOut bool
}

// StartPass begins a pass in a run that has been primed with the test's simulation. The run
// is never started, and has one pass at a time. The engine needs an Observe.
func (e *Engine) StartPass(now time.Duration, id string, rev Revision, spec Pass) {
	e.advanceClock(now)
	r := e.findRun(id)
	if r == nil || r.begun || e.isDown(r.neededProviders) {
		spec.Done(PassResult{Aborted: true})
		return
	}
	p := &testPass{Pass: spec, began: e.now}
	p.owner, r.pass, r.share, r.nonce = p, p, traffic.AllShards(), expr.Mix(r.nonce, 1)
	e.formerSecrets, r.described = nil, nil
	e.timers.set(&p.timer, addClamped(e.now, spec.Test.Timeout))
	shared := e.attachShared(r, rev)
	for i, spec0 := range spec.Test.Roles {
		p.roles = append(p.roles, e.startRole(spec0, newScript(r, rev, spec0.Population, rev.Simulation.Params, shared), spec.Items[i]))
	}
}

// startRole starts the client of a role, in a population that never adds another.
func (e *Engine) startRole(spec0 *program.Role, s *script, it pool.Grant) *role {
	r := s.run
	p := &population{lineage: newLineage(r, s.Name, r.tally.Sessions(s.Name)), run: r, script: s, end: traffic.Never, ended: true}
	p.current, p.role, r.populations = p, &role{Role: spec0, ClientResult: ClientResult{ForcedSteps: map[*program.Step]bool{}}}, append(r.populations, p)
	if s.Pool != nil {
		p.cache = e.cacheOf(s.Pool.Name)
		p.cache.idle = slices.Insert(p.cache.idle, 0, &item{it.Ticket, value.Parse(it.Item)})
	}
	c := e.newClient(p, 0, e.now)
	p.role.client, p.role.secrets = c, appendColumns(nil, s.Pool, c.item)
	e.startClient(c)
	return p.role
}

// wake is the test's timeout. It cuts the sessions short, and lets on_stop run.
func (p *testPass) wake(e *Engine, _ time.Duration) {
	for _, r := range p.roles {
		if c := r.client; r.isActive() {
			p.timedOut, r.TimedOut = p.timedOut || !r.Repeats, !r.Repeats
			e.drainPopulation(c.population)
			if c.phase != removed && !c.departure.graceOver {
				e.timers.set(&c.departure.timer, e.now)
			}
		}
	}
}

// updatePass ends the clients that only kept the others company, and then the pass.
func (e *Engine) updatePass(run *run) {
	p := run.pass
	awaited := slices.ContainsFunc(p.roles, func(r *role) bool { return !r.Repeats && r.isActive() })
	for _, r := range p.roles {
		if !awaited && r.client.departure == nil {
			e.drainPopulation(r.client.population)
		}
		e.interruptIfIdle(r)
	}
	if slices.ContainsFunc(p.roles, func(r *role) bool { return r.client.phase != removed }) {
		return
	}
	if slices.ContainsFunc(p.roles, func(r *role) bool { return r.client.inFlight > 0 }) && p.position != 0 && !run.begun {
		return // the losers of an impatience are still out
	}
	e.timers.stop(&p.timer)
	run.pass = nil
	p.Done(e.passResult(run, p))
}

func (e *Engine) passResult(run *run, p *testPass) PassResult {
	sim := p.Test.Simulation
	end := PassResult{Tally: run.tally.Take(), Took: e.now - p.began, TimedOut: p.timedOut, Aborted: run.begun, secrets: slices.Concat(sim.SecretsWithEnv(e.env.Getenv), e.formerSecrets)}
	for _, r := range p.roles {
		c := r.client
		if r.State == nil {
			r.State = c.state
		}
		end.Aborted = end.Aborted || c.population.paused
		end.Clients, end.secrets = append(end.Clients, r.ClientResult), sanitize.AppendSensitive(append(end.secrets, r.secrets...), r.Client, r.State)
		for i, values := range c.main.script.shared {
			end.secrets = sanitize.AppendSensitive(end.secrets, sim.Shared[i], values)
		}
	}
	return end
}
