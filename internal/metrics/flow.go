package metrics

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/state"
)

// FlowFigures say which ways clients took through a behavior.
type FlowFigures struct {
	// Steps holds how often each was entered.
	Steps map[string]int64 `json:"steps"`
	Edges []EdgeFigures    `json:"edges"`
}

// EdgeFigures say how often an edge was taken.
type EdgeFigures struct {
	state.Edge
	Count int64 `json:"count"`
}

// Taken returns how often an edge was taken.
func (f FlowFigures) Taken(edge state.Edge) int64 {
	if i := slices.IndexFunc(f.Edges, func(e EdgeFigures) bool { return e.Edge == edge }); i >= 0 {
		return f.Edges[i].Count
	}
	return 0
}

// Edge returns the counter of an edge, to be added to.
func (b *Behavior) Edge(edge state.Edge) *int64 { return entry(&b.edges, edge) }

// flow lists the edges that were declared or taken. A step is entered only by an edge, so it needs no counter.
func (b *Behavior) flow(declared []state.Edge) FlowFigures {
	counts := map[state.Edge]int64{}
	for _, edge := range declared {
		counts[edge] = 0
	}
	for edge, n := range b.edges {
		if *n != 0 {
			counts[edge] = *n
		}
	}
	f := FlowFigures{Steps: map[string]int64{}, Edges: make([]EdgeFigures, 0, len(counts))}
	for _, edge := range slices.SortedFunc(maps.Keys(counts), state.Edge.Compare) {
		f.Edges = append(f.Edges, EdgeFigures{edge, counts[edge]})
		f.Steps[edge.From] += 0
		f.Steps[edge.To] += counts[edge]
	}
	delete(f.Steps, "")
	return f
}

// storedEdge is an array, since a sample holds many.
type storedEdge struct {
	_        struct{} `cbor:",toarray"`
	From, To string
	Kind     state.EdgeKind
	Branch   int
	Count    int64
}

func (b *Behavior) storedEdges() (stored []storedEdge) {
	for _, e := range slices.SortedFunc(maps.Keys(b.edges), state.Edge.Compare) {
		if n := *b.edges[e]; n != 0 {
			stored = append(stored, storedEdge{From: e.From, To: e.To, Kind: e.Kind, Branch: e.Branch, Count: n})
		}
	}
	return stored
}
