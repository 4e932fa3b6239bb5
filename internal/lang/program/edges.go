package program

import (
	"slices"

	"github.com/simload/simload/internal/state"
)

// The places of a step's ways out among its behavior's Edges, from Step.FirstExit on.
const (
	// ExitNext is the step's fail, or else what no branch takes.
	ExitNext = iota
	ExitFailure
	ExitTimeout
	ExitUncaught
	// ExitBranch is the first branch's; the others follow.
	ExitBranch
)

// Edges returns a named behavior's edges, the start first, and each step's from its Exits on.
// One that a step does not have is left zero.
func (b *Behavior) Edges() []state.Edge {
	edges := []state.Edge{{To: b.Steps[0].Name, Kind: state.EdgeStart}}
	for _, s := range b.Steps {
		edges = append(edges, s.edges()...)
	}
	return edges
}

func (b *Behavior) NumberExits() {
	next := 1
	for _, s := range b.Steps {
		s.FirstExit, next = next, next+ExitBranch+len(s.Branches)
	}
}

func (s *Step) edges() []state.Edge {
	edge := func(kind state.EdgeKind, to *Step, branch int) state.Edge {
		e := state.Edge{From: s.Name, Kind: kind, Branch: branch}
		if to != nil {
			e.To = to.Name
		}
		return e
	}
	edges := make([]state.Edge, ExitBranch)
	edges[ExitNext], edges[ExitUncaught] = edge(state.EdgeNext, s.Next, 0), edge(state.EdgeUncaught, nil, 0)
	if s.Fail != nil {
		edges[ExitNext].Kind = state.EdgeFail
	}
	if s.OnFailure != nil {
		edges[ExitFailure] = edge(state.EdgeOnFailure, s.OnFailure, 0)
	}
	if s.Wait != nil && s.Wait.OnTimeout != nil {
		edges[ExitTimeout] = edge(state.EdgeOnTimeout, s.Wait.OnTimeout, 0)
	}
	for i, b := range s.Branches {
		edges = append(edges, edge(state.EdgeBranch, b.To, i+1))
	}
	return edges
}

// declaredEdges are those that were written, less a next that the branches leave nothing to.
func (b *Behavior) DeclaredEdges() []state.Edge {
	edges := b.Edges()
	for _, s := range b.Steps {
		if edges[s.FirstExit+ExitUncaught] = (state.Edge{}); s.alwaysBranches() {
			edges[s.FirstExit+ExitNext] = state.Edge{}
		}
	}
	edges = slices.DeleteFunc(edges, func(e state.Edge) bool { return e.Kind == "" })
	slices.SortFunc(edges, state.Edge.Compare)
	return edges
}

func (s *Step) alwaysBranches() bool {
	left := 100.0
	for _, b := range s.Branches {
		switch {
		case b.When != nil:
		case b.Percent == nil:
			return true
		default:
			v, _ := b.Percent.Constant()
			if percent, err := v.AsFloat(); err == nil {
				left -= percent
			}
		}
	}
	return left <= PercentSlack
}
