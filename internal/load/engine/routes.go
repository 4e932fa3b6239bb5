package engine

import (
	"math"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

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
		if fraction -= route.Percent / 100; fraction < 0 {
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
