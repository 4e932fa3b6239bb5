package engine

import (
	"math/bits"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// edgeSet is the set of edges that a session has taken, a bit for each of its script's edgeHashes.
type edgeSet struct {
	word uint64
	// more is made once, for a client that takes an edge beyond this word's 64.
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

// addEdge gives an edge its bit in the trails of a script's clients.
func (s *script) addEdge(behavior string, edge state.Edge) int {
	s.edgeHashes = append(s.edgeHashes, expr.Mix(expr.Hash(behavior), expr.Hash(edge.String())))
	return len(s.edgeHashes) - 1
}

// notePath tells of the path of a session that has ended, if this agent has not met it before.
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
		r.tally.RecordPath(hash, e.now-r.start)
	}
}
