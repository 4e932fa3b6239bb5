package revision

import (
	"slices"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/paths"
	"github.com/simload/simload/internal/state"
)

// Script is a population's compiled configuration in one revision, bound to the run's providers. A client keeps the
// same Script for a whole session. R is the caller's record of a run.
type Script[R any] struct {
	*program.Population
	Simulation *program.Simulation
	Run        R
	// Route is empty if the simulation has no routes. routes is set only in the Script of the default route.
	Route  string
	routes []*Script[R]
	// Auxiliary is set for a shared client, a probe or a pool check, as in "client.admin". Such traffic is counted under
	// this name, separately from the load.
	Auxiliary string
	// LocalName is set for a shared client or a pool check: Name without that of its module. It is self.population, and
	// random values depend on it, so that moving the block into a module changes no request.
	LocalName  string
	generation int
	Params     []value.Value
	Shared     [][]value.Value
	// Bindings are indexed by program.Action.Index.
	Bindings []Binding
	Paths    *paths.Numbering
	// Providers are those that the population's actions go to.
	Providers []int
}

// NewScript returns a population's Script without routes. shared has the states of the shared clients.
func NewScript[R any](
	run R, rev Revision, spec *program.Population, params []value.Value, shared [][]value.Value,
) *Script[R] {
	sim := rev.Simulation
	s := &Script[R]{
		Population: spec, Simulation: sim, Run: run, generation: rev.Generations[spec.Name], Params: params, Shared: shared,
		Bindings: rev.Bindings, Paths: paths.Number(spec),
	}
	for i, a := range sim.Actions {
		b := rev.Bindings[i]
		if slices.Contains(sim.Declared.Actions[spec.Name], a.Name) && !slices.Contains(s.Providers, b.Provider) {
			s.Providers = append(s.Providers, b.Provider)
		}
	}
	return s
}

// NewScripts returns a population's Script for the default route, which holds those of the other routes. params are by
// route, with "" for the simulation's own.
func NewScripts[R any](
	run R, rev Revision, spec *program.Population, params map[string]program.ParamValues, shared [][]value.Value,
) *Script[R] {
	s := NewScript(run, rev, spec, params[""].Latest(), shared)
	for i, route := range rev.Simulation.Routes {
		routed := rev
		routed.Bindings = rev.Routes[i]
		other := NewScript(run, routed, spec, params[route.Name].Latest(), shared)
		other.Route, s.Route = route.Name, state.DefaultRoute
		s.routes = append(s.routes, other)
		s.Providers = append(s.Providers, other.Providers...)
	}
	return s
}

func poolName(p *program.Pool) string {
	if p == nil {
		return ""
	}
	return p.Name
}

// IsCompatible reports whether the clients of old can continue under s.
func (s *Script[R]) IsCompatible(old *Script[R]) bool {
	return s.generation == old.generation && s.Model == old.Model && poolName(s.Pool) == poolName(old.Pool) &&
		slices.Equal(s.Client.StateNames, old.Client.StateNames)
}

// ForClient returns the Script of a client's route.
func (s *Script[R]) ForClient(id int64) *Script[R] {
	if len(s.routes) > 0 {
		if route, found := choice.Route(s.Simulation, id); found {
			return s.routes[route]
		}
	}
	return s
}

// NextIDOnRoute returns the first id of a share, at or after from, that belongs to a route, or from if none is near. A
// client that leaves to change its route must be replaced on the new route, or the routes' percentages would be missed.
func (s *Script[R]) NextIDOnRoute(route string, share *traffic.Share, from int64) int64 {
	const maxDistance = 100_000
	for id := from; id < from+maxDistance; id = share.Next(id + 1) {
		if s.ForClient(id).Route == route {
			return id
		}
	}
	return from
}

// SameRoute reports whether a client can switch between two Scripts. Its cookies and tokens are valid only for the
// route that it has been sending to.
func (s *Script[R]) SameRoute(other *Script[R]) bool {
	unrouted := func(route string) bool { return route == "" || route == state.DefaultRoute }
	return s.Route == other.Route || unrouted(s.Route) && unrouted(other.Route)
}
