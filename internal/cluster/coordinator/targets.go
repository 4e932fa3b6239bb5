package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// steering gathers the samples of a run into whole seconds for its controllers.
type steering struct {
	controllers map[string]*controller
	// revision and generations are those that the controllers were last given.
	revision    int
	generations map[string]int
	// inherited is the revision that a predecessor's controllers had.
	inherited int
	// spoilt is the second before which an agent that died left figures out.
	spoilt int64
	// next is the first second that they have not had, and beats hold the
	// seconds from there on, by population.
	next  int64
	beats map[int64]map[string]beat
}

// steer takes in a sample, once the run's progress has it.
func (r *run) steer(s metrics.Sample) {
	if r.simulation == nil || !r.Phase.Active() {
		return
	}
	st := &r.steering
	if st.revision != r.order.Revision {
		r.retarget(s.Second)
	}
	st.gather(s)
	for r.allPast(st.next) {
		for name, c := range st.controllers {
			b, heard := st.beats[st.next][name]
			b.active, c.ended = r.Populations[name].Active, r.hasEnded(name)
			switch {
			case r.Phase == state.Holding:
				c.pause()
			case !heard || st.next < st.spoilt:
				c.pause()
				c.clock += time.Second
			default:
				c.step(b)
			}
		}
		delete(st.beats, st.next)
		st.next++
	}
	r.TargetClients, r.Targets = map[string]int{}, map[string]state.TargetStatus{}
	for name, c := range st.controllers {
		r.TargetClients[name], r.Targets[name] = c.clients, c.aim
	}
}

func (st *steering) gather(s metrics.Sample) {
	second := max(s.Second, st.next)
	if st.beats[second] == nil {
		st.beats[second] = map[string]beat{}
	}
	for name, c := range st.controllers {
		b := st.beats[second][name]
		b.outcomes += *s.Metrics.Outcome(c.outcome)
		b.denied += s.Metrics.Sessions(name).Denied
		st.beats[second][name] = b
	}
}

// hasEnded reports whether any agent has seen a population come to its end.
func (r *run) hasEnded(population string) bool {
	return slices.ContainsFunc(r.dealt(), func(id string) bool {
		return !r.Assignments[id].Dismissed && r.progress[id].Snapshot.Populations[population].Ended
	})
}

// allPast reports whether every agent has told all of a second.
func (r *run) allPast(second int64) bool {
	for _, id := range r.dealt() {
		if r.progress[id].Elapsed < time.Duration(second+1)*time.Second {
			return false
		}
	}
	return len(r.dealt()) > 0
}

// retarget gives each population with a target a controller for the latest revision.
func (r *run) retarget(second int64) {
	st := &r.steering
	if st.beats == nil {
		st.next, st.beats = second, map[int64]map[string]beat{}
	}
	controllers := map[string]*controller{}
	for _, p := range r.simulation.Populations {
		if p.Target != nil {
			controllers[p.Name] = r.controllerFor(p)
		}
	}
	st.controllers, st.revision, st.generations = controllers, r.order.Revision, r.order.Generations
}

func (r *run) controllerFor(p *program.Population) *controller {
	st := &r.steering
	g := goal{p.Target.Outcome, p.Target.PerMinute.StartingAt(r.StartedAt), p.Target.Settle, p.MaxClients}
	g.maxClients = min(g.maxClients, cmp.Or(r.simulation.Limits.MaxClients, g.maxClients))
	c := st.controllers[p.Name]
	// The clients that replace a population may yield anything.
	if c == nil || st.generations[p.Name] != r.order.Generations[p.Name] {
		return newController(g, p.Load.Level(0), time.Duration(st.next)*time.Second-r.held)
	}
	aim, ceiling := c.aim, c.ceiling
	if c.retarget(g); st.inherited == r.order.Revision {
		c.aim, c.ceiling = aim, ceiling
	}
	return c
}
