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

// script is a population's compiled configuration in one revision, bound to the run's providers and counters. A client
// keeps the same script for a whole session.
type script struct {
	*program.Population
	simulation *program.Simulation
	run        *run
	// route is empty if the simulation has no routes. routes is set only in the script of the default route.
	route  string
	routes []*script
	// auxiliary is set for a shared client, a probe or a pool check, as in "client.admin". Such traffic is counted under
	// this name, separately from the load.
	auxiliary  string
	generation int
	params     []value.Value
	shared     [][]value.Value
	// actions are indexed by program.Action.Index.
	actions    []boundAction
	behaviors  map[*program.Behavior]*boundBehavior
	invariants []boundInvariant
	// edgeHashes identify the transitions between steps, and are indexed by their bits in an edgeSet.
	edgeHashes []uint64
	// providers are those that the population's actions go to.
	providers   []int
	totalWeight float64
	// secrets are those of the configuration and the environment. They are collected on first use.
	secrets []string
}

type boundAction struct {
	Binding
	*program.Action
	script *script
	series *metrics.Series
	// slowestAnswer is the longest service time of an answered attempt in series. All of a run's scripts share it.
	slowestAnswer *time.Duration
}

func newScript(r *run, rev Revision, spec *program.Population, params []value.Value, shared [][]value.Value) *script {
	sim := rev.Simulation
	s := &script{
		Population: spec, simulation: sim, run: r, generation: rev.Generations[spec.Name], params: params, shared: shared,
		actions: make([]boundAction, len(sim.Actions)), behaviors: map[*program.Behavior]*boundBehavior{},
	}
	for _, i := range spec.Client.Invariants {
		s.invariants = append(s.invariants, boundInvariant{i, r.metrics.Invariant(i.InvariantKey)})
	}
	for i, a := range sim.Actions {
		b := rev.Bindings[i]
		s.actions[i] = boundAction{Binding: b, Action: a, script: s}
		if slices.Contains(sim.Declared.Actions[spec.Name], a.Name) && !slices.Contains(s.providers, b.Provider) {
			s.providers = append(s.providers, b.Provider)
		}
	}
	for _, w := range spec.Mix {
		s.totalWeight += w.Weight
	}
	return s
}

func (s *script) action(a *program.Action) *boundAction {
	b := &s.actions[a.Index]
	if b.series == nil {
		key := metrics.Key{Auxiliary: s.auxiliary, Action: a.Name}
		if s.auxiliary == "" {
			key.Population, key.Route = s.Name, s.route
		}
		if s.run.slowestAnswers[key] == nil {
			s.run.slowestAnswers[key] = new(time.Duration)
		}
		b.series, b.slowestAnswer = s.run.metrics.Series(key), s.run.slowestAnswers[key]
	}
	return b
}

// pickBehavior picks from the population's weighted behaviors, given a random number in [0, 1).
func (s *script) pickBehavior(draw float64) *program.Behavior {
	remaining := draw * s.totalWeight
	for _, w := range s.Mix {
		remaining -= w.Weight
		if remaining < 0 {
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

// isCompatible reports whether the clients of old can continue under s.
func (s *script) isCompatible(old *script) bool {
	return s.generation == old.generation && s.Model == old.Model && poolName(s.Pool) == poolName(old.Pool) &&
		slices.Equal(s.Client.StateNames, old.Client.StateNames)
}

// newScripts returns a population's script for the default route, which holds the scripts of the other routes.
func newScripts(r *run, rev Revision, spec *program.Population, shared [][]value.Value) *script {
	sim := rev.Simulation
	s := newScript(r, rev, spec, r.params[""].latest(), shared)
	for i, route := range sim.Routes {
		routed := rev
		routed.Bindings = rev.Routes[i]
		other := newScript(r, routed, spec, r.params[route.Name].latest(), shared)
		other.route, s.route = route.Name, state.DefaultRoute
		s.routes = append(s.routes, other)
		s.providers = append(s.providers, other.providers...)
	}
	return s
}

// forClient returns the script of a client's route. Multiples of an irrational number give each route its share of any
// range of ids, and not only on average.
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

// nextIDOnRoute returns the first id at or after from that belongs to a route, or from if none is near. A client that
// leaves to change its route must be replaced on the new route, or the routes' percentages would be missed.
func (p *population) nextIDOnRoute(route string, from int64) int64 {
	const maxDistance = 100_000
	for id := from; id < from+maxDistance; id = p.run.share.Next(id + 1) {
		if p.script.forClient(id).route == route {
			return id
		}
	}
	return from
}

// sameRoute reports whether a client can switch between two scripts. Its cookies and tokens are valid only for the
// route that it has been sending to.
func (s *script) sameRoute(other *script) bool {
	unrouted := func(route string) bool { return route == "" || route == state.DefaultRoute }
	return s.route == other.route || unrouted(s.route) && unrouted(other.route)
}

// params holds the parameter values of a run, or of one of its routes. It has a set of slots for each list of names
// that a revision has had, newest last, since a session keeps reading the slots of the revision that it began under.
type params []paramSlots

type paramSlots struct {
	names  []string
	values []value.Value
}

// with writes new values into every set of slots, in place, and makes the set for names the newest.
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
