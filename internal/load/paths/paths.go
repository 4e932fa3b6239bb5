// Package paths tracks the path of a session: the set of edges, or transitions between steps, that it has taken.
package paths

import (
	"math/bits"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// Numbering gives a bit in a Set to each edge of the named behaviors that a population can reach. It is immutable.
type Numbering struct {
	bits map[*program.Behavior][]int
	// hashes identify the edges, and are indexed by their bits.
	hashes []uint64
}

// Number numbers the edges of a population.
func Number(p *program.Population) *Numbering {
	n := &Numbering{bits: map[*program.Behavior][]int{}}
	for _, weighted := range p.Mix {
		n.add(weighted.Behavior)
	}
	n.add(p.Client.OnStart)
	n.add(p.Client.OnStop)
	for _, background := range p.Client.Backgrounds {
		n.add(background.Do)
	}
	return n
}

// add numbers the edges of a behavior, which may be nil, and of those that it calls.
func (n *Numbering) add(b *program.Behavior) {
	if _, known := n.bits[b]; known || b == nil {
		return
	}
	n.bits[b] = nil
	if b.Name != "" {
		names := b.PathNames()
		for i, edge := range b.Edges() {
			n.bits[b] = append(n.bits[b], len(n.hashes))
			if edge.Kind != "" {
				n.hashes = append(n.hashes, expr.Mix(expr.Hash(b.Name), expr.Hash(names[i])))
			}
		}
	}
	for _, step := range b.Steps {
		for _, entry := range step.Do {
			n.add(entry.Behavior)
		}
	}
}

// Bits returns the bit of each of a named behavior's Edges. That of an edge without a Kind means nothing.
func (n *Numbering) Bits(b *program.Behavior) []int { return n.bits[b] }

// Hash does not depend on which bit an edge was given, so agents and revisions agree on it.
func (n *Numbering) Hash(set *Set) (sum uint64) {
	for first := 0; set != nil; set, first = set.more, first+64 {
		for word := set.word; word != 0; word &= word - 1 {
			sum += n.hashes[first+bits.TrailingZeros64(word)]
		}
	}
	return sum
}

// Set is a set of edges. The zero Set is empty.
type Set struct {
	word uint64
	// more holds the next 64 bits. It is allocated once, if it is needed.
	more *Set
}

// Add adds the edge with a bit.
func (set *Set) Add(bit int) {
	for ; bit >= 64; bit -= 64 {
		if set.more == nil {
			set.more = new(Set)
		}
		set = set.more
	}
	set.word |= 1 << bit
}

// Clear empties the set.
func (set *Set) Clear() {
	for ; set != nil; set = set.more {
		set.word = 0
	}
}

// Word returns the set as one number, unless it has ever held a bit above 63.
func (set *Set) Word() (word uint64, fits bool) { return set.word, set.more == nil }

// FromWord undoes Word.
func FromWord(word uint64) Set { return Set{word: word} }
