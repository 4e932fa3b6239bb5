package metrics

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// Behavior holds the metrics of the clients' executions of one behavior.
type Behavior struct {
	// Count is the number of executions that ended, including the Failed ones.
	Count, Failed int64
	// Duration is measured from when an execution was due. Active excludes thinking and waiting.
	Duration, Active Histogram
	edges            map[state.Edge]*int64
}

// Edge returns the counter of an edge, for the caller to increment.
func (b *Behavior) Edge(edge state.Edge) *int64 { return entry(&b.edges, edge) }

// BehaviorFigures summarize the executions of a behavior.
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
	// EdgeIDs has the ID of each of Edges, unless all are 0. A storedEdge cannot gain a field.
	EdgeIDs []uint32 `cbor:"6,keyasint,omitempty"`
}

// storedEdge is encoded as an array to save space, since a sample holds many.
type storedEdge struct {
	_        struct{} `cbor:",toarray"`
	From, To string
	Kind     state.EdgeKind
	Branch   int
	Count    int64
}

func (b *Behavior) stored() storedBehavior {
	var edges []storedEdge
	var ids []uint32
	for _, e := range slices.SortedFunc(maps.Keys(b.edges), state.Edge.Compare) {
		if n := *b.edges[e]; n != 0 {
			edges = append(edges, storedEdge{From: e.From, To: e.To, Kind: e.Kind, Branch: e.Branch, Count: n})
			ids = append(ids, e.ID)
		}
	}
	if cmp.Or(ids...) == 0 {
		ids = nil
	}
	return storedBehavior{b.Count, b.Failed, b.Duration.stored(), b.Active.stored(), edges, ids}
}

func (b *Behavior) load(stored storedBehavior) error {
	*b = Behavior{Count: stored.Count, Failed: stored.Failed}
	for i, e := range stored.Edges {
		edge := state.Edge{From: e.From, To: e.To, Kind: e.Kind, Branch: e.Branch}
		if i < len(stored.EdgeIDs) {
			edge.ID = stored.EdgeIDs[i]
		}
		*b.Edge(edge) = e.Count
	}
	return errors.Join(b.Duration.load(stored.Duration), b.Active.load(stored.Active))
}

// FlowFigures show how clients moved through a behavior.
type FlowFigures struct {
	// Steps holds how often each step was entered.
	Steps map[string]int64 `json:"steps"`
	Edges []EdgeFigures    `json:"edges"`
}

// EdgeFigures say how often an edge was taken. The edge has no ID, and a branch has its latest position.
type EdgeFigures struct {
	state.Edge
	Count int64 `json:"count"`
	// Removed is set if an apply removed the edge while the run was in progress.
	Removed bool `json:"removed,omitempty"`
}

// flow lists the edges that were declared or taken, the removed ones last. A step's count is the sum of its incoming
// edges.
func (b *Behavior) flow(declared state.EdgeHistory) FlowFigures {
	counts, removed := map[state.Edge]int64{}, map[state.Edge]bool{}
	for _, edge := range declared.Current {
		counts[edge] = 0
	}
	for _, edge := range declared.Removed() {
		counts[edge], removed[edge] = 0, true
	}
	for taken, n := range b.edges {
		if *n != 0 {
			edge, isRemoved := declared.Resolve(taken)
			counts[edge], removed[edge] = counts[edge]+*n, isRemoved
		}
	}
	f := FlowFigures{Steps: map[string]int64{}, Edges: make([]EdgeFigures, 0, len(counts))}
	var last []EdgeFigures
	for _, edge := range slices.SortedFunc(maps.Keys(counts), state.Edge.Compare) {
		e := EdgeFigures{edge, counts[edge], removed[edge]}
		e.ID = 0
		if e.Removed {
			last = append(last, e)
		} else {
			f.Edges = append(f.Edges, e)
		}
		f.Steps[e.From] += 0
		f.Steps[e.To] += e.Count
	}
	f.Edges = append(f.Edges, last...)
	delete(f.Steps, "")
	return f
}

// MaxPaths limits the distinct paths (a session's set of edges) that are counted. One more is kept, to show an excess.
const MaxPaths = 2000

const maxPathPoints = 100 // in PathFigures.OverTime

// paths maps the hash of a path to when a session first finished it, on the run's clock.
type paths map[uint64]time.Duration

// RecordPath records that a session finished a path. An agent only needs to record each path once.
func (set *Set) RecordPath(hash uint64, at time.Duration) { set.paths.merge(paths{hash: at}) }

