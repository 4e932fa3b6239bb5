package engine

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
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
		left -= w.Weight
		if left < 0 {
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

// newScripts returns a population's script for the clients that no route takes,
// which holds those of the routes.
func newScripts(r *run, rev Revision, spec *program.Population, shared [][]value.Value) *script {
	sim := rev.Simulation
	s := newScript(r, rev, spec, r.params[""].latest(), shared)
	for i, route := range sim.Routes {
		routed := rev
		routed.Bindings = rev.Routes[i]
		other := newScript(r, routed, spec, r.params[route.Name].latest(), shared)
		other.route, s.route = route.Name, state.DefaultRoute
		s.routes, s.providers = append(s.routes, other), append(s.providers, other.providers...)
	}
	return s
}

// forClient returns the script of a client's route. Multiples of an irrational
// number give each route its share of any run of ids, and not only on average.
func (s *script) forClient(id int64) *script {
	if len(s.routes) == 0 {
		return s
	}
	_, fraction := math.Modf(float64(id+1) * math.Sqrt2)
	for i, route := range s.simulation.Routes {
		fraction -= route.Percent / 100
		if fraction < 0 {
			return s.routes[i]
		}
	}
	return s
}

// nextIDOnRoute returns the first id from one on that a route takes, or that one if none
// is near. A replacement with just any id would leave the shares half moved.
func (p *population) nextIDOnRoute(route string, from int64) int64 {
	const maxDistance = 100_000
	for id := from; id < from+maxDistance; id = p.run.share.Next(id + 1) {
		if p.script.forClient(id).route == route {
			return id
		}
	}
	return from
}

// sameRoute reports whether a client of one script can carry on under another.
// Its cookies and tokens belong to where it has been sending.
func (s *script) sameRoute(other *script) bool {
	unrouted := func(route string) bool { return route == "" || route == state.DefaultRoute }
	return s.route == other.route || unrouted(s.route) && unrouted(other.route)
}

// params are those of a run, or of one of its routes. There is a set of slots for
// each list of names that a revision has had, newest last, since a session that
// began under an earlier revision reads the slots of that one.
type params []paramSlots

type paramSlots struct {
	names  []string
	values []value.Value
}

// with gives new values to every set of slots, in place.
func (p params) with(names []string, values []value.Value) params {
	for _, old := range p {
		for slot, name := range old.names {
			if i := slices.Index(names, name); i >= 0 {
				old.values[slot] = values[i]
			}
		}
	}
	newest := paramSlots{names, slices.Clone(values)}
	if i := slices.IndexFunc(p, func(old paramSlots) bool { return slices.Equal(old.names, names) }); i >= 0 {
		newest = p[i]
		p = slices.Delete(p, i, i+1)
	}
	return append(p, newest)
}

func (p params) latest() []value.Value { return p[len(p)-1].values }
