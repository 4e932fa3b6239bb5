package state

import (
	"maps"
	"slices"
)

// Declared lists what a run's configuration names, so that a figure that never
// got a sample is reported as empty rather than left out.
type Declared struct {
	// Actions are listed by population, and Timings by action.
	Actions  map[string][]string `json:"actions"`
	Timings  map[string][]string `json:"timings,omitempty"`
	Outcomes []string            `json:"outcomes,omitempty"`
	// Behaviors includes those that are only called.
	Behaviors []string `json:"behaviors,omitempty"`
	Measures  []string `json:"measures,omitempty"`
	// Edges are by behavior.
	Edges map[string][]Edge `json:"edges,omitempty"`
	// Routes includes DefaultRoute, if there are any.
	Routes []string `json:"routes,omitempty"`
	// Unpaced lists the closed populations without pace, whose latency cannot be corrected.
	Unpaced []string `json:"unpaced,omitempty"`
	// Invariants are sorted by name.
	Invariants []Invariant `json:"invariants,omitempty"`
	// Faults are sorted by name.
	Faults []Fault `json:"faults,omitempty"`
}

// Merge returns all that either declares, as a run that was changed has had both.
func (d Declared) Merge(other Declared) Declared {
	return Declared{
		Actions:   unionByKey(d.Actions, other.Actions),
		Timings:   unionByKey(d.Timings, other.Timings),
		Outcomes:  union(d.Outcomes, other.Outcomes),
		Behaviors: union(d.Behaviors, other.Behaviors),
		Measures:  union(d.Measures, other.Measures),
		Edges:     unionOfEdges(d.Edges, other.Edges),
		Routes:    union(d.Routes, other.Routes),
		Unpaced:   union(d.Unpaced, other.Unpaced),

		Invariants: laterInvariants(d.Invariants, other.Invariants),
		Faults:     laterFaults(d.Faults, other.Faults),
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func unionByKey(a, b map[string][]string) map[string][]string {
	both := maps.Collect(maps.All(a))
	for key, names := range b {
		both[key] = union(a[key], names)
	}
	return both
}
