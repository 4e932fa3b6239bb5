package metrics

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// MaxPaths limits the distinct paths that are counted. One more is kept, to show that the limit was exceeded.
const MaxPaths = 2000

// maxPathPoints limits the length of PathFigures.OverTime.
const maxPathPoints = 100

// paths maps the hash of a path, the set of edges that a session took, to the run time at which it was first finished.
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

// UntakenEdges returns those of the given edges of a behavior that no client took.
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

func (r *CoverageCount) add(name string, reached bool) {
	r.Total++
	if reached {
		r.Reached++
	} else {
		r.Never = append(r.Never, name)
	}
}

// PathFigures describe the distinct sets of edges that whole sessions took.
type PathFigures struct {
	Distinct int `json:"distinct"`
	// BoundMet is set if there were more than MaxPaths paths, so that Distinct is a lower bound.
	BoundMet bool `json:"bound_met"`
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
		declared := names.Edges[name]
		flow := cmp.Or(set.behaviors[name], new(Behavior)).flow(declared)
		for _, step := range slices.Sorted(maps.Keys(flow.Steps)) {
			c.Steps.add(name+"."+step, flow.Steps[step] > 0)
		}
		for _, e := range declared {
			if IsChoice(e, declared) {
				c.Branches.add(name+"."+e.String(), flow.Taken(e) > 0)
			}
		}
	}
	return c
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
	f := &PathFigures{Distinct: min(len(times), MaxPaths), BoundMet: len(times) > MaxPaths, OverTime: []PathPoint{}}
	every := (f.Distinct + maxPathPoints - 1) / maxPathPoints
	for i, at := range times[:f.Distinct] {
		if (f.Distinct-1-i)%every != 0 {
			continue
		}
		point := PathPoint{float64(at.Milliseconds()) / 1000, i + 1}
		if last := len(f.OverTime) - 1; last >= 0 && f.OverTime[last].AtS == point.AtS {
			f.OverTime = f.OverTime[:last]
		}
		f.OverTime = append(f.OverTime, point)
	}
	return f
}
