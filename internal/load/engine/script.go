package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
)

// script is what one revision asks of one population. A client follows the
// same script for the whole of a session.
type script struct {
	*program.Population
	simulation *program.Simulation
	run        *run
	// route is empty if the simulation has none. routes are set in the script of the default one.
	route  string
	routes []*script
	// apart names what a shared client's traffic is counted under; it is empty for load.
	apart      string
	generation int
	params     []value.Value
	shared     [][]value.Value
	// actions are indexed by compile.Action.Index.
	actions    []boundAction
	behaviors  map[*program.Behavior]*boundBehavior
	invariants []boundInvariant
	// edgeHashes are by the bit that an edge has in a trail.
	edgeHashes []uint64
	// providers are those that the population's actions go to.
	providers []int
	weight    float64
	// secrets are those of the configuration and the environment. They are found when they are first needed.
	secrets []string
}

// boundAction is where an action's calls go and where they are counted.
type boundAction struct {
	Binding
	*program.Action
	script *script
	series *metrics.Series
	// slowest is the series' entry in run.slowest.
	slowest *time.Duration
}

func newScript(r *run, rev Revision, spec *program.Population, params []value.Value, shared [][]value.Value) *script {
	sim := rev.Simulation
	s := &script{
		Population: spec, simulation: sim, run: r, generation: rev.Generations[spec.Name], params: params, shared: shared,
		actions: make([]boundAction, len(sim.Actions)), behaviors: map[*program.Behavior]*boundBehavior{},
		invariants: bindInvariants(r, spec.Client),
	}
	for i, a := range sim.Actions {
		b := rev.Bindings[i]
		s.actions[i] = boundAction{Binding: b, Action: a, script: s}
		if slices.Contains(sim.Declared.Actions[spec.Name], a.Name) && !slices.Contains(s.providers, b.Provider) {
			s.providers = append(s.providers, b.Provider)
		}
	}
	for _, w := range spec.Mix {
		s.weight += w.Weight
	}
	return s
}

func (s *script) action(a *program.Action) *boundAction {
	b := &s.actions[a.Index]
	if b.series == nil {
		key := metrics.Key{Apart: s.apart, Action: a.Name}
		if s.apart == "" {
			key.Population, key.Route = s.Name, s.route
		}
		if s.run.slowest[key] == nil {
			s.run.slowest[key] = new(time.Duration)
		}
		b.series, b.slowest = s.run.tally.Series(key), s.run.slowest[key]
	}
	return b
}

// pickBehavior picks from the mix with a draw in [0, 1).
func (s *script) pickBehavior(draw float64) *program.Behavior {
	left := draw * s.weight
	for _, w := range s.Mix {
		if left -= w.Weight; left < 0 {
			return w.Behavior
		}
	}
	return s.Mix[len(s.Mix)-1].Behavior
}

func poolName(p *program.Pool) string {
	if p == nil {
		return ""
	}
	return p.Name
}

// isCompatible reports whether the clients of old can carry on under s.
func (s *script) isCompatible(old *script) bool {
	return s.generation == old.generation && s.Model == old.Model && poolName(s.Pool) == poolName(old.Pool) &&
		slices.Equal(s.Client.StateNames, old.Client.StateNames)
}