// merge keeps the earliest paths, so that the result does not depend on the order of merging.
func (p *paths) merge(other paths) {
	if *p == nil && len(other) > 0 {
		*p = paths{}
	}
	all := *p
	for hash, at := range other {
		if first, known := all[hash]; !known || at < first {
			all[hash] = at
		}
	}
	if len(all) > MaxPaths+1 {
		byTime := func(a, b uint64) int { return cmp.Or(cmp.Compare(all[a], all[b]), cmp.Compare(a, b)) }
		for _, hash := range slices.SortedFunc(maps.Keys(all), byTime)[MaxPaths+1:] {
			delete(all, hash)
		}
	}
}

// UntakenEdges filters some edges of a behavior, and returns the ones that no client took.
func (set *Set) UntakenEdges(behavior string, edges []state.Edge) []state.Edge {
	b := cmp.Or(set.behaviors[behavior], new(Behavior))
	return slices.DeleteFunc(slices.Clone(edges), func(e state.Edge) bool { return b.edges[e] != nil && *b.edges[e] > 0 })
}

// Coverage is how much of its behaviors a run has exercised. Its slices are never nil.
type Coverage struct {
	Steps    CoverageCount `json:"steps"`
	Branches CoverageCount `json:"branches"`
	// Paths is nil for a window of a run, since a path is only recorded the first time that it occurs.
	Paths *PathFigures `json:"paths"`
}

// CoverageCount counts the steps or the branches, and names those that were never reached.
type CoverageCount struct {
	Reached int      `json:"reached"`
	Total   int      `json:"total"`
	Never   []string `json:"never"`
}

func (c *CoverageCount) add(name string, reached bool) {
	c.Total++
	if reached {
		c.Reached++
	} else {
		c.Never = append(c.Never, name)
	}
}

// PathFigures describe the distinct sets of edges that whole sessions took.
type PathFigures struct {
	Distinct int `json:"distinct"`
	// Truncated is set if there were more than MaxPaths paths, so that Distinct is a lower bound.
	Truncated bool `json:"bound_met"`
	// OverTime shows how Distinct grew. Its last point is the last new path.
	OverTime []PathPoint `json:"over_time"`
}

// PathPoint is how many paths had been found by a time.
type PathPoint struct {
	AtS      float64 `json:"at_s"`
	Distinct int     `json:"distinct"`
}

// Coverage returns which of the declared steps and branches were reached.
func (set *Set) Coverage(names state.Declared) Coverage {
	none := CoverageCount{Never: []string{}}
	c := Coverage{Steps: none, Branches: none, Paths: set.paths.figures()}
	for _, name := range slices.Sorted(maps.Keys(names.Edges)) {
		history := names.EdgesOf(name)
		flow := cmp.Or(set.behaviors[name], new(Behavior)).flow(history)
		for _, step := range slices.Sorted(maps.Keys(flow.Steps)) {
			c.Steps.add(name+"."+step, flow.Steps[step] > 0)
		}
		declared := slices.Concat(history.Current, history.Removed())
		for _, e := range flow.Edges {
			if IsChoice(e.Edge, declared) {
				c.Branches.add(name+"."+e.describe(), e.Count > 0)
			}
		}
	}
	return c
}

func (e EdgeFigures) describe() string {
	if e.Removed {
		return e.String() + " (since removed)"
	}
	return e.String()
}

// IsChoice reports whether an edge is conditional. That includes the next edge of a step that has branches.
func IsChoice(e state.Edge, all []state.Edge) bool {
	if e.Kind == state.EdgeNext {
		return slices.ContainsFunc(all, func(b state.Edge) bool { return b.From == e.From && b.Kind == state.EdgeBranch })
	}
	return e.Kind == state.EdgeBranch || e.Kind == state.EdgeOnFailure || e.Kind == state.EdgeOnTimeout
}

func (p paths) figures() *PathFigures {
	times := slices.Sorted(maps.Values(p))
	f := &PathFigures{Distinct: min(len(times), MaxPaths), Truncated: len(times) > MaxPaths, OverTime: []PathPoint{}}
	stride := (f.Distinct + maxPathPoints - 1) / maxPathPoints
	for i, at := range times[:f.Distinct] {
		if (f.Distinct-1-i)%stride != 0 {
			continue
		}
		point := PathPoint{wholeMillis(at), i + 1}
		if last := len(f.OverTime) - 1; last >= 0 && f.OverTime[last].AtS == point.AtS {
			f.OverTime = f.OverTime[:last]
		}
		f.OverTime = append(f.OverTime, point)
	}
	return f
}
