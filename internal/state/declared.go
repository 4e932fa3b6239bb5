package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// Declared lists the names in a run's configuration, so that a metric without samples is reported as empty.
type Declared struct {
	// Actions are listed by population, and Timings and Counters by action.
	Actions  map[string][]string `json:"actions"`
	Timings  map[string][]string `json:"timings,omitempty"`
	Counters map[string][]string `json:"counters,omitempty"`
	Outcomes []string            `json:"outcomes,omitempty"`
	// Behaviors includes the behaviors that are only called from other behaviors.
	Behaviors []string `json:"behaviors,omitempty"`
	Measures  []string `json:"measures,omitempty"`
	// Edges are by behavior.
	Edges map[string][]Edge `json:"edges,omitempty"`
	// Routes includes DefaultRoute, unless the simulation has no routes.
	Routes []string `json:"routes,omitempty"`
	// Unpaced lists the closed populations without pace, whose latency cannot be corrected for coordinated omission.
	Unpaced []string `json:"unpaced,omitempty"`
	// Invariants and Faults are sorted by name.
	Invariants []Invariant `json:"invariants,omitempty"`
	Faults     []Fault     `json:"faults,omitempty"`
}

// Merge returns the union of two declarations, for a run that an apply has changed. other is the newer one.
func (d Declared) Merge(other Declared) Declared {
	return Declared{
		Actions:   mergeByKey(d.Actions, other.Actions, union),
		Timings:   mergeByKey(d.Timings, other.Timings, union),
		Counters:  mergeByKey(d.Counters, other.Counters, union),
		Outcomes:  union(d.Outcomes, other.Outcomes),
		Behaviors: union(d.Behaviors, other.Behaviors),
		Measures:  union(d.Measures, other.Measures),
		Edges:     mergeByKey(d.Edges, other.Edges, unionOfEdges),
		Routes:    union(d.Routes, other.Routes),
		Unpaced:   union(d.Unpaced, other.Unpaced),

		Invariants: mergeInvariants(d.Invariants, other.Invariants),
		Faults:     mergeFaults(d.Faults, other.Faults),
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func unionOfEdges(a, b []Edge) []Edge {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a, b)), Edge.Compare))
}

func mergeByKey[V any](a, b map[string]V, merge func(a, b V) V) map[string]V {
	both := maps.Collect(maps.All(a))
	for key, v := range b {
		both[key] = merge(a[key], v)
	}
	return both
}

// EdgeKind is why a client goes from one step to another.
type EdgeKind string

// The kinds of edge.
const (
	EdgeStart  EdgeKind = "start"
	EdgeBranch EdgeKind = "branch"
	// EdgeNext is taken when no branch is. It leads to the step's next, or else to the end.
	EdgeNext      EdgeKind = "next"
	EdgeOnFailure EdgeKind = "on_failure"
	EdgeOnTimeout EdgeKind = "on_timeout"
	// EdgeFail is a step's fail argument.
	EdgeFail EdgeKind = "fail"
	// EdgeUncaught is a failure that no on_failure handled. It is implicit, so it is never in Declared.
	EdgeUncaught EdgeKind = "uncaught"
)

// Edge is a transition between the steps of a behavior. It identifies both a counter and an arrow in the graph.
type Edge struct {
	// From and To are step names. From is empty for the start, and To is empty for an exit from the behavior.
	From string   `json:"from"`
	To   string   `json:"to"`
	Kind EdgeKind `json:"kind"`
	// Branch is a branch's position in its step, from 1.
	Branch int `json:"branch,omitempty"`
}

// Compare orders edges by the step that they leave, the start first.
func (e Edge) Compare(other Edge) int {
	return cmp.Or(cmp.Compare(e.From, other.From), cmp.Compare(e.Kind, other.Kind),
		cmp.Compare(e.Branch, other.Branch), cmp.Compare(e.To, other.To))
}

// String returns a description such as "look: branch 2 to buy".
func (e Edge) String() string {
	kind := string(e.Kind)
	if e.Branch > 0 {
		kind += " " + strconv.Itoa(e.Branch)
	}
	return e.From + ": " + kind + " to " + cmp.Or(e.To, "the end")
}
