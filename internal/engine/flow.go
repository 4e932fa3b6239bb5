package engine

import (
	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/metrics"
)

// boundBehavior is where the passes through a behavior are counted.
type boundBehavior struct {
	*compile.Behavior
	// record and edges are nil for what is nameless, or not part of the load.
	record *metrics.Behavior
	edges  []*int64
}

func (s *script) bind(b *compile.Behavior) *boundBehavior {
	bound := s.behaviors[b]
	if bound != nil {
		return bound
	}
	bound = &boundBehavior{Behavior: b}
	if s.behaviors[b] = bound; b.Name == "" || s.apart != "" {
		return bound
	}
	edges := b.Edges()
	bound.record, bound.edges = s.run.tally.Behavior(b.Name), make([]*int64, len(edges))
	for i, edge := range edges {
		if edge.Kind != "" {
			bound.edges[i] = bound.record.Edge(edge)
		}
	}
	return bound
}

// count notes that an edge was taken, by its place in the behavior's Edges.
func (b *boundBehavior) count(edge int) {
	if b.edges != nil {
		*b.edges[edge]++
	}
}

// leave notes by which of its exits the task leaves its step.
func (t *task) leave(exit int) { t.behavior.count(t.step.Exits + exit) }
