package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Steerer gathers the samples of a run into whole seconds for its controllers.
type Steerer struct {
	controllers map[string]*controller
	// revision and generations are those that the controllers were last given.
	revision    int
	generations map[string]int
	// restoredRevision is the revision that a predecessor's controllers had.
	restoredRevision int
	// skipBefore is the second before which an agent that died left figures out.
	skipBefore int64
	// next is the first second that they have not had, and beats hold the
	// seconds from there on, by population.
	next    int64
	pending map[int64]map[string]observation
}

// steer takes in a sample, once the run's progress has it.
func (r *run) steer(s metrics.Sample) {
	if r.simulation == nil || !r.Phase.Active() {
		return
	}
	st := &r.steering
	if st.revision != r.spec.Revision {
		r.retarget(s.Second)
	}
	st.collect(s)
	for r.allPast(st.next) {
		for name, c := range st.controllers {
			b, heard := st.pending[st.next][name]
			b.active, c.ended = r.Populations[name].Active, r.hasEnded(name)
			switch {
			case r.Phase == state.Holding:
				c.pause()
			case !heard || st.next < st.skipBefore:
				c.pause()
				c.clock += time.Second
			default:
				c.step(b)
			}
		}
		delete(st.pending, st.next)
		st.next++
	}
	r.TargetClients, r.Targets = map[string]int{}, map[string]state.TargetStatus{}
	for name, c := range st.controllers {
		r.TargetClients[name], r.Targets[name] = c.clients, c.status
	}
}

func (st *Steerer) collect(s metrics.Sample) {
	second := max(s.Second, st.next)
	if st.pending[second] == nil {
		st.pending[second] = map[string]observation{}
	}
	for name, c := range st.controllers {
		b := st.pending[second][name]
		b.outcomes += *s.Metrics.Outcome(c.outcome)
		b.denied += s.Metrics.Sessions(name).Denied
		st.pending[second][name] = b
	}
}

// hasEnded reports whether any agent has seen a population come to its end.
func (r *run) hasEnded(population string) bool {
	return slices.ContainsFunc(r.activeAgents(), func(id string) bool {
		return !r.Assignments[id].Dismissed && r.progress[id].Snapshot.Populations[population].Ended
	})
}

// allPast reports whether every agent has told all of a second.
func (r *run) allPast(second int64) bool {
	for _, id := range r.activeAgents() {
		if r.progress[id].Elapsed < time.Duration(second+1)*time.Second {
			return false
		}
	}
	return len(r.activeAgents()) > 0
}

// retarget gives each population with a target a controller for the latest revision.
func (r *run) retarget(second int64) {
	st := &r.steering
	if st.pending == nil {
		st.next, st.pending = second, map[int64]map[string]observation{}
	}
	controllers := map[string]*controller{}
	for _, p := range r.simulation.Populations {
		if p.Target != nil {
			controllers[p.Name] = r.controllerFor(p)
		}
	}
	st.controllers, st.revision, st.generations = controllers, r.spec.Revision, r.spec.Generations
}

func (r *run) controllerFor(p *program.Population) *controller {
	st := &r.steering
	g := goal{p.Target.Outcome, p.Target.PerMinute.StartingAt(r.StartedAt), p.Target.Settle, p.MaxClients}
	g.maxClients = min(g.maxClients, cmp.Or(r.simulation.Limits.MaxClients, g.maxClients))
	c := st.controllers[p.Name]
	// The clients that replace a population may yield anything.
	if c == nil || st.generations[p.Name] != r.spec.Generations[p.Name] {
		return newController(g, p.Load.Level(0), time.Duration(st.next)*time.Second-r.held)
	}
	aim, ceiling := c.status, c.ceiling
	if c.retarget(g); st.restoredRevision == r.spec.Revision {
		c.status, c.ceiling = aim, ceiling
	}
	return c
}
