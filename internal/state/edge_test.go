package state

import (
	"fmt"
	"strings"
	"testing"
)

// branches returns the branches of one step. Each is written as the step that it leads to, and a digit for its ID.
func branches(text string) (edges []Edge) {
	for i, word := range strings.Fields(text) {
		edges = append(edges, Edge{From: "s", To: word[:1], Kind: EdgeBranch, Branch: i + 1, ID: uint32(word[1] - '0')})
	}
	return edges
}

func TestABranchIsFollowedThroughApplies(t *testing.T) {
	// want is the position at which each branch of the first revision is reported.
	for _, c := range []struct{ name, revisions, want string }{
		{"inserted", "a1 b2, c3 a1 b2", "2 3"},
		{"reordered", "a1 b2, b2 a1", "2 1"},
		{"removed", "a1 b2, b2", "removed 1"},
		{"removed and restored", "a1 b2, b2, b2 a1", "2 1"},
		{"edited twice", "a1 b2, a3 b2, b2 a4", "2 1"},
		{"edited and changed back", "a1, a2, b3 a1", "2"},
		{"edited and removed", "a1 b2, a3 b2, b2", "removed 1"},
		{"led elsewhere", "a1, b1", "removed"},
		{"inserted to the same step", "a1, a2 a1", "2"},
		{"two to one step, swapped", "a1 a2, a2 a1", "2 1"},
		{"two to one step, one edited", "a1 a2, a2 a3", "2 1"},
		{"two to one step, both edited", "a1 a2, a3 a4", "1 2"},
		{"one split in two", "a1, a2 a3", "removed"},
		{"begun by the first release", "a0 b0, c1 a2 b3", "2 3"},
	} {
		var d Declared
		revisions := strings.Split(c.revisions, ",")
		for _, revision := range revisions {
			d = d.Merge(Declared{Edges: map[string][]Edge{"b": branches(revision)}})
		}
		var got []string
		for _, taken := range branches(revisions[0]) {
			if e, removed := d.EdgesOf("b").Resolve(taken); removed {
				got = append(got, "removed")
			} else {
				got = append(got, fmt.Sprint(e.Branch))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestFormerEdgesAreBounded(t *testing.T) {
	var d Declared
	edit := func(id uint32) Edge { return Edge{From: "s", To: "a", Kind: EdgeBranch, Branch: 1, ID: id} }
	for id := range uint32(2 * maxFormerEdges) {
		d = d.Merge(Declared{Edges: map[string][]Edge{"b": {edit(id + 1)}}})
	}
	if _, removed := d.EdgesOf("b").Resolve(edit(1)); len(d.FormerEdges["b"]) != maxFormerEdges || !removed {
		t.Errorf("%d former edges are kept, and the oldest counts as removed: %t", len(d.FormerEdges["b"]), removed)
	}
}
