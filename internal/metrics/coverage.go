package metrics

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// MaxPaths is how many distinct paths are told apart. One more is kept, to know that there were more.
const MaxPaths = 2000

// pathPoints bounds the points of PathFigures.OverTime.
const pathPoints = 100

// paths holds when each path was first finished, on the run's clock, by its hash.
type paths map[uint64]time.Duration

// RecordPath notes that a session finished a path. An agent need only tell of each once.
func (t *Set) RecordPath(hash uint64, at time.Duration) { t.paths.merge(paths{hash: at}) }

// merge keeps the earliest, so that the result is the same in any order, and exact up to the bound.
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
		byTime := slices.SortedFunc(maps.Keys(all), func(a, b uint64) int { return cmp.Or(cmp.Compare(all[a], all[b]), cmp.Compare(a, b)) })
		for _, hash := range byTime[MaxPaths+1:] {
			delete(all, hash)
		}
	}
}

// UntakenEdges returns those of a behavior's edges that no client took.
func (t *Set) UntakenEdges(behavior string, edges []state.Edge) []state.Edge {
	b := cmp.Or(t.behaviors[behavior], new(Behavior))
	return slices.DeleteFunc(slices.Clone(edges), func(e state.Edge) bool { return b.edges[e] != nil && *b.edges[e] > 0 })
}

// Coverage is how much of its behaviors a run has reached. Its lists are never nil.
type Coverage struct {
	Steps    CoverageCount `json:"steps"`
	Branches CoverageCount `json:"branches"`
	// Paths is nil for a part of a run, since each is recorded only when it is first met.
	Paths *PathFigures `json:"paths"`
}

// CoverageCount counts the steps or the branches, and names those that were never reached.
type CoverageCount struct {
	Reached int      `json:"reached"`
	Total   int      `json:"total"`
	Never   []string `json:"never"`
}

func (r *CoverageCount) add(name string, reached bool) {
	if r.Total++; reached {
		r.Reached++
	} else {
		r.Never = append(r.Never, name)
	}
}

// PathFigures describe the distinct sets of edges that whole sessions took.
type PathFigures struct {
	Distinct int `json:"distinct"`
	// BoundMet says that there were more than Distinct, which were not told apart.
	BoundMet bool `json:"bound_met"`
	// OverTime ends with the last new one.
	OverTime []PathPoint `json:"over_time"`
}

// PathPoint is how many paths had been found by a time.
type PathPoint struct {
	AtS      float64 `json:"at_s"`
	Distinct int     `json:"distinct"`
}

// Coverage returns how much of what is declared t has reached.
func (t *Set) Coverage(names state.Declared) Coverage {
	c := Coverage{Steps: CoverageCount{Never: []string{}}, Branches: CoverageCount{Never: []string{}}, Paths: t.paths.figures()}
	for _, name := range slices.Sorted(maps.Keys(names.Edges)) {
		declared := names.Edges[name]
		flow := cmp.Or(t.behaviors[name], new(Behavior)).flow(declared)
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

// IsChoice is true of a way that a step may or may not take. What its branches leave to next is one.
func IsChoice(e state.Edge, all []state.Edge) bool {
	if e.Kind == state.EdgeNext {
		return slices.ContainsFunc(all, func(other state.Edge) bool { return other.From == e.From && other.Kind == state.EdgeBranch })
	}
	return e.Kind == state.EdgeBranch || e.Kind == state.EdgeOnFailure || e.Kind == state.EdgeOnTimeout
}

func (p paths) figures() *PathFigures {
	times := slices.Sorted(maps.Values(p))
	f := &PathFigures{Distinct: min(len(times), MaxPaths), BoundMet: len(times) > MaxPaths, OverTime: []PathPoint{}}
	every := (f.Distinct + pathPoints - 1) / pathPoints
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
