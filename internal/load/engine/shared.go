package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/revision"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics"
)

// maxSharedStarts is how many times a shared client's on_start may fail before the runs that wait for it fail.
const maxSharedStarts = 3

// sharedClient is a client whose state other clients read. It runs no session, and lives as long as any run reads it.
// Its traffic is counted for one of those runs.
type sharedClient struct {
	population *population
	// state outlives the client, so that readers keep their token while a failed client is replaced.
	state []value.Value
	// These are kept here and not in the client, since the state may quote them, and other clients send them.
	secrets  sanitize.ReportedSecrets
	replaced sanitize.Replaced
	// scripts has one entry for each run that reads the client.
	scripts []*script
	// dependencies are the shared clients that it may read, which start first.
	dependencies []*sharedClient

	up bool
	// failures counts the failed starts before the first success. failureCause is why the last one failed.
	failures     int
	failureCause string
}

// attachShared makes a run a reader of its revision's shared clients, and starts those that are new. It returns their
// states, indexed like expr.Env.Shared.
func (e *Engine) attachShared(r *run, rev Revision) [][]value.Value {
	specs := rev.Simulation.Shared
	states, clients := make([][]value.Value, len(specs)), make([]*sharedClient, len(specs))
	for i, spec := range specs {
		one := &program.Population{Name: spec.Name, Client: spec, Load: traffic.Constant(1)}
		s := revision.NewScript(r, rev, one, nil, states)
		s.Auxiliary, s.LocalName, s.Providers = "client."+spec.Name, spec.SeedName, r.neededProviders
		clients[i] = e.sharedClientFor(s)
		states[i] = clients[i].state
		if !clients[i].up && clients[i].dependencies == nil {
			clients[i].dependencies = clients[:i]
		}
		if !slices.Contains(r.shared, clients[i]) {
			r.shared = append(r.shared, clients[i])
		}
	}
	return states
}

func (e *Engine) sharedClientFor(s *script) *sharedClient {
	i := slices.IndexFunc(e.shared, func(sh *sharedClient) bool {
		p := sh.population
		return !p.ended && p.script.Name == s.Name && slices.Equal(p.script.Client.StateNames, s.Client.StateNames)
	})
	if i < 0 {
		sh := &sharedClient{state: make([]value.Value, len(s.Client.StateNames))}
		sh.population = newManualPopulation(s, new(metrics.Sessions))
		sh.population.Owner, sh.population.sharedClient = sh, sh
		i = len(e.shared)
		e.shared = append(e.shared, sh)
	}
	sh := e.shared[i]
	sh.scripts = append(slices.DeleteFunc(sh.scripts, func(old *script) bool { return old.Run == s.Run }), s)
	sh.setScript(s)
	e.checkExistingState(sh, s)
	e.applyOutages(sh.population)
	e.timers.Set(&sh.population.timer, e.now)
	return sh
}

// setScript counts the client's traffic for the run of s, from its next action on.
func (sh *sharedClient) setScript(s *script) { sh.population.script, sh.population.run = s, s.Run }

// wake starts the client if it is missing, or switches it to a new script.
func (sh *sharedClient) wake(e *Engine, at time.Duration) {
	p := sh.population
	switch c := p.staying.Last(); {
	case p.ended || p.paused || slices.ContainsFunc(sh.dependencies, func(n *sharedClient) bool { return !n.up }):
	case c == nil:
		e.spawn(p, 0, at)
	case c.phase == betweenSessions:
		e.first.adoptScript(c)
	}
}

// markSharedUp records that a shared client's on_start has succeeded, and wakes those that may depend on it.
func (e *Engine) markSharedUp(sh *sharedClient) {
	sh.up = true
	for _, other := range e.shared {
		e.timers.Set(&other.population.timer, e.now)
	}
}

// sharedReady reports whether all of a run's shared clients are up. It fails if one of them will not start.
func (r *run) sharedReady() (bool, error) {
	for _, sh := range r.shared {
		if !sh.up && sh.failures >= maxSharedStarts {
			return false, fmt.Errorf("shared client %s could not start: %s", sh.population.script.Name, sh.failureCause)
		}
	}
	return !slices.ContainsFunc(r.shared, func(sh *sharedClient) bool { return !sh.up }), nil
}

// detachShared detaches a run whose load is over from its shared clients. The last run stays attached until on_stop is
// done. Any other run stays until the client has nothing in progress for that run.
func (e *Engine) detachShared(r *run) {
	r.shared = slices.DeleteFunc(r.shared, func(sh *sharedClient) bool {
		p := sh.population
		if len(sh.scripts) == 1 {
			e.drainPopulation(p)
			if p.size() > 0 {
				return false
			}
			e.lockWorkers()
			e.shared = slices.DeleteFunc(e.shared, func(other *sharedClient) bool { return other == sh })
			return true
		}
		c := p.staying.Last()
		if c != nil && c.uses(r) {
			e.switchRun(sh, c, r)
			return false
		}
		sh.scripts = slices.DeleteFunc(sh.scripts, func(s *script) bool { return s.Run == r })
		sh.setScript(sh.scripts[len(sh.scripts)-1])
		if c != nil && c.phase == betweenSessions {
			e.first.adoptScript(c)
		}
		return true
	})
}

// switchRun makes a shared client start nothing more for a run. It closes the streams that the client holds for that
// run, which are then reopened for another.
func (e *Engine) switchRun(sh *sharedClient, c *client, r *run) {
	for _, s := range sh.scripts {
		if s.Run != r && sh.population.run == r {
			sh.setScript(s)
		}
	}
	if c.phase != betweenSessions {
		return
	}
	e.first.adoptScript(c)
	for _, t := range c.polls() {
		if t.script.Run == r {
			e.first.closeHeldStreams(t)
		}
	}
}

// uses reports whether any of a client's tasks is running under a run's script.
func (c *client) uses(r *run) bool {
	isForRun := func(t *task) bool { return t.script.Run == r }
	return c.main.step != nil && isForRun(&c.main) || slices.ContainsFunc(c.polls(), isForRun)
}

// notifyStateChange rechecks the waits of the clients that can read what a task wrote.
func (w *Worker) notifyStateChange(t *task) {
	sh := t.client.population.sharedClient
	if sh == nil {
		if t.ticker != nil {
			w.recheckWait(t.client)
		}
		return
	}
	w.engine.lockWorkers()
	for _, s := range sh.scripts {
		for _, p := range s.Run.populations {
			p.eachClient(w.engine.recheckWait)
		}
	}
}
