package state

import (
	"cmp"
	"maps"
	"slices"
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
	// Edges are by behavior, as last applied. FormerEdges are those that an apply has since edited or removed.
	Edges       map[string][]Edge       `json:"edges,omitempty"`
	FormerEdges map[string][]FormerEdge `json:"former_edges,omitempty"`
	// Routes includes DefaultRoute, unless the simulation has no routes.
	Routes []string `json:"routes,omitempty"`
	// Unpaced lists the closed populations without pace, whose latency cannot be corrected for coordinated omission.
	Unpaced []string `json:"unpaced,omitempty"`
	// Open and Closed list the populations by their model. One whose model an apply has changed is in both.
	Open   []string `json:"open,omitempty"`
	Closed []string `json:"closed,omitempty"`
	// Hosts are where the providers send to, sorted. Package compile leaves them for an apply to fill.
	Hosts []string `json:"hosts,omitempty"`
	// Apart lists those of Actions that have apart = true.
	Apart []string `json:"apart,omitempty"`
	Pools []string `json:"pools,omitempty"`
	// Queues are those that the run puts into or takes from.
	Queues []string `json:"queues,omitempty"`
	// TraceLink is the address of a trace, with TraceIDPlaceholder in it.
	TraceLink string `json:"trace_link,omitempty"`
	// Invariants and Faults are sorted by name.
	Invariants []Invariant `json:"invariants,omitempty"`
	Faults     []Fault     `json:"faults,omitempty"`
}

// TraceIDPlaceholder stands for a trace's id in a link.
const TraceIDPlaceholder = "{trace_id}"

// Merge returns the union of two declarations, for a run that an apply has changed. other is the newer one.
func (d Declared) Merge(other Declared) Declared {
	return Declared{
		Actions:   mergeByKey(d.Actions, other.Actions, union),
		Timings:   mergeByKey(d.Timings, other.Timings, union),
		Counters:  mergeByKey(d.Counters, other.Counters, union),
		Outcomes:  union(d.Outcomes, other.Outcomes),
		Behaviors: union(d.Behaviors, other.Behaviors),
		Measures:  union(d.Measures, other.Measures),
		Edges:     mergeByKey(d.Edges, other.Edges, func(_, newer []Edge) []Edge { return newer }),
		Routes:    union(d.Routes, other.Routes),
		Unpaced:   union(d.Unpaced, other.Unpaced),
		Open:      union(d.Open, other.Open),
		Closed:    union(d.Closed, other.Closed),
		Hosts:     union(d.Hosts, other.Hosts),
		Apart:     union(slices.DeleteFunc(slices.Clone(d.Apart), other.hasAction), other.Apart),
		Pools:     union(d.Pools, other.Pools),
		Queues:    union(d.Queues, other.Queues),
		TraceLink: cmp.Or(other.TraceLink, d.TraceLink),

		FormerEdges: d.formerEdgesAfter(other),
		Invariants:  mergeInvariants(d.Invariants, other.Invariants),
		Faults:      mergeFaults(d.Faults, other.Faults),
	}
}

func (d Declared) hasAction(name string) bool {
	for _, actions := range d.Actions {
		if slices.Contains(actions, name) {
			return true
		}
	}
	return false
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func mergeByKey[V any](a, b map[string]V, merge func(a, b V) V) map[string]V {
	both := maps.Collect(maps.All(a))
	for key, v := range b {
		both[key] = merge(a[key], v)
	}
	return both
}
