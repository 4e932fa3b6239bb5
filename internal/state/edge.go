package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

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
