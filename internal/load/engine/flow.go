package engine

import (
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
)

// boundBehavior is where the passes through a behavior are counted.
type boundBehavior struct {
	*program.Behavior
	// record and edges are nil for what is nameless, or not part of the load.
	record *metrics.Behavior
	edges  []boundEdge
}

type boundEdge struct {
	count *int64
	// bit is its place in a trail.
	bit int
}

func (s *script) bind(b *program.Behavior) *boundBehavior {
	bound := s.behaviors[b]
	if bound != nil {
		return bound
	}
	bound = &boundBehavior{Behavior: b}
	if s.behaviors[b] = bound; b.Name == "" || s.apart != "" {
		return bound
	}
	edges := b.Edges()
	bound.record, bound.edges = s.run.tally.Behavior(b.Name), make([]boundEdge, len(edges))
	for i, edge := range edges {
		if edge.Kind != "" {
			bound.edges[i] = boundEdge{bound.record.Edge(edge), s.addEdge(b.Name, edge)}
		}
	}
	return bound
}

// countEdge notes that an edge was taken, by its place in the behavior's Edges.
func (t *task) countEdge(edge int) {
	if edges := t.behavior.edges; edges != nil {
		*edges[edge].count++
		t.client.path.mark(edges[edge].bit)
	}
}

// countExit notes by which of its exits the task leaves its step.
func (t *task) countExit(exit int) { t.countEdge(t.step.FirstExit + exit) }
