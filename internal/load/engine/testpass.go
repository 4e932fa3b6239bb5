package engine

import (
	"fmt"
	"slices"
	"strings"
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

const (
	// maxStepsWithoutThinking ends a session that would go on for ever: without its think
	// times, a loop is load. maxSteps bounds the memory of any other.
	maxStepsWithoutThinking = 1000
	maxSteps                = 100_000

	maxRecentErrors = 5
)

// ClientResult is how one client of a pass ended.
type ClientResult struct {
	// State is by slot, as its last session left it, before on_stop.
	State []value.Value
	// Steps are those that it entered. One of a behavior that it called is "behavior.step".
	Steps []string
	// ForcedSteps holds the forced steps that came to their branches.
	ForcedSteps map[*program.Step]bool
	// Failure is why it could not start, or why its session failed.
	Failure string
	// TimedOut is set if the test's timeout ended its session.
	TimedOut bool
	// RecentErrors are its last few failed attempts, masked.
	RecentErrors []string
	// Connected is set once an attempt may have reached its target.
	Connected bool
}

// role directs one client of a pass, and keeps its record.
type role struct {
	*program.Role
	ClientResult
	client *client
	// secrets are those of its item.
	secrets []string
}

// isActive reports whether the client has a session, or may yet begin one.
func (r *role) isActive() bool { return r.client.phase <= inSession }

func (r *role) skipsThinking() bool { return r != nil && !r.KeepsThinkTimes }

// recordRoleEvent hears each event of a role's client.
func (e *Engine) recordRoleEvent(r *role, event Event) {
	c := r.client
	switch {
	case event.Kind == Entered && c.phase == inSession:
		e.noteStep(r, event.Name)
	case event.Kind == Acted && event.Error != "":
		r.RecentErrors = append(r.RecentErrors[max(len(r.RecentErrors)+1-maxRecentErrors, 0):], "action."+event.Name+": "+event.Error)
	case event.Kind == FailedToStart:
		r.Failure = "on_start: " + event.Error
		e.drainPopulation(c.population)
	case event.Kind == Finished:
		r.State = slices.Clone(c.state)
		if event.Error != "" {
			r.Failure = event.Error
		}
		if r.Failure != "" || !r.Repeats {
			e.drainPopulation(c.population)
		}
	}
}

func (e *Engine) noteStep(r *role, name string) {
	r.Steps = append(r.Steps, strings.TrimPrefix(name, r.Mix[0].Behavior.Name+"."))
	if len(r.Steps) == maxSteps || len(r.Steps) == maxStepsWithoutThinking && !r.KeepsThinkTimes {
		r.Failure = fmt.Sprintf("it had not ended after %d steps", len(r.Steps))
		e.drainPopulation(r.client.population)
	}
}

// overrideExit has the last word on where a role's client goes from a step.
func (r *role) overrideExit(t *task, exit program.Exit) program.Exit {
	if forced, ok := r.ForcedExits[t.step]; ok && exit.Index != program.ExitFailure && exit.Index != program.ExitUncaught {
		exit, r.ForcedSteps[t.step] = forced, true
	}
	if c := t.client; t == &c.main && c.phase == inSession && c.departure != nil {
		t.callers, exit.To = t.callers[:0], nil // it has been told to end
	}
	return exit
}

// interruptIfIdle takes a client that has been told to end out of a wait or a think time. One
// that is in the middle of its step's actions has its grace, and so have the polls that are out.
func (e *Engine) interruptIfIdle(r *role) {
	c := r.client
	if c.departure == nil || c.phase != inSession {
		return
	}
	r.State = slices.Clone(c.state)
	if c.main.invocations == nil {
		e.interruptSession(c)
		e.stopClient(c)
	}
}
