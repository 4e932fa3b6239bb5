package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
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

// EdgeKind is why a client goes from one step to another.
type EdgeKind string

// The kinds of edge.
const (
	EdgeStart  EdgeKind = "start"
	EdgeBranch EdgeKind = "branch"
	// EdgeNext is what no branch takes: to the step's next, or else to the end.
	EdgeNext      EdgeKind = "next"
	EdgeOnFailure EdgeKind = "on_failure"
	EdgeOnTimeout EdgeKind = "on_timeout"
	// EdgeFail is a step's fail argument.
	EdgeFail EdgeKind = "fail"
	// EdgeUncaught is a failure that no on_failure took. Nobody writes one, so it is never declared.
	EdgeUncaught EdgeKind = "uncaught"
)

// Edge is one way through a behavior. It keys both the counts and the drawing.
type Edge struct {
	// From and To are steps. From is empty at the start, and To for a way out of the behavior.
	From string   `json:"from"`
	To   string   `json:"to"`
	Kind EdgeKind `json:"kind"`
	// Branch is a branch's place in its step, from 1.
	Branch int `json:"branch,omitempty"`
}

// Compare orders edges by the step that they leave, the start first.
func (e Edge) Compare(other Edge) int {
	return cmp.Or(cmp.Compare(e.From, other.From), cmp.Compare(e.Kind, other.Kind), cmp.Compare(e.Branch, other.Branch), cmp.Compare(e.To, other.To))
}

// String is such as "look: branch 2 to buy".
func (e Edge) String() string {
	way := string(e.Kind)
	if e.Branch > 0 {
		way += " " + strconv.Itoa(e.Branch)
	}
	return e.From + ": " + way + " to " + cmp.Or(e.To, "the end")
}

func unionOfEdges(a, b map[string][]Edge) map[string][]Edge {
	both := maps.Collect(maps.All(a))
	for behavior, edges := range b {
		both[behavior] = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a[behavior], edges)), Edge.Compare))
	}
	return both
}
