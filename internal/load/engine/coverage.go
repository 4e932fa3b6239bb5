package engine

import (
	"math/bits"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// boundBehavior is a behavior with its counters.
type boundBehavior struct {
	*program.Behavior
	// record and edges are nil for an unnamed behavior, and for clients that are not load.
	record *metrics.Behavior
	edges  []boundEdge
}

type boundEdge struct {
	count *int64
	// bit is the edge's index in an edgeSet.
	bit int
}

func (s *script) bind(b *program.Behavior) *boundBehavior {
	bound := s.behaviors[b]
	if bound != nil {
		return bound
	}
	bound = &boundBehavior{Behavior: b}
	s.behaviors[b] = bound
	if b.Name == "" || s.apart != "" {
		return bound
	}
	edges := b.Edges()
	bound.record, bound.edges = s.run.metrics.Behavior(b.Name), make([]boundEdge, len(edges))
	for i, edge := range edges {
		if edge.Kind != "" {
			bound.edges[i] = boundEdge{bound.record.Edge(edge), s.addEdge(b.Name, edge)}
		}
	}
	return bound
}

// countEdge records that an edge was taken. edge is an index into the behavior's Edges.
func (t *task) countEdge(edge int) {
	if edges := t.behavior.edges; edges != nil {
		*edges[edge].count++
		t.client.path.mark(edges[edge].bit)
	}
}

// countExit records by which exit the task leaves its step.
func (t *task) countExit(exit int) { t.countEdge(t.step.FirstExit + exit) }

// edgeSet is the set of edges that a session has taken, with one bit for each of its script's edgeHashes.
type edgeSet struct {
	word uint64
	// more holds the next 64 bits. It is allocated once, if the client needs it.
	more *edgeSet
}

func (t *edgeSet) mark(bit int) {
	for ; bit >= 64; bit -= 64 {
		if t.more == nil {
			t.more = new(edgeSet)
		}
		t = t.more
	}
	t.word |= 1 << bit
}

func (t *edgeSet) clear() {
	for ; t != nil; t = t.more {
		t.word = 0
	}
}

// hash does not depend on which bit an edge was given, so agents and revisions agree on it.
func (t *edgeSet) hash(edgeHashes []uint64) (sum uint64) {
	for first := 0; t != nil; t, first = t.more, first+64 {
		for word := t.word; word != 0; word &= word - 1 {
			sum += edgeHashes[first+bits.TrailingZeros64(word)]
		}
	}
	return sum
}

// addEdge gives an edge its bit in the edge sets of a script's clients.
func (s *script) addEdge(behavior string, edge state.Edge) int {
	s.edgeHashes = append(s.edgeHashes, expr.Mix(expr.Hash(behavior), expr.Hash(edge.String())))
	return len(s.edgeHashes) - 1
}

// notePath records the path of a session that has ended, if this agent has not seen that path before.
func (e *Engine) notePath(c *client) {
	r := c.population.run
	if len(r.paths) > metrics.MaxPaths {
		return
	}
	if hash := c.path.hash(c.main.script.edgeHashes); !r.paths[hash] {
		if r.paths == nil {
			r.paths = map[uint64]bool{}
		}
		r.paths[hash] = true
		r.metrics.RecordPath(hash, e.now-r.start)
	}
}
