package metrics

import (
	"errors"
	"maps"
	"slices"

	"github.com/simload/simload/internal/state"
)

// Behavior holds the metrics of one behavior. A pass is one execution of it by a client.
type Behavior struct {
	// Count is the number of passes that ended, including the Failed ones.
	Count, Failed int64
	// Duration is measured from when a pass was due. Active excludes thinking and waiting.
	Duration, Active Histogram
	edges            map[state.Edge]*int64
}

// BehaviorFigures summarize the passes through a behavior.
type BehaviorFigures struct {
	Count    int64        `json:"count"`
	Failed   int64        `json:"failed"`
	Duration Distribution `json:"duration_ms"`
	Active   Distribution `json:"active_ms"`
}

func (b *Behavior) figures() BehaviorFigures {
	return BehaviorFigures{b.Count, b.Failed, b.Duration.Distribution(), b.Active.Distribution()}
}

func (b *Behavior) merge(other *Behavior) {
	b.Count += other.Count
	b.Failed += other.Failed
	b.Duration.Merge(&other.Duration)
	b.Active.Merge(&other.Active)
	for edge, n := range other.edges {
		if *n != 0 {
			*b.Edge(edge) += *n
		}
	}
}

func (b *Behavior) isEmpty() bool {
	for _, n := range b.edges {
		if *n != 0 {
			return false
		}
	}
	return b.Count|b.Failed|b.Duration.count|b.Active.count == 0
}

func (b *Behavior) reset() {
	b.Count, b.Failed = 0, 0
	b.Duration.reset()
	b.Active.reset()
	for _, n := range b.edges {
		*n = 0
	}
}

type storedBehavior struct {
	Count    int64            `cbor:"1,keyasint,omitempty"`
	Failed   int64            `cbor:"2,keyasint,omitempty"`
	Duration *storedHistogram `cbor:"3,keyasint,omitempty"`
	Active   *storedHistogram `cbor:"4,keyasint,omitempty"`
	Edges    []storedEdge     `cbor:"5,keyasint,omitempty"`
}

func (b *Behavior) stored() storedBehavior {
	return storedBehavior{b.Count, b.Failed, b.Duration.stored(), b.Active.stored(), b.storedEdges()}
}

func (b *Behavior) load(stored storedBehavior) error {
	*b = Behavior{Count: stored.Count, Failed: stored.Failed}
	for _, e := range stored.Edges {
		*b.Edge(state.Edge{From: e.From, To: e.To, Kind: e.Kind, Branch: e.Branch}) = e.Count
	}
	return errors.Join(b.Duration.load(stored.Duration), b.Active.load(stored.Active))
}

// FlowFigures show how clients moved through a behavior.
type FlowFigures struct {
	// Steps holds how often each step was entered.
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

// Edge returns the counter of an edge, for the caller to increment.
func (b *Behavior) Edge(edge state.Edge) *int64 { return entry(&b.edges, edge) }

// flow lists the edges that were declared or taken. A step's count is the sum of its incoming edges.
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

// storedEdge is encoded as an array to save space, since a sample holds many.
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
