package engine

import (
	"slices"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/paths"
	"github.com/simload/simload/internal/state"
)

// script is a population's compiled configuration in one revision, bound to the run's providers. A client keeps the
// same script for a whole session.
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
	// bindings are indexed by program.Action.Index.
	bindings []Binding
	paths    *paths.Numbering
	// providers are those that the population's actions go to.
	providers []int
}

func newScript(r *run, rev Revision, spec *program.Population, params []value.Value, shared [][]value.Value) *script {
	sim := rev.Simulation
	s := &script{
		Population: spec, simulation: sim, run: r, generation: rev.Generations[spec.Name], params: params, shared: shared,
		bindings: rev.Bindings, paths: paths.Number(spec),
	}
	for i, a := range sim.Actions {
		b := rev.Bindings[i]
		if slices.Contains(sim.Declared.Actions[spec.Name], a.Name) && !slices.Contains(s.providers, b.Provider) {
			s.providers = append(s.providers, b.Provider)
		}
	}
	return s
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
	s := newScript(r, rev, spec, r.params[""].Latest(), shared)
	for i, route := range sim.Routes {
		routed := rev
		routed.Bindings = rev.Routes[i]
		other := newScript(r, routed, spec, r.params[route.Name].Latest(), shared)
		other.route, s.route = route.Name, state.DefaultRoute
		s.routes = append(s.routes, other)
		s.providers = append(s.providers, other.providers...)
	}
	return s
}

// forClient returns the script of a client's route.
func (s *script) forClient(id int64) *script {
	if len(s.routes) > 0 {
		if route, found := choice.Route(s.simulation, id); found {
			return s.routes[route]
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
